"""Operators that leak a file, a connection or a lock."""

import re
from collections.abc import Iterator

from flawbench.core.records import Span
from flawbench.dataset.edits import Splice
from flawbench.planting.operators.base import Proposal
from flawbench.planting.operators.code.nodes import DOTTED_NAME, Node, get_span
from flawbench.planting.operators.code.parsed import ParsedCode
from flawbench.planting.operators.code.sites import make_proposal, make_splice, operator

_KIND = "resource-leak"
_LEAK_KEYWORDS = "leak, never closed, not closed, not released"
_OPEN_CALL = (
    r"(?:\w+\.)*(?:open|openSync|connect|socket|urlopen|Open|OpenFile|Create|Dial|Query|QueryContext"
    r"|getConnection|new(?:In|Out)putStream|newBuffered\w+)\(|new (?:File\w+|Socket|RandomAccessFile|ZipFile)\("
)
# Regex for a call that releases a resource, and the `search_name` pattern for its acquisition.
_RELEASE_PATTERNS = (
    (rf"(?P<receiver>{DOTTED_NAME})\.[cC]lose\(\)|(?:fs\.closeSync|os\.close)\((?P<argument>\w+)\)",
     rf"§+(?:, \w+)? :?= (?:await )?(?:{_OPEN_CALL})"),
    (r"(?P<receiver>\w+)\.Body\.Close\(\)", r"§+, \w+ :?= [\w.]+\.(?:Get|Post|Do)\("),
    (rf"(?P<receiver>{DOTTED_NAME})\.(?:R?Unlock|unlock|release)\(\)", r"§+\.(?:R?Lock|lock|acquire)\(\)"),
)  # fmt: skip
_ANY_RELEASE = re.compile(
    rf"(?P<receiver>{DOTTED_NAME})\.(?:[cC]lose|R?Unlock|unlock)\(\)"
    rf"|(?:\w*_)?(?:free|f?close|unlock)\(&?(?P<argument>{DOTTED_NAME})\)"
)
_ANY_LOCK = r"§+\.R?[lL]ock\(\)|_lock\(&?§+\)"
_ANY_ALLOCATION = rf"§+(?:, \w+)? :?= (?:\([\w *]+\) ?)?(?:\w*(?:alloc|dup|open|socket)\(|{_OPEN_CALL})"


def _remove_release(code: ParsedCode, statement: Node) -> Splice | None:
    """Return the splice that deletes `statement`, and any `try`/`finally` that exists only to run it."""
    if deletion := code.make_deletion(statement):
        return deletion
    block = statement.parent()
    clause = block.parent() if block else None
    try_statement = clause.parent() if clause and clause.kind() == "finally_clause" else None
    if try_statement and len(code.get_children(try_statement)) == 2 and len(code.get_statements(block)) == 1:
        body_text = code.reindent_block(
            code.get_children(try_statement)[0], code.get_indentation(get_span(try_statement).start)
        )
        return make_splice(try_statement, body_text.lstrip()) if body_text and body_text.count("\n") < 12 else None
    return None


def _is_escaping(code: ParsedCode, name: str, function: Node) -> bool:
    """Return whether the resource `name` escapes `function`, so that other code may close it."""
    return "." in name or bool(
        code.search_name(name, r"(?:return|yield|=|:) &?§+(?![.(])|return .*[(, ]§+[,)]", function)
    )


@operator(
    id="never-released",
    kind=_KIND,
    roles="call",
    requirement="a file, connection or lock that one function both acquires and releases",
    examples=(
        "go: func f() {\n\tr, _ := os.Open(p)\n«\tdefer r.Close()\n→»\tscan(r)\n}",
        "go: func (c *C) f() {\n\tc.mu.Lock()\n«\tdefer c.mu.Unlock()\n→»\tc.n++\n}",
        "go: func f(r *os.File) {\n\tdefer r.Close()\n\tscan(r)\n}",
        "js: function f(p) {\n  const fd = fs.openSync(p);\n  scan(fd);«\n  fs.closeSync(fd);→»\n}",
        "py: def f():\n    lock.acquire()\n    «try:\n        step()\n    finally:\n        lock.release()→step()»",
        "java: void f() {\n  lock.lock();\n  «try {\n    step();\n  } finally {\n    lock.unlock();\n  }→step();»\n}",
    ),
)
def remove_release_call(code: ParsedCode, node: Node) -> Iterator[Proposal]:
    """Delete the call that releases a resource acquired in the same function."""
    for release_pattern, acquire_pattern in _RELEASE_PATTERNS if get_span(node).end - get_span(node).start < 80 else ():
        match = re.fullmatch(release_pattern, node.text())
        if (
            not match
            or not (statement := code.get_own_statement(node))
            or not (function := code.find_ancestor(node, "function"))
        ):
            continue
        name, is_lock = match["receiver"] or match["argument"], "lock" in acquire_pattern
        acquisition = code.search_name(name, acquire_pattern, Span(get_span(function).start, get_span(node).start))
        if (
            not acquisition
            or function.text().count(node.text()) > 1
            or (not is_lock and _is_escaping(code, name, function))
        ):
            continue
        if change := _remove_release(code, statement):
            line = code.get_line_span(acquisition.start)
            effect = "unlocked, so the next caller blocks for ever" if is_lock else "closed, so each call leaks it"
            yield make_proposal(
                [change],
                [line],
                f"`{name}` is acquired by {code.format_quote(line)} and never {effect}.",
                "deadlock, never unlocked, never released, still held" if is_lock else _LEAK_KEYWORDS,
            )


@operator(
    id="unmanaged-resource",
    kind=_KIND,
    roles="managed",
    requirement="a `with` or a try-with-resources that opens a file or a connection",
    examples=(
        "py: def f(p):\n    «with open(p) as out:\n        out.write(s)→out = open(p)\n    out.write(s)»",
        "py: def f(p):\n    with timer() as t:\n        t.tick()",
        "java: void f() {\n  «try (Reader r = new FileReader(p)) {\n    scan(r);\n  }→Reader r = new FileReader(p);\n"
        "  scan(r);»\n}",
    ),
)
def remove_resource_manager(code: ParsedCode, node: Node) -> Iterator[Proposal]:
    """Replace a `with` or try-with-resources statement with a plain assignment followed by its body."""
    body, function = node.field("body"), code.find_ancestor(node, "function")
    match = re.match(
        rf"with (?P<call>(?:{_OPEN_CALL}).*\)) as (?P<name>\w+):\n"
        rf"|try \((?P<declaration>\w+ (\w+) = (?:{_OPEN_CALL})[^;\n]*)\) \{{\n",
        node.text(),
    )
    if (
        not match
        or not body
        or not function
        or get_span(body).end != get_span(node).end
        or " as " in (match["call"] or "")
    ):
        return
    name, indentation = match["name"] or match[4], code.get_indentation(get_span(node).start)
    body_text = code.reindent_block(body, indentation)
    # In Java the block's variables move to the enclosing scope, where they could conflict with later declarations.
    may_conflict = code.grammar.is_typed and code.has_next_sibling(node)
    has_comment = len(node.named_children()) > 2
    if (
        body_text
        and body_text.count("\n") < 12
        and not (may_conflict or has_comment or code.search_name(name, r"§+\.close", function))
    ):
        assignment = f"{match['declaration']};" if match["declaration"] else f"{name} = {match['call']}"
        yield make_proposal(
            [make_splice(node, f"{assignment}\n{body_text}")],
            [code.get_header_span(function)],
            f"`{name}` is opened with nothing to close it, so the handle leaks.",
            f"{_LEAK_KEYWORDS}, context manager, try-with-resources",
        )


@operator(
    id="leak-on-error-path",
    kind=_KIND,
    roles="call",
    requirement="a release just before an early return, in a function that acquires and also releases elsewhere",
    examples=(
        "c: int f() {\n  char *p = malloc(8);\n  if (g(p)) {\n«    free(p);\n→»    return -1;\n  }\n  free(p);\n}",
        "c: int f(char *p) {\n  if (g(p)) {\n    free(p);\n    return -1;\n  }\n  free(p);\n}",
        "go: func (c *C) f() {\n\tc.mu.Lock()\n\tif c.done {\n«\t\tc.mu.Unlock()\n→»\t\treturn\n\t}\n"
        "\tc.mu.Unlock()\n}",
    ),
)
def remove_error_path_release(code: ParsedCode, node: Node) -> Iterator[Proposal]:
    """Delete the release before an early return, so that only that path leaks."""
    match = _ANY_RELEASE.fullmatch(code.text, *get_span(node))
    statement = code.get_own_statement(node) if match else None
    function = code.find_ancestor(node, "function") if statement else None
    if not match or not statement or not function or not code.find_ancestor(node, "if"):
        return
    exit_statement = statement.next()
    if not exit_statement or not code.has_role(exit_statement, "return"):
        return
    name, is_lock = match["receiver"] or match["argument"], "lock" in match[0].lower()
    acquisition = code.search_name(
        name, _ANY_LOCK if is_lock else _ANY_ALLOCATION, Span(get_span(function).start, get_span(node).start)
    )
    other_offset = code.text.find(node.text(), get_span(exit_statement).end, get_span(function).end)
    if acquisition and other_offset >= 0 and (change := code.make_deletion(statement)):
        yield make_proposal(
            [change],
            [code.get_line_span(acquisition.start), code.get_line_span(other_offset)],
            f"The early return leaves `{name}` {'locked' if is_lock else 'unreleased'}: only the other path calls "
            f"{code.format_quote(node)}.",
            "deadlock, early return, still held, not unlocked"
            if is_lock
            else "leak, error path, not freed, not closed",
        )
