"""Read-only git commands. Only this package runs git, and always through `run_git`."""

import os
import re
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from flawbench.core.errors import BenchError
from flawbench.core.records import Record

TIMEOUT_SECONDS = 120


def run_git(directory: Path, *arguments: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> bytes:
    """Run git in `directory` and return its stdout. Raise BenchError with git's error message on failure."""
    command = ["git", "-C", str(directory), "--no-optional-locks", "--literal-pathspecs", *arguments]
    try:
        result = subprocess.run(command, capture_output=True, input=stdin, env=env, timeout=TIMEOUT_SECONDS)
    except OSError as error:
        raise BenchError(f"git cannot be run ({error.strerror}). Install it, or add it to PATH.") from error
    except subprocess.TimeoutExpired as error:
        raise BenchError(f"{directory}: `git {arguments[0]}` timed out after {TIMEOUT_SECONDS} s.") from error
    if result.returncode:
        reason = result.stderr.decode(errors="replace").strip().partition("\n")[0].removeprefix("fatal: ")
        raise BenchError(f"{directory}: `git {arguments[0]}` failed: {reason}")
    return result.stdout


def get_repository_root(directory: Path) -> Path:
    """Return the root of the work tree that contains `directory`. Raise BenchError if there is none."""
    return Path(os.fsdecode(run_git(directory, "rev-parse", "--show-toplevel").rstrip(b"\r\n")))


def find_repository_root(directory: Path) -> Path | None:
    """Return the resolved root of the work tree that contains `directory`, or None."""
    with suppress(BenchError):
        return get_repository_root(directory).resolve()
    return None


def resolve_commit(directory: Path, revision: str) -> str:
    """Return the full commit hash of `revision`.

    The other functions take hashes, because git could parse user-supplied text as an option.
    """
    get_repository_root(directory)  # outside a repository, report that instead of an unknown revision
    try:
        return (
            run_git(directory, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}").decode().strip()
        )
    except BenchError as error:
        raise BenchError(
            f"{directory}: there is no commit `{revision}`. Check the revision, or fetch it if this clone is shallow."
        ) from error


def get_commit_message(directory: Path, commit: str) -> str:
    output = run_git(directory, "log", "-1", "--no-show-signature", "--encoding=UTF-8", "--format=%B", commit, "--")
    return output.decode(errors="replace").strip()


def find_merge_base(repository_root: Path, first_commit: str, second_commit: str) -> str | None:
    """Return the best common ancestor of the two commits, or None."""
    with suppress(BenchError):
        return run_git(repository_root, "merge-base", "--end-of-options", first_commit, second_commit).decode().strip()
    return None


def is_shallow(directory: Path) -> bool:
    return run_git(directory, "rev-parse", "--is-shallow-repository").strip() == b"true"


def get_current_branch(repository_root: Path) -> str:
    """Return the name of the current branch, or "" if HEAD is detached."""
    return run_git(repository_root, "branch", "--show-current").decode(errors="replace").strip()


def list_changes_since(repository_root: Path, commit: str) -> dict[str, str | None]:
    """Map the path of each file that differs between `commit` and the work tree to its old path (None if added)."""
    return _parse_name_status(
        run_git(repository_root, "diff", "-z", "-M", "--name-status", "--no-ext-diff", commit, "--")
    )


def list_untracked_files(repository_root: Path) -> set[str]:
    return set(split_fields(run_git(repository_root, "ls-files", "-z", "--others", "--exclude-standard")))


def _parse_name_status(output: bytes) -> dict[str, str | None]:
    fields = split_fields(output)
    old_paths: dict[str, str | None] = {}
    for status in fields:
        path = next(fields)
        old_paths[next(fields) if status[0] in "RC" else path] = None if status == "A" else path
    return old_paths


def split_fields(output: bytes) -> Iterator[str]:
    return map(os.fsdecode, output.split(b"\0")[:-1])


def read_file_at_commit(directory: Path, commit: str, path: str) -> bytes:
    return run_git(directory, "cat-file", "blob", f"{commit}:{path}")


def read_blobs(directory: Path, names: Iterable[str]) -> dict[str, bytes]:
    """Return the content of each blob hash in `names`, with one process. A blob that the clone lacks is omitted."""
    output = run_git(directory, "cat-file", "--batch", stdin="".join(f"{name}\n" for name in set(names)).encode())
    blobs, offset = {}, 0
    while offset < len(output):
        header_end = output.index(b"\n", offset)
        name, _, *size = output[offset:header_end].decode().split()
        offset = header_end + 1
        if size:
            blobs[name] = output[offset : offset + int(size[0])]
            offset += int(size[0]) + 1
    return blobs


def get_remote_url(directory: Path) -> str | None:
    """Return the URL of `origin` without credentials, or None if there is none or it is a local path."""
    with suppress(BenchError):
        url = run_git(directory, "config", "--get", "remote.origin.url").decode(errors="replace").strip()
        if re.match(r"(?!file:)\w+://|[\w.-]+@[\w.-]+:", url):
            return re.sub(r"(?<=://)[^/]*@|[?#].*", "", url)
    return None


class TreeEntry(Record, frozen=True):
    mode: str
    blob: str
    path: str


def list_tree(directory: Path, commit: str) -> list[TreeEntry]:
    """Return the files and symbolic links of `commit`, without submodules."""
    lines = split_fields(run_git(directory, "ls-tree", "-r", "-z", "--full-tree", commit))
    entries = ((*header.split(), path) for header, path in (line.split("\t", 1) for line in lines))
    return [TreeEntry(mode, blob, path) for mode, kind, blob, path in entries if kind == "blob"]


def is_outside_sparse_checkout(directory: Path, path: str) -> bool:
    """Return whether the tracked file `path` is deliberately absent from the work tree, as opposed to deleted."""
    return run_git(directory, "ls-files", "-t", "--", path).startswith(b"S ")
