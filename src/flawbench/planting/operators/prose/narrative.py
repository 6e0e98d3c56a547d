"""Operators that duplicate a sentence, change the point of view, or delete the introduction of an object."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from random import Random

from flawbench.core.records import Span
from flawbench.planting.operators.base import Proposal
from flawbench.planting.operators.prose.base import (
    FICTION_GENRES,
    MAX_CANDIDATES,
    define_operator,
    get_span,
    make_proposal,
    shuffle_copy,
)
from flawbench.planting.operators.prose.layout import expand_to_lines
from flawbench.planting.operators.prose.parsed import FUNCTION_WORDS, WORD, ParsedDocument, make_word_set

_FIRST_PERSON_PRONOUNS = make_word_set("I me my My myself mine")
_THIRD_PERSON_PRONOUNS = {"She": make_word_set("she her hers herself"), "He": make_word_set("he him his himself")}
_THIRD_TO_FIRST_PERSON = {
    "She": {"She": "I", "she": "I", "her": "my", "herself": "myself"},
    "He": {"He": "I", "he": "I", "his": "my", "himself": "myself"},
}
_FIRST_TO_THIRD_PERSON = {
    "She": {"I": "she", "me": "her", "my": "her", "myself": "herself"},
    "He": {"I": "he", "me": "him", "my": "his", "myself": "himself"},
}
# Words with no unique conversion: "her" becomes "me" or "my", and "him" may refer to another character.
_AMBIGUOUS_PRONOUN = re.compile(
    r"\bher\b(?!\s+(?:own|hands?|eyes|head|mind|face|heart|coat|hair|way|feet|arms?|pocket|bag|phone|thoughts)\b)"
    r"|\b(?:hers|him|mine|we|us|our)\b|\bhis[,.;]|\b(?:I|s?he)(?:['’](?!d)|\s+(?:am|is|have|has|do|does)\b)"
)
# Narrative verbs only: "I think" and "I said" could be a narrator's comment or a dialogue tag.
_PAST_TENSE_VERB = re.compile(
    r"[a-z]{2,}[^e]ed|was|had|could|did|felt|saw|knew|took|went|sat|stood|found|got|kept|left|heard|held|made|ran"
    r"|came|began|gave|drew|lay|shook"
)
_PRESENT_TENSE_VERBS = make_word_set(
    """walk run sit stand turn open pull take pick look wait step lean lift pour wipe write slide count climb drop
    hold leave shake nod follow drive lock unlock fold tuck stare listen move stop grab"""
)
# A single clause has only one verb that must agree with the new subject.
_SINGLE_CLAUSE = re.compile(r"(?:(?!\b(?:and|but|or|then|I|s?he)\b)[^,;:—-])*")
_OBJECT_INTRODUCTION = re.compile(
    r"\b(?:found|hid|hidden|bought|stole|stolen|pocketed|slipped|tucked|packed|discovered|borrowed|kept|took|taken"
    r"|brought|picked\s+up|(?:gave|given|handed|left|lent)\s+(?:her|him|me|them))\s+an?\s+"
    r"(?P<noun_phrase>(?:[a-z-]+\s+){0,2}?(?P<head>[a-z]{3,}))(?=[,.;]|\s+(?:in|into|from|under|on|and|behind|out)\b)"
)
_UNFINISHED_LINE = re.compile(r"[\w,`]\n? *\Z")  # the sentence starts on the previous line
_IDIOM_NOUNS = make_word_set(
    "seat breath step look moment turn walk chair sip place way while hand glance little room lot"
)
_BACK_REFERENCE = re.compile(r"(?:it|its|they|this|that|these|those|but|then|so|inside|there)\b")


def _find_editable_sentences(document: ParsedDocument, min_length: int, max_length: int) -> list[Span]:
    """Return the complete, markup-free sentences of narration with `min_length` to `max_length` characters."""
    return [
        span
        for span in document.sentences
        if min_length <= span.end - span.start <= max_length
        and document.masked_text[span.start].isupper()
        and document.masked_text[span.end - 1] == "."
        and not _UNFINISHED_LINE.search(document.text, max(0, span.start - 20), span.start)
        and document.is_narration(span)
        and document.is_markup_free(span)
    ]


def _truncate_words(text: str, max_words: int = 8) -> str:
    words = text.split()
    return " ".join(words[:max_words]) + ("…" if len(words) > max_words else "")


_TWO_PARAGRAPH_EXAMPLE = (
    "She crossed the yard in the rain and let herself into the empty dairy by the side door. It was cold.\n\n"
    "The churns stood in a row. She counted them and wrote the number on her wrist."
)


@define_operator(
    "repeated-passage",
    kind="repeated-passage",
    genres=("fiction", "report"),
    requirement="two nearby paragraphs of running prose",
    examples=[(_TWO_PARAGRAPH_EXAMPLE, "wrist.", "wrist. " + _TWO_PARAGRAPH_EXAMPLE.partition(" It was")[0])],
    counterexamples=[_TWO_PARAGRAPH_EXAMPLE.partition("\n")[0]],
)
def duplicate_sentence(document: ParsedDocument, rng: Random) -> Iterator[Proposal]:
    destinations = _find_editable_sentences(document, 30, 2000)  # the copy is inserted after one of these
    if width := document.wrap_width:
        # Insert only near the end of a paragraph: the rest of it is rewrapped and would count as the flaw's location.
        destinations = [span for span in destinations if document.get_paragraph(span.start).end - span.end < 2 * width]
    sentences = _find_editable_sentences(document, 70, 260)
    sentence_counts = Counter(map(document.get_text, sentences))
    if len(sentences) - len(sentence_counts) > 2:  # the document repeats sentences intentionally, as manuals do
        return
    for sentence in shuffle_copy(sentences, rng):
        # An adjacent copy can be read as emphasis, and a distant copy as a refrain.
        index = bisect_left(destinations, Span(document.get_paragraph(sentence.start).end, 0))
        nearby_destinations = [span for span in destinations[index : index + 6] if span.end - sentence.end < 4000]
        sentence_text = document.get_text(sentence)
        if nearby_destinations and sentence_counts[sentence_text] == 1:
            offset = rng.choice(nearby_destinations).end
            separator = "  " if ".  " in document.text[slice(*document.get_paragraph(offset - 1))] else " "
            yield make_proposal(
                Span(offset, offset),
                separator + sentence_text,
                [sentence],
                f'The sentence "{_truncate_words(sentence_text)}" appears twice, word for word.',
                "repeated",
                "repetition",
                "duplicate",
                "twice",
                "verbatim",
            )


def _convert_person(sentence: str, pronoun_map: dict[str, str]) -> str | None:
    """Return `sentence` with `pronoun_map` applied, or None if the result might be ungrammatical."""
    match = re.match(r"(\w+)(\s+)([a-z]+)(?=\s)", sentence)
    if not match or _AMBIGUOUS_PRONOUN.search(sentence):
        return None
    subject, separator, verb = match.groups()
    remainder = sentence[match.end() :]
    if not _PAST_TENSE_VERB.fullmatch(verb):
        infinitive = verb if subject == "I" else verb[:-1]
        if infinitive not in _PRESENT_TENSE_VERBS or not _SINGLE_CLAUSE.fullmatch(remainder):
            return None
        verb = infinitive + "s" * (subject == "I")
    remainder = WORD.sub(lambda word: pronoun_map.get(word[0], word[0]), remainder)
    return pronoun_map[subject].title() + separator + verb + remainder


@define_operator(
    "point-of-view-slip",
    kind="point-of-view",
    genres=FICTION_GENRES,
    requirement="narration that keeps to the third person or to the first",
    examples=[
        (
            "Ada left at six. She walked down to the quay and sat on the wall. She was cold. She slept.",
            "She walked",
            "I walked",
        ),
        (
            "I left at six. I walked down to the quay with my bag and sat down. I was cold. I slept.",
            "I walked down to the quay with my",
            "She walked down to the quay with her",
        ),
        ("Ada leaves at six. She walks down to the quay in the rain. She is cold.", "She walks", "I walk"),
        ("I leave at six. I walk down to the quay in the rain. I am cold.", "I walk", "He walks"),
    ],
    counterexamples=[
        "Ada leaves at six. She walks down to the quay and sits on the wall. She is cold.",
        "Tom met the boy at six. He told him to wait by the gate of the yard.",
        "I watched Ada go. She walked down to the quay and sat on the wall. She was cold.",
    ],
    heuristic=True,
)
def change_point_of_view(document: ParsedDocument, rng: Random) -> Iterator[Proposal]:
    word_counts = Counter(WORD.findall(document.narration_text))
    first_person_count = sum(word_counts[pronoun] for pronoun in _FIRST_PERSON_PRONOUNS)
    third_person_count = sum(
        word_counts[pronoun] + word_counts[pronoun.title()]
        for pronouns in _THIRD_PERSON_PRONOUNS.values()
        for pronoun in pronouns
    )
    for sentence in shuffle_copy(_find_editable_sentences(document, 35, 200), rng):
        old_text, witness = document.text[slice(*sentence)], document.get_sentence(sentence.start - 1)
        subject = old_text.split()[0]
        starts_paragraph = sentence.start == document.get_paragraph(sentence.start).start
        if subject not in ("She", "He", "I") or starts_paragraph or not document.is_narration(witness):
            continue
        context_words = WORD.findall(document.narration_text[max(0, sentence.start - 400) : sentence.end + 200])
        witness_text = document.get_text(witness)
        if (
            subject != "I"
            and first_person_count * 30 <= third_person_count
            and _FIRST_PERSON_PRONOUNS.isdisjoint(context_words)
        ):
            pronoun_map, old_person, new_person = _THIRD_TO_FIRST_PERSON[subject], "third", "first"
        elif subject == "I" and first_person_count * 2 > third_person_count and "I" in witness_text.split():
            # If the new pronoun has no possible antecedent nearby, it can only refer to the narrator.
            unused_subjects = [
                candidate
                for candidate, pronouns in _THIRD_PERSON_PRONOUNS.items()
                if pronouns.isdisjoint(map(str.lower, context_words))
            ]
            witness_has_name = any(word.istitle() and word != "I" for word in WORD.findall(witness_text)[1:])
            if not unused_subjects or witness_has_name:
                continue
            pronoun_map, old_person, new_person = _FIRST_TO_THIRD_PERSON[rng.choice(unused_subjects)], "first", "third"
        else:
            continue
        if new_text := _convert_person(old_text, pronoun_map):
            excerpt = " ".join(new_text.split()[:6])
            expect = f'The story is told in the {old_person} person, but "{excerpt}…" slips into the {new_person}.'
            yield make_proposal(
                sentence, new_text, [witness], expect, "point of view", f"{new_person} person", "pronoun", "narrator"
            )


def iter_object_introductions(document: ParsedDocument) -> Iterator[re.Match[str]]:
    """Yield each phrase such as "found a brass key", with the groups `noun_phrase` and `head`."""
    for match in _OBJECT_INTRODUCTION.finditer(document.lowercase_text):
        if match["head"] not in _IDIOM_NOUNS and FUNCTION_WORDS.isdisjoint(match["noun_phrase"].split()):
            yield match


def find_deletable_span(document: ParsedDocument, offset: int) -> Span | None:
    """Return the span that removes the sentence at `offset`, or None if the text would show the gap.

    The first sentence of a paragraph is removed together with that paragraph.
    """
    sentence, paragraph = document.get_sentence(offset), document.get_paragraph(offset)
    starts_paragraph = sentence.start == paragraph.start
    passage = paragraph if starts_paragraph else sentence
    if (
        (starts_paragraph and paragraph.end - paragraph.start >= 400)
        or not (document.is_narration(passage) and document.is_markup_free(passage))
        or _BACK_REFERENCE.match(document.get_text_after(passage.end))
    ):
        return None
    if starts_paragraph:
        return expand_to_lines(document, passage)
    return Span(document.get_sentence(passage.start - 1).end, passage.end)


_SETUP_EXAMPLE = (
    "The house was shut up. Under the step she found a brass key, and put it away. Rain began.\n\n"
    + "She walked on through the town and did not stop. " * 8
    + "\n\nAt the gate she tried the brass key."
)


@define_operator(
    "deleted-setup",
    kind="deleted-setup",
    genres=FICTION_GENRES,
    requirement="an object that is found or given in one place and relied on later",
    examples=[(_SETUP_EXAMPLE, " Under the step she found a brass key, and put it away.", "")],
    counterexamples=[
        _SETUP_EXAMPLE.replace("the brass key", "the latch"),
        _SETUP_EXAMPLE.replace("brass key", "handkerchief"),
    ],
    heuristic=True,
)
def delete_setup(document: ParsedDocument, rng: Random) -> Iterator[Proposal]:
    for match in shuffle_copy(iter_object_introductions(document), rng)[:MAX_CANDIDATES]:
        noun, noun_phrase = match["head"], document.get_text(get_span(match, "noun_phrase"))
        if not (deleted_span := find_deletable_span(document, match.start())):
            continue
        mentions = [get_span(mention) for mention in re.finditer(rf"{noun}(?<!\w{noun})s?\b", document.lowercase_text)]
        later_mentions = [span for span in mentions if span.start >= deleted_span.end]
        if mentions[0].start < deleted_span.start or not later_mentions:
            continue
        modifiers = "|".join(map(re.escape, noun_phrase.split()))
        definite_prefix = re.search(rf"\bthe(?: (?:{modifiers}))*\Z", document.get_text_before(later_mentions[0].start))
        # "The handkerchief" needs no introduction; "the brass key" does.
        needs_introduction = definite_prefix and (" " in definite_prefix[0] or len(later_mentions) > 2)
        if not needs_introduction or later_mentions[0].start - deleted_span.end < 300:
            continue
        yield make_proposal(
            deleted_span,
            "",
            [document.expand_span(span) for span in later_mentions[:3]],
            f"The {noun_phrase} is treated as already known, but it is not introduced or mentioned before.",
            noun,
            "never introduced",
            "setup",
            "out of nowhere",
        )


OPERATORS = (duplicate_sentence, change_point_of_view, delete_setup)
