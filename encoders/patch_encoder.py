"""The default encoder: a five-layer MLP on the values, differences, mask and time of each patch."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from encoders.base import EncoderConfig, SeriesEncoder, build_mlp, combine_embeddings, embed_numbers, normalize_content
from encoders.normalization import fill_missing_values, scale_by_range
from encoders.patches import (
    FIRST_STEP,
    NODE,
    SERIES_LENGTH,
    START_INDEX,
    Patches,
    build_positions,
    build_window_indices,
    count_patches,
)

CHANNEL_COUNT = 8
TAIL_STEPS = 28  # final values that a series' last patch also sees, aligned to the end
OVERVIEW_STEPS = 16  # every patch also sees its whole series, average-pooled to this length
IGNORE_INDEX = -100
_MISSING_CHANNEL = 3
_TIME_FREQUENCY_COUNT = 8
_POOLING_DEPTH = 6  # modules of the MLP that precede the pooling: three linear layers and their activations
_SKIPPED_TAIL_STEPS, _SKIP_GAIN = 8, 2.0
_MIN_SPREAD = 1e-3  # of the range


class StepPointer(nn.Linear):
    """Logits over "no event", a peak at each step of a patch, and a trough at each step."""


class PatchEncoder(SeriesEncoder):
    """Encodes a patch from raw values. No statistic of peaks, trends or lags is an input.

    Some inductive biases are added to the MLP. Its third layer is mean-pooled over the series and fed back. A learned
    pointer selects a step of the patch, whose number embedding is added to the output, so that the language model can
    copy it. The node's number embedding is added too, and a skip connection carries the coarse view of the series.
    """

    def __init__(self, config: EncoderConfig, hidden_size: int) -> None:
        super().__init__(config, hidden_size)
        width = config.width or hidden_size
        window_size = config.patch_steps + 2 * config.context
        input_size = window_size * CHANNEL_COUNT + TAIL_STEPS + OVERVIEW_STEPS + _TIME_FREQUENCY_COUNT + 2
        self.mlp = build_mlp(input_size, width, hidden_size)
        self.pooling = nn.Linear(width, width, bias=False)
        self.pointer = StepPointer(width, 1 + 2 * self.patch_size)
        self.event_embeddings = nn.Parameter(torch.randn(3, hidden_size) / 2)

    @staticmethod
    def build_patches(values: np.ndarray, offsets: np.ndarray, config: EncoderConfig) -> Patches:
        node_count, step_count = values.shape
        scaled = scale_by_range(fill_missing_values(values, offsets)).values
        channels = _build_channels(scaled, np.isnan(values), offsets)
        indices = build_window_indices(step_count, config.patch_steps, config.context)
        clipped_indices = indices.clip(0, step_count - 1)
        windows = channels[:, clipped_indices]
        # Beyond either end, the nearest values are repeated and marked as missing.
        windows[:, indices != clipped_indices, _MISSING_CHANNEL:] = (1, 0, 0, 0, 0)

        tail = np.zeros((node_count, len(indices), TAIL_STEPS), dtype=np.float32)
        tail_indices = (step_count - 2 - np.arange(TAIL_STEPS)).clip(0)
        tail[:, -1] = np.arcsinh(20 * (scaled[:, tail_indices] - scaled[:, -1:])) / 1.5
        overview = np.repeat(_downsample(channels[..., 1])[:, None], len(indices), axis=1)
        rows = np.concatenate([windows.reshape(node_count, len(indices), -1), tail, overview], axis=2)
        return Patches(rows.reshape(-1, rows.shape[2]), build_positions(node_count, step_count, config.patch_steps))

    def forward(self, values: Tensor, positions: Tensor, number_embeddings: Tensor) -> Tensor:
        features = torch.cat([values, self._encode_time(positions)], dim=1).to(self.pooling.weight.dtype)
        hidden = self.mlp[:_POOLING_DEPTH](features)
        hidden = hidden + self.pooling(_average_over_series(hidden, positions))
        hidden = self.mlp[_POOLING_DEPTH:-1](hidden)

        no_event, peak, trough = self.pointer(hidden).float().softmax(dim=1).split([1, *[self.patch_size] * 2], dim=1)
        steps = positions[:, FIRST_STEP, None] + torch.arange(self.patch_size, device=positions.device)
        step_embeddings = ((peak + trough)[..., None] * embed_numbers(steps, number_embeddings)).sum(dim=1)
        step_embeddings = step_embeddings + no_event * embed_numbers(steps[:, self.patch_size // 2], number_embeddings)
        event_probabilities = torch.stack([no_event.sum(dim=1), peak.sum(dim=1), trough.sum(dim=1)], dim=1)
        content = normalize_content(self.mlp[-1](hidden)) + event_probabilities @ self.event_embeddings.float()
        # A skip connection: the MLP discards the inputs that early training does not need, and does not recover them.
        tail, overview = values[:, -TAIL_STEPS - OVERVIEW_STEPS :].float().split([TAIL_STEPS, OVERVIEW_STEPS], dim=1)
        skipped = torch.cat([tail[:, :_SKIPPED_TAIL_STEPS], overview], dim=1)
        content = content + _SKIP_GAIN * F.pad(skipped, (content.shape[1] - skipped.shape[1], 0))
        return combine_embeddings(positions[:, NODE], step_embeddings, content, number_embeddings)

    def _encode_time(self, positions: Tensor) -> Tensor:
        """Cosine features of a patch's relative position, its distance from the end, and whether it is the last."""
        starts, lengths = positions[:, START_INDEX, None], positions[:, SERIES_LENGTH, None]
        frequencies = torch.pi * torch.arange(1, 1 + _TIME_FREQUENCY_COUNT, device=positions.device)
        remaining_patches = (lengths - starts) / self.patch_size
        cosines = (frequencies * (starts + self.patch_size / 2) / lengths).cos()
        return torch.cat([cosines, remaining_patches.log1p() / 2, (remaining_patches <= 1).float()], dim=1)


def build_pointer_labels(
    events: Sequence[Sequence[int]] | None, node_count: int, step_count: int, patch_size: int
) -> np.ndarray:
    """Return the [patches] training targets of the pointer.

    Args:
        events: The (node, step, sign) of each true event peak; None if they are unknown, which gives `IGNORE_INDEX`.
        node_count: The number of series.
        step_count: Their length.
        patch_size: Steps in a patch.
    """
    labels = np.zeros((node_count, count_patches(step_count, patch_size)), dtype=np.int64)
    if events is None:
        return labels.ravel() + IGNORE_INDEX
    for node, step, sign in events:
        labels[node, step // patch_size] = 1 + step % patch_size + (patch_size if sign < 0 else 0)
    return labels.ravel()


def _build_channels(scaled: np.ndarray, missing_mask: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """[nodes, steps, CHANNEL_COUNT]. Values and differences come on two scales: the range, and the median deviation."""
    differences = np.diff(scaled, axis=1, prepend=scaled[:, :1])
    relative_differences = _scale_by_spread(differences)
    channels = np.zeros((*scaled.shape, CHANNEL_COUNT), dtype=np.float32)
    channels[..., 0] = 2 * scaled
    channels[..., 1] = _scale_by_spread(scaled)
    channels[..., 2] = 2 * _average_other_nodes(scaled)
    channels[..., _MISSING_CHANNEL] = missing_mask
    channels[..., 4] = np.tanh(4 * differences)
    channels[..., 5] = relative_differences
    channels[..., 6] = _average_other_nodes(relative_differences)
    channels[:, 1:, 7] = np.log(np.maximum(np.diff(offsets), 1e-3))  # zero for evenly spaced steps
    return channels


def _scale_by_spread(values: np.ndarray) -> np.ndarray:
    """Divide each row by its median magnitude, and compress large results logarithmically."""
    spread = np.sort(np.abs(values), axis=1)[:, [values.shape[1] // 2]]
    return np.arcsinh(values / (2 * spread + _MIN_SPREAD)) / 1.5


def _downsample(values: np.ndarray) -> np.ndarray:
    """Average-pool each row to OVERVIEW_STEPS values, and standardize them."""
    pooled = F.adaptive_avg_pool1d(torch.from_numpy(values), OVERVIEW_STEPS).numpy()
    centered = pooled - pooled.mean(axis=1, keepdims=True)
    return centered / (np.sqrt((centered * centered).mean(axis=1, keepdims=True)) + 0.05)


def _average_other_nodes(values: np.ndarray) -> np.ndarray:
    return (values.sum(axis=0) - values) / max(len(values) - 1, 1)


def _average_over_series(hidden: Tensor, positions: Tensor) -> Tensor:
    """For each patch, the mean of `hidden` over the patches of its series, normalized to an RMS of 1."""
    series_indices = (positions[:, START_INDEX] == 0).cumsum(dim=0) - 1
    sums = torch.zeros_like(hidden, dtype=torch.float32).index_add(0, series_indices, hidden.float())
    return F.rms_norm(sums.index_select(0, series_indices), sums.shape[1:]).to(hidden.dtype)
