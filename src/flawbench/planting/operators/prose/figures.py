"""Operators that change one mention of a number, unit or date that a contract or report states twice."""

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import date
from itertools import pairwise
from random import Random

from flawbench.core.records import Span
from flawbench.planting.operators.base import Proposal
from flawbench.planting.operators.prose.base import (
    FORMAL_GENRES,
    define_operator,
    get_span,
    make_proposal,
    shuffle_copy,
)
from flawbench.planting.operators.prose.character_detection import MONTHS
from flawbench.planting.operators.prose.layout import match_case
from flawbench.planting.operators.prose.parsed import ParsedDocument
from flawbench.planting.operators.prose.quantities import (
    CURRENCY_SYMBOLS,
    DATE,
    TIME_UNITS,
    Quantity,
    find_quantities,
    perturb_quantity,
    render_replacement,
)
from flawbench.planting.operators.prose.repetition import find_repeated_figures, find_restatements, propose_conflicts

_UNIT_REPLACEMENTS = {
    "minute": "hour", "hour": "day", "day": "week", "week": "month", "month": "week", "year": "month",
    "mg": "g", "g": "kg", "kg": "g", "ml": "l", "mm": "cm", "cm": "mm", "km": "m", "ms": "s", "second": "minute",
    "kb": "mb", "mb": "gb", "gb": "mb", "tb": "gb", "kw": "MW", "mw": "kW", "kwh": "MWh", "mwh": "kWh",
    "metre": "yard", "meter": "yard", "mile": "yard", "kilometre": "mile", "kilometer": "mile",
    "tonne": "kilogram", "litre": "gallon", "liter": "gallon", "hectare": "acre", "acre": "hectare",
}  # fmt: skip
_PROPER_NOUN_PREFIX = re.compile(r"[a-z,] [A-Z]\w*\s\Z")  # "on Windows 11 machines"
_DAYS_PER_UNIT = {"day": 1.0, "week": 7.0, "month": 30.44, "year": 365.25}
_MONTHS_WITH_31_DAYS = (1, 3, 5, 7, 8, 10, 12)


@define_operator(
    "words-against-numerals",
    kind="number-mismatch",
    genres=FORMAL_GENRES,
    requirement="a number written both in words and in digits",
    examples=[
        ("The Buyer shall pay within thirty (30) days.", "(30)", "(60)"),
        ("The fee is $2,500 (two thousand five hundred dollars).", "$2,500", "$4,500"),
    ],
    counterexamples=["The Buyer shall pay within thirty days (see clause 30)."],
)
def change_restated_numeral(document: ParsedDocument, rng: Random) -> Iterator[Proposal]:
    for pair in shuffle_copy(find_restatements(document), rng):
        in_digits, in_words = sorted(pair, key=lambda quantity: quantity.is_spelled_out)
        if change := perturb_quantity(document, in_digits, rng):
            words = document.get_text(in_words.number_span)
            new_numeral = render_replacement(document, in_digits.number_span, *change)
            expect = f'The words say "{words}" but the numerals beside them say {new_numeral}.'
            yield make_proposal(*change, [in_words.span], expect, words, "words", "numerals", "digits")


def _is_amount(document: ParsedDocument, quantity: Quantity) -> bool:
    if quantity.is_money or quantity.unit == "%":
        return quantity.is_money or quantity.value not in (90, 95, 99)  # confidence levels
    start = quantity.span.start
    is_year = 1800 < quantity.value < 2100 and quantity.number_span.end - quantity.number_span.start == 4
    is_part_of_name = _PROPER_NOUN_PREFIX.search(document.masked_text[max(0, start - 30) : start])
    has_unit = quantity.is_count(document) or quantity.unit in _UNIT_REPLACEMENTS.keys() - TIME_UNITS | {"m"}
    return has_unit and quantity.value > 2 and not is_year and not is_part_of_name


@define_operator(
    "repeated-amount",
    kind="amount-conflict",
    genres=FORMAL_GENRES,
    requirement="one amount stated twice",
    examples=[("The Tenant shall pay a deposit of £500. The £500 deposit is refundable.", "The £500", "The £700")],
    counterexamples=["The Buyer shall insure the goods for £500. The Seller shall insure the van for £500."],
)
def change_repeated_amount(document: ParsedDocument, rng: Random) -> Iterator[Proposal]:
    pairs = find_repeated_figures(document, rng, lambda quantity: _is_amount(document, quantity))
    return propose_conflicts(document, pairs, rng, "inconsistent amount", "inconsistent figure")


@define_operator(
    "repeated-period",
    kind="period-conflict",
    genres=FORMAL_GENRES,
    requirement="one period stated twice",
    examples=[
        ("The Seller shall cure a breach within 30 days. After that 30-day period, it ends.", "30-day", "60-day")
    ],
    counterexamples=["The Buyer shall give notice within 45 days. The Seller shall reply within 45 days."],
)
def change_repeated_period(document: ParsedDocument, rng: Random) -> Iterator[Proposal]:
    pairs = find_repeated_figures(document, rng, lambda quantity: quantity.unit in TIME_UNITS)
    return propose_conflicts(document, pairs, rng, "inconsistent period", "inconsistent duration")


@define_operator(
    "changed-unit",
    kind="unit",
    genres=FORMAL_GENRES,
    requirement="one measurement stated twice",
    examples=[("Each patient took a dose of 40 mg. The 40 mg dose was well tolerated.", "The 40 mg", "The 40 g")],
    counterexamples=["Each patient took a dose of 40 mg. The tablets weighed 90 mg."],
)
def change_unit(document: ParsedDocument, rng: Random) -> Iterator[Proposal]:
    for earlier, later in find_repeated_figures(document, rng, lambda quantity: quantity.unit in _UNIT_REPLACEMENTS):
        start = document.lowercase_text.rfind(later.unit, later.number_span.end, later.span.end)
        # Skip qualified units: "business days" cannot become "business weeks".
        if document.masked_text[later.number_span.end : start].strip(" \n\xa0-"):
            continue
        span = Span(start, start + len(later.unit))
        old_unit, new_unit = document.get_text(span), _UNIT_REPLACEMENTS[later.unit]
        if new_unit.islower():
            new_unit = match_case(old_unit, new_unit)
        witness = document.expand_span(earlier.span, 40)
        old_text, new_text = document.get_text(earlier.span), render_replacement(document, later.span, span, new_unit)
        expect = f'The unit is wrong: "{new_text}" here, but {old_text} in "{document.get_text(witness)}".'
        yield make_proposal(span, new_unit, [witness], expect, "unit", old_unit)


@define_operator(
    "changed-currency",
    kind="unit",
    genres=FORMAL_GENRES,
    requirement="three or more amounts, all in one currency",
    examples=[("Rent is £900, the deposit is £1,200 and each key costs £15.", "£15", "€15")],
    counterexamples=["Rent is £900, the deposit is £1,200, each key costs £15 and the agent takes $40."],
)
def change_currency(document: ParsedDocument, rng: Random) -> Iterator[Proposal]:
    amounts = [quantity for quantity in find_quantities(document) if quantity.is_money]
    if len(amounts) < 3 or len({amount.unit for amount in amounts}) > 1:
        return
    old_symbol = amounts[0].unit
    new_symbol = "£" if old_symbol == "€" else "€"
    names_by_symbol = {symbol: name for name, symbol in CURRENCY_SYMBOLS.items()}
    old_name, new_name = names_by_symbol[old_symbol], names_by_symbol[new_symbol]
    for earlier, later in shuffle_copy(pairwise(amounts), rng):
        span = Span(later.span.start, later.span.start + 1)
        has_prefix = document.text[span.start - 1].isalpha() or document.text[span.start - 1] == "\\"
        if (
            document.text[span.start] == old_symbol
            and not has_prefix
            and not document.lowercase_word_counts[new_name + "s"]
        ):
            new_text = render_replacement(document, later.span, span, new_symbol)
            expect = f"{new_text} is in {new_name}s, but every other amount is in {old_name}s ({old_symbol})."
            yield make_proposal(span, new_symbol, [earlier.span], expect, "currency", new_name, old_name)


def _parse_month_and_day(match: re.Match[str]) -> tuple[int, int]:
    return MONTHS.index(match["month"] or match["month2"]) + 1, int(match["day"] or match["day2"])


@define_operator(
    "repeated-date",
    kind="date-conflict",
    genres=FORMAL_GENRES,
    requirement="one date stated twice",
    examples=[("The lease starts on 1 March 2026. Rent runs from the start, 1 March 2026.", ", 1 March", ", 1 May")],
    counterexamples=["The lease starts on 1 March 2026. The boiler was serviced on 1 March 2026."],
)
def change_repeated_date(document: ParsedDocument, rng: Random) -> Iterator[Proposal]:
    mentions_by_date = defaultdict(list)
    for match in DATE.finditer(document.masked_text):
        mentions_by_date[_parse_month_and_day(match), match["year"]].append(match)
    for earlier, later in shuffle_copy(
        (pair for mentions in mentions_by_date.values() for pair in pairwise(mentions)), rng
    ):
        earlier_span, later_span = get_span(earlier), get_span(later)
        if document.get_context_stems(earlier_span, 30) & document.get_context_stems(later_span, 30):
            old_month, day = _parse_month_and_day(later)
            valid_months = [
                month
                for month in range(1, 13)
                if 0 < abs(month - old_month) < 3 and (day < 29 or month in _MONTHS_WITH_31_DAYS)
            ]
            span = get_span(later, "month" if later["month"] else "month2")
            new_month_name = MONTHS[rng.choice(valid_months) - 1]
            witness = document.expand_span(earlier_span, 40)
            new_text = render_replacement(document, later_span, span, new_month_name)
            expect = f'{new_text} here contradicts the earlier "{document.get_text(witness)}".'
            yield make_proposal(span, new_month_name, [witness], expect, document.get_text(span), "different date")


def _count_days_between(start_match: re.Match[str], end_match: re.Match[str]) -> int | None:
    """Return the days between two `DATE` matches, or None if either date is invalid, such as 31 June."""
    try:
        start_date = date(int(start_match["year"] or end_match["year"]), *_parse_month_and_day(start_match))
        end_date = date(int(end_match["year"]), *_parse_month_and_day(end_match))
    except ValueError:
        return None
    return (end_date - start_date).days


@define_operator(
    "period-against-dates",
    kind="date-conflict",
    genres=FORMAL_GENRES,
    requirement="a period stated with its first and last dates",
    examples=[("Enrolment ran for eight weeks, from 3 March to 27 April 2025.", "eight", "six")],
    counterexamples=["Enrolment ran on eight days, from 3 March to 27 April 2025."],
)
def change_date_range_duration(document: ParsedDocument, rng: Random) -> Iterator[Proposal]:
    restated_quantities = {quantity for pair in find_restatements(document) for quantity in pair}
    durations = [
        quantity
        for quantity in find_quantities(document)
        if quantity.unit in _DAYS_PER_UNIT and quantity not in restated_quantities
    ]
    for duration in shuffle_copy(durations, rng):
        dates = list(DATE.finditer(document.masked_text, *document.expand_span(duration.span, 200)))
        day_count = _count_days_between(*dates) if len(dates) == 2 and dates[1]["year"] else None
        unit_days = _DAYS_PER_UNIT[duration.unit]
        matches_dates = day_count and abs(day_count + 0.5 - duration.value * unit_days) <= min(3, unit_days / 2)
        if matches_dates and (change := perturb_quantity(document, duration, rng)):
            witnesses = [get_span(match) for match in dates]
            start_text, end_text = map(document.get_text, witnesses)
            old_text, new_text = document.get_text(duration.span), render_replacement(document, duration.span, *change)
            expect = f"{start_text} to {end_text} is {old_text}, not {new_text}."
            yield make_proposal(*change, witnesses, expect, old_text, "date range", "duration does not match")


OPERATORS = (
    change_restated_numeral,
    change_repeated_amount,
    change_repeated_period,
    change_repeated_date,
    change_date_range_duration,
    change_unit,
    change_currency,
)
