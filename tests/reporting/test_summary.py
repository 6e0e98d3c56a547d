"""The one-screen summary of `run`, `verify` and `report`."""

import re

import pytest

from flawbench.reporting.blocks import Table
from flawbench.reporting.formats.terminal import render_terminal

from support import judges, sample_bench

LENSES = ["continuity-editor", "structural-editor", "line-editor", "second-reader"]
UNPLANTED_CLASSES = ", ".join(f'"another-unplanted-class-{number}"' for number in range(6))
FIVE_REVIEWERS = ["-m", "gpt", *(f"--lens={lens}" for lens in ("default", *LENSES))]


def answer_as_reviewer_or_judge(review, judge):
    return lambda request: (judge if judges.is_judge_prompt(request.prompt) else review)(request.prompt)


def test_five_reviewers_with_many_notes_fit_in_50_lines(bench, provider, flawbench):
    judges.mark_as_sampled(bench)
    (bench / "lenses").mkdir(exist_ok=True)
    for index, lens in enumerate(LENSES):
        front_matter = (
            f'files: ["*.md", "*.t{index}"]\nclasses: ["continuity", "unplanted-class-{index}", {UNPLANTED_CLASSES}]'
        )
        (bench / "lenses" / f"{lens}.md").write_text(f"---\n{front_matter}\n---\nRead as a {lens}.", "utf-8")
    review = judges.make_reviewer(judges.TRUE_FLAG, judges.INVENTED_FLAG)
    provider.script = answer_as_reviewer_or_judge(
        lambda prompt: "I cannot." if "Petra" in prompt else review(prompt),
        lambda prompt: judges.answer_cases(prompt, lambda case: "yes"),
    )
    for result in (flawbench("run", *FIVE_REVIEWERS, code=3), flawbench("report")):
        lines = result.stdout.splitlines()
        assert len(lines) <= 50
        assert max(map(len, lines)) <= 80
        assert result.stdout.count(" may ") >= 5
        assert "failed calibration" in result.output  # a warning outlasts the routine notes
        assert re.search(r"\d more notes? and all details: `flawbench report --full`", result.output)
    assert "unplanted-class-3" in flawbench("report", "--full").output


def test_next_step_follows_the_state_of_the_findings(bench, provider, flawbench):
    judges.mark_as_sampled(bench)

    def judge_known_cases_only(prompt):
        reply = judges.judge_correctly(prompt)
        for case, ruling in zip(judges.parse_cases(prompt), reply["rulings"], strict=True):
            if "fish market" in case["comment"]:
                ruling["answer"] = "unsure"
        return reply

    provider.script = answer_as_reviewer_or_judge(judges.make_reviewer(judges.TRUE_FLAG), judge_known_cases_only)
    output = flawbench("run", "-m", "gpt", "--no-judge").output
    assert "gpt may not comment for now" in output
    assert "Next: `flawbench verify`" in output
    output = flawbench("verify").output
    assert "Next: `flawbench label`" in output
    assert "flawbench verify" not in output


@pytest.mark.parametrize(
    ("script", "expected_step"),
    [(sample_bench.review_correctly, "review PATH -m gpt"), (sample_bench.report_nothing, "gate -m gpt")],
)
def test_next_step_follows_the_gate(bench, provider, flawbench, script, expected_step):
    provider.script = script
    assert f"Next: `flawbench {expected_step}`" in flawbench("run", "-m", "gpt").output


def test_next_step_prefers_a_better_decision_to_more_catches(root, provider, flawbench):
    sample_bench.create_bench(root, sources=9)

    def review(request):
        reply, name = sample_bench.review_correctly(request), sample_bench.get_character_name(request.prompt)
        if "claude" in request.model:
            return sample_bench.CLEAN if name == "Mara" else reply
        is_noisy = name in sample_bench.NAMES[:4] and not reply["findings"]
        return sample_bench.make_flawed_reply(sample_bench.NITPICK) if is_noisy else reply

    provider.script = review
    output = flawbench("run", "-m", "gpt", "-m", "claude").output
    assert output.index("gpt may comment with low confidence") < output.index("claude may comment.")
    assert "review PATH -m claude" in output


def test_only_report_suggests_a_run_for_missing_verdicts(bench, provider, flawbench):
    provider.script = lambda request: "I cannot." if "Petra" in request.prompt else sample_bench.CLEAN
    assert "flawbench run" not in flawbench("run", "-m", "gpt", code=3).output
    assert "Next: `flawbench run -m gpt`" in flawbench("report").output


def test_net_catch_is_shown_only_if_it_differs_from_the_catch_rate(bench, provider, flawbench):
    provider.script = sample_bench.review_correctly
    assert "Net" not in flawbench("run", "-m", "gpt").stdout
    provider.script = lambda request: {"findings": list(sample_bench.FINDINGS.values())}
    assert "Net catch: " in flawbench("run", "-m", "claude").stdout


def test_wrapping_splits_neither_a_command_nor_a_name():
    command, name = "`flawbench -C bench gate -m gpt -l REVIEW.md`", "claude/continuity-editor"
    table = Table(["Reviewer", *["Caught (95% range)"] * 4], [[name, *["33/33 100% (88-100)"] * 4]])
    text = render_terminal([f"{'word ' * 12}{command}", table])
    assert command in text
    assert name in text
    assert max(map(len, text.splitlines())) <= 80
