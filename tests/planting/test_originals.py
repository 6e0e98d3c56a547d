import os
import re
import shutil
import sys

import pytest

from support.paths import REPOSITORY


@pytest.fixture
def published_book(workspace):
    chapter = (
        "Mr. Darrow came down late. “Clara,” said Mr. Darrow, “where is Clara’s coat?”\n\n"
        "Clara said nothing, and she looked at Mrs. Darrow. Mr. Darrow’s temper was known to Clara.\n\n"
    )
    chapters = "".join(f"CHAPTER {number}\n\n{chapter}" for number in range(1, 9))
    licence = "*** END OF THE PROJECT GUTENBERG EBOOK DARROW ***\nDonations are welcome.\n"
    return workspace.write_file("published/darrow.txt", chapters + licence)


def read_outside_controls(workspace):
    return [
        (workspace.root / key["source"]).read_text("utf-8")
        for key in workspace.read_keys().values()
        if key.get("outside")
    ]


def test_sampling_weights_files_by_size(flawbench, workspace):
    workspace.write_book(chapter_count=40)
    for number in range(8):
        workspace.write_file(
            f"note-{number}.md", f"Note {number}: a fee of thirty (30) pounds is due in ten (10) days.\n"
        )
    flawbench("init", workspace.work_directory)
    flawbench("plant")
    assert sum("book" in name for name in workspace.read_sources()) > 6


def test_sampling_prefers_code_and_alternates_between_paths(flawbench, workspace):
    for path in workspace.copy_starter_sources("snapshots.py", "tool_loans.py", "rate_limiter.py"):
        workspace.write_file(f"repo/{path.name}", path.read_bytes())
        workspace.write_file(f"repo/tests/test_{path.name}", path.read_bytes() + b"\n# a test\n")
    workspace.write_file("repo/README.md", workspace.copy_story()[0].read_bytes())
    flawbench("init", workspace.work_directory / "repo", *workspace.copy_starter_sources("services-agreement.txt"))
    flawbench("plant", "--sources", 4)
    expected = ["repo/rate_limiter.py", "repo/snapshots.py", "repo/tool_loans.py", "services-agreement.txt"]
    assert list(workspace.read_sources()) == expected


def test_files_in_sources_are_used_in_place(flawbench, workspace):
    workspace.copy_story()
    shutil.copytree(workspace.work_directory, workspace.root / "sources")
    flawbench("build")
    assert workspace.read_sources() == workspace.read_files("../work")
    assert len(workspace.read_keys()) == 4


def test_outside_control_is_renamed_consistently_across_chapters(flawbench, workspace, published_book):
    flawbench("init", *workspace.copy_story(), "--control", published_book)
    flawbench("build")
    texts = read_outside_controls(workspace)
    assert len(texts) == 6
    assert len({text.partition("\n")[2] for text in texts}) == 1
    assert not re.search(r"Darrow|Clara|Donations", "".join(texts))
    (surname,) = set(re.findall(r"Mrs?\. (\w+)", texts[0]))
    assert f"Mr. {surname}’s temper" in texts[0]
    assert all(text.encode() in workspace.read_files("controls").values() for text in texts)


def test_refresh_applies_configured_names(flawbench, workspace, published_book):
    flawbench("init", *workspace.copy_story(), "--control", published_book)
    flawbench("plant")
    workspace.replace_text(
        "bench.toml", "control = true", 'control = true\nnames = { Darrow = "Quill", Clara = "Hester" }'
    )
    flawbench("plant", "--refresh")
    assert all(
        "“Hester,” said Mr. Quill, “where is Hester’s coat?”" in text for text in read_outside_controls(workspace)
    )


def test_control_inside_source_directory_gets_no_flaw(flawbench, workspace, published_book):
    workspace.copy_story()
    flawbench("init", workspace.work_directory, "--control", published_book)
    flawbench("plant", "--all")
    assert all(key.get("outside", False) == ("darrow" in name) for name, key in workspace.read_keys().items())


def test_controls_share_a_document_name_and_are_scored_by_kind(flawbench, workspace, published_book):
    flawbench("init", *workspace.copy_story(), "--control", published_book)
    flawbench("build")
    assert {key["name"] for key in workspace.read_keys().values()} == {"document.md"}
    (metrics,) = flawbench("run", "--model", "flag-everything", "--format", "json").json["reviewers"]
    assert {kind: rate["n"] for kind, rate in metrics["false_flag_by_control"].items()} == {
        "own": 4,
        "outside": 6,
        "placebo": 4,
    }


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
@pytest.mark.parametrize("is_in_sources", [False, True])
def test_non_utf8_filename_is_sanitized_in_copy(flawbench, workspace, is_in_sources):
    chapter = (REPOSITORY / "sources/ashgill-1.md").read_bytes()
    directory = workspace.root / "sources" if is_in_sources else workspace.work_directory
    directory.mkdir(exist_ok=True)
    (directory / os.fsdecode(b"caf\xe9.txt")).write_bytes(chapter)
    flawbench("init", directory)
    flawbench("build")
    assert [key["source"].rpartition("/")[2] for key in workspace.read_keys().values()] == ["café.txt"]
