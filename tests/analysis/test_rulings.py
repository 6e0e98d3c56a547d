"""`explain`, `label` and `report --judge`."""

import re

import pytest

from support import sample_bench
from support.fake_provider import FakeReply

EYES_FINDING = sample_bench.FINDINGS["eyes"]
MISLOCATED_FINDING = EYES_FINDING | {"quote": "In the morning the bolt was still shot"}
# Correctly located, but with too few keywords for the catch rule to be certain.
VAGUE_FINDING = {"quote": EYES_FINDING["quote"], "explanation": "Brown? That seems off for her."}


@pytest.fixture
def run_reviewer(bench, provider, flawbench):
    """Return a function that runs a reviewer that gives `reply` on `mara:eyes` and is otherwise correct."""

    def run_with_reply(reply, model="gpt"):
        def script(request):
            return reply if "Mara narrowed her brown" in request.prompt else sample_bench.review_correctly(request)

        provider.script = script
        flawbench("run", "-m", model, code=None)

    return run_with_reply


def get_metrics(flawbench, *options):
    return flawbench("report", "--format", "json", *options).metrics


def get_finding_id(flawbench):
    return re.search(r"- \[(\w+)\]", flawbench("explain", "mara:eyes").stdout)[1]


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        (sample_bench.make_flawed_reply(EYES_FINDING), "caught"),
        (
            sample_bench.make_flawed_reply(sample_bench.NITPICK | {"quote": EYES_FINDING["quote"]}),
            "right place but problem unnamed",
        ),
        (sample_bench.make_flawed_reply(MISLOCATED_FINDING), "named but elsewhere"),
        (sample_bench.CLEAN, "missed"),
        (FakeReply("", "length"), "no verdict (cut_off)"),
    ],
)
def test_explain_shows_outcome_and_anchor(run_reviewer, flawbench, reply, outcome):
    run_reviewer(reply)
    output = flawbench("explain", "mara:eyes").output
    assert f"gpt, repeat 1: {outcome}" in output
    assert 'mara.md, line 3: "had green eyes, like her mother"' in output
    assert "no phantom" in output


def test_explain_lists_candidates_for_ambiguous_or_unknown_flaw(bench, flawbench):
    assert "sources/ines.md:eyes" in flawbench("explain", "eyes", code=2).output
    assert "`eyes`" in flawbench("explain", "eye", code=2).output


def test_label_persists_and_applies_to_identical_finding_from_any_reviewer(run_reviewer, flawbench):
    run_reviewer(sample_bench.make_flawed_reply(EYES_FINDING))
    flawbench("label", get_finding_id(flawbench), "missed")
    run_reviewer(sample_bench.make_flawed_reply(sample_bench.NITPICK, EYES_FINDING), model="claude")
    for model in ("gpt", "claude"):
        metrics = get_metrics(flawbench, "-m", model)
        assert (metrics["catch"]["k"], metrics["overruled"]) == (5, 1)
        assert "Your labels changed 1 ruling." in metrics["notes"]
    assert flawbench("gate", "-m", "gpt", "--format", "json").json["catch"]["k"] == 5


def test_flag_labelled_real_is_not_a_false_flag(bench, provider, flawbench):
    provider.script = lambda request: sample_bench.make_flawed_reply(sample_bench.NITPICK)
    flawbench("run", "-m", "gpt")
    assert get_metrics(flawbench)["false_flag"]["k"] == 3
    flawbench("label", input="y\nn\nq\n")
    assert get_metrics(flawbench)["false_flag"]["k"] == 2
    assert "1 of 1" in flawbench("label", "--list").stdout


def test_interactive_labelling_starts_with_close_calls(bench, run_reviewer, flawbench):
    run_reviewer(sample_bench.make_flawed_reply(VAGUE_FINDING))
    assert VAGUE_FINDING["explanation"] in flawbench("label", "--list").output
    for answer, catch_count in (("y", 6), ("n", 5)):
        flawbench("label", input=f"{answer}\n")
        assert get_metrics(flawbench)["catch"]["k"] == catch_count
        (bench / "labels.jsonl").unlink()


@pytest.mark.parametrize("is_same_problem", [True, False])
def test_judge_receives_one_request_per_close_call(run_reviewer, provider, flawbench, is_same_problem):
    run_reviewer(sample_bench.make_flawed_reply(VAGUE_FINDING, MISLOCATED_FINDING))
    rule_catch_count, judge_catch_count = get_metrics(flawbench)["catch"]["k"], 5 + is_same_problem
    provider.script = lambda request: {"same_problem": is_same_problem}
    provider.requests.clear()
    for _ in range(2):
        metrics = get_metrics(flawbench, "--judge", "claude")
        assert (metrics["catch"]["k"], metrics["judge"]["catch"]["k"]) == (rule_catch_count, judge_catch_count)
        agreement = metrics["judge"]["agreement"]
        assert (agreement["k"], agreement["n"]) == (rule_catch_count == judge_catch_count, 1)
    (request,) = provider.requests
    assert VAGUE_FINDING["explanation"] in request.prompt
