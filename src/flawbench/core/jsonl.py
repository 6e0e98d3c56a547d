"""Crash-safe, append-only JSON Lines files."""

import codecs
import os
import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, cast

import jsonlines
import msgspec

from flawbench.core.errors import BenchError

# Left by a merge without the `union` driver. Both sides only appended, so the lines of both are kept.
_CONFLICT_MARKER = re.compile(rb"(?:<{7}|\|{7}|>{7})(?: .*)?|={7}")
_TAIL_BLOCK_BYTES = 1 << 16


class JsonlLog[R]:
    """A log that other processes may append to, and that git may rewrite, at any time."""

    def __init__(self, path: Path, record_type: type[R]) -> None:
        self.path = path
        self._decode = msgspec.json.Decoder(record_type).decode
        # Lines are identified by content, not by offset, because a merge inserts lines anywhere.
        self._known_lines: Counter[int] = Counter()
        self._file_state: tuple[int, ...] | None = None  # when every line of the file was known
        self._line_number = 0

    def read_new(self) -> list[R]:
        """Return the records that this object has not yet read or written, ignoring a truncated last line.

        Raises BenchError if a line is corrupt.
        """
        try:
            if _get_file_state(self.path.stat()) == self._file_state:
                return []
            file = self.path.open("rb")
        except FileNotFoundError, NotADirectoryError:
            return []
        line_counts: Counter[int] = Counter()
        with file:
            file_state = _get_file_state(os.fstat(file.fileno()))
            try:
                records = list(jsonlines.Reader(self._iter_unknown_lines(file, line_counts), loads=self._decode))
            except (jsonlines.InvalidLineError, RecursionError) as error:
                raise BenchError(
                    f"{self.path}, line {self._line_number}: damaged ({error.__cause__ or error}). "
                    "Restore the file, or delete that line to discard its record."
                ) from error
        self._known_lines |= line_counts
        self._file_state = file_state
        return cast(list[R], records)

    def _iter_unknown_lines(self, file: BinaryIO, line_counts: Counter[int]) -> Iterator[bytes]:
        for self._line_number, raw in enumerate(file, 1):
            line = raw.removeprefix(codecs.BOM_UTF8).strip()
            if not line or _CONFLICT_MARKER.fullmatch(line) or (not raw.endswith(b"\n") and _is_truncated(line)):
                continue
            line_counts[line_hash := hash(line)] += 1
            if line_counts[line_hash] > self._known_lines[line_hash]:
                yield line

    def append(self, record: R) -> None:
        """Append `record`. Removes nothing except the remains of an interrupted write."""
        line = msgspec.json.encode(record)
        with self.path.open("a+b") as file:
            if sys.platform != "win32":
                import fcntl

                fcntl.flock(file, fcntl.LOCK_EX)  # so that a write in progress is not taken for an interrupted one
            status = os.fstat(file.fileno())
            is_current = not status.st_size or _get_file_state(status) == self._file_state
            if tail := _read_unterminated_line(file):
                if _is_truncated(tail.removeprefix(codecs.BOM_UTF8)):
                    file.truncate(status.st_size - len(tail))  # it would corrupt this record too
                else:
                    file.write(b"\n")
            file.write(line + b"\n")
            file.flush()
            self._known_lines[hash(line)] += 1
            self._file_state = _get_file_state(os.fstat(file.fileno())) if is_current else None


def _get_file_state(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_size, status.st_mtime_ns


def _read_unterminated_line(file: BinaryIO) -> bytes:
    """Return the bytes of `file` after its last newline."""
    size, block_size = file.seek(0, os.SEEK_END), 1
    while True:
        file.seek(max(0, size - block_size))
        _, newline, tail = file.read().rpartition(b"\n")
        if newline or block_size >= size:
            return tail
        block_size = max(2 * block_size, _TAIL_BLOCK_BYTES)


def _is_truncated(line: bytes) -> bool:
    """Whether `line` is an interrupted write. A complete but malformed line must be reported, not removed."""
    try:
        msgspec.json.decode(line)
    except ValueError as error:
        return "truncated" in str(error) or not line.rstrip().endswith(b"}")
    return False


def enable_union_merge(path: Path) -> None:
    """Make git merge the log at `path` by keeping the lines of both branches, through `.gitattributes` next to it."""
    attributes_path, rule = path.with_name(".gitattributes"), f"/{path.name} merge=union".encode()
    content = attributes_path.read_bytes() if attributes_path.exists() else b""
    if rule not in content:
        with attributes_path.open("ab") as file:
            file.write(b"\n" * (content[-1:] not in (b"", b"\n")) + rule + b"\n")
