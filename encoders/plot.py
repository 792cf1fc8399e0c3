"""All the series of an observation as one line plot."""

from collections.abc import Iterable, Sequence
from io import BytesIO

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

_FIGURE_INCHES = 5.12
_COLOR_COUNT = 10
_LINE_STYLES = ("-", "--", ":", "-.")


def render_plot(values: Iterable[np.ndarray], size: int = 512, labels: Sequence[str] = ()) -> Image.Image:
    """Draw the series in one plot. A missing value breaks the line, and an isolated value is a dot.

    Args:
        values: One array for each series.
        size: The width and height in pixels.
        labels: The legend's entries; by default `Node 0`, `Node 1` and so on.
    """
    figure = Figure(figsize=(_FIGURE_INCHES, _FIGURE_INCHES), dpi=size / _FIGURE_INCHES, layout="tight")
    canvas = FigureCanvasAgg(figure)
    axes = figure.add_subplot(xlabel="Time step", ylabel="Value")
    for node, row in enumerate(values):
        observed_mask = np.pad(~np.isnan(row), 1)
        isolated_mask = observed_mask[1:-1] & ~observed_mask[:-2] & ~observed_mask[2:]
        color, style = f"C{node % _COLOR_COUNT}", _LINE_STYLES[node // _COLOR_COUNT % len(_LINE_STYLES)]
        axes.plot(row, color=color, linestyle=style, linewidth=1.2, label=labels[node] if labels else f"Node {node}")
        axes.plot(np.flatnonzero(isolated_mask), row[isolated_mask], ".", color=color)
    column_count = 2 if labels else 5
    axes.legend(
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=column_count,
        fontsize="small",
        frameon=False,
        columnspacing=1,
    )
    axes.grid(alpha=0.3)
    canvas.draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")


def render_plot_png(values: np.ndarray, size: int = 1024) -> bytes:
    """Return `render_plot(values, size)` as a PNG file."""
    buffer = BytesIO()
    render_plot(values, size).save(buffer, format="PNG")
    return buffer.getvalue()
