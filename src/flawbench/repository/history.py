"""A repository's commits, with merged pull requests as single changes, and line attribution."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from flawbench.core.errors import BenchError
from flawbench.core.records import Record
from flawbench.repository.git import find_repository_root, run_git, split_fields

MAX_COMMITS = 10_000  # the most recent ones are read
_RECENT_COMMITS = 500
_MAX_PULL_REQUEST_COMMITS = 20
# Blame walks every commit back to a line's origin. Bounding that walk keeps mining linear in the length of the history.
_MAX_BLAME_DEPTH = 2_000
_MAX_TITLE_LENGTH = 200
_REGULAR_FILE_MODE = "100"
_MERGE_SUBJECT = re.compile(r"Merged? (?:pull request|branch|remote|tag|commit|in|\S+ into)\b")
_FORGE_MERGE = re.compile(r"\AMerge pull request |\AMerged in |^See merge request ", re.MULTILINE)


class CommitFile(Record, frozen=True):
    path: str
    old_path: str | None  # None for a new file
    old_blob: str | None  # None on a side where it is absent, a link or a submodule
    new_blob: str | None
    changed_line_count: int = 0  # 0 for a binary file


class Commit(Record, frozen=True):
    """`files` are the differences from the first parent."""

    hash: str
    parents: tuple[str, ...]
    message: str
    files: tuple[CommitFile, ...]

    @property
    def title(self) -> str:
        """The subject or, for a merge that a forge wrote, the title of the pull request."""
        lines = [line.strip() for line in self.message.splitlines() if line.strip()] or [""]
        return lines[1] if len(lines) > 1 and _FORGE_MERGE.search(self.message) else lines[0]

    @property
    def short_title(self) -> str:
        """The title as a reviewer of the open pull request saw it, without the number that a squash merge appends."""
        return re.sub(r" *\(#\d+\)", "", self.title)[:_MAX_TITLE_LENGTH]


def read_commits(directory: Path, *revisions: str) -> list[Commit]:
    """Return the commits that `git log` lists for `revisions`, which must not be user-supplied text. Newest first."""
    output = run_git(
        directory,
        *("log", "-z", "--raw", "--numstat", "--no-abbrev", "-M", "--diff-merges=first-parent", "--topo-order"),
        *("--no-show-signature", "--no-notes", "--no-color", "--no-ext-diff", "--no-textconv", "--no-relative"),
        *("--encoding=UTF-8", "--format=%x01%H %P%n%B", f"--max-count={MAX_COMMITS}", *revisions, "--"),
    )
    records: list[tuple[str, dict[str, CommitFile]]] = []
    fields = split_fields(output)
    for field in fields:
        if field.startswith("\x01"):
            records.append((field[1:].encode(errors="replace").decode(), {}))
        elif field.lstrip("\n").startswith(":"):
            file = _parse_raw_entry(field.lstrip("\n:"), fields)
            records[-1][1][file.path] = file
        elif "\t" in field:
            added, removed, path = field.split("\t", 2)
            if not path:  # a rename is followed by both paths
                _, path = next(fields), next(fields)
            line_count = int(added) + int(removed) if added.isdecimal() else 0
            records[-1][1][path] = records[-1][1][path].__replace__(changed_line_count=line_count)
    commits = []
    for header, files in records:
        hashes, _, message = header.partition("\n")
        commit_hash, *parents = hashes.split()
        commits.append(Commit(commit_hash, tuple(parents), message.strip(), tuple(files.values())))
    return commits


def count_recent_changes(directory: Path) -> Counter[Path]:
    """Return how many of the latest commits changed each file of the repository at `directory`, if there is one."""
    if repository_root := find_repository_root(directory):
        with suppress(BenchError):  # a repository without commits
            arguments = ("log", "-z", "--name-only", "--no-renames", "--no-merges", "--no-show-signature", "--format=")
            output = run_git(repository_root, *arguments, f"--max-count={_RECENT_COMMITS}", "--")
            return Counter({repository_root / path: count for path, count in Counter(split_fields(output)).items()})
    return Counter()


def read_commit(directory: Path, commit_hash: str) -> Commit:
    return read_commits(directory, "--max-count=1", commit_hash)[0]


def _parse_raw_entry(entry: str, fields: Iterator[str]) -> CommitFile:
    old_mode, new_mode, old_blob, new_blob, status = entry.split()
    old_path = next(fields)
    return CommitFile(
        path=next(fields) if status[0] in "RC" else old_path,
        old_path=None if status == "A" else old_path,
        old_blob=old_blob if old_mode.startswith(_REGULAR_FILE_MODE) else None,
        new_blob=new_blob if new_mode.startswith(_REGULAR_FILE_MODE) else None,
    )


class History:
    """The changes that lead to `head`, oldest first. A change is a merged pull request, or a commit outside any."""

    def __init__(self, directory: Path, head: str, excluded_ancestor: str | None = None) -> None:
        self.directory = directory
        revisions = [head, f"^{excluded_ancestor}"] if excluded_ancestor else [head]
        self._commits = {commit.hash: commit for commit in read_commits(directory, *revisions)}
        self._ordered: list[Commit] = []  # parents first; the commits of a branch immediately precede its merge
        self._changes_by_hash: dict[str, Commit] = {}
        self._visit_commits(head)
        self.indices = {commit.hash: index for index, commit in enumerate(self._ordered)}
        self.changes = [
            commit for commit in self._ordered if self._changes_by_hash.get(commit.hash) is commit and commit.parents
        ]

    def _visit_commits(self, head: str) -> None:
        """Traverse the graph depth-first, first parents first, so that each merge is preceded by what it brings in."""
        branch_starts: dict[str, int] = {}
        visited: set[str] = set()
        stack = [(head, "enter")]
        while stack:
            commit_hash, step = stack.pop()
            if step == "branch":
                branch_starts[commit_hash] = len(self._ordered)
            elif step == "leave":
                self._add_commit(self._commits[commit_hash], self._ordered[branch_starts.pop(commit_hash) :])
            elif commit_hash in self._commits and commit_hash not in visited:
                visited.add(commit_hash)
                parent_steps = [(parent, "enter") for parent in self._commits[commit_hash].parents]
                stack += [(commit_hash, "leave"), *parent_steps[1:], (commit_hash, "branch"), *parent_steps[:1]]

    def _add_commit(self, commit: Commit, branch: Sequence[Commit]) -> None:
        self._ordered.append(commit)
        is_pull_request = (
            len(branch) <= _MAX_PULL_REQUEST_COMMITS
            and not _MERGE_SUBJECT.match(commit.title)
            and not any(len(member.parents) > 1 and member.hash in self._changes_by_hash for member in branch)
        )
        if len(commit.parents) < 2 or is_pull_request:
            if branch:
                message = "\n\n".join([commit.title, *(member.message for member in branch)])
                commit = commit.__replace__(message=message)
                self._ordered[-1] = commit
            self._changes_by_hash |= {member.hash: commit for member in (*branch, commit)}

    def blame_lines(self, commit_hash: str, path: str, line_indices: Iterable[int]) -> list[Commit | None]:
        """Return the change that last edited each line of `path` at `commit_hash`, ignoring whitespace.

        An entry is None if that is a root commit, a merge resolution, or over `_MAX_BLAME_DEPTH` commits back.
        """
        boundary_index = self.indices.get(commit_hash, 0) - _MAX_BLAME_DEPTH
        output = run_git(
            self.directory,
            *("blame", "--incremental", "-w", "--no-textconv", "--ignore-revs-file="),
            *(f"-L{index + 1},+1" for index in line_indices),
            *([f"^{self._ordered[boundary_index].hash}"] if boundary_index >= 0 else []),
            *(commit_hash, "--", path),
        )
        blamed_hashes: list[str] = []
        boundary_hashes: set[str] = set()
        for line in output.decode(errors="replace").split("\n"):
            if match := re.fullmatch(r"([0-9a-f]{40,64}) \d+ \d+ (\d+)", line):
                blamed_hashes += [match[1]] * int(match[2])
            elif line == "boundary":
                boundary_hashes.add(blamed_hashes[-1])
        return [None if blamed in boundary_hashes else self._changes_by_hash.get(blamed) for blamed in blamed_hashes]
