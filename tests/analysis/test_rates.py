import pytest
from intervals import Scenario, measure_coverage, simulate_intervals
from scipy import stats

from flawbench.analysis.rates import Estimate, Rate, Tally, compute_net_rate, compute_rate, compute_t_quantile


@pytest.mark.parametrize("true_rate", [0.05, 0.5, 0.8, 0.95])
@pytest.mark.parametrize("size", [(6, 2, 1), (6, 2, 5), (12, 3, 2), (20, 4, 1)])
def test_interval_covers_true_rate(size, true_rate):
    assert measure_coverage(Scenario(*size, true_rate), 600) >= 0.93


def test_intervals_separate_rates_of_90_and_30_percent():
    strong, weak = (simulate_intervals(Scenario(12, 3, 1, true_rate), 300) for true_rate in (0.9, 0.3))
    assert sum(low > high for (low, _), (_, high) in zip(strong, weak, strict=True)) >= 0.8 * 300


def test_interval_has_nonzero_width_at_rates_0_and_1():
    assert compute_rate([Tally(str(index), 2, 2) for index in range(6)]).low < 0.7
    assert compute_rate([Tally(str(index), 0, 2) for index in range(6)]).high > 0.3


def test_identical_repeats_do_not_narrow_interval():
    single, repeated = (
        compute_rate([Tally(str(index // 2), n * (index > 2), n) for index in range(12)]) for n in (1, 50)
    )
    assert (repeated.low, repeated.high) == pytest.approx((single.low, single.high))


def test_flaws_in_one_source_give_wider_interval_than_flaws_in_many():
    one_source = compute_rate([Tally("a", 1, 1)] * 12)
    many_sources = compute_rate([Tally(str(index), 1, 1) for index in range(12)])
    assert one_source.low < many_sources.low - 0.2


def test_rate_is_none_without_data():
    assert compute_rate([Tally("a", 0, 0)]) == Rate(0, 0, None, None, None)
    assert compute_net_rate([(Tally("a", 1, 1), Tally("a", 0, 0))]) == Estimate(0, None, None, None)


def test_net_rate_averages_only_flaws_with_both_tallies():
    counts = [((3, 4), (1, 4)), ((1, 1), (0, 2)), ((0, 2), (0, 0))]
    result = compute_net_rate((Tally("a", *catches), Tally("a", *phantoms)) for catches, phantoms in counts)
    assert (result.n, result.rate) == (2, 0.75)
    assert result.low < 0.75 < result.high <= 1


@pytest.mark.parametrize("degrees_of_freedom", [1, 2, 3, 5, 11, 200])
def test_t_quantile_matches_scipy(degrees_of_freedom):
    assert compute_t_quantile(degrees_of_freedom) == pytest.approx(stats.t.ppf(0.975, degrees_of_freedom), rel=0.002)
