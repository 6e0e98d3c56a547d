"""Ranks the passages that reviewers would cut. Only a reviewer that passed on a finding's class has a vote."""

from collections.abc import Iterator, Sequence

from flawbench.core.formatting import format_count
from flawbench.core.records import SEVERITIES
from flawbench.storage.scope import slugify_name
from flawbench.workflows.review.result import CandidateCut, MergedFinding

CUT_CLASSES = ("idle-scene", "repeated-exposition", "repeated-passage")


def rank_cuts(findings: Sequence[MergedFinding]) -> list[CandidateCut]:
    """Return the cuts among `findings`, by the number of votes, then severity, then the best catch rate."""
    ranked = []
    for finding in findings:
        if votes := [comment for comment in finding.voices if comment.passed_class in CUT_CLASSES]:
            severity = max(SEVERITIES.index(comment.severity or "minor") for comment in votes)
            rank = len(votes), severity, max(comment.catch.low or 0 for comment in votes)
            ranked.append((rank, CandidateCut(finding.id, [comment.reviewer for comment in votes])))
    return [cut for _, cut in sorted(ranked, key=lambda entry: entry[0], reverse=True)]


def iter_unranked_notes(findings: Sequence[MergedFinding], cuts: Sequence[CandidateCut]) -> Iterator[str]:
    """Yield a note if some of `findings` suggest a cut and are not in `cuts`."""
    suggested_ids = {finding.id for finding in findings if slugify_name(finding.kind or "") in CUT_CLASSES}
    if unranked_count := len(suggested_ids - {cut.id for cut in cuts}):
        yield (
            f"Not ranked: {format_count(unranked_count, 'suggested cut')} from reviewers that have not passed the "
            "bench on that class. `flawbench plant --draft MODEL` adds pacing flaws to test them on."
        )
