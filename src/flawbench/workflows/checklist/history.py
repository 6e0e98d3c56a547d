"""`checks.jsonl`, next to a reviewer's replies: the parameters of each check, like `plans.jsonl` for `run`."""

import time
from collections.abc import Callable
from pathlib import Path

import msgspec
from msgspec.structs import replace

from flawbench.analysis.gate import select_pooled_samples
from flawbench.core.jsonl import JsonlLog
from flawbench.core.records import Record
from flawbench.dataset.settings import GateSettings
from flawbench.inference.reviewers import Reviewer
from flawbench.storage.run_log import RUNS_DIRECTORY, RunLog, RunStore, read_version
from flawbench.storage.samples import allocate_sample
from flawbench.storage.scope import Scope
from flawbench.workflows.checklist.rules import Rule

CHECKS_FILE = "checks.jsonl"

_FIRST_UNVERSIONED_SAMPLE = -1  # later ones count down, because `run` counts up from 0


class CheckRecord(Record, frozen=True, kw_only=True, omit_defaults=True):
    """What is needed to recompute a result after the lens or the model's settings have changed."""

    timestamp: float = msgspec.field(name="at", default=0)
    samples: tuple[int, ...]
    repeats: int | None = None
    finished: bool = False
    rules: tuple[Rule, ...]
    scope: Scope = Scope()
    lens_path: str | None = None

    @property
    def is_unversioned(self) -> bool:
        return self.samples[-1] < 0


class HistoryEntry(Record, frozen=True):
    run_log: RunLog
    check: CheckRecord


def load_history(root: Path, run_store: RunStore) -> list[HistoryEntry]:
    """Return every check of every reviewer, oldest first."""
    entries = []
    for path in sorted((root / RUNS_DIRECTORY).glob(f"*/{CHECKS_FILE}")):
        run_log = run_store.get_run_log(read_version(path.with_name("reviewer.json")))
        entries += [HistoryEntry(run_log, check) for check in JsonlLog(path, CheckRecord).read_new()]
    return sorted(entries, key=lambda entry: entry.check.timestamp)


def select_samples(run_log: RunLog, reviewer: Reviewer, last_check: CheckRecord | None) -> tuple[int, ...]:
    """Return the samples to evaluate. New replies are stored in the last one.

    An unversioned reviewer may have changed since any finished run, so it gets a new sample that `run` does not share.
    """
    if not reviewer.model.is_unversioned:
        return select_pooled_samples(run_log, reviewer, GateSettings()).samples if run_log.read_plans() else (0,)
    if not (last_check and last_check.is_unversioned):
        return (_FIRST_UNVERSIONED_SAMPLE,)
    samples, finished = last_check.samples, last_check.finished
    return (allocate_sample(samples[-1], samples, fresh=False, unversioned=True, finished=finished, descending=True),)


def save_check(run_log: RunLog, check: CheckRecord, on_wait: Callable[[str], None]) -> None:
    """Append `check` with the current time. `on_wait` receives a message if another process holds the lock."""
    with run_log.lock_for_writing(on_wait):
        check_log = JsonlLog(run_log.directory / CHECKS_FILE, CheckRecord)
        check_log.read_new()
        check_log.append(replace(check, timestamp=round(time.time(), 3)))
