"""The measurement model of a single node."""

import numpy as np

from synth.scenario import Sensor

MAX_EXPONENT = 30.0
MAX_COUNT = 1e15


def read_sensor(sensor: Sensor, state: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
    """Return the values [steps] that `sensor` reports.

    Args:
        sensor: The measurement model.
        state: The node's state, [steps].
        rng: The source of measurement noise. None gives the median of each value.
    """
    value = np.exp(np.minimum(state, MAX_EXPONENT)) if sensor.exponential else state
    if sensor.power != 1:
        value = np.maximum(value, 0) ** sensor.power
    value = sensor.gain * value
    if sensor.profile:
        value = value * np.resize(sensor.profile, len(value))
    if sensor.ceiling is not None:
        value = value - (1 - sensor.overflow) * np.maximum(value - sensor.ceiling, 0)
    if sensor.floor is not None:
        value = np.maximum(value, sensor.floor)
    if rng is not None and sensor.noise:
        value = value * rng.lognormal(0, sensor.noise, len(value))
    if sensor.counts:
        rate = value.clip(0, MAX_COUNT)
        # A Poisson's median is its rate plus a third, rounded down, to within one.
        value = np.floor(rate + 1 / 3) if rng is None else rng.poisson(rate).astype(np.float64)
    return np.round(value / sensor.resolution) * sensor.resolution if sensor.resolution else value
