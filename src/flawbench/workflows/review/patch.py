"""Select and read the changed files for `review --diff`, and divide a long patch into parts."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

from msgspec.structs import replace

from flawbench.core.errors import BenchError
from flawbench.core.files import read_bytes, replace_surrogates
from flawbench.core.languages import detect_language
from flawbench.core.progress import ProgressReporter
from flawbench.core.records import Record
from flawbench.dataset.edits import get_line_number
from flawbench.dataset.pull_requests import MAX_CHANGED_LINES
from flawbench.documents import SkippedPath, extract_text
from flawbench.documents.discovery import format_skip_reason, get_base_directory, get_directory, resolve_path_pattern
from flawbench.documents.screening import (
    GENERATED,
    HIDDEN,
    SECRET,
    VENDORED,
    get_content_skip_reason,
    get_directory_skip_reason,
    get_name_skip_reason,
    is_generated_code,
)
from flawbench.planting.bench_files import is_bench_file
from flawbench.repository import git
from flawbench.repository.patches import Patch, read_patch
from flawbench.scoring.changes import Changes
from flawbench.storage.scope import matches_globs
from flawbench.workflows.review.inputs import InputFile, ReviewInputs, read_input_file
from flawbench.workflows.review.result import PatchSegment

MAX_PART_LINES = MAX_CHANGED_LINES

_VENDORED_REASON = "the file is in a vendored directory. Pass its path to review it, or list it in `[review] exclude`"
_ABSENT_REASON = "the file is outside this sparse checkout. Check it out, or list it in `[review] exclude`"
_GIT_SETTINGS_FILES = (".gitignore", ".gitattributes", ".gitkeep")
_EMPTIED_REASON = "the file was emptied, so there is no text to send. Have a human check the change, or delete the file"
# Boilerplate when sampling, but a change to one of these changes the program.
_BUILD_FILE_PATTERN = re.compile(r"(requirements.*|cmakelists|robots)\.txt", re.IGNORECASE)
_LOCK_FILE_PATTERN = re.compile(r".*[.-]lock(\.json|\.yaml)?|go\.sum")


class PatchInputs(Record, frozen=True):
    patch: Patch
    inputs: ReviewInputs
    unselected_files: list[InputFile]  # changed too, but outside the path arguments


def read_patch_inputs(
    revision: str,
    paths: Sequence[str | Path],
    root: Path,
    max_tokens: int,
    include_untracked: bool,
    reporter: ProgressReporter,
    excluded_globs: Sequence[str] = (),
) -> PatchInputs:
    """Read the files that changed since the merge base of `revision`. Non-empty `paths` select among them."""
    root = root.resolve()
    path_filters = [resolve_path_pattern(argument, get_base_directory(argument, root)) for argument in paths]
    repository_root = _find_repository_root([start for start, _ in path_filters], root, reporter)
    patch = read_patch(repository_root, revision)
    inputs = ReviewInputs(files=[])
    unselected_files: list[InputFile] = []
    with reporter.track_progress("Reading", len(patch.changed_paths)) as advance:
        for git_path, base_path in sorted(patch.changed_paths.items()):
            advance("")
            path, name = repository_root / git_path, replace_surrogates(git_path)
            if is_bench_file(path, root):
                continue
            start = max((start for start, glob in path_filters if _matches_filter(path, start, glob)), default=None)
            is_selected = start is not None or not path_filters
            is_tracked, is_explicit = git_path not in patch.untracked_paths, start == path
            try:
                if root in path.parents and (start or repository_root) in root.parents:
                    skip_reason: str | None = "in the bench directory; pass its path to review it"
                elif not (is_tracked or include_untracked or is_explicit):
                    skip_reason = "untracked; `git add` it, or pass --untracked"
                elif excluded_globs and not is_explicit and matches_globs(excluded_globs, git_path):
                    skip_reason = "listed in `[review] exclude`"
                elif not path.exists() and git.is_outside_sparse_checkout(repository_root, git_path):
                    raise BenchError(_ABSENT_REASON)
                else:
                    skip_reason = _screen_path(path, start or repository_root, is_tracked)
                base_data = (
                    git.read_file_at_commit(repository_root, patch.base, base_path)
                    if base_path and not skip_reason
                    else b""
                )
                skip_reason = skip_reason or _screen_content(path, name, base_data, is_explicit)
                if not skip_reason:
                    file = replace(
                        read_input_file(path, name, max_tokens, split_chapters=False),
                        base_text=_decode_base_text(base_data, base_path or ""),
                        base_path=base_path and replace_surrogates(base_path),
                    )
                    (inputs.files if is_selected else unselected_files).append(file)
                elif is_selected:
                    inputs.skipped.append(SkippedPath(name, skip_reason))
            except BenchError as error:
                if is_selected:
                    inputs.rejected.append(SkippedPath(name, format_skip_reason(error, name)))
    return PatchInputs(patch, inputs, unselected_files)


def _find_repository_root(start_paths: Sequence[Path], root: Path, reporter: ProgressReporter) -> Path:
    """Return the repository of `start_paths`, else that of the bench at `root`, else that of the working directory."""
    if start_paths:
        repository_root = git.get_repository_root(get_directory(start_paths[0])).resolve()
        if outside_path := next((path for path in start_paths if not path.is_relative_to(repository_root)), None):
            raise BenchError(
                f"{outside_path} is not in the repository {repository_root}. Review one repository at a time."
            )
        return repository_root
    bench_repository, current_repository = git.find_repository_root(root), git.find_repository_root(Path.cwd())
    if bench_repository and current_repository and bench_repository != current_repository:
        reporter.log_message(
            f"Reviewing {bench_repository}, which contains the bench. To review the current repository, pass `.`"
        )
    return bench_repository or current_repository or git.get_repository_root(Path.cwd())


def _matches_filter(path: Path, start: Path, glob: str) -> bool:
    return path.is_relative_to(start) and (not glob or matches_globs([glob], path.relative_to(start).as_posix()))


def _screen_path(path: Path, start: Path, is_tracked: bool) -> str | None:
    """Return the reason to skip `path`, if any. Raise BenchError if it needs a review but must not be sent.

    `start` is the file or directory that the user passed, which is assumed to be their own work.
    """
    is_explicit = path == start
    if path.is_symlink() or path.is_dir():
        return "a link or a submodule"
    if not path.exists():
        return "deleted"
    for parent in path.relative_to(start).parents[:-1]:
        reason = get_directory_skip_reason(start / parent)
        # A change must not avoid review through the name of a directory, such as `.github` or `dist`.
        if is_tracked and reason == VENDORED:
            raise BenchError(_VENDORED_REASON)
        if reason and not (is_tracked and reason in (HIDDEN, GENERATED)):
            return reason
    if reason := get_name_skip_reason(path.name, is_explicit=True):
        raise BenchError(reason)
    if not is_explicit and _LOCK_FILE_PATTERN.fullmatch(path.name):
        return GENERATED
    # A text file of an unknown type is not skipped: it is blocked later, so that it does not appear reviewed.
    name = path.name.lstrip(".") if is_tracked and path.name not in _GIT_SETTINGS_FILES else path.name
    if detect_language(name) or name.startswith("."):
        reason = get_name_skip_reason(name, is_explicit or bool(_BUILD_FILE_PATTERN.fullmatch(name)))
    elif not is_explicit:
        with path.open("rb") as file:
            reason = "binary" if b"\0" in file.read(8000) else None
    return reason


def _screen_content(path: Path, name: str, base_data: bytes, is_explicit: bool) -> str | None:
    """Like `_screen_path`, for the content. A change cannot avoid review by adding a generated-file marker."""
    data = read_bytes(path, name)
    if (reason := get_content_skip_reason(path.name, data, is_explicit)) == SECRET:
        raise BenchError(SECRET)
    if not data.strip():
        if base_data.strip():
            raise BenchError(_EMPTIED_REASON)
        return "empty"
    if reason == GENERATED and not (
        is_generated_code(base_data) if base_data else is_generated_code(data, strict=True)
    ):
        return None
    return reason


def _decode_base_text(data: bytes, path: str) -> str:
    """Decode `data`, or return "" if it is unreadable, which puts the whole current file in scope."""
    with suppress(BenchError):
        return extract_text(data, PurePosixPath(path).name)
    return ""


def split_patch(files: Sequence[InputFile], diffs_by_path: Mapping[str, Changes]) -> list[PatchSegment]:
    """Divide the changed lines into parts of at most `MAX_PART_LINES` lines, at hunk boundaries where possible."""
    segments: list[PatchSegment] = []
    part, remaining_lines = 1, MAX_PART_LINES
    for file in files:
        for hunk in diffs_by_path[file.path].hunks:
            first_line = get_line_number(file.text, hunk.span.start)
            last_line = first_line + max(hunk.added_line_count - 1, 0)
            for line in range(first_line, last_line + 1, MAX_PART_LINES):
                end_line = min(line + MAX_PART_LINES - 1, last_line)
                line_count = (
                    end_line - line + bool(hunk.added_line_count) + hunk.removed_line_count * (line == first_line)
                )
                if line_count > remaining_lines and segments:
                    part, remaining_lines = part + 1, MAX_PART_LINES
                remaining_lines -= line_count
                extends_previous = segments and (segments[-1].part, segments[-1].path) == (part, file.path)
                start_line = segments.pop().line if extends_previous else line
                segments.append(PatchSegment(part, file.path, start_line, end_line))
    return segments
