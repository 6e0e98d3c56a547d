"""The reasons and notes of a review about unread files, failed calls and replies that may be outdated."""

from collections import Counter
from collections.abc import Iterator, Sequence

from flawbench.core.formatting import format_count
from flawbench.core.records import NoVerdict, Review
from flawbench.documents import SkippedPath
from flawbench.documents.screening import SECRET
from flawbench.inference.runner import RequestResult, ReviewRequest, Runner
from flawbench.workflows.review.panel import ReviewTask


def format_rejection(rejected: SkippedPath) -> str:
    if rejected.reason == SECRET:
        return "The file may contain a secret, so it was not sent. Remove the secret, or have a human review the file."
    return f"{rejected.reason[0].upper()}{rejected.reason[1:]}."


def format_failure(outcome: NoVerdict, request: ReviewRequest, runner: Runner) -> str:
    if stop_reason := outcome.cause == "missing" and runner.stop_reasons.get(request.reviewer.model.name):
        return f"No verdict: {stop_reason}"
    detail = f" ({outcome.detail})" if outcome.detail else ""
    return f"No verdict: {outcome.cause.replace('_', ' ')}{detail}. Run the command again to retry."


def warn_about_replays(tasks: Sequence[ReviewTask], requests: Sequence[ReviewRequest], runner: Runner) -> Iterator[str]:
    """Print and yield a note for each unversioned reviewer whose stored replies will be reused."""
    unversioned = [
        (task, request) for task, request in zip(tasks, requests, strict=True) if request.reviewer.model.is_unversioned
    ]
    results = runner.get_results([request for _, request in unversioned])
    replay_counts = Counter(
        task.calibration
        for (task, _), result in zip(unversioned, results, strict=True)
        if isinstance(result.outcome, Review)
    )
    for calibration, count in replay_counts.items():
        note = (
            f"{calibration.summary.name}: stored replies were replayed for {format_count(count, 'text')}, "
            "and the reviewer has no version, so it may have changed since. Set `version` or `watch`, "
            f"or bench it again to get new replies: {calibration.reviewer.bench_command} --fresh"
        )
        runner.reporter.log_message(note)  # visible even when the report is written to a file
        yield note


def detect_model_substitutions(tasks: Sequence[ReviewTask], results: Sequence[RequestResult]) -> Iterator[str]:
    """Yield a note for each reply from a model other than the benched one: a provider can repoint a model name."""
    for task, result in zip(tasks, results, strict=True):
        calibration = task.calibration
        for reply in result.attempts[-1:]:
            if reply.answered_by and calibration.answered_by and reply.answered_by not in calibration.answered_by:
                yield (
                    f"{reply.answered_by} answered for {calibration.summary.name}, but the bench results are those of "
                    f"{', '.join(calibration.answered_by)}. Bench it again: {calibration.reviewer.bench_command} "
                    "--fresh"
                )
