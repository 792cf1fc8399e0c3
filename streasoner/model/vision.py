"""What differs between the vision-language families: how a plot becomes tokens, and their position ids."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
lazy from transformers import AutoProcessor, Qwen3VLProcessor

VISION_FAMILIES = ("idefics3", "smolvlm", "qwen3_vl")
PLOT_INPUT_NAMES = ("pixel_values", "image_grid_thw")  # what a model takes from its processor, beside the tokens


def read_processor(directory: Path, config: Any) -> Any:
    """Load the processor of a vision-language model."""
    if config.model_type != "qwen3_vl":
        return AutoProcessor.from_pretrained(directory, trust_remote_code=False)

    class ImageOnlyProcessor(Qwen3VLProcessor):
        """Omits the video processor, which needs torchvision."""

        def __init__(self, image_processor: Any = None, tokenizer: Any = None, chat_template: Any = None, **_: Any):
            super().__init__(image_processor, tokenizer, chat_template=chat_template or tokenizer.chat_template)

    ImageOnlyProcessor.__name__ = Qwen3VLProcessor.__name__  # the class name is saved, and other programs read it
    return ImageOnlyProcessor.from_pretrained(directory, trust_remote_code=False)


def process_plot(processor: Any, text: str, image: Any) -> Any:
    """Run the processor on a plot at its own size. SmolVLM would otherwise enlarge it to 17 tiles."""
    options = {} if isinstance(processor, Qwen3VLProcessor) else {"size": {"longest_edge": max(image.size)}}
    return processor(text=text, images=[image], add_special_tokens=False, return_tensors="pt", **options)


def set_plot_positions(backbone: Any, process_opening: Callable[[], Any]) -> None:
    """Make Qwen3-VL convert the one-axis position ids of packing and decoding into its own three axes.

    Every prompt starts with the same tokens and a plot of the same size, so one table serves all of them.

    Args:
        backbone: The model below the head. Other families are left unchanged.
        process_opening: Returns the processor's output for that start.
    """
    if backbone.config.model_type != "qwen3_vl":
        return
    opening = process_opening()
    table = backbone.get_rope_index(opening["input_ids"], opening["mm_token_type_ids"], opening["image_grid_thw"])
    backbone.language_model.register_forward_pre_hook(partial(_convert_position_ids, table[0][:, 0]), with_kwargs=True)


def _convert_position_ids(
    table: Tensor, _: torch.nn.Module, args: tuple, kwargs: dict[str, Any]
) -> tuple[tuple, dict[str, Any]]:
    """`table` is [3, opening tokens]. Its last token is text, from which later positions count on."""
    position_ids = kwargs.get("position_ids")
    if position_ids is None or position_ids.ndim != 2:
        return args, kwargs
    table_indices = position_ids.clamp(max=table.shape[1] - 1)
    converted = table.to(position_ids.device)[:, table_indices] + position_ids - table_indices
    return args, kwargs | {"position_ids": converted}
