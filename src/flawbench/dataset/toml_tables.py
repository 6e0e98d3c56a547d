"""Converts TOML tables to typed records, collecting all validation errors."""

import re
import tomllib
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import msgspec

from flawbench.core.errors import BenchError, suggest_value
from flawbench.core.files import read_text
from flawbench.core.records import Record

Table = dict[str, Any]

# tomllib's memory use is quadratic in the number of parts of a dotted key.
_LONG_DOTTED_KEY = re.compile(r"""^[ \t\[]*+(?:[\w"'-]++[ \t]*+\.[ \t]*+){100}""", re.MULTILINE)


def load_toml(path: Path, location: str) -> Table:
    """Parse the TOML file at `path`. `location` names the file in error messages."""
    text = read_text(path, location)
    nesting_error = BenchError(f"{location}: nested too deeply. No setting needs more than a few levels.")
    if _LONG_DOTTED_KEY.search(text):
        raise nesting_error
    try:
        return tomllib.loads(text)
    except RecursionError as error:
        raise nesting_error from error
    except tomllib.TOMLDecodeError as error:
        if re.match("Cannot (?:declare|overwrite)", str(error)):
            hint = "A table or key may appear only once. Merge it with the earlier one."
        elif any(pattern in text for pattern in ("= “", "= ‘", "[“", "[‘")):
            hint = "Use straight quotes, not curly quotes, around values."
        elif re.search(r"(?m)^[\w ]*(= *)?\u00a0", text):
            hint = "Replace the no-break spaces (U+00A0, common in text pasted from a web page) with plain spaces."
        elif text.lstrip().startswith("```"):
            hint = "Remove the ``` lines around it."
        elif "'\\'" in str(error) or "hex value" in str(error):
            hint = "Put text with backslashes in 'single quotes'."
        else:
            hint = "Put strings in quotes, and multi-line strings in '''triple quotes'''."
        raise BenchError(f"{location}: not valid TOML: {error}. {hint}") from error


def convert_table[R: Record](table: Table, record_type: type[R], location: str, problems: list[str]) -> R | None:
    """Convert `table` and its subtables to `record_type`. On errors, append them to `problems` and return None."""
    fields = {field.encode_name: field for field in msgspec.structs.fields(record_type)}
    initial_problem_count = len(problems)
    values = {}
    for name, value in table.items():
        if (field := fields.get(name)) is None:
            problems.append(f"{location}: unknown field `{name}`. {suggest_value(name, fields)}")
        elif isinstance(field.default, Record) and isinstance(value, dict):
            values[field.name] = convert_table(value, type(field.default), f"{location}, [{name}]", problems)
        else:
            try:
                values[field.name] = msgspec.convert(value, field.type)
            except msgspec.ValidationError as error:
                is_literal = get_origin(field.type) is Literal
                hint = suggest_value(str(value).lower(), get_args(field.type)) if is_literal else f"{error}."
                problems.append(f"{location}: `{name}` cannot be {value!r:.60}. {hint}")
    problems.extend(
        f"{location}: `{name}` is missing. Add it."
        for name, field in fields.items()
        if field.required and name not in table
    )
    return record_type(**values) if len(problems) == initial_problem_count else None
