"""Finds an answer key's passages in a source, and applies its edits."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from functools import lru_cache
from operator import attrgetter

from flawbench.core.errors import BenchError
from flawbench.core.files import DecodedFile
from flawbench.core.records import Edit, Record, Span

_TO_ASCII_PUNCTUATION = str.maketrans("‘’“”\u00a0", "''\"\" ")


class Splice(Record, frozen=True):
    """An edit resolved to offsets: `text` replaces `span`."""

    span: Span
    text: str


@lru_cache(maxsize=8)
def _normalize_typography(text: str, is_prose: bool) -> tuple[str, list[int]]:
    """Normalize quotation marks, accent encoding and, in prose, whitespace: the details that retyping changes.

    Return the normalized text and the original offset of each of its characters, followed by `len(text)`.
    """
    parts: list[str] = []
    original_offsets: list[int] = []
    for match in re.finditer(r"(\s+)|." if is_prose else r"(?s)(\A\Z)|.", text):
        part = " " if match[1] else unicodedata.normalize("NFD", match[0].translate(_TO_ASCII_PUNCTUATION))
        parts.append(part)
        original_offsets.extend([match.start()] * len(part))
    return "".join(parts), [*original_offsets, len(text)]


def _find_offsets(text: str, passage: str) -> list[int]:
    """Return the offset of every occurrence of `passage`, including overlapping ones."""
    offsets = [-1]
    while (offset := text.find(passage, offsets[-1] + 1)) >= 0:
        offsets.append(offset)
    return offsets[1:]


def find_occurrences(text: str, passage: str, is_prose: bool) -> list[Span]:
    """Return the exact matches of `passage` or, if there are none, the matches after typographic normalization."""
    if exact_offsets := _find_offsets(text, passage):
        return [Span(offset, offset + len(passage)) for offset in exact_offsets]
    normalized_text, original_offsets = _normalize_typography(text, is_prose)
    normalized_passage, _ = _normalize_typography(passage, is_prose)
    return [
        Span(original_offsets[offset], original_offsets[offset + len(normalized_passage)])
        for offset in _find_offsets(normalized_text, normalized_passage)
    ]


def get_line_number(text: str, offset: int) -> int:
    """Return the 1-based number of the line that contains `offset`."""
    return text.count("\n", 0, offset) + 1


def format_closest_match(text: str, passage: str) -> str:
    """Return an error-message sentence with the best fuzzy match for `passage`, or "" if there is none."""
    from rapidfuzz import fuzz

    match = fuzz.partial_ratio_alignment(passage[:200], text, score_cutoff=60)
    if match is None:
        return ""
    word_start = max(text.rfind(" ", 0, match.dest_start + 1), text.rfind("\n", 0, match.dest_start + 1)) + 1
    word_tail = re.compile(r"\S{0,20}").match(text, match.dest_end)
    excerpt = " ".join(text[max(word_start, match.dest_start - 20) : word_tail.end() if word_tail else None].split())
    return f'Closest, line {get_line_number(text, match.dest_start)}: "{excerpt}". '


def resolve_edit(text: str, edit: Edit, source: str, is_prose: bool) -> Splice:
    """Resolve `edit` to a splice of `text`. `source` names the file in error messages.

    Raise `BenchError` unless `edit.find` occurs exactly once and the edit changes the text.
    """
    find, replace = (part.replace("\r\n", "\n") for part in (edit.find, edit.replace))
    if not find:
        raise BenchError("`find` is empty. To insert text, repeat a nearby passage in `find` and `replace`.")
    spans = find_occurrences(text, find, is_prose)
    if not spans:
        raise BenchError(
            f"`find` is not in {source}.\n{format_closest_match(text, find)}Update `find`, or remove the flaw."
        )
    if len(spans) > 1:
        lines = ", ".join(str(get_line_number(text, span.start)) for span in spans[:6])
        raise BenchError(
            f"`find` occurs {len(spans)} times in {source} (lines {lines}). Lengthen it until it occurs once."
        )
    original = text[spans[0].start : spans[0].end]
    replacement = replace if original == find else _restore_typography(original, replace, is_prose)
    if replacement == original:
        raise BenchError("`replace` is the same as `find`, so nothing changes. Edit `replace`.")
    return Splice(spans[0], replacement)


def _restore_typography(original: str, replacement: str, is_prose: bool) -> str:
    """Return `replacement` with the quotation marks and line breaks of `original` wherever the two agree."""
    from rapidfuzz.distance import Indel

    normalized_original, original_offsets = _normalize_typography(original, is_prose)
    normalized_replacement, replacement_offsets = _normalize_typography(replacement, is_prose)
    return "".join(
        original[original_offsets[opcode.src_start] : original_offsets[opcode.src_end]]
        if opcode.tag == "equal"
        else replacement[replacement_offsets[opcode.dest_start] : replacement_offsets[opcode.dest_end]]
        for opcode in Indel.opcodes(normalized_original, normalized_replacement)
    )


def apply_splices(text: str, splices: Iterable[Splice]) -> str:
    """Return `text` with the non-overlapping `splices` applied."""
    for splice in sorted(splices, key=attrgetter("span"), reverse=True):
        text = text[: splice.span.start] + splice.text + text[splice.span.end :]
    return text


def compute_spliced_span(target: Splice, splices: Iterable[Splice]) -> Span:
    """Return the span of `target.text` after all `splices` are applied."""
    start = target.span.start + sum(
        len(other.text) - (other.span.end - other.span.start) for other in splices if other.span < target.span
    )
    return Span(start, start + len(target.text))


def encode_spliced_file(decoded_file: DecodedFile, splices: Sequence[Splice]) -> bytes:
    """Apply `splices` to `decoded_file` and return the result in the file's own encoding and line endings."""
    # Splice offsets refer to the text with normalized line endings, in which each CRLF is one character.
    crlf_offsets = [match.start() - index for index, match in enumerate(re.finditer("\r\n", decoded_file.raw))]
    first_newline = re.search(r"\r\n?|\n", decoded_file.raw)
    newline = first_newline[0] if first_newline else "\n"
    raw_splices = (
        Splice(
            Span(*(offset + bisect_left(crlf_offsets, offset) for offset in splice.span)),
            splice.text.replace("\n", newline),
        )
        for splice in splices
    )
    raw_text = apply_splices(decoded_file.raw, raw_splices)
    try:
        return raw_text.encode(decoded_file.encoding)
    except UnicodeEncodeError:  # `replace` has a character that the source's code page lacks
        return raw_text.encode()
