import pytest

SOURCE, KEY = "sources/book/book-02.md", "answer_keys/book-02.toml"


@pytest.fixture(autouse=True)
def planted_bench(flawbench, workspace):
    flawbench("init", workspace.write_book(chapter_count=3))
    flawbench("plant")


def rewrite_planted_passage(workspace):
    """Replace a flaw's `find` text in the original book, and return the flaw's id."""
    passages = {
        edit["find"]: flaw["id"]
        for flaw in workspace.read_keys()["book-02.toml"]["flaw"]
        for edit in flaw.get("edit", [flaw])
    }
    # Whichever flaws were drawn, the chapter must keep its heading and most of its text to be recognized.
    passage = min((passage for passage in passages if "Chapter" not in passage), key=len)
    text = (workspace.root / SOURCE).read_text("utf-8")
    workspace.replace_text("../work/book.md", text, text.replace(passage, "quite new words"))
    return passages[passage]


def test_unchanged_originals_are_up_to_date(flawbench):
    assert "up to date" in flawbench("plant", "--refresh").stdout


def test_refresh_lists_stale_keys_before_updating(flawbench, workspace):
    quoted_flaw_id = f'"{rewrite_planted_passage(workspace)}"'
    before = workspace.read_files()
    preview = flawbench("plant", "--refresh", "--dry-run").stdout
    assert any(f"Stale: {KEY}" in line and quoted_flaw_id in line for line in preview.splitlines())
    assert workspace.read_files() == before
    stdout = flawbench("plant", "--refresh").stdout
    assert stdout.index(quoted_flaw_id) < stdout.index("Updated")
    after = workspace.read_files()
    assert b"quite new words" in after[SOURCE]
    assert {name for name in after if "context" not in name and after[name] != before[name]} == {
        SOURCE,
        KEY,
        "answer_keys/planted.json",
    }
    flawbench("build")


def test_source_with_edited_key_requires_confirmation(flawbench, workspace):
    workspace.append_text(KEY, "# Mine now.\n")
    rewrite_planted_passage(workspace)
    before = workspace.read_files()
    assert "keeps its old text" in flawbench("plant", "--refresh").stdout
    assert workspace.read_files() == before
    assert "Fix your stale key" in flawbench("plant", "--refresh", "--yes").stdout
    assert workspace.read_files()[KEY] == before[KEY]
    assert b"quite new words" in workspace.read_files()[SOURCE]


def test_edited_source_is_not_overwritten(flawbench, workspace):
    rewrite_planted_passage(workspace)
    workspace.append_text(SOURCE, "\nMy own line.\n")
    assert f"{SOURCE} (Chapter 2) was not updated" in flawbench("plant", "--refresh", "--yes").stdout
    assert workspace.read_files()[SOURCE].endswith(b"My own line.\n")


def test_chapter_is_tracked_across_renumbering_and_file_rename(flawbench, workspace):
    old_content = workspace.read_files()[SOURCE]
    workspace.replace_text("../work/book.md", "# Chapter 3", "# Chapter 4")
    workspace.replace_text("../work/book.md", "# Chapter 2", "# Chapter 2\n\nA new chapter.\n\n# Chapter 3")
    (workspace.work_directory / "book.md").rename(workspace.work_directory / "final.md")
    workspace.replace_text("bench.toml", "book.md", "final.md")
    flawbench("plant", "--refresh")
    assert workspace.read_files()[SOURCE] == old_content.replace(b"Chapter 2", b"Chapter 3")


def test_deleted_chapter_remains_in_bench(flawbench, workspace):
    old_content = workspace.read_files()[SOURCE]
    workspace.replace_text("../work/book.md", old_content.decode(), "")
    assert "no longer occurs in book.md" in flawbench("plant", "--refresh").stdout
    assert workspace.read_files()[SOURCE] == old_content


def test_newly_added_secret_is_not_copied(flawbench, workspace):
    workspace.replace_text("../work/book.md", "# Chapter 2\n", "# Chapter 2\n\nghp_" + "a1" * 18 + "\n")
    assert "may hold a secret" in flawbench("plant", "--refresh").stdout
    assert not any(b"ghp_" in content for content in workspace.read_files().values())
