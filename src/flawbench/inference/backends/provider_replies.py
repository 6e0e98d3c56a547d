"""Conversion of litellm's responses and exceptions to backend responses."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from flawbench.core.records import Cause
from flawbench.core.tokens import count_tokens, estimate_tokens
from flawbench.inference.backends import BackendCall, FatalError, RetryableError, handle_http_error, truncate_error
from flawbench.inference.litellm_loader import import_litellm
from flawbench.inference.pricing import ModelPricing
from flawbench.storage.run_log import BackendResponse

_CAUSE_BY_FINISH_REASON: dict[str, Cause] = {
    "length": "cut_off", "content_filter": "refusal", "refusal": "refusal", "error": "transport",
}  # fmt: skip
_CREDENTIAL_ERRORS = {"NoCredentialsError", "ProfileNotFound", "DefaultCredentialsError", "RefreshError"}
# Tokenizers differ, so a count only shows truncation if it is far too low, or low and equal to a context size.
_MAX_TRUNCATED_RATIO, _MAX_TRUNCATED_RATIO_AT_CONTEXT_SIZE = 0.6, 0.85
_CONTEXT_SIZES = tuple(2**exponent for exponent in range(9, 21))
_CONTEXT_SIZE_TOLERANCE = 16
_MIN_PLAUSIBLE_TOKENS = 1_024  # a lower count can be just the part of a prompt that was not cached


def parse_response(response: Any, prompt: str, pricing: ModelPricing) -> BackendResponse:
    """Convert `response`, litellm's response to `prompt`."""
    text, cause, detail = _parse_choice(response.choices[0]) if response.choices else ("", "empty", "")
    usage = response.usage
    cached_tokens = getattr(usage.prompt_tokens_details, "cached_tokens", None) or 0
    cache_write_tokens = getattr(usage.prompt_tokens_details, "cache_write_tokens", None) or 0
    # litellm's cost for a call includes regional and per-request charges. It has no cost for a batch result.
    is_custom_price = pricing.is_known and not pricing.litellm_model
    cost = None if is_custom_price or pricing.is_batch else response._hidden_params.get("response_cost")
    cost = cost or pricing.compute_cost(usage.prompt_tokens, usage.completion_tokens, cached_tokens, cache_write_tokens)
    if sent_tokens := _detect_truncated_prompt(prompt, usage.prompt_tokens):
        cause = "too_long"
        detail = (
            f"the server cut the prompt: it read {usage.prompt_tokens:,} of about {sent_tokens:,} tokens. "
            "Raise its context size."
        )
    return BackendResponse(
        text=text,
        cause=cause,
        detail=detail,
        answered_by=response.model,
        input_tokens=usage.prompt_tokens,
        cached_tokens=cached_tokens,
        output_tokens=usage.completion_tokens,
        cost=cost if usage.prompt_tokens else None,
    )


def _parse_choice(choice: Any) -> tuple[str, Cause | None, str]:
    """Return the text of `choice`, the cause of its failure if any, and the failure's detail."""
    message = choice.message
    native_reason = (getattr(choice, "provider_specific_fields", None) or {}).get("native_finish_reason")
    refusal = getattr(message, "refusal", None) or (message.provider_specific_fields or {}).get("refusal")
    text, reasoning = message.content or "", (getattr(message, "reasoning_content", None) or "").strip()
    if refusal:
        return text, "refusal", truncate_error(refusal)
    cause = _CAUSE_BY_FINISH_REASON.get(str(native_reason).lower()) or _CAUSE_BY_FINISH_REASON.get(choice.finish_reason)
    if cause or text.strip() or not reasoning:
        return text, cause, ""
    # JSON within longer reasoning may be a draft, so only a field that is nothing but the reply is read.
    try:
        msgspec.json.decode(re.sub(r"\A```(?:json)?|```\Z", "", reasoning), type=dict | list)
    except ValueError, RecursionError:
        return (
            reasoning,
            "unreadable",
            "`content` is empty and the reply is in `reasoning_content`. Check the server's reasoning parser.",
        )
    return reasoning, None, ""


def _detect_truncated_prompt(prompt: str, reported_tokens: int) -> int | None:
    """Return the token count of `prompt` if `reported_tokens` shows that the server read only a part of it."""
    if any(abs(reported_tokens - size) <= _CONTEXT_SIZE_TOLERANCE for size in _CONTEXT_SIZES):
        max_ratio = _MAX_TRUNCATED_RATIO_AT_CONTEXT_SIZE
    elif reported_tokens >= _MIN_PLAUSIBLE_TOKENS:
        max_ratio = _MAX_TRUNCATED_RATIO
    else:
        return None
    if reported_tokens >= max_ratio * estimate_tokens(prompt):  # avoids tokenizing most prompts
        return None
    token_count = count_tokens(prompt)
    return token_count if reported_tokens < max_ratio * token_count else None


def get_error_message(error: BaseException) -> str:
    return f"{getattr(error, 'message', error)}".partition("Traceback (most recent")[0]


def _iter_error_chain(error: BaseException | None) -> Iterator[BaseException]:
    seen_ids = set()
    while error and id(error) not in seen_ids:
        seen_ids.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def handle_error(error: Exception, call: BackendCall, provider: str, key_variable: str | None) -> BackendResponse:
    """Return a failed response for an `error` specific to `call`, or else raise FatalError or RetryableError."""
    litellm, message, chain = import_litellm(), get_error_message(error), list(_iter_error_chain(error))
    if isinstance(error, TimeoutError | litellm.Timeout):
        raise RetryableError("timeout", "the server timed out")
    if any(isinstance(cause, ImportError) for cause in chain):
        package = "google-auth" if provider.startswith("vertex_ai") else "the package"
        raise FatalError(f"{provider} needs a package that is missing. Install {package}: {truncate_error(message)}")
    if "Missing credentials" in message or any(type(cause).__name__ in _CREDENTIAL_ERRORS for cause in chain):
        raise FatalError(f"no valid {provider} credentials were found. {truncate_error(message)}")
    if isinstance(error, litellm.ContextWindowExceededError):
        return BackendResponse(cause="too_long", detail=truncate_error(message))
    if isinstance(error, litellm.UnsupportedParamsError):
        raise FatalError(
            f"the model does not support one of its settings. Remove it from bench.toml. {truncate_error(message)}"
        )
    # litellm maps some statuses to others, such as 529 to 500. The exception that it wraps has the original.
    statuses = [getattr(cause, "status_code", None) for cause in chain]
    status = 529 if 529 in statuses else statuses[0] or 500
    if isinstance(error, litellm.ContentPolicyViolationError) or (provider == "openrouter" and 403 in statuses):
        return BackendResponse(cause="refusal", detail=truncate_error(message))
    body = getattr(error, "body", None)
    error_code = body.get("code") if isinstance(body, dict) else None
    headers = getattr(error, "litellm_response_headers", None) or {}
    call.report_headers(headers)
    return handle_http_error(status, headers, f"{message} {error_code or ''}", key_variable)
