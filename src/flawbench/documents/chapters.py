"""Detection of chapter boundaries, front matter and back matter in a book."""

import re
from collections import defaultdict
from itertools import pairwise, takewhile
from statistics import median

from flawbench.core.number_words import SMALL_NUMBER_WORDS, TENS_WORDS
from flawbench.core.records import Span

_DIGIT_ORDINALS = "first|second|third|fourth|fifth|sixth|seventh|eighth|ninth"
_NUMBER_WORDS = (
    *SMALL_NUMBER_WORDS[1:],
    *TENS_WORDS,
    f"{_DIGIT_ORDINALS}|tenth|eleventh|twelfth|last",
    *(f"{word}th" for word in SMALL_NUMBER_WORDS[13:]),
    *(f"{word.removesuffix('y')}ieth" for word in TENS_WORDS),
)
_DIGIT_WORDS = (*SMALL_NUMBER_WORDS[1:10], _DIGIT_ORDINALS)
_NUMBER = rf"(?:\d+|(?-i:[IVXLC]+)|(?:the )?(?:{'|'.join(_NUMBER_WORDS)})(?:[- ](?:{'|'.join(_DIGIT_WORDS)}))?)\b"


def _compile_line_pattern(pattern: str) -> re.Pattern[str]:
    """Compile a regex for a line that contains only `pattern`, with optional Markdown markup."""
    return re.compile(rf"^[^\S\n]{{0,80}}(?:#+ *)?[*_]*(?P<label>{pattern})[*_#. \t]*$", re.IGNORECASE | re.MULTILINE)


# A title follows punctuation or starts with a capital, unlike the sentence "Chapter 3 shows that…".
_TITLE = r"(?:(?: ?[.:—–-]|[ \t]+(?-i:[^a-z\s])).{0,80})?"
CHAPTER_HEADING = _compile_line_pattern(
    rf"(?P<number>(?:chapter|chap\.|chapitre|cap[ií]tulo|capitolo|kapitel|hoofdstuk|глава)\s{{1,3}}{_NUMBER}){_TITLE}"
    r"|第.{1,6}[章回].{0,40}|\\chapter\*?[\[{].*"
)
_NUMERAL = _compile_line_pattern(r"\d{1,3}|(?-i:[IVXLC]+)")
_UNNUMBERED = _compile_line_pattern(rf"(?:prologue|epilogue|interlude){_TITLE}")
_DIVISION = _compile_line_pattern(rf"(?:volume|vol\.|book|part) {_NUMBER}{_TITLE}|\\part\*?\{{.*")
_BACK_MATTER_TITLE = (
    r"acknowledge?ments?|about the (?:author|publisher)|also by .{1,60}|colophon|transcriber['’]s notes?:?"
)
_BACK_MATTER_START = _compile_line_pattern(
    rf"(?P<finis>(?-i:THE END|The End|FINIS|Finis))|{_BACK_MATTER_TITLE}|\\backmatter|\\end\{{document\}}"
)
_MATTER_TITLE = rf"{_BACK_MATTER_TITLE}|(?:table of )?contents|dedication|preface|foreword|title page|copyright"
_MATTER_LINE = _compile_line_pattern(
    rf"{_MATTER_TITLE}|copyright\b.*|©.*|isbn\b.*|.*all rights reserved.*|\\documentclass.*"
)
_IMPRINT_START = re.compile(r"[\s(*_]*(?:copyright|all rights reserved)|.{0,80}(?:©|\(c\)|\d{4})", re.IGNORECASE)
_HEADING = re.compile(r"^(#{1,6}) +\S.*", re.MULTILINE)
_CODE_BLOCK = re.compile(r"^```.*\n(?:(?!```).*\n)*+```", re.MULTILINE)
_GUTENBERG_START = re.compile(
    r"\*\*\* ?START OF TH\w+ PROJECT GUTENBERG[^*]{0,300}\*\*\*\s*"
    r"(?:(?:Produced|E-?text prepared) by(?:.+\n)+)?"
)
_GUTENBERG_END = re.compile(r"\n(?:\*\*\* ?END OF TH\w+ PROJECT GUTENBERG|End of (?:the )?Project Gutenberg)")

_MAX_ENTRY_LENGTH = 120  # maximum text after an entry in a table of contents
_MIN_CHAPTER_LENGTH = 1500  # minimum median length of the chapters under bare numerals
_MIN_PROSE_LENGTH = 100  # a section with less prose than this is front or back matter
# The largest share of a text that is excluded for a copyright line, and for a heading such as "Acknowledgements".
_MAX_COPYRIGHT_SHARE, _MAX_MATTER_SHARE = 0.1, 0.3
_SENTENCE_END = re.compile(r"[.!?…][\"”’»)*_]*(?:\s|$)")


def find_gutenberg_body(text: str) -> Span:
    """Return the span of `text` between the Project Gutenberg header and footer, where present."""
    start, end = _GUTENBERG_START.search(text), _GUTENBERG_END.search(text)
    return Span(start.end() if start else 0, end.start() if end else len(text))


def count_prose_characters(text: str) -> int:
    """Count the characters of `text` that are in sentences, as opposed to titles, contents and imprints."""

    def has_sentences(paragraph: str) -> bool:
        if re.search("[。！？]", paragraph):
            return True
        lowercase_word_count = sum(word[0].isalpha() and not word[0].isupper() for word in paragraph.split())
        return lowercase_word_count >= 2 and bool(_SENTENCE_END.search(paragraph))

    # A paragraph of the story may mention a copyright notice.
    text = _MATTER_LINE.sub(lambda line: "" if _is_imprint(line["label"]) else line[0], text)
    for heading_pattern in (CHAPTER_HEADING, _DIVISION, _HEADING):
        text = heading_pattern.sub("", text)
    return sum(len(paragraph.strip()) for paragraph in re.split(r"\n[^\S\n]*\n", text) if has_sentences(paragraph))


def _is_imprint(line: str) -> bool:
    """Return whether `line`, a match of `_MATTER_LINE`, is not just a paragraph that mentions reserved rights."""
    return "all rights reserved" not in line.lower() or bool(_IMPRINT_START.match(line))


def is_front_or_back_matter(text: str, book_length: int) -> bool:
    """Return whether `text`, from a book of `book_length` characters, is a title page, a dedication or similar."""
    if _MATTER_LINE.search(text[:_MIN_CHAPTER_LENGTH]):
        if len(text) <= _MAX_COPYRIGHT_SHARE * book_length:
            return True
    elif len(text) >= _MIN_CHAPTER_LENGTH:
        return False
    return count_prose_characters(text) < _MIN_PROSE_LENGTH


def find_numbered_chapters(text: str) -> list[Span]:
    """Return the spans of the chapters under numbered headings, or an empty list if there are fewer than two."""
    masked_text = _mask_code_blocks(text)
    headings = _drop_table_of_contents(
        text, [heading for heading in CHAPTER_HEADING.finditer(masked_text) if _is_standalone(text, heading)]
    )
    if len(headings) < 2:
        headings = [heading for heading in _NUMERAL.finditer(masked_text) if _is_standalone(text, heading)]
        if [heading["label"] for heading in headings[:3]] not in (["1", "2", "3"], ["I", "II", "III"]):
            return []
        if not _has_chapter_length([heading.start() for heading in headings], len(text)):
            return []
    unnumbered_headings = [
        heading
        for heading in _UNNUMBERED.finditer(masked_text)
        if _is_standalone(text, heading)
        and not CHAPTER_HEADING.match(text[heading.end() : heading.end() + 200].lstrip())
    ]
    return _build_chapter_spans(text, sorted(heading.start() for heading in headings + unnumbered_headings))


def extract_title(chapter: str) -> str:
    """Return the first line of `chapter` without markup, truncated to 80 characters."""
    line = chapter.strip().partition("\n")[0][:300]
    return re.sub(r"^\\chapter\*?(\[.*?\])?|\\label\{.*|[#*_{}]", "", line).strip()[:80]


def find_titled_chapters(text: str) -> list[Span]:
    """Return the sections under the highest Markdown heading level that repeats, if they are chapter-length."""
    starts_by_level = defaultdict(list)
    for heading in _HEADING.finditer(_mask_code_blocks(text)):
        if not _DIVISION.match(heading[0]):
            starts_by_level[len(heading[1])].append(heading.start())
    starts = next((starts for _, starts in sorted(starts_by_level.items()) if len(starts) > 1), [])
    if not starts or not _has_chapter_length(starts, len(text), 3 * _MIN_CHAPTER_LENGTH):
        return []
    return _build_chapter_spans(text, starts)


def _mask_code_blocks(text: str) -> str:
    return _CODE_BLOCK.sub(lambda block: "`" * len(block[0]), text)


def _has_chapter_length(starts: list[int], end: int, min_length: int = _MIN_CHAPTER_LENGTH) -> bool:
    return median(next_start - start for start, next_start in pairwise([*starts, end])) >= min_length


def _is_standalone(text: str, heading: re.Match[str]) -> bool:
    """Return False if `heading`, such as "Chapter 3.", starts a line only because a sentence was hard-wrapped."""
    previous_line = text[text.rfind("\n", 0, max(heading.start() - 1, 0)) + 1 : heading.start()].strip()
    has_markup = heading[0].lstrip().startswith(("#", "\\"))
    return has_markup or len(previous_line) < 40 or not (previous_line[-1].isalpha() or previous_line[-1] == ",")


def _drop_table_of_contents(text: str, headings: list[re.Match[str]]) -> list[re.Match[str]]:
    """Drop the table of contents: leading `headings` with no text under them, whose first label recurs later."""
    labels = [(heading["number"] or heading["label"]).casefold() for heading in headings]
    gaps = (len(text[current.end() : following.start()].strip()) for current, following in pairwise(headings))
    empty_count = len(list(takewhile(lambda gap: gap < _MAX_ENTRY_LENGTH, gaps)))
    if not empty_count or labels[0] not in labels[empty_count:]:
        return headings
    return headings[labels.index(labels[0], empty_count) :]


def _build_chapter_spans(text: str, starts: list[int]) -> list[Span]:
    """Return a span for each chapter start in `starts`, excluding front matter and back matter."""
    spans = [] if is_front_or_back_matter(text[: starts[0]], len(text)) else [Span(0, starts[0])]
    for start, end in pairwise([*starts, len(text)]):
        body_start = text.find("\n", start, end) + 1 or end
        # Back matter, and the heading of the next volume, belong to no chapter.
        if end == len(text):
            end = _find_back_matter(text, body_start)
        elif volume := _DIVISION.search(text, max(body_start, end - 2 * _MAX_ENTRY_LENGTH), end):
            end = (
                volume.start()
                if _is_standalone(text, volume) and not count_prose_characters(text[volume.end() : end])
                else end
            )
        has_matter_title = re.fullmatch(_MATTER_TITLE, extract_title(text[start:body_start]), re.IGNORECASE)
        if text[body_start:end].strip() and not (has_matter_title and end - start <= _MAX_MATTER_SHARE * len(text)):
            spans.append(Span(start, end))
    return spans


def _find_back_matter(text: str, body_start: int) -> int:
    """Return the offset at which the back matter starts, or `len(text)` if there is none.

    A story may continue after "The End", and a contract after its "Acknowledgements".
    """
    end = len(text)
    for closing in reversed(
        [match for match in _BACK_MATTER_START.finditer(text, body_start) if _is_standalone(text, match)]
    ):
        following_text = text[closing.end() : end]
        is_short = len(text) - closing.start() <= _MAX_MATTER_SHARE * len(text)
        if not is_short or (
            count_prose_characters(following_text) and (closing["finis"] or _HEADING.search(following_text))
        ):
            break
        end = closing.start()
    return end
