"""Each decision of the gate, through the command line. The bench has 16 flaws and 8 twins."""

import json
import shutil
import time
from random import Random
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

from flawbench import Bench
from flawbench.core.records import DOCUMENT_BREAK

from support import sample_bench
from support.fake_provider import HANG, FakeReply, HttpResponse
from support.paths import REPOSITORY

NITPICK_REPLY = sample_bench.make_flawed_reply(sample_bench.NITPICK)
TRUNCATED_REPLY = FakeReply("", "length")


@pytest.fixture
def bench(root):
    return sample_bench.create_bench(root, sources=8)


@pytest.fixture
def run_gate(bench, provider, flawbench):
    """Return a function that runs `script` as `gpt`, if one is given, and returns the gate's JSON."""

    def run_and_evaluate(script=None, *options):
        if script:
            provider.script = script
            flawbench("run", "-m", "gpt", *options, code=None)
        result = flawbench("gate", "-m", "gpt", "--format", "json", code=None)
        assert result.exit_code == (result.json["decision"] == "block")
        return result.json

    return run_and_evaluate


def get_failed_checks(result):
    return {check["name"]: check["allows"] for check in result["checks"] if check["allows"] != "post"}


def join_texts(documents):
    return DOCUMENT_BREAK.join(document.text for document in documents)


def get_reason(result, check_name):
    return next(check["reason"] for check in result["checks"] if check["name"] == check_name)


def override_replies(source_count, reply, on_twins=False):
    """Return a correct reviewer that gives `reply` on the variants, or twins, of the first `source_count` sources."""

    def script(request):
        is_twin = not sample_bench.find_flaw_id(request.prompt)
        is_selected = sample_bench.get_character_name(request.prompt) in sample_bench.NAMES[:source_count]
        return reply if is_selected and is_twin == on_twins else sample_bench.review_correctly(request)

    return script


@pytest.mark.parametrize(
    ("missed_source_count", "net_catch", "decision"),
    [(0, 1, "post"), (2, 0.75, "post_low_confidence"), (4, 0.5, "post_low_confidence"), (5, 0.375, "block")],
)
def test_net_catch_thresholds(run_gate, missed_source_count, net_catch, decision):
    result = run_gate(override_replies(missed_source_count, sample_bench.CLEAN))
    assert (result["decision"], result["net_catch"]) == (decision, net_catch)
    assert get_failed_checks(result).get("net catch", "post") == decision


@pytest.mark.parametrize(("flag_count", "decision"), [(2, "post"), (4, "post_low_confidence"), (5, "block")])
def test_false_flag_thresholds(run_gate, flag_count, decision):
    result = run_gate(override_replies(flag_count, NITPICK_REPLY, on_twins=True))
    assert (result["decision"], result["false_flag"]["k"], result["false_flag"]["n"]) == (decision, flag_count, 8)
    assert get_failed_checks(result).get("false flags", "post") == decision
    assert not result["provisional"]
    assert any("flawbench label" in note for note in result["notes"]) == (decision != "post")


def test_flagging_everything_blocks(run_gate):
    result = run_gate(sample_bench.flag_everything)
    assert result["decision"] == get_failed_checks(result)["false flags"] == "block"


def test_no_verdict_on_variant_counts_as_miss(run_gate):
    result = run_gate(override_replies(5, TRUNCATED_REPLY))
    assert (result["decision"], result["catch"]["k"], result["catch"]["n"]) == ("block", 6, 16)
    assert "10 reviews" in result["notes"][0]


def test_no_verdict_on_control_counts_as_false_flag(run_gate):
    result = run_gate(override_replies(5, TRUNCATED_REPLY, on_twins=True))
    assert (result["decision"], result["false_flag"]["rate"]) == ("block", 5 / 8)


def test_timeouts_block(run_gate):
    assert run_gate(lambda request: HANG, "--timeout", 0.05)["decision"] == "block"


def test_bad_replies_still_count_after_successful_retry(run_gate):
    run_gate(override_replies(2, FakeReply("I would rather not.")))
    result = run_gate(sample_bench.review_correctly)
    assert (result["decision"], list(get_failed_checks(result))) == ("post_low_confidence", ["bad replies"])
    (reason,) = result["reasons"]
    assert "4 of 28" in reason


def test_transport_errors_do_not_count_after_successful_retry(run_gate):
    run_gate(override_replies(2, HttpResponse(503)))
    assert run_gate(sample_bench.review_correctly)["decision"] == "post"


def test_small_bench_limits_decision_and_suggests_sample_size(bench, run_gate):
    for name in sample_bench.NAMES[2:8]:
        (bench / "answer_keys" / f"{name.lower()}.toml").unlink()
    result = run_gate(sample_bench.review_correctly, "--repeats", 5)
    assert result["decision"] == "post_low_confidence"
    assert "4 more sources" in get_reason(result, "controls")
    assert "more flaws" in get_reason(result, "evidence")


@pytest.mark.parametrize(("outside_count", "decision"), [(1, "post"), (2, "block")])
def test_a_kind_of_control_decides_but_never_one_control_alone(bench, run_gate, outside_count, decision):
    names = sample_bench.NAMES[-outside_count:]
    for name in names:
        (bench / "sources" / f"{name}.md").write_text(sample_bench.make_chapter(name), "utf-8")
        (bench / "answer_keys" / f"{name}.toml").write_text(f'source = "sources/{name}.md"\noutside = true', "utf-8")
    result = run_gate(
        lambda request: (
            NITPICK_REPLY
            if sample_bench.get_character_name(request.prompt) in names
            else sample_bench.review_correctly(request)
        )
    )
    assert (result["decision"], result["false_flag"]["rate"]) == (decision, 1)


def test_bench_without_controls_blocks(bench, run_gate):
    existing_flaw = '[[flaw]]\nid = "old"\nclass = "logic"\nanchors = ["bell buoy"]\nexpect = "No buoy is there."\n'
    for key_path in (bench / "answer_keys").iterdir():
        key_path.write_text(key_path.read_text("utf-8") + existing_flaw, "utf-8")
    result = run_gate(sample_bench.review_correctly)
    assert result["decision"] == get_failed_checks(result)["false flags"] == "block"
    assert result["false_flag"]["n"] == 0


def test_only_run_of_current_reviewer_version_counts(bench, run_gate):
    def assert_no_current_run(expected_fragment):
        result = run_gate()
        assert (result["decision"], get_failed_checks(result)) == ("block", {"a current run": "block"})
        assert expected_fragment in result["reasons"][0]

    assert_no_current_run("flawbench run --model gpt --lens default")
    assert run_gate(sample_bench.review_correctly)["decision"] == "post"
    (bench / "lenses" / "default.md").write_text("Look harder.", "utf-8")
    assert_no_current_run("lens text")
    result = run_gate(sample_bench.review_correctly)
    assert (result["decision"], result["lens_versions_tried"]) == ("post", 2)
    (bench / "bench.toml").write_text('[models.gpt]\nmodel = "openai/other"', "utf-8")
    assert_no_current_run("model setting")


def test_items_added_after_run_count_as_missing_verdicts(bench, run_gate):
    run_gate(sample_bench.review_correctly)
    sample_bench.create_bench(bench, sources=12)
    assert run_gate()["decision"] == "block"


def test_expired_run_blocks(bench, run_gate, monkeypatch):
    (bench / "bench.toml").write_text("[gate]\nexpires_days = 30", "utf-8")
    assert run_gate(sample_bench.review_correctly)["decision"] == "post"
    get_real_time = time.time
    monkeypatch.setattr(time, "time", lambda: get_real_time() + 31 * 86_400)
    result = run_gate()
    assert result["decision"] == "block"
    assert "expired" in get_reason(result, "a current run")
    assert run_gate(sample_bench.review_correctly, "--fresh")["decision"] == "post"


def test_samples_are_pooled_unless_model_id_changes(run_gate):
    def reply_as_new_model(request):
        return FakeReply(json.dumps(sample_bench.review_correctly(request)), model="gpt-next")

    run_gate(sample_bench.report_nothing)
    result = run_gate(sample_bench.review_correctly, "--fresh")
    assert (result["decision"], result["net_catch"]) == ("post_low_confidence", 0.5)
    assert run_gate(reply_as_new_model, "--fresh")["decision"] == "post"


def test_configured_threshold_and_require_option(bench, run_gate, flawbench):
    run_gate(override_replies(1, sample_bench.CLEAN))
    flawbench("gate", "-m", "gpt", "--require", "post")
    (bench / "bench.toml").write_text("[gate]\npost = 0.9", "utf-8")
    assert flawbench("gate", "-m", "gpt", "--format", "markdown").stdout.startswith("### gpt may comment with low")
    junit = ElementTree.fromstring(
        flawbench("gate", "-m", "gpt", "--require", "post", "--format", "junit", code=1).stdout
    )
    assert [case.get("name") for case in junit.iter("testcase") if case.find("failure") is not None] == ["net catch"]


@pytest.mark.parametrize(("reviewer", "decision"), [("defects", "post"), ("hasty", "block"), ("style", "block")])
def test_decisions_on_recorded_replies(root, reviewer, decision):
    shutil.copytree(REPOSITORY / "tests" / "data" / "reviews", root, dirs_exist_ok=True)
    rows = map(json.loads, (root / "replies.jsonl").read_text("utf-8").splitlines())
    recorded_replies = {(row["source"], row["variant"]): row["reply"] for row in rows if row["reviewer"] == reviewer}
    bench = Bench(root)
    replies = {
        item.text: recorded_replies[item.source, None if item.control else item.targets[0].flaw.variant]
        for item in bench.dataset.items
    }
    bench.add_model(reviewer, lambda prompt, documents: replies[join_texts(documents)], "1")
    bench.run(reviewer)
    assert bench.gate(reviewer).decision == decision


def test_reviewer_with_95_percent_accuracy_usually_posts_on_starter_bench(root, flawbench):
    flawbench("init")
    shutil.rmtree(root / "runs", ignore_errors=True)
    bench, random, decisions = Bench(root), Random(1), []

    def simulate_reply(item):
        target = item.targets[0]
        start, end = max((*target.anchors, *target.edits), key=lambda span: span.end - span.start)
        finding = {"quote": item.text[start:end], "explanation": target.flaw.expect}
        if item.control:
            finding["explanation"] = "This could be clearer."
        return json.dumps({"findings": [finding] if (random.random() < 0.95) != bool(item.control) else []})

    for model in (f"m{index}" for index in range(25)):
        replies = {item.text: simulate_reply(item) for item in bench.dataset.items}
        bench.add_model(model, lambda prompt, documents, replies=replies: replies[join_texts(documents)], "1")
        bench.run(model)
        decisions.append(bench.gate(model).decision)
    assert decisions.count("post") >= 0.8 * len(decisions)


def test_pooled_samples_do_not_mask_regression_in_latest_sample(run_gate):
    run_gate(sample_bench.review_correctly, "--repeats", 5)
    result = run_gate(sample_bench.report_nothing, "--fresh", "--repeats", 1)
    assert result["decision"] == get_failed_checks(result)["net catch, latest sample"] == "block"


def test_truncated_replies_count_as_bad_under_large_budget(run_gate):
    run_gate(override_replies(2, FakeReply('{"findings": [', "length")), "--budget", 1000)
    assert run_gate(sample_bench.review_correctly)["decision"] == "post_low_confidence"


def test_reviewer_exceptions_count_as_bad_replies(bench):
    def review_or_raise(prompt, documents):
        if should_raise and sample_bench.get_character_name(prompt) == "Mara":
            raise ValueError("simulated failure")
        return sample_bench.review_correctly(SimpleNamespace(prompt=prompt))

    api = Bench(bench)
    api.add_model("mine", review_or_raise, "1")
    for should_raise in (True, False):
        assert api.run("mine").complete != should_raise
    (reason,) = api.gate("mine").reasons
    assert "3 of 27" in reason


def test_result_without_run_identifies_reviewer(run_gate):
    result = run_gate()
    assert (result["decision"], result["model"], result["lens"]) == ("block", "gpt", "default")
