"""`run --batch`: the same records at half the price, and no request submitted twice."""

import json
from random import Random

import pytest

from flawbench.inference.batch import executor

from support import sample_bench
from support.fake_batches import EXPIRED, FakeBatchApi
from support.fake_provider import DROP, FakeReply, HttpResponse
from support.scripted_reviewers import has_perfect_score, run_model

MODELS = ["gpt", "claude", "gemini"]


class Killed(BaseException):
    """Ends a command at an arbitrary point."""


@pytest.fixture
def batches(bench, provider, monkeypatch):
    monkeypatch.setattr(executor, "INITIAL_POLL_INTERVAL", 0.001)
    provider.script = sample_bench.review_correctly
    return FakeBatchApi(provider)


@pytest.mark.parametrize("model", MODELS)
def test_batch_sends_the_same_requests_at_half_the_price(batches, provider, flawbench, model):

    batch_metrics = run_model(flawbench, model, "--batch", "--repeats", 2).metrics
    assert (len(batches.jobs), provider.requests) == (1, [])
    run_model(flawbench, model, "--batch")
    assert len(batches.jobs) == 1
    direct_metrics = run_model(flawbench, model, "--fresh").metrics
    assert batch_metrics["catch"] == direct_metrics["catch"]
    assert batch_metrics["tokens"] == direct_metrics["tokens"]
    assert batch_metrics["cost"] == pytest.approx(direct_metrics["cost"] / 2, rel=0.01)
    batch_bodies, direct_bodies = (
        sorted(json.dumps(request.body, sort_keys=True) for request in source.requests)
        for source in (batches, provider)
    )
    assert batch_bodies == direct_bodies


@pytest.mark.parametrize("model", MODELS)
def test_failed_and_expired_requests_are_retried_once(batches, provider, flawbench, model):
    def respond(request):
        failures = {0: EXPIRED, 1: HttpResponse(500), 2: HttpResponse(400), 3: FakeReply(finish="length"), 9: EXPIRED}
        return failures.get(request.number) or sample_bench.review_correctly(request)

    provider.script = respond
    metrics = run_model(flawbench, model, "--batch", code=3).metrics
    assert [len(job.requests) for job in batches.jobs] == [9, 2]
    assert metrics["no_verdict_causes"] == {"transport": 1, "rejected": 1, "cut_off": 1}
    assert has_perfect_score(run_model(flawbench, model, "--batch").metrics)
    assert len(batches.jobs[-1].requests) == 3


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(("state", "expected_job_count"), [("failed", 2), ("cancelled", 1)])
def test_failed_job_gives_no_verdicts(batches, flawbench, model, state, expected_job_count):
    batches.on_create = lambda job: setattr(job, "state", state)
    assert run_model(flawbench, model, "--batch", code=3).metrics["no_verdict"]["k"] == 9
    assert len(batches.jobs) == expected_job_count


@pytest.mark.parametrize("model", MODELS)
def test_job_whose_id_was_lost_is_found(batches, flawbench, model):
    run_model(flawbench, model, "--batch")  # a job of the same size, which must not be mistaken for the second
    batches.on_create = lambda job: DROP
    assert has_perfect_score(run_model(flawbench, model, "--batch", "--fresh").metrics)
    assert len(batches.jobs) == 2


def test_refused_job_is_not_resumed(batches, flawbench):
    batches.on_create = lambda job: batches.jobs.clear() or HttpResponse(401)
    assert "OPENAI_API_KEY" in run_model(flawbench, "gpt", "--batch", code=3).stderr
    batches.on_create = lambda job: None
    assert has_perfect_score(run_model(flawbench, "gpt", "--batch").metrics)


@pytest.mark.parametrize("model", MODELS)
def test_kill_at_any_write_never_submits_twice(bench, batches, provider, flawbench, monkeypatch, model):
    """Kills the command before or after each write to `batches.jsonl`, and then amid the replies."""
    (bench / "lenses" / "other.md").write_text("Find faults.", "utf-8")
    options, random = ("--fresh", "-l", "default", "-l", "other"), Random(1)
    for job_count, kill_index in enumerate([*range(8), random.randrange(8, 44)], 1):
        countdown = iter(range(kill_index, -1, -1))

        def kill_around(function, countdown=countdown):
            def call_function(*arguments):
                if next(countdown, None) == 0:
                    raise Killed
                result = function(*arguments)
                if next(countdown, None) == 0:
                    raise Killed
                return result

            return call_function

        with monkeypatch.context() as patch:
            patch.setattr(executor, "append_batch_record", kill_around(executor.append_batch_record))
            patch.setattr(executor.RunLog, "add_reply", kill_around(executor.RunLog.add_reply))
            with pytest.raises(Killed):
                run_model(flawbench, model, "--batch", *options)
        # Once the job exists, even a command without --batch collects it.
        rerun_options = options if len(batches.jobs) == job_count and kill_index % 2 else ("--batch", *options)
        reviewers = run_model(flawbench, model, *rerun_options).json["reviewers"]
        assert all(has_perfect_score(metrics) and metrics["attempts"]["total"] == 9 for metrics in reviewers)
        assert (len(batches.requests), provider.requests) == (18 * job_count, [])


def test_budget_holds(batches, provider, flawbench):
    provider.script = lambda request: FakeReply(output_tokens=min(9_000, request.body["max_completion_tokens"]))
    assert 0.15 < run_model(flawbench, "gpt", "--batch", "--budget", 0.3, code=3).metrics["cost"] <= 0.3


def test_long_replies_are_noticed_before_a_large_job(batches, provider, flawbench):
    provider.script = lambda request: FakeReply(output_tokens=12_000)
    assert "--yes" in run_model(flawbench, "gpt", "--batch", "--repeats", 30, code=3).stderr
    assert (len(provider.requests), batches.jobs) == (3, [])


def test_provider_without_a_batch_api_is_refused(batches, flawbench):
    assert "without --batch" in flawbench("run", "-m", "groq/llama", "--batch", code=2).stderr
