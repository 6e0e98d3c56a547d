"""The decorator that defines a prose operator, and helpers that all prose operators use."""

import re
from collections.abc import Callable, Iterable, Iterator
from random import Random

from msgspec.structs import replace

from flawbench.core.records import Span
from flawbench.dataset.edits import Splice
from flawbench.documents.genre import Genre
from flawbench.planting.operators.base import Example, Operator, Proposal
from flawbench.planting.operators.prose.layout import fit_to_layout
from flawbench.planting.operators.prose.parsed import ParsedDocument

type ProposalGenerator = Callable[[ParsedDocument, Random], Iterable[Proposal]]

FICTION_GENRES: tuple[Genre, ...] = ("fiction",)
FORMAL_GENRES: tuple[Genre, ...] = ("contract", "report")

MAX_CANDIDATES = 40  # for operators that search the whole text once per candidate


def define_operator(
    operator_id: str,
    *,
    kind: str,
    genres: tuple[Genre, ...],
    requirement: str,
    examples: Iterable[tuple[str, str, str]],
    counterexamples: Iterable[str],
    heuristic: bool = False,
    example_filename: str = "example.md",
) -> Callable[[ProposalGenerator], Operator[ParsedDocument]]:
    """Return a decorator that turns a proposal generator into an operator for documents of `genres`.

    `operator_id` and `kind` are stored in answer keys and must not change. `requirement` describes what the document
    must contain. Each of `examples` is `(text, old, new)`: one proposal for `text` must replace `old` with `new`. The
    operator must decline each of `counterexamples`.
    """

    def create_operator(generate_proposals: ProposalGenerator) -> Operator[ParsedDocument]:
        def generate_fitted_proposals(document: ParsedDocument, rng: Random) -> Iterator[Proposal]:
            if document.genre in genres and document.paragraphs:
                for proposal in generate_proposals(document, rng):
                    if fitted_proposal := _fit_proposal(document, proposal):
                        yield fitted_proposal

        genre_names = " or ".join(genres).replace("fiction", "story")
        return Operator(
            id=operator_id,
            kind=kind,
            requirement=f"an English {genre_names} with {requirement}",
            iter_proposals=generate_fitted_proposals,
            examples=(
                *(Example(example_filename, text, text.replace(old, new)) for text, old, new in examples),
                *(Example(example_filename, text, None) for text in counterexamples),
            ),
            heuristic=heuristic,
            is_applicable=lambda document: document.genre in genres,
        )

    return create_operator


def make_proposal(span: Span, replacement: str, witnesses: Iterable[Span], expect: str, *keywords: str) -> Proposal:
    """Return a proposal that writes `replacement` over `span`. Empty and duplicate `keywords` are dropped."""
    return Proposal(
        changes=(Splice(span, replacement),),
        witnesses=tuple(witnesses),
        expect=expect,
        keywords=tuple(dict.fromkeys(filter(None, keywords))),
    )


def get_span(match: re.Match[str], group: int | str = 0) -> Span:
    return Span(*match.span(group))


def shuffle_copy[T](items: Iterable[T], rng: Random) -> list[T]:
    """Return `items` as a new list in random order."""
    shuffled_items = list(items)
    rng.shuffle(shuffled_items)
    return shuffled_items


def _fit_proposal(document: ParsedDocument, proposal: Proposal) -> Proposal | None:
    """Return `proposal` fitted to the layout, or None if a change cannot be fitted or every witness is overwritten."""
    changes = tuple(filter(None, (fit_to_layout(document, change) for change in proposal.changes)))
    if len(changes) < len(proposal.changes):
        return None
    witnesses = tuple(
        witness for witness in proposal.witnesses if not any(change.span.overlaps(witness) for change in changes)
    )
    return replace(proposal, changes=changes, witnesses=witnesses) if witnesses else None
