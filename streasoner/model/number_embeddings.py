"""Fourier embeddings of the number tokens of a model built from scratch.

The dot product of two embeddings depends only on the difference of their numbers, so what a model learns about some
steps carries over to the others.
"""

import torch
from torch import Tensor

NUMBER_TOKEN_COUNT = 1000  # a number's token id is the number
# The short periods separate neighboring numbers, and the long ones order distant numbers.
PERIODS = (2.7, 3.4, 5.1, 6.4, 8.5, 13, 22, 36, 55, 80, 170, 390, 900)


def build_number_embeddings() -> Tensor:
    """Return [NUMBER_TOKEN_COUNT, 2 * len(PERIODS) + 1]: a cosine and a sine of each period, then a constant."""
    angles = 2 * torch.pi * torch.arange(NUMBER_TOKEN_COUNT)[:, None] / torch.tensor(PERIODS)
    fourier_features = torch.stack([angles.cos(), angles.sin()], dim=2).flatten(1)
    return torch.cat([fourier_features, torch.ones(NUMBER_TOKEN_COUNT, 1)], dim=1)
