"""Scratch repositories that hold one change as two commits, with no other history, no remote and no shared objects."""

import os
import posixpath
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from flawbench.core.errors import BenchError
from flawbench.core.records import PullRequest
from flawbench.repository import git

MAX_CHECKOUT_FILES = 200_000
_FILE_MODE, _LINK_MODE = "100644", "120000"
# A real author or date would tell a synthetic change from a real one.
_COMMITTER = b"committer Developer <developer@example.invalid> 1700000000 +0000\n"

type Tree = dict[str, tuple[str, bytes]]  # from a path to its git mode and content


def resolve_repository(root: Path, pull_request: PullRequest) -> Path | None:
    """Return the repository that has the commits of `pull_request`, or None if it names none.

    Raise BenchError, which says what to clone or fetch, if it is missing.
    """
    if not (pull_request.repository and pull_request.base and pull_request.commit):
        return None
    directory = root / pull_request.repository
    if not directory.is_dir() or git.find_repository_root(directory) != directory.resolve():
        raise BenchError(
            f"A checkout needs the repository at {directory}, which is missing. "
            f"Run `git clone {pull_request.remote or 'URL'} {directory}`."
        )
    for commit in {pull_request.base, pull_request.commit}:
        git.resolve_commit(directory, commit)
    return directory


def read_tree(directory: Path, commit: str, is_excluded: Callable[[str], bool]) -> Tree:
    """Return the files of `commit`, without submodules, links that leave the tree, and blobs that the clone lacks."""
    entries = [entry for entry in git.list_tree(directory, commit) if not is_excluded(entry.path)]
    if len(entries) > MAX_CHECKOUT_FILES:
        raise BenchError(
            f"{directory} has {len(entries):,} files, over the limit of {MAX_CHECKOUT_FILES:,} for a checkout."
        )
    blobs = git.read_blobs(directory, (entry.blob for entry in entries))
    return {
        entry.path: (entry.mode, blobs[entry.blob])
        for entry in entries
        if entry.blob in blobs and not (entry.mode == _LINK_MODE and _is_escaping(entry.path, blobs[entry.blob]))
    }


def _is_escaping(link_path: str, target: bytes) -> bool:
    return posixpath.normpath(posixpath.join(posixpath.dirname(link_path), os.fsdecode(target))).startswith(("/", ".."))


def overlay_texts(tree: Tree, texts: Mapping[str, str | None]) -> Tree:
    """Return `tree` with each path of `texts` set to that text, or removed for None. File modes are kept."""
    result = {path: entry for path, entry in tree.items() if path not in texts}
    for path, text in texts.items():
        if text is not None:
            mode = tree[path][0] if path in tree and tree[path][0] != _LINK_MODE else _FILE_MODE
            result[path] = mode, text.encode(errors="replace")
    return result


def create_checkout(directory: Path, base_tree: Tree, head_tree: Tree, title: str) -> str:
    """Commit `base_tree` as `main` and `head_tree` as `change` in `directory`. Return the hash of the base commit."""
    # The user's configuration could add hooks, filters or templates, and GIT_DIR would redirect the writes.
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    env |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    directory.mkdir(parents=True, exist_ok=True)
    git.run_git(directory, "init", "--quiet", "--template=", "--initial-branch=change", env=env)
    stream = b"".join(
        [*_iter_commit("main", "Base", {}, base_tree), *_iter_commit("change", title or "Change", base_tree, head_tree)]
    )
    git.run_git(directory, "-c", "pack.compression=0", "fast-import", "--quiet", stdin=stream, env=env)
    git.run_git(directory, "read-tree", "--reset", "-u", "HEAD", env=env)
    return git.run_git(directory, "rev-parse", "main", env=env).decode().strip()


def switch_copy_to_commit(directory: Path, copy_directory: Path, commit: str) -> None:
    """Replace the tracked files in `copy_directory`, a copy of `directory`, with those of `commit`.

    Untracked files, such as installed dependencies, stay. The repository of `directory` is only read.
    """
    repository_root = git.get_repository_root(directory).resolve()
    prefix = "/".join(directory.relative_to(repository_root).parts)
    options = [f"--work-tree={copy_directory}", "-c", f"core.hooksPath={os.devnull}"]
    for name in ("core.fsmonitor", "core.splitIndex", "core.sparseCheckout", "submodule.recurse"):
        options += ["-c", f"{name}=false"]
    with TemporaryDirectory() as index_directory:
        env = os.environ | {"GIT_INDEX_FILE": str(Path(index_directory, "index"))}
        git.run_git(repository_root, *options, "read-tree", f"HEAD:{prefix}", env=env)
        git.run_git(repository_root, *options, "read-tree", "--reset", "-u", f"{commit}:{prefix}", env=env)


def _iter_commit(branch: str, message: str, old_tree: Tree, tree: Tree) -> Iterator[bytes]:
    """Yield the `git fast-import` commands for one commit."""
    yield b"commit refs/heads/%b\n%b%b" % (branch.encode(), _COMMITTER, _format_data(message.encode(errors="replace")))
    if branch != "main":
        yield b"from refs/heads/main\n"
    yield from (b"D %b\n" % _quote_path(path) for path in old_tree.keys() - tree.keys())
    for path, (mode, content) in tree.items():
        if old_tree.get(path) != (mode, content):
            yield b"M %b inline %b\n%b" % (mode.encode(), _quote_path(path), _format_data(content))


def _format_data(data: bytes) -> bytes:
    return b"data %d\n%b\n" % (len(data), data)


def _quote_path(path: str) -> bytes:
    return b'"%b"' % b"".join(b"\\%03o" % byte for byte in os.fsencode(path))
