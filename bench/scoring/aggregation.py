"""Combines several sampled completions of one prompt: median forecasts, majority voting and pass@k."""

from collections import Counter
from collections.abc import Iterable, Sequence
from math import comb
from typing import NamedTuple

import numpy as np

from bench.item import Item
from bench.scoring.parsing import parse_forecast

PREDICTION_INTERVAL_LEVEL = 0.8


class SampledForecast(NamedTuple):
    """A forecast from sampled completions. Each array has one value per step, in the unit of the series."""

    median: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    sample_count: int  # the completions that could be parsed


def fit_length(values: Sequence[float], length: int) -> np.ndarray:
    """Truncate `values` to `length`, or pad them with the last value, as ST-Bench does."""
    return np.pad(np.asarray(values[:length], float), (0, max(0, length - len(values))), mode="edge")


def aggregate_forecast_samples(
    item: Item, completions: Iterable[str], horizon: int, level: float = PREDICTION_INTERVAL_LEVEL
) -> SampledForecast | None:
    """Compute the stepwise median and a central prediction interval of sampled forecasts.

    Args:
        item: The forecasting item that was prompted. Its answer is not read.
        completions: Completions sampled at a positive temperature. Those that cannot be parsed are ignored.
        horizon: The number of steps. Each sample is padded or truncated to it.
        level: Nominal coverage of the interval. It needs `(1 + level) / (1 - level)` samples: 9 for 80%.

    Returns:
        The forecast, or None if no completion could be parsed.
    """
    forecasts = [parse_forecast(item, completion) for completion in completions]
    samples = [fit_length(forecast, horizon) for forecast in forecasts if forecast]
    if not samples:
        return None
    # Weibull plotting positions make the expected coverage of a further sample equal to `level`.
    lower, median, upper = np.quantile(samples, [(1 - level) / 2, 0.5, (1 + level) / 2], axis=0, method="weibull")
    return SampledForecast(median, lower, upper, len(samples))


def find_majority_index(answers: Sequence[str | None]) -> int:
    """Return the index of the first sample with the most frequent answer. An unparsed answer (None) has no vote."""
    votes = Counter(answer.casefold() for answer in answers if answer is not None)
    return max(range(len(answers)), key=lambda index: votes[(answers[index] or "").casefold()])


def estimate_pass_at_k(sample_count: int, correct_count: int, k: int) -> float:
    """Return the unbiased estimate of the probability that at least one of `k` samples is correct."""
    return 1 - comb(sample_count - correct_count, k) / comb(sample_count, k)
