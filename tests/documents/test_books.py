import pytest

from flawbench.documents.books import find_chapter_files, select_earlier_chapters

from support.paths import REPOSITORY

CHAPTERS = [(REPOSITORY / "sources" / f"ashgill-{number}.md").read_text("utf-8") for number in (1, 2, 3, 4)]
CONTRACT = (REPOSITORY / "sources" / "services-agreement.txt").read_text("utf-8")


def find_books(texts_by_path):
    return find_chapter_files(texts_by_path, texts_by_path.__getitem__)


@pytest.mark.parametrize(
    "paths",
    [
        ["ch1.md", "ch2.md", "ch10.md", "ch11.md"],
        ["Chapter One.docx", "Chapter Two.docx", "Chapter Twenty.docx", "Chapter Twenty-One.docx"],
        ["01 Room 101.md", "02 Rain.md", "03 The 39 Steps.md", "04 End.md"],
        ["part-1/ch1.md", "part-1/ch2.md", "part-2/ch1.md", "part-2/ch2.md"],
    ],
)
def test_chapters_are_in_reading_order(paths):
    assert find_books(dict(sorted(zip(paths, CHAPTERS, strict=True), reverse=True))) == [paths]


def test_notes_and_old_drafts_are_not_chapters():
    chapters = {f"ch{number}.md": text for number, text in enumerate(CHAPTERS, 1)}
    old_drafts = {f"old/{path}": text.replace("Edith", "Enid") for path, text in chapters.items()}
    others = {"ch2-old.md": "She began quite differently.", "notes.md": "Ideas.", "outline-2027.md": "Plan."}
    assert find_books(old_drafts | others | chapters) == [list(chapters)]


def test_latest_numbered_draft_is_the_book():
    texts = {f"draft-{draft}/ch{number}.md": text for draft in (1, 2) for number, text in enumerate(CHAPTERS, 1)}
    assert find_books(texts) == [[f"draft-2/ch{number}.md" for number in (1, 2, 3, 4)]]


def test_numbered_contracts_are_no_book():
    assert find_books({f"contract-{number}.txt": CONTRACT for number in (1, 2, 3)}) == []


@pytest.mark.parametrize(("max_tokens", "expected"), [(0, []), (250, [1, 2]), (10_000, [0, 1, 2])])
def test_most_recent_chapters_that_fit_are_selected(max_tokens, expected):
    assert list(select_earlier_chapters(["x" * 400] * 5, 3, max_tokens)) == expected
