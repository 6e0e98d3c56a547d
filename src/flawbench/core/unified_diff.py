"""Line diffs as people read them, and their rendering in git's unified format."""

import json
import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from io import StringIO
from itertools import accumulate

from flawbench.core.diffs import RangePair
from flawbench.core.records import Document, Span

DEFAULT_CONTEXT_LINES = 3


def split_lines(text: str) -> list[str]:
    """Split `text` at `\\n` only, as git does, and keep the line endings."""
    return StringIO(text, newline="\n").readlines()


@lru_cache(maxsize=256)
def diff_lines(old_text: str, new_text: str) -> tuple[RangePair, ...]:
    """Return the changed line ranges. Unlike a minimal diff, this does not split a block at blank lines or braces."""
    old_lines, new_lines = split_lines(old_text), split_lines(new_text)
    # difflib is quadratic, so it gets only the lines between the common prefix and suffix.
    start = _count_equal_pairs(old_lines, new_lines)
    suffix_count = _count_equal_pairs(old_lines[start:][::-1], new_lines[start:][::-1])
    old_middle, new_middle = (lines[start : len(lines) - suffix_count] for lines in (old_lines, new_lines))
    matcher = SequenceMatcher(None, old_middle, new_middle)
    return tuple(
        RangePair(Span(start + old_start, start + old_end), Span(start + new_start, start + new_end))
        for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes()
        if tag != "equal"
    )


def _count_equal_pairs(first: Sequence[str], second: Sequence[str]) -> int:
    unequal_indices = (index for index, (left, right) in enumerate(zip(first, second, strict=False)) if left != right)
    return next(unequal_indices, min(len(first), len(second)))


def diff_line_spans(old_text: str, new_text: str) -> list[RangePair]:
    """Like `diff_lines`, with character offsets in place of line indices."""
    old_offsets, new_offsets = (
        list(accumulate(map(len, split_lines(text)), initial=0)) for text in (old_text, new_text)
    )
    return [
        RangePair(
            Span(old_offsets[old.start], old_offsets[old.end]), Span(new_offsets[new.start], new_offsets[new.end])
        )
        for old, new in diff_lines(old_text, new_text)
    ]


def count_changed_lines(old_text: str, new_text: str) -> int:
    return sum(old.end - old.start + new.end - new.start for old, new in diff_lines(old_text, new_text))


def render_patch(documents: Sequence[Document]) -> str:
    """Return the patch of the changed files among `documents`, which `git apply` accepts."""
    return "".join(render_file_diff(document) for document in documents)


def render_file_diff(document: Document, context_line_count: int = DEFAULT_CONTEXT_LINES) -> str:
    """Return the unified diff of `document`, or "" if it is not a changed file."""
    if not (change := document.change) or (change.old_path, change.old_text) == (document.name, document.text):
        return ""
    old_label, new_label = _quote_path(f"a/{change.old_path or document.name}"), _quote_path(f"b/{document.name}")
    header = f"diff --git {old_label} {new_label}\n"
    if change.old_path is None:
        header, old_label = header + "new file mode 100644\n", "/dev/null"
    elif change.old_path != document.name:
        header += f"rename from {_quote_path(change.old_path)}\nrename to {_quote_path(document.name)}\n"
    hunks = "".join(_iter_hunks(change.old_text, document.text, context_line_count))
    return header + (f"--- {old_label}\n+++ {new_label}\n{hunks}" if hunks else "")


def _quote_path(path: str) -> str:
    return json.dumps(path, ensure_ascii=False) if re.search(r'["\\\t\n\r]', path) else path


def _iter_hunks(old_text: str, new_text: str, context_line_count: int) -> Iterator[str]:
    old_lines, new_lines = split_lines(old_text), split_lines(new_text)
    groups: list[list[RangePair]] = []
    for difference in diff_lines(old_text, new_text):
        if not groups or difference.old.start - groups[-1][-1].old.end > 2 * context_line_count:
            groups.append([])
        groups[-1].append(difference)
    for group in groups:
        leading_count = min(context_line_count, group[0].old.start)
        trailing_count = min(context_line_count, len(old_lines) - group[-1].old.end)
        old_range = Span(group[0].old.start - leading_count, group[-1].old.end + trailing_count)
        new_range = Span(group[0].new.start - leading_count, group[-1].new.end + trailing_count)
        yield f"@@ -{_format_range(old_range)} +{_format_range(new_range)} @@\n"
        index = old_range.start
        for old, new in group:
            yield _prefix_lines(" ", old_lines[index : old.start])
            yield _prefix_lines("-", old_lines[old.start : old.end])
            yield _prefix_lines("+", new_lines[new.start : new.end])
            index = old.end
        yield _prefix_lines(" ", old_lines[index : old_range.end])


def _format_range(line_range: Span) -> str:
    line_count = line_range.end - line_range.start
    return f"{line_range.start + bool(line_count)},{line_count}"


def _prefix_lines(prefix: str, lines: Sequence[str]) -> str:
    text = "".join(prefix + line for line in lines)
    return text if not text or text.endswith("\n") else text + "\n\\ No newline at end of file\n"
