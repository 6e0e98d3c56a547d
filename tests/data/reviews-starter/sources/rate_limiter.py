"""A sliding-window rate limiter for the threads of one process."""

import math
import threading
import time
from collections import OrderedDict, deque
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Decision:
    allowed: bool
    remaining: int  # further calls that the client could make at once
    retry_after_ms: int  # milliseconds until a refused call could succeed; 0 if it was allowed


class RateLimiter:
    """Allows each client at most `limit` calls in any window of `window_seconds`.

    A call stops counting once it is a full window old, and refused calls never count.
    It is safe to share between threads. `clock` gives seconds and must never run backwards.
    """

    def __init__(
        self,
        limit: int,
        window_seconds: float,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        if limit < 1:
            raise ValueError("limit must be at least 1")
        if not 0 < window_seconds <= 86_400:
            raise ValueError("window_seconds must be positive and at most a day")
        self._limit = limit
        self._window = window_seconds
        self._clock = clock
        self._lock = threading.Lock()
        # When each counted call expires. No queue is empty, and clients are ordered by their latest call.
        self._expiries: OrderedDict[str, deque[float]] = OrderedDict()

    def acquire(self, client: str) -> Decision:
        """Count a call by the client, if it is within the limit."""
        with self._lock:
            return self._decide(client, self._clock())

    def reset(self, client: str) -> None:
        """Give the client its full allowance again."""
        with self._lock:
            self._expiries.pop(client, None)

    def active_clients(self) -> int:
        """How many clients have a call that still counts."""
        with self._lock:
            self._forget_idle(self._clock())
            return len(self._expiries)

    def _decide(self, client: str, now: float) -> Decision:
        self._forget_idle(now)
        expiries = self._expiries.get(client, deque())
        while expiries and expiries[0] <= now:
            expiries.popleft()
        if len(expiries) >= self._limit:
            wait = expiries[0] - now
            return Decision(allowed=False, remaining=0, retry_after_ms=math.ceil(wait * 1000))
        expiries.append(now + self._window)
        self._expiries[client] = expiries
        self._expiries.move_to_end(client)
        return Decision(allowed=True, remaining=self._limit - len(expiries), retry_after_ms=0)

    def _forget_idle(self, now: float) -> None:
        """Drop clients whose calls have all expired, so that memory follows recent traffic."""
        while self._expiries:
            client, expiries = next(iter(self._expiries.items()))
            if expiries[-1] > now:
                break
            del self._expiries[client]
