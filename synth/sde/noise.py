"""Standard normal draws inside compiled code: Marsaglia and Tsang's ziggurat on a SplitMix64 stream.

Drawing is most of the integrator's work, and NumPy's generators cost several times as much per draw.
"""

import math

import numpy as np
from numba import njit, uint64

LAYER_COUNT = 256
TAIL_START = 3.6541528853610088  # where the base layer ends, for 256 layers of equal area
SPLITMIX_INCREMENT = uint64(0x9E3779B97F4A7C15)


def _compute_layer_widths() -> np.ndarray:
    density = math.exp(-(TAIL_START**2) / 2)
    area = TAIL_START * density + math.sqrt(math.pi / 2) * math.erfc(TAIL_START / math.sqrt(2))
    widths = [area / density, TAIL_START]
    while len(widths) < LAYER_COUNT:
        widths.append(math.sqrt(-2 * math.log(area / widths[-1] + math.exp(-(widths[-1] ** 2) / 2))))
    return np.array([*widths, 0.0])


WIDTHS = _compute_layer_widths()
DENSITIES = np.exp(-(WIDTHS**2) / 2)


@njit(cache=True, nogil=True, inline="always")
def _mix_bits(state: int) -> int:
    state = (state ^ (state >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> uint64(27))) * uint64(0x94D049BB133111EB)
    return state ^ (state >> uint64(31))


@njit(cache=True, nogil=True, inline="always")
def _bits_to_uniform(bits: int) -> float:
    """Return a number in (0, 1) from the top 53 bits."""
    return (np.int64(bits >> uint64(11)) + 0.5) * 2.0**-53


@njit(cache=True, nogil=True)
def _sample_outside_rectangle(bits: int) -> float:
    """Finish the one draw in 70 that misses its layer's rectangle, on a side stream seeded by its own bits."""
    state = bits
    while True:
        layer, x = bits & uint64(LAYER_COUNT - 1), 2 * _bits_to_uniform(bits) - 1
        x *= WIDTHS[layer]
        next_layer = layer + uint64(1)
        if abs(x) < WIDTHS[next_layer]:
            return x
        while layer == 0:
            state += SPLITMIX_INCREMENT + SPLITMIX_INCREMENT
            excess = -math.log(_bits_to_uniform(_mix_bits(state - SPLITMIX_INCREMENT))) / TAIL_START
            if -2 * math.log(_bits_to_uniform(_mix_bits(state))) > excess**2:
                return math.copysign(TAIL_START + excess, x)
        state += SPLITMIX_INCREMENT + SPLITMIX_INCREMENT
        height = DENSITIES[layer] + _bits_to_uniform(_mix_bits(state - SPLITMIX_INCREMENT)) * (
            DENSITIES[next_layer] - DENSITIES[layer]
        )
        if height < math.exp(-x * x / 2):
            return x
        bits = _mix_bits(state)


@njit(cache=True, nogil=True)
def fill_normal(seed: int, first_index: int, output: np.ndarray) -> None:
    """Fill `output` with the draws of `seed` from `first_index` on. A draw depends only on the seed and its index."""
    state = uint64(seed) + uint64(first_index) * SPLITMIX_INCREMENT
    for index in range(len(output)):
        state += SPLITMIX_INCREMENT
        bits = _mix_bits(state)
        layer = bits & uint64(LAYER_COUNT - 1)
        x = (2 * _bits_to_uniform(bits) - 1) * WIDTHS[layer]
        output[index] = x if abs(x) < WIDTHS[layer + uint64(1)] else _sample_outside_rectangle(bits)
