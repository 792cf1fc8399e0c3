"""The figure of an answer: the nodes and the window of its question, and its evidence."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure, SubFigure
lazy from matplotlib.ticker import MaxNLocator

from bench.item import Span
from streasoner.qa.analysis.context import AnalysisContext
from streasoner.qa.analysis.signals import Event
from streasoner.qa.figures import series
from streasoner.qa.figures.graph import compute_graph_layout, draw_graph
from streasoner.qa.figures.style import (
    FIGURE_WIDTH,
    SERIES_COLOR,
    ImageFormat,
    export_figure,
    use_figure_style,
    wrap_label,
)
from streasoner.qa.results import Forecast
from streasoner.qa.time_index import Window, pluralize
from synth.common.errors import InputError
from synth.common.files import write_generated_file

MAX_ROWS = 12
MAX_GRAPH_ROWS = 8
MAX_EVENT_SPANS = 1000
MIN_WINDOW = 7  # steps; a shorter window is shown with its surroundings
GRAPH_KINDS = ("upstream", "downstream", "neighbours", "connected", "layout", "role", "overview", "drivers")
IMAGE_FORMATS: dict[str, ImageFormat] = {".png": "png", ".svg": "svg"}


class PlottableAnswer(Protocol):
    """The attributes of an `Answer` that its figure shows."""

    @property
    def question(self) -> str: ...
    @property
    def kind(self) -> str: ...
    @property
    def context(self) -> AnalysisContext: ...
    @property
    def nodes(self) -> Sequence[int]: ...
    @property
    def window(self) -> Window | None: ...
    @property
    def spans(self) -> Sequence[Span]: ...
    @property
    def read_spans(self) -> Sequence[Span]: ...
    @property
    def forecast(self) -> Forecast | None: ...


def save_figure(answer: PlottableAnswer, path: str | Path) -> Path:
    """Write the figure of `answer` to `path`, as PNG or SVG by its suffix, and return `path`.

    Raises:
        InputError: If `path` has another suffix, or holds a file that this package did not write.
    """
    path = Path(path)
    if path.suffix.lower() not in IMAGE_FORMATS:
        raise InputError(f"{path}: a figure's name must end in {' or '.join(IMAGE_FORMATS)}")
    write_generated_file(path, render_figure(answer, IMAGE_FORMATS[path.suffix.lower()]))
    return path


def render_figure(answer: PlottableAnswer, image_format: ImageFormat, has_title: bool = True) -> bytes:
    """Return the figure of `answer` as the content of a file, with the question as its title if `has_title`."""
    with use_figure_style():
        return export_figure(build_figure(answer, has_title), image_format)


def get_answer_nodes(answer: PlottableAnswer) -> list[int]:
    """Return the nodes that `answer` is about, the most relevant first."""
    return list(dict.fromkeys([*answer.nodes, *(span.node for span in (*answer.spans, *answer.read_spans))]))


def build_figure(answer: PlottableAnswer, has_title: bool = True) -> Figure:
    """Return the figure of `answer`: a row for each node, under the graph if the answer depends on it."""
    context = answer.context
    all_nodes = get_answer_nodes(answer) or context.sort_by_range(range(len(context.names)), context.full_window)
    nodes = all_nodes[:MAX_ROWS]
    events = {
        span: event for span in answer.spans[:MAX_EVENT_SPANS] if (event := series.find_span_event(context, span))
    }
    window = _select_window(answer, nodes, events)
    peaks = {event.node: event.peak for event in events.values()}
    if len(peaks) < len(events):
        peaks = {}  # a node with several events has no single arrival time

    series_height = 0.7 + (2.6 if len(nodes) == 1 else float(np.clip(4.4 / len(nodes), 0.52, 1.6)) * len(nodes))
    figure = Figure((FIGURE_WIDTH, series_height), layout="constrained")
    series_panel: Figure | SubFigure = figure
    if context.has_graph and (len(peaks) > 1 or answer.kind in GRAPH_KINDS):
        layout = compute_graph_layout(context, nodes, window, MAX_GRAPH_ROWS)
        figure.set_figheight(series_height + layout.height)
        grid = figure.add_gridspec(2, height_ratios=[layout.height, series_height])
        graph_panel, series_panel = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
        draw_graph(graph_panel.subplots(), context, layout, nodes, peaks)

    rows = list(series_panel.subplots(len(nodes), sharex=True, squeeze=False)[:, 0])
    series.format_time_axis(rows[-1], context.time_index, window)
    for axes, node in zip(rows, nodes, strict=True):
        _draw_row(axes, answer, node, window, events)
        axes.yaxis.set_major_locator(MaxNLocator(5 if len(nodes) <= 3 else 2, steps=[1, 2, 5, 10]))
        axes.margins(y=0.06 if len(nodes) <= 3 else 0.16)
    series_panel.align_ylabels(rows)
    _label_rows(series_panel, rows, context.observation.unit, len(all_nodes) - len(nodes))
    if has_title:
        title = wrap_label(answer.question, 95)
        figure.suptitle(title, x=0.01, ha="left", fontsize=11, fontweight="bold")
        figure.set_figheight(figure.get_figheight() + 0.3)
    return figure


def _draw_row(axes: Axes, answer: PlottableAnswer, node: int, window: Window, events: Mapping[Span, Event]) -> None:
    context = answer.context
    series.draw_series(axes, context, node, context.time_index.clip(window), SERIES_COLOR)
    spans = [span for span in answer.spans if span.node == node and span.start < window[1] and window[0] < span.stop]
    points = [span.start for span in spans if span.stop - span.start == 1]
    points += [events[span].peak for span in spans if span in events]
    for step in points:
        series.draw_point(axes, context, node, step, is_labeled=len(points) == 1)
    if answer.forecast and answer.forecast.node == node:
        series.draw_forecast(axes, context, answer.forecast)
    else:
        for span in spans[:MAX_EVENT_SPANS]:
            if span.stop - span.start > 1 and (span.start > window[0] or span.stop < window[1]):
                series.draw_span(axes, context, span)
    for round_number, span in enumerate(answer.read_spans, 1):
        if span.node == node:
            series.draw_segment(axes, context, span, round_number)
    name = context.names[node]
    label = f"Node {name}" if name.isdecimal() else name
    axes.set_ylabel(wrap_label(label, 18, 3), rotation=0, ha="right", va="center", fontweight="bold", labelpad=8)


def _select_window(answer: PlottableAnswer, nodes: list[int], events: Mapping[Span, Event]) -> Window:
    """The window asked about, or else the evidence with a margin. A forecast may extend it past the series."""
    context, forecast = answer.context, answer.forecast
    if forecast:
        horizon = len(forecast.values)
        return max(forecast.cut - max(6 * horizon, 48), 0), forecast.cut + horizon
    spans = [span for span in (*answer.spans, *answer.read_spans) if span.node in nodes]
    start, stop = context.time_index.clip(answer.window)
    if start >= stop:
        return context.full_window
    if answer.window is None:
        if all(span.stop - span.start == 1 for span in spans):
            return context.full_window
        start, stop = min(span.start for span in spans), max(span.stop for span in spans)
        margin = max((stop - start) // 2, 10)
        return context.time_index.clip((start - margin, stop + margin))
    for span in spans:  # such as a cause that precedes the day asked about
        first, end = span.start, span.stop
        if event := events.get(span):
            first, end = event.peak - round(event.width), event.peak + round(event.width) + 1
        start, stop = min(start, first), max(stop, end)
    margin = MIN_WINDOW if stop - start < MIN_WINDOW else 0
    return context.time_index.clip((start - margin, stop + margin))


def _label_rows(panel: Figure | SubFigure, rows: Sequence[Axes], unit: str, omitted_count: int) -> None:
    panel.supylabel(f"Value ({wrap_label(unit, 30, 1)})" if unit else "Value", fontsize=9)
    entries = {label: handle for axes in rows for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)}
    if entries:
        rows[0].legend(
            entries.values(), entries, loc="lower right", bbox_to_anchor=(1, 1), ncols=4, fontsize=8, borderaxespad=0
        )
    if omitted_count:
        rows[0].set_title(f"Not drawn: the series of {pluralize(omitted_count, 'more node')}", loc="left", fontsize=8)
