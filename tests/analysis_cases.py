"""Builders of small networks and of independent random series, for the tests of the analyses."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from streasoner import Link, Observation
from streasoner.qa.analysis.context import AnalysisContext
from tests.river_cases import make_pulse


def make_context(series, edges=(("Up", "Down"),), interval="h"):
    """Return the context of `series`, a dict of arrays by node name. With `edges` None there is no graph."""
    names, values = tuple(series), np.array(list(series.values()), dtype=float)
    links = None if edges is None else tuple(Link(names.index(a), names.index(b)) for a, b in edges)
    times = pd.date_range("2024-01-01", periods=values.shape[1], freq=interval).to_numpy()
    return AnalysisContext(Observation(values, names, links, times))


def make_autoregression(rng, step_count, coefficient):
    return lfilter([1], [1, -coefficient], rng.normal(size=step_count))


NULL_SERIES = {
    "white noise": lambda rng: rng.normal(size=300),
    "random walk": lambda rng: make_autoregression(rng, 600, 1),
    "very smooth": lambda rng: lfilter([1], [1, -0.97], make_autoregression(rng, 1000, 0.97)),
    "sparse counts": lambda rng: rng.poisson(0.05, 700).astype(float),
    "short": lambda rng: make_autoregression(rng, 40, 0.8),
    "simultaneous bursts": lambda rng: np.cumsum(rng.normal(size=1000) * make_pulse(1000, 400, 30)),
    "storms": lambda rng: lfilter([1], [1, -0.9], rng.exponential(size=2000) * (rng.random(2000) < 0.01)),
}
