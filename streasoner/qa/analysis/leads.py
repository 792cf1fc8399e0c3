"""The lag between two series by cross-correlation, with a p-value that is valid for smooth and bursty series."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage, special

from streasoner.qa.analysis.preprocessing import (
    compute_autocorrelation,
    compute_cross_products,
    compute_differences,
    interpolate_peak,
)

MAX_LAG = 24  # in each direction, in units of the scale
MIN_CORRELATION = 0.3  # a lower correlation is weak evidence at any p-value
SINGLE_EVENT_CORRELATION = 0.8  # from this correlation up, one event is sufficient
SIGNIFICANCE_LEVEL = 0.01


class Lead(NamedTuple):
    """The lag at which the differences of two series correlate best."""

    lag: float  # steps by which the second series follows the first; negative if it leads
    low: float  # the range of lags that fit about as well
    high: float
    correlation: float
    p_value: float  # corrected for every lag and scale that was tested
    scale: int  # the differences are over this many steps
    amplitude_ratio: float  # of the first series' differences to the second's

    @property
    def is_significant(self) -> bool:
        """Whether the correlation is both high and statistically significant."""
        return self.correlation >= MIN_CORRELATION and self.p_value < SIGNIFICANCE_LEVEL


NO_LEAD = Lead(0, 0, 0, 0, 1, 1, 1)


def find_lead(first: np.ndarray, second: np.ndarray) -> Lead:
    """Estimate the lag by which `second` follows `first`.

    Differences over 1, 2, 4, ... steps are tested, because quantization hides a slow change in a single step.

    Returns:
        The best fit, or `NO_LEAD` if a series is too short or constant.
    """
    if len(first) < 12 or not (np.ptp(first) and np.ptp(second)):
        return NO_LEAD
    correlation_time = max(_estimate_correlation_time(first), _estimate_correlation_time(second))
    max_scale = max(min(correlation_time, len(first) // (3 * MAX_LAG)), 1)
    leads = [_find_lead_at_scale(first, second, 2**power) for power in range(max_scale.bit_length())]
    leads = [lead._replace(p_value=min(1.0, lead.p_value * len(leads))) for lead in leads]
    most_significant = min(leads, key=lambda lead: (not lead.is_significant, lead.p_value, lead.scale))
    if not most_significant.is_significant:
        return most_significant
    # Noise lowers the correlation and shifts its peak, and a scale coarser than the noise requires widens the peak.
    consistent = [
        lead for lead in leads if lead.is_significant or abs(lead.lag - most_significant.lag) <= 3 * lead.scale
    ]
    max_correlation = max(lead.correlation for lead in consistent)
    finest = next(lead for lead in consistent if lead.correlation >= 0.95 * max_correlation)
    return finest._replace(p_value=most_significant.p_value)


def _compute_block_p_value(x: np.ndarray, y: np.ndarray, lag: int, block_length: int) -> float:
    """A self-normalized test over blocks, which a few coinciding events cannot pass."""
    products = x[max(-lag, 0) : len(x) - max(lag, 0)] * y[max(lag, 0) : len(y) + min(lag, 0)]
    block_sums = np.add.reduceat(products, np.arange(0, len(products), block_length))
    return float(special.ndtr(-block_sums.sum() / (np.linalg.norm(block_sums) + 1e-300)))


def _estimate_correlation_time(series: np.ndarray) -> int:
    """The steps until the autocorrelation has halved. Coarser scales would merge unrelated spikes."""
    correlation = compute_autocorrelation(series, len(series) // 4)[1:]
    decayed_lags = np.flatnonzero(correlation < max(correlation[0] / 2, 0.05))
    return int(decayed_lags[0]) + 1 if len(decayed_lags) else len(correlation)


def _find_lead_at_scale(first: np.ndarray, second: np.ndarray, scale: int) -> Lead:
    stride = max(scale // 4, 1)
    x, y = (compute_differences(series, scale)[scale::stride] for series in (first, second))
    x, y = x - x.mean(), y - y.mean()
    if not (x.any() and y.any()):
        return NO_LEAD
    max_lag = min(MAX_LAG * scale // stride, len(x) // 2)
    curve = compute_cross_products(x, y, max_lag) / np.sqrt((x @ x) * (y @ y))
    index = int(curve.argmax())
    correlation = float(np.clip(curve[index], 0, 1 - 1e-9))

    # Bartlett's variance for autocorrelated series, over only the steps in which both series vary.
    autocorrelation_products = compute_autocorrelation(x, max_lag) * compute_autocorrelation(y, max_lag)
    variance_inflation = max(1 + 2 * float(autocorrelation_products[1:].sum()), 1.0)
    x_energy, y_energy = (ndimage.uniform_filter1d(z**2, 2 * max_lag, mode="reflect") / (z @ z) for z in (x, y))
    effective_size = min(len(x), 1 / (x_energy @ y_energy + 1e-300)) / variance_inflation
    degrees_of_freedom = max(effective_size - 2, 1)
    t_statistic = correlation * np.sqrt(degrees_of_freedom / (1 - correlation**2))
    p_value = float(special.stdtr(degrees_of_freedom, -t_statistic))
    if correlation < SINGLE_EVENT_CORRELATION:
        p_value = max(p_value, _compute_block_p_value(x, y, index - max_lag, round(2 * variance_inflation)))
    test_count = max((2 * max_lag + 1) / variance_inflation, 1)

    standard_error = (1 - correlation**2) / np.sqrt(degrees_of_freedom)
    regions, _ = ndimage.label(curve >= correlation - standard_error - 1e-9)
    low, high = np.flatnonzero(regions == regions[index])[[0, -1]] - max_lag
    lag = interpolate_peak(curve, index) - max_lag
    return Lead(
        lag=lag * stride,
        low=min(low, lag) * stride,
        high=max(high, lag) * stride,
        correlation=correlation,
        p_value=min(1.0, p_value * test_count),
        scale=scale,
        amplitude_ratio=float(x.std() / y.std()),
    )
