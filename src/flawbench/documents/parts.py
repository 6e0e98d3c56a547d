"""Conversion of a file to text, split into chapters or size-limited parts."""

import re
from collections.abc import Callable, Iterable
from io import BytesIO
from itertools import accumulate, pairwise
from pathlib import Path, PurePath, PurePosixPath
from zipfile import ZipFile

from flawbench.core.errors import BenchError
from flawbench.core.files import decode_file, read_bytes
from flawbench.core.languages import detect_language, is_prose
from flawbench.core.records import Record, Span
from flawbench.documents import chapters
from flawbench.documents.genre import detect_genre
from flawbench.documents.screening import SECRET, contains_secret
from flawbench.documents.splitting import is_within_token_limit, split_text

MAX_TOKENS = 12_000
MAX_CONTRACT_TOKENS = 100_000  # fits the context window of every current hosted model
MAX_UNPACKED_BYTES = 100_000_000
MAX_TAGS = {"Word": 5_000_000, "EPUB": 1_000_000, "HTML": 1_000_000}

_FORMATS = {".docx": "Word", ".epub": "EPUB", ".pdf": "PDF", ".html": "HTML", ".htm": "HTML", ".xhtml": "HTML"}
# Typographic characters that reviewers do not reproduce in quotes.
_CHARACTER_REPLACEMENTS = {"\u00ad": "", "\u2060": "", "\ufeff": "", "\u200b": "", "\u00a0": " ", "\u200a": " ",
              "ﬁ": "fi", "ﬂ": "fl", "ﬀ": "ff", "ﬃ": "ffi", "ﬄ": "ffl"}  # fmt: skip
_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"
_BLANK_LINES = re.compile(r"(?:[^\S\n]*\n)*")


class DocumentPart(Record, frozen=True):
    title: str  # empty if the file is one part
    text: str
    line: int | None  # 1-based line at which `text` starts; None if the file was converted


def is_plain_text(name: str | PurePath) -> bool:
    """Return whether the file `name` is read without conversion. Other formats are converted to Markdown."""
    return PurePath(name).suffix.lower() not in _FORMATS


def get_text_path(name: str | PurePosixPath) -> PurePosixPath:
    """Return `name`, with the suffix ".md" if its format is converted to Markdown."""
    path = PurePosixPath(name)
    return path if is_plain_text(path) else path.with_suffix(".md")


def extract_text(data: bytes, name: str) -> str:
    """Return the full text of the file `name`, whose content is `data`."""
    return "\n".join(_extract_pages(data, name))


def read_parts(
    path: Path, max_tokens: int = MAX_TOKENS, name: str | None = None, on_omitted: Callable[[str], None] | None = None
) -> list[DocumentPart]:
    """Return the chapters of the book at `path`, or else the whole file. Parts over `max_tokens` are split further.

    `name` identifies the file in error messages. `on_omitted` receives the first line of each passage of prose that is
    in no part, such as a preface.
    """
    name = name or str(path)
    pages = _extract_pages(read_bytes(path, name), name)
    text, language = "\n".join(pages), detect_language(name)
    # A clause cannot be reviewed without the definitions and the clauses that it cites.
    is_whole_contract = is_prose(name) and max_tokens >= MAX_TOKENS and _is_contract_within_limit(text)
    max_tokens = max(max_tokens, MAX_CONTRACT_TOKENS) if is_whole_contract else max_tokens
    spans = (
        _find_chapters(text, pages, max_tokens) if is_prose(name) and not is_whole_contract else [Span(0, len(text))]
    )
    if on_omitted:
        body_start, body_end = chapters.find_gutenberg_body(text)
        for (_, gap_start), (gap_end, _) in pairwise([(0, body_start), *spans, (body_end, 0)]):
            if chapters.count_prose_characters(text[gap_start:gap_end]):
                on_omitted(chapters.extract_title(text[gap_start:gap_end]))
    parts = []
    line, previous_offset = 1, 0
    for start, end in spans:
        heading = chapters.extract_title(text[start:end]) if len(spans) > 1 else ""
        chunks = split_text(text[start:end], language, max_tokens)
        for number, chunk in enumerate(chunks, 1):
            offset, body = start + chunk.start, text[start + chunk.start : start + chunk.end]
            if body != text:
                leading_blank_lines = _BLANK_LINES.match(body)
                assert leading_blank_lines  # the pattern matches the empty string
                offset, body = offset + leading_blank_lines.end(), body[leading_blank_lines.end() :].rstrip() + "\n"
            line, previous_offset = line + text.count("\n", previous_offset, offset), offset
            part_title = ", ".join(filter(None, [heading, f"part {number} of {len(chunks)}" * (len(chunks) > 1)]))
            if body.strip():
                parts.append(DocumentPart(part_title, body, line if is_plain_text(name) else None))
    return parts


def _is_contract_within_limit(text: str) -> bool:
    return detect_genre(text) == "contract" and is_within_token_limit(text, MAX_CONTRACT_TOKENS)


def _find_chapters(text: str, pages: list[str], max_tokens: int) -> list[Span]:
    start, end = chapters.find_gutenberg_body(text)
    body = text[start:end]
    spans = chapters.find_numbered_chapters(body)
    if not spans and len(pages) > 1:
        page_bounds = pairwise(accumulate((len(page) + 1 for page in pages), initial=-start))
        page_spans = (
            Span(max(page_start, 0), max(min(page_end, len(body)), 0)) for page_start, page_end in page_bounds
        )
        spans = [
            span for span in page_spans if not chapters.is_front_or_back_matter(body[span.start : span.end], len(body))
        ]
    # A contract or report within `max_tokens` is not split, because its sections cite each other.
    if not spans and not is_within_token_limit(body, max_tokens):
        spans = chapters.find_titled_chapters(body)
    return [Span(start + span.start, start + span.end) for span in spans] or [Span(start, end)]


def _extract_pages(data: bytes, name: str) -> list[str]:
    """Return the text of `data` as one page, or for an EPUB as one page per spine item."""
    if not data:
        pages = []
    elif format_name := _FORMATS.get(PurePath(name).suffix.lower()):
        pages = [_normalize_page(page) for page in _convert_document(data, name, format_name) if page.strip()]
        if contains_secret("\n".join(pages).encode(errors="replace")):  # screening saw only the compressed bytes
            raise BenchError(f"{name}: {SECRET}.")
    else:
        pages = [decode_file(data, name).text]
    if not any(page.strip() for page in pages):
        raise BenchError(f"{name}: the file contains no text.")
    return pages


def _normalize_page(page: str) -> str:
    for character, replacement in _CHARACTER_REPLACEMENTS.items():
        page = page.replace(character, replacement)
    return re.sub(r"\n{3,}", "\n\n", "\n".join(line.rstrip() for line in page.splitlines())).strip("\n") + "\n"


def _convert_document(data: bytes, name: str, format_name: str) -> list[str]:
    if data.startswith(_OLE_SIGNATURE):
        raise BenchError(f"{name}: the file is password-protected or a legacy .doc. Save it as an unprotected .docx.")
    try:
        if format_name == "PDF":
            from flawbench.documents.pdf import convert_pdf

            return [convert_pdf(data, name)]
        if format_name == "Word":
            from flawbench.documents.word import convert_word

            _open_archive(data, name, format_name)
            return [convert_word(data, name)]
        if format_name == "EPUB":
            from flawbench.documents.epub import convert_epub

            return convert_epub(_open_archive(data, name, format_name), name)
        from flawbench.documents.markup import convert_html

        _check_tag_count([data], name, format_name)
        return [convert_html(data, name)]
    except BenchError, ImportError:
        raise
    except Exception as error:  # the parsers raise many unrelated exception types for a corrupt file
        raise BenchError(
            f"{name}: the file is corrupt or not in {format_name} format ({error!s:.100}). Export it again."
        ) from error


def _open_archive(data: bytes, name: str, format_name: str) -> ZipFile:
    archive = ZipFile(BytesIO(data))
    if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
        raise BenchError(f"{name}: the uncompressed size exceeds the {MAX_UNPACKED_BYTES // 10**6} MB limit. Split it.")
    _check_tag_count(map(archive.read, archive.infolist()), name, format_name)
    return archive


def _check_tag_count(files: Iterable[bytes], name: str, format_name: str) -> None:
    """Raise BenchError if `files` exceed `MAX_TAGS`. Parsing cost depends on the tag count, not the byte count."""
    if sum(file.count(b"<") for file in files) > MAX_TAGS[format_name]:
        raise BenchError(f"{name}: the markup exceeds the limit of {MAX_TAGS[format_name]:,} tags. Split the file.")
