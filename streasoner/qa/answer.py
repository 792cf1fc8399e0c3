"""The answer that `ask` returns."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

import pandas as pd

from bench.item import Span
from streasoner.qa.analysis.context import AnalysisContext
from streasoner.qa.query import Query
from streasoner.qa.results import Check, Forecast, Verdict
from streasoner.qa.time_index import Window
from streasoner.readers.summary import format_time_at
from synth.common.files import write_generated_file
lazy from streasoner.qa.figures import save_figure
lazy from streasoner.qa.page import render_answer_page

FORMAT_VERSION = 1


class VerificationResult(NamedTuple):
    """An answer that was checked against the data: a model's, or one that the user proposed."""

    answer: str
    reasoning: str
    checks: Sequence[Check]
    verdict: Verdict

    def to_json(self) -> dict[str, Any]:
        """Return the fields as JSON values."""
        return self._asdict() | {"checks": [check._asdict() for check in self.checks]}


@dataclass(frozen=True)
class Answer:
    """An answer with everything that it rests on.

    Attributes:
        question: The question as it was asked.
        interpretation: How the question was read.
        queries: The query of each part of the question.
        kind: The type of the first part, or "other" if the question is not about the data.
        answer: The measured answer. Only for the kind "other" can it be a model's text.
        answered_by: "model" if a model's answer passed the checks; `reasoning` and `checks` are then the model's.
        verdict: "contradicted" means that the data contradict what the question takes for granted.
        notes: What was assumed or omitted.
        model: The model's own answer, whether or not it passed the checks.
        proposed: The checks of the answer that the user proposed.
        prompt: What the model was shown.
        table: The rows of an answer that has several.
        nodes: The indices of the nodes to plot, the most relevant first.
        window: The steps that were asked about.
        last_node: The name that "it" stands for in a follow-up question.
        spans: The evidence, in node indices and steps.
        read_spans: The segments that the model selected, in node indices and steps.
    """

    question: str
    interpretation: str
    queries: tuple[Query, ...]
    kind: str
    answer: str
    answered_by: Literal["model", "estimator"]
    verdict: Verdict
    reasoning: str
    checks: Sequence[Check]
    notes: Sequence[str]
    model: VerificationResult | None
    proposed: VerificationResult | None
    prompt: str | None
    forecast: Forecast | None
    table: pd.DataFrame | None = field(repr=False, compare=False)
    nodes: tuple[int, ...]
    window: Window | None
    last_node: str | None
    spans: Sequence[Span] = field(repr=False)
    read_spans: Sequence[Span] = field(repr=False)
    context: AnalysisContext = field(repr=False)

    @property
    def evidence(self) -> list[dict[str, Any]]:
        """The node, start and end of each piece of evidence, with both ends included."""
        return self._convert_spans(self.spans)

    @property
    def segments(self) -> list[dict[str, Any]]:
        """The same for what a model that selects segments read, round by round."""
        return self._convert_spans(self.read_spans)

    @property
    def credit(self) -> str:
        """A sentence that says where the answer comes from."""
        if self.answered_by == "model":
            return (
                "Answered by the model." if self.kind == "other" else "The model's answer agrees with the measurement."
            )
        if self.model is None or (self.model.verdict in ("supported", "unchecked") and self.model.answer):
            return "Answered by the estimators."
        reason = "is contradicted by the data" if self.model.verdict == "contradicted" else "could not be confirmed"
        return f"Answered by the estimators: the model's answer {reason if self.model.answer else 'could not be read'}."

    @property
    def adds_reasoning(self) -> bool:
        """Whether the reasoning says more than the answer and the checks do."""
        return not {*self.reasoning.splitlines()} <= {self.answer, *(check.detail for check in self.checks)}

    def to_json(self) -> dict[str, Any]:
        """Return what `streasoner ask --json` prints."""
        names = ("question", "interpretation", "kind", "answer", "answered_by", "verdict", "reasoning", "evidence")
        return {
            "format_version": FORMAT_VERSION,
            **{name: getattr(self, name) for name in names},
            "queries": [query.model_dump(mode="json", exclude_none=True) for query in self.queries],
            "segments": self.segments,
            "checks": [check._asdict() for check in self.checks],
            "notes": list(self.notes),
            "model": self.model and self.model.to_json(),
            "proposed": self.proposed and self.proposed.to_json(),
            "forecast": self.forecast and self._convert_forecast(self.forecast),
            "forecast_method": self.forecast and self.forecast.method,
            "table": None if self.table is None else json.loads(self.table.to_json(orient="records")),
        }

    def write_report(self, out: str | Path) -> Path:
        """Write a self-contained HTML page with the graph, the series, the evidence and the checks.

        Raises:
            InputError: If `out` exists and is not an unedited file that streasoner wrote.
        """
        write_generated_file(Path(out), render_answer_page(self).encode(errors="replace").decode())
        return Path(out)

    def write_figure(self, out: str | Path) -> Path:
        """Write the figure of the question's nodes and window, as PNG or SVG by the suffix of `out`.

        Raises:
            InputError: If the suffix is another, or `out` exists and is not an unedited file that streasoner wrote.
        """
        save_figure(self, Path(out))
        return Path(out)

    def __str__(self) -> str:
        lines = [self.interpretation, self.answer, f"Verdict: {self.verdict.replace('_', ' ')}. {self.credit}"]
        return "\n".join(filter(None, lines))

    def _convert_spans(self, spans: Sequence[Span]) -> list[dict[str, Any]]:
        observation = self.context.observation
        return [
            {
                "node": observation.names[node],
                "start": format_time_at(observation, start),
                "end": format_time_at(observation, stop - 1),
            }
            for node, start, stop in spans
        ]

    def _convert_forecast(self, forecast: Forecast) -> list[dict[str, Any]]:
        return [
            {
                "time": self.context.time_index.get_label(forecast.cut + offset),
                "value": value,
                "lower": forecast.lower[offset] if forecast.lower else None,
                "upper": forecast.upper[offset] if forecast.upper else None,
            }
            for offset, value in enumerate(forecast.values)
        ]
