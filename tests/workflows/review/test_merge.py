"""The limit on findings per location."""

from flawbench.scoring.deduplication import MAX_FINDINGS_PER_BLOCK

from support import sample_bench
from support.review_repository import (
    LEAK_EDIT,
    LEAK_LINE,
    MARKER_FINDINGS,
    get_lines,
)


def make_minor_findings(quote, count):
    return [{"quote": quote, "explanation": f"w{index}x", "severity": "minor"} for index in range(count)]


def test_location_limit_retains_most_severe_finding_and_blocks(repo, provider):
    repo.edit_file(*LEAK_EDIT)
    major_finding = {"quote": LEAK_LINE, **MARKER_FINDINGS["LEAK"]}
    provider.script = lambda _: sample_bench.make_flawed_reply(
        *make_minor_findings(LEAK_LINE, MAX_FINDINGS_PER_BLOCK + 49), major_finding
    )
    report = repo.review_diff("--advisory", exit_code=1)
    assert report["status"] == "blocked" and "50 findings" in report["not_reviewed"][0]["reason"]
    assert major_finding["explanation"] in [finding["explanation"] for finding in report["findings"]]


def test_duplicates_and_out_of_scope_findings_displace_no_reportable_finding(repo, provider):
    repo.edit_file(*LEAK_EDIT)
    provider.script = lambda _: sample_bench.make_flawed_reply(
        *make_minor_findings("old = open(a)", MAX_FINDINGS_PER_BLOCK), *make_minor_findings(LEAK_LINE, 1) * 300
    )
    report = repo.review_diff()
    assert get_lines(report) == [20] and "1 finding" in report["notes"][0]
