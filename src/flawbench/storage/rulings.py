"""`runs/rulings.jsonl`: the rulings of judges and of execution. The order of its lines has no effect."""

import time
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import msgspec

from flawbench.core.files import compute_digest
from flawbench.core.jsonl import JsonlLog
from flawbench.core.records import Finding, Flaw, Item, Record
from flawbench.storage.labels import compute_edit_digest, compute_finding_id
from flawbench.storage.run_log import RUNS_DIRECTORY

RULINGS_FILE = f"{RUNS_DIRECTORY}/rulings.jsonl"

# A judge's rulings count only if its answers on the probes are within these limits, for each expected answer.
MAX_PROBE_ERROR_RATE = 0.25
MIN_PROBE_ACCURACY = 0.6  # "unsure" is neither an error nor correct

# `catch`: does the finding name this flaw? `flag`: does the finding report a real defect of this item?
Question = Literal["catch", "flag"]
Answer = Literal["yes", "no", "unsure"]


class StoredRuling(Record, frozen=True, kw_only=True, omit_defaults=True):
    """One answer to one question. With `expected` it is a probe: it tests the judge, and rules on nothing."""

    question: Question
    answer: Answer
    authority: Literal["judge", "execution"]
    model: str  # the judge, or the author of the executed test
    version: str = ""  # of the judge: a digest of its settings and prompt
    source: str
    item: str | None = None  # for `flag`
    flaw: str | None = None  # for `catch`
    key: str | None = None  # for `catch`: the digest of the flaw, so that the ruling expires if the key changes
    finding: Finding
    evidence: str = ""
    expected: bool | None = None
    timestamp: float = msgspec.field(name="at", default=0)  # Unix time

    @property
    def case_key(self) -> tuple[object, ...]:
        """Equal for two answers to the same question."""
        finding_id = compute_finding_id(self.source, self.finding)
        return self.question, self.item, self.flaw, self.key, finding_id, self.expected


class ProbeCounts(Record, frozen=True):
    """A judge's answers on the probes that share one expected answer."""

    correct: int = 0
    wrong: int = 0
    unsure: int = 0

    @property
    def total(self) -> int:
        return self.correct + self.wrong + self.unsure

    @property
    def is_acceptable(self) -> bool:
        return 0 < MIN_PROBE_ACCURACY * self.total <= self.correct and self.wrong <= MAX_PROBE_ERROR_RATE * self.total


class Calibration(Record, frozen=True, kw_only=True):
    """The record of one judge on one question."""

    model: str
    version: str
    question: Question
    known_true: ProbeCounts
    known_false: ProbeCounts
    passed: bool

    @property
    def has_failed(self) -> bool:
        """Whether the judge answered both kinds of test case and did not pass, as opposed to being untested."""
        return not self.passed and bool(self.known_true.total and self.known_false.total)


def compute_key_digest(flaw: Flaw) -> str:
    """Return the value of `StoredRuling.key` for `flaw`."""
    return compute_digest(compute_edit_digest(flaw), flaw.expect)[:8]


def create_execution_ruling(
    item: Item, finding: Finding, *, is_real: bool | None, model: str, evidence: str
) -> StoredRuling:
    """Return the ruling of a test that `model` wrote. `is_real` is None if the test proved nothing."""
    answer: Answer = "unsure" if is_real is None else "yes" if is_real else "no"
    return StoredRuling(
        question="flag",
        answer=answer,
        authority="execution",
        model=model,
        source=item.source,
        item=item.id,
        finding=finding,
        evidence=evidence,
    )


class RulingStore:
    """The saved rulings of the bench at `root`, or an empty read-only store if `root` is None."""

    def __init__(self, root: Path | None = None) -> None:
        self._log = JsonlLog(root / RULINGS_FILE, StoredRuling) if root else None
        self._latest: dict[object, StoredRuling] = {}
        self._index_rulings(self._log.read_new() if self._log else [])

    def _index_rulings(self, rulings: Iterable[StoredRuling]) -> None:
        for ruling in rulings:
            key = ruling.authority, ruling.model, ruling.version, ruling.case_key
            previous = self._latest.get(key)
            self._latest[key] = max(ruling, previous, key=get_precedence) if previous else ruling
        self.calibrations = _compute_calibrations(self._latest.values())
        passed = {(entry.model, entry.version, entry.question) for entry in self.calibrations if entry.passed}
        self._counted: dict[Question, list[StoredRuling]] = defaultdict(list)
        for ruling in sorted(self._latest.values(), key=get_precedence, reverse=True):
            is_trusted = ruling.authority == "execution" or (ruling.model, ruling.version, ruling.question) in passed
            if is_trusted and ruling.expected is None:
                self._counted[ruling.question].append(ruling)

    def add_rulings(self, rulings: Iterable[StoredRuling]) -> None:
        """Append `rulings` with the current time. Grade with a new `RunGrader` afterwards."""
        from filelock import FileLock

        assert self._log, "a store without a root is read-only"
        if not (stamped := [msgspec.structs.replace(ruling, timestamp=round(time.time(), 3)) for ruling in rulings]):
            return
        self._log.path.parent.mkdir(exist_ok=True)
        with FileLock(self._log.path.with_suffix(".lock")):
            concurrent = self._log.read_new()
            for ruling in stamped:
                self._log.append(ruling)
        self._index_rulings([*concurrent, *stamped])

    def get_counted_rulings(self, question: Question) -> list[StoredRuling]:
        """Return the rulings on `question` by execution and by calibrated judges, highest precedence first."""
        return self._counted.get(question, [])

    def list_rulings(self) -> list[StoredRuling]:
        """Return each author's latest answer to each question, including probes and answers that do not count."""
        return list(self._latest.values())


def get_precedence(ruling: StoredRuling) -> tuple[bool, bool, float, str, str, str]:
    """Rank a decision above "unsure", execution above a judge, and a later ruling above an earlier one."""
    is_decided, is_executed = ruling.answer != "unsure", ruling.authority == "execution"
    return is_decided, is_executed, ruling.timestamp, ruling.answer, ruling.model, ruling.evidence


def _compute_calibrations(rulings: Iterable[StoredRuling]) -> list[Calibration]:
    answers: dict[tuple[str, str, Question], dict[bool, list[Answer]]] = defaultdict(lambda: {True: [], False: []})
    for ruling in rulings:
        if ruling.authority == "judge":
            answers_by_expected = answers[ruling.model, ruling.version, ruling.question]
            if ruling.expected is not None:
                answers_by_expected[ruling.expected].append(ruling.answer)
    calibrations = []
    for (model, version, question), by_expected in sorted(answers.items()):
        true_answers, false_answers = by_expected[True], by_expected[False]
        known_true = ProbeCounts(*(true_answers.count(answer) for answer in ("yes", "no", "unsure")))
        known_false = ProbeCounts(*(false_answers.count(answer) for answer in ("no", "yes", "unsure")))
        calibrations.append(
            Calibration(
                model=model,
                version=version,
                question=question,
                known_true=known_true,
                known_false=known_false,
                passed=known_true.is_acceptable and known_false.is_acceptable,
            )
        )
    return calibrations
