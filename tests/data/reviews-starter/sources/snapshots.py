"""Numbered snapshots of one file, such as 1.snap and 2.snap, in a folder that may hold other files too.

The caller sees to it that only one operation runs at a time, and that nothing else writes meanwhile.
Copies appear whole or not at all, are private to their owner on POSIX, and may not survive a power cut.
"""

import os
import re
import shutil
import tempfile
from pathlib import Path

SNAPSHOT_NAME = re.compile(r"([1-9][0-9]*)\.snap")


def numbers(folder: Path) -> list[int]:
    """The numbers of the snapshots in an existing folder, oldest first."""
    found = []
    for path in folder.iterdir():
        match = SNAPSHOT_NAME.fullmatch(path.name)
        if match is None:
            continue
        found.append(int(match.group(1)))
    return sorted(found)


def take(original: Path, folder: Path) -> int:
    """Save a new snapshot, making the folder if need be, and return its number."""
    folder.mkdir(parents=True, exist_ok=True)
    number = max(numbers(folder), default=0) + 1
    _copy_whole(original, _path(folder, number))
    return number


def restore(folder: Path, number: int, destination: Path) -> None:
    """Put a copy of the snapshot in the place of whatever file or link is at `destination`."""
    _copy_whole(_path(folder, number), destination)


def prune(folder: Path, keep: int) -> list[int]:
    """Delete all but the newest `keep` snapshots, and return the numbers of those deleted."""
    if keep < 1:
        raise ValueError("keep must be at least 1")
    newest_first = numbers(folder)[::-1]
    doomed = sorted(newest_first[keep:])
    for number in doomed:
        _path(folder, number).unlink()
    return doomed


def total_bytes(folder: Path) -> int:
    """The combined size of the snapshots."""
    return sum(_path(folder, number).stat().st_size for number in numbers(folder))


def _path(folder: Path, number: int) -> Path:
    return folder / f"{number}.snap"


def _copy_whole(source: Path, destination: Path) -> None:
    """If the copy fails, the destination is untouched and no scratch file stays behind."""
    # The scratch file lies beside the destination because a rename is atomic only within one file system.
    descriptor, scratch = tempfile.mkstemp(dir=destination.parent, suffix=".part")
    try:
        with os.fdopen(descriptor, "wb") as writer, source.open("rb") as reader:
            shutil.copyfileobj(reader, writer)
        os.replace(scratch, destination)
    except BaseException:
        Path(scratch).unlink(missing_ok=True)
        raise
