"""Causal attention over a prefix tree, which never computes scores between different branches."""

from typing import Any

import torch
import torch.nn.functional as F
from transformers import AttentionInterface

from streasoner.training.packing.attention_plan import AttentionPlan

TREE_ATTENTION = "prefix_tree"


@torch.compiler.disable  # the blocks differ at every step
def compute_tree_attention(
    module: torch.nn.Module,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: None,
    *,
    plan: AttentionPlan,
    scaling: float,
    **_kwargs: Any,
) -> tuple[torch.Tensor, None]:
    """Attend from each packed token to its ancestors. The signature is that of transformers' `AttentionInterface`.

    Args:
        module: The attention layer; unused.
        query: [1, heads, packed, head size].
        key: [1, key heads, packed, head size].
        value: [1, key heads, packed, head size].
        attention_mask: Unused; `plan` holds the mask.
        plan: The blocks of the packed row.
        scaling: The factor of the scores.

    Returns:
        The output, [1, packed, heads, head size], and None in place of the attention weights.
    """
    query_sides = [(shape.chunk_count, shape.query_count) for shape in plan.shapes]
    key_sides = [(shape.chunk_count, shape.key_count) for shape in plan.shapes]
    blocks = zip(
        _gather_blocks(query.to(value.dtype), plan.query_index, query_sides),
        _gather_blocks(key.to(value.dtype), plan.key_index, key_sides),
        _gather_blocks(value, plan.key_index, key_sides),
        plan.get_biases(value.dtype),
        strict=True,
    )
    slots = torch.cat([_attend_block(*block, scaling).transpose(1, 2).flatten(2).flatten(0, 1) for block in blocks])
    _, head_count, packed_length, head_size = query.shape
    return slots.index_select(0, plan.slot_index).view(1, packed_length, head_count, head_size), None


def _gather_blocks(states: torch.Tensor, index: torch.Tensor, sides: list[tuple[int, int]]) -> list[torch.Tensor]:
    """Gather all blocks at once, so that the backward pass scatters once. Each is [chunks, heads, length, size]."""
    rows = states.squeeze(0).transpose(0, 1).flatten(1).index_select(0, index)
    blocks = rows.split([chunk_count * length for chunk_count, length in sides])
    return [block.view(*side, -1, states.shape[3]).transpose(1, 2) for block, side in zip(blocks, sides, strict=True)]


def _attend_block(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, bias: torch.Tensor, scale: float
) -> torch.Tensor:
    chunk_count, head_count, query_count, head_size = query.shape
    key_head_count = key.shape[1]
    if query.is_cpu and query.dtype == torch.bfloat16:  # two to three times faster than the fused CPU kernel
        scores = query.reshape(chunk_count, key_head_count, -1, head_size) @ key.contiguous().mT
        logits = torch.add(bias, scores.view(chunk_count, head_count, query_count, -1), alpha=scale)
        return (logits.softmax(dim=-1).view_as(scores) @ value).view(query.shape)
    if not query.is_cpu and head_count != key_head_count:  # the GPU kernel that takes a mask has no grouped queries
        key, value = (states.repeat_interleave(head_count // key_head_count, dim=1) for states in (key, value))
    return F.scaled_dot_product_attention(query, key, value, bias, scale=scale, enable_gqa=head_count != key.shape[1])


AttentionInterface.register(TREE_ATTENTION, compute_tree_attention)
