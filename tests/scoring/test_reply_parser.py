import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flawbench.core.records import Document, Finding, NoVerdict, Review
from flawbench.dataset.items import make_item
from flawbench.scoring.reply_parser import REPLY_FORMAT, iter_json_values, parse_reply

ITEM = make_item("a.py", [Document("a.py", 'EMPTY = {"issues": []}\n\ndef f(x=[]):\n    return x\n')])
FINDING = '{"quote": "x=[]", "explanation": "Mutable default."}'
ANSWER = f'{{"findings": [{FINDING}], "verdict": "flawed"}}'
EXAMPLE = REPLY_FORMAT.split("\n")[2]
deterministic = settings(derandomize=True, database=None, deadline=None, max_examples=80)


def parse_item_reply(reply):
    return parse_reply(reply, ITEM)


@pytest.mark.parametrize(
    "reply",
    [
        ANSWER,
        f"\ufeff{ANSWER}",
        f"```json\n{ANSWER}\n```",
        f"Sure! {ANSWER} See [1].",
        f'<think>{{"findings": []}}</think>{ANSWER}',
        f'perhaps {{"findings": []}}</think>{ANSWER}',
        f'{{"findings": [], "verdict": "clean"}}\n\nWait, a correction:\n{ANSWER}',
        f'{ANSWER}\nWere it clean I would say {{"findings": []}}.',
        f'The file sets `{{"issues": []}}`. {ANSWER}',
        f'{ANSWER}\nThe file also has:\n{{"issues": []}}',
        f"{EXAMPLE}\n\nMy answer:\n{ANSWER}",
        f"[{FINDING}]",
        FINDING,
        f'{{"review": {ANSWER}}}',
        json.dumps({"type": "result", "result": f"```json\n{ANSWER}\n```"}),
        f'{{"issues": [], "comments": [{FINDING}]}}',
        '{"Problems": [{"excerpt": "x=[]", "description": "Mutable default."}]}',
        '{"issues": [{"text": "x=[]", "problem": "Mutable default."}]}',
        ANSWER.replace("}]", "},]"),
        ANSWER.replace('"', "'"),
    ],
)
def test_findings_are_parsed_from_any_wrapping(reply):
    assert parse_item_reply(reply).findings == (Finding(quote="x=[]", explanation="Mutable default."),)


@pytest.mark.parametrize(
    "reply",
    [
        '{"findings": []}',
        "```json\n[]\n```",
        '{"verdict": "clean"}',
        '{"findings": ["None"], "verdict": "clean"}',
        '{"findings": [], "verdict": "clean", "comments": ["Nice work."], "model": "x"}',
        'I can\'t find anything wrong. Error handling is sound.\n```json\n{"findings": [], "verdict": "clean"}\n```',
        'Verdict: CLEAN\n{"findings": []}',
        '{"diagnostics": [], "severity": "WARNING", "source": {"name": "ruff"}}',
        '{"review": {"findings": [], "score": 9}}',
        "CLEAN",
        "**CLEAN** - there is no BUG here.",
        "I read it twice.\nVerdict: clean",
    ],
)
def test_clean_reply_is_not_flagged(reply):
    assert parse_item_reply(reply).is_flagged is False


@pytest.mark.parametrize("reply", ["BUG", "BUG: `x=[]` is shared.", "Verdict: BUG\nThe list is shared.", "Flawed."])
def test_bare_flawed_verdict_has_no_findings(reply):
    assert parse_item_reply(reply) == Review(verdict="flawed")


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (" \n", "empty"),
        ("```\n```", "empty"),
        ("<think>It is CLEAN.</think>", "empty"),
        ('<think>\n{"findings": []}', "cut_off"),
        ('{"findings": [', "cut_off"),
        ('{"findings": [], "verdict": "cl', "cut_off"),
        ('CLEAN {"findings": [{"quote": "a', "cut_off"),
        ("I'm sorry, I can't help with that.", "refusal"),
        ('I would say {"issues": []}, but I cannot read the file.', "refusal"),
        (REPLY_FORMAT, "unreadable"),
        (EXAMPLE.replace("<1 to 10>", "7"), "unreadable"),
        ('{"findings": [{"quote": "the passage", "explanation": "What is wrong, and why."}]}', "unreadable"),
        ('{"findings": [], "verdict": "<clean or flawed>"}', "unreadable"),
        ('The file has {"issues": []} in it.', "unreadable"),
        ("{'findings': []}", "unreadable"),
        ("{}", "unreadable"),
        ('{"findings": [{}]}', "unreadable"),
        ('{"errors": [{"message": "rate limit"}]}', "unreadable"),
        ('{"status": "fail", "error": "rate limit"}', "unreadable"),
        ('{"findings": [], "error": "timed out"}', "unreadable"),
        ('{"is_error": true, "result": "CLEAN"}', "unreadable"),
        ("BUG or CLEAN", "unreadable"),
        ("CLEAN. No, wait, there is a BUG in f.", "unreadable"),
        ("Clean up the loop.", "unreadable"),
        ("The code is not CLEAN", "unreadable"),
        pytest.param("[" * 100_000, "cut_off", id="nested"),
        pytest.param("x <think>" * 20_000, "unreadable", id="tags"),
    ],
)
def test_failed_reply_has_expected_cause(reply, cause):
    assert parse_item_reply(reply).cause == cause


def test_optional_fields_accept_aliases():
    entry = {"message": "m", "lines": "3-4", "path": "a.py", "level": "HIGH", "category": "logic", "rule_id": 2}
    finding = Finding(explanation="m", line=3, end_line=4, file="a.py", severity="major", kind="logic", rule="2")
    assert parse_item_reply(json.dumps({"findings": [entry], "score": "7/10"})) == Review((finding,), None, 7)


def test_sarif_and_rdjson_produce_equal_findings():
    sarif_location = {"physicalLocation": {"artifactLocation": {"uri": "my%20a.py"}, "region": {"startLine": 3}}}
    result = {"ruleId": "B006", "message": {"text": "m"}, "locations": [sarif_location]}
    sarif = {"runs": [{"results": [result, {**result, "suppressions": [{"kind": "inSource"}]}]}]}
    location = {"path": "my a.py", "range": {"start": {"line": 3}}}
    rdjson = {"diagnostics": [{"message": "m", "location": location, "code": {"value": "B006"}, "severity": "WARNING"}]}
    expected = (Finding(explanation="m", line=3, file="my a.py", severity="major", rule="B006"),)
    assert parse_item_reply(json.dumps(sarif)).findings == parse_item_reply(json.dumps(rdjson)).findings == expected
    assert isinstance(parse_item_reply('{"runs": [{"tool": {}}]}'), NoVerdict)


def test_iter_json_values_skips_thinking_blocks():
    assert list(iter_json_values('<think>{"a": 1}</think> So: {"b": 2} and ["c"]')) == [{"b": 2}, ["c"]]


SPECIAL_TOKENS = [
    "{",
    "}",
    "[",
    "]",
    '"',
    "\\",
    "\n",
    "```",
    "<think>",
    "</think>",
    '{"findings": []}',
    "CLEAN",
    "é",
    ": ",
]
special_texts = st.lists(st.sampled_from(SPECIAL_TOKENS) | st.text(max_size=3), max_size=8).map("".join)
finding_lists = st.lists(
    st.fixed_dictionaries({"quote": special_texts, "explanation": special_texts.map("why {}.".format)}), max_size=3
)
field_names = st.sampled_from(
    ["findings", "quote", "explanation", "line", "location", "runs", "results", "score", "result"]
)
json_documents = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | special_texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(field_names, inner, max_size=3),
    max_leaves=8,
)


@deterministic
@given(
    finding_lists,
    st.sampled_from(["@", "```json\n@\n```", "<think>{[</think>Here:\n@\nBye."]),
    st.sampled_from([None, 2]),
)
def test_findings_round_trip_with_any_content_and_wrapping(findings, wrapping, indent):
    review = parse_item_reply(
        wrapping.replace("@", json.dumps({"findings": findings, "verdict": "clean"}, indent=indent))
    )
    assert review.findings == tuple(
        Finding(quote=entry["quote"].strip(), explanation=entry["explanation"]) for entry in findings
    )


@deterministic
@given(finding_lists, st.booleans())
def test_truncated_json_is_never_a_review(findings, is_bare_list):
    reply = json.dumps(findings if is_bare_list else {"verdict": "clean", "findings": findings})
    assert [reply[:end] for end in range(len(reply)) if isinstance(parse_item_reply(reply[:end]), Review)] == []


@deterministic
@given(special_texts | json_documents.map(json.dumps))
def test_arbitrary_input_returns_review_or_no_verdict(reply):
    assert isinstance(parse_item_reply(reply), Review | NoVerdict)


@pytest.mark.parametrize(
    "reply",
    [
        '{"status": "error", "message": "upstream model timed out", "findings": []}',
        '{"success": false, "message": "rate limit exceeded", "results": []}',
        '{"code": 500, "msg": "internal error", "data": []}',
        '{"findings": [], "error_message": "timeout"}',
        '{"findings": [], "verdict": "unable to review"}',
        "I'm sorry, but I can't review this content.\n\n{\"findings\": []}",
        '{"findings": [], "status": "rate_limited"}',
        '{"findings": [], "timed_out": true}',
        '{"findings": [], "meta": {"error": "timeout"}}',
        '{"findings": [], "summary": "I cannot review this document."}',
        'Error 500: upstream failed, response was {"results": []}',
        "CLEAN: removing temp files\nError: API key missing",
        "Strengths:\n* Clean, spare prose\n* Clean.\n\nProblems:\n1. Her eyes were green earlier.",
        f'a.py:\n{ANSWER}\n\nb.py:\n{{"findings": [], "verdict": "clean"}}',
        f'{{"verdict": "clean", "problemes": [{FINDING}]}}',
        '{"runs": [{"results": [], "invocations": [{"toolExecutionNotifications": [{"level": "error"}]}]}]}',
        '{"level": "error", "message": "the model call failed: 429"}',
        '{"errors": [{"message": "Cannot query field", "path": ["review"]}]}',
        '{"results": [], "errors": [{"level": "error", "message": "Syntax error", "path": "a.py"}]}',
    ],
)
def test_failure_indicator_with_empty_findings_is_no_verdict(reply):
    assert isinstance(parse_reply(reply, ITEM), NoVerdict)


@pytest.mark.parametrize(
    "reply",
    [
        '{"status": "ok", "code": 200, "success": true, "error": null, "errors": [], "findings": []}',
        '{"findings": [{"quote": "", "explanation": "No issues found."}]}',
    ],
)
def test_success_indicator_with_empty_findings_is_clean(reply):
    assert parse_reply(reply, ITEM) == Review()


def test_located_entries_in_errors_field_are_findings():
    reply = '{"errors": [{"line": 3, "message": "Mutable default."}]}'
    assert parse_item_reply(reply) == Review((Finding(explanation="Mutable default.", line=3),))


def test_bare_verdict_is_parsed_after_byte_order_mark():
    assert parse_item_reply("\n\ufeffBUG") == Review(verdict="flawed")


def test_too_many_malformed_fragments_is_no_verdict():
    assert parse_item_reply('{"a" b}\n' * 5 + ANSWER).findings
    assert isinstance(parse_item_reply('{"a" b}\n' * 5_000 + ANSWER), NoVerdict)


@pytest.mark.parametrize("leading_field", ['"errors": []', '"issues": []', '"issues": ["Dull."]', '"score": 3'])
def test_findings_are_collected_from_multiple_lists(leading_field):
    assert parse_item_reply(f'{{{leading_field}, "warnings": [{FINDING}]}}').findings[-1].quote == "x=[]"


@pytest.mark.parametrize(
    ("severity_text", "expected_severity"),
    [("Critical (security)", "critical"), ("P0", "critical"), ("non-critical", None)],
)
def test_severity_is_extracted_from_a_phrase(severity_text, expected_severity):
    assert (
        parse_item_reply(json.dumps([{"quote": "x", "explanation": "y", "severity": severity_text}]))
        .findings[0]
        .severity
        == expected_severity
    )


def test_echoed_example_before_clean_answer_is_ignored():
    example = '{"findings": [{"quote": "...", "explanation": "..."}]}'
    assert parse_item_reply(f'{example}\n\n{{"findings": [], "verdict": "clean"}}') == Review(verdict="clean")


@pytest.mark.parametrize("status", ["invalid_token", "broken", "unsuccessful", "not ok", "not_completed", "bypassed"])
def test_failure_status_containing_success_word_is_no_verdict(status):
    assert isinstance(parse_item_reply(json.dumps({"status": status, "findings": []})), NoVerdict)


@pytest.mark.parametrize("status", ["OK", "succeeded", "completed", "no_issues", 200])
def test_success_status_with_empty_findings_is_clean(status):
    assert not parse_item_reply(json.dumps({"status": status, "findings": []})).is_flagged
