import re
import shutil

import pytest

from flawbench import Bench
from flawbench.dataset.settings import ModelSettings
from flawbench.inference.models import Model
from flawbench.workflows.verify.judges import can_follow_prompt, select_default_judge

from support import judges
from support.fake_batches import FakeBatchApi
from support.judges import TRUE_FLAG, make_reviewer
from support.sample_bench import make_chapter


@pytest.fixture
def judge_prompts(provider):
    """Makes the provider a reviewer with one true flag, and a judge. Collects (model, prompt) of its other tasks."""
    prompts = []

    def reply(request):
        if "is_defect" in request.prompt:
            prompts.append((request.model, request.prompt))
            return {"expect": "Her eyes are green earlier and brown here.", "keywords": ["eye colour", "brown"]}
        if judges.is_judge_prompt(request.prompt):
            prompts.append((request.model, request.prompt))
            return judges.judge_correctly(request.prompt)
        return make_reviewer(TRUE_FLAG)(request.prompt)

    provider.script = reply
    return prompts


def test_own_keys_need_no_judge_until_one_is_configured(bench, flawbench, judge_prompts):
    assert flawbench("run", "-m", "gpt", "--format", "json").metrics["false_flag"]["k"] == 3 and not judge_prompts
    (bench / "bench.toml").write_text('[judge]\nmodel = "claude"\n')
    assert flawbench("run", "-m", "gpt", "--format", "json").metrics["false_flag"]["k"] == 0
    assert {model[:6] for model, _ in judge_prompts} == {"claude"}


def test_batched_reviews_are_judged_directly(bench, flawbench, provider, judge_prompts, monkeypatch):
    monkeypatch.setattr("flawbench.inference.batch.executor.INITIAL_POLL_INTERVAL", 0.001)
    judges.mark_as_sampled(bench)
    batches = FakeBatchApi(provider)
    assert flawbench("run", "-m", "gpt", "--batch", "--format", "json").metrics["control_findings"]["confirmed"] == 3
    assert (len(batches.requests), len(provider.requests)) == (9, len(judge_prompts))


def test_sampled_text_is_verified_inside_the_estimate(bench, flawbench, judge_prompts):
    judges.mark_as_sampled(bench)
    estimated_count = int(re.search(r"(\d+) calls", flawbench("run", "-m", "gpt", "--dry-run").stdout)[1])
    assert flawbench("run", "-m", "gpt", "--format", "json").metrics["control_findings"]["confirmed"] == 3
    assert estimated_count == 9 + len(judge_prompts)
    judge_prompts.clear()
    flawbench("run", "-m", "gpt")
    assert not judge_prompts


def test_no_judge_and_a_rerun_of_older_replies_send_nothing_more(bench, flawbench, judge_prompts):
    judges.mark_as_sampled(bench)
    flawbench("run", "-m", "gpt", "--no-judge")
    shutil.rmtree(bench / "runs/private", ignore_errors=True)
    assert flawbench("run", "-m", "gpt", "--format", "json").metrics["unverified_flag"]["k"] == 3
    assert not judge_prompts


def test_default_judge_that_cannot_answer_is_not_asked_again(bench, flawbench, provider):
    judges.mark_as_sampled(bench)
    prompts = []
    provider.script = lambda request: prompts.append(request.prompt) or make_reviewer(TRUE_FLAG)(request.prompt)
    assert flawbench("run", "-m", "gpt", "--format", "json").metrics["unverified_flag"]["k"] == 3
    prompts.clear()
    flawbench("run", "-m", "gpt")
    assert not prompts
    flawbench("run", "-m", "gpt", "--judge", "gpt", code=3)


def test_weak_key_is_described_then_judged(root, flawbench, judge_prompts):
    (root / "good.md").write_text(text := make_chapter("Mara"), "utf-8")
    (root / "bad.md").write_text(text.replace("her green eyes", "her brown eyes"), "utf-8")
    (root / "bench.toml").write_text("")
    flawbench("plant", "--pair", "bad.md", "good.md")
    metrics = flawbench("run", "-m", "gpt", "--format", "json").metrics
    assert (metrics["catch"]["k"], [entry["passed"] for entry in metrics["judges"]]) == (1, [True])
    assert Bench(root).dataset.keys[0].flaws[0].described_by and len(judge_prompts) == 2


def make_provider_model(model_id, **settings):
    return Model(model_id, "provider", ModelSettings(model=model_id, **settings))


def test_default_judge_is_another_family_or_else_the_reviewer():
    large, small, other = map(make_provider_model, ("gpt-6.2-sol", "azure/o4-mini", "bedrock/us.anthropic.claude-5"))
    assert select_default_judge(large, [small, large, other]) == other
    assert select_default_judge(large, [small, large]) == large
    assert select_default_judge(large, [make_provider_model("claude-5", files=("*.md",)), large]) == large


def test_linter_and_decoy_cannot_judge(bench):
    registry = Bench(bench).registry
    assert not any(can_follow_prompt(registry.get_model(name), []) for name in ("ruff", "quote-echo"))
