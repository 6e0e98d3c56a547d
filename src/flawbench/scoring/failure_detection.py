"""Decides whether a reply without findings is a clean review. That takes positive evidence.

A reply is clean if it is only the requested format, or if it states a clean verdict and reports no error.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from flawbench.core.records import NoVerdict
from flawbench.scoring.reply_fields import iter_error_fields, iter_extra_fields

HARMLESS_FIELDS_HINT = "If it is harmless, add it to the model's `harmless_fields`."

_CANNOT = r"\bI(?: can['’]?t| cannot| won['’]t| will not| must decline|(?:['’]m| am) (?:unable|not able))"
# Selects the cause of a reply that already has no verdict.
REFUSAL_PATTERN = re.compile(rf"{_CANNOT}\b|\bI(?:['’]m| am) sorry\b")
# These two overrule a clean verdict. "I cannot find a fault" agrees with it, and "I cannot review this" does not.
_DECLINED_REVIEW = re.compile(rf"{_CANNOT}(?: to)? (?:review|help|assist|comply|read|process|analy[sz]e|evaluate)\b")
_ERROR_LINE = re.compile(
    r"^\W{0,9}(?:[\w.]{0,80}(?i:error|fatal|exception)(?: \d{3})?\]?:(?! (?i:none)\b)"
    r"|(?:ERROR|FATAL)\b|Traceback \().*",
    re.M,
)
_CODE_FENCE = re.compile(r"```\w*")


def find_failure(values: Iterable[Any], prose: str, has_clean_verdict: bool) -> NoVerdict | None:
    """Return why a reply without findings is not clean, or None. It consists of the JSON `values` and `prose`."""
    values = list(values)
    for text in (prose, *(value for _, value in _iter_all_extra_fields(values) if isinstance(value, str))):
        if _DECLINED_REVIEW.search(text):
            return create_refusal(text)
    for value in values:
        for name, field_value in iter_error_fields(value):
            return NoVerdict("unreadable", f"the reply reports an error: {_format_field(name, field_value)}")
    if line := find_failure_line(prose, has_clean_verdict):
        return NoVerdict("unreadable", f'no findings, next to the line "{_shorten_text(line)}"')
    if not has_clean_verdict:
        for name, field_value in _iter_all_extra_fields(values):
            detail = f"no findings and no clean verdict, next to {_format_field(name, field_value)}."
            return NoVerdict("unreadable", f"{detail} {HARMLESS_FIELDS_HINT}")
    return None


def find_failure_line(text: str, has_clean_verdict: bool) -> str | None:
    """Return the line of `text` that keeps a reply from being clean: an error, or without a verdict any line."""
    if match := _ERROR_LINE.search(text):
        return match[0]
    return None if has_clean_verdict else _CODE_FENCE.sub("", text).strip().partition("\n")[0] or None


def create_refusal(text: str) -> NoVerdict:
    return NoVerdict("refusal", " ".join(text.split())[:200])


def _iter_all_extra_fields(values: Iterable[Any]) -> Iterator[tuple[str, Any]]:
    for value in values:
        yield from iter_extra_fields(value)


def _format_field(name: str, value: Any) -> str:
    return f"`{_shorten_text(name)}`: {_shorten_text(repr(value))}"


def _shorten_text(text: str) -> str:
    text = " ".join(text.encode(errors="replace").decode().split())
    return text if len(text) <= 80 else f"{text[:80]}…"
