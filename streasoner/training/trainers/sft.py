"""Align and SFT: the next-token loss on each item's completion, and the encoder's auxiliary loss."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from trl import SFTConfig

from bench.item import Item
from encoders.patch_encoder import IGNORE_INDEX, StepPointer
from streasoner.config.training import SFTSettings
from streasoner.model import Reasoner, use_attention_implementation
from streasoner.training.data.augmentation import augment_items
from streasoner.training.packing.batch import Example
from streasoner.training.packing.tree_attention import TREE_ATTENTION
from streasoner.training.trainers.base import MicroBatch, TreeTrainer
from streasoner.training.trl_compat import SilentSFTTrainer


class PreparedBatch(NamedTuple):
    """One process's part of a step, packed on the host."""

    micro_batches: list[MicroBatch]
    token_count: int  # completion tokens


class SupervisedTrainer(TreeTrainer, SilentSFTTrainer):
    """Trains on target completions. Items with arrival labels also supervise the encoder's pointer."""

    config_class = SFTConfig
    uses_loader_workers = True
    settings: SFTSettings

    def __init__(
        self,
        stage: str,
        reasoner: Reasoner,
        items: Sequence[Item],
        settings: SFTSettings,
        seed: int,
        output_directory: Path,
    ) -> None:
        trl_settings = {"dataset_kwargs": {"skip_prepare_dataset": True}}
        super().__init__(
            stage, reasoner, items, settings, seed, output_directory, trl_settings=trl_settings, data_collator=list
        )
        self._pointer_logits: torch.Tensor | None = None  # of the latest forward pass

    def train(self, *args: Any, **kwargs: Any) -> Any:
        with ExitStack() as hooks:
            for module in self.reasoner.model.modules():
                if isinstance(module, StepPointer):
                    hooks.enter_context(module.register_forward_hook(self._store_pointer_logits))
            return super().train(*args, **kwargs)

    def prepare_batch(self, items: list[Item], step: int) -> PreparedBatch:
        rng = np.random.default_rng([self.args.seed, step, self.accelerator.process_index])
        return self._pack_items(augment_items(items, self.settings, rng))

    def build_micro_batches(self, prepared: PreparedBatch) -> tuple[list[MicroBatch], int]:
        micro_batches, token_count = prepared
        return self.move_to_device(micro_batches, make_dummy_batch=lambda: micro_batches[-1].pack), token_count

    def compute_loss(
        self, model: torch.nn.Module, inputs: MicroBatch, *, num_items_in_batch: torch.Tensor
    ) -> torch.Tensor:
        log_probs = model(pack=inputs.pack)
        loss = -log_probs.sum()
        labels = inputs.pack.inputs.get("series", {}).get("labels")
        if labels is not None and self._pointer_logits is not None:
            # A mean over the labeled patches, weighted by the micro-batch's number of tokens.
            pointer_loss = F.cross_entropy(self._pointer_logits.float(), labels, reduction="sum")
            pointer_loss = pointer_loss / (labels != IGNORE_INDEX).sum().clamp(min=1)
            loss = loss + self.settings.encoder_loss_weight * len(log_probs) * pointer_loss
        # Gradients are averaged over processes, so the sum is multiplied by their number.
        return loss * (inputs.weight * self.accelerator.num_processes / num_items_in_batch)

    @torch.no_grad()
    def log_validation_loss(self, items: Sequence[Item]) -> None:
        """Log the mean negative log-likelihood of the completion tokens of `items`."""
        self.model.eval()
        shard = [items[index] for index in self.shard_indices(range(len(items)))]
        micro_batches, token_count = self.build_micro_batches(self._pack_items(shard))
        # Compiling again for inference would take longer than these forward passes do.
        with (
            use_attention_implementation(self.reasoner.model, TREE_ATTENTION),
            torch.compiler.set_stance("force_eager"),
        ):
            loss = sum(-self.model(pack=batch.pack).sum() * batch.weight for batch in micro_batches)
        self.log({"validation_loss": float(self.all_reduce_sum(loss) / self.all_reduce_sum(token_count))})

    def _store_pointer_logits(self, _module: StepPointer, _inputs: tuple, logits: torch.Tensor) -> None:
        self._pointer_logits = logits

    def _pack_items(self, items: list[Item]) -> PreparedBatch:
        prompts, completions = self.reasoner.encode_batch(items), self.reasoner.encode_targets(items)
        examples = [Example(*pair) for pair in zip(prompts, completions, strict=True)]
        return PreparedBatch(self.pack_examples(examples), sum(map(len, completions)))
