"""Fit an edit to the surrounding text (letter case, articles, line wrapping), so that layout does not reveal it."""

import re

from rapidfuzz.distance import Postfix, Prefix

from flawbench.core.records import Span
from flawbench.dataset.edits import Splice
from flawbench.planting.operators.prose.parsed import ParsedDocument

_VOWEL_SOUND = re.compile(r"[aeio]|u(?!ni|s)|hour|8|1[18](?!\d)", re.IGNORECASE)
_INDEFINITE_ARTICLE = re.compile(r"\ban?\Z")
_TOKEN = re.compile(r"(\s*)(\S+)")
# Rewrapping across these would move words into a comment, or move a marker away from the start or end of its line.
_LATEX_LINE_SYNTAX = re.compile(r"(?<!\\)%|\\\\|\n *\\")
_MARKDOWN_LINE_SYNTAX = re.compile(r"\n *(?:[>#|=]|[-*+•] |---|\d+\. )|(?:  |\\)\n")
_WRAP_TOLERANCE = 8  # characters that a hard-wrapped line can lose before it is visibly short


def match_case(template: str, word: str) -> str:
    """Return `word` in uppercase or capitalised if `template` is."""
    if template.isupper() and len(template) > 1:
        return word.upper()
    return word[:1].upper() + word[1:] if template[:1].isupper() else word


def has_initial_vowel_sound(word: str) -> bool:
    """Return whether the indefinite article before `word` is "an"."""
    return bool(_VOWEL_SOUND.match(word))


def expand_to_lines(document: ParsedDocument, span: Span) -> Span:
    """Extend `span` to whole lines plus the newlines on one side, so that deleting it preserves paragraph spacing."""
    text = document.text
    start = text.rfind("\n", 0, span.start) + 1
    end = text.find("\n", span.end)
    end = len(text) if end < 0 else end
    padded_start, padded_end = start, end
    while padded_start and text[padded_start - 1] == "\n":
        padded_start -= 1
    while text[padded_end : padded_end + 1] == "\n":
        padded_end += 1
    keep_leading_newlines = not padded_start or (padded_end < len(text) and padded_end - end <= start - padded_start)
    return Span(start, padded_end) if keep_leading_newlines else Span(padded_start, end)


def fit_to_layout(document: ParsedDocument, change: Splice) -> Splice | None:
    """Return `change` wrapped like its paragraph, or None if it breaks a preceding "a"/"an" or cannot be rewrapped."""
    start, end = change.span
    old_text = document.text[start:end]
    if (
        old_text
        and change.text
        and _INDEFINITE_ARTICLE.search(document.get_text_before(start, 6))
        and has_initial_vowel_sound(old_text) != has_initial_vowel_sound(change.text)
    ):
        return None
    paragraph = document.get_paragraph(start)
    is_inside_paragraph = paragraph.start <= start and end <= paragraph.end and change.span != paragraph
    if not (document.wrap_width and is_inside_paragraph) or document.text[paragraph.start] in "#|":
        return change
    return _rewrap_paragraph(document, change, paragraph, document.wrap_width)


def _rewrap_paragraph(document: ParsedDocument, change: Splice, paragraph: Span, width: int) -> Splice | None:
    """Extend `change` to rewrap `paragraph` at `width`, from the edited line until an original line break recurs."""
    text, (start, end) = document.text, change.span
    line_start = text.rfind("\n", 0, start) + 1
    line_end = text.find("\n", end, paragraph.end)
    line_end = paragraph.end if line_end < 0 else line_end
    edited_line = text[line_start:start] + change.text + text[end:line_end]
    length_delta = len(change.text) - (end - start)
    fits_width = length_delta <= 0 or len(edited_line) <= width or line_end - line_start > width + _WRAP_TOLERANCE
    is_long_enough = length_delta >= -_WRAP_TOLERANCE or line_end == paragraph.end
    if fits_width and is_long_enough and "\n" not in edited_line + text[start:end]:
        return change
    rewrap_end = min(paragraph.end, line_end + 40 * width)
    if (_LATEX_LINE_SYNTAX if document.is_latex else _MARKDOWN_LINE_SYNTAX).search(text, line_start, rewrap_end):
        return None
    second_line_start = text.find("\n", paragraph.start, paragraph.end) + 1
    indented_token = _TOKEN.match(text, second_line_start or line_start)
    indent = indented_token[1] if indented_token else ""
    edited_text = edited_line + text[line_end:rewrap_end]
    wrapped_text, column = "", 0
    for token in _TOKEN.finditer(edited_text):
        separator = " " if "\n" in token[1] else token[1]
        if column and column + len(separator) + len(token[2]) > width:
            if "\n" in token[1] and token.start() >= len(edited_line):
                wrapped_text += edited_text[token.start() :]
                break
            separator, column = "\n" + indent, -1
        wrapped_text += separator + token[2]
        column += len(separator) + len(token[2])
    old_text = text[line_start:rewrap_end]
    prefix_length = min(Prefix.similarity(old_text, wrapped_text), start - line_start)
    suffix_length = min(Postfix.similarity(old_text[prefix_length:], wrapped_text[prefix_length:]), rewrap_end - end)
    return Splice(
        Span(line_start + prefix_length, rewrap_end - suffix_length),
        wrapped_text[prefix_length : len(wrapped_text) - suffix_length],
    )
