"""Distinguishes the answer-key fields that `plant` derived from a commit or pair from those that the user wrote."""

import re
from collections.abc import Iterable
from typing import Literal

from msgspec.structs import replace

from flawbench.core.files import compute_digest
from flawbench.core.records import Flaw

type KeyField = Literal["expect", "keywords", "class"]
KEY_FIELDS: tuple[KeyField, ...] = ("expect", "keywords", "class")
DEFAULT_FIX_CLASS = "real-fix"

# Keys of format 1 have no `derived`. Their generated `expect` ends with a description of a hunk.
_FORMAT_1_EXPECT_END = re.compile(r"(?:` is missing|` should not be there|` should be `.*`)\.\Z")


def is_real_fix(flaw: Flaw) -> bool:
    """Return whether `flaw` was planted from a commit or a pair."""
    return flaw.origin == "pair" or (flaw.origin or "").startswith("commit:")


def is_operator_flaw(flaw: Flaw) -> bool:
    """Return whether an offline operator planted `flaw`."""
    return (flaw.origin or "").startswith("operator:")


def mark_derived(flaw: Flaw, fields: Iterable[KeyField]) -> Flaw:
    """Record the current values of `fields` as generated. A later edit by the user invalidates that field's entry."""
    # An empty `derived` would denote a key of format 1.
    return replace(flaw, derived=tuple(_compute_field_digest(flaw, field) for field in fields) or ("none",))


def is_derived(flaw: Flaw, field: KeyField) -> bool:
    """Return whether `field` holds a generated value, which may be overwritten."""
    if not is_real_fix(flaw):
        return False
    if flaw.derived:
        return _compute_field_digest(flaw, field) in flaw.derived
    if field == "expect":
        has_added_prefix = flaw.origin == "pair" and not flaw.expect.startswith("`")  # a pair has no message
        return not has_added_prefix and bool(_FORMAT_1_EXPECT_END.search(flaw.expect))
    return flaw.kind == DEFAULT_FIX_CLASS if field == "class" else not flaw.keywords


def has_weak_key(flaw: Flaw) -> bool:
    """Return whether `expect` comes from a commit message or a diff: neither a user nor a model stated the defect."""
    return not flaw.described_by and is_derived(flaw, "expect")


def _compute_field_digest(flaw: Flaw, field: KeyField) -> str:
    value = {"expect": flaw.expect, "keywords": flaw.keywords, "class": flaw.kind}[field]
    return f"{field}:{compute_digest(value)[:6]}"
