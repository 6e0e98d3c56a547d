"""The scope filter of a book item: which findings concern the chapter under review. `review` and the bench share it."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from flawbench.core.records import Finding, Item, Review, Span
from flawbench.scoring.change_scope import keep_findings
from flawbench.scoring.deduplication import LocatedFinding, make_located_finding
from flawbench.scoring.quote_location import QuoteLocator

_MAX_SCANNED_CHARACTERS = 2_000
_QUOTED_PHRASE = re.compile(r"(?<!\w)[\"“‘'`«„]([^\"“”`«»\n]{3,200}?)[.,]?[\"”’'`»“](?!\w)")
_WORD_AND_SUCCESSOR = re.compile(r"\b(\w+)(?=(\.? \w+)?)")


def locate_in_chapter(finding: Finding, item: Item, locator: QuoteLocator) -> LocatedFinding | None:
    """Locate `finding`, or return None if it belongs to the review of an earlier chapter.

    A finding may quote only the earlier side of a conflict. It is then located at the other side: a name or quoted
    phrase of its explanation that occurs in the chapter under review and in no earlier one.
    """
    located = make_located_finding(finding, locator)
    if not located.spans or not all(item.resolve_location(span).document.is_earlier for span in located.spans):
        return located
    for phrase in _iter_cited_phrases(finding.explanation[:_MAX_SCANNED_CHARACTERS]):
        pattern = re.compile(r"\s+".join(map(re.escape, phrase.split())) + r"(?!\w)")
        match = pattern.search(item.primary_document.text)
        if match and not any(pattern.search(document.text) for document in item.earlier_documents):
            return LocatedFinding(replace(finding, quote=match[0], line=None, end_line=None), (Span(*match.span()),))
    return None


def _iter_cited_phrases(explanation: str) -> Iterator[str]:
    """Yield the quoted phrases of `explanation`, then its capitalized words, in pairs and alone."""
    yield from filter(str.strip, _QUOTED_PHRASE.findall(explanation))
    for word, successor in _WORD_AND_SUCCESSOR.findall(explanation):
        if word.istitle():
            yield from (word + successor, word) if successor.istitle() else (word,)


def filter_by_chapter(review: Review, item: Item, locator: QuoteLocator) -> Review:
    """Remove the findings that `review` would not show, because they concern only the earlier chapters of `item`."""
    if not item.earlier_documents:
        return review
    return keep_findings(review, (finding for finding in review.findings if locate_in_chapter(finding, item, locator)))
