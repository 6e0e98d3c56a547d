"""Find quantities that a document states twice, and make the second mention contradict the first."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from random import Random

from flawbench.core.records import Span
from flawbench.planting.operators.base import Proposal
from flawbench.planting.operators.prose.base import make_proposal, shuffle_copy
from flawbench.planting.operators.prose.parsed import FUNCTION_WORDS, ParsedDocument, make_word_set
from flawbench.planting.operators.prose.quantities import (
    TIME_UNITS,
    Quantity,
    count_significant_digits,
    find_quantities,
    perturb_quantity,
    render_replacement,
)

type QuantityPair = tuple[Quantity, Quantity]  # in document order

_RESTATEMENT_SEPARATOR = re.compile(r"(?:\s*(?:[a-z.]+\s*){0,2})?\(\s*(?:us|usd|eur|gbp)?\s*")
_BACK_REFERENCE = re.compile(r"\b(?:the|that|this|such|said|those|these)(?: same| initial)?\Z")
_NEW_PERIOD_QUALIFIER = re.compile(
    r"(?:period )?(?:after|before|following|preceding|prior|immediately|from|of|ending)\b"
)
_LABEL_BEFORE = re.compile(r"((?:[a-z]+ )?[a-z]+)[”\"]? ?(?:of|is|means|shall be|will be|:|\()\Z")
_LABEL_AFTER = re.compile(r"(?:\((?:the )?[“\"] ?)?([a-z]+(?: [a-z]+)?)")
_GENERIC_LABELS = make_word_set("sum amount period total maximum minimum rate excess term limit cost notice written")
# A limit or a target is a different fact from a result that has the same value.
_LIMIT_OR_TARGET = re.compile(
    r"\b(?:than|at (?:least|most)|up to|under|over|above|below|if|would|target|plan|aim|expect|assum|detect|forecast)"
)
_MAX_WITNESS_CANDIDATES = 4  # preceding mentions of a value that are considered as its witness


def find_restatements(document: ParsedDocument) -> Iterator[QuantityPair]:
    """Yield adjacent quantities that state one value in words and in digits, as in "thirty (30)"."""
    for first, second in pairwise(find_quantities(document)):
        separator = document.lowercase_text[first.span.end : second.span.start]
        is_equivalent = first.value == second.value and first.is_spelled_out != second.is_spelled_out
        if is_equivalent and len(separator) < 40 and _RESTATEMENT_SEPARATOR.fullmatch(" ".join(separator.split())):
            yield first, second


def _get_labels(document: ParsedDocument, span: Span) -> set[str]:
    """Return the nouns that label the quantity at `span`: "deposit" in "a deposit of £500" and "the £500 deposit"."""
    label_before = _LABEL_BEFORE.search(document.get_text_before(span.start, 60))
    label_after = _LABEL_AFTER.match(document.get_text_after(span.end))
    labels = set()
    if label_before:
        labels.add(" ".join(word for word in label_before[1].split() if word not in FUNCTION_WORDS))
    if label_after and (label_after[0][0] == "(" or _BACK_REFERENCE.search(document.get_text_before(span.start))):
        labels |= {label_after[1].split()[0], label_after[1]}
    return labels - _GENERIC_LABELS - FUNCTION_WORDS - {""}


def _has_same_referent(document: ParsedDocument, earlier: Quantity, later: Quantity) -> bool:
    """Return whether two equal quantities state one fact.

    Equal values are often a coincidence, especially in the parallel clauses of a contract.
    """
    if _get_labels(document, earlier.span) & _get_labels(document, later.span):
        return True
    shared_stem_count = len(document.get_context_stems(earlier.span) & document.get_context_stems(later.span))
    is_back_reference = _BACK_REFERENCE.search(document.get_text_before(later.span.start)) and not (
        later.unit in TIME_UNITS and _NEW_PERIOD_QUALIFIER.match(document.get_text_after(later.span.end))
    )
    if is_back_reference and later.unit and (later.span.start - earlier.span.end < 400 or shared_stem_count > 1):
        return True
    is_same_sentence = document.get_sentence(earlier.span.start) == document.get_sentence(later.span.start)
    if document.genre == "contract" or is_same_sentence:
        return False
    if any(_LIMIT_OR_TARGET.search(document.get_text_before(quantity.span.start, 50)) for quantity in (earlier, later)):
        return False
    if count_significant_digits(document, later) > 2:
        return shared_stem_count > 0
    # Table rows and list items share stems only because their structure is parallel.
    return shared_stem_count > 2 and all(_is_in_body_text(document, quantity) for quantity in (earlier, later))


def _is_in_body_text(document: ParsedDocument, quantity: Quantity) -> bool:
    start, end = document.get_sentence(quantity.span.start)
    return document.masked_text[start].isalnum() and document.masked_text[end - 1] == "."


def find_equal_pairs(
    quantities: Iterable[Quantity], is_same_fact: Callable[[Quantity, Quantity], bool], rng: Random
) -> Iterator[QuantityPair]:
    """Return, in random order, the pairs of `quantities` with equal value and unit that satisfy `is_same_fact`."""
    groups = defaultdict(list)
    for quantity in quantities:
        groups[quantity.value, quantity.unit].append(quantity)
    pairs = [
        (earlier, later)
        for group in groups.values()
        for index, later in enumerate(group)
        for earlier in group[max(0, index - _MAX_WITNESS_CANDIDATES) : index]
    ]
    return (pair for pair in shuffle_copy(pairs, rng) if is_same_fact(*pair))


def propose_conflicts(
    document: ParsedDocument, pairs: Iterable[QuantityPair], rng: Random, *keywords: str
) -> Iterator[Proposal]:
    """Yield proposals that change the later quantity of each of `pairs`, with the earlier one as the witness."""
    for earlier, later in pairs:
        if change := perturb_quantity(document, later, rng):
            witness = document.expand_span(earlier.span, 40)
            new_text = render_replacement(document, later.span, *change)
            earlier_text = document.get_text(document.expand_span(earlier.span, 25))
            expect = f'"{new_text}" here contradicts the earlier "{earlier_text}".'
            yield make_proposal(*change, [witness], expect, document.get_text(earlier.number_span), *keywords)


def find_repeated_figures(
    document: ParsedDocument, rng: Random, predicate: Callable[[Quantity], bool]
) -> Iterator[QuantityPair]:
    """Return the pairs of quantities in a contract or report that satisfy `predicate` and state one fact."""
    # Changing one half of "thirty (30)" is the flaw of the "words-against-numerals" operator.
    restated_quantities = {quantity for pair in find_restatements(document) for quantity in pair}
    return find_equal_pairs(
        filter(predicate, find_quantities(document)),
        lambda earlier, later: later not in restated_quantities and _has_same_referent(document, earlier, later),
        rng,
    )
