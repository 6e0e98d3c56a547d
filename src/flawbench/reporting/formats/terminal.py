"""`--format table`: blocks wrapped for a terminal."""

import re
import textwrap
from collections.abc import Iterable, Sequence

from flawbench.reporting.blocks import Block, Bullets, Heading, Table, TextBlock
from flawbench.reporting.escaping import flatten_text
from flawbench.reporting.formats.plain_text import join_blocks, render_table

LINE_WIDTH = 80

_MIN_SPLIT_WIDTH = 12
_CODE_SPAN = re.compile("`[^`]+`")
_PROTECTED_SPACE = "\0"  # `flatten_text` has escaped any in the text


def render_terminal(blocks: Iterable[Block]) -> str:
    return join_blocks(blocks, _render_block)


def _render_block(block: TextBlock) -> str:
    if isinstance(block, Heading):
        return _wrap_text(block.text)
    if isinstance(block, Bullets):
        return "\n".join(_wrap_text(line, "- ") for line in block.lines)
    if isinstance(block, Table):
        header, *rows = ([flatten_text(cell) for cell in row] for row in (block.header, *block.rows))
        widths = _fit_column_widths(header, rows)
        header, *rows = (
            [_wrap_text(cell, width=width) for cell, width in zip(row, widths, strict=True)] for row in (header, *rows)
        )
        # The header is passed as a row, because tabulate pads each header cell with two more columns.
        return render_table([header, ["-" * width for width in widths], *rows], (), "plain") if rows else ""
    return _wrap_text(block)


def _fit_column_widths(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[int]:
    """Narrow columns until the table fits: first by wrapping headers, then at spaces in cells, then inside words."""
    columns = list(zip(header, *rows, strict=True))
    widths = [max(1, *map(len, column)) for column in columns]
    word_widths = [max(map(len, " ".join(column).split()), default=1) for column in columns]
    cell_widths = [max(width, *map(len, column[1:]), 0) for width, column in zip(word_widths, columns, strict=True)]
    for min_widths in (cell_widths, word_widths, [min(width, _MIN_SPLIT_WIDTH) for width in word_widths]):
        while sum(widths) + 2 * (len(widths) - 1) > LINE_WIDTH:
            slack = [width - min_width for width, min_width in zip(widths, min_widths, strict=True)]
            if max(slack) <= 0:
                break
            widths[slack.index(max(slack))] -= 1
    return widths


def _wrap_text(text: str, prefix: str = "", width: int = LINE_WIDTH) -> str:
    """Wrap `text`, keeping each `code span` that fits on one line, so that a command can be copied."""

    def protect_spaces(match: re.Match[str]) -> str:
        return match[0].replace(" ", _PROTECTED_SPACE) if len(match[0]) < width - len(prefix) else match[0]

    wrapped = textwrap.fill(
        _CODE_SPAN.sub(protect_spaces, flatten_text(text)),
        width,
        initial_indent=prefix,
        subsequent_indent=" " * len(prefix),
        break_on_hyphens=False,
    )
    return wrapped.replace(_PROTECTED_SPACE, " ")
