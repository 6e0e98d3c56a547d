"""Operators that introduce off-by-one errors."""

import re
from collections.abc import Iterator

from flawbench.core.records import Span
from flawbench.planting.operators.base import Proposal
from flawbench.planting.operators.code.checks import LENGTH_EXPRESSION, get_branch, iter_implied_terms
from flawbench.planting.operators.code.conditions import ERROR_EXIT
from flawbench.planting.operators.code.nodes import DOTTED_NAME, Node, get_group_span, get_span, split_binary
from flawbench.planting.operators.code.parsed import ParsedCode
from flawbench.planting.operators.code.sites import make_proposal, make_splice, operator

_KIND = "off-by-one"
_OVERRUN_KEYWORDS = "off-by-one, out of bounds, past the end, too far, panics"
_ELEMENT_TEST = r"(?:const|let|var) (\w+) = \S+\s+if \(!?\1(?:\)| [&|!=])|if \(!?[\w.]+\[\w+\](?:\)| [&|!=])"
_RELAXED_OPERATORS = {"<": "<=", ">=": ">"}
# By comparison operator: its replacement, the regex for an error message that confirms the original, and the effect.
_ZERO_COMPARISONS = {
    "<": ("<=", r"(?i)negative|>= ?0", "zero is rejected"),
    "<=": ("<", r"(?i)positive|greater than (?:0|zero)|> ?0", "zero is accepted"),
}


def _find_element_access(code: ParsedCode, index: str, length: str, region: Span) -> Span | None:
    """Return the line in `region` that reads element `index` of the sequence measured by the expression `length`."""
    if match := re.fullmatch(LENGTH_EXPRESSION, length):
        sequence = match["argument"] or match["receiver"]
        for access in (f"{sequence}[{index}]", f"{sequence}.get({index})", f"{sequence}.charAt({index})"):
            # Out of bounds, Rust's `get` returns `None` and JavaScript's `charAt` returns an empty string; neither
            # fails.
            is_bounds_checked = access.endswith(")") and code.grammar.parser != "java"
            use_span = None if is_bounds_checked else code.search_name(access, "§+", region)
            # JavaScript reads `undefined` out of bounds, which is harmless if the code tests the element.
            if use_span and code.grammar.has_truthiness and code.grammar.parser != "python":
                context = code.masked_text[code.get_line_span(use_span.start).start : use_span.end + 120]
                use_span = None if re.match(_ELEMENT_TEST, context) else use_span
            if use_span and not code.search_name(
                index, r"§+ *(?:[-+]?=|\+\+|--|[<>])", Span(region.start, use_span.start)
            ):
                return code.get_line_span(use_span.start)
    return None


def _make_overrun_proposal(
    target: Node | Span, replacement: str, index: str, length: str, access_line: Span
) -> Proposal:
    """Return a proposal that replaces `target` so that `index` can reach `length` at `access_line`."""
    return make_proposal(
        [make_splice(target, replacement)],
        [access_line],
        f"The bound lets `{index}` reach `{length}`, so the access goes one past the end.",
        _OVERRUN_KEYWORDS,
    )


@operator(
    id="loop-bound",
    kind=_KIND,
    roles="loop",
    requirement="a loop up to a length, whose body indexes that sequence",
    examples=(
        "py: for i in range(len(xs)«→ + 1»):\n    print(xs[i])",
        "py: while i «<→<=» len(xs):\n    print(xs[i])\n    i += 1",
        "js: for (let i = 0; i «<→<=» xs.length; i++) use(xs[i].name);",
        "js: for (let i = 0; i < xs.length; i++) use(ys[i]);",
        "js: for (let i = 0; i < xs.length; i++) {\n  const x = xs[i];\n  if (!x) continue;\n}",
        "go: func f() {\n\tfor i := 0; i «<→<=» len(xs); i++ {\n\t\tuse(xs[i])\n\t}\n}",
        "java: void f() { for (int i = xs.size()« - 1→»; i >= 0; i--) use(xs.get(i)); }",
        "cs: class A { void F() { for (int i = 0; i «<→<=» xs.Length; i++) Use(xs[i]); } }",
        "rb: while i < xs.size\n  use(xs[i])\n  i += 1\nend",
        "rs: fn f(xs: &[u8]) { for i in 0«..→..=»xs.len() { g(xs[i]); } }",
    ),
)
def extend_loop_bound(code: ParsedCode, node: Node) -> Iterator[Proposal]:
    """Extend a loop over the indices of a sequence by one iteration."""
    if not (body := node.field("body")):
        return
    header, length_pattern = Span(get_span(node).start, get_span(body).start), rf"(?P<length>{LENGTH_EXPRESSION})"
    for pattern, replacement in (
        (rf"\b(?P<index>\w+) (?P<target><) {length_pattern}(?=\s*[;:){{&]| and|\s*\Z)", "<="),
        (rf"\b(?P<index>\w+) in \w+(?P<target>\.\.){length_pattern}\s*\Z", "..="),
        (rf"\b(?P<index>\w+) in range\((?:\d, )?{length_pattern}(?P<target>)\):", " + 1"),
        (rf"\b(?P<index>\w+) :?= {length_pattern}(?P<target> ?- ?1);", ""),
    ):
        for match in code.find_matches(pattern, header):
            if access_line := _find_element_access(code, match["index"], match["length"], get_span(body)):
                yield _make_overrun_proposal(
                    get_group_span(match, "target"), replacement, match["index"], match["length"], access_line
                )


@operator(
    id="index-bound",
    kind=_KIND,
    roles="if",
    requirement="a check of an index against a length, and a read at that index",
    examples=(
        "py: def f(i):\n    if i «>=→>» len(xs):\n        return None\n    return xs[i]",
        "go: func f() {\n\tif i «<→<=» len(s) && s[i] == 0 {\n\t\tg()\n\t}\n}",
        "go: func f() int {\n\tif len(s) «< 3→< 2» {\n\t\treturn 0\n\t}\n\treturn s[2]\n}",
        "go: func f() int {\n\tif len(s) < 3 {\n\t\treturn 0\n\t}\n\treturn s[0]\n}",
        "rs: fn f(s: &[u8]) { if s.len() «> 1→>= 1» { g(s[1]); } }",
    ),
)
def relax_index_check(code: ParsedCode, node: Node) -> Iterator[Proposal]:
    """Relax a bounds check by one."""
    if not (branch := get_branch(code, node)):
        return
    for term, value in iter_implied_terms(branch):
        if not (binary := split_binary(term)):
            continue
        left, symbol, right = (part.text() for part in binary)
        for region in (Span(get_span(term).end, get_span(branch.condition).end), branch.regions[value]):
            if symbol == ("<" if value else ">=") and (access_line := _find_element_access(code, left, right, region)):
                yield _make_overrun_proposal(binary.operator, _RELAXED_OPERATORS[symbol], left, right, access_line)
            last_index = int(right) - (not value) if re.fullmatch("[0-9]{1,3}", right) else 0
            if (
                symbol == (">" if value else "<")
                and last_index > 0
                and (access_line := _find_element_access(code, str(last_index), left, region))
            ):
                yield make_proposal(
                    [
                        make_splice(
                            Span(get_span(binary.operator).start, get_span(term).end),
                            f"{'>=' if value else '<'} {last_index}",
                        )
                    ],
                    [access_line],
                    f"The check lets `{left}` be {last_index}, one too short for index {last_index}.",
                    f"{_OVERRUN_KEYWORDS}, length check",
                )


@operator(
    id="last-element",
    kind=_KIND,
    roles="binary",
    requirement="a read of the last element by its length",
    examples=(
        "js: const last = xs[xs.length« - 1→»];",
        "js: const last = xs[ys.length - 1];",
        "go: func f() int {\n\treturn xs[len(xs)«-1→»]\n}",
        "java: int f() { return xs.get(xs.size()« - 1→»); }",
    ),
)
def overrun_last_element(code: ParsedCode, node: Node) -> Iterator[Proposal]:
    """Remove the `- 1` from an access to the last element."""
    binary = split_binary(node)
    if binary and binary.operator.text() == "-" and binary.right.text() == "1":
        line = code.get_line_span(get_span(node).start)
        if line.end > get_span(node).end and line.start < get_span(node).start:
            context = Span(max(line.start, get_span(node).start - len(node.text()) - 8), get_span(node).end + 1)
            if _find_element_access(code, node.text(), binary.left.text(), context):
                yield make_proposal(
                    [make_splice(Span(get_span(binary.left).end, get_span(node).end), "")],
                    [line],
                    f"The index is `{binary.left.text()}`, one past the last element; it should be one less.",
                    _OVERRUN_KEYWORDS,
                )


@operator(
    id="first-position",
    kind=_KIND,
    roles="binary",
    requirement="a test of whether `indexOf` found a match",
    examples=(
        "js: if (names.indexOf(name) «!== -1→> 0») greet();",
        "java: boolean f() { return names.indexOf(name) «< 0→<= 0»; }",
        "js: if (path.indexOf('.') >= 0) split();",
    ),
)
def exclude_first_index(code: ParsedCode, node: Node) -> Iterator[Proposal]:
    """Make an `indexOf` test treat index 0 as no match."""
    # Literal arguments are excluded: ignoring a match of "." at index 0 may be intentional.
    pattern = rf"({DOTTED_NAME}\.indexOf\({DOTTED_NAME}\)) (?:(>= 0|> -1|!==? -1)|< 0|===? -1)"
    if match := re.fullmatch(pattern, node.text()):
        start, end = get_span(node)
        yield make_proposal(
            [make_splice(Span(start + match.end(1) + 1, end), "> 0" if match[2] else "<= 0")],
            [Span(start, start + match.end(1))],
            f"`{match[1]}` is 0 for a match in first position, which the test takes for not found.",
            "off-by-one, index 0, first element, first position",
        )


@operator(
    id="zero-boundary",
    kind=_KIND,
    roles="if",
    requirement="a comparison with zero whose error message says whether zero is allowed",
    examples=(
        "py: if n «<→<=» 0:\n    raise ValueError('n must not be negative')",
        'java: void f(int n) { if (n «<=→<» 0) throw new E("n must be positive"); }',
        "py: if n < 0:\n    raise ValueError('bad n')",
    ),
)
def shift_zero_boundary(code: ParsedCode, node: Node) -> Iterator[Proposal]:
    """Change whether a validation accepts zero, in contradiction to its error message."""
    branch = get_branch(code, node)
    binary = branch and split_binary(branch.condition)
    if branch and binary and binary.operator.text() in _ZERO_COMPARISONS and binary.right.text() == "0":
        new_symbol, message_pattern, effect = _ZERO_COMPARISONS[binary.operator.text()]
        for message in (
            code.find_descendants(branch.consequence, "string")
            if re.search(ERROR_EXIT, code.get_masked_text(branch.consequence))
            else ()
        ):
            if re.search(message_pattern, message.text()) and not re.search(
                r"(?i)or (?:zero|0)|zero or", message.text()
            ):
                yield make_proposal(
                    [make_splice(binary.operator, new_symbol)],
                    [code.get_line_span(get_span(message).start)],
                    f"With `{binary.left.text()} {new_symbol} 0`, {effect}, though the message says "
                    f"{code.format_quote(message)}.",
                    "off-by-one, boundary, zero, rejects 0, allows 0",
                )
