"""The models and trainers of `gpu_speed`."""

import gc
import statistics
import sys
import tempfile
import time
from contextlib import nullcontext, redirect_stdout
from functools import cache
from itertools import pairwise
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, TrainerCallback

from bench.generation.dataset import sample_items
from streasoner.config.model import LoraSettings, ModelSettings
from streasoner.config.policy import RLSettings
from streasoner.config.training import SFTSettings
from streasoner.inference.step_runner import failed_features
from streasoner.model import Reasoner, lora
from streasoner.model.backbone import ENCODER_MODULE_NAME
from streasoner.model.loading import build_components, get_default_device
from streasoner.training.trainers.sft import SupervisedTrainer
from streasoner.training.trainers.sgrpo import SpatialGRPOTrainer
from tests.speed import workloads
from tests.speed.harness import synchronize_device
from tests.speed.roofline import PhaseTimer
from tests.speed.sgrpo_speed import create_stock_trainer
from tests.stock_trl import StockSFT

SFT_STEP_COUNT = 3  # the first is a warm-up


@cache
def get_corpus():
    return sample_items("sft", 40)


def build_model(workload):
    template = build_components(ModelSettings(encoder={"layout": "published"}), get_corpus())
    config = template.model.config
    config.update(
        {
            "hidden_size": workload.width,
            "intermediate_size": workload.mlp_width,
            "num_hidden_layers": workload.layers,
            "layer_types": ["full_attention"] * workload.layers,
            "num_attention_heads": workload.heads,
            "num_key_value_heads": workload.kv_heads,
            "head_dim": workload.head_dim,
            "vocab_size": workload.vocabulary,
            "attention_bias": False,
        }
    )
    with get_default_device():
        model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16 if workloads.USES_BF16 else torch.float32)
        model.base_model.get_submodule(ENCODER_MODULE_NAME).float()
        model = lora.add_adapter(model, LoraSettings(rank=16, alpha=32))
    return Reasoner(model.to(get_default_device()), template.tokenizer)


def create_trainer(part, workload, reasoner, directory, compile_setting):
    common = {"precision": workloads.PRECISION, "tokens_per_pass": 8192, "save_every": 3600, "compile": compile_setting}
    micro_batch_size, checkpointing = workload.peer_micro_batch_size, workload.peer_checkpoints_activations
    if part.startswith("sgrpo"):
        items = workloads.select_one_question_per_scenario(get_corpus())[: 2 * workload.sgrpo_batch_size]
        items = workloads.lengthen_items(reasoner, items, workload.prompt_tokens)
        common |= {"batch_size": workload.sgrpo_batch_size, "max_new_tokens": workload.new_tokens}
        if part == "sgrpo":
            workloads.script_rollouts()
            return SpatialGRPOTrainer(reasoner, items, RLSettings(steps=2, **common), 0, directory)
        settings = RLSettings(steps=1, **common)  # one step takes over a minute, which leaves no time for a warm-up
        return create_stock_trainer(
            reasoner, items, settings, directory, micro_batch_size, activation_checkpointing=checkpointing
        )

    items = get_corpus()[: SFT_STEP_COUNT * workload.sft_batch_size]
    items = workloads.lengthen_items(reasoner, items, workload.prompt_tokens)
    if part == "sft":
        settings = SFTSettings(batch_size=workload.sft_batch_size, **common)
        return SupervisedTrainer("sft", reasoner, items, settings, 0, directory)
    return StockSFT(
        reasoner,
        items,
        directory,
        bf16=workloads.USES_BF16,
        num_train_epochs=1,
        per_device_train_batch_size=micro_batch_size,
        gradient_accumulation_steps=workload.sft_batch_size // micro_batch_size,
        train_sampling_strategy="group_by_length",
        activation_checkpointing=checkpointing,
    )


def time_steps(workload, part, compile_setting):
    """Train for a few steps, and return the mean seconds of those after the warm-up, whole and by phase."""
    gc.collect()
    torch.backends.cuda.enable_cudnn_sdp(False)  # streasoner avoids this kernel itself; a user could for the peer
    reasoner, timestamps = build_model(workload), []
    if torch.cuda.is_available():
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    timer = PhaseTimer(reasoner)

    class StepClock(TrainerCallback):
        def on_train_begin(self, *_, **__):
            timestamps.append(time.perf_counter())

        def on_step_end(self, *_, **__):
            synchronize_device()
            timestamps.append(time.perf_counter())
            if len(timestamps) == 2:
                timer.reset()

    with tempfile.TemporaryDirectory() as directory, redirect_stdout(sys.stderr):
        trainer = create_trainer(part, workload, reasoner, Path(directory), compile_setting)
        trainer.add_callback(StepClock())
        with nullcontext() if part.endswith("stock") else timer.attach(trainer):
            trainer.train()
    for weight in reasoner.model.parameters():  # frees the memory for the next part, whatever still refers to it
        weight.untyped_storage().resize_(0)
    step_seconds = [stop - start for start, stop in pairwise(timestamps)]
    timed_steps = step_seconds[1:] or step_seconds
    return {
        "seconds": round(statistics.mean(timed_steps), 2),
        "all_steps": [round(seconds, 2) for seconds in step_seconds],
        "phases": {  # seconds, and the hardware limit
            phase: [round(seconds / len(timed_steps), 2), round(timer.limits[phase] / len(timed_steps), 2)]
            for phase, seconds in timer.seconds.items()
        },
        "peak_gb": round(torch.cuda.max_memory_allocated() / 1e9, 1) if torch.cuda.is_available() else None,
        "tflops": round(timer.flop_rate / 1e12, 2),
        "tb_per_second": round(timer.byte_rate / 1e12, 2),
        "failed_features": sorted(failed_features),
    }
