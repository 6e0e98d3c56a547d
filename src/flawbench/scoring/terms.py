"""Converts text to terms: stems words, splits identifiers, and normalizes numbers, spellings and defect names."""

import re
import unicodedata
from collections.abc import Set
from functools import lru_cache
from itertools import chain, pairwise
from typing import NamedTuple

import Stemmer

from flawbench.core.number_words import NUMBER_WORD_VALUES, SCALE_WORD_VALUES
from flawbench.scoring import vocabulary

NEGATION_TERM = "not"
_COMMON_WORD_WEIGHT = 0.4
# An identifier indicates the location more than the problem, and its parts must not count as full words.
_IDENTIFIER_WEIGHT = 0.7
_IDENTIFIER_PART_WEIGHT = 0.25

_UNSPACED_SCRIPTS = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_TOKEN = re.compile(
    rf"[^\W\d{_UNSPACED_SCRIPTS}][^\W{_UNSPACED_SCRIPTS}]*|\d+(?:[.,_]\d+)*|[{_UNSPACED_SCRIPTS}]+"
    r"|[<>!=]=+|&&|\|\||(?<=\w)\+(?=\w)|(?<![^\s`'\"(])[<>+*/](?![^\s`'\",.;)])|[`'\"‘“](?:and|or|not|is|in)[`'\"’”]"
)
_CONTRACTION = re.compile(r"\b(?:ca|wo|(\w+?))n['’]t\b", re.I)
_IDENTIFIER_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_SPELLING_RULES = [(re.compile(pattern), american) for pattern, american in vocabulary.SPELLING_RULES]
_FUNCTION_WORDS = frozenset(vocabulary.FUNCTION_WORDS.split())
_NEGATIONS = frozenset(vocabulary.NEGATIONS.split())
_ENGLISH_STEMMER = Stemmer.Stemmer("english", 0)
_RUSSIAN_STEMMER = Stemmer.Stemmer("russian", 0)


class Word(NamedTuple):
    term: str
    surface_form: str  # the word as it appears in the text
    weight: float = 1.0  # 0 for a function word
    parts: tuple[str, ...] = ()  # the terms of an identifier's parts


class Terms(NamedTuple):
    """The terms of a text, excluding function words."""

    words: list[Word]
    sequence: list[str]  # the term of each word
    weights: dict[str, float]

    @property
    def bigrams(self) -> set[tuple[str, str]]:
        return set(pairwise(self.sequence))

    @property
    def trigrams(self) -> set[tuple[str, str, str]]:
        return set(zip(self.sequence, self.sequence[1:], self.sequence[2:], strict=False))

    @property
    def surface_forms(self) -> set[str]:
        return {word.surface_form for word in self.words}

    def get_surface_forms(self, terms: Set[str]) -> dict[str, str]:
        """Return the word of the text that contains each of `terms`."""
        return {term: word.surface_form for word in self.words for term in (*word.parts, word.term) if term in terms}


@lru_cache(maxsize=1500)  # an explanation and its quote are scored against each flaw of their item
def extract_terms(text: str) -> Terms:
    words = _tokenize_text(text)
    sequence = [word.term for word in words]
    if not _PHRASE_START_TERMS.isdisjoint(sequence):
        words = _merge_phrases(words, sequence)
    words = [word for word in words if word.weight]
    weights = {part: _IDENTIFIER_PART_WEIGHT for word in words if word.parts for part in word.parts}
    for word in words:
        weights[word.term] = word.weight
    return Terms(words, [word.term for word in words], weights)


def stem_words(words: str) -> frozenset[str]:
    """Return the stems of the whitespace-separated `words`. A hyphenated phrase contributes its last word."""
    return frozenset(_stem_word(word.rpartition("-")[2]) for word in words.split())


def _stem_word(word: str) -> str:
    stem = _compute_stem(word)
    return _CANONICAL_STEMS.get(stem, stem)


def _compute_stem(word: str) -> str:
    if "Ѐ" <= word[:1] <= "ӿ":
        return str(_RUSSIAN_STEMMER.stemWord(word.casefold()))
    if not word.isascii():
        word = "".join(
            character for character in unicodedata.normalize("NFKD", word) if not "\u0300" <= character <= "\u036f"
        )
    word = word.casefold()
    for pattern, american in _SPELLING_RULES:
        word = pattern.sub(american, word)
    return str(_ENGLISH_STEMMER.stemWord(word)).replace("iz", "is")


_CANONICAL_STEMS = {
    _compute_stem(word): _compute_stem(group.split()[0])
    for group in vocabulary.SYNONYMS.splitlines()
    for word in group.split()
}
_COMMON_TERMS = stem_words(vocabulary.COMMON_WORDS)


def _tokenize_text(text: str) -> list[Word]:
    return list(chain.from_iterable(map(_tokenize_chunk, text.split())))


@lru_cache(maxsize=100_000)
def _tokenize_chunk(chunk: str) -> tuple[Word, ...]:
    """Tokenize a whitespace-delimited `chunk`. Most chunks repeat, so the cache avoids most regex work."""
    tokens = _TOKEN.findall(_CONTRACTION.sub(r"\1 not", chunk))
    return tuple(word for token in tokens for word in _normalize_token(token))


@lru_cache(maxsize=100_000)
def _normalize_token(token: str) -> tuple[Word, ...]:
    lowercase_token = token.lower()
    if lowercase_token in _FUNCTION_WORDS:
        return (Word(lowercase_token, token, 0),)
    if lowercase_token in _NEGATIONS:
        return (Word(NEGATION_TERM, token, _COMMON_WORD_WEIGHT),)
    if lowercase_token in NUMBER_WORD_VALUES or token[0].isdigit():
        digits = str(NUMBER_WORD_VALUES.get(lowercase_token, token)).replace(",", "").replace("_", "")
        digits = re.sub(r"\.0+$", "", digits)
        return (Word(digits, token, _COMMON_WORD_WEIGHT if digits == "1" else 1),)
    if token[0] in "`'\"‘“":  # a quoted function word is the subject of the finding
        return (Word(f"`{token[1:-1]}`", token),)
    if not token.isascii() and re.match(f"[{_UNSPACED_SCRIPTS}]", token):
        # Scripts without spaces are tokenized into character bigrams.
        return tuple(Word(pair, pair) for pair in [first + second for first, second in pairwise(token)] or [token])
    parts = _IDENTIFIER_PART.findall(token) if token.isascii() else []
    if len(parts) > 1:
        part_terms = (word.term for part in parts for word in _normalize_token(part) if word.weight)
        return (Word(_stem_word("".join(parts)), token, _IDENTIFIER_WEIGHT, tuple(part_terms)),)
    term = _stem_word(token.strip("_") or token)
    return (Word(term, token, _COMMON_WORD_WEIGHT if term in _COMMON_TERMS else 1),)


def _index_defect_phrases() -> dict[str, list[tuple[list[str], str]]]:
    """Return (phrase, family term) pairs by the phrase's first term, longest first within each family."""
    phrases: dict[str, list[tuple[list[str], str]]] = {}
    for family, members in (vocabulary.DEFECT_FAMILIES | vocabulary.EDITORIAL_FAMILIES).items():
        for member in sorted(members.split(), key=len, reverse=True):
            phrase = [word.term for word in _tokenize_text(member)]
            phrases.setdefault(phrase[0], []).append((phrase, f"~{family}"))
    return phrases


_DEFECT_PHRASES = _index_defect_phrases()
FAMILY_TERMS = frozenset(f"~{family}" for family in vocabulary.DEFECT_FAMILIES)
EDITORIAL_TERMS = frozenset(f"~{family}" for family in vocabulary.EDITORIAL_FAMILIES)
VAGUE_TERMS = _COMMON_TERMS | {NEGATION_TERM, "1"} | {f"~{family}" for family in vocabulary.VAGUE_FAMILIES}


# The terms that can start a defect name or a multi-word number.
_PHRASE_START_TERMS = frozenset(_DEFECT_PHRASES).union(map(str, range(1000)))


def _merge_phrases(words: list[Word], sequence: list[str]) -> list[Word]:
    """Replace each defect name and multi-word number in `words` with one word. `sequence` holds the words' terms."""
    merged_words: list[Word] = []
    consumed_count = 0
    for index in [index for index, term in enumerate(sequence) if term in _PHRASE_START_TERMS]:
        if index < consumed_count:
            continue
        term, length = sequence[index], 1
        if term not in _DEFECT_PHRASES:
            term, length = _parse_number(words[index : index + 8])
        for phrase, family in _DEFECT_PHRASES.get(term, ()):
            if sequence[index : index + len(phrase)] == phrase:
                term, length = family, len(phrase)
                break
        if term != sequence[index]:
            surface_form = " ".join(word.surface_form for word in words[index : index + length])
            # An editorial phrase keeps its words, which are often the key's only wording of the defect.
            end = index + length if term in EDITORIAL_TERMS else index
            merged_words += *words[consumed_count:end], Word(term, surface_form, 1, words[index].parts)
            consumed_count = index + length
    return merged_words + words[consumed_count:]


def _parse_number(words: list[Word]) -> tuple[str, int]:
    """Return the digits and the word count of the number that starts `words`, such as "five hundred thousand"."""
    total, group, length = 0, int(words[0].term), 1
    is_spelled_out = words[0].surface_form.isalpha()
    for word_count, word in enumerate(words[1:], 2):
        name = word.surface_form.lower()
        # The exclusive upper bound of a value that can follow: 100 after "two hundred", 10 after "thirty".
        limit = 100 if group % 100 == 0 and (total or group) else 10 if group % 10 == 0 and group % 100 > 10 else 0
        if name == "hundred":
            group *= 100
        elif name in SCALE_WORD_VALUES:
            total, group = total + group * SCALE_WORD_VALUES[name], 0
        elif is_spelled_out and NUMBER_WORD_VALUES.get(name, limit) < limit:
            group += NUMBER_WORD_VALUES[name]
        elif name == "and" and limit == 100:
            continue
        else:
            break
        length = word_count
    return str(total + group) if length > 1 else words[0].term, length
