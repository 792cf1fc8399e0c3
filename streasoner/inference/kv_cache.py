"""The KV cache of a decode batch. A prefix that several rows share is stored once."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedConfig

from streasoner.inference.cascade_attention import (
    ALIGNMENT,
    PartialAttention,
    build_padding_mask,
    compute_partial_attention,
    merge_partial_attention,
    round_up,
)


def get_kv_cache_shape(config: PreTrainedConfig, sequence_count: int, token_count: int) -> tuple[int, ...]:
    """Return [layers, 2 (keys, values), sequence_count, key-value heads, token_count, head_dim] for a model."""
    text_config = config.get_text_config()
    head_dim = getattr(text_config, "head_dim", None) or text_config.hidden_size // text_config.num_attention_heads
    return text_config.num_hidden_layers, 2, sequence_count, text_config.num_key_value_heads, token_count, head_dim


class SharedKVLevel:
    """The keys and values of token sequences that each precede several rows.

    The queries of a sequence's rows are gathered into the slots of a grid, so that one product serves them all.

    Args:
        kv: [layers, 2, sequences, heads, tokens, head_dim]; finite in the padding too.
        lengths: The token count of each sequence.
        row_sequences: For each row of the batch, the index of its sequence.
    """

    def __init__(self, kv: Tensor, lengths: Sequence[int], row_sequences: np.ndarray) -> None:
        self._set_layout(kv, np.asarray(lengths), row_sequences)

    def select_rows(self, rows: np.ndarray) -> None:
        """Keep only `rows`, and drop the sequences that none of them reads."""
        row_sequences, sequence_count = self.row_sequences[rows], len(self.lengths)
        order = compute_compaction_order(np.bincount(row_sequences, minlength=sequence_count) > 0)
        lengths = self.lengths[order]
        kv = self.kv[..., : round_up(max(1, int(lengths.max())), ALIGNMENT), :]
        targets, sources = _find_moves(order, kv.device)
        for layer_kv in kv:  # one layer at a time, to bound the temporary copy
            layer_kv[:, targets] = layer_kv[:, sources]
        new_indices = np.zeros(sequence_count, dtype=np.int64)
        new_indices[order] = np.arange(len(order))
        self._set_layout(kv[:, :, : len(order)], lengths, new_indices[row_sequences])

    def attend(self, layer_index: int, query: Tensor) -> PartialAttention:
        """Attend to each row's sequence. `query` is [rows, key-value heads, queries per head, head_dim]."""
        _, head_count, group_size, head_dim = query.shape
        grid = query.flatten(0, 1).index_select(0, self.gather_indices).view(len(self.mask), head_count, -1, head_dim)
        keys, values = self.kv[layer_index].unbind()
        output, log_sum_exp = compute_partial_attention(grid, keys, values, self.mask)
        return PartialAttention(
            output.unflatten(2, (-1, group_size))[self.sequence_indices, :, self.slot_indices],
            log_sum_exp.unflatten(2, (-1, group_size))[self.sequence_indices, :, self.slot_indices],
        )

    def _set_layout(self, kv: Tensor, lengths: np.ndarray, row_sequences: np.ndarray) -> None:
        self.kv, self.lengths, self.row_sequences = kv, lengths, row_sequences
        self.mask = build_padding_mask(torch.tensor(lengths, device=kv.device), kv.shape[-2], kv.dtype)

        row_counts = np.bincount(row_sequences)
        first_rows = np.repeat(row_counts.cumsum() - row_counts, row_counts)
        slots = np.empty_like(row_sequences)
        slots[np.argsort(row_sequences, kind="stable")] = np.arange(len(row_sequences)) - first_rows

        head_count = self.kv.shape[3]
        grid = np.zeros((len(row_counts), head_count, row_counts.max()), dtype=np.int64)  # empty slots repeat query 0
        grid[row_sequences, :, slots] = np.arange(len(row_sequences) * head_count).reshape(-1, head_count)

        self.gather_indices = torch.tensor(grid.ravel(), device=self.kv.device)
        self.sequence_indices = torch.tensor(row_sequences, device=self.kv.device)
        self.slot_indices = torch.tensor(slots, device=self.kv.device)


class PrefixKVCache:
    """Shared levels for the prompts, and a preallocated buffer for each row's completion.

    Args:
        levels: The shared parts of the prompts.
        capacity: The maximum number of decode steps.

    Attributes:
        key_positions: The positions of the buffer that a step reads. Their count is the current length bucket.
    """

    def __init__(self, levels: list[SharedKVLevel], capacity: int) -> None:
        self.levels = levels
        kv = levels[0].kv
        layer_count, _, _, head_count, _, head_dim = kv.shape
        shape = len(levels[0].row_sequences), head_count, capacity, head_dim
        # Separate tensors, since torch.compile updates an input in place only if it aliases no other input.
        self.keys = [kv.new_empty(shape) for _ in range(layer_count)]
        self.values = [kv.new_empty(shape) for _ in range(layer_count)]
        self.key_positions = torch.arange(0, device=kv.device)

    @property
    def length(self) -> int:
        return len(self.key_positions)

    def extend(self, length: int) -> None:
        """Move to a longer bucket. The new part is zeroed, since a mask cannot hide a NaN."""
        for buffer in self.keys + self.values:
            buffer[:, :, self.length : length] = 0
        self.key_positions = torch.arange(length, device=self.key_positions.device)

    def select_rows(self, rows: np.ndarray) -> None:
        """Keep only `rows`, an order from `compute_compaction_order`, without reallocating."""
        targets, sources = _find_moves(rows, self.key_positions.device)
        for buffer in self.keys + self.values:
            buffer[targets, :, : self.length] = buffer[sources, :, : self.length]
        self.keys = [buffer[: len(rows)] for buffer in self.keys]
        self.values = [buffer[: len(rows)] for buffer in self.values]
        for level in self.levels:
            level.select_rows(rows)

    def build_mask(self, step_index: Tensor) -> Tensor:
        """Return the additive mask that hides the buffer's positions after `step_index`."""
        return build_padding_mask(step_index + 1, self.key_positions.shape[0], self.keys[0].dtype)

    def attend(
        self, layer_index: int, query: Tensor, key: Tensor, value: Tensor, step_index: Tensor, mask: Tensor
    ) -> Tensor:
        """Store one token's key and value for each row, and attend to the row's whole context.

        Args:
            layer_index: The decoder layer.
            query: [rows, query heads, head_dim].
            key: [rows, key-value heads, head_dim].
            value: Like `key`.
            step_index: [1], the position in the buffer to write.
            mask: The result of `build_mask(step_index)`.

        Returns:
            The attention output, of shape [rows, query heads * head_dim].
        """
        keys, values, length = self.keys[layer_index], self.values[layer_index], mask.shape[-1]
        keys.index_copy_(2, step_index, key[:, :, None])
        values.index_copy_(2, step_index, value[:, :, None])
        query = query.unflatten(1, (key.shape[1], -1)).contiguous()
        parts = [level.attend(layer_index, query) for level in self.levels]
        parts.append(compute_partial_attention(query, keys[:, :, :length], values[:, :, :length], mask))
        return merge_partial_attention(parts).flatten(1)


def compute_compaction_order(is_kept: np.ndarray) -> np.ndarray:
    """Return the indices where `is_kept` is true, ordered so that few move: the last ones fill the holes."""
    order = np.arange(is_kept.sum())
    order[~is_kept[: len(order)]] = np.flatnonzero(is_kept[len(order) :]) + len(order)
    return order


def _find_moves(order: np.ndarray, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the target and source indices of the entries that `order` moves."""
    targets = np.flatnonzero(order != np.arange(len(order)))
    return torch.tensor(targets, device=device), torch.tensor(order[targets], device=device)
