"""Finds the equivalent of a finding among many, without comparing it with each of them."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

from flawbench.core.records import Finding, Span
from flawbench.scoring.equivalence import find_equivalent, get_location_key
from flawbench.scoring.quote_location import QuoteLocator

_BLOCK_CHARACTERS = 128


class _LocationIndex:
    """Entry numbers by the location of their findings in one item."""

    def __init__(self, locator: QuoteLocator) -> None:
        self.entry_count = 0
        self._locator = locator
        self._numbers_by_key: dict[Hashable, list[int]] = defaultdict(list)

    def add_entry(self, number: int, finding: Finding) -> None:
        self.entry_count += 1
        for key in self._collect_keys(finding):
            self._numbers_by_key[key].append(number)

    def iter_candidates(self, finding: Finding) -> Iterator[int]:
        """Yield a superset of the entries that have the quote or line of `finding`, or touch one of its spans."""
        for key in self._collect_keys(finding):
            yield from self._numbers_by_key.get(key, ())

    def _collect_keys(self, finding: Finding) -> set[Hashable]:
        blocks = (block for span in self._locator.locate_finding(finding) for block in _get_blocks(span))
        return {("location", get_location_key(finding)), *blocks}


def _get_blocks(span: Span) -> range:
    return range(span.start // _BLOCK_CHARACTERS, span.end // _BLOCK_CHARACTERS + 1)


class FindingIndex[T]:
    """Values by group and finding. A lookup equals `find_equivalent` over its groups' entries in insertion order."""

    def __init__(self, min_similarity: float) -> None:
        self._min_similarity = min_similarity
        self._entries: list[tuple[Finding, T]] = []
        self._numbers_by_group: dict[Hashable, list[int]] = defaultdict(list)
        self._numbers_by_explanation: dict[tuple[Hashable, str], list[int]] = defaultdict(list)
        self._location_indexes: dict[tuple[Hashable, QuoteLocator], _LocationIndex] = {}

    def add_entry(self, group: Hashable, finding: Finding, value: T) -> None:
        self._numbers_by_group[group].append(len(self._entries))
        self._numbers_by_explanation[group, finding.explanation].append(len(self._entries))
        self._entries.append((finding, value))

    def has_group(self, group: Hashable) -> bool:
        return group in self._numbers_by_group

    def find_value(self, groups: Sequence[Hashable], finding: Finding, locator: QuoteLocator) -> T | None:
        """Return the value in `groups` whose finding is most similar to `finding`, in the item of `locator`."""
        if not (groups := [group for group in groups if group in self._numbers_by_group]):
            return None
        # An entry with the same explanation at the same location is the best match, and needs no location index.
        numbers = {
            number for group in groups for number in self._numbers_by_explanation.get((group, finding.explanation), ())
        }
        if (value := self._select_value(numbers, finding, locator)) is not None:
            return value
        location_indexes = (self._update_location_index(group, locator) for group in groups)
        numbers = {number for index in location_indexes for number in index.iter_candidates(finding)}
        return self._select_value(numbers, finding, locator)

    def _select_value(self, numbers: set[int], finding: Finding, locator: QuoteLocator) -> T | None:
        candidates = [self._entries[number] for number in sorted(numbers)]
        return find_equivalent(finding, candidates, locator, self._min_similarity) if candidates else None

    def _update_location_index(self, group: Hashable, locator: QuoteLocator) -> _LocationIndex:
        """Return the index of `group` in the item of `locator`, after adding the entries that it lacks."""
        if (index := self._location_indexes.get((group, locator))) is None:
            index = self._location_indexes[group, locator] = _LocationIndex(locator)
        for number in self._numbers_by_group[group][index.entry_count :]:
            index.add_entry(number, self._entries[number][0])
        return index
