import pytest

from flawbench.core.files import DecodedFile
from flawbench.core.records import Document, KeyFile
from flawbench.dataset.items import build_items
from flawbench.planting.operators.prose.cross_chapter import propose_cross_chapter_flaws

FILLER = "She walked on, and he said that it was late. "
KEY_SETUP = f"{FILLER}Under the step she found a brass key, and put it away. Rain began."
PERSON_SETUP = f"{FILLER}She hired a young gardener named Oakes. Rain began."
KEY_PAYOFF = "At the gate she tried the brass key. The key turned."


def plant(earlier_text, chapter_text, starts_book=True):
    """Return the (earlier text, chapter text) of each variant, by flaw id, without `FILLER`."""
    texts = {"1.txt": f"{earlier_text}\n\n{FILLER}", "2.txt": f"{chapter_text}\n\n{FILLER}"}
    earlier, chapter = (Document(path, text) for path, text in texts.items())
    flaws = propose_cross_chapter_flaws(chapter, [earlier], starts_book, seed=1)
    key, problems = KeyFile(path="key.toml", source="2.txt", earlier=("1.txt",), flaws=flaws), []
    items = [built.item for built in build_items([key], lambda path: DecodedFile(texts[path], "utf-8"), True, problems)]
    assert problems == []
    return {
        item.targets[0].flaw.id: tuple(document.text.split("\n\n")[0] for document in reversed(item.documents))
        for item in items
        if item.twin
    }


@pytest.mark.parametrize(
    ("operator", "earlier_text", "chapter_text", "expected"),
    [
        (
            "surname",
            "Mr. Walton rose. " * 3,
            "Mr. Walton left. She met Mr. Walton.",
            "Mr. Waltan left. She met Mr. Waltan.",
        ),
        ("rank", "Captain Hale rose. " * 3, "Captain Hale left.", "Colonel Hale left."),
        ("kinship", "Her brother Tom said no.", "She met her brother Tom.", "She met her cousin Tom."),
        ("feature", "Clara shut her blue eyes.", "He saw Clara's blue eyes.", "He saw Clara's brown eyes."),
        ("age", "Clara was nineteen years old.", "Clara was twenty years old.", "Clara was sixteen years old."),
    ],
)
def test_every_mention_in_the_chapter_contradicts_the_earlier_one(operator, earlier_text, chapter_text, expected):
    assert plant(earlier_text, chapter_text) == {f"cross-chapter-{operator}": (earlier_text, expected)}


def test_given_name_changes_only_for_a_character_without_relatives():
    earlier_text = "Clara Hale rose. Clara Hale said no. Miss Hale left. Mrs. Hale stayed."
    (_, chapter_text) = plant(earlier_text, "He met Clara Hale.")["cross-chapter-given-name"]
    assert chapter_text.endswith(" Hale.") and "Clara" not in chapter_text
    assert "cross-chapter-given-name" not in plant(f"{earlier_text} Alice Hale said yes.", "He met Clara Hale.")


def test_introduction_is_deleted_from_the_earlier_chapter():
    assert plant(KEY_SETUP, KEY_PAYOFF) == {"cross-chapter-setup": (f"{FILLER}Rain began.", KEY_PAYOFF)}


def test_introduction_of_a_person_is_deleted():
    variants = plant(PERSON_SETUP, "Oakes dug. Oakes left.")
    assert variants == {"cross-chapter-setup": (f"{FILLER}Rain began.", "Oakes dug. Oakes left.")}


@pytest.mark.parametrize(
    ("earlier_text", "chapter_text", "starts_book"),
    [
        (KEY_SETUP, KEY_PAYOFF, False),  # an omitted chapter could hold the introduction
        (PERSON_SETUP, "She met Oakes of Mill Farm. Oakes left.", True),  # the chapter introduces him again
        (PERSON_SETUP, "Oakes, the gardener, dug. Oakes left.", True),
        (PERSON_SETUP, "The gardener Oakes dug. Oakes left.", True),
        (f"{KEY_SETUP} She kept the key.", KEY_PAYOFF, True),
        ("Mr. Walton rose. " * 3, '"Mr. Walton left," she said.', True),  # a speaker may be wrong
        ("Clara shut her blue eyes.", "Alice and Clara met. Her blue eyes shone.", True),
    ],
)
def test_no_flaw_without_a_certain_witness(earlier_text, chapter_text, starts_book):
    assert plant(earlier_text, chapter_text, starts_book) == {}
