"""The logistic model that estimates whether a finding names a flaw."""

from math import tanh
from operator import mul
from typing import NamedTuple

STRENGTH_THRESHOLD = 1.0
CERTAIN_STRENGTH = 1.9  # a fitted probability of 95%


class MatchFeatures(NamedTuple):
    """The features of one finding against one flaw's answer key."""

    overlap: float  # cosine similarity with the key, in units of `SIMILARITY_THRESHOLD`; quoted terms count half
    coverage: float  # the fraction of the key's weight that the explanation contains, in the same units
    keyword_count: float  # matched keywords that the flaw's passages do not supply; discounted in a long explanation
    has_defect_family: float  # the explanation and the key name the same defect family
    has_correction: float  # the explanation contains the word that the edit overwrote
    has_absence_claim: float  # the explanation claims an absence and names what the edit deleted
    has_edit_and_anchor: float  # the quote has both the edit and a conflicting anchor; discounted in a long explanation
    unrelated_terms: float  # log(1 + the number of terms in neither the key nor the quote)
    style_score: float  # indicators of a style comment, minus the fault terms
    is_off_anchor: float  # the quote is near an anchor but does not touch it
    intercept: float = 1.0


# Coefficients in log-odds, printed by `benchmarks/accuracy.py --fit`.
WEIGHTS = MatchFeatures(
    overlap=1.9,
    coverage=1.6,
    keyword_count=1.0,
    has_defect_family=0.5,
    has_correction=0.9,
    has_absence_claim=1.3,
    has_edit_and_anchor=2.0,
    unrelated_terms=-1.1,
    style_score=-1.3,
    is_off_anchor=-1.3,
    intercept=-1.0,
)


class DerivedKeyFeatures(NamedTuple):
    """The features of one finding against a key derived from a fix. Counts are log(1 + n), without quoted terms."""

    new_terms: float  # terms shared with the key that the text around the flaw does not contain
    fix_terms: float  # shared terms that the fix adds
    subject_coverage: float  # the fraction of the commit subject that the explanation contains
    bigrams: float  # shared pairs of adjacent terms
    has_keyword: float  # the explanation contains a short keyword, such as the name of the edit's shape
    unrelated_terms: float  # terms in neither the key nor the text around the flaw; capped
    key_size: float  # a key with many terms shares some by chance
    style_score: float
    is_off_anchor: float
    intercept: float = 1.0


DERIVED_KEY_WEIGHTS = DerivedKeyFeatures(
    new_terms=1.3,
    fix_terms=0.6,
    subject_coverage=2.0,
    bigrams=0.6,
    has_keyword=0.9,
    unrelated_terms=-0.7,
    key_size=-1.2,
    style_score=-0.6,
    is_off_anchor=-0.9,
    intercept=3.0,  # below the fitted 3.9: a false credit is final, and an uncredited catch is only unresolved
)

type Features = MatchFeatures | DerivedKeyFeatures


def compute_strength(features: Features, weights: Features = WEIGHTS) -> float:
    """Return twice the fitted probability that the finding names the flaw, so `STRENGTH_THRESHOLD` is 50%."""
    return 1 + tanh(sum(map(mul, features, weights, strict=True)) / 2)
