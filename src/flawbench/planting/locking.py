"""The lock that keeps two processes from writing, or one from reading, a half-written set of answer keys."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from flawbench.core.files import compute_digest


@contextmanager
def lock_answer_keys(root: Path, on_wait: Callable[[str], None]) -> Iterator[None]:
    """Hold the reentrant lock of the bench at `root`. `on_wait` receives a message if another process holds it."""
    from filelock import FileLock, Timeout

    # Outside the bench, so that a dry run and a read-only checkout can take it too.
    name = compute_digest(os.fsencode(root.resolve()), os.fsencode(Path.home()))
    lock = FileLock(Path(tempfile.gettempdir()) / f"flawbench-{name}.lock", is_singleton=True)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        on_wait("Another command is planting in this bench. Waiting for its lock.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
