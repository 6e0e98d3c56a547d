"""The result of `checklist`. These records are the schema of its JSON output."""

from typing import Literal

from flawbench.core.records import Finding, Record

RuleStatus = Literal["works", "blind", "brittle", "inverted", "misfiled", "flaky", "untested", "incomplete"]
Probe = Literal["leave-one-out", "no-item"]
ChecklistOutcome = Literal["passed", "failed", "incomplete", "untested"]  # "untested" if no rule has a pair

# Worst first: a rule has the worst status among its pairs.
BROKEN_STATUSES: tuple[RuleStatus, ...] = ("inverted", "blind", "brittle", "misfiled", "flaky")


class FireCount(Record, frozen=True):
    """The rule fired in `k` of the `n` reviews that have a verdict."""

    k: int = 0
    n: int = 0


class PairResult(Record, frozen=True, kw_only=True):
    source: str
    id: str
    status: RuleStatus
    red: FireCount
    green: FireCount
    filed_under: list[str]  # the other rules under which its flaw was caught
    said_of_green: Finding | None  # one finding that fired on the green


class RuleResult(Record, frozen=True, kw_only=True):
    id: str
    text: str
    status: RuleStatus
    red: FireCount
    green: FireCount  # a twin counts once, however many of the rule's pairs share it
    pairs: list[PairResult]
    quarantined: bool = False
    was: RuleStatus | None = None  # the status in the baseline
    fails: bool = False
    next_step: str = ""


class RemovedRule(Record, frozen=True):
    """A rule of the baseline that the checklist no longer has."""

    id: str
    was: RuleStatus
    fails: bool


class OrphanedPair(Record, frozen=True):
    """A pair whose rule is not in the checklist."""

    source: str
    id: str
    rule: str


class BaselineDiff(Record, frozen=True, kw_only=True):
    """The differences from the baseline."""

    path: str
    checklist_changed: bool
    model_changed: bool
    corpus_changed: bool
    removed: list[RemovedRule]


class LeaveOneOutResult(Record, frozen=True, kw_only=True):
    """The effect of removing one rule from the checklist."""

    rule: str
    disturbs: list[str]  # rules that work only without it
    supports: list[str]  # rules that work only with it
    still_caught: bool | None  # whether all its flaws are caught; None if it has none, or too few verdicts
    complete: bool


class NoItemResult(Record, frozen=True):
    """How often each rule fires on an empty file."""

    fired: dict[str, FireCount]
    complete: bool


class ChecklistResult(Record, frozen=True, kw_only=True):
    model: str
    lens: str
    outcome: ChecklistOutcome
    rules: list[RuleResult]
    orphans: list[OrphanedPair]
    baseline: BaselineDiff | None
    reviews: int
    no_verdict: dict[str, int]  # attempt counts, by cause
    notes: list[str]
    saved_baseline: str | None = None
    leave_one_out: list[LeaveOneOutResult] | None = None
    no_item: NoItemResult | None = None
