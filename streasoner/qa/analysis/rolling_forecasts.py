"""Forecasting methods that run from many origins at once.

An origin is the first step that is forecast. Each method returns [len(origins), horizon], and its row for an origin
depends only on the steps before that origin. Series have no missing values.
"""

import numpy as np

REGRESSION_LAGS = (1, 2, 3, 4, 6, 8, 12, 16, 24)
REGRESSION_PENALTY = 10.0  # the ridge penalty, in samples
VOLATILITY_WINDOW = 8


def forecast_recent_median(series: np.ndarray, origins: np.ndarray, horizon: int, window: int) -> np.ndarray:
    """Repeat the median of the last `window` values. With `window` 1 this is persistence."""
    steps = np.maximum(origins[:, None] - 1 - np.arange(window), 0)
    return np.repeat(np.median(series[steps], axis=1)[:, None], horizon, axis=1)


def get_previous_cycles(
    series: np.ndarray, origins: np.ndarray, horizon: int, period: int, cycle_count: int
) -> np.ndarray:
    """Return [origins, horizon, cycle_count]: the latest values at the same phase. No origin may precede `period`."""
    latest = origins[:, None] - period + np.arange(horizon) % period
    steps = latest[:, :, None] - period * np.arange(cycle_count)
    # Where the history has fewer cycles, they are repeated.
    available_count = latest[:, :, None] // period + 1
    return series[np.where(steps >= 0, steps, latest[:, :, None] - period * (np.arange(cycle_count) % available_count))]


def forecast_seasonal_median(
    series: np.ndarray, origins: np.ndarray, horizon: int, period: int, cycle_count: int
) -> np.ndarray:
    """Repeat the median of the last `cycle_count` cycles. With `cycle_count` 1 this is the seasonal naive forecast."""
    return np.median(get_previous_cycles(series, origins, horizon, period, cycle_count), axis=2)


def estimate_volatility(series: np.ndarray, window: int = VOLATILITY_WINDOW) -> np.ndarray:
    """Return, for each step, the mean absolute difference over the last `window` steps, shrunk toward its history."""
    totals = np.cumsum(np.abs(np.diff(series, prepend=series[0])))
    steps = np.arange(len(series))
    starts = np.maximum(steps - window, 0)
    recent = (totals - totals[starts]) / np.maximum(steps - starts, 1)
    return recent + 0.25 * totals / np.maximum(steps, 1)


def forecast_regression(columns: np.ndarray, origins: np.ndarray, horizon: int) -> np.ndarray:
    """Forecast the first of `columns` [series, steps] by a ridge regression on recent changes of all of them.

    Each step ahead has its own coefficients, which are refitted at every origin. Samples are weighted by the inverse
    of the local variance, so that one flood does not determine the fit. The penalty shrinks toward persistence.
    """
    series, steps = columns[0], np.arange(columns.shape[1])
    lagged = np.maximum(steps[:, None] - np.array(REGRESSION_LAGS), 0)
    features = np.hstack([column[:, None] - column[lagged] for column in columns])
    volatility = estimate_volatility(series)
    weights = np.divide(1, volatility, out=np.zeros(len(series)), where=volatility > 0)

    gram = np.zeros((features.shape[1], features.shape[1]))
    moments = np.zeros((features.shape[1], horizon))
    forecasts = np.repeat(series[origins - 1, None], horizon, axis=1)
    fitted_count = 0
    for index, origin in enumerate(origins):
        rows = np.arange(fitted_count, origin - horizon)  # the samples whose targets all precede `origin`
        fitted_count += len(rows)
        targets = (series[rows[:, None] + 1 + np.arange(horizon)] - series[rows, None]) * weights[rows, None]
        inputs = features[rows] * weights[rows, None]
        # Huber weights, from the error of persistence, bound the influence of a sudden jump.
        sizes = np.abs(targets).mean(1) / np.sqrt(horizon)
        weighted_inputs = inputs / np.maximum(sizes, 1)[:, None]
        gram += weighted_inputs.T @ inputs
        moments += weighted_inputs.T @ targets
        if fitted_count >= 2 * len(REGRESSION_LAGS):
            penalty = REGRESSION_PENALTY * np.diag(gram) / fitted_count
            penalty[penalty == 0] = 1
            forecasts[index] += np.linalg.solve(gram + np.diag(penalty), features[origin - 1]) @ moments
    return forecasts
