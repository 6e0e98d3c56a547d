"""Runs a command in a temporary copy of the user's tree, with one file replaced."""

import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from flawbench.core.errors import BenchError
from flawbench.core.records import KeyFile
from flawbench.dataset.settings import SourceSettings
from flawbench.documents.discovery import get_directory, resolve_path_pattern
from flawbench.repository.checkouts import switch_copy_to_commit
from flawbench.sandbox.processes import run_async, run_command

# Git history, and caches that could contain the compiled original.
_EXCLUDED_NAMES = {".git", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".tox"}
_MAX_OUTPUT_LINES = 12
MAX_TREE_FILES, MAX_TREE_BYTES = 200_000, 2_000_000_000
_PROJECT_MARKERS = (
    ".git",
    "pyproject.toml",
    "setup.py",
    "package.json",
    "go.mod",
    "Cargo.toml",
    "pom.xml",
    "build.gradle",
)


def resolve_test_root(root: Path, source_settings: SourceSettings) -> Path:
    """Return the directory in which `test` and `checks` run: `test_root`, or else the nearest project root."""
    start, _ = resolve_path_pattern(source_settings.test_root or source_settings.path, root)
    directory = get_directory(start)
    if source_settings.test_root:
        return directory
    project_roots = (
        ancestor
        for ancestor in (directory, *directory.parents)
        if ancestor not in (Path.home(), *Path.home().parents)
        and (ancestor == root or any((ancestor / marker).exists() for marker in _PROJECT_MARKERS))
    )
    return next(project_roots, directory)


def run_in_copy(
    root: Path, key: KeyFile, command: Sequence[str], content: bytes, timeout: float, commit: str | None = None
) -> str | None:
    """Run `command` with the source replaced by `content`. Return a failure description, or None if it passes.

    Each run uses a new copy of the tree, so that files left by one run cannot affect the next.
    With `commit`, the tracked files of the copy are those of that commit.
    """
    tree = (root / (key.test_root or ".")).resolve()
    if not tree.is_dir():
        raise BenchError(f"{key.path}: `test_root` {key.test_root} is not a directory. Check the path.")
    with TemporaryDirectory(prefix="flawbench-", ignore_cleanup_errors=True) as temporary_directory:
        tree_copy = Path(temporary_directory).resolve() / (tree.name or "root")
        _copy_tree(tree, tree_copy, key)
        if commit:
            switch_copy_to_commit(tree, tree_copy, commit)
        target = (tree_copy / (key.test_path or key.source).replace("\\", "/")).resolve()
        if not (target.is_relative_to(tree_copy) and target.is_file()):
            raise BenchError(
                f"{key.path}: there is no file {key.test_path or key.source} inside {tree}. "
                "Set `test_root` to the test's working directory, and `test_path` to the source's path in it."
            )
        target.chmod(target.stat().st_mode | 0o200)
        target.write_bytes(content)
        # The copy comes first, or an editable install would make the test import the user's own tree.
        import_paths = [str(tree_copy), str(tree_copy / "src"), os.environ.get("PYTHONPATH")]
        env = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, import_paths)), "PWD": str(tree_copy)}
        env["PYTHONDONTWRITEBYTECODE"] = "1"  # a virtual environment in the user's tree is used in place
        program, *arguments = command
        if not (tree_copy / program).exists() and (tree / program).is_file():  # such as .venv/bin/pytest
            program = str(tree / program)
        try:
            result = run_async(run_command([program, *arguments], cwd=tree_copy, timeout=timeout, env=env))
        except TimeoutError:
            return f"timed out after {timeout:g} s."
        except OSError as error:
            raise BenchError(
                f"{key.path}: `{program}` cannot be run ({error.strerror}). "
                'Set `test` to a list of arguments, such as ["pytest", "-q"].'
            ) from error
    output = (result.stdout + result.stderr).strip().splitlines()[-_MAX_OUTPUT_LINES:]
    return "\n  ".join([f"exit code {result.exit_code}.", *output]) if result.exit_code else None


def _copy_tree(tree: Path, destination: Path, key: KeyFile) -> None:
    """Copy `tree` to `destination`. No symlink in the copy points outside it, so a test cannot write through one."""
    entries, total_bytes = [], 0
    for path, link_target in _walk_tree(tree, tree, (tree, destination.parent)):
        entries.append((path, link_target))
        total_bytes += path.stat().st_size if not link_target and path.is_file() else 0
        if len(entries) > MAX_TREE_FILES or total_bytes > MAX_TREE_BYTES:
            raise BenchError(
                f"{key.path}: {tree} is too large to copy for each test: the limit is {MAX_TREE_FILES:,} files "
                f"and {MAX_TREE_BYTES // 10**9} GB, links followed. Set `test_root` to a smaller directory."
            )
    destination.mkdir()
    for path, link_target in entries:
        copied_path = destination / path.relative_to(tree)
        if link_target:
            copied_path.symlink_to(destination / link_target.relative_to(tree), link_target.is_dir())
        elif path.is_dir():
            copied_path.mkdir()
        else:
            shutil.copy2(path, copied_path)


def _walk_tree(directory: Path, tree: Path, ancestors: tuple[Path, ...]) -> Iterator[tuple[Path, Path | None]]:
    """Yield each path to copy, with its target if it is a symlink that stays inside `tree`."""
    for path in directory.iterdir():
        real_path = Path(os.path.realpath(path))
        if path.name in _EXCLUDED_NAMES:
            continue
        if path.is_symlink() and real_path.is_relative_to(tree):
            yield path, real_path
        elif path.is_file():
            yield path, None
        elif (
            path.is_dir()
            and not (path / "pyvenv.cfg").exists()
            and not any(ancestor.is_relative_to(real_path) for ancestor in ancestors)
        ):
            yield path, None
            yield from _walk_tree(path, tree, (*ancestors, real_path))
