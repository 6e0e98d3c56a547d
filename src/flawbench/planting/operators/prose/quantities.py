"""Parse numbers (in digits or words) with their units, and generate different numbers in the same format."""

import re
from functools import lru_cache
from itertools import dropwhile
from random import Random

from flawbench.core.number_words import NUMBER_WORD_VALUES, SCALE_WORD_VALUES, SMALL_NUMBER_WORDS, TENS_WORDS
from flawbench.core.records import Record, Span
from flawbench.planting.operators.prose.base import get_span
from flawbench.planting.operators.prose.character_detection import MONTHS
from flawbench.planting.operators.prose.layout import match_case
from flawbench.planting.operators.prose.parsed import FUNCTION_WORDS, ParsedDocument, make_word_set

_ONES_WORDS = SMALL_NUMBER_WORDS[1:10]
_TEENS_WORDS = SMALL_NUMBER_WORDS[10:]
TIME_UNITS = make_word_set("minute hour day night week month year")
_IRREGULAR_PLURALS = make_word_set("men women children people staff feet")
CURRENCY_SYMBOLS = {"dollar": "$", "pound": "£", "euro": "€"}

_NUMBER_WORD = "|".join(sorted(_ONES_WORDS + _TEENS_WORDS + TENS_WORDS, key=len, reverse=True))
_SCALE_WORD = "|".join(SCALE_WORD_VALUES)
_NUMBER = re.compile(
    r"(?<![\w.,/:#§])(?<!\w-)(?:(?P<digits>\d{1,3}(?:,\d{3}){1,4}|\d{1,12})(?P<decimals>\.\d{1,4})?(?![.,/:]?\d)"
    r"(?:\s(?P<scale>thousand|million|billion)\b)?"
    rf"|(?=[otfsen])(?:{_NUMBER_WORD})\b(?:[\s,-]{{1,9}}(?:and[\s-])?(?:{_NUMBER_WORD}|{_SCALE_WORD})\b){{0,12}})"
)
_UNIT = re.compile(
    r"\s{0,2}(?P<percent>%|per\s?cent\b)|(?:-|\s{0,60})(?:(?:business|working|calendar|consecutive)\s{1,9})?"
    r"(?P<word>[a-zµ°]+)\b"
)
_CURRENCY_SYMBOL = re.compile(r"([$£€])\s?\Z")
_LABEL_WORDS = make_word_set(
    """section sections clause clauses article articles paragraph paragraphs schedule exhibit appendix annex table
    tables figure figures fig. chapter part page pages p. pp. version no. item step phase §"""
)
_MONTH = "|".join(MONTHS)
_DAY = r"(?:[12]\d|3[01]|0?[1-9])"
DATE = re.compile(
    rf"\b(?:(?P<day>{_DAY})(?:st|nd|rd|th)?\s+(?:(?:day\s+)?of\s+)?(?P<month>{_MONTH})"
    rf"|(?P<month2>{_MONTH})\s+(?P<day2>{_DAY})(?:st|nd|rd|th)?)\b(?:,?\s+(?P<year>\d{{4}})\b)?"
)


class Quantity(Record, frozen=True):
    span: Span  # the number with its currency symbol or unit
    number_span: Span
    value: float
    unit: str  # a currency symbol, "%", the singular of the following word, or ""
    is_spelled_out: bool

    @property
    def is_money(self) -> bool:
        return self.unit in CURRENCY_SYMBOLS.values()

    def is_count(self, document: ParsedDocument) -> bool:
        """Return whether a plural noun follows the number: true for "four sons", false for "Python 3 support"."""
        is_plural = document.lowercase_text[self.span.end - 1] == "s" or self.unit in _IRREGULAR_PLURALS
        return is_plural and self.unit not in TIME_UNITS | {"time", ""}


def _parse_number_words(words: list[str]) -> int | None:
    """Return the value of `words`, or None if they are not a single number, as in "two and three"."""
    if len(words) == 3 and words[1] == "and" and words[0] in _ONES_WORDS and words[2] in TENS_WORDS:
        words = words[::-2]  # "five and twenty"
    total = subtotal = 0
    for index, word in enumerate(words):
        if word == "and":
            if words[index - 1] not in SCALE_WORD_VALUES:
                return None
        elif word == "hundred":
            subtotal *= 100
        elif word in SCALE_WORD_VALUES:
            total, subtotal = total + subtotal * SCALE_WORD_VALUES[word], 0
        elif subtotal % 100 == 0 or (subtotal % 10 == 0 and subtotal % 100 >= 20 and NUMBER_WORD_VALUES[word] < 10):
            subtotal += NUMBER_WORD_VALUES[word]
        else:
            return None
    return total + subtotal


@lru_cache(maxsize=1)
def find_quantities(document: ParsedDocument) -> list[Quantity]:
    """Return every count and measurement in `document`, excluding clause numbers, labels and parts of dates."""
    text = document.lowercase_text
    matches = list(_NUMBER.finditer(text))
    if not matches:
        return []
    date_offsets = {offset for date in DATE.finditer(document.masked_text) for offset in range(*date.span())}
    quantities = []
    for match in matches:
        start, end = match.span()
        if match["digits"]:
            unscaled_value = float(match["digits"].replace(",", "") + (match["decimals"] or ""))
            value: float | None = unscaled_value * SCALE_WORD_VALUES.get(match["scale"], 1)
        else:
            value = _parse_number_words(re.findall("[a-z]+", match[0]))
        paragraph = document.get_paragraph(start)
        is_list_marker = paragraph.start >= start - 1 and (match["decimals"] or text[end : end + 1] in ".)")
        is_label = document.get_text_before(start, 12).rpartition(" ")[2] in _LABEL_WORDS
        if not value or start in date_offsets or is_list_marker or is_label:
            continue
        unit = ""
        if symbol := _CURRENCY_SYMBOL.search(text, max(0, start - 2), start):
            start, unit = symbol.start(), symbol[1]
        elif (unit_match := _UNIT.match(text, end, paragraph.end)) and unit_match["word"] not in FUNCTION_WORDS - {"s"}:
            word = unit_match["word"] or "%"
            unit, end = word.removesuffix("s") if len(word) > 3 else word, unit_match.end()
        quantities.append(Quantity(Span(start, end), get_span(match), value, unit, not match["digits"]))
    return quantities


def count_significant_digits(document: ParsedDocument, quantity: Quantity) -> int:
    """Return the number of significant digits. With more digits, two equal values are less likely a coincidence."""
    number_text = f"{quantity.value:.0f}" if quantity.is_spelled_out else document.get_text(quantity.number_span)
    digits = re.sub(r"\D", "", number_text)
    return len(digits.lstrip("0") if "." in number_text else digits.strip("0"))


def perturb_quantity(document: ParsedDocument, quantity: Quantity, rng: Random) -> tuple[Span, str] | None:
    """Return `(span, replacement)` that changes one digit or number word: a clearly different value, same format.

    Return None if a change could be ungrammatical ("2 day") or impossible ("200% owned").
    """
    if quantity.value == 1 or (quantity.unit == "%" and quantity.value >= 100):
        return None
    start, end = quantity.number_span
    number_text = document.text[start:end]
    if quantity.is_spelled_out:
        word = re.split(r"[\s,-]", number_text)[0]
        group = next(group for group in (_ONES_WORDS, _TEENS_WORDS, TENS_WORDS) if word.lower() in group)
        word_index = group.index(word.lower())
        # Adjacent values such as "five" and "six" could be read as rounding.
        min_distance = 1 if group is TENS_WORDS else 2
        candidates = [
            candidate
            for index, candidate in enumerate(group)
            if min_distance <= abs(index - word_index) <= 3 and candidate != "one"
        ]
        return Span(start, start + len(word)), match_case(word, rng.choice(candidates))
    numeral = re.match(r"[\d,.]+", number_text)
    assert numeral  # a quantity that is not spelled out starts with a digit
    digit_indices = [index for index, character in enumerate(numeral[0]) if character.isdigit()]
    significant_indices = list(dropwhile(lambda index: number_text[index] == "0", digit_indices))
    digit_index = significant_indices[1 if count_significant_digits(document, quantity) > 2 else 0]
    old_digit = int(number_text[digit_index])
    min_digit = 0 if digit_index != significant_indices[0] else 2 if len(significant_indices) == 1 else 1
    new_digit = rng.choice([digit for digit in range(min_digit, 10) if 2 <= abs(digit - old_digit) <= 3])
    return Span(start, start + numeral.end()), f"{number_text[:digit_index]}{new_digit}{numeral[0][digit_index + 1 :]}"


def render_replacement(document: ParsedDocument, context: Span, span: Span, replacement: str) -> str:
    """Return the text of `context` with `replacement` written over `span` and whitespace collapsed."""
    text = document.masked_text
    return " ".join(f"{text[context.start : span.start]}{replacement}{text[span.end : context.end]}".split())
