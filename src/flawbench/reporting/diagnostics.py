"""A review of real work as diagnostics, for SARIF and rdjson.

Consumers of those formats treat an empty list as success, so each unreviewed file is a diagnostic too.
"""

import re
from collections.abc import Iterator
from typing import Literal

from flawbench.core.records import Record
from flawbench.reporting.review import NOT_REVIEWED_MESSAGE, format_attributes, format_track_records
from flawbench.workflows.review.result import MergedFinding, ReviewReport

_NOT_REVIEWED_RULE = "not-reviewed"


class Diagnostic(Record, frozen=True):
    path: str
    start_line: int
    end_line: int
    rule: str
    level: Literal["error", "warning", "note"]
    paragraphs: list[str]
    finding: MergedFinding | None = None


def build_diagnostics(report: ReviewReport) -> Iterator[Diagnostic]:
    """Yield the diagnostics of `report`. Consumers drop one with no line, so a file-level one gets line 1."""
    for finding in report.open_findings:
        yield _build_finding_diagnostic(finding, report)
    for gap in report.not_reviewed:
        subject = " ".join(filter(None, [gap.section or "This file", gap.reviewer and f"({gap.reviewer})"]))
        yield Diagnostic(
            gap.path, 1, 1, _NOT_REVIEWED_RULE, "error", [f"{subject} was {NOT_REVIEWED_MESSAGE}.", gap.reason]
        )
    for skipped_file in report.skipped:
        yield Diagnostic(skipped_file.path, 1, 1, "skipped", "note", [f"Skipped: {skipped_file.reason}."])


def _build_finding_diagnostic(finding: MergedFinding, report: ReviewReport) -> Diagnostic:
    is_note = finding.severity == "minor" or finding.low_confidence
    location = [f"In {finding.section or 'the text'}: {finding.quote}"] if finding.quote and not finding.line else []
    attributes = ", ".join(filter(None, [format_attributes(finding, report), f"id {finding.id}"]))
    return Diagnostic(
        path=finding.path,
        start_line=finding.line or 1,
        end_line=finding.end_line or 1,
        rule=re.sub(r"[^\w.-]+", "-", finding.rule or finding.kind or "").strip("-")[:100] or "finding",
        level="error" if finding.blocks else "note" if is_note else "warning",
        paragraphs=[finding.explanation, *location, f"({attributes})", *format_track_records(finding)],
        finding=finding,
    )
