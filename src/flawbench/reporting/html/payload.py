"""The texts and rulings that the page's script displays on demand.

Each line, document, finding, item and review is stored once and referenced by index, because variants share nearly
all their lines and a twin's review is displayed with every flaw of its source. Offsets count code points.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence

from flawbench.analysis.assessment import FindingAssessment
from flawbench.analysis.finding_references import format_flaw_reference
from flawbench.analysis.gate_checks import CONTROL_DESCRIPTIONS
from flawbench.analysis.grading import is_planted
from flawbench.analysis.rulings import ReviewExplanation, get_target
from flawbench.core.languages import is_prose
from flawbench.core.records import Document, Finding, Item, NoVerdict, Span
from flawbench.core.unified_diff import diff_lines
from flawbench.reporting.escaping import JSON_ESCAPE, escape_control_characters
from flawbench.reporting.html.grid import FlawGridRow
from flawbench.reporting.rulings import format_document_name, format_ruling_details, format_span_location
from flawbench.storage.labels import REAL_WORK_RULINGS, Label, compute_finding_id
from flawbench.workflows.detailed_report import DetailedReport, Flag, ReviewerDetails

_TABLE_NAMES = ("texts", "documents", "items", "findings", "reviews", "rulings", "statuses")
_MAX_BAD_REPLY_LENGTH = 1_000
_LETTER_PAIR = re.compile("[A-Za-z]{2}")


class _InternTable:
    """A list of values, each stored once per key."""

    def __init__(self) -> None:
        self.values: list[object] = []
        self._indices: dict[Hashable, int] = {}

    def intern(self, key: Hashable, create_value: Callable[[], object] | None = None) -> int:
        """Return the index for `key`. On first use, store the result of `create_value`, or else `key` itself."""
        if key not in self._indices:
            self.values.append(create_value() if create_value else key)
            self._indices[key] = len(self.values) - 1
        return self._indices[key]


class _PayloadEncoder:
    def __init__(self) -> None:
        self.tables = {name: _InternTable() for name in _TABLE_NAMES}
        self._intern_text = self.tables["texts"].intern

    def encode_flaw(
        self, row: FlawGridRow, items: Sequence[Item], reviewers: Sequence[ReviewerDetails]
    ) -> dict[str, object]:
        """Encode the flaw of `row`, its location in each of `items`, and each reviewer's reviews of it."""
        flaw = row.flaw
        sides, edits = {}, []
        for item in items:
            target = get_target(item, flaw)
            side = "flawed" if is_planted(item, flaw) else "twin"
            sides[side] = {"item": self._intern_item(item), "edits": target.edits, "anchors": target.anchors}
            if side == "flawed":
                locations = [format_span_location(item, span) for span in target.edits]
                edits = [
                    [edit.find, edit.replace, location] for edit, location in zip(flaw.edits, locations, strict=True)
                ]
        trials = [reviewer.trials.get((row.source, flaw.id)) for reviewer in reviewers]
        return {
            "id": flaw.id,
            "reference": format_flaw_reference(flaw.id),
            "location": row.location,
            "kind": flaw.kind,
            "expect": flaw.expect,
            "heuristic": flaw.heuristic,
            "keywords": flaw.keywords,
            "edits": edits,
            "commitMessage": flaw.commit_message.partition("\n")[0],
            **sides,
            "cells": [
                trial
                and [[self._encode_repeat(index, review) for review in side] for side in (trial.flawed, trial.twin)]
                for index, trial in enumerate(trials)
            ],
        }

    def encode_flag(self, flag: Flag) -> dict[str, object]:
        item = flag.item
        location = (
            format_span_location(item, flag.spans[0]) if flag.spans else format_document_name(item.primary_document)
        )
        return {
            "item": self._intern_item(item),
            "finding": self._intern_finding(item, flag.assessment.finding, flag.spans),
            "location": self._intern_text(location),
            "frequency": [flag.review_count, flag.verdict_count],
            "status": self._intern_status(flag.assessment),
        }

    def _encode_repeat(self, reviewer_index: int, review: ReviewExplanation) -> list[object]:
        """Return the repeat number, and the indices of the review, its outcome and the rulings on its findings."""
        graded_review = review.graded_review
        rulings = [
            self.tables["rulings"].intern(
                (ruling.outcome, ruling.authority, format_ruling_details(graded_review.item, ruling))
            )
            for ruling in review.findings
        ]
        review_index = self._intern_review(reviewer_index, review)
        return [graded_review.request_key.repeat + 1, review_index, self._intern_text(review.outcome), rulings]

    def _intern_item(self, item: Item) -> int:
        return self.tables["items"].intern(
            (item.id, item.source),
            lambda: {
                "title": item.pull_request and item.pull_request.title,
                "prose": is_prose(item.source),
                "description": CONTROL_DESCRIPTIONS[item.control] if item.control else "text with a known flaw",
                "documents": [self._intern_document(document) for document in item.documents],
            },
        )

    def _intern_document(self, document: Document) -> int:
        def encode_document() -> dict[str, object]:
            fields: dict[str, object] = {
                "name": format_document_name(document),
                "lines": self._intern_lines(document.text),
            }
            if document.is_earlier:
                fields["isEarlier"] = True
            if change := document.change:
                old_lines = change.old_text.split("\n")
                fields["oldPath"] = change.old_path
                fields["hunks"] = [  # the range of added lines, and the removed lines
                    [*new, list(map(self._intern_text, old_lines[old.start : old.end]))]
                    for old, new in diff_lines(change.old_text, document.text)
                ]
            return fields

        return self.tables["documents"].intern(document, encode_document)

    def _intern_lines(self, text: str) -> list[int]:
        return list(map(self._intern_text, text.split("\n")))

    def _intern_status(self, assessment: FindingAssessment) -> int:
        return self.tables["statuses"].intern(
            (assessment.status, assessment.authority, assessment.evidence, assessment.is_false)
        )

    def _intern_finding(self, item: Item, finding: Finding, spans: Sequence[Span]) -> int:
        def encode_finding() -> list[object]:
            word_spans = [_expand_to_words(item.text, span) for span in spans]
            texts = self._intern_text(finding.quote), self._intern_text(finding.explanation)
            return [compute_finding_id(item.source, finding), *texts, finding.severity, finding.line, word_spans]

        return self.tables["findings"].intern((item.id, item.source, finding), encode_finding)

    def _intern_review(self, reviewer_index: int, review: ReviewExplanation) -> int:
        graded_review = review.graded_review

        def encode_review() -> dict[str, object]:
            outcome = graded_review.outcome
            if isinstance(outcome, NoVerdict):
                reply = graded_review.attempts[-1].text[:_MAX_BAD_REPLY_LENGTH] if graded_review.attempts else ""
                return {"cause": outcome.cause.replace("_", " "), "detail": outcome.detail, "reply": reply}
            findings = [
                self._intern_finding(graded_review.item, ruling.finding, ruling.spans) for ruling in review.findings
            ]
            statuses = {entry.finding: self._intern_status(entry) for entry in graded_review.assessments}
            return {
                "findings": findings,
                "statuses": [statuses.get(ruling.finding) for ruling in review.findings],
                "verdict": outcome.verdict,
                "caught": graded_review.caught,
            }

        # Two variants can have the same text, and so the same request key, but different flaws.
        key = reviewer_index, graded_review.item.source, graded_review.request_key, tuple(graded_review.caught.items())
        return self.tables["reviews"].intern(key, encode_review)


def _expand_to_words(text: str, span: Span) -> Span:
    """Extend `span` to word boundaries. A fuzzy match can start mid-word, which would look like a rendering bug."""
    start, end = span
    while start and _LETTER_PAIR.fullmatch(text, start - 1, start + 1):
        start -= 1
    while end and _LETTER_PAIR.fullmatch(text, end - 1, end + 1):
        end += 1
    return Span(start, end)


def encode_payload(report: DetailedReport, reviewers: Sequence[ReviewerDetails], rows: Sequence[FlawGridRow]) -> str:
    """Return JSON that is safe inside a script element, with flaws in the order of `rows`."""
    items_by_flaw = defaultdict(list)
    for item in report.items:
        for target in item.targets:
            items_by_flaw[item.source, target.flaw.id].append(item)
    encoder = _PayloadEncoder()
    payload = {
        "reviewers": [reviewer.metrics.name for reviewer in reviewers],
        "flaws": [encoder.encode_flaw(row, items_by_flaw[row.source, row.flaw.id], reviewers) for row in rows],
        "flags": [list(map(encoder.encode_flag, reviewer.flags)) for reviewer in reviewers],
        "labels": {
            _format_reference(label): label.ruling for label in report.labels if label.ruling not in REAL_WORK_RULINGS
        },
        **{name: table.values for name, table in encoder.tables.items()},
    }
    text = json.dumps(payload, ensure_ascii=False, separators=(",", ":"))
    return escape_control_characters(text, JSON_ESCAPE).replace("<", r"\u003c")


def _format_reference(label: Label) -> str:
    finding_id = compute_finding_id(label.source, label.finding)
    return f"{finding_id}:{format_flaw_reference(label.flaw)}" if label.flaw else finding_id
