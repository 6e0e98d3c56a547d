"""A parsed source file, with the queries that the code operators share."""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from flawbench.core.records import Span
from flawbench.dataset.edits import Splice
from flawbench.planting.operators.code.grammars import Grammar
from flawbench.planting.operators.code.nodes import Node, get_name, get_span

IDENTIFIER = re.compile(r"[\w$]+")
MAX_WITNESS_DISTANCE = 1500  # characters; a reader would not connect a more distant witness with the edit
_MAX_DEPTH = 60  # nested blocks, calls and operations; the cost of a query grows with the depth of its node
_MAX_QUOTE_LENGTH = 48

_EXIT_STATEMENT = re.compile(r"(?:return|raise|throw|continue|break|panic!?|bail!)(?!\w)")
_NON_NEWLINE = re.compile(r".")


class Parameter(NamedTuple):
    name: str
    type: str
    default: str
    span: Span


def is_parser_installed() -> bool:
    """Return whether ast-grep-py, which `ParsedCode` requires, can be imported. It has no build for Python 3.15."""
    try:
        import ast_grep_py  # noqa: F401
    except ImportError:
        return False
    return True


def _parse_text(text: str, grammar: Grammar) -> Node:
    from ast_grep_py import SgRoot  # optional dependency; see `is_parser_installed`

    return SgRoot(text, grammar.parser).root()


def _count_syntax_errors(root: Node) -> int:
    # A token that the parser inserted during error recovery, or an empty Python block, has no text.
    return len(root.find_all(any=[{"kind": "ERROR"}, {"regex": r"\A\z"}]))


class ParsedCode:
    """A syntax tree of a source file or of a fragment of one.

    All spans are offsets into `text`: the document, wrapped in any braces that a fragment needs in order to parse.
    `masked_text` has the same length, with comments replaced by spaces and strings by `·`, so that a search in it
    matches only code.
    """

    def __init__(self, document_text: str, grammar: Grammar) -> None:
        self.grammar = grammar
        self._kinds_by_role = {role: kinds.split() for role, kinds in grammar.roles.items()}
        self._build_index("", document_text, "")
        if self._error_count and grammar.class_opener:
            depths = [0, *accumulate(1 if brace == "{" else -1 for brace in re.findall("[{}]", self.masked_text))]
            # A fragment from the middle of a class has balanced braces, but still needs an enclosing class.
            opener_count = -min(depths) or int(depths[-1] == 0)
            unwrapped_error_count = self._error_count
            self._build_index(grammar.class_opener * opener_count, document_text, "\n}" * (opener_count + depths[-1]))
            if self._error_count >= unwrapped_error_count:
                self._build_index("", document_text, "")

    def _build_index(self, prefix: str, document_text: str, suffix: str) -> None:
        """Parse `document_text` between `prefix` and `suffix`, index its nodes by kind and compute `masked_text`."""
        self.text, self._prefix, self._suffix = prefix + document_text + suffix, prefix, suffix
        root = _parse_text(self.text, self.grammar)
        self._error_count = _count_syntax_errors(root)
        self._nodes_by_kind: dict[str, list[Node]] = defaultdict(list)
        self._offsets_by_kind: dict[str, list[int]] = defaultdict(list)
        masks = dict.fromkeys(self._kinds_by_role["comment"], " ") | dict.fromkeys(self._kinds_by_role["string"], "·")
        segments, copied_offset = [], 0
        ancestor_ends: list[int] = []
        for node in root.find_all(any=[{"kind": kind} for kinds in self._kinds_by_role.values() for kind in kinds]):
            kind, (start, end) = node.kind(), get_span(node)
            while ancestor_ends and ancestor_ends[-1] <= start:
                ancestor_ends.pop()
            ancestor_ends.append(end)
            if node.is_named() and len(ancestor_ends) <= _MAX_DEPTH:
                self._nodes_by_kind[kind].append(node)
                self._offsets_by_kind[kind].append(start)
            if kind in masks and start >= copied_offset and node.is_named():
                segments += [self.text[copied_offset:start], _NON_NEWLINE.sub(masks[kind], self.text[start:end])]
                copied_offset = end
        self.masked_text = "".join([*segments, self.text[copied_offset:]])

    def to_document_span(self, span: Span) -> Span:
        """Convert `span` from offsets into `text` to offsets into the document."""
        return Span(span.start - len(self._prefix), span.end - len(self._prefix))

    def is_valid_variant(self, variant: str) -> bool:
        """Return whether the edited document `variant` has no more syntax errors than the original."""
        root = _parse_text(self._prefix + variant + self._suffix, self.grammar)
        return _count_syntax_errors(root) <= self._error_count

    def get_nodes(self, role: str) -> list[Node]:
        return [node for kind in self._kinds_by_role.get(role, ()) for node in self._nodes_by_kind[kind]]

    def has_role(self, node: Node | None, role: str) -> bool:
        return node is not None and node.kind() in self._kinds_by_role.get(role, ())

    def find_ancestor(self, node: Node, role: str) -> Node | None:
        """Return the nearest ancestor of `node` that has `role`."""
        return next((ancestor for ancestor in node.ancestors() if self.has_role(ancestor, role)), None)

    def find_descendants(self, node: Node, role: str) -> list[Node]:
        """Return the nodes that have `role` in the subtree of `node`, including `node` itself."""
        kinds = self._kinds_by_role.get(role, ())
        return node.find_all(any=[{"kind": kind} for kind in kinds]) if kinds else []

    def get_masked_text(self, location: Node | Span) -> str:
        start, end = get_span(location)
        return self.masked_text[start:end]

    def format_quote(self, location: Node | Span) -> str:
        """Quote `location` for `expect`. It is truncated, because a longer `expect` is harder for a review to match."""
        start, end = get_span(location)
        quote = " ".join(self.text[start:end].split())
        if len(quote) <= _MAX_QUOTE_LENGTH:
            return f"`{quote}`"
        return f"`{quote[:_MAX_QUOTE_LENGTH].rsplit(' ', 1)[0]}…`"

    def get_line_span(self, offset: int) -> Span:
        """Return the line that contains `offset`, without leading and trailing whitespace."""
        start, end = self.text.rfind("\n", 0, offset) + 1, self.text.find("\n", offset)
        line = self.text[start : end if end >= 0 else None]
        return Span(start + len(line) - len(line.lstrip()), start + len(line.rstrip()))

    def get_indentation(self, offset: int) -> str:
        return self.text[self.text.rfind("\n", 0, offset) + 1 : self.get_line_span(offset).start]

    def mark_name(self, name: str, location: Node | Span) -> str:
        """Return the masked text of `location` with each occurrence of `name` replaced by as many `§` characters.

        One pattern can then match any name. A member of the same name (`other.name`) is not an occurrence.
        """
        start, end = get_span(location)
        segments, copied_offset, offset = [], start, self.text.find(name, start, end)
        while offset >= 0:
            name_end = offset + len(name)
            preceding = self.masked_text[max(offset - 2, 0) : offset]
            following = self.masked_text[name_end : name_end + 1]
            is_member = preceding.endswith((".", "#", "->", "@")) and preceding != ".."
            if self.masked_text[offset] == name[0] and not (
                is_member or IDENTIFIER.match(preceding[-1:]) or IDENTIFIER.match(following)
            ):
                segments += [self.masked_text[copied_offset:offset], "§" * len(name)]
                copied_offset = name_end
            offset = self.text.find(name, name_end, end)
        return "".join([*segments, self.masked_text[copied_offset:end]])

    def search_name(self, name: str, pattern: str, location: Node | Span) -> Span | None:
        """Return the first match in `location` of the regex `pattern`, in which `§+` matches `name`."""
        marked_text, start = self.mark_name(name, location), get_span(location).start
        match = re.search(pattern.replace("§+", "§++"), marked_text) if "§" in marked_text else None
        return Span(start + match.start(), start + match.end()) if match else None

    def get_children(self, node: Node | None) -> list[Node]:
        """Return the named children of `node`, without comments and line continuations."""
        ignored_kinds = (*self._kinds_by_role["comment"], "line_continuation")
        return [child for child in node.named_children() if child.kind() not in ignored_kinds] if node else []

    def get_statements(self, body: Node | None) -> list[Node]:
        """Return the statements of `body`, which is a block or a single statement."""
        if body is None or not self.has_role(body, "block"):
            return [body] if body else []
        children = self.get_children(body)
        return (
            self.get_children(children[0])
            if children and children[0].kind() in ("statement_list", "statements")
            else children
        )

    def get_only_expression(self, function: Node) -> Node | None:
        """Return the expression that is the entire body of `function`, ignoring a docstring and `return self`."""
        statements = self.get_statements(function.field("body"))
        nodes = [statement for statement in statements if not self.get_masked_text(statement).startswith("·")]
        if len(nodes) == 2 and nodes[1].text() in ("self", "return self", "return this;"):  # a builder method
            nodes.pop()
        if len(nodes) == 1 and nodes[0].kind() in ("return_statement", "expression_statement"):
            nodes = self.get_children(nodes[0])
        if len(nodes) == 1 and nodes[0].kind() == "expression_list":
            nodes = self.get_children(nodes[0])
        return nodes[0] if len(nodes) == 1 else None

    def get_own_statement(self, node: Node) -> Node | None:
        """Return the block-level statement that consists of `node` alone, or None if `node` is a subexpression."""
        parent = node.parent()
        if parent and parent.kind() in ("expression_statement", "defer_statement"):
            node, parent = parent, parent.parent()
        return node if self.has_role(parent, "block") else None

    def has_final_exit(self, body: Node | None) -> bool:
        """Return whether the last statement of `body` returns, throws, breaks or continues."""
        return any(_EXIT_STATEMENT.match(statement.text()) for statement in self.get_statements(body)[-1:])

    def get_following_span(self, node: Node) -> Span:
        """Return the rest of the block after the statement `node`, up to `MAX_WITNESS_DISTANCE` characters."""
        statement, end = self.get_own_statement(node), get_span(node).end
        block = statement.parent() if statement else None
        return Span(end, min(get_span(block).end, end + MAX_WITNESS_DISTANCE) if block else end)

    def make_deletion(self, statement: Node) -> Splice | None:
        """Return the splice that deletes the lines of `statement`.

        Return None if it shares a line with other text, has a comment above it, or is the only one in its block.
        """
        start, end = get_span(statement)
        previous = statement.prev()
        line_start = self.text.rfind("\n", 0, start) + 1
        previous_line = self.get_line_span(max(line_start - 1, 0))
        siblings = (previous, statement.next())
        if (
            self.get_line_span(start).start != start
            or self.get_line_span(end).end != end
            or not any(sibling and sibling.is_named() and not self.has_role(sibling, "comment") for sibling in siblings)
            or (previous_line.start < previous_line.end and not self.get_masked_text(previous_line).strip())
        ):
            return None
        if not self.has_next_sibling(statement):
            return Splice(Span(get_span(previous).end if previous else line_start - 1, end), "")
        # At the start of a block or after a blank line, the blank lines that follow are deleted too.
        is_first = previous_line.start >= previous_line.end or previous is None or not previous.is_named()
        whitespace = re.compile(r"\s*\n" if is_first else r"[ \t]*\n").match(self.text, end)
        return Splice(Span(line_start, whitespace.end()), "") if whitespace else None

    def reindent_block(self, block: Node, indentation: str) -> str | None:
        """Return the statements of `block` at `indentation`, or None if they cannot be safely reindented."""
        statements = self.get_statements(block)
        children = self.get_children(block) and block.named_children()
        if (
            not statements
            or not children
            or any("\n" in literal.text() for literal in self.find_descendants(block, "string"))
        ):
            return None
        start, end = get_span(children[0]).start, get_span(children[-1]).end
        if self.get_line_span(start).start != start:
            return None
        return indentation + self.text[start:end].replace("\n" + self.get_indentation(start), "\n" + indentation)

    def has_next_sibling(self, node: Node) -> bool:
        """Return whether a named node, rather than punctuation, follows `node`."""
        sibling = node.next()
        return sibling is not None and sibling.is_named()

    def get_parameters(self, function: Node | None) -> list[Parameter]:
        """Return the parameters of `function` in order, without the receiver."""
        parameters = []
        for node in self.get_children(function.field("parameters") if function else None):
            name_nodes = node.field_children("name") or [node.field("pattern") or node.child(0) or node]
            type_node, default_node = node.field("type"), node.field("value") or node.field("right")
            for name_node in name_nodes:
                name = name_node.text()
                if node.kind() != "self_parameter" and name not in ("self", "cls", "this"):
                    type_name = type_node.text().lstrip(": ") if type_node else ""
                    default = default_node.text() if default_node else ""
                    parameters.append(Parameter(name, type_name, default, get_span(node)))
        return parameters

    def find_parameter(self, function: Node | None, name: str) -> Parameter | None:
        return next((parameter for parameter in self.get_parameters(function) if parameter.name == name), None)

    def get_header_span(self, function: Node) -> Span:
        """Return the line that contains the name of `function`."""
        return self.get_line_span(get_span(function.field("name") or function).start)

    def get_documentation_span(self, node: Node) -> Span:
        """Return the docstring of `node`, or else the comment lines directly above it. The span may be empty."""
        for statement in self.get_statements(node.field("body"))[:1]:
            if self.get_masked_text(statement).startswith("·") and not self.grammar.class_opener:
                return get_span(statement)
        start = end = max(self.text.rfind("\n", 0, get_span(node).start), 0)
        while start and (line := self.get_line_span(start)).start < line.end and not self.get_masked_text(line).strip():
            start = max(self.text.rfind("\n", 0, start), 0)
        return Span(start, end)

    def find_matches(self, pattern: str, span: Span) -> Iterator[re.Match[str]]:
        """Return the matches of `pattern` within `span` of the unmasked text."""
        return re.compile(pattern).finditer(self.text, *span)

    def get_neighbors(self, node: Node, before_count: int = 3, after_count: int = 3) -> list[Node]:
        """Return `node` with up to `before_count` preceding and `after_count` following nodes of the same kind."""
        index = bisect_left(self._offsets_by_kind[node.kind()], get_span(node).start)
        return self._nodes_by_kind[node.kind()][max(index - before_count, 0) : index + after_count + 1]

    def is_public(self, function: Node) -> bool:
        return bool(re.search(self.grammar.public_pattern, self.get_masked_text(self.get_header_span(function))))

    def resolve_callee(self, call: Node) -> Node | None:
        """Return the function in this text that `call` invokes, or None if that is unknown or ambiguous."""
        arguments = call.field("arguments")
        callee_text = self.text[get_span(call).start : get_span(arguments).start] if arguments else ""
        if callee_text == "this":
            callee_text = get_name(self.find_ancestor(call, "class"))
        match = re.fullmatch(r"(?:new )?(?:([\w$]+)(?:\.|::))?(#?[\w$]+)(?:(?:::)?<[^()]*>)?", callee_text)
        if not match:
            return None
        qualifier, name = match.groups()
        candidates = self.functions_by_name.get(name, [])
        if self.grammar.parser == "java" and len(candidates) < 10:  # resolve overloads by arity
            arity = len(self.get_children(arguments))
            candidates = [candidate for candidate in candidates if len(self.get_parameters(candidate)) == arity]
        if len(candidates) != 1:
            return None
        callee, caller = candidates[0], self.find_ancestor(call, "function")
        if receiver := callee.field("receiver"):  # a Go method
            caller_receiver = caller.field("receiver") if caller else None
            has_same_receiver = caller_receiver and caller_receiver.text() == receiver.text()
            return callee if has_same_receiver and receiver.text().startswith(f"({qualifier} ") else None
        callee_class = self.find_ancestor(callee, "class")
        if qualifier is None:
            requires_qualifier = callee_class and self.grammar.parser != "java"
            return None if requires_qualifier or self.find_parameter(caller, name) else callee
        caller_class = self.find_ancestor(call, "class")
        is_same_class = (caller_class and get_span(caller_class)) == (callee_class and get_span(callee_class))
        return callee if is_same_class and qualifier in ("self", "this", "cls", "Self") else None

    @cached_property
    def editable_end(self) -> int:
        """The offset from which no flaw is planted: by default, that of the unit tests at the end of a Rust file."""
        match = re.search(r"(?m)^#\[cfg\(test\)\]\s*mod \w+ \{|^ *#\[test\]", self.masked_text)
        return match.start() if match else len(self.text)

    @cached_property
    def calls_by_name(self) -> dict[str, list[Node]]:
        """Call nodes by the unqualified name of the callee."""
        calls = defaultdict(list)
        for call in self.get_nodes("call"):
            if match := re.match(r"(?:[\w$]+\.)?([\w$]+)\(", call.text()):
                calls[match[1]].append(call)
        return dict(calls)

    @cached_property
    def functions_by_name(self) -> dict[str, list[Node]]:
        functions = defaultdict(list)
        for function in self.get_nodes("function"):
            functions[get_name(function)].append(function)
        return dict(functions)

    @cached_property
    def identifier_counts(self) -> Counter[str]:
        """The number of occurrences of each identifier outside imports, comments and strings."""
        import_counts = Counter(
            name for node in self.get_nodes("import") for name in IDENTIFIER.findall(self.get_masked_text(node))
        )
        return Counter(IDENTIFIER.findall(self.masked_text)) - import_counts

    @cached_property
    def field_types(self) -> dict[str, set[str]]:
        """The declared types of each field name."""
        types = defaultdict(set)
        for field in self.get_nodes("field"):
            if type_node := field.field("type"):
                types[get_name(field.field("declarator") or field)].add(type_node.text())
        return dict(types)

    @cached_property
    def imported_names(self) -> set[str]:
        return {name for node in self.get_nodes("import") for name in IDENTIFIER.findall(node.text())}
