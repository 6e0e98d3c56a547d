"""`--format sarif`: findings as SARIF 2.1.0, for code scanning."""

import re
from importlib.metadata import version
from urllib.parse import quote

from flawbench.reporting.diagnostics import Diagnostic, build_diagnostics
from flawbench.reporting.escaping import flatten_text
from flawbench.reporting.formats.json import render_json
from flawbench.workflows.review.result import ReviewReport

_SCHEMA_URL = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"


def render_sarif(report: ReviewReport) -> str:
    diagnostics = list(build_diagnostics(report))
    rule_ids = dict.fromkeys(diagnostic.rule for diagnostic in diagnostics)
    rules = [{"id": rule_id, "shortDescription": {"text": rule_id}} for rule_id in rule_ids]
    notifications = [{"level": "note", "message": _build_message(note)} for note in report.notes]
    run = {
        "tool": {"driver": {"name": "flawbench", "version": version("flawbench"), "rules": rules}},
        "invocations": [{"executionSuccessful": not report.not_reviewed, "toolExecutionNotifications": notifications}],
        "results": list(map(_build_result, diagnostics)),
    }
    return render_json({"$schema": _SCHEMA_URL, "version": "2.1.0", "runs": [run]})


def _build_message(*paragraphs: str) -> dict[str, str]:
    """Escape brackets and braces: even in plain text, SARIF parses them as links and placeholders (3.11.5, 3.11.6)."""
    text = re.sub(r"[\\\[\]]", r"\\\g<0>", "\n".join(map(flatten_text, filter(None, paragraphs))))
    return {"text": re.sub("[{}]", r"\g<0>\g<0>", text)}


def _build_result(diagnostic: Diagnostic) -> dict[str, object]:
    location = {
        "artifactLocation": {"uri": quote(diagnostic.path, errors="surrogateescape")},
        "region": {"startLine": diagnostic.start_line, "endLine": diagnostic.end_line},
    }
    result: dict[str, object] = {
        "ruleId": diagnostic.rule,
        "level": diagnostic.level,
        "message": _build_message(*diagnostic.paragraphs),
        "locations": [{"physicalLocation": location}],
    }
    if finding := diagnostic.finding:
        result["partialFingerprints"] = {"flawbench/v1": finding.id}
        result["properties"] = {
            "lowConfidence": finding.low_confidence,
            "reviewers": [reviewer_finding.reviewer for reviewer_finding in finding.voices],
        }
    return result
