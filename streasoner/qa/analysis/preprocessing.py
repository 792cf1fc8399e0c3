"""Smoothing, correlation, and the linear trend and seasonal cycle of one series."""

from collections.abc import Sequence

import numpy as np
from scipy import fft, ndimage

MIN_CYCLES = 4
MAX_TREND_SAMPLES = 128


def compute_cross_products(first: np.ndarray, second: np.ndarray, max_lag: int) -> np.ndarray:
    """Return the sum of `first[t] * second[t + lag]` for each lag from `-max_lag` to `max_lag`."""
    size = fft.next_fast_len(len(first) + max_lag, real=True)
    products = fft.irfft(fft.rfft(first, size).conj() * fft.rfft(second, size), size)
    return np.concatenate([products[size - max_lag :], products[: max_lag + 1]])


def compute_autocorrelation(series: np.ndarray, max_lag: int) -> np.ndarray:
    """Return the autocorrelation of `series` for each lag from 0 to `max_lag`."""
    centered = series - series.mean()
    return compute_cross_products(centered, centered, max_lag)[max_lag:] / (centered @ centered + 1e-300)


def smooth_series(series: np.ndarray, width: int) -> np.ndarray:
    """Return the centered moving average of `series` over `width` steps."""
    return ndimage.uniform_filter1d(series, width, mode="nearest") if width > 1 else series


def compute_differences(series: np.ndarray, scale: int) -> np.ndarray:
    """Return the differences over `scale` steps of the moving average over `scale` steps, padded with zeros."""
    level = smooth_series(series, scale)
    return np.concatenate([np.zeros(scale), level[scale:] - level[:-scale]])


def interpolate_peak(curve: np.ndarray, index: int) -> float:
    """Return the position of the vertex of the parabola through `curve` at `index` and its two neighbors."""
    if not 0 < index < len(curve) - 1:
        return float(index)
    before, top, after = curve[index - 1 : index + 2]
    curvature = min(before - 2 * top + after, -1e-12)
    return index + float(np.clip(0.5 * (before - after) / curvature, -0.5, 0.5))


def fit_robust_line(series: np.ndarray) -> np.polynomial.Polynomial:
    """Return the Theil-Sen line through `series` as a function of the step. Events hardly affect it."""
    block_size = max(len(series) // MAX_TREND_SAMPLES, 1)
    block_means = _split_into_rows(series, block_size).mean(1)
    first, second = np.triu_indices(len(block_means), 1)
    slope = 0.0
    if len(first):
        slope = float(np.median((block_means[second] - block_means[first]) / (second - first))) / block_size
    intercept = float(np.median(series - slope * np.arange(len(series))))
    return np.polynomial.Polynomial([intercept, slope])


def estimate_cycle(series: np.ndarray, calendar_periods: Sequence[int] | None) -> tuple[int | None, np.ndarray]:
    """Select the period whose profile best predicts held-out cycles.

    Args:
        series: A series without missing values and without a linear trend.
        calendar_periods: The candidate periods in steps. If None, they are taken from the autocorrelation.

    Returns:
        The period or None, and the zero-mean seasonal component at each step.
    """
    periods = _find_candidate_periods(series) if calendar_periods is None else calendar_periods
    best_period, best_variance = None, 0.05 * series.var()
    for period in sorted(period for period in periods if 3 <= period <= len(series) // MIN_CYCLES):
        width = 1 if calendar_periods is None else min(period // 12, 5)
        cycles = _split_into_rows(smooth_series(series, width), period)
        cycles = cycles - cycles.mean(1, keepdims=True)
        leave_one_out = (cycles.sum(0) - cycles) / (len(cycles) - 1)
        explained_variance = cycles.var() - np.mean((cycles - leave_one_out) ** 2)
        if explained_variance > max(0.2 * cycles.var(), 1.05 * best_variance):
            best_period, best_variance = period, explained_variance
    if best_period is None:
        return None, np.zeros(len(series))
    cycles = np.sort(_split_into_rows(series, best_period), axis=0)
    trim_count = max(len(cycles) // 8, 1)  # a trimmed mean keeps a single event out of the profile
    profile = cycles[trim_count:-trim_count].mean(0)
    return best_period, np.resize(profile - profile.mean(), len(series))


def _find_candidate_periods(series: np.ndarray) -> list[int]:
    max_period = len(series) // (MIN_CYCLES + 2)
    if max_period < 4:
        return []
    correlation = compute_autocorrelation(series - smooth_series(series, max_period), max_period)
    after_trough = np.where(np.minimum.accumulate(correlation) < 0, correlation, -1)
    period = int(after_trough.argmax())
    if after_trough[period] < 0.15 or period < 3:
        return []
    harmonics = [period // divisor for divisor in range(2, 8) if period % divisor == 0 and period // divisor > 3]
    return [period, 7 * period, *harmonics]


def _split_into_rows(series: np.ndarray, length: int) -> np.ndarray:
    return series[: len(series) // length * length].reshape(-1, length)
