"""Operators that break a contract's defined terms or name the wrong party."""

import re
from collections.abc import Iterator
from random import Random

from msgspec.structs import replace

from flawbench.core.records import Span
from flawbench.dataset.edits import Splice
from flawbench.planting.operators.base import Proposal
from flawbench.planting.operators.prose.base import (
    FORMAL_GENRES,
    MAX_CANDIDATES,
    define_operator,
    get_span,
    make_proposal,
    shuffle_copy,
)
from flawbench.planting.operators.prose.layout import expand_to_lines
from flawbench.planting.operators.prose.outline import Outline, Section, increment_label, parse_outline
from flawbench.planting.operators.prose.parsed import ParsedDocument, make_word_set

_TERM = r"(?P<term>[A-Z][\w-]{1,30}(?: (?:of )?[A-Z][\w-]{1,30}){0,4})"
_DEFINITION = re.compile(
    rf"(?:[-•]\s+|\(?[\da-z.]{{1,8}}[.)\d]\s+)?(?:(?:The|An?) )?[“\"‘']?\s*{_TERM}\s*[”\"’']?\s*"
    r"(?:\([^()]{1,30}\)\s+)?:?\s*(?:(?:shall|will)\s+)?(?:means?|ha(?:s|ve)\s+the\s+meaning|refers\s+to)\b"
)
_QUOTED_TERM = re.compile(rf"[“\"‘]\s{{0,2}}{_TERM}\s{{0,2}}[”\"’]")
# These terms are clear without a definition, so a reader would not notice a deleted one.
_SELF_EXPLANATORY_TERMS = make_word_set(
    "Agreement Party Parties Person You Your We License Licence Contract Day Month Year Law Laws"
)
_TERM_SYNONYMS = {
    "Data": "Records", "Information": "Material", "Content": "Materials", "Period": "Window", "Date": "Day",
    "Services": "Works", "Service": "Platform", "Fee": "Charge", "Fees": "Charges", "Charges": "Fees",
    "Form": "Schedule", "Product": "Solution", "Products": "Goods", "Goods": "Products", "Premises": "Property",
    "Property": "Premises", "Price": "Fee", "Term": "Period", "Materials": "Content", "Software": "Program",
    "Deliverables": "Outputs", "Equipment": "Machinery", "Supplier": "Vendor", "Customer": "Client",
    "Client": "Customer", "Tenant": "Lessee", "Landlord": "Lessor", "Buyer": "Purchaser", "Seller": "Vendor",
    "Contractor": "Consultant", "Consultant": "Contractor", "Employee": "Executive", "Version": "Edition",
    "Works": "Products", "Work": "Product", "Code": "Program",
}  # fmt: skip
_OBLIGATION = re.compile(
    r"\b(?P<subject>[A-Z][a-z]{3,20})\s+(?:shall|will|must|agrees\s+to)\s+(?:[a-z]{3,20}ly\s+)?"
    r"(?P<verb>pay|notify|inform|reimburse|indemnify|invoice|refund|compensate|give)\s+(?:to\s+)?(?:the\s+)?"
    r"(?P<recipient>[A-Z][a-z]{3,20})\b(?![’'])"
)
_OBLIGATED_PARTY = re.compile(r"\b([A-Z][a-z]{3,20})\s+(?:shall|will|must|may)\s+(?!be\b|not\s+be\b)")
_MID_SENTENCE_PREFIX = re.compile(r"(?:\b[a-z]+,?|\b(?:The|An?|Each|Any|All))\s+\Z")
_MAX_RENUMBERED_SECTIONS = 3

_EXAMPLE_CONTRACT = """1. Definitions

1.1 "Review Period" means the ten days after delivery.

1.2 "Batch" means one delivery.

1.3 "Site" means the Buyer's yard.

2. Acceptance

2.1 The Buyer shall inspect each Batch in the Review Period, and pay when the Review Period ends.
"""


def _find_term_uses(document: ParsedDocument, term: str) -> list[Span]:
    """Return the standalone, mid-sentence occurrences of `term`, whose capitalisation identifies a defined term."""
    text = document.masked_text
    pattern = r"\s+".join(map(re.escape, term.split())) + r"(?=(?:e?s)?\b(?!-|\s+[A-Z]))"
    return [
        get_span(match)
        for match in re.finditer(pattern, text)
        if _MID_SENTENCE_PREFIX.search(text[max(0, match.start() - 60) : match.start()])
    ]


def _renumber_siblings(document: ParsedDocument, outline: Outline, deleted_section: Section) -> list[Splice] | None:
    """Return the changes that renumber the sections after `deleted_section`.

    Return None if there are too many of them, or if other paragraphs cite an affected label.
    """
    siblings = outline.get_following_siblings(deleted_section)
    if len(siblings) > _MAX_RENUMBERED_SECTIONS:
        return None
    changes = []
    for section in [deleted_section, *siblings]:
        label_pattern = re.escape(section.label)
        mentions = list(re.finditer(rf"{label_pattern}(?<![\d.]{label_pattern})(?!\.?\d)", document.text))
        paragraph = document.get_paragraph(section.label_span.start)
        if any(not paragraph.start <= mention.start() < paragraph.end for mention in mentions):
            return None
        if section is not deleted_section:
            spans = {section.label_span, *map(get_span, mentions)}  # the label may recur in an HTML id
            changes += [
                Splice(span, increment_label(document.text[span.start : span.end], -1)) for span in sorted(spans)
            ]
    return changes


@define_operator(
    "deleted-definition",
    kind="deleted-definition",
    genres=FORMAL_GENRES,
    requirement="a list of definitions whose terms it uses",
    examples=[(_EXAMPLE_CONTRACT, '"Batch" means one delivery.\n\n1.3 ', "")],
    counterexamples=[
        _EXAMPLE_CONTRACT.replace("each Batch in the Review Period", "it").replace("the Review Period ends", "due")
    ],
)
def delete_definition(document: ParsedDocument, rng: Random) -> Iterator[Proposal]:
    text = document.masked_text
    definitions = [
        (paragraph, match["term"], match.start("term"))
        for paragraph in document.paragraphs
        if (match := _DEFINITION.match(text, *paragraph))
    ]
    if len(definitions) < 3:
        return
    outline = parse_outline(document)
    sections_by_start = {section.span.start: section for section in outline.sections.values()}
    quoted_terms = [match["term"].removesuffix("s") for match in _QUOTED_TERM.finditer(text)]
    candidates = [
        (paragraph, term, term_start)
        for paragraph, term, term_start in definitions
        if term not in _SELF_EXPLANATORY_TERMS and not term.isupper() and text[paragraph.end - 1] in ".;"
    ]
    # Prefer the end of the list, which needs the least renumbering, and multi-word terms, which are more noticeable.
    candidates = sorted(shuffle_copy(candidates[-MAX_CANDIDATES:], rng), key=lambda candidate: " " not in candidate[1])
    for paragraph, term, term_start in candidates:
        section = sections_by_start.get(paragraph.start)
        is_lettered = not section and re.search(r"[.)]", text[paragraph.start : term_start])
        if is_lettered or (section and section.span != paragraph) or quoted_terms.count(term.removesuffix("s")) > 1:
            continue
        if not section and re.match(r"\(?[a-z]{1,3}[.)]", document.get_text_after(paragraph.end)):  # has sub-items
            continue
        renumbering = _renumber_siblings(document, outline, section) if section else []
        uses = [span for span in _find_term_uses(document, term) if not paragraph.start <= span.start < paragraph.end]
        if renumbering is not None and uses:
            deletion = make_proposal(
                expand_to_lines(document, paragraph),
                "",
                shuffle_copy(uses, rng)[:8] if len(uses) > 8 else uses,
                f'"{term}" is used as a defined term, but the document never defines it.',
                term,
                "undefined",
                "not defined",
                "definition",
            )
            yield replace(deletion, changes=(*deletion.changes, *renumbering))


@define_operator(
    "term-drift",
    kind="term-drift",
    genres=("contract",),
    requirement="a defined term that it uses at least twice",
    examples=[(_EXAMPLE_CONTRACT, "Review Period ends", "Review Window ends")],
    counterexamples=[_EXAMPLE_CONTRACT.replace("Review Period", "Review Slot")],
)
def change_defined_term(document: ParsedDocument, rng: Random) -> Iterator[Proposal]:
    text = document.masked_text
    definition_spans = {match["term"]: get_span(match) for match in reversed(list(_QUOTED_TERM.finditer(text)))}
    candidates = [term for term in definition_spans if term.split()[-1] in _TERM_SYNONYMS]
    for term in shuffle_copy(candidates, rng)[:MAX_CANDIDATES]:
        *leading_words, last_word = term.split()
        new_term = " ".join([*leading_words, _TERM_SYNONYMS[last_word]])
        if re.search(r"\s+".join(new_term.removesuffix("s").split()), text):
            continue
        for use in shuffle_copy(_find_term_uses(document, term)[1:], rng):
            yield make_proposal(
                Span(use.end - len(last_word), use.end),
                _TERM_SYNONYMS[last_word],
                [definition_spans[term]],
                f'"{new_term}" is capitalised like a defined term but is not defined; elsewhere the term is "{term}".',
                last_word,
                "undefined",
                "defined term",
                "terminology",
            )


@define_operator(
    "wrong-party",
    kind="wrong-party",
    genres=("contract",),
    requirement="a duty that one named party owes to another",
    examples=[
        (
            "The Buyer shall pay the Seller. The Seller shall deliver. The Buyer shall inspect.",
            "the Seller.",
            "the Buyer.",
        )
    ],
    counterexamples=["The Buyer shall pay the Price. The Price includes tax. The Buyer shall inspect."],
)
def change_party(document: ParsedDocument, rng: Random) -> Iterator[Proposal]:
    text = document.masked_text
    parties = set(_OBLIGATED_PARTY.findall(text))
    for obligation in shuffle_copy(_OBLIGATION.finditer(text), rng):
        subject, recipient = obligation["subject"], obligation["recipient"]
        start, end = obligation.span()
        previous_words = text[max(0, start - 60) : start].split()[-1:]
        is_compound_name = any(word.istitle() and word.isalpha() and word != "The" for word in previous_words) or (
            document.get_text(Span(end, end + 60))[:1].isupper()
        )
        if (
            recipient in parties
            and recipient != subject
            and not is_compound_name
            and "Party" not in (subject, recipient)
        ):
            yield make_proposal(
                get_span(obligation, "recipient"),
                subject,
                [get_span(obligation, "subject")],
                f"The clause has {subject} {obligation['verb']} itself; the second party named should be {recipient}.",
                "itself",
                "wrong party",
                recipient,
            )


OPERATORS = (delete_definition, change_defined_term, change_party)
