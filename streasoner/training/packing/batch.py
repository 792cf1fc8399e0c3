"""Packs prompts and completions into one row, and computes the log-probabilities of the completions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch.distributed.tensor import DTensor, Partial
from torch.utils.checkpoint import checkpoint

from streasoner.model import Prompt, Reasoner
from streasoner.training.packing.attention_plan import AttentionPlan
from streasoner.training.packing.prefix_tree import PrefixTree

ROW_LENGTH_MULTIPLE = 64  # so that kernels that were compiled for a shape are reused
MAX_LOGIT_ELEMENTS = {"cpu": 2**24, "accelerator": 2**28}  # materialized at once


class Example(NamedTuple):
    """A prompt and the token ids of one completion."""

    prompt: Prompt
    completion: Sequence[int]


@dataclass
class PackedBatch:
    """The inputs of one forward pass. A token that several completions predict at one tree node is scored once.

    Attributes:
        inputs: The keyword arguments of the backbone.
        predictor_index: [scored], the packed index of the token before each scored token.
        targets: [scored], the ids of the scored tokens.
        completion_index: [completion tokens], the scored token of each token, completion after completion.
    """

    inputs: dict[str, Any]
    predictor_index: torch.Tensor
    targets: torch.Tensor
    completion_index: torch.Tensor

    @classmethod
    def build(cls, reasoner: Reasoner, examples: Sequence[Example], device: torch.device) -> Self:
        """Pack `examples` in the layout that suits `device`. The tensors stay on the host."""
        sequences = [[*prompt.ids, *completion[:-1]] for prompt, completion in examples]
        tree = PrefixTree.build(sequences, [prompt.prefix.key for prompt, _ in examples])
        completions = [example.completion for example in examples]
        predictors = np.concatenate([path[-len(ids) :] for path, ids in zip(tree.paths, completions, strict=True)])
        targets = np.concatenate(completions)
        _, scored, completion_index = np.unique(predictors << 32 | targets, return_index=True, return_inverse=True)

        input_ids = _pad_rows(tree.tokens, reasoner.pad_id)
        root_prefixes = [examples[index].prompt.prefix for index, shared_length in tree.branches if not shared_length]
        inputs = {
            "input_ids": input_ids[None],
            "position_ids": _pad_rows(tree.positions)[None],
            "plan": AttentionPlan.build(tree, len(input_ids), device),
            **reasoner.collate(root_prefixes, "cpu"),
        }
        if reasoner.token_shift:
            inputs["previous_ids"] = _pad_rows(tree.get_previous_tokens(reasoner.token_shift), -1)[None]
        return cls(
            inputs, _pad_rows(predictors[scored]), _pad_rows(targets[scored]), torch.from_numpy(completion_index)
        )

    def to(self, device: torch.device) -> Self:
        """Return a copy whose tensors are on `device`."""
        return map_tensors(lambda tensor: tensor.to(device, non_blocking=device.type == "cuda"), self)


def map_tensors(function: Callable[[torch.Tensor], torch.Tensor], value: Any) -> Any:
    """Return a copy of nested dicts and dataclasses, with `function` applied to each tensor."""
    if isinstance(value, torch.Tensor):
        return function(value)
    if isinstance(value, dict):
        return {key: map_tensors(function, entry) for key, entry in value.items()}
    if is_dataclass(value) and not isinstance(value, type):
        names = [field.name for field in fields(value)]
        return replace(value, **{name: map_tensors(function, getattr(value, name)) for name in names})
    return value


def _pad_rows(values: np.ndarray, fill_value: int = 0) -> torch.Tensor:
    padding = np.full((-len(values) % ROW_LENGTH_MULTIPLE, *values.shape[1:]), fill_value)
    return torch.from_numpy(np.concatenate([values, padding]))


def split_into_micro_batches(examples: Sequence[Example], max_tokens: int) -> list[slice]:
    """Split `examples` into consecutive slices that pack into about `max_tokens` each. An example is never split."""
    starts, token_count = [], 0
    for index, (prompt, completion) in enumerate(examples):
        length = len(prompt) + len(completion)
        previous_prompt, shared_length = examples[index - 1].prompt, 0
        if previous_prompt is prompt:
            shared_length = len(prompt)
        elif previous_prompt.prefix.key == prompt.prefix.key:
            shared_length = len(prompt.prefix.ids)
        token_count += length - shared_length
        if index == 0 or token_count > max_tokens:
            starts.append(index)
            token_count = length
    return [slice(start, stop) for start, stop in pairwise([*starts, len(examples)])]


def patch_forward_for_packing(reasoner: Reasoner, temperature: float = 1.0) -> None:
    """Make `reasoner.model(pack=...)` return the log-probabilities of a `PackedBatch`'s completion tokens.

    The model's own `forward` is patched because DDP, FSDP and mixed precision hook into it. Call it under
    `TREE_ATTENTION`.

    Args:
        reasoner: The model to patch. Calls without `pack` are unchanged.
        temperature: Divides the logits.
    """
    backbone, head, original_forward = reasoner.backbone, reasoner.head, reasoner.model.forward

    def forward(*args: Any, pack: PackedBatch | None = None, **kwargs: Any) -> Any:
        if pack is None:
            return original_forward(*args, **kwargs)
        hidden_states = backbone(**pack.inputs, use_cache=False).last_hidden_state.squeeze(0)
        predictor_states = hidden_states.index_select(0, pack.predictor_index)
        log_probs = _compute_log_probs(predictor_states, head.weight, pack.targets, temperature)
        return log_probs.index_select(0, pack.completion_index)

    reasoner.model.forward = forward


def _compute_log_probs(
    hidden_states: torch.Tensor, weight: torch.Tensor, targets: torch.Tensor, temperature: float
) -> torch.Tensor:
    """With a large vocabulary, the logits are computed in chunks and recomputed in the backward pass."""
    if isinstance(weight, DTensor):  # FSDP keeps the head sharded, because it is not called as a module
        weight = weight.full_tensor(grad_placements=[Partial("avg")] * weight.device_mesh.ndim)

    def compute_chunk(chunk_states: torch.Tensor, chunk_targets: torch.Tensor) -> torch.Tensor:
        logits = F.linear(chunk_states, weight).float()
        if temperature != 1:
            logits = logits / temperature
        return -F.cross_entropy(logits, chunk_targets, reduction="none")

    max_rows = MAX_LOGIT_ELEMENTS["cpu" if hidden_states.is_cpu else "accelerator"] // len(weight)
    chunk_size = max(1, max_rows // ROW_LENGTH_MULTIPLE) * ROW_LENGTH_MULTIPLE
    if len(targets) <= chunk_size:
        return compute_chunk(hidden_states, targets)
    chunks = zip(hidden_states.split(chunk_size), targets.split(chunk_size), strict=True)
    return torch.cat([checkpoint(compute_chunk, *chunk, use_reentrant=False) for chunk in chunks])
