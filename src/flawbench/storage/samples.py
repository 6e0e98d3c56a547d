"""Sample allocation. A sample is one independent set of replies from a reviewer version, identified by an integer."""

from collections.abc import Iterable

from flawbench.storage.run_log import RunLog


def needs_new_sample(*, fresh: bool, unversioned: bool, finished: bool) -> bool:
    """Return whether the replies of the current sample must not be reused.

    `fresh` is the `--fresh` option. An `unversioned` model may have changed undetected, so its sample is reused only
    to resume a run that has not `finished`.
    """
    return fresh or (unversioned and finished)


def allocate_sample(
    current_sample: int,
    used_samples: Iterable[int],
    *,
    fresh: bool,
    unversioned: bool,
    finished: bool,
    descending: bool = False,
) -> int:
    """Return the sample that new replies are stored under.

    This is `current_sample`, unless `needs_new_sample()` is true: then it is the first number, counting from
    `current_sample`, that is beyond all `used_samples`. With `descending`, numbers count down. `checklist` counts
    down from -1 for unversioned models, so that it shares no sample with `run`, which counts up from 0.
    """
    if not needs_new_sample(fresh=fresh, unversioned=unversioned, finished=finished):
        return current_sample
    if descending:
        return min([current_sample, *(sample - 1 for sample in used_samples)])
    return max([current_sample, *(sample + 1 for sample in used_samples)])


def get_attempted_samples(run_logs: Iterable[RunLog]) -> set[int]:
    """Return the samples that have at least one stored attempt in any of `run_logs`."""
    return {request_key.sample for run_log in run_logs for request_key in run_log.read_attempts()}


def get_answered_samples(run_log: RunLog) -> list[int]:
    """Return the samples that have both a run plan and a stored attempt, oldest first."""
    return sorted(get_attempted_samples([run_log]) & {plan.sample for plan in run_log.read_plans()})


def get_current_sample(run_log: RunLog) -> int:
    """Return the highest sample that has a run plan, or 0 if there is no plan."""
    return max((plan.sample for plan in run_log.read_plans()), default=0)
