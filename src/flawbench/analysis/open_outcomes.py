"""The two ends of a run: every unresolved catch and unverified finding decided for the reviewer, or against it."""

from collections.abc import Iterable

from msgspec.structs import replace

from flawbench.analysis.grading import GradedReview, GradedRun, is_planted


def resolve_open_outcomes(graded_run: GradedRun, *, is_favourable: bool) -> GradedRun:
    """Return `graded_run` with nothing open. Reviews with no verdict stay as they are."""

    def resolve_reviews(reviews: Iterable[GradedReview]) -> list[GradedReview]:
        return [_resolve_review(graded, is_favourable) for graded in reviews]

    return replace(
        graded_run,
        reviews=resolve_reviews(graded_run.reviews),
        all_trials=[
            replace(
                trial,
                flawed_reviews=resolve_reviews(trial.flawed_reviews),
                twin_reviews=resolve_reviews(trial.twin_reviews),
            )
            for trial in graded_run.all_trials
        ],
        controls=[replace(control, reviews=resolve_reviews(control.reviews)) for control in graded_run.controls],
    )


def _resolve_review(graded: GradedReview, is_favourable: bool) -> GradedReview:
    if not (graded.unresolved or graded.open_findings):
        return graded
    # A catch on a twin is a phantom, so it is the unfavourable outcome there.
    caught = {
        flaw.id: graded.unresolved[flaw.id]
        for flaw in (target.flaw for target in graded.item.targets)
        if flaw.id in graded.unresolved and is_planted(graded.item, flaw) == is_favourable
    }
    assessments = tuple(
        replace(assessment, status="confirmed" if is_favourable else "refuted") if assessment.is_open else assessment
        for assessment in graded.assessments
    )
    return replace(graded, caught=graded.caught | caught, unresolved={}, assessments=assessments)


def count_open_outcomes(graded_run: GradedRun) -> tuple[int, int]:
    """Return the number of unresolved catches, on variants and twins, and the number of unverified findings."""
    return (
        sum(trial.unresolved.k + trial.unresolved_phantoms.k for trial in graded_run.trials),
        sum(len(graded.open_findings) for graded in graded_run.sampled_reviews),
    )


def has_unasked_outcomes(graded_run: GradedRun) -> bool:
    """Return whether anything open has no ruling that counts, so that `verify` could still decide it."""
    return any(
        assessment.is_open and assessment.authority is None
        for graded in graded_run.sampled_reviews
        for assessment in graded.assessments
    ) or any(
        graded.catch_assessments[trial.flaw.id][index].authority == "keyword_rule"
        for trial in graded_run.trials
        for graded in (*trial.flawed_reviews, *trial.twin_reviews)
        for index in graded.unresolved.get(trial.flaw.id, ())
    )
