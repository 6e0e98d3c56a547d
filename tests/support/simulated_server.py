"""Runs the request executor against simulated servers in virtual time, so that tests of its pacing take no time."""

import asyncio
import math
import random
import selectors
from dataclasses import dataclass, field

from flawbench.core.records import Document, Item
from flawbench.dataset.settings import ModelSettings
from flawbench.inference.allowance import Allowance
from flawbench.inference.backends import BackendCall, handle_http_error
from flawbench.inference.budget import Budget
from flawbench.inference.executor import RequestExecutor
from flawbench.inference.models import Model
from flawbench.inference.spending_guard import SpendingGuard
from flawbench.storage.run_log import BackendResponse

ROUND_TRIP_SECONDS = 0.015


class _VirtualTimeSelector(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "deadlock: no timer is scheduled"
        self.now += max(timeout, 1e-7)
        return []


@dataclass
class SimulatedServer:
    """`quota` is (requests, seconds), as a token bucket or else as fixed windows. `slot_count` limits parallelism."""

    latency: float = 4
    latency_sigma: float = 0
    slot_count: int = 100_000
    quota: tuple[int, float] | None = None
    is_fixed_window: bool = False
    sends_headers: bool = False
    sends_retry_after: bool = False
    random_rejection_rate: float = 0
    hung_request_index: int | None = None

    request_count: int = 0
    rejected_count: int = 0
    active_count: int = 0
    peak_active_count: int = 0
    _used: float = 0
    _last_time: float = 0
    _random: random.Random = field(default_factory=lambda: random.Random(1))

    def __post_init__(self):
        self._slots = asyncio.Semaphore(self.slot_count)

    def _take_quota(self, now):
        """Return whether the quota admits a request at `now`, and the response headers."""
        limit, window = self.quota
        if self.is_fixed_window:
            self._used *= now // window == self._last_time // window
        else:
            self._used = max(0, self._used - (now - self._last_time) * limit / window)
        self._last_time = now
        is_admitted = self._used + 1 <= limit
        self._used += is_admitted
        reset = window - now % window if self.is_fixed_window else self._used * window / limit
        headers = {}
        if self.sends_headers:
            values = {"limit": limit, "remaining": int(limit - self._used), "reset": f"{reset:.3f}s"}
            headers = {f"x-ratelimit-{name}-requests": str(value) for name, value in values.items()}
        if self.sends_retry_after and not is_admitted:
            headers["retry-after"] = str(math.ceil(reset if self.is_fixed_window else window / limit))
        return is_admitted, headers

    async def send_call(self, call):
        index, self.request_count = self.request_count, self.request_count + 1
        is_admitted, headers = self._take_quota(asyncio.get_running_loop().time()) if self.quota else (True, {})
        await asyncio.sleep(1e9 if index == self.hung_request_index else ROUND_TRIP_SECONDS)
        if not is_admitted or self._random.random() < self.random_rejection_rate:
            self.rejected_count += 1
            call.report_headers(headers)
            handle_http_error(429, headers, "rate limit", None)
        self.active_count += 1
        self.peak_active_count = max(self.peak_active_count, self.active_count)
        try:
            async with self._slots:
                await asyncio.sleep(self.latency * self._random.lognormvariate(0, self.latency_sigma))
        finally:
            self.active_count -= 1
        call.report_headers(headers)
        return BackendResponse(text="ok")


def simulate_calls(server, call_count, concurrency=None, backend="endpoint"):
    """Return the virtual seconds that `call_count` calls to `server` take, and the number of successful replies."""
    model, responses = Model("simulated", backend, ModelSettings()), []
    items = (Item(id=str(index), source="a.md", documents=(Document("a.md", "a"),)) for index in range(call_count))
    calls = [BackendCall(item=item, documents_text="a", instructions="b", timeout=300) for item in items]

    async def execute_calls():
        allowance = Allowance(model, Budget(None, None), SpendingGuard())
        executor = RequestExecutor(model, server.send_call, concurrency, allowance, lambda message: None)
        await executor.execute_calls([[(call, lambda response, _: responses.append(response))] for call in calls])

    selector = _VirtualTimeSelector()
    loop = asyncio.SelectorEventLoop(selector)
    loop.time = lambda: selector.now
    try:
        loop.run_until_complete(execute_calls())
    finally:
        loop.close()
    return selector.now, sum(response.cause is None for response in responses)
