"""Patches: the rows that an encoder turns into embeddings."""

from typing import NamedTuple

import numpy as np

# The columns of `Patches.positions`. NODE and FIRST_STEP are the numbers that the prompt uses.
NODE, FIRST_STEP, START_INDEX, SERIES_LENGTH = range(4)


class Patches(NamedTuple):
    """One row for each patch, in node-major order."""

    values: np.ndarray  # [patches, features], float32
    positions: np.ndarray  # [patches, columns], int64


def count_patches(step_count: int, patch_size: int) -> int:
    """Return the number of patches in a series of `step_count` steps. The last one may be partial."""
    return -(-step_count // patch_size)


def build_positions(node_count: int, step_count: int, patch_size: int) -> np.ndarray:
    """Return the [patches, 4] positions of the patches of `node_count` series."""
    starts = np.arange(0, step_count, patch_size)
    positions = np.empty((node_count, len(starts), 4), dtype=np.int64)
    positions[..., NODE] = np.arange(node_count)[:, None]
    positions[..., FIRST_STEP] = positions[..., START_INDEX] = starts
    positions[..., SERIES_LENGTH] = step_count
    return positions.reshape(-1, 4)


def build_window_indices(step_count: int, patch_size: int, context: int) -> np.ndarray:
    """Return the [patches, window] step indices of each patch with `context` steps on either side, unclipped."""
    return np.arange(0, step_count, patch_size)[:, None] + np.arange(-context, patch_size + context)
