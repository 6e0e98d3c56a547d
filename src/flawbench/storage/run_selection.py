"""Selection of the stored replies that make up one reviewer's result."""

from collections.abc import Iterator, Sequence

from flawbench.core.records import REVIEWER_CAUSES, Item, NoVerdict, Record
from flawbench.scoring.reply_parser import parse_reply
from flawbench.storage.run_log import RequestKey, RunLog, RunPlan, StoredReply, resolve_attempts
from flawbench.storage.scope import Scope


class RunSelection(Record, frozen=True):
    """The run log of one reviewer version, and the samples in it that are graded."""

    run_log: RunLog
    scope: Scope
    samples: tuple[int, ...]  # empty if the reviewer never ran
    notes: tuple[str, ...] = ()

    @property
    def plans(self) -> list[RunPlan]:
        return [plan for plan in self.run_log.read_plans() if plan.sample in self.samples]


def iterate_requests(
    run_selection: RunSelection, items: Sequence[Item]
) -> Iterator[tuple[Item, RequestKey, Sequence[StoredReply]]]:
    """Yield (item, request key, attempts) for each graded request. A planned but unsent request has no attempts.

    Starting a new sample or lowering `repeats` drops only the requests that the reviewer never answered, so neither
    can hide a bad reply. If merged branches both answered a request, each answer is yielded as a repeat of its own.
    """
    attempts_by_key = run_selection.run_log.read_attempts()
    is_manual = run_selection.run_log.version.backend == "hand"
    for sample in run_selection.samples:
        planned_repeats = [plan.repeats for plan in run_selection.plans if plan.sample == sample]
        required_repeats = planned_repeats[-1] if sample == run_selection.samples[-1] else 0
        for item in items:
            for repeat in range(max(planned_repeats)):
                request_key = RequestKey(sample, item.id, repeat)
                attempts = attempts_by_key.get(request_key, ())
                if repeat < required_repeats or any(
                    attempt.cause is None or attempt.cause in REVIEWER_CAUSES for attempt in attempts
                ):
                    groups = _split_attempts(attempts, item, is_manual) if len(attempts) > 1 else [attempts]
                    for index, group in enumerate(groups):
                        yield item, RequestKey(sample, item.id, repeat + index * max(planned_repeats)), group


def _split_attempts(attempts: Sequence[StoredReply], item: Item, is_manual: bool) -> list[Sequence[StoredReply]]:
    """Return one group of `attempts` for each that has a verdict, with the failed attempts before it."""
    if is_manual:  # two branches imported the same file
        attempts = list({attempt.text: attempt for attempt in attempts}.values())
    groups: list[Sequence[StoredReply]] = []
    failures: list[StoredReply] = []
    for attempt in attempts:
        if isinstance(resolve_attempts([attempt], item, parse_reply)[0], NoVerdict):
            failures.append(attempt)
        else:
            groups.append([*failures, attempt])
            failures = []
    if not groups:
        return [failures]
    # A failure on the branch that ran later is on the reviewer's record too.
    return [*groups[:-1], [*groups[-1][:-1], *failures, groups[-1][-1]]]
