from support.review_repository import review_markers
from support.sandbox import requires_sandbox

CODE = "def keep(rows):\n    return rows[:-1]  # SHORT\n\n\n\n\ndef read(file):\n    with file:  # LEAK\n        pass\n"
SLICE_REPRODUCTION = {
    "test": "import rows\ndef test_finding(): assert rows.keep([1]) == [1]",
    "edits": [{"find": "rows[:-1]", "replace": "rows"}],
}
LEAK_REPRODUCTION = {
    "test": "import io, rows\ndef test_finding(): rows.read(file := io.StringIO()); assert file.closed",
    "edits": [{"find": "with file:", "replace": "if file:"}],
}


@requires_sandbox
def test_execute_sets_aside_only_refuted_findings(repo):
    def reply(request):
        if "claim.json" not in request.prompt:
            return review_markers(request)
        return SLICE_REPRODUCTION if "drops the final row" in request.prompt else LEAK_REPRODUCTION

    repo.provider.script = reply
    repo.commit_files({"rows.py": CODE})
    assert len(repo.review_diff(exit_code=1)["findings"]) == 2
    report = repo.review_diff("--execute", exit_code=1)
    assert [(finding["line"], finding["execution"]["outcome"]) for finding in report["findings"]] == [(2, "confirmed")]
    assert report["set_aside"] == {"refuted": 1}
    assert repo.run_git("status", "--porcelain").strip() == ""
