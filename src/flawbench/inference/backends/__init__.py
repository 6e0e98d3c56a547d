"""Backends: the ways to call a model.

Each is a module with `connect_backend(root, model)`, which validates the configuration and yields a send function.
"""

import re
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager
from importlib import import_module
from pathlib import Path

from flawbench.core.records import Cause, Item, Record
from flawbench.inference.models import Model
from flawbench.storage.run_log import BackendResponse

MAX_REPLY_BYTES = 2_000_000
_MAX_ERROR_CHARACTERS = 2000
_QUOTA_MARKERS = (
    "insufficient_quota",
    "credit balance",
    "perday",
    "budget has been exceeded",
    "specified api usage limits",
)
_RETRY_DELAY_PATTERN = re.compile(r"retryDelay\W+(\d{1,9}(?:\.\d+)?)s")  # Gemini has no Retry-After header


class BackendCall(Record, frozen=True, kw_only=True):
    item: Item
    documents_text: str
    instructions: str
    timeout: float
    has_shared_prefix: bool = False  # other calls start with the same `documents_text`
    max_tokens: int | None = None  # set by the budget
    expects_review: bool = False  # `instructions` ask for the standard reply format
    report_headers: Callable[[Mapping[str, str]], None] = lambda headers: None  # takes each response's headers

    @property
    def is_embedding(self) -> bool:
        """Whether the call asks for the vector of its document. Every other call has instructions."""
        return not self.instructions

    @property
    def prompt(self) -> str:
        return self.documents_text + self.instructions


type SendFunction = Callable[[BackendCall], Awaitable[BackendResponse]]
type Connection = AbstractAsyncContextManager[SendFunction]


class RetryableError(Exception):
    """A transient failure of one call. `retry_after` is the delay that the server requested, in seconds.

    `is_throttled` means that the server is busy, and `is_rate_limited` that the reason is the caller's quota.
    """

    def __init__(
        self,
        cause: Cause,
        detail: str,
        *,
        is_throttled: bool = False,
        is_rate_limited: bool = False,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(detail)
        self.cause: Cause = cause
        self.is_throttled, self.is_rate_limited, self.retry_after = is_throttled, is_rate_limited, retry_after


class FatalError(Exception):
    """A failure that would affect every call, so it stops the model. The message includes the fix."""


# The keys are stored in `reviewer.json` and must never change. Modules are imported on first use.
_BACKEND_MODULES = {
    "provider": "flawbench.inference.backends.provider",
    "agent": "flawbench.inference.backends.agent",
    "command": "flawbench.inference.backends.command",
    "endpoint": "flawbench.inference.backends.endpoint",
    "function": "flawbench.inference.backends.function",
    "hand": "flawbench.inference.backends.manual",
}


def connect_backend(root: Path, model: Model) -> Connection:
    """Return a connection to `model`. Entering it sends nothing; a missing key or program raises BenchError."""
    connection: Connection = import_module(_BACKEND_MODULES[model.backend]).connect_backend(root, model)
    return connection


def truncate_error(text: str) -> str:
    """Return the end of `text` on one line. A partial first word is dropped, because half a key cannot be redacted."""
    is_truncated = len(text) > _MAX_ERROR_CHARACTERS
    return " ".join(text[-_MAX_ERROR_CHARACTERS:].split()[is_truncated:])


def handle_http_error(
    status: int, headers: Mapping[str, str], message: str, key_variable: str | None
) -> BackendResponse:
    """Return a failed response for an error specific to this request, or else raise FatalError or RetryableError."""
    lowercase_message = message.lower()
    if status == 402 or any(marker in lowercase_message for marker in _QUOTA_MARKERS):
        raise FatalError("its quota or credit is exhausted. Add credit or wait for the quota to reset, then rerun.")
    if status in (401, 403) or "api_key_invalid" in lowercase_message or "api key not valid" in lowercase_message:
        hint = f"Check {key_variable}." if key_variable else "Set `api_key_env` in bench.toml to the key's variable."
        raise FatalError(f"the API key was rejected (HTTP {status}). {hint}")
    if status in (404, 405) or 300 <= status < 400 or "model_not_found" in lowercase_message:
        raise FatalError(f"the server has no such model or URL (HTTP {status}). Check the model name and the URL.")
    detail = f"HTTP {status}: {truncate_error(message)}"
    if status == 413 or (status == 429 and "request too large" in lowercase_message):  # over a whole minute's quota
        return BackendResponse(cause="too_long", detail=detail)
    if status in (408, 409, 429) or status >= 500:
        retry_after = _parse_retry_after(headers)
        if retry_after is None and (match := _RETRY_DELAY_PATTERN.search(message)):
            retry_after = float(match[1])
        raise RetryableError(
            "transport",
            detail,
            is_throttled=status in (429, 503, 529),
            is_rate_limited=status == 429,
            retry_after=retry_after,
        )
    return BackendResponse(cause="rejected", detail=detail)


def _parse_retry_after(headers: Mapping[str, str]) -> float | None:
    """Return the Retry-After header in seconds. Its value is a number of seconds or a date."""
    import time
    from email.utils import mktime_tz, parsedate_tz

    value = next((value for name, value in headers.items() if name.lower() == "retry-after"), "").strip()
    if value.replace(".", "", 1).isdecimal():
        return float(value)
    date = parsedate_tz(value)
    return max(0, mktime_tz(date) - time.time()) if date else None
