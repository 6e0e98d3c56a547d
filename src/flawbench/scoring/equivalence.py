"""Decides whether two findings make the same claim, so that one ruling can apply to both."""

from collections.abc import Iterable

from flawbench.core.records import Finding
from flawbench.scoring.keyword_matching import compute_similarity
from flawbench.scoring.quote_location import QuoteLocator, compute_distance
from flawbench.scoring.terms import NEGATION_TERM, extract_terms

# Stricter than deduplication for display: a wrong merge here gives an invented finding the status of a true one.
MIN_FLAG_SIMILARITY = 0.55
MIN_CATCH_SIMILARITY = 0.8

_MAX_COMPARED_LENGTH = 2_000
_MAX_TERMS_FOR_NEGATION_CHECK = 8  # in a longer explanation, a negation is rarely that of the main claim


def get_location_key(finding: Finding) -> str | int | None:
    """Return the quote of `finding` with normalized whitespace, or else its line."""
    return " ".join(finding.quote.split()) or finding.line


def compute_equivalence(first: Finding, second: Finding, locator: QuoteLocator) -> float:
    """Return the similarity of the explanations from 0 to 1, or 2 if they are equal. Different passages give 0."""
    if (first.quote, first.line) != (second.quote, second.line) and get_location_key(first) != get_location_key(second):
        first_spans, second_spans = locator.locate_finding(first), locator.locate_finding(second)
        if not any(compute_distance(span, other) == 0 for span in first_spans for other in second_spans):
            return 0
    if first.explanation == second.explanation or first.explanation.split() == second.explanation.split():
        return 2
    texts = first.explanation[:_MAX_COMPARED_LENGTH], second.explanation[:_MAX_COMPARED_LENGTH]
    first_terms, second_terms = (extract_terms(text).weights.keys() for text in texts)
    if (NEGATION_TERM in first_terms) != (NEGATION_TERM in second_terms):
        is_short = min(len(first_terms), len(second_terms)) <= _MAX_TERMS_FOR_NEGATION_CHECK
        if is_short or len(first_terms ^ second_terms) == 1:
            return 0
    return compute_similarity(*texts)


def find_equivalent[T](
    finding: Finding, candidates: Iterable[tuple[Finding, T]], locator: QuoteLocator, min_similarity: float
) -> T | None:
    """Return the value of the candidate that is most similar to `finding`; of the first one, if several tie."""
    candidates = list(candidates)
    # A saved ruling usually holds this very finding, and no candidate can be more similar than an equal one.
    for other, value in candidates:
        if other.explanation == finding.explanation and compute_equivalence(finding, other, locator):
            return value
    scored = ((compute_equivalence(finding, other, locator), value) for other, value in candidates)
    return max(
        (entry for entry in scored if entry[0] >= min_similarity), key=lambda entry: entry[0], default=(0, None)
    )[1]
