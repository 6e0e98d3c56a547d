"""Comparison of two runs on the flaws and controls for which both have verdicts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import inf
from typing import Literal

from msgspec.structs import replace

from flawbench.analysis.gate_checks import compute_false_findings_per_item
from flawbench.analysis.grading import (
    ControlTrial,
    FlawTrial,
    GradedReview,
    GradedRun,
    RunGrader,
    filter_verdicts,
    format_reviewer_name,
)
from flawbench.analysis.open_outcomes import count_open_outcomes, resolve_open_outcomes
from flawbench.analysis.paired_difference import PairedScores, estimate_difference, is_significant_difference
from flawbench.analysis.rates import Estimate, Rate, compute_rate
from flawbench.core.errors import BenchError, suggest_value
from flawbench.core.records import Record, collect_flaws
from flawbench.inference.reviewer_registry import OUTDATED_NOTE, ReviewerRegistry
from flawbench.storage.run_log import RunLog
from flawbench.storage.run_selection import RunSelection
from flawbench.storage.samples import get_answered_samples

ComparisonVerdict = Literal["better", "worse", "cannot_tell"]

_MIN_FINDING_DIFFERENCE = 0.25  # false findings per review


class ComparedRun(Record, frozen=True):
    name: str  # in the syntax that the `compare` command accepts
    catch: Rate
    false_flag: Rate
    false_findings_per_item: float
    no_verdict: int
    outdated: bool  # selected as the latest run, but its lens or settings have changed since


class FlawFlip(Record, frozen=True):
    """A flaw whose catch rate differs between the two runs."""

    source: str
    id: str
    before: tuple[int, int]  # k and n
    after: tuple[int, int]
    beyond_noise: bool


class Comparison(Record, frozen=True, kw_only=True):
    """The schema of `compare --format json`. The verdict and the differences describe `b` relative to `a`."""

    verdict: ComparisonVerdict
    a: ComparedRun
    b: ComparedRun
    catch: Estimate
    false_flag: Estimate
    flipped: list[FlawFlip]
    vanished: list[str]  # flaws that either run included and that are no longer in the bench
    not_compared: list[str]  # flaws in the bench with a verdict in only one run

    false_findings: Estimate  # per review, on all items
    dropped: list[str]  # flaws that `a` caught, and that a narrower scope of the same reviewer excludes in `b`
    provisional: bool = False  # resolving unverified findings and unresolved catches could change `verdict`

    @property
    def improvement_signs(self) -> tuple[int, ...]:
        """For catches, false flags and false findings: 1 if significantly better, -1 if worse, otherwise 0."""
        return _compute_improvement_signs(self.catch, self.false_flag, self.false_findings)


def _compute_improvement_signs(catch: Estimate, false_flag: Estimate, false_findings: Estimate) -> tuple[int, ...]:
    def get_sign(difference: Estimate) -> int:
        return ((difference.low or 0) > 0) - ((difference.high or 0) < 0)

    # A verdict reports a difference in false findings only if it is surely large. The test on flagged controls
    # already covers small ones, and testing them twice would raise the rate of false alarms.
    is_large = (false_findings.low or 0) > _MIN_FINDING_DIFFERENCE or (
        false_findings.high or 0
    ) < -_MIN_FINDING_DIFFERENCE
    return get_sign(catch), -get_sign(false_flag), -get_sign(false_findings) * is_large


def resolve_run_name(registry: ReviewerRegistry, run_name: str) -> RunSelection:
    """Resolve `run_name`: MODEL[/LENS] for the latest run, plus @previous or @VERSION[.SAMPLE] for an earlier one."""
    histories = registry.get_histories()
    keys_by_name = {format_reviewer_name(*key): key for key in histories}
    has_selector = "@" in run_name and run_name not in keys_by_name
    name, _, selector = run_name.rpartition("@") if has_selector else (run_name, "", "latest")
    matching_keys = [key for key in histories if name in (*key, "/".join(key), ":".join(key))]
    if name not in keys_by_name and len(matching_keys) != 1:
        problem = "several reviewers" if matching_keys else "no run"
        raise BenchError(f"`{name}` matches {problem}. {suggest_value(name, keys_by_name)}")
    model, lens = keys_by_name.get(name) or matching_keys[0]
    runs = _list_runs(histories[model, lens])
    latest_runs = registry.select_latest_runs([model], [lens])
    if selector == "latest":
        candidates = latest_runs
    elif selector == "previous":
        candidates = [run for run in runs if not _is_same_run(run, latest_runs[0])]
    else:
        version_prefix, _, sample_number = selector.partition(".")
        candidates = [
            run
            for run in runs
            if version_prefix
            and run.run_log.version.id.startswith(version_prefix)
            and sample_number in ("", str(run.samples[-1] + 1))
        ]
    if not candidates:
        run_names = ", ".join(dict.fromkeys(map(_format_run_name, runs))) or "none"
        raise BenchError(f"There is no run `{run_name}`. The runs of {name}: {run_names}.")
    return candidates[-1]


def _list_runs(run_logs: Sequence[RunLog]) -> list[RunSelection]:
    """Return one run for each answered sample and each scope that it was planned with, oldest first."""
    timestamps: dict[RunSelection, float] = {}
    for run_log in run_logs:
        samples = get_answered_samples(run_log)
        for plan in run_log.read_plans():
            if plan.sample in samples:
                timestamps.setdefault(RunSelection(run_log, plan.scope, (plan.sample,)), plan.timestamp)
    return sorted(timestamps, key=timestamps.__getitem__)


def _is_same_run(first: RunSelection, second: RunSelection) -> bool:
    return (_format_run_name(first), first.scope) == (_format_run_name(second), second.scope)


def compare_with_baseline_run(registry: ReviewerRegistry, run_grader: RunGrader, name: str) -> Comparison:
    """Compare the latest run of `name` with the last earlier run that was not itself a regression.

    Only reruns of the latest version are skipped, so that running again cannot clear a regression.
    """
    previous, latest = (resolve_run_name(registry, run_name) for run_name in (f"{name}@previous", name))
    version = latest.run_log.version
    runs = [
        run
        for run in _list_runs(registry.get_histories()[version.model, version.lens])
        if not _is_same_run(run, latest)
    ]
    first_index = max((index for index, run in enumerate(runs) if run.run_log.version.id != version.id), default=0)
    baseline, *reruns = map(run_grader.grade_run, runs[first_index:] or [previous])
    for rerun in reruns:
        if _compare_graded_runs(run_grader, baseline, rerun).verdict != "worse":
            baseline = rerun
    return compare_runs(run_grader, baseline.run_selection, latest)


def _format_run_name(run_selection: RunSelection) -> str:
    version = run_selection.run_log.version
    return f"{format_reviewer_name(version.model, version.lens)}@{version.id}.{run_selection.samples[-1] + 1}"


def compare_runs(run_grader: RunGrader, first: RunSelection, second: RunSelection) -> Comparison:
    """Compare the run `second` with the run `first`."""
    if _is_same_run(first, second):
        name = _format_run_name(first)
        raise BenchError(f"Both names resolve to the run {name}. Name two runs, or add @previous to the first name.")
    first_run, second_run = run_grader.grade_run(first), run_grader.grade_run(second)
    comparison = _compare_graded_runs(run_grader, first_run, second_run)
    if not any((*count_open_outcomes(first_run), *count_open_outcomes(second_run))):
        return comparison
    extreme_verdicts = {
        _compare_graded_runs(
            run_grader,
            resolve_open_outcomes(first_run, is_favourable=not favours_second),
            resolve_open_outcomes(second_run, is_favourable=favours_second),
        ).verdict
        for favours_second in (False, True)
    }
    return replace(comparison, provisional=extreme_verdicts != {comparison.verdict})


def _compare_graded_runs(run_grader: RunGrader, first_run: GradedRun, second_run: GradedRun) -> Comparison:
    first, second = first_run.run_selection, second_run.run_selection
    first_trials, second_trials = (
        {(trial.source, trial.flaw.id): trial for trial in graded_run.trials if trial.catches.n}
        for graded_run in (first_run, second_run)
    )
    first_controls, second_controls = (
        {control.item.id: control for control in graded_run.controls if control.false_flags.n}
        for graded_run in (first_run, second_run)
    )
    trial_pairs = [(trial, second_trials[key]) for key, trial in first_trials.items() if key in second_trials]
    control_pairs = [
        (control, second_controls[item_id]) for item_id, control in first_controls.items() if item_id in second_controls
    ]
    catch_difference = estimate_difference(list(_iter_catch_scores(trial_pairs)))
    false_flag_difference = estimate_difference(
        [
            PairedScores(before.item.source, 1, _list_flag_scores(before), _list_flag_scores(after))
            for before, after in control_pairs
        ]
    )
    first_reviews, second_reviews = map(_group_reviews_by_item, (first_run, second_run))
    review_pairs = [(reviews, second_reviews[key]) for key, reviews in first_reviews.items() if key in second_reviews]
    false_finding_difference = estimate_difference(
        [
            PairedScores(before[0].item.source, 1, _count_false_findings(before), _count_false_findings(after))
            for before, after in review_pairs
        ],
        inf,
    )
    signs = _compute_improvement_signs(catch_difference, false_flag_difference, false_finding_difference)
    dropped = _find_dropped_flaws(first_run, second_run)
    planned_flaws = {flaw for run_selection in (first, second) for plan in run_selection.plans for flaw in plan.flaws}

    def summarize_run(graded_run: GradedRun, pair_index: int) -> ComparedRun:
        return ComparedRun(
            name=_format_run_name(graded_run.run_selection),
            catch=compute_rate(pair[pair_index].catches for pair in trial_pairs),
            false_flag=compute_rate(pair[pair_index].false_flags for pair in control_pairs),
            false_findings_per_item=compute_false_findings_per_item(
                [graded for pair in review_pairs for graded in pair[pair_index]]
            ),
            no_verdict=sum(graded.review is None for graded in graded_run.reviews),
            outdated=OUTDATED_NOTE in graded_run.run_selection.notes,
        )

    return Comparison(
        # More catches do not offset more false flags. Otherwise a reviewer that flags everything would pass.
        verdict="worse" if -1 in signs or dropped else "better" if 1 in signs else "cannot_tell",
        a=summarize_run(first_run, 0),
        b=summarize_run(second_run, 1),
        catch=catch_difference,
        false_flag=false_flag_difference,
        false_findings=false_finding_difference,
        dropped=dropped,
        flipped=list(_iter_flips(trial_pairs)),
        vanished=sorted(map(":".join, planned_flaws - collect_flaws(run_grader.items).keys())),
        not_compared=sorted(map(":".join, first_trials.keys() ^ second_trials.keys())),
    )


def _find_dropped_flaws(first_run: GradedRun, second_run: GradedRun) -> list[str]:
    """Return the flaws that a reviewer caught and has since excluded from its scope. Two reviewers have none."""
    if first_run.name != second_run.name:
        return []
    covered_flaws = {(trial.source, trial.flaw.id) for trial in second_run.trials}
    caught_flaws = {(trial.source, trial.flaw.id) for trial in first_run.trials if trial.catches.k}
    return sorted(map(":".join, caught_flaws - covered_flaws))


def _group_reviews_by_item(graded_run: GradedRun) -> dict[str, list[GradedReview]]:
    reviews_by_item = defaultdict(list)
    for graded in graded_run.sampled_reviews:
        reviews_by_item[graded.item.id].append(graded)
    return reviews_by_item


def _count_false_findings(reviews: Sequence[GradedReview]) -> list[int]:
    return [len(graded.false_findings) + len(graded.open_findings) for graded in reviews]


def _iter_catch_scores(trial_pairs: Sequence[tuple[FlawTrial, FlawTrial]]) -> Iterator[PairedScores]:
    """Yield one entry per item, not per flaw: flaws of one item share its reviews and are not independent."""
    pairs_by_item = defaultdict(list)
    for pair in trial_pairs:
        pairs_by_item[pair[0].flawed_reviews[0].item.id].append(pair)
    for item_pairs in pairs_by_item.values():
        flaw_ids = {trial.flaw.id for trial, _ in item_pairs}
        first_scores, second_scores = (
            [len(flaw_ids & graded.caught.keys()) for graded in filter_verdicts(trial.flawed_reviews)]
            for trial in item_pairs[0]
        )
        yield PairedScores(item_pairs[0][0].source, len(flaw_ids), first_scores, second_scores)


def _list_flag_scores(control: ControlTrial) -> list[int]:
    return [int(bool(graded.flags)) for graded in filter_verdicts(control.reviews)]


def _iter_flips(trial_pairs: Sequence[tuple[FlawTrial, FlawTrial]]) -> Iterator[FlawFlip]:
    for first, second in trial_pairs:
        before, after = first.catches, second.catches
        if before.k * after.n != after.k * before.n:
            is_significant = is_significant_difference(before, after)
            yield FlawFlip(first.source, first.flaw.id, (before.k, before.n), (after.k, after.n), is_significant)
