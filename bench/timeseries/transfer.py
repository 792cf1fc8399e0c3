"""Transfer function models: a series as the sum of its inputs, each delayed, smoothed and weighted, plus a residual."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

LAGS = (0.5, 2.0, 4.0, 6.0)  # candidate delays, in steps
RESPONSE_TIMES = (0.75, 3.0)  # candidate time constants of the first-order response, in steps
KERNEL_LENGTH = 24
PROJECTION_STRIDE = 8  # between the shifts of the factor that are projected out
SWEEP_COUNT = 2  # of coordinate descent
WEIGHT_RANGE = (0.7, 0.95)
FACTOR_SHIFTS = tuple(range(-8, 9))  # candidate delays of a node behind the common factor, in steps
FACTOR_WEIGHT_RANGE = (0.0, 3.0)
SMOOTHING_SIGMA, BASELINE_SIGMA = 0.8, 10.0  # of the band-pass filter that precedes a fit, in steps
SLOW_RESPONSE_PENALTY = 1.03  # multiplies the loss of the slow response, which is the rarer one


class TransferFit(NamedTuple):
    """The model of one series.

    Attributes:
        response_index: Into `RESPONSE_TIMES`.
        lag_indices: For each input, into `LAGS`; for the common factor, into `FACTOR_SHIFTS`.
        weights: For each input.
        terms: [inputs, steps], what each input contributes.
        losses: The mean absolute residual of the best fit at each of `RESPONSE_TIMES`.
    """

    response_index: int
    lag_indices: tuple[int, ...]
    weights: tuple[float, ...]
    terms: np.ndarray
    losses: tuple[float, ...]


@cache
def _build_kernels() -> np.ndarray:
    """Return [response times, lags, KERNEL_LENGTH]: the impulse responses to a linearly interpolated input."""
    time = np.arange(0.025, KERNEL_LENGTH, 0.05)
    interpolation = np.maximum(1 - np.abs(time[:, None] - np.arange(KERNEL_LENGTH)), 0)
    elapsed = time - np.array(LAGS)[:, None]
    kernels = (np.exp(-np.abs(elapsed) / np.array(RESPONSE_TIMES)[:, None, None]) * (elapsed > 0)) @ interpolation
    return kernels / kernels.sum(-1, keepdims=True)


def apply_kernel(series: np.ndarray, response_index: int, lag_index: int) -> np.ndarray:
    """Return the response to `series` ([..., steps]) for one of `RESPONSE_TIMES` and one of `LAGS`."""
    kernel = _build_kernels()[response_index, lag_index]
    return ndimage.convolve1d(series, kernel, mode="constant", origin=-(KERNEL_LENGTH // 2))


def compute_candidate_responses(values: np.ndarray) -> np.ndarray:
    """Return [nodes, response times, lags, steps]: every candidate response to each row of `values`."""
    padded = np.pad(values, ((0, 0), (KERNEL_LENGTH - 1, 0)))
    history = np.ascontiguousarray(sliding_window_view(padded, KERNEL_LENGTH, axis=1)[..., ::-1])
    responses = history @ _build_kernels().reshape(-1, KERNEL_LENGTH).T
    return responses.transpose(0, 2, 1).reshape(len(values), len(RESPONSE_TIMES), len(LAGS), -1)


def apply_band_pass(values: np.ndarray) -> np.ndarray:
    """Suppress the step-to-step noise and the slow baseline of `values` ([..., steps])."""
    smoothed = ndimage.gaussian_filter1d(values, SMOOTHING_SIGMA, mode="nearest")
    return smoothed - ndimage.gaussian_filter1d(values, BASELINE_SIGMA, mode="reflect")


def shift_series(values: np.ndarray, shifts: Sequence[int]) -> np.ndarray:
    """Delay `values` by each of `shifts`, repeating its ends. `values` is [steps] or [shifts, steps]."""
    step_count = values.shape[-1]
    indices = (np.arange(step_count) - np.array(shifts)[:, None]).clip(0, step_count - 1)
    return values[indices] if values.ndim == 1 else np.take_along_axis(values, indices, axis=1)


def compute_factor_responses(factor: np.ndarray) -> np.ndarray:
    """Return [response times, shifts, steps]: every candidate response to a common `factor` ([steps])."""
    return np.array([shift_series(series, FACTOR_SHIFTS) for series in (factor, apply_kernel(factor, 1, 0))])


def fit_transfer_model(
    output: np.ndarray, inputs: Sequence[np.ndarray], factor: np.ndarray | None = None
) -> TransferFit:
    """Choose a response time, and each input's lag and weight, by coordinate descent on the absolute residual.

    Args:
        output: [steps], the series to explain.
        inputs: For each input, its rows of `compute_candidate_responses`.
        factor: From `compute_factor_responses`. If given, it is the last input of the result.
    """
    fits = []
    for response_index in range(len(RESPONSE_TIMES)):
        candidates = [responses[response_index] for responses in inputs]
        fits.append(_fit_terms(output, candidates, None if factor is None else factor[response_index]))
    losses = tuple(float(np.abs(output - terms.sum(0)).mean()) for *_, terms in fits)
    response_index = int(losses[1] * SLOW_RESPONSE_PENALTY < losses[0])
    return TransferFit(response_index, *fits[response_index], losses)


def _fit_terms(
    output: np.ndarray, inputs: list[np.ndarray], factor: np.ndarray | None
) -> tuple[tuple[int, ...], tuple[float, ...], np.ndarray]:
    """Return the chosen candidate, the weight and the term of each input, and then of `factor`."""
    count = len(inputs) + (factor is not None)
    terms, indices, weights = np.zeros((count, len(output))), [0] * count, [0.0] * count
    if factor is not None:
        # The inputs also carry the common factor, so their lags are chosen on what the factor cannot explain.
        basis = np.linalg.qr(factor[::PROJECTION_STRIDE].T)[0]
        projected = [responses - responses @ basis @ basis.T for responses in inputs]
        residual = output - output @ basis @ basis.T
    else:
        projected, residual = inputs, output
    projected_terms = np.zeros((len(inputs), len(output)))
    for _ in range(min(len(inputs), SWEEP_COUNT)):
        for index, responses in enumerate(projected):
            target = residual + projected_terms[index]
            indices[index], weights[index] = _choose_candidate(target, responses, WEIGHT_RANGE)
            projected_terms[index] = weights[index] * responses[indices[index]]
            terms[index] = weights[index] * inputs[index][indices[index]]
            residual = target - projected_terms[index]
    if factor is not None:
        indices[-1], weights[-1] = _choose_candidate(output - terms.sum(0), factor, FACTOR_WEIGHT_RANGE)
        terms[-1] = weights[-1] * factor[indices[-1]]
    return tuple(indices), tuple(weights), terms


def _choose_candidate(
    target: np.ndarray, candidates: np.ndarray, weight_range: tuple[float, float]
) -> tuple[int, float]:
    """Return the row of `candidates` with the least absolute residual, and its clipped least-squares weight."""
    weights = candidates @ target / ((candidates**2).sum(1) + 1e-300)
    weights = np.minimum(np.maximum(weights, weight_range[0]), weight_range[1])
    best = int(np.abs(target - weights[:, None] * candidates).sum(1).argmin())
    return best, float(weights[best])
