import pytest

from flawbench.core.records import Document, Edit, Flaw, Item, Span, Target
from flawbench.dataset.build import build_dataset
from flawbench.workflows.loop.flaw_status import determine_flaw_status, relocate_target

from support.paths import REPOSITORY

STORY = (
    "Mara had green eyes, like her mother. She did not trust the sea. She hid the spare key under the third "
    "flowerpot. She went down to the quay.\n\nThere she narrowed her green eyes against the glare. The boat was late.\n"
)
CODE = """\
def mean(values, width):
    if not values:
        return None
    total = 0
    for i, value in enumerate(values):
        if i >= width - 1:
            total += value
    return total / len(values)


def other(values):
    return None
"""
GUARD_CLAUSE = "    if not values:\n        return None\n"
DELETED_SENTENCE = " She hid the spare key under the third flowerpot."


def get_status_after(source, edit, replacements, anchor=None):
    """Plant `edit` in `source`, apply `replacements` to the result, and return the flaw's status."""
    start, planted = source.index(edit.find), source.replace(edit.find, edit.replace)
    anchors = (Span(offset := planted.index(anchor), offset + len(anchor)),) if anchor else ()
    target = Target(Flaw(id="f", kind="k", edits=(edit,)), (Span(start, start + len(edit.replace)),), anchors)
    item = Item(id="i", source="s", documents=(Document("a.py" if source is CODE else "a.md", planted),))
    for old, new in replacements.items():
        assert planted.count(old) == 1, old
        planted = planted.replace(old, new)
    return determine_flaw_status(item, target, planted)


@pytest.mark.parametrize(
    ("replacements", "expected"),
    [
        ({"against the glare": "in the low sun"}, "there"),
        ({"There she narrowed her": "She shaded those"}, "there"),
        ({" brown ": "\nbrown "}, "there"),
        ({"The boat": "A green boat"}, "there"),
        ({"brown": "green"}, "restored"),
        ({"There she narrowed her brown eyes against the glare": "Her green eyes hurt"}, "restored"),
        ({"brown": "green", "The boat": "The brown boat"}, "restored"),
        ({"brown ": ""}, "rewritten"),
        ({"brown": "blue"}, "rewritten"),
        ({"had green": "had brown"}, "rewritten"),
        ({"There she narrowed her brown eyes against the glare. ": ""}, "rewritten"),
    ],
)
def test_status_of_replaced_word(replacements, expected):
    edit = Edit("narrowed her green eyes against the glare", "narrowed her brown eyes against the glare")
    assert get_status_after(STORY, edit, replacements, "had green eyes") == expected


@pytest.mark.parametrize(
    ("replacements", "expected"),
    [
        ({"down to the quay": "to the harbour", "did not trust": "feared"}, "there"),
        ({"She went": "Mara walked"}, "there"),
        ({"the sea.": f"the sea.{DELETED_SENTENCE}"}, "restored"),
        ({"the sea. She went down": f"the tide.{DELETED_SENTENCE} Then she walked"}, "restored"),
        ({"the sea.": "the sea. A key lay by the door."}, "rewritten"),
        ({"was late.": "was late. Her spare key lay under the third flowerpot."}, "rewritten"),
    ],
)
def test_status_of_deleted_sentence(replacements, expected):
    assert get_status_after(STORY, Edit(DELETED_SENTENCE, ""), replacements) == expected


@pytest.mark.parametrize(
    ("replacements", "expected"),
    [({"the sea": "boats"}, "there"), ({"did trust": "did not trust"}, "restored"), ({"did t": "dist"}, "rewritten")],
)
def test_status_of_deleted_word(replacements, expected):
    assert get_status_after(STORY, Edit("did not trust", "did trust"), replacements) == expected


@pytest.mark.parametrize(
    ("replacements", "expected"),
    [
        ({"was late, as ever.": "was late."}, "restored"),
        ({"The boat": "The ferry"}, "there"),
        ({"as ever": "as usual"}, "rewritten"),
    ],
)
def test_status_of_inserted_words(replacements, expected):
    assert get_status_after(STORY, Edit("was late.", "was late, as ever."), replacements) == expected


@pytest.mark.parametrize(
    ("replacements", "expected"),
    [
        ({"total += value": "total += float(value)", "total = 0": "total = 0.0"}, "there"),
        ({"i > width": "i >= width"}, "restored"),
        ({"width - 1": "width - 2"}, "rewritten"),
    ],
)
def test_status_of_replaced_operator(replacements, expected):
    assert get_status_after(CODE, Edit(">=", ">"), replacements) == expected


@pytest.mark.parametrize(
    ("replacements", "expected"),
    [
        ({"total += value": "total += float(value)"}, "there"),
        ({"    total = 0\n": f"{GUARD_CLAUSE}    total = 0\n"}, "restored"),
        ({"    total = 0\n": "    assert values\n    total = 0\n"}, "rewritten"),
        ({"    return total /": f"{GUARD_CLAUSE}    return total /"}, "rewritten"),
    ],
)
def test_status_of_deleted_guard_clause(replacements, expected):
    assert get_status_after(CODE, Edit(GUARD_CLAUSE, ""), replacements) == expected


def test_multi_edit_flaw_is_restored_only_if_all_edits_are_reverted():
    clean, planted = "a = run(sql, args)\nb = 1\n", "a = run(text)\nb = 1\n"
    flaw = Flaw(id="f", kind="k", edits=(Edit("sql", "text"), Edit(", args", "")))
    item = Item(id="i", source="s", documents=(Document("a.py", planted),))
    texts = clean, planted.replace("text", "sql"), planted.replace("1", "2")
    statuses = [determine_flaw_status(item, Target(flaw, (Span(8, 12), Span(12, 12)), ()), text) for text in texts]
    assert statuses == ["restored", "rewritten", "there"]


def test_indentation_is_significant_in_code():
    edit = Edit("    return total /", "        return total /")
    assert get_status_after(CODE, edit, {"total = 0": "total = 0.0"}) == "there"
    assert get_status_after(CODE, edit, {edit.replace: edit.find}) == "restored"


def test_flaw_in_moved_paragraph_is_still_present():
    last_paragraph = "There she narrowed her brown eyes against the glare. The boat was late.\n"
    replacements = {last_paragraph: "", "Mara had": f"{last_paragraph}\nMara had"}
    assert get_status_after(STORY, Edit("her green", "her brown"), replacements) == "there"


def test_starter_flaws_are_tracked_through_insertions_and_reverts():
    items = {item.id: item for item in build_dataset(REPOSITORY).items}
    planted_targets = [(item, target) for item in items.values() if item.twin for target in item.targets]
    assert len(planted_targets) > 20
    for item, target in planted_targets:
        planted, clean = (f"Zzz\n\n{version.primary_document.text}\nZzz\n" for version in (item, items[item.twin]))
        assert (determine_flaw_status(item, target, planted), determine_flaw_status(item, target, clean)) == (
            "there",
            "restored",
        ), target.flaw.id
        revised = planted + item.text[len(item.primary_document.text) :]
        for old, new in zip(target.anchors, relocate_target(item, target, planted).anchors, strict=True):
            assert item.text[old.start : old.end].strip() in revised[new.start : new.end], target.flaw.id
