"""Saves the private requests of manual models for `export`, instead of sending them."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from flawbench.core.formatting import format_count
from flawbench.inference.prompts import render_prompt_file
from flawbench.inference.reviewers import Reviewer
from flawbench.storage.pending_prompts import PendingPrompt, save_pending_prompts
from flawbench.storage.run_log import RunLog

if TYPE_CHECKING:
    from flawbench.inference.runner import ReviewRequest


class ManualTaskQueue:
    """One instance serves one command. Its prompts replace those that earlier commands saved for the same task."""

    def __init__(self, get_run_log: Callable[[Reviewer, bool], RunLog], log_message: Callable[[str], None]) -> None:
        self._get_run_log, self._log_message = get_run_log, log_message
        self._updated_logs: set[RunLog] = set()

    def defer_requests(self, requests: Sequence[ReviewRequest[Any]]) -> list[ReviewRequest[Any]]:
        """Save those of the pending `requests` that are tasks of a manual model, and return the others."""
        remaining, deferred_by_log = [], defaultdict(list)
        for request in requests:
            if request.private and request.reviewer.model.backend == "hand":
                deferred_by_log[self._get_run_log(request.reviewer, True)].append(request)
            else:
                remaining.append(request)
        for run_log, deferred in deferred_by_log.items():
            with run_log.lock_for_writing(self._log_message):
                attempts = run_log.read_attempts()
                prompts = (_create_prompt(request, len(attempts.get(request.request_key, ()))) for request in deferred)
                save_pending_prompts(run_log, prompts, withdraw_others=run_log not in self._updated_logs)
            self._updated_logs.add(run_log)
            model, task = run_log.version.model, run_log.version.lens
            self._log_message(
                f"{model} is a manual model: saved {format_count(len(deferred), f'{task} prompt')}. "
                f"Run `flawbench export --model {model} -o DIR`, import the replies, then run this command again."
            )
        return remaining


def _create_prompt(request: ReviewRequest[Any], attempt_count: int) -> PendingPrompt:
    return PendingPrompt(
        request_key=request.request_key,
        source=request.item.source,
        attempt_count=attempt_count,
        text=render_prompt_file(request.item.documents, request.reviewer.lens),
    )
