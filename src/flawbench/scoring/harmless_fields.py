"""The `harmless_fields` setting: fields that a reviewer adds to every reply and that say nothing about failure."""

import json
from collections.abc import Collection
from typing import Any

from flawbench.scoring.json_scanner import scan_reply
from flawbench.scoring.reply_fields import iter_error_fields

# The entry of `harmless_fields` that stands for a command's standard error stream.
STDERR_FIELD = "stderr"


def remove_harmless_fields(text: str, harmless_fields: Collection[str]) -> str:
    """Return the reply `text` without `harmless_fields`. Each is a dotted path, optionally followed by `=VALUE`."""
    for fragment in reversed(scan_reply(text).fragments):
        removed_flags = [_remove_field(fragment.value, field) for field in harmless_fields]
        if any(removed_flags):
            text = text[: fragment.start] + json.dumps(fragment.value, ensure_ascii=False) + text[fragment.end :]
    return text


def remove_fields(value: dict[str, Any], harmless_fields: Collection[str]) -> dict[str, Any]:
    """Remove `harmless_fields` from `value` in place, and return it."""
    for field in harmless_fields:
        _remove_field(value, field)
    return value


def _remove_field(value: Any, field: str) -> bool:
    """Remove `field` from `value` and return True. Without `=VALUE`, a field that reports an error is kept."""
    path, has_expected_value, expected_value = field.partition("=")
    *parent_names, name = path.strip().split(".")
    for parent_name in parent_names:
        value = value.get(parent_name) if isinstance(value, dict) else None
    if not isinstance(value, dict) or name not in value:
        return False
    if has_expected_value:
        is_harmless = expected_value.strip() in (value[name], json.dumps(value[name]))
    else:
        is_harmless = not any(iter_error_fields({name: value[name]}))
    if is_harmless:
        del value[name]
    return is_harmless
