"""Successive review rounds of one change."""

from support import sample_bench
from support.review_repository import (
    LEAK_EDIT,
    NOT_REVIEWED_TEXT,
    SLICE_EDIT,
    get_lines,
    review_markers,
)


def get_earlier_statuses(report):
    return [(earlier["status"], earlier["finding"]["line"]) for earlier in report["earlier"]]


def modify_line(repo, line):
    repo.edit_file("app.py", f"step_{line} = {line}", f"step_{line} = 0")


def test_second_round_reports_new_recurring_and_resolved_findings(repo, provider):
    repo.edit_file(*LEAK_EDIT)
    repo.edit_file(*SLICE_EDIT)
    modify_line(repo, 30)
    assert get_lines(repo.review_diff(exit_code=1)) == [20, 40]
    repo.edit_file("app.py", "rows[:-1]  # SHORT", "rows[:]")
    repo.edit_file("app.py", "step_10 = 10", "step_10 = 10\nq = 1  # NIT")
    stale_line_finding = {"quote": "step_30 = 0", "explanation": "On reflection this is zero.", "severity": "critical"}
    provider.script = lambda request: sample_bench.make_flawed_reply(
        *review_markers(request)["findings"], stale_line_finding
    )
    report = repo.review_diff(exit_code=1)  # the recurring leak still blocks
    assert (report["round"], get_lines(report), get_earlier_statuses(report)) == (2, [11], [("back", 21), ("gone", 40)])
    assert report["set_aside"] == {"out_of_scope": 2}


def test_unchanged_files_replay_the_round_without_requests(repo, provider):
    repo.edit_file(*LEAK_EDIT)
    for _ in range(2):
        report = repo.review_diff(exit_code=1)
        repo.commit_files()
        assert repo.review_diff(exit_code=1) == repo.review_diff(exit_code=1) == report
        repo.edit_file("app.py", "step_50 = 5", "step_50 = 55")
    assert len(provider.requests) == 2


def test_round_cap_blocks_third_round_unless_overridden(repo, flawbench, provider):
    for line in (10, 20):
        modify_line(repo, line)
        repo.review_diff()
    modify_line(repo, 30)
    assert NOT_REVIEWED_TEXT in flawbench("review", "--diff", "main", code=1).output
    assert repo.review_diff(exit_code=1)["status"] == "round_cap"
    assert len(provider.requests) == 2
    assert repo.review_diff("--change", "another")["round"] == 1
    assert repo.review_diff("--max-rounds", "3")["round"] == 3


def test_prose_has_no_round_cap(repo, flawbench):
    for number, name in enumerate(sample_bench.NAMES[:3], 1):
        repo.commit_files({"one.md": sample_bench.make_chapter(name)})
        assert repo.review_diff()["round"] == number
        assert repo.review_paths("one.md", "--change", "draft")["round"] == number


def test_panel_is_fixed_after_first_round(repo, flawbench):
    repo.run_bench("second")
    modify_line(repo, 10)
    repo.review_diff("--model", "second")
    modify_line(repo, 20)
    assert "reviewed by second" in flawbench("review", "--diff", "main", "--model", "first", code=2).stderr
    assert [reviewer["name"] for reviewer in repo.review_diff()["reviewers"]] == ["second"]


def test_finding_can_disappear_without_an_edit_and_recur(repo, flawbench, provider):
    repo.edit_file(*LEAK_EDIT)
    repo.review_diff(exit_code=1)
    modify_line(repo, 50)
    provider.script = sample_bench.report_nothing
    (earlier,) = repo.review_diff()["earlier"]
    assert (earlier["status"], earlier["passage_changed"]) == ("gone", False)
    modify_line(repo, 55)
    provider.script = review_markers
    assert get_earlier_statuses(repo.review_diff("--max-rounds", "3", exit_code=1)) == [("back", 20)]


def test_findings_follow_renames_and_are_resolved_by_deletion(repo):
    repo.edit_file(*LEAK_EDIT)
    repo.commit_files({"new.py": "rows = rows[:-1]  # SHORT\n"})
    repo.review_diff(exit_code=1)
    repo.run_git("mv", "app.py", "main.py")
    repo.run_git("rm", "-q", "new.py")
    report = repo.review_diff(exit_code=1)
    assert [(earlier["status"], earlier["finding"]["path"]) for earlier in report["earlier"]] == [
        ("back", "main.py"),
        ("gone", "new.py"),
    ]


def test_earlier_finding_is_unchecked_without_a_verdict(repo, provider):
    repo.edit_file(*LEAK_EDIT)
    repo.review_diff(exit_code=1)
    modify_line(repo, 50)
    provider.script = lambda request: ""
    assert get_earlier_statuses(repo.review_diff(exit_code=3)) == [("unchecked", 20)]


def test_detached_head_uses_ci_branch_variable(repo, monkeypatch):
    modify_line(repo, 10)
    repo.commit_files()
    repo.run_git("checkout", "-q", "--detach")
    assert "--change" in repo.review_diff()["notes"][0]
    monkeypatch.setenv("GITHUB_HEAD_REF", "feature/é")
    assert repo.review_diff()["change"] == "feature/é"


def test_long_lived_branch_starts_new_change_after_each_merge(repo):
    repo.run_git("checkout", "-q", "main")
    for line in (10, 20, 30):
        modify_line(repo, line)
        assert repo.review_diff()["round"] == 1
        repo.commit_files()
