"""Classifies a prose text by the frequency of marker words."""

import re
from collections import Counter
from typing import Literal

type Genre = Literal["fiction", "contract", "report", "not English"]

WORD = re.compile(r"[^\W\d_]+")

# Frequent in English, and not frequent in any other language.
_ENGLISH_MARKERS = "the and that this with which from it she his him you they are were been shall would"
_FICTION_MARKERS = "he she him his her i me my said"
_CONTRACT_MARKERS = """shall agreement party parties clause hereby herein license licence licensor licensee tenant
    landlord lease employer employee liability liable terminate termination pursuant supplier buyer seller terms"""
_SAMPLE_LENGTH = 60_000  # characters


def classify_word_counts(counts: Counter[str]) -> Genre:
    """Return the genre of a text, given the `counts` of its lowercase words."""
    english_count, fiction_count, contract_count = (
        sum(counts[word] for word in words.split()) for words in (_ENGLISH_MARKERS, _FICTION_MARKERS, _CONTRACT_MARKERS)
    )
    word_count = counts.total()
    # Compare with letters instead of words, because some scripts do not separate words with spaces.
    letter_count = sum(len(word) * count for word, count in counts.items())
    if letter_count > 100 and english_count * 130 < letter_count:
        return "not English"
    if contract_count >= 0.01 * word_count and 2 * contract_count > fiction_count:
        return "contract"
    return "fiction" if fiction_count >= 0.02 * word_count else "report"


def detect_genre(text: str) -> Genre:
    """Return the genre of `text`, judged by its middle part, which is neither front nor back matter."""
    start = max(0, (len(text) - _SAMPLE_LENGTH) // 2)
    return classify_word_counts(Counter(WORD.findall(text[start : start + _SAMPLE_LENGTH].lower())))
