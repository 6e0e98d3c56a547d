"""Each reviewer's gate decision, rulings and flags, for the interactive report."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from flawbench.analysis.assessment import FindingAssessment
from flawbench.analysis.gate import GateResult
from flawbench.analysis.grading import GradedReview, GradedRun, RunGrader, filter_verdicts
from flawbench.analysis.scorecard import ReviewerMetrics, Scorecard
from flawbench.core.progress import ProgressReporter
from flawbench.core.records import Item, Record, Severity, Span
from flawbench.dataset.settings import GateSettings
from flawbench.inference.decoys import DECOYS
from flawbench.storage.labels import Label
from flawbench.workflows.explain import ExplainedTrial, explain_trial


class Flag(Record, frozen=True, kw_only=True):
    """A finding on a control, or one that matches no flaw of its item. Repeats of it are one record."""

    item: Item
    assessment: FindingAssessment
    spans: tuple[Span, ...]
    review_count: int  # the reviews that report it
    verdict_count: int  # the reviews of `item` that have a verdict


class ReviewerDetails(Record, frozen=True, kw_only=True):
    metrics: ReviewerMetrics
    gate: GateResult
    graded_run: GradedRun
    trials: dict[tuple[str, str], ExplainedTrial]  # by source and flaw id
    flags: list[Flag]

    @property
    def is_decoy(self) -> bool:
        version = self.graded_run.run_selection.run_log.version
        return version.model in DECOYS and version.backend == "function"


class DetailedReport(Record, frozen=True, kw_only=True):
    bench_name: str
    items: Sequence[Item]
    min_severity: Severity
    gate_settings: GateSettings
    reviewers: list[ReviewerDetails]
    labels: list[Label]


def build_detailed_report(
    root: Path,
    run_grader: RunGrader,
    graded_runs: Sequence[GradedRun],
    scorecard: Scorecard,
    gates: Sequence[GateResult | None],
    gate_settings: GateSettings,
    reporter: ProgressReporter,
) -> DetailedReport:
    """Explain every review of `graded_runs`. They and their `gates` are in the order of `scorecard`."""
    reviewers = []
    with reporter.track_progress(
        "Explaining", sum(len(graded_run.all_trials) for graded_run in graded_runs)
    ) as advance:
        for metrics, graded_run, gate in zip(scorecard.reviewers, graded_runs, gates, strict=True):
            trials = {}
            for trial in graded_run.all_trials:
                trials[trial.source, trial.flaw.id] = explain_trial(run_grader, trial)
                advance("")
            reviewers.append(
                ReviewerDetails(
                    metrics=metrics,
                    gate=gate or _create_unloadable_result(metrics),
                    graded_run=graded_run,
                    trials=trials,
                    flags=list(_collect_flags(run_grader, graded_run)),
                )
            )
    return DetailedReport(
        bench_name=root.resolve().name,
        items=run_grader.items,
        min_severity=run_grader.min_severity,
        gate_settings=gate_settings,
        reviewers=reviewers,
        labels=run_grader.labels.list_labels(),
    )


def _create_unloadable_result(metrics: ReviewerMetrics) -> GateResult:
    reasons = ["Its model or lens can no longer be loaded."]
    return GateResult(
        model=metrics.model, lens=metrics.lens, decision="block", reasons=reasons, lens_versions_tried=0, checks=[]
    )


def _collect_flags(run_grader: RunGrader, graded_run: GradedRun) -> Iterator[Flag]:
    """Yield the findings that the scorecard counts by status, those on controls first."""
    reviews_by_item: dict[str, list[GradedReview]] = defaultdict(list)
    for graded in {graded.request_key: graded for graded in filter_verdicts(graded_run.reviews)}.values():
        reviews_by_item[graded.item.id].append(graded)
    for reviews in sorted(reviews_by_item.values(), key=lambda reviews: not reviews[0].item.control):
        item = reviews[0].item
        review_counts = Counter(assessment for graded in reviews for assessment in dict.fromkeys(graded.assessments))
        for assessment, review_count in review_counts.items():
            yield Flag(
                item=item,
                assessment=assessment,
                spans=tuple(run_grader.get_item_grader(item).locator.locate_finding(assessment.finding)),
                review_count=review_count,
                verdict_count=len(reviews),
            )
