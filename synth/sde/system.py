"""A scenario as coefficient arrays. Both integrators read these, so the dynamics are written once:

    dX_i = [a_i(t) + b_i(t) X_i + c_i(t) X_i² + Σ_e w_e(t) X_source(e)(t − τ_e)] dt + (s0 + s1 |X_i| + s2 √|X_i|) dW_i

The diffusive coupling's −X_i Σ w goes into b.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from numba import njit

from synth.scenario import Diffusion, Drift, Scenario

SHAPES = ("pulse", "plateau", "recession", "hydrograph")
MAX_EQUILIBRIUM_SWEEPS = 10_000


class System(NamedTuple):
    """A compiled scenario. Times are in steps; a tick is one sub-step."""

    substeps: int
    diffusive: bool
    seed: int
    drifts: np.ndarray  # [ranges, 9]: node, start, stop, a, b, c, amplitude, omega, phase
    events: np.ndarray  # [events, 5]: node, start, duration, size, shape
    spans: np.ndarray  # [modulations, 4]: edge, start, stop, multiplier
    edges: np.ndarray  # [3, edges], integers: source, target, lag in ticks
    weights: np.ndarray  # [edges]: λ × A
    diffusion: np.ndarray  # [3, nodes]: s0, s1, s2
    initial: np.ndarray  # [nodes]
    sample_ticks: np.ndarray  # [steps], ascending: the tick of each sample

    def without_noise(self) -> Self:
        """Return a copy with zero diffusion."""
        return self._replace(diffusion=np.zeros_like(self.diffusion))

    def with_events(self, selection: np.ndarray | list[int]) -> Self:
        """Return a copy with only the rows of `events` that `selection` indexes."""
        return self._replace(events=self.events[selection])


def compile_scenario(scenario: Scenario) -> System:
    """Convert `scenario` to coefficient arrays. A node with no `initial` value starts at its equilibrium."""
    indices, nodes = scenario.index, scenario.nodes
    drifts = [
        (index, drift.start, stop, *_get_drift_coefficients(drift))
        for index, node in enumerate(nodes)
        for drift, stop in zip(
            node.drifts, [*(following.start for following in node.drifts[1:]), scenario.steps], strict=True
        )
    ]
    events = [
        (index, event.start, event.duration, event.size, SHAPES.index(event.shape))
        for index, node in enumerate(nodes)
        for event in node.events
    ]
    spans = [
        (index, span.start, span.stop, span.multiplier)
        for index, edge in enumerate(scenario.edges)
        for span in edge.schedule
    ]
    edges = [(indices[e.source], indices[e.target], round(e.lag * scenario.substeps)) for e in scenario.edges]
    system = System(
        substeps=scenario.substeps,
        diffusive=scenario.coupling == "diffusive",
        seed=int(np.random.SeedSequence(scenario.seed).generate_state(1, np.uint64)[0] >> 1),
        drifts=np.array(drifts, np.float64),
        events=np.array(events, np.float64).reshape(-1, 5),
        spans=np.array(spans, np.float64).reshape(-1, 4),
        edges=np.array(edges, np.int64).reshape(-1, 3).T.copy(),
        weights=np.array([edge.weight * nodes[indices[edge.target]].coupling for edge in scenario.edges], np.float64),
        diffusion=np.array([_get_diffusion_coefficients(node.diffusion) for node in nodes]).T.copy(),
        initial=np.array([node.drifts[0].baseline if node.initial is None else node.initial for node in nodes]),
        sample_ticks=_compute_sample_ticks(scenario),
    )
    is_free = [n.initial is None and n.drifts[0].kind != "logistic" and n.drifts[0].relaxation_rate > 0 for n in nodes]
    _solve_equilibrium(system.with_events([]), np.array(is_free))
    return system


def _get_drift_coefficients(drift: Drift) -> tuple[float, ...]:
    """Return a, b, c, and the amplitude, omega and phase of the sinusoid in a."""
    if drift.kind == "constant":
        return drift.rate, 0, 0, 0, 0, 0
    if drift.kind == "logistic":
        return 0, drift.rate, -drift.rate / drift.baseline, 0, 0, 0
    amplitude = drift.amplitude if drift.kind == "sinusoidal" else 0
    return drift.kappa * drift.baseline, -drift.kappa, 0, drift.kappa * amplitude, drift.omega, drift.phase


def _get_diffusion_coefficients(diffusion: Diffusion) -> tuple[float, float, float]:
    if diffusion.kind == "sqrt":
        return 0.0, 0.0, diffusion.sigma
    return diffusion.sigma, diffusion.sigma * diffusion.alpha * (diffusion.kind == "proportional"), 0.0


def _compute_sample_ticks(scenario: Scenario) -> np.ndarray:
    ticks = np.arange(scenario.steps) * scenario.substeps
    if max_offset := int(scenario.mess.jitter * scenario.substeps):
        ticks[1:-1] += np.random.default_rng([scenario.seed, 1]).integers(
            -max_offset, max_offset + 1, scenario.steps - 2
        )
    return ticks


@njit(cache=True, nogil=True)
def _solve_equilibrium(system: System, is_free: np.ndarray) -> None:
    """Move the free nodes' initial values to their equilibrium, so that the series start without a transient."""
    x = system.initial
    a, b, c = np.empty((1, len(x))), np.empty((1, len(x))), np.empty((1, len(x)))
    w = np.empty((1, len(system.weights)))
    fill_coefficients(system, 0, a, b, c, w)
    for _ in range(MAX_EQUILIBRIUM_SWEEPS):
        inputs = a[0].copy()
        for edge in range(len(system.weights)):
            inputs[system.edges[1, edge]] += w[0, edge] * x[system.edges[0, edge]]
        moved = False
        for node in range(len(x)):
            if is_free[node]:
                equilibrium = -inputs[node] / b[0, node]
                moved |= abs(equilibrium - x[node]) > 1e-12 * abs(equilibrium)
                x[node] = equilibrium
        if not moved:
            return


@njit(cache=True, nogil=True)
def _compute_event_height(shape: int, progress: float) -> float:
    """Return the height, from 0 to 1, of `SHAPES[shape]` at the fraction `progress` of its duration."""
    if shape == 0:
        return math.sin(math.pi * progress) ** 2
    if shape == 1:
        return 1.0
    if shape == 2:
        return 4 * progress if progress < 0.25 else ((1 - progress) / 0.75) ** 2
    if progress < 0.04:
        return math.sin(math.pi * progress / 0.08) ** 2
    decline = (progress - 0.04) / 0.96
    return (1 - decline) / (1 + decline / 0.1)  # a hyperbolic recession that ends at zero


@njit(cache=True, nogil=True)
def fill_coefficients(
    system: System, first_tick: int, a: np.ndarray, b: np.ndarray, c: np.ndarray, w: np.ndarray
) -> None:
    """Write a, b, c [ticks, nodes] and w [ticks, edges] for the ticks from `first_tick` on."""
    substeps, ticks = system.substeps, len(a)
    drifts, events, spans, weights, targets = (
        system.drifts,
        system.events,
        system.spans,
        system.weights,
        system.edges[1],
    )

    def get_tick_range(start: float, stop: float) -> tuple[int, int]:
        return max(math.ceil(start * substeps) - first_tick, 0), min(math.ceil(stop * substeps) - first_tick, ticks)

    for row in range(len(drifts)):
        node, amplitude, omega = int(drifts[row, 0]), drifts[row, 6], drifts[row, 7] / substeps
        low, high = get_tick_range(drifts[row, 1], drifts[row, 2])
        level, slope, curve = drifts[row, 3], drifts[row, 4], drifts[row, 5]
        for tick in range(low, high):
            a[tick, node], b[tick, node], c[tick, node] = level, slope, curve
        if amplitude != 0 and low < high:
            # Rotating a complex number costs far less than one sine per tick.
            wave, rotation = amplitude * np.exp(1j * (omega * (first_tick + low) + drifts[row, 8])), np.exp(1j * omega)
            for tick in range(low, high):
                a[tick, node] += wave.imag
                wave *= rotation
    for row in range(len(events)):
        start, duration = events[row, 1], events[row, 2]
        low, high = get_tick_range(start, start + duration)
        for tick in range(low, high):
            progress = ((first_tick + tick) / substeps - start) / duration
            a[tick, int(events[row, 0])] += events[row, 3] * _compute_event_height(int(events[row, 4]), progress)
    for tick in range(ticks):
        for edge in range(len(weights)):
            w[tick, edge] = weights[edge]
    for row in range(len(spans)):
        low, high = get_tick_range(spans[row, 1], spans[row, 2])
        for tick in range(low, high):
            w[tick, int(spans[row, 0])] *= spans[row, 3]
    if system.diffusive:
        for edge in range(len(weights)):
            target = np.uint64(targets[edge])
            for tick in range(ticks):
                b[tick, target] -= w[tick, edge]
