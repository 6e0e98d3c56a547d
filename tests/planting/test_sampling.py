def test_only_add_and_all_select_sources(flawbench, workspace):
    flawbench("init", workspace.write_book(chapter_count=6))
    flawbench("plant", "--only", "Chapter 2", "--only", "book-05")
    assert list(workspace.read_sources()) == ["book/book-02.md", "book/book-05.md"]
    flawbench("plant")
    flawbench("plant", "--add", "chapter 1")
    assert [line[0] for line in flawbench("plant", "--list").stdout.splitlines()] == list("**  * ")
    assert "`chapter 9`" in flawbench("plant", "--add", "chapter 9", code=2).stderr
    flawbench("plant", "--all", "--flaws", 1)
    assert len(workspace.read_flaws()) == len(workspace.read_keys()) == 6


def test_resample_selects_different_chapters(flawbench, workspace):
    flawbench("init", workspace.write_book(chapter_count=6))
    flawbench("plant", "--sources", 3)
    first = workspace.read_sources().keys()
    flawbench("plant", "--resample")
    assert len(workspace.read_sources()) == 3
    assert first.isdisjoint(workspace.read_sources())
