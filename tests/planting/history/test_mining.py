import shutil
import subprocess

import pytest

from flawbench import Bench
from flawbench.core.unified_diff import render_patch
from flawbench.dataset.settings import Settings, SourceSettings
from flawbench.inference.prompts import render_documents
from flawbench.planting.manifest import Manifest
from flawbench.planting.operators.code.parsed import is_parser_installed
from flawbench.planting.originals import OriginalIndex
from flawbench.repository.history import count_recent_changes

from support.drafts import answer_draft_prompt
from support.git import run_git
from support.history_repository import HistoryRepository, create_history

requires_parser = pytest.mark.skipif(not is_parser_installed(), reason="needs ast-grep-py")


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    return create_history(tmp_path_factory.mktemp("history") / "shop")


@pytest.fixture
def mined(history, root, flawbench):
    flawbench("init", history.directory, "--pull-requests")
    flawbench("build")
    return Bench(root).dataset


def get_pair(dataset, flaw_id):
    variant = next(item for item in dataset.items if item.twin and item.targets[0].flaw.id == flaw_id)
    return variant, next(item for item in dataset.items if item.id == variant.twin)


def get_fix_id(history, label):
    return f"fix-{history.hashes[label][:7]}"


def list_fix_ids(root):
    return {flaw.id for key in Bench(root).dataset.keys for flaw in key.flaws if flaw.id.startswith("fix-")}


def test_fixes_are_traced_to_the_changes_that_introduced_them(history, mined, root):
    assert list_fix_ids(root) == {get_fix_id(history, label) for label in ("page_fix", "user_fix", "billing_fix")}

    variant, twin = get_pair(mined, get_fix_id(history, "page_fix"))  # across a rename
    assert (variant.pull_request.title, variant.pull_request.commit) == ("Add get_page", history.hashes["get_page"])
    assert [document.name for document in variant.documents] == ["shop/pages.py", "README.md"]
    assert variant.documents[0].text == run_git(
        history.directory, "show", f"{history.hashes['get_page']}:shop/pages.py"
    )
    prompt, twin_prompt = render_documents(variant.documents), render_documents(twin.documents)
    assert prompt.replace("start + size - 1", "start + size") == twin_prompt != prompt
    assert history.hashes["get_page"][:7] not in prompt
    assert "sources/" not in prompt

    variant, _ = get_pair(mined, get_fix_id(history, "billing_fix"))  # two files, in a merged branch
    assert (variant.pull_request.title, variant.pull_request.commit) == ("Add billing", history.hashes["merge"])
    assert {variant.resolve_location(span).document.name for span in variant.targets[0].edits} == {
        "billing/invoice.py",
        "billing/tax.py",
    }

    variant, twin = get_pair(mined, get_fix_id(history, "user_fix"))  # blame lands on a renamed variable
    assert variant.pull_request.commit != history.hashes["reformat"]
    assert "+def find_user(users, name):" in render_patch(variant.documents)
    assert "lower" not in render_documents(variant.documents)
    assert twin.control == "own"


@requires_parser
def test_operator_flaw_is_hidden_in_a_commit_without_a_known_fix(history, mined, root, flawbench):
    (key,) = (key for key in mined.keys if "commit-" in key.path)
    assert key.pull_request.commit == history.hashes["clean"]
    variant, twin = get_pair(mined, key.flaws[0].id)
    assert twin.documents[0].text == (history.directory / "shop/users.py").read_text("utf-8")
    assert "\n-" not in render_patch(variant.documents).partition("@@")[2]

    metrics = flawbench("run", "--model", "metadata-guesser", "--format", "json").metrics
    assert (metrics["catch"]["k"], metrics["catch"]["n"]) == (0, 4)

    path = root / key.path
    path.write_text(edited_text := path.read_text("utf-8") + "# Mine.\n", "utf-8")
    flawbench("plant", "--seed", "2")
    assert path.read_text("utf-8") == edited_text


@requires_parser
@pytest.mark.parametrize(
    ("check", "expected_outcome"),
    [
        ("test -f shop/paging.py && test ! -e shop/later.py && test -f installed", "missed"),
        ("cmp shop/users.py installed", "caught"),
        ("false", None),
    ],
)
def test_checks_run_on_the_commit_that_hides_the_flaw(history, root, flawbench, tmp_path, check, expected_outcome):
    repository = HistoryRepository(shutil.copytree(history.directory, tmp_path / "clone"))
    repository.commit_changes("later", "Add a module", {"shop/later.py": "LIMIT = 1\n"})
    shutil.copy(repository.directory / "shop/users.py", repository.directory / "installed")
    (root / "bench.toml").write_text(
        f'[[sources]]\npath = "{repository.directory}"\nchecks = [["sh", "-c", "{check}"]]\n'
        '[plant]\nitem_format = "diff"\nhistory = 1\nflaws = 1\n',
        "utf-8",
    )
    flawbench("plant")
    (key,) = (key for key in Bench(root).dataset.keys if f"commit-{history.hashes['clean'][:7]}" in key.path)
    assert [flaw.ci for flaw in key.flaws] == [expected_outcome]
    assert run_git(repository.directory, "status", "--porcelain") == "?? installed\n"


def test_bench_runs_without_its_repository_except_for_checkouts(history, root, flawbench, tmp_path):
    run_git(tmp_path, "clone", "-q", history.directory, "clone")
    run_git(tmp_path / "clone", "remote", "set-url", "origin", "https://user:token@example.invalid/shop.git")
    flawbench("init", tmp_path / "clone", "--pull-requests")
    flawbench("plant", "--history", "1")
    item_ids = [item.id for item in Bench(root).dataset.items]
    shutil.rmtree(tmp_path / "clone")
    with (root / "bench.toml").open("a", encoding="utf-8") as file:
        file.write('[models.patch]\ncommand = ["sh", "-c", "grep -q ^+++ {diff} && echo CLEAN"]\n')
        file.write('[models.checkout]\ncommand = ["ls", "{repo}"]\n')
    flawbench("run", "--model", "patch")
    assert [item.id for item in Bench(root).dataset.items] == item_ids
    assert "git clone https://example.invalid/shop.git" in flawbench("run", "--model", "checkout", code=3).output


def test_checkout_has_two_commits_and_no_later_history(history, root, flawbench, tmp_path):
    flawbench("init", history.directory, "--pull-requests")
    flawbench("plant", "--commit", history.hashes["page_fix"])
    script = """
        test "$(git -C "$1" rev-list --all | wc -l)" -eq 2 && test "$(git rev-parse HEAD^)" = "$2" || exit 1
        test -z "$(git remote; git status --porcelain; git fsck --unreachable)" || exit 1
        test -f shop/users.py && test ! -e tests || exit 1
        git apply --reverse --check "$3" && test "$4" = shop/pages.py || exit 1
        grep -q 'start + size - 1' "$4" || { echo CLEAN; exit; }
        echo '{"findings": [{"file": "'$1/$4'", "line": 10, "explanation": "The last row of each page is dropped."}]}'
    """
    (root / "bot.sh").write_text(script, "utf-8")
    with (root / "bench.toml").open("a", encoding="utf-8") as file:
        file.write('[models.bot]\ncommand = ["sh", "bot.sh", "{repo}", "{base}", "{diff}", "{path}"]\n')
        file.write('[models.typo]\ncommand = ["cat", "--root={rep}"]\n')
    metrics = flawbench("run", "--model", "bot", "--format", "json").metrics
    assert (metrics["catch"]["k"], metrics["false_flag"]["k"], metrics["false_flag"]["n"]) == (1, 0, 1)
    assert "`repo`" in flawbench("run", "--model", "typo", code=2).stderr


@pytest.mark.parametrize("init_options", [(), ("--pull-requests",)])
def test_commits_and_ranges_are_all_planted(history, root, flawbench, init_options):
    hashes = history.hashes
    flawbench("init", history.directory, *init_options)
    flawbench("plant", "--commit", hashes["page_fix"], "--commit", "no-such-commit", code=2)
    assert not (root / "answer_keys").exists()
    for label in ("docs", "comment"):
        assert "no flaw to plant" in flawbench("plant", "--commit", hashes[label], code=2).stderr
    flawbench("plant", "--commit", hashes["page_fix"], "--commit", f"{hashes['page_fix']}..HEAD")
    assert list_fix_ids(root) == {get_fix_id(history, label) for label in ("page_fix", "user_fix", "billing_fix")}


def test_history_in_a_bench_of_files_prefers_the_fix_with_a_test(history, root, flawbench):
    flawbench("init", history.directory)
    for _ in range(2):
        flawbench("plant", "--history", "1")
    assert list_fix_ids(root) == {get_fix_id(history, "page_fix")}
    assert not any(item.pull_request for item in Bench(root).dataset.items)


def test_twin_with_another_known_bug_is_not_a_control(root, flawbench):
    repository = HistoryRepository(root)
    repository.commit_changes("root", "Start", {"README.md": "Rates.\n"})
    text = "def scale_up(value):\n    return value / FACTOR\n\n\ndef scale_down(amount):\n    return amount * DIVISOR\n"
    repository.commit_changes("add", "Add scaling", {"scale.py": text})
    repository.commit_changes("first", "Fix scale_up", {"scale.py": ("/ FACTOR", "* FACTOR")})
    repository.commit_changes("second", "Fix scale_down", {"scale.py": ("* DIVISOR", "/ DIVISOR")})
    flawbench("init", ".", "--pull-requests")
    flawbench("plant", "--commit", repository.hashes["first"])
    assert [item.control for item in Bench(root).dataset.items] == [None, None]


def test_submodule_update_is_refused(root, flawbench):
    repository = HistoryRepository(root)
    repository.commit_changes("root", "Start", {"app.py": "limit = 1\n"})
    for digit in "12":
        run_git(root, "update-index", "--add", "--cacheinfo", f"160000,{digit * 40},library.js")
        run_git(root, "commit", "-m", "Fix the library")
    flawbench("init", ".")
    assert "no flaw to plant" in flawbench("plant", "--commit", "HEAD", code=2).stderr


def test_pull_requests_need_a_repository(root, flawbench):
    (root / "app.py").write_text("limit = 1\n", "utf-8")
    flawbench("init", ".", "--pull-requests", code=2)
    assert not (root / "bench.toml").exists()


def test_file_that_changes_most_is_sampled_first(root):
    repository = HistoryRepository(root)
    repository.commit_changes("root", "Start", {f"module_{index}.py": f"limit = {index}\n" for index in range(4)})
    stream = "".join(
        f"commit refs/heads/main\ncommitter T <t@example.invalid> 1 +0000\ndata 0\n{'from HEAD^0\n' * (not index)}"
        f"M 644 inline module_2.py\ndata <<END\nlimit = {index}\nEND\n"
        for index in range(150)
    )
    subprocess.run(["git", "fast-import", "--quiet"], cwd=root, input=stream.encode(), check=True)
    assert count_recent_changes(root)[root.resolve() / "module_2.py"] == 151
    originals = OriginalIndex(Manifest(root), Settings(sources=(SourceSettings("."),)))
    assert {next(originals.iter_in_sample_order(False, seed)).original.name for seed in range(5)} == {"module_2.py"}


def test_draft_must_edit_a_line_that_the_commit_adds(history, mined, root):
    bench = Bench(root)
    proposal = {"class": "logic", "anchors": ["def describe_user"], "expect": "The name is mangled."}
    flaws = [proposal | {"find": f"{text}()", "replace": "swapcase()"} for text in ("lower", "strip")]
    bench.add_model("author", lambda prompt, documents: answer_draft_prompt(prompt, flaws), version="1")
    (key,) = bench.draft_flaws("author").keys
    assert key.pull_request.commit == history.hashes["clean"]
    assert [flaw.edits[0].find for flaw in key.flaws] == ["strip()"]
    assert sum(bool(item.control) and item.source == key.source for item in bench.dataset.items) == 1
