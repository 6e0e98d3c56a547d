"""Helpers that the terminal and Markdown formats share."""

from collections.abc import Callable, Iterable, Sequence

from flawbench.reporting.blocks import Block, Plot, TextBlock


def join_blocks(blocks: Iterable[Block], render_block: Callable[[TextBlock], str]) -> str:
    """Render `blocks` with a blank line between them, omitting plots and empty blocks."""
    return "\n\n".join(filter(None, (render_block(block) for block in blocks if not isinstance(block, Plot)))) + "\n"


def render_table(rows: Sequence[Sequence[str]], header: Sequence[str], table_format: str) -> str:
    """Return a table in tabulate's `table_format`, or "" if there are no `rows`."""
    from tabulate import tabulate

    table = tabulate(rows, header, table_format, disable_numparse=True) if rows else ""
    return "\n".join(line.rstrip() for line in table.splitlines())
