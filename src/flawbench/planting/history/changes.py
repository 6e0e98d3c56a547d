"""Reads a commit as the documents of a diff item, and stages such documents as sources with a key."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

from flawbench.core.errors import BenchError
from flawbench.core.files import decode_file, sanitize_filename
from flawbench.core.languages import is_prose
from flawbench.core.records import ChangedFile, Document, FileChange, KeyFile, PullRequest
from flawbench.dataset.build import SOURCES_DIRECTORY
from flawbench.dataset.keys import KEYS_DIRECTORY
from flawbench.dataset.pull_requests import (
    CHANGES_DIRECTORY,
    MAX_CHANGED_FILES,
    MAX_CHANGED_LINES,
    sort_changed_documents,
)
from flawbench.dataset.settings import Settings
from flawbench.documents import is_plain_text
from flawbench.documents.discovery import get_directory, resolve_path_pattern
from flawbench.documents.screening import (
    SECRET,
    contains_secret,
    get_content_skip_reason,
    get_directory_skip_reason,
    get_name_skip_reason,
    is_test_file,
)
from flawbench.planting.bench_files import is_bench_file
from flawbench.planting.manifest import Manifest
from flawbench.planting.originals import to_portable_path
from flawbench.repository import git
from flawbench.repository.history import Commit, CommitFile
from flawbench.storage.scope import matches_globs

_MAX_FILE_BYTES = 400_000
_NON_PRODUCT_DIRECTORY = re.compile(r"(?:^|/)_?(?:docs?|examples?|samples?|bench(?:marks?)?|\w+[-_]tests?)/")


class UnusableChangeError(Exception):
    """A commit cannot become an item. The message completes "because …"."""


class Repository:
    """A git repository, restricted to the paths that `[[sources]]` lists in it."""

    def __init__(self, directory: Path, bench_root: Path, patterns: Sequence[tuple[Path, str]] = ()) -> None:
        self.directory, self._bench_root, self._patterns = directory, bench_root.resolve(), patterns
        self._remote = git.get_remote_url(directory)
        self._is_shown_by_path: dict[str, bool] = {}
        self._is_product_by_path: dict[str, bool] = {}

    def is_shown(self, path: str) -> bool:
        """Return whether a diff item includes the file at `path`."""
        if path not in self._is_shown_by_path:
            absolute_path, relative_path = self.directory / path, PurePosixPath(path)
            self._is_shown_by_path[path] = (
                path == sanitize_filename(path)
                and is_plain_text(path)
                and not get_name_skip_reason(relative_path.name, is_explicit=False)
                and not any(get_directory_skip_reason(self.directory / parent) for parent in relative_path.parents[:-1])
                and not is_bench_file(absolute_path, self._bench_root)
                and not absolute_path.is_relative_to(self._bench_root / SOURCES_DIRECTORY)
            )
        return self._is_shown_by_path[path]

    def is_product_code(self, path: str) -> bool:
        """Return whether `path` may hold a flaw: listed code that is not a test, an example or documentation."""
        if path not in self._is_product_by_path:
            absolute_path = self.directory / path
            self._is_product_by_path[path] = self.is_shown(path) and any(
                absolute_path.is_relative_to(start)
                and not (is_prose(path) or is_test_file(path))
                and not _NON_PRODUCT_DIRECTORY.search(relative_path := absolute_path.relative_to(start).as_posix())
                and matches_globs([glob] if glob else [], relative_path)
                for start, glob in self._patterns or [(self.directory, "")]
            )
        return self._is_product_by_path[path]

    def list_product_files(self, commit: Commit) -> list[CommitFile]:
        return [file for file in commit.files if file.changed_line_count and self.is_product_code(file.path)]

    def count_shown_lines(self, commit: Commit) -> int:
        return sum(file.changed_line_count for file in commit.files if self.is_shown(file.path))

    def check_reviewable(self, commit: Commit) -> None:
        """Raise UnusableChangeError unless one diff item can show all of `commit`. Reads no file."""
        files = [file for file in commit.files if self.is_shown(file.path)]
        if len(files) > MAX_CHANGED_FILES or self.count_shown_lines(commit) > MAX_CHANGED_LINES:
            raise UnusableChangeError("is too large to review")
        if any(not file.new_blob and self.is_product_code(file.path) for file in files):
            raise UnusableChangeError("moves or deletes a file")

    def describe_commit(self, commit: Commit) -> PullRequest:
        title = commit.short_title
        return PullRequest(
            title="" if contains_secret(title.encode()) else title,
            repository=to_portable_path(self.directory, self._bench_root),
            remote=self._remote,
            base=commit.parents[0],
            commit=commit.hash,
        )

    def read_texts(self, files: Iterable[CommitFile]) -> dict[str | None, str]:
        """Map the blobs of `files` to their text, and None to "". Unreadable and oversized blobs are omitted."""
        names = (blob for file in files for blob in (file.old_blob, file.new_blob) if blob)
        texts: dict[str | None, str] = {None: ""}
        for name, data in git.read_blobs(self.directory, names).items():
            with suppress(BenchError):
                if len(data) <= _MAX_FILE_BYTES:
                    text = data.decode() if data.isascii() else decode_file(data, name).raw
                    # Git does not count a lone carriage return as a line ending, so blame would disagree.
                    if "\r" not in (text := text.replace("\r\n", "\n")) and "\0" not in text:
                        texts[name] = text
        return texts

    def read_documents(self, commit: Commit) -> list[Document]:
        """Return the files of `commit` that a diff item shows. Raise UnusableChangeError if one must not be sent."""
        files = [file for file in commit.files if file.new_blob and self.is_shown(file.path)]
        texts, pull_request, documents = self.read_texts(files), self.describe_commit(commit), []
        for file in files:
            if file.old_blob not in texts or file.new_blob not in texts:
                raise UnusableChangeError("changes a file that cannot be read")
            old_text, text = texts[file.old_blob], texts[file.new_blob]
            reasons = {get_content_skip_reason(file.path, side.encode(), False) for side in (old_text, text)}
            if SECRET in reasons and self.is_product_code(file.path):
                raise UnusableChangeError(f"changes a file that {SECRET}")
            if reasons == {None} and text.strip() and (old_text, file.old_path) != (text, file.path):
                change = FileChange(pull_request, *((file.old_path, old_text) if old_text.strip() else (None, "")))
                documents.append(Document(file.path, text, change=change))
        return sort_changed_documents(documents)


def find_repositories(root: Path, settings: Settings, directory: Path | None = None) -> list[Repository]:
    """Return the repository at `directory`, or else those of `[[sources]]`, or else that of the bench."""
    patterns_by_repository: dict[Path, list[tuple[Path, str]]] = {}
    for source_settings in settings.sources:
        with suppress(BenchError):
            start, glob = resolve_path_pattern(source_settings.path, root.resolve())
            is_own_code = not source_settings.control and start != root.resolve() / SOURCES_DIRECTORY
            if is_own_code and (repository_root := git.find_repository_root(get_directory(start))):
                patterns_by_repository.setdefault(repository_root, []).append((start, glob))
    if directory:
        repository_root = git.get_repository_root(directory).resolve()
        return [Repository(repository_root, root, patterns_by_repository.get(repository_root, ()))]
    if not patterns_by_repository and (repository_root := git.find_repository_root(root)):
        return [Repository(repository_root, root)]
    if not patterns_by_repository:
        raise BenchError(
            "Neither the bench nor its sources are in a git repository. Clone it to the path under [[sources]], "
            "or specify it with `--repo DIR`."
        )
    return [Repository(path, root, patterns) for path, patterns in patterns_by_repository.items()]


def create_change_key(name: str, documents: Sequence[Document], source_name: str) -> tuple[KeyFile, dict[str, str]]:
    """Return a key without flaws for `documents`, and the text of each file that it refers to.

    `source_name` is the repository path of the file that edits apply to by default.
    """
    texts: dict[str, str] = {}
    files, pull_request = [], None
    for document in documents:
        change = document.change
        assert change
        before, after = (f"{CHANGES_DIRECTORY}/{name}/{side}/{document.name}" for side in ("before", "after"))
        texts |= {after: document.text} | ({before: change.old_text} if change.old_path else {})
        old_path = change.old_path if change.old_path != document.name else None
        files.append(ChangedFile(path=document.name, old_path=old_path, before=change.old_path and before, after=after))
        pull_request = change.pull_request
    source = next(file.after for file in files if file.path == source_name)
    key_path = f"{KEYS_DIRECTORY}/changes/{name}.toml"
    return KeyFile(path=key_path, source=source, pull_request=pull_request, changed_files=tuple(files)), texts


def stage_change(manifest: Manifest, key: KeyFile, texts: dict[str, str], comment: str) -> None:
    """Stage `key` and `texts`. Raise UnusableChangeError if they would not build, or would overwrite other content."""
    if manifest.has_file(key.path) or any(
        manifest.has_file(path) and manifest.read_file(path).text != text for path, text in texts.items()
    ):
        raise UnusableChangeError(f"would overwrite {key.path} or its sources")
    if manifest.validate_key(key, texts):
        raise UnusableChangeError("cannot be expressed as edits")
    for path, text in texts.items():
        manifest.stage_file(path, text)
    manifest.stage_change_key(key, comment)
