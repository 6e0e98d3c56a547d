"""Typed results, and resuming after an interruption without losing or resending a stored reply."""

import signal
import threading
import time

import pytest

from flawbench import Bench, Spending
from flawbench.core.progress import ProgressReporter
from flawbench.core.records import NoVerdict
from flawbench.inference.lenses import Lens
from flawbench.inference.models import create_function_model
from flawbench.inference.reviewers import Reviewer
from flawbench.inference.runner import ReviewRequest, Runner
from flawbench.storage.run_log import RunStore

from support import sample_bench
from support.fake_provider import HANG
from support.scripted_reviewers import run_model


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def create_runner(root):
    return Runner(root, RunStore(root), {}.__getitem__, Spending(), ProgressReporter())


def parse_integer(text, item):
    return int(text) if text.isdigit() else NoVerdict("unreadable")


def test_results_hold_parsed_outcome_and_all_attempts(bench):
    replies, runner = iter(["invalid", "42"]), create_runner(bench)
    reviewer = Reviewer(create_function_model("counter", lambda *_: next(replies), "1"), Lens("count", "Count."))
    request = ReviewRequest(reviewer, Bench(bench).dataset.items[0], parser=parse_integer)

    (result,) = runner.get_results([request])
    assert (result.outcome, result.attempts) == (NoVerdict("missing"), ())
    assert runner.run_requests([request])[0].outcome == NoVerdict("unreadable")
    result, duplicate = runner.run_requests([request, request])
    assert (result.outcome, [attempt.text for attempt in result.attempts]) == (42, ["invalid", "42"])
    assert duplicate.storage_key == result.storage_key


def test_model_versions_with_same_name_have_separate_run_logs(root):
    runner, lens = create_runner(root), Lens("count", "Count.")
    run_logs = [runner.get_run_log(Reviewer(create_function_model("counter", max, version), lens)) for version in "121"]
    assert run_logs[0] is run_logs[2]
    assert run_logs[0] is not run_logs[1]


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_killed_run_resumes_with_same_metrics(bench, provider, flawbench, spawn, signal_number):
    provider.script = lambda request: sample_bench.review_correctly(request) if request.number < 5 else HANG
    process = spawn(
        "run", "-m", "gpt", "--concurrency", "2", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    wait_until(lambda: len(provider.requests) == 7)
    process.send_signal(signal_number)
    assert "Traceback" not in process.communicate()[1]
    provider.script = sample_bench.review_correctly
    metrics = run_model(flawbench, "gpt").metrics
    assert (metrics["catch"]["k"], metrics["attempts"]["total"], len(provider.requests)) == (6, 9, 7 + 4)


def test_concurrent_runs_send_each_request_once(bench, provider, flawbench, spawn):
    responses_enabled = threading.Event()
    provider.script = lambda request: responses_enabled.wait() and sample_bench.review_correctly(request)
    first_process = spawn("run", "-m", "gpt")
    wait_until(lambda: provider.requests)
    second_process = spawn("run", "-m", "gpt")
    assert any("Waiting" in line for line in second_process.stderr)
    responses_enabled.set()
    assert first_process.communicate()[0] == second_process.stdout.read()
    assert len(provider.requests) == 9
