"""Functions of a single syntax node or identifier that need no file context."""

import re
from typing import TYPE_CHECKING, NamedTuple

from flawbench.core.records import Span

if TYPE_CHECKING:
    from ast_grep_py import SgNode

# The alias is evaluated lazily, so this package can be imported where ast-grep-py is not installed.
type Node = SgNode

DOTTED_NAME = r"@?[A-Za-z_$][\w$]*(?:(?:\.|->)#?[A-Za-z_$][\w$]*)*"
_PARENTHESIZED_KINDS = ("parenthesized_expression", "parenthesized_statements", "condition_clause")


class BinaryExpression(NamedTuple):
    left: Node
    operator: Node
    right: Node


def get_span(location: Node | Span) -> Span:
    """Return the character offsets of `location`."""
    if isinstance(location, Span):
        return location
    node_range = location.range()
    return Span(node_range.start.index, node_range.end.index)


def get_group_span(match: re.Match[str], group: str | int) -> Span:
    return Span(*match.span(group))


def get_name(node: Node | None) -> str:
    """Return the name that `node` declares, or "". An arrow function has the name of its variable."""
    if node and node.kind() == "arrow_function":
        parent = node.parent()
        node = parent if parent and parent.kind() == "variable_declarator" else None
    name = node.field("name") if node else None
    return name.text() if name else ""


def split_words(text: str) -> list[str]:
    """Split an identifier or a sentence into lowercase words."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", text)]


def split_last_segment(qualified_name: str) -> list[str]:
    """Return the lowercase words after the last `.`, `::` or `->` of `qualified_name`."""
    return split_words(re.split(r"\.|::|->", qualified_name)[-1])


def strip_parentheses(node: Node) -> Node:
    while node.kind() in _PARENTHESIZED_KINDS and len(children := node.named_children()) == 1:
        node = children[0]
    return node


def split_binary(node: Node) -> BinaryExpression | None:
    """Return the operands and the operator of `node`, or None if it is not a binary expression."""
    match node.children():
        case [left, operator, right] if left.is_named() and not operator.is_named() and right.is_named():
            return None if operator.text() in ("!", ".") else BinaryExpression(left, operator, right)
    return None
