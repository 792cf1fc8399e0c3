"""The language model's forward pass for one token per row, with LoRA merged and about half the kernel launches.

It covers the Llama-style decoder that every supported backbone has.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from streasoner.inference.kv_cache import PrefixKVCache
from streasoner.inference.scheduler import get_free_memory
from streasoner.model import Reasoner

MAX_MERGED_MEMORY_FRACTION = 0.5  # of the free memory; above it, LoRA adapters stay separate

TensorFunction = Callable[[Tensor], Tensor]


class DecoderLayer:
    """One transformer layer, built from the weights of a transformers layer.

    Args:
        layer: The transformers layer.
        merge_lora: Whether to add LoRA adapters to copies of their base weights.
    """

    def __init__(self, layer: Any, merge_lora: bool) -> None:
        attention, mlp = layer.self_attn, layer.mlp
        self.index: int = attention.layer_idx
        self.head_dim: int = attention.head_dim
        self.attention_norm = _bind_norm(layer.input_layernorm)
        self.query = _bind_linear(attention.q_proj, merge_lora)
        self.key = _bind_linear(attention.k_proj, merge_lora)
        self.value = _bind_linear(attention.v_proj, merge_lora)
        self.output = _bind_linear(attention.o_proj, merge_lora)
        self.head_norms = None
        if hasattr(attention, "q_norm"):
            self.head_norms = _bind_norm(attention.q_norm), _bind_norm(attention.k_norm)
        self.mlp_norm = _bind_norm(layer.post_attention_layernorm)
        self.gate = _bind_linear(mlp.gate_proj, merge_lora)
        self.up = _bind_linear(mlp.up_proj, merge_lora)
        self.down = _bind_linear(mlp.down_proj, merge_lora)
        self.activation: TensorFunction = mlp.act_fn.forward

    def forward(self, hidden: Tensor, rotary: Tensor, cache: PrefixKVCache, step_index: Tensor, mask: Tensor) -> Tensor:
        """Transform `hidden` [rows, width], and write the token's key and value to `cache` at `step_index`."""
        normed = self.attention_norm(hidden)
        query = self.query(normed).unflatten(1, (-1, self.head_dim))
        key = self.key(normed).unflatten(1, (-1, self.head_dim))
        value = self.value(normed).unflatten(1, (-1, self.head_dim))
        if self.head_norms is not None:
            query, key = self.head_norms[0](query), self.head_norms[1](key)
        query, key = _apply_rotary(torch.cat([query, key], dim=1), rotary).split([query.shape[1], key.shape[1]], dim=1)
        hidden = hidden + self.output(cache.attend(self.index, query, key, value, step_index, mask))
        normed = self.mlp_norm(hidden)
        return hidden + self.down(self.activation(self.gate(normed)) * self.up(normed))


class Decoder:
    """The layers, final norm and head of a model. Create a new one after the weights change.

    Args:
        reasoner: The model. Its weights are referenced, except those with a LoRA adapter, which are merged into copies.
    """

    def __init__(self, reasoner: Reasoner) -> None:
        self.reasoner = reasoner
        self.text_model = reasoner.language_model.get_decoder()
        layer_bytes = sum(weight.nbytes for weight in self.text_model.layers.parameters())
        merge_lora = layer_bytes < MAX_MERGED_MEMORY_FRACTION * get_free_memory(reasoner.model.device)
        self.layers = [DecoderLayer(layer, merge_lora) for layer in self.text_model.layers]
        self.embed_tokens = reasoner.embed_tokens
        self.norm = _bind_norm(self.text_model.norm)
        self.head = _bind_linear(reasoner.head, merge_lora)

    def compute_logits(self, recent_ids: Tensor, rotary: Tensor, cache: PrefixKVCache, step_index: Tensor) -> Tensor:
        """Run one token of each row through the model.

        Args:
            recent_ids: [rows, 1 + token shift]: each row's current token, then the ones before it.
            rotary: Each row's entry of `build_rotary_table`.
            cache: Receives the token's keys and values.
            step_index: [1], the number of earlier decode steps.

        Returns:
            Logits in float32, of shape [rows, vocabulary size].
        """
        previous_ids = recent_ids[:, None, 1:] if recent_ids.shape[1] > 1 else None
        hidden = self.embed_tokens(recent_ids[:, :1], previous_ids)[:, 0]
        mask = cache.build_mask(step_index)
        for layer in self.layers:
            hidden = layer.forward(hidden, rotary, cache, step_index, mask)
        return self.head(self.norm(hidden)).float()

    def build_rotary_table(self, position_count: int) -> Tensor:
        """Return the cosines and signed sines of each position, of shape [position_count, 2, 1, head_dim].

        They are intercepted from the model's own forward pass, which applies RoPE scaling and multimodal positions.
        """

        def intercept(module: nn.Module, inputs: Any, output: tuple[Tensor, Tensor]) -> None:
            raise _RotaryEmbeddingsComputed(*output)

        weight = self.reasoner.head.weight
        embeddings = weight.new_zeros(1, 1, weight.shape[1]).expand(1, position_count, -1)
        position_ids = torch.arange(position_count, device=weight.device)[None]
        try:
            with self.text_model.rotary_emb.register_forward_hook(intercept):
                self.text_model(inputs_embeds=embeddings, position_ids=position_ids, use_cache=False)
        except _RotaryEmbeddingsComputed as computed:
            cos, sin = computed.args
        first_half, second_half = sin[0].chunk(2, dim=-1)
        return torch.stack([cos[0], torch.cat([-first_half, second_half], dim=-1)], dim=1)[:, :, None]


class _RotaryEmbeddingsComputed(Exception):
    """Ends a forward pass once the cosines and sines, its arguments, are known."""


def _apply_rotary(states: Tensor, rotary: Tensor) -> Tensor:
    return torch.addcmul(states * rotary[:, 0], states.roll(states.shape[-1] // 2, dims=-1), rotary[:, 1])


def _bind_norm(norm: Any) -> TensorFunction:
    return partial(F.rms_norm, normalized_shape=tuple(norm.weight.shape), weight=norm.weight, eps=norm.variance_epsilon)


def _bind_linear(module: Any, merge_lora: bool) -> TensorFunction:
    if isinstance(module, nn.Linear):
        return partial(F.linear, weight=module.weight, bias=module.bias)
    # Only plain LoRA is a sum of weights; DoRA and other variants run as their own modules.
    if not merge_lora or not hasattr(module, "lora_A") or module.lora_variant or any(module.lora_bias.values()):
        return module
    (adapter,) = module.active_adapters
    base, down, up = module.base_layer, module.lora_A[adapter].weight, module.lora_B[adapter].weight
    weight = torch.addmm(base.weight, up.to(base.weight), down.to(base.weight), alpha=module.scaling[adapter])
    return partial(F.linear, weight=nn.Parameter(weight, requires_grad=False), bias=base.bias)
