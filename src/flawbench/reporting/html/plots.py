"""Plot geometry. Coordinates are percentages of the frame, so a plot fits any screen without scaling its text."""

from collections.abc import Sequence
from itertools import pairwise
from math import ceil, floor, isfinite, log10
from typing import NamedTuple

from flawbench.analysis.scorecard import ReviewerMetrics
from flawbench.reporting.blocks import Plot

_Y_STEP_COUNT, _MAX_X_TICKS = 5, 10
# In pixels. Labels that do not overlap in the narrowest frame do not overlap in any.
_MIN_FRAME_WIDTH, _MIN_FRAME_HEIGHT, _CHARACTER_WIDTH, _LINE_HEIGHT = 260, 340, 7.5, 18
_MAX_LABEL_LENGTH = 22


class Point(NamedTuple):
    x: float
    y: float


class Tick(NamedTuple):
    position: float
    text: str


class Series(NamedTuple):
    name: str
    points: list[Point]
    segments: list[tuple[Point, Point]]


class LineChart(NamedTuple):
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    series: list[Series]
    rows: list[list[str]]  # the same values as a table, for screen readers


def build_line_chart(plot: Plot) -> LineChart | None:
    """Return the geometry of `plot`, or None if it has no finite value."""
    values_by_series = {
        name: {index: value for index, value in enumerate(values) if value is not None and isfinite(value)}
        for name, values in plot.series.items()
    }
    if not (all_values := [value for values in values_by_series.values() for value in values.values()]):
        return None
    round_count = max(map(len, plot.series.values()))
    tick_values = _choose_tick_values(min(0, *all_values), max(0, *all_values))

    def scale_x(index: int) -> float:
        return round(100 * index / (round_count - 1), 2) if round_count > 1 else 50

    def scale_y(value: float) -> float:
        return round(100 * (tick_values[-1] - value) / (tick_values[-1] - tick_values[0]), 2)

    series = []
    for name, values in values_by_series.items():
        points = {index: Point(scale_x(index), scale_y(value)) for index, value in values.items()}
        segments = [(points[start], points[end]) for start, end in pairwise(points) if end == start + 1]
        series.append(Series(name, list(points.values()), segments))
    x_step = ceil(round_count / _MAX_X_TICKS)
    return LineChart(
        [Tick(scale_x(index), str(plot.first_round + index)) for index in range(0, round_count, x_step)],
        [Tick(scale_y(value), f"{value:,g}") for value in tick_values],
        series,
        [
            [
                str(plot.first_round + index),
                *(f"{values[index]:,g}" if index in values else "n/a" for values in values_by_series.values()),
            ]
            for index in range(round_count)
        ],
    )


def _choose_tick_values(low: float, high: float) -> list[float]:
    """Return evenly spaced round numbers that span `low` to `high`."""
    high = high if high > low else low + 1
    unit = 10 ** floor(log10((high - low) / _Y_STEP_COUNT))
    step = next(unit * factor for factor in (1, 2, 5, 10, 20) if unit * factor * _Y_STEP_COUNT >= high - low)
    return [step * index for index in range(floor(low / step), ceil(high / step) + 1)]


class ScatterPoint(NamedTuple):
    metrics: ReviewerMetrics
    position: Point
    low: Point  # the bounds of both intervals
    high: Point
    label: str
    is_label_left: bool
    label_offset: int  # pixels from the point down to its label


class ScatterPlot(NamedTuple):
    height: int
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    points: list[ScatterPoint]
    omitted_names: list[str]  # reviewers that lack one of the two rates


def build_scatter_plot(reviewers: Sequence[ReviewerMetrics]) -> ScatterPlot:
    """Return the geometry of catch rate against false-flag rate, with labels that do not overlap."""
    height = max(_MIN_FRAME_HEIGHT, _LINE_HEIGHT * (len(reviewers) + 4))
    plotted = [metrics for metrics in reviewers if metrics.catch.n and metrics.false_flag.n]
    offsets = sorted(
        (_LINE_HEIGHT * step - 12 for step in range(-len(reviewers), len(reviewers) + 2)),
        key=lambda offset: abs(offset + 6),
    )
    points, label_boxes = [], list[tuple[float, float, float]]()
    for metrics in sorted(plotted, key=lambda metrics: -(metrics.catch.rate or 0)):
        false_flag, catch = metrics.false_flag, metrics.catch
        position, label = _scale_rates(false_flag.rate, catch.rate), _shorten_label(metrics.name)
        x, y = position.x * _MIN_FRAME_WIDTH / 100, position.y * height / 100
        width, is_label_left = _CHARACTER_WIDTH * len(label) + 14, position.x > 50
        left, right = (x - width, x) if is_label_left else (x, x + width)
        occupied_ys = [box_y for box_left, box_right, box_y in label_boxes if box_left < right and left < box_right]
        free_offsets = (
            offset
            for offset in offsets
            if -14 <= y + offset <= height - 8
            and all(abs(y + offset - box_y) >= _LINE_HEIGHT - 1 for box_y in occupied_ys)
        )
        label_offset = next(free_offsets, -12)
        label_boxes.append((left, right, y + label_offset))
        bounds = _scale_rates(false_flag.low, catch.low), _scale_rates(false_flag.high, catch.high)
        points.append(ScatterPoint(metrics, position, *bounds, label, is_label_left, label_offset))
    x_ticks = [Tick(position, f"{position}%") for position in range(0, 101, 25)]
    y_ticks = [Tick(100 - tick.position, tick.text) for tick in x_ticks]
    omitted_names = [metrics.name for metrics in reviewers if not (metrics.catch.n and metrics.false_flag.n)]
    return ScatterPlot(height, x_ticks, y_ticks, points, omitted_names)


def _scale_rates(false_flag_rate: float | None, catch_rate: float | None) -> Point:
    return Point(round(100 * (false_flag_rate or 0), 2), round(100 - 100 * (catch_rate or 0), 2))


def _shorten_label(name: str) -> str:
    half = _MAX_LABEL_LENGTH // 2
    return name if len(name) <= _MAX_LABEL_LENGTH else f"{name[: half - 1]}…{name[-half:]}"
