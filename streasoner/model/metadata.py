"""The `streasoner` entry of a checkpoint's `config.json`, and the encoder class that it names."""

from typing import Any

from encoders.base import SeriesEncoder
from encoders.registry import ENCODERS
from streasoner.config.model import EncoderSettings, InputConfig, TrainingDistribution
from synth.common.errors import InputError
from synth.common.schema import Schema
lazy from streasoner.model.format_v1 import FormatV1Encoder

FORMAT_VERSION = 2


class ModelMetadata(Schema):
    """What a checkpoint records beyond the backbone's own config. The field names are the stored keys."""

    format_version: int = FORMAT_VERSION
    reading: InputConfig
    experience: TrainingDistribution | None = None  # None for a pretrained backbone
    selection: dict[str, int | None] | None = None  # ARTIST's settings, for a model that chooses segments
    whole_numbers: bool = False  # whether each number under 1,000 is one token, with that number as its id
    token_shift: int = 0
    placeholder_id: int | None = None  # in encoder mode, the token that a patch embedding replaces
    digit_ids: tuple[int, ...] = ()


def read_metadata(config: Any) -> ModelMetadata | None:
    """Return the metadata of a transformers config, migrated to the current format; None for a stock model.

    Raises:
        InputError: If the metadata is invalid, or of a later format.
    """
    fields = getattr(config, "streasoner", None)
    if fields is None:
        return None
    version = fields.get("format_version", FORMAT_VERSION)
    if version > FORMAT_VERSION:
        raise InputError(f"format version {version} is newer than this streasoner reads; upgrade streasoner")
    metadata = ModelMetadata.parse(fields, "config.json: streasoner")
    input_config = metadata.reading
    if version == 1 and input_config.input_mode == "encoder" and input_config.encoder.layout == "default":
        encoder = input_config.encoder.model_copy(update={"layout": "format_v1"})
        input_config = input_config.model_copy(update={"encoder": encoder})
    return metadata.model_copy(update={"format_version": FORMAT_VERSION, "reading": input_config})


def write_metadata(config: Any, metadata: ModelMetadata) -> None:
    """Store `metadata` in a transformers config."""
    config.streasoner = metadata.model_dump(mode="json")


def get_encoder_class(settings: EncoderSettings) -> type[SeriesEncoder]:
    """Return the encoder class of `settings.layout`. Nothing of the user's is imported to find it.

    Raises:
        InputError: If no encoder is registered under that name.
    """
    if settings.layout == "format_v1":
        return FormatV1Encoder
    if settings.layout not in ENCODERS:
        raise InputError(
            f"model.encoder.layout is {settings.layout!r}, but the registered encoders are {', '.join(ENCODERS)}; "
            "import the module that calls register_encoder first"
        )
    return ENCODERS[settings.layout]
