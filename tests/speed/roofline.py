"""Times the phases of streasoner's training step, and computes each one's hardware limit.

A limit is the larger of the phase's matrix arithmetic and its weight and KV cache reads, at the rates that the device
reaches on a large matrix product and a large copy. Elementwise operations count as free, and so does recomputation.
"""

import math
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import torch

from streasoner.inference import engine
from streasoner.inference.kv_cache import get_kv_cache_shape
from tests.speed.harness import synchronize_device


def measure_device_rates(device, dtype):
    """Return the FLOP/s of a large matrix product, and the bytes/s of a large copy."""

    def measure_seconds(function, count=10):
        function()
        synchronize_device()
        start = time.perf_counter()
        for _ in range(count):
            function()
        synchronize_device()
        return (time.perf_counter() - start) / count

    size = 8192 if device.type == "cuda" else 512
    matrix = torch.randn(size, size, device=device, dtype=dtype)
    source, target = torch.zeros(2, 8 * size * size, device=device, dtype=dtype)
    flop_rate = 2 * size**3 / measure_seconds(lambda: matrix @ matrix)
    return flop_rate, 2 * source.nbytes / measure_seconds(lambda: target.copy_(source))


class PhaseTimer:
    """Accumulates the `seconds` and `limits` of each phase of a LoRA trainer's steps."""

    def __init__(self, reasoner):
        config, head = reasoner.model.config, reasoner.head.weight
        layer_weights = [weight for weight in reasoner.backbone.layers.parameters() if not weight.requires_grad]
        self.layer_flops = 2 * sum(weight.numel() for weight in layer_weights)  # per token
        self.head_flops = 2 * head.numel()
        self.pair_flops = 4 * config.num_hidden_layers * config.num_attention_heads * config.head_dim  # query and key
        self.weight_bytes = sum(weight.nbytes for weight in [*layer_weights, head])
        self.kv_bytes = math.prod(get_kv_cache_shape(config, 1, 1)) * head.element_size()  # per token
        self.flop_rate, self.byte_rate = measure_device_rates(head.device, head.dtype)
        self.seconds, self.limits = Counter(), Counter()

    def reset(self):
        self.seconds.clear()
        self.limits.clear()

    @contextmanager
    def attach(self, trainer):
        """Time the phases of `trainer` inside this context."""
        phases = [
            ("prefill", engine, "prefill_batch", self.compute_prefill_limit),
            ("decode", engine, "decode_batch", self.compute_decode_limit),
            ("reference", trainer, "_compute_reference_log_probs", self.compute_forward_limit),
            ("forward", trainer, "compute_loss", lambda _, micro_batch: self.compute_forward_limit(micro_batch.pack)),
            # With frozen weights, the backward pass has one product for each of the forward pass.
            ("backward", trainer.accelerator, "backward", lambda _: self.limits["forward"] - self.limits["backward"]),
        ]
        with ExitStack() as stack:
            for phase, owner, name, compute_limit in phases:
                if hasattr(owner, name):
                    stack.enter_context(
                        patch.object(owner, name, self.wrap(phase, getattr(owner, name), compute_limit))
                    )
            yield

    def wrap(self, phase, function, compute_limit):
        def timed_function(*args, **kwargs):
            synchronize_device()
            start = time.perf_counter()
            result = function(*args, **kwargs)
            synchronize_device()
            self.seconds[phase] += time.perf_counter() - start
            limit = compute_limit(*args)
            self.limits[phase] += limit
            return result

        return timed_function

    def compute_forward_limit(self, pack):
        positions = pack.inputs["position_ids"]
        flops = positions.numel() * self.layer_flops + int(positions.sum()) * self.pair_flops
        return (flops + len(pack.targets) * self.head_flops) / self.flop_rate

    def compute_prefill_limit(self, _, groups, __):
        requests = [request for group in groups for request in group]
        token_count = count_prompt_tokens(requests)
        mean_context = sum(len(request.prompt) for request in requests) / len(requests) / 2
        return token_count * (self.layer_flops + mean_context * self.pair_flops) / self.flop_rate

    def compute_decode_limit(self, _, requests, *__):
        rows = [(len(request.prompt), limit) for request in requests for limit in request.token_limits]
        step_count = max(limit for _, limit in rows)
        shared_bytes = self.weight_bytes + count_prompt_tokens(requests) * self.kv_bytes
        byte_count = step_count * shared_bytes + sum(limit**2 / 2 for _, limit in rows) * self.kv_bytes
        flops = sum(
            limit * (self.layer_flops + self.head_flops + (length + limit / 2) * self.pair_flops)
            for length, limit in rows
        )
        return max(byte_count / self.byte_rate, flops / self.flop_rate)


def count_prompt_tokens(requests):
    """Return the tokens of the requests' prompts, with each series counted once."""
    prefix_lengths = {request.prompt.prefix.key: len(request.prompt.prefix.ids) for request in requests}
    return sum(prefix_lengths.values()) + sum(len(request.prompt.suffix_ids) for request in requests)
