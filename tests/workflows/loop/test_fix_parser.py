import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flawbench.core.records import Document, Finding, NoVerdict
from flawbench.dataset.items import make_item
from flawbench.workflows.loop.arms import build_findings_document
from flawbench.workflows.loop.fix_parser import parse_fix

ORIGINAL_TEXT = (
    "I can’t say when the boat came in. It was before dawn.\n\nMara narrowed her brown eyes at the glare.\n\n"
    "The nets hung drying along the wall, stiff with salt.\n\nNobody went out again that week.\n"
)
FIXED_TEXT = ORIGINAL_TEXT.replace("brown", "green")
EDIT = {"find": "brown eyes", "replace": "green eyes"}
EDITS_JSON = json.dumps({"edits": [EDIT]})


def parse_text_or_cause(reply, text=ORIGINAL_TEXT, name="a.md", quote="her brown eyes", context=()):
    findings = build_findings_document([Finding(explanation="Wrong.", quote=quote)])
    outcome = parse_fix(reply, make_item(name, [Document(name, text), *context, findings]))
    return outcome.cause if isinstance(outcome, NoVerdict) else outcome


@pytest.mark.parametrize(
    "reply",
    [
        EDITS_JSON,
        f"Here you go:\n```json\n{EDITS_JSON}\n```\nThat settles it.",
        f'<think>{{"edits": [{{"find": "boat", "replace": "ship"}}]}}</think>\n{EDITS_JSON}',
        json.dumps([EDIT, EDIT, {"find": "boat", "replace": "boat"}]),
        json.dumps({"changes": [{"old_string": "brown", "new_string": "green"}]}),
        json.dumps([{"find": "her  brown\neyes", "replace": "her green eyes"}]),
        "a.md\n<<<<<<< SEARCH\nher brown eyes\n=======\nher green eyes\n>>>>>>> REPLACE\n",
        FIXED_TEXT,
        FIXED_TEXT.strip().replace("\n", "\r\n"),
        f"Sure.\n\n```markdown\n{FIXED_TEXT}```\n\nHer eyes now agree.",
        json.dumps({"fixed_text": FIXED_TEXT}),
    ],
)
def test_supported_reply_formats_give_fixed_text(reply):
    assert parse_text_or_cause(reply) == FIXED_TEXT


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ("```\n```", "empty"),
        ("[]", "empty"),
        (ORIGINAL_TEXT, "empty"),
        (ORIGINAL_TEXT.replace("\n\n", "\n\n\n"), "empty"),
        (json.dumps([{"find": ORIGINAL_TEXT, "replace": ""}]), "empty"),
        ("I cannot help with that.", "refusal"),
        (f"I'm sorry, I won't edit this.\n\n{ORIGINAL_TEXT}", "refusal"),
        ("<think>So the eyes", "cut_off"),
        (f'{{"edits": [{json.dumps(EDIT)}, {{"find": "boa', "cut_off"),
        (f"```\n{FIXED_TEXT}", "cut_off"),
        (FIXED_TEXT.replace("The nets hung drying along the wall, stiff with salt.", "[rest unchanged]"), "cut_off"),
        (FIXED_TEXT + "\nAnd then the", "cut_off"),
        (f"```\n{FIXED_TEXT.partition('The nets')[0]}```", "cut_off"),
        (FIXED_TEXT.partition("\n\n")[2], "unreadable"),
        (f'{{"edits": [{{"find": "a" "b"}}, {json.dumps(EDIT)}]}}', "unreadable"),
        (json.dumps([EDIT, {"find": "a lighthouse", "replace": "a tower"}]), "unreadable"),
        (json.dumps([EDIT, {"find": "the", "replace": "a"}]), "unreadable"),
        (json.dumps([EDIT, {"find": "boat"}]), "unreadable"),
        (f"Here is the revised text:\n\n{FIXED_TEXT}\nLet me know if you need more.", "unreadable"),
        (f'<document name="a.md">\n{FIXED_TEXT}\n</document>', "unreadable"),
        (json.dumps([EDIT, {"find": "her brown", "replace": "his brown"}]), "unreadable"),
        ("The text looks fine to me.", "unreadable"),
        ('{"findings": []}', "unreadable"),
        (f"@@ -1,7 +1,7 @@\n{FIXED_TEXT}", "unreadable"),
    ],
)
def test_incomplete_or_invalid_fix_has_no_verdict(reply, cause):
    assert parse_text_or_cause(reply) == cause


@pytest.mark.parametrize(
    "complete_reply",
    [FIXED_TEXT, f"```\n{FIXED_TEXT}```", json.dumps({"edits": [EDIT, {"find": "boat", "replace": "ship"}]})],
)
def test_every_truncated_reply_has_no_verdict(complete_reply):
    for length in range(len(complete_reply.rstrip())):
        assert parse_text_or_cause(complete_reply[:length]) in ("cut_off", "empty", "unreadable", "refusal"), (
            complete_reply[:length]
        )


def test_code_truncated_in_last_token_is_cut_off():
    code = "def f(limit, value):\n    if value > limit:\n        return limit\n    return value\n"
    assert parse_text_or_cause(code.replace(">", ">=")[:-3], code, "a.py", "value > limit") == "cut_off"


@pytest.mark.parametrize("name", ["a.js", "a.swift"])
def test_code_truncated_in_added_lines_is_cut_off(name):
    code = "function clamp(limit, value) {\n  return value > limit ? limit : value;\n}\n"
    fixed_code = code + "function isPositive(value) {\n  return value > 0;\n}\n"
    assert parse_text_or_cause(fixed_code, code, name, "value > limit") == fixed_code
    assert parse_text_or_cause(fixed_code[:-3], code, name, "value > limit") == "cut_off"


def test_deleting_end_requires_finding_that_quotes_it():
    shortened_text = ORIGINAL_TEXT.partition("\nNobody")[0]
    assert parse_text_or_cause(shortened_text, quote="Nobody went out again") == shortened_text
    assert parse_text_or_cause(shortened_text) == "cut_off"


def test_json_and_fences_in_document_are_preserved():
    code = 'RULES = [{"old": "a", "new": "b"}]\nEMPTY = {"edits": []}\n\n\ndef f(x):\n    return x > 1\n'
    markdown = "Run this first:\n\n```sh\nmake all\n```\n\nThen wait for the brown light to come on.\n"
    for text, name in ((code, "a.py"), (markdown, "a.md")):
        fixed_text = text.replace("x > 1", "x >= 1").replace("brown", "green")
        assert (
            parse_text_or_cause(fixed_text, text, name)
            == parse_text_or_cause(f"```\n{fixed_text}```", text, name)
            == fixed_text
        )


def test_edit_to_context_document_fails_the_fix():
    reply = json.dumps([EDIT, {"find": "hazel", "replace": "green"}])
    assert parse_text_or_cause(reply, context=[Document("b.md", "Her eyes were hazel.")]) == "unreadable"


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(
    st.lists(
        st.sampled_from([*'{}[]",:\n', "```\n", '"edits"', '"find"', "<document>", EDITS_JSON, "The boat", "\ud800"])
    )
)
def test_random_fragments_are_never_accepted_as_text(fragments):
    assert parse_text_or_cause("".join(fragments)) in (FIXED_TEXT, "cut_off", "empty", "unreadable")


def test_large_deletion_requires_finding_that_quotes_it():
    lines = [f"On day {day} the boat number {day * 7} came in with {day * 13} fish.\n" for day in range(20)]
    text, middle = "".join(lines), "".join(lines[5:15])
    shortened_text = text.replace(middle, "")
    for reply in (shortened_text, json.dumps([{"find": middle, "replace": ""}])):
        assert parse_text_or_cause(reply, text, quote=lines[9]) == "unreadable"
        assert parse_text_or_cause(reply, text, quote=middle) == shortened_text
    reordered_text = shortened_text.replace(lines[18], middle + lines[18])
    assert parse_text_or_cause(reordered_text, text, quote=lines[9]) == reordered_text
