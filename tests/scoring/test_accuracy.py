"""Accuracy bounds on the development sets. The held-out set is only reported, by `benchmarks/accuracy.py`."""

import accuracy
import pytest

from flawbench.dataset.build import build_dataset
from flawbench.inference.decoys import DECOYS

from support.paths import DATA_DIRECTORY, REPOSITORY


def compute_error_rates(cases):
    """Return the overall error rate, the false positive rate and the false negative rate of the catch rule."""
    matrix = accuracy.evaluate_rule(accuracy.is_caught, cases)
    return (
        matrix.error_count / len(cases),
        matrix.false_positives / (matrix.false_positives + matrix.true_negatives),
        matrix.false_negatives / (matrix.false_negatives + matrix.true_positives),
    )


@pytest.mark.parametrize("has_keywords", [True, False])
@pytest.mark.parametrize(
    ("name", "case_count"),
    [("reviews", 216), ("reviews-starter", 72), ("reviews-forecast", 216), ("reviews-pawnshop", 216)],
)
def test_error_rates_are_within_bounds(name, case_count, has_keywords):
    cases = accuracy.load_labelled_reviews(DATA_DIRECTORY / name / "replies.jsonl")
    error_rate, false_positive_rate, false_negative_rate = compute_error_rates(
        cases if has_keywords else list(map(accuracy.remove_keywords, cases))
    )
    assert len(cases) == case_count
    assert error_rate <= 0.05
    assert false_positive_rate <= 0.03
    assert false_negative_rate <= 0.08


@pytest.mark.parametrize("name", ["reviews", "reviews-forecast", "reviews-pawnshop"])
def test_leave_one_set_out_error_rate_is_within_bounds(name):
    training_sets = [directory for directory in accuracy.DEVELOPMENT_SETS if directory.name != name]
    weights = accuracy.fit_weights(path for directory in training_sets for path in directory.glob("*.jsonl"))
    cases = accuracy.load_labelled_reviews(DATA_DIRECTORY / name / "replies.jsonl")
    assert accuracy.evaluate_rule(accuracy.make_rule(weights), cases).error_count <= 0.05 * len(cases)


def test_false_positive_rate_stays_low_on_hard_cases():
    cases = accuracy.load_labelled_reviews(DATA_DIRECTORY / "reviews-starter" / "remarks.jsonl")
    _, false_positive_rate, false_negative_rate = compute_error_rates(cases)
    assert false_positive_rate <= 0.06
    assert false_negative_rate <= 0.2


@pytest.mark.parametrize("decoy", DECOYS)
@pytest.mark.parametrize(
    "directory",
    [REPOSITORY, *accuracy.DEVELOPMENT_SETS],
    ids=["starter", *(directory.name for directory in accuracy.DEVELOPMENT_SETS)],
)
def test_decoys_score_no_catches_or_phantoms(directory, decoy):
    catch_count, phantom_count, _ = accuracy.count_decoy_catches(build_dataset(directory).items, DECOYS[decoy])
    assert catch_count == phantom_count == 0


def test_kappa_matches_cohens_formula():
    assert accuracy.ConfusionMatrix(20, 5, 10, 15).kappa == pytest.approx((0.7 - 0.5) / (1 - 0.5))


@pytest.mark.parametrize("name", ["reviews/replies.jsonl", "reviews-starter/remarks.jsonl"])
def test_unresolved_share_is_at_most_ten_percent(name):
    cases = accuracy.load_labelled_reviews(DATA_DIRECTORY / name)
    assert sum(map(accuracy.is_unresolved, cases)) <= 0.1 * len(cases)
