"""The state of one browser tab: its data, and its questions with their answers."""

import logging
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import mkdtemp
from typing import Literal

import pandas as pd

from streasoner.qa import Answer, ask
from streasoner.qa.figures import render_figure
from streasoner.qa.page import render_answer_html, render_inline_figure
from streasoner.readers.options import use_interface
from streasoner.webui.datasets import DataSelection, Dataset, load_dataset
from synth.common.errors import InputError
lazy from streasoner.model import Reasoner

_logger = logging.getLogger(__name__)


@dataclass
class Exchange:
    """A question, with the form's state when it was asked, and its outcome.

    Attributes:
        progress: The current stage, or None once there is an answer or an error.
        downloads: The path of each file that can be downloaded, by its label.
    """

    question: str
    selection: DataSelection
    bad: Literal["high", "low"] | None = None
    progress: str | None = "Waiting"
    answer_html: str = ""
    error: str = ""
    downloads: dict[str, Path] = field(default_factory=dict)


class Session:
    """The questions of one browser tab in the order asked, and the data that it read last."""

    def __init__(self) -> None:
        self.exchanges: list[Exchange] = []
        self.last_node: str | None = None
        self.displayed_selection: DataSelection | None = None
        self._loaded: tuple[DataSelection, Dataset] | None = None

    def get_dataset(self, selection: DataSelection) -> Dataset:
        """Return `load_dataset(selection)`, which is cached until the selection changes."""
        loaded = self._loaded
        if loaded is None or loaded[0] != selection:
            loaded = self._loaded = (selection, load_dataset(selection))
        return loaded[1]

    def get_pending(self) -> Exchange | None:
        """Return the earliest question without an outcome."""
        return next((exchange for exchange in self.exchanges if exchange.progress), None)

    def answer_question(self, exchange: Exchange, reasoner: Reasoner | None, directory: Path) -> None:
        """Fill in the outcome of `exchange`, and write its downloads under `directory`."""
        try:
            exchange.progress = "Reading the data"
            context = self.get_dataset(exchange.selection).context
            exchange.progress = "Answering"
            with use_interface("web"):
                answer = ask(
                    context.observation,
                    exchange.question,
                    model=reasoner,
                    bad=exchange.bad,
                    last_node=self.last_node if self.last_node in context.names else None,
                    on_progress=lambda stage: setattr(exchange, "progress", stage),
                    day_first=exchange.selection.options.get("day_first"),
                )
            self.last_node = answer.last_node or self.last_node
            exchange.progress = "Drawing the figure"
            _render_outputs(exchange, answer, Path(mkdtemp(dir=directory)))
        except InputError as error:
            exchange.error = str(error)
        except Exception as error:  # later questions must still be answered
            _logger.exception("Answering a question failed")
            exchange.error = f"An internal error occurred ({type(error).__name__}). The terminal has the details."
        finally:
            exchange.progress = None


def _render_outputs(exchange: Exchange, answer: Answer, directory: Path) -> None:
    figure = render_inline_figure(answer)
    files = {"Report (HTML)": ("report.html", render_answer_html(answer, figure, whole=True).encode(errors="replace"))}
    if figure:
        files["Figure (PNG)"] = ("figure.png", render_figure(answer, "png"))
        files["Figure (SVG)"] = ("figure.svg", render_figure(answer, "svg"))
    if answer.table is not None:
        name = "forecast" if answer.forecast else "table"
        files[f"{name.capitalize()} (CSV)"] = (f"{name}.csv", format_csv(answer.table))
    for label, (file_name, content) in files.items():
        (directory / file_name).write_bytes(content)
        exchange.downloads[label] = directory / file_name
    exchange.answer_html = render_answer_html(answer, figure, whole=False)


def format_csv(table: pd.DataFrame) -> bytes:
    """Return `table` as a CSV file in which a spreadsheet evaluates no text as a formula."""

    def escape_formula(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell

    return table.map(escape_formula).rename(columns=escape_formula).to_csv(index=False).encode("utf-8-sig", "replace")
