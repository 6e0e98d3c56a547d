import json

import pytest

from flawbench.core.records import Document, Review
from flawbench.dataset.items import make_item
from flawbench.workflows.reply_validation import parse_scoped_review, parse_whole_text_review

ITEM = make_item("a.py", [Document("a.py", "total = price * count\n")])


@pytest.mark.parametrize(
    ("locations", "is_valid_when_scoped", "is_valid_for_whole_text"),
    [
        ([{"quote": "price * count"}], True, True),
        ([{"line": 1}], True, True),
        ([{"quote": "Nothing resembles this"}, {"quote": "price * count"}], True, True),
        ([{}], False, True),
        ([{"line": 99}], False, False),
        ([{"quote": "Nothing resembles this"}], False, False),
        ([], False, False),
    ],
)
def test_flawed_verdict_requires_reportable_finding(locations, is_valid_when_scoped, is_valid_for_whole_text):
    findings = [{"explanation": "The tax is missing."} | location for location in locations]
    reply = json.dumps({"findings": findings, "verdict": "flawed"})
    assert isinstance(parse_scoped_review(reply, ITEM), Review) == is_valid_when_scoped
    assert isinstance(parse_whole_text_review(reply, ITEM), Review) == is_valid_for_whole_text


@pytest.mark.parametrize("parser", [parse_scoped_review, parse_whole_text_review])
def test_clean_review_is_valid(parser):
    assert parser('{"findings": [], "verdict": "clean"}', ITEM) == Review(verdict="clean")
