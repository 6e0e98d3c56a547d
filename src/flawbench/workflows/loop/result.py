"""The schema of `loop --format json`, and the rules that derive each arm's verdict."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec.structs import replace

from flawbench.core.records import Cause, Finding, Record
from flawbench.workflows.loop.arms import ArmName
from flawbench.workflows.loop.flaw_status import FlawStatus

FindingOrigin = Literal["new", "repeated", "fix_induced"]
LoopVerdict = Literal["converged", "diverged", "undecided", "incomplete"]


class ReportedFinding(Record, frozen=True, kw_only=True):
    """A finding that was passed to the fixer."""

    finding: Finding
    origin: FindingOrigin
    cites_contract: bool | None  # None if there is no contract

    @property
    def is_critical(self) -> bool:
        """A finding with no severity is critical. Otherwise a reviewer that rates nothing would always converge."""
        return self.finding.severity in ("critical", None)


class TextRound(Record, frozen=True, kw_only=True):
    """One round of one text: its review, and its state after the fix."""

    findings: list[ReportedFinding] = []
    out_of_scope: int = 0
    invented_quotes: int = 0
    caught: list[str] = []  # ids of planted flaws
    flaws: dict[str, FlawStatus]
    characters: int
    calls: int = 0
    cost: float | None = 0.0


class StepFailure(Record, frozen=True):
    round: int
    step: Literal["review", "fix"]
    cause: Cause
    detail: str


class TextHistory(Record, frozen=True, kw_only=True):
    """One text in one arm. `rounds` ends early at a review with no findings, or at a failure."""

    name: str
    characters: int  # before the first fix
    planted: int
    rounds: list[TextRound]
    failure: StepFailure | None
    text: str  # after the last fix


class RoundSummary(Record, frozen=True, kw_only=True):
    """One round's totals over all texts. A field is None if it needs a missing answer key, contract or price."""

    round: int
    findings: int
    criticals: int
    new: int
    repeated: int
    fix_induced: int
    out_of_scope: int
    invented_quotes: int
    criticals_cited: int | None
    criticals_invented: int | None
    planted_caught: int | None
    planted_left: int | None
    planted_rewritten: int | None
    planted_restored: int | None
    characters: int
    growth: float  # as a fraction of the initial length
    calls: int
    cost: float | None


class ArmResult(Record, frozen=True, kw_only=True):
    arm: ArmName
    verdict: LoopVerdict = "incomplete"
    # The last productive round. 0 if there is none; None if the final round was productive or the arm is incomplete.
    stopped_paying_after: int | None = None
    counted: int  # the number of texts in `rounds`: all of them, unless a review or fix failed
    planted: int  # the initial number of flaws in those texts
    rounds: list[RoundSummary]
    texts: list[TextHistory]


class LoopResult(Record, frozen=True, kw_only=True):
    model: str
    lens: str
    fixer: str
    rounds: int
    texts: int
    planted: int
    contract: str | None
    complete: bool
    calls: int  # a reply that several arms share counts once here, and once in each arm
    cost: float | None
    unrated: bool  # some findings had no severity
    arms: list[ArmResult]


def sum_costs(costs: Iterable[float | None]) -> float | None:
    """Return the sum of `costs`, or None if any is unknown."""
    values = list(costs)
    return None if None in values else round(sum(cost or 0.0 for cost in values), 8)


def summarize_arm(
    arm: ArmName, histories: list[TextHistory], max_rounds: int, has_planted_flaws: bool, has_contract: bool
) -> ArmResult:
    """Total `histories` per round. Every round covers the same texts, since a shrinking set would resemble progress."""
    included = [
        history for history in histories if not history.failure or history.failure.cause in ("missing", "budget")
    ] or histories
    completed_counts = [history.failure.round - 1 for history in included if history.failure]
    round_count = min(completed_counts) if completed_counts else max(len(history.rounds) for history in included)
    rounds = [
        _summarize_round(arm, included, round_number, has_planted_flaws, has_contract)
        for round_number in range(1, round_count + 1)
    ]
    planted_count = sum(history.planted for history in included)
    result = ArmResult(arm=arm, counted=len(included), planted=planted_count, rounds=rounds, texts=histories)
    if any(history.failure for history in histories):
        return result
    if has_planted_flaws:
        last_productive = _find_last_round_reducing_flaws(rounds, planted_count)
    else:
        last_productive = _find_last_round_with_new_findings(histories)
    is_still_productive = last_productive == max_rounds and rounds[-1].planted_left != 0
    return replace(
        result, verdict=determine_verdict(rounds), stopped_paying_after=None if is_still_productive else last_productive
    )


def _get_text_round(history: TextHistory, round_number: int) -> TextRound:
    """After a clean review, a text keeps its state and has no further findings or cost."""
    if round_number <= len(history.rounds):
        return history.rounds[round_number - 1]
    return TextRound(flaws=history.rounds[-1].flaws, characters=history.rounds[-1].characters)


def _summarize_round(
    arm: ArmName, histories: Sequence[TextHistory], round_number: int, has_planted_flaws: bool, has_contract: bool
) -> RoundSummary:
    text_rounds = [_get_text_round(history, round_number) for history in histories]
    findings = [reported for text_round in text_rounds for reported in text_round.findings]
    criticals = [reported for reported in findings if reported.is_critical]
    origin_counts = Counter(reported.origin for reported in findings)
    status_counts = Counter(status for text_round in text_rounds for status in text_round.flaws.values())
    cited_count = sum(bool(reported.cites_contract) for reported in criticals)
    caught_count = sum(len(text_round.caught) for text_round in text_rounds)
    character_count = sum(text_round.characters for text_round in text_rounds)
    return RoundSummary(
        round=round_number,
        findings=len(findings),
        criticals=len(criticals),
        new=origin_counts["new"],
        repeated=origin_counts["repeated"],
        fix_induced=origin_counts["fix_induced"],
        out_of_scope=sum(text_round.out_of_scope for text_round in text_rounds),
        invented_quotes=sum(text_round.invented_quotes for text_round in text_rounds),
        criticals_cited=cited_count if has_contract else None,
        criticals_invented=len(criticals) - cited_count if has_contract else None,
        # A catch must name the problem, and the terse arm has no explanations.
        planted_caught=caught_count if has_planted_flaws and arm != "terse" else None,
        planted_left=status_counts["there"] if has_planted_flaws else None,
        planted_rewritten=status_counts["rewritten"] if has_planted_flaws else None,
        planted_restored=status_counts["restored"] if has_planted_flaws else None,
        characters=character_count,
        growth=round(character_count / sum(history.characters for history in histories) - 1, 6),
        calls=sum(text_round.calls for text_round in text_rounds),
        cost=sum_costs(text_round.cost for text_round in text_rounds),
    )


def determine_verdict(rounds: Sequence[RoundSummary]) -> LoopVerdict:
    """Classify the trend of findings over `rounds`, by the rules in docs/loop.md."""
    first, last = rounds[0], rounds[-1]
    has_improved = last.findings < first.findings or (last.findings == first.findings and first.criticals > 0)
    if not last.findings or (not last.criticals and has_improved):
        return "converged"
    if len(rounds) == 1 or 0 < last.criticals < min(summary.criticals for summary in rounds[:-1]):
        return "undecided"
    return "diverged"


def _find_last_round_reducing_flaws(rounds: Sequence[RoundSummary], planted_count: int) -> int:
    remaining_counts = [planted_count, *(summary.planted_left or 0 for summary in rounds)]
    return remaining_counts.index(min(remaining_counts))


def _find_last_round_with_new_findings(histories: Sequence[TextHistory]) -> int:
    def is_productive(reported: ReportedFinding) -> bool:
        return (
            reported.origin == "new" and reported.finding.severity != "minor" and reported.cites_contract is not False
        )

    round_numbers = (
        round_number
        for history in histories
        for round_number, text_round in enumerate(history.rounds, 1)
        if any(map(is_productive, text_round.findings))
    )
    return max(round_numbers, default=0)
