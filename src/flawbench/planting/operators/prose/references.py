"""Operators that break a document's cross-references or numbering."""

import re
from collections.abc import Iterator
from itertools import pairwise
from random import Random

from flawbench.core.records import Span
from flawbench.planting.operators.base import Proposal
from flawbench.planting.operators.prose.base import (
    FORMAL_GENRES,
    define_operator,
    get_span,
    make_proposal,
    shuffle_copy,
)
from flawbench.planting.operators.prose.layout import expand_to_lines
from flawbench.planting.operators.prose.outline import Reference, Section, increment_label, parse_outline
from flawbench.planting.operators.prose.parsed import ParsedDocument

_EXAMPLE_CONTRACT = """1. Payment

1.1 Fees. The Buyer shall pay the fees, subject to clause 1.2 (Disputes).

1.2 Disputes. The Buyer may withhold a disputed sum.

2. Term

2.1 Length. This agreement lasts for a year.
"""
_LATEX_LABEL = re.compile(r"\\label\{([^{}]{1,80})\}")
_LATEX_REFERENCE = re.compile(r"\\(?:eq|auto|[cC]|page)?ref\{([^{},]{1,80})\}")
_LETTERED_ITEM = re.compile(r"\((?<![\w)]\()([a-z])\)(?=\s)")
_MAX_DELETION_LENGTH = 1500  # characters; a longer deletion would be detectable from the item's length


def _get_heading_span(document: ParsedDocument, section: Section) -> Span:
    """Return the span of the label and first words of `section`."""
    if section.body_start >= section.span.end:
        return document.expand_span(section.label_span, 0)
    return Span(
        section.label_span.start, document.expand_span(Span(section.body_start, section.body_start + 1), 50).end
    )


@define_operator(
    "dangling-reference",
    kind="dangling-reference",
    genres=FORMAL_GENRES,
    requirement="a reference to one of its own numbered clauses, tables or schedules",
    examples=[
        (_EXAMPLE_CONTRACT, "clause 1.2", "clause 1.4"),
        ("Table 1: Visits\n\nVisits fell, as Table 1 shows.", "as Table 1", "as Table 3"),
    ],
    counterexamples=[_EXAMPLE_CONTRACT.replace("clause 1.2 (Disputes)", "section 2 of the Sale of Goods Act")],
)
def break_reference(document: ParsedDocument, rng: Random) -> Iterator[Proposal]:
    outline = parse_outline(document)
    # An unresolved reference suggests an excerpt, in which a dangling reference could point to the omitted text.
    incomplete_series = {
        reference.series for reference in outline.references if not outline.resolve_reference(reference)
    }
    for reference in shuffle_copy(outline.references, rng):
        if not (section := outline.resolve_reference(reference)):
            continue
        parent = outline.sections.get(("", section.label.rpartition(".")[0]))
        if section.series in incomplete_series and not (parent and outline.get_following_siblings(parent)):
            continue
        last_label = [section, *outline.get_following_siblings(section)][-1].label
        new_label = increment_label(last_label, rng.randint(1, 2))
        if (section.series, new_label) not in outline.sections:
            citation = f"{reference.keyword} {new_label}"
            yield make_proposal(
                reference.label_span,
                new_label,
                [_get_heading_span(document, section)],
                f"There is no {citation}: the numbering stops at {last_label}."
                f" The reference should be to {section.label}.",
                section.label,
                f"no {citation}",
                "does not exist",
                "nonexistent",
                "cross-reference",
            )


@define_operator(
    "dangling-label",
    kind="dangling-reference",
    genres=FORMAL_GENRES,
    requirement="a LaTeX \\ref to one of its own labels",
    examples=[
        (r"\section{Costs}\label{sec:costs} See Section~\ref{sec:costs}.", r"\ref{sec:costs}", r"\ref{sec:cost}")
    ],
    counterexamples=[r"\section{Costs}\label{sec:costs} See \ref{sec:costs} and \ref{sec:elsewhere}."],
    example_filename="example.tex",
)
def break_latex_reference(document: ParsedDocument, rng: Random) -> Iterator[Proposal]:
    if not document.is_latex:
        return
    label_spans = {match[1]: get_span(match) for match in _LATEX_LABEL.finditer(document.text)}
    references = list(_LATEX_REFERENCE.finditer(document.text))
    if any(reference[1] not in label_spans for reference in references):  # other files may define more labels
        return
    for reference in shuffle_copy(references, rng):
        old_label = reference[1]
        new_label = old_label[:-1] if old_label.endswith("s") else old_label + "s"
        is_in_comment = re.search(r"(?<!\\)%.*\Z", document.text[max(0, reference.start() - 300) : reference.start()])
        if new_label not in label_spans and not is_in_comment:
            yield make_proposal(
                get_span(reference, 1),
                new_label,
                [label_spans[old_label]],
                f"The reference to {new_label} is undefined: the label is {old_label}.",
                "label",
                "undefined",
                "does not exist",
            )


@define_operator(
    "misdirected-reference",
    kind="wrong-reference",
    genres=FORMAL_GENRES,
    requirement="a reference that gives both the number and the title of a clause",
    examples=[(_EXAMPLE_CONTRACT, "clause 1.2", "clause 2.1")],
    counterexamples=[_EXAMPLE_CONTRACT.replace(" (Disputes)", "")],
)
def redirect_reference(document: ParsedDocument, rng: Random) -> Iterator[Proposal]:
    outline = parse_outline(document)
    titled_sections = [section for section in outline.sections.values() if section.title]
    for reference in shuffle_copy(outline.references, rng):
        old_target = outline.resolve_reference(reference)
        if not old_target or not old_target.title or old_target.title.lower() != reference.title.lower():
            continue
        candidates = [
            section
            for section in titled_sections
            if section.label.count(".") == old_target.label.count(".")
            and not set(section.title.lower().split()) & set(old_target.title.lower().split())
            and not section.span.start <= reference.span.start < section.span.end
        ]
        if candidates:
            new_target = rng.choice(
                sorted(candidates, key=lambda section: abs(section.span.start - old_target.span.start))[:3]
            )
            yield make_proposal(
                reference.label_span,
                new_target.label,
                [_get_heading_span(document, old_target), _get_heading_span(document, new_target)],
                f"The reference gives {new_target.label} for {old_target.title}, which is {old_target.label};"
                f" {new_target.label} is {new_target.title}.",
                old_target.label,
                new_target.title,
                "cross-reference",
            )


@define_operator(
    "deleted-clause",
    kind="deleted-clause",
    genres=FORMAL_GENRES,
    requirement="a short numbered clause that another clause cites",
    examples=[(_EXAMPLE_CONTRACT, "1.2 Disputes. The Buyer may withhold a disputed sum.\n\n", "")],
    counterexamples=[
        _EXAMPLE_CONTRACT.replace(", subject to clause 1.2 (Disputes)", ""),
        _EXAMPLE_CONTRACT.replace("clause 1.2 (Disputes)", "the model terms, without clause 1.2 and clause 17"),
    ],
)
def delete_clause(document: ParsedDocument, rng: Random) -> Iterator[Proposal]:
    outline = parse_outline(document)
    # A keyword with an unresolved reference also cites another document, so its other references may too.
    ambiguous_keywords = {
        reference.keyword for reference in outline.references if not outline.resolve_reference(reference)
    }
    references_by_clause: dict[Section, list[Reference]] = {}
    for reference in outline.references:
        clause = None if reference.keyword in ambiguous_keywords else outline.resolve_reference(reference)
        if clause and not clause.series and not clause.span.start <= reference.span.start < clause.span.end:
            references_by_clause.setdefault(clause, []).append(reference)

    def has_sibling(clause: Section, step: int) -> bool:
        return ("", increment_label(clause.label, step)) in outline.sections

    # Prefer the last clause of a list, whose deletion leaves no gap in the numbering.
    for clause in sorted(shuffle_copy(references_by_clause, rng), key=lambda clause: has_sibling(clause, 1)):
        # The final clause could be the end of an excerpt, or contain the signature block.
        ends_document = clause.span.end == document.paragraphs[-1].end
        if clause.span.end - clause.span.start < _MAX_DELETION_LENGTH and not ends_document and has_sibling(clause, -1):
            references = references_by_clause[clause]
            citation = f"{references[0].keyword} {clause.label}"
            numbering_note = " The numbering skips it." if has_sibling(clause, 1) else ""
            yield make_proposal(
                expand_to_lines(document, clause.span),
                "",
                [reference.span for reference in references[:6]],
                f"There is no {citation}: it is missing, though the text still refers to it.{numbering_note}",
                f"no {citation}",
                clause.title,
                "does not exist",
                "nonexistent",
                "cross-reference",
            )


@define_operator(
    "skipped-item",
    kind="numbering",
    genres=FORMAL_GENRES,
    requirement="a list lettered (a), (b), (c)",
    examples=[("The Buyer shall (a) inspect, (b) accept and (c) pay.", "(c)", "(d)")],
    counterexamples=["The Buyer shall (a) inspect and (b) pay."],
)
def skip_list_letter(document: ParsedDocument, rng: Random) -> Iterator[Proposal]:
    items = list(_LETTERED_ITEM.finditer(document.masked_text))
    letters = "".join(item[1] for item in items)
    last_item_indices = [
        index
        for index, (letter, next_letter) in enumerate(pairwise(letters + "a"))
        if next_letter == "a" and letter in "cdefg"
    ]
    for index in shuffle_copy(last_item_indices, rng):
        previous_item, item, old_letter = items[index - 1], items[index], letters[index]
        item_count = ord(old_letter) - ord("a") + 1
        if letters.endswith("abcdefg"[:item_count], 0, index + 1) and item.start() - previous_item.end() < 600:
            new_letter = increment_label(old_letter, 1)
            yield make_proposal(
                get_span(item, 1),
                new_letter,
                [document.expand_span(get_span(previous_item), 0)],
                f"The list jumps from ({previous_item[1]}) to ({new_letter}):"
                f" item ({old_letter}) is missing or mislettered.",
                f"({old_letter})",
                "skips",
                "numbering",
                "lettering",
            )


OPERATORS = (break_reference, break_latex_reference, redirect_reference, delete_clause, skip_list_letter)
