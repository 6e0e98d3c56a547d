"""Operators that remove a guard against a null or empty value, or introduce a mutable default argument."""

import re
from collections.abc import Iterator

from flawbench.core.records import Span
from flawbench.dataset.edits import Splice
from flawbench.planting.operators.base import Proposal
from flawbench.planting.operators.code.checks import (
    AND_OPERATORS,
    ASSIGNMENT,
    CRASH_KEYWORDS,
    OR_OPERATORS,
    Check,
    find_check,
    find_guarded_use,
    get_branch,
)
from flawbench.planting.operators.code.nodes import DOTTED_NAME, Node, get_group_span, get_name, get_span, split_binary
from flawbench.planting.operators.code.parsed import ParsedCode
from flawbench.planting.operators.code.sites import make_proposal, make_splice, operator

_OPTIONAL_PARAMETER = r"= *(?:None|null|undefined)\Z|\bOptional\[|\| *(?:None|null|undefined)\b|\w\?:|@Nullable"
# By `Check.failure_state`: initializers that are known to produce that state for some inputs.
_UNSAFE_INITIALIZERS = {
    "null": r"None\s*\Z|null;|re\.(?:search|match|fullmatch)\(|[\w.]*[a-zA-Z]\.(?:exec|match)\([^()]*\);?\s*\Z"
    r"|[\w.]+\.(?:get|getenv|getProperty|poll|peek)\([^(),]+\);?\s*\Z|getattr\(.*, None\)\s*\Z",
    "empty": r"\[\];?\s*\Z|\[.* if .*\]\s*\Z|.*\.(?:filter|findall|strip|trim)\([^()]*\);?\s*\Z"
    r"|strings\.(?:Fields|TrimSpace)\(|new \w*List<\w*>\(\)|Vec::new\(\)",
}
# Rust calls that fail for some inputs of any type. `get` and `next` are excluded: they may be known to succeed.
_FALLIBLE_CALL = (
    r"(?P<call>[\w.:()]*\b(?:parse|from_str\w*|from_utf8|checked_\w+|r?find|strip_(?:pre|suf)fix|File::open"
    r"|read_to_\w+)(?:::<\w+>)?\((?:[^()\n]|\(\))*\))"
)
_HANDLED_FAILURE_PATTERNS = [
    re.compile(rf"(?P<expression>{_FALLIBLE_CALL}(?:\.ok\(\))?\?)"),
    re.compile(
        rf"let (?P<expression>(?:Some|Ok)\((?P<name>\w+)\) = {_FALLIBLE_CALL} else \{{\s*return [^{{}};]*;?\s*\}});"
    ),
    re.compile(
        rf"let [\w ]+ = (?P<expression>match {_FALLIBLE_CALL} \{{\s*(?:Some|Ok)\((?P<value>\w+)\) => (?P=value),"
        r"\s*(?:None|Err\(\w+\)) => return [^{}\n]*\s*\});"
    ),
]
_EMPTY_COLLECTION = r"(?P<collection>\[\]|\{\}|set\(\))"
_DEFAULT_ASSIGNMENT_PATTERNS = [
    re.compile(rf"if (not )?(?P<name>\w+)(?(1)| is None):\s+(?P<target>(?P=name)) = {_EMPTY_COLLECTION}"),
    re.compile(rf"(?P<target>[\w.]+) = (?P<name>\w+) (?:or|if (?P=name) is not None else) {_EMPTY_COLLECTION}"),
    re.compile(rf"(?P<target>[\w.]+) = {_EMPTY_COLLECTION} if (?P<name>\w+) is None else (?P=name)"),
]
_MUTATION = r"§+(?:\.(?:append|extend|add|update|insert|setdefault)\(|\[[^\]\n]*\] = )"


def _find_failure_witness(code: ParsedCode, node: Node, check: Check) -> Span | None:
    """Return the span that shows that `check.subject` can be null or empty at `node`, or None."""
    function = code.find_ancestor(node, "function")
    body = function.field("body") if function else None
    if not function or not body or check.failure_state not in CRASH_KEYWORDS:
        return None
    preceding_span = Span(get_span(body).start, get_span(node).start)
    marked_text = code.mark_name(check.subject, preceding_span)
    occurrences = list(re.finditer("§+", marked_text))
    if not occurrences and check.failure_state == "null" and "." in check.subject:
        # A class may assign its own optional field before the method runs; the caller controls an interface's field.
        declarations = [
            field for field in code.get_nodes("field") if get_name(field) == check.subject.rpartition(".")[2]
        ]
        is_optional_property = all(
            field.kind() == "property_signature" and re.match(r"[\w ]+\?:", field.text()) for field in declarations
        )
        return code.get_line_span(get_span(declarations[0]).start) if declarations and is_optional_property else None
    if not occurrences:
        parameter = code.find_parameter(function, check.subject)
        if check.failure_state == "null":
            is_optional = parameter and re.search(_OPTIONAL_PARAMETER, code.get_masked_text(parameter.span))
            return parameter.span if parameter and is_optional else None
        # Any caller can pass an empty argument to a public function.
        return parameter.span if parameter and code.is_public(function) else None
    line = code.get_line_span(preceding_span.start + occurrences[0].start())
    assignment = code.search_name(check.subject, r"§+(?:: [^=]+)? :?= ", line)
    if assignment is None or (len(occurrences) > 1 and check.failure_state != "empty"):
        return None
    if check.failure_state in _UNSAFE_INITIALIZERS and re.match(
        _UNSAFE_INITIALIZERS[check.failure_state], code.get_masked_text(Span(assignment.end, line.end))
    ):
        return line
    for call in code.find_descendants(body, "call") if check.failure_state == "null" else ():
        callee = code.resolve_callee(call) if get_span(call).start == assignment.end else None
        for match in code.find_matches(r"(?m)\breturn (?:None|null|nil);?$", get_span(callee)) if callee else ():
            return Span(*match.span())
    return None


def _propose_guard_removal(
    code: ParsedCode, node: Node, check: Check, change: Splice, region: Span
) -> Iterator[Proposal]:
    """Yield a proposal for `change` if `check` guards a use in `region` and its subject can fail the check."""
    use_span = find_guarded_use(code, check, region)
    # Go allows indexing a nil map and calling a method on a nil pointer; only a field access is certain to panic.
    if use_span and code.grammar.parser == "go" and check.failure_state == "null":
        use_span = (
            use_span if re.match(r"[\w]+\.\w++(?!\()", code.masked_text[use_span.start : use_span.end + 1]) else None
        )
    if use_span and (witness := _find_failure_witness(code, node, check)):
        line = code.get_line_span(use_span.start)
        quoted_use = code.format_quote(use_span).replace("?.(", "(").replace("?.", ".")
        yield make_proposal(
            [change],
            [line, witness],
            f"The guard on `{check.subject}` is missing: it can be {check.failure_state}, and {quoted_use} "
            "then crashes.",
            f"unchecked, guard, {CRASH_KEYWORDS[check.failure_state]}",
        )


@operator(
    id="removed-guard",
    kind="missing-guard",
    roles="if",
    requirement="a guard on a value that is shown to be nullable or empty, and a later use that depends on it",
    examples=(
        "py: def f(user=None):\n«    if user is None:\n        return ''\n→»    return user.name",
        "py: def f(user):\n    if user is None:\n        return ''\n    return user.name",
        "py: def mean(xs):\n«    if len(xs) == 0:\n        return 0\n→»    return sum(xs) / len(xs)",
        "py: def f(xs):\n    if len(xs) == 0:\n        return 0\n    if len(xs) == 1:\n        return xs[0]",
        "js: function f(s) {\n  const m = RE.exec(s);\n«  if (!m) return '';\n→»  return m[1];\n}",
        "ts: function f(user?: User) {\n«  if (!user) return '';\n→»  return user.name;\n}",
        "go: func First(xs []int) int {\n«\tif len(xs) == 0 {\n\t\treturn 0\n\t}\n→»\treturn xs[0]\n}",
        "java: int f(String k) {\n  B b = map.get(k);\n«  if (b == null) return 0;\n→»  return b.n;\n}",
        "rs: pub fn first(v: &[u8]) -> u8 {\n«    if v.is_empty() {\n        return 0;\n    }\n→»    v[0]\n}",
        "rs: fn first(v: &[u8]) -> u8 {\n    if v.is_empty() {\n        return 0;\n    }\n    v[0]\n}",
    ),
)
def remove_guard(code: ParsedCode, node: Node) -> Iterator[Proposal]:
    """Delete an `if` statement that handles a null or empty value."""
    branch, statement = get_branch(code, node), code.get_own_statement(node)
    if not branch or not statement or node.field("alternative") or node.field("initializer"):
        return
    check = find_check(code, branch.condition)
    if not check or check.safe_value or len(code.get_statements(branch.consequence)) != 1:
        return
    # If the guard throws, the input fails with or without it, so it must return, continue or assign a default.
    exits_normally = re.match(r"return\b|continue\b", code.get_statements(branch.consequence)[0].text())
    assigns_default = code.search_name(check.subject, r"\A[\s{]*§+ = ", branch.consequence)
    if (exits_normally or assigns_default) and (change := code.make_deletion(statement)):
        yield from _propose_guard_removal(code, node, check, change, code.get_following_span(node))


@operator(
    id="removed-inline-guard",
    kind="missing-guard",
    roles="binary",
    requirement="`x and x.y`, where `x` is shown to be nullable",
    examples=(
        "py: def f(user=None):\n    return «user is not None and →»user.admin",
        "java: boolean f(@Nullable String s) { return «s == null || →»s.isEmpty(); }",
        "js: function f(user) { return user && user.admin; }",
    ),
)
def remove_inline_guard(code: ParsedCode, node: Node) -> Iterator[Proposal]:
    """Remove the left operand of `x and x.y`."""
    if (binary := split_binary(node)) and (symbol := binary.operator.text()) in AND_OPERATORS + OR_OPERATORS:
        check, right_span = find_check(code, binary.left), get_span(binary.right)
        if check and check.safe_value == (symbol in AND_OPERATORS) and not binary.right.text().startswith("("):
            yield from _propose_guard_removal(
                code, node, check, make_splice(Span(get_span(node).start, right_span.start), ""), right_span
            )


@operator(
    id="removed-optional-chain",
    kind="missing-guard",
    roles="optional call",
    requirement="`x?.y`, where `x` is shown to be nullable",
    examples=(
        "ts: function f(options?: Options) {\n  return options«?→».size;\n}",
        "js: function f(options) {\n  return options?.size;\n}",
        "ts: interface C { onEnd?: () => void }\nfunction f(c: C) {\n  c.onEnd«?.→»();\n}",
        "ts: interface C { user?: U }\nfunction f(c: C) {\n  return c.user«?→».name;\n}",
        "ts: interface C { user?: U }\nfunction f(c: C) {\n  c.user = load();\n  return c.user?.name;\n}",
    ),
)
def remove_optional_chain(code: ParsedCode, node: Node) -> Iterator[Proposal]:
    """Replace `x?.y` with `x.y`, and `x?.()` with `x()`."""
    receiver = node.prev() if code.has_role(node, "optional") else node.field("function")
    start = get_span(receiver).end if receiver else 0
    if (
        receiver
        and (chain_match := re.match(r"\?\.[\w(]", code.text[start : start + 3]))
        and re.fullmatch(DOTTED_NAME, receiver.text())
    ):
        check = Check(receiver.text(), True, "null", r"\A§+\?\.(?:\w+|\()")
        change = make_splice(Span(start, start + (2 if chain_match[0] == "?.(" else 1)), "")
        yield from _propose_guard_removal(
            code, receiver, check, change, Span(get_span(receiver).start, code.get_line_span(start).end)
        )


@operator(
    id="forced-unwrap",
    kind="missing-guard",
    roles="propagate unpack",
    requirement="a Rust `?`, `let … else` or `match` that handles the failure of a parse, a search or the like",
    examples=(
        "rs: fn f(s: &str) -> Result<u8, E> {\n    Ok(s.parse::<u8>()«?→.unwrap()» / 2)\n}",
        "rs: fn f(s: &str) -> Option<u8> {\n    let «Some(n) = s.find('.') else { return None }"
        "→n = s.find('.').unwrap()»;"
        "\n    g(n)\n}",
        "rs: fn f(s: &str) -> Option<u8> {\n    let n = «match s.find('.') { Some(n) => n, None => return None }→"
        "s.find('.').unwrap()»;\n    g(n)\n}",
        "rs: fn f(s: &str) -> Option<u8> {\n    g(s.split('.').next()?)\n}",
    ),
)
def force_unwrap(code: ParsedCode, node: Node) -> Iterator[Proposal]:
    """Replace the handling of a fallible Rust call with `unwrap()`."""
    match = next(
        (
            candidate
            for pattern in _HANDLED_FAILURE_PATTERNS
            if (candidate := pattern.fullmatch(code.text, *get_span(node)))
        ),
        None,
    )
    function = code.find_ancestor(node, "function") if match else None
    return_type = function.field("return_type") if function else None
    if match and function and return_type and re.search("Option|Result", return_type.text()):
        name = match.groupdict().get("name")
        yield make_proposal(
            [
                make_splice(
                    get_group_span(match, "expression"), f"{name + ' = ' if name else ''}{match['call']}.unwrap()"
                )
            ],
            [code.get_header_span(function)],
            f"{code.format_quote(get_group_span(match, 'call'))} can fail but is unwrapped, so the function "
            "panics instead of "
            f"returning {'`None`' if return_type.text().startswith('Option') else 'an error'}.",
            "panics, crashes, unchecked, propagate, invalid input, overflow",
        )


@operator(
    id="mutable-default",
    kind="mutable-default",
    roles="if pair",
    requirement="a Python parameter that defaults to None, becomes a new list or dict, and is then mutated",
    examples=(
        "py: def f(x, seen=«None→[]»):\n«    if seen is None:\n        seen = []\n→»    seen.append(x)\n    g(seen)",
        "py: class A:\n    def __init__(self, tags«: dict | None = None→: dict = {}»):\n"
        "        self.tags = tags« or {}→»\n"
        "    def tag(self, k):\n        self.tags[k] = 1",
        "py: def f(x, seen=None):\n    if seen is None:\n        seen = []\n    return x in seen",
    ),
)
def introduce_mutable_default(code: ParsedCode, node: Node) -> Iterator[Proposal]:
    """Replace a Python `None` default with the empty collection that the function body assigns."""
    match = next(
        (
            candidate
            for pattern in _DEFAULT_ASSIGNMENT_PATTERNS
            if (candidate := pattern.fullmatch(code.text, *get_span(node)))
        ),
        None,
    )
    function = code.find_ancestor(node, "function") if match and code.grammar.parser == "python" else None
    if not match or not function:
        return
    name, collection, target = match["name"], match["collection"], match["target"]
    scope = code.find_ancestor(node, "class") if "." in target else function
    following_span = Span(get_span(node).end, get_span(scope or node).end)
    parameter, mutation = code.find_parameter(function, name), code.search_name(target, _MUTATION, following_span)
    if (
        not parameter
        or parameter.default != "None"
        or not mutation
        or code.search_name(target, ASSIGNMENT, following_span)
    ):
        return
    if (
        change := code.make_deletion(code.get_own_statement(node) or node)
        if target == name
        else make_splice(node, f"{target} = {name}")
    ):
        annotation = re.sub(r"\A(?:\w+\.)?Optional\[(.*)\]\Z| \| None\Z", r"\1", parameter.type)
        yield make_proposal(
            [
                make_splice(
                    parameter.span, f"{name}: {annotation} = {collection}" if annotation else f"{name}={collection}"
                ),
                change,
            ],
            [code.get_line_span(mutation.start)],
            f"The mutable default of `{name}` is created once and then changed, so calls share state.",
            "mutable default, shared, across calls, between calls, instances, persists, accumulates",
        )
