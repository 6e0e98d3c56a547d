import pytest

from flawbench import Bench, Spending

from support.fake_provider import FakeReply, HttpResponse
from support.scripted_reviewers import run_model


def reply_with_high_usage(request):
    max_tokens = request.body.get("max_completion_tokens") or request.body["max_tokens"]
    return FakeReply(output_tokens=min(3000, max_tokens))


@pytest.mark.parametrize("model", ["gpt", "claude"])
@pytest.mark.parametrize("budget", [0.02, 0.1, 0.6])
def test_budget_is_never_exceeded(bench, provider, flawbench, model, budget):
    provider.script = reply_with_high_usage
    result = run_model(flawbench, model, "--repeats", 5, "--budget", budget, code=3)
    assert budget / 2 < result.metrics["cost"] <= budget
    assert "budget" in result.stderr


def test_token_budget_is_never_exceeded(bench, provider, flawbench):
    provider.script = reply_with_high_usage
    tokens = run_model(flawbench, "gpt", "--token-budget", 12_000, code=3).metrics["tokens"]
    assert 6_000 < tokens["input"] + tokens["output"] <= 12_000


def test_token_limit_in_params_is_rejected(bench, flawbench):
    (bench / "bench.toml").write_text("[models.gpt]\nparams = { max_completion_tokens = 60000 }", "utf-8")
    assert "`max_tokens`" in flawbench("run", "--budget", 1, code=2).output


def test_budget_holds_at_a_scheduled_price(bench, provider, flawbench):
    provider.script = lambda request: FakeReply(output_tokens=request.body["generationConfig"]["max_output_tokens"])
    assert 0.25 < run_model(flawbench, "gemini", "--budget", 0.5, code=3).metrics["cost"] <= 0.5


def test_zero_budget_sends_nothing_to_an_unpriced_model(bench):
    prompts, api = [], Bench(bench)
    api.add_model("unpriced", lambda prompt, documents: prompts.append(prompt), "1")
    assert not api.run("unpriced", spending=Spending(budget=0)).complete
    assert prompts == []


def test_budget_works_on_a_server_that_takes_only_max_completion_tokens(bench, provider, flawbench):
    settings = '[models.custom]\nmodel = "openai/deployment"\ninput_price = 1\noutput_price = 1'
    (bench / "bench.toml").write_text(settings, "utf-8")
    error = {"error": {"message": "'max_tokens' is not supported with this model. Use 'max_completion_tokens'."}}
    provider.script = lambda request: HttpResponse(400, error) if "max_tokens" in request.body else FakeReply()
    run_model(flawbench, "custom", "--budget", 1)
    assert provider.requests[-1].body["max_completion_tokens"] == 16_000
