"""Operators whose witness is in an earlier chapter. Each leaves the edited chapter consistent in itself."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from random import Random
from typing import NamedTuple

from msgspec.structs import replace

from flawbench.core.files import compute_digest
from flawbench.core.number_words import SMALL_NUMBER_WORDS
from flawbench.core.records import Document, Flaw, Span
from flawbench.dataset.edits import Splice
from flawbench.planting.operators.base import build_edits, expand_until_unique, remove_weak_keywords
from flawbench.planting.operators.prose.base import MAX_CANDIDATES, get_span, shuffle_copy
from flawbench.planting.operators.prose.character_detection import CAPITALISED_WORD, TITLES, NameType, detect_characters
from flawbench.planting.operators.prose.characters import TITLE_REPLACEMENTS, generate_similar_names
from flawbench.planting.operators.prose.chronology import find_ages
from flawbench.planting.operators.prose.layout import fit_to_layout
from flawbench.planting.operators.prose.name_lists import FEMALE_NAMES, MALE_NAMES
from flawbench.planting.operators.prose.narrative import find_deletable_span, iter_object_introductions
from flawbench.planting.operators.prose.parsed import ParsedDocument
from flawbench.planting.operators.prose.quantities import Quantity

_MAX_EDITED_MENTIONS = 4
_MIN_EARLIER_MENTIONS = 3
_AGE_DIFFERENCE = 3  # years
_FULL_NAME = re.compile(rf"\b({CAPITALISED_WORD})\s(?=({CAPITALISED_WORD})\b)")
_RANKED_NAME = re.compile(rf"\b(Miss|Captain|Colonel|Major|Sergeant|Inspector|Lieutenant)\s({CAPITALISED_WORD})\b")
_KINSHIP_REPLACEMENTS = {
    "father": "uncle", "mother": "aunt", "uncle": "cousin", "aunt": "cousin", "brother": "cousin",
    "sister": "cousin", "son": "nephew", "daughter": "niece", "nephew": "son", "niece": "daughter",
}  # fmt: skip
_NAMED_RELATIVE = re.compile(
    rf"\b(?:(?:[Hh]is|[Hh]er|[Mm]y|[Yy]our)\s(?P<term>{'|'.join(_KINSHIP_REPLACEMENTS)})|(?P<title>Uncle|Aunt))"
    rf"\s(?P<name>{CAPITALISED_WORD})\b"
)
_COLOUR_REPLACEMENTS = {
    "eyes": {"blue": "brown", "grey": "brown", "gray": "brown", "green": "brown", "brown": "blue", "black": "blue"},
    "hair": {"red": "black", "black": "red", "brown": "red", "golden": "black", "yellow": "black", "fair": "dark"},
    "beard": {"red": "black", "black": "red", "brown": "red"},
}
_COLOURED_FEATURE = re.compile(rf"\b(?P<colour>[a-z]+)\s(?P<noun>{'|'.join(_COLOUR_REPLACEMENTS)})\b")
_OWNER = re.compile(rf"(?:(?P<name>{CAPITALISED_WORD})['’]s|\b(?P<pronoun>[Hh]is|[Hh]er))(?:\s[a-z-]+,?){{0,2}}\s\Z")
# A name with a description introduces its person again.
_DETERMINER = r"(?:an?|one|the|his|her|their|my|our)"
_DESCRIPTION_BEFORE_NAME = re.compile(rf"\b(?:named|called|name of|{_DETERMINER}(?: \w+){{0,2}},?)\Z")
_DESCRIPTION_AFTER_NAME = re.compile(rf"[,—(] ?{_DETERMINER}\b|,? ?(?:of|who|whom|whose)\b")
_PERSON_INTRODUCTION = re.compile(
    rf"\ban?\s(?:[a-z-]+\s){{1,4}}(?:named|called|of the name of)\s({CAPITALISED_WORD})\b"
)


@lru_cache(maxsize=256)
def _parse_chapter(document: Document) -> ParsedDocument:
    return ParsedDocument(document)


@lru_cache(maxsize=256)
def _detect_chapter_characters(document: Document) -> dict[str, NameType]:
    return detect_characters(_parse_chapter(document))


@lru_cache(maxsize=256)
def _find_chapter_ages(document: Document) -> list[Quantity]:
    return find_ages(_parse_chapter(document))


class _Passage(NamedTuple):
    document: Document
    span: Span


class _Proposal(NamedTuple):
    document: Document  # the one that is edited
    changes: Sequence[Splice]
    witness: _Passage
    expect: str
    keywords: tuple[str, ...]


class _Reading:
    """A chapter, and the chapters that a reviewer reads before it."""

    def __init__(self, chapter: Document, earlier: Sequence[Document], starts_book: bool) -> None:
        self.chapter, self.earlier, self.starts_book = chapter, earlier, starts_book
        self.parsed = _parse_chapter(chapter)

    @cached_property
    def characters(self) -> dict[str, NameType]:
        """The characters of the earlier chapters."""
        return {name: kind for document in self.earlier for name, kind in _detect_chapter_characters(document).items()}

    def count_earlier(self, word: str) -> int:
        return sum(_parse_chapter(document).word_counts[word] for document in self.earlier)

    def is_unused(self, word: str) -> bool:
        documents = (self.chapter, *self.earlier)
        return not any(_parse_chapter(document).lowercase_word_counts[word.lower()] for document in documents)

    def find_here(self, pattern: str) -> list[re.Match[str]]:
        return list(re.finditer(pattern, self.parsed.masked_text))

    def find_earlier(self, word: str, pattern: str) -> list[_Passage]:
        """Return the matches of `pattern`, which contains `word`, in the earlier chapters, in reading order."""
        return [
            _Passage(document, get_span(match))
            for document in self.earlier
            if (parsed := _parse_chapter(document)).word_counts[word]
            for match in re.finditer(pattern, parsed.masked_text)
        ]

    def replace_all(self, spans: Iterable[Span], text: str) -> list[Splice]:
        """Return the splices that write `text` over all `spans`, or none if any cannot be edited unnoticeably."""
        changes = [fit_to_layout(self.parsed, Splice(span, text)) for span in spans]
        return list(filter(None, changes)) if all(changes) and len(changes) <= _MAX_EDITED_MENTIONS else []


def _change_surname(reading: _Reading, rng: Random) -> Iterator[_Proposal]:
    """Misspell a minor character's surname throughout the chapter."""
    for name in shuffle_copy(sorted(reading.characters), rng):
        if (
            reading.characters[name] != "surname"
            or not 0 < reading.parsed.word_counts[name] <= _MAX_EDITED_MENTIONS
            or reading.count_earlier(name) < _MIN_EARLIER_MENTIONS
        ):
            continue
        # A plural or a compound would keep the old spelling in this chapter.
        mentions = reading.find_here(rf"(?i){name}")
        new_name = next(filter(reading.is_unused, generate_similar_names(name, "surname", rng)), None)
        if new_name and len(mentions) == reading.parsed.word_counts[name] and _has_narration(reading, mentions):
            yield _Proposal(
                reading.chapter,
                reading.replace_all(map(get_span, mentions), new_name),
                reading.find_earlier(name, name)[-1],
                f"The name is {new_name} in this chapter, but {name} in the earlier chapters.",
                (name, "inconsistent name", "spelling", "misspelled"),
            )


def _has_narration(reading: _Reading, mentions: Iterable[re.Match[str]]) -> bool:
    """Return whether the narrator makes one of `mentions`. A speaker may get a name wrong on purpose."""
    return any(reading.parsed.is_narration(get_span(mention)) for mention in mentions)


def _change_given_name(reading: _Reading, rng: Random) -> Iterator[_Proposal]:
    """Give a character who appears here only by full name another given name."""
    full_names = Counter((match[1], match[2]) for match in _FULL_NAME.finditer(reading.parsed.masked_text))
    for (given_name, surname), count in shuffle_copy(full_names.items(), rng):
        name_pool = {"female": FEMALE_NAMES, "male": MALE_NAMES}.get(reading.characters.get(given_name, ""), ())
        if given_name not in name_pool or reading.characters.get(surname) != "surname":
            continue
        pattern = rf"\b{given_name}(?=\s{surname}\b)"
        witnesses, mentions = reading.find_earlier(surname, rf"\b{given_name}\s{surname}\b"), reading.find_here(pattern)
        # In a family, another given name would be read as another relative.
        namesakes = reading.find_earlier(surname, rf"\b(?!{given_name}\b){CAPITALISED_WORD}\s{surname}\b")
        has_relatives = any(
            _parse_chapter(document).get_text(span).split()[0] in reading.characters for document, span in namesakes
        )
        # A name of the same length leaves wrapped lines as they are.
        new_names = sorted(shuffle_copy(name_pool, rng), key=lambda name: abs(len(name) - len(given_name)))
        new_name = next(filter(reading.is_unused, new_names), None)
        is_only_use = count == reading.parsed.word_counts[given_name]
        if new_name and is_only_use and len(witnesses) > 1 and not has_relatives and _has_narration(reading, mentions):
            yield _Proposal(
                reading.chapter,
                reading.replace_all(map(get_span, mentions), new_name),
                witnesses[-1],
                f"The character is {new_name} {surname} here, but {given_name} {surname} in the earlier chapters.",
                (given_name, "inconsistent name", "first name"),
            )


def _change_rank(reading: _Reading, rng: Random) -> Iterator[_Proposal]:
    """Change the rank or marital title of the only bearer of a surname."""
    ranked_names = dict.fromkeys((match[1], match[2]) for match in _RANKED_NAME.finditer(reading.parsed.masked_text))
    for title, name in shuffle_copy(ranked_names, rng)[:MAX_CANDIDATES]:
        other_bearer = rf"(?:{'|'.join(sorted(TITLES - {title}))})\.?\s+{name}|{name}e?s\b"
        witnesses = reading.find_earlier(name, rf"\b{title}\s{name}\b")
        mentions = reading.find_here(rf"\b{title}(?=\s{name}\b)")
        if (
            reading.characters.get(name) == "surname"
            and len(witnesses) >= _MIN_EARLIER_MENTIONS
            and not (reading.find_here(other_bearer) or reading.find_earlier(name, other_bearer))
            and _has_narration(reading, mentions)
        ):
            has_period = title == "Miss" and not reading.find_here(r"\bMrs? [A-Z]")
            new_title = TITLE_REPLACEMENTS[title] + "." * has_period
            yield _Proposal(
                reading.chapter,
                reading.replace_all(map(get_span, mentions), new_title),
                witnesses[-1],
                f"The title is {new_title} {name} here, but {title} {name} in the earlier chapters.",
                (title, "inconsistent title", "married" if title == "Miss" else "rank"),
            )


def _change_kinship(reading: _Reading, rng: Random) -> Iterator[_Proposal]:
    """Change how a named relative is related: "her brother Tom", or "Aunt Ada"."""
    for match in shuffle_copy(_NAMED_RELATIVE.finditer(reading.parsed.masked_text), rng)[:MAX_CANDIDATES]:
        term, name = match["term"] or match["title"], match["name"]
        new_term = _KINSHIP_REPLACEMENTS[term.lower()]
        new_term = new_term.title() if match["title"] else new_term
        witnesses = reading.find_earlier(name, rf"(?i:\b{term})\s{name}\b")
        mentions = reading.find_here(rf"\b{term}(?=\s{name}\b)")
        # Any other use of the term here could give the edit away, or contradict it within the chapter.
        is_only_use = len(mentions) == reading.parsed.lowercase_word_counts[term.lower()]
        if (
            name not in TITLES
            and witnesses
            and is_only_use
            and not reading.find_earlier(name, rf"(?i){new_term}\s{name}")
        ):
            yield _Proposal(
                reading.chapter,
                reading.replace_all(map(get_span, mentions), new_term),
                witnesses[-1],
                f"{name} is the {new_term.lower()} here, but the {term.lower()} in the earlier chapters.",
                (term.lower(), "relationship", "relative"),
            )


def _find_subject(reading: _Reading, parsed: ParsedDocument, offset: int, pronoun: str) -> str | None:
    """Return the only character of the gender of `pronoun` whom the paragraph names before `offset`."""
    excluded_type = "female" if pronoun.lower() in ("he", "his") else "male"
    words = re.findall(CAPITALISED_WORD, parsed.masked_text[parsed.get_paragraph(offset).start : offset])
    characters = reading.characters | _detect_chapter_characters(reading.chapter)
    names = {word for word in words if characters.get(word, excluded_type) != excluded_type}
    name = names.pop() if len(names) == 1 else None
    return name if name and characters[name] != "surname" else None


def _iter_features(reading: _Reading, document: Document) -> Iterator[tuple[tuple[str, str], re.Match[str]]]:
    """Yield ((owner, noun), match) for each colour of eyes, hair or a beard whose owner is certain."""
    parsed = _parse_chapter(document)
    for match in _COLOURED_FEATURE.finditer(parsed.masked_text):
        owner = _OWNER.search(parsed.masked_text, max(0, match.start() - 50), match.start())
        if owner and match["colour"] in _COLOUR_REPLACEMENTS[match["noun"]]:
            name = owner["name"] or _find_subject(reading, parsed, match.start(), owner["pronoun"])
            if name and name in reading.characters:
                yield (name, match["noun"]), match


def _change_feature(reading: _Reading, rng: Random) -> Iterator[_Proposal]:
    """Change the colour of a character's eyes, hair or beard."""
    for feature, match in shuffle_copy(_iter_features(reading, reading.chapter), rng):
        (name, noun), colour = feature, match["colour"]
        earlier = [
            (document, other)
            for document in reading.earlier
            for other_feature, other in _iter_features(reading, document)
            if other_feature == feature
        ]
        if earlier and all(other["colour"] == colour for _, other in earlier):
            new_colour = _COLOUR_REPLACEMENTS[noun][colour]
            mentions = reading.find_here(rf"\b{colour}(?=\s{noun}\b)")
            yield _Proposal(
                reading.chapter,
                reading.replace_all(map(get_span, mentions), new_colour) if len(mentions) == 1 else [],
                _Passage(earlier[-1][0], get_span(earlier[-1][1])),
                f"{name} has {new_colour} {noun} here, but {colour} {noun} in an earlier chapter.",
                (colour, "colour"),
            )


def _change_age(reading: _Reading, rng: Random) -> Iterator[_Proposal]:
    """Make a named character younger than in an earlier chapter."""

    def iter_named_ages(document: Document) -> Iterator[tuple[str, Quantity]]:
        parsed = _parse_chapter(document)
        for age in _find_chapter_ages(document):
            before = parsed.masked_text[max(0, age.span.start - 40) : age.span.start]
            match = re.search(rf"({CAPITALISED_WORD}),?\s(?:who\s)?(?:was|is)\s(?:now\s|only\s|just\s)?\Z", before)
            if match and match[1] in reading.characters:
                yield match[1], age

    for name, age in shuffle_copy(iter_named_ages(reading.chapter), rng):
        for document in reading.earlier:
            for earlier_name, earlier_age in iter_named_ages(document):
                new_age = int(earlier_age.value) - _AGE_DIFFERENCE
                if earlier_name == name and earlier_age.value <= age.value and 2 < new_age < len(SMALL_NUMBER_WORDS):
                    new_text = SMALL_NUMBER_WORDS[new_age] if age.is_spelled_out else str(new_age)
                    yield _Proposal(
                        reading.chapter,
                        reading.replace_all([age.number_span], new_text),
                        _Passage(document, earlier_age.span),
                        f"{name} is younger here than in an earlier chapter, where the age is {earlier_age.value:g}.",
                        (f"{earlier_age.value:g}", "age", "years old", "younger"),
                    )


def _delete_introduction(reading: _Reading, rng: Random) -> Iterator[_Proposal]:
    """Delete the only earlier mention of an object or a person that this chapter treats as known."""
    if not reading.starts_book:  # otherwise the reviewer cannot know that there was no introduction
        return
    for document in shuffle_copy(reading.earlier, rng):
        parsed = _parse_chapter(document)
        objects = ((match, match["head"], match["noun_phrase"]) for match in iter_object_introductions(parsed))
        people = ((match, match[1], match[1]) for match in _PERSON_INTRODUCTION.finditer(parsed.masked_text))
        for match, word, phrase in (*objects, *people):
            is_person = word.istitle()
            mentions = reading.find_here(rf"\b{word}s?\b")
            # One passing mention needs no introduction.
            if len(mentions) < 2 or not (span := find_deletable_span(parsed, match.start())):
                continue
            earlier = reading.find_earlier(word, rf"\b{word}s?\b")
            prefix = reading.parsed.get_text_before(mentions[0].start())
            is_treated_as_known = (
                not _DESCRIPTION_BEFORE_NAME.search(prefix)
                and not _DESCRIPTION_AFTER_NAME.match(reading.parsed.get_text_after(mentions[0].end()))
                if is_person
                else " " in phrase and prefix.endswith(f"the {' '.join(phrase.split()[:-1])}")
            )
            if is_treated_as_known and all(other == document and span.overlaps(at) for other, at in earlier):
                change = fit_to_layout(parsed, Splice(span, ""))
                subject = phrase if is_person else f"The {' '.join(phrase.split())}"
                yield _Proposal(
                    document,
                    [change] if change else [],
                    _Passage(reading.chapter, get_span(mentions[0])),
                    f"{subject} is treated as already known, but no earlier chapter introduces or mentions it.",
                    ("never introduced", "setup", "out of nowhere", "not mentioned"),
                )


# The id, the class and the proposals of each operator, rarest first. Ids and classes are stored in answer keys.
_OPERATORS: tuple[tuple[str, str, Callable[[_Reading, Random], Iterator[_Proposal]]], ...] = (
    ("cross-chapter-setup", "deleted-setup", _delete_introduction),
    ("cross-chapter-age", "age", _change_age),
    ("cross-chapter-feature", "attribute", _change_feature),
    ("cross-chapter-kinship", "kinship", _change_kinship),
    ("cross-chapter-rank", "name-drift", _change_rank),
    ("cross-chapter-given-name", "name-drift", _change_given_name),
    ("cross-chapter-surname", "name-drift", _change_surname),
)


def propose_cross_chapter_flaws(
    chapter: Document, earlier: Sequence[Document], starts_book: bool, seed: int
) -> tuple[Flaw, ...]:
    """Return at most one flaw per class that shows only between `chapter` and the `earlier` chapters.

    `starts_book` says whether `earlier` begins with the first chapter.
    """
    reading = _Reading(chapter, earlier, starts_book)
    flaws_by_class: dict[str, Flaw] = {}
    for operator_id, flaw_class, iter_proposals in _OPERATORS if reading.parsed.genre == "fiction" else ():
        proposals = iter_proposals(reading, Random(compute_digest(seed, operator_id)))
        if flaw_class not in flaws_by_class and (proposal := next((p for p in proposals if p.changes), None)):
            flaws_by_class[flaw_class] = _build_flaw(chapter, operator_id, flaw_class, proposal)
    return tuple(flaws_by_class.values())


def _build_flaw(chapter: Document, operator_id: str, flaw_class: str, proposal: _Proposal) -> Flaw:
    file = None if proposal.document == chapter else proposal.document.path
    witness_text = proposal.witness.document.text
    witness_span = _parse_chapter(proposal.witness.document).expand_span(proposal.witness.span)
    flaw = Flaw(
        id=operator_id,
        kind=flaw_class,
        edits=tuple(replace(edit, file=file) for edit in build_edits(proposal.document.text, proposal.changes)),
        anchors=(witness_text[slice(*expand_until_unique(witness_text, witness_span))],),
        expect=proposal.expect,
        keywords=proposal.keywords,
        origin=f"operator:{operator_id}",
        heuristic=flaw_class != "name-drift",
    )
    return remove_weak_keywords(flaw)
