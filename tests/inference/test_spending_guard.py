"""Without a budget, spending stops for approval before it passes $5 or 1.5 times the approved estimate."""

import pytest

from flawbench import Bench
from flawbench.core.progress import ProgressReporter

from support.fake_provider import FakeReply
from support.scripted_reviewers import run_model

# With these prices, 27 replies of the assumed 1,000 tokens cost $2.70.
SETTINGS = "[models.gpt]\ninput_price = 1\noutput_price = 100\n"


@pytest.fixture(autouse=True)
def expensive_model(bench):
    (bench / "bench.toml").write_text(SETTINGS, "utf-8")


@pytest.mark.parametrize("output_tokens", [2_200, 12_000, 40_000])
def test_long_replies_stop_the_run_within_five_dollars(provider, flawbench, output_tokens):
    provider.script = lambda request: FakeReply(output_tokens=output_tokens)
    result = run_model(flawbench, "gpt", "--repeats", 3, code=3)
    assert 0 < result.metrics["cost"] <= 5
    assert result.metrics["attempts"]["total"] == len(provider.requests)
    assert "--yes" in result.stderr


def test_yes_approves_only_the_estimate_and_a_rerun_corrects_it(provider, flawbench):
    provider.script = lambda request: FakeReply(output_tokens=1_800)
    assert run_model(flawbench, "gpt", "--repeats", 6, "--yes", code=3).metrics["cost"] <= 1.5 * 5.5
    assert run_model(flawbench, "gpt", "--yes").metrics["attempts"]["total"] == len(provider.requests) == 54


def test_approval_continues_the_run(bench, provider):
    questions = []

    class ApprovingReporter(ProgressReporter):
        def confirm(self, question):
            questions.append(question)
            return True

    provider.script = lambda request: FakeReply(output_tokens=12_000)
    assert Bench(bench, ApprovingReporter()).run("gpt", repeats=3).complete
    assert len(provider.requests) == 27
    (question,) = questions
    assert "about $32." in question
