"""Answers and checks on forecasts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from bench.item import Span
from bench.timeseries.forecasting import get_chronos_model_name
from streasoner.qa.analysis.backtesting import COVERAGE, CalibratedForecast, Method, forecast_with_interval
from streasoner.qa.analysis.context import AnalysisContext, join_words
from streasoner.qa.results import AnalysisResult, Check, Forecast, UnanswerableQuestionError, make_check
from streasoner.qa.time_index import SECONDS, pluralize
from synth.common.errors import InputError

DEFAULT_HORIZON = 6
MAX_HORIZON = 1000
MIN_HISTORY = 8  # observed values
MAX_PREDICTORS = 2
PREDICTOR_SELECTION_WINDOW = 1500
MODEL_BACKTEST_COUNT = 6
MAX_LISTED_STEPS = 6
UNKNOWN_FUTURE = make_check("future", None, "What is still to come cannot be confirmed.")


class ForecastTask(NamedTuple):
    """A forecast of `node` for `horizon` steps, starting at the step `cut`."""

    node: int
    cut: int
    horizon: int

    @property
    def backtests(self) -> list[ForecastTask]:
        """A few earlier tasks that do not overlap, for a language model, which is too slow for many."""
        cuts = [self.cut - self.horizon * index for index in range(1, MODEL_BACKTEST_COUNT + 1)]
        return [self._replace(cut=cut) for cut in cuts if cut >= max(MIN_HISTORY, self.cut // 3)]


def answer_forecast(context: AnalysisContext, node: int, cut: int, horizon: int) -> AnalysisResult:
    """Forecast `node` for `horizon` steps from the steps before `cut`, with a prediction interval.

    Raises:
        UnanswerableQuestionError: If the history is too short for `horizon`.
    """
    task = ForecastTask(node, cut, horizon)
    _require_history(context, task)
    calibrated = _run_forecast(context, task)
    forecast = Forecast(
        node=node,
        cut=cut,
        values=tuple(calibrated.values.tolist()),
        error=calibrated.errors.get(calibrated.method),
        lower=tuple(calibrated.lower.tolist()),
        upper=tuple(calibrated.upper.tolist()),
        method=calibrated.method.name,
    )
    reasoning = [f"The forecast is from {_format_method(context, calibrated.method)}."]
    if calibrated.errors:
        ranked = sorted(calibrated.errors.items(), key=lambda item: item[1])
        errors = [f"{context.format_estimate(error)} for {_format_method(context, method)}" for method, error in ranked]
        backtests = pluralize(calibrated.backtest_count, "backtest")
        reasoning.append(f"In {backtests} on earlier values, the mean absolute error was {join_words(errors)}.")
        reasoning.append(f"The interval covers {COVERAGE:.0%} of those errors, scaled to the recent volatility.")
    if cut + horizon <= context.time_index.step_count:
        error = compute_backtest_error(context, [task], [forecast.values])
        if error is not None:
            reasoning.append(f"Against the values that followed, its mean error is {context.format_estimate(error)}.")
    table = pd.DataFrame({"time": [context.time_index.format_step(step) for step in range(cut, cut + horizon)]})
    table = table.assign(value=forecast.values, lower=forecast.lower, upper=forecast.upper)
    evidence = [Span(node, max(cut - MODEL_BACKTEST_COUNT * horizon, 0), cut)]
    return AnalysisResult(format_forecast(context, forecast), (), reasoning, evidence, forecast=forecast, table=table)


def select_input_nodes(context: AnalysisContext, task: ForecastTask) -> list[int]:
    """Return the node of `task`, then its parents with the largest ranges."""
    window = (max(task.cut - PREDICTOR_SELECTION_WINDOW, 0), task.cut)
    parents = context.get_graph((task.cut - 1, task.cut)).predecessors(task.node)
    return [task.node, *context.sort_by_range(parents, window)[:MAX_PREDICTORS]]


def compute_backtest_error(
    context: AnalysisContext, tasks: Sequence[ForecastTask], predictions: Sequence[Sequence[float] | np.ndarray]
) -> float | None:
    """Return the mean absolute error of `predictions` for `tasks`, or None if no outcome was observed."""
    errors = [
        np.abs(context.observation.values[task.node, task.cut : task.cut + task.horizon] - predicted)
        for task, predicted in zip(tasks, predictions, strict=True)
    ]
    return None if np.isnan(errors).all() else float(np.nanmean(errors))


def format_forecast(context: AnalysisContext, forecast: Forecast) -> str:
    """Return `forecast` as text. A long one is sampled at even intervals."""
    horizon = len(forecast.values)
    offsets = np.unique(np.linspace(0, horizon - 1, MAX_LISTED_STEPS).round().astype(int)).tolist()
    entries = []
    for offset in offsets:
        interval = ""
        if forecast.lower:
            lower = context.format_estimate(forecast.lower[offset]).removesuffix(context.observation.unit).strip()
            upper = context.format_estimate(forecast.upper[offset]).removesuffix(context.observation.unit).strip()
            interval = f" ({lower} to {upper})"
        time = context.time_index.format_at(forecast.cut + offset)
        entries.append(f"{context.format_estimate(forecast.values[offset])}{interval} {time}")
    text = f"{context.names[forecast.node]}: {join_words(entries)}."
    if forecast.lower:
        text += f" The ranges are {COVERAGE:.0%} prediction intervals."
    if forecast.error is not None:
        text += f" In backtests, such forecasts were off by {context.format_estimate(forecast.error)} on average."
    return text


def check_forecast_range(context: AnalysisContext, task: ForecastTask, values: Sequence[float]) -> list[Check]:
    """Check the length of `values`, and that they are plausible. The history can refute a forecast only."""
    history = context.observation.values[task.node, : task.cut]
    history = history[~np.isnan(history)]
    max_jump = 3 * np.abs(np.diff(history)).max() + 1e-6 * abs(history[-1])
    low, high = history.min() - np.ptp(history), history.max() + np.ptp(history)
    is_plausible = abs(values[0] - history[-1]) <= max_jump and low <= min(values) and max(values) <= high
    last, lowest, highest = map(context.format_value, (history[-1], history.min(), history.max()))
    length_detail = f"{pluralize(task.horizon, 'value')} asked for, and {len(values)} given."
    return [
        make_check("length", len(values) == task.horizon, length_detail),
        make_check(
            "range", bool(is_plausible), f"The last value is {last}, and all lie between {lowest} and {highest}."
        ),
    ]


def check_forecast(context: AnalysisContext, node: int, cut: int, values: Sequence[float], horizon: int) -> list[Check]:
    """Check the proposed forecast `values`. The other arguments and the error are those of `answer_forecast`."""
    if not len(values):
        return []
    task = ForecastTask(node, cut, horizon)
    _require_history(context, task)
    return [*check_forecast_range(context, task, values), UNKNOWN_FUTURE]


def _require_history(context: AnalysisContext, task: ForecastTask) -> None:
    cut = max(task.cut, 0)
    observed_count = int((~np.isnan(context.observation.values[task.node, :cut])).sum())
    max_horizon = min(MAX_HORIZON, cut // 2)
    if observed_count < MIN_HISTORY or task.horizon > max_horizon:
        limit = f"from {observed_count:,} it goes {context.time_index.format_duration(max_horizon)} at most"
        raise UnanswerableQuestionError(f"Cannot tell: a forecast needs {MIN_HISTORY} values, and {limit}.", "history")


def _run_forecast(context: AnalysisContext, task: ForecastTask) -> CalibratedForecast:
    history = context.observation.values[select_input_nodes(context, task), : task.cut]
    # Missing values at the end lengthen the horizon, and with it the interval.
    gap = min(int(np.isnan(history[0, ::-1]).argmin()), max(task.cut // 2 - task.horizon, 0) // 2)
    history, horizon = history[:, : task.cut - gap], task.horizon + gap
    seconds = context.time_index.step_seconds
    periods = [round(SECONDS[unit] / seconds) for unit in ("day", "week", "year")] if seconds else None
    try:
        result = forecast_with_interval(history, horizon, periods, get_chronos_model_name())
    except InputError as error:
        context.notes.append(f"Chronos was left out: {error}")
        result = forecast_with_interval(history, horizon, periods)
    return replace(result, values=result.values[gap:], lower=result.lower[gap:], upper=result.upper[gap:])


def _format_method(context: AnalysisContext, method: Method) -> str:
    period = context.time_index.format_duration(method.period)
    return {
        "persistence": "the last value",
        "seasonal_naive": f"the last cycle of {period}",
        "seasonal_median": f"the median of recent cycles of {period}",
        "recent_median": f"the median of the last {method.window} values",
        "regression": "a regression on recent changes",
        "chronos": "Chronos",
    }[method.name]
