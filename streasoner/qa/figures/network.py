"""The figures of the web page's network viewer."""

from typing import NamedTuple

import numpy as np
lazy from matplotlib.figure import Figure

from streasoner.qa.analysis.context import AnalysisContext
from streasoner.qa.figures import series
from streasoner.qa.figures.graph import compute_graph_layout, draw_graph
from streasoner.qa.figures.style import FIGURE_WIDTH, SERIES_COLOR, export_figure, use_figure_style, wrap_label

MAX_GRAPH_ROWS = 24


class HoverPoint(NamedTuple):
    """A plotted value. `x` and `y` are fractions of the figure, from its top left corner."""

    x: float
    y: float
    text: str


def render_graph_figure(context: AnalysisContext, node: int) -> bytes:
    """Return an SVG file of the graph around `node`, which is highlighted."""
    layout = compute_graph_layout(context, [node], context.full_window, MAX_GRAPH_ROWS)
    with use_figure_style():
        figure = Figure((FIGURE_WIDTH, layout.height), layout="constrained")
        draw_graph(figure.subplots(), context, layout, [node], {})
        return export_figure(figure, "svg")


def render_series_figure(context: AnalysisContext, node: int) -> tuple[bytes, list[HoverPoint]]:
    """Return an SVG file of the whole series of `node`, and the position and text of each plotted value."""
    time_index, values, unit = context.time_index, context.observation.values[node], context.observation.unit
    with use_figure_style():
        figure = Figure((FIGURE_WIDTH, 2.6), layout="constrained")
        axes = figure.subplots()
        series.format_time_axis(axes, time_index, context.full_window)
        steps = series.draw_series(axes, context, node, context.full_window, SERIES_COLOR)
        axes.set_title(wrap_label(context.names[node], 90), loc="left", fontsize=10, fontweight="bold")
        axes.set_ylabel(f"Value ({wrap_label(unit, 30, 1)})" if unit else "Value")
        svg = export_figure(figure, "svg")
    steps = steps[~np.isnan(values[steps])]
    coordinates = np.column_stack([series.convert_to_positions(time_index, steps), values[steps]])
    fractions = (axes.transData + figure.transFigure.inverted()).transform(coordinates).tolist()
    return svg, [
        HoverPoint(
            round(x, 5), round(1 - y, 4), f"{time_index.format_step(step)}: {context.format_value(values[step])}"
        )
        for step, (x, y) in zip(steps.tolist(), fractions, strict=True)
    ]
