"""The default encoder of checkpoints in format version 1, kept so that they load and answer as they did.

Its inputs include the output of a peak detector and, optionally, cross-correlations. No other encoder uses them.
"""

import numpy as np
import torch
from scipy import fft, ndimage
from torch import Tensor, nn
from torch.nn import functional as F

from bench.traces.features import ObservationFeatures
from encoders.base import SeriesEncoder, build_mlp, combine_embeddings, embed_numbers, normalize_content
from encoders.normalization import fill_missing_values, scale_by_range
from encoders.patches import (
    FIRST_STEP,
    NODE,
    SERIES_LENGTH,
    START_INDEX,
    Patches,
    build_positions,
    build_window_indices,
)
from streasoner.config.model import EncoderSettings
from synth.common.observation import Observation

_CHANNEL_COUNT = 7
_OUTLINE_SIZE = 27
_BASELINE_POINT_COUNT = 15
_NEAR_END_PATCH_COUNT = 4
_TAIL_STEPS = 28
_ROUGHNESS_SPANS = np.array([1, 2, 3, 4, 7, 12, 24, 48])
_DIFFERENCE_SPANS = np.array([1, 4, 16])
_LAGS = np.array([1, 2, 4, 8, 14, 24, 40])
_SUMMARY_SIZE = 144
_EPSILON = 1e-9


class FormatV1Encoder(SeriesEncoder):
    """An MLP on the channels of a patch. Its step embedding is that of the highest detected peak."""

    def __init__(self, config: EncoderSettings, hidden_size: int) -> None:
        super().__init__(config, hidden_size)
        input_size = (self.patch_size + 2 * config.context) * _CHANNEL_COUNT + _OUTLINE_SIZE
        input_size += config.summaries * _SUMMARY_SIZE + _NEAR_END_PATCH_COUNT + 1
        self.mlp = build_mlp(input_size, config.width or hidden_size, hidden_size)
        self.outline = nn.Parameter(0.6 * torch.randn(_OUTLINE_SIZE, hidden_size))

    @staticmethod
    def build_patches(values: np.ndarray, offsets: np.ndarray, config: EncoderSettings) -> Patches:  # type: ignore[override]
        node_count, step_count = values.shape
        patch_size = config.patch_steps
        scaled = scale_by_range(fill_missing_values(values, offsets)).values
        baseline = ndimage.median_filter(scaled, (1, 13), mode="mirror")
        extremum_scores = _score_local_extrema(scaled, baseline)
        channels = _build_channels(scaled, ~np.isnan(values), offsets, baseline, extremum_scores)
        indices = build_window_indices(step_count, patch_size, config.context)
        windows = channels[:, indices.clip(0, step_count - 1)]
        windows[:, (indices < 0) | (indices >= step_count), 1:] = (0, 1, 0, 0, 0, 0)

        if config.crests == "events":
            peak_heights = _detect_peaks(values)
        else:
            peak_heights = extremum_scores * (extremum_scores > 0.5) * np.sign(scaled - baseline)
        peak_heights = np.pad(peak_heights, ((0, 0), (0, -step_count % patch_size))).reshape(node_count, -1, patch_size)
        peak_offsets = np.abs(peak_heights).argmax(axis=2)
        heights = np.take_along_axis(peak_heights, peak_offsets[..., None], axis=2)[..., 0]

        positions = build_positions(node_count, step_count, patch_size)
        steps = positions[:, FIRST_STEP] + np.where(heights, peak_offsets, patch_size // 2).ravel()
        positions[:, FIRST_STEP] = np.minimum(steps, step_count - 1)
        columns = [_build_outline(heights, baseline, scaled), windows.reshape(len(positions), -1)]
        if config.summaries:
            columns.append(_summarize_series(scaled)[positions[:, NODE]])
        return Patches(np.concatenate(columns, axis=1, dtype=np.float32), positions)

    def forward(self, values: Tensor, positions: Tensor, number_embeddings: Tensor) -> Tensor:
        remaining_steps = positions[:, SERIES_LENGTH] - positions[:, START_INDEX]
        distance_to_end = ((remaining_steps - 1) // self.patch_size).clamp(max=_NEAR_END_PATCH_COUNT)
        near_end = F.one_hot(distance_to_end, _NEAR_END_PATCH_COUNT + 1)[:, :-1]
        features = torch.cat([values, near_end, (remaining_steps[:, None] / self.patch_size).log1p() / 4], dim=1)
        features = features.type_as(self.outline)
        content = normalize_content(self.mlp(features)) + features[:, :_OUTLINE_SIZE] @ self.outline
        step_embeddings = embed_numbers(positions[:, FIRST_STEP], number_embeddings)
        return combine_embeddings(positions[:, NODE], step_embeddings, content, number_embeddings)


def _detect_peaks(values: np.ndarray) -> np.ndarray:
    """[nodes, steps]: each peak's signed height as a fraction of its node's highest, and zero elsewhere."""
    features = ObservationFeatures(Observation(values, ("",) * len(values)))
    peak_heights = np.zeros(values.shape)
    for row, peaks in zip(peak_heights, features.peaks, strict=True):
        row[list(peaks)] = np.divide(list(peaks.values()), features.sign * max(peaks.values(), default=1))
    return peak_heights


def _score_local_extrema(scaled: np.ndarray, baseline: np.ndarray) -> np.ndarray:
    """From 0 to 1: the prominence of each local extremum relative to the noise."""
    noise = np.median(np.abs(np.diff(scaled, axis=1, prepend=scaled[:, :1])), axis=1, keepdims=True) + 2e-3
    extrema = np.where(scaled > baseline, ndimage.maximum_filter1d(scaled, 7), ndimage.minimum_filter1d(scaled, 7))
    return (scaled == extrema) * np.tanh(((scaled - baseline) / (8 * noise)) ** 2)


def _build_channels(
    scaled: np.ndarray, observed_mask: np.ndarray, offsets: np.ndarray, baseline: np.ndarray, extrema: np.ndarray
) -> np.ndarray:
    is_maximum = observed_mask & (scaled == scaled.max(axis=1, keepdims=True))
    is_minimum = observed_mask & (scaled == scaled.min(axis=1, keepdims=True))
    channels = np.zeros((*scaled.shape, _CHANNEL_COUNT), dtype=np.float32)
    channels[:, :, 0] = 2 * scaled
    channels[:, 1:, 1] = np.tanh(4 * np.diff(scaled, axis=1))
    channels[:, :, 2] = ~observed_mask
    channels[:, 1:, 3] = np.log(np.maximum(np.diff(offsets), 1e-3))
    channels[:, :, 4] = 1.0 * is_maximum - is_minimum
    channels[:, :, 5] = 2 * (scaled - baseline)
    channels[:, :, 6] = 3 * extrema
    return channels


def _build_outline(heights: np.ndarray, baseline: np.ndarray, scaled: np.ndarray) -> np.ndarray:
    """[patches, _OUTLINE_SIZE], from the [nodes, patches] signed height of each patch's peak."""
    has_peak = heights != 0
    peak_ordinals = has_peak.cumsum(axis=1)
    step_count = scaled.shape[1]
    points = baseline[:, ((np.arange(_BASELINE_POINT_COUNT) + 0.5) * step_count / _BASELINE_POINT_COUNT).astype(int)]
    points = points - points.mean(axis=1, keepdims=True)
    last_values = scaled[:, (step_count - np.arange(3, 0, -1)).clip(0)]

    outline = np.zeros((*heights.shape, _OUTLINE_SIZE))
    outline[..., 0] = 1
    outline[:, -1, 1] = 1
    outline[..., 2] = has_peak
    outline[..., 3:6] = (has_peak * peak_ordinals)[..., None] == np.arange(1, 4)
    outline[..., 6] = has_peak & (peak_ordinals == peak_ordinals[:, -1:])
    outline[..., 7] = np.abs(heights)
    outline[..., 8] = np.sign(heights)
    outline[..., 9:24] = (points / (np.linalg.norm(points, axis=1, keepdims=True) + 1e-6))[:, None]
    outline[:, -1, 24:] = np.column_stack([2 * last_values[:, -1], np.tanh(8 * np.diff(last_values, axis=1))])
    return outline.reshape(-1, _OUTLINE_SIZE)


def _summarize_series(scaled: np.ndarray) -> np.ndarray:
    """[nodes, _SUMMARY_SIZE]: statistics of each node, of the mean of the others, and their cross-correlations."""
    node_count, step_count = scaled.shape
    series = np.concatenate([scaled, (scaled.sum(axis=0) - scaled) / max(node_count - 1, 1)])
    differences = series[:, None] - series[:, (np.arange(step_count) - _DIFFERENCE_SPANS[:, None]).clip(0)]
    signals = np.concatenate([differences, series[:, None]], axis=1)
    signals = signals - signals.mean(axis=2, keepdims=True)
    signals = signals / (np.sqrt((signals * signals).mean(axis=2, keepdims=True)) + _EPSILON)
    statistics = _compute_statistics(series, signals)
    correlations = _compute_cross_correlations(signals[:node_count], signals[node_count:])
    return np.concatenate([statistics[:node_count], (node_count > 1) * statistics[node_count:], correlations], axis=1)


def _compute_statistics(series: np.ndarray, signals: np.ndarray) -> np.ndarray:
    step_count, last_value = series.shape[1], series[:, -1:]
    tail = series[:, (step_count - 1 - np.arange(1, _TAIL_STEPS + 1)).clip(0)] - last_value
    spans = _ROUGHNESS_SPANS.clip(max=step_count - 1)
    changes = np.stack([np.abs(series[:, span:] - series[:, : step_count - span]).mean(axis=1) for span in spans], 1)
    roughness = np.log(changes / (series.std(axis=1, keepdims=True) + _EPSILON) + 1e-3) / 1.5 + 1
    skewness = np.arcsinh((signals * signals * signals).mean(axis=2))
    height = 2 * (last_value - series.min(axis=1, keepdims=True)) - 1
    return np.concatenate([np.arcsinh(10 * tail) / 1.5, roughness, skewness / 1.5, 3 * last_value, height], axis=1)


def _compute_cross_correlations(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    step_count = first.shape[2]
    fft_size = fft.next_fast_len(step_count + int(_LAGS[-1]) + 1, real=True)
    correlations = fft.irfft(fft.rfft(first, fft_size).conj() * fft.rfft(second, fft_size), fft_size) / step_count
    leading, lagging = correlations[..., _LAGS], correlations[..., -_LAGS]
    parts = [np.arctanh(0.995 * correlations[..., :1]), leading + lagging, np.arcsinh(10 * (leading - lagging)) / 1.5]
    return np.concatenate(parts, axis=2).reshape(len(first), -1)
