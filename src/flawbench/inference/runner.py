"""The runner, the only caller of models: it sends the requests without a usable reply, and stores each response."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from flawbench.core.errors import BenchError, DryRun
from flawbench.core.formatting import format_dollars
from flawbench.core.progress import ProgressReporter
from flawbench.core.records import Item, NoVerdict
from flawbench.core.tokens import count_tokens, estimate_tokens
from flawbench.inference.estimates import (
    BATCH_PROVIDERS,
    CostEstimate,
    Spending,
    check_price_known,
    estimate_cost,
    get_confirmation_reason,
    supports_batch,
)
from flawbench.inference.lenses import Lens
from flawbench.inference.manual_tasks import ManualTaskQueue
from flawbench.inference.models import Model
from flawbench.inference.requests import RequestResult, ReviewRequest, group_by_model, is_batched
from flawbench.inference.reviewers import Reviewer
from flawbench.inference.secrets import load_bench_env
from flawbench.inference.servers import check_stored_servers
from flawbench.storage.batch_jobs import read_open_jobs
from flawbench.storage.run_log import (
    BackendResponse,
    ReplyParser,
    RequestKey,
    RunLog,
    RunStore,
    StoredReply,
    resolve_attempts,
)

if TYPE_CHECKING:
    from flawbench.inference.budget import Budget
    from flawbench.inference.dispatch import Dispatcher
    from flawbench.inference.spending_guard import SpendingGuard

__all__ = ["RequestResult", "ReviewRequest", "Runner"]

# Takes the requests that have completed since its last call, and returns requests that a later step will need.
type FollowUpFunction = Callable[[Sequence[ReviewRequest[Any]]], Sequence[ReviewRequest[Any]]]


class Runner:
    """Executes requests. One instance serves a whole command, so that its budget applies across all rounds."""

    def __init__(
        self,
        root: Path,
        run_store: RunStore,
        get_model: Callable[[str], Model],
        spending: Spending,
        reporter: ProgressReporter,
    ) -> None:
        self.get_model = get_model
        self.spending = spending
        self.reporter = reporter
        self.stop_reasons: dict[str, str] = {}  # by model name
        self._root, self._run_store = root, run_store
        self._limits: tuple[Budget, SpendingGuard] | None = None
        self._run_logs: dict[tuple[str, Lens, bool], tuple[Model, RunLog]] = {}
        self._resolved_keys: set[tuple[Path, RequestKey]] = set()
        self._manual_tasks = ManualTaskQueue(self.get_run_log, reporter.log_message)

    def get_run_log(self, reviewer: Reviewer, private: bool = False) -> RunLog:
        """Return the run log of `reviewer`. Cached, because computing a version id hashes the whole prompt."""
        # A Model is unhashable, so the key holds its name and the entry is validated by equality.
        key = reviewer.model.name, reviewer.lens, private
        if key not in self._run_logs or self._run_logs[key][0] != reviewer.model:
            self._run_logs[key] = reviewer.model, self._run_store.get_run_log(reviewer.version, private)
        return self._run_logs[key][1]

    def run_requests[T](self, requests: Sequence[ReviewRequest[T]]) -> list[RequestResult[T]]:
        """Confirm the cost, execute the `requests` that have no usable stored reply, and return all results."""
        self.confirm_cost(requests)
        self.execute_requests(requests)
        return self.get_results(requests)

    def run_task[T](
        self, model_name: str, task_name: str, prompt: str, items: Sequence[Item], parser: ReplyParser[T]
    ) -> list[T | NoVerdict]:
        """Run `prompt`, a task other than a review, once for each of `items`. The replies are stored privately."""
        reviewer = Reviewer(self.get_model(model_name), Lens(task_name, prompt, reply_format=""))
        results = self.run_requests([ReviewRequest(reviewer, item, private=True, parser=parser) for item in items])
        return [result.outcome for result in results]

    def get_results[T](self, requests: Sequence[ReviewRequest[T]]) -> list[RequestResult[T]]:
        """Return the stored result of each of `requests`, in order. Sends nothing."""
        return [
            RequestResult(
                request, resolve_attempts(attempts, request.item, request.parser)[0], tuple(attempts), storage_key
            )
            for request, storage_key, attempts in self._load_attempts(requests)
        ]

    def find_pending_requests[T](self, requests: Sequence[ReviewRequest[T]]) -> list[ReviewRequest[T]]:
        """Return the `requests` that have no usable stored reply, without duplicates."""
        pending_requests = {}
        for request, storage_key, attempts in self._load_attempts(requests):
            if storage_key in self._resolved_keys:
                continue
            if isinstance(resolve_attempts(attempts, request.item, request.parser)[0], NoVerdict):
                pending_requests[storage_key] = request
            else:
                self._resolved_keys.add(storage_key)
        return list(pending_requests.values())

    def _load_attempts[T](
        self, requests: Sequence[ReviewRequest[T]]
    ) -> Iterator[tuple[ReviewRequest[T], tuple[Path, RequestKey], Sequence[StoredReply]]]:
        """Yield (request, storage key, stored attempts) for each of `requests`, reading each run log once."""
        attempts_by_log: dict[RunLog, dict[RequestKey, list[StoredReply]]] = {}
        for request in requests:
            run_log, request_key = self.get_run_log(request.reviewer, request.private), request.request_key
            if run_log not in attempts_by_log:
                attempts_by_log[run_log] = run_log.read_attempts()
            yield request, (run_log.directory, request_key), attempts_by_log[run_log].get(request_key, ())

    def confirm_cost(self, requests: Sequence[ReviewRequest[Any]], *, suggest_batch: bool = False) -> None:
        """Report the estimated cost of the pending `requests`, and ask for confirmation if it is high.

        Raises DryRun in a dry run, and BenchError if a model is misconfigured or the user declines. A command that
        executes in rounds calls this once, with all the requests that it expects to send.
        """
        pending_requests = self.find_pending_requests(requests)
        self._check_servers(requests, pending_requests)
        for request in pending_requests:
            if is_batched(request, self.spending.batch) and not supports_batch(model := request.reviewer.model):
                raise BenchError(
                    f"--batch supports the providers {', '.join(BATCH_PROVIDERS)}; got {model.settings.model}. "
                    f"Run {model.name} without --batch."
                )
        unpaid_requests = self._exclude_submitted(pending_requests)
        estimates = self._estimate_costs(unpaid_requests, suggest_batch)
        if self.spending.dry_run:
            raise DryRun("\n".join(map(str, estimates)) or "No requests to send: 0 calls, $0.")
        if not pending_requests:
            return
        from flawbench.sandbox.processes import run_async

        models = [model for model, _ in group_by_model(pending_requests)]
        for model in models:
            check_price_known(model, self.spending, self.reporter.log_message)
        with load_bench_env(self._root):  # API keys and programs are validated before the user is asked to confirm
            run_async(self._create_dispatcher(lambda *_: None).validate_models(models))
        for estimate in estimates:
            self.reporter.log_message(str(estimate))
        reason = get_confirmation_reason(estimates, self.spending)
        if reason and not self.reporter.confirm(f"{reason} Continue?"):
            raise BenchError(f"{reason} Nothing was sent. Add --yes, or a limit: --budget or --token-budget.")
        estimates_by_kind = {
            (estimate.model, is_review): estimate
            for is_review in (True, False)
            for estimate in self._estimate_costs(
                [entry for entry in unpaid_requests if entry.expects_review == is_review]
            )
        }
        self._get_limits()[1].set_estimates(estimates_by_kind, is_approved=self.spending.yes or bool(reason))

    def _check_servers(
        self, requests: Sequence[ReviewRequest[Any]], pending_requests: Sequence[ReviewRequest[Any]]
    ) -> None:
        incomplete_samples = {
            (self._get_request_log(request), request.sample) for request in pending_requests if not request.private
        }
        for model, group in group_by_model(
            [request for request in requests if request.reviewer.model.backend == "provider"]
        ):
            servers_by_sample = [
                (reply.server, (run_log, request.sample) in incomplete_samples)
                for request, _, attempts in self._load_attempts(group)
                for reply in attempts
                if reply.server and not reply.cause and (run_log := self._get_request_log(request))
            ]
            if servers_by_sample:
                with load_bench_env(self._root):
                    check_stored_servers(model, servers_by_sample, self.reporter.log_message)

    def _get_request_log(self, request: ReviewRequest[Any]) -> RunLog:
        return self.get_run_log(request.reviewer, request.private)

    def _exclude_submitted(self, requests: Sequence[ReviewRequest[Any]]) -> list[ReviewRequest[Any]]:
        """Return the `requests` that are not in an open batch job."""
        submitted_keys = {
            (run_log, entry.request_key)
            for run_log in set(map(self._get_request_log, requests))
            for job in read_open_jobs(run_log)
            for entry in job.entries
        }
        return [
            request
            for request in requests
            if (self._get_request_log(request), request.request_key) not in submitted_keys
        ]

    def _estimate_costs(
        self, requests: Sequence[ReviewRequest[Any]], suggest_batch: bool = False
    ) -> list[CostEstimate]:
        return [
            estimate_cost(
                model,
                [(request.reviewer, request.item) for request in group],
                count_tokens if self.spending.dry_run else estimate_tokens,
                {
                    lens: [reply for attempts in run_log.read_attempts().values() for reply in attempts]
                    for lens, run_log in {
                        request.reviewer.lens: self._get_request_log(request) for request in group
                    }.items()
                },
                is_batch=is_batched(group[0], self.spending.batch),
                suggest_batch=suggest_batch and not self.spending.batch,
            )
            for model, group in group_by_model(requests, self.spending.batch)
        ]

    def execute_requests(
        self, requests: Sequence[ReviewRequest[Any]], follow_up: FollowUpFunction | None = None
    ) -> None:
        """Execute the `requests` that have no usable stored reply, except those of models in `stop_reasons`.

        The requests that `follow_up` returns are sent meanwhile, if that needs no confirmation and there is no
        budget for them to use up. This is only a head start: the step that needs them must still execute them.
        """
        requests = [
            request
            for request in self._manual_tasks.defer_requests(self.find_pending_requests(requests))
            if request.reviewer.model.name not in self.stop_reasons
        ]
        if not requests:
            return
        assert not self.spending.dry_run, "confirm_cost() must be called first"
        budget, guard = self._get_limits()
        with ExitStack() as locks:
            # Every process acquires the locks in the same order, which prevents deadlock.
            locked_logs = set(map(self._get_request_log, requests))
            for run_log in sorted(locked_logs, key=lambda run_log: run_log.directory):
                locks.enter_context(run_log.lock_for_writing(self.reporter.log_message))
            requests = self.find_pending_requests(requests)  # the previous lock holder may have executed some of them
            prefetch = (
                self._create_prefetcher(follow_up, locks, locked_logs) if follow_up and not budget.has_limit else None
            )
            while (requests := self._send_requests(requests, prefetch)) and guard.needs_approval:
                if not self._approve_overrun(guard, requests):
                    break

    def _send_requests(
        self, requests: Sequence[ReviewRequest[Any]], prefetch: FollowUpFunction | None
    ) -> list[ReviewRequest[Any]]:
        """Send `requests` and store their responses. Return those that were not sent although their model works."""
        from flawbench.sandbox.processes import run_async

        unanswered = {(self._get_request_log(request), request.request_key): request for request in requests}
        completed_requests: list[ReviewRequest[Any]] = []
        failed_count, total_cost, is_cost_known = 0, 0.0, True

        def store_response(request: ReviewRequest[Any], response: BackendResponse, retries: int) -> None:
            nonlocal failed_count, total_cost, is_cost_known
            fields = msgspec.structs.asdict(response) | request.request_key._asdict()
            run_log = self._get_request_log(request)
            reply = run_log.add_reply(StoredReply(**fields, timestamp=round(time.time(), 6), retries=retries))
            outcome = resolve_attempts([reply], request.item, request.parser)[0]
            if isinstance(outcome, NoVerdict):
                detail = f" ({outcome.detail})" if outcome.detail else ""
                task = "" if request.expects_review else f" on the {request.reviewer.lens.name} task"
                self.reporter.log_message(f"{request.reviewer.model.name}: no verdict{task}, {outcome.cause}{detail}")
            total_cost += response.cost or 0
            is_cost_known = is_cost_known and (response.cost is not None or response.cause is not None)
            completed_requests.append(request)
            if unanswered.pop((run_log, request.request_key), None):
                failed_count += isinstance(outcome, NoVerdict)
                advance_progress(
                    f"{failed_count} failed, {format_dollars(total_cost) if is_cost_known else 'cost unknown'}"
                )

        def take_follow_ups() -> Sequence[ReviewRequest[Any]]:
            new_requests, completed_requests[:] = completed_requests[:], []
            return prefetch(new_requests) if prefetch else ()

        dispatcher = self._create_dispatcher(store_response)
        label = "Reviewing" if any(request.expects_review for request in requests) else "Sending task requests"
        with self.reporter.track_progress(label, len(requests)) as advance_progress, load_bench_env(self._root):
            run_async(dispatcher.send_requests(requests, take_follow_ups if prefetch else None))
        self.stop_reasons |= dispatcher.stop_reasons
        return [request for request in unanswered.values() if request.reviewer.model.name not in self.stop_reasons]

    def _approve_overrun(self, guard: SpendingGuard, unsent_requests: Sequence[ReviewRequest[Any]]) -> bool:
        """Ask whether to spend more than the guard's limit. If not, stop the models of `unsent_requests`."""
        total_cost = max(guard.estimate_total_cost(), guard.limit)
        reason = (
            f"{format_dollars(guard.spent_cost)} is spent. At the size of the replies so far, the total will be "
            f"about {format_dollars(total_cost)}, over the {format_dollars(guard.limit)} that needs no approval."
        )
        if self.reporter.confirm(f"{reason} Continue?"):
            guard.approve_cost(total_cost)
            return True
        options = "--budget" if self.spending.yes else "--yes or --budget"
        for model, _ in group_by_model(unsent_requests):
            self.stop_reasons[model.name] = (
                f"{model.name} stopped: {reason} Every reply is saved. To continue, add {options}."
            )
            self.reporter.log_message(self.stop_reasons[model.name])
        return False

    def _create_prefetcher(
        self, follow_up: FollowUpFunction, locks: ExitStack, locked_logs: set[RunLog]
    ) -> FollowUpFunction:
        """Wrap `follow_up` to return only the new requests that can be sent now, and to lock their run logs."""
        seen_keys: set[tuple[RunLog, RequestKey]] = set()
        estimates: list[CostEstimate] = []

        def refuse_to_wait(message: str) -> None:
            raise BlockingIOError(message)  # these locks are acquired in any order, so waiting could deadlock

        def select_requests(completed_requests: Sequence[ReviewRequest[Any]]) -> list[ReviewRequest[Any]]:
            requests = [
                request
                for request in follow_up(completed_requests)
                if (self._get_request_log(request), request.request_key) not in seen_keys
                and request.reviewer.model.backend != "hand"
                and request.reviewer.model.name not in self.stop_reasons
            ]
            try:
                for run_log in set(map(self._get_request_log, requests)) - locked_logs:
                    locks.enter_context(run_log.lock_for_writing(refuse_to_wait))
                    locked_logs.add(run_log)
            except BlockingIOError:
                return []
            requests = self.find_pending_requests(requests)
            seen_keys.update((self._get_request_log(request), request.request_key) for request in requests)
            estimates.extend(self._estimate_costs(requests))
            if get_confirmation_reason(estimates, self.spending):
                return []
            return requests

        return select_requests

    def _get_limits(self) -> tuple[Budget, SpendingGuard]:
        from flawbench.inference.budget import Budget
        from flawbench.inference.spending_guard import SpendingGuard

        self._limits = self._limits or (Budget(self.spending.budget, self.spending.token_budget), SpendingGuard())
        return self._limits

    def _create_dispatcher(self, on_response: Callable[[ReviewRequest[Any], BackendResponse, int], None]) -> Dispatcher:
        from flawbench.inference.dispatch import Dispatcher

        return Dispatcher(
            self._root, self.spending, self._get_limits(), self._get_request_log, on_response, self.reporter.log_message
        )
