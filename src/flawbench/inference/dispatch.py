"""Routing of pending requests to their models' executors, within one event loop."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, suppress
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any

from flawbench.core.errors import BenchError
from flawbench.core.files import compute_digest
from flawbench.inference.allowance import Allowance
from flawbench.inference.backends import BackendCall, connect_backend
from flawbench.inference.budget import DEFAULT_MAX_OUTPUT_TOKENS, Budget
from flawbench.inference.estimates import Spending
from flawbench.inference.executor import CallGroup, RequestExecutor, run_concurrently
from flawbench.inference.models import Model
from flawbench.inference.pricing import get_pricing
from flawbench.inference.prompts import get_prefix_key, render_instructions, render_item
from flawbench.inference.requests import ReviewRequest, group_by_model, is_batched
from flawbench.inference.spending_guard import PILOT_CALL_COUNT, SpendingGuard
from flawbench.storage.batch_jobs import read_open_jobs
from flawbench.storage.run_log import BackendResponse, RunLog

DEFAULT_TIMEOUT = 300.0  # seconds
_FOLLOW_UP_INTERVAL = 0.2  # seconds

type Request = ReviewRequest[Any]


class Dispatcher:
    """Serves one event loop. `on_response` takes a request, its response, and the number of retries before it."""

    def __init__(
        self,
        root: Path,
        spending: Spending,
        limits: tuple[Budget, SpendingGuard],
        get_run_log: Callable[[Request], RunLog],
        on_response: Callable[[Request, BackendResponse, int], None],
        log_message: Callable[[str], None],
    ) -> None:
        self._root, self._spending, (self._budget, self._guard) = root, spending, limits
        self._get_run_log, self._on_response, self._log_message = get_run_log, on_response, log_message
        self._executors: dict[str, RequestExecutor] = {}
        self._connections = AsyncExitStack()
        self._has_follow_ups = False

    @property
    def stop_reasons(self) -> dict[str, str]:
        return {name: executor.stop_reason for name, executor in self._executors.items() if executor.stop_reason}

    async def validate_models(self, models: Sequence[Model]) -> None:
        """Raise BenchError if one of `models` lacks its API key or program. Sends nothing."""
        async with self._connections:
            for model in models:
                await self._connect_model(model)

    async def send_requests(
        self, requests: Sequence[Request], take_follow_ups: Callable[[], Sequence[Request]] | None = None
    ) -> None:
        """Send `requests`. Until they complete, also send the requests that `take_follow_ups` returns when polled."""
        groups, is_complete = group_by_model(requests, self._spending.batch), asyncio.Event()
        self._has_follow_ups = take_follow_ups is not None

        async def send_groups() -> None:
            # A provider's direct calls precede batch jobs, because their reservations would split a job in two.
            has_batch = any(is_batched(request, self._spending.batch) for request in requests)
            is_early = [has_batch and model.backend == "provider" and group[0].private for model, group in groups]
            for selectors in (is_early, [not selector for selector in is_early]):
                await run_concurrently([partial(self._send_group, *group) for group in compress(groups, selectors)])
            is_complete.set()

        async def send_follow_ups() -> None:
            if not take_follow_ups:
                return
            while not is_complete.is_set():
                if follow_ups := take_follow_ups():
                    # Polling continues in a new task while these are in flight.
                    tasks = [partial(self._send_follow_ups, *group) for group in group_by_model(follow_ups)]
                    await run_concurrently([*tasks, send_follow_ups])
                    return
                with suppress(TimeoutError):
                    await asyncio.wait_for(is_complete.wait(), _FOLLOW_UP_INTERVAL)

        async with self._connections:
            for model, _ in groups:
                await self._connect_model(model)
            await run_concurrently([send_groups, send_follow_ups])

    async def _connect_model(self, model: Model) -> RequestExecutor:
        if model.name not in self._executors:
            send = await self._connections.enter_async_context(connect_backend(self._root, model))
            max_concurrency = self._spending.concurrency or model.settings.concurrency
            allowance = Allowance(model, self._budget, self._guard)
            self._executors.setdefault(
                model.name, RequestExecutor(model, send, max_concurrency, allowance, self._log_message)
            )
        return self._executors[model.name]

    async def _send_follow_ups(self, model: Model, requests: Sequence[Request]) -> None:
        try:
            await self._connect_model(model)
        except BenchError:  # reported by the step that needs these replies, without interrupting the others
            return
        await self._send_group(model, requests)

    async def _send_group(self, model: Model, requests: Sequence[Request]) -> None:
        calls = self._create_calls(model, requests)
        if model.backend == "provider":
            run_logs = set(map(self._get_run_log, requests))
            may_submit = is_batched(requests[0], self._spending.batch)
            if may_submit or any(map(read_open_jobs, run_logs)):
                calls = await self._send_batches(model, calls, may_submit)
        await self._executors[model.name].execute_calls(self._group_calls(calls))

    def _create_calls(self, model: Model, requests: Sequence[Request]) -> list[tuple[Request, BackendCall]]:
        requests_by_item = defaultdict(list)
        for request in requests:
            requests_by_item[request.item.id].append(request)
        prefix_counts = Counter(get_prefix_key(request.item) for request in requests)
        calls, context_window = [], get_pricing(model).max_input_tokens
        # Item ids are digests, so the order of the calls does not reveal which items are flawed.
        groups = [item_requests for _, item_requests in sorted(requests_by_item.items())]
        if self._has_follow_ups and model.backend == "provider":
            # Follow-ups need the private tasks, and all the reviews of a source. A provider keeps no state.
            groups.sort(key=lambda group: (not group[0].private, compute_digest(group[0].item.source)))
        for item_requests in groups:
            create_call = partial(
                BackendCall,
                item=item_requests[0].item,
                documents_text=render_item(item_requests[0].item, context_window),
                timeout=self._spending.timeout or model.settings.timeout or DEFAULT_TIMEOUT,
                has_shared_prefix=prefix_counts[get_prefix_key(item_requests[0].item)] > 1,
            )
            for request in item_requests:
                lens = request.reviewer.lens
                call = create_call(instructions=render_instructions(lens), expects_review=request.expects_review)
                calls.append((request, call))
        return calls

    def _group_calls(self, calls: Sequence[tuple[Request, BackendCall]]) -> list[CallGroup]:
        groups = defaultdict(list)
        for request, call in calls:
            groups[get_prefix_key(call.item)].append((call, partial(self._on_response, request)))
        return list(groups.values())

    async def _send_batches(
        self, model: Model, calls: list[tuple[Request, BackendCall]], may_submit: bool
    ) -> list[tuple[Request, BackendCall]]:
        """Collect the `calls` that are in open jobs. Submit the others if `may_submit`, or else return them."""
        from flawbench.inference.batch.connection import connect_batch_api
        from flawbench.inference.batch.executor import BatchCall, BatchExecutor

        executor, allowance = self._executors[model.name], Allowance(model, self._budget, self._guard, is_batch=True)

        def log_message(message: str) -> None:
            self._log_message(f"{model.name}: {message}")

        async with connect_batch_api(model, calls[0][1]) as connection:
            if may_submit and (pilot_count := self._count_pilot_calls(model, calls, allowance)):
                log_message(f"sending {pilot_count} requests directly first, to measure the length of its replies.")
                pilot_calls = [calls.pop(index * len(calls) // pilot_count) for index in range(pilot_count)]
                await executor.execute_calls(self._group_calls(pilot_calls))
            pairs = {
                BatchCall(call, partial(self._on_response, request), self._get_run_log(request), request.request_key): (
                    request,
                    call,
                )
                for request, call in calls
            }
            unsent_calls = await BatchExecutor(connection, executor, allowance, log_message).execute_calls(
                list(pairs), may_submit
            )
        return [] if may_submit else [pairs[call] for call in unsent_calls]

    def _count_pilot_calls(
        self, model: Model, calls: Sequence[tuple[Request, BackendCall]], allowance: Allowance
    ) -> int:
        """Return how many replies to request before a job whose cost cannot be limited once it is submitted."""
        if not allowance.uses_guard or self._guard.knows_review_length(model.name) or len(calls) <= PILOT_CALL_COUNT:
            return 0
        if any(map(read_open_jobs, {self._get_run_log(request) for request, _ in calls})):
            return 0
        output_tokens = model.settings.max_tokens or DEFAULT_MAX_OUTPUT_TOKENS
        output_cost = len(calls) * (allowance.pricing.compute_cost(0, output_tokens) or 0)
        return 0 if self._guard.can_afford(output_cost) else PILOT_CALL_COUNT
