import pytest

from flawbench import Bench
from flawbench.repository.patches import CI_BRANCH_VARIABLES

from support.git import run_git
from support.history_repository import HistoryRepository
from support.review_repository import get_locations, get_paths

CRASH = {"quote": "return user.name", "explanation": "Crashes when user is None.", "severity": "critical"}
GUARD = "    if user is None:\n        return None\n"
GUARDED = (
    f"def greet(user):\n{GUARD}" + "".join(f"    step_{index}()\n" for index in range(7)) + "    return user.name\n"
)
KEY = """source = "sources/after_{index}.py"
[change]
title = "Greet users"
[[change.file]]
path = "api/index_{index}.py"
before = "sources/before.py"
after = "sources/after_{index}.py"
[[flaw]]
id = "guard"
class = "missing-guard"
find = "    if user is None:\\n        return None\\n"
replace = ""
anchors = ["return user.name"]
expect = "Crashes when user is None."
"""


@pytest.fixture
def diff_bench(root, monkeypatch):
    """A bench of diff items, with the model `bot` benched. Its `prompts` are those of later requests."""
    for name in CI_BRANCH_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    files = {"sources/before.py": GUARDED}
    for index in range(8):
        files[f"sources/after_{index}.py"] = GUARDED.replace("step_6", f"last_{index}")
        files[f"answer_keys/{index}.toml"] = KEY.format(index=index)
    for name, text in files.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text, "utf-8")
    bench = Bench(root)
    bench.prompts = []

    def review(prompt, documents):
        bench.prompts.append(prompt)
        return {"findings": [CRASH], "verdict": "flawed"} if "-    if user is None" in prompt else "CLEAN"

    bench.add_model("bot", review, version="1")
    assert bench.run("bot").reviewers[0].catch.k == 8
    return bench


def test_review_sends_the_benched_format_and_keeps_a_consequence(diff_bench, tmp_path):
    repository = HistoryRepository(tmp_path / "work")
    repository.commit_changes("base", "Start", {"api/index_0.py": GUARDED, "billing/index_0.py": "rate = 1\n"})
    run_git(repository.directory, "checkout", "-qb", "work")
    text = GUARDED.replace(GUARD, "").replace("step_6", "last_0")
    repository.commit_changes("head", "Greet users", {"api/index_0.py": text})
    report = diff_bench.review(repository.directory, "bot", diff="main", fail_on="major")
    assert diff_bench.prompts[-1] in diff_bench.prompts[:-1]
    assert [(finding.path, finding.line, finding.blocks) for finding in report.findings] == [
        ("api/index_0.py", 9, True)
    ]

    request_count = len(diff_bench.prompts)
    repository.commit_changes("more", "Bill", {"billing/index_0.py": "rate = 2\n", "docs/usage.md": "Call greet.\n"})
    report = diff_bench.review(repository.directory, "bot", diff="main", change="other")
    (prompt,) = diff_bench.prompts[request_count:]
    assert all(f"+++ b/{path}" in prompt for path in ("api/index_0.py", "billing/index_0.py", "docs/usage.md"))
    assert (len(report.findings), report.not_reviewed) == (1, [])


def test_removed_secret_is_not_sent(diff_bench, tmp_path):
    repository, secret = HistoryRepository(tmp_path / "work"), "AKIA" + "Q7" * 8
    repository.commit_changes("base", "Start", {"app.py": f'key = "{secret}"\n'})
    (repository.directory / "app.py").write_text("key = read_key()\n", "utf-8")
    diff_bench.review(repository.directory, "bot", diff="main")
    assert "read_key" in diff_bench.prompts[-1]
    assert secret not in diff_bench.prompts[-1]


def test_files_with_one_base_name_are_shown_by_path(repo, provider):
    repo.commit_files({"api/index.py": "rows = rows[:-1]  # SHORT\n", "billing/index.py": "rate = 1\n"})
    assert get_locations(repo.review_diff("--advisory")) == [("api/index.py", 1)]
    assert all(f'name="{name}/index.py"' in provider.requests[0].prompt for name in ("api", "billing"))


def test_advisory_review_skips_unbenched_types_and_has_no_round_cap(repo):
    repo.commit_files({"settings.toml": "limit = 1\n"})
    for line in (10, 11, 12):
        repo.edit_file("app.py", f"step_{line} = {line}", f"step_{line} = 0")
        report = repo.review_diff("--advisory")
    assert (report["round"], get_paths(report, "skipped")) == (3, ["settings.toml"])
