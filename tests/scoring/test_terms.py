import pytest

from flawbench.scoring.terms import extract_terms


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("leaking connections", "connection leaked"),
        ("grey colour, organised centre", "gray color, organized center"),
        ("thirty-four", "34"),
        ("five hundred thousand", "500,000"),
        ("isn't defined", "undefined"),
        ("retry_count", "retryCount"),
    ],
)
def test_equivalent_phrases_have_equal_terms(first, second):
    assert extract_terms(first).weights == extract_terms(second).weights
