"""Notes on the limitations of one reviewer's metrics."""

from collections import Counter
from collections.abc import Iterator

from flawbench.analysis.grading import GradedRun
from flawbench.analysis.open_outcomes import count_open_outcomes, has_unasked_outcomes
from flawbench.analysis.rates import MIN_SOURCES_TO_GENERALIZE
from flawbench.core.formatting import format_count
from flawbench.storage.rulings import Calibration
from flawbench.storage.scope import Scope

VERIFY_ADVICE = "Some catches are unresolved or findings unverified. `flawbench verify` has a model rule on them."
_OTHER_JUDGE_ADVICE = "To rule on the open findings, use another judge: `flawbench verify --judge OTHER_MODEL`."
LABEL_ADVICE = "The judge could not decide some findings. Rule on them with `flawbench label`."
_NO_CONTROL_NOTE = "There is no clean control, so the false-flag rate is unknown."


def iter_warnings(graded_run: GradedRun) -> Iterator[str]:
    """Yield those of `iter_caveats` that say a rate may be invalid. A summary omits them last."""
    yield from graded_run.run_selection.notes
    if not graded_run.controls:
        yield _NO_CONTROL_NOTE
    yield from (describe_calibration(entry) for entry in graded_run.calibrations if not entry.passed)
    yield from _iter_provenance_caveats(graded_run)


def iter_caveats(graded_run: GradedRun) -> Iterator[str]:
    """Yield the notes that accompany the scorecard of `graded_run`."""
    run_selection, trials = graded_run.run_selection, graded_run.trials
    yield from run_selection.notes
    yield from dict.fromkeys(plan.note for plan in run_selection.plans if plan.note)
    yield from _iter_scope_caveats(graded_run)
    if not graded_run.controls:
        yield _NO_CONTROL_NOTE
    if 0 < (source_count := len({trial.source for trial in trials})) < MIN_SOURCES_TO_GENERALIZE:
        yield f"With {format_count(source_count, 'source')}, the intervals describe only these documents."
    reviews = [graded.review for graded in graded_run.reviews if graded.review]
    if verdict_only_count := sum(review.is_flagged and not review.findings for review in reviews):
        yield (
            f"{format_count(verdict_only_count, 'review')} returned BUG or flawed with no finding. "
            "That counts as a verdict, but never as a catch."
        )
    if overruled_count := sum(graded.overruled_count for graded in graded_run.reviews):
        yield f"Your labels changed {format_count(overruled_count, 'ruling')}."
    if heuristic_count := sum(trial.flaw.heuristic for trial in trials):
        yield (
            f"{format_count(heuristic_count, 'flaw')} of {len(trials)} came from heuristic operators; check their keys."
        )
    yield from _iter_verification_caveats(graded_run)
    yield from _iter_provenance_caveats(graded_run)


def _iter_verification_caveats(graded_run: GradedRun) -> Iterator[str]:
    reviews = graded_run.sampled_reviews
    if any(count_open_outcomes(graded_run)):
        has_failed_judge = any(calibration.has_failed for calibration in graded_run.calibrations)
        verify_advice = _OTHER_JUDGE_ADVICE if has_failed_judge else VERIFY_ADVICE
        yield verify_advice if has_unasked_outcomes(graded_run) else LABEL_ADVICE
    if unsampled_count := len(graded_run.unsampled_ids):
        sampled_count = len({graded.item.id for graded in reviews})
        yield (
            f"Findings were verified on a random {sampled_count} of {sampled_count + unsampled_count} items, and "
            "their rates come from those. `flawbench verify --all` checks the rest."
        )
    yield from map(describe_calibration, graded_run.calibrations)
    model = graded_run.run_selection.run_log.version.model
    if any(calibration.model == model and calibration.passed for calibration in graded_run.calibrations):
        yield "Its own model is a judge here, and may favour it. `verify --judge OTHER_MODEL` gets a second opinion."


def describe_calibration(calibration: Calibration) -> str:
    known_true, known_false = calibration.known_true, calibration.known_false
    subject = "catches" if calibration.question == "catch" else "flags"
    record = (
        f"accepted {known_true.correct}/{known_true.total} true test cases and "
        f"rejected {known_false.correct}/{known_false.total} false ones"
    )
    prefix = f"Rulings on {subject} by `{calibration.model}`"
    if calibration.passed:
        return f"{prefix} count: it {record}."
    if not calibration.has_failed:
        return f"{prefix} do not count yet: it is untested, having answered too few test cases."
    return f"{prefix} do not count: it failed calibration, having {record}."


def _iter_scope_caveats(graded_run: GradedRun) -> Iterator[str]:
    scope, skipped_count = graded_run.run_selection.scope, len(graded_run.skipped_items)
    if scope.globs:
        skipped_note = f": skipped {format_count(skipped_count, 'other item')}" if skipped_count else ""
        yield f"Reads only {', '.join(scope.globs)}{skipped_note}."
    if scope.classes:
        planted_scopes = [Scope(classes=(kind,)) for kind in {trial.flaw.kind for trial in graded_run.trials}]
        tested_classes = [
            kind for kind in scope.classes if any(planted.covers_class(kind) for planted in planted_scopes)
        ]
        untested_classes = ", ".join(kind for kind in scope.classes if kind not in tested_classes)
        untested_note = f" The bench has no flaw of its other classes: {untested_classes}." if untested_classes else ""
        yield f"Rated only on {', '.join(tested_classes or scope.classes)}.{untested_note}"


def _iter_provenance_caveats(graded_run: GradedRun) -> Iterator[str]:
    run_selection = graded_run.run_selection
    version, attempts = run_selection.run_log.version, run_selection.run_log.read_attempts()
    item_ids = {graded.item.id for graded in graded_run.reviews} | {item.id for item in graded_run.skipped_items}
    stale_count = sum(
        len(replies)
        for request_key, replies in attempts.items()
        if request_key.sample in run_selection.samples and request_key.item not in item_ids
    )
    if stale_count:
        yield f"Excluded {format_count(stale_count, 'saved reply', 'saved replies')} to items that are no longer built."
    model_ids = Counter(reply.answered_by for replies in attempts.values() for reply in replies if reply.answered_by)
    if len(model_ids) > 1:
        summary = ", ".join(f"{model_id} ({count})" for model_id, count in model_ids.items())
        yield f"The model behind this name changed: replies came from {summary}. `run --fresh` starts a new sample."
    own_names = {version.model, version.settings.get("model"), *model_ids} - {None}
    if probed_count := sum(trial.flaw.probe in own_names for trial in graded_run.trials):
        yield (
            f"Its own model was the probe in hard mode, which kept {format_count(probed_count, 'flaw')} because it "
            "missed them. These are new reviews, but that selection lowers its catch rate against other reviewers."
        )
    own_origins = {f"draft:{name}" for name in own_names}
    if drafted_count := sum(trial.flaw.origin in own_origins for trial in graded_run.trials):
        yield (
            f"Its own model drafted {format_count(drafted_count, 'flaw')} that it is graded on, "
            "which may inflate its catch rate."
        )
