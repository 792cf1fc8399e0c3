"""What every stage adds to its TRL trainer: batches of whole questions, run as packed prefix trees."""

import os
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from accelerate import PartialState
from datasets import Dataset
from peft.helpers import disable_input_dtype_casting
from torch.utils.data import DataLoader
from transformers import PrinterCallback, TrainingArguments
from transformers.integrations import get_available_reporting_integrations
from transformers.modeling_layers import GradientCheckpointingLayer

from bench.item import Item
from streasoner.config.training import StageSettings
from streasoner.model import Reasoner, use_attention_implementation
from streasoner.training import auto_config
from streasoner.training.callbacks import JsonlLoggingCallback, ProgressBarCallback
from streasoner.training.checkpoints import CheckpointCallback
from streasoner.training.data.batch_sampler import BatchSampler, GroupedItemStream
from streasoner.training.data.dataset_statistics import compute_dataset_statistics
from streasoner.training.optimizers import build_optimizer, freeze_number_embeddings
from streasoner.training.packing.batch import (
    Example,
    PackedBatch,
    map_tensors,
    patch_forward_for_packing,
    split_into_micro_batches,
)
from streasoner.training.packing.tree_attention import TREE_ATTENTION
from streasoner.training.sharding import configure_fsdp
from streasoner.training.trainers.checkpointing import CheckpointingTrainer
from synth.common.errors import InputError

TRAPEZOID_DECAY_FRACTION = 0.4  # of the steps, over which that schedule falls to zero
SCHEDULER_TYPES = {"constant": "constant_with_warmup", "trapezoid": "warmup_stable_decay"}


@dataclass
class MicroBatch:
    """One forward and backward pass of a step.

    Attributes:
        pack: The packed examples.
        examples: Their slice of this process's examples.
        weight: 1, or 0 in a dummy micro-batch that only keeps this process synchronized with the others.
    """

    pack: PackedBatch
    examples: slice
    weight: float

    def pin_memory(self) -> Self:
        """Return a copy in page-locked memory. `DataLoader` calls this, so that transfers do not block the host."""
        return map_tensors(torch.Tensor.pin_memory, self)


class TreeTrainer(CheckpointingTrainer):
    """Mixin that packs each batch into prefix trees. List it before the TRL trainer in the bases.

    A subclass sets `config_class` and implements `build_micro_batches` and `compute_loss`.

    Args:
        stage: The stage's name.
        reasoner: The model to train.
        items: The training items.
        settings: The stage's settings.
        seed: Seeds the order of the items and the trainer.
        output_directory: Receives the logs and the checkpoints.
        temperature: Divides the logits of the log-probabilities.
        trl_settings: Further fields of `config_class`.
        **trl_arguments: Further arguments of the TRL trainer.

    Raises:
        InputError: If an item is too long, a tracker is not installed, or there are more processes than questions
            in a batch.
    """

    config_class: type[TrainingArguments]
    uses_loader_workers = False  # whether `prepare_batch` has work to do

    def __init__(
        self,
        stage: str,
        reasoner: Reasoner,
        items: Sequence[Item],
        settings: StageSettings,
        seed: int,
        output_directory: Path,
        *,
        temperature: float = 1.0,
        trl_settings: dict[str, Any],
        **trl_arguments: Any,
    ) -> None:
        self.reasoner, self.items, self.settings = reasoner, items, settings
        self.output_directory, self.device = output_directory, get_process_device()
        self.replay_items: Sequence[Item] = ()
        _require_trackers(stage, settings.report_to)
        reasoner.stage = stage
        stream, max_length = self._build_item_stream(items, seed)
        self.batch_sampler = BatchSampler(stream, settings)
        super().__init__(
            model=reasoner.model,
            args=self.config_class(**self._get_training_arguments(seed, max_length), **trl_settings),
            train_dataset=Dataset.from_dict({"step": [0]}),  # TRL requires one; `batch_sampler` replaces it
            processing_class=reasoner.tokenizer,
            **trl_arguments,
        )
        process_count = self.accelerator.num_processes
        if settings.batch_size < process_count:
            raise InputError(f"{stage}.batch_size is {settings.batch_size}, too few for {process_count} processes")
        if self.is_fsdp_enabled:
            configure_fsdp(self.accelerator, reasoner.model)
        patch_forward_for_packing(reasoner, temperature)
        auto_config.configure_host_allocator()
        if auto_config.should_compile(settings, reasoner.model.config.get_text_config(), self.step_count, self.device):
            for layer in reasoner.model.get_decoder().modules():
                if isinstance(layer, GradientCheckpointingLayer):
                    layer.compile(dynamic=True)

        self.checkpoint_callback = CheckpointCallback(
            output_directory, settings.save_every, self.batch_sampler.updates_per_batch, self.accelerator
        )
        self.progress_callback = ProgressBarCallback(stage)
        self.remove_callback(PrinterCallback)
        self.add_callback(self.checkpoint_callback)
        if self.accelerator.is_main_process:
            self.add_callback(JsonlLoggingCallback(output_directory))
            self.add_callback(self.progress_callback)

    @property
    def step_count(self) -> int:
        """The number of optimizer steps in the stage."""
        return self.batch_sampler.step_count

    def set_replay_items(self, items: Sequence[Item]) -> None:
        """Mix `items` into the early batches, as `settings.align_replay` says. Call it before `train`."""
        replay_stream, _ = self._build_item_stream(items, self.args.seed + 1)
        self.replay_items = items
        self.batch_sampler = BatchSampler(self.batch_sampler.stream, self.settings, replay_stream)

    def _build_item_stream(self, items: Sequence[Item], seed: int) -> tuple[GroupedItemStream, int]:
        statistics = compute_dataset_statistics(self.reasoner, items, self.settings)
        if self.reasoner.training_distribution is not None:
            self.reasoner.training_distribution |= statistics.distribution
        stream = GroupedItemStream(statistics.observation_codes, statistics.task_codes, self.settings, seed)
        return stream, statistics.max_length

    def _get_training_arguments(self, seed: int, max_length: int) -> dict[str, Any]:
        settings, device = self.settings, self.device
        scheduler_options = None
        if settings.schedule == "trapezoid":
            decay_fraction = min(TRAPEZOID_DECAY_FRACTION, 1 - settings.warmup)
            scheduler_options = {"num_decay_steps": int(self.step_count * decay_fraction), "decay_type": "linear"}
        config = self.reasoner.model.config.get_text_config()
        return {
            "output_dir": str(self.output_directory),  # where trackers keep their logs
            "run_name": str(self.output_directory),
            "seed": seed,
            "max_steps": self.step_count,
            "learning_rate": settings.learning_rate,
            "lr_scheduler_type": SCHEDULER_TYPES.get(settings.schedule, settings.schedule),
            "lr_scheduler_kwargs": scheduler_options,
            "warmup_steps": int(settings.warmup * self.step_count),
            "max_grad_norm": settings.max_grad_norm,
            "use_cpu": device.type == "cpu",
            "bf16": auto_config.should_use_bf16(settings, device),
            "activation_checkpointing": auto_config.should_checkpoint_activations(settings, config, max_length, device),
            "ddp_find_unused_parameters": False,
            "ddp_broadcast_buffers": False,
            "logging_steps": min(settings.log_every, self.step_count),
            "logging_first_step": True,
            "logging_nan_inf_filter": False,  # it reads the loss back to the host at every step
            "save_strategy": "no",
            "disable_tqdm": True,
            "report_to": list(settings.report_to),
        }

    def prepare_batch(self, items: list[Item], step: int) -> Any:
        """Do the work on this process's `items` that needs no weights. Loader workers may call it, steps ahead."""
        return items

    def build_micro_batches(self, prepared: Any) -> tuple[Sequence[MicroBatch], int]:
        """Return this process's micro-batches for a result of `prepare_batch`, and its part of the loss's divisor."""
        raise NotImplementedError

    def pack_examples(self, examples: Sequence[Example]) -> list[MicroBatch]:
        """Pack `examples` into micro-batches of about `settings.tokens_per_pass`, on the host."""
        return [
            MicroBatch(PackedBatch.build(self.reasoner, examples[indices], self.device), indices, 1.0)
            for indices in split_into_micro_batches(examples, self.settings.tokens_per_pass)
        ]

    def move_to_device(
        self, micro_batches: list[MicroBatch], make_dummy_batch: Callable[[], PackedBatch]
    ) -> list[MicroBatch]:
        """Move `micro_batches` to the device, padded with dummies to the same count, at least 1, on every process."""
        count = len(micro_batches)
        if self.accelerator.num_processes > 1:  # sharded weights and metrics are gathered in each micro-batch
            count = int(self.accelerator.gather(torch.tensor([count], device=self.device)).max())
        dummies = [MicroBatch(make_dummy_batch(), slice(0), 0.0) for _ in range(max(count, 1) - len(micro_batches))]
        return [replace(batch, pack=batch.pack.to(self.device)) for batch in micro_batches + dummies]

    def all_reduce_sum(self, value: float | torch.Tensor) -> torch.Tensor:
        """Return the sum of `value` over all processes, on the device."""
        if not isinstance(value, torch.Tensor):
            value = torch.full((), value, device=self.device)  # unlike a copy from the host, this does not block
        return self.accelerator.reduce(value.to(self.device), "sum")

    def shard_indices(self, indices: Sequence[int]) -> list[int]:
        """Return this process's consecutive part of `indices`."""
        return np.array_split(indices, self.accelerator.num_processes)[self.accelerator.process_index].tolist()

    def get_train_dataloader(self) -> DataLoader:
        """Return a loader whose element `step` holds the result of `prepare_batch` for that step."""
        worker_count = 0
        if self.uses_loader_workers:
            worker_count = auto_config.choose_loader_worker_count(self.settings, self.step_count, self.device)
        return DataLoader(
            range(self.step_count),  # type: ignore[arg-type]
            collate_fn=self._load_batch,
            num_workers=worker_count,
            multiprocessing_context="fork" if worker_count else None,
            worker_init_fn=lambda _: os.environ.update(TOKENIZERS_PARALLELISM="false"),
            pin_memory=worker_count > 0 and self.device.type == "cuda",
        )

    def _load_batch(self, steps: list[int]) -> dict[str, Any]:
        (step,) = steps
        indices, replay_indices = self.batch_sampler.get_batch(step)
        sources = [(self.items, index) for index in indices] + [(self.replay_items, index) for index in replay_indices]
        local_sources = (sources[position] for position in self.shard_indices(range(len(sources))))
        return {"prepared": self.prepare_batch([items[index] for items, index in local_sources], step)}

    def train(self, resume_from_checkpoint: str | None = None) -> Any:
        """Run `Trainer.train`, and restore the terminal however it ends."""
        try:
            # PEFT would cast each LoRA input to float32, and autocast would cast it straight back.
            with disable_input_dtype_casting(self.reasoner.model, active=self.args.bf16):
                return super().train(resume_from_checkpoint)
        finally:
            if self.progress_callback.progress.live.is_started:
                self.progress_callback.progress.stop()

    def training_step(self, model: torch.nn.Module, inputs: dict[str, Any], _: None = None) -> torch.Tensor:
        """Accumulate a whole step's gradient, which does not depend on the micro-batches or the processes."""
        micro_batches, token_count = self.build_micro_batches(inputs["prepared"])
        total_token_count = self.all_reduce_sum(token_count)
        loss = torch.zeros((), device=self.device)
        if not model.training:
            model.train()
        # The backward pass needs tree attention too, because activation checkpointing runs the layers again.
        with use_attention_implementation(self.reasoner.model, TREE_ATTENTION):
            for micro_batch in micro_batches:
                # FSDP would have to hold unsharded gradients to defer their reduction.
                defers_reduction = micro_batch is not micro_batches[-1] and not self.is_fsdp_enabled
                with self.accelerator.no_sync(model) if defers_reduction else nullcontext():
                    micro_batch_loss = self.compute_loss(model, micro_batch, num_items_in_batch=total_token_count)
                    self.accelerator.backward(micro_batch_loss)
                loss += micro_batch_loss.detach()
        self.checkpoint_callback.record_loss(loss, self.state.global_step + 1)
        return loss

    def create_optimizer(self, model: torch.nn.Module | None = None) -> torch.optim.Optimizer:
        """Create the optimizer that `settings.optimizer` names."""
        self.optimizer = build_optimizer(self.model, self.settings, self.args.bf16)
        if self.reasoner.model.config.streasoner["whole_numbers"]:
            freeze_number_embeddings(self.optimizer, self.reasoner.model.get_input_embeddings())
        return self.optimizer


def _require_trackers(stage: str, names: Sequence[str]) -> None:
    if not names:
        return
    installed_names = get_available_reporting_integrations()
    for name in names:
        if name not in installed_names:
            remedy = "install streasoner[tensorboard]" if name == "tensorboard" else "install its package"
            raise InputError(
                f"{stage}.report_to: no tracker '{name}' is installed; {remedy} or choose from {installed_names}"
            )


def get_process_device() -> torch.device:
    """Return this process's device. Under a launcher, the first call also joins the process group."""
    return PartialState(cpu=not torch.accelerator.is_available()).device
