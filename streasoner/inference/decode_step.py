"""The decode step. It has static shapes, keeps all of its state on the device, and updates that state in place."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from streasoner.inference.decoder import Decoder
from streasoner.inference.kv_cache import PrefixKVCache


class SamplingParameters(NamedTuple):
    """How a token is chosen from the logits."""

    temperature: float  # 0: greedy
    top_p: float
    banned_ids: Tensor


@dataclass
class DecodeState:
    """The tensors that a decode step reads and writes."""

    cache: PrefixKVCache
    rotary_table: Tensor  # see `Decoder.build_rotary_table`
    step_index: Tensor  # [1]
    start_positions: Tensor  # [rows], the position of each prompt's last token
    recent_ids: Tensor  # [rows, 1 + token shift], latest first
    uniforms: Tensor  # [rows, steps], random numbers in [0, 1)
    output_ids: Tensor  # [rows, steps]

    def select_rows(self, rows: np.ndarray) -> None:
        """Keep only `rows`, an order from `compute_compaction_order`."""
        self.cache.select_rows(rows)
        indices = torch.tensor(rows, device=self.step_index.device)
        self.start_positions = self.start_positions[indices]
        self.recent_ids = self.recent_ids[indices]
        self.uniforms = self.uniforms[indices]
        self.output_ids = self.output_ids[indices]


def run_decode_step(decoder: Decoder, state: DecodeState, sampling: SamplingParameters) -> None:
    """Append one token to every row of `state`.

    No Python value changes from one call to the next and nothing is read back to the host, so `torch.compile` traces
    the function whole and a CUDA graph can replay it.
    """
    rotary = state.rotary_table.index_select(0, state.start_positions + state.step_index)
    logits = decoder.compute_logits(state.recent_ids, rotary, state.cache, state.step_index)
    next_ids = sample_next_tokens(logits, state.uniforms.index_select(1, state.step_index), sampling)
    state.output_ids.index_copy_(1, state.step_index, next_ids)
    state.recent_ids.copy_(torch.cat([next_ids, state.recent_ids[:, :-1]], dim=1))
    state.step_index.add_(1)


def sample_next_tokens(logits: Tensor, uniforms: Tensor, sampling: SamplingParameters) -> Tensor:
    """Choose a token for each row, by inverting the cumulative distribution.

    Args:
        logits: [rows, vocabulary size]; modified in place.
        uniforms: [rows, 1], random numbers in [0, 1).
        sampling: The temperature, the nucleus size and the tokens to exclude.

    Returns:
        Token ids, of shape [rows, 1].
    """
    logits.index_fill_(1, sampling.banned_ids, -torch.inf)
    if sampling.temperature == 0:
        return logits.max(dim=-1, keepdim=True).indices
    probabilities = logits.div_(sampling.temperature).softmax(dim=-1)
    if sampling.top_p == 1:
        return _invert_cumulative_distribution(probabilities, uniforms)
    probabilities, token_ids = probabilities.sort(dim=-1, descending=True)
    is_outside_nucleus = probabilities.cumsum(dim=-1) - probabilities >= sampling.top_p
    ranks = _invert_cumulative_distribution(probabilities.masked_fill(is_outside_nucleus, 0), uniforms)
    return token_ids.gather(1, ranks)


def _invert_cumulative_distribution(probabilities: Tensor, uniforms: Tensor) -> Tensor:
    cumulative = probabilities.cumsum(dim=-1)
    targets = (1 - uniforms) * cumulative[:, -1:]  # in (0, total]
    indices = torch.searchsorted(cumulative, targets).clamp(max=probabilities.shape[1] - 1)
    # Rounding in a GPU's parallel sum can give a step to a token of probability zero, such as a banned one.
    most_probable = probabilities.max(dim=-1, keepdim=True).indices
    return torch.where(probabilities.gather(1, indices) > 0, indices, most_probable)
