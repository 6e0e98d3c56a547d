import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flawbench.core.diffs import Alignment, diff_sequences
from flawbench.core.records import Span


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(*[st.lists(st.sampled_from(["a", "b", "line"]))] * 2)
def test_applying_differences_to_old_sequence_gives_new_sequence(old, new):
    patched = list(old)
    for old_range, new_range in reversed(diff_sequences(old, new)):
        patched[slice(*old_range)] = new[slice(*new_range)]
    assert patched == new


def test_adjacent_deletion_and_insertion_form_one_difference():
    assert diff_sequences("abcd", "axyzd") == [(Span(1, 3), Span(1, 4))]


@pytest.mark.parametrize(("new", "expected"), [("abcd", Span(1, 3)), ("xxabcd", Span(3, 5)), ("ad", Span(1, 1))])
def test_map_span_returns_range_between_matched_neighbors(new, expected):
    assert Alignment("abcd", new).map_span(Span(1, 3)) == expected
