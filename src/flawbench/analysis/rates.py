"""Rates and their 95% confidence intervals.

Repeats of one flaw are correlated, and so are flaws in one source. An interval therefore uses an effective sample
size (Korn and Graubard, 1998) in the adjusted Wald formula (Agresti and Coull, 1998).
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import hypot, sqrt
from typing import NamedTuple

from flawbench.core.records import Record

Z_95 = 1.959964
MIN_SOURCES_TO_GENERALIZE = 6  # with fewer sources, an interval describes only the tested documents

# The within-source correlation cannot be estimated from a few sources, so it is assumed to be at least this.
_MIN_SOURCE_CORRELATION = 0.3


class Tally(NamedTuple):
    """`k` successes in `n` repeats of one flaw or one control."""

    source: str
    k: int
    n: int


class Rate(Record, frozen=True):
    """The proportion `k / n` and its interval. All three floats are None if `n` is 0."""

    k: int
    n: int
    rate: float | None = None
    low: float | None = None
    high: float | None = None


class Estimate(Record, frozen=True):
    """A difference between two rates, over `n` flaws or controls."""

    n: int
    rate: float | None = None
    low: float | None = None
    high: float | None = None


def compute_rate(tallies: Iterable[Tally]) -> Rate:
    """Pool `tallies` into one rate with a 95% interval."""
    nonempty = [tally for tally in tallies if tally.n]
    k, n = sum(tally.k for tally in nonempty), sum(tally.n for tally in nonempty)
    if not n:
        return Rate(0, 0)
    return Rate(k, n, k / n, *compute_interval(k / n, compute_effective_sample_size(nonempty)))


def compute_effective_sample_size(tallies: Sequence[Tally]) -> float:
    """Return the number of independent trials that has the same variance as `tallies`, clustered by source."""
    tallies_by_source: dict[str, list[Tally]] = defaultdict(list)
    for tally in tallies:
        tallies_by_source[tally.source].append(tally)
    source_totals = [
        (sum(tally.k for tally in group), sum(tally.n for tally in group)) for group in tallies_by_source.values()
    ]
    total_n = sum(n for _, n in source_totals)
    proportion = sum(k for k, _ in source_totals) / total_n
    source_squares = sum(n**2 for _, n in source_totals)
    tally_squares = sum(tally.n**2 for tally in tallies)
    max_size = total_n**2 / (_MIN_SOURCE_CORRELATION * source_squares + (1 - _MIN_SOURCE_CORRELATION) * tally_squares)
    squared_residuals = sum((k - proportion * n) ** 2 for k, n in source_totals) / total_n**2
    if len(source_totals) < 2 or squared_residuals < 1e-12:
        return max_size
    degrees_of_freedom = len(source_totals) - 1
    variance = squared_residuals * len(source_totals) / degrees_of_freedom
    estimated_size = proportion * (1 - proportion) / variance * (Z_95 / compute_t_quantile(degrees_of_freedom)) ** 2
    return min(max_size, max(estimated_size, total_n**2 / source_squares))


def compute_interval(proportion: float, sample_size: float) -> tuple[float, float]:
    """Return the bounds of the 95% Agresti-Coull interval."""
    adjusted_size = sample_size + Z_95**2
    center = (proportion * sample_size + Z_95**2 / 2) / adjusted_size
    margin = Z_95 * sqrt(center * (1 - center) / adjusted_size)
    return max(0.0, center - margin), min(1.0, center + margin)


def compute_t_quantile(degrees_of_freedom: int) -> float:
    """Return the 97.5% quantile of Student's t (Abramowitz and Stegun 26.7.5). scipy takes two seconds to import."""
    if degrees_of_freedom < 3:
        return (12.706, 4.303)[degrees_of_freedom - 1]
    return (
        Z_95
        + 2.372272 / degrees_of_freedom
        + 2.822499 / degrees_of_freedom**2
        + 2.555850 / degrees_of_freedom**3
        + 1.589534 / degrees_of_freedom**4
    )


def compute_net_rate(pairs: Iterable[tuple[Tally, Tally]]) -> Estimate:
    """Return the mean of first rate minus second, over the `pairs` with data on both sides (Newcombe, 1998)."""
    complete_pairs = [(first, second) for first, second in pairs if first.n and second.n]
    if not complete_pairs:
        return Estimate(0)
    estimates = []
    for tallies in zip(*complete_pairs, strict=True):
        mean = sum(tally.k / tally.n for tally in tallies) / len(tallies)
        estimates.append((mean, *compute_interval(mean, compute_effective_sample_size(tallies))))
    (first_mean, first_low, first_high), (second_mean, second_low, second_high) = estimates
    difference = first_mean - second_mean
    return Estimate(
        len(complete_pairs),
        difference,
        difference - hypot(first_mean - first_low, second_high - second_mean),
        difference + hypot(first_high - first_mean, second_mean - second_low),
    )
