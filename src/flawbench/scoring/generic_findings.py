"""Detects findings that could have been written without reading the item."""

from collections import Counter
from collections.abc import Iterable, Sequence, Set

from flawbench.core.records import Span
from flawbench.scoring.terms import FAMILY_TERMS, VAGUE_TERMS, extract_terms

MIN_REPETITIONS = 8  # the number of findings that must use a term for it to be generic
_MIN_ENUMERATED_FAMILIES = 8


def find_generic_findings(
    explanations_with_quotes: Sequence[tuple[str, str]], item_terms: Set[str], min_repetitions: int
) -> list[int]:
    """Return the indices of the explanations that add to their quote mostly generic terms, or only `item_terms`.

    A term is generic if it names a defect family or at least `min_repetitions` explanations add it.
    """
    added_terms_by_finding = [
        extract_terms(explanation).weights.keys() - VAGUE_TERMS - extract_terms(quote).weights.keys()
        for explanation, quote in explanations_with_quotes
    ]
    term_counts = Counter(term for added_terms in added_terms_by_finding for term in added_terms)
    generic_terms = FAMILY_TERMS.union(term for term, count in term_counts.items() if count >= min_repetitions)
    return [
        index
        for index, added_terms in enumerate(added_terms_by_finding)
        if 2 * len(added_terms & generic_terms) >= len(added_terms) or added_terms - generic_terms <= item_terms
    ]


def has_many_defect_families(explanations: Iterable[str]) -> bool:
    """Return whether `explanations` together name so many defect families that one would match by chance."""
    families = {
        term for explanation in explanations for term in extract_terms(explanation).weights if term in FAMILY_TERMS
    }
    return len(families) >= _MIN_ENUMERATED_FAMILIES


def compute_covered_length(spans: Iterable[Span]) -> int:
    """Return the number of characters in the union of `spans`."""
    total = max_end = 0
    for start, end in sorted(spans):
        total += max(end - max(start, max_end), 0)
        max_end = max(end, max_end)
    return total
