"""Send review requests in rounds until the stopping rule has decided every side."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import count, islice

from flawbench.core.errors import DryRun
from flawbench.core.records import Record
from flawbench.inference.reviewers import Reviewer
from flawbench.inference.runner import ReviewRequest, Runner
from flawbench.storage.run_log import RequestKey
from flawbench.workflows.checklist.pairs import Side
from flawbench.workflows.checklist.rule_outcomes import RuleEvaluator
from flawbench.workflows.checklist.sequential import MAX_REVIEWS

MAX_ATTEMPTS = 2  # per request and run


class Experiment(Record, frozen=True):
    """The sides to decide for one reviewer. New replies are stored in the last sample of `evaluator`."""

    reviewer: Reviewer
    evaluator: RuleEvaluator
    sides: Sequence[Side]
    is_private: bool = False

    def plan_requests(self, advance: Callable[[str], None] = lambda status: None) -> Iterator[ReviewRequest]:
        """Yield the next round's requests: for each item, the maximum that one of its sides needs.

        `advance` is the progress callback, called once per side.
        """
        self.evaluator.reload_replies()
        sample = self.evaluator.samples[-1]
        items = {side.item.id: side.item for side in self.sides}
        request_counts: Counter[str] = Counter()
        for side in self.sides:
            required_reviews = self.evaluator.evaluate_side(side).required_reviews
            request_counts[side.item.id] = max(request_counts[side.item.id], required_reviews)
            advance("")
        for item_id, request_count in (+request_counts).items():
            attempts = self.evaluator.grade_attempts(items[item_id])
            answered = {reply.repeat for reply, graded in attempts.items() if graded.review and reply.sample == sample}
            for repeat in islice((repeat for repeat in count() if repeat not in answered), request_count):
                yield ReviewRequest(self.reviewer, items[item_id], repeat, sample, self.is_private)


def confirm_first_round(runner: Runner, experiments: Sequence[Experiment], warnings: Sequence[str]) -> None:
    """Print `warnings`, and confirm the cost of the first round: later rounds depend on its replies."""
    requests: list[ReviewRequest] = []
    with runner.reporter.track_progress("Grading", sum(len(experiment.sides) for experiment in experiments)) as advance:
        for experiment in experiments:
            requests += experiment.plan_requests(advance)
    cost_notes = []
    if requests and any(experiment.evaluator.repeats is None for experiment in experiments):
        cost_notes.append(f"That is the minimum: an undecided item gets more reviews, up to {MAX_REVIEWS}.")
    for warning in warnings if requests or runner.spending.dry_run else ():
        runner.reporter.log_message(warning)
    try:
        runner.confirm_cost(requests)
    except DryRun as estimate:
        raise DryRun("\n".join([str(estimate), *cost_notes])) from None
    for note in cost_notes:
        runner.reporter.log_message(note)


def run_experiments(runner: Runner, experiments: Sequence[Experiment]) -> None:
    """Send rounds until every side is decided, the pending requests reach `MAX_ATTEMPTS`, or `runner` stops."""
    attempt_counts: Counter[tuple[int, RequestKey]] = Counter()
    while True:
        pending = {
            (index, request.request_key): request
            for index, experiment in enumerate(experiments)
            for request in experiment.plan_requests()
            if attempt_counts[index, request.request_key] < MAX_ATTEMPTS
        }
        if not pending or runner.stop_reasons:
            return
        attempt_counts.update(pending.keys())
        runner.execute_requests(list(pending.values()))
