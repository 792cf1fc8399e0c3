"""The default integrator: compiled Euler–Maruyama with a delay on each edge."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numba import config, njit

from synth.sde.noise import fill_normal
from synth.sde.system import System, fill_coefficients

BLOCK_VALUES = 1024  # coefficients are made in blocks that stay in the CPU's cache
SEEDED_NOISE = np.empty((0, 0))


def integrate(system: System, noise: np.ndarray = SEEDED_NOISE) -> np.ndarray:
    """Return the states [nodes, steps] of `system`.

    Args:
        system: The compiled scenario.
        noise: Standard normal draws [ticks, nodes], used in place of those of the system's seed.

    Raises:
        ValueError: If `noise` has the wrong shape.
    """
    if noise is not SEEDED_NOISE and noise.shape != (system.sample_ticks[-1], len(system.initial)):
        raise ValueError(f"noise must be [{system.sample_ticks[-1]}, {len(system.initial)}], got {noise.shape}")
    output = np.empty((len(system.initial), len(system.sample_ticks)))
    _run_euler_maruyama(system, noise, output)
    return output


def integrate_many(systems: Sequence[System], threads: int | None = None) -> list[np.ndarray]:
    """Integrate `systems` in parallel. Each has its own noise stream, so the result does not depend on `threads`.

    Args:
        systems: The compiled scenarios.
        threads: By default, one per core.
    """
    threads = threads or config.NUMBA_NUM_THREADS
    shapes = [(len(system.initial), len(system.sample_ticks)) for system in systems]
    offsets = np.cumsum([0, *(node_count * step_count for node_count, step_count in shapes)]).tolist()
    memory = np.empty(offsets[-1])  # one large block gets huge pages, and so far fewer page faults
    paths = [memory[offsets[i] : offsets[i + 1]].reshape(shape) for i, shape in enumerate(shapes)]

    def integrate_chunk(indices: np.ndarray) -> None:
        for index in indices.tolist():
            _run_euler_maruyama(systems[index], SEEDED_NOISE, paths[index])

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(integrate_chunk, np.array_split(np.arange(len(systems)), 4 * threads)))
    return paths


def draw_noise(system: System) -> np.ndarray:
    """Return the standard normal draws [ticks, nodes] that `integrate` uses for `system`."""
    noise = np.empty((system.sample_ticks[-1], len(system.initial)))
    fill_normal(system.seed, 0, noise.reshape(-1))
    return noise


@njit(cache=True, nogil=True, error_model="numpy")
def _run_euler_maruyama(system: System, noise: np.ndarray, output: np.ndarray) -> None:
    node_count, edge_count, tick_count = len(system.initial), len(system.weights), system.sample_ticks[-1]
    # Unsigned indices avoid the check for negative ones.
    sources, targets, lags = system.edges.astype(np.uint64)
    s0, s1, s2 = system.diffusion * math.sqrt(1 / system.substeps)
    dt, has_noise, has_sqrt_noise, sample_ticks = (
        1 / system.substeps,
        system.diffusion.any(),
        s2.any(),
        system.sample_ticks,
    )

    depth = 2
    while edge_count and depth < system.edges[2].max() + 2:
        depth *= 2
    ring_mask = np.uint64(depth - 1)
    history = np.empty((depth, node_count))  # a ring buffer; every row starts as the history before step 0
    for row in range(depth):
        history[row] = system.initial
    output[:, 0] = system.initial

    block_ticks = max(BLOCK_VALUES // node_count, 8)
    a, b, c = (
        np.empty((block_ticks, node_count)),
        np.empty((block_ticks, node_count)),
        np.empty((block_ticks, node_count)),
    )
    w, z = np.empty((block_ticks, edge_count)), np.zeros((block_ticks, node_count))
    step = 1
    for first_tick in range(0, tick_count, block_ticks):
        count = min(block_ticks, tick_count - first_tick)
        fill_coefficients(system, first_tick, a[:count], b[:count], c[:count], w[:count])
        if len(noise):
            z[:count] = noise[first_tick : first_tick + count]
        elif has_noise:
            fill_normal(system.seed, first_tick * node_count, z[:count].reshape(-1))
        for row in range(count):
            tick = np.uint64(first_tick + row)
            current_row, next_row = tick & ring_mask, (tick + np.uint64(1)) & ring_mask
            for edge in range(edge_count):
                a[row, targets[edge]] += w[row, edge] * history[(tick - lags[edge]) & ring_mask, sources[edge]]
            for node in range(node_count):
                x = history[current_row, node]
                noise_scale = s0[node] + s1[node] * abs(x)
                if has_sqrt_noise:
                    noise_scale += s2[node] * math.sqrt(abs(x))
                drift = a[row, node] + x * (b[row, node] + x * c[row, node])
                history[next_row, node] = x + dt * drift + noise_scale * z[row, node]
            if first_tick + row + 1 == sample_ticks[step]:
                for node in range(node_count):
                    output[node, step] = history[next_row, node]
                step += 1
