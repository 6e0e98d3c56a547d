"""A file that `review` was asked about is read, excluded by the user, or makes the exit code non-zero."""

import pytest

from support.review_repository import LEAK_LINE, get_paths


@pytest.mark.parametrize("path", [".github/scripts/deploy.py", ".hook.py", "dist/app.py", "requirements.txt"])
def test_tracked_code_is_reviewed_under_any_name(repo, path):
    repo.commit_files({path: f"{LEAK_LINE}\n"})
    assert get_paths(repo.review_diff(exit_code=1)) == [path]


@pytest.mark.parametrize("path", ["vendor/x.py", "sparse/x.py"])
def test_unread_change_blocks_unless_excluded(repo, path):
    repo.commit_files({path: "x = 1\n"})
    repo.run_git("sparse-checkout", "set", "--no-cone", "/*", "!/sparse/")
    assert get_paths(repo.review_diff(exit_code=1), "not_reviewed") == [path]
    repo.edit_file("bench.toml", "[models.first]", '[review]\nexclude = ["vendor/**", "sparse/**"]\n[models.first]')
    assert get_paths(repo.review_diff(), "skipped") == [path]


def test_file_as_its_own_context_is_an_error(repo, flawbench):
    assert "its own context" in flawbench("review", "app.py", "--context", "app.py", code=2).stderr
