"""Classification of the error messages of Claude Code and Codex."""

import re

from flawbench.inference.backends import FatalError, RetryableError, truncate_error
from flawbench.storage.run_log import BackendResponse

# If one of these variables is set, the CLI bills the API instead of the subscription.
API_BILLING_VARIABLES = (
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_BASE_URL",
    "OPENAI_API_KEY",
    "CODEX_API_KEY",
)


def handle_agent_error(message: str, status: int | None = None) -> BackendResponse:
    """Return a failed response for an error specific to this request, or else raise FatalError or RetryableError.

    `status` is the provider's HTTP status, if the CLI reports it apart from `message`.
    """
    detail = truncate_error(message)

    def contains_pattern(pattern: str) -> bool:
        return bool(re.search(pattern, message, re.IGNORECASE))

    if contains_pattern(r"prompt is too long|context.length.exceeded|context window") or status == 413:
        return BackendResponse(cause="too_long", detail=detail)
    if contains_pattern(r"cyber.?(?:policy|security)|usage polic"):
        return BackendResponse(cause="refusal", detail=detail)
    if contains_pattern(r"(?<!not your )usage limit|(?<!rate )limit reached|hit your .*limit|credit balance|quota"):
        raise FatalError("the subscription's usage limit is reached. Rerun when it resets.")
    if status in (429, 503, 529) or contains_pattern(r"\b(?:429|529)\b|rate.limit|overloaded|at capacity|high demand"):
        raise RetryableError("transport", detail, is_throttled=True)
    if status == 401 or contains_pattern(r"/login|not logged in|invalid api key|\b401\b|(?:log|sign) in again"):
        raise FatalError("the CLI is not logged in, or its login has expired. Log in with it, then rerun.")
    if status == 404 or contains_pattern(r"model.not.found|selected model|model.{0,80}(?:not exist|not supported)"):
        raise FatalError(f"the CLI cannot use this model ({detail}). Set `model` in bench.toml.")
    if contains_pattern(r"unknown option|unexpected argument"):
        raise FatalError(f"the CLI is too old to run isolated ({detail}). Update it.")
    if (status or 0) >= 500 or contains_pattern(r"(?:status|error:) 5\d\d\b|stream disconnected|connection|connect to"):
        raise RetryableError("transport", detail)
    return BackendResponse(cause="transport", detail=detail)
