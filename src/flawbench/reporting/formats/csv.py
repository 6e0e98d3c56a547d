"""`--format csv`."""

import csv
import io
from collections.abc import Sequence

from flawbench.reporting.escaping import escape_control_characters


def render_csv(rows: Sequence[dict[str, object]]) -> str:
    """Return `rows` as CSV, with a column for every key that any row has."""
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, list(dict.fromkeys(name for row in rows for name in row)), lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: _escape_cell(cell) for name, cell in row.items()} for row in rows)
    return buffer.getvalue()


def _escape_cell(cell: object) -> object:
    """Prefix text that starts like a formula, which a spreadsheet would evaluate."""
    if not isinstance(cell, str):
        return cell
    return ("'" if cell.lstrip().startswith(("=", "+", "-", "@")) else "") + escape_control_characters(cell)
