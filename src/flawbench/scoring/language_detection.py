"""Detects text that is not English, the only language whose denials, praise and defect names the scorer knows."""

import re
from functools import lru_cache

from flawbench.scoring import vocabulary

_ENGLISH_WORDS = frozenset([*vocabulary.ENGLISH_FUNCTION_WORDS.split(), "not", "never", "cannot", "without"])
_OTHER_WORDS = frozenset([*vocabulary.OTHER_FUNCTION_WORDS.split(), *vocabulary.OTHER_NEGATIONS.split()])
# An English explanation may quote text in any language.
_QUOTATION = re.compile(r"`[^`]*`|\"[^\"]*\"|“[^”]*”|«[^»]*»|\$[^$]*\$|(?<!\w)['‘][^'’]*['’](?!\w)")
_WORD = re.compile(r"[^\W\d_]{2,}")
_MAX_SAMPLE_LENGTH = 600
_MIN_WORDS_WITHOUT_ENGLISH = 12  # terse English can omit every function word, but rarely for this long
_LONG_RUN_LENGTH = 4  # characters per word, for a script without spaces


@lru_cache(maxsize=1500)
def is_other_language(text: str) -> bool:
    """Return whether `text`, without its quotations, is written in a language other than English."""
    words = _WORD.findall(_QUOTATION.sub(" ", text[:_MAX_SAMPLE_LENGTH]).lower())
    english_count = sum(word in _ENGLISH_WORDS for word in words)
    other_count = sum(
        word in _OTHER_WORDS if word.isascii() else max(len(word) // _LONG_RUN_LENGTH, 1) for word in words
    )
    if english_count:
        return other_count > 2 * english_count
    return other_count >= max(len(words) / 6, 1) or len(words) >= _MIN_WORDS_WITHOUT_ENGLISH
