"""Cascade attention: attend to each part of the context separately, and merge the parts by their log-sum-exp.

A part that several rows share is then read once for all of them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

ALIGNMENT = 16  # key counts are multiples of this; CUDA's fused kernel requires aligned mask rows
MASK_VALUE = -1e6  # finite, so that a part without any token gets zero weight instead of NaN
MAX_UNFUSED_BF16_QUERIES = 12  # up to here, plain bfloat16 products are faster than the fused CPU kernel


class PartialAttention(NamedTuple):
    """Attention over a part of the context."""

    output: Tensor  # [batch, heads, queries, head_dim]
    log_sum_exp: Tensor  # [batch, heads, queries], of the scores, in float32


def round_up(count: int, multiple: int) -> int:
    """Return the smallest multiple of `multiple` that is at least `count`."""
    return -(-count // multiple) * multiple


def build_padding_mask(lengths: Tensor, key_count: int, dtype: torch.dtype) -> Tensor:
    """Return an additive mask of shape [sequences, 1, 1, key_count] that hides the keys from `lengths` on."""
    is_padding = torch.arange(key_count, device=lengths.device) >= lengths[:, None, None, None]
    return is_padding.to(dtype) * max(MASK_VALUE, torch.finfo(dtype).min / 2)


def compute_partial_attention(query: Tensor, key: Tensor, value: Tensor, mask: Tensor) -> PartialAttention:
    """Attend to one part of the context, with the fastest kernel for the device.

    The fused kernels are those of `scaled_dot_product_attention`, whose public form drops the log-sum-exp.

    Args:
        query: [batch, heads, queries, head_dim].
        key: [batch, heads, keys, head_dim].
        value: Like `key`.
        mask: Additive, of shape [batch or 1, 1, 1, keys].

    Returns:
        The output and the log-sum-exp of the scores, which are scaled by 1 / sqrt(head_dim).
    """
    query_count, head_dim = query.shape[2:]
    if query.is_cuda and head_dim % 8 == 0:
        return compute_cuda_attention(query, key, value, mask)
    if query.is_cpu and not (query.dtype == torch.bfloat16 and query_count <= MAX_UNFUSED_BF16_QUERIES):
        return PartialAttention(*torch._scaled_dot_product_flash_attention_for_cpu(query, key, value, attn_mask=mask))
    return compute_unfused_attention(query, key, value, mask)


def compute_cuda_attention(query: Tensor, key: Tensor, value: Tensor, mask: Tensor) -> PartialAttention:
    """Compute `compute_partial_attention` with CUDA's memory-efficient kernel."""
    mask = mask.expand(*query.shape[:3], key.shape[2])
    output, log_sum_exp, _, _ = torch.ops.aten._scaled_dot_product_efficient_attention(query, key, value, mask, True)
    return PartialAttention(output, log_sum_exp[..., : query.shape[2]])  # the kernel pads it to a multiple of 32


def compute_unfused_attention(query: Tensor, key: Tensor, value: Tensor, mask: Tensor) -> PartialAttention:
    """Compute `compute_partial_attention` with plain matrix products, on any device."""
    scores = torch.add(mask, (query @ key.mT).float(), alpha=query.shape[-1] ** -0.5)
    weights = scores.softmax(-1)
    return PartialAttention(weights.to(value.dtype) @ value, scores.amax(-1) - weights.amax(-1).log())


def merge_partial_attention(parts: Sequence[PartialAttention]) -> Tensor:
    """Return the attention output over the union of `parts`."""
    weights = torch.stack([part.log_sum_exp for part in parts]).softmax(0)
    outputs = torch.stack([part.output for part in parts])
    return (outputs * weights[..., None]).sum(0).to(outputs.dtype)
