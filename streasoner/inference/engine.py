"""Samples completions: schedules the prompts into batches, then prefills and decodes each batch."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from streasoner.inference.decode_step import SamplingParameters
from streasoner.inference.decoder import Decoder
from streasoner.inference.decoding import decode_batch
from streasoner.inference.prefill import prefill_batch
from streasoner.inference.scheduler import Request, schedule_batches
from streasoner.model import Prompt, Reasoner
from synth.common.errors import InputError


class Completion(NamedTuple):
    """One sampled continuation of a prompt."""

    ids: list[int]  # with the stop token, if there is one
    text: str
    finished: bool  # False if it reached its token limit
    log_probs: list[float] | None = None  # of each token under the sampler; set only by a vLLM server


def sample(
    reasoner: Reasoner,
    prompts: Sequence[Prompt],
    n: int | Sequence[int] = 1,
    *,
    temperature: float = 0.0,
    top_p: float = 1.0,
    max_new_tokens: int | Sequence[int] = 256,
    seed: int | Sequence[int] = 0,
    stop: bool = True,
    cache: dict[str, Tensor] | None = None,
    compile_step: bool = False,
    on_done: Callable[[int], object] = lambda count: None,
) -> list[list[Completion]]:
    """Sample completions of each prompt. Prompts on the same series share its keys and values.

    Args:
        reasoner: The model.
        prompts: Results of `reasoner.encode`.
        n: The number of completions, for all prompts or for each.
        temperature: 0 for greedy decoding.
        top_p: Sample from the most probable tokens whose probabilities add up to this.
        max_new_tokens: The token limit, for all completions or for each. The model's context also limits it.
        seed: One for the call, or one for each prompt, whose completions then do not depend on the other prompts.
        stop: If false, stop tokens are never sampled and every completion reaches its limit.
        cache: Keeps the series' keys and values for later calls with the same weights.
        compile_step: Whether to compile the decode step with `torch.compile`.
        on_done: Called with the number of completions that have just ended.

    Returns:
        The completions of each prompt.

    Raises:
        InputError: If `temperature`, `top_p` or `max_new_tokens` is out of range.
    """
    if not temperature >= 0:
        raise InputError(f"temperature must be 0 or more; got {temperature}")
    if not 0 < top_p <= 1:
        raise InputError(f"top_p must be in (0, 1]; got {top_p}")
    requests = build_requests(reasoner, prompts, n, max_new_tokens, seed)
    stop_ids = reasoner.stop_ids if stop else []
    banned_ids = reasoner.banned_ids if stop else reasoner.banned_ids + reasoner.stop_ids
    device = reasoner.model.device

    completions: dict[Request, list[Completion]] = {}
    with torch.inference_mode(), _use_eval_mode(reasoner.model):
        sampling = SamplingParameters(temperature, top_p, torch.tensor(banned_ids, dtype=torch.long, device=device))
        with torch.autocast(device.type, enabled=False):
            decoder = Decoder(reasoner)
        for groups in schedule_batches(reasoner, requests):
            batch = [request for group in groups for request in group]
            levels = prefill_batch(reasoner, groups, cache)
            with torch.autocast(device.type, enabled=False):  # the step runs in the dtype of the weights
                rows = decode_batch(
                    decoder, batch, levels, sampling, stop_ids=stop_ids, compile_step=compile_step, on_done=on_done
                )
            del levels  # frees the KV cache before the next batch is prefilled
            results = (Completion(ids, reasoner.decode(ids), ids[-1] in stop_ids) for ids in rows)
            completions |= {request: list(islice(results, len(request.token_limits))) for request in batch}
    return [completions.get(request, []) for request in requests]


def build_requests(
    reasoner: Reasoner,
    prompts: Sequence[Prompt],
    n: int | Sequence[int],
    max_new_tokens: int | Sequence[int],
    seed: int | Sequence[int],
) -> list[Request]:
    """Broadcast the arguments of `sample` to one request per prompt."""
    if np.any(np.less(max_new_tokens, 1)):
        raise InputError(f"max_new_tokens must be at least 1; got {np.min(max_new_tokens)}")
    counts = np.broadcast_to(n, len(prompts)).tolist()
    limits = iter(np.broadcast_to(max_new_tokens, sum(counts)).tolist())
    if isinstance(seed, Sequence):
        seeds = [(prompt_seed, 0) for prompt_seed in seed]
    else:
        seeds = [(seed, index) for index in range(len(prompts))]
    return [
        Request(
            prompt, [min(limit, reasoner.context_length - len(prompt)) for limit in islice(limits, count)], prompt_seed
        )
        for prompt, count, prompt_seed in zip(prompts, counts, seeds, strict=True)
    ]


@contextmanager
def _use_eval_mode(model: torch.nn.Module) -> Iterator[None]:
    was_training = model.training
    model.eval()
    try:
        yield
    finally:
        model.train(was_training)
