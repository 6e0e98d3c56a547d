"""The difference between a git working tree and the commit at which its branch diverged."""

import os
from pathlib import Path

from flawbench.core.errors import BenchError
from flawbench.core.records import Record
from flawbench.repository import git
from flawbench.repository.history import read_commit

# CI systems check out a detached HEAD, and give the branch name in one of these environment variables.
CI_BRANCH_VARIABLES = (
    "GITHUB_HEAD_REF", "GITHUB_REF_NAME", "CI_MERGE_REQUEST_SOURCE_BRANCH_NAME", "CI_COMMIT_REF_NAME",
    "BITBUCKET_BRANCH", "BUILDKITE_BRANCH", "CIRCLE_BRANCH", "SYSTEM_PULLREQUEST_SOURCEBRANCH",
    "CHANGE_BRANCH", "BRANCH_NAME",
)  # fmt: skip


class Patch(Record, frozen=True, kw_only=True):
    """Paths are relative to `repository_root`, as git lists them."""

    repository_root: Path
    base: str  # the merge base
    head: str
    branch: str | None
    changed_paths: dict[str, str | None]  # from the current path to the path at `base`; None for a new file
    untracked_paths: set[str]  # also in `changed_paths`


def read_patch(repository_root: Path, revision: str) -> Patch:
    """Return the committed and uncommitted changes since the merge base of `revision` and HEAD."""
    head = git.resolve_commit(repository_root, "HEAD")
    if not (base := git.find_merge_base(repository_root, git.resolve_commit(repository_root, revision), head)):
        raise BenchError(
            f"{repository_root}: `{revision}` and HEAD have no merge base. If this clone is shallow, "
            "run `git fetch --unshallow`; on GitHub Actions, check out with `fetch-depth: 0`."
        )
    untracked_paths = git.list_untracked_files(repository_root)
    return Patch(
        repository_root=repository_root,
        base=base,
        head=head,
        branch=git.get_current_branch(repository_root)
        or next(filter(None, map(os.environ.get, CI_BRANCH_VARIABLES)), None),
        changed_paths=git.list_changes_since(repository_root, base) | dict.fromkeys(untracked_paths),
        untracked_paths=untracked_paths,
    )


def read_title(patch: Patch) -> str:
    """Return the subject of the first commit of `patch`, which forges propose as the title, or else its branch."""
    commits = git.run_git(
        patch.repository_root, "rev-list", "--no-merges", "--topo-order", patch.head, f"^{patch.base}"
    ).split()
    return read_commit(patch.repository_root, commits[-1].decode()).short_title if commits else patch.branch or ""
