"""Execution of one model's calls: ordering, retries, spending limits, and stopping after fatal errors."""

import asyncio
import random
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from msgspec.structs import replace
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type

from flawbench.core.records import REVIEWER_CAUSES
from flawbench.core.tokens import count_tokens, estimate_tokens
from flawbench.inference.allowance import BUDGET_STOP_REASON, Allowance, attribute_cut_off
from flawbench.inference.backends import BackendCall, FatalError, RetryableError, SendFunction
from flawbench.inference.call_checks import CallChecker
from flawbench.inference.concurrency import BASE_CONCURRENCY, MAX_ADAPTIVE_CONCURRENCY, fit_open_file_limit
from flawbench.inference.models import Model
from flawbench.inference.throttle import Permit, Throttle
from flawbench.storage.run_log import BackendResponse

MAX_ATTEMPTS = {"timeout": 2, "transport": 4, "throttled": 6, "rate_limited": 16}
INITIAL_RETRY_DELAY = 1.0  # seconds
MAX_RETRY_AFTER = 120.0  # seconds
MAX_CONSECUTIVE_FAILED_ITEMS = 6
_BACKEND_TIMEOUT = 86_400.0  # seconds; for a server, the throttle enforces the real timeout

# Takes the response, and the number of retries that preceded it.
type ResponseCallback = Callable[[BackendResponse, int], None]
type CallGroup = Sequence[tuple[BackendCall, ResponseCallback]]


class RequestExecutor:
    """`max_concurrency` is a ceiling. For a server the limit adapts below it; None selects the backend's default."""

    def __init__(
        self,
        model: Model,
        send: SendFunction,
        max_concurrency: int | None,
        allowance: Allowance,
        warn: Callable[[str], None],
    ) -> None:
        self.stop_reason: str | None = None
        self.checker = CallChecker(model)
        self._model, self._send, self._allowance, self._warn = model, send, allowance, warn
        self._is_server = model.backend in ("provider", "endpoint")
        default_concurrency = MAX_ADAPTIVE_CONCURRENCY if self._is_server else BASE_CONCURRENCY
        self._max_concurrency = fit_open_file_limit(max_concurrency or default_concurrency)
        self._pricing = allowance.pricing
        self._throttle = Throttle(self._max_concurrency, model.settings, self._is_server, INITIAL_RETRY_DELAY)
        self._failed_item_ids: set[str] = set()  # since the last call that the model answered

    async def execute_calls(self, groups: Sequence[CallGroup]) -> None:
        """Execute every call in `groups`, and pass its response to its callback. May run several times at once.

        The calls in a group share an item. If the model caches prompts, the first call of a group populates the
        cache, so the others are queued only after it completes.
        """
        has_prompt_cache = self._pricing.cache_read_input_token_cost is not None
        queue: asyncio.PriorityQueue[tuple[int, int]] = asyncio.PriorityQueue()
        for group_index, group in enumerate(groups):
            for call_index in range(1 if has_prompt_cache else len(group)):
                queue.put_nowait((group_index, call_index))
        # Only one new call at a time waits for admission. The others stay in the queue, so that retries and the
        # calls whose prompt has just been cached go first.
        dispatch_lock = asyncio.Lock()

        async def run_worker() -> None:
            is_dispatching = False

            def end_dispatch() -> None:
                nonlocal is_dispatching
                if is_dispatching:
                    is_dispatching = False
                    dispatch_lock.release()

            while True:
                is_dispatching = await dispatch_lock.acquire()
                group_index, call_index = await queue.get()
                expects_cache_hit = has_prompt_cache and call_index > 0
                await self._execute_call(*groups[group_index][call_index], expects_cache_hit, end_dispatch)
                end_dispatch()
                if has_prompt_cache and call_index == 0:
                    for next_index in range(1, len(groups[group_index])):
                        queue.put_nowait((group_index, next_index))
                queue.task_done()

        await drain_queue(queue, run_worker, min(self._max_concurrency, sum(map(len, groups))))

    async def _execute_call(
        self, call: BackendCall, on_response: ResponseCallback, expects_cache_hit: bool, on_admitted: Callable[[], None]
    ) -> None:
        retrying = AsyncRetrying(
            retry=retry_if_exception_type(RetryableError),
            stop=self._should_stop_retrying,
            wait=_compute_retry_delay,
            before_sleep=self._report_retry,
            reraise=True,
        )
        response: BackendResponse | None
        try:
            response = self.checker.check_context_window(call) or await retrying(
                self._attempt_call, call, expects_cache_hit, on_admitted
            )
        except RetryableError as error:
            response = BackendResponse(cause=error.cause, detail=str(error))
        except TimeoutError:
            response = BackendResponse(cause="timeout", detail=f"no reply in {call.timeout:g} s")
        if response is None:
            return
        response = self.checker.sanitize_response(call, response)
        on_response(response, retrying.statistics.get("attempt_number", 1) - 1)
        if response.cause is None or response.cause in REVIEWER_CAUSES - {"crashed"}:
            self._failed_item_ids.clear()
        elif response.cause not in ("too_long", "budget"):
            self._failed_item_ids.add(call.item.id)
            if (failed_count := len(self._failed_item_ids)) >= MAX_CONSECUTIVE_FAILED_ITEMS:
                self.stop_model(f"{failed_count} consecutive items failed ({response.detail}). Fix that and rerun.")

    async def _attempt_call(
        self, call: BackendCall, expects_cache_hit: bool, on_admitted: Callable[[], None]
    ) -> BackendResponse | None:
        """Send `call` once. Return None if it was not sent, or hit a fatal error that is not the reviewer's fault."""
        if self.stop_reason:
            return None
        reservation = await self._allowance.reserve_call(call, expects_cache_hit)
        if reservation is None:
            if self._allowance.uses_budget:
                self.stop_model(BUDGET_STOP_REASON)
            return None
        billed_response: BackendResponse | None = None
        try:
            token_count = estimate_tokens(call.documents_text) + estimate_tokens(call.instructions)
            async with self._throttle.acquire_permit(token_count) as permit:
                on_admitted()
                response = None if self.stop_reason else await self._send_call(reservation.limit_call(call), permit)
            is_billed = response and (response.input_tokens or response.cause not in ("rejected", "too_long"))
            billed_response = response if is_billed else None
        except (RetryableError, TimeoutError) as error:
            # The provider may have completed and billed a call that timed out on the client.
            billed_response = BackendResponse() if getattr(error, "cause", "timeout") == "timeout" else None
            raise
        finally:
            self._allowance.release_reservation(reservation, billed_response)
        return response and attribute_cut_off(response, reservation.budget)

    async def _send_call(self, call: BackendCall, permit: Permit) -> BackendResponse | None:
        """Send `call`, and report the outcome to the throttle. Return None after a fatal error."""
        timeout, throttle = call.timeout, self._throttle
        if self._is_server:
            call = replace(call, timeout=_BACKEND_TIMEOUT, report_headers=partial(throttle.record_headers, permit))
        try:
            async with throttle.time_call(permit, timeout if self._is_server else None):
                response = await self._send(call)
        except TimeoutError:
            if not self._is_server:
                raise
            throttle.record_overload(permit, None)
            raise RetryableError("timeout", f"no reply in {timeout:g} s") from None
        except FatalError as error:
            self.stop_model(str(error))
            return None
        except RetryableError as error:
            if (error.retry_after or 0) > MAX_RETRY_AFTER:
                self.stop_model(f"the server sent a Retry-After of {error.retry_after:.0f} s. Rerun after that.")
            elif error.is_rate_limited:
                throttle.record_rate_limit(permit, error.retry_after)
                if throttle.is_exhausted:
                    self.stop_model(f"the server's rate limit admits no call. Rerun later. {error}")
            elif error.is_throttled:
                throttle.record_overload(permit, error.retry_after)
            raise
        if response.cost is None and (self._model.is_free or self._model.backend != "provider"):
            return self._add_cost(call, response)
        return response

    def _add_cost(self, call: BackendCall, response: BackendResponse) -> BackendResponse:
        """Return `response` with its cost, for backends that report no cost and usually no token counts."""
        if self._model.is_free:
            return replace(response, cost=0.0)
        if not response.input_tokens and (self._allowance.uses_budget or self._pricing.is_known):
            input_tokens, output_tokens = count_tokens(call.prompt), count_tokens(response.text)
            response = replace(response, input_tokens=input_tokens, output_tokens=output_tokens)
        return replace(response, cost=self._pricing.compute_cost(response.input_tokens, response.output_tokens))

    def _should_stop_retrying(self, state: RetryCallState) -> bool:
        error = _get_error(state)
        kind = "rate_limited" if error.is_rate_limited else "throttled" if error.is_throttled else error.cause
        return bool(self.stop_reason) or state.attempt_number >= MAX_ATTEMPTS[kind]

    def _report_retry(self, state: RetryCallState) -> None:
        self._warn(f"{self._model.name}: retrying after {self.checker.sanitize_message(str(_get_error(state)))}")

    def stop_model(self, reason: str) -> None:
        """Send no further call. The calls in flight complete."""
        if not self.stop_reason:
            self.stop_reason = f"{self._model.name} stopped: {self.checker.sanitize_message(reason)}"
            self._warn(self.stop_reason)
            self._throttle.close()


def _get_error(state: RetryCallState) -> RetryableError:
    error = state.outcome and state.outcome.exception()
    assert isinstance(error, RetryableError)
    return error


def _compute_retry_delay(state: RetryCallState) -> float:
    """Return the server's Retry-After, or else an exponential backoff. Both include jitter."""
    if _get_error(state).is_rate_limited:
        return 0  # the throttle delays all of the model's calls
    retry_after = _get_error(state).retry_after
    if retry_after is None:
        return INITIAL_RETRY_DELAY * 2.0 ** (state.attempt_number - 1) * random.uniform(0.5, 1)
    return retry_after + random.uniform(0, 0.25)


async def drain_queue(
    queue: asyncio.Queue[Any], run_worker: Callable[[], Coroutine[Any, Any, None]], worker_count: int
) -> None:
    """Run `worker_count` workers until every entry in `queue` is done. Raises the first worker error, ungrouped."""
    async with _open_task_group() as task_group:
        join_task = task_group.create_task(queue.join())
        workers = [task_group.create_task(run_worker()) for _ in range(worker_count)]
        for worker in workers:
            # TaskGroup ignores a worker that raises CancelledError, which would leave `join_task` blocked.
            worker.add_done_callback(lambda _: join_task.cancel())
        await join_task
        for worker in workers:
            worker.cancel()


async def run_concurrently(functions: Sequence[Callable[[], Coroutine[Any, Any, None]]]) -> None:
    """Run all `functions` at once. The first error cancels the others, and is raised ungrouped."""
    async with _open_task_group() as task_group:
        # Awaited, because TaskGroup ignores a task that raises CancelledError.
        await asyncio.gather(*(task_group.create_task(function()) for function in functions))


@asynccontextmanager
async def _open_task_group() -> AsyncIterator[asyncio.TaskGroup]:
    try:
        async with asyncio.TaskGroup() as task_group:
            yield task_group
    except BaseExceptionGroup as error_group:
        error = error_group.exceptions[0]
        raise error from error.__cause__
