"""Cross-correlation between the first differences of two series."""

import numpy as np

from bench.timeseries.peaks import MAX_PEAK_LAG


def compute_cross_correlation(first: np.ndarray, second: np.ndarray, max_lag: int) -> np.ndarray:
    """Return the correlation of first differences at each lag from `-max_lag` to `max_lag`.

    At a positive lag `second` follows `first`. `max_lag` is reduced to the largest lag that the series allow.
    """
    x, y = (changes - changes.mean() for changes in (np.diff(first), np.diff(second)))
    max_lag = min(max_lag, len(x) - 1)
    return np.correlate(np.pad(y, max_lag), x, "valid") / (np.sqrt((x @ x) * (y @ y)) + 1e-300)


def compute_lagged_correlation(first: np.ndarray, second: np.ndarray, max_lag: int = MAX_PEAK_LAG) -> tuple[int, float]:
    """Return the lag of `second` behind `first` with the highest cross-correlation, and that correlation."""
    correlations = compute_cross_correlation(first, second, max_lag)
    return int(correlations.argmax()) - len(correlations) // 2, float(correlations.max())


def estimate_lead_direction(first: np.ndarray, second: np.ndarray, max_lag: int, threshold: float) -> int:
    """Apply the lead-lag rule: compare the best correlation at positive lags with the best at negative lags.

    Lag 0 counts towards `threshold` only, so the rule also orders series whose lag is shorter than one step.

    Returns:
        1 if `first` leads, -1 if `second` leads, and 0 if no correlation reaches `threshold`.
    """
    correlations = compute_cross_correlation(first, second, max_lag)
    zero_index = len(correlations) // 2
    if not zero_index or correlations.max() < threshold:
        return 0
    return int(np.sign(correlations[zero_index + 1 :].max() - correlations[:zero_index].max()))
