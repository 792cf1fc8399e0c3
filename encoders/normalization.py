"""Scales series to a common range. The text header before each series carries what the scaling removes."""

from typing import NamedTuple

import numpy as np


class ScaledSeries(NamedTuple):
    """Series in normalized units. The original values are `center + scale * values`."""

    values: np.ndarray  # [nodes, steps], with no missing value
    center: np.ndarray  # [nodes, 1]
    scale: np.ndarray  # [nodes, 1]


def fill_missing_values(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Interpolate missing values linearly in time. A node with no observed value becomes zero.

    Args:
        values: [nodes, steps], with NaN for a missing value.
        offsets: [steps], the time of each step.
    """
    missing_mask = np.isnan(values)
    filled = np.array(values, dtype=np.float64)
    for node in np.flatnonzero(missing_mask.any(axis=1)):
        observed_mask = ~missing_mask[node]
        if observed_mask.any():
            filled[node] = np.interp(offsets, offsets[observed_mask], values[node, observed_mask])
        else:
            filled[node] = 0.0
    return filled


def scale_by_range(values: np.ndarray) -> ScaledSeries:
    """Subtract each node's median and divide by its range, so that the result does not depend on the unit."""
    sorted_values = np.sort(values, axis=1)
    step_count = values.shape[1]
    center = (sorted_values[:, [(step_count - 1) // 2]] + sorted_values[:, [step_count // 2]]) / 2
    value_range = sorted_values[:, -1:] - sorted_values[:, :1]
    scale = np.where(value_range > 0, value_range, 1.0)
    return ScaledSeries((values - center) / scale, center, scale)


def scale_stbench(values: np.ndarray) -> ScaledSeries:
    """Scale as STReasoner does: subtract the mean, and shrink a largest deviation above 3 to 3."""
    center = values.mean(axis=1, keepdims=True)
    scale = np.maximum(np.abs(values - center).max(axis=1, keepdims=True) / 3, 1.0)
    return ScaledSeries((values - center) / scale, center, scale)
