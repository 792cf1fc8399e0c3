"""Adds a series encoder and token shift to Llama-style causal language models.

Both sit in the backbone, below the language-model head, because trainers call the backbone directly: anywhere higher,
the series would have no effect on the loss.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import CONFIG_MAPPING, MODEL_FOR_CAUSAL_LM_MAPPING, AutoConfig, AutoModelForCausalLM

from streasoner.model.metadata import get_encoder_class, read_metadata, write_metadata
from streasoner.model.number_embeddings import NUMBER_TOKEN_COUNT
from streasoner.model.token_shift import TokenShift, get_previous_ids

FAMILIES = ("qwen3", "qwen2", "llama", "mistral")
ENCODER_MODULE_NAME = "ts_encoder"  # as in the STReasoner checkpoint
# With a model type of its own, a checkpoint cannot be loaded as a stock model that drops the encoder.
TYPE_PREFIX = "streasoner_"
# cuDNN attention is excluded, since it builds a plan for each shape and ours differ at every step.
_DYNAMIC_SHAPE_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def embed_tokens(backbone: Any, input_ids: Tensor, previous_ids: Tensor | None = None) -> Tensor:
    """Return the input embeddings of text tokens, with token shift if the model has it.

    Args:
        backbone: The model below the language-model head.
        input_ids: [batch, tokens].
        previous_ids: [batch, tokens, token_shift], as `get_previous_ids` returns. By default each row of `input_ids`
            is taken to be the start of a sequence.
    """
    metadata, embedding = backbone.config.streasoner, backbone.get_input_embeddings()
    placeholder_id = metadata["placeholder_id"]
    if placeholder_id is None:
        placeholder_id = -1
    embeddings = embedding(input_ids.masked_fill(input_ids == placeholder_id, 0))  # it needs no row of its own
    if not metadata["token_shift"]:
        return embeddings
    if previous_ids is None:
        previous_ids = get_previous_ids(input_ids, metadata["token_shift"])
    is_ignored = (previous_ids == placeholder_id) | (previous_ids == backbone.config.pad_token_id)
    return embeddings + backbone.token_shift(previous_ids.masked_fill(is_ignored, -1), embedding.weight)


def merge_series(
    backbone: Any, input_ids: Tensor, series: Mapping[str, Tensor] | None, previous_ids: Tensor | None = None
) -> Tensor:
    """Return the input embeddings, with a patch embedding for each placeholder token in row-major order.

    Raises:
        ValueError: If the numbers of placeholders and patches differ.
    """
    metadata = backbone.config.streasoner
    embeddings = embed_tokens(backbone, input_ids, previous_ids)
    if metadata["placeholder_id"] is None:
        return embeddings
    is_placeholder = input_ids == metadata["placeholder_id"]
    _check_patch_count(is_placeholder, 0 if series is None else len(series["values"]))
    if series is None:
        return embeddings
    if metadata["whole_numbers"]:
        number_ids = torch.arange(NUMBER_TOKEN_COUNT, device=input_ids.device)
    else:
        number_ids = input_ids.new_tensor(metadata["digit_ids"])
    number_embeddings = backbone.get_input_embeddings()(number_ids)
    if metadata["whole_numbers"]:
        number_embeddings = number_embeddings.detach()  # they are never trained
    patches = backbone.get_submodule(ENCODER_MODULE_NAME)(series["values"], series["positions"], number_embeddings)
    # Unlike assignment through a boolean mask, this does not synchronize a GPU with the host.
    patch_indices = (is_placeholder.flatten().cumsum(dim=0) - 1).clamp(min=0)
    patch_embeddings = patches.to(embeddings.dtype).index_select(0, patch_indices).view_as(embeddings)
    return torch.where(is_placeholder[..., None], patch_embeddings, embeddings)


@contextmanager
def use_attention_implementation(model: Any, name: str) -> Iterator[None]:
    """Run the language model with the attention function that `AttentionInterface` has under `name`."""
    config = model.config.get_text_config()
    previous_name, config._attn_implementation = config._attn_implementation, name
    try:
        with sdpa_kernel(_DYNAMIC_SHAPE_KERNELS):
            yield
    finally:
        config._attn_implementation = previous_name


def convert_to_series_config(config: Any) -> Any:
    """Return `config` as the config of the same backbone with a series encoder."""
    fields = config.to_dict()
    for name in ("model_type", "architectures", "auto_map"):
        fields.pop(name, None)
    return CONFIG_MAPPING[TYPE_PREFIX + get_family(config)].from_dict(fields)


def get_family(config: Any) -> str:
    """Return the model type of the stock backbone, such as `qwen3`."""
    return config.model_type.removeprefix(TYPE_PREFIX)


def build_encoder(config: Any) -> nn.Module:
    """Return a newly initialized encoder for a model with this transformers config."""
    metadata = read_metadata(config)
    assert metadata is not None
    return get_encoder_class(metadata.reading.encoder)(metadata.reading.encoder, config.hidden_size)


def _check_patch_count(is_placeholder: Tensor, patch_count: int) -> None:
    placeholder_count = is_placeholder.sum()
    if placeholder_count.is_cuda and torch.is_grad_enabled() and patch_count:  # in training, without a host sync
        torch._assert_async(placeholder_count == patch_count)
    elif placeholder_count != patch_count:
        raise ValueError(f"input_ids has {int(placeholder_count)} series placeholders, but got {patch_count} patches")


def _embed_inputs(backbone: nn.Module, args: tuple, kwargs: dict[str, Any]) -> tuple[tuple, dict[str, Any]]:
    """A forward pre-hook that replaces `input_ids`, `series` and `previous_ids` by `inputs_embeds`."""
    kwargs = dict(kwargs)
    series, previous_ids = kwargs.pop("series", None), kwargs.pop("previous_ids", None)
    input_ids = args[0] if args else kwargs.pop("input_ids", None)
    if input_ids is None:
        return args, kwargs
    return (None, *args[1:]), kwargs | {"inputs_embeds": merge_series(backbone, input_ids, series, previous_ids)}


def _register_family(family: str) -> None:
    stock_config_class = CONFIG_MAPPING[family]
    stock_model_class = MODEL_FOR_CAUSAL_LM_MAPPING[stock_config_class]

    class SeriesConfig(stock_config_class):  # type: ignore[misc, valid-type]
        model_type = TYPE_PREFIX + family

    class SeriesForCausalLM(stock_model_class):  # type: ignore[misc, valid-type]
        config_class = SeriesConfig

        def __init__(self, config: Any) -> None:
            metadata = read_metadata(config)
            assert metadata is not None
            write_metadata(config, metadata)
            super().__init__(config)
            if metadata.reading.input_mode == "encoder":
                self.model.add_module(ENCODER_MODULE_NAME, build_encoder(config))
            if metadata.token_shift:
                self.model.token_shift = TokenShift(metadata.token_shift, config.hidden_size)
            self.model.register_forward_pre_hook(_embed_inputs, with_kwargs=True)

        def prepare_inputs_for_generation(
            self, input_ids: torch.LongTensor, series: Mapping[str, Tensor] | None = None, **kwargs: Any
        ) -> dict[str, Any]:
            inputs = super().prepare_inputs_for_generation(input_ids, **kwargs)
            if kwargs.get("is_first_iteration") or not kwargs.get("use_cache", True):
                inputs["series"] = series
            elif token_count := self.config.streasoner["token_shift"]:
                new_token_count = inputs["input_ids"].shape[1]
                inputs["previous_ids"] = get_previous_ids(input_ids, token_count)[:, -new_token_count:]
            return inputs

    for cls in (SeriesConfig, SeriesForCausalLM):
        cls.__name__ = cls.__qualname__ = stock_config_class.__name__.removesuffix("Config") + cls.__name__
        globals()[cls.__name__] = cls  # so that instances can be pickled for worker processes
    AutoConfig.register(SeriesConfig.model_type, SeriesConfig)
    AutoModelForCausalLM.register(SeriesConfig, SeriesForCausalLM)


for _family in FAMILIES:
    _register_family(_family)
