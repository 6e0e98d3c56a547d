"""The operator interface, and the conversion of an operator's proposal to an answer-key entry."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from random import Random

from msgspec.structs import replace

from flawbench.core.files import compute_digest
from flawbench.core.records import Edit, Flaw, Record, Span
from flawbench.dataset.edits import Splice, apply_splices
from flawbench.scoring.keyword_matching import find_weak_keywords

_NEXT_WORD = re.compile(r"\s*\S*")
_MAX_WORD_LENGTH = 200  # characters; bounds one expansion step in text without whitespace
_MAX_PROPOSALS = 20  # per operator, because validating a proposal may parse the whole text again


class Proposal(Record, frozen=True, kw_only=True):
    """An edit, with the unchanged spans (`witnesses`) that prove it wrong."""

    changes: tuple[Splice, ...]
    witnesses: tuple[Span, ...] = ()
    expect: str = ""
    keywords: tuple[str, ...] = ()


class Example(Record, frozen=True):
    """A test case: the operator must propose `after` for `before`, or must decline if `after` is None."""

    filename: str
    before: str
    after: str | None


@dataclass(frozen=True, kw_only=True)
class Operator[Parsed]:
    """A mutation operator. `Parsed` is the document analysis that all code or all prose operators share."""

    id: str  # stored in answer keys and seeds the operator's random stream, so it must never change
    kind: str  # the class of its flaws
    requirement: str  # completes the message "declined: it needs …"
    iter_proposals: Callable[[Parsed, Random], Iterable[Proposal]]  # lazy; in order of preference, or shuffled
    examples: tuple[Example, ...]
    heuristic: bool = False
    is_applicable: Callable[[Parsed], bool] | None = None  # restricts the operator to some genres; None means all


class OperatorResult(Record, frozen=True):
    """The result of running a set of operators on one document."""

    flaws: tuple[Flaw, ...]
    declined: dict[str, str]  # operator id -> its unmet requirement
    inapplicable: frozenset[str] = frozenset()  # ids of the operators that are restricted to other genres


def expand_until_unique(text: str, span: Span) -> Span:
    """Expand `span` by whole words until its content occurs exactly once in `text`."""
    start, end = span
    word_count = 1
    while end - start < len(text) and not (
        text[start:end].strip() and text.find(text[start:end]) == text.rfind(text[start:end])
    ):
        for _ in range(word_count):
            previous_word = _NEXT_WORD.match(text[max(0, start - _MAX_WORD_LENGTH) : start][::-1])
            next_word = _NEXT_WORD.match(text, end, end + _MAX_WORD_LENGTH)
            assert previous_word and next_word  # the pattern matches the empty string
            start, end = start - previous_word.end(), next_word.end()
        word_count *= 2
    return Span(start, end)


def build_edits(text: str, changes: Iterable[Splice]) -> tuple[Edit, ...]:
    """Convert `changes` to edits whose `find` is unique in `text`. Changes with overlapping context share an edit."""
    expanded_changes = ((expand_until_unique(text, change.span), change) for change in changes)
    groups: list[tuple[Span, list[Splice]]] = []
    for span, change in sorted(expanded_changes, key=lambda pair: pair[0]):
        group_changes = [change]
        if groups and span.start < groups[-1][0].end:
            previous_span, previous_changes = groups.pop()
            span = Span(previous_span.start, max(previous_span.end, span.end))
            group_changes = [*previous_changes, change]
        groups.append((span, group_changes))
    edits = []
    for (start, end), group_changes in groups:
        variant = apply_splices(text, group_changes)
        edits.append(Edit(text[start:end], variant[start : len(variant) - (len(text) - end)]))
    return tuple(edits)


def build_flaw[Parsed](text: str, operator: Operator[Parsed], proposal: Proposal) -> Flaw:
    """Convert a `proposal` that `operator` made for `text` to an answer-key entry."""
    anchors = []
    for witness in proposal.witnesses:
        expanded_span = expand_until_unique(text, witness)
        # An anchor that overlaps the edit would not occur in the variant.
        overlaps_edit = any(change.span.overlaps(expanded_span) for change in proposal.changes)
        start, end = witness if overlaps_edit else expanded_span
        anchors.append(text[start:end])
    return Flaw(
        id=operator.id,
        kind=operator.kind,
        edits=build_edits(text, proposal.changes),
        anchors=tuple(dict.fromkeys(anchors)),
        keywords=proposal.keywords,
        expect=proposal.expect,
        origin=f"operator:{operator.id}",
        heuristic=operator.heuristic,
    )


def remove_weak_keywords(flaw: Flaw) -> Flaw:
    """Return `flaw` without its weak keywords.

    The proposer cannot omit them itself: it does not know which keywords occur in the text around the edit.
    """
    excluded_keywords = find_weak_keywords(flaw)
    return replace(flaw, keywords=tuple(keyword for keyword in flaw.keywords if keyword not in excluded_keywords))


def is_within_regions(changes: Iterable[Splice], regions: Sequence[Span]) -> bool:
    """Return whether each of `changes` lies inside one of `regions`."""
    return all(
        any(start <= change.span.start and change.span.end <= end for start, end in regions) for change in changes
    )


def run_operators[Parsed](
    text: str,
    parsed: Parsed,
    operators: Iterable[Operator[Parsed]],
    rng: Random,
    limit: int | None = None,
    is_valid: Callable[[str], bool] = lambda variant: True,
    regions: Sequence[Span] | None = None,
) -> OperatorResult:
    """Run `operators` on `text`, and return at most one flaw per class and `limit` flaws in total.

    One seed is taken from `rng`. Each operator's priority and random stream derive from that seed and its id alone, so
    adding, removing or reordering operators changes no other operator's proposal. An operator with a higher priority
    can still take the one flaw of a class, or the last one within `limit`.

    A proposal is accepted if `is_valid` returns True for the edited text and, given `regions`, each of its edits
    lies within one of them.
    """
    seed = rng.getrandbits(64)
    ordered_operators = sorted(operators, key=lambda operator: compute_digest(seed, "priority", operator.id))
    flaws_by_kind: dict[str, Flaw] = {}
    declined = {}
    for operator in ordered_operators:
        if operator.kind in flaws_by_kind or len(flaws_by_kind) == limit:
            continue
        operator_rng = Random(compute_digest(seed, "proposals", operator.id))
        all_proposals = operator.iter_proposals(parsed, operator_rng)
        proposals = islice(
            (proposal for proposal in all_proposals if regions is None or is_within_regions(proposal.changes, regions)),
            _MAX_PROPOSALS,
        )
        accepted = next((proposal for proposal in proposals if is_valid(apply_splices(text, proposal.changes))), None)
        if accepted:
            flaws_by_kind[operator.kind] = remove_weak_keywords(build_flaw(text, operator, accepted))
        else:
            declined[operator.id] = operator.requirement
    inapplicable = frozenset(
        operator.id for operator in ordered_operators if operator.is_applicable and not operator.is_applicable(parsed)
    )
    return OperatorResult(tuple(flaws_by_kind.values()), declined, inapplicable)
