"""Detect the names of the characters in a story."""

import re
from collections import Counter, defaultdict
from typing import Literal

from flawbench.planting.operators.prose.name_lists import FEMALE_NAMES, MALE_NAMES
from flawbench.planting.operators.prose.parsed import FUNCTION_WORDS, ParsedDocument, make_word_set

type NameType = Literal["female", "male", "surname"]

WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
MONTHS = (
    "January", "February", "March", "April", "May", "June",
    "July", "August", "September", "October", "November", "December",
)  # fmt: skip
CAPITALISED_WORD = r"[A-ZÀ-Þ][^\W\d_]+"

_FEMALE_TITLES = make_word_set("Mrs Ms Miss Misses Lady Dame Madam Madame Mme Mlle Aunt Auntie Sister Queen Princess")
_MALE_TITLES = make_word_set("Mr Sir Lord Master Monsieur Uncle Father Brother King Prince")
_GIVEN_NAME_TITLES = make_word_set("Sir Dame Aunt Auntie Uncle Sister Brother King Queen Prince Princess")
TITLES = (_FEMALE_TITLES | _MALE_TITLES) | make_word_set(
    """Dr Doctor Prof Professor Captain Capt Colonel Col Major General Admiral Lieutenant Sergeant Inspector
    Detective Constable Officer Judge Reverend Rev Squire Widow Nurse Agent Count Countess Commander Messrs"""
)
_LOCATION_WORDS = make_word_set(
    """Street Road Lane Square Park Hall House Abbey Farm Hill Grove Court Church Place Bridge River Island Bay
    Avenue Cottage Castle Inn Mill School College Hospital Station Company Day Eve"""
)
_NON_NAME_WORDS = TITLES | _LOCATION_WORDS | {*WEEKDAYS, *MONTHS} | make_word_set(
    """God Heaven Christ Jesus Christmas Mother Mama Mamma Papa Mum Mom Dad Daddy Mummy Grandma Grandpa Granny
    Nobody Somebody Someone Everyone Everybody Nothing Something Everything People English French St Saint Old
    Young Little Poor Dear Oh Ah Yes Chapter Esq Mayor President Chancellor Chairman Speaker Justice Patroness"""
)  # fmt: skip
_HUMAN_VERBS = make_word_set(
    """said says asked asks replied cried answered whispered shouted muttered murmured exclaimed laughed smiled
    nodded shrugged sighed frowned grinned thought wondered knew felt looked glanced stared told watched
    replies answers whispers shouts laughs smiles nods shrugs sighs frowns grins thinks knows glances stares"""
)
_NON_SUBJECT_MARKERS = make_word_set("the of in at to from near for into on and")
_KNOWN_NAME_TYPES: dict[str, NameType] = {**dict.fromkeys(FEMALE_NAMES, "female"), **dict.fromkeys(MALE_NAMES, "male")}
_CAPITALISED_SEQUENCE = re.compile(
    rf"{CAPITALISED_WORD}(?:(?:(?:(?<=Mr)|(?<=Mrs)|(?<=Ms)|(?<=Dr)|(?<=St)|(?<=Prof)|(?<=Rev))\.)?"
    rf"(?:[ ~\xa0]| ?\n ?|(?<=Mrs\.)|(?<=Mr\.)){CAPITALISED_WORD}){{0,4}}"
)
_VERB_WITH_POSSESSIVE = re.compile(
    r"\s+(?:had\s+)?(?:[a-z]+ed|took|put|shook|held|drew|bit|kept)\s+(?:(?:off|up|down|out|on)\s+)?(?:his|her)\s"
)  # "took off his"
_NAME = re.compile(CAPITALISED_WORD)
_PRONOUN = re.compile(r"\b(?:(she|her|herself)|he|his|him|himself)\b", re.IGNORECASE)


def _get_most_common_type(votes: Counter[NameType]) -> NameType:
    return votes.most_common(1)[0][0] if votes else "surname"


def detect_characters(document: ParsedDocument) -> dict[str, NameType]:
    """Return each word that names a person, with its type, based on titles, human-subject verbs and known names."""
    text, word_counts = document.masked_text, document.word_counts
    title_votes: defaultdict[str, Counter[NameType]] = defaultdict(Counter)
    pronoun_votes: defaultdict[str, Counter[NameType]] = defaultdict(Counter)
    person_scores: Counter[str] = Counter()
    full_names: dict[tuple[str, str], None] = {}  # an ordered set

    def is_name_candidate(word: str) -> bool:
        lowercase_word = word.lower()
        is_common_word = word not in _KNOWN_NAME_TYPES and (
            lowercase_word in FUNCTION_WORDS or word_counts[lowercase_word] > word_counts[word]
        )
        return not (is_common_word or word in _NON_NAME_WORDS or word.isupper())

    for sequence in _CAPITALISED_SEQUENCE.finditer(text):
        words = _NAME.findall(sequence[0])
        names = [word for word in words if is_name_candidate(word)]
        if not names or words[-1] in _LOCATION_WORDS or "St" in words:
            continue
        name = names[0]
        index = words.index(name)
        title = words[index - 1] if index and words[index - 1] in TITLES else ""
        if len(names) > 1 and words[index + 1] == names[1]:
            full_names[name, names[1]] = None
        if title:
            if len(names) == 1 and title not in _GIVEN_NAME_TITLES:
                title_votes[name]["surname"] += 1
            elif title in _FEMALE_TITLES | _MALE_TITLES:
                title_votes[name]["female" if title in _FEMALE_TITLES else "male"] += 1
            else:
                person_scores[name] += 2
        elif name not in _KNOWN_NAME_TYPES:
            start, end = sequence.span()
            words_before, words_after = text[max(0, start - 16) : start].split(), text[end : end + 16].split()
            is_dialogue_tag = (
                len(words_before) > 1 and words_before[-1] in _HUMAN_VERBS and words_before[-2][-1] in "\"”’'"
            )
            precedes_verb = (
                words_after and words_after[0].rstrip(".,") in _HUMAN_VERBS
            ) or _VERB_WITH_POSSESSIVE.match(text, end)
            if is_dialogue_tag or (precedes_verb and _NON_SUBJECT_MARKERS.isdisjoint(words_before[-1:])):
                person_scores[name] += 1 if word_counts[name.lower()] else 2
            if pronoun := _PRONOUN.search(text, end, end + 100):
                pronoun_votes[name]["female" if pronoun[1] else "male"] += 1
        else:
            person_scores[name] += 2

    characters: dict[str, NameType] = {}
    for name in [*title_votes, *(name for name, score in person_scores.items() if score > 1)]:
        inferred_type = _get_most_common_type(title_votes[name] or pronoun_votes[name])
        # "Mrs. John Knightley" and "Miss Emma" must not override the type of a known name.
        is_mostly_surname = title_votes[name]["surname"] * 2 > person_scores[name] and name not in FEMALE_NAMES
        characters[name] = inferred_type if is_mostly_surname else _KNOWN_NAME_TYPES.get(name, inferred_type)
    for given_name, surname in full_names:
        if characters.get(given_name, "surname") != "surname" and surname not in _KNOWN_NAME_TYPES:
            characters[surname] = "surname"
    for given_name, surname in full_names:
        if (
            given_name not in characters
            and characters.get(surname) == "surname"
            and not word_counts[given_name.lower()]
        ):
            characters[given_name] = _get_most_common_type(pronoun_votes[given_name])
    return characters
