"""Significance tests for the difference between two reviewers on the same items."""

from collections import defaultdict
from collections.abc import Sequence
from math import comb, sqrt
from statistics import fmean

from flawbench.analysis.rates import Estimate, Tally
from flawbench.core.records import Record

# A verdict tests two differences, so each gets half of the 5% false-positive rate.
_Z_BONFERRONI = 2.241403


class PairedScores(Record, frozen=True):
    """Both reviewers' scores on one item, one per review."""

    source: str
    max_score: int  # the item's number of flaws, or 1 for a control
    first: Sequence[int]
    second: Sequence[int]


def estimate_difference(pairs: Sequence[PairedScores], limit: float = 1.0) -> Estimate:
    """Estimate the second reviewer's rate minus the first's. The interval is clamped to ±`limit`.

    The variance is the larger of the permutation variance within items (McNemar's, with one repeat) and the variance
    between sources. The variance of one review is added, so that identical scores do not give a zero-width interval.
    """
    complete_pairs = [pair for pair in pairs if pair.first and pair.second]
    if not complete_pairs:
        return Estimate(0)
    pairs_by_source: dict[str, list[PairedScores]] = defaultdict(list)
    for pair in complete_pairs:
        pairs_by_source[pair.source].append(pair)
    source_totals = [
        (sum(fmean(pair.second) - fmean(pair.first) for pair in group), sum(pair.max_score for pair in group))
        for group in pairs_by_source.values()
    ]
    total_size = sum(size for _, size in source_totals)
    mean = sum(difference for difference, _ in source_totals) / total_size
    squared_residuals = sum((difference - mean * size) ** 2 for difference, size in source_totals)
    source_variance = squared_residuals * len(source_totals) / max(1, len(source_totals) - 1)
    permutation_variance = sum(map(_compute_permutation_variance, complete_pairs))
    review_variance = 1 / min(min(len(pair.first), len(pair.second)) for pair in complete_pairs)
    margin = _Z_BONFERRONI * sqrt(max(permutation_variance, source_variance) + review_variance) / total_size
    return Estimate(total_size, mean, max(-limit, mean - margin), min(limit, mean + margin))


def _compute_permutation_variance(pair: PairedScores) -> float:
    scores = [*pair.first, *pair.second]
    mean = fmean(scores)
    variance = sum((score - mean) ** 2 for score in scores) / (len(scores) - 1)
    return variance * (1 / len(pair.first) + 1 / len(pair.second))


def is_significant_difference(first: Tally, second: Tally) -> bool:
    """Return whether two tallies of one flaw differ by Fisher's exact test, one-sided, at the 5% level."""
    lower, higher = sorted((first, second), key=lambda tally: tally.k / tally.n)
    success_count = lower.k + higher.k
    tail_count = sum(comb(lower.n, k) * comb(higher.n, success_count - k) for k in range(lower.k + 1))
    return 20 * tail_count <= comb(lower.n + higher.n, success_count)
