"""Measure the cost and error rates of the checklist's sequential test on simulated reviewers.

python benchmarks/sequential.py [--suites 20000] [--seed 1]
"""

import argparse
from collections.abc import Sequence
from functools import cache
from random import Random

from tabulate import tabulate

from flawbench.workflows.checklist.sequential import StoppingRule

RULE_COUNT = 30
# The probability that one review of a side is correct, for a healthy, a weak and a dead rule.
HEALTHY_ACCURACY, WEAK_ACCURACY, DEAD_ACCURACY = 0.95, 0.6, 0.1


def simulate_item(stopping_rule: StoppingRule, accuracies: Sequence[float], random: Random) -> tuple[int, bool]:
    """Return the call count of one item with a side for each of `accuracies`, and whether all sides passed."""
    call_count, correct_counts = 0, [0] * len(accuracies)
    while round_size := max(
        stopping_rule.count_required_reviews(count, call_count - count) for count in correct_counts
    ):
        call_count += round_size
        for side_index, accuracy in enumerate(accuracies):
            correct_counts[side_index] += sum(random.random() < accuracy for _ in range(round_size))
    return call_count, all(stopping_rule.decide_side(count, call_count - count) == "pass" for count in correct_counts)


def simulate_healthy_suite(
    stopping_rule: StoppingRule, suite_count: int, seed: int, rules_per_twin: int = 1
) -> tuple[float, float]:
    """Return the mean call count, and the fraction of runs that fail although every rule is healthy."""
    random, total_calls, false_alarm_count = Random(seed), 0, 0
    items = [[HEALTHY_ACCURACY]] * RULE_COUNT + [[HEALTHY_ACCURACY] * rules_per_twin] * (RULE_COUNT // rules_per_twin)
    for _ in range(suite_count):
        results = [simulate_item(stopping_rule, accuracies, random) for accuracies in items]
        total_calls += sum(call_count for call_count, _ in results)
        false_alarm_count += not all(passed for _, passed in results)
    return total_calls / suite_count, false_alarm_count / suite_count


def simulate_pass_rate(stopping_rule: StoppingRule, accuracy: float, trial_count: int, seed: int) -> float:
    """Return the pass rate of a rule that fires on its red with probability `accuracy`, and never on its green."""
    random = Random(seed)
    return sum(simulate_item(stopping_rule, [accuracy], random)[1] for _ in range(trial_count)) / trial_count


def compute_expectation(stopping_rule: StoppingRule, accuracy: float) -> tuple[float, float]:
    """Return the exact expected call count and pass probability of one side that is reviewed one call at a time."""

    @cache
    def evaluate_state(correct_count: int, error_count: int) -> tuple[float, float]:
        if decision := stopping_rule.decide_side(correct_count, error_count):
            return correct_count + error_count, decision == "pass"
        calls_if_correct, pass_if_correct = evaluate_state(correct_count + 1, error_count)
        calls_if_error, pass_if_error = evaluate_state(correct_count, error_count + 1)
        return (
            accuracy * calls_if_correct + (1 - accuracy) * calls_if_error,
            accuracy * pass_if_correct + (1 - accuracy) * pass_if_error,
        )

    return evaluate_state(0, 0)


def compute_pass_probability(stopping_rule: StoppingRule, accuracy: float) -> float:
    return compute_expectation(stopping_rule, accuracy)[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suites", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    rows = []
    for name, stopping_rule, rules_per_twin in [
        ("four of five", StoppingRule(repeats=5), 1),
        ("sequential", StoppingRule(), 1),
        ("sequential, 3 rules a twin", StoppingRule(), 3),
    ]:
        suite_result = simulate_healthy_suite(stopping_rule, options.suites, options.seed, rules_per_twin)
        dead_rate = simulate_pass_rate(stopping_rule, DEAD_ACCURACY, 10 * options.suites, options.seed)
        weak_rate = simulate_pass_rate(stopping_rule, WEAK_ACCURACY, 10 * options.suites, options.seed)
        rows.append([name, *suite_result, 1 - dead_rate, weak_rate])
    mean_calls, healthy_rate = compute_expectation(StoppingRule(), HEALTHY_ACCURACY)
    dead_rate = compute_pass_probability(StoppingRule(), DEAD_ACCURACY)
    weak_rate = compute_pass_probability(StoppingRule(), WEAK_ACCURACY)
    side_count = 2 * RULE_COUNT
    rows.append(["sequential, exact", side_count * mean_calls, 1 - healthy_rate**side_count, 1 - dead_rate, weak_rate])
    header = ["Test", "Mean calls", "False alarms", "Dead rule caught", "60% rule passed"]
    print(tabulate(rows, header, "github", floatfmt=("", ".1f", ".1%", ".2%", ".1%")))
    healthy_rate = compute_pass_probability(StoppingRule(is_strict=True), HEALTHY_ACCURACY)
    weak_rate = compute_pass_probability(StoppingRule(is_strict=True), WEAK_ACCURACY)
    print(f"\nA second chance passes {healthy_rate:.1%} of healthy sides and {weak_rate:.1%} of 60% ones.")


if __name__ == "__main__":
    main()
