"""Extraction of a PDF's text layer as paragraphs, without running headers, footers or page numbers."""

import re
from collections import Counter, defaultdict
from contextlib import closing
from statistics import quantiles

import pypdfium2

from flawbench.core.errors import BenchError
from flawbench.core.number_words import TENS_WORDS
from flawbench.documents.chapters import CHAPTER_HEADING

_UNMAPPED_GLYPH = re.compile(
    r"[\x00-\x08\x0e-\x1f\x7f-\x9f\ue000-\uf8ff\ufffd](?<![\uf0a7\uf0b7])"
)  # except Word's bullets
_MIN_UNMAPPED_COUNT, _CHARACTERS_PER_UNMAPPED_GLYPH = 5, 2_000
MAX_PAGES = 10_000
_MIN_PAGE_CHARACTERS = 20  # a scanned page may still have a stamp or a page number as text
_PAGE_NUMBER = re.compile(r"[-–—|•·~\[( ]*(?:page |p\. ?)?(\d{1,6})(?:(?: of | ?/ ?)\d+| \| page)?[-–—|•·~\]) ]*", re.I)
_PAGE_LABEL = re.compile(r"\bpage \d", re.IGNORECASE)
_HEADING = re.compile(
    r"#|(?:§|section|article|clause|part|schedule|annex|appendix|exhibit|rule|table|figure) ?\d", re.IGNORECASE
)
_NUMBER = re.compile(r"\d{1,6}")
# PDFium joins the lines around a line-end hyphen, and replaces the hyphen with this character.
_HYPHEN_MARKER = "\x02"
_HYPHENATED_WORD = re.compile(rf"\b(\w+){_HYPHEN_MARKER}(?=(\w*))")
_COMPOUND_PREFIX = re.compile(rf"non|self|half|well|cross|{'|'.join(TENS_WORDS)}|.*\d")
_TERMINAL_PUNCTUATION = re.compile(r"[.!?:;…][\"'”’)\]]*\Z")
_CLAUSE_LABEL = re.compile(r"(\d+(\.\d+)*\.|\d+(\.\d+)+|\(\w{1,4}\)|[•-]) ")

type _LinePosition = tuple[int, int]  # page index and line index


def convert_pdf(data: bytes, location: str) -> str:
    """Return the text of the PDF in `data`. `location` identifies the file in error messages."""
    try:
        with closing(pypdfium2.PdfDocument(data)) as document:
            if len(document) > MAX_PAGES:
                raise BenchError(f"{location}: the PDF exceeds the limit of {MAX_PAGES:,} pages. Split it.")
            bookmarks = [
                (destination.get_index(), bookmark)
                for bookmark in document.get_toc(2)
                if (destination := bookmark.get_dest())
            ]
            headings = {
                (page, bookmark.get_title().strip()): "#" * (bookmark.level + 1) for page, bookmark in bookmarks
            }
            texts = [page.get_textpage().get_text_range() for page in document]
    except pypdfium2.PdfiumError as error:
        if "password" in str(error):
            raise BenchError(f"{location}: the PDF is password-protected. Save an unprotected copy.") from error
        raise
    if sum(len(text.strip()) >= _MIN_PAGE_CHARACTERS for text in texts) * 2 < len(texts):
        raise BenchError(f"{location}: most pages have no text layer, so the PDF may be a scan. Run OCR on it.")
    pages = [[line.strip() for line in text.splitlines() if line.strip()] for text in _resolve_hyphenation(texts)]
    # Bookmarks identify the heading lines.
    for page_index, page in enumerate(pages):
        page[:] = [f"{headings.pop((page_index, line), '')} {line}".lstrip() for line in page]
    return _join_paragraphs(_remove_headers_and_footers(pages))


def _resolve_hyphenation(texts: list[str]) -> list[str]:
    """Remove the line-end hyphens that automatic hyphenation inserted, and keep those that the author wrote.

    The spelling of the same word elsewhere in `texts` decides. An ambiguous hyphen is kept.
    """
    texts = [text.replace("\ufffe", _HYPHEN_MARKER) for text in texts]
    full_text = "\n".join(texts).lower()
    compounds = set(re.findall(r"\b(\w+)-(?=(\w+))", full_text))
    words = set(re.findall(rf"[\w{_HYPHEN_MARKER}]+", full_text))
    breaks = _HYPHENATED_WORD.findall(full_text)
    is_auto_hyphenated = sum(prefix + suffix in words for prefix, suffix in breaks) > sum(
        pair in compounds for pair in breaks
    )

    def resolve_hyphen(match: re.Match[str]) -> str:
        prefix, suffix = match[1].lower(), match[2].lower()
        if (prefix, suffix) in compounds or not suffix[:1].isalpha():
            keep_hyphen = True
        elif prefix + suffix in words:
            keep_hyphen = False
        else:
            is_known_compound = match[2].istitle() or _COMPOUND_PREFIX.fullmatch(prefix)
            keep_hyphen = bool(
                is_known_compound
                or (min(len(prefix), len(suffix)) > 2 and {prefix, suffix} <= words)
                or not is_auto_hyphenated
            )
        return match[1] + "-" * keep_hyphen

    return [_HYPHENATED_WORD.sub(resolve_hyphen, text).replace(_HYPHEN_MARKER, "-") for text in texts]


def _remove_headers_and_footers(pages: list[list[str]]) -> list[str]:
    edge_lines = {
        (page_index, line_index): page[line_index]
        for page_index, page in enumerate(pages)
        if page
        for line_index in (0, len(page) - 1)
    }
    margin_positions = _find_page_numbers(edge_lines) | _find_running_headers(edge_lines, pages)
    return [
        line
        for page_index, page in enumerate(pages)
        for line_index, line in enumerate(page)
        if (page_index, line_index) not in margin_positions
    ]


def _find_page_numbers(edge_lines: dict[_LinePosition, str]) -> set[_LinePosition]:
    """Return the positions of the page numbers in `edge_lines`, at most one per page.

    A number qualifies if it is in sequence with those of nearby pages, or if it equals the 1-based page index and is in
    the footer or follows the word "page".
    """
    offsets = {
        position: int(match[1]) - position[0]
        for position, line in edge_lines.items()
        if (match := _PAGE_NUMBER.fullmatch(line))
    }
    page_offsets, offset_counts = (
        {(page_index, offset) for (page_index, _), offset in offsets.items()},
        Counter(offsets.values()),
    )
    line_by_page = {}
    for (page_index, line_index), offset in sorted(
        offsets.items(), key=lambda entry: (offset_counts[entry[1]], entry[0])
    ):
        is_sequential = any((page_index + step, offset) in page_offsets for step in (-2, -1, 1, 2))
        if is_sequential or (offset == 1 and (line_index or _PAGE_LABEL.search(edge_lines[page_index, line_index]))):
            line_by_page[page_index] = line_index
    return set(line_by_page.items())


def _find_running_headers(edge_lines: dict[_LinePosition, str], pages: list[list[str]]) -> set[_LinePosition]:
    """Return the positions of the `edge_lines` that recur unchanged, or with only a page number changing."""
    positions_by_pattern: dict[tuple[str, str, int | None], set[_LinePosition]] = defaultdict(set)
    for (page_index, line_index), line in edge_lines.items():
        heading = CHAPTER_HEADING.match(line) or (_HEADING.match(line) and not _PAGE_LABEL.search(line))
        if not heading and any(map(str.isalpha, line)):
            positions_by_pattern[line, "", None].add((page_index, line_index))
            numbers = list(_NUMBER.finditer(line))
            for number in numbers[:1] + numbers[-2:]:
                positions_by_pattern[line[: number.start()], line[number.end() :], int(number[0]) - page_index].add(
                    (page_index, line_index)
                )

    def is_non_heading(page_index: int, line_index: int) -> bool:
        """Headings may also be numbered in step with the pages, but never occur in a footer or mid-sentence."""
        return bool(
            line_index
            or _PAGE_LABEL.search(edge_lines[page_index, line_index])
            or "".join(pages[page_index][1:2])[:1].islower()
        )

    return {
        position
        for (_, _, offset), positions in positions_by_pattern.items()
        if len({page_index for page_index, _ in positions}) >= max(3, len(pages) // 3)
        and (offset is None or any(is_non_heading(*position) for position in positions))
        for position in positions
    }


def _join_paragraphs(lines: list[str]) -> str:
    """Join `lines` into paragraphs. A PDF stores none, so a line that ends short of the margin ends one."""
    width = quantiles(map(len, lines), n=5)[-1] if len(lines) > 1 else 0

    def is_paragraph_end(line: str, next_line: str) -> bool:
        if line.startswith("#") or next_line.startswith("#"):
            return True
        if _TERMINAL_PUNCTUATION.search(line):
            return len(line) < 0.85 * width or bool(_CLAUSE_LABEL.match(next_line) or CHAPTER_HEADING.match(next_line))
        return len(line) < 0.6 * width and not next_line[:1].islower()

    pairs = zip(lines, [*lines[1:], ""], strict=False)
    return "".join(line + ("\n\n" if is_paragraph_end(line, next_line) else "\n") for line, next_line in pairs)


def is_garbled(text: str) -> bool:
    """Return whether `text` has glyphs without a Unicode meaning, as mathematical fonts often extract."""
    return len(_UNMAPPED_GLYPH.findall(text)) >= max(_MIN_UNMAPPED_COUNT, len(text) / _CHARACTERS_PER_UNMAPPED_GLYPH)
