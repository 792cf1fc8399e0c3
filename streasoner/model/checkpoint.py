"""Locates a checkpoint and reads its config and tokenizer, without running any code from it."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download
from huggingface_hub.errors import StrictDataclassError
from safetensors import SafetensorError
from transformers import CONFIG_MAPPING, AutoTokenizer
from transformers.utils import logging

from encoders.base import MLP_LAYER_COUNT
from encoders.streasoner_encoder import POSITION_EMBEDDING_SIZE
from streasoner.config.model import EncoderSettings, InputConfig
from streasoner.model.backbone import FAMILIES, TYPE_PREFIX, convert_to_series_config
from streasoner.model.metadata import ModelMetadata, read_metadata, write_metadata
from streasoner.model.number_embeddings import NUMBER_TOKEN_COUNT
from streasoner.model.tokenizer import PLACEHOLDER, PLAIN_TEMPLATE
from streasoner.model.vision import VISION_FAMILIES, read_processor
from synth.common.errors import InputError

PLAIN_EXPORT_KEY = "streasoner_plain_export"  # marks the config of a backbone that was exported without its encoder
EMBEDDER_SUBDIRECTORY = "embedder"  # the subdirectory that holds that encoder
STREASONER_MODEL_TYPE = "qwen3ts"  # of the authors' released checkpoint: a Qwen3 with a `ts` section

_CONFIG_PATTERNS = ["*.json", "*.jinja", "merges.txt", "tokenizer.model"]
_TOKENIZER_FILENAMES = ("tokenizer.json", "vocab.json", "tokenizer.model")
_SUPPORTED_TYPES = (*FAMILIES, *VISION_FAMILIES, STREASONER_MODEL_TYPE)
# For each key of the `ts` section: the supported value, and the value that its absence means.
_STREASONER_ENCODER_KEYS = {
    "num_layers": (MLP_LAYER_COUNT, None),
    "embedding_dim": (POSITION_EMBEDDING_SIZE, POSITION_EMBEDDING_SIZE),
    "use_position_embedding": (True, False),
    "use_layer_norm": (False, False),
}


@contextmanager
def translate_load_errors(source: str | Path) -> Iterator[None]:
    """Convert a library's error about a model's files into an `InputError` that names `source`."""
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, OverflowError, SafetensorError, StrictDataclassError) as error:
        raise InputError(f"{source}: cannot load this model: {str(error).strip().splitlines()[0]}") from None


@contextmanager
def suppress_transformers_logging() -> Iterator[None]:
    """Disable the progress bars and load reports of transformers, which would interleave with our own output."""
    verbosity, has_progress_bar = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if has_progress_bar:
            logging.enable_progress_bar()


def locate_model(source: str | Path, include_weights: bool = True) -> Path:
    """Return a local model directory, downloading `source` if it is a hub id. Code and pickles are never fetched.

    Raises:
        InputError: If `source` is neither a directory nor a hub id. A path under an existing directory is no hub id.
    """
    path = Path(source)
    if path.is_dir():
        return path
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", str(source)) or path.parent.is_dir():
        raise InputError(f"{source}: no such model directory")
    patterns = [*_CONFIG_PATTERNS, "*.safetensors"] if include_weights else _CONFIG_PATTERNS
    return Path(snapshot_download(str(source), allow_patterns=patterns))


def read_json_object(path: Path) -> dict[str, Any]:
    """Read a JSON file of a model directory."""
    if not path.is_file():
        raise InputError(f"{path.parent}: not a model directory, it has no {path.name}")
    fields = json.loads(path.read_bytes())
    if not isinstance(fields, dict):
        raise InputError(f"{path}: expected a JSON object")
    return fields


def read_config(directory: Path) -> Any:
    """Read the transformers config of a model directory.

    Raises:
        InputError: If the model type is not supported, or the directory is a plain export.
    """
    fields = read_json_object(directory / "config.json")
    fields.pop("auto_map", None)
    model_type = str(fields.get("model_type"))
    if model_type not in (*_SUPPORTED_TYPES, *(TYPE_PREFIX + family for family in FAMILIES)):
        raise InputError(
            f"{directory}: model_type is '{model_type}'; supported types are {', '.join(_SUPPORTED_TYPES)}"
        )
    if fields.get(PLAIN_EXPORT_KEY):
        raise InputError(f"{directory}: a plain export has no encoder; serve it with vLLM, and pass the endpoint too")
    if model_type == STREASONER_MODEL_TYPE:
        model_type = fields["model_type"] = "qwen3"
    return CONFIG_MAPPING[model_type].from_dict(fields)


def get_stored_input_config(config: Any) -> InputConfig | None:
    """Return the input format of a streasoner or STReasoner checkpoint; None for a stock model."""
    if metadata := read_metadata(config):
        return metadata.reading
    if not hasattr(config, "ts"):
        return None
    for key, (supported, default) in _STREASONER_ENCODER_KEYS.items():
        if (value := config.ts.get(key, default)) != supported:
            raise InputError(f"config.json: ts.{key} is {value}, but the STReasoner encoder has {supported}")
    encoder = EncoderSettings(
        layout="published",
        patch_size=config.ts["patch_size"],
        width=config.ts["hidden_size"],
        max_steps=config.ts["max_sequence_length"],
    )
    return InputConfig(prompt_style="published", encoder=encoder)


def read_tokenizer(directory: Path, config: Any) -> tuple[Any, Any]:
    """Return the tokenizer, and the processor of a vision-language model or else None."""
    if config.model_type in VISION_FAMILIES:
        processor = read_processor(directory, config)
        return processor.tokenizer, processor
    if not any((directory / filename).is_file() for filename in _TOKENIZER_FILENAMES):
        raise InputError(f"{directory}: the model directory has no tokenizer.json")
    tokenizer = AutoTokenizer.from_pretrained(directory, config=config, trust_remote_code=False)
    tokenizer.chat_template = tokenizer.chat_template or PLAIN_TEMPLATE
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return tokenizer, None


def prepare_config(config: Any, tokenizer: Any, input_config: InputConfig, token_shift: int = 0) -> Any:
    """Return the config to build a model from, with its metadata. In encoder mode `tokenizer` gains the placeholder.

    Raises:
        InputError: If the backbone cannot take `input_config.input_mode`.
    """
    input_mode, has_vision = input_config.input_mode, config.model_type in VISION_FAMILIES
    if input_mode == "encoder" and has_vision:
        raise InputError(f"input_mode 'encoder' needs a text-only backbone, but model_type is {config.model_type}")
    if input_mode == "image" and not has_vision:
        raise InputError(f"input_mode 'image' needs a vision-language model, but model_type is {config.model_type}")
    metadata = read_metadata(config) or ModelMetadata(reading=input_config, token_shift=token_shift)
    largest_number = NUMBER_TOKEN_COUNT - 1
    changes: dict[str, Any] = {"whole_numbers": tokenizer.convert_tokens_to_ids(str(largest_number)) == largest_number}
    if input_mode == "encoder":
        tokenizer.add_tokens([PLACEHOLDER], special_tokens=True)
        changes["placeholder_id"] = tokenizer.convert_tokens_to_ids(PLACEHOLDER)
        changes["digit_ids"] = tuple(tokenizer.convert_tokens_to_ids(list("0123456789")))
    if input_mode == "encoder" or metadata.token_shift:
        config = convert_to_series_config(config)
    write_metadata(config, metadata.model_copy(update=changes))
    config.get_text_config().use_cache = True
    return config
