"""A model of a server's rate limits, from its response headers. All times are in seconds."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

_DURATION_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "": 1}
_HEADER_PATTERNS = (
    re.compile(r"x-ratelimit-(?P<field>limit|remaining|reset)-(?P<resource>requests|tokens)"),
    re.compile(r"anthropic-ratelimit-(?P<resource>requests|input-tokens|tokens)-(?P<field>limit|remaining|reset)"),
    re.compile(r"(?:x-)?ratelimit-(?P<field>limit|remaining|reset)(?P<resource>)"),
)
_DEFAULT_WINDOW = 60
_MIN_EPOCH_SECONDS = 1e9  # a larger reset value is a Unix time


@dataclass(frozen=True)
class SendPosition:
    """When a call was sent, and the totals of all calls up to and including it."""

    time: float
    request_count: int
    token_count: int


@dataclass(frozen=True)
class _Bucket:
    """The state of one limit when the call at `position` reached the server."""

    position: SendPosition
    limit: float
    remaining: float
    max_used: float  # these two maxima give the refill rate, for fixed windows as well as for continuous refill
    max_reset: float

    @property
    def refill_rate(self) -> float:
        return max(self.limit / _DEFAULT_WINDOW, self.max_used / self.max_reset if self.max_reset else 0)


class HeaderLimits:
    """Token buckets that mirror the rate-limit headers of the latest response."""

    def __init__(self) -> None:
        self._buckets: dict[str, _Bucket] = {}

    def update_buckets(self, headers: Mapping[str, object], position: SendPosition) -> None:
        """Read `headers`, the response headers of the call at `position`."""
        fields_by_resource: dict[str, dict[str, float]] = {}
        for name, value in headers.items():
            if "ratelimit" in (name := name.lower().removeprefix("llm_provider-")):
                match = next(filter(None, (pattern.fullmatch(name) for pattern in _HEADER_PATTERNS)), None)
                if match and (number := _parse_header_value(str(value), match["field"] == "reset")) is not None:
                    fields_by_resource.setdefault(match["resource"] or "requests", {})[match["field"]] = number
        for resource, fields in fields_by_resource.items():
            previous = self._buckets.get(resource)
            if (
                not fields.get("limit")
                or "remaining" not in fields
                or (previous and previous.position.time > position.time)
            ):
                continue
            limit, remaining, reset = fields["limit"], fields["remaining"], fields.get("reset", 0)
            max_used, max_reset = (previous.max_used, previous.max_reset) if previous else (0, 0)
            self._buckets[resource] = _Bucket(
                position, limit, remaining, max(max_used, limit - remaining), max(max_reset, reset)
            )

    def get_start_time(self, latest: SendPosition, token_count: int) -> float:
        """Return the earliest time for a call of `token_count` tokens that follows the call at `latest`."""
        start_time = 0.0
        for resource, bucket in self._buckets.items():
            if resource == "requests":
                usage = latest.request_count - bucket.position.request_count + 1.0
            else:
                usage = latest.token_count - bucket.position.token_count + min(token_count, bucket.limit)
            start_time = max(start_time, bucket.position.time + (usage - bucket.remaining) / bucket.refill_rate)
        return start_time


def _parse_header_value(value: str, is_time: bool) -> float | None:
    """Parse a count, or if `is_time` the seconds until a reset: a duration such as 1m30s, a Unix time or a date."""
    if not re.fullmatch(r"(?:\d{1,15}(?:\.\d+)?(?:ms|s|m|h))+|\d{1,15}(?:\.\d+)?", value := value.strip()):
        with suppress(ValueError, OverflowError):
            return max(0, datetime.fromisoformat(value).timestamp() - time.time()) if is_time else None
        return None
    number: float = sum(
        float(digits) * _DURATION_UNITS[unit] for digits, unit in re.findall(r"([\d.]+)([a-z]*)", value)
    )
    if is_time and number > _MIN_EPOCH_SECONDS:
        return max(0, (number / 1000 if number > 1000 * _MIN_EPOCH_SECONDS else number) - time.time())
    return number
