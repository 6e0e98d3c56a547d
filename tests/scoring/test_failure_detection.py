import json

import pytest

from flawbench.core.records import Document, NoVerdict, Review
from flawbench.dataset.items import make_item
from flawbench.scoring.harmless_fields import remove_harmless_fields
from flawbench.scoring.reply_parser import parse_reply

ITEM = make_item("a.py", [Document("a.py", "x = 1\n")])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("message", "Rate limit exceeded"),
        ("failed", True),
        ("verdict", "refused"),
        ("verdict", None),
        ("hinweis", "Zeitüberschreitung"),
        ("reviewed", False),
        ("files_reviewed", 0),
        ("warnings", ["model unavailable"]),
        ("comments", ["Her eyes change colour."]),
        ("score", 0),
        ("response", None),
        ("meta", {"fallback": True}),
    ],
)
@pytest.mark.parametrize("wrapping", ["@", "[@]", '{"review": @}', "```json\n@\n```"])
def test_extra_field_next_to_empty_list_is_named(name, value, wrapping):
    outcome = parse_reply(wrapping.replace("@", json.dumps({"findings": [], name: value})), ITEM)
    assert isinstance(outcome, NoVerdict)
    assert f"{name}`" in outcome.detail


@pytest.mark.parametrize(
    "line",
    [
        "ConnectionError: connection refused",
        "Je ne peux pas examiner ce document.",
        "この文書はレビューできません。",
        "1. Line 3 divides by zero.",
        "retrying (3/3)",
    ],
)
@pytest.mark.parametrize("layout", ['@\n{"findings": []}', "[]\n@"])
def test_line_next_to_empty_list_is_named(line, layout):
    assert line in parse_reply(layout.replace("@", line), ITEM).detail


@pytest.mark.parametrize(
    "reply",
    [
        '{"message": "overloaded", "result": {"findings": []}}',
        '{"message": "overloaded", "result": "{\\"findings\\": []}"}',
        '{"event": "gave up"}\n{"findings": []}',
        "{'event': 'gave up'}\n{\"findings\": []}",
        '{"findings": [], "verdict": "clean", "error": "timeout"}',
        '{"findings": [], "verdict": "clean", "success": false}',
        '{"findings": [], "verdict": "clean", "status": "rate_limited"}',
        '{"findings": [], "verdict": "clean", "errors": ["timeout"]}',
        'requests.ConnectionError: refused\n{"findings": [], "verdict": "clean"}',
        'I cannot review this.\n{"findings": [], "verdict": "clean"}',
    ],
)
def test_failure_outside_the_answer_or_next_to_a_default_verdict_is_no_verdict(reply):
    assert isinstance(parse_reply(reply, ITEM), NoVerdict)


@pytest.mark.parametrize(
    ("name", "notification", "is_clean"),
    [
        ("toolExecutionNotifications", {"level": "warning", "message": {"text": "Syntax error at line 3"}}, False),
        ("toolConfigurationNotifications", {"message": {"text": "File ignored"}}, False),
        ("toolExecutionNotifications", {"level": "note", "message": {"text": "Scanned 1 file"}}, True),
    ],
)
def test_sarif_notification_above_note_is_a_failure(name, notification, is_clean):
    run = {"results": [], "invocations": [{"executionSuccessful": True}, {name: [notification]}]}
    outcome = parse_reply(json.dumps({"version": "2.1.0", "runs": [run]}), ITEM)
    assert outcome == Review() if is_clean else notification["message"]["text"] in outcome.detail


def test_severity_is_inherited_from_sarif_rule_and_rdjson_result():
    rules = [{"id": "a", "defaultConfiguration": {"level": "error"}}]
    results = [{"ruleId": "a"}, {"ruleId": "a", "level": "note"}, {"ruleId": "b"}]
    sarif = {"runs": [{"tool": {"driver": {"rules": rules}}, "results": results}]}
    rdjson = {"severity": "INFO", "diagnostics": [{"message": "m"}, {"message": "m", "severity": "ERROR"}]}
    findings = [finding for log in (sarif, rdjson) for finding in parse_reply(json.dumps(log), ITEM).findings]
    assert [finding.severity for finding in findings] == ["critical", "minor", "major", "minor", "critical"]


@pytest.mark.parametrize(
    ("fields", "is_clean"),
    [
        ({"model": "x", "message": "All good", "review": {"findings": [], "ms": 4}}, True),
        ({"findings": [], "message": "Rate limit exceeded"}, False),
        ({"findings": [], "model": {"error": "timeout"}}, False),
        ({"findings": [], "other": 1}, False),
    ],
)
def test_harmless_fields_match_by_path_and_value(fields, is_clean):
    reply = remove_harmless_fields(json.dumps(fields), ["model", "message=All good", "review.ms"])
    assert (parse_reply(reply, ITEM) == Review()) is is_clean
