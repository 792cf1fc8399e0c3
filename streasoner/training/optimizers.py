"""AdamW, alone or with Muon on the matrices of the decoder layers and the encoder."""

import math
from collections import defaultdict
from itertools import batched
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.tensor import DTensor, distribute_tensor

from streasoner.config.training import StageSettings
from streasoner.model.number_embeddings import NUMBER_TOKEN_COUNT

MUON_MOMENTUM = 0.95
ADAMW_UPDATE_RMS = 0.2  # Muon's update is scaled to match it
ADAMW_LEARNING_RATE_FACTOR = 3  # for the embeddings, norms and biases of a model that trains with Muon
ADAMW_BETAS = (0.9, 0.98)
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)  # Keller Jordan's quintic, as in torch.optim.Muon
NEWTON_SCHULZ_STEPS = 5
MAX_STACK_ELEMENTS = 2**24  # matrices of one shape are orthogonalized together, up to this size


def build_optimizer(model: torch.nn.Module, settings: StageSettings, bf16: bool) -> torch.optim.Optimizer:
    """Build the optimizer of the trainable parameters. Norms and biases get no weight decay.

    Args:
        model: The model to train.
        settings: Gives `optimizer`, `learning_rate` and `weight_decay`.
        bf16: Whether Muon orthogonalizes in bfloat16.
    """
    parameters_by_kind = defaultdict(list)
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            is_hidden_matrix = parameter.ndim == 2 and (".layers." in name or ".mlp." in name)
            parameters_by_kind[settings.optimizer == "muon" and is_hidden_matrix, parameter.ndim > 1].append(parameter)
    groups = [
        {"params": parameters, "muon": uses_muon, "weight_decay": settings.weight_decay * is_decayed}
        for (uses_muon, is_decayed), parameters in parameters_by_kind.items()
    ]
    if settings.optimizer == "adamw":
        return torch.optim.AdamW(groups, lr=settings.learning_rate, fused=True)
    for group in groups:
        group["lr"] = settings.learning_rate * (1 if group["muon"] else ADAMW_LEARNING_RATE_FACTOR)
    return MuonWithAdamW(groups, settings.learning_rate, torch.bfloat16 if bf16 else torch.float32)


def freeze_number_embeddings(optimizer: torch.optim.Optimizer, embedding: torch.nn.Embedding) -> None:
    """Zero the gradient of the number tokens' rows before each step. They are rare, and Adam would scatter them."""

    def mask_gradient(*_: Any) -> None:
        gradient = embedding.weight.grad  # looked up at each step, because FSDP replaces the weight
        if gradient is None:
            return
        is_trainable = (torch.arange(len(gradient), device=gradient.device) >= NUMBER_TOKEN_COUNT)[:, None]
        if isinstance(gradient, DTensor):
            is_trainable = distribute_tensor(
                is_trainable, gradient.device_mesh, gradient.placements, src_data_rank=None
            )
        gradient.mul_(is_trainable)

    optimizer.register_step_pre_hook(mask_gradient)


class MuonWithAdamW(torch.optim.AdamW):
    """Batched Muon for the parameter groups marked `muon`, and fused AdamW for the others.

    `torch.optim.Muon` updates one matrix at a time and always multiplies in bfloat16, which many CPUs only emulate.

    Args:
        groups: Parameter groups, each with a boolean `muon`.
        learning_rate: The default of the groups.
        dtype: The precision of the Newton-Schulz iteration.
    """

    def __init__(self, groups: list[dict[str, Any]], learning_rate: float, dtype: torch.dtype) -> None:
        super().__init__(groups, lr=learning_rate, betas=ADAMW_BETAS, fused=True)
        self.dtype = dtype

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        """Update all parameters that have a gradient."""
        for group in self.param_groups:
            if not group["muon"]:
                continue
            matrices_by_shape = defaultdict(list)
            for matrix in group["params"]:
                if matrix.grad is not None:
                    matrices_by_shape[matrix.shape].append(matrix)
            for shape, matrices in matrices_by_shape.items():
                for stack in batched(matrices, max(1, MAX_STACK_ELEMENTS // shape.numel())):  # noqa: B911
                    self._update_matrices(list(stack), group["lr"], group["weight_decay"])
        super().step()

    def _update_matrices(self, matrices: list[Any], learning_rate: float, weight_decay: float) -> None:
        gradients, momenta = [], []
        for matrix in matrices:
            state = self.state[matrix]
            if not state:  # AdamW expects a step in every state that it loads
                state.update(step=torch.tensor(0.0), momentum=torch.zeros_like(matrix))
            gradients.append(matrix.grad)
            momenta.append(state["momentum"])
            matrix.grad = None  # so that AdamW skips it
        torch._foreach_lerp_(momenta, gradients, 1 - MUON_MOMENTUM)
        torch._foreach_lerp_(gradients, momenta, MUON_MOMENTUM)  # Nesterov
        updates = _orthogonalize_across_ranks(torch.stack(gradients).to(self.dtype)).to(matrices[0].dtype).contiguous()
        if weight_decay:
            torch._foreach_mul_(matrices, 1 - learning_rate * weight_decay)
        step_size = learning_rate * ADAMW_UPDATE_RMS * math.sqrt(max(matrices[0].shape))
        torch._foreach_add_(matrices, list(updates), alpha=-step_size)


def _orthogonalize_across_ranks(stack: torch.Tensor) -> torch.Tensor:
    """Data-parallel CPU ranks hold the same gradients, so each orthogonalizes only its part of the stack."""
    if isinstance(stack, DTensor) or not (stack.is_cpu and dist.is_initialized()):
        return _orthogonalize_matrices(stack)
    local_indices = slice(dist.get_rank(), None, dist.get_world_size())
    result = torch.zeros_like(stack)
    result[local_indices] = _orthogonalize_matrices(stack[local_indices])
    dist.all_reduce(result)
    return result


def _orthogonalize_matrices(stack: torch.Tensor) -> torch.Tensor:
    """Bring every singular value of [matrices, rows, columns] close to one, by Newton-Schulz iteration."""
    if stack.shape[1] > stack.shape[2]:
        return _orthogonalize_matrices(stack.mT.contiguous()).mT
    linear, cubic, quintic = NEWTON_SCHULZ_COEFFICIENTS
    stack = stack / stack.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = stack @ stack.mT
        stack = torch.baddbmm(stack, torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic), stack, beta=linear)
    return stack
