"""The status of a planted flaw after any number of fixes.

The revised text is always compared with the item as planted, so a flaw that a later fix reintroduces counts again.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Literal

from flawbench.core.diffs import Alignment, count_common_prefix, count_common_suffix, diff_sequences
from flawbench.core.languages import is_prose
from flawbench.core.records import Item, Span, Target
from flawbench.dataset.edits import Splice, apply_splices
from flawbench.workflows.loop.tokenization import CHARACTER_PATTERN, LINE_PATTERN, WORD_PATTERN, Tokenizer

# `rewritten` matches neither the planted text nor the source, so the answer key cannot tell whether it is fixed.
FlawStatus = Literal["there", "restored", "rewritten"]

_CONTEXT_TOKEN_COUNTS = {WORD_PATTERN: 12, LINE_PATTERN: 3, CHARACTER_PATTERN: 12}  # on each side of an edit
_MIN_DISTINCTIVE_WORDS = 3
_MAX_ADJACENT_GAP_TOKENS = 2


def determine_flaw_status(item: Item, target: Target, revised_text: str) -> FlawStatus:
    """Return the status of `target` in `revised_text`, a revision of the primary document of `item`."""
    planted_text = item.primary_document.text
    if revised_text == planted_text:
        return "there"
    token_pattern = WORD_PATTERN if is_prose(item.primary_document.name) else LINE_PATTERN
    statuses = {
        _determine_edit_status(planted_text, apply_splices(planted_text, inverse_edits), revised_text, token_pattern)
        for inverse_edits in _group_inverse_edits(planted_text, target, token_pattern)
    }
    if statuses == {"restored"}:
        return "restored"
    # A contradiction can also be fixed by changing an anchor.
    anchors = [span for span in target.anchors if span.end <= len(planted_text)]
    return (
        "there" if statuses <= {"there"} and _has_intact_anchors(anchors, planted_text, revised_text) else "rewritten"
    )


def _group_inverse_edits(planted_text: str, target: Target, token_pattern: re.Pattern[str]) -> list[list[Splice]]:
    """Return the replacements that revert `target`, with adjacent ones in the same group."""
    inverse_edits = [Splice(span, edit.find) for span, edit in zip(target.edits, target.flaw.edits, strict=True)]
    groups: list[list[Splice]] = []
    for edit in sorted(inverse_edits, key=lambda edit: edit.span):
        gap = planted_text[groups[-1][-1].span.end : edit.span.start] if groups else None
        if gap is not None and len(token_pattern.findall(gap)) <= _MAX_ADJACENT_GAP_TOKENS:
            groups[-1].append(edit)
        else:
            groups.append([edit])
    return groups


def _has_intact_anchors(anchors: Sequence[Span], planted_text: str, revised_text: str) -> bool:
    """Return whether each anchor is at its aligned position or, if it moved, occurs as often as before."""
    tokenizer = Tokenizer(WORD_PATTERN)
    planted, revised = tokenizer.tokenize(planted_text), tokenizer.tokenize(revised_text).encoded
    alignment = Alignment(planted.encoded, revised)
    for token_range in map(planted.get_token_range, anchors):
        anchor = planted.encoded[token_range.start : token_range.end]
        occurs_less_often = revised.count(anchor) < planted.encoded.count(anchor)
        if occurs_less_often and not revised.count(anchor, *alignment.map_span(token_range)):
            return False
    return True


def _determine_edit_status(
    planted_text: str, clean_text: str, revised_text: str, token_pattern: re.Pattern[str]
) -> FlawStatus:
    tokenizer = Tokenizer(token_pattern)
    planted, clean, revised = (tokenizer.tokenize(text).encoded for text in (planted_text, clean_text, revised_text))
    if planted == clean:  # the edit changes only whitespace or quotation marks
        if token_pattern is CHARACTER_PATTERN:
            return "there"
        return _determine_edit_status(planted_text, clean_text, revised_text, CHARACTER_PATTERN)
    is_restored = _contains_version(revised, clean, planted, token_pattern)
    is_present = _contains_version(revised, planted, clean, token_pattern) or (
        not is_restored and token_pattern is WORD_PATTERN and _is_deletion_unfilled(planted, clean, revised)
    )
    if is_present == is_restored:
        return "rewritten"
    if is_restored:
        return "restored"
    return "rewritten" if _has_reinserted_words(planted_text, clean_text, revised_text) else "there"


def _contains_version(revised: str, version: str, other_version: str, token_pattern: re.Pattern[str]) -> bool:
    """Return whether `revised` has the tokens that distinguish `version` from `other_version`. All three are encoded.

    The tokens must be at their aligned position, or have moved together with their context.
    """
    context_size, alignment = _CONTEXT_TOKEN_COUNTS[token_pattern], Alignment(version, revised)
    for start, end in _iter_distinguishing_ranges(version, other_version, token_pattern):
        # A signature that is equally frequent in both versions is uninformative, so it is padded until it is not.
        for padding in range(context_size + 1):
            signature = version[max(start - padding, 0) : end + padding]
            if version.count(signature) > other_version.count(signature):
                break
        context = Span(max(start - context_size, 0), min(end + context_size, len(version)))
        if revised.count(signature, *alignment.map_span(context)) >= version.count(signature, *context):
            return True
        passage = version[max(start - context_size // 3, 0) : end + context_size // 3]
        if revised.count(passage) >= version.count(passage) > other_version.count(passage):
            return True
    return False


def _is_deletion_unfilled(planted: str, clean: str, revised: str) -> bool:
    """Return whether a long deletion was planted, and the few words changed at its position cannot replace it."""
    start, end = _find_differing_range(planted, clean)
    if start < end or len(clean) - len(planted) <= 2 * _MIN_DISTINCTIVE_WORDS:
        return False
    revised_range = Alignment(planted, revised).map_span(Span(max(end - 1, 0), start + 1))
    return revised_range.end - revised_range.start <= start - end + 2 + _MIN_DISTINCTIVE_WORDS


def _iter_distinguishing_ranges(version: str, other_version: str, token_pattern: re.Pattern[str]) -> Iterator[Span]:
    """Yield token ranges of `version`, each of which is enough to distinguish it from `other_version`."""
    start, end = _find_differing_range(version, other_version)
    if start >= end:  # a deletion: use the tokens on both sides. Repeated tokens make its position ambiguous.
        yield Span(max(end - 1, 0), start + 1)
    elif token_pattern is LINE_PATTERN or end - start > _MIN_DISTINCTIVE_WORDS:
        yield Span(start, end)
        # An inserted sentence that begins like the next one can be aligned at any of the shared words.
        for shift in range(1, min(start, _CONTEXT_TOKEN_COUNTS[token_pattern]) + 1):
            if version[start - shift] != version[end - shift]:
                break
            yield Span(start - shift, end - shift)
    else:  # a few words can occur anywhere, so one adjacent token must match too
        yield Span(max(start - 1, 0), end)
        yield Span(start, end + 1)


def _find_differing_range(version: str, other_version: str) -> Span:
    """Return the range of `version` between the common prefix and suffix. If they overlap, `start` exceeds `end`."""
    prefix_length = count_common_prefix(version, other_version)
    suffix_length = count_common_suffix(version, other_version)
    inserted_count = len(version) - len(other_version)
    if inserted_count > 0 and prefix_length + suffix_length >= len(other_version):
        return Span(prefix_length, prefix_length + inserted_count)
    return Span(prefix_length, len(version) - suffix_length)


def _has_reinserted_words(planted_text: str, clean_text: str, revised_text: str) -> bool:
    """Return whether one inserted passage, at any position, contains most of the words that the flaw deleted."""
    planted_words, clean_words, revised_words = (
        re.findall(r"\w+", text.lower()) for text in (planted_text, clean_text, revised_text)
    )
    tokenizer = Tokenizer(WORD_PATTERN)
    planted, clean = (tokenizer.tokenize(" ".join(words)).encoded for words in (planted_words, clean_words))
    clean_range, planted_range = _find_differing_range(clean, planted), _find_differing_range(planted, clean)
    replaced_words = set(clean_words[slice(*clean_range)]) - set(planted_words[slice(*planted_range)])
    deleted_words = {word for word in replaced_words if len(word) > 2}
    if len(deleted_words) < _MIN_DISTINCTIVE_WORDS:
        return False
    differences = diff_sequences(planted, tokenizer.tokenize(" ".join(revised_words)).encoded)
    inserted_indices = (index for difference in differences for index in range(*difference.new))
    reinserted_indices = [index for index in inserted_indices if revised_words[index] in deleted_words]
    window_size = 3 * (clean_range.end - clean_range.start)
    windows = (
        {revised_words[index] for index in reinserted_indices if start <= index < start + window_size}
        for start in reinserted_indices
    )
    return any(2 * len(words) > len(deleted_words) for words in windows)


def relocate_target(item: Item, target: Target, revised_text: str) -> Target:
    """Map the spans of `target` to the item revised with `revised_text`, so that later rounds can be graded."""
    planted_text = item.primary_document.text
    if revised_text == planted_text:
        return target
    tokenizer = Tokenizer(WORD_PATTERN)
    planted, revised = tokenizer.tokenize(planted_text), tokenizer.tokenize(revised_text)
    alignment, length_change = Alignment(planted.encoded, revised.encoded), len(revised_text) - len(planted_text)

    def relocate_span(span: Span) -> Span:
        if span.start > len(planted_text):  # in a context document
            return Span(span.start + length_change, span.end + length_change)
        start_index, end_index = alignment.map_span(planted.get_token_range(span))
        start = revised.spans[start_index].start if start_index < len(revised.spans) else len(revised_text)
        return Span(start, revised.spans[end_index - 1].end if end_index > start_index else start)

    return Target(target.flaw, tuple(map(relocate_span, target.edits)), tuple(map(relocate_span, target.anchors)))
