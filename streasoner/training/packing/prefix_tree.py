"""Packs token sequences into one row in which every shared prefix appears once."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np


class Branch(NamedTuple):
    """The tokens that one sequence adds to the tree."""

    sequence_index: int
    shared_length: int  # of the prefix that earlier branches hold


@dataclass(frozen=True)
class PrefixTree:
    """A trie laid out as one row. In a causal model, equal prefixes have equal states and need one forward pass.

    Attributes:
        tokens: [packed], the token ids.
        positions: [packed], each token's position in its sequences.
        parents: [packed], the packed index of each token's predecessor, or -1 at position 0.
        paths: For each sequence, the packed indices of its tokens.
        branches: The branches, in packed order.
    """

    tokens: np.ndarray
    positions: np.ndarray
    parents: np.ndarray
    paths: list[np.ndarray]
    branches: list[Branch]

    @classmethod
    def build(cls, sequences: Sequence[Sequence[int]], keys: Sequence[Hashable]) -> Self:
        """Pack sequences of token ids.

        Args:
            sequences: At least one sequence.
            keys: One for each sequence. Only sequences with equal keys share tokens, because equal placeholder ids
                may stand for different series.
        """
        key_ranks = {key: rank for rank, key in enumerate(dict.fromkeys(keys))}
        # In sorted order, a sequence shares its longest prefix with its predecessor.
        order = sorted(range(len(sequences)), key=lambda index: (key_ranks[keys[index]], sequences[index]))
        arrays = [np.asarray(sequence, dtype=np.int64) for sequence in sequences]
        paths = [np.empty(0, dtype=np.int64)] * len(sequences)
        branches, packed_length = [], 0
        for previous_index, index in zip([order[0], *order], order, strict=False):
            shared_length = 0
            if previous_index != index and keys[previous_index] == keys[index]:
                shared_length = _compute_common_prefix_length(arrays[previous_index], arrays[index])
            new_indices = np.arange(packed_length, packed_length + len(arrays[index]) - shared_length)
            paths[index] = np.concatenate([paths[previous_index][:shared_length], new_indices])
            if len(new_indices):
                branches.append(Branch(index, shared_length))
                packed_length += len(new_indices)

        parents = np.arange(packed_length) - 1
        for index, shared_length in branches:
            parents[paths[index][shared_length]] = paths[index][shared_length - 1] if shared_length else -1
        return cls(
            tokens=np.concatenate([arrays[index][shared_length:] for index, shared_length in branches]),
            positions=np.concatenate([np.arange(start, len(arrays[index])) for index, start in branches]),
            parents=parents,
            paths=paths,
            branches=branches,
        )

    def get_previous_tokens(self, count: int) -> np.ndarray:
        """Return [packed, count]: column j is the token j + 1 positions earlier in the sequence, or -1 if none."""
        tokens, parents = np.append(self.tokens, -1), np.append(self.parents, -1)  # index -1 maps to -1
        ancestors, columns = self.parents, []
        for _ in range(count):
            columns.append(tokens[ancestors])
            ancestors = parents[ancestors]
        return np.stack(columns, axis=1)


def _compute_common_prefix_length(first: np.ndarray, second: np.ndarray) -> int:
    length = min(len(first), len(second))
    differs = first[:length] != second[:length]
    return int(differs.argmax()) if differs.any() else length
