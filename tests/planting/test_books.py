import pytest

from flawbench import Bench
from flawbench.inference.prompts import fit_to_window, render_documents

from support.paths import REPOSITORY


@pytest.fixture
def twins(workspace, flawbench):
    """The twin of each chapter of the starter's story, in reading order."""
    workspace.copy_story()
    workspace.write_file("notes.md", (REPOSITORY / "tests/data/reviews/sources/ferry.md").read_bytes())
    flawbench("init", workspace.work_directory)
    flawbench("plant", "--sources", 4)
    return sorted(
        (item for item in Bench(workspace.root).dataset.items if item.control == "own"), key=lambda i: i.source
    )


def test_each_chapter_follows_the_earlier_ones_in_a_shared_prefix(twins):
    texts = [twin.primary_document.text for twin in twins]
    assert [[document.text for document in twin.earlier_documents] for twin in twins] == [texts[:n] for n in range(4)]
    third_prompt, fourth_prompt = (render_documents(twin.documents) for twin in twins[2:])
    assert fourth_prompt.startswith(third_prompt[: third_prompt.index(texts[1]) + len(texts[1])])
    assert fourth_prompt.index(texts[2]) < fourth_prompt.index(texts[3])
    assert "ashgill" not in fourth_prompt


def test_small_window_drops_the_oldest_chapters(twins):
    documents = fit_to_window(twins[3].documents, 1.6 * sum(len(twin.primary_document.text) for twin in twins[2:]) / 4)
    assert [document.name for document in documents] == ["document.md", "part-03.txt"]


def test_unused_chapter_copies_are_deleted(twins, workspace, flawbench):
    flawbench("plant", "--only", "ashgill-2")
    assert [path.rpartition("/")[2] for path in workspace.read_files("sources/context")] == ["part-01.txt"]


def test_long_contract_is_one_item(workspace, flawbench):
    contract = (REPOSITORY / "sources/services-agreement.txt").read_text("utf-8")
    flawbench("init", workspace.write_file("agreement.txt", contract + "\n\nThe Supplier shall act.\n" * 3000))
    flawbench("plant")
    assert list(workspace.read_sources()) == ["agreement.txt"]


def test_book_in_another_language_gets_one_line_with_the_fix(workspace, flawbench):
    chapter = "Am Morgen ging Greta über den Hof zur Scheune, wo ihr Bruder schon wartete.\n\n" * 20
    flawbench("init", workspace.write_file("buch.md", "".join(f"# Kapitel {n}\n\n{n} {chapter}" for n in range(1, 5))))
    lines = flawbench("plant", code=2).stderr.splitlines()
    assert [line for line in lines if "English" in line and "--draft" in line] == lines[1:2]
    assert len(lines) == 3


def test_garbled_pdf_is_named_and_is_no_source(workspace, flawbench, monkeypatch):
    text = (REPOSITORY / "sources/library-report.md").read_text("utf-8") + "\x12\uf8ee x \x13\uf8f9\n" * 4
    monkeypatch.setattr("flawbench.documents.pdf.convert_pdf", lambda data, name: text)
    workspace.write_file("paper.pdf", b"%PDF")
    workspace.copy_starter_sources("services-agreement.txt")
    flawbench("init", workspace.work_directory)
    assert "paper.pdf" in flawbench("plant").stdout
    assert list(workspace.read_sources()) == ["work/services-agreement.txt"]


def test_chapters_are_cached_once_for_all_their_items(twins, provider, flawbench):
    flawbench("run", "-m", "claude", "--no-judge")
    contents = [request.body["messages"][0]["content"] for request in provider.requests if "part-03" in request.prompt]
    assert len(contents) > 1
    assert len({content[0]["text"] for content in contents}) == 1
    assert all("cache_control" in content[0] for content in contents)


def test_rates_are_grouped_by_distance_to_the_evidence(twins, workspace, flawbench):
    metrics = flawbench("run", "-m", "silent", "--format", "json").metrics
    later_keys = [key for key in workspace.read_keys().values() if key.get("earlier")]
    is_cross_chapter = [flaw["id"].startswith("cross-chapter") for key in later_keys for flaw in key["flaw"]]
    counts = {name: group["catch"]["n"] for name, group in metrics["by_distance"].items()}
    assert counts.pop("same chapter") == is_cross_chapter.count(False)
    assert sum(counts.values()) == is_cross_chapter.count(True) > 0
