"""95% confidence intervals from a cluster bootstrap: the items of one scenario are not independent."""

import warnings
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy import stats
lazy from statsmodels.stats.proportion import proportion_confint

RESAMPLE_COUNT = 2000
NORMAL_QUANTILE = 1.959964  # of a two-sided 95% interval
_MAX_DRAWS_PER_BATCH = 250_000


def compute_ratio_ci(
    numerators: ArrayLike, denominators: ArrayLike, scenarios: Sequence[str], seed: int = 0
) -> list[float] | None:
    """Compute the percentile bootstrap interval of `sum(numerators) / sum(denominators)`.

    Args:
        numerators: One value per item.
        denominators: One non-negative value per item.
        scenarios: The scenario of each item. Whole scenarios are resampled.
        seed: Seed of the resampling.

    Returns:
        `[low, high]`, or None if every denominator is zero.
    """
    clusters = _index_clusters(scenarios)
    numerator_sums = np.bincount(clusters, np.asarray(numerators, float))
    denominator_sums = np.bincount(clusters, np.asarray(denominators, float))
    if not denominator_sums.any():
        return None
    if len(numerator_sums) == 1:
        return [float(numerator_sums[0] / denominator_sums[0])] * 2
    # A resample whose denominators are all zero has no ratio. scipy warns about it, and it is discarded below.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        ratios = stats.bootstrap(
            (numerator_sums, denominator_sums),
            lambda numerator, denominator, axis: numerator.sum(axis) / denominator.sum(axis),
            n_resamples=RESAMPLE_COUNT,
            batch=max(1, _MAX_DRAWS_PER_BATCH // len(numerator_sums)),
            paired=True,
            method="percentile",
            rng=np.random.default_rng(seed),
        ).bootstrap_distribution
    return np.quantile(ratios[np.isfinite(ratios)], [0.025, 0.975]).tolist()


def compute_mean_ci(values: ArrayLike, scenarios: Sequence[str], seed: int = 0) -> list[float]:
    """Compute the percentile bootstrap interval of the mean of `values`. See `compute_ratio_ci` for the arguments."""
    interval = compute_ratio_ci(values, np.ones(len(scenarios)), scenarios, seed)
    assert interval is not None  # every denominator is 1
    return interval


def compute_proportion_ci(scores: ArrayLike, scenarios: Sequence[str], seed: int = 0) -> list[float]:
    """Compute the interval of an accuracy: the union of the bootstrap and Wilson intervals.

    The bootstrap alone is too narrow when there are few successes or few failures.

    Args:
        scores: One score in [0, 1] per item.
        scenarios: The scenario of each item.
        seed: Seed of the resampling.

    Returns:
        `[low, high]`.
    """
    low, high = compute_mean_ci(scores, scenarios, seed)
    # If all scenarios have the same score, the data give no evidence that the items of a scenario are independent.
    trial_count = len(scenarios) if high - low > 1e-12 else int(_index_clusters(scenarios).max()) + 1
    success_count = np.mean(np.asarray(scores, float)) * trial_count
    wilson_low, wilson_high = proportion_confint(success_count, trial_count, method="wilson")
    return [min(low, float(wilson_low)), max(high, float(wilson_high))]


def compute_paired_difference_ci(differences: ArrayLike, scenarios: Sequence[str], seed: int = 0) -> list[float]:
    """Compute the interval of a paired difference in accuracy: the union of the bootstrap and Agresti-Min intervals.

    Args:
        differences: One difference in [-1, 1] per item.
        scenarios: The scenario of each item.
        seed: Seed of the resampling.

    Returns:
        `[low, high]`.
    """
    low, high = compute_mean_ci(differences, scenarios, seed)
    # Agresti and Min add half an observation to each cell of the 2 x 2 table.
    values = np.append(np.asarray(differences, float), [-1, 0, 0, 1])
    weights = np.append(np.ones(len(scenarios)), [0.5] * 4)
    center = float(np.average(values, weights=weights))
    variance = float(np.average((values - center) ** 2, weights=weights))
    half_width = NORMAL_QUANTILE * float(variance / weights.sum()) ** 0.5
    return [min(low, max(-1.0, center - half_width)), max(high, min(1.0, center + half_width))]


def compute_multi_seed_ci(
    values: np.ndarray, weights: np.ndarray, scenarios: Sequence[str], seed: int = 0
) -> list[float]:
    """Compute the interval of a weighted mean over items and training seeds.

    There are too few seeds to resample, so their Student's t half-width is added in quadrature to the bootstrap
    half-width over scenarios.

    Args:
        values: Shape [training seeds, items].
        weights: One positive weight per item.
        scenarios: The scenario of each item.
        seed: Seed of the resampling.

    Returns:
        `[low, high]`.
    """
    seed_means = values @ weights / weights.sum()
    scenario_interval = compute_ratio_ci(values.mean(axis=0) * weights, weights, scenarios, seed)
    assert scenario_interval is not None  # the weights are positive
    seed_half_width = 0.0
    if len(seed_means) > 1:
        seed_half_width = stats.t.ppf(0.975, len(seed_means) - 1) * stats.sem(seed_means)
    half_width = np.hypot(seed_half_width, (scenario_interval[1] - scenario_interval[0]) / 2)
    return [float(seed_means.mean() - half_width), float(seed_means.mean() + half_width)]


def _index_clusters(scenarios: Sequence[str]) -> np.ndarray:
    """Return the cluster index of each item. With a single scenario, each item is its own cluster."""
    clusters = np.unique(np.asarray(scenarios), return_inverse=True)[1]
    return clusters if clusters.any() else np.arange(len(clusters))
