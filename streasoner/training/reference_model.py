"""Frozen copies of the policy: the reference model of the KL penalty, and the copy that samples."""

import copy

import torch
from torch.distributed.tensor import DTensor

from streasoner.model import Reasoner


def create_frozen_copy(
    reasoner: Reasoner, device: torch.device | None = None, dtype: torch.dtype | None = None
) -> Reasoner:
    """Copy a model for inference.

    Frozen weights are shared, so with LoRA the copy costs only the adapter and the encoder.

    Args:
        reasoner: The policy, before it is wrapped or sharded.
        device: Of the copy. Weights on the meta device are allocated there, and must be filled by `sync_weights`.
            With None, trainable weights are copied to the host, since a GPU may have room for them only once sharded.
        dtype: Of the copy's weights; None keeps each weight's own.

    Returns:
        The copy, in evaluation mode and without gradients.
    """

    def copy_weight(weight: torch.Tensor) -> torch.nn.Parameter:
        if weight.is_meta:
            data = torch.empty_like(weight, device=device, dtype=dtype)
        else:
            default_device = "cpu" if weight.requires_grad else weight.device
            data = weight.detach().to(device or default_device, dtype or weight.dtype, copy=weight.requires_grad)
        return torch.nn.Parameter(data, requires_grad=False)

    weights = {id(weight): copy_weight(weight) for weight in reasoner.model.parameters()}
    frozen = copy.copy(reasoner)
    frozen.model = copy.deepcopy(reasoner.model, memo=weights).eval()
    if device is not None:
        frozen.model.to(device)  # the buffers
    return frozen


@torch.no_grad()
def sync_weights(frozen: Reasoner, policy: Reasoner) -> None:
    """Write the trainable weights of `policy` into `frozen`. Every process must call this, to gather sharded ones."""
    targets = dict(frozen.model.named_parameters())
    for name, weight in policy.model.named_parameters():
        if weight.requires_grad:
            targets[name].copy_(weight.full_tensor() if isinstance(weight, DTensor) else weight)
