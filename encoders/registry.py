"""Encoders by the name that `model.encoder.layout` gives."""

from torch import Tensor, nn

from encoders.base import EncoderConfig, SeriesEncoder, combine_embeddings, embed_numbers, normalize_content
from encoders.patch_encoder import PatchEncoder
from encoders.patches import FIRST_STEP, NODE
from encoders.streasoner_encoder import STReasonerEncoder

ENCODERS: dict[str, type[SeriesEncoder]] = {"default": PatchEncoder, "published": STReasonerEncoder}
_RESERVED_NAMES = ("default", "published", "format_v1")


def register_encoder(name: str, encoder_class: type[nn.Module]) -> None:
    """Make an encoder available as `model.encoder.layout=name`, for training and for loading its checkpoints.

    Args:
        name: The layout name that checkpoints store.
        encoder_class: A `SeriesEncoder` subclass, or any module that is constructed as
            `encoder_class(patch_size, hidden_size)` and maps [patches, patch_size] values, scaled by the range of their
            series, to [patches, hidden_size]. Node and step embeddings are added to the output of the latter.

    Raises:
        ValueError: If `name` is that of a built-in encoder.
    """
    if name in _RESERVED_NAMES and name in ENCODERS:
        raise ValueError(f"name={name!r} is a built-in encoder; choose another name")
    ENCODERS[name] = encoder_class if issubclass(encoder_class, SeriesEncoder) else _wrap_module(encoder_class)


def _wrap_module(module_class: type[nn.Module]) -> type[SeriesEncoder]:
    class ModuleEncoder(SeriesEncoder):
        __wrapped__ = module_class

        def __init__(self, config: EncoderConfig, hidden_size: int) -> None:
            super().__init__(config, hidden_size)
            self.network = module_class(self.patch_size, hidden_size)

        def forward(self, values: Tensor, positions: Tensor, number_embeddings: Tensor) -> Tensor:
            content = normalize_content(self.network(values.to(next(self.parameters(), values).dtype)))
            step_embeddings = embed_numbers(positions[:, FIRST_STEP], number_embeddings)
            return combine_embeddings(positions[:, NODE], step_embeddings, content, number_embeddings)

    return ModuleEncoder
