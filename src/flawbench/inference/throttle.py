"""Admission of the calls to one model: the concurrency limit, the rate limits, and timeouts."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from time import process_time

from flawbench.dataset.settings import ModelSettings
from flawbench.inference.concurrency import ConcurrencyLimit
from flawbench.inference.pacing import RejectionPacer, SendPeriod
from flawbench.inference.rate_limits import HeaderLimits, SendPosition

_SLOW_START_CONCURRENCY = 3
_SLOW_START_SECONDS = 0.4  # an invalid API key is rejected within this time; a real reply takes longer
_EXPANSION_INTERVAL = 0.008  # seconds between calls that add load, so that a rejection arrives before many follow
_ARRIVAL_JITTER = 1.0  # seconds; calls that are sent this close together may reach the server in either order


@dataclass(eq=False)
class Permit:
    """One admitted call."""

    position: SendPosition
    period: SendPeriod
    start_time: float = 0
    active_count: int = 0  # the calls at the server when this one was sent, including itself


class Throttle:
    """Admits calls in arrival order. Only a few start at first, so that an invalid API key fails only those."""

    def __init__(self, max_concurrency: int, settings: ModelSettings, is_adaptive: bool, initial_pause: float) -> None:
        self._settings, self._is_adaptive = settings, is_adaptive
        self._limit = ConcurrencyLimit(max_concurrency, is_adaptive)
        self._header_limits, self._pacer = HeaderLimits(), RejectionPacer(initial_pause)
        self._get_time = asyncio.get_running_loop().time
        self._latest = SendPosition(float("-inf"), 0, 0)
        self._permit_count = self._peak_permit_count = 0
        self._timeouts: dict[Permit, tuple[asyncio.Timeout, float]] = {}  # of the calls at the server, oldest first
        self._in_slow_start, self._is_closed = True, False
        self._next_start_time = 0.0
        self._admission_lock, self._state_changed = asyncio.Lock(), asyncio.Event()

    @property
    def is_exhausted(self) -> bool:
        return self._pacer.is_exhausted

    def close(self) -> None:
        """Admit all waiting calls at once. They will not be sent, so they need not wait."""
        self._is_closed = True
        self._state_changed.set()

    @asynccontextmanager
    async def acquire_permit(self, token_count: int) -> AsyncIterator[Permit]:
        """Wait until the concurrency limit and the rate limits admit a call of `token_count` tokens."""
        async with self._admission_lock:
            while not self._is_closed and (delay := self._compute_delay(token_count)) != 0:
                self._state_changed.clear()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._state_changed.wait(), delay)
            permit = self._create_permit(token_count)
        try:
            yield permit
        finally:
            self._permit_count -= 1
            self._state_changed.set()

    def _compute_delay(self, token_count: int) -> float | None:
        """Return the seconds until a call may start, or None if it must wait for a change of state."""
        if self._permit_count >= min(
            self._limit.value, _SLOW_START_CONCURRENCY if self._in_slow_start else self._limit.value
        ):
            return None
        is_expanding = self._is_adaptive and self._permit_count >= self._peak_permit_count
        interval = _EXPANSION_INTERVAL if is_expanding or self._pacer.is_probing else 0
        start_time = max(
            self._next_start_time,
            self._latest.time + interval,
            self._pacer.get_start_time(),
            self._header_limits.get_start_time(self._latest, token_count),
        )
        return max(0, start_time - self._get_time())

    def _create_permit(self, token_count: int) -> Permit:
        now, settings = self._get_time(), self._settings
        if not self._latest.request_count:
            self._end_slow_start_when_idle(now, process_time())
        rate_limits = (1, settings.requests_per_minute), (token_count, settings.tokens_per_minute)
        self._next_start_time = now + max((60 * usage / limit for usage, limit in rate_limits if limit), default=0)
        self._latest = SendPosition(now, self._latest.request_count + 1, self._latest.token_count + token_count)
        self._permit_count += 1
        self._peak_permit_count = max(self._peak_permit_count, self._permit_count)
        return Permit(self._latest, self._pacer.record_send(now))

    def _end_slow_start_when_idle(self, start_time: float, start_cpu_time: float) -> None:
        """End the slow start after a wait that excludes CPU time, because a first call also loads libraries."""
        elapsed_time = self._get_time() - start_time
        delay = _SLOW_START_SECONDS - elapsed_time + min(process_time() - start_cpu_time, 5 * _SLOW_START_SECONDS)
        if self._in_slow_start and delay > 0.01:
            asyncio.get_running_loop().call_later(delay, self._end_slow_start_when_idle, start_time, start_cpu_time)
        else:
            self._in_slow_start = False
            self._state_changed.set()

    @asynccontextmanager
    async def time_call(self, permit: Permit, timeout: float | None) -> AsyncIterator[None]:
        """Measure the call in the body, and raise TimeoutError after `timeout` seconds that were not spent queued.

        A server may queue calls. Each reply therefore restarts the timeouts of the calls that were sent after it.
        """
        permit.start_time, permit.active_count = self._get_time(), len(self._timeouts) + 1
        async with asyncio.timeout(timeout) as timer:
            self._timeouts[permit] = timer, permit.start_time
            try:
                yield
            finally:
                del self._timeouts[permit]
        now = self._get_time()
        self._in_slow_start = False
        self._limit.record_reply(permit.start_time, now, permit.active_count)
        for other_permit, (other_timer, restart_time) in self._timeouts.items():
            # Restarts are skipped while they would add under 1%, because each one reschedules a timer.
            is_due = timeout is not None and now - restart_time > timeout / 100 and not other_timer.expired()
            if is_due and other_permit.start_time > permit.start_time - _ARRIVAL_JITTER:
                other_timer.reschedule(now + (timeout or 0))
                self._timeouts[other_permit] = other_timer, now

    def record_headers(self, permit: Permit, headers: Mapping[str, object]) -> None:
        self._header_limits.update_buckets(headers, permit.position)

    def record_rate_limit(self, permit: Permit, retry_after: float | None) -> None:
        """Register an HTTP 429: calls are spaced at the rate that the server has accepted."""
        self._pacer.record_rejection(permit.period, self._get_time(), retry_after)

    def record_overload(self, permit: Permit, retry_after: float | None) -> None:
        """Register that the server is overloaded: halve the limit, and start no call for `retry_after` seconds."""
        now = self._get_time()
        self._limit.record_overload(permit.start_time, now, len(self._timeouts) + 1)
        self._next_start_time = max(self._next_start_time, now + (retry_after or 0))
