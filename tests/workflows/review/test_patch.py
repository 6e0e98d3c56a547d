"""What `--diff` reads, sends and reports."""

import os
import sys

import pytest

from flawbench.workflows.review import context

from support.review_repository import (
    LEAK_EDIT,
    get_locations,
    get_paths,
)


def test_whole_file_is_sent_and_only_changed_lines_are_reported(repo, provider):
    repo.edit_file(*LEAK_EDIT)
    report = repo.review_diff(exit_code=1)
    assert (get_locations(report), report["set_aside"]) == ([("app.py", 20)], {"out_of_scope": 1})
    (request,) = provider.requests
    assert (repo.root / "app.py").read_text("utf-8") in request.prompt


def test_finding_next_to_a_deletion_is_reported(repo):
    repo.edit_file("app.py", "step_4 = 4\n", "")
    assert get_locations(repo.review_diff(exit_code=1)) == [("app.py", 3)]


def test_later_commits_on_the_base_are_ignored(repo):
    repo.edit_file(*LEAK_EDIT)
    repo.commit_files()
    repo.run_git("checkout", "-q", "main")
    repo.edit_file("app.py", "old = open(a)  # LEAK", "old = None")
    repo.commit_files()
    repo.run_git("checkout", "-q", "work")
    assert get_locations(repo.review_diff(exit_code=1)) == [("app.py", 20)]


def test_changed_and_configured_files_are_context_without_duplicate_findings(repo, provider):
    settings = (repo.root / "bench.toml").read_text("utf-8")
    repo.run_git("checkout", "-q", "main")
    repo.commit_files({"bench.toml": settings + '[review]\ncontext = ["style.md"]\n', "style.md": "House style. NIT\n"})
    repo.edit_file(*LEAK_EDIT)
    repo.write_file("lib/app.py", "\nrows = rows[:-1]  # SHORT\n")
    repo.run_git("add", "lib")
    report = repo.review_diff(exit_code=1)
    assert get_locations(report) == [("app.py", 20), ("lib/app.py", 2)]
    assert [len(finding["voices"]) for finding in report["findings"]] == [1, 1]
    assert len(provider.requests) == 2
    assert all(word in request.prompt for word in ("House style", "SHORT", "LEAK") for request in provider.requests)


def test_rename_reports_only_edited_lines_under_the_new_path(repo, provider):
    repo.run_git("mv", "app.py", "café menu.py")
    assert repo.review_diff()["status"] == "nothing_to_review"
    assert not provider.requests
    repo.edit_file("café menu.py", *LEAK_EDIT[1:])
    assert get_locations(repo.review_diff(exit_code=1)) == [("café menu.py", 20)]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_line_ending_and_encoding_changes_are_ignored(repo, encoding):
    repo.edit_file(*LEAK_EDIT)
    repo.write_file("app.py", (repo.root / "app.py").read_text("utf-8").replace("\n", "\r\n").encode(encoding))
    report = repo.review_diff(exit_code=1)
    assert (get_locations(report), report["changed_lines"]) == ([("app.py", 20)], 2)


def test_skipped_files_are_listed_and_not_sent(repo, provider):
    repo.run_git("rm", "-q", "app.py")
    repo.commit_files({"logo.png": b"\x89PNG\0\0", "uv.lock": "a = 1\n", "__init__.py": ""})
    repo.write_file("scratch.py", "log = open(b)  # LEAK\n")
    repo.edit_file("answer_keys/mara.toml", "Her eyes", "Mara's eyes")
    report = repo.review_diff()
    expected_reasons = {
        "__init__.py": "empty",
        "app.py": "deleted",
        "logo.png": "binary",
        "scratch.py": "untracked",
        "uv.lock": "generated",
    }
    assert get_paths(report, "skipped") == list(expected_reasons)
    assert all(expected_reasons[entry["path"]] in entry["reason"] for entry in report["skipped"])
    assert all(path in note for path, note in zip(expected_reasons, report["notes"], strict=True))
    assert not provider.requests
    assert get_locations(repo.review_diff("--untracked", exit_code=1)) == [("scratch.py", 1)]


def test_secret_is_not_sent_printed_or_stored(repo, flawbench, provider, root):
    key = "AKIA" + "Q" * 16
    repo.edit_file("app.py", "step_20 = 20", "step_20 = 21")
    repo.commit_files({"config.py": f"KEY = '{key}'\n", ".env": "PASSWORD=swordfish\n"})
    result = flawbench("review", "--diff", "main", code=1)
    gaps = repo.review_diff(exit_code=1)["not_reviewed"]
    assert [(gap["path"], "secret" in gap["reason"]) for gap in gaps] == [(".env", True), ("config.py", True)]
    texts = [result.output, *(request.prompt for request in provider.requests)]
    texts += [path.read_text("utf-8") for path in (root / "runs").rglob("*") if path.is_file()]
    assert len(provider.requests) == 1
    assert not any(key in text or "swordfish" in text for text in texts)


def test_review_leaves_working_tree_and_bench_metrics_unchanged(repo, flawbench):
    repo.run_git("rm", "-q", "runs/.gitignore")
    repo.write_file("runs/.gitignore", "*.lock\n")
    repo.edit_file(*LEAK_EDIT)
    repo.commit_files()
    metrics = flawbench("report", "--format", "json").json["reviewers"]
    flawbench("label", repo.review_diff(exit_code=1)["findings"][0]["id"], "dismissed")
    assert repo.run_git("status", "--porcelain") == ""
    assert flawbench("report", "--format", "json").json["reviewers"] == metrics


def test_arguments_are_relative_to_cwd_and_reported_paths_to_repository_root(repo, flawbench, monkeypatch):
    repo.edit_file(*LEAK_EDIT)
    repo.commit_files({"lib/rows.py": "rows = rows[:-1]  # SHORT\n"})
    monkeypatch.chdir(repo.root / "lib")
    arguments = ("-C", "..", "review", "--format", "json")
    assert get_locations(flawbench(*arguments, "rows.py").json) == [("lib/rows.py", 1)]
    assert get_locations(flawbench(*arguments, "--diff", "main", ".", code=1).json) == [("lib/rows.py", 1)]
    report = flawbench(*arguments, "--diff", "main", code=1).json
    assert (get_locations(report), report["round"]) == ([("app.py", 20), ("lib/rows.py", 1)], 1)


def test_long_patch_is_reported_in_parts(repo, flawbench):
    lines = [f"row_{line} = {line}\n" for line in range(1, 901)]
    lines[449] = "log = open(b)  # LEAK\n"
    repo.commit_files({"big.py": "".join(lines)})
    result = flawbench("review", "--diff", "main", code=1)
    assert "900" in result.stderr
    part_positions = [
        result.stdout.index(text) for text in ("big.py:1-400", "big.py:401-800", "big.py:450", "big.py:801")
    ]
    assert part_positions == sorted(part_positions)
    report = repo.review_diff(exit_code=1)
    segments = [(segment["part"], segment["line"], segment["end_line"]) for segment in report["parts"]]
    assert segments == [(1, 1, 400), (2, 401, 800), (3, 801, 900)]
    assert (report["changed_lines"], [finding["part"] for finding in report["findings"]]) == (900, [2])


def test_invalid_input_exits_2_and_names_the_value(repo, flawbench):
    assert "mian" in flawbench("review", "--diff", "mian", code=2).stderr
    assert "--diff BASE" in flawbench("review", code=2).stderr
    assert "missing.md" in flawbench("review", "missing.md", code=2).stderr
    assert "--context" in flawbench("review", "app.py", "--context", "missing.md", code=2).stderr
    repo.run_git("checkout", "-q", "--orphan", "alone")
    repo.commit_files({"app.py": "x = 1\n"})
    assert "fetch-depth" in flawbench("review", "--diff", "main", code=2).stderr


def test_unlocated_finding_is_reported_only_in_a_new_file(repo, provider):
    provider.script = lambda request: {"findings": [{"explanation": "Nothing here is tested."}]}
    repo.edit_file(*LEAK_EDIT)
    repo.commit_files({"new.py": "x = 1\n"})
    report = repo.review_diff(exit_code=1)
    assert (get_locations(report), report["set_aside"]) == ([("new.py", None)], {"unplaced": 1})


def test_generated_directory_is_reviewed_when_passed_explicitly(repo):
    repo.write_file("dist/make.py", "log = open(b)  # LEAK\n")
    assert repo.review_diff(
        "--untracked",
    )["skipped"] == [{"path": "dist/make.py", "reason": "generated"}]
    assert get_locations(repo.review_diff("--untracked", "dist", exit_code=1)) == [("dist/make.py", 1)]


def test_context_budget_prefers_referenced_files(repo, provider, monkeypatch):
    monkeypatch.setattr(context, "MAX_CONTEXT_TOKENS", 5)
    repo.commit_files({"a.py": "import zone\n", "b.py": "other = 100\n", "zone.py": "limit = 100\n"})
    assert "context" in repo.review_diff()["notes"][0]
    (prompt,) = (request.prompt for request in provider.requests if request.prompt.startswith('<document name="a.py"'))
    assert "limit = 100" in prompt and "other = 100" not in prompt


@pytest.mark.skipif(sys.platform != "linux", reason="other systems reject non-UTF-8 file names")
def test_non_utf8_file_name_is_reviewed(repo, flawbench):
    repo.commit_files({(name := os.fsdecode(b"caf\xe9.py")): "log = open(b)  # LEAK\n"})
    assert get_locations(repo.review_diff(exit_code=1)) == [("caf?.py", 1)]
    assert get_locations(repo.review_paths(name)) == [("caf?.py", 1)]
