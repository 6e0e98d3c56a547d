"""Placebo operators: edits that preserve the behavior of the code."""

import re
from collections.abc import Iterator

from flawbench.core.records import Span
from flawbench.planting.operators.base import Proposal
from flawbench.planting.operators.code.checks import AND_OPERATORS, OR_OPERATORS, get_branch, iter_terms
from flawbench.planting.operators.code.nodes import DOTTED_NAME, Node, get_name, get_span, split_binary
from flawbench.planting.operators.code.parsed import ParsedCode
from flawbench.planting.operators.code.sites import make_splice, operator

_MIRRORED_OPERATORS = {"<": ">", ">": "<", "<=": ">=", ">=": "<="}
_SYNONYMS = {
    "result": "outcome", "res": "result", "ret": "result", "rv": "result", "out": "output", "msg": "message",
    "message": "msg", "buf": "buffer", "buffer": "buf", "idx": "index", "index": "idx", "val": "value",
    "value": "val", "pos": "position", "resp": "response", "response": "resp", "req": "request",
    "item": "entry", "items": "entries", "parts": "pieces", "tmp": "temp", "cur": "current", "i": "idx",
    "prev": "previous", "opts": "options", "params": "parameters", "data": "content", "sb": "builder",
}  # fmt: skip
_DECLARATION = r"(?:\b(?:let|mut|const|var|int|for) |[A-Z][\w<>\[\]]* )§+ (?:=|in|of) |§+(?:, \w+)? :="
# The name is also a field, a keyword argument or a shorthand for either, or may be looked up dynamically.
_UNSAFE_TO_RENAME = r"[{,]\s*§+\s*(?:[,}]|:(?!=)|=(?!=))|\(\s*§+ *=|::§|\b(?:locals|vars|eval|exec|global|nonlocal)\b"


@operator(
    id="mirrored-comparison",
    kind="placebo",
    roles="if",
    requirement="an ordering comparison of two variables",
    examples=(
        "py: if «size > limit→limit < size»:\n    stop()",
        "py: if size > limit():\n    stop()",
        "go: func f() {\n\tif ok && «a <= b→b >= a» {\n\t\tg()\n\t}\n}",
    ),
)
def mirror_comparison(code: ParsedCode, node: Node) -> Iterator[Proposal]:
    """Replace `a < b` with `b > a`."""
    branch = get_branch(code, node)
    for term in iter_terms(branch.condition, AND_OPERATORS + OR_OPERATORS) if branch else ():
        left, symbol, right = (part.text() for part in binary) if (binary := split_binary(term)) else ("", "", "")
        # Constants are excluded: reviewers would flag a constant on the left as a style issue.
        are_variables = all(
            re.fullmatch(DOTTED_NAME, part) and not part.rpartition(".")[2].isupper() for part in (left, right)
        )
        if symbol in _MIRRORED_OPERATORS and are_variables:
            yield Proposal(changes=(make_splice(term, f"{right} {_MIRRORED_OPERATORS[symbol]} {left}"),))


@operator(
    id="renamed-local",
    kind="placebo",
    roles="function",
    requirement="a local variable with a common synonym",
    examples=(
        "py: def f():\n    «msg→message» = g()\n    return «msg→message»",
        "py: def f():\n    msg = g()\n    return f'{msg}!'",
        "py: def f(msg):\n    msg = g(msg)\n    return msg",
        "js: function f() {\n  const msg = g();\n  return { msg };\n}",
        "java: class A { int f() { int «val→value» = g(); return «val→value»; } }",
        "java: class A { int val; int f() { val = g(); return val; } }",
        "rs: fn f() -> u8 { let «val→value» = g(); «val→value» }",
    ),
)
def rename_local(code: ParsedCode, node: Node) -> Iterator[Proposal]:
    """Rename a local variable to a synonym."""
    body = node.field("body")
    declaration_pattern = r"\n +§+ = " if code.grammar.parser == "python" else _DECLARATION
    identifiers = re.findall(r"[\w$]+", node.text())
    for old_name, new_name in _SYNONYMS.items():
        if body is None or old_name not in identifiers or new_name in identifiers:
            continue
        marked_text = code.mark_name(old_name, node)
        offsets = [match.start() for match in re.finditer("§+", marked_text)]
        declaration, start = re.search(declaration_pattern, marked_text), get_span(node).start
        if not declaration or len(offsets) != identifiers.count(old_name) or re.search(_UNSAFE_TO_RENAME, marked_text):
            continue
        # Every occurrence must be in the scope of the declaration; otherwise one of them is a different variable.
        first_offset = start + offsets[0]
        scopes = [
            get_span(descendant)
            for role in ("block", "loop", "class")
            for descendant in code.find_descendants(body, role)
        ]
        scope = min(
            (candidate for candidate in scopes if candidate.start <= first_offset < candidate.end),
            key=lambda candidate: candidate.end - candidate.start,
            default=None,
        )
        shadows_outer_name = code.search_name(old_name, r"\A§+[^\n;]*§", Span(first_offset, get_span(node).end))
        is_local = (
            scope
            and start + offsets[-1] < scope.end
            and not (shadows_outer_name or code.find_descendants(body, "class"))
        )
        if is_local and declaration.start() <= offsets[0] < declaration.end() and 1 < len(offsets) <= 6:
            yield Proposal(
                changes=tuple(
                    make_splice(Span(start + offset, start + offset + len(old_name)), new_name) for offset in offsets
                )
            )


@operator(
    id="reordered-fields",
    kind="placebo",
    roles="pair",
    requirement="two consecutive fields that are assigned from parameters",
    examples=(
        "py: def __init__(self, a, b):\n    «self.a = a→self.b = b»\n    «self.b = b→self.a = a»",
        "py: def __init__(self, a):\n    self.a = a\n    self.b = self.a",
        "java: class A { A(int a, int b) {\n  «this.a = a→this.b = b»;\n  «this.b = b→this.a = a»;\n} }",
    ),
)
def reorder_fields(code: ParsedCode, node: Node) -> Iterator[Proposal]:
    """Swap two consecutive `self.x = x` assignments in a constructor."""
    first = code.get_own_statement(node)
    second = first.next() if first else None
    if not first or not second or len(second_children := code.get_children(second)) != 1:
        return
    field_matches = [re.fullmatch(r"(?:self|this)\._?(\w+) = \1;?", statement.text()) for statement in (first, second)]
    if not all(field_matches) or any(
        code.get_line_span(get_span(statement).start) != get_span(statement) for statement in (first, second)
    ):
        return
    # The order is observable by another thread outside a constructor, and by a setter anywhere.
    function, comment = code.find_ancestor(node, "function"), code.get_documentation_span(first)
    is_constructor = get_name(function) in ("__init__", "constructor", get_name(code.find_ancestor(node, "class")))
    is_documented = code.text[comment.start : comment.end].strip() or code.get_masked_text(
        code.get_following_span(second)
    ).lstrip().startswith("·")
    if is_constructor and not (is_documented or re.search(r"\.setter\b|__setattr__|\bset \w+\(", code.masked_text)):
        yield Proposal(
            changes=(make_splice(node, second_children[0].text()), make_splice(second_children[0], node.text()))
        )
