"""Storage of the latest loop's counts, for `report`."""

from pathlib import Path

import msgspec
from msgspec.structs import replace

from flawbench.core.errors import BenchError
from flawbench.core.files import read_bytes, write_file
from flawbench.storage.private_store import ensure_private_directory, get_private_directory
from flawbench.workflows.loop.result import LoopResult

_LATEST_LOOP_FILENAME = "loop.json"


def save_latest_loop(root: Path, result: LoopResult) -> None:
    """Store `result` without its texts and findings, because reports are meant to be shared."""
    counts = replace(result, arms=[replace(arm, texts=[]) for arm in result.arms])
    write_file(ensure_private_directory(root) / _LATEST_LOOP_FILENAME, msgspec.json.encode(counts))


def load_latest_loop(root: Path) -> LoopResult | None:
    """Return the stored result of the latest loop, or None if there is none."""
    if not (path := get_private_directory(root) / _LATEST_LOOP_FILENAME).exists():
        return None
    try:
        return msgspec.json.decode(read_bytes(path), type=LoopResult)
    except ValueError as error:
        raise BenchError(f"{path} is corrupt ({error}). Delete it, or run `flawbench loop` again.") from error
