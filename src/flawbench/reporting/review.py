"""A review of real work, and the acceptance rates of past findings, as blocks."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby

from flawbench.core.formatting import format_count, format_names, format_percent, format_titled_path
from flawbench.reporting.blocks import Block, Bullets, Heading, Table
from flawbench.reporting.gate import DECISION_DESCRIPTIONS
from flawbench.reporting.rates import format_fraction, format_rate
from flawbench.reporting.rulings import format_quote
from flawbench.workflows.review.feedback import MIN_ACCEPTANCE_RATE, AcceptanceRate
from flawbench.workflows.review.result import (
    EarlierFinding,
    MergedFinding,
    PanelReviewer,
    ReviewReport,
    SectionResult,
    SetAsideReason,
)

NOT_REVIEWED_MESSAGE = "not reviewed: hand to a human"
_NO_APPROVAL_MESSAGE = "This is not an approval: a human decides."

_SUPPRESSION_DESCRIPTIONS: dict[SetAsideReason, str] = {
    "folded": "folded, being like ones that you dismissed",
    "invented": "with a quote that is not in the text",
    "unplaced": "with no quote or line",
    "out_of_scope": "out of scope",
    "refuted": "refuted by a test",
}


def format_review_headline(report: ReviewReport) -> str:
    summary = format_count(len(report.findings), "new finding" if report.earlier else "finding")
    if recurring_count := len(report.open_findings) - len(report.findings):
        summary += f", {recurring_count} back"
    if blocking_count := sum(finding.blocks for finding in report.open_findings):
        summary += f"; {blocking_count} {'blocks' if blocking_count == 1 else 'block'} the merge"
    if not report.not_reviewed:
        return f"{summary}. {_NO_APPROVAL_MESSAGE}" if report.readings else "Nothing to review, so no request was sent."
    if any(file_review.outcome != "no_verdict" for file_review in report.readings):
        return f"Some of this was {NOT_REVIEWED_MESSAGE}. In the rest, {summary}."
    return f"This was {NOT_REVIEWED_MESSAGE}."


def format_unreviewed_files(report: ReviewReport) -> list[str]:
    """Return one line per reviewer and reason, naming the files that were not reviewed."""
    groups = defaultdict(list)
    for gap in report.not_reviewed:
        groups[gap.reviewer, gap.reason].append(format_titled_path(gap.path, gap.section))
    return [
        f"{format_names(names)}{f', by {reviewer}' if reviewer else ''}: {reason}"
        for (reviewer, reason), names in groups.items()
    ]


def format_attributes(finding: MergedFinding, report: ReviewReport) -> str:
    """Return the attributes of `finding`, such as `major, continuity, 2 of 3 reviewers, blocks`."""
    attributes = [
        finding.severity,
        finding.kind,
        finding.rule and f"rule {finding.rule}",
        len(report.reviewers) > 1 and f"{len(finding.voices)} of {format_count(finding.readers, 'reviewer')}",
        finding.low_confidence and "low confidence",
        finding.execution and finding.execution.outcome == "confirmed" and "confirmed by a test",
        finding.blocks and "blocks",
        finding.aside and _SUPPRESSION_DESCRIPTIONS[finding.aside],
    ]
    return ", ".join(attribute for attribute in attributes if attribute)


def format_track_records(finding: MergedFinding) -> list[str]:
    """Return the bench result of each reviewer that reported `finding`, and the result of executing it."""
    lines = [f"{reviewer_finding.reviewer}: {reviewer_finding.record}." for reviewer_finding in finding.voices]
    if execution := finding.execution:
        lines.append(f"Execution, {execution.outcome}: {execution.reason}")
    return lines


def build_review_blocks(report: ReviewReport) -> Iterator[Block]:
    yield from _build_reviewer_blocks(report)
    if report.change:
        size = "" if report.changed_lines is None else f", {format_count(report.changed_lines, 'changed line')}"
        scope = " Only what changed since the last round is reported." if report.round != 1 and report.readings else ""
        yield f"Change {report.change}, round {report.round}{size}.{scope}"
    yield Heading(format_review_headline(report))
    yield Bullets(format_unreviewed_files(report))
    yield from _build_grid_blocks(report)
    yield from _build_new_finding_blocks(report)
    yield from _build_cut_blocks(report)
    if report.earlier:
        yield Heading("Earlier findings")
        yield Bullets([_format_earlier_finding(earlier, report) for earlier in report.earlier])
    yield _build_clean_verdict_list(report)
    yield from _build_suppressed_blocks(report)
    yield Bullets(report.notes)
    if report.open_findings:
        yield "To rule on a finding: `flawbench label ID accepted` or `flawbench label ID dismissed`."


def _build_reviewer_blocks(report: ReviewReport) -> Iterator[Block]:
    def format_rates(reviewer: PanelReviewer) -> list[str]:
        readings = [reading for reading in report.readings if reading.reviewer == reviewer.name]
        if readings and all(reading.untested for reading in readings):
            return ["does not apply"] * 2
        return [format_rate(reviewer.catch), format_rate(reviewer.overall_false_flag)]

    yield Table(
        ["Reviewer", "Gate", "Caught on the bench", "Clean text flagged"],
        [
            [
                reviewer.name,
                DECISION_DESCRIPTIONS[reviewer.decision] + " for now" * reviewer.provisional,
                *format_rates(reviewer),
            ]
            for reviewer in report.reviewers
        ],
    )
    restricted = [reviewer for reviewer in report.reviewers if reviewer.decision != "post"]
    yield Bullets([f"{reviewer.name}: {reason}" for reviewer in restricted for reason in reviewer.reasons])
    yield Bullets(
        [
            f"{reviewer.name}: unchecked findings on the bench count against it. Run `{reviewer.next_command}`."
            for reviewer in report.reviewers
            if reviewer.next_command and reviewer.decision != "block"
        ]
    )
    untested_names = defaultdict(list)
    for reading in report.readings:
        if reading.untested:
            untested_names[reading.reviewer, reading.untested].append(format_titled_path(reading.path, reading.section))
    yield Bullets(
        [
            f"{format_names(names)}: {reviewer} is {reason}. Its bench results do not apply there."
            for (reviewer, reason), names in untested_names.items()
        ]
    )


def _build_grid_blocks(report: ReviewReport) -> Iterator[Block]:
    """Yield the table of chapters by lens. A patch has none, because a score rates the whole file, not the change."""
    rows: dict[tuple[str, str], dict[str, SectionResult]] = defaultdict(dict)
    for file_review in report.readings:
        rows[file_review.path, file_review.section][file_review.reviewer] = file_review
    scoring_names = {file_review.reviewer for file_review in report.readings if file_review.score is not None}
    if report.base or not (len(rows) > 1 or scoring_names):
        return
    reviewers = [reviewer for reviewer in report.reviewers if any(reviewer.name in row for row in rows.values())]
    is_single_file = len({path for path, _ in rows}) == 1
    is_single_model = len({reviewer.model for reviewer in reviewers}) == 1
    yield Table(
        ["Text", *(reviewer.lens if is_single_model else reviewer.name for reviewer in reviewers)],
        [
            [
                (is_single_file and section) or format_titled_path(path, section),
                *(_format_cell(row.get(reviewer.name), reviewer) for reviewer in reviewers),
            ]
            for (path, section), row in rows.items()
        ],
    )
    yield Bullets([_format_score_note(reviewer) for reviewer in reviewers if reviewer.name in scoring_names])


def _format_cell(file_review: SectionResult | None, reviewer: PanelReviewer) -> str:
    if file_review is None or file_review.outcome == "no_verdict":
        return "no verdict" if file_review else "not read"
    flags = format_count(file_review.flags, "flag")
    if file_review.score is None:
        return flags
    return f"{file_review.score:g}{'' if reviewer.scores.informative else '?'}, {flags}"


def _format_score_note(reviewer: PanelReviewer) -> str:
    name, scores = reviewer.name, reviewer.scores
    counts = f"it scored flawed text below its clean twin {scores.lower}/{scores.n} times, and above it {scores.higher}"
    if scores.informative:
        return f"{name}: scores are out of 10. On the bench {counts}."
    return f"{name}: scores marked ? are uninformative. On the bench {counts if scores.n else 'it gave none'}."


def _build_cut_blocks(report: ReviewReport) -> Iterator[Block]:
    findings = {finding.id: finding for finding in report.open_findings}
    if report.cuts:
        yield Heading("Candidate cuts, best supported first")
        yield Bullets(
            [
                f"{_format_finding_title(findings[cut.id], report)}, from {', '.join(cut.reviewers)}: "
                + format_quote(findings[cut.id].quote)
                for cut in report.cuts
            ]
        )


def _build_new_finding_blocks(report: ReviewReport) -> Iterator[Block]:
    if not report.parts:
        yield from _build_finding_blocks(report.findings, report)
    for part_number, line_ranges in groupby(report.parts, lambda line_range: line_range.part):
        locations = [f"{line_range.path}:{line_range.line}-{line_range.end_line}" for line_range in line_ranges]
        yield Heading(f"Part {part_number} of {report.parts[-1].part}: {format_names(locations)}")
        findings = [finding for finding in report.findings if (finding.part or 1) == part_number]
        yield from _build_finding_blocks(findings, report) if findings else ["Nothing reported."]


def _build_finding_blocks(findings: Sequence[MergedFinding], report: ReviewReport) -> Iterator[Block]:
    for finding in findings:
        yield f"{_format_finding_title(finding, report)}: {finding.explanation}"
        yield Bullets([*([format_quote(finding.quote)] if finding.quote else []), *format_track_records(finding)])


def _format_finding_title(finding: MergedFinding, report: ReviewReport) -> str:
    location = f"{finding.path}:{finding.line}" if finding.line else format_titled_path(finding.path, finding.section)
    attributes = format_attributes(finding, report)
    return f"[{finding.id}] {location}{f' ({attributes})' if attributes else ''}"


def _format_earlier_finding(earlier: EarlierFinding, report: ReviewReport) -> str:
    finding = earlier.finding
    if earlier.status == "back":
        track_records = " ".join(format_track_records(finding))
        return f"Back: {_format_finding_title(finding, report)}: {finding.explanation} {track_records}"
    status = "Not checked" if earlier.status == "unchecked" else "Gone"
    caveat = ", though its passage has not changed" if earlier.status == "gone" and not earlier.passage_changed else ""
    return f"{status}{caveat}: [{finding.id}] {finding.path}, round {earlier.round}: {finding.explanation}"


def _build_clean_verdict_list(report: ReviewReport) -> Bullets:
    lines = []
    for reviewer in report.reviewers:
        if names := [
            format_titled_path(file_review.path, file_review.section)
            for file_review in report.readings
            if (file_review.reviewer, file_review.outcome) == (reviewer.name, "praised") and not file_review.untested
        ]:
            lines.append(
                f"{reviewer.name} found nothing in {format_names(names)}. "
                f"On the bench it passed {format_fraction(reviewer.praised_flawed)} flawed items as clean."
            )
    return Bullets(lines)


def _build_suppressed_blocks(report: ReviewReport) -> Iterator[Block]:
    if counts := [
        f"{report.set_aside[reason]} {description}"
        for reason, description in _SUPPRESSION_DESCRIPTIONS.items()
        if report.set_aside.get(reason)
    ]:
        summary = f"Set aside: {'; '.join(counts)}"
        yield Heading(summary) if report.aside else f"{summary}. --all shows them."
    yield from _build_finding_blocks(report.aside, report)


def build_acceptance_blocks(rows: Sequence[AcceptanceRate]) -> list[Block]:
    """Return the section of `report` on how often the findings of each class and rule were accepted."""

    def format_advice(row: AcceptanceRate) -> str:
        is_uncertain = (row.accepted.high or 0) >= MIN_ACCEPTANCE_RATE
        return f"drop it{' if this holds' * is_uncertain}" if row.drop else ""

    table = Table(
        ["Class or rule", "Accepted (95% range)", "Advice"],
        [
            [f"rule {row.name}" if row.by == "rule" else row.name, format_rate(row.accepted), format_advice(row)]
            for row in rows
        ],
    )
    note = (
        f"A class or rule acted on less than {format_percent(MIN_ACCEPTANCE_RATE)} of the time is noise: "
        "drop it from the lens."
    )
    return [Heading("Findings on real work that were acted on"), table, note] if rows else []
