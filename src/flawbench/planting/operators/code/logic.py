"""Operators that replace a logical, comparison, arithmetic or assignment operator."""

import re
from collections.abc import Iterator

from flawbench.core.records import Span
from flawbench.planting.operators.base import Proposal
from flawbench.planting.operators.code.checks import (
    AND_OPERATORS,
    ASSIGNMENT,
    OR_OPERATORS,
    find_check,
    find_guarded_use,
    get_branch,
)
from flawbench.planting.operators.code.nodes import (
    DOTTED_NAME,
    BinaryExpression,
    Node,
    get_group_span,
    get_name,
    get_span,
    split_binary,
    split_words,
    strip_parentheses,
)
from flawbench.planting.operators.code.parsed import MAX_WITNESS_DISTANCE, ParsedCode
from flawbench.planting.operators.code.sites import make_proposal, make_splice, operator

_KIND = "wrong-operator"
_OPPOSITE_CONNECTIVES = dict(zip(AND_OPERATORS + OR_OPERATORS, OR_OPERATORS + AND_OPERATORS, strict=True))
_CONNECTIVE_KEYWORDS = "wrong operator, logical operator"
_CONSTANT = r"(?:\w+(?:\.|::))*[A-Z][A-Z_\d]+"
_LITERAL = rf"-?\d\w*|b?\"[^\"]*\"|b?'[^']*'|{_CONSTANT}"
_COUNTER_INITIALIZATION = re.compile(r"(?<![.\w])(\w*(?:[iI]ndex|[cC]ount)|idx|seen|pos)(?:: \w+)? :?= 0(?=;|\n)")
_FALLBACK_VALUE = r"[1-9][\d_.]*|\[\]|\{\}|_?(?i:default)\w*"
_LOWER_BOUND_WORDS = {
    "end": "start begin",
    "stop": "start",
    "now": "start began",
    "max": "min",
    "high": "low",
    "hi": "lo",
}


def _split_connective(node: Node) -> BinaryExpression | None:
    """Split `node` if it is an `and` or `or` expression whose operator can be swapped without regrouping."""
    binary, parent = split_binary(node), node.parent()
    is_chained = (
        parent and (parent_binary := split_binary(parent)) and parent_binary.operator.text() in _OPPOSITE_CONNECTIVES
    )
    return binary if binary and binary.operator.text() in _OPPOSITE_CONNECTIVES and not is_chained else None


def _is_bound_pair(upper_name: str, lower_name: str) -> bool:
    """Return whether `upper_name` and `lower_name` differ in one word, as `end_time` and `start_time` do."""
    upper_words, lower_words = split_words(upper_name), split_words(lower_name)
    differences = [pair for pair in zip(upper_words, lower_words, strict=False) if pair[0] != pair[1]]
    has_bound_words = (
        len(differences) == 1 and differences[0][1] in _LOWER_BOUND_WORDS.get(differences[0][0], "").split()
    )
    return (
        has_bound_words
        and len(upper_words) == len(lower_words)
        and all(re.fullmatch(DOTTED_NAME, name) for name in (upper_name, lower_name))
    )


@operator(
    id="broken-short-circuit",
    kind=_KIND,
    roles="binary",
    requirement="`x and x.y`, where the left operand guards the right",
    examples=(
        "py: ok = user is not None «and→or» user.admin",
        "js: const ok = !user «||→&&» user.admin;",
        "go: var ok = len(s) > 0 «&&→||» s[0] == 1",
        "java: boolean f(String s) { return s == null «||→&&» s.isEmpty(); }",
        "rs: fn f(s: &[u8]) -> bool { s.is_empty() «||→&&» s[0] == 1 }",
        "py: ok = user is not None and ready",
    ),
)
def break_short_circuit(code: ParsedCode, node: Node) -> Iterator[Proposal]:
    """Swap `and` and `or` where the left operand guards the right one."""
    binary = _split_connective(node)
    check = binary and find_check(code, binary.left)
    if (
        binary
        and check
        and check.safe_value == (binary.operator.text() in AND_OPERATORS)
        and find_guarded_use(code, check, get_span(binary.right))
    ):
        old_symbol, new_symbol = binary.operator.text(), _OPPOSITE_CONNECTIVES[binary.operator.text()]
        yield make_proposal(
            [make_splice(binary.operator, new_symbol)],
            [binary.right],
            f"`{new_symbol}` should be `{old_symbol}`: {code.format_quote(binary.right)} is evaluated only "
            f"when `{check.subject}` is "
            f"{check.failure_state}, and never when it would work.",
            f"{_CONNECTIVE_KEYWORDS}, short-circuit",
        )


@operator(
    id="impossible-condition",
    kind=_KIND,
    roles="binary",
    requirement="one value compared with two constants, or with both ends of a range",
    examples=(
        "py: ok = mode == 'r' «or→and» mode == 'w'",
        "go: var ok = c != 1 «&&→||» c != 2",
        "java: boolean f(int n) { return n < 0 «||→&&» n > 255; }",
        "rs: fn f(c: u8) -> bool { c >= b'0' «&&→||» c <= b'9' }",
        "js: const ok = n >= minSize «&&→||» n <= maxSize;",
        "py: ok = mode == 'r' or kind == 'w'",
    ),
)
def make_condition_constant(code: ParsedCode, node: Node) -> Iterator[Proposal]:
    """Swap `and` and `or` between two comparisons of one value, so that the result is constant."""
    if not (binary := _split_connective(node)):
        return
    first, second = split_binary(strip_parentheses(binary.left)), split_binary(strip_parentheses(binary.right))
    if not first or not second or first.left.text() != second.left.text() or first.right.text() == second.right.text():
        return
    old_symbol, symbols = binary.operator.text(), {first.operator.text()[:2], second.operator.text()[:2]}
    are_constants = all(re.fullmatch(_LITERAL, comparison.right.text()) for comparison in (first, second))
    is_membership_test = are_constants and symbols == ({"!="} if old_symbol in AND_OPERATORS else {"=="})
    # The original code tests both bounds, so the range between them is assumed to be non-empty.
    is_range_test = {symbol[0] for symbol in symbols} == {"<", ">"} and not symbols & {"<<", ">>"}
    are_bounds = _is_bound_pair(first.right.text(), second.right.text()) or _is_bound_pair(
        second.right.text(), first.right.text()
    )
    if (is_membership_test or (is_range_test and (are_constants or are_bounds))) and re.fullmatch(
        rf"(?:typeof )?{DOTTED_NAME}(?:\[\w+\])?", first.left.text()
    ):
        constant_result = "true" if old_symbol in AND_OPERATORS else "false"
        yield make_proposal(
            [make_splice(binary.operator, _OPPOSITE_CONNECTIVES[old_symbol])],
            [binary.left, binary.right],
            f"`{_OPPOSITE_CONNECTIVES[old_symbol]}` should be `{old_symbol}`: the condition on "
            f"`{first.left.text()}` is always {constant_result}.",
            f"{_CONNECTIVE_KEYWORDS}, always {constant_result}, "
            f"{'tautology' if old_symbol in AND_OPERATORS else 'never true'}",
        )


@operator(
    id="wrong-direction",
    kind=_KIND,
    roles="loop",
    requirement="a loop whose counter moves towards its bound",
    examples=(
        "py: while i < n:\n    step(i)\n    i «+=→-=» 1",
        "js: for (let i = n; i >= 0; i«--→++») step(i);",
        "go: func f() {\n\tfor i := 0; i < n; i«++→--» {\n\t\tstep(i)\n\t}\n}",
        "rs: fn f() { while i < n { step(i); i «+=→-=» 1; } }",
        "py: while i < n:\n    i += 1\n    i = skip(i)",
    ),
)
def reverse_loop_step(code: ParsedCode, node: Node) -> Iterator[Proposal]:
    """Make a loop counter step away from its bound."""
    body = node.field("body")
    header = Span(get_span(node).start, get_span(body).start if body else 0)
    for bound_match in code.find_matches(
        r"(?:; ?|while \(?|(?<=for) )(?P<test>(\w+) ([<>])=? [^;{:&|\n]*[^;{:&|\s])", header
    ):
        marked_text = code.mark_name(bound_match[2], Span(bound_match.end(), get_span(node).end))
        steps = list(re.finditer(r"§++ ?(\+\+|--|[-+*/]?=(?!=))|(?:\+\+|--)§", marked_text))
        old_symbol = steps[0][1] if len(steps) == 1 else None
        if old_symbol in (("++", "+=") if bound_match[3] == "<" else ("--", "-=")):
            start, end = (bound_match.end() + offset for offset in steps[0].span(1))
            yield make_proposal(
                [make_splice(Span(start, end), str(old_symbol).translate(str.maketrans("+-", "-+")))],
                [get_group_span(bound_match, "test")],
                f"`{bound_match[2]}` steps away from its bound, so the loop runs the wrong way and does not end "
                "as it should.",
                "wrong direction, infinite loop, never terminates, increment, decrement",
            )


@operator(
    id="backward-counter",
    kind=_KIND,
    roles="function",
    requirement="an index or a count that starts at zero and is only incremented",
    examples=(
        "ts: function f() {\n  let index = 0;\n  on((value) => show(value, index«++→--»));\n}",
        "rs: fn f() -> u8 {\n    let mut count = 0;\n    for x in xs {\n        count «+→-»= 1;\n    }\n    count\n}",
        "js: function f() {\n  let count = 0;\n  on(() => count++ % 2 === 0 && show());\n}",
        "js: function f() {\n  let id = 0;\n  on(() => show(id++));\n}",
    ),
)
def reverse_counter(code: ParsedCode, node: Node) -> Iterator[Proposal]:
    """Decrement a counter that starts at zero and is only incremented."""
    start, end = get_span(node)
    for initialization in _COUNTER_INITIALIZATION.finditer(
        code.masked_text, start, min(end, start + MAX_WITNESS_DISTANCE)
    ):
        marked_text = code.mark_name(initialization[1], Span(initialization.end(), end))
        steps = list(
            re.finditer(r"§++(\+\+)|(\+\+)§|§++ (\+)= 1\b(?! *[-+*/.])|--§|§++ ?(?:--|[-+*/]?=(?!=))", marked_text)
        )
        # A counter that is only compared with zero, or used modulo a number, also works when decremented.
        value_use = re.search(
            r"[\[,] ?§++(?:\+\+)?[\]),]|§++(?:\+\+)? [<>]| [<>]=? §|(?:return |\n *)§++;?\n", marked_text
        )
        if (
            len(steps) == 1
            and (group_index := steps[0].lastindex)
            and value_use
            and steps[0].start() < MAX_WITNESS_DISTANCE
        ):
            symbol_start, symbol_end = steps[0].span(group_index)
            yield make_proposal(
                [
                    make_splice(
                        Span(initialization.end() + symbol_start, initialization.end() + symbol_end),
                        "-" * (symbol_end - symbol_start),
                    )
                ],
                [code.get_line_span(initialization.start())],
                f"`{initialization[1]}` starts at 0 and is decremented instead of incremented, so it goes negative.",
                "decrement, increment, negative, counts down, underflow, wrong direction",
            )


@operator(
    id="lost-default",
    kind=_KIND,
    roles="binary",
    requirement="a fallback for a missing value, such as `size ?? 10` or `xs or []`",
    examples=(
        "ts: const size = options.size «??→&&» 10;",
        "js: function f(compare) { compare = compare «||→&&» byName; }",
        "py: self.tags = tags «or→and» []",
        "js: const ok = ready || forced;",
        "js: done = done || isLast(x);",
    ),
)
def break_fallback(code: ParsedCode, node: Node) -> Iterator[Proposal]:
    """Replace the `or`, `||` or `??` of a fallback with a logical and."""
    binary, parent = split_binary(node), node.parent()
    if not binary or not parent or not code.grammar.has_truthiness or not code.has_role(parent, "pair"):
        return
    value, old_symbol, fallback = (part.text() for part in binary)
    is_reassignment = parent.text().startswith(f"{value} = ") and re.fullmatch(DOTTED_NAME, fallback)
    # In `done = done || last` either operator is plausible, unless `done` is a parameter.
    is_caller_value = old_symbol == "??" or code.find_parameter(code.find_ancestor(node, "function"), value)
    if (
        old_symbol in ("??", *OR_OPERATORS)
        and re.fullmatch(DOTTED_NAME, value)
        and (re.fullmatch(_FALLBACK_VALUE, fallback) or (is_reassignment and is_caller_value))
    ):
        new_symbol = _OPPOSITE_CONNECTIVES.get(old_symbol, "&&")
        yield make_proposal(
            [make_splice(binary.operator, new_symbol)],
            [binary.left, binary.right],
            f"`{new_symbol}` should be `{old_symbol}`: a given `{value}` is replaced by the default, and a "
            "missing one gets none.",
            f"{_CONNECTIVE_KEYWORDS}, fallback, default, ignored, overwritten, discards, stays undefined, stays None",
        )


@operator(
    id="added-ends",
    kind=_KIND,
    roles="binary",
    requirement="a length or duration computed as `end - start`",
    examples=(
        "py: elapsed = end_time «-→+» start_time",
        "go: var size = r.end «-→+» r.start",
        "py: size = end - margin",
    ),
)
def add_bounds(code: ParsedCode, node: Node) -> Iterator[Proposal]:
    """Replace `end - start` with `end + start`."""
    binary = split_binary(node)
    if binary and binary.operator.text() == "-" and _is_bound_pair(binary.left.text(), binary.right.text()):
        yield make_proposal(
            [make_splice(binary.operator, "+")],
            [binary.left, binary.right],
            f"`{binary.left.text()}` and `{binary.right.text()}` are added where their difference is needed.",
            "wrong operator, subtract, plus instead of minus, sum",
        )


@operator(
    id="contrary-predicate",
    kind=_KIND,
    roles="binary",
    requirement="a comparison that is the entire body of an equality method or of `is_empty`, `is_red` and the like",
    examples=(
        "py: def __eq__(self, other):\n    return self.id «==→!=» other.id",
        "java: boolean isEmpty() { return size «==→!=» 0; }",
        "rs: fn is_red(&self) -> bool { self.colour «==→!=» Colour::Red }",
        "go: func (c C) IsRed() bool {\n\treturn c.n == 3\n}",
    ),
)
def negate_equality_predicate(code: ParsedCode, node: Node) -> Iterator[Proposal]:
    """Replace `==` with `!=` in an equality method or an `is_x` predicate."""
    binary = split_binary(node)
    if (
        not binary
        or binary.operator.text() not in ("==", "===")
        or not (function := code.find_ancestor(node, "function"))
    ):
        return
    name_words = split_words(get_name(function))
    left_words = split_words(binary.left.text())
    right_words = split_words(binary.right.text())
    parent = node.parent()
    while parent and (parent_binary := split_binary(parent)) and parent_binary.operator.text() in AND_OPERATORS:
        parent = parent.parent()
    if not parent or not (code.has_role(parent, "return") or code.has_role(parent, "block")):
        return
    is_equality_method = name_words in (["eq"], ["equals"], ["equal"]) and left_words[-1:] == right_words[-1:]
    is_named_predicate = (
        name_words[:1] == ["is"]
        and name_words[1:]
        and (
            right_words[1 - len(name_words) :] == name_words[1:] or (name_words[1:], right_words) == (["empty"], ["0"])
        )
    )
    if is_equality_method or is_named_predicate:
        yield make_proposal(
            [make_splice(binary.operator, "!" + binary.operator.text()[1:])],
            [code.get_header_span(function)],
            f"`{get_name(function)}` compares for inequality, so it answers the opposite of its name.",
            "wrong operator, inverted, opposite, negated, not equal",
        )


@operator(
    id="widened-mask",
    kind=_KIND,
    roles="binary",
    requirement="a test of a named flag",
    examples=(
        "java: boolean f() { return (flags «&→|» ACK) != 0; }",
        "go: var ok = b«&→|»finalBit != 0",
        "py: low = n & MASK",
    ),
)
def widen_mask(code: ParsedCode, node: Node) -> Iterator[Proposal]:
    """Replace `&` with `|` in the test of a bit flag."""
    comparison = split_binary(node)
    binary = (
        comparison
        and comparison.right.text() == "0"
        and comparison.operator.text()[:2] in ("==", "!=", ">")
        and split_binary(strip_parentheses(comparison.left))
    )
    if (
        binary
        and binary.operator.text() == "&"
        and re.fullmatch(rf"{_CONSTANT}|\w*(?:Bit|[fF]lags?|[mM]ask)|0x0*[1-9a-fA-F]\w*", binary.right.text())
    ):
        yield make_proposal(
            [make_splice(binary.operator, "|")],
            [binary.right],
            f"`|` should be `&`: with a bitwise or, the test for `{binary.right.text()}` is always the same, "
            f"whatever `{binary.left.text()}` holds.",
            "wrong operator, bitwise, mask, always true, always false, never zero",
        )


@operator(
    id="mistaken-equality",
    kind=_KIND,
    roles="if",
    requirement="a comparison with a string, in Java or JavaScript",
    examples=(
        'java: void f(String m) { if (m«.equals("GET")→ == "GET"») get(); }',
        "js: if (req.method «===→=» 'GET') get();",
        "py: if method == 'GET':\n    get()",
    ),
)
def break_string_equality(code: ParsedCode, node: Node) -> Iterator[Proposal]:
    """Replace a string comparison with reference equality in Java, or with an assignment in JavaScript."""
    if not (branch := get_branch(code, node)) or code.get_masked_text(node)[:2] != "if":
        return
    condition_span, parser = get_span(branch.condition), code.grammar.parser
    if parser == "java" and (
        match := re.compile(rf'{DOTTED_NAME}(\.equals\(("\w+")\))').fullmatch(code.text, *condition_span)
    ):
        yield make_proposal(
            [make_splice(get_group_span(match, 1), f" == {match[2]}")],
            [get_group_span(match, 0)],
            f"`==` compares the string with {match[2]} by reference, not by value; it needs `equals`.",
            "reference equality, identity, string comparison, equals",
        )
    if parser == "javascript" and (
        match := re.compile(r"(\w+\.[\w.]+) (===?) (['\"]\w+['\"])").fullmatch(code.text, *condition_span)
    ):
        yield make_proposal(
            [make_splice(get_group_span(match, 2), "=")],
            [get_group_span(match, 1)],
            f"The condition assigns {match[3]} to `{match[1]}` instead of comparing, so it is always true.",
            "assignment, comparison, always true, overwrites",
        )


@operator(
    id="lost-total",
    kind=_KIND,
    roles="loop",
    requirement="a total that starts at zero and grows in a loop",
    examples=(
        "py: total = 0\nfor x in xs:\n    total «+=→=» x.size\nshow(total)",
        "rs: fn f() -> u8 {\n    let mut sum = 0;\n    for x in xs {\n        sum «+=→=» x;\n    }\n    sum\n}",
        "py: for x in xs:\n    total = 0\n    total += x.size",
    ),
)
def overwrite_total(code: ParsedCode, node: Node) -> Iterator[Proposal]:
    """Replace `+=` with `=` in a loop that accumulates a total."""
    start, end = get_span(node)
    for step in code.find_matches(
        r"(?m)^[ \t]+(\w+) (\+=) [a-zA-Z]", Span(start, min(end, start + MAX_WITNESS_DISTANCE))
    ):
        initialization = code.search_name(step[1], r"§+(?:: \w+)? :?= 0\b(?=[^§]*\Z)", Span(max(start - 300, 0), start))
        # Java implicitly narrows the result of `+=` but not that of `=`, so the variant might not compile.
        may_narrow = (
            initialization
            and code.grammar.parser == "java"
            and not code.get_masked_text(code.get_line_span(initialization.start)).startswith("long")
        )
        is_int_term = re.match(r"[\w.]+\.(?:length|size|remaining)\b", code.text[step.end() - 1 : step.end() + 80])
        if initialization and (is_int_term or not may_narrow) and not code.search_name(step[1], ASSIGNMENT, node):
            yield make_proposal(
                [make_splice(get_group_span(step, 2), "=")],
                [code.get_line_span(initialization.start)],
                f"`{step[1]}` is overwritten on each pass instead of accumulated, so only the last term counts.",
                "wrong operator, overwrites, accumulate, only the last, running total",
            )


@operator(
    id="wrong-clamp",
    kind=_KIND,
    roles="call",
    requirement="a difference that is clamped at zero",
    examples=(
        "py: left = «max→min»(0, limit - used)",
        "java: int f() { return Math.«max→min»(limit - used, 0); }",
        "py: top = max(a, b)",
    ),
)
def invert_clamp(code: ParsedCode, node: Node) -> Iterator[Proposal]:
    """Replace `max(0, a - b)` with `min(0, a - b)`."""
    difference_pattern = r"[\w.()]+ - [\w.()]+"
    pattern = re.compile(rf"(?:Math\.)?(max)\((?:0, {difference_pattern}|{difference_pattern}, 0)\)")
    if (match := pattern.fullmatch(code.text, *get_span(node))) and "max" not in code.functions_by_name:
        yield make_proposal(
            [make_splice(get_group_span(match, 1), "min")],
            [Span(match.end(1), match.end())],
            "`min` should be `max`: the clamp makes the result zero or negative, never positive.",
            "clamp, never positive, negative, always zero, should be max",
        )
