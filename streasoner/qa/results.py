"""The result of an analysis, and the checks that determine its verdict."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import pandas as pd

from bench.item import Span
from streasoner.qa.time_index import Window

Verdict = Literal["supported", "contradicted", "cannot_tell", "unchecked"]
CheckStatus = Literal["passed", "failed", "unclear"]


class Check(NamedTuple):
    """One test of an answer against the data."""

    name: str
    outcome: CheckStatus
    detail: str


def make_check(name: str, holds: bool | None, detail: str) -> Check:
    """Return a check that passed, failed or, if `holds` is None, is unclear."""
    if holds is None:
        return Check(name, "unclear", detail)
    return Check(name, "passed" if holds else "failed", detail)


def compute_verdict(checks: Sequence[Check]) -> Verdict:
    """Return the verdict of the worst of `checks`, or "unchecked" if there are none."""
    outcomes = {check.outcome for check in checks}
    if "failed" in outcomes:
        return "contradicted"
    if "unclear" in outcomes:
        return "cannot_tell"
    return "supported" if outcomes else "unchecked"


class Facts(NamedTuple):
    """The content of an answer, against which a proposed answer is checked."""

    nodes: tuple[int, ...] | None = None
    values: tuple[float, ...] = ()  # the main value first
    windows: tuple[Window, ...] = ()  # the times that the answer gives
    is_true: bool | None = None  # the answer to a yes/no question
    duration: float | None = None  # in steps


NO_FACTS = Facts()


class Forecast(NamedTuple):
    """A forecast of one node, with its 80% prediction interval."""

    node: int
    cut: int  # the first step that is forecast
    values: tuple[float, ...]
    error: float | None  # the method's mean absolute error in backtests
    lower: tuple[float, ...] = ()
    upper: tuple[float, ...] = ()
    method: str = ""


@dataclass(frozen=True)
class AnalysisResult:
    """An answer by the estimators, with its checks and evidence."""

    answer: str
    checks: Sequence[Check] = ()
    reasoning: Sequence[str] = ()
    evidence: Sequence[Span] = ()
    facts: Facts = NO_FACTS
    forecast: Forecast | None = None
    table: pd.DataFrame | None = field(default=None, compare=False)

    @property
    def verdict(self) -> Verdict:
        """The verdict of the checks."""
        return compute_verdict(self.checks)


def merge_results(results: Sequence[AnalysisResult]) -> AnalysisResult:
    """Return one result that states all of `results` in order. It has the first forecast and table among them."""
    if len(results) == 1:
        return results[0]
    return AnalysisResult(
        " ".join(result.answer for result in results),
        list(dict.fromkeys(check for result in results for check in result.checks)),
        list(dict.fromkeys(line for result in results for line in result.reasoning)),
        list(dict.fromkeys(span for result in results for span in result.evidence)),
        forecast=next((result.forecast for result in results if result.forecast), None),
        table=next((result.table for result in results if result.table is not None), None),
    )


class UnanswerableQuestionError(Exception):
    """Raised when the data cannot answer a valid question. `result` is what to tell the user."""

    def __init__(self, answer: str, name: str, holds: bool | None = None, evidence: Sequence[Span] = ()) -> None:
        super().__init__(answer)
        self.result = AnalysisResult(answer, [make_check(name, holds, answer)], evidence=evidence)
