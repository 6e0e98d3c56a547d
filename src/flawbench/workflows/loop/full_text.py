"""Validation of a fixer's reply that is the full revised text.

A command backend reports no finish reason, so truncation must be detected from the text itself.
"""

import re
from bisect import bisect_left

from flawbench.core.diffs import Alignment
from flawbench.core.formatting import format_percent
from flawbench.core.languages import is_prose
from flawbench.core.records import Document, Finding, Item, NoVerdict, Span
from flawbench.planting.operators.code.grammars import Grammar, get_grammar
from flawbench.planting.operators.code.parsed import ParsedCode, is_parser_installed
from flawbench.scoring.quote_location import QuoteLocator
from flawbench.scoring.reply_parser import parse_reply
from flawbench.workflows.loop.arms import extract_quotes
from flawbench.workflows.loop.tokenization import WORD_PATTERN, TokenizedText, Tokenizer

_MIN_RETAINED_FRACTION = 1 / 3  # of the original tokens, in order
# A fix may delete this fraction of the tokens without a finding that quotes them, clamped to these token counts.
_DELETION_LIMIT_FRACTION, _MIN_DELETION_LIMIT, _MAX_DELETION_LIMIT = 0.2, 20, 400
_MIN_MATCH_LENGTH = 3  # fewer consecutive tokens can match by chance

_CODE_FENCE = re.compile(r"^(`{3,}|~{3,})[^`\n]*\n", re.MULTILINE)
_ELISION_MARKER = re.compile(
    r"^[ \t]*(?:[\[(#…]|//|/\*|<!--|\.\.\.)[^\n]{0,40}\b(?:unchanged|omitted|truncated|rest of|remainder of"
    r"|existing code|as before|remains? the same)\b.*|^\[(?:\.\.\.|…)\]$",
    re.I | re.MULTILINE,
)


def parse_full_text(reply: str, item: Item, is_delimited: bool) -> str | NoVerdict:
    """Extract the revised primary document of `item` from `reply`, and verify that it is complete.

    `is_delimited` means that a terminator, such as the end of a JSON string, shows that `reply` was not truncated.
    """
    original_text = item.primary_document.text
    delimited_text = reply if is_delimited else _extract_fenced_text(reply, original_text)
    if isinstance(delimited_text, NoVerdict):
        return delimited_text
    revised_text, is_delimited = (reply, False) if delimited_text is None else (delimited_text, True)
    if failure := _check_completeness(revised_text, item, is_delimited) or _check_form(
        revised_text, item, is_delimited
    ):
        outcome = parse_reply(reply.strip().partition("\n")[0], item)
        is_refusal = isinstance(outcome, NoVerdict) and outcome.cause == "refusal" and reply[:20] not in original_text
        return NoVerdict("refusal") if is_refusal else failure
    # Keep the original leading and trailing blank lines, since added ones would count as growth.
    leading_newlines = original_text[: len(original_text) - len(original_text.lstrip("\n"))]
    trailing_whitespace = original_text[len(original_text.rstrip()) :]
    return leading_newlines + revised_text.lstrip("\n").rstrip() + trailing_whitespace


def _check_form(revised_text: str, item: Item, is_delimited: bool) -> NoVerdict | None:
    """Return a failure if `revised_text` elides a passage or, with no delimiter, stops within a sentence or a block."""
    original = item.primary_document
    if any(match[0] not in original.text for match in _ELISION_MARKER.finditer(revised_text)):
        return NoVerdict("cut_off", "the reply omits part of the text")
    if is_delimited:
        return None
    if is_prose(original.name):
        is_truncated = _is_unterminated(revised_text) and not _is_unterminated(original.text.rstrip())
        return NoVerdict("cut_off", "the reply ends in mid-sentence") if is_truncated else None
    if grammar := _get_grammar(original):
        is_valid = ParsedCode(original.text, grammar).is_valid_variant(revised_text)
    else:
        is_valid = _count_open_brackets(revised_text) <= _count_open_brackets(original.text)
    return None if is_valid else NoVerdict("cut_off", "the code does not parse, so it is truncated or has commentary")


def _get_grammar(document: Document) -> Grammar | None:
    return get_grammar(document.name) if not is_prose(document.name) and is_parser_installed() else None


def _count_open_brackets(text: str) -> int:
    return sum(map(text.count, "([{")) - sum(map(text.count, ")]}"))


def _is_unterminated(text: str) -> bool:
    return text[-1:].isalnum() or text[-1:] in (",", " ")


def _extract_fenced_text(reply: str, original_text: str) -> str | NoVerdict | None:
    """Return the content of the code fence that wraps the text in `reply`, or None if none does."""
    fence, original_fence = _CODE_FENCE.search(reply), _CODE_FENCE.search(original_text)
    if not fence:
        return None
    # A wrapping fence precedes every line of the document. A later fence is part of the document.
    preceding_lines = {line for line in reply[: fence.start()].split("\n") if line.strip()}
    if preceding_lines & set(original_text.split("\n")):
        return None
    if original_fence and original_fence[0] == fence[0] and reply.count(fence[1]) <= original_text.count(fence[1]):
        return None
    closing_fence = re.compile(rf"^{fence[1]}[ \t]*$", re.MULTILINE)
    closing_offsets = [match.start() for match in closing_fence.finditer(reply, fence.end())]
    if not closing_offsets:
        return NoVerdict("cut_off", "the code fence is unterminated")
    return reply[fence.end() : closing_offsets[-1] if closing_fence.search(original_text) else closing_offsets[0]]


def _check_completeness(revised_text: str, item: Item, is_delimited: bool) -> NoVerdict | None:
    """Return a failure if `revised_text` is incomplete. Its start or end may be missing only if findings quote it."""
    original_text, tokenizer = item.primary_document.text, Tokenizer(WORD_PATTERN)
    original, revised = tokenizer.tokenize(original_text), tokenizer.tokenize(revised_text)
    token_count = len(original.encoded)
    min_length = min(_MIN_MATCH_LENGTH, token_count // _MIN_MATCH_LENGTH)
    matches = [
        match
        for match in Alignment(original.encoded, revised.encoded).matches
        if match.old.end - match.old.start >= min_length
    ]
    if matches:
        first, last = matches[0], matches[-1]
        removed_count, added_count = token_count - last.old.end, len(revised.encoded) - last.new.end
        original_suffix = original_text[original.spans[last.old.end - 1].end :].rstrip()
        revised_suffix = revised_text[revised.spans[last.new.end - 1].end :].rstrip()
        is_suffix_truncated = original_suffix != revised_suffix and original_suffix.startswith(revised_suffix)
        if 2 * added_count < removed_count or is_suffix_truncated:
            # A deliberate deletion of the end stops at a sentence or line boundary.
            ends_at_boundary = (
                is_delimited
                or revised_text.rstrip()[-1] in '.!?"”'
                or (not added_count and original_suffix.startswith("\n"))
            )
            if not (ends_at_boundary and _is_mostly_quoted(Span(last.old.end, token_count), original, item)):
                return NoVerdict("cut_off", "the end of the text is missing")
        is_start_missing = 2 * first.new.start < first.old.start - _MIN_MATCH_LENGTH
        if is_start_missing and not _is_mostly_quoted(Span(0, first.old.start), original, item):
            return NoVerdict("unreadable", "the start of the text is missing")
        # Commentary cannot be told from new text, except that it makes code unparsable.
        old_line_count = original_text[: original.spans[first.old.start].end].strip().count("\n")
        new_line_count = revised_text[: revised.spans[first.new.start].end].strip().count("\n")
        if new_line_count > old_line_count and not (is_delimited or _get_grammar(item.primary_document)):
            return NoVerdict("unreadable", "the reply has lines before the text; put the text in a code fence")
    if sum(match.old.end - match.old.start for match in matches) < _MIN_RETAINED_FRACTION * token_count:
        return NoVerdict("unreadable", "the reply is neither edits nor the revised text")
    return None


def check_unrequested_deletion(revised_text: str, item: Item) -> NoVerdict | None:
    """Return a failure if `revised_text` deletes too much text that no finding quotes.

    Deleting text also removes its flaws and findings, which would be mistaken for convergence.
    """
    tokenizer = Tokenizer(WORD_PATTERN)
    original, revised = tokenizer.tokenize(item.primary_document.text), tokenizer.tokenize(revised_text)
    token_count = len(original.encoded)
    deleted_count = token_count - len(revised.encoded)
    limit = min(max(_DELETION_LIMIT_FRACTION * token_count, _MIN_DELETION_LIMIT), _MAX_DELETION_LIMIT)
    if deleted_count <= limit:
        return None
    matches = Alignment(original.encoded, revised.encoded).matches
    retained_indices = (index for match in matches for index in range(*match.old))
    if deleted_count - len(_find_quoted_tokens(original, item).difference(retained_indices)) <= limit:
        return None
    detail = (
        f"the fix deletes {format_percent(deleted_count / token_count)} of the text, in passages that no finding quotes"
    )
    return NoVerdict("unreadable", detail)


def _is_mostly_quoted(token_range: Span, original: TokenizedText, item: Item) -> bool:
    """Return whether at least 75% of the tokens in `token_range` are on lines that findings quote."""
    quoted_count = len(_find_quoted_tokens(original, item).intersection(range(*token_range)))
    return 4 * quoted_count >= 3 * (token_range.end - token_range.start)


def _find_quoted_tokens(original: TokenizedText, item: Item) -> set[int]:
    """Return the indices of the tokens on the lines that findings quote."""
    text, locator = item.primary_document.text, QuoteLocator(item)
    indices: set[int] = set()
    for quote in extract_quotes(item.documents[-1]):
        for start, end in locator.locate_finding(Finding(explanation="", quote=quote)):
            if end <= len(text):
                line_bounds = text.rfind("\n", 0, start) + 1, text.find("\n", end - 1) % (len(text) + 1)
                token_bounds = (
                    bisect_left(original.spans, offset, key=lambda span: span.start) for offset in line_bounds
                )
                indices.update(range(*token_bounds))
    return indices
