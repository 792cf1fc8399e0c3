"""Runs one stage, from its data and starting model to a saved model."""

import gc
import math
import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import torch

from bench.config import Selection
from bench.item import Item
from streasoner.config.loading import Config, get_section_name
from streasoner.config.policy import ArtistRLSettings, RLSettings
from streasoner.config.training import SFTSettings
from streasoner.model import Reasoner, build_reasoner, load_reasoner
from streasoner.runs.manifest import CHECKPOINTS_DIRECTORY_NAME
from streasoner.runs.stages import DataSource
from streasoner.training import auto_config
from streasoner.training.checkpoints import find_latest_checkpoint, validate_checkpoint
from streasoner.training.cpu_processes import run_in_process_group
from streasoner.training.data.stage_data import StageData
from streasoner.training.sharding import load_on_main_process, should_load_on_main_process
from streasoner.training.trainers.artist import ArtistTrainer
from streasoner.training.trainers.base import TreeTrainer, get_process_device
from streasoner.training.trainers.sft import SupervisedTrainer
from streasoner.training.trainers.sgrpo import SpatialGRPOTrainer
from synth.common.errors import InputError
from synth.common.files import translate_write_errors


def train_stage(
    stage: str, config: Config, data: DataSource, model: str | Path | None, output_directory: str | Path
) -> None:
    """Train one stage and save the model. Training resumes from a checkpoint in `output_directory`, if there is one.

    Args:
        stage: The stage's name.
        config: The settings of the run.
        data: A dataset's path or hub id, or the items.
        model: The starting model's path or hub id. None: the one that `config.model` describes.
        output_directory: Receives the model, the logs and the checkpoints.

    Raises:
        InputError: If the data, the model or the checkpoint is invalid.
        DivergenceError: If the loss or the weights stop being finite.
    """
    stage_data, settings = StageData(stage, data, config), config.stage(stage)
    if settings.steps == 0:
        raise InputError(f"{get_section_name(stage)}.steps is 0, so there is nothing to train")
    step_count = settings.steps or math.ceil(settings.epochs * len(stage_data.items) / settings.batch_size)
    is_small_model = config.model.backbone is None and config.model.width <= auto_config.MAX_WIDTH_TO_COMPILE
    process_count = auto_config.choose_cpu_process_count(settings, step_count, is_small_model)
    run_in_process_group(partial(_train_in_process, stage_data, model, Path(output_directory)), process_count)
    gc.collect()  # the model and its trainer form reference cycles, and the next step needs their memory


def _train_in_process(stage_data: StageData, model: str | Path | None, output_directory: Path) -> None:
    stage, config = stage_data.stage, stage_data.config
    settings = config.stage(stage)
    get_process_device()
    torch.manual_seed(config.seed)  # a new adapter is initialized alike in every process, and again on resuming
    checkpoint = find_latest_checkpoint(output_directory)
    if checkpoint and model is None and config.model.backbone is None and isinstance(settings, SFTSettings):
        validate_checkpoint(checkpoint)
        model = checkpoint  # it has the tokenizer and the architecture, which another release may build differently
    source = model or config.model.backbone
    if source and should_load_on_main_process(config.model):
        reasoner = load_on_main_process(source, config.model, config.seed)
    elif model is None:
        reasoner = build_reasoner(config.model, stage_data.load_tokenizer_corpus(), config.seed)
    else:
        reasoner = load_reasoner(model, config.model, trainable=True)

    selection = get_stage_selection(stage, config)
    if stage == "artist-rl" and selection and reasoner.selection not in (None, selection):
        raise InputError(f"{model} was trained with selection: {reasoner.selection}; give artist-rl the same")
    reasoner.selection = selection
    validation_items, replay_items = stage_data.load_validation_items(), stage_data.load_replay_items()
    with translate_write_errors(output_directory):
        fit(stage, reasoner, stage_data.items, settings, config.seed, output_directory, validation_items, replay_items)


def fit(
    stage: str,
    reasoner: Reasoner,
    items: Sequence[Item],
    settings: SFTSettings | RLSettings | ArtistRLSettings,
    seed: int,
    output_directory: Path,
    validation_items: Sequence[Item] = (),
    replay_items: Sequence[Item] = (),
) -> None:
    """Train a loaded model in place and save it. Under a launcher, every process must call this.

    Args:
        stage: The stage's name.
        reasoner: The model.
        items: The training items.
        settings: The stage's settings. Their type selects the trainer.
        seed: Seeds the order of the items, the augmentation and the rollouts.
        output_directory: Receives the model, the logs and the checkpoints.
        validation_items: A supervised stage logs their loss at the end.
        replay_items: Items that `settings.align_replay` mixes into the early batches.
    """
    trainer: TreeTrainer
    if isinstance(settings, RLSettings):
        trainer = SpatialGRPOTrainer(reasoner, items, settings, seed, output_directory)
    elif isinstance(settings, ArtistRLSettings):
        trainer = ArtistTrainer(reasoner, items, settings, seed, output_directory)
    else:
        trainer = SupervisedTrainer(stage, reasoner, items, settings, seed, output_directory)
    if replay_items:
        trainer.set_replay_items(replay_items)
    output_directory.mkdir(parents=True, exist_ok=True)
    checkpoint = find_latest_checkpoint(output_directory)
    if checkpoint:
        validate_checkpoint(checkpoint)
    trainer.train(resume_from_checkpoint=str(checkpoint) if checkpoint else None)
    trainer.save_model(str(output_directory))

    accelerator = trainer.accelerator
    if len(validation_items) >= accelerator.num_processes:
        trainer.log_validation_loss(validation_items)
    reasoner.stage = None
    if accelerator.is_main_process:
        shutil.rmtree(output_directory / CHECKPOINTS_DIRECTORY_NAME, ignore_errors=True)
    accelerator.wait_for_everyone()


def get_stage_selection(stage: str, config: Config) -> Selection | None:
    """Return how the stage's model selects segments, or None if it reads whole series."""
    if stage == "artist-sft" or (stage == "artist-rl" and config.artist_rl.controller):
        return config.selection
    return None
