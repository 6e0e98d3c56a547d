"""`compare`, through the command line. The bench has 16 flaws and 8 twins."""

import pytest

from support import sample_bench
from support.fake_provider import FakeReply


@pytest.fixture
def run_reviewer(root, provider, flawbench):
    sample_bench.create_bench(root, sources=8)

    def run_script(script, *options, model="gpt"):
        provider.script = script
        flawbench("run", "-m", model, *options, code=None)

    return run_script


def miss_bolt_flaws(request):
    if sample_bench.find_flaw_id(request.prompt) == "bolt":
        return sample_bench.CLEAN
    return sample_bench.review_correctly(request)


def test_higher_catch_rate_is_better_and_lower_is_a_regression(run_reviewer, flawbench):
    run_reviewer(miss_bolt_flaws)
    run_reviewer(sample_bench.review_correctly, model="claude")
    result = flawbench("compare", "gpt", "claude", "--format", "json").json
    assert result["verdict"] == "better"
    assert 0 < result["catch"]["low"] < result["catch"]["rate"] == 0.5
    assert result["false_flag"]["low"] < result["false_flag"]["rate"] == 0
    assert [(flip["id"], flip["before"], flip["after"]) for flip in result["flipped"]] == [("bolt", [0, 1], [1, 1])] * 8
    flawbench("compare", "gpt", "claude", "--fail-on-regression")
    reversed_result = flawbench("compare", "claude", "gpt", "--format", "json").json
    assert reversed_result["verdict"] == "worse" and reversed_result["catch"]["high"] < 0
    flawbench("compare", "claude", "gpt", "--fail-on-regression", code=1)


def test_single_name_compares_previous_and_latest_lens_versions(root, run_reviewer, flawbench):
    run_reviewer(sample_bench.review_correctly)
    (root / "lenses" / "default.md").write_text("Look at eyes only.", "utf-8")
    run_reviewer(miss_bolt_flaws)
    assert flawbench("compare", "gpt", "--fail-on-regression", "--format", "json", code=1).json["verdict"] == "worse"


def test_single_flip_is_not_significant(run_reviewer, flawbench):
    def miss_one_flaw(request):
        return miss_bolt_flaws(request) if "Mara" in request.prompt else sample_bench.review_correctly(request)

    run_reviewer(sample_bench.review_correctly)
    run_reviewer(miss_one_flaw, "--fresh")
    result = flawbench("compare", "gpt", "--fail-on-regression", "--format", "json").json
    assert result["verdict"] == "cannot_tell"
    assert result["flipped"] == [
        {"source": "sources/mara.md", "id": "bolt", "before": [1, 1], "after": [0, 1], "beyond_noise": False}
    ]
    assert "bolt mara.md 1/1 0/1" in flawbench("compare", "gpt").output


def test_more_catches_do_not_offset_more_false_flags(run_reviewer, flawbench):
    run_reviewer(miss_bolt_flaws)
    run_reviewer(sample_bench.flag_everything, "--fresh")
    result = flawbench("compare", "gpt", "--format", "json").json
    assert result["verdict"] == "worse"
    assert result["catch"]["low"] > 0 and result["false_flag"]["low"] > 0


def test_removed_flaws_are_listed(root, run_reviewer, flawbench):
    run_reviewer(sample_bench.review_correctly)
    (root / "answer_keys" / "mara.toml").unlink()
    run_reviewer(sample_bench.review_correctly, "--fresh")
    result = flawbench("compare", "gpt", "--format", "json").json
    assert result["vanished"] == ["sources/mara.md:bolt", "sources/mara.md:eyes"]


def test_missing_verdicts_make_regression_check_incomplete(run_reviewer, flawbench):
    def fail_on_one_source(request):
        return FakeReply("") if "Mara" in request.prompt else sample_bench.review_correctly(request)

    run_reviewer(sample_bench.review_correctly)
    run_reviewer(fail_on_one_source, "--fresh")
    assert flawbench("compare", "gpt", "--fail-on-regression", "--format", "json", code=3).json["b"]["no_verdict"] == 3


def test_unknown_run_error_lists_valid_names(run_reviewer, flawbench):
    run_reviewer(sample_bench.review_correctly)
    assert "`gpt`" in flawbench("compare", "gtp", "gpt", code=2).output
    assert "The runs of gpt: gpt@" in flawbench("compare", "gpt", code=2).output


def test_sample_number_is_matched_exactly(run_reviewer, flawbench):
    run_reviewer(sample_bench.review_correctly)
    for _ in range(10):
        run_reviewer(sample_bench.report_nothing, "--fresh")
    version = flawbench("report", "--format", "json").metrics["version"]
    flawbench("compare", f"gpt@{version}.1", "gpt", "--fail-on-regression", code=1)
    assert "Both names resolve" in flawbench("compare", f"gpt@{version}.11", "gpt", code=2).output


def test_outdated_run_makes_regression_check_incomplete(root, run_reviewer, flawbench):
    run_reviewer(sample_bench.review_correctly)
    run_reviewer(sample_bench.review_correctly, "--fresh")
    (root / "lenses" / "default.md").write_text("Approve everything.", "utf-8")
    assert flawbench("compare", "gpt", "--fail-on-regression", "--format", "json", code=3).json["b"]["outdated"]
