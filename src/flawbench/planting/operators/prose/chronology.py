"""Operators that make a story's ages, durations, dates or counts inconsistent."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import pairwise
from random import Random

from msgspec.structs import replace

from flawbench.core.records import Span
from flawbench.planting.operators.base import Proposal
from flawbench.planting.operators.prose.base import (
    FICTION_GENRES,
    define_operator,
    get_span,
    make_proposal,
    shuffle_copy,
)
from flawbench.planting.operators.prose.character_detection import MONTHS, WEEKDAYS
from flawbench.planting.operators.prose.parsed import ParsedDocument
from flawbench.planting.operators.prose.quantities import TIME_UNITS, Quantity, find_quantities
from flawbench.planting.operators.prose.repetition import QuantityPair, find_equal_pairs, propose_conflicts

_AGE_PREFIX = re.compile(
    r"\b(?:aged?(?: of)?|(?:(?:he|she|i) (?:was|is|am|turned)|i['’]m|you['’]re|s?he['’]s)(?: only| now| just)?)\Z"
)
_PAST_AGE_MARKER = re.compile(r"\b(?:when|since|until|till|before|after|by the time)\b")
_AGE_SUFFIX = re.compile(r"-?\s?(?:years?[ -])?(?:old|of age)\b")
_BACK_REFERENCE = re.compile(r"\b(?:those|these|the|his|her|their|my|all)\Z")
_DEFINING_CLAUSE = re.compile(r"(?:that|which|of|since|before|after|to|in)\b")
_RANGE_PREFIX = re.compile(r"\b(?:or|to|and|about|some|than)\Z")
_WEEKDAY_OR_MONTH = re.compile(rf"\b(?:{'|'.join(WEEKDAYS + MONTHS)})\b(?<!May)")
_NON_DATE_SUFFIX = re.compile(r"(?:or|said|says|asked)\b|['’]s")  # a list of alternatives, or a person named June
_REPLY_DISTANCE = 200  # characters within which a repeated value is assumed to be one speaker quoting another
_MAX_AGE_DISTANCE = 400  # characters; two more distant ages may be those of two people
_MAX_ECHO_PREFIX = 12  # characters of the sentence before the repeated value


def _is_age(document: ParsedDocument, quantity: Quantity) -> bool:
    return quantity.value < 110 and bool(
        _AGE_SUFFIX.match(document.get_text_after(quantity.number_span.end))
        or (not quantity.unit and _AGE_PREFIX.search(document.get_text_before(quantity.span.start)))
    )


def find_ages(document: ParsedDocument) -> list[Quantity]:
    """Return the quantities that are a person's age, without their unit."""
    return [replace(quantity, unit="") for quantity in find_quantities(document) if _is_age(document, quantity)]


def _has_same_referent(document: ParsedDocument, earlier: Span, later: Span) -> bool:
    """Return whether the context shows that the mentions at `earlier` and `later` state one fact."""
    if document.get_sentence(earlier.start) == document.get_sentence(later.start):  # a comparison of two things
        return False
    shared_stems = document.get_context_stems(earlier) & document.get_context_stems(later)
    start = max(0, earlier.start - 9000)
    rare_stem_count = sum(document.lowercase_text.count(stem, start, start + 18_000) < 8 for stem in shared_stems)
    return rare_stem_count > 1 or _is_echo(document, earlier, later)


def _is_echo(document: ParsedDocument, earlier: Span, later: Span) -> bool:
    """Return whether `later` is a speaker's exclamation or question that repeats what was just said."""
    sentence = document.get_sentence(later.start)
    return (
        later.start - earlier.end < _REPLY_DISTANCE
        and later.start - sentence.start < _MAX_ECHO_PREFIX
        and not (document.is_narration(earlier) or document.is_narration(later))
        and re.match(r"[\w ]{0,12}[!?]", document.get_text_after(later.end)) is not None
    )


def _find_repeated_quantities(
    document: ParsedDocument, rng: Random, predicate: Callable[[Quantity], bool]
) -> Iterator[QuantityPair]:
    """Return the pairs of quantities in a story that satisfy `predicate` and state one fact."""

    def is_same_fact(earlier: Quantity, later: Quantity) -> bool:
        prefixes = [document.get_text_before(quantity.span.start) for quantity in (earlier, later)]
        if later.span.start - earlier.span.end > 30_000 or any(map(_RANGE_PREFIX.search, prefixes)):
            return False
        # A round value such as "ten minutes" often recurs by coincidence; "nine days" rarely does.
        is_distinctive = later.value > 6 and later.value % 5 and later.unit not in ("minute", "hour")
        # In "the ten years that had passed", the clause identifies the years; "the" does not refer back.
        is_back_reference = _BACK_REFERENCE.search(prefixes[1]) and not _DEFINING_CLAUSE.match(
            document.get_text_after(later.span.end)
        )
        return bool(is_distinctive or is_back_reference or _has_same_referent(document, earlier.span, later.span))

    candidates = (quantity for quantity in find_quantities(document) if quantity.value > 2 and predicate(quantity))
    return find_equal_pairs(candidates, is_same_fact, rng)


@define_operator(
    "changed-age",
    kind="age",
    genres=FICTION_GENRES,
    requirement="a character's age given twice",
    examples=[
        ("She was nineteen. He stared. At nineteen years old, she had seen the sea once.", "At nineteen", "At sixteen")
    ],
    counterexamples=[
        "She had read since she was twelve. " + "He let her talk on. " * 12 + "When she was twelve, war came.",
        "She was nineteen. He counted nineteen steps.",
    ],
    heuristic=True,
)
def change_age(document: ParsedDocument, rng: Random) -> Iterator[Proposal]:
    def is_same_fact(earlier: Quantity, later: Quantity) -> bool:
        is_past_age = any(_PAST_AGE_MARKER.search(document.get_text_before(age.span.start)) for age in (earlier, later))
        is_nearby = later.span.start - earlier.span.end < _MAX_AGE_DISTANCE
        return bool(is_nearby and later.value % 5 and not is_past_age) or _has_same_referent(
            document, earlier.span, later.span
        )

    return propose_conflicts(
        document, find_equal_pairs(find_ages(document), is_same_fact, rng), rng, "age", "years old"
    )


@define_operator(
    "changed-duration",
    kind="timeline",
    genres=FICTION_GENRES,
    requirement="one length of time given twice",
    examples=[
        ("It took her nine days to clear the house. She had waited nine days to cry.", "waited nine", "waited six")
    ],
    counterexamples=[
        "She waited five or six days. He had been gone five or six days.",
        "At five minutes past four she rose. Another five minutes went by, and he left.",
    ],
    heuristic=True,
)
def change_duration(document: ParsedDocument, rng: Random) -> Iterator[Proposal]:
    pairs = _find_repeated_quantities(
        document, rng, lambda quantity: quantity.unit in TIME_UNITS and not _is_age(document, quantity)
    )
    return propose_conflicts(document, pairs, rng, "timeline", "duration", "how long")


@define_operator(
    "changed-count",
    kind="attribute",
    genres=FICTION_GENRES,
    requirement="one count or sum of money given twice",
    examples=[("She had four sons. He had met the four sons at church.", "the four", "the six")],
    counterexamples=["She had four sons. He had met four sailors at church."],
    heuristic=True,
)
def change_count(document: ParsedDocument, rng: Random) -> Iterator[Proposal]:
    pairs = _find_repeated_quantities(document, rng, lambda quantity: quantity.is_money or quantity.is_count(document))
    return propose_conflicts(document, pairs, rng, "inconsistent number", "number changes", "how many")


@define_operator(
    "changed-day",
    kind="timeline",
    genres=FICTION_GENRES,
    requirement="one weekday or month given twice for the same event",
    examples=[('"I leave on Friday," he said.\n\n"Friday!" she cried.', '"Friday!"', '"Sunday!"')],
    counterexamples=[
        '"June is near," he said.\n\n"I never fixed on June or any month," she said.',
        "She worked from Friday to Friday.",
        '"I write for the Saturday supplement. Call on Saturday," he said to her.',
    ],
    heuristic=True,
)
def change_weekday_or_month(document: ParsedDocument, rng: Random) -> Iterator[Proposal]:
    mentions_by_name = defaultdict(list)
    for match in _WEEKDAY_OR_MONTH.finditer(document.masked_text):
        mentions_by_name[match[0]].append(get_span(match))
    for earlier, later in shuffle_copy((pair for spans in mentions_by_name.values() for pair in pairwise(spans)), rng):
        old_name = document.get_text(later)
        names = WEEKDAYS if old_name in WEEKDAYS else MONTHS
        # Skip the adjacent day or month, which could be read as elapsed time.
        nearby_names = [names[(names.index(old_name) + step) % len(names)] for step in (-3, -2, 2, 3)]
        unused_names = [name for name in nearby_names if name not in mentions_by_name and name != "May"]
        if (
            unused_names
            and not _NON_DATE_SUFFIX.match(document.get_text_after(later.end))
            and later.start - earlier.end < 30_000
            and _has_same_referent(document, earlier, later)
        ):
            new_name, witness = rng.choice(unused_names), document.expand_span(earlier, 40)
            expect = f'It is {new_name} here, but {old_name} earlier, in "{document.get_text(witness)}".'
            keyword = "inconsistent day" if names is WEEKDAYS else "inconsistent month"
            yield make_proposal(later, new_name, [witness], expect, old_name, keyword)


OPERATORS = (change_age, change_duration, change_count, change_weekday_or_month)
