"""Plain-text forms of meaningful typography, so that 10⁶ is not converted to 106."""

import re

_BASELINE_CHARACTERS = "0123456789+-−–=()"
_SUPERSCRIPTS = str.maketrans(_BASELINE_CHARACTERS, "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁻⁼⁽⁾")
_SUBSCRIPTS = str.maketrans(_BASELINE_CHARACTERS, "₀₁₂₃₄₅₆₇₈₉₊₋₋₋₌₍₎")
# Ordinal and abbreviation suffixes, symbols such as ®, and bracketed notes mean the same on the baseline.
_DECORATIVE = re.compile(r"st|nd|rd|th|er|re|ème|me|lle|TM|\W+|\[.*\]")
_ROMAN_VALUES = {"m": 1000, "cm": 900, "d": 500, "cd": 400, "c": 100, "xc": 90, "l": 50, "xl": 40, "x": 10, "ix": 9,
          "v": 5, "iv": 4, "i": 1}  # fmt: skip


def to_roman(number: int) -> str:
    """Return `number` as a lowercase Roman numeral, or in decimal if it is outside 1 to 3999."""
    if not 0 < number < 4000:
        return str(number)
    text = ""
    for letters, value in _ROMAN_VALUES.items():
        text, number = text + letters * (number // value), number % value
    return text


def wrap_in_marker(text: str, marker: str) -> str:
    """Wrap `text` in `marker`, such as "*" for italics, leaving its surrounding whitespace outside."""
    return text.replace(stripped, f"{marker}{stripped}{marker}", 1) if (stripped := text.strip()) else text


def to_superscript(text: str) -> str:
    return _convert_script(text, _SUPERSCRIPTS, "^")


def to_subscript(text: str) -> str:
    return _convert_script(text, _SUBSCRIPTS, "_")


def _convert_script(text: str, translation: dict[int, int], prefix: str) -> str:
    """Convert `text` with the `translation` table if that covers it, otherwise mark it with `prefix`."""
    stripped = text.strip()
    if set(stripped) <= set(_BASELINE_CHARACTERS):
        return text.translate(translation)
    if _DECORATIVE.fullmatch(stripped):
        return text
    return text.replace(stripped, prefix + (stripped if len(stripped) == 1 else f"({stripped})"), 1)


def format_operand(text: str) -> str:
    """Parenthesize `text`, unless it is a single number or character or is already parenthesized."""
    return text if re.fullmatch(r"[\d.]*|.|\([^()]*\)", text) else f"({text})"


def format_fraction(numerator: str, denominator: str) -> str:
    """Return the fraction in parentheses, so that 1 followed by 1/2 does not read as 11/2."""
    return f"({format_operand(numerator)}/{format_operand(denominator)})"


def format_root(radicand: str, degree: str = "") -> str:
    return f"{to_superscript(degree)}√({radicand})"
