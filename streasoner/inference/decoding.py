"""The decode loop of one batch: runs the step in chunks, and between them checks for stops and changes buckets."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch

from streasoner.inference.cascade_attention import round_up
from streasoner.inference.decode_step import DecodeState, SamplingParameters
from streasoner.inference.decoder import Decoder
from streasoner.inference.kv_cache import PrefixKVCache, SharedKVLevel, compute_compaction_order
from streasoner.inference.prefill import get_last_ids
from streasoner.inference.scheduler import Request
from streasoner.inference.step_runner import StepRunner


class BucketPolicy(NamedTuple):
    """When the shapes of the decode step change. Each change costs a CUDA graph capture."""

    stop_check_interval: int  # steps between two reads of the output
    length_multiple: int  # of the completion buffer's visible length
    row_multiple: int
    max_kept_fraction: float  # finished rows are dropped once at most this fraction of the rows remains


CPU_BUCKETS = BucketPolicy(stop_check_interval=4, length_multiple=16, row_multiple=2, max_kept_fraction=0.9)
ACCELERATOR_BUCKETS = BucketPolicy(stop_check_interval=16, length_multiple=64, row_multiple=8, max_kept_fraction=0.5)


def decode_batch(
    decoder: Decoder,
    requests: Sequence[Request],
    levels: list[SharedKVLevel],
    sampling: SamplingParameters,
    *,
    stop_ids: list[int],
    compile_step: bool,
    on_done: Callable[[int], object],
) -> list[list[int]]:
    """Decode every completion of a prefilled batch.

    Args:
        decoder: The model.
        requests: The batch's requests. Each of their completions is one row.
        levels: The result of `prefill_batch`.
        sampling: How tokens are chosen.
        stop_ids: Tokens that end a completion.
        compile_step: Whether to use `torch.compile`.
        on_done: Called with the number of completions that have just ended.

    Returns:
        The token ids of each row, with its stop token if it has one.
    """
    policy = CPU_BUCKETS if levels[0].kv.is_cpu else ACCELERATOR_BUCKETS
    lengths = np.array([limit for request in requests for limit in request.token_limits])
    capacity = round_up(int(lengths.max()), policy.length_multiple)
    state = create_decode_state(decoder, requests, levels, capacity)
    runner = StepRunner(decoder, state, sampling, compile_step)

    output_ids = np.zeros((len(lengths), capacity), dtype=np.int64)
    rows = np.arange(len(lengths))  # the original index of each row of `state`
    is_active = np.ones(len(rows), dtype=bool)
    step = 0
    while is_active.any():
        kept_count = round_up(int(is_active.sum()), policy.row_multiple)
        if kept_count <= policy.max_kept_fraction * len(rows):
            runner.discard_graph()
            order = _order_kept_rows(is_active, kept_count)
            state.select_rows(order)
            rows, is_active = rows[order], is_active[order]
        next_step = min(step + policy.stop_check_interval, int(lengths[rows[is_active]].max()))
        if next_step > state.cache.length:
            runner.discard_graph()
            state.cache.extend(round_up(next_step, policy.length_multiple))

        runner.run_steps(next_step - step)
        new_ids = state.output_ids[:, step:next_step].cpu().numpy()
        output_ids[rows, step:next_step] = new_ids

        is_stop = np.isin(new_ids, stop_ids)
        has_stopped = is_active & is_stop.any(axis=1)
        stop_lengths = step + is_stop[has_stopped].argmax(axis=1) + 1
        lengths[rows[has_stopped]] = np.minimum(lengths[rows[has_stopped]], stop_lengths)
        has_ended = is_active & (lengths[rows] <= next_step)
        if has_ended.any():
            on_done(int(has_ended.sum()))
        is_active &= ~has_ended
        step = next_step
    return [ids[:length].tolist() for ids, length in zip(output_ids, lengths, strict=True)]


def create_decode_state(
    decoder: Decoder, requests: Sequence[Request], levels: list[SharedKVLevel], capacity: int
) -> DecodeState:
    """Allocate the state for `capacity` steps. The first step reads each prompt's last token."""
    device = levels[0].kv.device
    row_counts = [len(request.token_limits) for request in requests]
    start_positions = np.repeat([len(request.prompt) - 1 for request in requests], row_counts)
    recent_ids = [get_last_ids(request.prompt.ids, 1 + decoder.reasoner.token_shift) for request in requests]
    # Each request has its own generator, so its completions do not depend on the rest of the batch.
    uniforms = [
        np.random.default_rng(request.seed).random((capacity, row_count), dtype=np.float32).T
        for request, row_count in zip(requests, row_counts, strict=True)
    ]
    return DecodeState(
        cache=PrefixKVCache(levels, capacity),
        rotary_table=decoder.build_rotary_table(int(start_positions.max()) + capacity),
        step_index=torch.zeros(1, dtype=torch.long, device=device),
        start_positions=torch.tensor(start_positions, device=device),
        recent_ids=torch.tensor(np.repeat(recent_ids, row_counts, axis=0), device=device),
        uniforms=torch.tensor(np.concatenate(uniforms), device=device).contiguous(),
        output_ids=torch.zeros(len(start_positions), capacity, dtype=torch.long, device=device),
    )


def _order_kept_rows(is_active: np.ndarray, kept_count: int) -> np.ndarray:
    """Return the active rows, padded to `kept_count` with finished ones, in compaction order."""
    is_kept = is_active.copy()
    is_kept[np.flatnonzero(~is_active)[: kept_count - is_active.sum()]] = True
    return compute_compaction_order(is_kept)
