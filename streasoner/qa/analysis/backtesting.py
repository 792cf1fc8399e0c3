"""Selection of a forecasting method and calibration of its prediction interval, both on rolling-origin backtests."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import ndimage

from bench.timeseries.forecasting import estimate_period, forecast_chronos_batch
from streasoner.qa.analysis.rolling_forecasts import (
    estimate_volatility,
    forecast_recent_median,
    forecast_regression,
    forecast_seasonal_median,
    get_previous_cycles,
)

COVERAGE = 0.8
MAX_HISTORY = 6000
MAX_ORIGINS = 256
MIN_BACKTEST_SPAN = 512  # steps, if the history has them
CHRONOS_ORIGINS = 32
CHRONOS_CONTEXT = 512
MEDIAN_WINDOWS = (4, 16)
SEASONAL_CYCLE_COUNT = 7
HALF_LIFE_COUNT = 4  # the calibration weight halves this often between the last backtest and the first
MIN_T_STATISTIC = 1.0  # by which a method must beat the naive forecasts to replace them


class Method(NamedTuple):
    """A forecasting method, and its parameter in steps."""

    name: str  # persistence, seasonal_naive, recent_median, seasonal_median, regression or chronos
    period: int = 0
    window: int = 0

    @property
    def is_naive(self) -> bool:
        """Whether it is one of the two baselines."""
        return self.name in ("persistence", "seasonal_naive")


PERSISTENCE = Method("persistence")


@dataclass(frozen=True)
class CalibratedForecast:
    """A forecast, its `COVERAGE` prediction interval, and the backtests behind them."""

    method: Method
    values: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    errors: dict[Method, float]  # the mean absolute errors, all over the same backtests
    backtest_count: int


def forecast_with_interval(
    history: np.ndarray, horizon: int, periods: Sequence[int] | None = None, chronos_model: str | None = None
) -> CalibratedForecast:
    """Forecast the first row of `history` by the method with the lowest error in backtests.

    The interval is conformal. It takes the quantiles of that method's backtest errors at each step ahead, relative
    to the volatility at each origin, and scales them by the present volatility. Recent backtests weigh more.

    Args:
        history: [series, steps], with NaN where missing. Rows after the first are predictors. The first row has
            observed values, and at least twice `horizon` steps.
        horizon: The number of steps to forecast.
        periods: The calendar's periods in steps, if known. A period is also estimated from the autocorrelation.
        chronos_model: A Chronos checkpoint to include among the methods.

    Raises:
        InputError: If `chronos_model` cannot be loaded.
    """
    history = history[:, -max(MAX_HISTORY, 4 * horizon) :]
    columns = pd.DataFrame(history.T).ffill().bfill().fillna(0).to_numpy().T
    observed, series = history[0], columns[0]
    origins = _select_origins(observed, horizon)
    outcomes = np.append(observed, np.full(horizon, np.nan))[origins[:, None] + np.arange(horizon)]
    lower_bound = 0.0 if series.min() >= 0 else -np.inf
    methods = _build_methods(columns, int(origins[0]), periods)
    forecasts = {method: np.maximum(run(origins, horizon), lower_bound) for method, run in methods.items()}
    method = _select_method(forecasts, outcomes, origins)

    if chronos_model and len(origins) > 1:
        # Chronos costs far more per origin, so it meets the others on a subset of the origins.
        subset = np.unique(np.linspace(0, len(origins) - 1, CHRONOS_ORIGINS + 1).round().astype(int))
        context_length = max(CHRONOS_CONTEXT, 2 * horizon)
        contexts = [observed[max(origin - context_length, 0) : origin] for origin in origins[subset]]
        finalists = {other: values[subset] for other, values in forecasts.items()}
        chronos = Method("chronos")
        finalists[chronos] = np.maximum(forecast_chronos_batch(contexts, horizon, chronos_model), lower_bound)
        errors = _compute_errors(finalists, outcomes[subset])
        is_best = bool(errors) and errors[chronos] < errors[method]
        if is_best and _beats_baselines(chronos, finalists, outcomes[subset], origins[subset]):
            method, forecasts, outcomes, origins = chronos, finalists, outcomes[subset], origins[subset]

    values = forecasts[method][-1]
    scales = _estimate_scales(series, origins, horizon, method)
    below, above = _calibrate_interval(outcomes - forecasts[method], scales, origins)
    return CalibratedForecast(
        method=method,
        values=values,
        lower=np.maximum(values + below, lower_bound),
        upper=values + above,
        errors=_compute_errors(forecasts, outcomes),
        backtest_count=len(origins) - 1,
    )


def _select_origins(observed: np.ndarray, horizon: int) -> np.ndarray:
    """The backtest origins that have an observed outcome, in increasing order, and then the end of the history."""
    step_count = len(observed)
    first_observed = int(np.isnan(observed).argmin())
    first = max(
        first_observed + max((step_count - first_observed) // 4, 1), step_count - MIN_BACKTEST_SPAN - 24 * horizon
    )
    origins = np.unique(np.linspace(min(first, step_count), step_count, MAX_ORIGINS + 1).round().astype(int))
    has_outcome = [not np.isnan(observed[origin : origin + horizon]).all() for origin in origins[:-1]]
    return origins[[*has_outcome, True]]


def _build_methods(
    columns: np.ndarray, first_origin: int, calendar_periods: Sequence[int] | None
) -> dict[Method, Callable[[np.ndarray, int], np.ndarray]]:
    series = columns[0]
    methods: dict[Method, Callable[[np.ndarray, int], np.ndarray]] = {
        PERSISTENCE: partial(forecast_recent_median, series, window=1)
    }
    periods = set(calendar_periods or ())
    if estimated_period := estimate_period(series):
        periods.add(estimated_period)
    for period in sorted(period for period in periods if 2 <= period <= first_origin):
        seasonal = partial(forecast_seasonal_median, series, period=period)
        methods[Method("seasonal_naive", period)] = partial(seasonal, cycle_count=1)
        methods[Method("seasonal_median", period)] = partial(seasonal, cycle_count=SEASONAL_CYCLE_COUNT)
    for window in MEDIAN_WINDOWS:
        methods[Method("recent_median", window=window)] = partial(forecast_recent_median, series, window=window)
    methods[Method("regression")] = partial(forecast_regression, columns)
    return methods


def _compute_errors(forecasts: dict[Method, np.ndarray], outcomes: np.ndarray) -> dict[Method, float]:
    if np.isnan(outcomes).all():
        return {}
    return {method: float(np.nanmean(np.abs(outcomes - values))) for method, values in forecasts.items()}


def _select_method(forecasts: dict[Method, np.ndarray], outcomes: np.ndarray, origins: np.ndarray) -> Method:
    errors = _compute_errors(forecasts, outcomes)
    for method in sorted(errors, key=errors.__getitem__):
        if method.is_naive or _beats_baselines(method, forecasts, outcomes, origins):
            return method
    return PERSISTENCE


def _beats_baselines(
    method: Method, forecasts: dict[Method, np.ndarray], outcomes: np.ndarray, origins: np.ndarray
) -> bool:
    """A paired t-test against the best naive method, on blocks of origins, since nearby backtests overlap."""
    errors = _compute_errors(forecasts, outcomes)
    baseline = min((other for other in errors if other.is_naive), key=errors.__getitem__)
    gains = np.nansum(np.abs(outcomes - forecasts[baseline]) - np.abs(outcomes - forecasts[method]), axis=1)[:-1]
    block_gains = np.bincount((origins[:-1] - origins[0]) // outcomes.shape[1], gains)
    return bool(block_gains.sum() > MIN_T_STATISTIC * np.linalg.norm(block_gains))


def _estimate_scales(series: np.ndarray, origins: np.ndarray, horizon: int, method: Method) -> np.ndarray:
    """[origins, horizon]: the expected size of the errors, up to a factor for each step ahead."""
    scales = np.repeat(estimate_volatility(series)[origins - 1, None], horizon, axis=1)
    if method.period:  # such as traffic, which varies less at night
        cycles = get_previous_cycles(series, origins, horizon, method.period, SEASONAL_CYCLE_COUNT)
        scales = 0.5 * scales + cycles.std(axis=2)
    return scales


def _calibrate_interval(errors: np.ndarray, scales: np.ndarray, origins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The offsets of the interval's ends from the last forecast, from the signed `errors` of the earlier ones."""
    horizon = errors.shape[1]
    scores = np.divide(errors, scales, out=np.full(errors.shape, np.nan), where=scales > 0)
    is_calibrated = ~np.isnan(scores).all(axis=0)
    if not is_calibrated.any():
        return np.zeros(horizon), np.zeros(horizon)
    weights = 0.5 ** (HALF_LIFE_COUNT * (origins[-1] - origins) / (origins[-1] - origins[0]))
    effective_count = weights.sum() ** 2 / (weights @ weights)
    tail = max((1 - COVERAGE) / 2 - 0.5 / effective_count, 0)  # sample quantiles lie too far inside in small samples
    scores = scores[:, is_calibrated]
    quantiles = np.nanquantile(
        scores, [tail, 1 - tail], axis=0, method="inverted_cdf", weights=np.broadcast_to(weights[:, None], scores.shape)
    )
    steps = np.arange(horizon)
    quantiles = np.array([np.interp(steps, steps[is_calibrated], row) for row in quantiles])
    quantiles = ndimage.median_filter(quantiles, (1, 3), mode="nearest")
    return np.minimum(quantiles[0], 0) * scales[-1], np.maximum(quantiles[1], 0) * scales[-1]
