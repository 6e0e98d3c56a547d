"""Flaws whose witness is in another file: a call that contradicts the definition that it imports."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePosixPath
from random import Random

from flawbench.core.records import DOCUMENT_BREAK, Document, Flaw
from flawbench.planting.operators.base import Operator, Proposal, run_operators
from flawbench.planting.operators.code import control_flow, guards, names
from flawbench.planting.operators.code.grammars import get_grammar
from flawbench.planting.operators.code.parsed import ParsedCode

CROSS_FILE_PREFIX = "cross-file-"


def is_dependency(document: Document, dependency_path: str) -> bool:
    """Return whether `document` imports the file at `dependency_path`, or shares a Go package with it."""
    path, dependency = PurePosixPath(document.path), PurePosixPath(dependency_path)
    if path == dependency or path.suffix != dependency.suffix:
        return False
    if path.suffix == ".go":
        return path.parent == dependency.parent
    stem = re.escape(dependency.stem)
    import_pattern = rf"""\bfrom [\w.]*\b{stem} import|["']\.[\w./-]*/{stem}[."']"""
    return dependency.stem in document.text and re.search(import_pattern, document.text) is not None


def _restrict_to_cross_file(operator: Operator[ParsedCode]) -> Operator[ParsedCode]:
    """Return `operator` with only those proposals that have a witness in the dependency."""

    def iter_proposals(code: ParsedCode, rng: Random) -> Iterator[Proposal]:
        for proposal in operator.iter_proposals(code, rng):
            if any(witness.start >= code.editable_end for witness in proposal.witnesses):
                yield proposal

    return replace(operator, id=CROSS_FILE_PREFIX + operator.id, iter_proposals=iter_proposals)


# The operators that look up the definition of a callee.
_OPERATORS = tuple(map(_restrict_to_cross_file, (names.swap_arguments, control_flow.remove_await, guards.remove_guard)))


def propose_cross_file_flaws(document: Document, dependency: Document, rng: Random) -> tuple[Flaw, ...]:
    """Return flaws in `document` that only `dependency` proves wrong. The two are parsed as one text."""
    if (grammar := get_grammar(document.name)) is None:
        return ()
    text = document.text + DOCUMENT_BREAK + dependency.text
    code = ParsedCode(text, grammar)
    code.editable_end = len(document.text)
    return run_operators(text, code, _OPERATORS, rng, None, code.is_valid_variant).flaws
