import re

import pytest

from flawbench import Bench

from support.paths import REPOSITORY

CHAPTERS = [(REPOSITORY / "sources" / f"ashgill-{number}.md").read_text("utf-8") for number in (1, 2, 3, 4)]
NUMBERS = (1, 2, 10, 11)
FIRST_LINE = CHAPTERS[0].split("\n")[2][:80]


@pytest.fixture
def book(root, flawbench):
    """A benched reviewer, its prompts, and the directory of a book whose chapters have the numbers `NUMBERS`."""
    directory = root.parent / "book"
    directory.mkdir()
    for number, text in zip(NUMBERS, CHAPTERS, strict=True):
        (directory / f"ch{number}.md").write_text(text, "utf-8")
    flawbench("init", directory)
    bench, prompts = Bench(root), []
    variants = {item.primary_document.text: item for item in bench.build().items if item.twin}

    def review_chapter(prompt, documents):
        prompts.append(prompt)
        if not (item := variants.get(documents[0].text)):
            return {"findings": [{"quote": FIRST_LINE, "explanation": "Slow."}] if prompts[0] == "live" else []}
        (target,) = item.targets
        start, end = max((*target.edits, *target.anchors), key=lambda span: span.end - span.start)
        return {"findings": [{"quote": item.text[start:end], "explanation": target.flaw.expect}]}

    bench.add_model("reader", review_chapter, version="1")
    bench.run("reader")
    prompts[:] = ["live"]
    return bench, prompts, directory


def test_one_chapter_file_is_read_after_its_earlier_chapters(book):
    bench, prompts, directory = book
    report = bench.review(directory / "ch10.md", "reader")
    assert re.findall(r'<document name="(.*)">', prompts[1]) == ["part-01.txt", "part-02.txt", "ch10.md"]
    assert (report.status, report.findings, report.set_aside) == ("reviewed", [], {})  # it quotes chapter 1 only


def test_conflict_that_quotes_only_the_earlier_chapter_is_reported_at_the_phrase_that_it_cites(book):
    bench, _, directory = book
    (directory / "ch10.md").write_text(CHAPTERS[2] + "\nThen Colonel Zedwick left.\n", "utf-8")
    finding = {"quote": FIRST_LINE, "explanation": "Here he is someone else, but later he is Colonel Zedwick."}
    bench.add_model("reader", lambda prompt, documents: {"findings": [finding]}, version="1")
    (reported,) = bench.review(directory / "ch10.md", "reader").findings
    assert (reported.path, reported.quote) == ("ch10.md", "Colonel Zedwick")


def test_chapters_are_reported_in_reading_order_by_relative_path(book):
    bench, _, directory = book
    report = bench.review(directory, "reader")
    assert [result.path for result in report.readings] == [f"book/ch{number}.md" for number in NUMBERS]
    assert [finding.path for finding in report.findings] == ["book/ch1.md"]
