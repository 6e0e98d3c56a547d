"""Expansion of files, directories and globs into a list of files, with the reason for each skipped path."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flawbench.core.errors import BenchError
from flawbench.core.files import read_bytes, read_text
from flawbench.core.formatting import format_names
from flawbench.core.records import Record
from flawbench.documents.screening import (
    IGNORED,
    SECRET,
    SPECIAL_FILE,
    SYMLINK,
    get_content_skip_reason,
    get_directory_skip_reason,
    get_name_skip_reason,
)

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

type _IgnoreRules = list[tuple[Path, GitIgnoreSpec]]  # outermost first
type _ScreenedPaths = Iterator[tuple[Path, str | None]]  # each path with its skip reason, or None to read it

_TEX_INPUT = re.compile(r"^[^%\n]*?\\(?:input|include|subfile)\{([^}]+)\}", re.MULTILINE)


class DiscoveredFile(Record, frozen=True):
    path: Path  # absolute
    name: str  # POSIX path relative to the base directory, or to the parent of a given path outside it


class SkippedPath(Record, frozen=True):
    name: str
    reason: str


class DiscoveryResult(Record, frozen=True):
    files: tuple[DiscoveredFile, ...]
    skipped: tuple[SkippedPath, ...]


def discover_files(
    paths: Iterable[str | Path], base: Path, is_excluded: Callable[[Path], bool] = lambda path: False
) -> DiscoveryResult:
    """Return the files that `paths` name or match, and the paths that screening skipped.

    Relative paths are resolved against `base`. Paths for which `is_excluded` is true are omitted without a reason.
    """
    base = base.resolve()
    files: dict[Path, DiscoveredFile] = {}
    skipped: dict[Path, SkippedPath] = {}
    for given_path in paths:
        start, pattern = resolve_path_pattern(given_path, base)
        if start.is_dir():
            screened_paths = _walk_directory(
                start, _read_inherited_rules(start), _exclude_unmatched(start, pattern, is_excluded)
            )
        else:
            screened_paths = (
                (path, _get_file_skip_reason(path, is_explicit=True)) for path in _expand_latex_inputs(start)
            )
        for path, reason in screened_paths:
            name = path.relative_to(base if start.is_relative_to(base) else start.parent).as_posix()
            if reason:
                skipped[path] = SkippedPath(name + "/" * path.is_dir(), reason)
            else:
                files.setdefault(path, DiscoveredFile(path, name))
    return DiscoveryResult(
        tuple(files.values()), tuple(skipped_path for path, skipped_path in skipped.items() if path not in files)
    )


def resolve_path_pattern(given_path: str | Path, base: Path) -> tuple[Path, str]:
    """Split `given_path`, relative to `base`, into an existing file or directory and a glob, which may be empty."""
    for path_text in (str(given_path), str(given_path).replace("\\", "/")):
        path = base / os.path.expanduser(path_text)  # noqa: PTH111 (Path.expanduser raises on Word's "~$" files)
        if not base.exists():  # `..` cannot be resolved through a bench directory that does not exist yet
            path = Path(os.path.normpath(path))
        if os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a name that is too long)
            return (path.resolve() if path.is_dir() else path.parent.resolve() / path.name), ""
    for start in path.parents:
        if os.path.isdir(start) and re.search(r"[*?\[]", pattern := path.relative_to(start).as_posix()):  # noqa: PTH112
            return start.resolve(), pattern
    raise BenchError(f"{given_path}: no such file or directory. Check the path.")


def get_base_directory(given_path: str | Path, root: Path) -> Path:
    """Return the working directory if `given_path` matches something in it, otherwise the bench's `root`."""
    with suppress(BenchError):
        start, pattern = resolve_path_pattern(given_path, Path.cwd())
        if not pattern or any(start.glob(pattern)):
            return Path.cwd()
    return root


def get_directory(path: Path) -> Path:
    """Return `path` if it is a directory, otherwise its parent."""
    return path if path.is_dir() else path.parent


def _compile_gitignore(lines: Iterable[str]) -> GitIgnoreSpec:
    from pathspec import GitIgnoreSpec

    patterns: list[Any] = []
    for line in lines:
        try:
            patterns.extend(GitIgnoreSpec.from_lines([line]).patterns)
        except ValueError, re.error:
            continue  # git also ignores a malformed line
    return GitIgnoreSpec(patterns)


def _exclude_unmatched(start: Path, pattern: str, is_excluded: Callable[[Path], bool]) -> Callable[[Path], bool]:
    """Extend `is_excluded` so that no file is read, and no directory entered, that `pattern` cannot match."""
    if not pattern:
        return is_excluded
    spec, leading_parts = (
        _compile_gitignore(["/" + pattern]),
        list(takewhile(lambda part: "**" not in part, pattern.split("/"))),
    )

    def is_excluded_or_unmatched(path: Path) -> bool:
        relative_path = path.relative_to(start)
        is_match = (
            all(map(fnmatchcase, relative_path.parts, leading_parts, strict=False))
            if path.is_dir()
            else spec.match_file(relative_path)
        )
        return not is_match or is_excluded(path)

    return is_excluded_or_unmatched


def _read_ignore_rules(directory: Path) -> _IgnoreRules:
    files = (directory / ".git" / "info" / "exclude", directory / ".gitignore")
    return [
        (directory, _compile_gitignore(read_text(file).splitlines()))
        for file in files
        if file.is_file() and file.stat().st_size
    ]


def _read_inherited_rules(directory: Path) -> _IgnoreRules:
    """Return the enclosing repository's ignore rules, or none if they ignore the explicitly named `directory`."""
    repository_root = next(
        (ancestor for ancestor in (directory, *directory.parents) if (ancestor / ".git").exists()), directory
    )
    rules = [
        rule
        for ancestor in reversed(directory.parents)
        if ancestor.is_relative_to(repository_root)
        for rule in _read_ignore_rules(ancestor)
    ]
    return [] if _is_ignored_by(directory, rules) else rules


def is_ignored(path: Path) -> bool:
    """Return whether the ignore files in the parent directory of `path` match it."""
    return _is_ignored_by(path, _read_ignore_rules(path.parent))


def _is_ignored_by(path: Path, rules: _IgnoreRules) -> bool:
    slash = "/" * path.is_dir()
    matches = (
        spec.check_file(path.relative_to(directory).as_posix() + slash).include for directory, spec in reversed(rules)
    )
    return next((match for match in matches if match is not None), False)


def _walk_directory(directory: Path, rules: _IgnoreRules, is_excluded: Callable[[Path], bool]) -> _ScreenedPaths:
    try:
        entries = sorted(directory.iterdir(), key=lambda path: path.name)
        rules = rules + _read_ignore_rules(directory)
    except OSError as error:
        yield directory, f"cannot be read ({error.strerror})"
        return
    for path in entries:
        if path.name == ".git" or is_excluded(path):
            continue
        if _is_ignored_by(path, rules):
            yield path, IGNORED
        elif path.is_symlink():
            yield path, SYMLINK
        elif not path.is_dir():
            yield path, _get_file_skip_reason(path, is_explicit=False)
        elif reason := get_directory_skip_reason(path):
            yield path, reason
        else:
            yield from _walk_directory(path, rules, is_excluded)


def _get_file_skip_reason(path: Path, is_explicit: bool) -> str | None:
    if reason := get_name_skip_reason(path.name, is_explicit):
        return reason
    if path.is_symlink() and get_name_skip_reason(Path(os.path.realpath(path)).name, is_explicit) == SECRET:
        return SECRET
    if not path.is_file():
        return SPECIAL_FILE
    try:
        return get_content_skip_reason(path.name, read_bytes(path, path.name), is_explicit)
    except BenchError as error:
        return format_skip_reason(error, path.name)


def format_skip_reason(error: BenchError, name: str) -> str:
    """Return the message of `error` without the leading file `name` and the final period."""
    return str(error).removeprefix(f"{name}: ").rstrip(".")


def _expand_latex_inputs(main_file: Path) -> list[Path]:
    """Return `main_file` and, if it is LaTeX, the files under its directory that it includes, recursively."""
    files = [main_file]
    for path in files:
        if path.suffix.lower() == ".tex" and not _get_file_skip_reason(path, is_explicit=True):
            for name in _TEX_INPUT.findall(read_text(path)):
                included_file = (main_file.parent / f"{name.strip().removesuffix('.tex')}.tex").resolve()
                if (
                    included_file not in files
                    and included_file.is_relative_to(main_file.parent)
                    and included_file.is_file()
                ):
                    files.append(included_file)
    return files


def format_skipped_paths(skipped: Iterable[SkippedPath]) -> list[str]:
    """Return one message line for each distinct skip reason."""
    names_by_reason = defaultdict(list)
    for skipped_path in skipped:
        names_by_reason[skipped_path.reason].append(skipped_path.name)
    return [f"Skipped {format_names(names)}: {reason}." for reason, names in names_by_reason.items()]
