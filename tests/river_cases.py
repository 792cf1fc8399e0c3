"""A small river network whose answers are known by construction."""

from functools import partial

import numpy as np
import pandas as pd

from streasoner import ask

ask_estimators = partial(ask, model=None)

EDGES = [("Mill", "Bridge"), ("Bridge", "Lower Weir"), ("S12", "Lower Weir")]


def make_pulse(step_count, peak, width):
    """Return a Gaussian pulse of height 1 with the standard deviation `width`."""
    return np.exp(-0.5 * ((np.arange(step_count) - peak) / width) ** 2)


def make_river(seed=0):
    """Return hourly series and edges. A flood peaks at Mill at 06:00 on 20 March, and 3 and 8 hours later below."""
    noise = np.random.default_rng(seed).normal(0, 0.1, (4, 480))
    levels = [
        10 + 50 * make_pulse(480, 222, 4),
        12 + 48 * make_pulse(480, 225, 4),
        17 + 45 * make_pulse(480, 230, 4.3),
        np.full(480, 5),
    ]
    times = pd.date_range("2024-03-11", periods=480, freq="h", name="time")
    return pd.DataFrame((levels + noise).T.round(2), times, ["Mill", "Bridge", "Lower Weir", "S12"]), EDGES
