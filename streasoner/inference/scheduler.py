"""Splits requests into decode batches that share series prefixes and fit in memory."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import psutil
import torch

from streasoner.inference.kv_cache import get_kv_cache_shape
from streasoner.model import Prompt, Reasoner

MAX_CPU_ROWS, MAX_ACCELERATOR_ROWS = 256, 4096
MAX_LOGITS = 2**27  # rows times vocabulary size
HOST_KV_CACHE_BYTES = 2**30
GPU_KV_CACHE_FRACTION = 0.6  # of the free memory; prefill holds the series' keys and values twice


@dataclass(frozen=True, eq=False)
class Request:
    """A prompt and the completions to sample from it."""

    prompt: Prompt
    token_limits: list[int]  # one for each completion
    seed: tuple[int, ...]


PrefixGroup = list[Request]  # requests whose prompts have the same series prefix


@dataclass(frozen=True)
class _BatchSize:
    """The padded dimensions of a batch's KV cache."""

    group_count: int = 0
    prompt_count: int = 0
    row_count: int = 0
    prefix_length: int = 0
    suffix_length: int = 0
    completion_length: int = 0

    def add_request(self, request: Request, starts_group: bool) -> _BatchSize:
        return _BatchSize(
            self.group_count + starts_group,
            self.prompt_count + 1,
            self.row_count + len(request.token_limits),
            max(self.prefix_length, len(request.prompt.prefix.ids)),
            max(self.suffix_length, len(request.prompt.suffix_ids)),
            max(self.completion_length, *request.token_limits),
        )

    @property
    def token_count(self) -> int:
        shared_tokens = self.group_count * (self.prefix_length + self.suffix_length)
        return shared_tokens + self.prompt_count * self.suffix_length + self.row_count * self.completion_length


def schedule_batches(reasoner: Reasoner, requests: Sequence[Request]) -> Iterator[list[PrefixGroup]]:
    """Group requests by series prefix, and yield batches of groups of similar size.

    The completions of one request are never split, so a single request may exceed the limits.

    Args:
        reasoner: The model, whose shape and device set the limits.
        requests: Those without completions are skipped.
    """
    groups: dict[str, PrefixGroup] = defaultdict(list)
    for request in requests:
        if request.token_limits:
            groups[request.prompt.prefix.key].append(request)
    max_tokens, max_rows = estimate_kv_cache_capacity(reasoner), get_max_rows(reasoner)

    batch: list[PrefixGroup] = []
    size = _BatchSize()
    for group in sorted(groups.values(), key=_get_group_size, reverse=True):
        for request in group:
            starts_group = request is group[0]
            size = size.add_request(request, starts_group)
            if batch and (size.row_count > max_rows or size.token_count > max_tokens):
                yield batch
                batch, starts_group = [], True
                size = _BatchSize().add_request(request, starts_group)
            if starts_group:
                batch.append([])
            batch[-1].append(request)
    if batch:
        yield batch


def _get_group_size(group: PrefixGroup) -> tuple[int, int]:
    """Attention pads a batch's groups to equal row counts and prefix lengths. Row counts vary more, so they lead."""
    row_count = sum(len(request.token_limits) for request in group)
    return row_count.bit_length(), len(group[0].prompt.prefix.ids)


def get_max_rows(reasoner: Reasoner) -> int:
    """Return the maximum number of completions in a batch."""
    device_limit = MAX_CPU_ROWS if reasoner.model.device.type == "cpu" else MAX_ACCELERATOR_ROWS
    return min(device_limit, MAX_LOGITS // len(reasoner.head.weight))


def estimate_kv_cache_capacity(reasoner: Reasoner) -> float:
    """Return how many tokens a batch's KV cache may hold."""
    device = reasoner.model.device
    byte_count = GPU_KV_CACHE_FRACTION * get_free_memory(device) if device.type == "cuda" else HOST_KV_CACHE_BYTES
    bytes_per_token = math.prod(get_kv_cache_shape(reasoner.model.config, 1, 1)) * reasoner.head.weight.element_size()
    return byte_count / bytes_per_token


def get_free_memory(device: torch.device) -> int:
    """Return the bytes that can be allocated on `device`, including those that PyTorch has cached."""
    if device.type != "cuda":
        return psutil.virtual_memory().available
    cached_bytes = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached_bytes
