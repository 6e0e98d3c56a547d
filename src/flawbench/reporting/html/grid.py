"""The rows of the two grids: flaws by reviewer, and classes by reviewer."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal

from flawbench.analysis.grading import FlawTrial, is_planted
from flawbench.core.records import Flaw, Item, Record, Target
from flawbench.dataset.build import SOURCES_DIRECTORY
from flawbench.storage.run_log import RequestKey
from flawbench.workflows.detailed_report import ReviewerDetails

type CellState = Literal["caught", "flaky", "missed", "phantom", "unknown"]


class Cell(Record, frozen=True, kw_only=True):
    catch_count: int
    verdict_count: int
    phantom_count: int
    unresolved_count: int
    unresolved_phantom_count: int
    no_verdict_requests: frozenset[RequestKey]  # on the flawed item or its twin
    is_rated: bool  # False for a class that the lens does not claim
    tags: frozenset[str]  # the filters that it matches

    @property
    def state(self) -> CellState:
        is_flaky = 0 < self.catch_count < self.verdict_count - self.unresolved_count
        if not self.verdict_count or (self.unresolved_count and not is_flaky):
            return "unknown"
        if not self.catch_count:
            return "missed"
        return "flaky" if is_flaky else "phantom" if self.phantom_count else "caught"

    @property
    def is_mostly_caught(self) -> bool | None:
        """Whether at least half of the reviews caught the flaw. None if that depends on what is unknown."""
        if not self.verdict_count:
            return None
        if 2 * self.catch_count >= self.verdict_count:
            return True
        return None if 2 * (self.catch_count + self.unresolved_count) >= self.verdict_count else False


class FlawGridRow(Record, frozen=True):
    source: str
    flaw: Flaw
    location: str  # the file or files, and for a diff item the title of its change
    cells: list[Cell | None]  # one per reviewer; None if it does not read this file
    tags: frozenset[str]


class ClassGridRow(Record, frozen=True):
    kind: str
    flaw_count: int
    heuristic_count: int
    cells: list[Cell | None]
    tags: frozenset[str]


def build_flaw_rows(items: Sequence[Item], reviewers: Sequence[ReviewerDetails]) -> list[FlawGridRow]:
    """Return one row per flaw of `items`, ordered by source. Decoys have cells, but no effect on a row's tags."""
    columns = [
        {
            (trial.source, trial.flaw.id): _build_cell(
                trial, reviewer.graded_run.run_selection.scope.covers_class(trial.flaw.kind)
            )
            for trial in reviewer.graded_run.all_trials
        }
        for reviewer in reviewers
    ]
    targets = [(item, target) for item in items for target in item.targets if is_planted(item, target.flaw)]
    rows = []
    for item, target in sorted(targets, key=lambda entry: entry[0].source):
        cells = [column.get((item.source, target.flaw.id)) for column in columns]
        rated_cells = [
            cell
            for cell, reviewer in zip(cells, reviewers, strict=True)
            if cell and cell.is_rated and cell.verdict_count and not reviewer.is_decoy
        ]
        tags = _select_tags(
            disagreeing={cell.is_mostly_caught for cell in rated_cells} >= {True, False},
            missed_by_all={cell.state for cell in rated_cells} == {"missed"},
        )
        rows.append(FlawGridRow(item.source, target.flaw, _format_location(item, target), cells, tags))
    return rows


def _format_location(item: Item, target: Target) -> str:
    if item.pull_request:
        names = dict.fromkeys(item.resolve_location(span).document.name for span in target.edits or target.anchors)
        return " · ".join(filter(None, [", ".join(names), f"“{item.pull_request.title}”"]))
    paths = dict.fromkeys([item.source, *(item.resolve_location(span).path for span in target.edits)])
    return ", ".join(path.removeprefix(f"{SOURCES_DIRECTORY}/") for path in paths)


def build_class_rows(flaw_rows: Iterable[FlawGridRow]) -> list[ClassGridRow]:
    rows_by_class = defaultdict(list)
    for row in flaw_rows:
        rows_by_class[row.flaw.kind].append(row)
    return [
        ClassGridRow(
            kind,
            len(rows),
            sum(row.flaw.heuristic for row in rows),
            [_sum_cells(list(filter(None, column))) for column in zip(*(row.cells for row in rows), strict=True)],
            frozenset().union(*(row.tags for row in rows)),
        )
        for kind, rows in sorted(rows_by_class.items())
    ]


def _build_cell(trial: FlawTrial, is_rated: bool) -> Cell:
    (_, catch_count, verdict_count), phantom_count = trial.catches, trial.phantoms.k
    unresolved_count = trial.unresolved.k
    no_verdict_requests = frozenset(
        graded_review.request_key
        for graded_review in (*trial.flawed_reviews, *trial.twin_reviews)
        if graded_review.review is None
    )
    return Cell(
        catch_count=catch_count,
        verdict_count=verdict_count,
        phantom_count=phantom_count,
        unresolved_count=unresolved_count,
        unresolved_phantom_count=trial.unresolved_phantoms.k,
        no_verdict_requests=no_verdict_requests,
        is_rated=is_rated,
        tags=_select_tags(
            missed=is_rated and catch_count + unresolved_count == 0 < verdict_count,
            flaky=is_rated and 0 < catch_count < verdict_count - unresolved_count,
            phantom=is_rated and phantom_count > 0,
            unresolved=unresolved_count + trial.unresolved_phantoms.k > 0,
            unknown=bool(no_verdict_requests),
        ),
    )


def _select_tags(**conditions: bool) -> frozenset[str]:
    return frozenset(tag for tag, applies in conditions.items() if applies)


def _sum_cells(cells: Sequence[Cell]) -> Cell | None:
    if not cells:
        return None
    return Cell(
        catch_count=sum(cell.catch_count for cell in cells),
        verdict_count=sum(cell.verdict_count for cell in cells),
        phantom_count=sum(cell.phantom_count for cell in cells),
        unresolved_count=sum(cell.unresolved_count for cell in cells),
        unresolved_phantom_count=sum(cell.unresolved_phantom_count for cell in cells),
        no_verdict_requests=frozenset().union(*(cell.no_verdict_requests for cell in cells)),  # flaws share reviews
        is_rated=cells[0].is_rated,
        tags=frozenset().union(*(cell.tags for cell in cells)),
    )
