"""Diffs between two sequences, such as lines, words or characters."""

from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Sequence
from itertools import groupby
from typing import NamedTuple

from flawbench.core.records import Span

# A minimal diff needs one bit of memory per pair of elements. Above this, a linear-space algorithm is used.
_MAX_MINIMAL_DIFF_CELLS = 10**9


class RangePair(NamedTuple):
    """A range of indices in the old sequence and the corresponding range in the new one. Either may be empty."""

    old: Span
    new: Span


class Alignment:
    """The diff from `old` to `new`, as ordered lists of `matches` (equal ranges) and `differences` (the rest)."""

    def __init__(self, old: Sequence[Hashable], new: Sequence[Hashable]) -> None:
        from rapidfuzz.distance import Indel, Levenshtein

        if not (isinstance(old, str) and isinstance(new, str)):
            # rapidfuzz compares elements by hash. Interning them as integers rules out collisions.
            element_ids: dict[Hashable, int] = {}
            old, new = ([element_ids.setdefault(element, len(element_ids)) for element in side] for side in (old, new))
        algorithm = Indel if len(old) * len(new) <= _MAX_MINIMAL_DIFF_CELLS else Levenshtein
        self.matches: list[RangePair] = []
        self.differences: list[RangePair] = []
        self._new_length = len(new)
        for is_equal, group in groupby(algorithm.opcodes(old, new), lambda opcode: opcode.tag == "equal"):
            opcodes = list(group)
            first, last = opcodes[0], opcodes[-1]
            ranges = RangePair(Span(first.src_start, last.src_end), Span(first.dest_start, last.dest_end))
            (self.matches if is_equal else self.differences).append(ranges)

    def map_span(self, old_span: Span) -> Span:
        """Return the range of `new` between the nearest matched elements before and after `old_span`."""
        start, end = 0, self._new_length
        if (index := bisect_left(self.matches, old_span.start, key=lambda match: match.old.start) - 1) >= 0:
            old, new = self.matches[index]
            start = new.start + min(old_span.start, old.end) - old.start
        if (index := bisect_right(self.matches, old_span.end, key=lambda match: match.old.end)) < len(self.matches):
            old, new = self.matches[index]
            end = new.start + max(old_span.end - old.start, 0)
        return Span(start, end)


def diff_sequences(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[RangePair]:
    """Return each maximal changed range of `old`, with the range of `new` that replaces it."""
    return Alignment(old, new).differences


def count_common_prefix(first: str, second: str) -> int:
    """Return the number of leading characters that `first` and `second` share."""
    from rapidfuzz.distance import Prefix

    return Prefix.similarity(first, second)


def count_common_suffix(first: str, second: str) -> int:
    """Return the number of trailing characters that `first` and `second` share."""
    from rapidfuzz.distance import Postfix

    return Postfix.similarity(first, second)
