"""Baseline forecasters of one node. Each takes (observation, node, horizon) and returns `horizon` values."""

import os
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from importlib.util import find_spec

import networkx as nx
import numpy as np
lazy import torch
lazy from chronos import BaseChronosPipeline
lazy from statsmodels.tsa.ar_model import ar_select_order
lazy from statsmodels.tsa.vector_ar.var_model import VAR

from bench.timeseries.preprocessing import fill_missing_values
from synth.common.errors import InputError
from synth.common.observation import Observation

DEFAULT_CHRONOS_MODEL = "amazon/chronos-2"
CHRONOS_MODEL_VARIABLE = "STREASONER_CHRONOS_MODEL"  # a hub id or a directory; "none" disables Chronos

_MIN_SEASONAL_AUTOCORRELATION = 0.4
_VAR_MAX_PREDICTORS = 2
_VAR_MAX_LAG = 12
_SAMPLES_PER_COEFFICIENT = 3
_CHRONOS_BATCH_SIZE = 32


def forecast_persistence(observation: Observation, node: int, horizon: int) -> np.ndarray:
    """Repeat the last observed value of `node` for `horizon` steps."""
    return np.full(horizon, observation.last_value(node))


def forecast_seasonal_naive(observation: Observation, node: int, horizon: int) -> np.ndarray:
    """Repeat the last season of `node` for `horizon` steps, or its last value if it has no seasonal period."""
    series = fill_missing_values(observation.values[[node]])[0]
    if period := estimate_period(series):
        return np.resize(series[-period:], horizon)
    return forecast_persistence(observation, node, horizon)


def forecast_var(observation: Observation, node: int, horizon: int) -> np.ndarray:
    """Forecast `node` for `horizon` steps by a vector autoregression whose order is selected by AIC.

    The model includes at most two other nodes, because a short history cannot identify more coefficients. An unstable
    fit is repeated at lower orders, then on first differences. If no model fits, the forecast is persistence.
    """
    series = fill_missing_values(observation.values[[node]])[0]
    if np.ptp(series) > 0:
        columns = _select_var_columns(observation, node, series)
        if (levels := _fit_and_forecast(columns, horizon)) is not None:
            return series.mean() + series.std() * levels
        if (differences := _fit_and_forecast(np.diff(columns, axis=0), horizon)) is not None:
            return series[-1] + series.std() * np.cumsum(differences)
    return forecast_persistence(observation, node, horizon)


FORECASTERS: dict[str, Callable[[Observation, int, int], np.ndarray]] = {
    "persistence": forecast_persistence,
    "seasonal_naive": forecast_seasonal_naive,
    "var": forecast_var,
}


def get_chronos_model_name() -> str | None:
    """Return the Chronos checkpoint to use, or None if the `chronos` extra is absent or Chronos is disabled."""
    name = os.environ.get(CHRONOS_MODEL_VARIABLE) or DEFAULT_CHRONOS_MODEL
    if name.lower() == "none" or find_spec("chronos") is None:
        return None
    return name


def forecast_chronos(observation: Observation, node: int, horizon: int, model_name: str | None = None) -> np.ndarray:
    """Forecast `node` for `horizon` steps from its own history. See `forecast_chronos_batch`."""
    return forecast_chronos_batch([observation.values[node]], horizon, model_name)[0]


def forecast_chronos_batch(histories: Sequence[np.ndarray], horizon: int, model_name: str | None = None) -> np.ndarray:
    """Return the zero-shot median forecasts of a pretrained Chronos model.

    Args:
        histories: One-dimensional series of any lengths, with NaN for missing values.
        horizon: The number of steps to forecast.
        model_name: A hub id or a directory. The default is `get_chronos_model_name()`.

    Returns:
        An array of shape [len(histories), horizon]. A history without any observed value gives zeros.

    Raises:
        InputError: If Chronos is not installed, is disabled, or cannot be loaded.
    """
    pipeline = _load_chronos(model_name or get_chronos_model_name())
    # The model computes in float32, in which a large offset would hide the variation.
    offsets = np.array([0.0 if np.isnan(history).all() else np.nanmean(history) for history in histories])
    inputs = [
        torch.tensor(history - offset, dtype=torch.float32) for history, offset in zip(histories, offsets, strict=True)
    ]
    medians = []
    for start in range(0, len(inputs), _CHRONOS_BATCH_SIZE):
        with warnings.catch_warnings(action="ignore"):  # Chronos warns when `horizon` exceeds its training horizon
            quantiles, _ = pipeline.predict_quantiles(
                inputs[start : start + _CHRONOS_BATCH_SIZE], prediction_length=horizon, quantile_levels=[0.5]
            )
        medians += [median.reshape(horizon).double().numpy() for median in quantiles]
    has_values = np.array([not np.isnan(history).all() for history in histories])
    return np.where(has_values[:, None], np.stack(medians) + offsets[:, None], 0.0)


@cache
def _load_chronos(model_name: str | None) -> BaseChronosPipeline:
    if model_name is None or find_spec("chronos") is None:
        raise InputError(
            f"Chronos needs pip install 'streasoner[chronos]', and {CHRONOS_MODEL_VARIABLE} must not be 'none'"
        )
    try:
        pipeline = BaseChronosPipeline.from_pretrained(model_name, use_safetensors=True, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot load the Chronos model {model_name!r}: {error}") from error
    if torch.cuda.is_available():
        pipeline.model.to("cuda")
    return pipeline


def estimate_period(series: np.ndarray) -> int | None:
    """Return the lag of the highest autocorrelation peak of the detrended `series`, or None if no peak is high."""
    steps = np.arange(len(series))
    if len(series) < 6 or np.ptp(series) == 0:
        return None
    residuals = series - np.polyval(np.polyfit(steps, series, 1), steps)
    if residuals.std() < 1e-9 * series.std():
        return None
    correlation = np.correlate(residuals, residuals, "full")[len(residuals) - 1 :] / (residuals @ residuals)
    lags = np.arange(2, len(series) // 2 + 1)
    is_peak = (correlation[lags] > correlation[lags - 1]) & (correlation[lags] >= correlation[lags + 1])
    follows_trough = np.minimum.accumulate(correlation)[lags] < 0  # earlier peaks are noise on a slow decay
    candidates = lags[is_peak & follows_trough & (correlation[lags] > _MIN_SEASONAL_AUTOCORRELATION)]
    if not len(candidates):
        return None
    return int(candidates[np.argmax(correlation[candidates])])


def _select_var_columns(observation: Observation, node: int, series: np.ndarray) -> np.ndarray:
    """Return [steps, columns], standardized: `node`, then its nearest ancestors or, without a graph, correlates."""
    if observation.links is None:
        distances = dict.fromkeys(range(len(observation.names)), 1)
    else:
        reversed_graph = nx.DiGraph((target, source) for source, target in observation.edges)
        reversed_graph.add_node(node)
        distances = nx.single_source_shortest_path_length(reversed_graph, node)
    others = [other for other in distances if other != node]
    filled = dict(zip(others, fill_missing_values(observation.values[others]), strict=True))
    predictors = {other: _standardize(values) for other, values in filled.items() if np.ptp(values) > 0}
    columns = [_standardize(series)]
    for other in sorted(predictors, key=lambda other: (distances[other], -abs(predictors[other] @ columns[0]))):
        is_collinear = any(abs(predictors[other] @ column) > 0.9999 * len(series) for column in columns)
        is_identifiable = _compute_max_lag(len(series), len(columns) + 1) > 0
        if not is_collinear and is_identifiable and len(columns) <= _VAR_MAX_PREDICTORS:
            columns.append(predictors[other])
    return np.column_stack(columns)


def _standardize(series: np.ndarray) -> np.ndarray:
    return (series - series.mean()) / series.std()


def _compute_max_lag(step_count: int, column_count: int) -> int:
    identifiable_lag = (step_count - _SAMPLES_PER_COEFFICIENT) // (_SAMPLES_PER_COEFFICIENT * column_count + 1)
    return max(0, min(_VAR_MAX_LAG, identifiable_lag))


def _fit_and_forecast(columns: np.ndarray, horizon: int) -> np.ndarray | None:
    """Return the forecast of the first column, or None if no stable model fits."""
    if not (max_lag := _compute_max_lag(*columns.shape)):
        return None
    # An exact fit warns about log(0). A singular covariance or a constant column raises ValueError.
    with warnings.catch_warnings(action="ignore"), suppress(ValueError):
        if columns.shape[1] == 1:  # statsmodels' VAR requires two series
            fit = ar_select_order(columns[:, 0], max_lag, ic="aic").model.fit()
            return fit.forecast(horizon) if np.all(np.abs(fit.roots) > 1) else None
        model = VAR(columns)
        for order in range(max(1, model.select_order(max_lag).aic), 0, -1):
            if (fit := model.fit(order)).is_stable():
                return fit.forecast(columns[-order:], horizon)[:, 0]
    return None
