"""Grading of stored replies. Every analysis starts from a `GradedRun`, so all of them count the same catches."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence, Set

import msgspec

from flawbench.analysis.assessment import (
    AUTHORITIES,
    VERDICT_ONLY_FINDING,
    Authority,
    CatchAssessment,
    FindingAssessment,
    FindingAssessor,
)
from flawbench.analysis.rates import Tally
from flawbench.analysis.verification_sample import select_verification_sample
from flawbench.core.records import SEVERITIES, Cause, Finding, Flaw, Item, NoVerdict, Record, Review, Severity
from flawbench.dataset.origins import Origin, get_language, get_origin
from flawbench.inference.lenses import DEFAULT_LENS
from flawbench.scoring.catch_rule import CatchOutcome, ItemGrader
from flawbench.scoring.change_scope import filter_by_change
from flawbench.scoring.chapter_scope import filter_by_chapter
from flawbench.scoring.reply_parser import parse_reply
from flawbench.storage.labels import LabelStore
from flawbench.storage.rulings import Calibration, RulingStore
from flawbench.storage.run_log import RequestKey, StoredReply, resolve_attempts
from flawbench.storage.run_selection import RunSelection, iterate_requests

type Catches = dict[str, tuple[int, ...]]  # flaw id to the indices of the findings that catch it


class GradedReview(Record, frozen=True, kw_only=True):
    """One graded review of one item."""

    item: Item
    request_key: RequestKey
    attempts: Sequence[StoredReply]
    failure_causes: Sequence[Cause]  # of the attempts before the verdict
    outcome: Review | NoVerdict  # without findings below `min_severity`
    caught: Catches = {}  # on a twin these are phantoms
    unresolved: Catches = {}  # the flaws that are neither caught nor missed
    catch_assessments: dict[str, dict[int, CatchAssessment]] = {}  # by flaw id, then finding index
    assessments: tuple[FindingAssessment, ...] = ()  # of each finding that reports no flaw that the item contains
    invented_quote_count: int = 0
    overruled_count: int = 0  # rulings that a label changed

    @property
    def review(self) -> Review | None:
        return self.outcome if isinstance(self.outcome, Review) else None

    @property
    def flags(self) -> tuple[Finding, ...]:
        """On a control, the findings that are not confirmed: the false ones and the open ones."""
        assessments = self.assessments if self.item.control else ()
        return tuple(assessment.finding for assessment in assessments if assessment.status != "confirmed")

    @property
    def false_findings(self) -> tuple[Finding, ...]:
        return tuple(assessment.finding for assessment in self.assessments if assessment.is_false)

    @property
    def open_findings(self) -> tuple[Finding, ...]:
        return tuple(assessment.finding for assessment in self.assessments if assessment.is_open)

    def get_catch_authority(self, flaw_id: str) -> Authority:
        """Return the highest authority behind this review's outcome on the flaw `flaw_id`."""
        outcome = "caught" if flaw_id in self.caught else "unresolved" if flaw_id in self.unresolved else "missed"
        assessments = self.catch_assessments.get(flaw_id, {}).values()
        authorities = (assessment.authority for assessment in assessments if assessment.outcome == outcome)
        return min(authorities, key=AUTHORITIES.index, default="keyword_rule")


class FlawTrial(Record, frozen=True):
    """One flaw, with the reviews of the item that contains it and of that item's twin."""

    source: str
    flaw: Flaw
    flawed_reviews: list[GradedReview]
    twin_reviews: list[GradedReview]
    language: str = ""

    @property
    def origin(self) -> Origin:
        return get_origin(self.flaw)

    @property
    def catches(self) -> Tally:
        """The established catches."""
        return _tally_reviews(self.source, self.flawed_reviews, lambda graded: self.flaw.id in graded.caught)

    @property
    def unresolved(self) -> Tally:
        return _tally_reviews(self.source, self.flawed_reviews, lambda graded: self.flaw.id in graded.unresolved)

    @property
    def phantoms(self) -> Tally:
        return _tally_reviews(self.source, self.twin_reviews, lambda graded: self.flaw.id in graded.caught)

    @property
    def unresolved_phantoms(self) -> Tally:
        return _tally_reviews(self.source, self.twin_reviews, lambda graded: self.flaw.id in graded.unresolved)


class ControlTrial(Record, frozen=True):
    """One clean control, with its reviews."""

    item: Item
    reviews: list[GradedReview]

    @property
    def language(self) -> str:
        return get_language(self.item)

    @property
    def false_flags(self) -> Tally:
        """The reviews with a flag that is not confirmed: `established_false_flags` plus `unverified_flags`."""
        return _tally_reviews(self.item.source, self.reviews, _has_flag)

    @property
    def established_false_flags(self) -> Tally:
        return _tally_reviews(self.item.source, self.reviews, _has_false_finding)

    @property
    def unverified_flags(self) -> Tally:
        """The reviews with an open finding and no false one."""
        return _tally_reviews(
            self.item.source, self.reviews, lambda graded: not _has_false_finding(graded) and bool(graded.open_findings)
        )


def _has_flag(graded: GradedReview) -> bool:
    return any(assessment.status != "confirmed" for assessment in graded.assessments)


def _has_false_finding(graded: GradedReview) -> bool:
    return any(assessment.is_false for assessment in graded.assessments)


def _tally_reviews(source: str, reviews: Iterable[GradedReview], predicate: Callable[[GradedReview], bool]) -> Tally:
    verdicts = filter_verdicts(reviews)
    return Tally(source, sum(map(predicate, verdicts)), len(verdicts))


class GradedRun(Record, frozen=True):
    """The graded reviews of one run selection, grouped by flaw and by control."""

    run_selection: RunSelection
    reviews: list[GradedReview]
    all_trials: list[FlawTrial]  # includes the flaw classes that the lens does not claim
    controls: list[ControlTrial]  # without `unsampled_ids`
    skipped_items: list[Item]  # those that the reviewer's `files` patterns exclude
    unsampled_ids: frozenset[str] = frozenset()  # if only a sample of the items was verified, the other items
    calibrations: Sequence[Calibration] = ()  # of every judge of the bench

    @property
    def sampled_reviews(self) -> list[GradedReview]:
        """The reviews with a verdict over which statuses of findings are counted, one per request."""
        reviews = {graded.request_key: graded for graded in filter_verdicts(self.reviews)}
        return [graded for graded in reviews.values() if graded.item.id not in self.unsampled_ids]

    @property
    def trials(self) -> list[FlawTrial]:
        """The trials of the flaw classes that the lens claims."""
        return [trial for trial in self.all_trials if self.run_selection.scope.covers_class(trial.flaw.kind)]

    @property
    def name(self) -> str:
        return format_reviewer_name(self.run_selection.run_log.version.model, self.run_selection.run_log.version.lens)


def format_reviewer_name(model: str, lens: str) -> str:
    """Return `MODEL/LENS`, or `MODEL` for the default lens."""
    return model if lens == DEFAULT_LENS else f"{model}/{lens}"


def filter_verdicts(reviews: Iterable[GradedReview]) -> list[GradedReview]:
    """Return the `reviews` whose outcome is not `NoVerdict`."""
    return [graded for graded in reviews if isinstance(graded.outcome, Review)]


def filter_by_severity(review: Review, min_severity: Severity) -> Review:
    """Remove the findings below `min_severity`, and the verdict if that removes them all. Unrated findings stay."""
    if min_severity == SEVERITIES[0]:
        return review
    min_rank = SEVERITIES.index(min_severity)
    findings = tuple(
        finding for finding in review.findings if not finding.severity or SEVERITIES.index(finding.severity) >= min_rank
    )
    verdict = review.verdict if findings or not review.findings else None
    return msgspec.structs.replace(review, findings=findings, verdict=verdict)


def is_planted(item: Item, flaw: Flaw) -> bool:
    """Return whether `item` contains `flaw`, as opposed to being the twin without it."""
    return item.twin is not None or not flaw.edits


def collect_planted_indices(item: Item, catches: Catches) -> set[int]:
    """Return the finding indices of `catches` on the flaws that `item` contains. The others are phantoms."""
    flaws = (target.flaw for target in item.targets if target.flaw.id in catches)
    return {index for flaw in flaws if is_planted(item, flaw) for index in catches[flaw.id]}


class RunGrader:
    """Grades any number of runs on one set of items, and caches the analysis of each item and review."""

    def __init__(
        self,
        items: Sequence[Item],
        labels: LabelStore,
        min_severity: Severity,
        rulings: RulingStore | None = None,
        unvetted_sources: Set[str] = frozenset(),
    ) -> None:
        self.items, self.labels, self.min_severity = items, labels, min_severity
        self.rulings, self.unvetted_sources = rulings or RulingStore(), unvetted_sources
        self.assessor = FindingAssessor(items, labels, self.rulings, unvetted_sources, self.get_item_grader)
        self._item_graders: dict[tuple[str, str, tuple[str, ...]], ItemGrader] = {}
        self._graded_reviews: dict[tuple[Item, RequestKey, tuple[StoredReply, ...]], GradedReview] = {}

    def get_item_grader(self, item: Item) -> ItemGrader:
        """Return the cached grader for `item`."""
        key = item.id, item.source, tuple(target.flaw.id for target in item.targets)
        if key not in self._item_graders:
            self._item_graders[key] = ItemGrader(item)
        return self._item_graders[key]

    def grade_run(self, run_selection: RunSelection) -> GradedRun:
        """Grade every review in `run_selection`."""
        covered_items = [item for item in self.items if run_selection.scope.covers_item(item)]
        skipped_items = [item for item in self.items if not run_selection.scope.covers_item(item)]
        reviews = [self.grade_review(*request) for request in iterate_requests(run_selection, covered_items)]
        # `item.id` is not unique: two answer keys can produce the same text with different targets.
        reviews_by_item: dict[Item, dict[RequestKey, GradedReview]] = defaultdict(dict)
        for graded in reviews:
            reviews_by_item[graded.item][graded.request_key] = graded
        unsampled_ids = self._find_unsampled_ids(reviews)
        trials: dict[tuple[str, str], FlawTrial] = {}
        controls: dict[str, ControlTrial] = {}
        for item in covered_items:
            item_reviews = list(reviews_by_item[item].values())
            for flaw in (target.flaw for target in item.targets):
                trial = trials.setdefault(
                    (item.source, flaw.id), FlawTrial(item.source, flaw, [], [], get_language(item))
                )
                (trial.flawed_reviews if is_planted(item, flaw) else trial.twin_reviews).extend(item_reviews)
            if item.control and item.id not in unsampled_ids:
                controls[item.id] = ControlTrial(item, item_reviews)
        return GradedRun(
            run_selection,
            reviews,
            list(trials.values()),
            list(controls.values()),
            skipped_items,
            unsampled_ids,
            self.rulings.calibrations,
        )

    def _find_unsampled_ids(self, reviews: Sequence[GradedReview]) -> frozenset[str]:
        """Return the items outside the verification sample, if a judge ruled on the sample but not on all of them."""
        sample = select_verification_sample(self.items)
        unsampled_ids: set[str] = set()
        for is_control in (True, False):
            stratum = [graded for graded in reviews if bool(graded.item.control) == is_control]
            states = {
                (graded.item.id in sample, assessment.authority)
                for graded in stratum
                for assessment in graded.assessments
                if assessment.authority or assessment.is_open or graded.item.id not in sample
            }
            if (True, "judge") in states and (False, None) in states and (True, None) not in states:
                unsampled_ids |= {graded.item.id for graded in stratum} - sample
        return frozenset(unsampled_ids)

    def grade_review(self, item: Item, request_key: RequestKey, attempts: Sequence[StoredReply]) -> GradedReview:
        """Grade the first usable reply in `attempts`, and apply the labels and the saved rulings."""
        if (graded := self._graded_reviews.get(key := (item, request_key, tuple(attempts)))) is None:
            graded = self._graded_reviews[key] = self._grade_attempts(item, request_key, key[2])
        return graded

    def _grade_attempts(self, item: Item, request_key: RequestKey, attempts: Sequence[StoredReply]) -> GradedReview:
        outcome, failure_causes = resolve_attempts(attempts, item, parse_reply)
        if isinstance(outcome, NoVerdict):
            return GradedReview(
                item=item, request_key=request_key, attempts=attempts, failure_causes=failure_causes, outcome=outcome
            )
        review, item_grader = filter_by_severity(outcome, self.min_severity), self.get_item_grader(item)
        review = filter_by_chapter(filter_by_change(review, item, item_grader.locator), item, item_grader.locator)
        catch_assessments = self.assessor.assess_catches(item, review)
        caught = _select_indices(catch_assessments, "caught")
        undecided = _select_indices(catch_assessments, "unresolved")
        keyed_indices = collect_planted_indices(item, caught) | collect_planted_indices(item, undecided)
        findings = {index: finding for index, finding in enumerate(review.findings) if index not in keyed_indices}
        if item.control and review.is_flagged and not review.findings:
            findings = {0: VERDICT_ONLY_FINDING}
        assessments = tuple(self.assessor.assess_findings(item, tuple(findings.values())))
        # A finding that is true of the twin is no phantom: the fix was incomplete, or it reports another defect.
        if confirmed_indices := {
            index for index, entry in zip(findings, assessments, strict=True) if entry.status == "confirmed"
        }:
            caught, undecided = (_remove_indices(catches, confirmed_indices) for catches in (caught, undecided))
        graded = GradedReview(
            item=item,
            request_key=request_key,
            attempts=attempts,
            failure_causes=failure_causes,
            outcome=review,
            caught=caught,
            unresolved={flaw_id: indices for flaw_id, indices in undecided.items() if flaw_id not in caught},
            catch_assessments=catch_assessments,
            assessments=assessments,
            invented_quote_count=sum(map(item_grader.has_invented_quote, review.findings)),
        )
        if not self.labels:
            return graded
        changed_flaw_ids = caught.keys() ^ item_grader.find_catches(review).keys()
        is_flag_labelled = any(assessment.authority == "label" for assessment in graded.assessments)
        overruled_count = sum(graded.get_catch_authority(flaw_id) == "label" for flaw_id in changed_flaw_ids)
        overruled_count += bool(item.control and is_flag_labelled and not graded.flags)
        return msgspec.structs.replace(graded, overruled_count=overruled_count)


def _select_indices(assessments_by_flaw: dict[str, dict[int, CatchAssessment]], outcome: CatchOutcome) -> Catches:
    return {
        flaw_id: indices
        for flaw_id, assessments in assessments_by_flaw.items()
        if (indices := tuple(index for index, assessment in assessments.items() if assessment.outcome == outcome))
    }


def _remove_indices(catches: Catches, removed_indices: Set[int]) -> Catches:
    return {
        flaw_id: remaining
        for flaw_id, indices in catches.items()
        if (remaining := tuple(index for index in indices if index not in removed_indices))
    }
