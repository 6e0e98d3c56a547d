"""Builds the variants, the twin and the placebos of one source."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import PurePosixPath

from msgspec.structs import replace

from flawbench.core.errors import BenchError
from flawbench.core.files import DecodedFile, compute_digest
from flawbench.core.languages import is_prose
from flawbench.core.records import (
    ControlKind,
    Document,
    Edit,
    Flaw,
    Item,
    KeyFile,
    Placebo,
    Record,
    Span,
    Target,
)
from flawbench.core.unified_diff import render_patch
from flawbench.dataset.edits import (
    Splice,
    apply_splices,
    compute_spliced_span,
    encode_spliced_file,
    find_occurrences,
    format_closest_match,
    resolve_edit,
)
from flawbench.dataset.pull_requests import read_changed_documents


class BuiltItem(Record, frozen=True):
    item: Item
    content: bytes  # the patch of a diff item, or else the primary document in its source's encoding


class _ResolvedFlaw(Record, frozen=True):
    flaw: Flaw
    location: str  # the key file and flaw id, for error messages
    splices: tuple[Splice, ...]


def compute_item_id(documents: Sequence[Document]) -> str:
    """Return the id under which replies are stored. The hashed keys are part of the stored format."""
    return compute_digest([_get_identity(document) for document in documents])


def _get_identity(document: Document) -> dict[str, object]:
    identity: dict[str, object] = {"name": document.name, "text": document.text}
    if change := document.change:
        identity["change"] = [change.pull_request.title, change.pull_request.base, change.old_path, change.old_text]
    if document.is_earlier:
        identity["earlier"] = True
    return identity


def make_item(source: str, documents: Sequence[Document]) -> Item:
    """Return an item without an answer key, such as a file under review or a question for a judge."""
    return Item(id=compute_item_id(documents), source=source, documents=tuple(documents))


def build_items(
    keys: Sequence[KeyFile], read_source: Callable[[str], DecodedFile], is_clean: bool, problems: list[str]
) -> list[BuiltItem]:
    """Build the items for `keys`, which share one `source`, `context`, `name` and change.

    The twin and the placebos are controls only if `is_clean`. Errors in entries are appended to `problems`.
    """
    source = keys[0].source
    decoded_file = read_source(source)
    is_prose_source = is_prose(source)
    unedited_item = Item(id="", source=source, documents=read_documents(keys[0], read_source))
    twin_text = unedited_item.text

    def resolve_entry(entry: Flaw | Placebo, location: str) -> tuple[Splice, ...] | None:
        splices = []
        for edit in entry.edits:
            try:
                splices.append(_resolve_item_edit(unedited_item, edit))
            except BenchError as error:
                problems.append(f"{location}: {error}")
        if _has_overlap(splices):
            problems.append(f"{location}: two of its edits overlap. Merge them into one.")
            return None
        return tuple(splices) if len(splices) == len(entry.edits) else None

    def build_item(
        splices: Sequence[Splice], control: ControlKind | None, targets: Sequence[Target], twin_id: str | None
    ) -> BuiltItem:
        documents = _apply_item_splices(unedited_item, splices)
        item = Item(
            id=compute_item_id(documents),
            source=source,
            documents=documents,
            control=control,
            targets=tuple(targets),
            twin=twin_id,
        )
        if item.pull_request:
            return BuiltItem(item, f"{item.pull_request.title}\n\n{render_patch(documents)}".encode())
        if any(splice.span.start > len(decoded_file.text) for splice in splices):  # an earlier chapter is edited
            return BuiltItem(item, item.text.encode())
        return BuiltItem(item, encode_spliced_file(decoded_file, splices))

    flaws_by_variant: dict[tuple[bool, str], list[_ResolvedFlaw]] = defaultdict(list)
    twin_targets, placebos = [], []
    for key in keys:
        for flaw in key.flaws:
            location = f'{key.path}, flaw "{flaw.id}"'
            if (splices := resolve_entry(flaw, location)) is None:
                continue
            resolved = _ResolvedFlaw(flaw, location, splices)
            twin_targets.append(_make_target(flaw, [splice.span for splice in splices], twin_text, is_prose_source))
            if splices:
                flaws_by_variant[flaw.variant is None, flaw.variant or flaw.id].append(resolved)
            else:
                problems.extend(_check_anchors(resolved, twin_text, twin_text, is_prose_source))
        for placebo in key.placebos:
            if (splices := resolve_entry(placebo, f'{key.path}, placebo "{placebo.id}"')) and is_clean:
                placebos.append(build_item(splices, "placebo", (), None))

    control_kind: ControlKind = "outside" if any(key.outside for key in keys) else "own"
    twin = build_item((), control_kind if is_clean else None, twin_targets, None)
    variants = []
    for variant_flaws in flaws_by_variant.values():
        if overlap_problems := _check_overlaps(variant_flaws):
            problems.extend(overlap_problems)
            continue
        variant_splices = [splice for resolved in variant_flaws for splice in resolved.splices]
        variant_text = apply_splices(twin_text, variant_splices)
        targets = []
        for resolved in variant_flaws:
            problems.extend(_check_anchors(resolved, variant_text, twin_text, is_prose_source))
            edit_spans = [compute_spliced_span(splice, variant_splices) for splice in resolved.splices]
            targets.append(_make_target(resolved.flaw, edit_spans, variant_text, is_prose_source))
        variants.append(build_item(variant_splices, None, targets, twin.item.id))
    return [*variants, *([twin] if is_clean or twin_targets else []), *placebos]


def read_documents(key: KeyFile, read_source: Callable[[str], DecodedFile]) -> tuple[Document, ...]:
    """Return the unedited documents of the items of `key`."""
    context = (Document(PurePosixPath(path).name, read_source(path).text, path) for path in key.context)
    if key.pull_request:
        return (*read_changed_documents(key, read_source), *context)
    name = PurePosixPath((key.name or key.source).replace("\\", "/")).name
    earlier = (
        Document(PurePosixPath(path).name, read_source(path).text, path, is_earlier=True) for path in key.earlier
    )
    return (Document(name, read_source(key.source).text, key.source), *context, *earlier)


def _resolve_item_edit(item: Item, edit: Edit) -> Splice:
    """Resolve `edit` in its own document, and return the splice in offsets of `item.text`."""
    for document, bounds in item.iter_document_spans():
        file_name = document.name if document.change else document.path if document.is_earlier else None
        if (file_name == edit.file) if edit.file else (document.path == item.source):
            splice = resolve_edit(document.text, edit, document.path, is_prose(document.path))
            return Splice(Span(bounds.start + splice.span.start, bounds.start + splice.span.end), splice.text)
    raise BenchError(f"`file` must be the `path` of one [[change.file]], or one of `earlier`; got {edit.file}.")


def _apply_item_splices(item: Item, splices: Sequence[Splice]) -> tuple[Document, ...]:
    """Return the documents of `item` after `splices`, whose offsets are into `item.text`."""
    locations = [(item.resolve_location(splice.span), splice.text) for splice in splices]
    return tuple(
        replace(
            document,
            text=apply_splices(
                document.text,
                (Splice(location.span, text) for location, text in locations if location.document is document),
            ),
        )
        for document in item.documents
    )


def _has_overlap(splices: Sequence[Splice]) -> bool:
    return any(left.end > right.start for left, right in pairwise(sorted(splice.span for splice in splices)))


def _check_overlaps(variant_flaws: Sequence[_ResolvedFlaw]) -> list[str]:
    """Return an error message for each pair of `variant_flaws` whose edits overlap."""
    return [
        f'{resolved.location}: its edit overlaps that of flaw "{other.flaw.id}" in variant "{resolved.flaw.variant}". '
        "Give one of them another `variant`."
        for index, resolved in enumerate(variant_flaws)
        for other in variant_flaws[:index]
        if _has_overlap([*resolved.splices, *other.splices])
    ]


def _make_target(flaw: Flaw, edit_spans: Sequence[Span], item_text: str, is_prose_source: bool) -> Target:
    anchor_spans: list[Span] = []
    for anchor in flaw.anchors:
        spans = find_occurrences(item_text, anchor.replace("\r\n", "\n"), is_prose_source)
        # Use only the occurrence nearest to an edit, since the others would credit findings by chance.
        if spans and edit_spans:
            spans = [min(spans, key=lambda span: min(abs(span.start - edit.start) for edit in edit_spans))]
        anchor_spans.extend(spans)
    return Target(flaw, tuple(edit_spans), tuple(anchor_spans))


def _check_anchors(resolved: _ResolvedFlaw, item_text: str, twin_text: str, is_prose_source: bool) -> list[str]:
    """Return an error message for each anchor of the flaw that does not occur in `item_text`."""
    problems = []
    for anchor in resolved.flaw.anchors:
        anchor = anchor.replace("\r\n", "\n")
        if find_occurrences(item_text, anchor, is_prose_source):
            continue
        prefix = f'{resolved.location}: the anchor "{" ".join(anchor.split()):.60}"'
        if find_occurrences(twin_text, anchor, is_prose_source):
            problems.append(f"{prefix} is changed by an edit. Use an anchor that remains in the variant.")
        else:
            problems.append(
                f"{prefix} is not in the source or its context.\n"
                f"{format_closest_match(twin_text, anchor)}Update the anchor, or add its file to `context`."
            )
    return problems
