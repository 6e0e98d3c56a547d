"""Converts a drafter's reply to flaws. Each is validated like any other key entry."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from flawbench.core.errors import BenchError
from flawbench.core.languages import is_prose
from flawbench.core.records import Edit, Flaw, Item, NoVerdict, Record
from flawbench.dataset.edits import find_occurrences
from flawbench.planting.drafting.classes import resolve_class
from flawbench.planting.drafting.targets import DraftTarget, build_target_items
from flawbench.planting.history.clean_commits import is_hidden_in_change
from flawbench.planting.manifest import Manifest
from flawbench.planting.operators.base import remove_weak_keywords
from flawbench.planting.operators.code.grammars import get_grammar
from flawbench.planting.operators.code.parsed import ParsedCode, is_parser_installed
from flawbench.scoring.reply_parser import iter_json_values

_MAX_EDITS = 12


class _ProposedEdit(Record, frozen=True):
    find: str
    replace: str


class _Proposal(Record, frozen=True, kw_only=True):
    kind: str = msgspec.field(name="class")
    edits: tuple[_ProposedEdit, ...]
    expect: str
    anchors: tuple[str, ...] = ()
    keywords: tuple[str, ...] = ()


def parse_proposals(reply: str, item: Item) -> list[dict[str, Any]] | NoVerdict:
    for value in iter_json_values(reply):
        proposals = value.get("flaws") if isinstance(value, dict) else value
        if isinstance(proposals, list) and all(isinstance(proposal, dict) for proposal in proposals):
            return proposals
    return NoVerdict("unreadable", "the reply has no list of flaws")


def validate_proposal(
    manifest: Manifest, target: DraftTarget, value: dict[str, Any], template: Flaw, accepted: Sequence[Flaw]
) -> Flaw:
    """Return `template` with the proposal in `value`. Raise BenchError with the reason if that is invalid.

    It must also build together with the `accepted` flaws, because they share a variant.
    """
    try:
        # As in a key, a single edit may be given as `find` and `replace`.
        proposal = msgspec.convert({"edits": [value]} | value, _Proposal)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise BenchError(f"{error}.") from error
    if not proposal.expect.strip():
        raise BenchError("`expect` must not be empty.")
    if not (kind := resolve_class(proposal.kind, target.classes)):
        raise BenchError(f"`class` must be one of {', '.join(target.classes)}; got {proposal.kind!r:.60}.")
    if not 1 <= len(proposal.edits) <= _MAX_EDITS:
        raise BenchError(f"`edits` must have 1 to {_MAX_EDITS} entries; got {len(proposal.edits)}.")
    if not (anchors := tuple(filter(str.strip, proposal.anchors))):
        raise BenchError("`anchors` must quote a passage outside the edit that proves it wrong.")
    flaw = replace(
        template,
        kind=kind,
        expect=proposal.expect,
        edits=tuple(_assign_file(manifest, target, edit) for edit in proposal.edits),
        anchors=anchors,
        keywords=tuple(filter(str.strip, proposal.keywords)),
    )
    variant, twin = build_target_items(manifest, target, [flaw])
    _validate_locations(variant, twin)
    try:
        combined_variant, _ = build_target_items(manifest, target, [*accepted, flaw])
    except BenchError as error:
        raise BenchError("it touches the edits or the anchors of an earlier proposal.") from error
    for item in (variant, combined_variant):
        _validate_syntax(target, item)
    document = next(document for document in twin.documents if document.path == twin.source)
    if document.change and not is_hidden_in_change(document, flaw):
        raise BenchError("the edit must lie within the lines that the commit adds.")
    return remove_weak_keywords(flaw)


def _assign_file(manifest: Manifest, target: DraftTarget, edit: _ProposedEdit) -> Edit:
    """Return `edit` with the earlier chapter that contains its `find`, unless the source does."""
    if not edit.find or not target.key.earlier or find_occurrences(target.text, edit.find, True):
        return Edit(edit.find, edit.replace)
    paths = [path for path in target.key.earlier if find_occurrences(manifest.read_file(path).text, edit.find, True)]
    if len(paths) > 1:
        raise BenchError(f"`find` occurs in {len(paths)} earlier chapters.")
    return Edit(edit.find, edit.replace, next(iter(paths), None))


def _validate_locations(variant: Item, twin: Item) -> None:
    (location,) = variant.targets
    if all(any(anchor.overlaps(edit) for edit in location.edits) for anchor in location.anchors):
        raise BenchError("`anchors` must quote a passage outside the edit that proves it wrong.")
    if all(variant.resolve_location(span).path != twin.source for span in (*location.edits, *location.anchors)):
        raise BenchError("an edit or an anchor must lie in the chapter under review.")


def _validate_syntax(target: DraftTarget, variant: Item) -> None:
    source = target.key.source
    if not is_prose(source) and (grammar := get_grammar(source)) and is_parser_installed():
        edited_text = next(document.text for document in variant.documents if document.path == source)
        if not ParsedCode(target.text, grammar).is_valid_variant(edited_text):
            raise BenchError("the edited code does not parse.")
