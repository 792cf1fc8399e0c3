"""Runs the decode step eagerly, compiled, or as a CUDA graph."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache

import torch

from streasoner.inference.decode_step import DecodeState, SamplingParameters, run_decode_step
from streasoner.inference.decoder import Decoder

MIN_GRAPH_STEPS = 4  # capturing costs about two eager steps
MAX_RECOMPILES = 32

logger = logging.getLogger(__name__)

# Features that failed in this process, and are not tried again: "torch.compile" or "CUDA graph capture".
failed_features: set[str] = set()


class GraphRecorder:
    """Captures CUDA graphs on one side stream and into one memory pool, which every later capture reuses."""

    def __init__(self, device: torch.device) -> None:
        self.stream = torch.cuda.Stream(device)
        self.lock = threading.Lock()
        self.first_graph: torch.cuda.CUDAGraph | None = None  # a pool lives only as long as one of its graphs

    def warm_up(self, function: Callable[[], None]) -> None:
        """Run `function` on the capture stream, so that its libraries allocate their workspaces before a capture."""
        main_stream = torch.cuda.current_stream(self.stream.device)
        with self.lock, torch.cuda.stream(self.stream):
            self.stream.wait_stream(main_stream)
            function()
            main_stream.wait_stream(self.stream)

    def capture(self, function: Callable[[], None]) -> Callable[[], None]:
        """Record the kernels of `function` without running them, and return a function that replays them."""
        # Not `torch.cuda.graph`: it empties the allocator's cache, which the next training step would have to refill.
        with self.lock, torch.cuda.stream(self.stream):
            pool = self.first_graph.pool() if self.first_graph is not None else None
            with torch.inference_mode(False):  # the generator's capture state outlives this call
                graph = torch.cuda.CUDAGraph()
                graph.capture_begin(pool=pool, capture_error_mode="thread_local")  # NCCL's threads keep running
            try:
                function()
            except BaseException:
                with suppress(RuntimeError):
                    graph.capture_end()
                raise
            graph.capture_end()
            if self.first_graph is None:
                self.first_graph = graph
        return graph.replay


@cache
def get_graph_recorder(device: torch.device) -> GraphRecorder | None:
    """Return the recorder of `device`, or None if it is not a CUDA device."""
    return GraphRecorder(device) if device.type == "cuda" else None


@cache
def get_compiled_step() -> Callable[[Decoder, DecodeState, SamplingParameters], None]:
    """Return `run_decode_step` compiled whole."""
    return torch.compile(run_decode_step, fullgraph=True)


def mark_batch_dimensions(state: DecodeState) -> None:
    """Make the row, sequence and token counts symbolic, so that most buckets share one compilation."""
    mark, kv_cache = torch._dynamo.maybe_mark_dynamic, state.cache
    for tensor in (state.rotary_table, state.start_positions, state.recent_ids, kv_cache.key_positions):
        mark(tensor, 0)
    for tensor in (state.uniforms, state.output_ids):
        mark(tensor, [0, 1])
    for tensor in kv_cache.keys + kv_cache.values:
        mark(tensor, [0, 2])
    for level in kv_cache.levels:
        mark(level.kv, [2, 4])
        mark(level.mask, [0, 3])
        for tensor in (level.gather_indices, level.sequence_indices, level.slot_indices):
            mark(tensor, 0)


class StepRunner:
    """Advances one batch. A graph belongs to one bucket of that batch, so it never sees stale weights or buffers.

    If compilation or capture fails, the reason is logged and the same step runs eagerly.

    Args:
        decoder: The model.
        state: The batch.
        sampling: How tokens are chosen.
        compile_step: Whether to use `torch.compile`.
    """

    def __init__(self, decoder: Decoder, state: DecodeState, sampling: SamplingParameters, compile_step: bool) -> None:
        self.state, self.arguments = state, (decoder, state, sampling)
        self.compile_step = compile_step
        self.recorder = get_graph_recorder(state.step_index.device)
        self.replay: Callable[[], None] | None = None

    def discard_graph(self) -> None:
        """Forget the captured graph. Call this before a shape or a tensor of the state is replaced."""
        self.replay = None

    def run_steps(self, step_count: int) -> None:
        """Queue `step_count` decode steps, without waiting for the device."""
        if self.compile_step:
            mark_batch_dimensions(self.state)
        can_capture = self.replay is None and "CUDA graph capture" not in failed_features
        if self.recorder is not None and can_capture and step_count >= MIN_GRAPH_STEPS:
            self.recorder.warm_up(self._run_step)  # a real step
            step_count -= 1
            try:
                self.replay = self.recorder.capture(self._run_step)
            except RuntimeError as error:
                _disable_feature("CUDA graph capture", error)
        for _ in range(step_count):
            (self.replay or self._run_step)()

    def _run_step(self) -> None:
        if self.compile_step and "torch.compile" not in failed_features:
            try:
                with torch._dynamo.config.patch(recompile_limit=MAX_RECOMPILES):
                    return get_compiled_step()(*self.arguments)
            except (torch._dynamo.exc.TorchDynamoException, torch._dynamo.exc.FailOnRecompileLimitHit) as error:
                _disable_feature("torch.compile", error)
        return run_decode_step(*self.arguments)


def _disable_feature(name: str, error: Exception) -> None:
    failed_features.add(name)
    logger.warning("%s failed, so the decode step runs without it: %s", name, error)
