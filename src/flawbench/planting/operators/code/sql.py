"""The operator that introduces SQL injection."""

import re
from collections.abc import Iterator

from flawbench.core.records import Span
from flawbench.dataset.edits import Splice
from flawbench.planting.operators.base import Proposal
from flawbench.planting.operators.code.checks import ASSIGNMENT
from flawbench.planting.operators.code.nodes import Node, get_name, get_span
from flawbench.planting.operators.code.parsed import ParsedCode
from flawbench.planting.operators.code.sites import make_proposal, make_splice, operator

_QUERY = (
    r"(?is)(\"{3}|[\"'`])(\s*(?=select\b.*\bfrom\b|insert into|update\b.*\bset\b|delete from)(?:[^{}\"'`\\]|'\w+')*+)\1"
)
_PLACEHOLDER = re.compile(r"\?\d*|%s|\$\d+")
# Untyped or a string type; a numeric parameter cannot carry an injection.
_STRING_TYPE = r"|str|string|&?String|&str"


def _find_query_argument(code: ParsedCode, query: Node) -> Node:
    """Return the only later use of the variable that `query` is assigned to, or else `query` itself."""
    function, start = code.find_ancestor(query, "function"), get_span(query).start
    assignment = re.search(r"(\w+) :?= \Z", code.get_masked_text(Span(code.get_line_span(start).start, start)))
    if not function or not assignment or len(re.findall("§+", code.mark_name(assignment[1], function))) != 2:
        return query
    arguments = (
        argument
        for call in code.find_descendants(function, "call")
        for argument in code.get_children(call.field("arguments"))
    )
    return next((argument for argument in arguments if argument.text() == assignment[1]), query)


def _find_bindings(code: ParsedCode, query: Node) -> tuple[list[str], Splice] | None:
    """Return the variables bound to the placeholders of `query`, and the splice that removes the binding."""
    call = code.find_ancestor(query, "call")
    arguments = code.get_children(call.field("arguments")) if call else []
    if not call or get_span(query) not in map(get_span, arguments):
        return None
    if get_name(call) == "prepareStatement":
        setter = code.get_neighbors(call, 0, 1)[-1]
        match, statement = re.fullmatch(r"\w+\.setString\(1, (\w+)\)", setter.text()), code.get_own_statement(setter)
        return ([match[1]], deletion) if match and statement and (deletion := code.make_deletion(statement)) else None
    later_arguments = [argument for argument in arguments if get_span(argument).start >= get_span(query).end]
    if not (values := later_arguments if code.grammar.parser == "go" else later_arguments[:1]):
        return None
    values_span = Span(get_span(query).end, get_span(values[-1]).end)
    match = re.fullmatch(
        r",\s*(?:(?:params!)?[(\[](\w+(?:, \w+)*),?[)\]]|(\w+(?:, \w+)*))", code.get_masked_text(values_span)
    )
    if not match or (match[2] and code.grammar.parser != "go"):
        return None
    # Rust has no optional arguments, so an empty parameter list remains.
    change = (
        make_splice(values[0], re.sub(r"[(\[].*", "[]", values[0].text()))
        if code.grammar.parser == "rust"
        else make_splice(values_span, "")
    )
    return (match[1] or match[2]).split(", "), change


@operator(
    id="sql-from-strings",
    kind="sql-injection",
    roles="string",
    requirement="a query with placeholders, bound to a string parameter of its function",
    examples=(
        """py: def f(name):\n    db.execute(«"SELECT * FROM t WHERE a = ?", (name,)"""
        """→f"SELECT * FROM t WHERE a = '{name}'"»)""",
        'py: def f(a):\n    db.run(«→f»"""\n        UPDATE t SET n = 0\n        WHERE a = «%s→\'{a}\'»"""«, [a]→»)',
        """py: def f(a):\n    sql = «→f»"DELETE FROM t WHERE b = 'x' AND a = «?→'{a}'»"\n    db.run(sql«, [a]→»)""",
        """py: def f(n: int):\n    db.execute("SELECT * FROM t WHERE a = ?", (n,))""",
        "js: function f(name) { db.query(«'DELETE FROM t WHERE a = $1', [name]"
        "→`DELETE FROM t WHERE a = '${name}'`»); }",
        """go: func f(name string) {\n\tdb.Exec(«"DELETE FROM t WHERE a = ?", name"""
        """→"DELETE FROM t WHERE a = '" + name + "'"»)\n}""",
        "java: void f(String name) {\n"
        """  var s = db.prepareStatement("DELETE FROM t WHERE a = «?→'" + name + "'»");\n"""
        "«  s.setString(1, name);\n→»  s.execute();\n}",
        """rs: fn f(name: &str) { db.execute(«"DELETE FROM t WHERE a = ?1", params![name]"""
        """→&format!("DELETE FROM t WHERE a = '{name}'"), params![]»); }""",
    ),
)
def interpolate_sql(code: ParsedCode, node: Node) -> Iterator[Proposal]:
    """Replace the placeholders of a parameterized query with string interpolation."""
    match = re.fullmatch(_QUERY, node.text())
    # Java cannot close a text block and open another on the same line.
    if not match or (len(match[1]) > 1 and code.grammar.is_typed):
        return
    sql, function = match[2], code.find_ancestor(node, "function")
    placeholders = _PLACEHOLDER.findall(sql)
    is_in_order = all(placeholder[1:] in ("", "s", str(number)) for number, placeholder in enumerate(placeholders, 1))
    bindings = _find_bindings(code, _find_query_argument(code, node)) if is_in_order else None
    if not bindings:
        return
    bound_names, unbinding = bindings
    if len(bound_names) != len(placeholders):
        return
    # A value interpolated where the query is defined would miss any later reassignment.
    if any(code.search_name(name, ASSIGNMENT, Span(get_span(node).end, unbinding.span.end)) for name in bound_names):
        return
    parameters = [code.find_parameter(function, name) for name in bound_names]
    string_parameters = [
        parameter for parameter in parameters if parameter and re.fullmatch(_STRING_TYPE, parameter.type)
    ]
    if not string_parameters or (code.grammar.parser == "go" and len(string_parameters) < len(placeholders)):
        return
    prefix, value_template, suffix = code.grammar.interpolation
    quote, names = match[1].replace("'", '"'), iter(bound_names)
    interpolated_sql = _PLACEHOLDER.sub(lambda _: "'" + value_template.format(name=next(names), quote=quote) + "'", sql)
    yield make_proposal(
        [make_splice(node, prefix.format(quote=quote) + interpolated_sql + suffix.format(quote=quote)), unbinding],
        [string_parameters[0].span],
        f"The caller's `{string_parameters[0].name}` is pasted into the SQL text instead of being bound, which allows "
        "SQL injection.",
        "SQL injection, parameterized, unescaped, interpolated, concatenated",
    )
