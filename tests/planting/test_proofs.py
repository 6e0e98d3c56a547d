import json

import pytest

from flawbench.planting import scratch_runs

from support.paths import REPOSITORY

CODE = "def double(n):\n    return n * 2\n\n\ndef half(n):\n    return n / 2\n"
KEY = """\
source = "sources/sums.py"
test = {test}
test_root = "../work"
test_path = "sums.py"

[[flaw]]
id = "doubled"
class = "wrong-operator"
find = "n * 2"
replace = {replace}
expect = "It adds instead of multiplying."

[[flaw]]
id = "halved"
class = "wrong-operator"
find = "n / 2"
replace = "n - 2"
expect = "It subtracts instead of dividing."
"""
CHECK = "import sums; assert sums.double(3) == 6"


@pytest.fixture
def write_key(workspace):
    def write_files(script=CHECK, replace="n + 2", test=None):
        workspace.write_file("sums.py", CODE)
        key = KEY.format(test=json.dumps(test or ["{python}", "-S", "-c", script]), replace=json.dumps(replace))
        for name, text in {"sources/sums.py": CODE, "answer_keys/sums.toml": key}.items():
            (workspace.root / name).parent.mkdir(exist_ok=True)
            (workspace.root / name).write_bytes(text.encode())

    return write_files


def test_surviving_flaw_is_excluded_until_edited(flawbench, workspace, write_key):
    write_key()
    key = workspace.read_files("answer_keys")["sums.toml"]
    assert "Proved 1 of 2" in flawbench("build", "--prove").stderr
    assert "halved" in flawbench("build").stderr
    assert list(workspace.read_files("items").values()) == [CODE.replace("n * 2", "n + 2").encode()]
    assert workspace.read_files("answer_keys")["sums.toml"] == key
    workspace.replace_text("answer_keys/sums.toml", "n - 2", "n % 2")
    flawbench("build")
    assert len(workspace.read_files("items")) == 2


def test_tests_do_not_run_without_prove(flawbench, workspace, write_key):
    write_key(f"open({str(workspace.work_directory / 'ran')!r}, 'w')")
    flawbench("build")
    flawbench("run", "--model", "silent")
    assert not (workspace.work_directory / "ran").exists()


def test_user_tree_is_not_modified_through_symlinks(flawbench, workspace, write_key):
    write_key(f"{CHECK}; [open(name, 'w').write('x') for name in ('new', 'inner', 'outer', 'shared/kept')]")
    workspace.write_file("data", "mine")
    outside_file = workspace.write_file("../shared/kept", "mine")
    for name, target in {
        "inner": workspace.work_directory / "data",
        "outer": outside_file,
        "shared": outside_file.parent,
        "up": "..",
    }.items():
        (workspace.work_directory / name).symlink_to(target)
    before = workspace.read_files("../work")
    flawbench("build", "--prove")
    assert workspace.read_proof_outcomes() == ["proven", "survived"]
    assert workspace.read_files("../work") == before
    assert outside_file.read_bytes() == b"mine"


def test_timeout_on_variant_proves_flaw(flawbench, workspace, write_key):
    write_key(replace="__import__('time').sleep(60)")
    flawbench("build", "--prove", "--timeout", 2)
    assert workspace.read_proof_outcomes() == ["proven", "survived"]


def test_command_that_ignores_source_is_reported(flawbench, workspace, write_key):
    write_key("pass")
    assert "passes even with sums.py corrupted" in flawbench("build", "--prove").stderr
    assert workspace.read_proof_outcomes() == ["unread", "unread"]
    assert "doubled" in flawbench("build").stderr


@pytest.mark.parametrize("new_setting", ["", 'test = ["other"]'])
def test_excluded_flaws_are_restored_when_test_setting_changes(flawbench, workspace, new_setting):
    test = 'test = ["{python}", "-S", "-c", "pass"]'
    flawbench("init", *workspace.copy_starter_sources("tool_loans.py"))
    workspace.replace_text("bench.toml", "[[sources]]", f"[[sources]]\n{test}")
    flawbench("build", "--prove")
    assert not workspace.read_files("items")
    workspace.replace_text("bench.toml", test, new_setting)
    stderr = flawbench("build").stderr
    assert not any(f'"{flaw["id"]}"' in stderr for flaw in workspace.read_flaws())
    assert len(workspace.read_files("items")) == len(workspace.read_flaws())


@pytest.mark.parametrize(
    ("test", "message"),
    [
        (["{python}", "-c", "raise SystemExit('no database')"], "fails on the clean source"),
        (["pytest -q tests"], "`pytest -q tests`"),
    ],
)
def test_command_failing_on_clean_source_excludes_no_flaw(flawbench, workspace, write_key, test, message):
    write_key(test=test)
    assert message in flawbench("build", "--prove", code=2).stderr
    flawbench("build")
    assert len(workspace.read_files("items")) == 2


def test_path_outside_copy_and_oversized_tree_are_rejected(flawbench, workspace, write_key, monkeypatch):
    write_key()
    workspace.replace_text("answer_keys/sums.toml", '"sums.py"', json.dumps(str(workspace.work_directory / "sums.py")))
    assert "`test_path`" in flawbench("build", "--prove", code=2).stderr
    assert (workspace.work_directory / "sums.py").read_bytes() == CODE.encode()
    monkeypatch.setattr(scratch_runs, "MAX_TREE_BYTES", 10)
    assert "too large" in flawbench("build", "--prove", code=2).stderr


def test_failing_placebo_is_reported(flawbench, workspace, write_key):
    write_key()
    workspace.append_text("answer_keys/sums.toml", '[[placebo]]\nid = "renamed"\nfind = "double"\nreplace = "twice"\n')
    assert 'placebo "renamed"' in flawbench("build", "--prove").stderr


def test_command_added_after_planting_runs_in_project_root(flawbench, workspace):
    (original,) = workspace.copy_starter_sources("tool_loans.py")
    workspace.write_file("project/src/loans.py", original.read_bytes())
    workspace.write_file("project/pyproject.toml", "")
    workspace.write_file("project/check.py", f"assert open('src/loans.py', 'rb').read() == {original.read_bytes()!r}")
    flawbench("init", workspace.work_directory / "project" / "src")
    assert "Nothing to prove" in flawbench("build", "--prove").stderr
    flaws = workspace.read_flaws()
    workspace.replace_text("bench.toml", "[[sources]]", '[[sources]]\ntest = ["{python}", "-S", "check.py"]')
    flawbench("build", "--prove")
    assert workspace.read_proof_outcomes() == ["proven"] * len(flaws)
    assert workspace.read_flaws() == flaws


def test_starter_proofs_match_committed_file(flawbench, workspace):
    flawbench("init")
    (workspace.root / "answer_keys/proofs.json").unlink()
    flawbench("build", "--prove")
    stored_proofs = workspace.read_files("answer_keys")["proofs.json"]
    python_flaws = [
        flaw for key in workspace.read_keys().values() if key["source"].endswith(".py") for flaw in key["flaw"]
    ]
    assert list(json.loads(stored_proofs).values()) == ["proven"] * len(python_flaws)
    assert stored_proofs == (REPOSITORY / "answer_keys/proofs.json").read_bytes()
