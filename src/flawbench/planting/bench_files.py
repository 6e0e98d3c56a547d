"""Identification of a bench's own files, which must not be sampled, reviewed or overwritten by command output."""

import re
from contextlib import suppress
from pathlib import Path

from flawbench.core.errors import BenchError
from flawbench.core.files import is_same_file
from flawbench.core.languages import is_prose
from flawbench.dataset.build import CONTROLS_DIRECTORY, SOURCES_DIRECTORY, VARIANTS_DIRECTORY
from flawbench.dataset.keys import KEYS_DIRECTORY
from flawbench.dataset.settings import SETTINGS_FILE, load_settings
from flawbench.documents.discovery import resolve_path_pattern
from flawbench.inference.lenses import LENSES_DIRECTORY
from flawbench.planting.manifest import Manifest
from flawbench.storage.labels import LABELS_FILE
from flawbench.storage.run_log import RUNS_DIRECTORY

_AUTHORED_PATHS = (SETTINGS_FILE, LABELS_FILE, KEYS_DIRECTORY, LENSES_DIRECTORY)
_ITEM_FILENAME = re.compile(r"[0-9a-f]{12}(\.\w+)?")


def is_bench_file(path: Path, root: Path) -> bool:
    """Return whether `path` belongs to the bench at `root`. Both paths must be resolved.

    Code in `runs/` or `lenses/` does not: it belongs to a repository that uses the same directory names.
    """
    top_level_name, *remaining_parts = (
        path.parts[len(root.parts) :] if path.parts[: len(root.parts)] == root.parts != path.parts else [""]
    )
    if top_level_name in (VARIANTS_DIRECTORY, CONTROLS_DIRECTORY):
        return len(remaining_parts) == 1 and bool(_ITEM_FILENAME.fullmatch(path.name))
    return top_level_name in (*_AUTHORED_PATHS, RUNS_DIRECTORY) and is_prose(path.name)


def is_bench_input(file: Path, root: Path) -> bool:
    """Return whether `file` is a source or its original, a key, a lens, the settings, or stored labels or replies."""
    root, enclosing_paths = (
        root.resolve(),
        (file, *file.resolve().parents, *(file.parent.resolve() / file.name).parents),
    )
    protected_names = [*_AUTHORED_PATHS, SOURCES_DIRECTORY, *[RUNS_DIRECTORY] * (file.suffix == ".jsonl")]
    if any(is_same_file(enclosing_path, root / name) for enclosing_path in enclosing_paths for name in protected_names):
        return True
    manifest = Manifest(root)
    input_files = [root / path for key in manifest.keys.values() for path in key.input_paths]
    for source_settings in load_settings(root).sources:
        with suppress(BenchError):
            start, _ = resolve_path_pattern(source_settings.path, root)
            base_directory = (
                root if start.is_relative_to(root) else start.parent
            )  # the directory that `discover_files` makes names relative to
            input_files += [
                start,
                *(base_directory / entry.original.removeprefix("_/") for entry in manifest.entries.values()),
            ]
    return any(is_same_file(file, input_file) for input_file in input_files)
