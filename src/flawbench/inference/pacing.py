"""Discovery of a server's rate limit from its HTTP 429 responses alone. All times are in seconds."""

from collections import deque
from dataclasses import dataclass
from itertools import takewhile

_MEASUREMENT_WINDOW = 60
_MEASURED_RATE_FACTOR = 0.97  # after a rejection, sending resumes at the highest of these three shares
_REACHED_RATE_FACTOR = 0.92  # of the rate that the last period reached, if it was not short
_BEST_RATE_FACTOR = 0.7  # of the best measured rate; rejections that are unrelated to the rate must not stall a run
_RATE_GROWTH = 0.0015  # per step, which is one call or `_MIN_STEP_SECONDS`, whichever is longer
_MIN_STEP_SECONDS = 0.2
_ACCELERATION_STEPS = 60  # after this many steps without a rejection, growth accelerates
_SHORT_PERIOD_CALLS = 30
_MAX_SHORT_PERIODS = 8  # so many in a row discredit the measured rate
_MIN_CREDITED_PAUSE = 2  # after a longer pause, the calls that it delayed are sent in a burst
_MAX_PAUSES = 12  # in units of `initial_pause`, as is the next limit
_MAX_BLOCKED_PAUSES = 70  # more than a one-minute quota window
_MAX_FAILED_PERIODS = 6


@dataclass
class SendPeriod:
    """The calls that were sent between two rejections."""

    start_time: float | None  # None for the first period, which begins with an unknown amount of unused quota
    end_time: float = 0
    sent_count: int = 0
    rejected_count: int = 0
    retry_after: float | None = None

    @property
    def accepted_count(self) -> int:
        return self.sent_count - self.rejected_count


class RejectionPacer:
    """Spaces calls to stay at the rate limit.

    The quota is exhausted at each rejection, so the calls that were accepted between two rejections measure its
    refill rate. Sending resumes just under that rate, and accelerates until the next rejection.
    """

    def __init__(self, initial_pause: float) -> None:
        self._initial_pause = initial_pause
        self._period = SendPeriod(None)
        self._ended_periods: deque[SendPeriod] = deque(maxlen=256)
        self._rate: float | None = None  # calls per second
        self._best_rate = self._reached_rate = self._step_count = 0.0
        self._short_period_count, self._has_reached_limit = 0, False
        self._next_send_time = self._resume_time = 0.0
        self._credit = 0.0  # how far sending may lag behind its schedule and still catch up

    @property
    def is_probing(self) -> bool:
        """Whether the server has rejected a call, and calls may be sent faster than any measured rate."""
        return bool(self._ended_periods) and (self._rate is None or self._credit > 0)

    @property
    def is_exhausted(self) -> bool:
        """Whether the server has rejected every call for so long that further attempts are pointless."""
        if len(failed_periods := self._list_failed_periods()) < _MAX_FAILED_PERIODS:
            return False
        blocked_time = failed_periods[0].end_time - failed_periods[-1].end_time
        return failed_periods[0].retry_after is not None or blocked_time > _MAX_BLOCKED_PAUSES * self._initial_pause

    def get_start_time(self) -> float:
        return max(self._next_send_time, self._resume_time)

    def record_send(self, now: float) -> SendPeriod:
        self._period.sent_count += 1
        if self._rate:
            interval = 1 / self._rate
            steps = min(1, interval / _MIN_STEP_SECONDS)
            self._step_count += steps
            acceleration = min(30, max(1, self._step_count / _ACCELERATION_STEPS) ** 3)
            # The first measurement includes a pause in which quota may have expired, so it can be far too low.
            self._rate *= 1 + steps * _RATE_GROWTH * max(acceleration, 1 if self._has_reached_limit else 6)
            # Scheduled from the previous target time, so that timer delays do not accumulate.
            self._next_send_time = max(self._next_send_time, now - interval / 2 - self._credit) + interval
        if self._period.sent_count == 1 and self._ended_periods and not self._ended_periods[-1].accepted_count:
            self._resume_time = max(self._resume_time, now + self._initial_pause / 10)  # probe with a single call
        return self._period

    def record_rejection(self, period: SendPeriod, now: float, retry_after: float | None) -> None:
        """Register that the server rejected a call that was sent during `period`."""
        period.rejected_count += 1
        if period is self._period:
            self._end_period(now, retry_after)
        failed_periods = self._list_failed_periods()
        self._rate = self._measure_rate(is_blocked=len(failed_periods) > 3)
        if retry_after is not None:
            self._resume_time = max(self._resume_time, now + retry_after)
        elif failed_periods or not self._rate:
            first_pause = min(self._initial_pause, 2 / self._rate) if self._rate else self._initial_pause
            pause = min(_MAX_PAUSES * self._initial_pause, first_pause * 3 ** min(20, max(0, len(failed_periods) - 1)))
            self._resume_time = max(self._resume_time, now + pause)
        blocked_time = self._resume_time - (failed_periods[-1].start_time or now if failed_periods else now)
        self._credit = min(blocked_time, _MEASUREMENT_WINDOW) if blocked_time >= _MIN_CREDITED_PAUSE else 0
        if self._credit:
            self._next_send_time = self._resume_time - self._credit

    def _end_period(self, now: float, retry_after: float | None) -> None:
        period, self._period = self._period, SendPeriod(now)
        period.end_time, period.retry_after = now, retry_after
        self._has_reached_limit |= self._rate is not None and period.accepted_count > 1
        if period.accepted_count >= _SHORT_PERIOD_CALLS:
            self._reached_rate, self._short_period_count = self._rate or 0, 0
        elif period.accepted_count and period.sent_count > 3:
            self._reached_rate, self._short_period_count = 0, self._short_period_count + 1
        if self._short_period_count == _MAX_SHORT_PERIODS:
            self._ended_periods.clear()
            period.start_time, self._short_period_count = None, 0
            self._best_rate *= _BEST_RATE_FACTOR
        self._ended_periods.append(period)
        self._next_send_time, self._step_count = now + (1 / self._rate if self._rate else 0), 0

    def _list_failed_periods(self) -> list[SendPeriod]:
        """Return the most recent periods in which the server accepted no call, newest first."""
        return list(takewhile(lambda period: not period.accepted_count, reversed(self._ended_periods)))

    def _measure_rate(self, is_blocked: bool) -> float | None:
        accepted_count, duration = 0, 0.0
        for period in reversed(self._ended_periods):
            if period.start_time is None or (duration >= _MEASUREMENT_WINDOW and accepted_count):
                break
            accepted_count += period.accepted_count
            duration = self._ended_periods[-1].end_time - period.start_time
        if not accepted_count or duration < self._initial_pause / 2:
            return None
        # One call may have been paid for by quota that was left at the start.
        self._best_rate = max(0 if is_blocked else self._best_rate, (accepted_count - 1) / duration)
        return max(
            _MEASURED_RATE_FACTOR * accepted_count / duration,
            _BEST_RATE_FACTOR * self._best_rate,
            _REACHED_RATE_FACTOR * (0 if is_blocked else self._reached_rate),
        )
