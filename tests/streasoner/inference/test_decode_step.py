"""The properties that compilation and CUDA graphs need, tested on a CPU; and real graphs where there is a GPU."""

import numpy as np
import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from streasoner.inference import cascade_attention, decoding, sample, step_runner
from streasoner.inference.decode_step import run_decode_step
from tests.small_models import generate_greedy_ids, make_small_reasoner, make_varied_items

SAMPLING = {"temperature": 0.9, "top_p": 0.9, "stop": False}


@pytest.fixture(scope="module")
def reasoner():
    return make_small_reasoner(token_shift=2, lora={})


@pytest.fixture(autouse=True)
def reset_failed_features(monkeypatch):
    monkeypatch.setattr(step_runner, "failed_features", set())


def sample_uneven_lengths(reasoner, **options):
    """Sample 24 rows that end at different steps, so that the row and length buckets both change."""
    limits = np.random.default_rng(0).integers(1, 80, 24).tolist()
    return sample(reasoner, reasoner.encode_batch(make_varied_items()), 2, max_new_tokens=limits, **options)


class OperationLog(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **kwargs or {})
        self.calls.append((operation, args, kwargs or {}, result))
        return result


class SimulatedGraphRecorder:
    """Replays like a CUDA graph: the same operations on the same tensors, with every Python value frozen."""

    capture_count = 0

    def warm_up(self, function):
        function()

    def capture(self, function):
        self.capture_count += 1
        state = function.__self__.state
        mutated = [state.step_index, state.recent_ids]
        saved = [tensor.clone() for tensor in mutated]
        with OperationLog() as log:
            function()
        for tensor, value in zip(mutated, saved, strict=True):  # a real capture runs nothing
            tensor.copy_(value)

        def replay():
            results = {}
            for operation, args, kwargs, recorded in log.calls:
                args, kwargs = tree_map_only(torch.Tensor, lambda old: results.get(id(old), old), (args, kwargs))
                outputs = tree_leaves(operation(*args, **kwargs))
                results.update(zip(map(id, tree_leaves(recorded)), outputs, strict=True))

        return replay


def test_the_step_compiles_whole_at_most_once_per_bucket_and_matches_generate(monkeypatch):
    reasoner, graphs, buckets = make_small_reasoner(token_shift=2, layers=1), [], set()

    def record_graph(graph, example_inputs):
        graphs.append(graph)
        return graph.forward

    compiled_step = torch.compile(run_decode_step, backend=record_graph, fullgraph=True)

    def run_step(decoder, state, sampling):
        buckets.add((len(state.recent_ids), state.cache.length))
        compiled_step(decoder, state, sampling)

    monkeypatch.setattr(step_runner, "get_compiled_step", lambda: run_step)
    prompts, limits = reasoner.encode_batch(make_varied_items(2)), [70, 70, 40, 40, 70, 70]
    expected = [generate_greedy_ids(reasoner, prompt, limit) for prompt, limit in zip(prompts, limits, strict=True)]
    groups = sample(reasoner, prompts, max_new_tokens=limits, compile_step=True)
    assert [completion.ids for (completion,) in groups] == expected
    assert not step_runner.failed_features
    assert 1 <= len(graphs) <= len(buckets) and len(buckets) > 1

    graph_count = len(graphs)
    sample(reasoner, prompts, max_new_tokens=limits, compile_step=True)
    assert len(graphs) == graph_count


def test_the_step_moves_no_data_to_or_from_the_host(reasoner, monkeypatch):
    logs = []

    def run_logged_step(*arguments):
        with OperationLog() as log:
            run_decode_step(*arguments)
        logs.append(log)

    monkeypatch.setattr(step_runner, "run_decode_step", run_logged_step)
    monkeypatch.setattr(step_runner, "get_graph_recorder", lambda _: None)
    sample(reasoner, reasoner.encode_batch(make_varied_items()), max_new_tokens=3, **SAMPLING)
    operations = {operation for log in logs for operation, *_ in log.calls} - {torch.ops.aten.index.Tensor}
    assert len(logs) == 3
    assert torch.ops.aten.lift_fresh.default not in operations  # a tensor made from Python data
    reading_tags = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
    assert not [operation for operation in operations if reading_tags & set(operation.tags)]
    indices = [args[1] for operation, args, *_ in logs[0].calls if operation is torch.ops.aten.index.Tensor]
    assert all(index.dtype == torch.long for index in tree_leaves(indices) if index is not None)  # no boolean masks


def test_the_host_reads_the_output_once_per_stop_check(reasoner, monkeypatch):
    monkeypatch.setattr(decoding, "CPU_BUCKETS", decoding.ACCELERATOR_BUCKETS)
    prompts, reads, copy_to_host = reasoner.encode_batch(make_varied_items()), [], torch.Tensor.cpu
    monkeypatch.setattr(torch.Tensor, "cpu", lambda tensor: reads.append(tensor.shape) or copy_to_host(tensor))
    sample(reasoner, prompts, max_new_tokens=40, **SAMPLING)
    assert reads == [(12, 16), (12, 16), (12, 8)]


def test_replayed_operations_give_the_eager_completions(reasoner, monkeypatch):
    monkeypatch.setattr(decoding, "CPU_BUCKETS", decoding.ACCELERATOR_BUCKETS)
    monkeypatch.setattr(step_runner, "get_graph_recorder", lambda _: None)
    expected = sample_uneven_lengths(reasoner, **SAMPLING)
    recorder = SimulatedGraphRecorder()
    monkeypatch.setattr(step_runner, "get_graph_recorder", lambda _: recorder)
    assert sample_uneven_lengths(reasoner, **SAMPLING) == expected
    assert 2 <= recorder.capture_count <= 4


@pytest.mark.parametrize("feature", ["CUDA graph capture", "torch.compile"])
def test_a_failure_is_logged_once_and_the_step_runs_eagerly(reasoner, monkeypatch, caplog, feature):
    def fail(*_):
        raise RuntimeError("operation not permitted")

    expected = sample_uneven_lengths(reasoner, **SAMPLING)
    if feature == "torch.compile":
        compiled_step = torch.compile(lambda _, state, __: state.step_index.add_(1), backend=fail)
        monkeypatch.setattr(step_runner, "get_compiled_step", lambda: compiled_step)
    else:
        monkeypatch.setattr(SimulatedGraphRecorder, "capture", fail)
        monkeypatch.setattr(step_runner, "get_graph_recorder", lambda _: SimulatedGraphRecorder())
    assert sample_uneven_lengths(reasoner, compile_step=feature == "torch.compile", **SAMPLING) == expected
    (message,) = [record.message for record in caplog.records if record.name == step_runner.__name__]
    assert message.startswith(f"{feature} failed") and "operation not permitted" in message


def test_the_cuda_attention_kernel_accepts_the_arguments():
    with FakeTensorMode():
        query, key = (torch.empty(6, 2, size, 16, dtype=torch.bfloat16) for size in (4, 64))
        result = cascade_attention.compute_cuda_attention(query, key, key, key.new_empty(1, 1, 1, 64))
    assert result.output.shape == (6, 2, 4, 16) and result.log_sum_exp.shape == (6, 2, 4)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_cuda_graphs_give_the_eager_completions_after_each_weight_update(monkeypatch, dtype):
    reasoner, results = make_small_reasoner(token_shift=2, lora={}), []
    reasoner.model.to(dtype)
    for _ in range(3):
        with monkeypatch.context() as patch:
            patch.setattr(step_runner, "get_graph_recorder", lambda _: None)
            results.append(sample_uneven_lengths(reasoner, **SAMPLING))
        assert sample_uneven_lengths(reasoner, **SAMPLING) == results[-1]
        reasoner.backbone.layers[0].mlp.up_proj.lora_B["default"].weight.data.normal_()
    assert results[0] != results[1] and not step_runner.failed_features
    assert step_runner.get_graph_recorder(reasoner.model.device).first_graph is not None
