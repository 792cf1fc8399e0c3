"""Classification of a network's regime from its value type, its daily harmonics and the shape of its events."""

import numpy as np

from bench.timeseries.seasonality import DAY_STEPS, YEAR_STEPS, compute_common_series, measure_harmonics
from synth.generators.domain import Regime

# The period of each regime's profile, and the number of harmonics to fit.
REGIME_PROFILES: dict[Regime, tuple[int, int]] = {
    "runoff": (0, 0),
    "rush_hour": (DAY_STEPS, 5),
    "load": (DAY_STEPS, 1),
    "outbreak": (YEAR_STEPS, 1),
}
_CONTINUOUS_REGIMES: tuple[Regime, ...] = ("runoff", "rush_hour", "load")
# A multinomial logistic regression, fitted to validation scenarios of the `hard` suite. There is one row for each of
# `_CONTINUOUS_REGIMES`, and the columns are those of `compute_regime_features` and the intercept.
REGIME_WEIGHTS = np.array(
    [
        [-1.01, -0.69, -0.52, 0.08, -0.05, 0.03, 1.5, 3.08],
        [-0.59, 1.69, 1.02, 0.24, 0.07, 0.0, -0.06, -3.26],
        [1.6, -1.0, -0.51, -0.32, -0.02, -0.03, -1.44, 0.18],
    ]
)


def compute_regime_features(log_values: np.ndarray) -> np.ndarray:
    """Return the strengths of five daily harmonics, and the log kurtosis and the skewness of the changes."""
    harmonics = measure_harmonics(compute_common_series(log_values), DAY_STEPS, 5)
    changes = log_values[:, 2:] - log_values[:, :-2]
    changes = changes / (changes.std(1, keepdims=True) + 1e-300)
    return np.array([*harmonics, np.log((changes**4).mean() + 1e-12), (changes**3).mean()])


def score_regimes(log_values: np.ndarray, is_count_data: bool) -> dict[Regime, float]:
    """Return a logit for each regime. `log_values` is [nodes, steps], centred, without NaNs."""
    logits = REGIME_WEIGHTS @ np.append(compute_regime_features(log_values), 1)
    return dict(zip(_CONTINUOUS_REGIMES, logits.tolist(), strict=True)) | {
        "outbreak": 100.0 if is_count_data else -100.0
    }
