import pytest

from flawbench.core.records import Document, FileChange, Finding, PullRequest, Review
from flawbench.dataset.items import make_item
from flawbench.scoring.change_scope import filter_by_change
from flawbench.scoring.quote_location import QuoteLocator

GUARD = "    if user is None:\n        return None\n"
STEPS = "".join(f"    step_{index}()\n" for index in range(7))
OLD_API = (
    f"def unrelated(user):\n{GUARD}{STEPS}    return leak()\n\n\ndef greet(user):\n{GUARD}{STEPS}    return user.name\n"
)
NEW_API = "".join(OLD_API.rsplit(GUARD, 1))
OLD_BILLING = "RATE = 1\n\n\ndef bill(user):\n    old_mistake()\n    send(greet(user))\n    return 5 / RATE\n"


def make_document(name, old_text, text):
    return Document(name, text, change=FileChange(PullRequest("Simplify"), name, old_text))


ITEM = make_item(
    "source",
    [
        make_document("api/index.py", OLD_API, NEW_API),
        make_document("billing/index.py", OLD_BILLING, OLD_BILLING.replace("RATE = 1", "RATE = 0")),
    ],
)


@pytest.mark.parametrize(
    ("location", "expected"),
    [
        ({"quote": "return user.name"}, True),
        ({"quote": "send(greet(user))"}, True),
        ({"quote": "return 5 / RATE"}, True),
        ({"quote": "if user is None:"}, True),
        ({"quote": "return leak()"}, False),
        ({"quote": "old_mistake()"}, False),
        ({"file": "billing/index.py", "line": 1}, True),
        ({"file": "api/index.py", "line": 1}, False),
        ({"file": "shop/index.py", "line": 1, "quote": "RATE = 0"}, False),
    ],
)
def test_only_the_change_and_its_consequences_are_in_scope(location, expected):
    review = Review((Finding(explanation="Wrong.", **location),), "flawed")
    assert filter_by_change(review, ITEM, QuoteLocator(ITEM)).is_flagged is expected


@pytest.mark.parametrize(
    ("location", "expected"),
    [
        ({"quote": "-    if user is None:\n-        return None"}, [("api/index.py", 15)]),
        ({"quote": "RATE = 1"}, [("billing/index.py", 1)]),
        ({"file": "b/billing/index.py", "line": 5}, [("billing/index.py", 5)]),
        ({"file": "index.py", "line": 5}, []),
        ({"line": 5}, []),
    ],
)
def test_findings_are_located_by_path_on_either_side(location, expected):
    spans = QuoteLocator(ITEM).locate_finding(Finding(explanation="Wrong.", **location))
    assert [(found.path, found.line) for found in map(ITEM.resolve_location, spans)] == expected


@pytest.mark.parametrize(
    ("quote", "explanation", "expected"),
    [
        ("return Rule(self.old_name)", "The copy loses `max_rows`.", True),
        ("return Rule(self.old_name)", "`old_name` may be None.", False),
        ("# Takes no limit.", "This is no longer true.", True),
    ],
)
def test_omission_and_outdated_comment_are_consequences(quote, explanation, expected):
    old_text = "# Takes no limit.\ndef load(self):\n    pass\n\n\ndef copy(self):\n    return Rule(self.old_name)\n"
    item = make_item("source", [make_document("rule.py", old_text, old_text.replace("pass", "self.max_rows = 1"))])
    review = Review((Finding(explanation=explanation, quote=quote),), "flawed")
    assert filter_by_change(review, item, QuoteLocator(item)).is_flagged is expected
