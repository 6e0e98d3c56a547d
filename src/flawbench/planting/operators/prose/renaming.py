"""Rename the characters of a published work, so that a reviewer cannot identify the work by their names."""

import re
from collections.abc import Mapping, Sequence
from random import Random

from flawbench.core.errors import BenchError
from flawbench.core.records import Document
from flawbench.planting.operators.prose.base import shuffle_copy
from flawbench.planting.operators.prose.character_detection import TITLES, NameType, detect_characters
from flawbench.planting.operators.prose.layout import has_initial_vowel_sound
from flawbench.planting.operators.prose.name_lists import FEMALE_NAMES, MALE_NAMES, SURNAME_PREFIXES, SURNAME_SUFFIXES
from flawbench.planting.operators.prose.parsed import WORD, ParsedDocument

# Matches after a sentence-initial verb that is spelled like a name: "Will you", "Mark my words".
_WORD_AFTER_VERB = re.compile(r"\s+(?:I|you|he|she|it|we|they|me|my|your|the|this|that|there|an?)\b")
_SENTENCE_START = re.compile(r"(?:\A|[.!?“\"‘—]|--|\n\n)\s*\Z")
_INITIAL = re.compile(r"(?<![\w.])(?:([A-Z])\.|([B-HJ-Z])\b)")  # "Mr. E.", "the T's", "a capital B"
_DIMINUTIVE_SUFFIX = re.compile(r"(?:ie|y|kins?)\Z")
_MIN_NICKNAME_STEM = 3
_SIBILANT_SUFFIXES = ("s", "x", "z", "ch", "sh")
_MAX_NAME_CANDIDATES = 40  # replacement names compared for each character


def swap_names(texts: Sequence[str], user_names: Mapping[str, str], rng: Random) -> list[str]:
    """Return `texts`, the parts of one work, with each character renamed consistently.

    `user_names` maps old names to new names and takes precedence over generated names.
    """
    document = ParsedDocument(Document("", "\n\n".join(texts)))
    word_counts = document.word_counts
    name_map = _expand_user_names(user_names)
    # A contract has no characters, and its capitalised terms would be misdetected as names.
    if document.genre == "fiction":
        name_map |= _generate_name_map(document, name_map, rng)
    replacements = {
        _pluralize_name(old_name): _pluralize_name(new_name)
        for old_name, new_name in name_map.items()
        if _pluralize_name(old_name).lower() not in word_counts
    }
    replacements |= name_map
    replacements = {old_name.upper(): new_name.upper() for old_name, new_name in replacements.items()} | replacements
    phrases = sorted((name for name in replacements if not WORD.fullmatch(name)), key=len, reverse=True)
    phrase_patterns = [r"\s+".join(map(re.escape, phrase.split())) + r"(?![^\W\d_])" for phrase in phrases]
    pattern = re.compile("|".join([*phrase_patterns, WORD.pattern]))

    def replace_name(match: re.Match[str]) -> str:
        new_name = replacements.get(" ".join(match[0].split()))
        if new_name is None or (word_counts[match[0].lower()] and _is_used_as_verb(match)):
            return match[0]
        return new_name

    return [pattern.sub(replace_name, text) for text in texts]


def _generate_name_map(document: ParsedDocument, user_names: Mapping[str, str], rng: Random) -> dict[str, str]:
    """Map each character that is not in `user_names` to an unused name of the same type."""
    characters = detect_characters(document)
    used_words = {*document.lowercase_word_counts, *WORD.findall(" ".join(user_names.values()).lower())}
    initials = set(map("".join, _INITIAL.findall(document.masked_text)))
    nicknamed = _find_nicknamed(document, characters)
    surnames = [
        prefix + suffix for prefix in SURNAME_PREFIXES for suffix in SURNAME_SUFFIXES if prefix[-1] != suffix[0]
    ]
    names_by_type: dict[NameType, Sequence[str]] = {"female": FEMALE_NAMES, "male": MALE_NAMES, "surname": surnames}
    pools = {
        name_type: shuffle_copy((name for name in names if name.lower() not in used_words), rng)
        for name_type, names in names_by_type.items()
    }
    name_map = {}
    for name in sorted(characters, key=lambda name: (-document.word_counts[name], name)):
        is_plural = any(
            _pluralize_name(singular) == name
            for singular in (name[:-1], name[:-2])
            if singular in characters or singular in user_names
        )
        # The gender of a rare given name is a guess, and a surname suits either.
        name_type = characters[name] if name in names_by_type[characters[name]] else "surname"
        pool = pools[name_type] or pools["surname"]
        # Keep an initial that the text uses by itself. Without such a name, the character is not renamed.
        candidates = [candidate for candidate in pool if name[0] not in initials or candidate[0] == name[0]]
        if name not in user_names and name not in nicknamed and not is_plural and candidates:
            candidates = candidates[:_MAX_NAME_CANDIDATES]
            name_map[name] = min(candidates, key=lambda candidate: _compute_replacement_cost(name, candidate))
            pool.remove(name_map[name])
    return name_map


def _find_nicknamed(document: ParsedDocument, characters: Mapping[str, NameType]) -> set[str]:
    """Return each character name that has a short form in the text, and those forms. A new name would not fit them."""
    names = set()
    for word in document.word_counts:
        stem = _DIMINUTIVE_SUFFIX.sub("", word)
        stem = stem[:-1] if stem != word and stem[-1:] == stem[-2:-1] else stem  # "Tommy"
        if word.istitle() and len(stem) >= _MIN_NICKNAME_STEM and not document.word_counts[word.lower()]:
            full_names = {name for name in characters if name.startswith(stem) and len(name) > len(word) + 1}
            names |= full_names and {word, *full_names}
    return names


def _expand_user_names(user_names: Mapping[str, str]) -> dict[str, str]:
    """Split the full names in `user_names` into words, so that a mapping for "Frank Churchill" also covers "Frank"."""
    word_map: dict[str, str] = {}
    full_name_map = {}
    for old_name, new_name in user_names.items():
        old_words, new_words = old_name.split(), new_name.split()
        if not (old_words and new_words):
            raise BenchError(
                f'Name mapping "{old_name}" = "{new_name}" has an empty name. Set both the old and the new name.'
            )
        if len(old_words) == len(new_words) > 1:
            word_map |= {
                old_word: new_word
                for old_word, new_word in zip(old_words, new_words, strict=True)
                if old_word.rstrip(".") not in TITLES
            }
        full_name_map[" ".join(old_words)] = " ".join(new_words)
    name_map = word_map | full_name_map
    # Drop full names that their words already cover: replacing word by word preserves a line break inside a name.
    return {
        old_name: new_name
        for old_name, new_name in name_map.items()
        if " " not in old_name or [name_map.get(word, word) for word in old_name.split()] != new_name.split()
    }


def _compute_replacement_cost(old_name: str, new_name: str) -> tuple[bool, bool, bool, int]:
    """Return a sort key that prefers the same article and possessive form, a different prefix and a similar length."""
    return (
        has_initial_vowel_sound(old_name) != has_initial_vowel_sound(new_name),
        old_name.endswith("s") != new_name.endswith("s"),
        old_name[:2] == new_name[:2],
        abs(len(old_name) - len(new_name)),
    )


def _pluralize_name(name: str) -> str:
    return name + ("es" if name.endswith(_SIBILANT_SUFFIXES) else "s")


def _is_used_as_verb(match: re.Match[str]) -> bool:
    text = match.string
    starts_sentence = _SENTENCE_START.search(text[max(0, match.start() - 6) : match.start()])
    follows_title = text.endswith(("Mr. ", "Mrs. ", "Dr. ", "Mr.\n", "Mrs.\n"), 0, match.start())
    return bool(starts_sentence and not follows_title and _WORD_AFTER_VERB.match(text, match.end()))
