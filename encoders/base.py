"""The interface of a series encoder, and the parts that encoders share."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Protocol

import numpy as np
from torch import Tensor, nn
from torch.nn import functional as F

from encoders.normalization import fill_missing_values, scale_by_range
from encoders.patches import FIRST_STEP, NODE, Patches, build_positions, build_window_indices
from encoders.text import format_range_headers

MLP_LAYER_COUNT = 5
STEP_EMBEDDING_OFFSET = 64  # dimensions by which a step's embedding is rolled, to separate it from the node's
MAX_EMBEDDED_NUMBER = 10**5


class EncoderConfig(Protocol):
    """The settings that an encoder reads. `model.encoder` of a config provides them."""

    @property
    def patch_steps(self) -> int: ...
    @property
    def context(self) -> int: ...
    @property
    def width(self) -> int | None: ...
    @property
    def max_steps(self) -> int: ...


class SeriesEncoder(nn.Module):
    """Turns each patch of a series into one embedding of the language model's width.

    A subclass initializes its weights in `__init__` and implements `forward`. It overrides `build_patches` if it
    needs other inputs than the scaled values of each patch.

    Args:
        config: The encoder's settings.
        hidden_size: The width of the language model.
    """

    def __init__(self, config: EncoderConfig, hidden_size: int) -> None:
        super().__init__()
        self.patch_size = config.patch_steps

    @staticmethod
    def build_patches(values: np.ndarray, offsets: np.ndarray, config: EncoderConfig) -> Patches:
        """Cut [nodes, steps] `values`, observed at times `offsets`, into `count_patches` rows for each node."""
        node_count, step_count = values.shape
        scaled = scale_by_range(fill_missing_values(values, offsets)).values
        indices = build_window_indices(step_count, config.patch_steps, 0).clip(max=step_count - 1)
        rows = scaled[:, indices].reshape(-1, config.patch_steps).astype(np.float32)
        return Patches(rows, build_positions(node_count, step_count, config.patch_steps))

    @staticmethod
    def format_headers(values: np.ndarray, offsets: np.ndarray) -> list[str]:
        """Return the text that precedes each node's patches in the prompt."""
        return format_range_headers(values)

    @staticmethod
    def renumber_positions(positions: np.ndarray, node_numbers: Sequence[int], step_offset: int) -> None:
        """Change `positions` in place, for a prompt that calls node `i` `node_numbers[i]` and shifts the steps."""
        positions[:, NODE] = np.take(node_numbers, positions[:, NODE])
        positions[:, FIRST_STEP] += step_offset

    def forward(self, values: Tensor, positions: Tensor, number_embeddings: Tensor) -> Tensor:
        """Return [patches, hidden_size] embeddings.

        Args:
            values: `Patches.values` of one or more observations.
            positions: `Patches.positions` of the same.
            number_embeddings: [base, hidden_size], the language model's embeddings of the tokens 0 to base - 1.
        """
        raise NotImplementedError


def build_mlp(input_size: int, width: int, output_size: int) -> nn.Sequential:
    """Return five linear layers with GELU between them, initialized to preserve the variance of the input."""
    modules: list[nn.Module] = []
    for fan_in, fan_out in pairwise([input_size, *[width] * (MLP_LAYER_COUNT - 1), output_size]):
        linear = nn.Linear(fan_in, fan_out)
        nn.init.kaiming_normal_(linear.weight, nonlinearity="relu")
        nn.init.zeros_(linear.bias)
        modules += [linear, nn.GELU()]
    return nn.Sequential(*modules[:-1])


def embed_numbers(numbers: Tensor, number_embeddings: Tensor) -> Tensor:
    """Embed integers as the sum of their digits' embeddings, each rolled by its significance so that 12 is not 21."""
    base = len(number_embeddings)
    embeddings = F.embedding(numbers % base, number_embeddings)
    for exponent in range(1, math.ceil(math.log(MAX_EMBEDDED_NUMBER, base) - 1e-9)):
        quotient = numbers // base**exponent
        digit_embeddings = F.embedding(quotient % base, number_embeddings).roll(exponent, dims=-1)
        embeddings = embeddings + digit_embeddings * (quotient > 0)[..., None]
    return embeddings


def combine_embeddings(nodes: Tensor, step_embeddings: Tensor, content: Tensor, number_embeddings: Tensor) -> Tensor:
    """Add a patch's node and step embeddings to its `content`, which is given in units of a token embedding's RMS."""
    token_scale = number_embeddings.detach().float().square().mean().sqrt()
    offset = min(STEP_EMBEDDING_OFFSET, number_embeddings.shape[1] // 2)
    return content * token_scale + embed_numbers(nodes, number_embeddings) + step_embeddings.roll(offset, dims=1)


def normalize_content(content: Tensor) -> Tensor:
    """Scale each row to an RMS of 1/2. Unconstrained, it outgrows the node and step embeddings in a few steps."""
    return F.rms_norm(content.float(), content.shape[1:]) / 2
