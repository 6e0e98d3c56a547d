"""Parse the numbered sections of a document and the cross-references to them."""

import re
from collections import Counter
from functools import lru_cache

from msgspec.structs import replace

from flawbench.core.records import Record, Span
from flawbench.planting.operators.prose.base import get_span
from flawbench.planting.operators.prose.parsed import ParsedDocument

_LABEL = r"\d{1,2}(?:\.\d{1,2}){0,3}"
_SECTION_MARKER = re.compile(
    rf"(?P<heading>#{{1,6}}\s+)?(?P<word>(?i:section|article|clause)\s+|§\s?)?(?P<label>{_LABEL})"
    r"(?P<delimiter>[.):])?(?:\s+|\Z)"
)
_CAPTION_WORDS = "table|figure|schedule|exhibit|appendix|annex"
_CAPTION = re.compile(
    rf"(?:#{{1,6}}\s+)?(?P<word>(?i:{_CAPTION_WORDS}))\s+(?P<label>\d{{1,2}}|[A-H])(?:\.(?!\d)|:|\s+[-–—A-Z(]|\s*$)",
    re.MULTILINE,
)
_REFERENCE = re.compile(
    rf"(?:\b(?P<word>section|clause|article|paragraph|{_CAPTION_WORDS})s?\s+|§\s?)"
    rf"(?P<label>{_LABEL}|[a-h])(?![\w-]|\.\d)(?:\([a-z]{{1,4}}\))*(?:\s+\((?P<title>[^()]{{3,80}})\))?"
)
_EXTERNAL_SOURCE_SUFFIX = re.compile(
    r"(?:(?:and|or|to|through|,) ?[\d.]+ )?(?:of|in|under) (?!th(?:is|ese)\b|the agreement\b)"
)
_STATUTE_PREFIX = re.compile(r"(?:[A-Z]{3,}|U\.S\.C\.|C\.F\.R\.|Act|Code|\d{4}),?\s+\Z")
_TITLE = re.compile(r"[A-Z][^.:;]{2,70}(?=[.:]|\Z)")
_HEADING_INDENT = -9  # below every real indent, so that list items nest under a heading


class Section(Record, frozen=True):
    """A numbered clause, section, table, figure or attachment."""

    series: str  # "" for clauses and sections; otherwise "table", "schedule", …
    label: str  # fully qualified, as in a reference: "8.4", even if a nested list shows only "4."
    label_span: Span
    span: Span  # includes subsections
    body_start: int
    title: str


class Reference(Record, frozen=True):
    span: Span
    label_span: Span
    keyword: str  # the word before the label: "clause", "table", …
    series: str
    label: str
    title: str


class Outline(Record, frozen=True):
    # Keyed by (series, label). The last occurrence wins, which skips a table of contents.
    sections: dict[tuple[str, str], Section]
    references: list[Reference]  # internal references, including unresolved ones

    def resolve_reference(self, reference: Reference) -> Section | None:
        return self.sections.get((reference.series, reference.label))

    def get_following_siblings(self, section: Section) -> list[Section]:
        """Return the consecutively numbered sections after `section` at the same level."""
        siblings: list[Section] = []
        while sibling := self.sections.get((section.series, increment_label(section.label, len(siblings) + 1))):
            siblings.append(sibling)
        return siblings


def increment_label(label: str, step: int) -> str:
    """Add `step` to the last component of `label`, preserving zero padding: "1.09" + 1 is "1.10", "b" + 1 is "c"."""
    if label.isalpha():
        return chr(ord(label) + step)
    parent_label, separator, number = label.rpartition(".")
    return f"{parent_label}{separator}{int(number) + step:0{len(number) if number[0] == '0' else 1}}"


def _match_section_marker(document: ParsedDocument, paragraph: Span) -> re.Match[str] | None:
    """Return the section number that starts `paragraph`, or None if there is none."""
    marker = _SECTION_MARKER.match(document.masked_text, *paragraph)
    if not marker:
        return None
    precedes_capital = document.masked_text[marker.end() : marker.end() + 1].isupper()
    if marker["word"]:  # reject a sentence that starts with a reference
        return marker if marker["delimiter"] or precedes_capital or marker.end() == paragraph.end else None
    if marker["delimiter"] or marker["heading"] or "." in marker["label"]:
        return marker
    return marker if precedes_capital and paragraph.end - paragraph.start < 60 else None


def _measure_indent(document: ParsedDocument, paragraph: Span) -> int:
    line_start = document.text.rfind("\n", 0, paragraph.start) + 1
    prefix = document.text[line_start : paragraph.start].expandtabs(4)
    return len(prefix) - len(prefix.lstrip())


def _parse_sections(document: ParsedDocument) -> list[Section]:
    sections: list[Section] = []
    ends_by_index: dict[int, int] = {}
    stack: list[tuple[int, int]] = []  # (index, indent) of each section that contains the current paragraph
    for paragraph in document.paragraphs:
        if caption := _CAPTION.match(document.masked_text, *paragraph):
            series, label_span = caption["word"].lower(), get_span(caption, "label")
            if series not in ("table", "figure"):
                stack.clear()
            sections.append(Section(series, caption["label"], label_span, paragraph, label_span.end, ""))
        elif marker := _match_section_marker(document, paragraph):
            label = marker["label"]
            indent = _HEADING_INDENT if marker["heading"] or marker["word"] else _measure_indent(document, paragraph)
            while stack and not (
                label.startswith(sections[stack[-1][0]].label + ".") if "." in label else indent > stack[-1][1] + 1
            ):
                stack.pop()
            if stack and "." not in label:
                label = f"{sections[stack[-1][0]].label}.{label}"
            stack.append((len(sections), indent))
            title_match = _TITLE.match(document.get_text(Span(marker.end(), min(paragraph.end, marker.end() + 200))))
            title = title_match[0] if title_match and len(title_match[0].split()) < 8 else ""
            sections.append(Section("", label, get_span(marker, "label"), paragraph, marker.end(), title))
        elif document.masked_text[paragraph.start] == "#":
            stack.clear()
        ends_by_index |= {index: paragraph.end for index, _ in stack}
    return [
        replace(section, span=Span(section.span.start, ends_by_index.get(index, section.span.end)))
        for index, section in enumerate(sections)
    ]


@lru_cache(maxsize=1)
def parse_outline(document: ParsedDocument) -> Outline:
    """Return the sections of `document` and its unambiguous internal references."""
    sections = _parse_sections(document)
    section_label_spans = {section.label_span for section in sections}
    references = []
    for match in _REFERENCE.finditer(document.lowercase_text):
        label_span = get_span(match, "label")
        prefix, suffix = (
            document.masked_text[max(0, match.start() - 12) : match.start()],
            document.get_text_after(match.end()),
        )
        is_external = _EXTERNAL_SOURCE_SUFFIX.match(suffix) or _STATUTE_PREFIX.search(prefix)
        if label_span not in section_label_spans and not is_external:
            keyword = match["word"] or "section"
            series = keyword if keyword in _CAPTION_WORDS else ""
            title = document.get_text(get_span(match, "title")) if match["title"] else ""
            references.append(
                Reference(get_span(match), label_span, keyword, series, document.get_text(label_span), title)
            )
    # A duplicate label, as in a schedule with its own numbering, does not identify one section.
    label_counts = Counter(
        (section.series, section.label) for section in sections if section.span.end - section.span.start > 80
    )
    return Outline(
        {(section.series, section.label): section for section in sections},
        [reference for reference in references if label_counts[reference.series, reference.label] < 2],
    )
