import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flawbench.core.records import Span
from flawbench.scoring.changes import compute_changes

LINES = [f"line {letter}" for letter in "abcdefghijklmnop"]


def join_lines(lines):
    return "".join(f"{line}\n" for line in lines)


def list_lines_in_scope(old_lines, new_lines):
    new_text = join_lines(new_lines)
    diff = compute_changes(join_lines(old_lines), new_text)
    return [line for line in new_lines if diff.filter_spans([Span(start := new_text.index(line), start + len(line))])]


def test_edited_line_is_in_scope_and_adjacent_lines_are_not():
    assert list_lines_in_scope(LINES, [*LINES[:5], "edited", *LINES[6:]]) == ["edited"]


@pytest.mark.parametrize(("deleted_index", "expected_letters"), [(8, "fghjkl"), (0, "bcd"), (15, "mno")])
def test_deletion_puts_three_lines_on_each_side_in_scope(deleted_index, expected_letters):
    new_lines = LINES[:deleted_index] + LINES[deleted_index + 1 :]
    assert list_lines_in_scope(LINES, new_lines) == [f"line {letter}" for letter in expected_letters]


def test_deletion_adjacent_to_edit_keeps_its_region():
    assert list_lines_in_scope(LINES, ["edited", *LINES[3:]]) == ["edited", "line d", "line e", "line f"]


def test_blank_lines_and_trailing_newline_are_ignored():
    assert compute_changes("a\n\n\nb", "a\nb\n\n").regions == ()
    assert compute_changes("a\nb", "a\nb\n").hunks == ()


def test_new_file_is_entirely_in_scope():
    assert list_lines_in_scope([], LINES) == LINES
    assert compute_changes("", join_lines(LINES)).changed_line_count == len(LINES)


def test_linear_space_diff_gives_same_regions(monkeypatch):
    monkeypatch.setattr("flawbench.core.diffs._MAX_MINIMAL_DIFF_CELLS", 0)
    assert list_lines_in_scope(LINES, [*LINES[:5], "edited", *LINES[6:]]) == ["edited"]


@settings(derandomize=True, max_examples=100, deadline=None)
@given(*[st.lists(st.sampled_from(LINES), unique=True)] * 2)
def test_every_added_line_is_in_scope(old_lines, new_lines):
    assert set(new_lines) - set(old_lines) <= set(list_lines_in_scope(old_lines, new_lines))
    hunks = compute_changes(join_lines(old_lines), join_lines(new_lines)).hunks
    assert sum(hunk.added_line_count - hunk.removed_line_count for hunk in hunks) == len(new_lines) - len(old_lines)
