"""Operators that swallow an error."""

import re
from collections.abc import Iterator

from flawbench.core.records import Span
from flawbench.dataset.edits import Splice
from flawbench.planting.operators.base import Proposal
from flawbench.planting.operators.code.checks import find_check, get_branch
from flawbench.planting.operators.code.conditions import is_error_name
from flawbench.planting.operators.code.nodes import Node, get_group_span, get_span
from flawbench.planting.operators.code.parsed import ParsedCode
from flawbench.planting.operators.code.sites import make_proposal, make_splice, operator

_KIND = "swallowed-exception"
_SWALLOWED_KEYWORDS = "swallowed, silently, hides, propagate, reports success"
_CATCH_ALL = (
    r"except(?: (?:Base)?Exception\b.*)?:|catch \((?:(?:final )?(?:(?:IO|SQL)?Exception|Throwable) )?\w+(?:: \w+)?\)"
)
_ERROR_FORWARDING_CALL = (
    r"(?!log|console)(?:[\w.]+\.)?(?:reject|onError|completeExceptionally|set_exception|callback|cb|next|done)\(\w+\)"
)
# Failures of cleanup calls are often ignored deliberately.
_CLEANUP_CALL = r"(?i)close|cancel|abort|destroy|remove|delete"


@operator(
    id="dropped-error",
    kind=_KIND,
    roles="if",
    requirement="a branch that returns an error to the caller",
    examples=(
        "go: func f() (int, error) {\n\tn, err := g()\n\tif err != nil {\n\t\treturn 0, «err→nil»\n\t}\n"
        "\treturn n, nil\n}",
        'go: import "fmt"\nfunc f() error {\n\tif err := g(); err != nil {\n\t\treturn fmt.Errorf("g: %w", err)\n'
        "\t}\n\treturn nil\n}",
        "js: read((err, data) => {\n  if (err) return done(«err→»);\n  done(null, data);\n});",
    ),
)
def drop_error(code: ParsedCode, node: Node) -> Iterator[Proposal]:
    """Report success in a branch that returns an error or passes it to a callback."""
    branch = get_branch(code, node)
    check = branch and find_check(code, branch.condition)
    if not branch or not check or not check.safe_value or not is_error_name(check.subject):
        return
    statements = code.get_statements(branch.consequence)
    for statement in statements[:1]:
        marked_text, start = code.mark_name(check.subject, statement), get_span(statement).start
        return_match = re.fullmatch(r"return (?:[^()\n]+, )?(§+|[\w.]+(?:Errorf|Wrapf?)\(.*§+.*\))", marked_text)
        callback_match = re.fullmatch(r"(?:return )?(?:cb|callback|done|next)\((§+)\);?", marked_text)
        match = return_match if code.grammar.parser == "go" else callback_match
        if match and len(statements) == 1:
            yield make_proposal(
                [
                    make_splice(
                        Span(start + match.start(1), start + match.end(1)), "nil" if match is return_match else ""
                    )
                ],
                [code.get_line_span(get_span(branch.condition).start)],
                f"When `{check.subject}` is set, the error is dropped and the caller is told of success.",
                f"{_SWALLOWED_KEYWORDS}, returns nil",
            )


@operator(
    id="ignored-result",
    kind=_KIND,
    roles="propagate call",
    requirement="a Rust call whose error is propagated, with `?` or as the function's result",
    examples=(
        "rs: fn f(w: &mut W) -> io::Result<()> {\n    «w.flush()?→let _ = w.flush()»;\n    Ok(())\n}",
        "rs: fn f(w: &mut W) -> Option<()> {\n    w.next()?;\n    Some(())\n}",
        "rs: fn f(w: &mut W) -> io::Result<()> {\n    «w.flush()→let _ = w.flush();\n    Ok(())»\n}",
        "rs: #[cfg(test)]\nmod tests {\n    fn f(w: &mut W) -> io::Result<()> {\n        w.flush()\n    }\n}",
        "rs: fn f(w: &mut W) -> io::Result<usize> {\n    w.write(b)\n}",
    ),
)
def ignore_result(code: ParsedCode, node: Node) -> Iterator[Proposal]:
    """Discard a propagated Rust `Result` with `let _ =`."""
    statement = code.get_own_statement(node) if code.grammar.parser == "rust" else None
    function = code.find_ancestor(node, "function") if statement else None
    return_type = function.field("return_type") if function else None
    if not statement or not function or not return_type or "Result" not in return_type.text():
        return
    # `Result<()` excludes `fmt::Result`: most formatters write to a string, which cannot fail.
    is_tail_call = code.has_role(node, "call") and get_span(node) == get_span(
        code.get_statements(function.field("body"))[-1]
    )
    if is_tail_call and "Result<()" in return_type.text() and re.match(r"[\w.]+\.\w+\(", node.text()):
        call, ok_suffix = node, f";\n{code.get_indentation(get_span(node).start)}Ok(())"
    elif statement.text().endswith("?;"):
        call, ok_suffix = node.named_children()[0], ""
    else:
        return
    # With the result discarded, the compiler cannot infer the type of a bare `Err(…)` or of a conversion.
    needs_type_inference = re.search(r"\AErr\(|into\b|::from\b|\.collect\(", call.text())
    if "\n" not in call.text() and not needs_type_inference and not (is_tail_call and "\n" not in function.text()):
        yield make_proposal(
            [make_splice(node, f"let _ = {call.text()}{ok_suffix}")],
            [code.get_header_span(function)],
            f"The error from {code.format_quote(call)} is discarded, not propagated, so a failure passes for success "
            "and the caller gets `Ok`.",
            f"{_SWALLOWED_KEYWORDS}, propagate the error, result ignored",
        )


def _remove_exception_binding(code: ParsedCode, header: Span) -> list[Splice]:
    """Return the splices that remove `as name` from the Python `except` clause at `header`."""
    return [make_splice(get_group_span(match, 0), "") for match in code.find_matches(r" as \w+(?=:)", header)]


def _get_try_body(code: ParsedCode, handler: Node) -> Node | None:
    """Return the `try` block of `handler`, or None if swallowing its errors would not compile.

    In a typed language, that is when a return value or a variable would be left unset.
    """
    try_statement = handler.parent()
    try_body = try_statement.field("body") if try_statement else None
    if not try_body or not code.get_statements(try_body):
        return None
    leaves_value_unset = code.grammar.is_typed and re.search(
        r"\b(?:return|throw)\b|(?m:^)[ \t]*\w+ = ", code.get_masked_text(try_body)
    )
    return None if leaves_value_unset else try_body


@operator(
    id="dropped-rethrow",
    kind=_KIND,
    roles="catch",
    requirement="a handler that catches everything and rethrows, or whose `try` sets a variable used later",
    examples=(
        "py: def f():\n    try:\n        save()\n    except Exception:\n        undo()«\n        raise→»\n    done()",
        "py: def f(s):\n    try:\n        n = int(s)\n    except ValueError:\n        «raise Bad(s)→pass»\n"
        "    return n",
        "py: def f(s):\n    try:\n        g(s)\n    except KeyError:\n        raise Bad(s)",
        "js: function f() {\n  try {\n    save();\n  } catch (e) {\n    undo();«\n    throw e;→»\n  }\n}",
        "java: void f() {\n  try {\n    save();\n  } catch (Exception e) {\n    undo();«\n    throw e;→»\n  }\n}",
        "java: int f() {\n  try {\n    return g();\n  } catch (Exception e) {\n    undo();\n    throw e;\n  }\n}",
    ),
)
def remove_rethrow(code: ParsedCode, node: Node) -> Iterator[Proposal]:
    """Remove the final `raise` or `throw` of an exception handler."""
    try_statement = node.parent()
    try_body = _get_try_body(code, node)
    statements = code.get_statements(code.get_children(node)[-1])
    if not try_statement or not try_body or not statements or not code.has_role(statements[-1], "throw"):
        return
    is_python = code.grammar.parser == "python"
    if len(statements) > 1:
        change = code.make_deletion(statements[-1])
    else:
        change = make_splice(statements[0], "pass") if is_python else None
    bound_names = re.findall(r" as (\w+):", code.get_masked_text(code.get_line_span(get_span(node).start)))
    if any(name in code.text[get_span(statements[0]).start : get_span(statements[-1]).start] for name in bound_names):
        return
    # A handler that logs or forwards the error does not swallow it.
    preceding_text = code.get_masked_text(Span(get_span(statements[0]).start, get_span(statements[-1]).start))
    if not change or re.search(r"(?i)log|warn|print|err|exc|reject|fail|\bex?\b", preceding_text):
        return
    function, header = code.find_ancestor(node, "function"), code.get_line_span(get_span(node).start)
    for name in re.findall(r"\A(\w+) = ", code.get_masked_text(try_body)) if function and is_python else ():
        preceding_span = Span(get_span(function or node).start, get_span(try_statement).start)
        use_span = code.search_name(name, r"\A[^§]*§+(?! = )", code.get_following_span(try_statement))
        if use_span and not code.search_name(name, "§", preceding_span) and not code.search_name(name, "§", node):
            yield make_proposal(
                [change, *_remove_exception_binding(code, header)],
                [header, code.get_line_span(use_span.end)],
                f"The handler swallows the error, so `{name}` is unbound when it is used afterwards.",
                f"{_SWALLOWED_KEYWORDS}, UnboundLocalError",
            )
    if len(statements) > 1 and re.match(_CATCH_ALL, code.get_masked_text(node)):
        yield make_proposal(
            [change, *_remove_exception_binding(code, header)],
            [header],
            "The handler catches every error and does not raise it again, so a failure passes for success.",
            f"{_SWALLOWED_KEYWORDS}, re-raise, rethrow",
        )


@operator(
    id="unthrown-error",
    kind=_KIND,
    roles="throw",
    requirement="a guard that throws a new error",
    examples=(
        "py: def f(n):\n    if n < 0:\n        «raise →»ValueError('negative')\n    return n",
        "js: function f(n) {\n  if (n < 0) {\n    «throw →»new RangeError('negative');\n  }\n  return n;\n}",
        "kt: fun f(n: Int) {\n  if (n < 0) {\n    «throw →»IllegalArgumentException()\n  }\n  g(n)\n}",
        "php: <?php function f($n) { if ($n < 0) { «throw →»new \\RangeException('n'); } g($n); }",
        "java: int f(int n) { if (n < 0) «throw →»new IllegalArgumentException(); return n; }",
        "java: int f(int n) { if (n < 0) throw new IllegalArgumentException(); else return n; }",
    ),
)
def remove_throw_keyword(code: ParsedCode, node: Node) -> Iterator[Proposal]:
    """Remove `raise` or `throw` from a guard, so that the exception is only constructed."""
    match = re.match(r"((?:raise|throw) )(?:new )?([\w.\\]*(?:Error|Exception))\(", node.text())
    guard = next(
        (
            ancestor
            for ancestor in node.ancestors()
            if not code.has_role(ancestor, "block") and ancestor.kind() != "expression_statement"
        ),
        None,
    )
    if not match or not guard or not code.has_role(guard, "if") or len(code.get_children(node)) > 1:
        return
    # Java rejects a handler for a checked exception that is no longer thrown.
    is_inside_try = any(ancestor.kind().startswith("try") for ancestor in guard.ancestors())
    # Continuation lines aligned with the opening parenthesis would become misaligned.
    has_aligned_arguments = "\n" in node.text() and not node.text()[match.end() :].startswith("\n")
    if code.get_own_statement(guard) and not (guard.field("alternative") or is_inside_try or has_aligned_arguments):
        start = get_span(node).start
        yield make_proposal(
            [make_splice(Span(start, start + match.end(1)), "")],
            [code.get_line_span(start)],
            f"The `{match[2]}` is constructed but `{match[1].strip()}` is missing, so the error is silently ignored.",
            "never raised, never thrown, missing raise, missing throw, not thrown, discarded",
        )


@operator(
    id="empty-handler",
    kind=_KIND,
    roles="catch",
    requirement="a broad handler that only propagates the error",
    examples=(
        "py: try:\n    save()\nexcept Exception« as e→»:\n    «raise Failed() from e→pass»",
        "js: try {\n  save();\n} catch (e) {«\n  reject(e);→»\n}",
        "java: void f() {\n  try {\n    save();\n  } catch (IOException e) {«\n    throw new Failed(e);→»\n  }\n}",
        "py: try:\n    save()\nexcept KeyError as e:\n    raise Failed() from e",
        "js: try {\n  close();\n} catch (e) {\n  log(e);\n}",
    ),
)
def clear_handler(code: ParsedCode, node: Node) -> Iterator[Proposal]:
    """Remove the body of a catch-all handler that only propagates the error."""
    block, try_body = code.get_children(node)[-1], _get_try_body(code, node)
    statements = block.named_children()
    if (
        not try_body
        or len(statements) != 1
        or not re.match(_CATCH_ALL, code.get_masked_text(node))
        or re.search(_CLEANUP_CALL, code.get_masked_text(try_body))
    ):
        return
    if not (code.has_role(statements[0], "throw") or re.match(_ERROR_FORWARDING_CALL, statements[0].text())):
        return
    header = code.get_line_span(get_span(node).start)
    if code.grammar.parser == "python":
        changes = [make_splice(statements[0], "pass"), *_remove_exception_binding(code, header)]
    else:
        changes = [make_splice(Span(get_span(block).start + 1, get_span(statements[0]).end), "")]
    if len(node.named_children()) <= 2 and "\n" in node.text():
        yield make_proposal(
            changes,
            [header, code.get_line_span(get_span(code.get_statements(try_body)[0]).start)],
            "The handler is empty, so any error in the `try` block is swallowed and the caller never hears of it.",
            f"{_SWALLOWED_KEYWORDS}, empty catch",
        )
