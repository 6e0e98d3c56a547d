"""Escaping of control characters, which every format needs."""

import re

JSON_ESCAPE = r"\u{:04x}"

_CONTROL_CHARACTER = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
# GitHub Actions executes `::name …::` at the start of a line and `##[name]` anywhere; Azure Pipelines, `##vso[…]`.
_CI_COMMAND = re.compile(r"^([^\S\n]*)(?=::[\w-]+(?: [^\n{]*)?::)|(#)(?=#(?:vso)?\[)", re.MULTILINE)


def escape_ci_commands(text: str, is_json: bool = False) -> str:
    """Insert a backslash into each workflow command in `text`. With `is_json`, the decoded value does not change."""
    if is_json:
        return re.sub(r"#(?=#(?:vso)?\[)", r"\\u0023", text)
    return _CI_COMMAND.sub(lambda match: "#\\" if match[2] else f"{match[1]}\\", text)


def escape_control_characters(text: str, template: str = r"\x{:02x}") -> str:
    """Replace each control character in `text` with its code point, formatted by `template`."""
    return _CONTROL_CHARACTER.sub(lambda match: template.format(ord(match[0])), text)


def flatten_text(text: str) -> str:
    """Return `text` on one line, with control characters escaped and whitespace collapsed."""
    return " ".join(escape_control_characters(text).split())
