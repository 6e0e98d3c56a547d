"""Records about real work. They quote the user's files, so they are stored in a directory that git ignores."""

from collections.abc import Iterable
from pathlib import Path

from flawbench.core.files import write_file
from flawbench.core.jsonl import JsonlLog
from flawbench.storage.run_log import PRIVATE_DIRECTORY, RUNS_DIRECTORY


def get_private_directory(root: Path) -> Path:
    return root / RUNS_DIRECTORY / PRIVATE_DIRECTORY


def ensure_private_directory(root: Path) -> Path:
    """Create and return the private directory. It has its own `.gitignore`, in case `runs/.gitignore` is edited."""
    if not (gitignore_path := get_private_directory(root) / ".gitignore").exists():
        write_file(gitignore_path, "*\n")
    return gitignore_path.parent


class PrivateStore[R]:
    """An append-only JSONL file of `record_type` records, at `relative_path` in the private directory."""

    def __init__(self, root: Path, relative_path: str, record_type: type[R]) -> None:
        self._root, self._log = root, JsonlLog(get_private_directory(root) / relative_path, record_type)
        self._records: list[R] = []

    def read_records(self) -> list[R]:
        self._records += self._log.read_new()
        return self._records

    def add_records(self, records: Iterable[R]) -> None:
        from filelock import FileLock

        ensure_private_directory(self._root)
        self._log.path.parent.mkdir(exist_ok=True)
        with FileLock(self._log.path.with_suffix(".lock")):
            self.read_records()
            for record in records:
                self._log.append(record)
                self._records.append(record)
