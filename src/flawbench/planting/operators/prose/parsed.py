"""A prose document, parsed once for all operators. Every derived string has the same offsets as the source text."""

import re
from bisect import bisect_right
from collections import Counter
from functools import cached_property
from itertools import pairwise

from flawbench.core.records import Document, Span
from flawbench.documents.genre import WORD as WORD
from flawbench.documents.genre import Genre, classify_word_counts


def make_word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


FUNCTION_WORDS = make_word_set(
    """a about above after again against ago all almost also although am among an and another any are around
    as at back be because been before being below between both but by can could did do does down during each
    either even ever every few for from had has have he her here hers herself him himself his how however i if
    in into is it its just last least less like many may me might more most much must my myself neither never
    next no nor not now of off on once one only onto or other our out over own per quite rather s said same
    shall she should since so some still such t than that the their them then there these they this those
    though through till to too under unless until up upon us very was we well were what when where whether
    which while who whom whose why will with within without would yet you your"""
)
_ABBREVIATIONS = make_word_set("mr mrs ms dr st prof capt col rev no fig inc ltd co vs al etc sec art approx")

# Every alternative is either bounded or consumes what it scans, so masking runs in linear time.
_MARKDOWN_MARKUP = re.compile(
    r"\A---\n(?s:.{0,2000}?)\n---$|^ {0,12}(```|~~~)(?s:.*?)(?:^ {0,12}\1|\Z)|<!--(?s:.*?)(?:-->|\Z)"
    r"|(?:^ {0,12}(?:\.\. |>>> ).*|::$)(?:\n++[ \t].*)*+"  # reStructuredText's directives and literal blocks
    r"|</?[a-zA-Z][^<>]{0,300}>|https?://[^\s<>]+|\]\([^()\s]{0,300}\)|`[^`\n]{1,200}`|[*_\[\]\\]",
    re.MULTILINE,
)
_LATEX_MARKUP = re.compile(
    r"\\documentclass(?s:.*?)(?:\\begin\{document\}|\Z)|\\[$%&]|%.*|\$[^$]{1,300}\$"
    r"|\\begin\{(verbatim|lstlisting|minted|equation|align|tikzpicture|comment)(?s:.*?)(?:\\end\{\1\*?\}|\Z)"
    r"|\\(?:label|\w{0,5}ref|cite\w{0,6}|begin|end|url|input|include\w{0,8}|[vh]space)\*?"
    r"(?:\[[^\]\n]{0,80}\])?\{[^{}]{0,200}\}|\\[a-zA-Z]+\*?|\\[,;\\ ]|[{}~]|``|''"
)
_LATEX_REPLACEMENTS = {"``": " “", "''": "” ", r"\$": " $", r"\%": "% ", r"\&": "  ", r"\pounds": "      £"}
_BLOCK_MARKER = re.compile(r"\s*(?:[-•>] |\(?(?:\d[\d.]{0,8}|[a-z]{1,3})[.)] |\d{1,2}\.\d)")
_SENTENCE_END = re.compile(r"[.!?][\"”’')]{0,3}(?=\s+[“\"‘'(]?[A-Z])")
_DIALOGUE = re.compile(
    r"“[^”]*”?|\"[^\"]*\"?|«[^»]*»?|‘(?:[^’]|(?<![.,!?;:—…-])’)*+’?"
    r"|'(?<!\w')(?=[A-Z])(?:[^']|(?<![.,!?;:—…-])')*+'?|^[—–>](?s:.*)",
    re.MULTILINE,
)


def _mask_markup(markup: re.Match[str]) -> str:
    return _LATEX_REPLACEMENTS.get(markup[0]) or "\n".join(" " * len(line) for line in markup[0].split("\n"))


def _find_span_at(spans: list[Span], offset: int) -> Span:
    """Return the last of the sorted `spans` that starts at or before `offset`, or else the first."""
    return spans[max(0, bisect_right(spans, offset, key=lambda span: span.start) - 1)]


class ParsedDocument:
    """The text of a prose document, with its genre, paragraphs, sentences and word counts computed on demand."""

    def __init__(self, document: Document) -> None:
        self.text = document.text
        self.is_latex = document.name.lower().endswith(".tex")
        # Markup, code and URLs become spaces. Operators search `masked_text`, so they never edit those.
        self.masked_text = (_LATEX_MARKUP if self.is_latex else _MARKDOWN_MARKUP).sub(_mask_markup, self.text)
        # "İ" is the only character whose lowercase form is longer, which would shift the offsets.
        self.lowercase_text = self.masked_text.replace("İ", "I").lower()

    def get_text(self, span: Span) -> str:
        """Return the masked text of `span` with whitespace collapsed."""
        return " ".join(self.masked_text[span.start : span.end].split())

    def get_text_before(self, offset: int, length: int = 40) -> str:
        """Return the `length` characters before `offset`, in lowercase with whitespace collapsed."""
        return " ".join(self.lowercase_text[max(0, offset - length) : offset].split())

    def get_text_after(self, offset: int, length: int = 40) -> str:
        """Return the `length` characters from `offset`, in lowercase with whitespace collapsed."""
        return " ".join(self.lowercase_text[offset : offset + length].split())

    def is_markup_free(self, span: Span) -> bool:
        """Return whether `span` can be moved or deleted without breaking markup inside or adjacent to it."""
        start = max(0, span.start - 1)
        return self.text[start : span.end + 1] == self.masked_text[start : span.end + 1]

    @cached_property
    def word_counts(self) -> Counter[str]:
        """Case-sensitive word frequencies."""
        return Counter(WORD.findall(self.masked_text))

    @cached_property
    def lowercase_word_counts(self) -> Counter[str]:
        counts: Counter[str] = Counter()
        for word, count in self.word_counts.items():
            counts[word.lower()] += count
        return counts

    @cached_property
    def genre(self) -> Genre:
        return classify_word_counts(self.lowercase_word_counts)

    @cached_property
    def wrap_width(self) -> int | None:
        """The column at which the text is hard-wrapped, or None if it is not."""
        lines = self.text.split("\n")
        wrapped_lengths = sorted(
            len(line)
            for line, next_line in pairwise(lines)
            if len(line) > 30 and line[-1].isalpha() and next_line.lstrip()[:1].islower()
        )
        wrapped_count = len(wrapped_lengths)
        long_line_count = sum(len(line) > 160 for line in lines)
        if not wrapped_lengths or wrapped_lengths[wrapped_count // 2] > 130 or long_line_count > wrapped_count:
            return None
        return wrapped_lengths[wrapped_count * 49 // 50]

    @cached_property
    def paragraphs(self) -> list[Span]:
        """The spans of paragraphs, headings, list items and table rows, without surrounding whitespace."""
        spans: list[Span] = []
        offset, previous_line = 0, ""
        for line in self.masked_text.split("\n"):
            if stripped_line := line.strip():
                start = offset + len(line) - len(line.lstrip())
                end = start + len(stripped_line)
                if self._is_continuation(previous_line, stripped_line):
                    start = spans.pop().start
                spans.append(Span(start, end))
            offset, previous_line = offset + len(line) + 1, line.rstrip()
        return spans

    def _is_continuation(self, previous_line: str, line: str) -> bool:
        """Return whether `line` belongs to the same paragraph as `previous_line`."""
        if not previous_line or previous_line[0] in "#|" or line[0] in "#|" or (self.is_latex and "&" in previous_line):
            return False
        follows_punctuation = previous_line[-1] in ".!?:;\"”’'"
        if _BLOCK_MARKER.match(line) and (follows_punctuation or len(previous_line) < 50 or not self.wrap_width):
            return False
        if self.wrap_width and len(previous_line) > 0.7 * self.wrap_width:
            return True
        return not follows_punctuation and line[0].islower()

    @cached_property
    def sentences(self) -> list[Span]:
        spans = []
        for start, end in self.paragraphs:
            for terminator in _SENTENCE_END.finditer(self.masked_text, start, end):
                word = self.get_text_before(terminator.start(), 8).rpartition(" ")[2].lstrip("“\"‘'(-—")
                # A number at the start of a sentence is a clause number, whose period does not end the sentence.
                ends_with_number = word[-1:].isdigit() and terminator.start() - start > 12
                is_abbreviation = word in _ABBREVIATIONS or (len(word) == 1 and word != "i") or "." in word
                if ends_with_number or not is_abbreviation:
                    spans.append(Span(start, terminator.end()))
                    start = terminator.end()
                    while self.masked_text[start].isspace():
                        start += 1
            spans.append(Span(start, end))
        return spans

    @cached_property
    def narration_text(self) -> str:
        """`masked_text` with every character of dialogue replaced by a double quote."""
        segments, offset = [], 0
        for start, end in self.paragraphs:
            for dialogue in _DIALOGUE.finditer(self.masked_text, start, end):
                segments += [self.masked_text[offset : dialogue.start()], '"' * len(dialogue[0])]
                offset = dialogue.end()
        return "".join([*segments, self.masked_text[offset:]])

    def is_narration(self, span: Span) -> bool:
        """Return whether `span` contains no dialogue or quotation."""
        return self.narration_text.find('"', span.start, span.end) < 0

    def get_paragraph(self, offset: int) -> Span:
        return _find_span_at(self.paragraphs, offset)

    def get_sentence(self, offset: int) -> Span:
        return _find_span_at(self.sentences, offset)

    def expand_span(self, span: Span, margin: int = 60) -> Span:
        """Extend `span` by whole words of its sentence, up to `margin` characters on each side."""
        min_start, max_end = self.get_sentence(span.start).start, self.get_sentence(span.end - 1).end
        start, end = max(min_start, span.start - margin), min(max_end, span.end + margin)
        while min_start < start < span.start and not (
            self.text[start - 1].isspace() and self.masked_text[start].strip()
        ):
            start += 1
        while span.end < end < max_end and not (self.text[end].isspace() and self.masked_text[end - 1].strip()):
            end -= 1
        return Span(start, end)

    def get_context_stems(self, span: Span, margin: int = 60) -> set[str]:
        """Return the stems of the content words within `margin` characters of `span`.

        Two mentions that share stems probably have the same referent.
        """
        start, end = self.expand_span(span, margin)
        words = WORD.findall(f"{self.lowercase_text[start : span.start]} {self.lowercase_text[span.end : end]}")
        return {word.removesuffix("s")[:5] for word in words if word not in FUNCTION_WORDS and len(word) > 2}
