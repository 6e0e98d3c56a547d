"""The gate's checks. They take runs with nothing open, and count a review with no verdict as the worst outcome."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from math import ceil
from statistics import fmean
from typing import Literal

from flawbench.analysis.grading import ControlTrial, FlawTrial, GradedReview, GradedRun
from flawbench.analysis.rates import Rate, Tally, compute_effective_sample_size, compute_interval, compute_rate
from flawbench.core.formatting import format_count, format_percent
from flawbench.core.records import REVIEWER_CAUSES, Record
from flawbench.dataset.settings import GateSettings

Decision = Literal["block", "post_low_confidence", "post"]
DECISIONS: tuple[Decision, ...] = ("block", "post_low_confidence", "post")

FLOAT_TOLERANCE = 1e-9  # so that 4/5 meets a threshold of 0.8
MIN_STRATUM_FLAWS = 3  # fewer flaws say too little about a part of the bench

_MAX_ADDITIONAL_SOURCES = 199
CONTROL_DESCRIPTIONS: dict[str | None, str] = {
    "own": "your own unedited text",
    "outside": "published work by others",
    "placebo": "harmlessly edited text",
}


class GateCheck(Record, frozen=True):
    name: str
    allows: Decision  # the best decision that this check permits
    reason: str


def get_lowest_decision(decisions: Iterable[Decision]) -> Decision:
    return min(decisions, key=DECISIONS.index, default="post")


def compute_worst_case_net_catch(trials: Sequence[FlawTrial]) -> float | None:
    """Return the mean net catch. A review with no verdict counts as a miss, or on a twin as a phantom."""
    return fmean(map(_compute_trial_net_catch, trials)) if trials else None


def _compute_trial_net_catch(trial: FlawTrial) -> float:
    non_phantom_count = trial.phantoms.n - trial.phantoms.k
    phantom_rate = 1 - non_phantom_count / len(trial.twin_reviews) if trial.twin_reviews else 0
    return trial.catches.k / len(trial.flawed_reviews) - phantom_rate


def tally_catches(trials: Iterable[FlawTrial]) -> list[Tally]:
    """Return one tally per flaw. No verdict counts as a miss."""
    return [Tally(trial.source, trial.catches.k, len(trial.flawed_reviews)) for trial in trials]


def tally_flags(controls: Iterable[ControlTrial]) -> list[Tally]:
    """Return one tally per control. No verdict counts as a flag."""
    return [
        Tally(control.item.source, sum(bool(graded.flags) or not graded.review for graded in reviews), len(reviews))
        for control in controls
        if (reviews := control.reviews)
    ]


def compute_rate_without_worst(tallies: Sequence[Tally]) -> float:
    """Return the rate of `tallies` without the highest one, so that one control cannot decide. 0 if none remain."""
    return compute_rate(sorted(tallies, key=lambda tally: tally.k / tally.n)[:-1]).rate or 0


def _tally_flags_by_kind(controls: Iterable[ControlTrial]) -> dict[str | None, list[Tally]]:
    tallies_by_kind: dict[str | None, list[Tally]] = defaultdict(list)
    for control in controls:
        tallies_by_kind[control.item.control] += tally_flags([control])
    return tallies_by_kind


def find_worst_false_flag_rate(controls: Iterable[ControlTrial]) -> Rate:
    """Return the false-flag rate on the kind of control where it is highest."""
    rates = map(compute_rate, _tally_flags_by_kind(controls).values())
    return max(rates, key=lambda rate: rate.rate or 0, default=Rate(0, 0))


def compute_false_findings_per_item(reviews: Sequence[GradedReview]) -> float:
    """Return the mean number of findings in `reviews` that report no keyed flaw and are not confirmed."""
    counts = [len(graded.false_findings) + len(graded.open_findings) for graded in reviews]
    return fmean(counts) if counts else 0


def rate_net_catch(net_catch: float, thresholds: GateSettings) -> Decision:
    if net_catch + FLOAT_TOLERANCE < thresholds.post_low_confidence:
        return "block"
    return "post" if net_catch + FLOAT_TOLERANCE >= thresholds.post else "post_low_confidence"


def rate_false_flags(rate: float, thresholds: GateSettings) -> Decision:
    return _rate_against_maximums(rate, thresholds.post_false_flag, thresholds.block_false_flag)


def _rate_against_maximums(value: float, post_maximum: float, comment_maximum: float) -> Decision:
    if value > comment_maximum + FLOAT_TOLERANCE:
        return "block"
    return "post_low_confidence" if value > post_maximum + FLOAT_TOLERANCE else "post"


def _create_check(name: str, allows: Decision, summary: str, post_limit: str, comment_limit: str = "") -> GateCheck:
    """Return a check whose reason is `summary`, followed by the limit that applies to `allows`."""
    if allows == "block":
        return GateCheck(name, allows, f"{summary}; to comment at all it needs {comment_limit}.")
    return GateCheck(name, allows, f"{summary}; full confidence needs {post_limit}.")


def check_net_catch(trials: Sequence[FlawTrial], thresholds: GateSettings, noun: str = "known flaws") -> GateCheck:
    name, net_catch = "net catch", compute_worst_case_net_catch(trials)
    if net_catch is None:
        return GateCheck(name, "block", "No flaw in the bench matches its files and classes. Plant some.")
    catch = compute_rate(tally_catches(trials))
    summary = f"It caught {format_percent(catch.rate)} of the {noun} ({catch.k}/{catch.n})"
    if format_percent(net_catch) != format_percent(catch.rate):
        summary += f", or {format_percent(net_catch)} after subtracting "
        summary += "reviews of the clean versions that made the same claim or failed"
    limits = (f"at least {format_percent(limit)}" for limit in (thresholds.post, thresholds.post_low_confidence))
    return _create_check(name, rate_net_catch(net_catch, thresholds), summary, *limits)


def check_real_fixes(trials: Sequence[FlawTrial], thresholds: GateSettings) -> Iterator[GateCheck]:
    """Apply the catch thresholds to the real fixes alone, so that planted flaws cannot compensate for them."""
    real_trials = [trial for trial in trials if trial.origin == "real"]
    if 0 < len(real_trials) < len(trials):
        check = check_net_catch(real_trials, thresholds, "real bugs")
        if check.allows == "block" and len(real_trials) < MIN_STRATUM_FLAWS:
            advice = "That is too few real bugs to block it: add more with `flawbench plant --history N`."
            check = GateCheck(check.name, "post_low_confidence", f"{check.reason} {advice}")
        yield GateCheck("real fixes", check.allows, check.reason)


def check_false_flags(controls: Sequence[ControlTrial], thresholds: GateSettings) -> GateCheck:
    """Check the rate on all controls together, and on each kind of control without its worst one."""
    name, overall = "false flags", compute_rate(tally_flags(controls))
    if overall.rate is None:
        reason = "There are no clean controls, so its false-flag rate is unknown. Add a clean source."
        return GateCheck(name, "block", reason)
    limits = [f"at most {format_percent(limit)}" for limit in (thresholds.post_false_flag, thresholds.block_false_flag)]

    has_failures = any(not graded.review for control in controls for graded in control.reviews)
    verb = "flagged, or gave no verdict on," if has_failures else "flagged"

    def describe_rate(rate: Rate, noun: str) -> str:
        return f"It {verb} {noun} in {format_percent(rate.rate)} of its reviews ({rate.k}/{rate.n})"

    summary, tallies_by_kind = describe_rate(overall, "clean text"), _tally_flags_by_kind(controls)
    checks = [_create_check(name, rate_false_flags(overall.rate, thresholds), summary, *limits)]
    for kind, tallies in tallies_by_kind.items():
        allows = rate_false_flags(compute_rate_without_worst(tallies), thresholds)
        kind_summary = describe_rate(compute_rate(tallies), CONTROL_DESCRIPTIONS[kind])
        checks.append(_create_check(name, allows, kind_summary, *limits))
    # Several flagged kinds have each had one control discounted. This margin offsets that; see benchmarks/gate.py.
    if sum(any(tally.k for tally in tallies) for tallies in tallies_by_kind.values()) > 1:
        rate_with_margin = (overall.rate * len(controls) + 1) / (len(controls) + 1)
        if rate_false_flags(rate_with_margin, thresholds) != "post":
            limit = f"{limits[0]} even if one more control were flagged"
            checks.append(_create_check(name, "post_low_confidence", summary, limit))
    return min(checks, key=lambda check: DECISIONS.index(check.allows))


def check_false_findings(reviews: Sequence[GradedReview], thresholds: GateSettings) -> GateCheck:
    """Check the number of false findings on all items, which the share of flagged controls does not measure."""
    count = compute_false_findings_per_item(reviews)
    limits = thresholds.post_false_findings, thresholds.block_false_findings
    summary = f"It averaged {count:.1f} false or unchecked findings per review"
    allows = _rate_against_maximums(count, *limits)
    return _create_check("false findings", allows, summary, *(f"at most {limit:g}" for limit in limits))


def check_bad_replies(graded_run: GradedRun, thresholds: GateSettings) -> GateCheck:
    """Check the share of unusable replies. After a successful retry, only failures caused by the reviewer count."""
    bad_count = sum(
        sum(cause in REVIEWER_CAUSES for cause in graded.failure_causes) or graded.review is None
        for graded in graded_run.reviews
    )
    attempt_count = bad_count + sum(graded.review is not None for graded in graded_run.reviews)
    is_over_limit = bad_count > thresholds.post_bad_replies * attempt_count + FLOAT_TOLERANCE
    return _create_check(
        "bad replies",
        "post_low_confidence" if is_over_limit else "post",
        f"{bad_count} of {attempt_count} attempts gave no usable reply",
        f"at most {format_percent(thresholds.post_bad_replies)}",
    )


def check_control_count(controls: Sequence[ControlTrial], thresholds: GateSettings) -> GateCheck:
    summary, limit = f"It was tested on {format_count(len(controls), 'clean text')}", str(thresholds.post_controls)
    if (missing_count := thresholds.post_controls - len(controls)) > 0:
        limit += f". Add {format_count(missing_count, 'more source')}"
    return _create_check("controls", "post_low_confidence" if missing_count > 0 else "post", summary, limit)


def check_catch_lower_bound(catches: Sequence[Tally], thresholds: GateSettings) -> Iterator[GateCheck]:
    catch_rate, minimum = compute_rate(catches), thresholds.post_lower_bound
    if catch_rate.rate is None or catch_rate.low is None:
        return
    summary = f"On a bench of this size, its true catch rate may be as low as {format_percent(catch_rate.low)}"
    limit = f"at least {format_percent(minimum)}"
    if catch_rate.low >= minimum:
        yield _create_check("evidence", "post", summary, limit)
    else:
        limit += _suggest_sample_size(catches, catch_rate.rate, minimum)
        yield _create_check("evidence", "post_low_confidence", summary, limit)


def _suggest_sample_size(catches: Sequence[Tally], catch_rate: float, min_lower_bound: float) -> str:
    """Describe how many more flaws and sources would reach `min_lower_bound`. Empty if no practical number would."""
    source_count, sample_size = len({tally.source for tally in catches}), compute_effective_sample_size(catches)
    for additional_count in range(1, _MAX_ADDITIONAL_SOURCES + 1):
        lower_bound, _ = compute_interval(catch_rate, sample_size * (source_count + additional_count) / source_count)
        if lower_bound >= min_lower_bound:
            flaws = format_count(ceil(additional_count * len(catches) / source_count), "more flaw")
            return f". At this rate, about {flaws} in {format_count(additional_count, 'more source')} would be enough"
    return ""


def check_single_model(graded_run: GradedRun) -> Iterator[GateCheck]:
    latest_sample = graded_run.run_selection.samples[-1]
    latest_reviews = (graded for graded in graded_run.reviews if graded.request_key.sample == latest_sample)
    model_ids = {reply.answered_by for graded in latest_reviews for reply in graded.attempts}
    if len(model_ids - {None}) > 1:
        reason = "More than one model answered this run. Run it with --fresh."
        yield GateCheck("one model", "post_low_confidence", reason)
