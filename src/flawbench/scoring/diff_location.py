"""The parts of quote location that concern diff items: removed lines, changed lines and repository paths."""

from collections.abc import Iterator

from flawbench.core.records import Document, Item, Record, Span
from flawbench.core.unified_diff import diff_line_spans
from flawbench.scoring.normalization import NormalizedText


class _Hunk(Record, frozen=True):
    removed_text: str
    removed: NormalizedText
    added: Span  # in `Item.text`; empty for a deletion


class DiffIndex:
    """The hunks of a diff item."""

    def __init__(self, item: Item, is_prose: bool) -> None:
        self._text = item.text
        self._hunks = [
            _Hunk(
                removed_text := document.change.old_text[old.start : old.end],
                NormalizedText(removed_text, is_prose),
                Span(bounds.start + new.start, bounds.start + new.end),
            )
            for document, bounds in item.iter_document_spans()
            if document.change
            for old, new in diff_line_spans(document.change.old_text, document.text)
        ]

    def find_removed(self, normalized_quote: str) -> Iterator[Span]:
        """For each removed line with `normalized_quote`, yield the line that replaces it, or else its gap."""
        for hunk in self._hunks if normalized_quote else ():
            if (offset := hunk.removed.text.find(normalized_quote)) >= 0:
                start = hunk.removed.get_original_span(offset, offset + len(normalized_quote)).start
                added_lines = self._text[hunk.added.start : hunk.added.end].removesuffix("\n").split("\n")
                line_index = min(hunk.removed_text.count("\n", 0, start), len(added_lines) - 1)
                line_start = hunk.added.start + sum(len(line) + 1 for line in added_lines[:line_index])
                yield Span(line_start, line_start + len(added_lines[line_index]))

    def is_changed(self, span: Span) -> bool:
        return any(span.overlaps(hunk.added) or span == hunk.added for hunk in self._hunks)

    def add_removed(self, spans: tuple[Span, ...], normalized_quote: str) -> tuple[Span, ...]:
        """Return `spans`, the matches on the new side, plus those on the old side unless an added line matched."""
        return spans if any(map(self.is_changed, spans)) else (*spans, *self.find_removed(normalized_quote))


def find_document(item: Item, file: str) -> tuple[Document, Span] | None:
    """Return the document whose name, or name before a rename, shares the longest path suffix with `file`.

    A tool may prefix a path with `b/` or a directory, or give a base name. Return None if the best match is ambiguous
    in a diff item, where no document is the default.
    """
    parts = file.replace("\\", "/").split("/")[::-1]

    def compute_match(name: str | None) -> int:
        name_parts = (name or "").split("/")[::-1]
        shared_count = min(len(parts), len(name_parts))
        return 2 * shared_count + (parts == name_parts) if parts[:shared_count] == name_parts[:shared_count] else 0

    entries = list(item.iter_document_spans())
    scores = [
        max(compute_match(document.name), compute_match(document.change.old_path if document.change else None))
        for document, _ in entries
    ]
    if not max(scores) or (item.pull_request and scores.count(max(scores)) > 1):
        return None
    return entries[scores.index(max(scores))]
