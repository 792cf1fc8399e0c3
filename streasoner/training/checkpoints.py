"""Training checkpoints, which are complete or absent whenever the process dies."""

import json
import os
import shutil
import time
import zipfile
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from safetensors import SafetensorError, safe_open
from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from streasoner.runs.manifest import CHECKPOINTS_DIRECTORY_NAME
from synth.common.errors import DivergenceError, InputError
from synth.common.files import read_json, write_json

FORMAT_FILENAME = "format.json"
REQUIRED_FILE_PATTERNS = ("*.safetensors", "optimizer.*", "scheduler.pt", "trainer_state.json")


def get_staging_directory(output_directory: Path) -> Path:
    """Return the directory in which the trainer writes a checkpoint. A checkpoint counts once it is moved out."""
    return output_directory / CHECKPOINTS_DIRECTORY_NAME / "partial"


def find_latest_checkpoint(output_directory: Path) -> Path | None:
    """Return the newest complete checkpoint of a stage, or None."""
    return max(output_directory.glob(f"{CHECKPOINTS_DIRECTORY_NAME}/step-*"), default=None)


def validate_checkpoint(checkpoint: Path) -> None:
    """Check, without loading any tensor, that training can resume from `checkpoint`.

    Raises:
        InputError: If a file is missing or truncated, or the format is newer than this release.
    """
    problems = [f"{pattern} is missing" for pattern in REQUIRED_FILE_PATTERNS if not any(checkpoint.glob(pattern))]
    problems += [f"{path.name} is truncated or corrupt" for path in checkpoint.iterdir() if not _is_intact(path)]
    if problems:
        raise InputError(
            f"{checkpoint}: cannot resume, because {problems[0]}. "
            "Restore the file, or delete this checkpoint to restart the stage"
        )
    read_json(checkpoint / FORMAT_FILENAME)


def _is_intact(path: Path) -> bool:
    if path.suffix in (".pt", ".pth", ".bin"):
        return zipfile.is_zipfile(path)  # torch.save writes the archive's index last
    try:
        if path.suffix == ".safetensors":
            safe_open(path, "pt")
        elif path.suffix == ".json":
            json.loads(path.read_bytes())
    except SafetensorError, ValueError:
        return False
    return True


class CheckpointCallback(TrainerCallback):
    """Saves a checkpoint at time intervals, keeps only the latest, and stops a run that has diverged.

    Divergence is tracked on the device and read only when a step is logged or saved, so other steps need no sync.

    Args:
        output_directory: The stage's directory.
        interval: The seconds between checkpoints.
        updates_per_batch: Checkpoints are saved only at multiples of this, between batches of rollouts.
        accelerator: The trainer's accelerator.
    """

    def __init__(
        self, output_directory: Path, interval: float, updates_per_batch: int, accelerator: Accelerator
    ) -> None:
        self.output_directory, self.interval = output_directory, interval
        self.updates_per_batch, self.accelerator = updates_per_batch, accelerator
        self.last_save_time = time.monotonic()
        self.diverged_step = torch.full((), torch.inf, device=accelerator.device)

    def record_loss(self, loss: torch.Tensor, step: int) -> None:
        """Record `step` if it is the first whose `loss` on this process is not finite."""
        self.diverged_step = torch.where(loss.isfinite(), self.diverged_step, self.diverged_step.clamp(max=step))

    def on_step_end(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, model: torch.nn.Module, **_: Any
    ) -> None:
        is_last_step = state.global_step == state.max_steps
        control.should_save = not is_last_step and state.global_step % self.updates_per_batch == 0 and self._is_due()
        if control.should_log or control.should_save or is_last_step:
            diverged_step = self.accelerator.gather(self.diverged_step[None]).min()
            if diverged_step.isfinite():
                raise self._build_divergence_error(f"the loss is not finite at step {int(diverged_step)}")
        if control.should_save or is_last_step:  # a finite loss can have an infinite gradient
            weights = [parameter.detach() for parameter in model.parameters() if parameter.requires_grad]
            if not torch.nn.utils.get_total_norm(weights).isfinite():
                raise self._build_divergence_error(f"the weights are not finite at step {state.global_step}")

    def on_save(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        self.accelerator.wait_for_everyone()
        if self.accelerator.is_main_process:
            self._commit_checkpoint(state.global_step)
        self.accelerator.wait_for_everyone()
        self.last_save_time = time.monotonic()

    def _is_due(self) -> bool:
        elapsed_seconds = time.monotonic() - self.last_save_time
        if self.accelerator.num_processes > 1:  # every process must decide alike
            local_seconds = torch.tensor(elapsed_seconds, device=self.accelerator.device)
            elapsed_seconds = float(self.accelerator.reduce(local_seconds, "mean"))
        return elapsed_seconds >= self.interval

    def _commit_checkpoint(self, step: int) -> None:
        staged_checkpoint = get_staging_directory(self.output_directory) / f"checkpoint-{step}"
        write_json(staged_checkpoint / FORMAT_FILENAME, {})
        for path in filter(Path.is_file, staged_checkpoint.rglob("*")):
            with path.open("rb+") as file:
                os.fsync(file.fileno())
        checkpoints_directory = self.output_directory / CHECKPOINTS_DIRECTORY_NAME
        older_checkpoints = list(checkpoints_directory.glob("step-*"))
        staged_checkpoint.rename(checkpoints_directory / f"step-{step:09d}")
        for checkpoint in older_checkpoints:
            shutil.rmtree(checkpoint)

    def _build_divergence_error(self, cause: str) -> DivergenceError:
        checkpoint = find_latest_checkpoint(self.output_directory)
        outcome = f"resumes from {checkpoint}" if checkpoint else "restarts, because no checkpoint had been saved"
        return DivergenceError(
            f"{self.output_directory}: {cause}. Run again with a lower learning_rate or precision=fp32; "
            f"the stage then {outcome}"
        )
