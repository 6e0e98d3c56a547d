"""Which reviewers may comment, and the bench results that accompany their findings."""

import re
import shutil

import pytest

from support import sample_bench
from support.fake_provider import FakeReply
from support.review_repository import (
    LEAK_EDIT,
    NOT_REVIEWED_TEXT,
    SLICE_EDIT,
    get_lines,
    get_paths,
    review_markers,
)


def get_counts(rate):
    return rate["k"], rate["n"]


def test_bench_results_are_printed_before_findings(repo, flawbench):
    repo.edit_file("app.py", "step_20 = 20", "rows = rows[:-1]  # SHORT")
    output = flawbench("review", "--diff", "main", code=1).output
    assert output.index("9/9") < output.index("app.py:20")
    assert "approval" in output
    report = repo.review_diff(exit_code=1)
    (reviewer,), (finding,) = report["reviewers"], report["findings"]
    assert (reviewer["name"], reviewer["decision"], get_counts(reviewer["catch"])) == ("first", "post", (9, 9))
    assert (finding["severity"], finding["class"], finding["blocks"]) == ("critical", "off-by-one", True)
    assert finding["voices"][0]["record"] == "caught 3/3 planted off-by-one flaws; flags 0 in 3 clean files"
    assert finding["voices"][0]["record"] in output


def test_review_prompt_equals_bench_prompt(repo, flawbench, provider):
    flawbench("run", "--model", "second")
    bench_prompts = {request.prompt for request in provider.requests}
    flawbench("review", "sources/mara.md", "sources/total_0.py", "--model", "second")
    assert len(provider.requests) == len(bench_prompts) + 2
    assert {request.prompt for request in provider.requests} == bench_prompts


def test_low_confidence_finding_does_not_block_alone(repo, flawbench):
    repo.run_bench("partial")
    repo.edit_file(*LEAK_EDIT)
    (finding,) = repo.review_diff("--model", "partial")["findings"]
    assert (finding["line"], finding["severity"], finding["class"], finding["blocks"]) == (20, "major", "leak", False)
    (comment,) = finding["voices"]
    assert (comment["reviewer"], comment["low_confidence"], comment["catch"]["n"]) == ("partial", True, 0)
    assert "never tested on this class" in comment["record"]
    assert "low confidence" in flawbench("review", "--diff", "main", "--model", "partial").output


def test_blocked_reviewer_sends_no_request(repo, flawbench, provider):
    repo.run_bench("blind")
    repo.edit_file(*LEAK_EDIT)
    for model in ("blind", "second"):  # the former fails the gate; the latter was never benched
        output = flawbench("review", "--diff", "main", "--model", model, code=1).output
        assert NOT_REVIEWED_TEXT in output
        assert (f"flawbench run --model {model} --lens default" in output) == (model == "second")
    assert not provider.requests


def test_edited_lens_is_blocked(repo, flawbench, provider):
    repo.write_file("lenses/default.md", "Find more.")
    (reviewer,) = repo.review_paths("app.py", exit_code=1)["reviewers"]
    assert reviewer["decision"] == "block" and "lens" in reviewer["reasons"][0]
    assert not provider.requests


def test_unbenched_file_type_is_blocked(repo, provider):
    repo.edit_file(*LEAK_EDIT)
    repo.commit_files({"main.go": "f := open(c) // LEAK\n", "deploy.yaml": "replicas: 3\n"})
    report = repo.review_diff(exit_code=1)
    assert report["status"] == "blocked"
    assert get_paths(report, "not_reviewed") == ["deploy.yaml", "main.go"]
    yaml_gap, go_gap = report["not_reviewed"]
    assert ".yaml files" in yaml_gap["reason"] and "go files" in go_gap["reason"]
    assert [finding["path"] for finding in report["findings"]] == ["app.py"]
    assert len(provider.requests) == 1


def test_lens_files_pattern_excludes_files(repo, flawbench):
    repo.write_file("lenses/py.md", '---\nfiles: ["*.py"]\n---\nFind bugs.')
    repo.run_bench("first", lens="py")
    repo.commit_files({"main.go": "package main\n", "new.py": "x = 1\n"})
    (skipped_file,) = repo.review_diff("--lens", "py")["skipped"]
    assert skipped_file["path"] == "main.go" and "`files`" in skipped_file["reason"]
    flawbench("review", "main.go", "--lens", "py", code=1)


def test_no_verdict_is_incomplete_and_consumes_no_round(repo, flawbench, provider):
    repo.edit_file(*LEAK_EDIT)
    provider.script = lambda request: FakeReply("Looks good to me!")
    output = flawbench("review", "--diff", "main", code=3).output
    assert NOT_REVIEWED_TEXT in output
    assert "0 findings" not in output
    assert [result["outcome"] for result in repo.review_diff(exit_code=3)["readings"]] == ["no_verdict"]
    provider.script = review_markers
    repo.edit_file("app.py", "step_40 = 40", "step_40 = 41")
    report = repo.review_diff(exit_code=1)
    assert (report["round"], len(report["findings"])) == (1, 1)


def test_clean_verdict_is_shown_with_clean_rate_on_flawed_items(repo, flawbench):
    repo.run_bench("partial")
    report = repo.review_paths("sources/mara.md", "--model", "partial")
    assert [(result["path"], result["outcome"]) for result in report["readings"]] == [("sources/mara.md", "praised")]
    assert get_counts(report["reviewers"][0]["praised_flawed"]) == (3, 9)
    assert re.search(r"3(/| of )9 flawed", flawbench("review", "sources/mara.md", "--model", "partial").output)


def test_invented_quote_is_set_aside_and_not_counted_as_clean(repo, flawbench, provider):
    provider.script = lambda request: sample_bench.make_flawed_reply(
        {"quote": "launch_missiles(now)", "explanation": "Unsafe."}
    )
    report = repo.review_paths("app.py", exit_code=3)
    assert (report["set_aside"], report["readings"][0]["outcome"]) == ({"invented": 1}, "no_verdict")
    assert "Unsafe" not in flawbench("review", "app.py", code=3).output
    assert "Unsafe" in flawbench("review", "app.py", "--all", code=3).output


def test_finding_with_rule_uses_catch_rate_of_that_rule(repo, flawbench, provider):
    provider.script = lambda request: sample_bench.make_flawed_reply(
        {"line": 7, "explanation": "One short.", "rule": "2b"}
    )
    assert "caught 3/3 planted rule 2b flaws" in repo.review_paths("app.py")["findings"][0]["voices"][0]["record"]


def test_model_substitution_adds_a_note(repo, flawbench, provider):
    flawbench("run", "--model", "gpt")
    provider.script = lambda request: FakeReply(model="gpt-next")
    assert any("gpt-next" in note for note in repo.review_paths("app.py", "--model", "gpt")["notes"])


def test_dry_run_sends_and_stores_nothing(repo, flawbench, provider, root):
    repo.edit_file(*LEAK_EDIT)
    assert re.search(r"first: 1 (call|request)\b", flawbench("review", "--diff", "main", "--dry-run").stdout)
    assert not provider.requests and not (root / "runs" / "private").exists()


def test_panel_merges_duplicates_and_blocks_only_on_agreement(repo, flawbench, provider):
    repo.run_bench("second")
    repo.edit_file(*LEAK_EDIT)
    repo.edit_file(*SLICE_EDIT)
    reworded = {"quote": "open(b)", "explanation": "Nothing closes this file handle.", "severity": "major"}
    provider.script = lambda request: (
        sample_bench.make_flawed_reply(reworded) if request.model == "second" else review_markers(request)
    )
    findings = repo.review_diff("--agree", "2", exit_code=1)["findings"]
    assert [(finding["line"], finding["blocks"]) for finding in findings] == [(20, True), (40, False)]
    reviewer_names = [[comment["reviewer"] for comment in finding["voices"]] for finding in findings]
    assert reviewer_names == [["first", "second"], ["first"]]
    advisory_finding = repo.review_diff("--advisory")["findings"][1]
    assert (len(advisory_finding["voices"]), advisory_finding["readers"]) == (1, 2)
    repo.review_diff("--agree", "2", "--fail-on", "critical", exit_code=0)
    assert "panel has 2" in flawbench("review", "--diff", "main", "--agree", "3", code=2).stderr


def test_exhausted_budget_leaves_review_incomplete(repo, provider):
    repo.edit_file(*LEAK_EDIT)
    (gap,) = repo.review_diff("--token-budget", "10", exit_code=3)["not_reviewed"]
    assert "budget" in gap["reason"] and not provider.requests


@pytest.mark.parametrize("resample_cause", ["fresh", "unversioned", "deleted"])
def test_new_bench_sample_invalidates_review_replies(repo, flawbench, provider, resample_cause):
    if resample_cause == "unversioned":
        repo.edit_file("bench.toml", 'version = "1"\n', "")
        repo.run_bench("first")
    repo.edit_file(*LEAK_EDIT)
    provider.script = sample_bench.report_nothing
    assert repo.review_diff("app.py")["notes"] == []
    provider.script = review_markers
    replayed_report = repo.review_diff("app.py")
    assert replayed_report["findings"] == [] and len(provider.requests) == 1
    assert any("replayed" in note for note in replayed_report["notes"]) == (resample_cause == "unversioned")
    if resample_cause == "deleted":
        shutil.rmtree(next((repo.root / "runs").glob("first--*")))
    flawbench("run", "--model", "first", *["--fresh"] * (resample_cause == "fresh"))
    report = repo.review_diff("app.py", exit_code=1)
    assert get_lines(report) == [20] and report["notes"] == []
