import json
import time

import pytest

from flawbench.dataset.settings import Settings
from flawbench.inference.models import resolve_model
from flawbench.inference.pricing import get_pricing

from support import sample_bench
from support.fake_provider import FakeReply
from support.scripted_reviewers import run_model


@pytest.mark.parametrize(("model", "marker"), [("gpt", "prompt_cache_breakpoint"), ("claude", "cache_control")])
def test_lenses_and_repeats_hit_prompt_cache(root, provider, flawbench, model, marker):
    """The mock server caches the prefix up to `marker` once it has responded, and charges for the cache write."""
    sample_bench.create_bench(root, sources=2)
    for path in (root / "sources").iterdir():
        path.write_text(path.read_text("utf-8") + "The sea was grey. " * 1400, "utf-8")
    for name in "abcd":
        (root / "lenses" / f"{name}.md").write_text(f"Look for faults of kind {name}.", "utf-8")
    pricing, cached_prefixes, costs = get_pricing(resolve_model(root, Settings(), model)), set(), []

    def reply_with_caching(request):
        first_block = request.body["messages"][0]["content"][0]
        prefix = first_block["text"] if marker in first_block else ""
        is_cached = prefix in cached_prefixes
        prefix_price = pricing.cache_read_input_token_cost if is_cached else pricing.cache_creation_input_token_cost
        costs.append(len(prefix) * prefix_price + (len(request.prompt) - len(prefix)) * pricing.input_cost_per_token)
        time.sleep(0.02)
        cached_prefixes.add(prefix)
        return json.dumps(sample_bench.CLEAN)

    provider.script = reply_with_caching
    flawbench("run", "-m", model, *(f"--lens={name}" for name in "abcd"), "--repeats", 3, "--concurrency", 32)
    uncached_cost = sum(len(request.prompt) for request in provider.requests) * pricing.input_cost_per_token
    assert sum(costs) < 0.25 * uncached_cost


def test_provider_key_is_not_sent_to_custom_api_base(bench, provider, flawbench):
    (bench / "bench.toml").write_text(f'[models.custom]\nmodel = "openai/m"\napi_base = "{provider.url}"', "utf-8")
    assert run_model(flawbench, "custom").metrics["cost"] is None
    assert "openai-test-key" not in str(provider.requests[0].headers)


@pytest.mark.parametrize("model", ["gpt", "claude", "gemini"])
def test_changed_model_snapshot_is_reported(bench, provider, flawbench, model):
    provider.script = lambda request: FakeReply(model="snapshot-1" if request.number < 9 else "snapshot-2")
    previous_notes = run_model(flawbench, model).metrics["notes"]
    metrics = run_model(flawbench, model, "--repeats", 2).metrics
    assert metrics["answered_by"] == ["snapshot-1", "snapshot-2"]
    assert any("changed" in note for note in metrics["notes"] if note not in previous_notes)
