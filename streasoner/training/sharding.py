"""Loads a model for FSDP with one copy of its weights in host memory, on rank 0."""

import os
from pathlib import Path

import torch
from accelerate import Accelerator
from accelerate.utils import broadcast_object_list, parse_flag_from_env

from streasoner.config.model import ModelSettings
from streasoner.model import Reasoner, build_skeleton, load_reasoner
from streasoner.runs.distributed import DistributedContext


def should_load_on_main_process(settings: ModelSettings) -> bool:
    """Return whether this is full fine-tuning of a language model under an FSDP launch.

    With LoRA, every process needs the frozen weights, which it shares with its sampling copy.
    """
    is_sharded = parse_flag_from_env("ACCELERATE_USE_FSDP") and int(os.environ.get("WORLD_SIZE", "1")) > 1
    return is_sharded and settings.lora is None and settings.input_mode != "image"


def load_on_main_process(source: str | Path, settings: ModelSettings, seed: int) -> Reasoner:
    """Load trainable weights on rank 0's host, and the same model with meta weights on every other rank.

    FSDP then broadcasts the weights one tensor at a time as it shards them. Every process must call this.

    Args:
        source: The model's path or hub id.
        settings: The `model` section of the config.
        seed: Seeds the weights that `source` lacks.

    Raises:
        InputError: On every rank, if the model cannot be loaded.
    """
    context, reasoners = DistributedContext(), []

    def load_weights() -> tuple[object, dict[str, torch.Tensor]]:
        reasoners.append(load_reasoner(source, settings, trainable=True, device="cpu", seed=seed))
        return reasoners[0].model.generation_config, dict(reasoners[0].model.named_buffers())

    generation_config, buffers = context.run_on_main_process(load_weights)
    if context.rank == 0:
        return reasoners[0]
    skeleton = build_skeleton(settings.model_copy(update={"backbone": str(source)}))
    skeleton.model.generation_config = generation_config
    for name, buffer in buffers.items():  # FSDP does not broadcast those outside the state dict, such as RoPE's
        module_name, _, buffer_name = name.rpartition(".")
        setattr(skeleton.model.get_submodule(module_name), buffer_name, buffer)
    return Reasoner(skeleton.model, skeleton.tokenizer, skeleton.processor)


def has_meta_weights(model: torch.nn.Module) -> bool:
    """Return whether this process holds only the shapes of `model`'s weights."""
    return next(model.parameters()).is_meta


def configure_fsdp(accelerator: Accelerator, model: torch.nn.Module) -> None:
    """Set the FSDP plugin's checkpoint format, and whether rank 0 broadcasts the weights. All processes call this."""
    plugin = accelerator.state.fsdp_plugin
    # The index of a sharded checkpoint is a pickle, which would be loaded unguarded.
    plugin.state_dict_config = plugin.optim_state_dict_config = None
    plugin.set_state_dict_type("FULL_STATE_DICT")
    (is_broadcast,) = broadcast_object_list([has_meta_weights(model)], from_process=accelerator.num_processes - 1)
    plugin.cpu_ram_efficient_loading = is_broadcast
