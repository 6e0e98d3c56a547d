"""The comments, identifiers and functions of source code in any language, derived from indentation without a parser."""

import re
from functools import lru_cache

from flawbench.core.languages import detect_language
from flawbench.core.records import Record, Span

IDENTIFIER = re.compile(r"[^\W\d][\w$]*")
MAX_FUNCTION_LINES = 150  # a longer enclosing function, such as a module wrapper, yields to one nested in it

_STRING = r""""(?:[^"\\\n]++|\\.)*+"|'(?:[^'\\\n]++|\\.)*+'|`[^`\n]*`"""
# Every alternative starts with a literal, which lets `re` skip to the next candidate character.
_HASH_COMMENT_OR_STRING = re.compile(rf"""#.*|\"\"\"(?s:.*?)\"\"\"|'''(?s:.*?)'''|{_STRING}""")
_SLASH_COMMENT_OR_STRING = re.compile(rf"/(?<![\\:]/)/.*|/(?<![\\\w/*]/)\*(?s:.*?)\*/|{_STRING}")
_COMMENT_PREFIXES = ("#", "/", '"""', "'''")
_TOKEN = re.compile(rf"{_STRING}|[\w$]+|\S")
_CONTINUATION = re.compile(r"[)\]>{].*[:{]$|[)\]]$|\{|(?:rescue|ensure|where)\b|#")
_BLOCK_END = re.compile(r"[})\]]|end\b")
_CONTROL_STATEMENT = re.compile(
    r"\W*(?:if|else|elif|elsif|for|foreach|while|do|switch|case|match|when|select|try|catch|except|finally|with|using"
    r"|lock|synchronized|return|class|new|await|throw|raise|assert|import|from|var \(|const \(|async (?:with|for))\b"
)
_FUNCTION_HEADERS = (
    re.compile(r"\b(?:def|fn|fun|func|function|sub)\b\*? *(?:\([^()]*\) *(?=\w+[(\[]))?(?:self\.)?(?P<name>[\w$]+)"),
    re.compile(r"(?P<name>[\w$]+) *(?::[^=]{1,80})?[:=] *(?:async\b *)?(?:function\b|func\b|[<(\w].*=> *[{(]?$)"),
    re.compile(r"^(?:[\w$<>\[\]*&:,?@]+ +){0,6}[*&#]?(?P<name>[\w$]+) *(?:<[^()]*>)?\(.*\)[^=;()]*\{$"),
    re.compile(r"(?:\b(?:func|function)\b.*|=> *)\{$(?P<name>)"),
)
_MAX_HEADER_CHARACTERS = 600


class Function(Record, frozen=True):
    name: str  # empty for an anonymous function
    lines: Span  # indices, from the header to the last line
    body_start: int  # the index of the first line after the header


class CodeOutline:
    """One file's `lines`, with comments and docstrings blanked out."""

    def __init__(self, name: str, text: str) -> None:
        has_hash_comments = detect_language(name) in ("python", "ruby", "shell")
        pattern = _HASH_COMMENT_OR_STRING if has_hash_comments else _SLASH_COMMENT_OR_STRING
        self.lines = list(map(str.rstrip, pattern.sub(_blank_comment, text).split("\n")))
        self._parents: dict[int, int | None] = {}  # for each line, the nearest line above it with less indentation
        self._functions: dict[int, Function | None] = {}

    def _find_parent(self, line_index: int) -> int | None:
        """Compute the parents of one top-level statement at a time, since most callers examine only a few lines."""
        if line_index in self._parents:
            return self._parents[line_index]
        start = next((index for index in range(line_index, 0, -1) if _is_top_level(self.lines[index])), 0)
        stack: list[tuple[int, int]] = []  # the index and indentation of each enclosing line
        for index in range(start, len(self.lines)):
            line = self.lines[index]
            if index > line_index and _is_top_level(line):
                break
            is_statement, indent = bool(line) and line[0] != "#", _count_indent(line)
            while is_statement and stack and stack[-1][1] > indent:
                stack.pop()
            has_sibling = is_statement and stack and stack[-1][1] == indent
            if has_sibling and _CONTINUATION.match(line, indent):
                is_statement = False
            elif has_sibling:
                stack.pop()
            self._parents[index] = stack[-1][0] if stack else None
            if is_statement:
                stack.append((index, indent))
        return self._parents[line_index]

    def find_function(self, line_index: int) -> Function | None:
        """Return the outermost function of up to `MAX_FUNCTION_LINES` that contains the line, or else the innermost."""
        result = None
        index: int | None = line_index
        while index is not None:
            if index not in self._functions:
                self._functions[index] = self._parse_function(index)
            function = self._functions[index]
            is_enclosing = function and line_index < function.lines.end
            if function and is_enclosing and (not result or function.lines.end - index <= MAX_FUNCTION_LINES):
                result = function
            index = self._find_parent(index)
        return result

    def _parse_function(self, header_index: int) -> Function | None:
        first_line, indent = self.lines[header_index].strip(), _count_indent(self.lines[header_index])
        if not first_line or (_CONTROL_STATEMENT.match(first_line) and not re.search(r"\bfunc|=>", first_line)):
            return None
        end = body_start = header_index + 1
        for index in range(header_index + 1, len(self.lines)):
            if not (line := self.lines[index].lstrip()):
                continue
            if (line_indent := len(self.lines[index]) - len(line)) <= indent:
                if not _CONTINUATION.match(line):
                    end = index + 1 if line_indent == indent and _BLOCK_END.match(line) else end
                    break
                if body_start == header_index + 1 and not first_line.endswith((":", "{")):
                    body_start = index + 1
            end = index + 1
        header = " ".join(line.strip() for line in self.lines[header_index:body_start])[:_MAX_HEADER_CHARACTERS]
        match = next(filter(None, (pattern.search(header) for pattern in _FUNCTION_HEADERS)), None)
        return Function(match["name"], Span(header_index, end), body_start) if match else None


def _blank_comment(match: re.Match[str]) -> str:
    text = match[0]
    return "\n" * text.count("\n") if text.startswith(_COMMENT_PREFIXES) else text


def _count_indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _is_top_level(line: str) -> bool:
    """Return whether `line` starts a statement that no other line encloses."""
    return bool(line) and not line[0].isspace() and not _CONTINUATION.match(line)


@lru_cache(maxsize=64)
def get_outline(name: str, text: str) -> CodeOutline:
    return CodeOutline(name, text)


def tokenize_code(code: str) -> list[str]:
    """Split `code` into string literals, words and single symbols."""
    return _TOKEN.findall(code)
