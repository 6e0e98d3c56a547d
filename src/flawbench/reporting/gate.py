"""A gate decision as blocks and as a JUnit suite."""

from collections import Counter
from collections.abc import Iterator

from flawbench.analysis.gate import DECISIONS, Decision, GateOutcome, GateResult
from flawbench.analysis.grading import format_reviewer_name
from flawbench.core.formatting import format_count, format_percent
from flawbench.inference.lenses import DEFAULT_LENS
from flawbench.reporting.blocks import Block, Bullets, Heading, Table
from flawbench.reporting.formats.junit import JUnitCase, JUnitSuite
from flawbench.reporting.rates import format_fraction, format_rate

DECISION_DESCRIPTIONS: dict[Decision, str] = {
    "post": "may comment",
    "post_low_confidence": "may comment with low confidence",
    "block": "may not comment",
}
# By check name. A check of one language or length is named after it.
_CHECK_FAILURES = {
    "a current run": "its run is outdated",
    "net catch": "too few catches",
    "real fixes": "too few real bugs caught",
    "false flags": "too many flags on clean text",
    "false findings": "too many false findings",
    "bad replies": "too many unusable replies",
    "controls": "the bench is too small",
    "evidence": "the bench is too small",
    "one model": "more than one model answered",
}


def format_decision(result: GateResult) -> str:
    """Return the decision and its causes as a predicate with no figures, such as `may not comment: too few catches`."""
    permission = DECISION_DESCRIPTIONS[result.decision]
    if result.provisional:
        return f"{permission} for now: its open findings could change that"
    failed_checks = [check for check in result.checks if check.allows == result.decision != "post"]
    causes = dict.fromkeys(
        _CHECK_FAILURES.get(check.name.removesuffix(", latest sample"), f"it fails on {check.name}")
        for check in failed_checks
    )
    if not causes:
        return permission
    has_missing_verdicts = result.scorecard is not None and result.scorecard.no_verdict.k > 0
    qualifier = " (missing verdicts count as failures)" if has_missing_verdicts else ""
    return f"{permission}: {', '.join(list(causes)[:2])}{qualifier}"


def build_gate_blocks(result: GateResult) -> Iterator[Block]:
    name = result.model if result.lens == DEFAULT_LENS else f"{result.model} with the {result.lens} lens"
    permission = DECISION_DESCRIPTIONS[result.decision]
    if result.provisional:
        yield Heading(f"For now, {name} {permission} (decision: {result.decision}, provisional).")
    else:
        yield Heading(f"{name} {permission} (decision: {result.decision}).")
    if result.best_case:
        yield from _build_open_blocks(result, result.best_case)
    elif result.scorecard:
        yield _build_rate_table(result)
    yield Bullets(result.reasons)
    if result.decision == "block":
        yield "A human should review the work instead."
    else:
        yield from _build_blocking_blocks(result)
        yield _build_strata_table(result)
    yield Bullets(result.notes)
    yield from _iter_lens_version_caveat(result)


def iter_gate_caveats(result: GateResult) -> Iterator[str]:
    """Yield the sentences of `build_gate_blocks` that qualify the decision."""
    if result.best_case:
        yield _describe_open_outcomes(result)
    yield from _iter_lens_version_caveat(result)
    yield from result.notes


def _iter_lens_version_caveat(result: GateResult) -> Iterator[str]:
    if result.lens_versions_tried > 1:
        yield (
            f"You have tried {format_count(result.lens_versions_tried, 'version')} of the lens on these same flaws. "
            "Each extra version biases the best score upward."
        )


def _build_rate_table(result: GateResult) -> Table:
    """Return the gate's rates. The net catch is omitted if it equals the catch rate."""
    cells = {"Caught (95% range)": format_rate(result.catch)}
    if format_percent(result.net_catch) != format_percent(result.catch.rate):
        cells["Net catch"] = format_percent(result.net_catch)
    metrics = result.scorecard
    has_unknown = metrics and (metrics.unverified_flag.k or metrics.no_verdict.k)
    flag_header = "Clean text flagged or undecided" if has_unknown else "False flags"
    cells[flag_header] = format_rate(result.overall_false_flag)
    return Table(list(cells), [list(cells.values())])


def _describe_open_outcomes(result: GateResult) -> str:
    counts = [
        result.unverified_findings and format_count(result.unverified_findings, "finding"),
        result.unresolved_catches and format_count(result.unresolved_catches, "possible catch", "possible catches"),
    ]
    return (
        f"Not yet confirmed or refuted: {' and '.join(count for count in counts if count)}. "
        f"They count against it until you run `{result.next_command}`."
    )


def _build_open_blocks(result: GateResult, best_case: GateOutcome) -> Iterator[Block]:
    yield _describe_open_outcomes(result)
    yield Table(
        ["If these are", "Decision", "May block merges", "Net catch", "Clean text flagged"],
        [
            [
                assumption,
                outcome.decision,
                "yes" if outcome.may_block else "no",
                format_percent(outcome.net_catch),
                format_fraction(outcome.overall_false_flag),
            ]
            for assumption, outcome in (("all wrong", result), ("all right", best_case))
        ],
    )


def _build_blocking_blocks(result: GateResult) -> Iterator[Block]:
    if not result.may_block:
        yield "Its findings may not block a merge:"
        yield Bullets(result.may_block_reasons)
        return
    condition = "" if result.decision == "post" else ", where it has full confidence or a second reviewer agrees"
    yield (
        f"Its findings may block a merge{condition}. It reported {format_fraction(result.blocking_catch)} known flaws "
        f"as major or worse, and made such a finding falsely in {format_fraction(result.false_block)} reviews."
    )


def _build_strata_table(result: GateResult) -> Table:
    stratum_counts = Counter(stratum.by for stratum in result.strata)
    return Table(
        ["On", "Caught", "Flagged", "Decision", "May block"],
        [
            [
                stratum.description,
                format_fraction(stratum.catch),
                format_fraction(stratum.false_flag),
                stratum.decision,
                "yes" if stratum.may_block else "no",
            ]
            for stratum in result.strata
            if stratum_counts[stratum.by] > 1
        ],
    )


def build_gate_suite(result: GateResult, required: Decision) -> JUnitSuite:
    """Return one case per check, which fails if the check does not allow the `required` decision."""
    required_rank = DECISIONS.index(required)
    suffix = f" The decision is provisional. Run: {result.next_command}" if result.provisional else ""
    cases = [
        JUnitCase(check.name, "failure", check.reason + suffix)
        if DECISIONS.index(check.allows) < required_rank
        else JUnitCase(check.name, None, check.reason)
        for check in result.checks
    ]
    return JUnitSuite(f"flawbench gate {format_reviewer_name(result.model, result.lens)}", cases)
