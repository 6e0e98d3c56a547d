import threading

import pytest

from flawbench import Bench, BenchError, Spending

from support import sample_bench


def test_function_model_runs_at_the_requested_concurrency(bench):
    barrier = threading.Barrier(36, timeout=20)
    api = Bench(bench)
    api.add_model("mine", lambda *_: {"findings": [], "score": 1 + barrier.wait() % 9})
    assert api.run("mine", repeats=4, spending=Spending(concurrency=36)).complete


def test_hanging_function_model_times_out(bench):
    release_event = threading.Event()
    api = Bench(bench)
    api.add_model("mine", lambda *_: release_event.wait())
    (metrics,) = api.run("mine", spending=Spending(timeout=0.01)).reviewers
    release_event.set()
    assert metrics.no_verdict.rate == 1


@pytest.mark.parametrize("option", [{"concurrency": 0}, {"budget": float("nan")}, {"timeout": 0}])
def test_invalid_spending_option_is_rejected(option):
    with pytest.raises(BenchError, match=next(iter(option))):
        Spending(**option)


def test_open_bench_detects_a_changed_watch_file(root):
    sample_bench.create_bench(root, settings='[models.bot]\ncommand = ["{python}", "bot.py"]\nwatch = ["bot.py"]')
    (root / "bot.py").write_text("print('CLEAN')", "utf-8")
    api = Bench(root)
    api.run("bot")
    assert api.gate("bot").scorecard is not None
    (root / "bot.py").write_text("print('BUG')", "utf-8")
    assert "model setting" in api.gate("bot").reasons[0]
