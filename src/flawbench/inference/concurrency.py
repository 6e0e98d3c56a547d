"""The number of calls to keep in flight, adapted to the server's latency."""

from collections import deque
from contextlib import suppress
from statistics import median

BASE_CONCURRENCY = 8  # the default for programs and functions; latency never lowers a server's limit below it
MAX_ADAPTIVE_CONCURRENCY = 400
_INITIAL_CONCURRENCY = 32
_FAST_GROWTH, _SLOW_GROWTH = 10, 0.25  # per healthy reply, before and after the first decrease
_HEALTHY_LATENCY_RATIO, _CONGESTED_LATENCY_RATIO = 1.5, 3
_RESERVED_FILE_DESCRIPTORS = 128


class ConcurrencyLimit:
    """Grows while calls under load are as fast as those under none, and halves when they become much slower.

    Reply times vary widely with reply length, so congestion is judged by medians.
    """

    def __init__(self, ceiling: int, is_adaptive: bool) -> None:
        self._ceiling, self._is_adaptive = ceiling, is_adaptive
        self._value = float(min(ceiling, _INITIAL_CONCURRENCY) if is_adaptive else ceiling)
        self._growth: float = _FAST_GROWTH
        self._last_decrease_time = float("-inf")
        self._unloaded_latencies: deque[float] = deque(maxlen=BASE_CONCURRENCY)
        self._loaded_latencies: deque[float] = deque(maxlen=2 * BASE_CONCURRENCY)

    @property
    def value(self) -> int:
        return int(self._value)

    def record_reply(self, start_time: float, now: float, active_count: int) -> None:
        """Register a reply to a call that began at `start_time`, as one of `active_count` calls in flight."""
        latency, growth = now - start_time, 0.0
        if not self._is_adaptive or active_count <= BASE_CONCURRENCY:
            self._unloaded_latencies.append(latency)
            growth = _SLOW_GROWTH if self._value <= 2 * BASE_CONCURRENCY else 0
        elif start_time > self._last_decrease_time:
            self._loaded_latencies.append(latency)
            baseline = median(self._unloaded_latencies or [latency])
            has_samples = min(len(self._unloaded_latencies), len(self._loaded_latencies)) >= BASE_CONCURRENCY
            if has_samples and median(self._loaded_latencies) > _CONGESTED_LATENCY_RATIO * baseline:
                self._halve_limit(now, min(self._value, BASE_CONCURRENCY))
            elif latency <= _HEALTHY_LATENCY_RATIO * baseline:
                growth = self._growth
        self._value = min(self._ceiling, self._value + growth)

    def record_overload(self, start_time: float, now: float, active_count: int) -> None:
        """Register that the server was too busy for a call. The calls that began before a decrease count once."""
        if start_time > self._last_decrease_time:
            self._value = min(self._value, max(active_count, BASE_CONCURRENCY))
            self._halve_limit(now, 1)

    def _halve_limit(self, now: float, minimum: float) -> None:
        self._value, self._growth, self._last_decrease_time = max(minimum, self._value / 2), _SLOW_GROWTH, now
        self._loaded_latencies.clear()


def fit_open_file_limit(connection_count: int) -> int:
    """Raise the soft limit on open files for `connection_count` sockets, and return how many of them it allows."""
    try:
        import resource
    except ImportError:  # Windows has no such limit
        return connection_count
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft_limit == resource.RLIM_INFINITY:
        return connection_count
    # Several models can run at once, each with its own connections.
    target = max(soft_limit, 10 * (connection_count + _RESERVED_FILE_DESCRIPTORS))
    with suppress(ValueError, OSError):
        target = target if hard_limit == resource.RLIM_INFINITY else min(target, hard_limit)
        resource.setrlimit(resource.RLIMIT_NOFILE, (target, hard_limit))
        soft_limit = target
    return min(connection_count, max(BASE_CONCURRENCY, (soft_limit - _RESERVED_FILE_DESCRIPTORS) // 2))
