"""Creates the transformers objects of a reasoner: from scratch, from a pretrained backbone, or from a checkpoint."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from accelerate import PartialState
from transformers import AutoModelForCausalLM, AutoModelForImageTextToText

from bench.item import Item
from streasoner.config.model import InputConfig, ModelSettings
from streasoner.model import checkpoint, lora
from streasoner.model.backbone import ENCODER_MODULE_NAME, build_encoder
from streasoner.model.initialization import build_qwen3_config, initialize_backbone
from streasoner.model.tokenizer import train_tokenizer
from streasoner.model.vision import VISION_FAMILIES
from synth.common.errors import InputError


class ModelComponents(NamedTuple):
    """A transformers model, its tokenizer, and the processor of a vision-language model."""

    model: Any
    tokenizer: Any
    processor: Any = None


def build_components(settings: ModelSettings, items: Sequence[Item]) -> ModelComponents:
    """Create a model with random weights on the default torch device.

    Its architecture and tokenizer are those of `settings.backbone`. Without one, the tokenizer is trained on `items`.
    """
    if settings.backbone is None:
        tokenizer, processor = train_tokenizer(items, settings.input_config, settings.vocabulary), None
        config = build_qwen3_config(settings, tokenizer)
        config = checkpoint.prepare_config(config, tokenizer, settings.input_config, settings.token_shift)
    else:
        with checkpoint.translate_load_errors(settings.backbone):
            directory = checkpoint.locate_model(settings.backbone, include_weights=False)
            config = checkpoint.read_config(directory)
            tokenizer, processor = checkpoint.read_tokenizer(directory, config)
        input_config = checkpoint.get_stored_input_config(config) or settings.input_config
        config = checkpoint.prepare_config(config, tokenizer, input_config)
    config.name_or_path = ""
    model = _get_auto_class(config).from_config(config, dtype=torch.float32)
    if settings.backbone is None:
        initialize_backbone(model.base_model)
    if settings.lora:
        model = lora.add_adapter(model, settings.lora)
    return ModelComponents(model, tokenizer, processor)


def load_components(
    source: str | Path, settings: ModelSettings | None, trainable: bool, device: torch.device, dtype: torch.dtype | None
) -> ModelComponents:
    """Load a model onto the host. The arguments are those of `load_reasoner`; `device` only selects the dtype."""
    directory = checkpoint.locate_model(source)
    config = checkpoint.read_config(directory)
    tokenizer, processor = checkpoint.read_tokenizer(directory, config)
    stored_input_config = checkpoint.get_stored_input_config(config)
    input_config = _select_input_config(source, stored_input_config, settings, has_vision=processor is not None)
    config = checkpoint.prepare_config(config, tokenizer, input_config)

    lora_settings = settings.lora if settings and trainable else None
    dtype = dtype or _select_dtype(config, device, is_frozen=not trainable or lora_settings is not None)
    if (directory / lora.ADAPTER_CONFIG_FILENAME).is_file():
        model = _load_weights(_find_adapter_base(directory), config, dtype, allow_new_encoder=True)
        model = lora.load_adapter(model, directory, trainable)
        if trainable and lora_settings is None:
            model = model.merge_and_unload().requires_grad_()
    else:
        model = _load_weights(source, config, dtype, allow_new_encoder=stored_input_config is None)
        if lora_settings is not None:
            model = lora.add_adapter(model, lora_settings)
    return ModelComponents(model, tokenizer, processor)


def get_default_device() -> torch.device:
    """Return this process's accelerator, or else the CPU."""
    return PartialState().device if torch.accelerator.is_available() else torch.device("cpu")


def _select_input_config(
    source: str | Path, stored: InputConfig | None, settings: ModelSettings | None, has_vision: bool
) -> InputConfig:
    if stored is None:
        default = InputConfig(input_mode="image" if has_vision else "text", prompt_style="published")
        return settings.input_config if settings else default
    if settings and "input_mode" in settings.model_fields_set and settings.input_mode != stored.input_mode:
        raise InputError(
            f"{source} was trained in {stored.input_mode} mode; got model.input_mode={settings.input_mode}"
        )
    return stored


def _select_dtype(config: Any, device: torch.device, is_frozen: bool) -> torch.dtype:
    """bfloat16 for the frozen weights of a pretrained model on a GPU.

    Trained weights stay in float32, since bfloat16 would round small updates to zero. So does a model built from
    scratch: it is small, and then gives the same completions on a GPU as on a CPU.
    """
    is_pretrained = config.streasoner["experience"] is None
    if (
        is_frozen
        and is_pretrained
        and device.type == "cuda"
        and torch.cuda.is_bf16_supported(including_emulation=False)
    ):
        return torch.bfloat16
    return torch.float32


def _find_adapter_base(directory: Path) -> str | Path:
    if not (directory / lora.ADAPTER_WEIGHTS_FILENAME).is_file():
        raise InputError(f"{directory}: no {lora.ADAPTER_WEIGHTS_FILENAME}; weights are read from safetensors only")
    if (directory / lora.BASE_SUBDIRECTORY).is_dir():
        return directory / lora.BASE_SUBDIRECTORY
    base = str(checkpoint.read_json_object(directory / lora.ADAPTER_CONFIG_FILENAME).get("base_model_name_or_path"))
    if Path(base).is_absolute() and not Path(base).is_dir():
        raise InputError(f"{directory}: this LoRA adapter was trained on {base}, which no longer exists")
    return base


def _load_weights(source: str | Path, config: Any, dtype: torch.dtype, allow_new_encoder: bool) -> Any:
    # The STReasoner checkpoint stores its encoder beside the backbone, and ours store it inside.
    key_mapping = {rf"^{ENCODER_MODULE_NAME}\.": f"model.{ENCODER_MODULE_NAME}."} if hasattr(config, "ts") else None
    with checkpoint.suppress_transformers_logging():
        model, loading_info = _get_auto_class(config).from_pretrained(
            checkpoint.locate_model(source),
            config=config,
            dtype=dtype,
            use_safetensors=True,
            trust_remote_code=False,
            use_kernels=False,  # on a GPU, transformers would download kernels from the hub and run them
            key_mapping=key_mapping,
            ignore_mismatched_sizes=True,  # they are reported below
            output_loading_info=True,
        )
    missing_names = loading_info["missing_keys"]
    invalid_names = [name for name in missing_names if not (allow_new_encoder and ENCODER_MODULE_NAME in name)]
    invalid_names += [name for name, *_ in loading_info["mismatched_keys"]]
    if invalid_names:
        raise InputError(
            f"{source}: {len(invalid_names)} weights are missing or do not fit config.json, "
            f"such as {min(invalid_names)}"
        )
    if hasattr(model.base_model, ENCODER_MODULE_NAME):
        if missing_names:
            model.base_model.add_module(ENCODER_MODULE_NAME, build_encoder(config))
        model.base_model.get_submodule(ENCODER_MODULE_NAME).float()  # LoRA trains it beside a bfloat16 backbone
    model.name_or_path = model.config.name_or_path = str(Path(source).resolve() if Path(source).is_dir() else source)
    return model


def _get_auto_class(config: Any) -> Any:
    return AutoModelForImageTextToText if config.model_type in VISION_FAMILIES else AutoModelForCausalLM
