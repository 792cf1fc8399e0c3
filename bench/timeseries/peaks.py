"""Peak detection, and lags between the peaks of two series.

Format-1 checkpoints take the output of `find_peaks` as an input feature, so that output must not change.
"""

from collections.abc import Sequence
from statistics import median

import numpy as np
from scipy import ndimage

from bench.timeseries.preprocessing import EVENT_WIDTH, compute_top_hat, estimate_baseline_drift

MAX_PEAK_LAG = 15  # steps between a peak and the peak that it causes one edge downstream
RESPONSE_STEPS = 0.7  # a node's mean response time, which adds to the edge's lag in the lag between peaks


def find_local_maxima(heights: np.ndarray) -> np.ndarray:
    """Return a [nodes, steps] mask of the first maximum within 3 steps on either side, excluding both ends."""
    is_maximum = heights == ndimage.maximum_filter1d(heights, 7, axis=1)
    is_maximum[:, 1:] &= heights[:, 1:] > heights[:, :-1]
    is_maximum[:, [0, -1]] = False
    return is_maximum


def estimate_event_sign(values: np.ndarray) -> int:
    """Return 1 if the events in `values` ([nodes, steps]) are surges, and -1 if they are drops."""
    ranges = np.ptp(values, axis=1) + 1e-300
    return 1 if ((compute_top_hat(values).max(1) - compute_top_hat(-values).max(1)) / ranges).sum() >= 0 else -1


def find_peaks(values: np.ndarray, noise_scale: np.ndarray) -> list[dict[int, float]]:
    """Detect the surges that exceed the noise and the baseline drift.

    Args:
        values: [nodes, steps], without NaNs.
        noise_scale: [nodes, 1], from `estimate_noise_scale`.

    Returns:
        For each node, a mapping from a peak's step to its height above the baseline, in order of time.
    """
    heights = compute_top_hat(values)
    drift = estimate_baseline_drift(values - heights)
    threshold = 3.3 * noise_scale + 2.7 * drift + 0.011 * heights.max(1, keepdims=True)
    is_wide = ndimage.minimum_filter1d(heights, 3, axis=1) > 0.5 * threshold
    peaks: list[dict[int, float]] = [{} for _ in values]
    for node, step in np.argwhere(find_local_maxima(heights) & (heights > threshold) & is_wide).tolist():
        peaks[node][step] = heights[node, step]
    return peaks


def find_onset(series: np.ndarray, peak: int) -> int:
    """Return the first step of the rise to step `peak` that exceeds 20% of the peak's height."""
    start = max(peak - EVENT_WIDTH, 0)
    rise = series[start : peak + 1] - series[start : peak + 1].min()
    return start + int(np.flatnonzero(rise <= 0.2 * rise[-1])[-1]) + 1


def estimate_peak_lag(leader_steps: Sequence[int], follower_steps: Sequence[int], step_count: int) -> float | None:
    """Return the lag at which most peaks in `leader_steps` recur in `follower_steps`, or None if there is none.

    A peak whose response would fall at the end of the `step_count` steps, or after it, does not count as unmatched.
    """
    lags_by_peak = [
        {follower - leader for follower in follower_steps if 0 < follower - leader <= MAX_PEAK_LAG}
        for leader in leader_steps
    ]
    best_lags: list[int] = []
    for lag in sorted(set().union(*lags_by_peak)):
        close_lags = ({other for other in lags if abs(other - lag) <= 1} for lags in lags_by_peak)
        best_lags = max(best_lags, [min(lags) for lags in close_lags if lags], key=len)
    if not best_lags:
        return None
    expected_count = sum(leader + median(best_lags) < step_count - 2 for leader in leader_steps)
    return median(best_lags) if len(best_lags) > expected_count / 2 else None
