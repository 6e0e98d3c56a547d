"""Operators that falsify a total or a percentage whose operands the document states."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import permutations
from math import isclose
from random import Random

from flawbench.core.records import Span
from flawbench.planting.operators.base import Proposal
from flawbench.planting.operators.prose.base import FORMAL_GENRES, define_operator, make_proposal, shuffle_copy
from flawbench.planting.operators.prose.parsed import ParsedDocument
from flawbench.planting.operators.prose.quantities import (
    Quantity,
    find_quantities,
    perturb_quantity,
    render_replacement,
)

_TOTAL_KEYWORD = re.compile(r"\b(?:(?:sub)?total(?:s|l?ing|l?ed)?|in all|altogether|combined|sum)\b")
_BREAKDOWN_MARKER = re.compile(r"[:(]|\b(?:compris|consist|made up|of wh|split|divided|instal)")
_PERCENTAGE_SEPARATOR = re.compile(r"[^().;]{0,40}(?:\(|, or|, about) ?")
_MAX_ROW_COUNT = 60
_MAX_ROW_LENGTH = 250  # characters; a longer line is a paragraph
_MAX_QUANTITIES_PER_SENTENCE = 8  # with more, some of them add up by coincidence


def _group_by_sentence(document: ParsedDocument) -> dict[Span, list[Quantity]]:
    groups = defaultdict(list)
    for quantity in find_quantities(document):
        groups[document.get_sentence(quantity.span.start)].append(quantity)
    return groups


def _group_by_line(document: ParsedDocument) -> list[tuple[Span, list[Quantity]]]:
    """Return each line that contains numerals, with its quantities, regardless of table or list syntax."""
    text = document.masked_text
    rows: list[tuple[Span, list[Quantity]]] = []
    for quantity in find_quantities(document):
        if quantity.is_spelled_out:
            continue
        if not rows or quantity.span.start > rows[-1][0].end:
            end = text.find("\n", quantity.span.start)
            start = text.rfind("\n", 0, quantity.span.start) + 1
            rows.append((Span(start, len(text) if end < 0 else end), []))
        rows[-1][1].append(quantity)
    return rows


def _is_sum_of(total: Quantity, addends: list[Quantity]) -> bool:
    return len(addends) > 1 and isclose(sum(addend.value for addend in addends), total.value)


def _find_column_sums(document: ParsedDocument) -> Iterator[tuple[Quantity, list[Quantity]]]:
    """Yield `(total, addends)` for each total that equals the sum of the cells above it."""
    rows = _group_by_line(document)
    for row_index, (total_row, totals) in enumerate(rows):
        if not _TOTAL_KEYWORD.search(document.lowercase_text, total_row.start, totals[0].span.start):
            continue
        # Count columns from the right, because a row's label may also contain numbers.
        for column, total in enumerate(reversed(totals), 1):
            addends: list[Quantity] = []
            next_row = total_row
            for row, cells in reversed(rows[max(0, row_index - _MAX_ROW_COUNT) : row_index]):
                if len(cells) < column or max(next_row.start - row.end, row.end - row.start) > _MAX_ROW_LENGTH:
                    break
                next_row = row
                addends.insert(0, cells[-column])
                if _is_sum_of(total, addends):
                    yield total, addends
                    break


def _find_sentence_sums(document: ParsedDocument) -> Iterator[tuple[Quantity, list[Quantity]]]:
    """Yield `(total, addends)` for each total that equals the sum of the quantities on one side of it in a sentence."""
    for sentence, quantities in _group_by_sentence(document).items():
        if not 3 <= len(quantities) <= _MAX_QUANTITIES_PER_SENTENCE or "|" in document.get_text(sentence):
            continue
        for total in quantities:
            comparable_quantities = [
                quantity
                for quantity in quantities
                if (quantity.is_money, quantity.unit == "%") == (total.is_money, total.unit == "%")
            ]
            index = comparable_quantities.index(total)
            context = f"{document.get_text_before(total.span.start, 30)} {document.get_text_after(total.span.end, 25)}"
            has_keyword = _TOTAL_KEYWORD.search(context)
            for addends in (comparable_quantities[index + 1 :], comparable_quantities[:index]):
                if total.value < 10 or not _is_sum_of(total, addends):
                    continue
                if has_keyword or _BREAKDOWN_MARKER.search(
                    document.lowercase_text, total.span.end, addends[0].span.start
                ):
                    yield total, addends


@define_operator(
    "broken-total",
    kind="arithmetic",
    genres=FORMAL_GENRES,
    requirement="a total beside the figures that add up to it",
    examples=[
        ("| Item | Cost |\n|---|---|\n| Rent | 300 |\n| Heat | 200 |\n| **Total** | **500** |", "500", "700"),
        ("We excluded 60 people: 45 had moved and 15 were staff.", "60", "80"),
    ],
    counterexamples=[
        "We saw 60 people, 45 dogs and 15 cats.",
        "| Item | Cost |\n|---|---|\n| Rent | 300 |\n| Heat | 200 |\n| Total | 900 |",
    ],
)
def change_total(document: ParsedDocument, rng: Random) -> Iterator[Proposal]:
    for total, addends in shuffle_copy([*_find_column_sums(document), *_find_sentence_sums(document)], rng):
        if change := perturb_quantity(document, total, rng):
            old_text = document.get_text(total.number_span)
            new_text = render_replacement(document, total.number_span, *change)
            expression = " + ".join(document.get_text(addend.number_span) for addend in addends)
            expect = f"The total is given as {new_text}, but its parts ({expression}) sum to {old_text}."
            witnesses = [addend.span for addend in addends[:6]]
            yield make_proposal(*change, witnesses, expect, "wrong total", "does not add up", "sum", old_text)


def _is_rounded_ratio(document: ParsedDocument, percentage: Quantity, ratio: float) -> bool:
    """Return whether `percentage` equals `ratio` at the precision with which it is written."""
    decimal_count = len(document.get_text(percentage.number_span).partition(".")[2])
    return bool(abs(100 * ratio - percentage.value) <= 0.5001 * 10**-decimal_count)


def _find_derived_percentages(document: ParsedDocument) -> Iterator[tuple[Quantity, Quantity, Quantity, str]]:
    """Yield `(percentage, first operand, second operand, template)`; the template describes the calculation."""
    quantities = find_quantities(document)
    sample_sizes: list[Quantity] = []  # the most recent "n = 120" values, as in a table header
    for index, quantity in enumerate(quantities):
        if document.get_text_before(quantity.span.start, 5).replace(" ", "").endswith("n="):
            sample_sizes = [*sample_sizes[-3:], quantity]
        if quantity.unit != "%" or quantity.is_spelled_out or not index:
            continue
        sentence, paragraph = document.get_sentence(quantity.span.start), document.get_paragraph(quantity.span.start)
        operands = [
            operand
            for operand in quantities[max(0, index - 6) : index + 3]
            if operand.unit != "%" and operand.span.start >= paragraph.start
        ]
        numerator = quantities[index - 1]
        if numerator in operands and _PERCENTAGE_SEPARATOR.fullmatch(
            document.get_text(Span(numerator.span.end, quantity.span.start))
        ):
            denominators = [
                operand
                for operand in operands
                if operand.span.end <= sentence.end and operand.is_money == numerator.is_money
            ]
            if re.search("[|&]", document.text[slice(*paragraph)]):  # a table row
                denominators += sample_sizes
            for denominator in denominators:
                if denominator.value > numerator.value and _is_rounded_ratio(
                    document, quantity, numerator.value / denominator.value
                ):
                    yield quantity, numerator, denominator, "{} out of {}"
        sentence_operands = [operand for operand in operands if sentence.start <= operand.span.start < sentence.end]
        for first, second in permutations(sentence_operands, 2):
            previous_word = document.get_text_before(first.span.start).rpartition(" ")[2]
            separator = document.get_text(Span(first.span.end, max(first.span.end, second.span.start)))
            if previous_word == "from" and _is_rounded_ratio(document, quantity, abs(second.value / first.value - 1)):
                yield quantity, first, second, "the change from {} to {}"
            elif separator in ("of", "of the", "out of") and _is_rounded_ratio(
                document, quantity, first.value / second.value
            ):
                yield quantity, first, second, "{} out of {}"


@define_operator(
    "broken-percentage",
    kind="percentage",
    genres=FORMAL_GENRES,
    requirement="a percentage beside the figures that give it",
    examples=[
        ("Of 200 borrowers, 80 (40%) renewed.", "40%", "60%"),
        ("Visits rose from 400 to 600, an increase of 50%.", "50%", "30%"),
    ],
    counterexamples=["Of 200 borrowers, 80 renewed, and 55% were women."],
)
def change_percentage(document: ParsedDocument, rng: Random) -> Iterator[Proposal]:
    for percentage, first, second, template in shuffle_copy(_find_derived_percentages(document), rng):
        if change := perturb_quantity(document, percentage, rng):
            old_text, new_text = document.get_text(percentage.number_span), change[1]
            calculation = template.format(document.get_text(first.number_span), document.get_text(second.number_span))
            expect = f"The percentage is wrong: {calculation} is {old_text}%, not {new_text}%."
            yield make_proposal(*change, [first.span, second.span], expect, "percentage", f"{old_text}%")


OPERATORS = (change_total, change_percentage)
