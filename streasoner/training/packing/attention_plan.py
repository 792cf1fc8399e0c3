"""Lays out attention over a prefix tree as a few padded blocks.

Each branch is cut into chunks of queries, which attend to their own path. Chunks of similar shape are stacked into
blocks, so a layer costs a few batched products however many branches there are.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
import torch

from streasoner.training.packing.prefix_tree import PrefixTree

BLOCK_SIDE_MULTIPLE = 16  # so that kernels that were compiled for a shape are reused


class BlockLimits(NamedTuple):
    """The cost model of a device."""

    max_queries: int  # in a chunk
    max_pairs: int  # query-key pairs in a block
    launch_cost: int  # of one more block, in query-key pairs


CPU_LIMITS = BlockLimits(max_queries=128, max_pairs=2**17, launch_cost=2**12)  # a block should stay in the cache
ACCELERATOR_LIMITS = BlockLimits(max_queries=2048, max_pairs=2**26, launch_cost=2**21)


class QueryChunk(NamedTuple):
    """Consecutive queries of one branch."""

    path: np.ndarray  # packed indices of the keys
    query_count: int  # the queries are the last entries of `path`


class BlockShape(NamedTuple):
    """The padded shape of stacked chunks."""

    chunk_count: int
    query_count: int
    key_count: int


@dataclass
class AttentionPlan:
    """Gather and scatter indices between a packed row and the slots of the blocks.

    Attributes:
        shapes: The shape of each block.
        query_index: The packed index of each query slot, block after block.
        key_index: The packed index of each key slot, block after block.
        slot_index: The query slot of each packed token.
        query_positions: The sequence position of each query slot. A key's position is its column.
    """

    shapes: list[BlockShape]
    query_index: torch.Tensor
    key_index: torch.Tensor
    slot_index: torch.Tensor
    query_positions: torch.Tensor
    _biases: dict[torch.dtype, list[torch.Tensor]] = field(default_factory=dict)

    @classmethod
    def build(cls, tree: PrefixTree, padded_length: int, device: torch.device) -> Self:
        """Plan the blocks of `tree`. The tensors stay on the host.

        Args:
            tree: The packed sequences.
            padded_length: The length of the packed row, with its padding.
            device: The device whose cost model chooses the blocks.
        """
        limits = CPU_LIMITS if device.type == "cpu" else ACCELERATOR_LIMITS
        shapes, query_indices, key_indices, query_positions = [], [], [], []
        slot_index, slot_count = np.zeros(padded_length, dtype=np.int64), 0
        for shape, chunks in _group_into_blocks(_split_into_chunks(tree, limits.max_queries), limits):
            key_counts = np.array([len(chunk.path) for chunk in chunks])[:, None]
            query_counts = np.array([chunk.query_count for chunk in chunks])[:, None]
            paths = np.zeros((shape.chunk_count, shape.key_count), dtype=np.int64)
            paths[np.arange(shape.key_count) < key_counts] = np.concatenate([chunk.path for chunk in chunks])

            columns = np.arange(shape.query_count)
            is_query = columns < query_counts
            positions = (key_counts - query_counts + columns) * is_query  # a padding slot attends to one key
            queries = np.take_along_axis(paths, positions, axis=1)
            slot_index[queries[is_query]] = slot_count + np.flatnonzero(is_query)
            slot_count += is_query.size

            shapes.append(shape)
            query_indices.append(queries.ravel())
            key_indices.append(paths.ravel())
            query_positions.append(positions.ravel())
        return cls(
            shapes=shapes,
            query_index=torch.from_numpy(np.concatenate(query_indices)),
            key_index=torch.from_numpy(np.concatenate(key_indices)),
            slot_index=torch.from_numpy(slot_index),
            query_positions=torch.from_numpy(np.concatenate(query_positions)),
        )

    def get_biases(self, dtype: torch.dtype) -> list[torch.Tensor]:
        """Return each block's additive causal mask, [chunks, 1, queries, keys]. It is cached for all layers."""
        if dtype not in self._biases:
            self._biases[dtype] = []
            slot_counts = [shape.chunk_count * shape.query_count for shape in self.shapes]
            for shape, positions in zip(self.shapes, self.query_positions.split(slot_counts), strict=True):
                key_positions = torch.arange(shape.key_count, device=positions.device)
                is_future = key_positions > positions.view(shape.chunk_count, 1, shape.query_count, 1)
                self._biases[dtype].append(torch.zeros_like(is_future, dtype=dtype).masked_fill_(is_future, -math.inf))
        return self._biases[dtype]


def _split_into_chunks(tree: PrefixTree, max_queries: int) -> Iterator[QueryChunk]:
    for sequence_index, shared_length in tree.branches:
        path = tree.paths[sequence_index]
        for start in range(shared_length, len(path), max_queries):
            stop = min(start + max_queries, len(path))
            yield QueryChunk(path[:stop], stop - start)


def _round_up(length: int) -> int:
    return -(-length // BLOCK_SIDE_MULTIPLE) * BLOCK_SIDE_MULTIPLE


def _group_into_blocks(
    chunks: Iterator[QueryChunk], limits: BlockLimits
) -> Iterator[tuple[BlockShape, list[QueryChunk]]]:
    """Merge the two buckets of chunks whose union adds the least padding, while that costs less than a launch."""
    chunks_by_sides = defaultdict(list)
    for chunk in chunks:
        chunks_by_sides[_round_up(chunk.query_count), _round_up(len(chunk.path))].append(chunk)
    buckets = list(chunks_by_sides.values())
    query_counts, key_counts = np.array(list(chunks_by_sides), dtype=np.float64).T
    chunk_counts = np.array([len(bucket) for bucket in buckets], dtype=np.float64)

    def compute_merge_costs(index: int) -> np.ndarray:
        pairs = chunk_counts * query_counts * key_counts
        merged_area = np.maximum(query_counts, query_counts[index]) * np.maximum(key_counts, key_counts[index])
        merged_pairs = (chunk_counts + chunk_counts[index]) * merged_area
        is_allowed = (merged_pairs <= limits.max_pairs) & (chunk_counts > 0)
        is_allowed[index] = False
        return np.where(is_allowed, merged_pairs - pairs - pairs[index], np.inf)

    costs = np.stack([compute_merge_costs(index) for index in range(len(buckets))])
    while True:
        target, source = divmod(int(costs.argmin()), len(buckets))
        if costs[target, source] > limits.launch_cost:
            break
        buckets[target], buckets[source] = buckets[target] + buckets[source], []
        chunk_counts[[target, source]] = len(buckets[target]), 0
        query_counts[target] = max(query_counts[target], query_counts[source])
        key_counts[target] = max(key_counts[target], key_counts[source])
        costs[source] = costs[:, source] = np.inf
        costs[target] = costs[:, target] = compute_merge_costs(target)

    for bucket, query_count, key_count in zip(buckets, map(int, query_counts), map(int, key_counts), strict=True):
        block_size = max(1, limits.max_pairs // (query_count * key_count))
        for start in range(0, len(bucket), block_size):
            block = bucket[start : start + block_size]
            yield BlockShape(len(block), query_count, key_count), block
