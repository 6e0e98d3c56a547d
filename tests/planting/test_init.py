import pytest


def test_init_resolves_relative_path_for_nonexistent_bench_directory(flawbench, workspace):
    workspace.copy_story()
    flawbench("-C", "new/bench", "init", "../work")
    flawbench("-C", "new/bench", "build")
    assert sum(not name.startswith("context/") for name in workspace.read_files("new/bench/sources")) == 4


def test_init_rejects_missing_path_and_existing_bench(flawbench, workspace):
    assert "nowhere" in flawbench("init", "nowhere", code=2).stderr
    assert not workspace.read_files()
    flawbench("init", *workspace.copy_story())
    assert "bench.toml" in flawbench("init", code=2).stderr


@pytest.mark.parametrize(
    ("before", "after"), [(b"*.pyc", b"*.pyc\n.env\n"), (b"a\r\n", b"a\r\n.env\r\n"), (b".env*\n", b".env*\n")]
)
def test_init_adds_dotenv_to_gitignore(flawbench, root, before, after):
    (root / ".gitignore").write_bytes(before)
    flawbench("init")
    assert (root / ".gitignore").read_bytes() == after


@pytest.mark.parametrize(
    ("source_names", "expected_lenses"),
    [
        (["rate_limiter.py", "tool_loans.py"], {"code"}),
        (["services-agreement.txt"], {"contract"}),
        (["ashgill-1.md"], {"continuity", "line-edit", "pacing", "plot", "setup-payoff"}),
        (["rate_limiter.py", "services-agreement.txt"], {"code", "contract"}),
    ],
)
def test_init_writes_only_the_lenses_that_suit_the_files(flawbench, workspace, root, source_names, expected_lenses):
    workspace.copy_starter_sources(*source_names)
    flawbench("init", workspace.work_directory)
    assert {path.stem for path in (root / "lenses").iterdir()} == expected_lenses


def test_advice_names_the_bench_directory(flawbench, workspace):
    assert "`flawbench -C bench build`" in flawbench("-C", "bench", "init", *workspace.copy_story()).stdout
    assert "flawbench -C bench" in flawbench("report", code=2).stderr
