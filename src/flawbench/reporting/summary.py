"""The one-screen summary that `run`, `verify` and `report` print."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from flawbench.analysis.caveats import LABEL_ADVICE, VERIFY_ADVICE, describe_calibration, iter_warnings
from flawbench.analysis.gate import GateResult
from flawbench.analysis.scorecard import ReviewerMetrics, Scorecard
from flawbench.core.formatting import format_command, format_count
from flawbench.reporting.blocks import Block, Bullets
from flawbench.reporting.formats.terminal import render_terminal
from flawbench.reporting.gate import format_decision
from flawbench.reporting.next_step import select_next_step
from flawbench.reporting.panel import summarize_panel
from flawbench.reporting.quality_scores import iter_score_notes
from flawbench.reporting.scorecard import (
    build_rate_blocks,
    format_no_verdict_count,
    format_shared_note,
    get_rank,
    group_notes,
    iter_judge_opinion,
)
from flawbench.workflows.overview import Overview

MAX_LINES, MAX_LINES_REVIEWER_COUNT = 50, 5
_LINES_PER_EXTRA_REVIEWER = 4


def build_summary_blocks(overview: Overview, command: str, *, brief: bool = False) -> list[Block]:
    """Return the rates, a sentence per reviewer, the notes that fit and, unless `brief`, the panel and the next step.

    `command` is the subcommand that prints the summary. It is never suggested as the next step.
    """
    entries = sorted(
        zip(overview.scorecard.reviewers, overview.gates, strict=True), key=lambda entry: get_rank(entry[0])
    )
    ranked = [metrics for metrics, _ in entries]
    head: list[Block] = [*build_rate_blocks(ranked), Bullets([_format_sentence(*entry) for entry in entries])]
    tail: list[Block] = []
    if not brief:
        tail += summarize_panel(overview.panel) if len(ranked) > 1 else []
        if step := select_next_step(overview, command):
            tail.append(f"Next: {_format_command(overview.root, step.arguments)} {step.purpose}.")
    notes = _select_notes(overview, ranked)
    max_lines = MAX_LINES + _LINES_PER_EXTRA_REVIEWER * max(0, len(ranked) - MAX_LINES_REVIEWER_COUNT)
    for note_count in range(len(notes), -1, -1):
        omitted = f"{format_count(len(notes) - note_count, 'more note')} and all" if notes[note_count:] else "All"
        footer = f"{omitted} details: {_format_command(overview.root, 'report --full')}"
        blocks = [*head, Bullets(notes[:note_count]), *tail, footer]
        if render_terminal(blocks).count("\n") <= max_lines:
            break
    return blocks


def format_incomplete_judging(scorecard: Scorecard) -> str:
    """Return why a requested judge did not complete its work."""
    calibrations = [calibration for metrics in scorecard.reviewers for calibration in metrics.judges]
    if any(not entry.passed and entry.known_true.total and entry.known_false.total for entry in calibrations):
        return "Verification is incomplete: a judge failed its calibration. Name another model with --judge."
    return "Verification is incomplete: some requests to the judge have no usable reply."


def _format_sentence(metrics: ReviewerMetrics, gate: GateResult | None) -> str:
    """Return the gate's decision, and the counts that the table omits.

    The gate's own rates pool samples and count what is open against the reviewer, so they are not quoted here.
    """
    decision = format_decision(gate) if gate else "has no gate decision: its model or lens can no longer be loaded"
    clauses = [f"{metrics.name} {decision}"]
    if metrics.unresolved.k:
        clauses.append(f"{format_count(metrics.unresolved.k, 'possible catch', 'possible catches')} unresolved")
    if metrics.no_verdict.k:
        clauses.append(format_no_verdict_count(metrics))
    if metrics.confirmed_defects:
        clauses.append(f"it found {format_count(len(metrics.confirmed_defects), 'real defect')} in your work")
    return "; ".join(clauses) + "."


def _select_notes(overview: Overview, ranked: Sequence[ReviewerMetrics]) -> list[str]:
    """Return the notes, most important first, without those that the next step replaces or that report no problem."""
    urgent_notes = {
        *chain.from_iterable(map(iter_warnings, overview.graded_runs)),
        *chain.from_iterable(map(iter_judge_opinion, ranked)),
    }
    passed_notes = {
        describe_calibration(calibration) for metrics in ranked for calibration in metrics.judges if calibration.passed
    }
    names_by_note = group_notes(ranked)
    notes = [note for note in names_by_note if note not in {LABEL_ADVICE, VERIFY_ADVICE, *passed_notes}]
    lines = [
        format_shared_note(note, names_by_note[note], len(ranked))
        for note in sorted(notes, key=lambda note: (note not in urgent_notes, -len(names_by_note[note])))
    ]
    if any(metrics.shared for metrics in ranked):
        lines.insert(
            len(urgent_notes.intersection(notes)),
            "The reviewers were rated on different flaws, so these rows are not directly comparable.",
        )
    return [*lines, *iter_score_notes(ranked)]


def _format_command(root: Path, arguments: str) -> str:
    return f"`{format_command(root, arguments)}`"
