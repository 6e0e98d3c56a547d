"""Adaptive concurrency and pacing, measured in virtual time."""

import math

import pytest

from flawbench.inference import executor
from flawbench.inference.rate_limits import HeaderLimits, SendPosition

from support.simulated_server import SimulatedServer, simulate_calls


@pytest.fixture(autouse=True)
def real_retry_delay(isolated_environment, monkeypatch):
    monkeypatch.setattr(executor, "INITIAL_RETRY_DELAY", 1.0)


def test_healthy_server_needs_two_round_trips():
    seconds, reply_count = simulate_calls(SimulatedServer(latency=4), 288)
    assert (reply_count, seconds // 4) == (288, 2)


def test_varying_reply_times_are_not_mistaken_for_congestion():
    server = SimulatedServer(latency=20, latency_sigma=0.7)
    simulate_calls(server, 800)
    assert server.peak_active_count == 400


@pytest.mark.parametrize(("options", "expected_peak"), [({"concurrency": 50}, 50), ({"backend": "command"}, 8)])
def test_concurrency_stays_under_its_ceiling(options, expected_peak):
    server = SimulatedServer()
    simulate_calls(server, 200, **options)
    assert server.peak_active_count == expected_peak


def test_time_in_a_servers_queue_does_not_cause_a_timeout():
    server = SimulatedServer(latency=60, slot_count=2)
    seconds, reply_count = simulate_calls(server, 100)
    assert (reply_count, server.request_count) == (100, 100)
    assert seconds < 1.01 * 50 * 60
    assert server.peak_active_count <= 32


def test_hung_call_times_out_while_others_complete():
    server = SimulatedServer(latency=10, hung_request_index=0)
    seconds, reply_count = simulate_calls(server, 100, concurrency=2)
    assert (reply_count, server.request_count) == (100, 101)
    assert seconds < 700


@pytest.mark.parametrize("sends_headers", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {"quota": (10, 1)},
        {"quota": (60, 60)},
        {"quota": (50, 5), "sends_retry_after": True},
        {"quota": (60, 60), "is_fixed_window": True, "sends_retry_after": True},
    ],
    ids=str,
)
def test_rate_limit_is_used_but_rarely_exceeded(options, sends_headers):
    server = SimulatedServer(latency=2, sends_headers=sends_headers, **options)
    seconds, reply_count = simulate_calls(server, 300)
    limit, window = server.quota
    assert reply_count == 300
    assert (math.ceil(300 / limit) - 1) * window + server.latency >= 0.85 * seconds
    assert server.rejected_count <= 0.05 * server.request_count


def test_headers_prevent_rejections():
    server = SimulatedServer(latency=2, quota=(60, 60), sends_headers=True)
    simulate_calls(server, 150)
    assert server.rejected_count == 0


def test_one_minute_window_without_retry_after_loses_no_call():
    assert simulate_calls(SimulatedServer(quota=(60, 60), is_fixed_window=True), 200)[1] == 200


def test_random_rejections_do_not_stall_the_run():
    seconds, reply_count = simulate_calls(SimulatedServer(random_rejection_rate=0.1), 400)
    assert reply_count == 400
    assert seconds < 400 * 4 / 8  # what a fixed limit of 8 calls takes without any rejection


def test_permanent_rate_limit_stops_the_model():
    server = SimulatedServer(random_rejection_rate=1)
    seconds, reply_count = simulate_calls(server, 500)
    assert (reply_count, seconds < 100, server.request_count < 30) == (0, True, True)


@pytest.mark.parametrize(
    ("headers", "expected_delay"),
    [
        ({"x-ratelimit-limit-tokens": "6000", "x-ratelimit-remaining-tokens": "0"}, 10),
        ({"X-RateLimit-Limit": "10", "X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "5"}, 0.5),
        (
            {
                "llm_provider-anthropic-ratelimit-input-tokens-limit": "60000",
                "llm_provider-anthropic-ratelimit-input-tokens-remaining": "500",
                "llm_provider-anthropic-ratelimit-input-tokens-reset": "2020-01-01T00:00:00Z",
            },
            0.5,
        ),
        ({"x-ratelimit-limit-requests": "-1", "x-ratelimit-remaining-requests": "nan"}, 0),
    ],
)
def test_rate_limit_headers_delay_the_next_call(headers, expected_delay):
    limits, position = HeaderLimits(), SendPosition(0, 1, 1000)
    limits.update_buckets(headers, position)
    assert limits.get_start_time(position, token_count=1000) == pytest.approx(expected_delay)
