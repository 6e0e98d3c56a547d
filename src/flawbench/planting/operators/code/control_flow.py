"""Operators that remove an `await`, a `return` or the assignment of a result."""

import re
from collections.abc import Iterator

from flawbench.core.records import Span
from flawbench.planting.operators.base import Proposal
from flawbench.planting.operators.code.checks import get_branch
from flawbench.planting.operators.code.nodes import Node, get_name, get_span
from flawbench.planting.operators.code.parsed import MAX_WITNESS_DISTANCE, ParsedCode
from flawbench.planting.operators.code.sites import make_proposal, make_splice, operator

_KNOWN_ASYNC_CALL = r"(?:asyncio|anyio|trio)\.sleep\(|fetch\(|(?:tokio::)?time::sleep\("
_DOCUMENTED_RETURN = (
    r"(?i)@returns? (?!\{(?:void|undefined|null|\*|any))|:returns?:|\breturns?:\n|\A\W*returns? (?:an?|the|true)\b"
)
_COPYING_METHOD = r"[lr]?strip|trim\w*|lower|upper|to(?:Lower|Upper)Case|substring|slice|replace(?:All)?|[de][en]code"
_OPTIONAL_RETURN_TYPE = r"None|Any\b|Optional|NoReturn|Never|object"
_ERROR_REPORT_CALL = r"(?:http\.Error|\w+\.Abort\w*|cb|callback|done|next|reject|res\.(?:status|send\w*))\("


@operator(
    id="missing-await",
    kind="missing-await",
    roles="await",
    requirement="an awaited call of a function that the same text declares `async`",
    examples=(
        "py: async def save(): ...\nasync def f():\n    «await →»save()",
        "py: async def f():\n    await other.save()",
        "js: async function get() {}\nasync function f() {\n  const user = «await →»get();\n  show(user.name);\n}",
        "js: async function get() {}\nasync function f() {\n  return await get();\n}",
        "ts: async function save() {}\nasync function f() {\n  «await →»save();\n  done();\n}",
        "rs: async fn save() {}\nasync fn f() {\n    save()«.await→»;\n}",
    ),
)
def remove_await(code: ParsedCode, node: Node) -> Iterator[Proposal]:
    """Remove the `await` from an asynchronous call where that changes behavior."""
    call, parent = next(iter(code.get_children(node)), None), node.parent()
    if not call or not parent or not code.has_role(call, "call"):
        return
    callee = code.resolve_callee(call)
    header = code.get_header_span(callee) if callee else get_span(call)
    if not (
        re.search(r"\basync\b", code.get_masked_text(header)) if callee else re.match(_KNOWN_ASYNC_CALL, call.text())
    ):
        return
    statement = code.get_own_statement(node)
    # In these languages a call that is not awaited never starts.
    if code.grammar.parser in ("python", "rust"):
        changes_behavior = not code.grammar.is_typed or bool(statement and statement.text().endswith(";"))
    elif statement:
        changes_behavior = code.has_next_sibling(statement)
    else:
        name, declaration = parent.field("name"), parent.parent()
        member_pattern = r"§+\.(?!then|catch|finally)"
        member_access = (
            name and declaration and code.search_name(name.text(), member_pattern, code.get_following_span(declaration))
        )
        changes_behavior = bool(member_access) and not code.grammar.is_typed
    if changes_behavior and "\n" not in call.text():
        (start, end), call_span = get_span(node), get_span(call)
        yield make_proposal(
            [make_splice(Span(start, call_span.start) if start < call_span.start else Span(call_span.end, end), "")],
            [header],
            f"{code.format_quote(call)} is asynchronous but is not awaited, so the code goes on without its result.",
            "await, not awaited, coroutine, promise, future",
        )


def _find_return_witness(code: ParsedCode, function: Node) -> Span | None:
    """Return the line that shows that `function` returns a value: its type, its documentation or a caller."""
    if return_type := function.field("return_type"):
        return (
            None
            if re.search(_OPTIONAL_RETURN_TYPE, return_type.text())
            else code.get_line_span(get_span(return_type).start)
        )
    start, end = code.get_documentation_span(function)
    if match := re.search(_DOCUMENTED_RETURN, code.text[start:end]):
        return code.get_line_span(start + match.end() - 1)
    if len(code.functions_by_name[get_name(function)]) == 1:
        for call in code.calls_by_name.get(get_name(function), ()):
            if code.has_role(call.parent(), "pair") and code.resolve_callee(call):
                return code.get_line_span(get_span(call).start)
    return None


@operator(
    id="dropped-result",
    kind="missing-return",
    roles="return",
    requirement="a Python or JavaScript function that ends by returning a call, and is shown to have a return value",
    examples=(
        "py: def total(xs) -> int:\n    «return →»sum(xs)",
        "py: def show(xs) -> None:\n    return print(xs)",
        "py: def total(xs):\n    «return →»sum(xs)\nn = total([])",
        "js: /** @returns {string} */\nfunction f(s) {\n  «return →»s.trim();\n}",
        "js: function f(s) {\n  return s.trim();\n}",
    ),
)
def remove_final_return(code: ParsedCode, node: Node) -> Iterator[Proposal]:
    """Remove the `return` keyword from the last statement of a function."""
    if (
        code.grammar.is_typed
        or "\n" in node.text()
        or not any(code.has_role(child, "call") for child in code.get_children(node))
    ):
        return
    block = node.parent()
    function = block.parent() if block else None
    if not function or not code.has_role(function, "function") or code.has_next_sibling(node):
        return
    if not re.search(r"\byield\b", code.get_masked_text(function)) and (
        witness := _find_return_witness(code, function)
    ):
        value = code.get_children(node)[0]
        yield make_proposal(
            [make_splice(Span(get_span(node).start, get_span(value).start), "")],
            [witness],
            f"{code.format_quote(value)} is worked out but not returned, so the function gives back nothing.",
            "missing return, not returned, returns None, returns undefined, discarded",
        )


@operator(
    id="fall-through",
    kind="missing-return",
    roles="if",
    requirement="a branch that reports a failure and then returns",
    examples=(
        'go: func f() {\n\tif bad {\n\t\thttp.Error(w, "no", 400)«\n\t\treturn→»\n\t}\n\tserve()\n}',
        "js: function f(err) {\n  if (err) «return →»done(err);\n  done(null);\n}",
        "js: function f(err) {\n  if (err) return done(err);\n}",
        "java: void f() {\n  if (bad) {\n    callback(error);«\n    return;→»\n  }\n  serve();\n}",
    ),
)
def remove_error_return(code: ParsedCode, node: Node) -> Iterator[Proposal]:
    """Remove the `return` from a branch that reports a failure."""
    branch, statement = get_branch(code, node), code.get_own_statement(node)
    if not branch or not statement or node.field("alternative") or not code.has_next_sibling(statement):
        return
    statements, change = code.get_statements(branch.consequence), None
    mentions_failure = re.search(r"(?i)err|abort|reject", code.get_masked_text(branch.consequence))
    if (
        len(statements) == 1
        and re.match(f"return {_ERROR_REPORT_CALL}", statements[0].text())
        and not code.grammar.is_typed
    ):
        change = make_splice(Span(get_span(statements[0]).start, get_span(statements[0]).start + len("return ")), "")
    elif (
        len(statements) == 2
        and re.match(_ERROR_REPORT_CALL, statements[0].text())
        and statements[1].text().rstrip(";") == "return"
    ):
        change = code.make_deletion(statements[1])
    if mentions_failure and change:
        yield make_proposal(
            [change],
            [code.get_line_span(get_span(statements[0]).start)],
            "The branch reports the failure but does not return, so the code for success runs as well.",
            "missing return, falls through, execution continues, called twice",
        )


@operator(
    id="unused-copy",
    kind="discarded-result",
    roles="pair",
    requirement="a string that is replaced by a modified copy of itself, and then used",
    examples=(
        "py: def f(name):\n    «name = →»name.strip()\n    return name",
        "go: func f(s string) string {\n\t«s = →»strings.TrimSpace(s)\n\treturn s\n}",
        "java: String f(String s) {\n  «s = →»s.trim();\n  return s;\n}",
        "py: def f(name):\n    name = name.load()\n    return name",
    ),
)
def discard_copy(code: ParsedCode, node: Node) -> Iterator[Proposal]:
    """Replace `s = s.strip()` and similar assignments with the call alone."""
    match = re.fullmatch(
        rf"((\w+) = )(?:\2\.(?:{_COPYING_METHOD})\(|strings\.(?:Trim|To|Replace)\w*\(\2[,)]).*", node.text()
    )
    function = code.find_ancestor(node, "function") if match and code.get_own_statement(node) else None
    if not match or not function or get_span(code.find_descendants(node, "call")[0]).end != get_span(node).end:
        return
    start, end = get_span(node)
    if use_span := code.search_name(
        match[2], r"\A[^§]*§+(?! = )", Span(end, min(get_span(function).end, end + MAX_WITNESS_DISTANCE))
    ):
        yield make_proposal(
            [make_splice(Span(start, start + match.end(1)), "")],
            [code.get_line_span(use_span.end)],
            f"The result of {code.format_quote(Span(start + match.end(1), end))} is discarded: the call makes a copy, "
            f"so `{match[2]}` stays unchanged.",
            "discarded, not assigned, immutable, no effect, no-op, unchanged",
        )
