"""A checklist result as blocks and as a JUnit suite."""

from collections import Counter
from collections.abc import Iterator, Sequence

from flawbench.analysis.grading import format_reviewer_name
from flawbench.core.formatting import format_count
from flawbench.reporting.blocks import Block, Bullets, Heading, Table
from flawbench.reporting.formats.junit import JUnitCase, JUnitSuite
from flawbench.workflows.checklist.results import (
    BaselineDiff,
    ChecklistResult,
    FireCount,
    LeaveOneOutResult,
    NoItemResult,
    RemovedRule,
    RuleResult,
    RuleStatus,
)

_CAVEAT = "A pair shows that a rule can fire, not its catch rate on real work."


def build_checklist_blocks(result: ChecklistResult) -> Iterator[Block]:
    yield Heading(_format_headline(result))
    has_baseline = result.baseline is not None
    yield Table(
        ["Rule", "Status", *["Baseline"] * has_baseline, "Red fired", "Green fired", "Pairs"],
        [
            [
                rule.id,
                _format_status(rule),
                *[rule.was or "new"] * has_baseline,
                _format_fire_count(rule.red),
                _format_fire_count(rule.green),
                str(len(rule.pairs)),
            ]
            for rule in result.rules
        ],
    )
    if result.baseline:
        yield from _build_baseline_blocks(result.baseline, result.rules)
    yield Bullets([f"{rule.id} is {_format_advice(rule)}" for rule in result.rules if rule.status != "works"])
    if result.orphans:
        yield "These pairs name a rule that the checklist lacks. Restore the rule, or change or remove the pair:"
        yield Bullets([f"{orphan.source}:{orphan.id}, rule {orphan.rule}" for orphan in result.orphans])
    if result.leave_one_out:
        yield from _build_leave_one_out_blocks(result.leave_one_out, result.rules)
    if result.no_item:
        yield from _build_no_item_blocks(result.no_item)
    if result.no_verdict:
        causes = ", ".join(f"{count} {cause}" for cause, count in result.no_verdict.items())
        yield f"Attempts with no verdict, which count for neither side: {causes}."
    yield from result.notes
    if result.saved_baseline:
        yield f"Saved these statuses as the baseline. Commit {result.saved_baseline}."
    yield f"From {format_count(result.reviews, 'review')}. {_CAVEAT}"


def _format_headline(result: ChecklistResult) -> str:
    removed_rules = result.baseline.removed if result.baseline else []
    failing_ids = [rule.id for rule in result.rules if rule.fails] + [rule.id for rule in removed_rules if rule.fails]
    descriptions = {"failed": f"failed on {', '.join(failing_ids)}", "untested": "nothing was tested"}
    outcome = descriptions.get(result.outcome, result.outcome)
    status_counts = Counter(rule.status for rule in result.rules)
    working = f"{status_counts.pop('works', 0)} of {format_count(len(result.rules), 'rule')} work"
    other_statuses = "".join(f", {count} {status}" for status, count in status_counts.items())
    return f"Checklist {format_reviewer_name(result.model, result.lens)}: {outcome}. {working}{other_statuses}."


def _format_status(rule: RuleResult) -> str:
    return f"{rule.status} (quarantined)" if rule.quarantined else rule.status


def _format_fire_count(fire_count: FireCount) -> str:
    return f"{fire_count.k}/{fire_count.n}" if fire_count.n else "n/a"


def _format_advice(rule: RuleResult) -> str:
    failing_pairs = [pair for pair in rule.pairs if pair.status != "works"]
    details = "; ".join(
        f"{pair.source}:{pair.id} is {pair.status}, "
        f"red {_format_fire_count(pair.red)}, green {_format_fire_count(pair.green)}"
        for pair in failing_pairs
    )
    twin_finding = next((pair.said_of_green for pair in failing_pairs if pair.said_of_green), None)
    example = f'On the twin it said: "{twin_finding.explanation:.200}"' if twin_finding else ""
    return " ".join(filter(None, [f"{_format_status(rule)}.", rule.next_step, details and f"({details}.)", example]))


def _build_baseline_blocks(baseline_diff: BaselineDiff, rules: Sequence[RuleResult]) -> Iterator[Block]:
    inputs = {
        "the checklist": baseline_diff.checklist_changed,
        "the model": baseline_diff.model_changed,
        "the corpus": baseline_diff.corpus_changed,
    }
    groups = {
        "Changed": [name for name, has_changed in inputs.items() if has_changed],
        "The same": [name for name, has_changed in inputs.items() if not has_changed],
    }
    sentences = (f"{label}: {', '.join(names)}." for label, names in groups.items() if names)
    yield f"Since {baseline_diff.path} was saved. {' '.join(sentences)}"
    transitions = [
        f"{rule.id} went from {rule.was} to {rule.status}." if rule.was else f"{rule.id} is new."
        for rule in rules
        if rule.was != rule.status
    ]
    yield Bullets([*transitions, *(f"{rule.id} {_format_removal(rule)}" for rule in baseline_diff.removed)])


def _format_removal(rule: RemovedRule) -> str:
    return f"went from {rule.was} to removed.{' If that is intended, run with --save-baseline.' * rule.fails}"


def _build_leave_one_out_blocks(probes: Sequence[LeaveOneOutResult], rules: Sequence[RuleResult]) -> Iterator[Block]:
    yield Heading("Leaving out one rule at a time")
    statuses = {rule.id: rule.status for rule in rules}
    yield Bullets([f"{probe.rule} {'; '.join(_format_effects(probe, statuses[probe.rule]))}." for probe in probes])


def _format_effects(probe: LeaveOneOutResult, status: RuleStatus) -> Iterator[str]:
    if probe.disturbs:
        yield f"disturbs {', '.join(probe.disturbs)}, working only without it"
    if probe.supports:
        yield f"supports {', '.join(probe.supports)}, working only with it"
    if probe.still_caught and probe.complete and not probe.supports:
        yield "adds nothing here: its flaws are caught without it"
    elif probe.still_caught is False and status in ("blind", "inverted"):
        yield "has a flaw that goes uncaught with or without it"
    elif probe.still_caught is not None:
        yield f"has {'no' if probe.still_caught else 'a'} flaw that goes uncaught without it"
    if status == "untested":
        yield "has no pair to show what it adds"
    if not probe.complete:
        yield "has too few verdicts to say more"


def _build_no_item_blocks(probe: NoItemResult) -> Iterator[Block]:
    yield Heading("Reviewing an empty file")
    lines = [
        f"{rule_id} fired {_format_fire_count(fire_count)} on its wording alone. Rewrite it."
        for rule_id, fire_count in probe.fired.items()
        if fire_count.k
    ]
    review_count = max(fire_count.n for fire_count in probe.fired.values())
    yield Bullets(lines) if lines else f"No rule fired in {format_count(review_count, 'review')}."
    if not probe.complete:
        yield "Some of these reviews have no verdict. Run the same command again."


def build_checklist_suite(result: ChecklistResult) -> JUnitSuite:
    """Return one case per rule, removed rule and orphaned pair."""
    return JUnitSuite(
        f"flawbench checklist {format_reviewer_name(result.model, result.lens)}", list(_build_cases(result))
    )


def _build_cases(result: ChecklistResult) -> Iterator[JUnitCase]:
    is_accepted = result.saved_baseline is not None
    for rule in result.rules:
        if rule.status == "works":
            counts = f"Red fired {_format_fire_count(rule.red)}, green {_format_fire_count(rule.green)}"
            yield JUnitCase(rule.id, None, f"works. {counts}.")
        elif rule.status == "incomplete" and not rule.quarantined:
            yield JUnitCase(rule.id, "error", _format_advice(rule))
        else:
            yield JUnitCase(rule.id, "failure" if rule.fails and not is_accepted else "skipped", _format_advice(rule))
    for removed in result.baseline.removed if result.baseline else ():
        is_failure = removed.fails and not is_accepted
        yield JUnitCase(f"{removed.id} (removed)", "failure" if is_failure else "skipped", _format_removal(removed))
    for orphan in result.orphans:
        yield JUnitCase(f"{orphan.source}:{orphan.id}", "skipped", f"The checklist has no rule {orphan.rule}.")
