"""Terminal output: results on stdout; progress, prompts and warnings on stderr."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

import click

from flawbench.core.progress import ProgressReporter
from flawbench.reporting.escaping import escape_ci_commands, escape_control_characters

_FIRST_LOG_DELAY_SECONDS, _LOG_INTERVAL_SECONDS = 2.0, 10.0
_MIN_ESTIMATE_SHARE = 0.2  # before this share of a task is done, start-up time dominates the estimate


def print_stdout(text: str) -> None:
    is_json = text.startswith(("{", "["))
    click.echo(escape_ci_commands(escape_control_characters(text.rstrip("\n")), is_json))


def print_stderr(text: str) -> None:
    # Not click.echo: an active progress bar replaces sys.stderr.
    print(escape_ci_commands(escape_control_characters(text)), file=sys.stderr, flush=True)


class TerminalReporter(ProgressReporter):
    """Reports on stderr, printing a repeated message only at its 1st, 10th, 100th and 1000th occurrence."""

    def __init__(self) -> None:
        self._message_counts: Counter[str] = Counter()

    def log_message(self, message: str) -> None:
        self._message_counts[message] += 1
        count = self._message_counts[message]
        if count in (1, 10, 100, 1000):
            print_stderr(message if count == 1 else f"{message} ({count} times now)")

    def confirm(self, question: str) -> bool:
        return sys.stdin.isatty() and click.confirm(question, err=True)

    @contextmanager
    def track_progress(self, label: str, total: int) -> Iterator[Callable[[str], None]]:
        with (_show_progress_bar if sys.stderr.isatty() else _log_progress)(label, total) as advance:
            yield advance


@contextmanager
def _show_progress_bar(label: str, total: int) -> Iterator[Callable[[str], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    state_column = TextColumn("{task.fields[state]}", markup=False)
    columns = (
        TextColumn(label, markup=False),
        BarColumn(24),
        MofNCompleteColumn(),
        state_column,
        TimeRemainingColumn(),
    )
    with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4) as progress_bar:
        task = progress_bar.add_task(label, total=total, state="")
        yield lambda state: progress_bar.update(task, advance=1, state=escape_control_characters(state))


@contextmanager
def _log_progress(label: str, total: int) -> Iterator[Callable[[str], None]]:
    """Print a line at intervals, for a CI log. Short tasks print nothing, except a final non-empty state."""
    completed_count, start_time = 0, monotonic()
    next_log_time = start_time + _FIRST_LOG_DELAY_SECONDS

    def advance_progress(state: str) -> None:
        nonlocal completed_count, next_log_time
        completed_count, now = completed_count + 1, monotonic()
        if now >= next_log_time or (completed_count == total and state):
            remaining_seconds = (now - start_time) * (total - completed_count) / completed_count
            estimate = (
                f"{remaining_seconds:.0f} s left" if total * _MIN_ESTIMATE_SHARE <= completed_count < total else ""
            )
            print_stderr(", ".join(filter(None, [f"{label}: {completed_count}/{total} done", state, estimate])))
            next_log_time = now + _LOG_INTERVAL_SECONDS

    yield advance_progress
