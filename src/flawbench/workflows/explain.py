"""`explain`: why each review did or did not catch a flaw."""

from collections.abc import Callable, Sequence

from flawbench.analysis.grading import FlawTrial, RunGrader
from flawbench.analysis.rulings import ReviewExplanation, explain_review, find_flaw
from flawbench.core.records import Item, Record, Target
from flawbench.inference.reviewer_registry import ReviewerRegistry


class ExplainedTrial(Record, frozen=True):
    """One reviewer's reviews of a flaw's item and of its twin, with a ruling on each finding."""

    flawed: list[ReviewExplanation]
    twin: list[ReviewExplanation]


class ReviewGroup(Record, frozen=True):
    """One reviewer's reviews of either the flawed item or its twin."""

    reviewer: str
    is_twin: bool
    reviews: list[ReviewExplanation]


class FlawExplanation(Record, frozen=True):
    item: Item  # the item that has the flaw
    target: Target
    groups: list[ReviewGroup]


def explain_trial(run_grader: RunGrader, trial: FlawTrial) -> ExplainedTrial:
    return ExplainedTrial(
        [explain_review(run_grader, graded_review, trial.flaw) for graded_review in trial.flawed_reviews],
        [explain_review(run_grader, graded_review, trial.flaw) for graded_review in trial.twin_reviews],
    )


def explain_flaw(
    items: Sequence[Item],
    create_grader: Callable[[Sequence[Item]], RunGrader],
    registry: ReviewerRegistry,
    flaw_name: str,
    models: Sequence[str],
    lenses: Sequence[str],
) -> FlawExplanation:
    """Explain the latest reviews of `flaw_name`, an id or SOURCE:ID. Only the items of its source are graded."""
    flawed_item, target = find_flaw(items, flaw_name)
    run_grader = create_grader([item for item in items if item.source == flawed_item.source])
    groups = []
    for run_selection in registry.select_latest_runs(models, lenses):
        graded_run = run_grader.grade_run(run_selection)
        for trial in (trial for trial in graded_run.all_trials if trial.flaw.id == target.flaw.id):
            reviews = explain_trial(run_grader, trial)
            groups.append(ReviewGroup(graded_run.name, is_twin=False, reviews=reviews.flawed))
            groups.append(ReviewGroup(graded_run.name, is_twin=True, reviews=reviews.twin))
    return FlawExplanation(flawed_item, target, groups)
