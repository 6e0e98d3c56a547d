"""Parsing of a fixer's reply, which is a list of edits or the full text. A reply that may be partial is rejected."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from flawbench.core.errors import BenchError
from flawbench.core.files import replace_surrogates
from flawbench.core.languages import is_prose
from flawbench.core.records import Edit, Item, NoVerdict
from flawbench.dataset.edits import apply_splices, find_occurrences, resolve_edit
from flawbench.scoring.changes import compute_changes
from flawbench.scoring.json_scanner import scan_reply
from flawbench.workflows.loop.full_text import check_unrequested_deletion, parse_full_text

_FIND_KEYS = ("find", "search", "old", "oldtext", "oldstring", "oldstr", "original", "before", "from")
_REPLACE_KEYS = ("replace", "replacement", "new", "newtext", "newstring", "newstr", "after", "to", "with")
_EDIT_LIST_KEYS = ("edits", "changes", "replacements", "fixes")
_FULL_TEXT_KEYS = ("fixedtext", "revisedtext", "fixed", "revised", "text", "document", "content", "code")
_JSON_FIX_START = re.compile(
    rf"""[\[\s]*\{{\s*["']?(?:{"|".join(_EDIT_LIST_KEYS + _FIND_KEYS + _FULL_TEXT_KEYS)})\w*["']?\s*:""", re.I
)
_SEARCH_MARKER = re.compile(r"^<{5,9} SEARCH", re.MULTILINE)
_SEARCH_REPLACE_BLOCK = re.compile(r"^<{5,9} SEARCH *\n(.*?)^={5,9} *\n(.*?)^>{5,9} REPLACE", re.MULTILINE | re.DOTALL)
_REASONING_BLOCK = re.compile(
    r"\A\s*<(think|thinking|thought|reasoning|scratchpad)>(?:.*?(</\1>)\s*?\n?|.*)", re.S | re.I
)

# Edits, the full text, a failure, or None if the reply has no structured fix.
type _StructuredFix = list[Edit] | str | NoVerdict | None


def parse_fix(reply: str, item: Item) -> str | NoVerdict:
    """Return the primary document of `item` as `reply` revises it. The item's last document holds the findings."""
    original_text = item.primary_document.text
    reply = reply.removeprefix("\ufeff").replace("\r\n", "\n")
    if reasoning := _REASONING_BLOCK.match(reply):
        if not reasoning[2]:
            return NoVerdict("cut_off", "the reply ends inside its reasoning block")
        reply = reply[reasoning.end() :]
    if not reply.strip("` \t\n"):
        return NoVerdict("empty")
    has_blocks = _SEARCH_MARKER.search(reply) and not _SEARCH_MARKER.search(original_text)
    fix = _parse_search_replace_blocks(reply) if has_blocks else _parse_json_fix(reply, original_text)
    if isinstance(fix, list):
        revised_text = _apply_edits(fix, item)
    elif isinstance(fix, NoVerdict):
        return fix
    else:
        revised_text = parse_full_text(reply if fix is None else fix, item, is_delimited=fix is not None)
    if isinstance(revised_text, NoVerdict):
        return revised_text
    if not revised_text.strip():
        return NoVerdict("empty", "the fix leaves no text")
    # After an empty diff, an arm that filters by changed region would report nothing and appear to converge.
    if not compute_changes(original_text, revised_text).hunks:
        return NoVerdict("empty", "the fix changes nothing")
    return check_unrequested_deletion(revised_text, item) or replace_surrogates(revised_text)


def _parse_search_replace_blocks(reply: str) -> list[Edit] | NoVerdict:
    blocks = _SEARCH_REPLACE_BLOCK.findall(reply)
    if len(blocks) < len(_SEARCH_MARKER.findall(reply)):
        return NoVerdict("cut_off", "a SEARCH block is unterminated")
    return [Edit(old.removesuffix("\n"), new.removesuffix("\n")) for old, new in blocks]


def _parse_json_fix(reply: str, original_text: str) -> _StructuredFix:
    """Return the last JSON fix in `reply`, since a model may write a draft first. JSON from the document is ignored."""
    fix: _StructuredFix = None
    for fragment in scan_reply(reply).fragments:
        line_prefix = reply[: fragment.start].rpartition("\n")[2]
        line_start = reply[fragment.start - len(line_prefix) : fragment.end][: len(line_prefix) + 40]
        is_from_document = line_start in original_text
        if fragment.is_malformed:
            # A malformed fix may contain valid edits, but applying them would give a partial fix.
            if not is_from_document and _JSON_FIX_START.match(reply, fragment.start):
                is_truncated = fragment.end >= len(reply.rstrip()) or not reply.rstrip("` \n").endswith(("}", "]"))
                if is_truncated:
                    return NoVerdict("cut_off", "the JSON is unterminated")
                return NoVerdict("unreadable", "the JSON is malformed")
            continue
        may_be_full_text = len(reply) - (fragment.end - fragment.start) > len(original_text) / 2
        if may_be_full_text and (is_from_document or (line_prefix.strip() and line_prefix in original_text)):
            continue
        if (parsed_fix := _parse_json_value(fragment.value, reply, original_text)) is not None:
            fix = parsed_fix
    return fix


def _normalize_keys(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        return {}
    return {re.sub("[^a-z]", "", key.lower()): field_value for key, field_value in value.items()}


def _get_first_value(fields: dict[str, Any], keys: Sequence[str]) -> Any:
    return next((fields[key] for key in keys if key in fields), None)


def _parse_edit(value: Any) -> Edit | None:
    fields = _normalize_keys(value)
    old, new = _get_first_value(fields, _FIND_KEYS), _get_first_value(fields, _REPLACE_KEYS)
    return Edit(old, new) if isinstance(old, str) and isinstance(new, str) else None


def _parse_json_value(value: Any, reply: str, original_text: str) -> _StructuredFix:
    fields = _normalize_keys(value)
    entries = value if isinstance(value, list) else _get_first_value(fields, _EDIT_LIST_KEYS)
    entries = [entries] if isinstance(entries, dict) else entries if isinstance(entries, list) else None
    if edits := [edit for entry in entries or () if (edit := _parse_edit(entry))]:
        is_complete = len(edits) == len(entries or ())
        return edits if is_complete else NoVerdict("unreadable", "an edit lacks its `find` or `replace`")
    if not original_text.lstrip().startswith(("{", "[")):
        for key in _FULL_TEXT_KEYS:
            if isinstance(fields.get(key), str) and 2 * len(fields[key]) > len(reply) - len(str(value)):
                return str(fields[key])
    return [] if entries == [] and (fields or reply.strip() == "[]") else None


def _apply_edits(edits: Sequence[Edit], item: Item) -> str | NoVerdict:
    """Apply all `edits` or none."""
    name, text = item.primary_document.name, item.primary_document.text
    splices = set()
    for edit_number, edit in enumerate(edits, 1):
        try:
            if edit.find != edit.replace:
                splices.add(resolve_edit(text, edit, name, is_prose(name)))
        except BenchError:
            match_count = len(find_occurrences(text, edit.find, is_prose(name))) if edit.find else 0
            if match_count != 1:  # otherwise the edit changes only typography
                return NoVerdict(
                    "unreadable", f"the `find` of edit {edit_number} occurs {match_count} times in the text"
                )
    if any(first.end > second.start for first, second in pairwise(sorted(splice.span for splice in splices))):
        return NoVerdict("unreadable", "two edits overlap")
    return apply_splices(text, splices)
