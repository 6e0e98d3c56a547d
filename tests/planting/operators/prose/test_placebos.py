from random import Random

import pytest

from flawbench.core.records import Document
from flawbench.planting.operators.prose import propose_placebo


def apply_placebos(text):
    edits = [edit for seed in range(10) for edit in propose_placebo(Document("text.md", text), Random(seed))]
    return {text.replace(edit.find, edit.replace) for edit in edits}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("She waited till he came.", "She waited until he came."),
        ("In the event that the Buyer is late, it shall pay.", "If the Buyer is late, it shall pay."),
        ("The branch had roughly 300 visits.", "The branch had approximately 300 visits."),
    ],
)
def test_placebo_replaces_phrase_with_synonym(text, expected):
    assert apply_placebos(text) == {expected}


@pytest.mark.parametrize(
    "text",
    [
        '"Wait till he comes," she said.',
        "She emptied the till he kept.",
        "She had not nearly all of it.",
        "She sat until dusk, and waited till he came.",
        "The slope is the derivative with respect to time.",
        "The Buyer shall notify the Everyone Group.",
        "The flag is `anyone` in the file.",
    ],
)
def test_placebo_skips_unsafe_context(text):
    assert not apply_placebos(text)
