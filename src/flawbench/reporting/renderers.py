"""The renderers of each result, by format. The keys are the choices of `--format`; the first is the default."""

from collections.abc import Callable, Iterable, Mapping

from flawbench.analysis.compare import Comparison
from flawbench.analysis.gate import Decision, GateResult
from flawbench.reporting.blocks import Block
from flawbench.reporting.checklist import build_checklist_blocks, build_checklist_suite
from flawbench.reporting.comparison import build_comparison_blocks
from flawbench.reporting.formats.csv import render_csv
from flawbench.reporting.formats.json import render_json
from flawbench.reporting.formats.junit import render_junit
from flawbench.reporting.formats.markdown import render_markdown
from flawbench.reporting.formats.rdjson import render_rdjson
from flawbench.reporting.formats.sarif import render_sarif
from flawbench.reporting.formats.terminal import render_terminal
from flawbench.reporting.gate import build_gate_blocks, build_gate_suite
from flawbench.reporting.html import render_blocks_page
from flawbench.reporting.loop import build_loop_blocks
from flawbench.reporting.overview import (
    DetailLevel,
    build_overview_blocks,
    build_overview_data,
    build_overview_rows,
    render_overview_page,
)
from flawbench.reporting.review import build_review_blocks
from flawbench.reporting.scorecard import build_scorecard_rows
from flawbench.reporting.summary import build_summary_blocks
from flawbench.workflows.checklist.results import ChecklistResult
from flawbench.workflows.loop.result import LoopResult
from flawbench.workflows.overview import Overview
from flawbench.workflows.review.result import ReviewReport

type Renderers[**P] = Mapping[str, Callable[P, str]]


def _create_text_renderers[**P](build_blocks: Callable[P, Iterable[Block]]) -> Renderers[P]:
    """Return the renderers of the text formats for the blocks that `build_blocks` returns."""
    return {
        "table": lambda *args, **kwargs: render_terminal(build_blocks(*args, **kwargs)),
        "markdown": lambda *args, **kwargs: render_markdown(build_blocks(*args, **kwargs)),
    }


# The second argument is the subcommand that prints the result.
SCORECARD_RENDERERS: Renderers[[Overview, str]] = {
    **_create_text_renderers(build_summary_blocks),
    "json": lambda overview, command: render_json(overview.scorecard),
    "csv": lambda overview, command: render_csv(build_scorecard_rows(overview.scorecard)),
}
OVERVIEW_RENDERERS: Renderers[[Overview, DetailLevel]] = {
    **_create_text_renderers(build_overview_blocks),
    "json": lambda overview, detail_level: render_json(build_overview_data(overview)),
    "csv": lambda overview, detail_level: render_csv(build_overview_rows(overview)),
    "html": render_overview_page,
}
GATE_RENDERERS: Renderers[[GateResult, Decision]] = {
    "table": lambda result, required: render_terminal(build_gate_blocks(result)),
    "markdown": lambda result, required: render_markdown(build_gate_blocks(result)),
    "json": lambda result, required: render_json(result),
    "junit": lambda result, required: render_junit(build_gate_suite(result, required)),
}
COMPARISON_RENDERERS: Renderers[[Comparison]] = {
    **_create_text_renderers(build_comparison_blocks),
    "json": render_json,
}
CHECKLIST_RENDERERS: Renderers[[ChecklistResult]] = {
    **_create_text_renderers(build_checklist_blocks),
    "json": render_json,
    "junit": lambda result: render_junit(build_checklist_suite(result)),
}
REVIEW_RENDERERS: Renderers[[ReviewReport]] = {
    **_create_text_renderers(build_review_blocks),
    "html": lambda report: render_blocks_page("Review", build_review_blocks(report)),
    "json": render_json,
    "sarif": render_sarif,
    "rdjson": render_rdjson,
}
LOOP_RENDERERS: Renderers[[LoopResult]] = {
    **_create_text_renderers(build_loop_blocks),
    "json": render_json,
    "html": lambda result: render_blocks_page("Does repeated review converge?", build_loop_blocks(result)),
}
