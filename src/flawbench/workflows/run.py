"""The `run` workflow: plan the reviews of a dataset, and execute those that have no usable stored reply."""

import time
from collections.abc import Sequence

from msgspec.structs import replace

from flawbench.core.errors import BenchError
from flawbench.core.records import NoVerdict, Record, collect_flaws
from flawbench.dataset.build import Dataset
from flawbench.inference.reviewers import Reviewer
from flawbench.inference.runner import ReviewRequest, Runner
from flawbench.scoring.reply_parser import parse_reply
from flawbench.storage.batch_jobs import read_open_jobs
from flawbench.storage.run_log import RequestKey, RunLog, RunPlan, resolve_attempts
from flawbench.storage.run_selection import RunSelection
from flawbench.storage.samples import allocate_sample, get_answered_samples, get_current_sample, needs_new_sample

MAX_REPEATS = 1_000


def check_repeats(repeats: int | None) -> None:
    if repeats is not None and not 1 <= repeats <= MAX_REPEATS:
        raise BenchError(f"`repeats` must be between 1 and {MAX_REPEATS:,}; got {repeats:,}.")


def create_plan(run_log: RunLog, reviewer: Reviewer, dataset: Dataset, repeats: int | None, fresh: bool) -> RunPlan:
    """Return the plan for reviewing the items in `reviewer.scope`. `repeats` defaults to that of the previous plan."""
    check_repeats(repeats)
    previous_plan = run_log.read_plans()[-1] if run_log.read_plans() else None
    sample, since = get_current_sample(run_log), 0
    if previous_plan:
        unversioned = reviewer.model.is_unversioned
        # Repeating an interrupted `run --batch --fresh` collects its jobs instead of submitting them again.
        fresh = fresh and not any(entry.sample == sample for job in read_open_jobs(run_log) for entry in job.entries)
        # Parses every stored reply, so it is evaluated only when the result matters.
        finished = unversioned and not fresh and _is_finished(run_log, previous_plan, dataset)
        sample = allocate_sample(
            sample, get_answered_samples(run_log), fresh=fresh, unversioned=unversioned, finished=finished
        )
        # Samples taken with `fresh` are pooled with earlier ones. Those of a model that may have changed are not.
        may_have_changed = needs_new_sample(fresh=False, unversioned=unversioned, finished=finished)
        since = sample if may_have_changed else previous_plan.first_pooled_sample
    items = [item for item in dataset.items if reviewer.scope.covers_item(item)]
    return RunPlan(
        timestamp=round(time.time(), 3),
        sample=sample,
        first_pooled_sample=since,
        repeats=repeats or (previous_plan.repeats if previous_plan else 1),
        items=tuple(sorted({item.id for item in items})),
        flaws=tuple(sorted(collect_flaws(items))),
        scope=reviewer.scope,
        lens_path=reviewer.lens.path,
        note=previous_plan.note if previous_plan else None,
    )


def _is_finished(run_log: RunLog, plan: RunPlan, dataset: Dataset) -> bool:
    """Return whether every request of `plan` whose item is still in `dataset` has a verdict."""
    attempts, planned_ids = run_log.read_attempts(), set(plan.items)
    return not any(
        isinstance(
            resolve_attempts(attempts.get(RequestKey(plan.sample, item.id, repeat), ()), item, parse_reply)[0],
            NoVerdict,
        )
        for item in dataset.items
        if item.id in planned_ids
        for repeat in range(plan.repeats)
    )


def create_requests(reviewer: Reviewer, plan: RunPlan, dataset: Dataset) -> list[ReviewRequest]:
    """Return one request for each item and repeat of `plan`."""
    items_by_id = {item.id: item for item in dataset.items}
    return [
        ReviewRequest(reviewer, items_by_id[item_id], repeat, plan.sample)
        for item_id in plan.items
        for repeat in range(plan.repeats)
    ]


class PlannedRun(Record, frozen=True):
    plan: RunPlan
    requests: list[ReviewRequest]
    run_selection: RunSelection

    def restrict_to(self, dataset: Dataset) -> PlannedRun:
        """Return this run without the items and flaws that `dataset` no longer has."""
        item_ids, flaws = {item.id for item in dataset.items}, collect_flaws(dataset.items)
        plan = replace(
            self.plan,
            items=tuple(item_id for item_id in self.plan.items if item_id in item_ids),
            flaws=tuple(flaw for flaw in self.plan.flaws if flaw in flaws),
        )
        return replace(self, plan=plan, requests=[request for request in self.requests if request.item.id in item_ids])


def plan_runs(
    runner: Runner, reviewers: Sequence[Reviewer], dataset: Dataset, repeats: int | None, fresh: bool
) -> list[PlannedRun]:
    """Return the run of each of `reviewers` that has an item in its scope. Saves and sends nothing."""
    reporter = runner.reporter
    plans = [
        (reviewer, create_plan(runner.get_run_log(reviewer), reviewer, dataset, repeats, fresh))
        for reviewer in reviewers
    ]
    for reviewer, plan in plans:
        if not plan.items:
            globs = ", ".join(plan.scope.globs)
            reporter.log_message(
                f"{reviewer.model.name} with {reviewer.lens.name} reads only {globs}: no item matches."
            )
        elif reviewer.model.is_unversioned and plan.sample in get_answered_samples(runner.get_run_log(reviewer)):
            reporter.log_message(
                f"{reviewer.model.name}: resuming its last run. If the model has changed, add --fresh."
            )
    plans = [(reviewer, plan) for reviewer, plan in plans if plan.items]
    if not plans:
        raise BenchError("No item is in any reviewer's scope. Use --model and --lens to select one that reads them.")
    return [
        PlannedRun(
            plan,
            create_requests(reviewer, plan, dataset),
            RunSelection(runner.get_run_log(reviewer), reviewer.scope, (plan.sample,)),
        )
        for reviewer, plan in plans
    ]


def save_plans(runner: Runner, planned_runs: Sequence[PlannedRun]) -> None:
    for planned in planned_runs:
        planned.run_selection.run_log.add_plan(planned.plan, runner.reporter.log_message)


def execute_runs(runner: Runner, planned_runs: Sequence[PlannedRun]) -> None:
    """Execute the requests of `planned_runs` that have no usable stored reply."""
    requests = [request for planned in planned_runs for request in planned.requests]
    runner.confirm_cost(requests, suggest_batch=True)
    save_plans(runner, planned_runs)
    runner.execute_requests(requests)
