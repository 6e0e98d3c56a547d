"""Splitting of text that exceeds a token limit at structural boundaries."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from flawbench.core.languages import PROSE
from flawbench.core.records import Span
from flawbench.core.tokens import count_tokens

# In order of preference. Each match ends where a chunk may start.
_PROSE_BOUNDARIES = (
    r"\n(?=#{1,2} |\\section\b)",
    r"\n(?=#{3,6} |\\subsection\b|(?:\d+\.|ARTICLE|Article) |[ \t]*(?:\* ?\* ?\*|---|⁂))",
    r"\n[ \t]*\n(?=[ \t]*\S)",
    r"\n",
    r"[.!?][\"”’]? |[。！？]",
    r" ",
    r"(?s).{50}",
)
_CODE_BOUNDARIES = (r"\n\n(?=[ \t]{0,4}[^\s})\]])", *_PROSE_BOUNDARIES[2:])
_UNPARSED_LANGUAGES = (PROSE, None, "shell", "sql")
_MAX_TOKEN_LENGTH = 32  # in characters; avoids tokenizing text that cannot be within the limit


def is_within_token_limit(text: str, max_tokens: int) -> bool:
    """Return whether `text` has at most `max_tokens` tokens."""
    # No token is shorter than a byte, so the first check often avoids loading the tokenizer.
    return len(text.encode(errors="replace")) <= max_tokens or _estimate_tokens(text, max_tokens) <= max_tokens


def _estimate_tokens(text: str, max_tokens: int) -> int:
    """Return the token count of `text`, or its length if it is certain to exceed `max_tokens`."""
    return len(text) if len(text) > _MAX_TOKEN_LENGTH * max_tokens else count_tokens(text)


def split_text(text: str, language: str | None, max_tokens: int) -> list[Span]:
    """Return spans of about equal size that cover `text`, each within `max_tokens`."""
    if is_within_token_limit(text, max_tokens):
        return [Span(0, len(text))]
    boundaries = _PROSE_BOUNDARIES if language in (PROSE, None) else _CODE_BOUNDARIES
    offsets = [] if language in _UNPARSED_LANGUAGES else _find_definition_offsets(text, str(language))
    chunks = list(_iter_chunks(text, [0, *offsets, len(text)], boundaries, max_tokens))
    remaining_tokens = sum(token_count for _, token_count in chunks)
    spans: list[Span] = []
    span_tokens = target_tokens = 0
    for span, token_count in chunks:
        if not spans or span_tokens + token_count > max_tokens or span_tokens >= target_tokens:
            target_tokens = remaining_tokens // (remaining_tokens // max_tokens + 1)
            spans.append(span)
            span_tokens = 0
        spans[-1] = Span(spans[-1].start, span.end)
        span_tokens, remaining_tokens = span_tokens + token_count, remaining_tokens - token_count
    return spans


def _find_definition_offsets(text: str, language: str) -> list[int]:
    """Return the offsets of top-level statements that follow a blank line, so that each keeps its leading comment."""
    try:
        from ast_grep_py import SgRoot
    except ImportError:  # it has no build for Python 3.15; `_CODE_BOUNDARIES` still apply
        return []

    starts = (node.range().start.index for node in SgRoot(text, language).root().children())
    return [start for start in starts if text.endswith("\n\n", 0, start)]


def _iter_chunks(
    text: str, offsets: list[int], boundaries: Sequence[str], max_tokens: int
) -> Iterator[tuple[Span, int]]:
    """Yield each span between `offsets` with its token count, splitting oversized ones at `boundaries` in order."""
    for start, end in pairwise(dict.fromkeys(offsets)):
        token_count = _estimate_tokens(text[start:end], max_tokens)
        if token_count <= max_tokens or not boundaries:
            yield Span(start, end), token_count
        else:
            inner_offsets = [match.end() for match in re.compile(boundaries[0]).finditer(text, start, end)]
            yield from _iter_chunks(text, [start, *inner_offsets, end], boundaries[1:], max_tokens)
