"""Tokenization into words, lines or characters, for comparing two versions of a text."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from functools import lru_cache
from typing import NamedTuple

from flawbench.core.records import Span

# Chinese and Japanese have no spaces, so each of their characters is a word.
WORD_PATTERN = re.compile(r"[^\W\u3040-\u9fff][^\W\u3040-\u9fff]*(?:[\u0300-\u036f]+\w*)*|\S")
LINE_PATTERN = re.compile(r"^.*\S", re.MULTILINE)
CHARACTER_PATTERN = re.compile(r"(?s).")

_STRAIGHT_QUOTES = str.maketrans("‘’“”", "''\"\"")


class TokenizedText(NamedTuple):
    encoded: str  # one character per token, so that string search and diffs operate on tokens
    spans: list[Span]  # each token's offsets in the original text

    def get_token_range(self, span: Span) -> Span:
        """Return the index range of the tokens that overlap the character range `span`."""
        start = bisect_right(self.spans, span.start, key=lambda token: token.end)
        return Span(start, max(start, bisect_left(self.spans, span.end, key=lambda token: token.start)))


class Tokenizer:
    """Splits texts by `pattern`. Encodings are comparable only if they come from the same instance."""

    def __init__(self, pattern: re.Pattern[str]) -> None:
        self._pattern = pattern
        self._token_codes: dict[str, str] = {}

    def tokenize(self, text: str) -> TokenizedText:
        tokens, spans = _split_tokens(self._pattern, text)
        for token in dict.fromkeys(tokens):
            self._token_codes.setdefault(token, chr(len(self._token_codes)))
        return TokenizedText("".join(map(self._token_codes.__getitem__, tokens)), spans)


@lru_cache(maxsize=16)
def _split_tokens(pattern: re.Pattern[str], text: str) -> tuple[list[str], list[Span]]:
    matches = list(pattern.finditer(text.translate(_STRAIGHT_QUOTES) if pattern is WORD_PATTERN else text))
    return [unicodedata.normalize("NFC", match[0]) for match in matches], [Span(*match.span()) for match in matches]
