from flawbench.documents.screening import FLAWBENCH_REPORT


def test_bench_inside_source_directory_does_not_sample_itself(flawbench, workspace):
    workspace.copy_story()
    flawbench("-C", workspace.work_directory, "init", workspace.work_directory)
    flawbench("-C", workspace.work_directory, "build")
    assert "Nothing new" in flawbench("-C", workspace.work_directory, "plant", "--all").stdout


def test_html_report_is_not_sampled_and_cannot_overwrite_an_original(flawbench, root, workspace):
    chapter = workspace.copy_story()[0].read_bytes()
    (root / "one.md").write_bytes(chapter)
    flawbench("init", ".")
    flawbench("run", "--model", "silent")
    for _ in range(2):
        flawbench("report", "--format", "html", "-o", "report.html")
    assert f"report.html: {FLAWBENCH_REPORT}" in flawbench("plant", "--all").stdout
    flawbench("report", "-o", "one.md", code=2)
    assert (root / "one.md").read_bytes() == chapter
