"""Finds the keyed flaws that an item contains although they are not its own, such as the bug of a later fix."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import PurePosixPath

from flawbench.core.records import Item, Span, Target
from flawbench.dataset.edits import find_occurrences
from flawbench.dataset.provenance import is_real_fix

_CONTEXT_CHARACTERS = 24  # on each side of an edit, to recognize it in another version of the file


class KnownFlawIndex:
    def __init__(self, items: Sequence[Item]) -> None:
        self._unedited_items = {item.id: item for item in items if not item.twin}
        self._fix_variants_by_name: dict[str, list[Item]] = defaultdict(list)
        for item in items:
            if item.twin and any(is_real_fix(target.flaw) for target in item.targets):
                for name in _collect_file_names(item):
                    self._fix_variants_by_name[name].append(item)

    def iter_known_flaws(self, item: Item) -> Iterator[tuple[str, Target]]:
        """Yield (source of its key, location in `item`) for each flaw in `item` that is not one of its targets."""
        twin = self._unedited_items.get(item.twin or "")
        for flaw in (target.flaw for target in (twin.targets if twin else ()) if not target.flaw.edits):
            if anchors := _locate_anchors(item, flaw.anchors):
                yield item.source, Target(flaw, (), anchors)
        variant_groups = (self._fix_variants_by_name.get(name, ()) for name in sorted(_collect_file_names(item)))
        for variant in dict.fromkeys(chain.from_iterable(variant_groups)):
            if variant.source != item.source and (fixed := self._unedited_items.get(variant.twin or "")):
                fixed_targets = {target.flaw.id: target for target in fixed.targets}
                for target in (target for target in variant.targets if target.flaw.id in fixed_targets):
                    if edits := _locate_unfixed_edits(item, variant, target, fixed, fixed_targets[target.flaw.id]):
                        yield variant.source, Target(target.flaw, edits, _locate_anchors(item, target.flaw.anchors))


def _collect_file_names(item: Item) -> set[str]:
    """Return the base names of the files under review: the source and, in a diff item, every other changed file."""
    return {PurePosixPath(document.path).name for document in item.reviewed_documents}


def _locate_anchors(item: Item, anchors: Sequence[str]) -> tuple[Span, ...]:
    return tuple(span for anchor in anchors for span in find_occurrences(item.text, anchor, False)[:1])


def _locate_unfixed_edits(
    item: Item, variant: Item, flawed_target: Target, fixed: Item, fixed_target: Target
) -> tuple[Span, ...]:
    """Return the spans at which `item` has the flawed form of an edit, or () if it has the fixed form of any."""
    text, flawed_text, fixed_text = item.text, variant.text, fixed.text
    fixed_passages = (_extract_passage(fixed_text, span)[1] for span in fixed_target.edits)
    if any(passage in text and passage not in flawed_text for passage in fixed_passages):
        return ()
    spans = []
    for span in flawed_target.edits:
        offset, passage = _extract_passage(flawed_text, span)
        if passage not in fixed_text and text.count(passage) == 1:
            start = text.index(passage) + offset
            spans.append(Span(start, start + span.end - span.start))
    return tuple(spans)


def _extract_passage(text: str, span: Span) -> tuple[int, str]:
    """Return the text around `span`, preceded by the offset of `span` in it."""
    start = max(span.start - _CONTEXT_CHARACTERS, 0)
    return span.start - start, text[start : span.end + _CONTEXT_CHARACTERS]
