"""Whether the quality scores of a reviewer, from 1 to 10, mean anything."""

from collections import defaultdict
from collections.abc import Sequence
from math import sqrt
from statistics import fmean, variance

from flawbench.analysis.grading import ControlTrial, FlawTrial, GradedReview
from flawbench.analysis.rates import Tally, compute_net_rate, compute_t_quantile
from flawbench.core.languages import is_prose
from flawbench.core.records import ControlKind, Record

_MIN_SOURCE_COUNT = 3  # on each side of a comparison
_ROUNDING_VARIANCE = 1 / 12  # of a score that is rounded to an integer; identical scores are not exact


class ScoreCalibration(Record, frozen=True):
    """How a reviewer's scores compare over the `n` variants that have a score, as does their twin."""

    informative: bool
    lower: int  # the number of variants that scored below their twin
    higher: int
    n: int


class ScoreComparison(Record, frozen=True, kw_only=True):
    """The mean scores of the user's unedited prose and of the outside controls."""

    own: float
    outside: float
    own_sources: int
    outside_sources: int
    low: float | None = None  # the 95% interval of `own - outside`; None if there are too few sources
    high: float | None = None


def calibrate_scores(trials: Sequence[FlawTrial]) -> ScoreCalibration:
    """Test whether variants score below their twins significantly more often than above them."""
    # The flaws of one variant share its score, so it counts once.
    pairs = {
        trial.flawed_reviews[0].item.id: (
            Tally(trial.source, fmean(flawed) < fmean(twin), 1),
            Tally(trial.source, fmean(flawed) > fmean(twin), 1),
        )
        for trial in trials
        if (flawed := _collect_scores(trial.flawed_reviews)) and (twin := _collect_scores(trial.twin_reviews))
    }.values()
    lower_count, higher_count = sum(lower.k for lower, _ in pairs), sum(higher.k for _, higher in pairs)
    return ScoreCalibration((compute_net_rate(pairs).low or 0) > 0, lower_count, higher_count, len(pairs))


def compare_with_outside(controls: Sequence[ControlTrial]) -> ScoreComparison | None:
    """Compare the mean scores per source with Welch's t interval. Return None if either side has no score."""
    own, outside = _compute_source_means(controls, "own"), _compute_source_means(controls, "outside")
    if not (own and outside):
        return None
    low = high = None
    if (min_count := min(len(own), len(outside))) >= _MIN_SOURCE_COUNT:
        standard_error = sqrt(sum(max(variance(means), _ROUNDING_VARIANCE) / len(means) for means in (own, outside)))
        margin = compute_t_quantile(min_count - 1) * standard_error  # the conservative degrees of freedom
        low, high = (fmean(own) - fmean(outside) + sign * margin for sign in (-1, 1))
    return ScoreComparison(
        own=fmean(own), outside=fmean(outside), own_sources=len(own), outside_sources=len(outside), low=low, high=high
    )


def _compute_source_means(controls: Sequence[ControlTrial], kind: ControlKind) -> list[float]:
    scores_by_source: dict[str, list[float]] = defaultdict(list)
    for control in controls:
        if control.item.control == kind and is_prose(control.item.source):
            scores_by_source[control.item.source] += _collect_scores(control.reviews)
    return [fmean(scores) for scores in scores_by_source.values() if scores]


def _collect_scores(graded_reviews: Sequence[GradedReview]) -> list[float]:
    return [graded.review.score for graded in graded_reviews if graded.review and graded.review.score is not None]
