"""The encoder of the STReasoner paper, with the tensor names of its released checkpoint."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from encoders.base import EncoderConfig, SeriesEncoder, build_mlp
from encoders.normalization import fill_missing_values, scale_stbench
from encoders.patches import Patches, build_window_indices
from encoders.text import format_streasoner_headers

POSITION_EMBEDDING_SIZE = 16
_OUTPUT_INIT_SCALE = 0.03  # about the RMS of a pretrained token embedding


class STReasonerEncoder(SeriesEncoder):
    """An MLP on the values of a patch and a learned position embedding of each. It has no node embedding."""

    def __init__(self, config: EncoderConfig, hidden_size: int) -> None:
        super().__init__(config, hidden_size)
        self.mlp = build_mlp(self.patch_size * (1 + POSITION_EMBEDDING_SIZE), config.width or hidden_size, hidden_size)
        self.mlp[-1].get_parameter("weight").data.mul_(_OUTPUT_INIT_SCALE)
        self.position_embedding = nn.Embedding(config.max_steps + 1, POSITION_EMBEDDING_SIZE)
        nn.init.normal_(self.position_embedding.weight, std=0.1)

    @staticmethod
    def build_patches(values: np.ndarray, offsets: np.ndarray, config: EncoderConfig) -> Patches:
        """The positions are rows of the embedding table. Padding repeats the last value and takes the last row."""
        node_count, step_count = values.shape
        scaled = scale_stbench(fill_missing_values(values, offsets)).values
        indices = build_window_indices(step_count, config.patch_steps, 0)
        rows = scaled[:, indices.clip(max=step_count - 1)].reshape(-1, config.patch_steps)
        position_ids = np.where(indices < step_count, indices, config.max_steps)
        return Patches(rows.astype(np.float32), np.tile(position_ids, (node_count, 1)))

    @staticmethod
    def format_headers(values: np.ndarray, offsets: np.ndarray) -> list[str]:
        return format_streasoner_headers(values, offsets)

    @staticmethod
    def renumber_positions(positions: np.ndarray, node_numbers: Sequence[int], step_offset: int) -> None:
        """Position ids count from the start of each series, however the prompt numbers it."""

    def forward(self, values: Tensor, positions: Tensor, number_embeddings: Tensor) -> Tensor:
        position_embeddings = self.position_embedding(positions).flatten(1)
        return self.mlp(torch.cat([values.to(position_embeddings.dtype), position_embeddings], dim=1))
