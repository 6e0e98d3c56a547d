"""Typographic normalization of text, with a mapping back to the original offsets."""

import re
import unicodedata
from bisect import bisect_right
from itertools import accumulate

from flawbench.core.records import Span
from flawbench.scoring.math_notation import DECIMAL_POINT_PLACEHOLDER, remove_markup, spell_symbol

_BLOCK_SIZE = 32
_DASHES = "-‐‑‒–—―−"
_IGNORED_IN_CODE = "\"'`´‘’‚‛“”„‟«»‹›「」『』′″\\#,;.。、"
_IGNORED_IN_PROSE = _IGNORED_IN_CODE + _DASHES + "*_~|:!?()[]{}$^&"
# Punctuation that is significant in a number or a formula is replaced by a private-use character, which is kept.
_PLACEHOLDERS = {".": DECIMAL_POINT_PLACEHOLDER, "!": "\ue002", **dict.fromkeys(_DASHES, "\ue003")}
_SIGNIFICANT_PUNCTUATION = re.compile(rf"[{_DASHES[1:]}.!-](?:(?<=\d\.)(?=\d)|(?<=!)(?==)|(?<![.!])(?= ?\d))")
_DECIMAL_POINT = re.compile(r"\.(?<=\d\.)(?=\d)")
_MARKDOWN_PREFIX = re.compile(r"\n[ \t]*(?:>[> ]*|[-*+] )")
_COMMENT_PREFIX = re.compile(r"\n[ \t]*//+")


class _TranslationTable(dict[int, str]):
    """A lazily populated table for `str.translate`."""

    def __init__(self, is_prose: bool) -> None:
        self.is_prose = is_prose
        self.ignored_characters = _IGNORED_IN_PROSE if is_prose else _IGNORED_IN_CODE

    def __missing__(self, code_point: int) -> str:
        decomposed = unicodedata.normalize("NFKD", chr(code_point)).casefold()
        if self.is_prose:
            decomposed = "".join(map(spell_symbol, decomposed))
        self[code_point] = "".join(
            "-" if character in _DASHES else character
            for character in decomposed
            if not (character in self.ignored_characters or character.isspace() or "\u0300" <= character <= "\u036f")
            and unicodedata.category(character) != "Cf"
        )
        return self[code_point]


_TABLES_BY_IS_PROSE = {is_prose: _TranslationTable(is_prose) for is_prose in (True, False)}


def _substitute_punctuation(text: str, is_prose: bool) -> str:
    """Replace context-dependent punctuation with spaces or placeholders, preserving the length of `text`."""
    if is_prose:
        text = remove_markup(text)
    text = (_MARKDOWN_PREFIX if is_prose else _COMMENT_PREFIX).sub(lambda match: " " * len(match[0]), "\n" + text)[1:]
    return (_SIGNIFICANT_PUNCTUATION if is_prose else _DECIMAL_POINT).sub(lambda match: _PLACEHOLDERS[match[0]], text)


def normalize_text(text: str, is_prose: bool) -> str:
    """Remove case, accents, whitespace, quotation marks and markup from `text`. Digits and operators are kept."""
    return _substitute_punctuation(text, is_prose).translate(_TABLES_BY_IS_PROSE[is_prose])


class NormalizedText:
    """A normalized text. Offsets are stored per block, not per character, to keep long texts cheap."""

    def __init__(self, text: str, is_prose: bool) -> None:
        self._substituted_text, self._table = _substitute_punctuation(text, is_prose), _TABLES_BY_IS_PROSE[is_prose]
        blocks = [
            self._substituted_text[start : start + _BLOCK_SIZE].translate(self._table)
            for start in range(0, len(text), _BLOCK_SIZE)
        ]
        self.text = "".join(blocks)
        self._block_starts = list(accumulate(map(len, blocks), initial=0))
        self._character_ends_by_block: dict[int, list[int]] = {}  # normalized end offsets

    def get_original_span(self, start: int, end: int) -> Span:
        """Map the normalized range from `start` to `end` to a span in the original text."""
        return Span(self._get_original_offset(start), self._get_original_offset(end - 1) + 1)

    def _get_original_offset(self, index: int) -> int:
        block = bisect_right(self._block_starts, index) - 1
        if block not in self._character_ends_by_block:
            characters = self._substituted_text[block * _BLOCK_SIZE : (block + 1) * _BLOCK_SIZE]
            self._character_ends_by_block[block] = list(
                accumulate(map(len, map(self._table.__getitem__, map(ord, characters))))
            )
        return block * _BLOCK_SIZE + bisect_right(
            self._character_ends_by_block[block], index - self._block_starts[block]
        )
