"""Exceptions that reach the user."""

from collections.abc import Iterable
from difflib import get_close_matches

_MAX_LISTED_CHOICES = 20


class BenchError(Exception):
    """Bad input or settings. Each entry of `problems` names a location, a cause and a fix."""

    def __init__(self, *problems: str) -> None:
        super().__init__("\n".join(problems))
        self.problems = problems


class DryRun(Exception):
    """Raised instead of sending the first request of a dry run. The message is the cost estimate."""


def suggest_value(value: str, valid_values: Iterable[str]) -> str:
    """Return a sentence that names the closest match to `value` in `valid_values`, or else lists them."""
    choices = sorted(set(valid_values))
    if matches := get_close_matches(value, choices, n=1):
        return f"Did you mean `{matches[0]}`?"
    if not choices:
        return "There are none yet."
    ending = ", …" if len(choices) > _MAX_LISTED_CHOICES else "."
    return f"Choose from: {', '.join(choices[:_MAX_LISTED_CHOICES])}{ending}"
