"""The review result for books, and its machine-readable formats."""

import json

import docx
import pytest

from flawbench.core.records import Document
from flawbench.dataset.items import make_item
from flawbench.scoring.reply_parser import parse_reply

from support import sample_bench
from support.review_repository import (
    get_locations,
    review_markers,
)

MARKUP_TEXT = "See [this](http://example.invalid) {0} <script>x</script> @everyone \x1b[2J"


def make_chapters():
    texts = [sample_bench.make_chapter(name).partition("\n\n")[2] for name in sample_bench.NAMES[:3]]
    texts[1] = texts[1].replace("narrowed her green", "narrowed her brown")
    return {f"Chapter {number}": text for number, text in enumerate(texts, 1)}


def test_book_report_has_a_result_per_chapter_and_lens(repo, flawbench, provider):
    provider.script = lambda request: review_markers(request) | ({"score": 7} if "Be flat." in request.prompt else {})
    repo.write_file("lenses/flat.md", "Be flat.")
    repo.run_bench("first", lens="flat")
    book = "".join(f"# {title}\n\n{text}\n" for title, text in make_chapters().items())
    repo.write_file("book.md", book)
    arguments = ("book.md", "--model", "first", "--lens", "default", "--lens", "flat")
    report = repo.review_paths(*arguments)
    cells = {
        (result["section"], result["reviewer"]): (result["score"], result["flags"]) for result in report["readings"]
    }
    assert [cells[title, "first"] for title in make_chapters()] == [(8, 0), (4, 1), (8, 0)]
    assert [cells[title, "first/flat"] for title in make_chapters()] == [(7, 0), (7, 1), (7, 0)]
    assert report["reviewers"][1]["scores"]["informative"] is False
    assert get_locations(report) == [("book.md", book[: book.index("her brown")].count("\n") + 1)]
    assert "flags 0 in 3 clean chapters" in report["findings"][0]["voices"][0]["record"]
    output = flawbench("review", *arguments).output
    assert "Chapter 1 8, 0 flags 7?, 0 flags Chapter 2 4, 1 flag 7?, 1 flag Chapter 3 8," in output
    assert "uninformative" in output
    assert "7?, 1 flag</td>" in flawbench("review", *arguments, "--format", "html").stdout


def test_docx_finding_is_located_by_chapter(repo, flawbench):
    book = docx.Document()
    for title, text in make_chapters().items():
        book.add_heading(title, 1)
        for paragraph in text.split("\n\n"):
            book.add_paragraph(paragraph)
    book.save(repo.root / "book.docx")
    (finding,) = repo.review_paths("book.docx")["findings"]
    assert (finding["section"], finding["line"]) == ("Chapter 2", None)


@pytest.mark.parametrize("output_format", ["sarif", "rdjson"])
def test_sarif_and_rdjson_report_findings_and_coverage_gaps(repo, flawbench, output_format):
    def read_findings(*arguments):
        text = flawbench("review", "--diff", "main", "--format", output_format, *arguments, code=1).stdout
        review = parse_reply(text, make_item("a.py", [Document("a.py", "")]))
        return [(finding.file, finding.line, finding.rule, finding.severity) for finding in review.findings]

    repo.commit_files({"lib/café menu.py": "\nrows = rows[:-1]  # SHORT\nq = 1  # NIT\n"})
    assert read_findings() == [
        ("lib/café menu.py", 2, "off-by-one", "critical"),
        ("lib/café menu.py", 3, "naming", "minor"),
    ]
    assert read_findings("--model", "second") == [("lib/café menu.py", 1, "not-reviewed", "critical")]


def test_model_output_is_escaped_in_every_format(repo, flawbench, provider):
    provider.script = lambda request: sample_bench.make_flawed_reply(
        {"line": 1, "explanation": MARKUP_TEXT, "class": MARKUP_TEXT}
    )
    formats = ("table", "markdown", "html")
    outputs = {
        output_format: flawbench("review", "app.py", "--format", output_format).stdout for output_format in formats
    }
    rdjson_message = flawbench("review", "app.py", "--format", "rdjson").json["diagnostics"][0]["message"]
    (run,) = json.loads(flawbench("review", "app.py", "--format", "sarif").stdout)["runs"]
    assert not any("\x1b" in text for text in outputs.values())
    assert "<script>" not in outputs["html"]
    for markdown in (outputs["markdown"], rdjson_message):
        assert not any(markup in markdown for markup in ("[this](", "<script>", "@everyone"))
    assert run["results"][0]["message"]["text"].startswith(r"See \[this\](http://example.invalid) {{0}}")
