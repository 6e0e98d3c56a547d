"""`--format json`."""

import msgspec

from flawbench.reporting.escaping import JSON_ESCAPE, escape_control_characters


def render_json(value: object) -> str:
    return escape_control_characters(msgspec.json.format(msgspec.json.encode(value)).decode(), JSON_ESCAPE) + "\n"
