"""Whether a reviewer's findings may block a merge. Takes runs with nothing open, like the gate's checks."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from flawbench.analysis.gate_checks import FLOAT_TOLERANCE, MIN_STRATUM_FLAWS
from flawbench.analysis.grading import ControlTrial, FlawTrial, GradedReview, GradedRun
from flawbench.analysis.rates import Rate, Tally, compute_rate
from flawbench.core.formatting import format_count, format_percent
from flawbench.core.records import Finding
from flawbench.dataset.settings import GateSettings


def _has_blocking_severity(finding: Finding) -> bool:
    """As in `review` by default: major or critical, and an unrated finding counts as major."""
    return finding.severity != "minor"


def compute_blocking_catch_rate(trials: Iterable[FlawTrial]) -> Rate:
    """Return how often a flaw was caught by a finding severe enough to block."""

    def is_blocked(trial: FlawTrial, graded: GradedReview) -> bool:
        findings = graded.review.findings if graded.review else ()
        return any(_has_blocking_severity(findings[index]) for index in graded.caught.get(trial.flaw.id, ()))

    return compute_rate(
        Tally(trial.source, sum(is_blocked(trial, graded) for graded in reviews), len(reviews))
        for trial in trials
        if (reviews := trial.flawed_reviews)
    )


def tally_false_blocks(reviews: Iterable[GradedReview]) -> list[Tally]:
    """Return, per item, the `reviews` with a false finding severe enough to block, or with no verdict."""
    outcomes_by_item = defaultdict(list)
    for graded in reviews:
        is_false_block = not graded.review or any(map(_has_blocking_severity, graded.false_findings))
        outcomes_by_item[graded.item.source, graded.item.id].append(is_false_block)
    return [Tally(source, sum(outcomes), len(outcomes)) for (source, _), outcomes in outcomes_by_item.items()]


def list_control_reviews(controls: Iterable[ControlTrial]) -> list[GradedReview]:
    return [graded for control in controls for graded in control.reviews]


def compute_false_block_rate(graded_run: GradedRun) -> Rate:
    """Return the rate of false blocking findings on the controls or on all items, whichever is higher."""
    groups = list_control_reviews(graded_run.controls), graded_run.sampled_reviews
    return max((compute_rate(tally_false_blocks(reviews)) for reviews in groups), key=lambda rate: rate.rate or 0)


def iter_blocking_problems(graded_run: GradedRun, thresholds: GateSettings) -> Iterator[str]:
    """Yield each reason why the findings of `graded_run` may not block a merge."""
    if (control_count := len(graded_run.controls)) < thresholds.post_controls:
        tested = format_count(control_count, "clean text")
        yield f"It was tested on {tested}; blocking needs {thresholds.post_controls}."
    false_blocks = compute_false_block_rate(graded_run)
    if (false_blocks.rate or 0) > thresholds.may_block_false_flag + FLOAT_TOLERANCE:
        yield (
            f"It made a false or unchecked finding of major severity or worse in {format_percent(false_blocks.rate)} "
            f"of reviews ({false_blocks.k}/{false_blocks.n}); blocking needs at most "
            f"{format_percent(thresholds.may_block_false_flag)}."
        )
    yield from iter_severity_problems(graded_run.trials, "known flaws", thresholds)
    real_trials = [trial for trial in graded_run.trials if trial.origin == "real"]
    if MIN_STRATUM_FLAWS <= len(real_trials) < len(graded_run.trials):
        yield from iter_severity_problems(real_trials, "real bugs", thresholds)


def iter_severity_problems(trials: Sequence[FlawTrial], noun: str, thresholds: GateSettings) -> Iterator[str]:
    catches = compute_blocking_catch_rate(trials)
    if (catches.rate or 0) + FLOAT_TOLERANCE < thresholds.may_block_catch:
        yield (
            f"It reported {format_percent(catches.rate)} of the {noun} ({catches.k}/{catches.n}) as major or worse, "
            f"so the rest would be merged; blocking needs at least {format_percent(thresholds.may_block_catch)}."
        )
