from itertools import product

import pytest
from intervals import Scenario, measure_detection_rate
from scipy import stats

from flawbench.analysis.paired_difference import PairedScores, estimate_difference, is_significant_difference
from flawbench.analysis.rates import Tally


@pytest.mark.parametrize("flaw_correlation", [0, 0.6])
@pytest.mark.parametrize("size", [(6, 2, 1), (12, 3, 1), (12, 3, 3)])
def test_false_positive_rate_is_at_most_5_percent(size, flaw_correlation):
    assert measure_detection_rate(Scenario(*size, 0.6, flaw_correlation=flaw_correlation), 400) <= 0.05


def test_loss_of_one_third_of_catches_is_detected():
    assert measure_detection_rate(Scenario(12, 3, 3, 0.9), 200, catch_loss=1 / 3) >= 0.9


def test_identical_scores_give_interval_of_nonzero_width():
    difference = estimate_difference([PairedScores(str(index), 1, [1], [1]) for index in range(10)])
    assert difference.low < difference.rate == 0 < difference.high


def test_significance_matches_scipy_fisher_exact():
    for first_k, second_k in product(range(6), range(5)):
        table = [[first_k, 5 - first_k], [second_k, 4 - second_k]]
        p_value = min(stats.fisher_exact(table, alternative).pvalue for alternative in ("less", "greater"))
        assert is_significant_difference(Tally("", first_k, 5), Tally("", second_k, 4)) == (p_value <= 0.05)
