from flawbench.scoring.stance import extract_asserted_terms
from flawbench.scoring.terms import extract_terms

RACE_TERMS = extract_terms("race").weights.keys()


def test_negated_denial_asserts_the_defect():
    assert not extract_asserted_terms("The lock on the shared counter prevents a race.", RACE_TERMS).weights
    assert (
        extract_asserted_terms("With the lock gone, nothing prevents races on the counter.", RACE_TERMS).weights.keys()
        >= RACE_TERMS
    )
    assert extract_asserted_terms("Nothing prevents a race.", RACE_TERMS).weights.keys() >= RACE_TERMS
