"""Prefill: computes the keys and values of a batch's prompts, each shared part once."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import AttentionInterface

from streasoner.inference.cascade_attention import ALIGNMENT, build_padding_mask, round_up
from streasoner.inference.kv_cache import SharedKVLevel, get_kv_cache_shape
from streasoner.inference.scheduler import PrefixGroup
from streasoner.model import Prefix, Reasoner, use_attention_implementation

PREFILL_ATTENTION = "streasoner_prefill"
# Tokens in a micro-batch. On a CPU, one that stays in the processor's cache is the fastest.
CPU_MICRO_BATCH_TOKENS, ACCELERATOR_MICRO_BATCH_TOKENS = 1024, 16384
CPU_MIN_FILL, ACCELERATOR_MIN_FILL = 0.8, 0.5  # a sequence's length over the padded length of its micro-batch

# (layer index, query [batch, heads, tokens, head_dim], key, value) -> [batch, tokens, heads, head_dim]
AttendFunction = Callable[[int, Tensor, Tensor, Tensor], Tensor]


class Continuation(NamedTuple):
    """Token ids that follow a sequence whose keys and values are known."""

    parent_index: int
    parent_ids: list[int]
    ids: list[int]


class _LastLayerReached(Exception):
    """Ends a forward pass at the last layer's keys and values, since nothing reads that layer's output."""


def prefill_batch(
    reasoner: Reasoner, groups: Sequence[PrefixGroup], prefix_cache: dict[str, Tensor] | None
) -> list[SharedKVLevel]:
    """Compute the KV cache of a batch's prompts, up to but without the last token of each.

    Args:
        reasoner: The model.
        groups: The batch.
        prefix_cache: Keys and values of series prefixes, by `Prefix.key`. Missing ones are added.

    Returns:
        A level with what each group's prompts have in common and, unless that is all, a level with each prompt's rest.
    """
    prompts = [request.prompt for group in groups for request in group]
    prompt_groups = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    row_prompts = np.repeat(
        np.arange(len(prompts)), [len(request.token_limits) for group in groups for request in group]
    )

    # Prompts on one series usually continue alike, through the description of the graph.
    prefixes = [group[0].prompt.prefix for group in groups]
    common_ids = [_find_common_prefix([request.prompt.suffix_ids[:-1] for request in group]) for group in groups]
    group_ids = [prefix.ids + ids for prefix, ids in zip(prefixes, common_ids, strict=True)]
    group_kv = _allocate_kv(reasoner, group_ids)
    for index, kv in enumerate(_get_series_kv(reasoner, prefixes, {} if prefix_cache is None else prefix_cache)):
        group_kv[:, :, index, :, : kv.shape[-2]] = kv
    continuations = [Continuation(index, prefix.ids, common_ids[index]) for index, prefix in enumerate(prefixes)]
    for indices, kv in _prefill_continuations(reasoner, group_kv, continuations):
        for row, index in enumerate(indices):
            start, stop = len(prefixes[index].ids), len(group_ids[index])
            group_kv[:, :, index, :, start:stop] = kv[:, :, row, :, : stop - start]
    levels = [SharedKVLevel(group_kv, list(map(len, group_ids)), prompt_groups[row_prompts])]

    suffixes = [
        Continuation(index, group_ids[index], prompt.suffix_ids[len(common_ids[index]) : -1])
        for index, prompt in zip(prompt_groups.tolist(), prompts, strict=True)
    ]
    suffix_ids = [suffix.ids for suffix in suffixes]
    if any(suffix_ids):
        suffix_kv = _allocate_kv(reasoner, suffix_ids)
        for indices, kv in _prefill_continuations(reasoner, group_kv, suffixes):
            suffix_kv[:, :, indices, :, : kv.shape[-2]] = kv
        levels.append(SharedKVLevel(suffix_kv, list(map(len, suffix_ids)), row_prompts))
    return levels


def get_last_ids(ids: list[int], count: int) -> list[int]:
    """Return the last `count` of `ids`, latest first, with -1 for positions before the start."""
    last_ids = ids[: -count - 1 : -1]
    return last_ids + [-1] * (count - len(last_ids))


def _find_common_prefix(sequences: list[list[int]]) -> list[int]:
    pairs = zip(min(sequences), max(sequences), strict=False)
    return [token for token, _ in takewhile(lambda pair: pair[0] == pair[1], pairs)]


def _allocate_kv(reasoner: Reasoner, sequences: Sequence[list[int]]) -> Tensor:
    token_count = round_up(max(1, *map(len, sequences)), ALIGNMENT)
    return reasoner.head.weight.new_zeros(get_kv_cache_shape(reasoner.model.config, len(sequences), token_count))


def _get_series_kv(reasoner: Reasoner, prefixes: Sequence[Prefix], cache: dict[str, Tensor]) -> list[Tensor]:
    """Return [layers, 2, heads, tokens, head_dim] for each prefix, computing those that `cache` lacks."""
    missing = [prefix for prefix in prefixes if prefix.key not in cache]
    for indices in _split_micro_batches([len(prefix.ids) for prefix in missing], reasoner.model.device):
        batch = [missing[index] for index in indices]
        input_ids = _pad_ids(reasoner, [prefix.ids for prefix in batch])
        position_ids = torch.arange(input_ids.shape[1], device=input_ids.device)[None]
        kv = _run_backbone(reasoner, _attend_causally, input_ids, position_ids, reasoner.collate(batch))
        cache.update({prefix.key: kv[:, :, row, :, : len(prefix.ids)] for row, prefix in enumerate(batch)})
    return [cache[prefix.key] for prefix in prefixes]


def _attend_causally(layer_index: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    return F.scaled_dot_product_attention(query, key, value, is_causal=True, enable_gqa=True)


def _prefill_continuations(
    reasoner: Reasoner, parent_kv: Tensor, continuations: Sequence[Continuation]
) -> Iterator[tuple[list[int], Tensor]]:
    """Yield the indices of each micro-batch of `continuations`, with its padded keys and values."""
    lengths = [len(continuation.ids) for continuation in continuations]
    for indices in _split_micro_batches(lengths, reasoner.model.device):
        yield indices, _prefill_micro_batch(reasoner, parent_kv, [continuations[index] for index in indices])


def _prefill_micro_batch(reasoner: Reasoner, parent_kv: Tensor, continuations: list[Continuation]) -> Tensor:
    device, dtype = parent_kv.device, parent_kv.dtype
    input_ids = _pad_ids(reasoner, [continuation.ids for continuation in continuations])
    batch_size, token_count = input_ids.shape
    parent_indices = torch.tensor([continuation.parent_index for continuation in continuations], device=device)
    parent_lengths = [len(continuation.parent_ids) for continuation in continuations]
    starts, offsets = torch.tensor(parent_lengths, device=device), torch.arange(token_count, device=device)

    # CUDA's fused kernels take a mask or grouped heads, but not both, so a group's heads become one longer head.
    head_count = parent_kv.shape[3]
    group_size = reasoner.model.config.get_text_config().num_attention_heads // head_count
    parent_mask = build_padding_mask(starts, max(parent_lengths), dtype).expand(-1, -1, token_count, -1)
    causal_mask = build_padding_mask(offsets + 1, token_count, dtype).view(1, 1, token_count, token_count)
    mask = torch.cat([parent_mask, causal_mask.expand(batch_size, -1, -1, -1)], dim=-1).repeat(1, 1, group_size, 1)

    def attend(layer_index: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        parent_key, parent_value = parent_kv[layer_index, ..., : max(parent_lengths), :].index_select(1, parent_indices)
        key, value = torch.cat([parent_key, key], dim=-2), torch.cat([parent_value, value], dim=-2)
        grouped_query = query.reshape(batch_size, head_count, -1, query.shape[-1])
        return F.scaled_dot_product_attention(grouped_query, key, value, mask).reshape(query.shape)

    inputs = {}
    if shift := reasoner.token_shift:
        preceding_ids = [get_last_ids(continuation.parent_ids, shift)[::-1] for continuation in continuations]
        all_ids = torch.cat([torch.tensor(preceding_ids, device=device), input_ids[:, :-1]], dim=1)
        inputs["previous_ids"] = all_ids.unfold(1, shift, 1).flip(-1)
    return _run_backbone(reasoner, attend, input_ids, starts[:, None] + offsets, inputs)


def _split_micro_batches(lengths: Sequence[int], device: torch.device) -> Iterator[list[int]]:
    """Yield indices of sequences with similar lengths, longest first. Empty sequences are skipped."""
    if device.type == "cpu":
        max_tokens, min_fill = CPU_MICRO_BATCH_TOKENS, CPU_MIN_FILL
    else:
        max_tokens, min_fill = ACCELERATOR_MICRO_BATCH_TOKENS, ACCELERATOR_MIN_FILL
    indices: list[int] = []
    for index in sorted(np.flatnonzero(lengths).tolist(), key=lambda index: -lengths[index]):
        padded_length = lengths[indices[0]] if indices else 0
        if (len(indices) + 1) * padded_length > max_tokens or lengths[index] < min_fill * padded_length:
            yield indices
            indices = []
        indices.append(index)
    if indices:
        yield indices


def _pad_ids(reasoner: Reasoner, sequences: list[list[int]]) -> Tensor:
    length = max(map(len, sequences))
    padded = np.array([ids + [reasoner.pad_id] * (length - len(ids)) for ids in sequences])
    return torch.from_numpy(padded).to(reasoner.model.device)


def _run_backbone(
    reasoner: Reasoner, attend: AttendFunction, input_ids: Tensor, position_ids: Tensor, inputs: dict[str, Any]
) -> Tensor:
    """Run the model with `attend` as its attention, and return the keys and values of every layer."""
    kv = reasoner.head.weight.new_empty(get_kv_cache_shape(reasoner.model.config, *input_ids.shape))

    def store_and_attend(layer_index: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        kv[layer_index, 0], kv[layer_index, 1] = key, value
        if layer_index == len(kv) - 1:
            raise _LastLayerReached
        return attend(layer_index, query.to(kv.dtype), *kv[layer_index]).transpose(1, 2)

    with use_attention_implementation(reasoner.model, PREFILL_ATTENTION), suppress(_LastLayerReached):
        reasoner.backbone(
            input_ids=input_ids, position_ids=position_ids, use_cache=False, attend=store_and_attend, **inputs
        )
    return kv


def _forward_attention(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: None, *, attend: Any, **_: Any
) -> tuple[Tensor, None]:
    return attend(module.layer_idx, query, key, value), None


AttentionInterface.register(PREFILL_ATTENTION, _forward_attention)
