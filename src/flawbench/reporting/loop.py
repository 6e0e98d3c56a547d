"""The rounds, curves and verdicts of a review loop as blocks."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import batched

from flawbench.analysis.grading import format_reviewer_name
from flawbench.core.formatting import format_count, format_dollars, format_names
from flawbench.reporting.blocks import Block, Bullets, Heading, Plot, Table
from flawbench.workflows.loop.arms import ArmName
from flawbench.workflows.loop.result import ArmResult, LoopResult, RoundSummary

_ARM_TITLES: dict[ArmName, str] = {
    "full": "a fresh full pass each round",
    "changes": "changes only",
    "terse": "changes only, with no explanations",
}
_ROUNDS_PER_TABLE = 6


def build_loop_blocks(result: LoopResult) -> list[Block]:
    return [
        _format_introduction(result),
        *_build_plots(result),
        *_build_round_tables(result),
        *_build_note_blocks(result),
        Heading("Verdict"),
        _build_verdict_list(result),
    ]


def build_loop_summary_blocks(result: LoopResult) -> list[Block]:
    """Return the loop's section of `report`."""
    return [
        Heading("The latest review loop"),
        _format_introduction(result),
        _build_verdict_list(result),
        *_build_plots(result),
    ]


def _format_introduction(result: LoopResult) -> str:
    flaws = f" with {format_count(result.planted, 'planted flaw')}" if result.planted else ""
    return (
        f"{format_reviewer_name(result.model, result.lens)} reviews and {result.fixer} fixes "
        f"{format_count(result.texts, 'text')}"
        f"{flaws}, for up to {format_count(result.rounds, 'round')}. {format_count(result.calls, 'call')} in all, cost "
        f"{format_dollars(result.cost)}; a reply that arms share shows in the cost of each."
    )


def _format_arm_name(arm: ArmResult, result: LoopResult) -> str:
    return arm.arm if arm.counted == result.texts else f"{arm.arm} ({arm.counted} of {result.texts} texts)"


def _build_plots(result: LoopResult) -> Iterator[Plot]:
    round_count = max(len(arm.rounds) for arm in result.arms)

    def build_plot(
        title: str,
        get_value: Callable[[RoundSummary], float | None],
        get_initial_value: Callable[[ArmResult], int] | None = None,
    ) -> Plot:
        series = {}
        for arm in result.arms:
            # An arm that ended clean repeats its last value; one that failed leaves a gap.
            padding = [] if arm.verdict == "incomplete" else arm.rounds[-1:] * (round_count - len(arm.rounds))
            initial_values = [get_initial_value(arm)] if get_initial_value else []
            series[_format_arm_name(arm, result)] = [*initial_values, *map(get_value, arm.rounds + padding)]
        return Plot(title, series, first_round=0 if get_initial_value else 1)

    if round_count:
        yield build_plot("Critical findings in each round", lambda totals: totals.criticals)
        yield build_plot("All findings in each round", lambda totals: totals.findings)
        if result.planted:
            yield build_plot("Planted flaws still there", lambda totals: totals.planted_left, lambda arm: arm.planted)
        yield build_plot("Growth of the text, in percent", lambda totals: round(100 * totals.growth, 1), lambda arm: 0)


def _build_round_tables(result: LoopResult) -> Iterator[Block]:
    """Yield tables with one column per round, because there are more measures than rounds."""
    for arm in (arm for arm in result.arms if arm.rounds):
        yield Heading(f"{_format_arm_name(arm, result)}: {_ARM_TITLES[arm.arm]}")
        for rounds in batched(arm.rounds, _ROUNDS_PER_TABLE, strict=False):
            columns = [_build_column(totals, arm) for totals in rounds]
            header, *rows = ([name, *(column[name] for column in columns)] for name in columns[0])
            yield Table(header, rows)


def _build_column(totals: RoundSummary, arm: ArmResult) -> dict[str, str]:
    has_invented_quotes = any(other.invented_quotes for other in arm.rounds)
    values = {
        "Round": totals.round,
        "Criticals": totals.criticals,
        "Criticals citing the contract": totals.criticals_cited,
        "Criticals invented": totals.criticals_invented,
        "All findings": totals.findings,
        "New": totals.new,
        "Repeated": totals.repeated,
        "Fix-induced": totals.fix_induced,
        "Left out: beyond the changes": None if arm.arm == "full" else totals.out_of_scope,
        "Left out: quote not in text": totals.invented_quotes if has_invented_quotes else None,
        "Planted flaws caught": totals.planted_caught,
        "Planted flaws still there": totals.planted_left,
        "Planted flaws restored": totals.planted_restored,
        "Planted flaws rewritten": totals.planted_rewritten,
        "Growth of the text": f"{totals.growth:+.1%}",
        "Calls": totals.calls,
        "Cost": format_dollars(totals.cost),
    }
    return {name: str(value) for name, value in values.items() if value is not None}


def _build_note_blocks(result: LoopResult) -> Iterator[Block]:
    notes = []
    if any(totals.planted_rewritten for arm in result.arms for totals in arm.rounds):
        notes.append(
            "A rewritten flaw is neither as planted nor as in the source, so the key cannot tell whether it is "
            "fixed. --format json has the revised texts."
        )
    if result.unrated:
        notes.append("Some findings had no severity. They count as critical.")
    names_by_failure: dict[str, dict[str, None]] = defaultdict(dict)
    for history in (history for arm in result.arms for history in arm.texts):
        if failure := history.failure:
            detail = f" ({failure.detail})" if failure.detail else ""
            cause = "not requested" if failure.cause == "missing" else failure.cause + detail
            names_by_failure[f"No {failure.step} in round {failure.round}, {cause}"][history.name] = None
    notes += [f"{description}: {format_names(list(names))}." for description, names in names_by_failure.items()]
    if notes:
        yield from (Heading("Notes"), Bullets(notes))


def _build_verdict_list(result: LoopResult) -> Bullets:
    return Bullets([f"{arm.arm}: {arm.verdict}. {' '.join(_format_reasons(arm, result))}" for arm in result.arms])


def _format_reasons(arm: ArmResult, result: LoopResult) -> Iterator[str]:
    if arm.verdict == "incomplete":
        yield "A review or a fix failed or was not requested, so there is no verdict."
        return
    last_round = arm.rounds[-1]
    critical_counts = [totals.criticals for totals in arm.rounds]
    finding_counts = [totals.findings for totals in arm.rounds]
    all_findings = "" if finding_counts == critical_counts else f"; all findings: {', '.join(map(str, finding_counts))}"
    yield f"Criticals by round: {', '.join(map(str, critical_counts))}{all_findings}."
    if arm.verdict == "undecided":
        yield "More --rounds may decide it."
    if last_round.out_of_scope:
        yield f"Its last round left out {format_count(last_round.out_of_scope, 'finding')} beyond the changes."
    if result.planted:
        rewritten = f", and {last_round.planted_rewritten} rewritten" if last_round.planted_rewritten else ""
        yield f"Planted flaws still there: {last_round.planted_left} of {result.planted}{rewritten}."
    if arm.stopped_paying_after is None:
        yield f"Review was still productive in round {last_round.round}."
    elif arm.stopped_paying_after:
        yield f"Review stopped being productive after round {arm.stopped_paying_after}."
    else:
        yield "No round was productive."
