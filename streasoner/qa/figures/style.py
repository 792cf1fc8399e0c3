"""The colors and the matplotlib settings of every figure, and its export."""

import io
import textwrap
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

lazy from matplotlib import style
lazy from matplotlib.figure import Figure

ImageFormat = Literal["png", "svg"]

INK, MUTED, GRID = "#1b2330", "#5d6675", "#e2e3df"
SERIES_COLOR = "#1f5fbf"
FORECAST_COLOR, EVIDENCE_COLOR, SEGMENT_COLOR = "#c9500a", "#f2b632", "#14784a"
FIGURE_WIDTH = 9.0  # inches
PNG_DPI = 170

_SETTINGS = {
    "text.parse_math": False,  # a "$" in a user's text is not mathtext
    "svg.fonttype": "none",
    "svg.hashsalt": "streasoner",
    "font.size": 9,
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": MUTED,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-5, 9),
    "grid.color": GRID,
    "grid.linewidth": 0.6,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "lines.linewidth": 1.4,
    "legend.frameon": False,
}
_style_lock = threading.RLock()  # matplotlib's settings are global


@contextmanager
def use_figure_style() -> Iterator[None]:
    """Apply the settings in place of the user's own. Create and export a figure inside one such block."""
    with _style_lock, style.context(_SETTINGS, after_reset=True):
        yield


def export_figure(figure: Figure, image_format: ImageFormat) -> bytes:
    """Return `figure` as the content of a file."""
    buffer = io.BytesIO()
    metadata = dict.fromkeys(("Creator", "Date", "Format", "Type")) if image_format == "svg" else None
    with warnings.catch_warnings():
        if image_format == "svg":  # the viewer's fonts draw its text
            warnings.filterwarnings("ignore", message="Glyph .* missing from font")
        figure.savefig(buffer, format=image_format, dpi=PNG_DPI, metadata=metadata)
    return buffer.getvalue()


def wrap_label(text: str, width: int, max_lines: int = 2) -> str:
    """Return `text` in at most `max_lines` lines of `width` characters, without characters that XML forbids."""
    printable = "".join(character if character.isprintable() else " " for character in text)
    return textwrap.fill(printable, width, max_lines=max_lines, placeholder="…")
