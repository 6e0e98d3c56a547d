"""The format-independent layout of a result: headings, paragraphs, lists, tables and plots.

Blocks hold plain text. Each format escapes it on rendering, so text from a model or a source cannot act as markup.
"""

from collections.abc import Mapping, Sequence

from flawbench.core.records import Record


class Heading(Record, frozen=True):
    text: str


class Bullets(Record, frozen=True):
    lines: Sequence[str]


class Table(Record, frozen=True):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


class Plot(Record, frozen=True):
    """Named series with one value per round; None leaves a gap. Only HTML renders it."""

    title: str
    series: Mapping[str, Sequence[float | None]]
    first_round: int = 0


type TextBlock = Heading | Bullets | Table | str
type Block = TextBlock | Plot
