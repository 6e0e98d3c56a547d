"""Detects duplicate findings: the same problem at the same location, regardless of wording."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

from msgspec.structs import replace

from flawbench.core.records import Finding, Record, Span
from flawbench.scoring.catch_rule import NEAR_CHARACTERS
from flawbench.scoring.keyword_matching import SIMILARITY_THRESHOLD, compute_similarity
from flawbench.scoring.quote_location import QuoteLocator, compute_distance

# Findings in one block are compared pairwise, so the running time is quadratic in this limit.
MAX_FINDINGS_PER_BLOCK = 200

_BLOCK_SIZE = 2_000  # characters
_UNLOCATED_BLOCK = -1
# Findings on adjacent lines often share words, so findings without a shared passage need a higher similarity.
_NEARBY_SIMILARITY_THRESHOLD = 0.45
_MIN_QUOTE_RATIO = 60  # the fuzzy ratio, out of 100, at which a quote is recognized after an edit
_MAX_COMPARED_LENGTH = 2_000


class LocatedFinding(Record, frozen=True):
    """A finding with its spans in one text. Only findings located in the same text are comparable."""

    finding: Finding
    spans: tuple[Span, ...]  # empty if the passage is not in the text


def make_located_finding(finding: Finding, locator: QuoteLocator) -> LocatedFinding:
    """Locate `finding`. If it has only a line number, that line becomes its quote, so it can be found after edits."""
    spans = locator.locate_finding(finding)
    if spans and not finding.quote.strip():
        finding = replace(finding, quote=locator.text[spans[0].start : spans[0].end].strip())
    return LocatedFinding(finding, spans)


def relocate_finding(finding: Finding, locator: QuoteLocator) -> LocatedFinding:
    """Locate `finding`, taken from a `LocatedFinding` in an earlier version of the text, by its quote."""
    return LocatedFinding(finding, locator.locate_finding(finding) if finding.quote.strip() else ())


def compute_duplicate_score(first: LocatedFinding, second: LocatedFinding) -> float:
    """Return 0 for distinct findings; otherwise the explanations' similarity, plus 1 if they share a passage."""
    if first.spans and second.spans:
        distance = min(compute_distance(span, other) for span in first.spans for other in second.spans)
        if distance > NEAR_CHARACTERS:
            return 0.0
        has_shared_passage = distance == 0
    elif not (has_shared_passage := _is_similar_quote(first.finding.quote, second.finding.quote)):
        return 0.0
    first_text = first.finding.explanation[:_MAX_COMPARED_LENGTH]
    second_text = second.finding.explanation[:_MAX_COMPARED_LENGTH]
    score = 1.0 if first_text == second_text else compute_similarity(first_text, second_text)
    threshold = SIMILARITY_THRESHOLD if has_shared_passage else _NEARBY_SIMILARITY_THRESHOLD
    return score + has_shared_passage if score >= threshold else 0.0


def _is_similar_quote(first: str, second: str) -> bool:
    from rapidfuzz.fuzz import ratio

    return ratio(first[:_MAX_COMPARED_LENGTH], second[:_MAX_COMPARED_LENGTH]) >= _MIN_QUOTE_RATIO


def _find_duplicate_pairs(
    earlier: Sequence[LocatedFinding], later: Sequence[LocatedFinding]
) -> list[tuple[float, int, int]]:
    """Return (score, later index, earlier index) for each pair of duplicates, by descending score.

    Findings are indexed by block, so that in a long text only nearby findings are compared.
    """
    indices_by_block = defaultdict(set)
    for earlier_index, located in enumerate(earlier):
        for block in _get_blocks(located, margin=NEAR_CHARACTERS):
            indices_by_block[block].add(earlier_index)
    unlocated_indices = {index for index, located in enumerate(earlier) if not located.spans}
    pairs = []
    for later_index, located in enumerate(later):
        candidate_indices = (
            unlocated_indices.union(*(indices_by_block[block] for block in _get_blocks(located)))
            if located.spans
            else range(len(earlier))
        )
        pairs += [
            (score, later_index, earlier_index)
            for earlier_index in candidate_indices
            if (score := compute_duplicate_score(earlier[earlier_index], located))
        ]
    return sorted(pairs, key=lambda pair: (-pair[0], *pair[1:]))


def _get_blocks(located: LocatedFinding, margin: int = 0) -> set[int]:
    """Return the indices of the blocks within `margin` characters of the finding's spans."""
    return {
        block
        for start, end in located.spans
        for block in range((start - margin) // _BLOCK_SIZE, (end + margin) // _BLOCK_SIZE + 1)
    }


class DensityLimiter:
    """Enforces `MAX_FINDINGS_PER_BLOCK`. Findings without a location share one block."""

    def __init__(self) -> None:
        self._counts_by_block: Counter[int] = Counter()

    def try_add_finding(self, located: LocatedFinding) -> bool:
        """Count `located` and return True, or return False if one of its blocks is full."""
        blocks = _get_blocks(located) or {_UNLOCATED_BLOCK}
        if has_capacity := all(self._counts_by_block[block] < MAX_FINDINGS_PER_BLOCK for block in blocks):
            self._counts_by_block.update(blocks)
        return has_capacity


def match_duplicates(earlier: Sequence[LocatedFinding], later: Sequence[LocatedFinding]) -> dict[int, int]:
    """Return a one-to-one mapping from indices in `later` to the indices in `earlier` that they duplicate."""
    matches: dict[int, int] = {}
    used_indices: set[int] = set()
    for _, later_index, earlier_index in _find_duplicate_pairs(earlier, later):
        if later_index not in matches and earlier_index not in used_indices:
            matches[later_index] = earlier_index
            used_indices.add(earlier_index)
    return matches


def group_duplicates(findings: Sequence[LocatedFinding], authors: Sequence[Hashable]) -> list[list[int]]:
    """Partition the indices of `findings` into groups of duplicates. `authors` is parallel to `findings`.

    One author's findings at two locations stay separate. Each member must match the first of its group, so that a
    chain of approximate matches does not count as agreement.
    """
    groups: list[list[int]] = []
    for author in dict.fromkeys(authors):
        author_groups = _group_repeats(findings, [index for index, other in enumerate(authors) if other == author])
        matches = match_duplicates(
            [findings[group[0]] for group in groups], [findings[group[0]] for group in author_groups]
        )
        for index, group in enumerate(author_groups):
            if index in matches:
                groups[matches[index]] += group
            else:
                groups.append(group)
    return groups


def _group_repeats(findings: Sequence[LocatedFinding], indices: Sequence[int]) -> list[list[int]]:
    """Group the `indices` of one author's findings that report the same problem in the same passage."""
    author_findings = [findings[index] for index in indices]
    earlier_duplicates = defaultdict(list)
    for score, later_position, earlier_position in _find_duplicate_pairs(author_findings, author_findings):
        if earlier_position < later_position and score > 1 + _NEARBY_SIMILARITY_THRESHOLD:
            earlier_duplicates[later_position].append(earlier_position)
    groups: dict[int, list[int]] = {}
    for position, index in enumerate(indices):
        first_position = next((earlier for earlier in earlier_duplicates[position] if earlier in groups), position)
        groups.setdefault(first_position, []).append(index)
    return list(groups.values())
