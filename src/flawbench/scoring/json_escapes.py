"""Repairs JSON strings into which a model copied quotation marks and backslashes without escaping them."""

import re

from msgspec.structs import replace

from flawbench.core.records import Finding, Item

# The value ends at the next field of the reply format, whatever quotation marks precede it.
_TEXT_FIELD = re.compile(
    r'("(?:quote|explanation)"\s*:\s*")((?:(?!"(?:quote|explanation)"\s*:).){0,5000}?)'
    r'(?="\s*(?:,\s*"(?:quote|explanation|severity|class|rule|line|file)"\s*:'
    r'|\}\s*(?:,\s*\{\s*"(?:quote|explanation)"|\]\s*(?:,\s*"(?:verdict|score)"|\}\s*\Z))))',
    re.S,
)
_ESCAPE_OR_SPECIAL = re.compile(r'(\\(?:["\\/bfnrt]|u[0-9a-fA-F]{4}))|[\\"]')
_CONTROL_WORD = re.compile(r"([\b\f\n\r\t])([a-zA-Z]+)")
_ESCAPE_LETTERS = {"\b": "b", "\f": "f", "\n": "n", "\r": "r", "\t": "t"}
_MATH_EVIDENCE = re.compile(r"[\b\f]|\$[^$\n]*\$|\\[a-z]{2}")
_COMMON_COMMANDS = re.compile(r"\\(?:t(?:heta|au|imes|ext\w*|ilde|op?)|n(?:u|eq|abla|ot\w*)|r(?:ho|ight\w*|angle))")


def escape_text_fields(json_text: str) -> str:
    """Escape the stray quotation marks and backslashes in each `quote` and `explanation` of `json_text`."""
    return _TEXT_FIELD.sub(
        lambda field: field[1] + _ESCAPE_OR_SPECIAL.sub(lambda match: match[1] or f"\\{match[0]}", field[2]), json_text
    )


def restore_backslashes(finding: Finding, item: Item) -> Finding:
    r"""Restore the LaTeX commands that JSON decoded as control characters, such as `\theta` as a tab and "heta"."""
    if finding.quote.isprintable() and finding.explanation.isprintable():
        return finding
    return replace(
        finding, quote=_restore_commands(finding.quote, item), explanation=_restore_commands(finding.explanation, item)
    )


def _restore_commands(text: str, item: Item) -> str:
    def restore_command(match: re.Match[str]) -> str:
        command = f"\\{_ESCAPE_LETTERS[match[1]]}{match[2]}"
        is_command = match[1] in "\b\f" or (
            not any(match[0] in document.text for document in item.documents)
            and (
                any(command in document.text for document in item.documents)
                or (_COMMON_COMMANDS.fullmatch(command) and _MATH_EVIDENCE.search(text))
            )
        )
        return command if is_command else match[0]

    return _CONTROL_WORD.sub(restore_command, text, count=200)
