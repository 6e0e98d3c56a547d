"""Metrics on individual findings, as opposed to reviews. These records are part of `report --format json`."""

from collections import Counter
from collections.abc import Iterable
from functools import cache

from flawbench.analysis.assessment import Authority
from flawbench.analysis.grading import GradedReview, GradedRun, collect_planted_indices
from flawbench.analysis.rates import Rate, Tally, compute_rate
from flawbench.core.records import FileLocation, Finding, Item, Record
from flawbench.scoring.equivalence import MIN_FLAG_SIMILARITY
from flawbench.scoring.finding_index import FindingIndex
from flawbench.scoring.quote_location import QuoteLocator
from flawbench.storage.labels import compute_finding_id


class StatusCounts(Record, frozen=True):
    confirmed: int = 0
    refuted: int = 0
    unverified: int = 0


class ConfirmedDefect(Record, frozen=True, kw_only=True):
    """A real defect in unedited text, which no answer key lists."""

    id: str
    source: str
    line: int | None
    finding: Finding
    authority: Authority | None
    evidence: str


def count_statuses(reviews: Iterable[GradedReview]) -> StatusCounts:
    counts = Counter(assessment.status for graded in reviews for assessment in graded.assessments)
    return StatusCounts(counts["confirmed"], counts["refuted"], counts["unverified"])


def compute_precision(graded_run: GradedRun, *, count_open_as_false: bool = False) -> Rate:
    """Compute the share of true findings, which are catches and confirmed ones, among the true and the false."""
    tallies: dict[str, Tally] = {}
    for graded in graded_run.sampled_reviews:
        catch_indices = collect_planted_indices(graded.item, graded.caught)
        true_count = len(catch_indices) + sum(entry.status == "confirmed" for entry in graded.assessments)
        false_count = len(graded.false_findings) + count_open_as_false * len(graded.open_findings)
        source, k, n = tallies.get(graded.item.id, (graded.item.source, 0, 0))
        tallies[graded.item.id] = Tally(source, k + true_count, n + true_count + false_count)
    return compute_rate(tallies.values())


def compute_false_findings_per_item(graded_run: GradedRun) -> float | None:
    """Compute the mean number of false findings in one review."""
    reviews = graded_run.sampled_reviews
    return sum(len(graded.false_findings) for graded in reviews) / len(reviews) if reviews else None


def collect_confirmed_defects(graded_run: GradedRun) -> list[ConfirmedDefect]:
    """Return the distinct confirmed findings on text without planted edits, by source and line."""
    defects_by_item: dict[str, list[ConfirmedDefect]] = {}
    defect_index, get_locator = FindingIndex[ConfirmedDefect](MIN_FLAG_SIMILARITY), cache(QuoteLocator)
    for graded in graded_run.reviews:
        item = graded.item
        confirmed = [entry for entry in graded.assessments if entry.status == "confirmed" and not entry.known_flaw]
        if not confirmed or item.twin or item.control == "placebo":
            continue
        locator, defects = get_locator(item), defects_by_item.setdefault(item.id, [])
        for assessment in confirmed:
            finding = assessment.finding
            if defect_index.find_value([item.id], finding, locator):
                continue
            location = next(map(item.resolve_location, locator.locate_finding(finding)), None)
            defects.append(
                ConfirmedDefect(
                    id=compute_finding_id(item.source, finding),
                    source=_get_defect_path(item, location),
                    line=location.line if location else None,
                    finding=finding,
                    authority=assessment.authority,
                    evidence=assessment.evidence,
                )
            )
            defect_index.add_entry(item.id, finding, defects[-1])
    all_defects = (defect for defects in defects_by_item.values() for defect in defects)
    return sorted(all_defects, key=lambda defect: (defect.source, defect.line or 0, defect.id))


def _get_defect_path(item: Item, location: FileLocation | None) -> str:
    """Return the file's path in the repository if it is part of a diff, or else in the bench."""
    if not location:
        return item.source
    return location.document.name if location.document.change else location.path
