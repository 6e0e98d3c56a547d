"""The interactive page of `report --format html`."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import asdict, replace

from flawbench.analysis.caveats import LABEL_ADVICE, VERIFY_ADVICE
from flawbench.analysis.gate import DECISIONS, GateResult
from flawbench.analysis.scorecard import ReviewerMetrics, Scorecard
from flawbench.core.formatting import format_count
from flawbench.core.records import SEVERITIES, Record
from flawbench.reporting.blocks import Block
from flawbench.reporting.gate import build_gate_blocks, format_decision, iter_gate_caveats
from flawbench.reporting.html.grid import build_class_rows, build_flaw_rows
from flawbench.reporting.html.page import render_template
from flawbench.reporting.html.payload import encode_payload
from flawbench.reporting.html.plots import build_scatter_plot
from flawbench.reporting.scorecard import (
    build_detail_tables,
    build_finding_table,
    build_rate_blocks,
    build_shared_item_blocks,
    get_rank,
    group_notes,
    summarize_metrics,
)
from flawbench.workflows.detailed_report import DetailedReport


class _VerdictView(Record, frozen=True):
    """What the template displays for one reviewer."""

    metrics: ReviewerMetrics
    gate: GateResult
    is_decoy: bool

    @property
    def permission(self) -> str:
        return format_decision(self.gate).partition(": ")[0]

    @property
    def summary(self) -> str:
        return "It" + summarize_metrics(self.metrics).removeprefix(self.metrics.name)

    @property
    def causes(self) -> list[str]:
        """Why the decision is not better. The gate's rates differ from the scorecard's, so they are not quoted."""
        if self.gate.scorecard is None:
            return self.gate.reasons
        cause = format_decision(self.gate).partition(": ")[2]
        return [f"{cause[0].upper()}{cause[1:]}."] if cause else []

    @property
    def caveats(self) -> list[str]:
        caveats = dict.fromkeys([*iter_gate_caveats(self.gate), *group_notes([self.metrics])])
        redundant = (LABEL_ADVICE, VERIFY_ADVICE) if self.gate.next_command else ()
        return [caveat for caveat in caveats if caveat not in redundant]

    @property
    def gate_blocks(self) -> list[Block]:
        """The output of `gate`, without what `caveats` already displays."""
        return list(build_gate_blocks(replace(self.gate, notes=[], lens_versions_tried=0)))

    @property
    def status_counts(self) -> dict[str, int]:
        """The number of findings with each status, on controls and on flawed items."""
        unkeyed_counts = asdict(self.metrics.unkeyed_findings)
        return {name: count + unkeyed_counts[name] for name, count in asdict(self.metrics.control_findings).items()}


def render_report_page(report: DetailedReport, sections: Iterable[Sequence[Block]]) -> str:
    """Return the page for `report`, best reviewer first and decoys last, with the non-empty `sections`."""
    reviewers = sorted(
        report.reviewers,
        key=lambda reviewer: (reviewer.is_decoy, -DECISIONS.index(reviewer.gate.decision), get_rank(reviewer.metrics)),
    )
    verdicts = [_VerdictView(reviewer.metrics, reviewer.gate, reviewer.is_decoy) for reviewer in reviewers]
    candidates = [verdict for verdict in verdicts if not verdict.is_decoy]
    scorecard = Scorecard([reviewer.metrics for reviewer in reviewers])
    flaw_rows = build_flaw_rows(report.items, reviewers)
    labelled_metrics = [
        replace(verdict.metrics, model=f"{verdict.metrics.model} (decoy)") if verdict.is_decoy else verdict.metrics
        for verdict in verdicts
    ]
    finding_tables = list(build_finding_table(labelled_metrics))
    return render_template(
        "report.html",
        ["page.css", "report.css", "details.css"],
        ["dom.js", "passage.js", "dialog.js", "rulings.js", "cell.js", "flags.js", "grid.js"],
        title={0: "Decoy results", 1: "Can you trust this reviewer?"}.get(
            len(candidates), "Can you trust these reviewers?"
        ),
        bench_name=report.bench_name,
        review_count=sum(metrics.no_verdict.n for metrics in scorecard.reviewers),
        control_count=len({item.id for item in report.items if item.control}),
        permissions=_group_by_permission(candidates),
        shared_caveats=_find_shared_caveats(candidates),
        min_severity=None if report.min_severity == SEVERITIES[0] else report.min_severity,
        verdicts=verdicts,
        plot=build_scatter_plot([verdict.metrics for verdict in candidates or verdicts]),
        gate_settings=report.gate_settings,
        rate_blocks=[
            *build_rate_blocks(labelled_metrics),
            *(["The next table counts single findings, not reviews.", *finding_tables] if finding_tables else []),
            *build_shared_item_blocks(Scorecard(labelled_metrics)),
        ],
        sections=list(filter(None, sections)),
        flaw_rows=flaw_rows,
        class_rows=build_class_rows(flaw_rows),
        detail_tables=list(map(build_detail_tables, scorecard.reviewers)),
        payload=encode_payload(report, reviewers, flaw_rows),
    )


def _find_shared_caveats(verdicts: Sequence[_VerdictView]) -> list[str]:
    """Return the caveats of all of `verdicts` if there are over two, so that the page displays them once."""
    if len(verdicts) <= 2:
        return []
    return [caveat for caveat in verdicts[0].caveats if all(caveat in verdict.caveats for verdict in verdicts)]


def _group_by_permission(verdicts: Sequence[_VerdictView]) -> list[tuple[str, str]]:
    """Return pairs of reviewer names, or their count if over two, and the permission that they share."""
    names_by_permission = defaultdict(list)
    for verdict in verdicts:
        names_by_permission[verdict.permission].append(verdict.metrics.name)
    return [
        (" and ".join(names) if len(names) < 3 else format_count(len(names), "reviewer"), permission)
        for permission, names in names_by_permission.items()
    ]
