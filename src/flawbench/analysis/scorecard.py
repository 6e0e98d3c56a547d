"""Metrics per reviewer. These records are the schema of `report --format json`."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from math import comb

import msgspec
from msgspec.structs import asdict, replace

from flawbench.analysis.caveats import iter_caveats
from flawbench.analysis.finding_metrics import (
    ConfirmedDefect,
    StatusCounts,
    collect_confirmed_defects,
    compute_false_findings_per_item,
    compute_precision,
    count_statuses,
)
from flawbench.analysis.grading import ControlTrial, FlawTrial, GradedReview, GradedRun, format_reviewer_name
from flawbench.analysis.quality_scores import ScoreCalibration, ScoreComparison, calibrate_scores, compare_with_outside
from flawbench.analysis.rates import Estimate, Rate, Tally, compute_net_rate, compute_rate
from flawbench.analysis.strata import get_length_name, get_reviewed_length, get_trial_item
from flawbench.core.formatting import format_percent
from flawbench.core.records import REVIEWER_CAUSES, Record, Review
from flawbench.storage.rulings import Calibration

_CEILING_NET_CATCH, _MIN_CEILING_FLAWS = 0.9, 10


class FlawMetrics(Record, frozen=True, kw_only=True):
    source: str
    id: str
    kind: str = msgspec.field(name="class")
    caught: int
    unresolved: int
    n: int
    phantom: int
    phantom_n: int
    no_verdict: int
    heuristic: bool


class CatchMetrics(Record, frozen=True, kw_only=True):
    catch: Rate
    unresolved: Rate
    phantom: Rate
    net_catch: Estimate


class ClassMetrics(CatchMetrics, frozen=True, kw_only=True):
    kind: str = msgspec.field(name="class")


class GroupMetrics(CatchMetrics, frozen=True, kw_only=True):
    """Rates on one group of flaws, and on the controls that belong with them."""

    false_flag: Rate
    established_false_flag: Rate
    unverified_flag: Rate


class JudgeMetrics(CatchMetrics, frozen=True, kw_only=True):
    """Rates with a judge's rulings applied to the close calls."""

    model: str
    agreement: Rate
    no_verdict: int


class VerdictSummary(Record, frozen=True):
    """The share of reviews with a clean verdict, and their mean score."""

    called_fine: Rate
    mean_score: float | None


class AttemptCounts(Record, frozen=True):
    total: int
    failed: int
    bad_replies: int  # failures caused by the reviewer; they still count after a successful retry


class TokenCounts(Record, frozen=True):
    input: int
    cached: int
    output: int


class ReviewerMetrics(Record, frozen=True, kw_only=True):
    model: str
    lens: str
    version: str
    answered_by: list[str]
    files: tuple[str, ...]
    claimed_classes: tuple[str, ...]
    catch: Rate  # established catches only
    unresolved: Rate
    phantom: Rate
    net_catch: Estimate
    false_flag: Rate  # every flag that is not confirmed: the sum of the next two
    established_false_flag: Rate
    unverified_flag: Rate
    control_findings: StatusCounts
    unkeyed_findings: StatusCounts  # on flawed items
    precision: Rate
    worst_case_precision: Rate  # if every unverified finding is false
    false_findings_per_item: float | None
    false_flag_by_control: dict[str, Rate]
    findings_per_1000_clean_words: float | None
    invented_quotes: Rate
    no_verdict: Rate
    no_verdict_causes: dict[str, int]
    attempts: AttemptCounts
    repeat_agreement: Rate
    on_flawed: VerdictSummary
    on_clean: VerdictSummary
    scores: ScoreCalibration
    own_vs_outside: ScoreComparison | None
    tokens: TokenCounts | None
    cost: float | None
    overruled: int
    shared: GroupMetrics | None = None  # on the flaws and controls that every reviewer in the scorecard was rated on
    judge: JudgeMetrics | None = None
    by_origin: dict[str, GroupMetrics]
    by_language: dict[str, GroupMetrics]
    by_ci: dict[str, GroupMetrics]
    by_distance: dict[str, GroupMetrics]  # between a flaw and its evidence, in items with earlier chapters
    by_length: dict[str, GroupMetrics]
    judges: Sequence[Calibration]
    confirmed_defects: list[ConfirmedDefect]
    notes: list[str]
    classes: list[ClassMetrics]
    flaws: list[FlawMetrics]

    @property
    def name(self) -> str:
        return format_reviewer_name(self.model, self.lens)


class Scorecard(Record, frozen=True):
    reviewers: list[ReviewerMetrics]
    judging_complete: bool = True  # false if the judge that this command was told to use failed

    @property
    def complete(self) -> bool:
        """Whether every review has a verdict, and a requested judge did its work."""
        return self.judging_complete and not any(metrics.no_verdict.k for metrics in self.reviewers)


def build_scorecard(graded_runs: Sequence[GradedRun]) -> Scorecard:
    """Compute each run's metrics. If the runs were rated on different flaws, add the rates on their intersection."""
    reviewers = [compute_reviewer_metrics(graded_run) for graded_run in graded_runs]
    flaw_sets = [{(trial.source, trial.flaw.id) for trial in graded_run.trials} for graded_run in graded_runs]
    control_sets = [{control.item.id for control in graded_run.controls} for graded_run in graded_runs]
    if any(flaws != flaw_sets[0] for flaws in flaw_sets) and (shared_flaws := set.intersection(*flaw_sets)):
        shared_controls = set.intersection(*control_sets)
        for index, graded_run in enumerate(graded_runs):
            trials = [trial for trial in graded_run.trials if (trial.source, trial.flaw.id) in shared_flaws]
            controls = [control for control in graded_run.controls if control.item.id in shared_controls]
            reviewers[index] = replace(reviewers[index], shared=compute_group_metrics(trials, controls))
    return Scorecard(_add_ceiling_notes(reviewers))


def _add_ceiling_notes(reviewers: Sequence[ReviewerMetrics]) -> list[ReviewerMetrics]:
    """Add a note to the reviewers that catch nearly everything, if there are several or there is no other."""
    at_ceiling = [
        metrics.net_catch.n >= _MIN_CEILING_FLAWS and (metrics.net_catch.rate or 0) >= _CEILING_NET_CATCH
        for metrics in reviewers
    ]
    if sum(at_ceiling) < min(2, len(reviewers)):
        return list(reviewers)
    note = (
        f"Net catch is {format_percent(_CEILING_NET_CATCH)} or more, so this bench is too easy to separate strong "
        "reviewers by what they catch. For subtler flaws, run `flawbench plant --draft MODEL --hard PROBE`, with a "
        "strong reviewer as PROBE."
    )
    return [
        replace(metrics, notes=[*metrics.notes, note]) if is_at_ceiling else metrics
        for metrics, is_at_ceiling in zip(reviewers, at_ceiling, strict=True)
    ]


def compute_catch_metrics(trials: Sequence[FlawTrial]) -> CatchMetrics:
    """Compute the catch, phantom and net catch rates over `trials`."""
    pairs = [(trial.catches, trial.phantoms) for trial in trials]
    return CatchMetrics(
        catch=compute_rate(catches for catches, _ in pairs),
        unresolved=compute_rate(trial.unresolved for trial in trials),
        phantom=compute_rate(phantoms for _, phantoms in pairs),
        net_catch=compute_net_rate(pairs),
    )


def compute_class_metrics(kind: str, trials: Sequence[FlawTrial]) -> ClassMetrics:
    """Compute the catch rates over `trials`, under the class name `kind`."""
    return ClassMetrics(kind=kind, **asdict(compute_catch_metrics(trials)))


def compute_false_flag_rate(controls: Iterable[ControlTrial]) -> Rate:
    """Compute the share of the reviews of `controls` that raise a flag."""
    return compute_rate(control.false_flags for control in controls)


def compute_group_metrics(trials: Sequence[FlawTrial], controls: Sequence[ControlTrial]) -> GroupMetrics:
    return GroupMetrics(
        **asdict(compute_catch_metrics(trials)),
        false_flag=compute_false_flag_rate(controls),
        established_false_flag=compute_rate(control.established_false_flags for control in controls),
        unverified_flag=compute_rate(control.unverified_flags for control in controls),
    )


def _compute_metrics_by_flaw_group(
    graded_run: GradedRun, get_group: Callable[[FlawTrial], str | None]
) -> dict[str, GroupMetrics]:
    """Compute the rates of each group of flaws. Its controls are those of the same sources."""
    metrics_by_group = {}
    for group in sorted(filter(None, set(map(get_group, graded_run.trials)))):
        trials = [trial for trial in graded_run.trials if get_group(trial) == group]
        sources = {trial.source for trial in trials}
        controls = [control for control in graded_run.controls if control.item.source in sources]
        metrics_by_group[group] = compute_group_metrics(trials, controls)
    return metrics_by_group


def _get_distance_name(trial: FlawTrial) -> str | None:
    """Return how many chapters lie between the flaw's edit and its furthest anchor, or None outside a book."""
    item = get_trial_item(trial)
    if not item.earlier_documents:
        return None
    target = next(target for target in item.targets if target.flaw.id == trial.flaw.id)
    chapter_paths = [document.path for document in (*item.earlier_documents, item.primary_document)]
    paths = (item.resolve_location(span).path for span in (*target.edits, *target.anchors))
    indices = [chapter_paths.index(path) for path in paths if path in chapter_paths] or [0]
    distance = max(indices) - min(indices)
    return "same chapter" if not distance else "1-2 chapters" if distance <= 2 else "3 or more chapters"


def _compute_metrics_by_language(graded_run: GradedRun) -> dict[str, GroupMetrics]:
    trials, controls = graded_run.trials, graded_run.controls
    return {
        language: compute_group_metrics(
            [trial for trial in trials if trial.language == language],
            [control for control in controls if control.language == language],
        )
        for language in sorted({trial.language for trial in trials} | {control.language for control in controls})
    }


@lru_cache(maxsize=1024)  # each reviewer has the same controls
def _count_words(text: str) -> int:
    return len(text.split())


def compute_reviewer_metrics(graded_run: GradedRun) -> ReviewerMetrics:
    """Compute every scorecard metric of `graded_run`, except `shared` and `judge`."""
    run_selection, trials, controls = graded_run.run_selection, graded_run.trials, graded_run.controls
    version = run_selection.run_log.version
    reviews = _deduplicate_reviews(graded_run.reviews)
    flawed_reviews = _deduplicate_reviews(graded for trial in trials for graded in trial.flawed_reviews)
    clean_reviews = [graded for control in controls for graded in control.reviews]
    replies = [reply for graded in reviews for reply in graded.attempts]
    billed_replies = [reply for reply in replies if reply.text or reply.input_tokens]
    is_cost_known = bool(billed_replies) and all(reply.cost is not None for reply in billed_replies)
    failure_causes = [cause for graded in reviews for cause in graded.failure_causes]
    retry_count = sum(reply.retries for reply in replies)
    clean_word_count = sum(
        _count_words(document.text) * control.false_flags.n
        for control in controls
        for document in control.item.documents
        if not document.is_earlier
    )
    flag_count = sum(len(graded.flags) for graded in clean_reviews)
    tallies = [*(trial.catches for trial in trials), *(control.false_flags for control in controls)]
    trials_by_class = defaultdict(list)
    for trial in trials:
        trials_by_class[trial.flaw.kind].append(trial)
    tokens = TokenCounts(
        input=sum(reply.input_tokens for reply in replies),
        cached=sum(reply.cached_tokens for reply in replies),
        output=sum(reply.output_tokens for reply in replies),
    )
    return ReviewerMetrics(
        model=version.model,
        lens=version.lens,
        version=version.id,
        answered_by=sorted({reply.answered_by for reply in replies if reply.answered_by}),
        files=run_selection.scope.globs,
        claimed_classes=run_selection.scope.classes,
        **asdict(compute_group_metrics(trials, controls)),
        control_findings=count_statuses(graded for graded in reviews if graded.item.control),
        unkeyed_findings=count_statuses(graded for graded in reviews if not graded.item.control),
        precision=compute_precision(graded_run),
        worst_case_precision=compute_precision(graded_run, count_open_as_false=True),
        false_findings_per_item=compute_false_findings_per_item(graded_run),
        false_flag_by_control={
            kind: compute_false_flag_rate(control for control in controls if control.item.control == kind)
            for kind in sorted({str(control.item.control) for control in controls})
        },
        findings_per_1000_clean_words=1000 * flag_count / clean_word_count if clean_word_count else None,
        invented_quotes=_compute_rate_by_item(reviews, _count_invented_quotes),
        no_verdict=_compute_rate_by_item(reviews, lambda graded: (graded.review is None, 1)),
        no_verdict_causes=Counter(graded.outcome.cause for graded in reviews if not isinstance(graded.outcome, Review)),
        attempts=AttemptCounts(
            total=len(replies) + retry_count,
            failed=len(failure_causes) + retry_count,
            bad_replies=sum(cause in REVIEWER_CAUSES for cause in failure_causes),
        ),
        repeat_agreement=compute_rate(
            Tally(source, comb(k, 2) + comb(n - k, 2), comb(n, 2)) for source, k, n in tallies
        ),
        on_flawed=_summarize_verdicts(flawed_reviews),
        on_clean=_summarize_verdicts(clean_reviews),
        scores=calibrate_scores(trials),
        own_vs_outside=compare_with_outside(controls),
        tokens=tokens if tokens.input else None,
        cost=sum(reply.cost or 0 for reply in replies) if is_cost_known else None,
        overruled=sum(graded.overruled_count for graded in graded_run.reviews),
        by_origin=_compute_metrics_by_flaw_group(graded_run, lambda trial: trial.origin),
        by_language=_compute_metrics_by_language(graded_run),
        by_ci=_compute_metrics_by_flaw_group(graded_run, lambda trial: trial.flaw.ci),
        by_distance=_compute_metrics_by_flaw_group(graded_run, _get_distance_name),
        by_length=_compute_metrics_by_flaw_group(
            graded_run, lambda trial: get_length_name(get_reviewed_length(get_trial_item(trial)))
        ),
        judges=graded_run.calibrations,
        confirmed_defects=collect_confirmed_defects(graded_run),
        notes=list(iter_caveats(graded_run)),
        classes=[compute_class_metrics(kind, class_trials) for kind, class_trials in sorted(trials_by_class.items())],
        flaws=[_compute_flaw_metrics(trial) for trial in trials],
    )


def _deduplicate_reviews(reviews: Iterable[GradedReview]) -> list[GradedReview]:
    """Keep one review per request. Items with identical text, and flaws of one item, share their requests."""
    return list({graded.request_key: graded for graded in reviews}.values())


def _compute_flaw_metrics(trial: FlawTrial) -> FlawMetrics:
    catches, phantoms = trial.catches, trial.phantoms
    return FlawMetrics(
        source=trial.source,
        id=trial.flaw.id,
        kind=trial.flaw.kind,
        caught=catches.k,
        unresolved=trial.unresolved.k,
        n=catches.n,
        phantom=phantoms.k,
        phantom_n=phantoms.n,
        no_verdict=len(trial.flawed_reviews) - catches.n,
        heuristic=trial.flaw.heuristic,
    )


def _compute_rate_by_item(
    reviews: Iterable[GradedReview], count_review: Callable[[GradedReview], tuple[int, int]]
) -> Rate:
    """Sum the `(k, n)` that `count_review` returns into one tally per item, and pool the tallies."""
    tallies: dict[str, Tally] = {}
    for graded in reviews:
        k, n = count_review(graded)
        source, previous_k, previous_n = tallies.get(graded.item.id, (graded.item.source, 0, 0))
        tallies[graded.item.id] = Tally(source, previous_k + k, previous_n + n)
    return compute_rate(tallies.values())


def _count_invented_quotes(graded: GradedReview) -> tuple[int, int]:
    quote_count = sum(bool(finding.quote) for finding in graded.review.findings) if graded.review else 0
    return graded.invented_quote_count, quote_count


def _has_clean_verdict(review: Review) -> bool:
    return review.verdict == "clean" if review.verdict else not review.findings


def _summarize_verdicts(reviews: Sequence[GradedReview]) -> VerdictSummary:
    scores = [graded.review.score for graded in reviews if graded.review and graded.review.score is not None]
    clean_rate = _compute_rate_by_item(
        reviews, lambda graded: (_has_clean_verdict(graded.review), 1) if graded.review else (0, 0)
    )
    return VerdictSummary(clean_rate, sum(scores) / len(scores) if scores else None)
