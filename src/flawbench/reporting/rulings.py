"""Rulings as blocks, for `explain` and `label`."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from flawbench.analysis.grading import is_planted
from flawbench.analysis.rulings import FindingExplanation, LabelCandidate, get_target
from flawbench.core.records import Document, Finding, Item, NoVerdict, Span, Target
from flawbench.reporting.blocks import Block, Bullets, Heading
from flawbench.workflows.explain import FlawExplanation, ReviewGroup

_DELETION_CONTEXT_LENGTH = 40  # characters on each side


def format_document_name(document: Document) -> str:
    """Return the repository path of a changed file, or else the file's own name, which reviewers may not have seen."""
    return document.name if document.change else PurePosixPath(document.path).name


def format_span_location(item: Item, span: Span) -> str:
    """Return the file and line at which `span` of `item.text` starts."""
    location = item.resolve_location(span)
    return f"{format_document_name(location.document)}, line {location.line}"


def format_quote(text: str, max_length: int = 200) -> str:
    return f'"{text[:max_length]}{"…" if len(text) > max_length else ""}"'


def format_ruling_details(item: Item, ruling: FindingExplanation) -> str:
    """Describe the location of the finding, the words that matched, and who ruled on it and why."""
    location = f"at {format_span_location(item, ruling.spans[0])}" if ruling.spans else "no specific location"
    details = [
        "the quote is not in the text" if ruling.has_invented_quote else location,
        f"matched: {', '.join(ruling.matched_words)}" if ruling.matched_words else "no word matched",
        *(["a close call"] if ruling.threshold_distance is not None and ruling.outcome != "unresolved" else []),
        *({"label": ["your ruling"], "judge": ["the judge's ruling"]}.get(ruling.authority, [])),
        *([ruling.reason] if ruling.reason else []),
    ]
    return "; ".join(details)


def build_explanation_blocks(explanation: FlawExplanation) -> Iterator[Block]:
    yield from _build_flaw_blocks(explanation.item, explanation.target)
    for group in explanation.groups:
        yield from _build_group_blocks(group)


def build_candidate_blocks(candidate: LabelCandidate) -> Iterator[Block]:
    if candidate.flaw:
        yield from _build_flaw_blocks(candidate.item, get_target(candidate.item, candidate.flaw))
    else:
        yield Heading(f"A flag on the {'clean' if candidate.item.control else 'flawed'} {candidate.item.source}")
    yield f"[{candidate.id}] {_format_finding(candidate.finding)} (counted as {candidate.current_ruling})"


def _build_flaw_blocks(item: Item, target: Target) -> Iterator[Block]:
    flaw, text = target.flaw, item.text

    def format_passage(span: Span) -> str:
        before = text[max(0, span.start - _DELETION_CONTEXT_LENGTH) : span.start]
        after = text[span.end : span.end + _DELETION_CONTEXT_LENGTH]
        passage = text[span.start : span.end] or f"{before}[deleted]{after}"
        return f"{format_span_location(item, span)}: {format_quote(passage)}"

    yield Heading(f"{flaw.id} ({flaw.kind}{', heuristic' * flaw.heuristic}) in {item.source}")
    edit_label = "Edit" if is_planted(item, flaw) else "Unedited, in the twin"
    yield Bullets(
        [
            *([f"Expected: {flaw.expect}"] if flaw.expect else []),
            *(f"{edit_label}, {format_passage(span)}" for span in target.edits),
            *(f"Anchor, {format_passage(span)}" for span in target.anchors),
            *([f"Keywords: {', '.join(flaw.keywords)}"] if flaw.keywords else []),
        ]
    )


def _build_group_blocks(group: ReviewGroup) -> Iterator[Block]:
    for review in group.reviews:
        graded_review = review.graded_review
        outcome: str = review.outcome
        if isinstance(graded_review.outcome, NoVerdict):
            outcome += f" ({': '.join(filter(None, [graded_review.outcome.cause, graded_review.outcome.detail]))})"
        elif group.is_twin:
            outcome = {"caught": "phantom", "unresolved": "unresolved"}.get(outcome, "no phantom")
        side = ", on the clean twin" if group.is_twin else ""
        yield Heading(f"{group.reviewer}, repeat {graded_review.request_key.repeat + 1}{side}: {outcome}")
        yield Bullets(
            [
                f"[{ruling.id}] {_format_finding(ruling.finding)} "
                f"({ruling.outcome}; {format_ruling_details(graded_review.item, ruling)})"
                for ruling in review.findings
                if not group.is_twin or ruling.outcome != "missed"
            ]
        )


def _format_finding(finding: Finding) -> str:
    location = format_quote(finding.quote) if finding.quote else f"line {finding.line}" if finding.line else "no quote"
    return f"{location}: {finding.explanation}"
