"""Imputation, outlier removal, and estimates of the baseline and the noise. Arrays are [nodes, steps]."""

import numpy as np
from scipy import ndimage

from synth.common.observation import Observation

EVENT_WIDTH = 11  # steps; a narrower excursion is an event, and a wider one is part of the baseline


def fill_missing_values(values: np.ndarray) -> np.ndarray:
    """Return a copy of `values` with NaNs interpolated linearly. A row without any value becomes zeros."""
    missing = np.isnan(values)
    filled, steps = np.where(missing, 0.0, values), np.arange(values.shape[1])
    for node in np.flatnonzero(missing.any(1) & ~missing.all(1)):
        filled[node] = np.interp(steps, steps[~missing[node]], values[node, ~missing[node]])
    return filled


def remove_spikes(values: np.ndarray) -> np.ndarray:
    """Replace single-step outliers by the 3-step median. An event's peak is kept, since its neighbours are high too."""
    narrow_median = ndimage.median_filter(values, (1, 3), mode="mirror")
    wide_median = ndimage.median_filter(values, (1, EVENT_WIDTH), mode="mirror")
    return np.where(np.abs(values - narrow_median) > 0.55 * np.abs(values - wide_median), narrow_median, values)


def compute_top_hat(values: np.ndarray) -> np.ndarray:
    """Return each value's height above the baseline (a white top-hat filter, which ignores level shifts and slopes)."""
    return values - ndimage.grey_opening(values, (1, EVENT_WIDTH), mode="nearest")


def compute_row_median(values: np.ndarray) -> np.ndarray:
    """Return the upper median of each row as [nodes, 1]. On short rows this is much faster than `np.median`."""
    middle = values.shape[1] // 2
    return np.partition(values, middle, axis=1)[:, middle, None]


def estimate_baseline_drift(baseline: np.ndarray) -> np.ndarray:
    """Return the median absolute change of `baseline` over `EVENT_WIDTH // 2` steps, as [nodes, 1]."""
    offset = min(EVENT_WIDTH // 2, baseline.shape[1] - 1)
    return compute_row_median(np.abs(baseline[:, offset:] - baseline[:, : baseline.shape[1] - offset]))


def estimate_noise_scale(values: np.ndarray) -> np.ndarray:
    """Return the median absolute second difference as [nodes, 1], which is robust to slopes and events.

    For a quantized series the result is at least 0.4 times the quantization step.
    """
    changes = np.abs(np.diff(values, axis=1, prepend=values[:, :1]))
    resolution = np.where(changes > 0, changes, np.inf).min(1, keepdims=True)
    second_differences = np.abs(np.diff(values, 2, axis=1, prepend=values[:, :1], append=values[:, -1:]))
    return np.maximum(compute_row_median(second_differences), np.where(np.isinf(resolution), 0, 0.4 * resolution))


def get_step_duration(observation: Observation) -> np.timedelta64 | None:
    """Return the median time between samples, or None if they have no dates."""
    if observation.times is None or observation.times.dtype.kind != "M" or observation.steps < 2:
        return None
    return np.median(np.diff(observation.times))
