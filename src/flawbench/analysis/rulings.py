"""Explanations of individual rulings, and the selection of those that need a label."""

from collections.abc import Iterator, Sequence
from typing import Literal

from flawbench.analysis.assessment import Authority, CatchAssessment, FindingAssessment
from flawbench.analysis.grading import FlawTrial, GradedReview, GradedRun, RunGrader, is_planted
from flawbench.core.errors import BenchError, suggest_value
from flawbench.core.records import Finding, Flaw, Item, Record, Span, Target
from flawbench.scoring.catch_rule import UNRESOLVED_CAUSE_DESCRIPTIONS
from flawbench.storage.labels import Label, Ruling, compute_edit_digest, compute_finding_id

type Outcome = Literal[
    "caught", "unresolved", "right place but problem unnamed", "named but elsewhere", "missed", "no verdict"
]
_OUTCOME_RANKING: tuple[Outcome, ...] = (
    "caught",
    "unresolved",
    "right place but problem unnamed",
    "named but elsewhere",
    "missed",
)


class FindingExplanation(Record, frozen=True, kw_only=True):
    """The ruling on one finding against one flaw."""

    id: str
    finding: Finding
    spans: tuple[Span, ...]  # the finding's location in the item
    matched_words: tuple[str, ...]
    outcome: Outcome
    has_invented_quote: bool
    authority: Authority
    reason: str  # the judge's reason, the label's note, or the cause of an unresolved outcome
    threshold_distance: float | None  # for a close call, the distance between its score and the threshold


class ReviewExplanation(Record, frozen=True):
    """The ruling on one review against one flaw: the best outcome among its findings."""

    graded_review: GradedReview
    outcome: Outcome
    findings: list[FindingExplanation]


class LabelCandidate(Record, frozen=True):
    """A ruling to confirm: `finding` against `flaw`, or a flag on a control if `flaw` is None."""

    item: Item
    finding: Finding
    flaw: Flaw | None = None
    current_ruling: str = "false"  # caught, missed or unresolved; for a flag, false or unverified
    is_item_specific: bool = False  # a flag whose truth may depend on the edit that was planted in `item`

    @property
    def id(self) -> str:
        return compute_finding_id(self.item.source, self.finding)

    def create_label(self, ruling: Ruling, note: str | None = None) -> Label:
        """Create the label that records `ruling` for this candidate."""
        flaw_id, edit = (self.flaw.id, compute_edit_digest(self.flaw)) if self.flaw else (None, None)
        item_id = self.item.id if self.is_item_specific else None
        return Label(
            source=self.item.source,
            finding=self.finding,
            ruling=ruling,
            flaw=flaw_id,
            edit=edit,
            item=item_id,
            note=note,
        )


def create_flag_candidate(run_grader: RunGrader, item: Item, assessment: FindingAssessment) -> LabelCandidate:
    """Return the candidate for a finding that reports no flaw of `item`."""
    finding = assessment.finding
    is_specific = bool(item.twin) and item.twin not in run_grader.assessor.get_equivalent_item_ids(item, finding)
    return LabelCandidate(item, finding, None, "unverified" if assessment.is_open else "false", is_specific)


def get_target(item: Item, flaw: Flaw) -> Target:
    """Return the target of `flaw` in `item`."""
    return next(target for target in item.targets if target.flaw.id == flaw.id)


def explain_review(run_grader: RunGrader, graded: GradedReview, flaw: Flaw) -> ReviewExplanation:
    """Explain, for each finding in `graded`, why it does or does not catch `flaw`."""
    if graded.review is None:
        return ReviewExplanation(graded, "no verdict", [])
    item, item_grader = graded.item, run_grader.get_item_grader(graded.item)
    statuses = {assessment.finding: assessment for assessment in graded.assessments}
    explanations = []
    for ruling in item_grader.evaluate_findings(graded.review, get_target(item, flaw)):
        finding = graded.review.findings[ruling.finding_index]
        assessments = graded.catch_assessments.get(flaw.id, {})
        assessment = assessments.get(ruling.finding_index, CatchAssessment("missed", "keyword_rule"))
        is_near, is_named = ruling.is_near, ruling.is_named
        status = None if is_planted(item, flaw) else statuses.get(finding)
        if status and status.status == "confirmed" and assessment.outcome != "missed":
            # As in `RunGrader.grade_review`, a finding that is true of the twin is no phantom.
            assessment = CatchAssessment("missed", status.authority or "keyword_rule", "confirmed, so not a phantom")
            is_near = is_named = False
        is_catch, is_unresolved = assessment.outcome == "caught", assessment.outcome == "unresolved"
        cause = UNRESOLVED_CAUSE_DESCRIPTIONS[ruling.unresolved_cause] if ruling.unresolved_cause else ""
        is_close_call = is_unresolved or (ruling.is_close_call and assessment.authority == "keyword_rule")
        explanations.append(
            FindingExplanation(
                id=compute_finding_id(item.source, finding),
                finding=finding,
                spans=tuple(item_grader.locator.locate_finding(finding)),
                matched_words=ruling.matched_words,
                outcome=_OUTCOME_RANKING[[is_catch, is_unresolved, is_near, is_named, True].index(True)],
                has_invented_quote=item_grader.has_invented_quote(finding),
                authority=assessment.authority,
                reason=cause if is_unresolved else assessment.evidence,
                threshold_distance=(0 if is_unresolved else abs(ruling.strength - 1)) if is_close_call else None,
            )
        )
    outcomes = (explanation.outcome for explanation in explanations)
    return ReviewExplanation(graded, min(outcomes, key=_OUTCOME_RANKING.index, default="missed"), explanations)


def find_flaw(items: Sequence[Item], name: str) -> tuple[Item, Target]:
    """Return the item that contains the flaw `name`, which is an id or, if sources share that id, SOURCE:ID."""
    # Variants sort last, so that they overwrite their twins.
    targets = {
        (item.source, target.flaw.id): (item, target)
        for item in sorted(items, key=lambda item: item.twin is not None)
        for target in item.targets
    }
    source_fragment, _, flaw_id = name.rpartition(":")
    matches = [key for key in targets if key[1] == name]
    matches = matches or [key for key in targets if key[1] == flaw_id and source_fragment in key[0]]
    matches = [key for key in matches if key[0] == source_fragment] or matches
    if len(matches) > 1:
        raise BenchError(f"Several flaws match `{name}`. Choose one: {', '.join(map(':'.join, matches))}.")
    if not matches:
        raise BenchError(f"There is no flaw `{name}`. {suggest_value(name, (known_id for _, known_id in targets))}")
    return targets[matches[0]]


def _iter_close_calls(run_grader: RunGrader, trial: FlawTrial) -> Iterator[tuple[float, LabelCandidate]]:
    """Yield the close calls, with their distance from the threshold, of each review that has no certain catch."""
    for graded in (*trial.flawed_reviews, *trial.twin_reviews):
        has_close_call = graded.review and run_grader.get_item_grader(graded.item).has_close_call(
            graded.review, trial.flaw
        )
        if not has_close_call and trial.flaw.id not in graded.unresolved:
            continue
        explanations = explain_review(run_grader, graded, trial.flaw).findings
        if any(
            explanation.outcome == "caught" and explanation.threshold_distance is None for explanation in explanations
        ):
            continue
        for explanation in explanations:
            if explanation.threshold_distance is not None:
                outcome = explanation.outcome if explanation.outcome in ("caught", "unresolved") else "missed"
                yield (
                    explanation.threshold_distance,
                    LabelCandidate(graded.item, explanation.finding, trial.flaw, outcome),
                )


def find_close_calls(run_grader: RunGrader, graded_runs: Sequence[GradedRun]) -> list[LabelCandidate]:
    """Return the correctly located findings that decide a review's outcome, closest to the threshold first."""
    entries = (
        entry
        for graded_run in graded_runs
        for trial in graded_run.trials
        for entry in _iter_close_calls(run_grader, trial)
    )
    candidates = (candidate for _, candidate in sorted(entries, key=lambda entry: entry[0]))
    return list({(candidate.id, candidate.flaw): candidate for candidate in candidates}.values())


def find_unlabelled_flags(run_grader: RunGrader, graded_runs: Sequence[GradedRun]) -> list[LabelCandidate]:
    """Return the distinct unverified flags on controls, followed by the open findings on flawed items."""
    reviews = (graded for graded_run in graded_runs for graded in graded_run.sampled_reviews)
    candidates = (
        create_flag_candidate(run_grader, graded.item, assessment)
        for graded in sorted(reviews, key=lambda graded: (not graded.item.control, bool(graded.item.twin)))
        for assessment in graded.assessments
        if assessment.is_open or (graded.item.control and assessment.status == "unverified")
    )
    candidates_by_id: dict[str, LabelCandidate] = {}
    for candidate in candidates:
        candidates_by_id.setdefault(candidate.id, candidate)
    return list(candidates_by_id.values())
