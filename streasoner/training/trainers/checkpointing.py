"""How the trainers save and load checkpoints. This holds every override of `Trainer`'s private methods."""

from pathlib import Path
from typing import Any

import torch
from accelerate.utils import save_fsdp_optimizer
from transformers import Trainer
from transformers.trainer import FSDP_MODEL_NAME, SCHEDULER_NAME

from streasoner.model import Reasoner
from streasoner.training.checkpoints import get_staging_directory
from streasoner.training.sharding import has_meta_weights


class CheckpointingTrainer(Trainer):
    """A trainer whose checkpoint is a `Reasoner` directory with the optimizer state, and holds the weights once."""

    reasoner: Reasoner
    output_directory: Path
    is_fsdp_enabled: bool

    def train(self, resume_from_checkpoint: str | None = None) -> Any:
        """Run `Trainer.train`. Under FSDP, a checkpoint's weights are loaded before the model is sharded."""
        checkpoint = resume_from_checkpoint
        if (
            self.is_fsdp_enabled
            and checkpoint
            and not _has_fsdp_weights(checkpoint)
            and not has_meta_weights(self.model)
        ):
            self.is_fsdp_enabled = False  # selects the trainer's loader for safetensors
            super()._load_from_checkpoint(checkpoint)
            self.is_fsdp_enabled = True
        return super().train(resume_from_checkpoint=checkpoint)

    def save_model(self, output_dir: str, **_: Any) -> None:
        """Save in the format of `Reasoner`, so that a checkpoint is also a model. Every process must call this."""
        weights = self.accelerator.get_state_dict(self.model) if self.is_fsdp_enabled else None
        if self.accelerator.is_main_process:
            self.reasoner.save_pretrained(output_dir, state_dict=weights)

    def create_model_card(self, *_: Any, **__: Any) -> None:
        """Do nothing. TRL would write a card with every checkpoint."""

    def _get_output_dir(self, trial: None = None) -> str:
        return str(get_staging_directory(self.output_directory))

    def _save_optimizer_and_scheduler(self, output_dir: str) -> None:
        """Under FSDP, the trainer's own method would also save a second copy of the weights."""
        if not self.is_fsdp_enabled:
            super()._save_optimizer_and_scheduler(output_dir)
            return
        save_fsdp_optimizer(
            self.accelerator.state.fsdp_plugin, self.accelerator, self.optimizer, self.model, output_dir
        )
        if self.accelerator.is_main_process:
            torch.save(self.lr_scheduler.state_dict(), Path(output_dir, SCHEDULER_NAME))

    def _load_from_checkpoint(self, resume_from_checkpoint: str, model: torch.nn.Module | None = None) -> None:
        if not self.is_fsdp_enabled or _has_fsdp_weights(resume_from_checkpoint):
            super()._load_from_checkpoint(resume_from_checkpoint, model)

    def _load_optimizer_and_scheduler(self, checkpoint: str | None) -> None:
        """Load their state, but keep the configured learning rates, which a user lowers after a divergence."""
        scheduler = self.lr_scheduler
        base_rates = list(scheduler.base_lrs)
        super()._load_optimizer_and_scheduler(checkpoint)
        groups = self.optimizer.param_groups
        for group, base_rate, stored_rate in zip(groups, base_rates, scheduler.base_lrs, strict=True):
            group.update(initial_lr=base_rate, lr=group["lr"] * (base_rate / stored_rate))
        scheduler.base_lrs, scheduler._last_lr = base_rates, [group["lr"] for group in groups]


def _has_fsdp_weights(checkpoint: str) -> bool:
    """Return whether `checkpoint` has the second copy of the weights that version 0.1.0 saved under FSDP."""
    return Path(checkpoint, f"{FSDP_MODEL_NAME}.bin").exists()
