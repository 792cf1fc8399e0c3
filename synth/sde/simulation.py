"""From a scenario to an observation."""

from collections.abc import Iterator, Sequence

import numpy as np

from synth.common.errors import InputError
from synth.common.observation import Link, Observation
from synth.scenario import Edge, Scenario, SensorCorruption
from synth.sde.integrator import integrate, integrate_many
from synth.sde.sensors import read_sensor
from synth.sde.system import System, compile_scenario

DIVERGENCE_LIMIT = 1e15
MAX_MISSING_RUN = 4


def simulate(scenario: Scenario) -> Observation:
    """Simulate `scenario` and return what its sensors report.

    Raises:
        InputError: If the simulation diverges.
    """
    system = compile_scenario(scenario)
    return build_observation(scenario, system, integrate(system))


def simulate_many(scenarios: Sequence[Scenario], threads: int | None = None) -> list[Observation]:
    """Return `simulate` of each scenario, computed in parallel.

    Args:
        scenarios: The scenarios.
        threads: By default, one per core. The result does not depend on it.

    Raises:
        InputError: If a simulation diverges.
    """
    systems = [compile_scenario(scenario) for scenario in scenarios]
    return list(map(build_observation, scenarios, systems, integrate_many(systems, threads), strict=True))


def build_observation(scenario: Scenario, system: System, path: np.ndarray) -> Observation:
    """Drop the hidden nodes from the states `path` [nodes, steps], and apply the sensors and their corruption.

    Raises:
        InputError: If `path` diverges.
    """
    if not (path.max() < DIVERGENCE_LIMIT and path.min() > -DIVERGENCE_LIMIT):
        node, step = min(np.argwhere(~(np.abs(path) < DIVERGENCE_LIMIT)).tolist(), key=lambda cell: cell[1])
        raise InputError(
            f"nodes.{node}: unstable dynamics: '{scenario.nodes[node].name}' diverges at step {step}; "
            "lower its noise or events, or raise substeps"
        )
    observed_indices = [index for index, node in enumerate(scenario.nodes) if not node.hidden]
    row_of = {scenario.nodes[index].name: row for row, index in enumerate(observed_indices)}
    links = tuple(
        Link(row_of[edge.source], row_of[edge.target], start, stop)
        for edge in scenario.edges
        if edge.source in row_of and edge.target in row_of
        for start, stop in _iterate_open_ranges(edge, scenario.steps)
    )
    values = apply_sensors(scenario, path, noisy=True)
    if scenario.mess != SensorCorruption():
        values = _corrupt_values(values, scenario.mess, np.random.default_rng([scenario.seed, 2]))
    times = system.sample_ticks / system.substeps if scenario.mess.jitter else None
    return Observation(values, tuple(row_of), links, times, scenario.unit)


def apply_sensors(scenario: Scenario, path: np.ndarray, noisy: bool = False) -> np.ndarray:
    """Return the values [observed nodes, steps] of the states `path`. Unless `noisy`, each is its median."""
    observed_indices = [index for index, node in enumerate(scenario.nodes) if not node.hidden]
    sensors = {row: sensor for row, index in enumerate(observed_indices) if (sensor := scenario.nodes[index].sensor)}
    if not sensors:
        return path if len(observed_indices) == len(path) else path[observed_indices]
    values = path[observed_indices]
    rng = np.random.default_rng([scenario.seed, 3]) if noisy else None
    for row, sensor in sensors.items():
        values[row] = read_sensor(sensor, values[row], rng)
    return values


def _iterate_open_ranges(edge: Edge, steps: int) -> Iterator[tuple[int, int | None]]:
    start = 0
    for span in edge.schedule:
        if span.multiplier == 0 and span.start < steps:
            if span.start > start:
                yield start, span.start
            start = span.stop
    if start < steps:
        yield start, None


def _corrupt_values(values: np.ndarray, corruption: SensorCorruption, rng: np.random.Generator) -> np.ndarray:
    shape, value_range = values.shape, np.ptp(values, axis=1, keepdims=True)
    values = values + corruption.heavy_tails * value_range * rng.standard_t(3, shape)
    is_outlier = rng.random(shape) < corruption.outliers
    values += is_outlier * value_range * rng.uniform(0.3, 1.0, shape) * rng.choice([-1, 1], shape)
    if corruption.resolution:
        values = np.round(values / corruption.resolution) * corruption.resolution
    lengths = (rng.random(shape) < corruption.gaps * 2 / (MAX_MISSING_RUN + 1)) * rng.integers(
        1, MAX_MISSING_RUN + 1, shape
    )
    steps = np.arange(shape[1])
    values[np.maximum.accumulate(steps + lengths, axis=1) > steps] = np.nan
    return values
