import shutil

import pytest

from flawbench import Bench
from flawbench.planting.operators import prose
from flawbench.planting.options import SamplingOptions


def find_decline_reasons(output):
    """Return the lines of `output` that start with the name of a prose operator."""
    operator_names = {operator.id for operator in prose.OPERATORS}
    return [line for line in output.splitlines() if line.strip() and line.split()[0].rstrip(":") in operator_names]


def test_init_and_build_create_default_size_bench(flawbench, workspace):
    flawbench("init", workspace.write_book())
    result = flawbench("build")
    keys = workspace.read_keys().values()
    assert len(keys) == len(workspace.read_sources()) == 12
    for key in keys:
        classes = [flaw["class"] for flaw in key["flaw"]]
        assert 1 <= len(classes) == len(set(classes)) <= 4
    assert sum("placebo" in key for key in keys) == 6
    assert len(workspace.read_files("items")) == len(workspace.read_flaws())
    assert len(workspace.read_files("controls")) == 18
    assert "plant --why" in result.stderr
    assert "keywords" not in result.stderr


def test_planting_is_deterministic_and_idempotent(flawbench, workspace):
    book = workspace.write_book(chapter_count=5)
    for directory in ("a", "b"):
        flawbench("-C", directory, "init", book)
        flawbench("-C", directory, "build")
    before = workspace.read_files("a")
    assert before == workspace.read_files("b")
    assert "Nothing new" in flawbench("-C", "a", "plant").stdout
    assert workspace.read_files("a") == before


def test_new_seed_redraws_flaws_in_same_sample_and_persists(flawbench, workspace):
    flawbench("init", *workspace.copy_story())
    flawbench("plant")
    sources, flaws = workspace.read_sources(), workspace.read_flaws()
    assert "in 4 sources" in flawbench("plant", "--seed", 7).stdout
    reseeded_flaws = workspace.read_flaws()
    assert reseeded_flaws != flaws
    assert workspace.read_sources() == sources
    flawbench("plant")
    assert workspace.read_flaws() == reseeded_flaws
    flawbench("plant", "--seed", 1)
    assert workspace.read_flaws() == flaws


def test_deleting_originals_leaves_items_unchanged(flawbench, workspace):
    flawbench("init", workspace.write_book(chapter_count=3))
    flawbench("build")
    items = workspace.read_files("items")
    shutil.rmtree(workspace.work_directory)
    flawbench("plant")
    flawbench("build")
    assert workspace.read_files("items") == items


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("cp1252", "\r\n"), ("utf-8", "\r")]
)
def test_items_are_independent_of_encoding_and_newline(flawbench, workspace, encoding, newline):
    text = workspace.copy_story()[0].read_text("utf-8") + "\n“A naïve café,” she said — déjà vu.\n"
    workspace.write_file("plain/one.md", text)
    workspace.write_file("saved/one.md", text.replace("\n", newline).encode(encoding))
    for directory in ("plain", "saved"):
        flawbench("-C", directory, "init", workspace.work_directory / directory / "one.md")
        flawbench("-C", directory, "build")
    assert workspace.read_files("saved/items") == workspace.read_files("plain/items") != {}


def test_text_without_provable_flaw_is_declined_with_reasons(flawbench, workspace):
    flawbench("init", workspace.write_file("note.txt", "Buy milk.\n"))
    result = flawbench("build", code=2)
    assert find_decline_reasons(result.stderr)
    assert "--draft" in result.stderr
    assert not workspace.read_keys()


def test_why_lists_decline_reasons_without_writing(flawbench, workspace):
    flawbench("init", *workspace.copy_story())
    flawbench("plant")
    before = workspace.read_files()
    (reason,) = [line for line in flawbench("plant", "--why").stdout.splitlines() if "broken-total" in line]
    assert "4 sources" in reason
    assert workspace.read_files() == before


@pytest.mark.parametrize(
    ("arguments", "expected_options"),
    [
        (["--dry-run"], ["--dry-run", "--refresh", "--draft"]),
        (["--rule", "2b"], ["--rule", "--commit", "--pair"]),
        (["--refresh", "--seed", 2], ["--seed", "--refresh"]),
        (["--all", "--sources", 2], ["--all", "--sources"]),
    ],
)
def test_incompatible_options_are_rejected(flawbench, arguments, expected_options):
    stderr = flawbench("plant", *arguments, code=2).stderr
    assert all(option in stderr for option in expected_options)


def test_python_api_plant_reloads_dataset(flawbench, workspace):
    flawbench("init", *workspace.copy_story())
    bench = Bench(workspace.root)
    assert len(bench.plant(SamplingOptions(sources=1)).keys) == len(bench.dataset.keys) == 1
    bench.plant(SamplingOptions(sources=3))
    assert len(bench.dataset.keys) == 3


def test_build_warns_about_unplanted_sources(flawbench, workspace):
    flawbench("init", *workspace.copy_story())
    flawbench("plant", "--pair", workspace.write_file("a.py", "x = 1\n"), workspace.write_file("b.py", "x = 2\n"))
    assert "Run `flawbench plant`" in flawbench("build").stderr
    flawbench("plant")
    assert "Run `flawbench plant`" not in flawbench("build").stderr


def test_summary_leaves_decline_reasons_to_why(flawbench, workspace):
    chapter = workspace.copy_story()[0].read_bytes()
    flawbench("init", workspace.write_file("one.md", chapter))
    output = flawbench("plant").stdout
    assert not find_decline_reasons(output)
    assert "plant --why" in output
