"""Operators that make a character's name, title, kinship or attributes inconsistent."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from random import Random

from rapidfuzz.distance import Levenshtein

from flawbench.planting.operators.base import Proposal
from flawbench.planting.operators.prose.base import (
    FICTION_GENRES,
    MAX_CANDIDATES,
    define_operator,
    get_span,
    make_proposal,
    shuffle_copy,
)
from flawbench.planting.operators.prose.character_detection import CAPITALISED_WORD, TITLES, NameType, detect_characters
from flawbench.planting.operators.prose.layout import match_case
from flawbench.planting.operators.prose.name_lists import FEMALE_NAMES, MALE_NAMES
from flawbench.planting.operators.prose.parsed import ParsedDocument, make_word_set

# (pattern, replacement) pairs that imitate a misremembered name.
_SUFFIX_REPLACEMENTS = (
    ("ton$", "don"), ("ton$", "ley"), ("ley$", "ton"), ("son$", "ton"), ("house$", "ford"), ("ford$", "field"),
    ("field$", "ford"), ("well$", "wood"), ("wood$", "well"), ("er$", "ar"), ("ey$", "er"), ("et$", "ette"),
    ("ie$", "a"), ("in$", "on"), ("an$", "on"), ("on$", "an"),
    ("ard$", "art"), ("ert$", "ard"), ("ow$", "ell"), ("el$", "en"), ("en$", "el"), ("as$", "an"),
)  # fmt: skip
_VOWEL_REPLACEMENTS = {"a": "e", "e": "a", "i": "e", "o": "a", "u": "o"}
_INNER_VOWEL = re.compile(r"(?<=[^aeiouAEIOU])[aeiou](?=[^aeiou])")
_TITLED_NAME = re.compile(
    rf"(Mrs\.?|Miss|Captain|Colonel|Major|Sergeant|Inspector|Lieutenant)[ \n~]({CAPITALISED_WORD})"
)
TITLE_REPLACEMENTS = {
    "Miss": "Mrs", "Mrs": "Miss", "Captain": "Colonel", "Colonel": "Captain", "Major": "Captain",
    "Sergeant": "Corporal", "Inspector": "Sergeant", "Lieutenant": "Captain",
}  # fmt: skip
_KINSHIP_REPLACEMENTS = {
    "father": "uncle", "mother": "aunt", "uncle": "father", "aunt": "mother", "brother": "cousin",
    "sister": "cousin", "son": "nephew", "daughter": "niece", "nephew": "son", "niece": "daughter",
    "husband": "brother", "wife": "sister", "grandfather": "uncle", "grandmother": "aunt",
}  # fmt: skip
_KINSHIP_PHRASE = re.compile(rf"\b(his|her|my|your|our|their|[a-z]+['’]s)\s+({'|'.join(_KINSHIP_REPLACEMENTS)})\b(?!-)")
_HUES = ("green", "blue", "red", "yellow")
_NEUTRAL_COLOURS = ("black", "white", "brown")
_MATERIAL_GROUPS = (("brass", "iron", "silver", "copper"), ("oak", "pine", "walnut"), ("silk", "wool", "cotton"))
_OTHER_COLOURS = make_word_set("grey gray hazel blond blonde auburn pink purple scarlet crimson navy")
_ATTRIBUTE_ALTERNATIVES = "|".join(sorted(_OTHER_COLOURS.union(_HUES, _NEUTRAL_COLOURS, *_MATERIAL_GROUPS)))
# The plausible colours of each noun; () means unrestricted. Nouns that form idioms ("red tape", "black coffee", "an
# iron will") are omitted, because their attribute cannot vary.
_COLOURS_BY_NOUN = {
    "eyes": ("green", "blue", "brown"),
    **dict.fromkeys(make_word_set("hair beard moustache mustache curls"), ("red", "black", "brown")),
    **dict.fromkeys(make_word_set("horse mare pony dog cat cow hen"), _NEUTRAL_COLOURS),
    **dict.fromkeys(
        make_word_set(
            """coat jacket dress gown skirt shirt blouse jumper sweater cardigan hoodie scarf shawl cloak hat cap
            bonnet gloves boots shoes socks sock tie apron uniform suit ribbon umbrella bag handbag backpack purse
            suitcase towel blanket curtains sofa chair armchair carpet rug door gate car van truck sedan bicycle
            bike boat tent notebook folder envelope box tin mug cup bowl kettle lamp vase pen key ring locket desk"""
        ),
        (),
    ),
}
_ATTRIBUTE_BEFORE_NOUN = re.compile(
    rf"\b(?P<attribute>{_ATTRIBUTE_ALTERNATIVES})\s+(?:(?!and|or)[a-z]+\s+)??(?P<noun>{'|'.join(sorted(_COLOURS_BY_NOUN))})\b"
)
_ATTRIBUTE_AFTER_NOUN = re.compile(
    rf"\b(?P<noun>eyes|hair|beard)\s+(?:is|are|was|were)\s+(?P<attribute>{_ATTRIBUTE_ALTERNATIVES})[,.;]"
)
_DETERMINER = re.compile(r"\b(the|that|those|his|her|my|their|an?|\w+['’]s)(?: (?:old|little|big|small|long))?\Z")


def generate_similar_names(name: str, name_type: NameType, rng: Random) -> list[str]:
    """Return names similar to `name`. Real names come first, because a spell checker would detect the others."""
    real_names = [
        candidate
        for candidate in {"female": FEMALE_NAMES, "male": MALE_NAMES}.get(name_type, ())
        if candidate[0] == name[0]
        and candidate[:3] != name[:3]
        and Levenshtein.distance(name, candidate) < min(3, len(name) - 1)
    ]
    suffix_variants = [
        re.sub(pattern, replacement, name)
        for pattern, replacement in _SUFFIX_REPLACEMENTS
        if len(name) > 3 and re.search(pattern, name)
    ]
    vowel_variants = [
        name[: vowel.start()] + _VOWEL_REPLACEMENTS[vowel[0]] + name[vowel.end() :]
        for vowel in _INNER_VOWEL.finditer(name)
    ]
    return shuffle_copy(real_names, rng) + shuffle_copy(suffix_variants, rng) + vowel_variants[::-1]


@define_operator(
    "name-drift",
    kind="name-drift",
    genres=FICTION_GENRES,
    requirement="a character who is named at least three times",
    examples=[
        (
            "Mr. Walton rose. She gave Mr. Walton his hat, and Mr. Walton thanked her.",
            "and Mr. Walton",
            "and Mr. Waldon",
        )
    ],
    counterexamples=["She left London. London was wet, and she said that London bored her."],
)
def change_name(document: ParsedDocument, rng: Random) -> Iterator[Proposal]:
    characters = detect_characters(document)
    frequent_names = [name for name in characters if document.word_counts[name] >= 3]
    for name in shuffle_copy(frequent_names, rng)[:MAX_CANDIDATES]:
        candidates = generate_similar_names(name, characters[name], rng)
        new_name = next(
            (candidate for candidate in candidates if not document.lowercase_word_counts[candidate.lower()]), None
        )
        if not new_name:
            continue
        mentions = [get_span(match) for match in re.finditer(rf"{name}(?<!\w{name})\b", document.masked_text)]
        for earlier, later in shuffle_copy(pairwise(mentions), rng):
            # Edit narration only: in dialogue, a wrong name can be intentional.
            if document.is_narration(later) and later.start - earlier.end < 3000:
                yield make_proposal(
                    later,
                    new_name,
                    [earlier],
                    f"The character's name is inconsistent: {new_name} here, {name} everywhere else.",
                    name,
                    "inconsistent name",
                    "spelling",
                    "misspelled",
                    "typo",
                )


@define_operator(
    "title-drift",
    kind="name-drift",
    genres=FICTION_GENRES,
    requirement="a character who has the same rank or marital title at least three times",
    examples=[("Miss Hale rose. He gave Miss Hale her hat, and Miss Hale left.", "gave Miss Hale", "gave Mrs. Hale")],
    counterexamples=["Miss Hale rose. He gave Miss Hale her hat, and Miss Hale left with Mr. Hale."],
)
def change_title(document: ParsedDocument, rng: Random) -> Iterator[Proposal]:
    mentions_by_person = defaultdict(list)
    for match in _TITLED_NAME.finditer(document.masked_text):
        mentions_by_person[match[1].rstrip("."), match[2]].append(match)
    title_suffix = "" if re.search(r"\bMrs? [A-Z]", document.masked_text) else "."
    candidates = [
        (title, name, mentions)
        for (title, name), mentions in mentions_by_person.items()
        if len(mentions) > 2 and name not in TITLES
    ]
    for title, name, mentions in shuffle_copy(candidates, rng)[:MAX_CANDIDATES]:
        # If another character has the same surname, the new title could refer to that character.
        if re.search(rf"(?:{'|'.join(sorted(TITLES - {title}))})\.?\s+{name}|{name}e?s\b", document.masked_text):
            continue
        new_title = TITLE_REPLACEMENTS[title] + (title_suffix if title == "Miss" else "")
        for earlier, later in shuffle_copy(pairwise(mentions), rng):
            if document.is_narration(get_span(later)) and later.start() - earlier.end() < 1200:
                yield make_proposal(
                    get_span(later, 1),
                    new_title,
                    [get_span(earlier)],
                    f"The title is inconsistent: {new_title} {name} here, {later[1]} {name} everywhere else.",
                    title,
                    "inconsistent title",
                    "honorific",
                    "married" if title in ("Miss", "Mrs") else "rank",
                )


def _get_following_name(document: ParsedDocument, offset: int) -> str | None:
    match = re.match(rf",? ({CAPITALISED_WORD})", document.masked_text[offset : offset + 30])
    return match[1] if match else None


@define_operator(
    "changed-kinship",
    kind="kinship",
    genres=FICTION_GENRES,
    requirement="one relative mentioned several times in a short stretch",
    examples=[
        (
            "Her father was asleep. She woke her father gently, and her father asked for tea.",
            "woke her father",
            "woke her uncle",
        )
    ],
    counterexamples=["Her father was asleep. She woke her father, and her father asked for her uncle."],
    heuristic=True,
)
def change_kinship(document: ParsedDocument, rng: Random) -> Iterator[Proposal]:
    mentions_by_relative = defaultdict(list)
    for match in _KINSHIP_PHRASE.finditer(document.lowercase_text):
        mentions_by_relative[match[1], match[2]].append(match)
    for (_, old_term), mentions in shuffle_copy(mentions_by_relative.items(), rng):
        new_term = _KINSHIP_REPLACEMENTS[old_term]
        if document.lowercase_word_counts[new_term] or document.lowercase_word_counts[new_term + "s"]:
            continue
        for index in shuffle_copy(range(1, len(mentions)), rng):
            previous, current, following = mentions[index - 1], mentions[index], mentions[index + 1 : index + 2]
            distances = [current.start() - previous.end(), *(mention.start() - current.end() for mention in following)]
            name = _get_following_name(document, current.end())
            has_same_name = name and name == _get_following_name(document, previous.end())
            if has_same_name or (following and max(distances) < 700 and min(distances) < 300):
                span = get_span(current, 2)
                yield make_proposal(
                    span,
                    match_case(document.get_text(span), new_term),
                    [get_span(mention) for mention in (previous, *following)],
                    f"The same relative is the {new_term} here, but the {old_term} in the rest of the passage.",
                    old_term,
                    "relationship",
                    "relative",
                )


def _get_determiner(document: ParsedDocument, offset: int) -> str:
    """Return the article, demonstrative or possessive before `offset`, or "" if there is none."""
    match = _DETERMINER.search(document.get_text_before(offset))
    return match[1] if match else ""


@define_operator(
    "changed-attribute",
    kind="attribute",
    genres=FICTION_GENRES,
    requirement="a thing or feature whose colour or material is given twice",
    examples=[
        (
            "She wrapped it in a green bath towel. At home she folded back the green towel.",
            "the green towel",
            "the blue towel",
        ),
        ("His eyes were green. She could not meet his green eyes.", "his green", "his blue"),
    ],
    counterexamples=[
        "She hated the red tape. He cut the red tape.",
        "She bought a green towel. Her sister bought a green towel too.",
        "His blue eyes were shut. She opened her blue eyes.",
    ],
    heuristic=True,
)
def change_attribute(document: ParsedDocument, rng: Random) -> Iterator[Proposal]:
    text = document.lowercase_text
    mentions_by_noun = defaultdict(list)
    for match in sorted(
        [*_ATTRIBUTE_BEFORE_NOUN.finditer(text), *_ATTRIBUTE_AFTER_NOUN.finditer(text)], key=re.Match.start
    ):
        mentions_by_noun[match["noun"]].append(match)
    for noun, mentions in shuffle_copy(mentions_by_noun.items(), rng):
        old_value = mentions[0]["attribute"]
        if any(mention["attribute"] != old_value for mention in mentions):
            continue
        colours = _COLOURS_BY_NOUN[noun]
        materials = next((group for group in _MATERIAL_GROUPS if old_value in group and not colours), None)
        candidates = materials or colours or (_NEUTRAL_COLOURS if old_value in _NEUTRAL_COLOURS else _HUES)
        for earlier, later in shuffle_copy(pairwise(mentions), rng):
            determiners = [_get_determiner(document, mention.start()) for mention in (earlier, later)]
            has_different_owners = len({*determiners} & {"his", "her", "my", "their"}) > 1
            span = get_span(later, "attribute")
            if determiners[1] in ("", "a", "an") or has_different_owners or document.masked_text[span.start].isupper():
                continue
            new_value = rng.choice([candidate for candidate in candidates if candidate != old_value])
            yield make_proposal(
                span,
                new_value,
                [get_span(earlier)],
                f'The "{old_value} {noun}" of earlier turns into "{new_value} {noun}" here,'
                " with nothing to explain it.",
                old_value,
                "material" if materials else "colour",
            )


OPERATORS = (change_name, change_title, change_kinship, change_attribute)
