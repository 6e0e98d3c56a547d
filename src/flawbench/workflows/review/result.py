"""The result of a review. These records are the schema of `review --format json`."""

from typing import Literal

import msgspec

from flawbench.analysis.gate import Decision
from flawbench.analysis.quality_scores import ScoreCalibration
from flawbench.analysis.rates import Rate
from flawbench.core.records import Finding, Record, Severity
from flawbench.workflows.execution.result import ExecutionResult

# No status is an approval.
ReviewStatus = Literal["reviewed", "findings_block", "incomplete", "blocked", "round_cap", "nothing_to_review"]
SetAsideReason = Literal["folded", "invented", "unplaced", "out_of_scope", "refuted"]


class PanelReviewer(Record, frozen=True, kw_only=True):
    """One reviewer of the panel, with its bench results."""

    name: str
    model: str
    lens: str
    version: str
    decision: Decision
    reasons: list[str]
    provisional: bool = False
    may_block: bool = False
    may_block_reasons: list[str] = []
    next_command: str | None = None  # resolves what is open in its bench results
    catch: Rate = Rate(0, 0)
    false_flag: Rate = Rate(0, 0)  # on the control kind with the highest rate
    overall_false_flag: Rate = Rate(0, 0)
    praised_flawed: Rate = Rate(0, 0)  # flawed items that it passed as clean
    scores: ScoreCalibration = ScoreCalibration(False, 0, 0, 0)


class ReviewerComment(Record, frozen=True, kw_only=True):
    """One reviewer's version of a finding, with that reviewer's bench rates."""

    reviewer: str
    lens: str
    explanation: str
    severity: Severity | None
    low_confidence: bool
    may_block: bool = False  # the reviewer has earned blocking, on text of this language and length
    record: str  # `catch` and `false_flag` as text
    catch: Rate  # over planted flaws of this class or rule; `n` is 0 if there were none
    false_flag: Rate
    passed_class: str | None = None  # the class of the finding, if the reviewer passed the bench on it


class MergedFinding(Record, frozen=True, kw_only=True):
    """A finding on a live file, with its duplicates merged."""

    id: str
    path: str
    section: str = ""  # the chapter title
    line: int | None = None  # None in a file that was converted to text, such as .docx
    end_line: int | None = None
    quote: str
    explanation: str
    severity: Severity | None
    kind: str | None = msgspec.field(name="class")
    rule: str | None
    voices: list[ReviewerComment]
    readers: int  # the number of reviewers that gave a verdict on its section
    blocks: bool = False
    part: int | None = None  # the part number in a long patch
    aside: SetAsideReason | None = None
    execution: ExecutionResult | None = None  # only with `execute`

    @property
    def low_confidence(self) -> bool:
        return all(comment.low_confidence for comment in self.voices)

    def to_finding(self) -> Finding:
        return Finding(
            explanation=self.explanation, quote=self.quote, severity=self.severity, kind=self.kind, rule=self.rule
        )


class CandidateCut(Record, frozen=True):
    id: str  # of the finding
    reviewers: list[str]  # those that reported it and passed on its class


class EarlierFinding(Record, frozen=True):
    """A finding of an earlier round. If `status` is "back", `finding` is its version in the current round."""

    round: int
    status: Literal["gone", "back", "unchecked"]
    passage_changed: bool
    finding: MergedFinding


class SectionResult(Record, frozen=True, kw_only=True):
    """One reviewer's result on one file or chapter."""

    path: str
    section: str
    reviewer: str
    outcome: Literal["praised", "flagged", "no_verdict"]
    score: float | None = None
    flags: int = 0  # the number of its findings that are reported
    untested: str | None = None  # how this text differs from the bench's, if the bench results do not apply to it


class CoverageGap(Record, frozen=True):
    """A file or section that needed a review and did not get one."""

    path: str
    section: str
    reviewer: str | None
    status: Literal["blocked", "incomplete", "round_cap"]
    reason: str


class SkippedFile(Record, frozen=True):
    """A file, or a part of one, that needs no review."""

    path: str
    reason: str


class PatchSegment(Record, frozen=True):
    """The changed lines of one file that belong to one part of a long patch."""

    part: int
    path: str
    line: int
    end_line: int


class ReviewReport(Record, frozen=True, kw_only=True):
    status: ReviewStatus
    change: str | None = None
    round: int | None = None
    base: str | None = None  # the base commit of the diff
    changed_lines: int | None = None
    agree: int
    reviewers: list[PanelReviewer]
    findings: list[MergedFinding] = []
    earlier: list[EarlierFinding] = []
    cuts: list[CandidateCut] = []  # the best supported first
    set_aside: dict[SetAsideReason, int] = {}
    aside: list[MergedFinding] = []  # only with `show_all`
    readings: list[SectionResult] = []
    not_reviewed: list[CoverageGap] = []
    skipped: list[SkippedFile] = []
    parts: list[PatchSegment] = []
    notes: list[str] = []

    @property
    def open_findings(self) -> list[MergedFinding]:
        """The new findings, and the earlier ones that recurred."""
        return [*self.findings, *(earlier.finding for earlier in self.earlier if earlier.status == "back")]
