import pytest

from flawbench.core.records import Document, Span
from flawbench.dataset.items import compute_item_id, make_item

ITEM = make_item("src/a.py", [Document("a.py", "one\ntwo\n", "src/a.py"), Document("b.py", "three\nfour")])


def test_item_id_does_not_depend_on_document_path():
    assert compute_item_id([Document("a.py", "text", "src/a.py")]) == compute_item_id([Document("a.py", "text")])


@pytest.mark.parametrize(
    ("position", "expected"),
    [
        pytest.param(4, ("src/a.py", Span(4, 4), 2, 2), id="offset"),
        pytest.param(Span(0, 8), ("src/a.py", Span(0, 8), 1, 2), id="span ending in a newline"),
        pytest.param(Span(4, 16), ("src/a.py", Span(4, 8), 2, 2), id="span crossing documents"),
        pytest.param(12, ("src/a.py", Span(8, 8), 3, 3), id="separator"),
        pytest.param(Span(13, 23), ("b.py", Span(0, 10), 1, 2), id="context document with default path"),
        pytest.param(23, ("b.py", Span(10, 10), 2, 2), id="end of text"),
    ],
)
def test_position_resolves_to_file_location(position, expected):
    location = ITEM.resolve_location(position)
    assert (location.path, location.span, location.line, location.end_line) == expected


@pytest.mark.parametrize("offset", [-1, 100])
def test_out_of_range_offset_raises_index_error(offset):
    with pytest.raises(IndexError):
        ITEM.resolve_location(offset)
