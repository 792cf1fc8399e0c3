"""LoRA on the language model's layers. The encoder is trained and saved whole beside it."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import Tensor
lazy from peft import LoraConfig, PeftModel, get_peft_model

from streasoner.config.model import LoraSettings
from streasoner.model.backbone import ENCODER_MODULE_NAME

ADAPTER_CONFIG_FILENAME = "adapter_config.json"
ADAPTER_WEIGHTS_FILENAME = "adapter_model.safetensors"
BASE_SUBDIRECTORY = "base"  # for frozen weights that exist nowhere else

_TARGET_MODULE_PATTERN = r"model\.(text_model\.|language_model\.)?layers\..*_proj"
_WRAPPER_NAME_PATTERN = re.compile(r"^base_model\.model\.|\.base_layer|\.original_module")


def has_adapter(model: Any) -> bool:
    """Return whether `model` is a PEFT wrapper."""
    return hasattr(model, "get_base_model")


def add_adapter(model: Any, settings: LoraSettings) -> Any:
    """Wrap `model` with new LoRA adapters, and freeze its other weights except the encoder's."""
    config = LoraConfig(
        r=settings.rank,
        lora_alpha=settings.alpha,
        target_modules=_TARGET_MODULE_PATTERN,
        modules_to_save=[ENCODER_MODULE_NAME] if hasattr(model.base_model, ENCODER_MODULE_NAME) else None,
        task_type="CAUSAL_LM",
    )
    return get_peft_model(model, config)


def load_adapter(model: Any, directory: Path, trainable: bool) -> Any:
    """Wrap `model` with the adapters and the encoder saved in `directory`."""
    return PeftModel.from_pretrained(model, str(directory), is_trainable=trainable, torch_device="cpu")


def save_adapter(model: Any, directory: Path, state_dict: Mapping[str, Tensor] | None) -> None:
    """Save the adapters and the encoder. The frozen weights are saved too if no checkpoint holds them."""
    model.save_pretrained(
        str(directory), state_dict=state_dict, selected_adapters=["default"], save_embedding_layers=False
    )
    base = model.get_base_model()
    base.config.save_pretrained(directory)
    if not base.name_or_path:
        frozen_weights = {
            _WRAPPER_NAME_PATTERN.sub("", name): weight
            for name, weight in (state_dict or model.state_dict()).items()
            if ".lora_" not in name and ".modules_to_save." not in name
        }
        base.save_pretrained(directory / BASE_SUBDIRECTORY, state_dict=frozen_weights, save_original_format=False)
