from itertools import product

import pytest
from sequential import (
    HEALTHY_ACCURACY,
    RULE_COUNT,
    compute_expectation,
    compute_pass_probability,
    simulate_healthy_suite,
    simulate_pass_rate,
)

from flawbench.workflows.checklist.sequential import MAX_REVIEWS, StoppingRule


def test_healthy_suite_meets_cost_and_false_alarm_targets():
    mean_calls, false_alarm_rate = simulate_healthy_suite(StoppingRule(), suite_count=1500, seed=1)
    assert mean_calls <= 230
    assert false_alarm_rate <= 0.05


def test_shared_twins_reduce_cost():
    mean_calls, false_alarm_rate = simulate_healthy_suite(StoppingRule(), suite_count=1000, seed=1, rules_per_twin=3)
    assert mean_calls <= 180
    assert false_alarm_rate <= 0.05


def test_dead_and_weak_rules_rarely_pass():
    assert simulate_pass_rate(StoppingRule(), 0.1, trial_count=10_000, seed=1) <= 0.01
    assert simulate_pass_rate(StoppingRule(), 0.6, trial_count=10_000, seed=1) <= 0.34


def test_targets_hold_in_exact_computation():
    mean_calls, pass_probability = compute_expectation(StoppingRule(), HEALTHY_ACCURACY)
    assert 2 * RULE_COUNT * mean_calls <= 230
    assert pass_probability ** (2 * RULE_COUNT) >= 0.95
    assert compute_pass_probability(StoppingRule(), 0.1) <= 0.01
    assert compute_pass_probability(StoppingRule(), 0.6) <= 0.34


def test_five_fixed_repeats_require_four_correct_reviews():
    mean_calls, pass_probability = compute_expectation(StoppingRule(repeats=5), HEALTHY_ACCURACY)
    assert mean_calls == pytest.approx(5)
    assert pass_probability == pytest.approx(HEALTHY_ACCURACY**5 + 5 * HEALTHY_ACCURACY**4 * (1 - HEALTHY_ACCURACY))


def test_strict_threshold_passes_healthy_rules_and_rejects_weak_ones():
    assert compute_pass_probability(StoppingRule(is_strict=True), HEALTHY_ACCURACY) > 0.95
    assert compute_pass_probability(StoppingRule(is_strict=True), 0.6) < 0.02


@pytest.mark.parametrize("stopping_rule", [StoppingRule(), StoppingRule(is_strict=True), StoppingRule(repeats=4)])
def test_round_never_requests_reviews_beyond_a_decision(stopping_rule):
    for correct_count, error_count in product(range(MAX_REVIEWS + 1), repeat=2):
        for extra_reviews in range(stopping_rule.count_required_reviews(correct_count, error_count)):
            for extra_correct in range(extra_reviews + 1):
                extra_errors = extra_reviews - extra_correct
                assert not stopping_rule.decide_side(correct_count + extra_correct, error_count + extra_errors)
