"""What providers and litellm really send: errors, credentials, truncated prompts and unusual replies."""

import json
import os

import pytest

from flawbench.core.records import Document, Item
from flawbench.dataset.settings import ModelSettings
from flawbench.inference.backends import BackendCall, FatalError, RetryableError
from flawbench.inference.backends.provider import ProviderClient
from flawbench.inference.models import Model
from flawbench.sandbox.processes import run_async

from support import sample_bench
from support.fake_provider import FakeProviderServer, FakeReply, HttpResponse
from support.scripted_reviewers import has_perfect_score, run_model

CLEAN_TEXT = json.dumps(sample_bench.CLEAN)


def send_call(model_id, text="A short text.", **settings):
    client = ProviderClient(Model("test", "provider", ModelSettings(model=model_id, **settings)))
    item = Item(id="1", source="a.md", documents=(Document("a.md", text),))
    return run_async(client.send_call(BackendCall(item=item, documents_text=text, instructions="Review.", timeout=30)))


@pytest.mark.parametrize(
    ("input_tokens", "expected_cause"),
    [(2_048, "too_long"), (4_095, "too_long"), (3_000, "too_long"), (6_000, None), (11_000, None), (0, None)],
)
def test_prompt_that_the_server_cut_is_no_verdict(provider, input_tokens, expected_cause):
    provider.script = lambda request: FakeReply(input_tokens=input_tokens)
    assert send_call("openai/local", "The sea was grey. " * 1470).cause == expected_cause


@pytest.mark.parametrize(
    ("reasoning", "expected_cause"), [(CLEAN_TEXT, None), (f"I could answer {CLEAN_TEXT}, but wait", "unreadable")]
)
def test_reply_in_reasoning_content_is_read_only_if_it_is_whole(provider, reasoning, expected_cause):
    provider.script = lambda request: FakeReply("", reasoning=reasoning)
    response = send_call("openai/local")
    assert (response.text, response.cause) == (reasoning, expected_cause)


def test_oversized_reply_is_not_stored(root, provider, flawbench):
    sample_bench.create_bench(root, sources=1)
    provider.script = lambda request: CLEAN_TEXT + " " * 2_000_000
    assert run_model(flawbench, "gpt", code=3).metrics["no_verdict_causes"] == {"unreadable": 3}
    assert sum(path.stat().st_size for path in root.glob("runs/*/replies.jsonl")) < 10_000


def test_anthropic_overload_lowers_the_concurrency(provider):
    provider.script = lambda request: HttpResponse(
        529, {"error": {"type": "overloaded_error", "message": "Overloaded"}}
    )
    with pytest.raises(RetryableError) as error:
        send_call("claude-sonnet-5-5")
    assert error.value.is_throttled


def test_anthropic_usage_limit_is_a_spent_quota(provider):
    message = "You have reached your specified API usage limits."
    provider.script = lambda request: HttpResponse(
        400, {"error": {"type": "invalid_request_error", "message": message}}
    )
    with pytest.raises(FatalError, match="quota"):
        send_call("claude-sonnet-5-5")


def test_gemini_retry_delay_is_read_from_the_body(provider):
    provider.script = lambda request: HttpResponse(
        429, {"error": {"message": "Slow", "details": [{"retryDelay": "7s"}]}}
    )
    with pytest.raises(RetryableError) as error:
        send_call("gemini/gemini-3.8-flash")
    assert error.value.retry_after == 7


def test_openrouter_403_is_a_refusal_of_one_item(provider):
    provider.script = lambda request: HttpResponse(403, {"error": {"message": "Your input was flagged."}})
    assert send_call("openrouter/vendor/model", api_base=provider.url).cause == "refusal"


def test_ollama_reply_that_was_cut_off_is_no_verdict(provider):
    body = {"message": {"role": "assistant", "content": CLEAN_TEXT}, "done": True, "done_reason": "length"}
    provider.route = lambda method, path, content: HttpResponse(200, body if path == "/api/chat" else {})
    assert send_call("ollama/local", api_base=provider.url, context_window=8192).cause == "cut_off"


@pytest.mark.parametrize(
    ("model_id", "variables", "expected_header"),
    [
        ("bedrock/converse/vendor.model", {"AWS_BEARER_TOKEN_BEDROCK": "bedrock-token"}, "bedrock-token"),
        ("bedrock/converse/vendor.model", {"AWS_ACCESS_KEY_ID": "KEYID", "AWS_SECRET_ACCESS_KEY": "secret"}, "KEYID"),
        ("azure/deployment", {"AZURE_API_KEY": "azure-key"}, "azure-key"),
        ("azure/deployment", {"AZURE_AD_TOKEN": "azure-token"}, "azure-token"),
    ],
)
def test_cloud_credentials_reach_the_server(provider, model_id, variables, expected_header):
    for name in [name for name in os.environ if name.startswith(("AWS_", "AZURE_"))]:
        del os.environ[name]
    os.environ.update(variables, AWS_REGION_NAME="us-east-1", AWS_EC2_METADATA_DISABLED="true")
    provider.script = lambda request: HttpResponse(400)
    assert send_call(model_id, api_base=provider.url).cause == "rejected"
    assert expected_header in str(provider.requests[0].headers)
    assert "openai-test-key" not in str(provider.requests[0].headers)


@pytest.mark.parametrize(
    "model_id", ["bedrock/converse/vendor.model", "vertex_ai/gemini-3.8-flash", "azure/deployment"]
)
def test_cloud_credentials_are_left_to_the_provider(model_id):
    """They may be in a profile, a token file or an instance role, so no variable is required. Nothing is sent."""
    assert ProviderClient(Model("test", "provider", ModelSettings(model=model_id))).api_key is None


@pytest.mark.parametrize("model", ["gpt", "claude", "gemini"])
def test_structured_output_sends_the_schema(bench, provider, flawbench, model):
    def respond(request):
        reply = sample_bench.review_correctly(request)
        return reply | {"findings": [finding | {"class": "logic", "rule": None} for finding in reply["findings"]]}

    provider.script = respond
    (bench / "bench.toml").write_text(f"[models.{model}]\nstructured_output = true", "utf-8")
    assert has_perfect_score(run_model(flawbench, model).metrics)
    assert all('"additionalProperties": false' in json.dumps(request.body) for request in provider.requests)


def test_base_url_variable_that_changes_is_noticed(bench, provider, flawbench):
    run_model(flawbench, "gemini")
    other_server = FakeProviderServer()
    try:
        os.environ["GEMINI_API_BASE"] = other_server.url
        assert "GEMINI_API_BASE" in run_model(flawbench, "gemini").stderr
        assert "GEMINI_API_BASE" in flawbench("run", "-m", "gemini", "--repeats", 2, code=2).stderr
        assert other_server.requests == []
        run_model(flawbench, "gemini", "--fresh")
        assert len(other_server.requests) == 9
    finally:
        other_server.close()
    assert not any("127.0.0.1" in path.read_text("utf-8") for path in bench.glob("runs/*/*.json*"))
