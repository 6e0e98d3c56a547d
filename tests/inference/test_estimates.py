import re

import pytest

from flawbench.dataset.settings import Settings
from flawbench.inference.models import resolve_model
from flawbench.inference.pricing import get_pricing

from support import sample_bench
from support.fake_provider import FakeReply
from support.scripted_reviewers import run_model


def load_pricing(root, model):
    return get_pricing(resolve_model(root, Settings(), model))


@pytest.mark.parametrize("model", ["gpt", "claude", "gemini"])
def test_built_in_models_are_priced_and_not_deprecated(root, model):
    assert load_pricing(root, model).compute_cost(1, 1) > 0
    assert load_pricing(root, model).deprecation_date is None


def test_dry_run_includes_output_cost_and_needs_no_api_key(bench, flawbench):
    stdout = flawbench("run", "-m", "gpt", "--repeats", 2, "--dry-run").stdout
    match = re.fullmatch(r"gpt: 18 calls, about (\S+) tokens in and (\S+) out, about \$(\S+)\.\n", stdout)
    input_tokens, output_tokens, cost = (float(number.replace(",", "")) for number in match.groups())
    assert input_tokens > 18 * len(sample_bench.make_chapter("Mara").split())
    assert cost == pytest.approx(load_pricing(bench, "gpt").compute_cost(input_tokens, output_tokens), abs=0.005)
    assert not (bench / "runs").exists()


def test_budget_requires_known_price(bench, provider, flawbench):
    stderr = flawbench("run", "-m", "openai/unpriced", "--budget", 1, code=2).stderr
    assert "openai/unpriced" in stderr
    assert "`input_price`" in stderr
    assert provider.requests == []


def test_expensive_run_requires_confirmation(bench, provider, flawbench):
    (bench / "bench.toml").write_text("[models.gpt]\ninput_price = 1000\noutput_price = 1000", "utf-8")
    assert "--yes" in flawbench("run", "-m", "gpt", code=2).stderr
    assert provider.requests == []
    metrics = run_model(flawbench, "gpt", "--yes").metrics
    assert metrics["cost"] == pytest.approx((metrics["tokens"]["input"] + metrics["tokens"]["output"]) / 1000)


def test_long_prompt_is_priced_at_its_tier(root):
    pricing = load_pricing(root, "gpt")
    assert pricing.compute_cost(400_000, 0) > 1.5 * 4 * pricing.compute_cost(100_000, 0)


def read_estimate(flawbench, *options):
    return float(re.search(r"out, about \$([\d.]+\d)", flawbench("run", *options, "--dry-run").stdout)[1])


@pytest.mark.parametrize("has_cache", [True, False])
def test_estimate_for_a_known_reviewer_matches_the_bill(root, provider, flawbench, has_cache):
    sample_bench.create_bench(root, sources=1)
    (root / "sources" / "mara.md").write_text(sample_bench.make_chapter("Mara") + "The sea was grey. " * 4000, "utf-8")

    cached_prompts = set()

    def respond(request):
        input_tokens = len(request.prompt) // 2  # a tokenizer that differs from ours
        is_cached = has_cache and request.prompt in cached_prompts
        cached_prompts.add(request.prompt)
        return FakeReply(input_tokens=input_tokens, cached_tokens=is_cached * (input_tokens - 500), output_tokens=200)

    provider.script = respond
    run_model(flawbench, "gemini", "--repeats", 4)
    cached_prompts.clear()
    estimate = read_estimate(flawbench, "-m", "gemini", "--fresh")
    assert estimate == pytest.approx(run_model(flawbench, "gemini", "--fresh").metrics["cost"], rel=0.1)


def test_estimate_mentions_a_worthwhile_batch_saving(bench, flawbench):
    assert "With --batch" in flawbench("run", "-m", "gpt", "--repeats", 40, "--dry-run").stdout
    direct_cost, batch_cost = (
        read_estimate(flawbench, "-m", "gpt", "--repeats", 40, *flag) for flag in ([], ["--batch"])
    )
    assert batch_cost == pytest.approx(direct_cost / 2, abs=0.01)
