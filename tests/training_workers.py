"""Training in subprocesses, which can be killed or form a gloo process group."""

import multiprocessing
import os
import signal
import sys
from pathlib import Path

import torch
from accelerate.state import AcceleratorState, PartialState
from accelerate.utils import DistributedType, FullyShardedDataParallelPlugin
from torch.distributed.tensor import DTensor

from bench.config import Selection
from bench.scoring import rewards
from bench.selection.episode import Episode
from bench.selection.overview import Call
from streasoner.config.model import ModelSettings
from streasoner.training import sharding
from streasoner.training.stage import fit
from streasoner.training.trainers import artist, base
from tests.training_cases import compute_length_reward, make_items, make_reasoner

# The libraries are imported once, in a server that the workers are forked from.
CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload([__name__, "peft"])


def run_workers(stages, output_directory, *, processes=1, **options):
    """Return the exit codes. Each worker saves its final weights in `output_directory/<stage>-<rank>.pt`."""
    output_directory.mkdir(exist_ok=True)
    (output_directory / "rendezvous").unlink(missing_ok=True)
    workers = [
        CONTEXT.Process(target=train_in_worker, args=(stages, output_directory, rank, processes), kwargs=options)
        for rank in range(processes)
    ]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join(timeout=200)
        worker.kill()
    return [worker.exitcode for worker in workers]


def load_final_weights(output_directory, stage, rank=0):
    return torch.load(output_directory / f"{stage}-{rank}.pt", weights_only=True)


def train_in_worker(
    stages, output_directory, rank, processes, model=None, sharded=False, kill=None, starting_model=None
):
    sys.stdout = (output_directory / f"stdout-{rank}").open("w", buffering=1)
    torch.set_num_threads(1)
    os.environ["CUDA_VISIBLE_DEVICES"] = ""  # only a CPU repeats its sums bit for bit
    if processes > 1:
        sizes = dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE"), str(processes))
        os.environ.update(sizes, RANK=str(rank), LOCAL_RANK=str(rank), MASTER_ADDR="127.0.0.1", OMP_NUM_THREADS="1")
        torch.distributed.init_process_group(
            "gloo", f"file://{output_directory}/rendezvous", world_size=processes, rank=rank
        )
    if sharded:
        _enable_fsdp_on_cpu()
    if kill:
        _install_kill_hook(*kill)
    rewards.compute_reward = compute_length_reward
    for stage, settings in stages.items():
        reasoner = make_reasoner(**model or {})
        if starting_model:
            reasoner = sharding.load_on_main_process(starting_model, ModelSettings(), seed=0)
            assert sharding.has_meta_weights(reasoner.model) == (rank > 0)
        if stage == "artist-rl":
            reasoner.selection = Selection(cells=4, rounds=2)
            Episode._parse_call = _parse_call_by_length
            artist.compute_task_reward = lambda item, completion: len(completion) % 2
        fit(
            stage,
            reasoner,
            make_items(5),
            settings,
            0,
            output_directory / stage,
            make_items(1, 3, seed=1) if stage == "sft" else (),
        )
        parameters = dict(reasoner.model.named_parameters())
        gathered_weights = {
            name: (weight.full_tensor() if isinstance(weight, DTensor) else weight).detach()
            for name, weight in parameters.items()
        }
        assert any(isinstance(weight, DTensor) for weight in parameters.values()) == sharded
        torch.save(gathered_weights, output_directory / f"{stage}-{rank}.pt")


def _parse_call_by_length(episode, text):
    """Make an untrained model select some segment."""
    return (Call(len(text) % 3, 1, 2), False) if len(text) % 4 else None


def _enable_fsdp_on_cpu():
    """Accelerate turns FSDP into DDP on a CPU, though torch's `fully_shard` runs there. This undoes that."""
    original_init = AcceleratorState.__init__

    def initialize_with_fsdp(state, *args, **kwargs):
        original_init(state, *args, **kwargs)
        if getattr(state, "fsdp_plugin", None) is None:
            state.distributed_type = PartialState().distributed_type = DistributedType.FSDP
            state.fsdp_plugin = FullyShardedDataParallelPlugin(
                fsdp_version=2, auto_wrap_policy="transformer_based_wrap"
            )
            if state.mixed_precision != "no":
                state.fsdp_plugin.set_mixed_precision(state.mixed_precision)

    AcceleratorState.__init__ = initialize_with_fsdp


def _install_kill_hook(phase, step):
    """Send SIGKILL during a step, or with that step's checkpoint half written."""
    name = {"training": "training_step", "saving": "save_model"}[phase]
    method = getattr(base.TreeTrainer, name)

    def call_and_kill(self, *args, **kwargs):
        result = method(self, *args, **kwargs)
        if self.state.global_step == step:
            with Path(self.output_directory, "log.jsonl").open("a") as log:
                log.write('{"step": ')
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    setattr(base.TreeTrainer, name, call_and_kill)
