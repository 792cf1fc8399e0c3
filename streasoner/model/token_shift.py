"""Token shift: each input embedding also encodes the tokens just before it.

A transformer trained from scratch otherwise spends its first thousands of steps learning previous-token heads.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from encoders.base import STEP_EMBEDDING_OFFSET

SLOT_SIZE = 32  # leading dimensions of an embedding that identify its token


class TokenShift(nn.Module):
    """A causal convolution over token embeddings, initialized to copy each previous token to dimensions of its own.

    Args:
        token_count: How many previous tokens are encoded.
        hidden_size: The width of the language model.
    """

    def __init__(self, token_count: int, hidden_size: int) -> None:
        super().__init__()
        self.slot_size = min(SLOT_SIZE, hidden_size)
        weight = 0.01 * torch.randn(hidden_size, token_count, self.slot_size)
        for index, dimensions in enumerate(allocate_dimensions(token_count, hidden_size)):
            weight[dimensions, index, range(len(dimensions))] += 1
        self.weight = nn.Parameter(weight.flatten(1))

    def forward(self, previous_ids: Tensor, embedding_table: Tensor) -> Tensor:
        """Map [..., token_count] ids, of which negative ones are ignored, to [..., hidden_size]."""
        slots = F.embedding(previous_ids.clamp(min=0), embedding_table[:, : self.slot_size])
        return F.linear((slots * (previous_ids >= 0)[..., None]).flatten(-2), self.weight)


def allocate_dimensions(token_count: int, hidden_size: int) -> list[range]:
    """Return the dimensions that each previous token is copied to, nearest token first.

    The slots that hold neither the token itself nor a patch's step are used. Near tokens get a whole slot each, and the
    others share the last one. A model too narrow for any such slot gets an empty list.
    """
    offsets = list(range(SLOT_SIZE, hidden_size - SLOT_SIZE + 1, SLOT_SIZE))
    offsets = [offset for offset in offsets if offset != STEP_EMBEDDING_OFFSET][:token_count]
    if not offsets:
        return []
    *whole_offsets, shared_offset = offsets
    sharing_count = token_count - len(whole_offsets)
    size = SLOT_SIZE // sharing_count
    whole_slots = [range(offset, offset + SLOT_SIZE) for offset in whole_offsets]
    starts = range(shared_offset, shared_offset + sharing_count * size, size)
    return whole_slots + [range(start, start + size) for start in starts]


def get_previous_ids(input_ids: Tensor, token_count: int) -> Tensor:
    """Return [..., tokens, token_count]: entry j is the id j + 1 positions earlier, or -1 before the start."""
    return F.pad(input_ids, (token_count, 0), value=-1).unfold(-1, token_count, 1)[..., :-1, :].flip(-1)
