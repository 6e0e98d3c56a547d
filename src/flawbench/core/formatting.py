"""Formatting of counts, rates, prices and lists in messages."""

import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path


def format_count(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def format_percent(share: float | None) -> str:
    """Round to a whole percentage; only exactly 0 and 1 give 0% and 100%."""
    if share is None:
        return "n/a"
    rounded = round(100 * share)
    return f"{min(99, max(1, rounded)) if 1e-9 < share < 1 - 1e-9 else rounded}%"


def format_dollars(cost: float | None) -> str:
    return "unknown" if cost is None else f"${cost:,.4f}" if 0 < cost < 0.1 else f"${cost:,.2f}"


def format_names(names: Sequence[str], limit: int = 4) -> str:
    return ", ".join(names[:limit]) + (f" and {len(names) - limit:,} more" if len(names) > limit else "")


def truncate_lines(lines: Iterable[str], limit: int = 30) -> list[str]:
    all_lines = list(lines)
    return all_lines if len(all_lines) <= limit else [*all_lines[:limit], f"  … and {len(all_lines) - limit:,} more"]


def format_command(root: Path, arguments: str) -> str:
    """Return the command line that runs `arguments` on the bench at `root`, from the working directory."""
    root_option = "" if root.resolve() == Path.cwd() else f" -C {shlex.quote(str(root))}"
    return f"flawbench{root_option} {arguments}"


def format_titled_path(path: str, title: str) -> str:
    return f"{path} ({title})" if title else path
