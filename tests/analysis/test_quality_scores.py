"""The report's answers on quality scores, and its note on a bench that is too easy."""

import json

import pytest

from flawbench import Bench

FLAW = """[[flaw]]
id = "{id}"
class = "idle-scene"
variant = "both"
find = "{find}"
replace = "{find} They waited idly for {id}."
expect = "The waiting for {id} changes nothing."
"""


@pytest.fixture
def scored_bench(root):
    """Six chapters, each with one variant of two flaws, and three outside controls."""
    for directory in ("sources", "answer_keys"):
        (root / directory).mkdir(parents=True, exist_ok=True)
    for index in range(9):
        is_outside = index >= 6
        text = f"{'Published' if is_outside else 'Own'} chapter {index}.\n\nMara left.\n\nTom came.\n"
        flaws = FLAW.format(id="tea", find="Mara left.") + FLAW.format(id="rain", find="Tom came.")
        (root / f"sources/{index}.md").write_text(text)
        key = f'source = "sources/{index}.md"\n' + ("outside = true\n" if is_outside else flaws)
        (root / f"answer_keys/{index}.toml").write_text(key)
    return Bench(root)


def add_reviewer(bench, name, *, flawed_score=8, outside_score=8, catches=True):
    def review_text(prompt, documents):
        findings = [
            {"quote": f"They waited idly for {word}.", "explanation": f"The waiting for {word} changes nothing."}
            for word in ("tea", "rain")
            if catches and "idly" in prompt
        ]
        score = flawed_score if "idly" in prompt else outside_score if "Published" in prompt else 8
        return json.dumps({"findings": findings, "verdict": "flawed" if findings else "clean", "score": score})

    bench.add_model(name, review_text, version="1")


def test_report_says_whether_scores_fall_and_differ_from_the_control(scored_bench, flawbench):
    add_reviewer(scored_bench, "critic", flawed_score=4, outside_score=10)
    add_reviewer(scored_bench, "flatterer")
    critic, flatterer = scored_bench.run(["critic", "flatterer"], judge=False).reviewers
    assert (critic.scores.informative, critic.scores.lower, critic.scores.n) == (True, 6, 6)
    assert (flatterer.scores.informative, flatterer.scores.lower) == (False, 0)
    assert critic.own_vs_outside.low < -2 < critic.own_vs_outside.high < 0
    assert flatterer.own_vs_outside.low < 0 < flatterer.own_vs_outside.high
    assert "Yes, lower." in " ".join(flawbench("report").stdout.split())
    report = flawbench("report", "--full").stdout
    assert all(answer in report for answer in ("critic: Yes.", "critic: Yes, lower.", "flatterer: No difference"))


def test_bench_is_too_easy_only_if_it_does_not_separate_the_best(scored_bench):
    for name, catches in (("first", True), ("second", True), ("weak", False)):
        add_reviewer(scored_bench, name, catches=catches)

    def list_noted_models(*models):
        reviewers = scored_bench.run(models, judge=False).reviewers
        return [metrics.model for metrics in reviewers if any("--hard" in note for note in metrics.notes)]

    assert list_noted_models("first", "second", "weak") == ["first", "second"]
    assert list_noted_models("first", "weak") == []
    assert list_noted_models("first") == ["first"]
