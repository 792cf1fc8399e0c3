"""Long series with a few brief events, whose shapes are visible only at full resolution."""

import math
from typing import NamedTuple

import networkx as nx
import numpy as np

from synth.generators.graphs import sample_graph
from synth.generators.procedural import choose_random
from synth.scenario import Diffusion, Drift, Edge, Event, Node, Scenario, SensorCorruption

EventComponent = tuple[float, float, float, str]  # offset, duration, size, shape of an event

SURGES: dict[str, tuple[EventComponent, ...]] = {
    "a spike": ((0, 4, 1.4, "pulse"),),
    "a double spike": ((0, 4, 1.4, "pulse"), (7, 4, 1.4, "pulse")),
    "a plateau": ((0, 11, 1, "plateau"),),
    "a slow decay": ((0, 14, 1.2, "recession"),),
}
BURSTS: dict[str, tuple[EventComponent, ...]] = {
    f"{speed} {direction} spikes": tuple((offset, 2, 2 * sign, "pulse") for offset in range(0, 13, period))
    for speed, period in (("fast", 4), ("slow", 6))
    for direction, sign in (("upward", 1), ("downward", -1))
}
RAMPS: dict[str, tuple[EventComponent, ...]] = {
    "a rising ramp": tuple((offset, 12 - offset, 1 / 6, "plateau") for offset in range(0, 12, 2)),
    "a falling ramp": tuple((0, 12 - offset, 1 / 6, "plateau") for offset in range(0, 12, 2)),
}
PATTERNS = SURGES | BURSTS | RAMPS
SURGES_PER_SCENARIO = 6
MAX_LAG = 8


class PlantedEvent(NamedTuple):
    """An event with the shape `PATTERNS[pattern]`."""

    node: int
    start: int
    pattern: str

    @property
    def stop(self) -> int:
        """The first step after the event."""
        return self.start + math.ceil(max(offset + duration for offset, duration, _, _ in PATTERNS[self.pattern]))


def sample_network(
    nodes: int, steps: int, messy: bool, rng: np.random.Generator
) -> tuple[Scenario, list[PlantedEvent]]:
    """Draw a confluence with surges that start at its roots. Returns the scenario and its events."""
    graph = sample_graph("confluence", nodes, rng)
    roots = [node for node in graph if not graph.in_degree(node)]
    planted_events = [
        PlantedEvent(choose_random(rng, roots), start, choose_random(rng, list(SURGES)))
        for start in _sample_start_steps(SURGES_PER_SCENARIO, steps, rng)
    ]
    return _build_scenario(graph, planted_events, steps, messy, rng), planted_events


def sample_single(
    patterns: list[str], steps: int, messy: bool, rng: np.random.Generator
) -> tuple[Scenario, list[PlantedEvent]]:
    """Draw one series with `patterns` in that order. Returns the scenario and its events."""
    planted_events = [
        PlantedEvent(0, start, pattern)
        for start, pattern in zip(_sample_start_steps(len(patterns), steps, rng), patterns, strict=True)
    ]
    return _build_scenario(nx.empty_graph(1, nx.DiGraph), planted_events, steps, messy, rng), planted_events


def _sample_start_steps(count: int, steps: int, rng: np.random.Generator) -> list[int]:
    """Draw one step in each of `count` equal intervals, away from their ends."""
    return ((np.arange(count) + rng.uniform(0.1, 0.8, count)) * steps / count).astype(int).tolist()


def _build_scenario(
    graph: nx.DiGraph, planted_events: list[PlantedEvent], steps: int, messy: bool, rng: np.random.Generator
) -> Scenario:
    def build_node(index: int) -> Node:
        noise = Diffusion(sigma=rng.uniform(0.2, 0.5))
        if graph.in_degree(index):
            return Node(name=str(index), drifts=(Drift(baseline=1, kappa=1.5),), coupling=1.5, diffusion=noise)
        oscillation = {"amplitude": rng.uniform(0, 0.6), "omega": 2 * math.pi / rng.uniform(800, 3000)}
        drift = Drift(
            kind="sinusoidal", baseline=rng.uniform(10, 30), kappa=1.5, phase=rng.uniform(0, 6.3), **oscillation
        )
        events = [
            Event.model_validate({"start": start + offset, "duration": length, "size": height * size, "shape": shape})
            for event_node, start, pattern in planted_events
            if event_node == index
            for height in [rng.uniform(10, 20)]
            for offset, length, size, shape in PATTERNS[pattern]
        ]
        return Node(name=str(index), kind="source", drifts=(drift,), diffusion=noise, events=tuple(events))

    return Scenario(
        domain="long",
        steps=steps,
        substeps=3,
        coupling="additive",
        seed=int(rng.integers(2**63)),
        nodes=tuple(map(build_node, graph)),
        edges=tuple(Edge(source=str(a), target=str(b), lag=int(rng.integers(1, MAX_LAG + 1))) for a, b in graph.edges),
        mess=SensorCorruption(resolution=0.01, gaps=0.03 * messy, jitter=0.3 * messy),
    )
