import pytest

from flawbench.core.records import Document, Finding
from flawbench.workflows.loop.contract import Contract

CONTRACT = Contract(
    Document(
        "needs.md",
        "# Requirements\n\nR1. Failed uploads must be retried within 30 seconds.\n"
        "R2. The service must never log a\ncustomer’s address.\n- No globals.\n",
    )
)


@pytest.mark.parametrize(
    ("fields", "is_citation"),
    [
        ({"rule": "Failed uploads must be retried within 30 seconds."}, True),
        ({"rule": 'R2: "must never log a customer\'s address"'}, True),
        ({"explanation": 'This breaks "retried within 30 seconds".'}, True),
        ({"explanation": "Per R2 the service must never log a customer's address, and it does."}, True),
        ({"quote": "send(file) ... Failed uploads must be retried"}, True),
        ({"rule": "No globals."}, True),
        ({"rule": "R1"}, False),
        ({"rule": "Failed uploads must not be retried within 30 seconds."}, False),
        ({"rule": "Failed uploads must be retried within 3 seconds."}, False),
        ({"rule": "Failed uploads must be retried and then encrypted at rest."}, False),
        ({"explanation": 'The "Requirements" demand that "uploads are encrypted".'}, False),
        ({"explanation": 'Nothing protects "failed uploads" from theft.'}, False),
        ({"quote": "retried within 30 seconds by the caller"}, False),
    ],
)
def test_citation_requires_exact_passage_of_contract(fields, is_citation):
    reviewed_text = "send(file)  # retried within 30 seconds by the caller" if "quote" in fields else "send(file)"
    assert CONTRACT.is_cited_by(Finding(**{"explanation": "Wrong."} | fields), reviewed_text) is is_citation
