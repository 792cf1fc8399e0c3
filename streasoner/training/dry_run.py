"""Checks a config against its data and estimates the work, before any weights are downloaded."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict

import numpy as np

from bench.selection.episode import build_first_turn
from streasoner.config.loading import Config
from streasoner.config.policy import PolicySettings
from streasoner.config.training import StageSettings
from streasoner.inference.kv_cache import get_kv_cache_shape
from streasoner.model import Reasoner, build_skeleton
from streasoner.runs.stages import STAGES, DataSource
from streasoner.training import auto_config
from streasoner.training.data.batch_sampler import BatchSampler, GroupedItemStream
from streasoner.training.data.dataset_statistics import compute_dataset_statistics, sample_items
from streasoner.training.data.stage_data import StageData
from streasoner.training.stage import get_stage_selection
from streasoner.training.trainers.base import get_process_device

TOKEN_SAMPLE_SIZE = 200  # items whose tokens are counted
FLOAT32_BYTES = 4


class WorkEstimate(TypedDict):
    """The size of a stage. Prompt and completion tokens are means; for RL, `reply_tokens` is the maximum."""

    stage: str
    items: int
    steps: int
    prompt_tokens: int
    reply_tokens: int
    total_tokens: int


class ResourceEstimate(TypedDict):
    """What a stage needs, from parameter counts.

    Attributes:
        state_gb: Weights, gradients and optimizer state on one device. FSDP divides it among the processes.
        working_gb: Activations and, for RL, the sampling copy and one group's KV cache. FSDP does not divide it.
        memory_gb: Their sum.
        model_gb: The saved model or adapter.
        checkpoint_gb: One checkpoint, with the optimizer state.
        disk_gb: The peak, when a new checkpoint is complete and the previous one is not yet deleted.
        host_memory_gb: The main process's peak while it loads the model or saves a checkpoint under FSDP.
    """

    parameters: int
    trained_parameters: int
    device: str
    precision: str
    activation_checkpointing: bool
    state_gb: float
    working_gb: float
    memory_gb: float
    model_gb: float
    checkpoint_gb: float
    disk_gb: float
    host_memory_gb: float


class StageEstimate(WorkEstimate, ResourceEstimate):
    """One row of `streasoner.plan`."""


def estimate_stages(
    config: Config, data: DataSource, model: str | Path | None = None, stages: Sequence[str] = STAGES
) -> list[StageEstimate]:
    """Estimate each of `stages` that has steps.

    Args:
        config: The settings of the run.
        data: A dataset's path or hub id, or the items.
        model: The starting model's path or hub id. None: the one that `config.model` describes.
        stages: The stages' names.

    Raises:
        InputError: For data or a model that training would reject.
    """
    model_settings = config.model if model is None else config.model.model_copy(update={"backbone": os.fspath(model)})
    estimates: list[StageEstimate] = []
    reasoner = None
    for stage in stages:
        settings = config.stage(stage)
        if settings.steps == 0:
            continue
        stage_data = StageData(stage, data, config)
        if reasoner is None:
            corpus = () if model_settings.backbone else stage_data.load_tokenizer_corpus()
            reasoner = build_skeleton(model_settings, corpus)
        reasoner.selection, reasoner.stage = get_stage_selection(stage, config), stage
        work, max_length = _estimate_work(reasoner, stage_data, settings)
        estimates.append({**work, **_estimate_resources(reasoner, settings, max_length, work)})
    return estimates


def _estimate_work(reasoner: Reasoner, stage_data: StageData, settings: StageSettings) -> tuple[WorkEstimate, int]:
    """Return the estimate and the length of the longest item."""
    streams, max_length = [], 0
    for items in filter(None, (stage_data.items, stage_data.load_replay_items())):
        statistics = compute_dataset_statistics(reasoner, items, settings)
        streams.append(GroupedItemStream(statistics.observation_codes, statistics.task_codes, settings, seed=0))
        max_length = max(max_length, statistics.max_length)
    step_count = BatchSampler(streams[0], settings, *streams[1:]).step_count

    sample = sample_items(stage_data.items, TOKEN_SAMPLE_SIZE)
    if isinstance(settings, PolicySettings):
        sample = [build_first_turn(item, reasoner.selection) for item in sample]
        completion_length, group_size = settings.max_new_tokens, settings.group_size
    else:
        completion_length, group_size = round(np.mean([len(ids) for ids in reasoner.encode_targets(sample)])), 1
    prompt_length = round(np.mean([len(prompt) for prompt in reasoner.encode_batch(sample)]))
    work = WorkEstimate(
        stage=stage_data.stage,
        items=len(stage_data.items),
        steps=step_count,
        prompt_tokens=prompt_length,
        reply_tokens=completion_length,
        total_tokens=step_count * settings.batch_size * (prompt_length + group_size * completion_length),
    )
    return work, max_length


def _estimate_resources(
    reasoner: Reasoner, settings: StageSettings, max_length: int, work: WorkEstimate
) -> ResourceEstimate:
    device, config = get_process_device(), reasoner.model.config.get_text_config()
    bf16 = auto_config.should_use_bf16(settings, device)
    checkpointing = auto_config.should_checkpoint_activations(settings, config, max_length, device)
    element_bytes = 2 if bf16 else FLOAT32_BYTES
    parameter_count = sum(weight.numel() for weight in reasoner.model.parameters())
    trained_count = sum(weight.numel() for weight in reasoner.model.parameters() if weight.requires_grad)
    trained_bytes = FLOAT32_BYTES * trained_count
    frozen_bytes = (parameter_count - trained_count) * (element_bytes if device.type == "cuda" else FLOAT32_BYTES)
    optimizer_bytes = 2 * trained_bytes  # AdamW's two moments; Muon keeps at most as much

    state_bytes = frozen_bytes + 2 * trained_bytes + optimizer_bytes  # with the gradients
    loading_bytes = frozen_bytes + trained_bytes
    token_count = max(settings.tokens_per_pass, max_length)
    working_bytes = auto_config.estimate_activation_bytes(config, token_count, bf16, checkpointing)
    if isinstance(settings, PolicySettings):
        reference_bytes = trained_bytes if settings.kl else 0
        group_token_count = work["prompt_tokens"] + settings.group_size * work["reply_tokens"]
        state_bytes += reference_bytes
        loading_bytes += reference_bytes + element_bytes * trained_count
        working_bytes += element_bytes * (trained_count + math.prod(get_kv_cache_shape(config, 1, group_token_count)))
    checkpoint_bytes = trained_bytes + optimizer_bytes
    return ResourceEstimate(
        parameters=parameter_count,
        trained_parameters=trained_count,
        device=device.type,
        precision="bf16" if bf16 else "fp32",
        activation_checkpointing=checkpointing,
        state_gb=_convert_to_gigabytes(state_bytes),
        working_gb=_convert_to_gigabytes(working_bytes),
        memory_gb=_convert_to_gigabytes(state_bytes + working_bytes),
        model_gb=_convert_to_gigabytes(trained_bytes),
        checkpoint_gb=_convert_to_gigabytes(checkpoint_bytes),
        disk_gb=_convert_to_gigabytes(2 * checkpoint_bytes),
        host_memory_gb=_convert_to_gigabytes(max(loading_bytes, optimizer_bytes)),
    )


def _convert_to_gigabytes(byte_count: int) -> float:
    return round(byte_count / 1e9, 2)
