"""Retries, rate limits and fatal errors. A failed call never becomes a verdict."""

import asyncio
import time
from collections import Counter

import pytest

from flawbench.inference.executor import drain_queue

from support import sample_bench
from support.fake_provider import DROP, HANG, FakeReply, HttpResponse
from support.scripted_reviewers import run_model

PROVIDER_MODELS = ["gpt", "claude", "gemini"]


def fail_first_attempt(failure):
    """Return a provider script that responds to each prompt with `failure` once, and then correctly."""
    attempt_counts = Counter()

    def respond_to_request(request):
        attempt_counts[request.prompt] += 1
        return failure if attempt_counts[request.prompt] == 1 else sample_bench.review_correctly(request)

    return respond_to_request


@pytest.mark.parametrize("model", PROVIDER_MODELS)
@pytest.mark.parametrize(
    "failure",
    [HttpResponse(429), HttpResponse(500), HttpResponse(503, "<html>"), DROP],
    ids=["429", "500", "503", "drop"],
)
def test_transient_error_is_retried_logged_and_not_penalized(bench, provider, flawbench, model, failure):
    provider.script = fail_first_attempt(failure)
    result = run_model(flawbench, model)
    assert result.metrics["catch"]["k"] == 6
    assert len(provider.requests) == 18
    assert result.metrics["attempts"]["bad_replies"] == 0
    assert result.metrics["attempts"]["failed"] == 9 or failure is DROP  # the HTTP client may reconnect by itself
    assert "retrying" in result.stderr or failure is DROP


def test_timeout_is_retried(bench, provider, flawbench):
    provider.script = lambda request: HANG if request.number == 0 else sample_bench.review_correctly(request)
    assert run_model(flawbench, "gpt", "--timeout", 3).metrics["no_verdict"]["k"] == 0


@pytest.mark.parametrize("model", PROVIDER_MODELS)
def test_retry_after_delays_next_request(bench, provider, flawbench, model):
    provider.script = lambda request: (
        HttpResponse(429, headers={"Retry-After": "0.5"}) if request.number == 0 else sample_bench.CLEAN
    )
    run_model(flawbench, model, "--concurrency", 1)
    assert provider.requests[1].at - provider.requests[0].at >= 0.5


def test_requests_per_minute_spaces_requests(bench, provider, flawbench):
    (bench / "bench.toml").write_text("[models.gpt]\nrequests_per_minute = 600", "utf-8")
    start_time = time.monotonic()
    flawbench("run", "-m", "gpt")
    assert provider.requests[-1].at - start_time >= 0.8


def test_long_retry_after_stops_only_that_model(bench, provider, flawbench):
    provider.script = lambda request: (
        HttpResponse(429, headers={"Retry-After": "3600"})
        if "gpt" in request.model
        else sample_bench.review_correctly(request)
    )
    result = run_model(flawbench, "gpt", "-m", "claude", code=3)
    assert [metrics["no_verdict"]["k"] for metrics in result.json["reviewers"]] == [9, 0]
    assert "3600 s" in result.stderr


def test_consecutive_failures_stop_model(bench, provider, flawbench):
    provider.script = lambda request: HttpResponse(500)
    result = run_model(flawbench, "gpt", "--repeats", 20, code=3)
    assert len(provider.requests) < 20 * 9
    assert "consecutive items failed" in result.stderr


@pytest.mark.parametrize(
    ("model", "failure", "expected_hint"),
    [
        *((model, HttpResponse(401), "API_KEY") for model in PROVIDER_MODELS),
        *((model, HttpResponse(404), "no such model") for model in PROVIDER_MODELS),
        ("gpt", HttpResponse(429, {"error": {"message": "Check your plan.", "code": "insufficient_quota"}}), "quota"),
        ("claude", HttpResponse(400, {"error": {"message": "Your credit balance is too low"}}), "credit"),
        ("gemini", HttpResponse(400, {"error": {"message": "API key not valid."}}), "GEMINI_API_KEY"),
    ],
)
def test_fatal_error_stops_model_with_one_message(bench, provider, flawbench, model, failure, expected_hint):
    provider.script = lambda request: failure
    result = flawbench("run", "-m", model, "--repeats", 10, code=3)
    assert len(provider.requests) <= 8
    (message,) = [line for line in result.stderr.splitlines() if "stopped" in line]
    assert expected_hint in message


@pytest.mark.parametrize("model", PROVIDER_MODELS)
@pytest.mark.parametrize(
    ("reply", "expected_cause"),
    [
        (FakeReply(None, refusal="I cannot help with that."), "refusal"),
        (FakeReply(""), "empty"),
        (FakeReply('{"findings": []}', finish="length"), "cut_off"),
        (FakeReply("The weather is mild."), "unreadable"),
    ],
)
def test_unusable_reply_is_resent_on_rerun_and_still_counted(bench, provider, flawbench, model, reply, expected_cause):
    provider.script = lambda request: reply if "# Mara" in request.prompt else sample_bench.review_correctly(request)
    first_metrics = run_model(flawbench, model, code=3).metrics
    assert first_metrics["no_verdict_causes"] == {expected_cause: 3}
    assert (first_metrics["catch"]["n"], first_metrics["false_flag"]["n"]) == (4, 2)
    provider.script = sample_bench.review_correctly
    second_metrics = run_model(flawbench, model).metrics
    assert len(provider.requests) == 12
    assert second_metrics["attempts"] == {"total": 12, "failed": 3, "bad_replies": 3}
    assert "3 of 12" in flawbench("report").output


def test_item_exceeding_context_window_is_not_sent(bench, provider, flawbench):
    (bench / "bench.toml").write_text("[models.gpt]\ncontext_window = 4000", "utf-8")
    (bench / "sources" / "mara.md").write_text(sample_bench.make_chapter("Mara") + "More words. " * 3000, "utf-8")
    assert run_model(flawbench, "gpt", code=3).metrics["no_verdict_causes"] == {"too_long": 3}
    assert len(provider.requests) == 6


@pytest.mark.parametrize("error_type", [OSError, asyncio.CancelledError])
def test_drain_queue_raises_worker_error_ungrouped(error_type):
    queue = asyncio.Queue()
    queue.put_nowait("entry")

    async def run_worker():
        await queue.get()
        raise error_type

    with pytest.raises(error_type):
        asyncio.run(asyncio.wait_for(drain_queue(queue, run_worker, worker_count=2), timeout=30))
