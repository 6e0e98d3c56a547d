"""The gate decides whether a reviewer may comment and block merges. Missing and open outcomes count against it."""

import time
from collections.abc import Iterator, Sequence

from msgspec.structs import asdict, replace

from flawbench.analysis import gate_checks
from flawbench.analysis.gate_checks import DECISIONS, Decision, GateCheck, get_lowest_decision
from flawbench.analysis.grading import GradedRun, RunGrader
from flawbench.analysis.merge_blocking import (
    compute_blocking_catch_rate,
    compute_false_block_rate,
    iter_blocking_problems,
)
from flawbench.analysis.open_outcomes import count_open_outcomes, has_unasked_outcomes, resolve_open_outcomes
from flawbench.analysis.rates import Rate, compute_rate
from flawbench.analysis.scorecard import ReviewerMetrics, compute_reviewer_metrics
from flawbench.analysis.strata import Stratum, iter_strata
from flawbench.core.formatting import format_count
from flawbench.core.records import Record
from flawbench.dataset.settings import GateSettings
from flawbench.inference.reviewer_registry import ReviewerRegistry
from flawbench.inference.reviewers import Reviewer
from flawbench.storage.run_log import RunLog
from flawbench.storage.run_selection import RunSelection
from flawbench.storage.samples import get_answered_samples, get_current_sample

__all__ = ["DECISIONS", "Decision", "GateResult", "evaluate_gate", "evaluate_run", "select_pooled_samples"]

_SECONDS_PER_DAY = 86_400


class GateOutcome(Record, frozen=True, kw_only=True):
    """The result of every check, with all that is open resolved one way. No verdict counts as the worst outcome."""

    decision: Decision
    may_block: bool = False
    reasons: list[str]
    may_block_reasons: list[str] = []  # why `may_block` is false
    net_catch: float | None = None
    catch: Rate = Rate(0, 0)
    false_flag: Rate = Rate(0, 0)  # on the control kind with the highest rate
    overall_false_flag: Rate = Rate(0, 0)  # on all controls
    false_findings_per_item: float | None = None
    blocking_catch: Rate = Rate(0, 0)  # flaws caught with a severity that blocks
    false_block: Rate = Rate(0, 0)  # reviews with a false finding of such a severity
    checks: list[GateCheck]
    strata: list[Stratum] = []

    @property
    def permissions(self) -> list[tuple[Decision, bool]]:
        """`decision` and `may_block`, for the whole bench and for each stratum."""
        return [(self.decision, self.may_block), *((stratum.decision, stratum.may_block) for stratum in self.strata)]


class GateResult(GateOutcome, frozen=True, kw_only=True):
    """The schema of `gate --format json`. The inherited fields count everything open against the reviewer."""

    model: str
    lens: str
    provisional: bool = False  # resolving what is open could change `decision`
    best_case: GateOutcome | None = None  # set if resolving what is open could change any permission
    next_command: str | None = None  # the command that resolves it
    unresolved_catches: int = 0
    unverified_findings: int = 0
    lens_versions_tried: int
    notes: list[str] = []
    scorecard: ReviewerMetrics | None = None

    def is_at_least(self, required: Decision) -> bool:
        """Return whether `decision` is at least as permissive as `required`."""
        return DECISIONS.index(self.decision) >= DECISIONS.index(required)


def evaluate_gate(
    registry: ReviewerRegistry, run_grader: RunGrader, reviewer: Reviewer, thresholds: GateSettings
) -> GateResult:
    """Run every check on the stored runs of `reviewer`, at both ends of what is open."""
    model, lens = reviewer.model.name, reviewer.lens.name
    run_log, history = registry.run_store.get_run_log(reviewer.version), registry.get_histories().get((model, lens), [])
    item_ids = {item.id for item in run_grader.items}
    lens_version_count = len(
        {
            log.version.template
            for log in history
            if any(request_key.item in item_ids for request_key in log.read_attempts())
        }
    )
    if problem := _find_run_problem(run_log, history, thresholds, reviewer.bench_command):
        return GateResult(
            model=model,
            lens=lens,
            decision="block",
            reasons=[problem],
            lens_versions_tried=lens_version_count,
            checks=[GateCheck("a current run", "block", problem)],
        )

    run_selection = select_pooled_samples(run_log, reviewer, thresholds)
    graded_run, latest_run = run_grader.grade_run(run_selection), None
    if len(run_selection.samples) > 1:
        latest_run = run_grader.grade_run(replace(run_selection, samples=run_selection.samples[-1:]))
    worst_case, best_case = (
        evaluate_run(graded_run, thresholds, latest_run, is_favourable=is_favourable) for is_favourable in (False, True)
    )
    is_open = worst_case.permissions != best_case.permissions
    options = reviewer.cli_options
    # Once a judge has been unsure of everything that is open, only the user can decide it.
    next_command = f"flawbench {'verify' if has_unasked_outcomes(graded_run) else 'label'} {options}"
    unresolved_count, unverified_count = count_open_outcomes(graded_run)
    metrics = compute_reviewer_metrics(graded_run)
    return GateResult(
        **asdict(worst_case),
        model=model,
        lens=lens,
        provisional=worst_case.decision != best_case.decision,
        best_case=best_case if is_open else None,
        next_command=next_command if is_open else None,
        unresolved_catches=unresolved_count,
        unverified_findings=unverified_count,
        lens_versions_tried=lens_version_count,
        notes=[
            *_describe_missing_verdicts(graded_run, reviewer.bench_command),
            *_describe_presumed_flags(graded_run, worst_case, options),
            *metrics.notes,
        ],
        scorecard=metrics,
    )


def get_lens_argument(graded_run: GradedRun) -> str:
    """Return the value of `--lens` that selects the lens of `graded_run`."""
    run_log = graded_run.run_selection.run_log
    return run_log.read_plans()[-1].lens_path or run_log.version.lens


def evaluate_run(
    graded_run: GradedRun, thresholds: GateSettings, latest_run: GradedRun | None = None, *, is_favourable: bool = False
) -> GateOutcome:
    """Run every check on `graded_run`. The most restrictive one determines the decision.

    If `graded_run` pools several samples, `latest_run` is the last of them: it must also pass alone, so that older
    samples cannot mask a regression. With `is_favourable`, everything open is resolved in the reviewer's favour.
    """
    run = resolve_open_outcomes(graded_run, is_favourable=is_favourable)
    catches = gate_checks.tally_catches(run.trials)
    net_catch_check, false_flag_check, *other_rate_checks = _check_rates(run, thresholds)
    checks = [
        net_catch_check,
        false_flag_check,
        gate_checks.check_bad_replies(run, thresholds),
        gate_checks.check_control_count(run.controls, thresholds),
        *gate_checks.check_catch_lower_bound(catches, thresholds),
        *gate_checks.check_single_model(run),
        *other_rate_checks,
    ]
    blocking_problems = list(iter_blocking_problems(run, thresholds))
    if latest_run:
        latest_run, prefix = resolve_open_outcomes(latest_run, is_favourable=is_favourable), "Latest sample alone: "
        checks += [
            GateCheck(f"{check.name}, latest sample", check.allows, prefix + check.reason)
            for check in _check_rates(latest_run, thresholds)
            if check.allows != "post"
        ]
        blocking_problems = blocking_problems or [
            prefix + problem for problem in iter_blocking_problems(latest_run, thresholds)
        ]
    ceiling = get_lowest_decision(check.allows for check in checks)
    may_block = ceiling != "block" and not blocking_problems
    strata = list(iter_strata(run, thresholds, ceiling, may_block))
    checks += [
        GateCheck(stratum.description, "post_low_confidence", f"{stratum.summary}, so it may not review those.")
        for stratum in strata
        if stratum.decision == "block" and ceiling != "block"
    ]
    failed_checks = sorted(
        (check for check in checks if check.allows != "post"), key=lambda check: DECISIONS.index(check.allows)
    )
    return GateOutcome(
        decision=get_lowest_decision(check.allows for check in checks),
        may_block=may_block,
        reasons=[check.reason for check in failed_checks or checks],
        may_block_reasons=["It may not comment."] if ceiling == "block" else blocking_problems,
        net_catch=gate_checks.compute_worst_case_net_catch(run.trials),
        catch=compute_rate(catches),
        false_flag=gate_checks.find_worst_false_flag_rate(run.controls),
        overall_false_flag=compute_rate(gate_checks.tally_flags(run.controls)),
        false_findings_per_item=gate_checks.compute_false_findings_per_item(run.sampled_reviews),
        blocking_catch=compute_blocking_catch_rate(run.trials),
        false_block=compute_false_block_rate(run),
        checks=checks,
        strata=strata,
    )


def _check_rates(graded_run: GradedRun, thresholds: GateSettings) -> list[GateCheck]:
    return [
        gate_checks.check_net_catch(graded_run.trials, thresholds),
        gate_checks.check_false_flags(graded_run.controls, thresholds),
        gate_checks.check_false_findings(graded_run.sampled_reviews, thresholds),
        *gate_checks.check_real_fixes(graded_run.trials, thresholds),
    ]


def _find_run_problem(
    run_log: RunLog, history: Sequence[RunLog], thresholds: GateSettings, run_command: str
) -> str | None:
    """Return why `run_log` has no current run, or None if it has one."""
    if not (samples := get_answered_samples(run_log)):
        if not (other_logs := [log for log in history if get_answered_samples(log)]):
            return f"There is no run of this reviewer. Run: {run_command}"
        difference = "lens text" if other_logs[-1].version.template != run_log.version.template else "model setting"
        return f"Its last run used a different {difference}. Run the current version: {run_command}"
    if _is_expired(run_log, samples[-1], thresholds):
        return f"Its result has expired: it is over {thresholds.expires_days:g} days old. Run: {run_command} --fresh"
    return None


def _is_expired(run_log: RunLog, sample: int, thresholds: GateSettings) -> bool:
    if thresholds.expires_days is None:
        return False
    oldest_timestamp = min(
        replies[-1].timestamp
        for request_key, replies in run_log.read_attempts().items()
        if request_key.sample == sample
    )
    return time.time() - oldest_timestamp > thresholds.expires_days * _SECONDS_PER_DAY


def select_pooled_samples(run_log: RunLog, reviewer: Reviewer, thresholds: GateSettings) -> RunSelection:
    """Select the latest sample and all earlier ones from the same model, so that a rerun cannot hide a bad result."""
    model_ids: dict[int, set[str]] = {sample: set() for sample in get_answered_samples(run_log)}
    for request_key, replies in run_log.read_attempts().items():
        if request_key.sample in model_ids:
            model_ids[request_key.sample].update(
                name for reply in replies for name in (reply.answered_by, reply.server) if name
            )
    latest_sample, first_valid_sample = get_current_sample(run_log), run_log.read_plans()[-1].first_pooled_sample
    earlier_samples = [
        sample
        for sample, sample_model_ids in model_ids.items()
        if first_valid_sample <= sample < latest_sample
        and sample_model_ids <= model_ids.get(latest_sample, sample_model_ids)
        and not _is_expired(run_log, sample, thresholds)
    ]
    notes = [f"Pooled over {len(earlier_samples) + 1} samples."] if earlier_samples else []
    if first_valid_sample:
        notes.append(
            f"Not counted: {format_count(first_valid_sample, 'earlier sample')}, since the reviewer may have changed."
        )
    if reviewer.model.is_unversioned:
        notes.append(
            "The model is unversioned, so a change during or after this run cannot be detected. "
            "Set `version` or `watch` to detect changes and to pool the samples of reruns."
        )
    return RunSelection(run_log, reviewer.scope, (*earlier_samples, latest_sample), tuple(notes))


def _describe_missing_verdicts(graded_run: GradedRun, run_command: str) -> Iterator[str]:
    if missing_count := sum(graded.review is None for graded in graded_run.reviews):
        yield (
            f"Counted as the worst outcome: {format_count(missing_count, 'review')} with no verdict. Retry: "
            f"`{run_command}`"
        )


def _describe_presumed_flags(graded_run: GradedRun, outcome: GateOutcome, options: str) -> Iterator[str]:
    """If false findings limit the decision, say how to dispute those that nobody has checked."""
    presumed_findings = {
        (graded.item.source, assessment.finding)
        for graded in graded_run.sampled_reviews
        for assessment in graded.assessments
        if assessment.is_false and assessment.status == "unverified"
    }
    if presumed_findings and any(check.name.startswith("false") and check.allows != "post" for check in outcome.checks):
        yield (
            f"Counted as false without a check: {format_count(len(presumed_findings), 'finding')} on text that you "
            f"keyed or marked as published. If some are real defects, run `flawbench verify {options}` or "
            "`flawbench label`."
        )
