"""Rollout metrics in a form that processes can add up."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

MetricSums = dict[str, tuple[float, float]]  # for each metric, a sum and a count


def sum_metrics(**values: Sequence[ArrayLike]) -> MetricSums:
    """Return the sum and the count of each metric's values, which are numbers or arrays of any sizes."""
    flat_values = {name: np.hstack([[], *parts]) for name, parts in values.items()}
    return {name: (float(array.sum()), float(array.size)) for name, array in flat_values.items()}
