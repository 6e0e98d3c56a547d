import shutil

import pytest

from support.action import run_action_step
from support.git import commit_all, run_git


def fire_from_fourth_review(rule, is_flawed, repeat):
    return rule if is_flawed and repeat >= 3 else None


def read_all_files(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


def test_rerun_sends_no_request_writes_no_file_and_gives_same_result(project, run_checklist, root):
    project.create_checklist(r1a="flaky", r1b=fire_from_fourth_review)
    first_result, request_count, files = run_checklist(exit_code=1), project.request_count, read_all_files(root)
    assert run_checklist(exit_code=1) == first_result
    assert (project.request_count, read_all_files(root)) == (request_count, files)


def test_fewer_repeats_do_not_exclude_stored_errors(project, run_checklist):
    project.create_checklist(r1a=lambda rule, is_flawed, repeat: is_flawed and repeat == 0 and rule)
    run_checklist(exit_code=1)
    assert run_checklist("--repeats", 1, exit_code=1)["statuses"] == {"1a": "blind"}


def test_sequential_test_counts_all_replies_of_a_fixed_repeat_run(project, run_checklist):
    project.create_checklist(r1a=lambda rule, is_flawed, repeat: is_flawed and repeat < 3 and rule)
    assert run_checklist("--repeats", 8, "--concurrency", 1, exit_code=1)["by_id"]["1a"]["red"] == {"k": 3, "n": 8}
    assert run_checklist(exit_code=1)["statuses"] == {"1a": "flaky"}
    assert project.request_count == 16


def test_fresh_sample_is_pooled_unless_another_model_answers(project, run_checklist, flawbench):
    project.create_checklist(r1a=fire_from_fourth_review)
    run_arguments = ("run", "-m", "bot", "-l", "checklist")
    flawbench(*run_arguments)
    run_checklist(exit_code=1)
    flawbench(*run_arguments, "--fresh")
    assert run_checklist("--repeats", 3, exit_code=1)["by_id"]["1a"]["red"] == {"k": 1, "n": 4}
    project.answered_by = "bot-2"
    flawbench(*run_arguments, "--fresh")
    assert run_checklist()["by_id"]["1a"]["red"] == {"k": 3, "n": 3}


def test_replies_are_shared_with_run_without_changing_its_repeats(project, run_checklist, flawbench):
    project.create_checklist(r1a="works")
    flawbench("run", "-m", "bot", "-l", "checklist")
    run_checklist()
    assert project.request_count == 6
    assert flawbench("report", "--format", "json").json["reviewers"][0]["catch"]["n"] == 1


def test_unversioned_reviewer_never_reuses_finished_sample(project, run_checklist, flawbench):
    project.create_checklist(r1a="works")
    project.write_settings(version="")
    assert "`version` or `watch`" in run_checklist()["notes"][-1]
    project.add_pair("1a", "blind")
    assert run_checklist(exit_code=1)["statuses"] == {"1a": "blind"}
    flawbench("run", "-m", "bot", "-l", "checklist")
    assert project.request_count == 6 + 6 + 2


def test_unversioned_reviewer_gets_strict_threshold_after_failure(project, run_checklist):
    project.create_checklist(r1a=lambda rule, is_flawed, repeat: is_flawed and 3 <= repeat < 6 and rule)
    project.write_settings(version="")
    run_checklist(exit_code=1)
    assert run_checklist(exit_code=1)["by_id"]["1a"]["red"] == {"k": 3, "n": 7}
    project.add_pair("1a", "works")
    assert run_checklist()["by_id"]["1a"]["red"] == {"k": 12, "n": 12}
    assert run_checklist()["by_id"]["1a"]["red"] == {"k": 3, "n": 3}


def test_unversioned_reviewer_resumes_unfinished_run(project, run_checklist):
    project.create_checklist(r1a="works", r1b="works")
    project.write_settings(version="")
    run_checklist("--token-budget", 3000, "--concurrency", 1, exit_code=3)
    assert 0 < project.request_count < 12
    run_checklist()
    assert project.request_count == 12


@pytest.fixture
def clone_bench(project, run_checklist, root, tmp_path, monkeypatch):
    """Commit a bench with a baseline. Return a function that clones it and changes into the clone."""
    project.create_checklist(r1a="works", r1b="works")
    run_checklist("--save-baseline")
    run_git(root, "init")
    commit_all(root)

    def create_clone(name):
        run_git(tmp_path, "clone", root, name)
        monkeypatch.chdir(tmp_path / name)
        return tmp_path / name

    return create_clone


def test_fresh_clone_reuses_replies_and_baseline(project, run_checklist, clone_bench):
    other_clone = clone_bench("other")
    assert run_checklist()["by_id"]["1a"]["was"] == "works"
    assert (project.request_count, run_git(other_clone, "status", "--porcelain")) == (12, "")
    (other_clone / "answer_keys/f1b.toml").unlink()
    run_checklist(exit_code=1)
    assert project.request_count == 12


def test_merging_clones_retains_verdicts_of_both(project, run_checklist, clone_bench, root):
    project.add_pair("1a", fire_from_fourth_review, name="new")
    commit_all(root)
    failing_clone = clone_bench("failing_clone")
    run_checklist(exit_code=1)
    commit_all(failing_clone)
    passing_clone = clone_bench("passing_clone")
    run_checklist()
    commit_all(passing_clone)
    run_git(passing_clone, "pull", "--no-rebase", "--no-edit", failing_clone, "HEAD")
    assert run_checklist("--repeats", 3, exit_code=1)["by_id"]["1a"]["pairs"][1]["red"] == {"k": 3, "n": 6}


@pytest.mark.skipif(not shutil.which("bash"), reason="the workflow runs in bash")
def test_ci_workflow_merges_cached_and_committed_replies(project, run_checklist, clone_bench, root, monkeypatch):
    project.add_pair("1a", fire_from_fourth_review, name="from_ci")
    commit_all(root)
    first_clone = clone_bench("first")
    run_checklist(exit_code=1)

    # Meanwhile a developer adds another pair, and commits the replies to that one alone.
    monkeypatch.chdir(root)
    project.add_pair("1b", name="from_laptop")
    (root / "answer_keys/from_ci.toml").unlink()
    run_checklist()
    run_git(root, "restore", "answer_keys/from_ci.toml")
    commit_all(root)

    second_clone, request_count = clone_bench("second"), project.request_count
    shutil.copytree(first_clone / "runs", second_clone / "runs", dirs_exist_ok=True)
    run_action_step("merge", second_clone).check_returncode()
    assert run_checklist(exit_code=1)["statuses"] == {"1a": "blind", "1b": "works"}
    assert project.request_count == request_count
