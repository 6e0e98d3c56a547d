import ast

import pytest

from flawbench.core.tokens import count_tokens
from flawbench.documents import read_parts

BODY = "She walked on along the river\nand thought of nothing much.\n\n" * 80


@pytest.fixture
def split_document(tmp_path):
    def write_and_read(text, name="book.txt", **limits):
        (tmp_path / name).write_bytes(text.encode())
        return read_parts(tmp_path / name, **limits)

    return write_and_read


@pytest.mark.parametrize(
    "headings",
    [
        ["CHAPTER I", "CHAPTER II", "CHAPTER III"],
        ["Prologue", "Chapter One: Dawn", "Chapter Twenty-Two", "Epilogue"],
        ["Chapter the Tenth", "Chapter the Eleventh", "Chapter Twelfth", "Chapter the twenty-first"],
        ["## Chapter 1", "**Chapter 2**"],
        ["1", "2", "3"],
        ["Kapitel 1", "Kapitel 2"],
        ["第一章", "第二章"],
        ["\\chapter{Dawn}\\label{dawn}", "\\chapter*{Copyright law}"],
    ],
)
def test_book_is_split_at_chapter_headings(split_document, headings):
    chapters = [f"{heading}\n\n{BODY}" for heading in headings]
    parts = split_document("A Book\n\nFor my mother\n\n" + "".join(chapters) + "About the Author\n\nShe lives.\n")
    assert [part.text.strip() for part in parts] == [chapter.strip() for chapter in chapters]


def test_licence_contents_and_volume_titles_are_excluded(split_document):
    text = (
        f"Terms of use. {BODY}*** START OF THE PROJECT GUTENBERG EBOOK X ***\n\nContents\n\nCHAPTER I.\nCHAPTER II.\n\n"
        f"VOLUME I\n\nCHAPTER I\n\n{BODY}CHAPTER II\n\n{BODY}VOLUME II\n\nCHAPTER I\n\n{BODY}FINIS\n\n"
        f"*** END OF THE PROJECT GUTENBERG EBOOK X ***\n{BODY}"
    )
    parts = split_document("\ufeff" + text.replace("\n", "\r\n"))
    assert [part.text for part in parts] == [f"CHAPTER {number}\n\n{BODY}"[:-1] for number in ("I", "II", "I")]
    assert [text.splitlines()[part.line - 1] for part in parts] == [part.title for part in parts]


@pytest.mark.parametrize(("name", "heading"), [("book.md", "# {}"), ("book.tex", "\\chapter{{{0}}}\\label{{{0}}}")])
def test_titled_chapters_exclude_dedication_and_acknowledgements(split_document, name, heading):
    titles = ["Dedication", "Dawn", "Dusk", "Acknowledgements"]
    parts = split_document("".join(f"{heading.format(title)}\n\n{BODY}" for title in titles), name, max_tokens=2000)
    assert [part.title for part in parts] == ["Dawn", "Dusk"]


@pytest.mark.parametrize(
    "text",
    [
        f"# Agreement\n\n## Fees\n\n{BODY}## Term\n\n{BODY}",
        f"{BODY}Chapter 3 shows that it holds.\n\n{BODY}Chapter 4 shows the rest.\n",
        "The whole of this matter is set out at much greater length in\nChapter 3.\n\n" * 2,
        f"```\nChapter 1\n\n{BODY}Chapter 2\n\n{BODY}```\n",
    ],
    ids=["contract", "mentions", "wrapped", "fenced"],
)
def test_document_without_chapters_is_not_split(split_document, text):
    assert [part.text for part in split_document(text, "paper.md")] == [text]


@pytest.mark.parametrize("text", [BODY, "One sentence. " * 900, "词" * 3000, "<|endoftext|> " * 400], ids=range(4))
def test_oversized_file_is_split_losslessly_by_token_count(split_document, text):
    parts = split_document(text, max_tokens=300)
    assert all(count_tokens(part.text.strip()) <= 300 for part in parts)
    assert "".join("".join(part.text for part in parts).split()) == "".join(text.split())


def test_prose_splits_between_paragraphs_and_code_between_definitions(split_document):
    assert all(part.text.endswith("much.\n") for part in split_document(BODY, max_tokens=300))
    code = "".join(
        f"# About f{number}.\ndef f{number}(x):\n    y = x\n\n    return y + {number}\n\n\n" for number in range(60)
    )
    parts = split_document(code, "many.py", max_tokens=300)
    assert len(parts) > 1
    assert all(part.text.startswith("# About") for part in parts)
    assert sum(len(ast.parse(part.text).body) for part in parts) == 60


SENTENCES = "The ship went down at night, and nobody on the shore saw it go. " * 2


@pytest.mark.parametrize(
    "text",
    [
        f"{SENTENCES}\n\nChapter 1\n\n{BODY}Chapter 2\n\n{BODY}",
        f"Chapter 1\n\n{BODY}Chapter 2\n\n{BODY}The End\n\nSo the film closed, and we left.\n",
        f"Chapter 1\n\n{BODY}Part Two\n\nIt was all that the card said.\n\nChapter 2\n\n{BODY}",
        f"Copyright Acme\n\n{BODY}## Chapter 1\n\n{BODY}## Chapter 2\n\nFees.\n\n## Acknowledgements\n\n{BODY}",
        f"## Chapter 1\n\n{BODY}## Chapter 2\n\n{BODY}## Acknowledgements\n\nNone.\n\n## Law\n\n{SENTENCES}\n",
    ],
    ids=["opening", "the end", "part", "contract", "clause"],
)
def test_body_text_is_not_classified_as_front_or_back_matter(split_document, text):
    assert " ".join(part.text for part in split_document(text, "work.md")).split() == text.split()
