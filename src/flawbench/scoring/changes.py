"""The changed regions between two versions of a text, used to filter findings by scope."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate

from flawbench.core.code_outline import IDENTIFIER
from flawbench.core.diffs import diff_sequences
from flawbench.core.records import Record, Span
from flawbench.scoring.catch_rule import NEAR_CHARACTERS, NEAR_LINES


class Hunk(Record, frozen=True):
    span: Span  # the new lines; empty for a pure deletion
    added_line_count: int
    removed_line_count: int


class Changes(Record, frozen=True):
    """A line diff. All offsets refer to the new text."""

    hunks: tuple[Hunk, ...]
    regions: tuple[Span, ...]  # where findings are in scope; sorted and disjoint
    names: frozenset[str] = frozenset()  # identifiers that the change introduces or removes

    @property
    def changed_line_count(self) -> int:
        return sum(hunk.added_line_count + hunk.removed_line_count for hunk in self.hunks)

    def filter_spans(self, spans: Iterable[Span], explanation: str = "") -> list[Span]:
        """Return the `spans` that overlap a changed region. A finding is in scope if any of its spans does.

        Return all of them if the finding's `explanation` has one of `names`, as it does for a missed call site.
        """
        if self.names and not self.names.isdisjoint(IDENTIFIER.findall(explanation)):
            return list(spans)
        return [span for span in spans if self._overlaps_region(span)]

    def _overlaps_region(self, span: Span) -> bool:
        index = bisect_right(self.regions, span.start, key=lambda region: region.end)
        return index < len(self.regions) and self.regions[index].start < max(span.end, span.start + 1)


def compute_changes(old_text: str, new_text: str) -> Changes:
    """Return the changed lines and the regions around deletions. Added or removed blank lines are ignored."""
    old_lines, new_lines = old_text.split("\n"), new_text.split("\n")
    # If blank lines were included, the diff would match them in preference to the paragraphs between them.
    old_indices, new_indices = (
        [index for index, line in enumerate(lines) if line.strip()] for lines in (old_lines, new_lines)
    )
    differences = diff_sequences(
        [old_lines[index] for index in old_indices], [new_lines[index] for index in new_indices]
    )
    line_starts = list(accumulate((len(line) + 1 for line in new_lines), initial=0))
    hunks, regions = [], []
    for old_range, new_range in differences:
        removed, added = old_indices[old_range.start : old_range.end], new_indices[new_range.start : new_range.end]
        # The gap runs from the end of the unchanged line above to the start of the unchanged line below.
        gap_start = line_starts[new_indices[new_range.start - 1] + 1] - 1 if new_range.start else 0
        gap_end = line_starts[new_indices[new_range.end]] if new_range.end < len(new_indices) else len(new_text)
        span = Span(line_starts[added[0]], line_starts[added[-1] + 1] - 1) if added else Span(gap_end, gap_end)
        hunks.append(Hunk(span, _count_spanned_lines(added), _count_spanned_lines(removed)))
        regions.append(_expand_deletion(new_text, Span(gap_start, gap_end)) if len(removed) > len(added) else span)
    return Changes(tuple(hunks), merge_spans(regions))


def _count_spanned_lines(line_indices: Sequence[int]) -> int:
    return line_indices[-1] - line_indices[0] + 1 if line_indices else 0


def _expand_deletion(text: str, gap: Span) -> Span:
    """Extend `gap` by the distance that the catch rule allows from a planted deletion, which cannot be quoted."""
    lines_above = text[max(gap.start - NEAR_CHARACTERS, 0) : gap.start].split("\n")[-NEAR_LINES:]
    lines_below = text[gap.end : gap.end + NEAR_CHARACTERS].split("\n")[:NEAR_LINES]
    return Span(gap.start - len("\n".join(lines_above)), gap.end + len("\n".join(lines_below)))


def merge_spans(spans: Iterable[Span]) -> tuple[Span, ...]:
    merged: list[Span] = []
    for span in sorted(spans):
        if merged and span.start <= merged[-1].end:
            merged[-1] = Span(merged[-1].start, max(merged[-1].end, span.end))
        else:
            merged.append(span)
    return tuple(merged)
