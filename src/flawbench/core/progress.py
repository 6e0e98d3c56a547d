"""Progress reporting and confirmation for long-running operations."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class ProgressReporter:
    """No-op reporter. `confirm()` returns `False`. The CLI overrides it."""

    def log_message(self, message: str) -> None:
        pass

    def confirm(self, question: str) -> bool:
        return False

    @contextmanager
    def track_progress(self, label: str, total: int) -> Iterator[Callable[[str], None]]:
        """Yield a callback to invoke after each of `total` steps, with a status text."""
        yield lambda status: None
