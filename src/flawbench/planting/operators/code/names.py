"""Operators that swap arguments or use the wrong variable, field or receiver."""

import re
from collections.abc import Iterator
from itertools import combinations

from flawbench.core.records import Span
from flawbench.planting.operators.base import Proposal
from flawbench.planting.operators.code.nodes import (
    DOTTED_NAME,
    Node,
    get_group_span,
    get_name,
    get_span,
    split_last_segment,
    split_words,
)
from flawbench.planting.operators.code.parsed import ParsedCode
from flawbench.planting.operators.code.sites import make_proposal, make_splice, operator

_SWAPPED_KEYWORDS = "swapped, wrong order, mixed up"
_COPY_PASTE_KEYWORDS = "wrong variable, wrong field, copy-paste"
# The order of parameters with these words in their names rarely matters, or is reversed deliberately.
_SYMMETRIC_WORDS = {"left", "right", "lhs", "rhs", "first", "second", "other", "this", "that", "1", "2"}
_STRING_LITERAL = r"[\"'][\w -]+[\"']"
_NAME_VALUE_PAIR = re.compile(
    rf"(?:case |(?:pub )?const )?(?P<name>[\w$.]+(?:::\w+)*|{_STRING_LITERAL})(?:: [^=\n]+| \w+)?\s*(?:=>|->|:|=)\s*"
    rf"(?P<return>return )?(?P<value>[\w$.]+(?:::\w+)*|{_STRING_LITERAL})[;,]?\s*"
)
# separators, then any keywords that start a declaration
_PAIR_SEPARATOR = re.compile(r"[\s;,]*+[\w ]*")
_FIELD_COMPARISON = re.compile(
    r"(?P<left>(\w+)(\.[\w.]+?(?:\(\))?))(?: (?:[=!]==?|[<>]=?) |\.(?:equals|compareTo|cmp|partial_cmp|eq)\(&?)"
    r"(?P<right>(?!\2\.)\w+\3)\)?"
)
_MEMBER_ACCESS = re.compile(r"(?P<owner>&?(?:#?\w+\.)*#?)(?P<field>\w+)(?P<suffix>\([\w, ]*\)| = \w+|)")
_DELEGATION = re.compile(
    r"(?P<target>super(?:\(\))?\.|(?P<receiver>self\.|this\.)?(?P<field>#?\w+)\.)"
    r"(?P<method>\w+) ?\((?P<arguments>[\w, ]*)\)"
)


def _get_parameter_type(code: ParsedCode, node: Node, name: str) -> str | None:
    """Return the declared type of parameter `name` of the function around `node`, or None if there is none."""
    parameter = code.find_parameter(code.find_ancestor(node, "function"), name)
    return parameter.type if parameter else None


@operator(
    id="swapped-arguments",
    kind="swapped-arguments",
    roles="call",
    requirement="a call whose arguments have the names of the parameters of a function in the same text",
    examples=(
        "py: def copy(source, target): ...\ndef f(source, target):\n    copy(«source, target→target, source»)",
        "py: def add(a, b): ...\nadd(a, b)",
        "js: class A { put(key, value) {} f(key, value) { this.put(«key, value→value, key»); } }",
        "js: class A { put(key, value) {} f(key, value) { cache.put(key, value); } }",
        "ts: const cut = <T>(start: T, end: T) => g(start, end);\ncut<number>(«start, end→end, start»);",
        "go: func cp(src, dst string) {}\nfunc f(src, dst string) {\n\tcp(«src, dst→dst, src»)\n}",
        "go: func put(key string, size int) {}\nfunc f() {\n\tput(key, size)\n}",
        "java: class A { void cut(int start, int end) {} void f() { cut(«start, end→end, start»); } }",
        "rs: fn cut(start: u8, end: u8) {}\nfn f(r: R) { cut(«r.start, r.end→r.end, r.start»); }",
    ),
)
def swap_arguments(code: ParsedCode, node: Node) -> Iterator[Proposal]:
    """Swap two arguments that are named after the callee's parameters."""
    arguments = code.get_children(node.field("arguments"))
    if len(arguments) < 2 or not (callee := code.resolve_callee(node)):
        return
    named_arguments = [
        (argument, parameter)
        for argument, parameter in zip(arguments, code.get_parameters(callee), strict=False)
        if re.fullmatch(DOTTED_NAME, argument.text())
        and split_last_segment(argument.text()) == split_words(parameter.name)
        and len(parameter.name) > 1
        and not _SYMMETRIC_WORDS & set(split_words(parameter.name))
        and code.search_name(parameter.name, "§", callee)
    ]
    for (first_argument, first_parameter), (second_argument, second_parameter) in combinations(named_arguments, 2):
        if not code.grammar.is_typed or first_parameter.type == second_parameter.type:
            yield make_proposal(
                [
                    make_splice(first_argument, second_argument.text()),
                    make_splice(second_argument, first_argument.text()),
                ],
                [code.get_header_span(callee)],
                f"`{get_name(callee)}` takes `{first_parameter.name}` before `{second_parameter.name}`, but "
                "the call passes these "
                "arguments the other way round.",
                f"{_SWAPPED_KEYWORDS}, argument order",
            )


def _match_adjacent_pairs(code: ParsedCode, node: Node) -> tuple[re.Match[str], re.Match[str]] | None:
    """Return the matches of the `name = value` pair at `node` and of the next, if each value matches its name."""
    pairs = [
        pair
        for neighbor in code.get_neighbors(node, 0, 1)
        if (pair := _NAME_VALUE_PAIR.fullmatch(code.text, *get_span(neighbor)))
    ]
    if len(pairs) < 2 or not _PAIR_SEPARATOR.fullmatch(code.masked_text, pairs[0].end(), pairs[1].start()):
        return None
    values_match_names = all(
        split_last_segment(pair["value"]) == split_last_segment(pair["name"]) != [] for pair in pairs
    )
    return (
        (pairs[0], pairs[1])
        if values_match_names and split_last_segment(pairs[0]["value"]) != split_last_segment(pairs[1]["value"])
        else None
    )


@operator(
    id="crossed-values",
    kind="wrong-variable",
    roles="pair",
    requirement="two consecutive assignments, fields or cases whose values match their names",
    examples=(
        "py: def f(self, host, port):\n    self.host = «host→port»\n    self.port = «port→host»",
        "py: connect(user=«user→password», password=«password→user»)",
        "ts: enum Way { Up = «'up'→'down'», Down = «'down'→'up'» }",
        "go: func f(user, host string) C {\n\treturn C{User: «user→host», Host: «host→user»}\n}",
        "go: func f(user string, port int) C {\n\treturn C{User: user, Port: port}\n}",
        "java: void f(int min, int max) {\n  this.min = «min→max»;\n  this.max = «max→min»;\n}",
        'rs: fn f(w: Way) -> &str { match w { Way::Up => «"up"→"down"», Way::Down => «"down"→"up"» } }',
        "rs: struct P { x: u8, y: u8 }\nfn f(q: Q) -> P { P { x: «q.x→q.y», y: «q.y→q.x» } }",
        "py: a = first\nb = second",
    ),
)
def swap_values(code: ParsedCode, node: Node) -> Iterator[Proposal]:
    """Swap the values of two consecutive assignments, fields or cases."""
    if not (pairs := _match_adjacent_pairs(code, node)):
        return
    first_value, second_value = (pair["value"] for pair in pairs)
    is_quoted = [bool(re.fullmatch(_STRING_LITERAL, value)) for value in (first_value, second_value)]
    are_cases = (
        all(pair["return"] or "=>" in pair[0] for pair in pairs) and "::" in first_value + second_value
    ) or pairs[0]["return"]
    parameter_types = {_get_parameter_type(code, node, value) for value in (first_value, second_value)}
    first_types, second_types = (code.field_types.get(pair["name"].rpartition(".")[2], set()) for pair in pairs)
    have_same_type = (
        all(is_quoted)
        or are_cases
        or (len(parameter_types) == 1 and None not in parameter_types)
        or (first_types == second_types and len(first_types) == 1)
    )
    # After `a = b`, `b = a` would read the new value of `a`, so the values would not be swapped.
    rebinds_value = node.kind() == "assignment" and pairs[0]["name"] == first_value
    if is_quoted[0] == is_quoted[1] and not rebinds_value and (have_same_type or not code.grammar.is_typed):
        names = [pair["name"].strip("\"'") for pair in pairs]
        yield make_proposal(
            [
                make_splice(get_group_span(pairs[0], "value"), second_value),
                make_splice(get_group_span(pairs[1], "value"), first_value),
            ],
            [get_group_span(pair, "name") for pair in pairs],
            f"The values of `{names[0]}` and `{names[1]}` are crossed: `{names[0]}` gets `{second_value}`, and "
            f"`{names[1]}` gets `{first_value}`.",
            _SWAPPED_KEYWORDS,
        )


def _match_accessor(code: ParsedCode, function: Node) -> re.Match[str] | None:
    """Match the only member that the getter, setter or wrapper `function` uses, if it has the function's name."""
    expression = code.get_only_expression(function)
    match = _MEMBER_ACCESS.fullmatch(code.text, *get_span(expression)) if expression else None
    if not match or (match["suffix"] and not match["owner"]):
        return None
    name_words, field_words = (
        [word for word in split_words(identifier) if word not in ("get", "is", "set")]
        for identifier in (get_name(function), match["field"])
    )
    return match if name_words and field_words == name_words else None


def _get_accessor_signature(code: ParsedCode, function: Node, access: re.Match[str]) -> tuple[object, ...]:
    """Return a value that is equal for two accessors whose bodies are interchangeable."""
    name, body = function.field("name"), function.field("body")
    start = get_span(name).end if name else get_span(function).start
    signature = body and code.get_masked_text(Span(start, get_span(body).start)).split()
    owner = code.find_ancestor(function, "class")
    type_and_receiver = [part and part.text() for part in map(function.field, ("type", "receiver"))]
    return (
        signature,
        type_and_receiver,
        owner and get_span(owner),
        access["owner"],
        access["suffix"],
        "async" in code.get_masked_text(code.get_header_span(function)),
    )


@operator(
    id="wrong-field",
    kind="wrong-variable",
    roles="function",
    requirement="two adjacent getters, setters or wrappers of the same type",
    examples=(
        "py: class A:\n    def low(self):\n        return self.«_low→_high»\n"
        "    def high(self):\n        return self._high",
        "java: class A { int getLow() { return «low→high»; } int getHigh() { return high; } }",
        "java: class A { int getLow() { return low; } String getName() { return name; } }",
        "java: class A { long first() { return in.«first→last»(); } long last() { return in.last(); } }",
        "rs: fn a(mut self, on: bool) -> B { self.«a→b» = on; self }\n"
        "fn b(mut self, on: bool) -> B { self.b = on; self }",
        "go: func (a A) Low() int { return a.«low→high» }\nfunc (a A) High() int { return a.high }",
        "rs: impl A { fn low(&self) -> u8 { self.«low→high» } fn high(&self) -> u8 { self.high } }",
    ),
)
def use_wrong_field(code: ParsedCode, node: Node) -> Iterator[Proposal]:
    """Make an accessor use the member of a neighboring accessor with the same signature."""
    access = _match_accessor(code, node)
    for neighbor in code.get_neighbors(node) if access else ():
        neighbor_access = _match_accessor(code, neighbor)
        if (
            access
            and neighbor_access
            and neighbor_access["field"] != access["field"]
            and _get_accessor_signature(code, neighbor, neighbor_access) == _get_accessor_signature(code, node, access)
        ):
            verb = {"(": "calls", " ": "sets", "": "returns"}[access["suffix"][:1]]
            yield make_proposal(
                [make_splice(get_group_span(access, "field"), neighbor_access["field"])],
                [code.get_header_span(node)],
                f"`{get_name(node)}` {verb} `{neighbor_access['field']}` instead of `{access['field']}`, so "
                "callers get the wrong "
                f"{'value' if verb == 'returns' else 'effect'}.",
                _COPY_PASTE_KEYWORDS,
            )


@operator(
    id="endless-delegation",
    kind="wrong-variable",
    roles="call",
    requirement="a method that forwards its arguments to the method of the same name in its parent or a field",
    examples=(
        "java: class A extends B { void send(M m) { «super.→»send(m); flush(); } }",
        "java: class A { B in; int size() { return «in.→»size(); } void stop() { in.halt(); } }",
        "java: class A { B in; int size() { return in.size(); } }",
        "java: class A extends B { void send(M m) { super.send(m, 0); } }",
        "ts: class A extends B { send(m: M) { «super→this».send(m); } }",
        "ts: class A extends B { f() { const send = (m: M) => super.send(m); } }",
        "py: class A(B):\n    def send(self, m):\n        «super()→self».send(m)",
        "rs: impl A { fn len(&self) -> u8 { self«.all→».len() } fn f(&self) { self.all.g() } }",
        "rs: impl T for A { fn len(&self) -> u8 { self.all.len() } fn f(&self) { self.all.g() } }",
    ),
)
def make_delegation_recursive(code: ParsedCode, node: Node) -> Iterator[Proposal]:
    """Make a delegating method call itself instead of its delegate."""
    match = _DELEGATION.fullmatch(code.text, *get_span(node))
    function = code.find_ancestor(node, "function") if match else None
    owner = code.find_ancestor(node, "class") if function and match and get_name(function) == match["method"] else None
    # Trait implementations are excluded: Rust would resolve the call to an inherent method of the same name first.
    if not match or not function or not owner or owner.field("trait") or match["method"].startswith("__"):
        return
    if not any(get_span(member) == get_span(function) for member in code.get_children(owner.field("body"))):
        return
    is_java, field = code.grammar.parser == "java", match["field"]
    if field and not (
        code.masked_text.count(f"{field}.") > 1 and (match["receiver"] or (is_java and field in code.field_types))
    ):
        return
    forwards_parameters = re.findall(r"\w+", match["arguments"]) == [
        parameter.name for parameter in code.get_parameters(function)
    ]
    if forwards_parameters and not re.search(
        r"\b(?:if|match|while|for|switch)\b|[?]|&&", code.get_masked_text(function)
    ):
        receiver = match["receiver"] or ("" if is_java else "self." if code.grammar.parser == "python" else "this.")
        yield make_proposal(
            [make_splice(get_group_span(match, "target"), receiver)],
            [code.get_header_span(function)],
            f"`{match['method']}` calls itself instead of `{match['target']}{match['method']}`, so it recurses "
            "until the stack overflows.",
            "infinite recursion, calls itself, recursive, stack overflow, StackOverflowError, RecursionError, delegate",
        )


@operator(
    id="self-comparison",
    kind="wrong-variable",
    roles="binary call",
    requirement="a comparison of the same field of two objects",
    examples=(
        "py: def same(a, b):\n    return a.x == b.x and a.y == «b→a».y",
        "rs: fn eq(&self, other: &P) -> bool { self.x == other.x && self.y == «other→self».y }",
        "java: int compareTo(A b) { return b == null ? 1 : this.day.compareTo(«b→this».day); }",
        "py: def same(a, b):\n    return a.x == b.y",
    ),
)
def compare_with_self(code: ParsedCode, node: Node) -> Iterator[Proposal]:
    """Replace the right operand of `a.x == b.x` with the left one."""
    if match := _FIELD_COMPARISON.fullmatch(code.text, *get_span(node)):
        yield make_proposal(
            [make_splice(get_group_span(match, "right"), match["left"])],
            [get_group_span(match, "left")],
            f"`{match['left']}` is compared with itself instead of with `{match['right']}`, so the result "
            "is always the same.",
            f"{_COPY_PASTE_KEYWORDS}, compared with itself, self-comparison",
        )


@operator(
    id="unstored-argument",
    kind="wrong-variable",
    roles="pair",
    requirement="a method that stores a parameter in the field of that name, which another method reads",
    examples=(
        "py: class A:\n    def __init__(self, n):\n        «self.→»n = n\n    def f(self):\n        return self.n + 1",
        "java: class A { int n; void setN(int n) { «this.→»n = n; } int f() { return n + 1; } }",
        "java: class A { final int n; A(int n) { this.n = n; } int f() { return n + 1; } }",
        "js: class A extends B { constructor(n) { this.n = n; } }",
    ),
)
def remove_field_receiver(code: ParsedCode, node: Node) -> Iterator[Proposal]:
    """Replace `self.x = x` with `x = x`."""
    match = re.fullmatch(r"((?:self|this)\.)(\w+) = \2", node.text())
    function, owner = (
        (code.find_ancestor(node, "function"), code.find_ancestor(node, "class")) if match else (None, None)
    )
    if not match or not function or not owner or not code.find_parameter(function, name := match[2]):
        return
    is_java, following_span = code.grammar.parser == "java", Span(get_span(function).end, get_span(owner).end)
    field_read = code.search_name(
        name if is_java else match[1] + name, r"\breturn [^\n;]*§" if is_java else "§+(?! = )", following_span
    )
    # An unassigned final field is a compile error, and a field that is also assigned elsewhere may still be correct.
    is_final = code.grammar.is_typed and code.search_name(name, r"\b(?:final|readonly) [^;(){}]*§", owner)
    if field_read and not is_final and code.get_masked_text(owner).count(f"{match[1]}{name} = ") == 1:
        start = get_span(node).start
        yield make_proposal(
            [make_splice(Span(start, start + match.end(1)), "")],
            [code.get_header_span(function), code.get_line_span(field_read.end)],
            f"The parameter `{name}` is assigned to itself, so the field `{match[1]}{name}` is never set.",
            "self-assignment, assigns to itself, never set, never stored, not initialized, shadows, no-op",
        )
