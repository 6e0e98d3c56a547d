"""The command that a summary suggests next."""

import shlex
from collections.abc import Sequence
from typing import NamedTuple

from flawbench.analysis.gate import DECISIONS, GateResult, get_lens_argument
from flawbench.analysis.grading import GradedRun
from flawbench.analysis.open_outcomes import count_open_outcomes, has_unasked_outcomes
from flawbench.analysis.scorecard import ReviewerMetrics
from flawbench.inference.decoys import DECOYS
from flawbench.inference.lenses import DEFAULT_LENS
from flawbench.reporting.scorecard import get_rank
from flawbench.workflows.overview import Overview


class NextStep(NamedTuple):
    arguments: str  # of `flawbench`
    purpose: str  # a predicate, of which the command is the subject


class _ReviewerResult(NamedTuple):
    graded_run: GradedRun
    metrics: ReviewerMetrics
    gate: GateResult

    @property
    def backend(self) -> str:
        return self.graded_run.run_selection.run_log.version.backend


def select_next_step(overview: Overview, command: str) -> NextStep | None:
    """Return the most useful step after the subcommand `command`, which is never `command` itself."""
    results = [
        _ReviewerResult(graded_run, metrics, gate)
        for graded_run, metrics, gate in zip(
            overview.graded_runs, overview.scorecard.reviewers, overview.gates, strict=True
        )
        if gate and metrics.model not in DECOYS
    ]
    if not results:
        return None
    if outdated := [result for result in results if not result.gate.scorecard]:
        return NextStep(f"gate {_format_options(outdated[:1])}", "says how to renew its run")
    if incomplete := [result for result in results if result.metrics.no_verdict.k]:
        if incomplete[0].backend == "hand":
            return NextStep(f"export {_format_options(incomplete)} -o DIR", "writes the unanswered prompts")
        step = NextStep(f"run {_format_options(incomplete)}", "requests the missing reviews")
        # `run` has printed the cause of the failures, and no other step helps until that is fixed.
        return None if command == "run" else step
    if command != "verify" and (arguments := _get_verify_arguments(results, bool(overview.settings.judge.model))):
        return NextStep(arguments, "has a model rule on the findings that are still open")
    if any(result.gate.best_case for result in results):
        return NextStep("label", "asks you about the open findings, which could change a decision")
    best = min(results, key=lambda result: (-DECISIONS.index(result.gate.decision), get_rank(result.metrics)))
    if best.gate.decision == "block":
        return NextStep(f"gate {_format_options([best])}", "shows the checks that it fails")
    target = "--diff BASE" if overview.settings.plant.item_format == "diff" else "PATH"
    return NextStep(f"review {target} {_format_options([best])}", "reviews your own work")


def _get_verify_arguments(results: Sequence[_ReviewerResult], has_configured_judge: bool) -> str | None:
    """Return the `verify` command for what is open and has no ruling, or None if there is no such finding."""
    graded_runs = [
        graded_run
        for graded_run, _, _ in results
        if any(count_open_outcomes(graded_run)) and has_unasked_outcomes(graded_run)
    ]
    if not graded_runs:
        return None
    if any(calibration.has_failed for graded_run in graded_runs for calibration in graded_run.calibrations):
        return "verify --judge OTHER_MODEL"
    has_judge = has_configured_judge or any(result.backend in ("provider", "agent", "hand") for result in results)
    return "verify" if has_judge else "verify --judge MODEL"


def _format_options(results: Sequence[_ReviewerResult]) -> str:
    """Return the options that select the first of `results`, and the others that have its model."""
    model = results[0].metrics.model
    lenses = [get_lens_argument(result.graded_run) for result in results if result.metrics.model == model]
    lens_options = [] if lenses == [DEFAULT_LENS] else [word for lens in lenses for word in ("-l", lens)]
    return shlex.join(["-m", model, *lens_options])
