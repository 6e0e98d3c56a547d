import json

import pytest

FIXED = "def get_profit(income, cost):\n    return subtract(income, cost)\n\n\nreport(get_profit(9, 4))\n"
FLAWED = FIXED.replace("subtract(income, cost)", "subtract(cost, income)")
DESCRIPTION = {
    "is_defect": True,
    "expect": "A profit is reported\nas a loss.",
    "keywords": ["wrong sign", "negative"],
    "class": "Argument order",
    "anchors": ["report(get_profit(9, 4))", "not in the text", "income"],
}


@pytest.fixture
def plant_pair(flawbench, workspace):
    pair = workspace.write_file("bad.py", FLAWED), workspace.write_file("good.py", FIXED)
    return lambda *options: flawbench("plant", "--pair", *pair, *options)


def get_key_path(workspace):
    (name,) = workspace.read_keys()
    return f"answer_keys/{name}"


def test_description_replaces_derived_fields_once_and_keeps_the_items(flawbench, workspace, provider, plant_pair):
    provider.script = lambda request: json.dumps(DESCRIPTION)
    plant_pair()
    flawbench("build")
    files = workspace.read_files()
    flawbench("plant", "--describe", "gpt", "--dry-run")
    assert (workspace.read_files(), provider.requests) == (files, [])
    items = workspace.read_files("items")
    for _ in range(2):
        flawbench("plant", "--describe", "gpt")
    (flaw,) = workspace.read_flaws()
    assert (flaw["expect"], flaw["class"]) == ("A profit is reported as a loss.", "argument-order")
    assert (flaw["keywords"], flaw["anchors"]) == (DESCRIPTION["keywords"], DESCRIPTION["anchors"][:1])
    flawbench("build")
    assert (len(provider.requests), workspace.read_files("items")) == (1, items)


def test_description_keeps_the_users_fields_and_comments(flawbench, workspace, provider, plant_pair):
    provider.script = lambda request: json.dumps(DESCRIPTION)
    plant_pair("--keyword", "mine")
    workspace.replace_text(get_key_path(workspace), 'class = "real-fix"', 'class = "money"  # my note')
    flawbench("plant", "--describe", "gpt")
    (flaw,) = workspace.read_flaws()
    assert (flaw["class"], flaw["keywords"], flaw["expect"]) == ("money", ["mine"], "A profit is reported as a loss.")
    assert b"# my note" in b"".join(workspace.read_files("answer_keys").values())


def test_edited_expect_is_not_described(flawbench, workspace, provider, plant_pair):
    plant_pair()
    workspace.replace_text(get_key_path(workspace), 'expect = "', 'expect = "Wrong sign. ')
    files = workspace.read_files()
    flawbench("plant", "--describe", "gpt")
    assert (workspace.read_files(), provider.requests) == (files, [])


def test_change_without_a_defect_is_excluded(flawbench, workspace, provider, plant_pair):
    provider.script = lambda request: json.dumps({"is_defect": False, "expect": "It only reformats."})
    plant_pair("--describe", "gpt")
    assert "It only reformats." in workspace.read_flaws()[0]["excluded"]
    assert "It only reformats." in flawbench("build").output
    assert not workspace.read_files("items")
    workspace.replace_text(get_key_path(workspace), "excluded = ", "# ")
    flawbench("plant", "--describe", "gpt")
    flawbench("build")
    assert len(workspace.read_files("items")) == len(provider.requests) == 1


@pytest.mark.parametrize("reply", ["I cannot help.", '{"findings": []}', '{"expect": "Bad.", "keywords": []}'])
def test_unusable_reply_leaves_the_key_unchanged(flawbench, workspace, provider, plant_pair, reply):
    provider.script = lambda request: reply
    plant_pair()
    keys = workspace.read_keys()
    flawbench("plant", "--describe", "gpt", code=3)
    assert workspace.read_keys() == keys
