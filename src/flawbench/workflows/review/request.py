"""Resolve the options of a review into its input files, reviewers and blocking policy."""

from collections.abc import Callable, Sequence
from pathlib import Path

from flawbench.analysis.gate import GateResult, select_pooled_samples
from flawbench.analysis.grading import RunGrader
from flawbench.core.errors import BenchError
from flawbench.core.records import Record, Severity
from flawbench.dataset.settings import SETTINGS_FILE, Settings
from flawbench.documents import format_skipped_paths
from flawbench.inference.reviewer_registry import ReviewerRegistry
from flawbench.inference.reviewers import Reviewer
from flawbench.inference.runner import Runner
from flawbench.workflows.review.calibration import ReviewerCalibration
from flawbench.workflows.review.inputs import InputFile, ReviewInputs, read_paths
from flawbench.workflows.review.merge import BlockingPolicy
from flawbench.workflows.review.patch import PatchInputs, read_patch_inputs
from flawbench.workflows.review.rounds import ChangeHistory


class ReviewOptions(Record, frozen=True, kw_only=True):
    """The arguments of `Bench.review`."""

    paths: Sequence[str | Path] = ()
    models: Sequence[str] = ()
    lenses: Sequence[str] = ()
    diff: str | None = None
    context: Sequence[str | Path] = ()
    change: str | None = None
    agree: int | None = None
    fail_on: Severity | None = None
    advisory: bool = False
    max_rounds: int | None = None
    untracked: bool = False
    show_all: bool = False
    execute: bool = False


class ReviewContext(Record, frozen=True):
    """The parts of the bench that a review depends on."""

    root: Path
    settings: Settings
    registry: ReviewerRegistry
    run_grader: RunGrader
    evaluate_gate: Callable[[str, str], GateResult]  # takes a model and a lens
    runner: Runner


def read_inputs(context: ReviewContext, options: ReviewOptions) -> tuple[ReviewInputs, PatchInputs | None]:
    """Return the files to review, and their patch if `options.diff` is set."""
    max_tokens, reporter = context.settings.plant.max_tokens, context.runner.reporter
    if options.diff is not None:
        patch_inputs = read_patch_inputs(
            options.diff,
            options.paths,
            context.root,
            max_tokens,
            options.untracked,
            reporter,
            context.settings.review.exclude,
        )
        return patch_inputs.inputs, patch_inputs
    if not options.paths:
        raise BenchError("No input was given. Run `flawbench review PATH` or `flawbench review --diff BASE`.")
    inputs = read_paths(options.paths, context.root, max_tokens, reporter, split_chapters=True)
    if not (inputs.files or inputs.rejected):
        paths = ", ".join(map(str, options.paths))
        raise BenchError(f"There is nothing to review in {paths}.", *format_skipped_paths(inputs.skipped))
    return inputs, None


def select_reviewers(
    registry: ReviewerRegistry, options: ReviewOptions, change: ChangeHistory | None
) -> list[Reviewer]:
    """Return the reviewers in `options`; by default the panel of `change`, or else the benched configured ones."""
    if change and change.panel and not (options.models or options.lenses):
        return [registry.get_reviewer(member.model, member.lens) for member in change.panel]
    reviewers = registry.get_reviewers(options.models, options.lenses)
    if options.models:
        return reviewers
    benched = registry.get_histories()
    return [reviewer for reviewer in reviewers if (reviewer.model.name, reviewer.lens.name) in benched] or reviewers


def load_calibration(context: ReviewContext, reviewer: Reviewer) -> ReviewerCalibration:
    """Evaluate the gate for `reviewer` and, unless it blocks, grade the run that it evaluated."""
    gate = context.evaluate_gate(reviewer.model.name, reviewer.lens.cli_argument)
    if gate.decision == "block":
        return ReviewerCalibration(reviewer, gate, None, context.settings.gate.post)
    run_selection = select_pooled_samples(context.runner.get_run_log(reviewer), reviewer, context.settings.gate)
    return ReviewerCalibration(reviewer, gate, context.run_grader.grade_run(run_selection), context.settings.gate.post)


def resolve_blocking_policy(options: ReviewOptions, settings: Settings, panel_size: int) -> BlockingPolicy:
    """Return the policy. Without `diff` there is no merge to block, unless `agree` or `fail_on` is set.

    Either option also lets a reviewer block that has not earned `may_block`.
    """
    is_requested = bool(options.agree or options.fail_on)
    agree = options.agree or settings.review.agree
    can_block = not options.advisory and (options.diff is not None or is_requested)
    if can_block and agree > panel_size:
        raise BenchError(
            f"{agree} reviewers must agree, but the panel has {panel_size}, so no finding could block. "
            "Add a --model, or lower --agree."
        )
    return BlockingPolicy(
        agree, (options.fail_on or "major") if can_block else None, requires_may_block=not is_requested
    )


def read_context_files(context: ReviewContext, options: ReviewOptions) -> list[InputFile]:
    """Read the files of the `[review] context` setting and of `options.context`."""
    paths = [
        *(context.root.resolve() / Path(path).expanduser() for path in context.settings.review.context),
        *options.context,
    ]
    max_tokens = context.settings.plant.max_tokens
    try:
        inputs = read_paths(paths, context.root, max_tokens, context.runner.reporter, split_chapters=False)
        problems = [f"{rejected.name}: {rejected.reason}." for rejected in inputs.rejected]
    except BenchError as error:
        problems = list(error.problems)
    if problems:
        raise BenchError(*(f"--context, or [review] context in {SETTINGS_FILE}: {problem}" for problem in problems))
    return inputs.files
