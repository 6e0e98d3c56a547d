"""What a reviewer's quality scores mean, as answers in words."""

from collections.abc import Iterator, Sequence

from flawbench.analysis.quality_scores import ScoreCalibration, ScoreComparison
from flawbench.analysis.scorecard import ReviewerMetrics, Scorecard
from flawbench.core.formatting import format_count
from flawbench.core.languages import PROSE
from flawbench.reporting.blocks import Block, Bullets, Heading

_MIN_VARIANTS_TO_DENY = 10
_CALIBRATION_QUESTION = "Does its score fall when a text is made worse?"
_COMPARISON_QUESTION = "Does it rate your text differently from the published control?"


def build_score_blocks(scorecard: Scorecard) -> Iterator[Block]:
    """Yield the answers for each reviewer that scored prose."""
    reviewers = [metrics for metrics in scorecard.reviewers if metrics.scores.n and PROSE in metrics.by_language]
    if not reviewers:
        return
    yield Heading(_CALIBRATION_QUESTION)
    yield Bullets([f"{metrics.name}: {_describe_calibration(metrics.scores)}" for metrics in reviewers])
    if lines := [
        f"{metrics.name}: {_describe_comparison(metrics.own_vs_outside, metrics.scores)}"
        for metrics in reviewers
        if metrics.own_vs_outside
    ]:
        yield Heading(_COMPARISON_QUESTION)
        yield Bullets(lines)


def iter_score_notes(reviewers: Sequence[ReviewerMetrics]) -> Iterator[str]:
    """Yield both answers as one note, for each of `reviewers` that also scored a published control."""
    for metrics in reviewers:
        if metrics.own_vs_outside and metrics.scores.n:
            yield (
                f"{metrics.name}: {_CALIBRATION_QUESTION} {_describe_calibration(metrics.scores)} "
                f"{_COMPARISON_QUESTION} {_describe_comparison(metrics.own_vs_outside, metrics.scores)}"
            )


def _describe_calibration(scores: ScoreCalibration) -> str:
    counts = (
        f"Of {format_count(scores.n, 'flawed version')}, it scored {scores.lower} below the original, "
        f"{scores.n - scores.lower - scores.higher} the same and {scores.higher} above."
    )
    if scores.informative:
        return f"{'Yes' if 2 * scores.lower > scores.n else 'Sometimes'}. {counts}"
    if scores.n >= _MIN_VARIANTS_TO_DENY:
        return f"Not reliably, so do not trust its praise. {counts}"
    return f"There are too few texts to tell. {counts}"


def _describe_comparison(comparison: ScoreComparison, scores: ScoreCalibration) -> str:
    means = (
        f"It gave {comparison.own:.1f} to yours ({format_count(comparison.own_sources, 'text')}) and "
        f"{comparison.outside:.1f} to the control ({comparison.outside_sources})"
    )
    if comparison.low is None or comparison.high is None:
        return f"There are too few texts to tell. {means}."
    answer = "Yes, higher" if comparison.low > 0 else "Yes, lower" if comparison.high < 0 else "No difference shows"
    caveat = " Its score was not shown to fall with flaws, so this is no measure of quality." * (not scores.informative)
    return f"{answer}. {means}; the 95% range of the gap is {comparison.low:+.1f} to {comparison.high:+.1f}.{caveat}"
