"""Seeded simulations of the confidence intervals and of `compare`.

Catch probabilities follow a two-level beta model: one draw per source, then one per flaw within that source.
"""

from dataclasses import dataclass
from itertools import product
from random import Random
from statistics import fmean

from tabulate import tabulate

from flawbench.analysis.paired_difference import PairedScores, estimate_difference
from flawbench.analysis.rates import Tally, compute_rate


@dataclass(frozen=True)
class Scenario:
    source_count: int
    flaws_per_source: int
    repeat_count: int
    true_rate: float
    source_correlation: float = 0.2  # between two flaws of one source
    flaw_correlation: float = 0.6  # between two repeats of one flaw, given its source

    @property
    def seed(self) -> str:
        """The table in docs/measurements.md depends on this exact format."""
        return (
            f"World(sources={self.source_count}, flaws={self.flaws_per_source}, repeats={self.repeat_count}, "
            f"true={self.true_rate}, in_source={self.source_correlation}, in_flaw={self.flaw_correlation})"
        )


def _draw_probability(random: Random, mean: float, correlation: float) -> float:
    if not correlation or not 1e-9 < mean < 1 - 1e-9:
        return mean
    concentration = 1 / correlation - 1
    return random.betavariate(mean * concentration, (1 - mean) * concentration)


def _draw_flaws(random: Random, scenario: Scenario) -> list[tuple[str, float]]:
    """Return the source name and catch probability of each flaw."""
    source_means = [
        _draw_probability(random, scenario.true_rate, scenario.source_correlation) for _ in range(scenario.source_count)
    ]
    return [
        (str(index), _draw_probability(random, mean, scenario.flaw_correlation))
        for index, mean in enumerate(source_means)
        for _ in range(scenario.flaws_per_source)
    ]


def _draw_reviews(random: Random, probability: float, repeat_count: int) -> list[int]:
    return [random.random() < probability for _ in range(repeat_count)]


def simulate_intervals(scenario: Scenario, run_count: int) -> list[tuple[float, float]]:
    """Return the catch-rate interval of each of `run_count` simulated benches."""
    random, repeat_count = Random(scenario.seed), scenario.repeat_count
    catch_rates = (
        compute_rate(
            Tally(source, sum(_draw_reviews(random, probability, repeat_count)), repeat_count)
            for source, probability in _draw_flaws(random, scenario)
        )
        for _ in range(run_count)
    )
    return [(catch_rate.low, catch_rate.high) for catch_rate in catch_rates]


def measure_coverage(scenario: Scenario, run_count: int) -> float:
    """Return the share of simulated intervals that contain the true rate."""
    return fmean(low <= scenario.true_rate <= high for low, high in simulate_intervals(scenario, run_count))


def measure_detection_rate(scenario: Scenario, run_count: int, catch_loss: float = 0) -> float:
    """Return how often catches or false flags differ significantly, if one run loses `catch_loss` of its catches."""
    random, repeat_count = Random(scenario.seed), scenario.repeat_count

    def is_significant(population: Scenario, loss: float) -> bool:
        pairs = [
            PairedScores(
                source,
                1,
                _draw_reviews(random, probability, repeat_count),
                _draw_reviews(random, probability * (1 - loss), repeat_count),
            )
            for source, probability in _draw_flaws(random, population)
        ]
        difference = estimate_difference(pairs)
        return difference.low > 0 or difference.high < 0

    controls = Scenario(scenario.source_count, 1, repeat_count, 0.3, flaw_correlation=scenario.flaw_correlation)
    return fmean(is_significant(scenario, catch_loss) | is_significant(controls, 0) for _ in range(run_count))


def main() -> None:
    true_rates, run_count, rows = (0.05, 0.2, 0.5, 0.8, 0.9, 0.95), 2000, []
    for (source_count, flaws_per_source), repeat_count in product(((6, 2), (12, 3), (30, 4)), (1, 3)):
        size = source_count, flaws_per_source, repeat_count
        coverages = [
            measure_coverage(Scenario(*size, true_rate, correlation), run_count)
            for true_rate, correlation in product(true_rates, (0, 0.2, 0.4))
        ]
        strong_intervals = simulate_intervals(Scenario(*size, 0.9), run_count)
        weak_intervals = simulate_intervals(Scenario(*size, 0.3), run_count)
        false_positive_rates = [
            measure_detection_rate(Scenario(*size, true_rate, flaw_correlation=correlation), run_count)
            for true_rate, correlation in product((0.5, 0.8), (0, 0.6))
        ]
        results = [
            min(coverages),
            fmean(low > high for (low, _), (_, high) in zip(strong_intervals, weak_intervals, strict=True)),
            max(false_positive_rates),
            measure_detection_rate(Scenario(*size, 0.9), run_count, catch_loss=1 / 3),
        ]
        flaw_count = source_count * flaws_per_source
        rows.append([source_count, flaw_count, repeat_count, *(f"{result:.1%}" for result in results)])
    header = ["Sources", "Flaws", "Repeats", "Worst coverage", "90% clear of 30%", "False alarms", "90% to 60% seen"]
    print(tabulate(rows, header, "github"))


if __name__ == "__main__":
    main()
