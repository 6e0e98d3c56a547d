"""The sections of `report` in each format."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Literal

from flawbench.analysis.scorecard import Scorecard
from flawbench.core.errors import BenchError
from flawbench.inference.reviewer_registry import NO_RESULTS_MESSAGE
from flawbench.reporting.blocks import Block
from flawbench.reporting.checklist import build_checklist_blocks
from flawbench.reporting.html import render_blocks_page, render_report_page
from flawbench.reporting.loop import build_loop_summary_blocks
from flawbench.reporting.panel import build_panel_blocks, build_panel_data
from flawbench.reporting.quality_scores import build_score_blocks
from flawbench.reporting.review import build_acceptance_blocks
from flawbench.reporting.scorecard import (
    build_defect_blocks,
    build_detail_blocks,
    build_group_blocks,
    build_headline_blocks,
    build_scorecard_rows,
    build_shared_item_blocks,
)
from flawbench.reporting.summary import build_summary_blocks
from flawbench.workflows.overview import Overview

type DetailLevel = Literal["brief", "summary", "full"]


def build_overview_blocks(overview: Overview, detail_level: DetailLevel) -> Iterator[Block]:
    """Yield the text report. With no scorecard there is nothing to summarize, so every level gives the full one."""
    scorecard = overview.scorecard
    if scorecard.reviewers and detail_level != "full":
        yield from build_summary_blocks(overview, "report", brief=detail_level == "brief")
        return
    if scorecard.reviewers:
        yield from build_headline_blocks(scorecard)
    yield from build_shared_item_blocks(scorecard)
    yield from chain.from_iterable(_build_sections(overview))
    yield from build_detail_blocks(scorecard)


def render_overview_page(overview: Overview, detail_level: DetailLevel) -> str:
    if overview.scorecard.reviewers and detail_level != "brief":
        return render_report_page(overview.detailed_report, _build_sections(overview))
    title = "Scorecard" if overview.scorecard.reviewers else "Report"
    return render_blocks_page(title, build_overview_blocks(overview, detail_level))


def build_overview_data(overview: Overview) -> dict[str, object]:
    return {
        "reviewers": _require_scorecard(overview).reviewers,
        "panel": build_panel_data(overview.panel),
        "acted_on": overview.acceptance_rates,
    }


def build_overview_rows(overview: Overview) -> list[dict[str, object]]:
    return build_scorecard_rows(_require_scorecard(overview))


def _require_scorecard(overview: Overview) -> Scorecard:
    if not overview.scorecard.reviewers:
        raise BenchError(NO_RESULTS_MESSAGE)
    return overview.scorecard


def _build_sections(overview: Overview) -> list[Sequence[Block]]:
    """Return the group, defect, panel, checklist, loop and acceptance sections. One with no results is empty."""
    return [
        list(build_group_blocks(overview.scorecard)),
        list(build_score_blocks(overview.scorecard)),
        list(build_defect_blocks(overview.scorecard)),
        list(build_panel_blocks(overview.panel)) if overview.scorecard.reviewers else [],
        [block for result in overview.checklists for block in build_checklist_blocks(result)],
        build_loop_summary_blocks(overview.loop) if overview.loop else [],
        build_acceptance_blocks(overview.acceptance_rates),
    ]
