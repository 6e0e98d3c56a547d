"""Stability of planted keys, and planting where ast-grep-py is not installed."""

import json
import shutil
import subprocess
import sys
import tomllib
from contextlib import contextmanager

import pytest

from flawbench.planting.operators import code, prose
from flawbench.planting.operators.base import Operator

from support.drafts import script_drafts
from support.git import commit_all, run_git
from support.paths import DATA_DIRECTORY, REPOSITORY

CODE_FILE, PROSE_FILE = "tool_loans.py", "ashgill-1.md"
CODE_KEY, PROSE_KEY = "tool_loans.toml", "ashgill-1.toml"


@pytest.fixture
def init_bench(flawbench, tmp_path):
    """Copies the named starter sources to a directory outside the bench, runs `init` on them, and returns the paths."""

    def run_init(*names):
        (tmp_path / "work").mkdir()
        paths = [(REPOSITORY / "sources" / name).copy_into(tmp_path / "work") for name in names]
        flawbench("init", *paths)
        return paths

    return run_init


@contextmanager
def block_parser_import():
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setitem(sys.modules, "ast_grep_py", None)
        yield


def read_keys(root):
    return {path.name: tomllib.loads(path.read_text("utf-8")) for path in (root / "answer_keys").glob("*.toml")}


def count_fix_lines(result):
    lines = f"{result.stdout}\n{result.stderr}".splitlines()
    return sum(all(term in line for term in ("ast-grep-py", "Python 3.14", "--draft", "--commit")) for line in lines)


def test_bench_planted_by_release_is_not_replanted(flawbench, root):
    shutil.copytree(DATA_DIRECTORY / "planted-by-release", root, dirs_exist_ok=True)
    expected_keys = read_keys(root)
    expected_manifest = json.loads((root / "answer_keys/planted.json").read_text("utf-8"))

    flawbench("plant")
    flawbench("build")

    assert read_keys(root) == expected_keys
    assert json.loads((root / "answer_keys/planted.json").read_text("utf-8")) == expected_manifest
    flawbench("plant", "--seed", 2)
    assert read_keys(root).keys() == expected_keys.keys()
    assert read_keys(root) != expected_keys


def test_added_no_op_operator_changes_no_flaw_or_placebo(flawbench, init_bench, root, monkeypatch):
    init_bench(CODE_FILE, "rate_limiter.py", "gauge.go", "reminders.ts", PROSE_FILE)
    flawbench("plant")
    expected_keys = read_keys(root)
    assert {name for name, key in expected_keys.items() if "placebo" in key} > {PROSE_KEY}

    def consume_random_numbers(parsed, rng):
        rng.getrandbits(1000)
        return ()

    no_op_operator = Operator(
        id="no-op", kind="no-op", requirement="nothing", iter_proposals=consume_random_numbers, examples=()
    )
    for package, table in ((code, "OPERATORS"), (code, "PLACEBOS"), (prose, "OPERATORS")):
        monkeypatch.setattr(package, table, (no_op_operator, *getattr(package, table)))
    shutil.rmtree(root / "answer_keys")
    shutil.rmtree(root / "sources")
    flawbench("plant")

    assert read_keys(root) == expected_keys


def test_every_module_imports_without_parser():
    script = (
        "import importlib, pkgutil, sys\n"
        "sys.modules['ast_grep_py'] = None\n"
        "import flawbench\n"
        "for module in pkgutil.walk_packages(flawbench.__path__, 'flawbench.'):\n"
        "    if not module.name.endswith(('__main__', '.provider')):  # these run the CLI and load litellm\n"
        "        importlib.import_module(module.name)\n"
    )
    subprocess.run([sys.executable, "-c", script], cwd=REPOSITORY / "src", check=True)


def test_code_only_bench_without_parser_reports_fix_and_writes_nothing(flawbench, init_bench, root):
    init_bench(CODE_FILE, "gauge.go")
    with block_parser_import():
        result = flawbench("plant", code=2)
    assert count_fix_lines(result) == len(result.stderr.splitlines()) == 1
    assert list(root.glob("answer_keys/*")) == list(root.glob("sources/*")) == []

    flawbench("plant")
    assert read_keys(root)[CODE_KEY]["flaw"]


def test_mixed_bench_without_parser_plants_prose_and_defers_code(flawbench, init_bench, root):
    init_bench(CODE_FILE, PROSE_FILE)
    with block_parser_import():
        assert count_fix_lines(flawbench("plant")) == 1
        flawbench("build")
        flawbench("run", "--model", "silent")
    prose_keys = read_keys(root)
    assert list(prose_keys) == [PROSE_KEY]
    assert prose_keys[PROSE_KEY]["flaw"]

    assert count_fix_lines(flawbench("plant")) == 0
    assert read_keys(root)[CODE_KEY]["flaw"]
    assert read_keys(root)[PROSE_KEY] == prose_keys[PROSE_KEY]


def test_new_seed_without_parser_keeps_code_key_until_parser_is_available(flawbench, init_bench, root):
    init_bench(CODE_FILE, PROSE_FILE)
    flawbench("plant")
    original_keys = read_keys(root)
    with block_parser_import():
        assert count_fix_lines(flawbench("plant", "--seed", 7)) == 1
        assert count_fix_lines(flawbench("plant", "--why")) == 1
    assert read_keys(root)[CODE_KEY] == original_keys[CODE_KEY]
    assert read_keys(root)[PROSE_KEY] != original_keys[PROSE_KEY]

    flawbench("plant")
    assert read_keys(root)[CODE_KEY]["flaw"] != original_keys[CODE_KEY]["flaw"]


def test_refresh_without_parser_drops_stale_flaws_and_later_plant_replaces_them(flawbench, init_bench, root):
    code_path, _ = init_bench(CODE_FILE, PROSE_FILE)
    flawbench("plant")
    code_path.write_bytes((REPOSITORY / "sources/rate_limiter.py").read_bytes())
    with block_parser_import():
        assert count_fix_lines(flawbench("plant", "--refresh")) == 1
        flawbench("build")
    assert "flaw" not in read_keys(root)[CODE_KEY]

    flawbench("plant")
    assert read_keys(root)[CODE_KEY]["flaw"]


def test_commit_and_pair_work_without_parser(flawbench, init_bench, root, tmp_path):
    (code_path,) = init_bench(CODE_FILE)
    bad_path, good_path = tmp_path / "bad.py", tmp_path / "good.py"
    bad_path.write_text("def get_last(items):\n    return items[len(items)]\n", "utf-8")
    good_path.write_text("def get_last(items):\n    return items[len(items) - 1]\n", "utf-8")
    run_git(code_path.parent, "init")
    code_path.write_text("def add(a, b):\n    return a - b\n", "utf-8")
    commit_all(code_path.parent)
    code_path.write_text("def add(a, b):\n    return a + b\n", "utf-8")
    fix_commit = commit_all(code_path.parent, "Fix the sign in add")

    with block_parser_import():
        flawbench("plant", "--commit", fix_commit, "--repo", code_path.parent)
        flawbench("plant", "--pair", bad_path, good_path, "--expect", "The index is out of bounds.")
        flawbench("build")

    assert [len(key["flaw"]) for key in read_keys(root).values()] == [1, 1]


def test_prose_does_not_fill_sample_slots_of_skipped_code(flawbench, init_bench, root):
    init_bench(CODE_FILE, "rate_limiter.py", "gauge.go", *(f"ashgill-{number}.md" for number in (1, 2, 3, 4)))
    with block_parser_import():
        flawbench("plant", "--sources", 4)
        prose_keys = read_keys(root)
        assert count_fix_lines(flawbench("plant")) == 1
    assert read_keys(root) == prose_keys
    assert 2 <= len(prose_keys) < 4

    flawbench("plant")
    assert any(not key["source"].endswith(".md") for key in read_keys(root).values())


def test_long_code_file_without_parser_does_not_prevent_planting_prose(flawbench, init_bench, root):
    code_path, _ = init_bench(CODE_FILE, PROSE_FILE)
    code_path.write_bytes(code_path.read_bytes() * 40)
    with block_parser_import():
        assert count_fix_lines(flawbench("plant")) == 1
    assert list(read_keys(root)) == [PROSE_KEY]


def test_draft_plants_code_without_parser(flawbench, init_bench, root, provider):
    (code_path,) = init_bench(CODE_FILE)
    code_path.write_bytes(code_path.read_bytes() + b"\n\ndef add_fees(a, b):\n    return a + b\n")
    proposal = {
        "class": "logic",
        "find": "return a + b",
        "replace": "return a - b",
        "anchors": ["def add_fees(a, b):"],
        "expect": "The function subtracts the fees.",
    }
    script_drafts(provider, proposal)
    with block_parser_import():
        flawbench("plant", "--draft", "gpt")
    assert [len(key["flaw"]) for key in read_keys(root).values()] == [1]
