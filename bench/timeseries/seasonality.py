"""Estimation of a periodic profile that all nodes of a network share."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

DAY_STEPS, YEAR_STEPS = 24, 52  # a day of hours, and a year of weeks
MAX_GAIN_DEVIATION = 0.2  # of one node's profile from the shared one
_NEIGHBOUR_OFFSETS = np.array([-4, -3, -2, 2, 3, 4])  # in Fourier bins


class SeasonalProfile(NamedTuple):
    """A `period` in steps (0 for none), and the profile's `values` at every step."""

    period: int
    values: np.ndarray


def compute_common_series(values: np.ndarray) -> np.ndarray:
    """Average the rows of `values` ([nodes, steps], centred) with inverse-variance weights, to suppress events."""
    weights = 1 / (values.var(1) + 1e-300)
    return (weights / weights.sum()) @ values


def measure_harmonics(series: np.ndarray, period: int, harmonic_count: int) -> np.ndarray:
    """Return the log ratio of the power at each harmonic of `period` to the mean power at nearby frequencies."""
    changes = np.diff(series)
    frequencies = np.arange(1, harmonic_count + 1)[:, None] / period + np.append(0, _NEIGHBOUR_OFFSETS) / len(changes)
    power = np.abs(np.exp(2j * np.pi * frequencies[..., None] * np.arange(len(changes))) @ changes) ** 2 + 1e-300
    return np.log(power[:, 0] / power[:, 1:].mean(1))


def fit_seasonal_profile(series: np.ndarray, period: int, harmonic_count: int) -> SeasonalProfile:
    """Fit `harmonic_count` harmonics of `period` to `series` by least squares."""
    if not period or len(series) < period:
        return SeasonalProfile(0, np.zeros(len(series)))
    basis, pseudoinverse = _build_harmonic_basis(len(series), period, harmonic_count)
    profile = basis @ (pseudoinverse @ series)
    return SeasonalProfile(period, profile - profile.mean())


def remove_seasonal_profile(values: np.ndarray, profile: SeasonalProfile) -> np.ndarray:
    """Subtract from each row of `values` its own multiple of `profile`."""
    gains = values @ profile.values / (profile.values @ profile.values + 1e-300)
    return values - gains.clip(1 - MAX_GAIN_DEVIATION, 1 + MAX_GAIN_DEVIATION)[:, None] * profile.values


@lru_cache(maxsize=512)
def _build_harmonic_basis(step_count: int, period: int, harmonic_count: int) -> tuple[np.ndarray, np.ndarray]:
    angles = 2 * np.pi / period * np.outer(np.arange(step_count), np.arange(1, harmonic_count + 1))
    basis = np.column_stack([np.ones(step_count), np.cos(angles), np.sin(angles)])
    return basis, np.linalg.pinv(basis)
