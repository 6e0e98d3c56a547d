"""Operators that plant flaws in contracts, reports and fiction."""

from random import Random

from flawbench.core.records import Document, Edit
from flawbench.planting.operators.base import Operator, OperatorResult, build_edits, run_operators
from flawbench.planting.operators.prose import characters, chronology, figures, narrative, references, sums, terms
from flawbench.planting.operators.prose.parsed import ParsedDocument
from flawbench.planting.operators.prose.placebos import find_synonym_change

OPERATORS: tuple[Operator[ParsedDocument], ...] = tuple(
    operator
    for module in (figures, sums, references, terms, characters, chronology, narrative)
    for operator in module.OPERATORS
)


def propose_flaws(document: Document, rng: Random, limit: int | None = None) -> OperatorResult:
    """Return up to `limit` flaws, each with a witness in `document`, and the requirements of declined operators."""
    parsed = ParsedDocument(document)
    if parsed.genre == "not English":
        return OperatorResult((), {"prose": "English text; for another language, use `flawbench plant --draft MODEL`"})
    return run_operators(document.text, parsed, OPERATORS, rng, limit)


def propose_placebo(document: Document, rng: Random) -> tuple[Edit, ...]:
    """Return a meaning-preserving edit formatted like a flaw's edit, or () if `document` allows none."""
    change = find_synonym_change(ParsedDocument(document), rng)
    return build_edits(document.text, [change]) if change else ()
