"""The scorecard as blocks and as CSV rows."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from operator import add

import msgspec
from msgspec.structs import astuple

from flawbench.analysis.finding_metrics import ConfirmedDefect
from flawbench.analysis.gate_checks import CONTROL_DESCRIPTIONS
from flawbench.analysis.rates import Rate
from flawbench.analysis.scorecard import GroupMetrics, ReviewerMetrics, Scorecard, VerdictSummary
from flawbench.core.formatting import format_count, format_dollars, format_percent
from flawbench.reporting.blocks import Block, Bullets, Heading, Table
from flawbench.reporting.rates import format_fraction, format_rate

_NET_CATCH_LEGEND = "Net catch: the mean catch rate per flaw, minus reports of that flaw on the unedited text."


def get_rank(metrics: ReviewerMetrics) -> tuple[float, float]:
    """Return the sort key that puts the best reviewer first."""
    return -(metrics.net_catch.rate or 0), metrics.false_flag.rate or 0


def build_headline_blocks(scorecard: Scorecard) -> Iterator[Block]:
    """Yield the main rates, the notes and one sentence per reviewer, best reviewer first."""
    ranked = sorted(scorecard.reviewers, key=get_rank)
    yield from build_rate_blocks(ranked)
    yield from build_finding_table(ranked)
    yield Bullets([format_shared_note(note, names, len(ranked)) for note, names in group_notes(ranked).items()])
    yield from map(summarize_metrics, ranked)


def build_rate_blocks(reviewers: Sequence[ReviewerMetrics]) -> Iterator[Block]:
    """Yield the table of the main rates, and a legend for its optional columns."""
    table = _build_rate_table(["Reviewer"], [([metrics.name], metrics) for metrics in reviewers])
    yield table
    if "Net catch" in table.header:
        yield _NET_CATCH_LEGEND


def _build_rate_table(
    key_headers: Sequence[str],
    entries: Sequence[tuple[Sequence[str], ReviewerMetrics | GroupMetrics]],
    *,
    show_unresolved: bool = False,
) -> Table:
    """Return a row for each of `entries`: its key cells, then its rates. Columns that would add nothing are omitted."""
    groups = [group for _, group in entries]
    columns = {"Caught (95% range)": [format_rate(group.catch) for group in groups]}
    if show_unresolved and any(group.unresolved.k for group in groups):
        columns["Unresolved"] = [format_fraction(group.unresolved) for group in groups]
    if any(group.phantom.k for group in groups):
        columns["Net catch"] = [format_percent(group.net_catch.rate) for group in groups]
    columns["False flags"] = [format_rate(group.established_false_flag) for group in groups]
    if any(group.unverified_flag.k for group in groups):
        columns["Unverified"] = [format_fraction(group.unverified_flag) for group in groups]
    rows = [[*keys, *cells] for (keys, _), *cells in zip(entries, *columns.values(), strict=True)]
    return Table([*key_headers, *columns], rows)


def group_notes(reviewers: Sequence[ReviewerMetrics]) -> dict[str, list[str]]:
    """Map each note to the names of the `reviewers` that have it."""
    names_by_note = defaultdict(list)
    for metrics in reviewers:
        for note in _format_notes(metrics):
            names_by_note[note].append(metrics.name)
    return names_by_note


def format_shared_note(note: str, names: Sequence[str], reviewer_count: int) -> str:
    return note if len(names) == reviewer_count else f"{', '.join(names)}: {note}"


def build_finding_table(reviewers: Sequence[ReviewerMetrics]) -> Iterator[Table]:
    """Yield the metrics on single findings, if any reviewer has a finding that is not a catch."""
    counts = [
        list(map(add, astuple(entry.control_findings), astuple(entry.unkeyed_findings), strict=True))
        for entry in reviewers
    ]
    if any(map(any, counts)):
        yield Table(
            ["Reviewer", "Precision", "False findings per review", "Confirmed findings", "Refuted", "Unverified"],
            [
                [
                    metrics.name,
                    _format_precision(metrics),
                    _format_mean(metrics.false_findings_per_item),
                    *map(str, row),
                ]
                for metrics, row in zip(reviewers, counts, strict=True)
            ],
        )


def _format_precision(metrics: ReviewerMetrics) -> str:
    """Return the precision or, while findings are unverified, the range of values that verification could give."""
    worst_case = metrics.worst_case_precision
    if not (open_count := worst_case.n - metrics.precision.n):
        return format_rate(metrics.precision)
    return f"{format_percent(worst_case.rate)} to {format_percent((worst_case.k + open_count) / worst_case.n)}"


def _format_mean(mean: float | None) -> str:
    return "n/a" if mean is None else f"{mean:.2f}"


def summarize_metrics(metrics: ReviewerMetrics) -> str:
    """Return one sentence that starts with the reviewer's name."""
    if metrics.no_verdict.k == metrics.no_verdict.n:
        return f"{metrics.name} gave no verdict at all ({_format_causes(metrics)}), so it has no rates."
    catches = f"caught the flaw {_format_frequency(metrics.catch)}" if metrics.catch.n else "was rated on no flaw"
    is_unchecked = metrics.unverified_flag.k or metrics.control_findings.confirmed
    flag_verb = "raised a false flag" if is_unchecked else "flagged clean text"
    flags = f"{flag_verb} {_format_frequency(metrics.established_false_flag)}"
    clauses = [f"{metrics.name} {catches} and {flags if metrics.false_flag.n else 'was rated on no clean text'}"]
    if metrics.unresolved.k:
        clauses.append(f"whether it caught the flaw is unresolved {_format_frequency(metrics.unresolved)}")
    if metrics.unverified_flag.k:
        clauses.append(f"it raised an unverified flag {_format_frequency(metrics.unverified_flag)}")
    if metrics.confirmed_defects:
        clauses.append(f"it found {format_count(len(metrics.confirmed_defects), 'real defect')} that no key lists")
    if metrics.phantom.k:
        clauses.append(f"it also reported the flaw in the clean twin {_format_frequency(metrics.phantom)}")
    if (metrics.established_false_flag.rate or 0) > 0.5:
        clauses.append("its flags are unreliable")
    if metrics.no_verdict.k:
        clauses.append(format_no_verdict_count(metrics))
    return "; ".join(clauses) + "."


def format_no_verdict_count(metrics: ReviewerMetrics) -> str:
    review_count = format_count(metrics.no_verdict.n, "review")
    return f"{metrics.no_verdict.k:,} of {review_count} had no verdict ({_format_causes(metrics)})"


def _format_frequency(rate: Rate) -> str:
    return f"{format_count(rate.k, 'time')} in {rate.n:,}"


def _format_causes(metrics: ReviewerMetrics) -> str:
    causes = metrics.no_verdict_causes
    return ", ".join(cause.replace("_", " ") + f": {count}" * (len(causes) > 1) for cause, count in causes.items())


def _format_notes(metrics: ReviewerMetrics) -> Iterator[str]:
    yield from metrics.notes
    attempts = metrics.attempts
    if attempts.failed > sum(count for cause, count in metrics.no_verdict_causes.items() if cause != "missing"):
        bad_replies = format_count(attempts.bad_replies, "unusable reply", "unusable replies")
        yield f"{attempts.failed} of {attempts.total} attempts failed, including {bad_replies} from the model."
    yield from iter_judge_opinion(metrics)


def iter_judge_opinion(metrics: ReviewerMetrics) -> Iterator[str]:
    """Yield the result of `report --judge`, if that was given."""
    if not (judge := metrics.judge):
        return
    if not judge.agreement.n:
        yield f"No ruling is borderline, so `{judge.model}` was not asked."
        return
    yield (
        f"`{judge.model}` agreed with {judge.agreement.k} of {format_count(judge.agreement.n, 'borderline ruling')}"
        + (f" and gave no verdict on {judge.no_verdict} more" if judge.no_verdict else "")
        + f". By its rulings, which are not saved, the catch rate would be {format_rate(judge.catch)}."
    )


def build_shared_item_blocks(scorecard: Scorecard) -> Iterator[Block]:
    """Yield the rates on the items common to all reviewers, if their items differ."""
    if entries := [([metrics.name], metrics.shared) for metrics in scorecard.reviewers if metrics.shared]:
        yield Heading("On the items that all of them share")
        yield _build_rate_table(["Reviewer"], entries, show_unresolved=True)


def build_group_blocks(scorecard: Scorecard) -> Iterator[Block]:
    """Yield the main rates by each grouping that divides the flaws."""
    for title, column, groups_by_reviewer in (
        ("By origin of the flaw", "Origin", [metrics.by_origin for metrics in scorecard.reviewers]),
        ("By language", "Language", [metrics.by_language for metrics in scorecard.reviewers]),
        ("By distance to the evidence", "Distance", [metrics.by_distance for metrics in scorecard.reviewers]),
        ("By length", "Length", [metrics.by_length for metrics in scorecard.reviewers]),
        ("By whether your CI catches the flaw", "CI", [metrics.by_ci for metrics in scorecard.reviewers]),
    ):
        entries = [
            ([metrics.name, name], group)
            for metrics, groups in zip(scorecard.reviewers, groups_by_reviewer, strict=True)
            for name, group in groups.items()
        ]
        if len({name for (_, name), _ in entries}) > (0 if column == "CI" else 1):
            yield Heading(title)
            yield _build_rate_table(["Reviewer", column], entries, show_unresolved=True)


def build_defect_blocks(scorecard: Scorecard) -> Iterator[Block]:
    """Yield the confirmed findings on unedited text, each once, with its evidence."""
    entries: dict[tuple[str, int | None, str], tuple[ConfirmedDefect, list[str]]] = {}
    for metrics in scorecard.reviewers:
        for defect in metrics.confirmed_defects:
            # Equivalent findings share one ruling, and so its evidence.
            claim = defect.evidence if defect.authority == "judge" and defect.evidence else defect.id
            entries.setdefault((defect.source, defect.line, claim), (defect, []))[1].append(metrics.name)
    if entries:
        yield Heading("Real defects found in your work")
        ordered = sorted(entries.values(), key=lambda entry: (entry[0].source, entry[0].line or 0))
        yield Bullets([_format_defect(defect, names) for defect, names in ordered])


def _format_defect(defect: ConfirmedDefect, reviewer_names: Sequence[str]) -> str:
    location = f"{defect.source}, line {defect.line}" if defect.line else defect.source
    authority = {"label": "your label", "judge": "the judge"}.get(defect.authority or "", defect.authority)
    summary = defect.evidence.partition("\n")[0]  # an executed test follows in the JSON
    return (
        f"[{defect.id}] {location} ({', '.join(reviewer_names)}): {defect.finding.explanation} "
        f"Confirmed by {authority}{f': {summary}' if summary else '.'}"
    )


def build_detail_blocks(scorecard: Scorecard) -> Iterator[Block]:
    for metrics in scorecard.reviewers:
        yield Heading(f"{metrics.name} (version {metrics.version})")
        yield from build_detail_tables(metrics)


def build_detail_tables(metrics: ReviewerMetrics) -> list[Table]:
    """Return the table of all measures and the table of rates by class."""
    class_rows = [
        [row.kind, format_rate(row.catch), format_rate(row.phantom), format_percent(row.net_catch.rate)]
        for row in metrics.classes
    ]
    return [
        Table(["Measure", "Result"], _build_measure_rows(metrics)),
        Table(["Class", "Caught", "Also reported on the unedited text", "Net catch"], class_rows),
    ]


def _build_measure_rows(metrics: ReviewerMetrics) -> list[tuple[str, str]]:
    density, tokens = metrics.findings_per_1000_clean_words, metrics.tokens
    flag_name = "False or unverified flags" if metrics.unverified_flag.k else "False flags"
    return [
        ("Caught", format_rate(metrics.catch)),
        *([("Unresolved", format_rate(metrics.unresolved))] if metrics.unresolved.k else []),
        ("Also reported on the unedited text", format_rate(metrics.phantom)),
        ("Net catch", format_rate(metrics.net_catch)),
        *(
            (f"{flag_name} on {CONTROL_DESCRIPTIONS[kind]}", format_rate(rate))
            for kind, rate in metrics.false_flag_by_control.items()
        ),
        ("Precision", _format_precision(metrics)),
        ("False findings per review", _format_mean(metrics.false_findings_per_item)),
        ("Findings per 1,000 clean words", "n/a" if density is None else f"{density:.2f}"),
        ("Invented quotes", format_rate(metrics.invented_quotes)),
        ("No verdict", format_rate(metrics.no_verdict)),
        ("Failed attempts", f"{metrics.attempts.failed}/{metrics.attempts.total}"),
        ("Repeats agree", format_rate(metrics.repeat_agreement)),
        ("Flawed items passed as clean", _format_pass_rate(metrics.on_flawed)),
        ("Clean items passed as clean", _format_pass_rate(metrics.on_clean)),
        ("Tokens", f"{tokens.input:,} in ({tokens.cached:,} cached), {tokens.output:,} out" if tokens else "unknown"),
        ("Cost", format_dollars(metrics.cost)),
        *([("Answered by", ", ".join(metrics.answered_by))] if metrics.answered_by else []),
    ]


def _format_pass_rate(summary: VerdictSummary) -> str:
    mean_score = "" if summary.mean_score is None else f", mean score {summary.mean_score:.1f}"
    return format_rate(summary.called_fine) + mean_score


def build_scorecard_rows(scorecard: Scorecard) -> list[dict[str, object]]:
    """Return a row per reviewer, with an empty `class`, followed by a row for each of its classes."""
    rows = []
    for metrics in msgspec.to_builtins(scorecard)["reviewers"]:
        classes = metrics.pop("classes")
        for name in ("flaws", "judges", "confirmed_defects"):
            del metrics[name]
        key_columns = {"model": metrics["model"], "lens": metrics["lens"], "class": ""}
        rows += [key_columns | _flatten_columns(fields, "") for fields in (metrics, *classes)]
    return rows


def _flatten_columns(value: object, name: str) -> dict[str, object]:
    """Return the leaves of `value` by column name, which is the path of keys from `name` joined with `_`."""
    if not isinstance(value, dict):
        return {name: "; ".join(value) if isinstance(value, list | tuple) else value}
    columns: dict[str, object] = {}
    for key, child in value.items():
        columns |= _flatten_columns(child, f"{name}_{key}".lstrip("_"))
    return columns
