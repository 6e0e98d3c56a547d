"""Verification that a finding cites a passage of the requirements document."""

import re

from flawbench.core.records import Document, Finding
from flawbench.dataset.items import make_item
from flawbench.scoring.normalization import normalize_text
from flawbench.scoring.quote_location import QuoteLocator
from flawbench.workflows.loop.tokenization import WORD_PATTERN

# A shorter match is a term or a label, which does not show a citation.
_MIN_FRAGMENT_WORDS = 4
_MIN_SENTENCE_WORDS = 2

_QUOTATION = re.compile(r"""["“«`]([^"“”«»`]+)["”»`]|(?<!\w)['‘](.{1,600}?)['’](?!\w)""")
_LABEL_PREFIX = re.compile(r"^.{0,20}?[:.)—–] ")  # as in "R2: …"
_SENTENCE_END = re.compile(r"(?<=[.!?;:])\s+|[。！？]|\n\s*\n|^[ \t]*(?:[-*+]|\d+[.)])\s|^#.*", re.MULTILINE)


class Contract:
    """The requirements document that `--contract` names."""

    def __init__(self, document: Document) -> None:
        self.document = document
        self._locator = QuoteLocator(make_item(document.name, [Document("requirements.md", document.text)]))
        self._sentence_word_counts = {
            normalize_text(sentence, True): word_count
            for sentence in _SENTENCE_END.split(document.text)
            if (word_count := _count_words(sentence)) >= _MIN_SENTENCE_WORDS
        }

    def is_cited_by(self, finding: Finding, reviewed_text: str) -> bool:
        """Return whether `finding` quotes the contract. A quote from `reviewed_text` does not count."""
        rule = finding.rule or ""
        if any(map(self._find_cited_passages, [rule, _LABEL_PREFIX.sub("", rule), *_extract_quotations(rule)])):
            return True
        quotes = [finding.quote, *_extract_quotations(finding.explanation)]
        passages = (passage for quote in quotes for passage in self._find_cited_passages(quote))
        if any(passage not in normalize_text(reviewed_text, True) for passage in passages):
            return True
        finding_text = normalize_text(f"{rule} {finding.explanation}", True)
        return any(
            sentence in finding_text
            for sentence, word_count in self._sentence_word_counts.items()
            if word_count >= _MIN_FRAGMENT_WORDS
        )

    def _find_cited_passages(self, quote: str) -> list[str]:
        """Return the normalized passages of the contract that `quote` contains exactly.

        The locator matches approximately, but a requirement with an inserted "not" is an invented one.
        """
        spans = self._locator.locate_finding(Finding(explanation="", quote=quote))
        word_counts = {
            normalize_text(text := self.document.text[start:end], True): _count_words(text) for start, end in spans
        }
        return [
            passage
            for passage, word_count in word_counts.items()
            if (word_count >= _MIN_FRAGMENT_WORDS or passage in self._sentence_word_counts)
            and passage in normalize_text(quote, True)
        ]


def _count_words(text: str) -> int:
    return sum(token[0].isalnum() for token in WORD_PATTERN.findall(text))


def _extract_quotations(text: str) -> list[str]:
    return ["".join(groups) for groups in _QUOTATION.findall(text)]
