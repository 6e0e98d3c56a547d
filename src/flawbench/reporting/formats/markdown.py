"""`--format markdown`: blocks as GitHub-flavoured Markdown."""

import re
from collections.abc import Iterable

from flawbench.reporting.blocks import Block, Bullets, Heading, Table, TextBlock
from flawbench.reporting.escaping import flatten_text
from flawbench.reporting.formats.plain_text import join_blocks, render_table

_MARKUP = re.compile(r"[\\`*\[\]|~$!#]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|^\d+[.)](?= |$)|:(?=//)|(?<=www)\.")
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "@": "@\u200b"}  # an @mention would notify that user


def render_markdown(blocks: Iterable[Block]) -> str:
    return join_blocks(blocks, _render_block)


def escape_markdown(text: str) -> str:
    """Return `text` on one line, escaped so that Markdown displays it literally."""
    escaped = _MARKUP.sub(lambda match: f"{match[0][:-1]}\\{match[0][-1]}", flatten_text(text))
    return re.sub("[&<>@]", lambda match: _ENTITIES[match[0]], escaped)


def _render_block(block: TextBlock) -> str:
    if isinstance(block, Heading):
        return f"### {escape_markdown(block.text)}"
    if isinstance(block, Bullets):
        return "\n".join(f"- {escape_markdown(line)}" for line in block.lines)
    if isinstance(block, Table):
        header, *rows = ([escape_markdown(cell) for cell in row] for row in (block.header, *block.rows))
        return render_table(rows, header, "github")
    return escape_markdown(block)
