"""The `operator` decorator, which turns a function that mutates one syntax node into an operator on a whole file."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from random import Random

from flawbench.core.records import Span
from flawbench.dataset.edits import Splice
from flawbench.planting.operators.base import Example, Operator, Proposal
from flawbench.planting.operators.code.nodes import Node, get_span
from flawbench.planting.operators.code.parsed import IDENTIFIER, ParsedCode

type NodeMutator = Callable[[ParsedCode, Node], Iterable[Proposal]]

_MAX_SITES = 1500  # nodes per operator and text; a part of the default size rarely has more
_CONTEXT_LENGTH = 150  # characters on each side of an edit
_EXAMPLE_EDIT = re.compile(r"«([^»]*)→([^»]*)»")
_BINDING = r"§+(?:, *\w+)* *(?::=|=(?!=))|\b(?:as|let|var|const) +§+"


def make_splice(location: Node | Span, text: str) -> Splice:
    """Return the splice that replaces `location` with `text`."""
    return Splice(get_span(location), text)


def make_proposal(changes: Iterable[Splice], witnesses: Iterable[Node | Span], expect: str, keywords: str) -> Proposal:
    """Return a proposal. `keywords` is a comma-separated list."""
    return Proposal(
        changes=tuple(changes),
        witnesses=tuple(map(get_span, witnesses)),
        expect=expect,
        keywords=tuple(keywords.split(", ")),
    )


def _parse_example(notation: str) -> Example:
    """Parse `SUFFIX: text`, where `«old→new»` marks each edit. Without a marker, the operator must decline."""
    suffix, text = f"{notation}\n".split(": ", 1)
    after = _EXAMPLE_EDIT.sub(r"\2", text) if _EXAMPLE_EDIT.search(text) else None
    return Example(f"example.{suffix}", _EXAMPLE_EDIT.sub(r"\1", text), after)


def _is_removing_last_use(code: ParsedCode, node: Node, proposal: Proposal) -> bool:
    """Return whether `proposal` removes the last use of an import, a function or a variable."""
    old_texts = [code.get_masked_text(change.span) for change in proposal.changes]
    removed_counts = Counter(name for old_text in old_texts for name in IDENTIFIER.findall(old_text))
    removed_counts -= Counter(name for change in proposal.changes for name in IDENTIFIER.findall(change.text))
    function = code.find_ancestor(node, "function") if removed_counts else None
    for name, removed_count in removed_counts.items():
        remaining_count = code.identifier_counts[name] - removed_count
        # A file fragment may omit the imports, in which case any qualifier may be an imported name.
        may_be_imported = not (code.imported_names or name in ("self", "this", "super")) and any(
            f"{name}." in old_text for old_text in old_texts
        )
        if remaining_count == 0 and (name in code.imported_names or may_be_imported):
            return True
        is_called = name in code.functions_by_name and any(f"{name}(" in old_text for old_text in old_texts)
        if remaining_count == 1 and is_called:
            return True
        if (
            function
            and len(re.findall("§+", code.mark_name(name, function))) - removed_count == 1
            and (code.find_parameter(function, name) or code.search_name(name, _BINDING, function))
        ):
            return True
    return False


def _is_locatable(code: ParsedCode, span: Span) -> bool:
    """Return whether a short quote identifies `span`. In minified or repeated code, `find` would be very long."""
    line = code.get_line_span(span.start)
    context = code.text[max(span.start - _CONTEXT_LENGTH, 0) : span.end + _CONTEXT_LENGTH]
    return line.end - line.start <= 2 * _CONTEXT_LENGTH and code.text.find(context) == code.text.rfind(context)


def _trim_witness(witness: Span, changes: Iterable[Splice]) -> Span:
    """Return the longest part of `witness` that `changes` do not overlap."""
    for change in changes:
        if change.span.overlaps(witness):
            remainders = Span(witness.start, change.span.start), Span(change.span.end, witness.end)
            witness = max(remainders, key=lambda remainder: remainder.end - remainder.start)
    return witness


def _convert_to_document_offsets(code: ParsedCode, proposal: Proposal) -> Proposal:
    """Return `proposal` with offsets into the document, and with its witnesses trimmed to unchanged text."""
    witnesses = (_trim_witness(witness, proposal.changes) for witness in proposal.witnesses)
    return Proposal(
        changes=tuple(Splice(code.to_document_span(change.span), change.text) for change in proposal.changes),
        witnesses=tuple(code.to_document_span(witness) for witness in witnesses if witness.start < witness.end),
        expect=proposal.expect,
        keywords=proposal.keywords,
    )


def operator(
    *, id: str, kind: str, roles: str, requirement: str, examples: Iterable[str]
) -> Callable[[NodeMutator], Operator[ParsedCode]]:
    """Define a code operator. It runs only if it is listed in the package's `OPERATORS` or `PLACEBOS`.

    The decorated function is called, in seeded random order, with each node that has one of the space-separated
    `roles` (see `Grammar.roles`). `examples` use the notation of `_parse_example`. See `Operator` for the rest.
    """

    def decorate(mutate_node: NodeMutator) -> Operator[ParsedCode]:
        def iter_proposals(code: ParsedCode, rng: Random) -> Iterator[Proposal]:
            if code.grammar.operator_ids is not None and id not in code.grammar.operator_ids:
                return
            nodes = [node for role in roles.split() for node in code.get_nodes(role)]
            nodes = [node for node in nodes if get_span(node).start < code.editable_end]
            for node in rng.sample(nodes, min(len(nodes), _MAX_SITES)):
                for proposal in mutate_node(code, node):
                    is_locatable = all(_is_locatable(code, change.span) for change in proposal.changes)
                    if is_locatable and not _is_removing_last_use(code, node, proposal):
                        yield _convert_to_document_offsets(code, proposal)

        return Operator(
            id=id,
            kind=kind,
            requirement=requirement,
            iter_proposals=iter_proposals,
            examples=tuple(map(_parse_example, examples)),
        )

    return decorate
