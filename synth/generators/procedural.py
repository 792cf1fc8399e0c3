"""Draws the scenarios of the `basic`, `standard` and `shifted` suites, which depend on the order of the random draws.

The series is divided into windows. In each, some sources get an event, which then spreads along the edges.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import networkx as nx
import numpy as np

from synth.generators.domain import TRENDS, Domain
from synth.generators.graphs import sample_graph
from synth.scenario import Diffusion, Drift, Edge, Event, Modulation, Node, Scenario, SensorCorruption

EPISODE_STEPS = 32
SOURCE_LAGS = 12  # edges out of a source have lags of 1 to this, all equally likely
MAX_RELAY_LAG = 4
SUBSTEPS = 4
EVENT_HEIGHT = (0.5, 0.9)  # of the node's level; the same for surges and drops, so neither is easier to see
TREND_HEIGHT = (0.05, 0.08)
LOOP_GAIN = 0.6  # per edge, in additive cycles
HIDDEN_CAUSE_NAME = "hidden cause"


def get_event_windows(steps: int) -> list[tuple[int, int]]:
    """Return the windows [start, stop) in which events are placed and about which questions ask."""
    count = max(steps // EPISODE_STEPS, 1)
    return list(pairwise([*(round(steps * part / count / 10) * 10 for part in range(count)), steps]))


def choose_random[T](rng: np.random.Generator, choices: Sequence[T]) -> T:
    """Return one of `choices`, drawn uniformly."""
    return choices[int(rng.integers(len(choices)))]


def sample_scenario(domain: Domain, node_count: int, steps: int, messy: bool, rng: np.random.Generator) -> Scenario:
    """Draw a scenario with isolated events of one sign.

    Args:
        domain: The domain.
        node_count: The number of observed nodes.
        steps: The length of the series.
        messy: Whether the sensors are corrupted, possibly with a hidden common cause.
        rng: The source of randomness.
    """
    graph = sample_graph(choose_random(rng, domain.topologies), node_count, rng)
    sources = [node for node in graph if graph.in_degree(node) == 0 or rng.random() < 0.45]
    while len(sources) < 2:
        sources.append(choose_random(rng, [node for node in graph if node not in sources]))
    time_scale = choose_random(rng, domain.clocks)
    level = math.exp(rng.uniform(*np.log(domain.level)))
    builder = _ScenarioBuilder(domain, graph, sources, steps, level, time_scale.period, rng)
    edges = builder.sample_edges()
    peaks = builder.sample_peak_times()
    sign = choose_random(rng, (1, -1))
    scenario_nodes = [builder.sample_node(node, peaks.get(node, []), sign, edges) for node in graph]
    mess = builder.sample_corruption() if messy else SensorCorruption()
    if messy and rng.random() < 0.4:
        scenario_nodes.append(builder.build_hidden_cause())
        edges += [
            Edge(source=HIDDEN_CAUSE_NAME, target=str(node), weight=0.15, lag=int(rng.integers(MAX_RELAY_LAG)))
            for node in rng.choice(node_count, 2, replace=False).tolist()
        ]
    inflows = [sum(edge.peak_weight for edge in edges if edge.target == node.name) for node in scenario_nodes]
    max_rate = max(
        n.drifts[0].relaxation_rate + n.coupling * inflow for n, inflow in zip(scenario_nodes, inflows, strict=True)
    )
    return Scenario(
        description=f"{domain.words.system} with {domain.words.surge if sign > 0 else domain.words.drop}",
        domain=domain.name,
        unit=domain.unit,
        step=time_scale.step,
        steps=steps,
        substeps=max(SUBSTEPS, math.ceil(1.5 * max_rate)),
        coupling=domain.coupling,
        seed=int(rng.integers(2**63)),
        nodes=tuple(scenario_nodes),
        edges=tuple(edges),
        mess=mess,
    )


@dataclass
class _ScenarioBuilder:
    domain: Domain
    graph: nx.DiGraph
    sources: list[int]
    steps: int
    level: float
    period: float
    rng: np.random.Generator

    def __post_init__(self) -> None:
        self.additive = self.domain.coupling == "additive"
        self.reachable = {node: nx.descendants(self.graph, node) | {node} for node in self.graph}

    def sample_edges(self) -> list[Edge]:
        rng, windows = self.rng, get_event_windows(self.steps)
        fields: list[dict[str, Any]] = [
            {
                "source": str(source),
                "target": str(target),
                "weight": round(
                    rng.uniform(0.75, 1.0) * (LOOP_GAIN if self._is_in_additive_cycle(source, target) else 1), 2
                ),
                "lag": int(rng.integers(1, 1 + (SOURCE_LAGS if source in self.sources else MAX_RELAY_LAG))),
            }
            for source, target in self.graph.edges
        ]
        varying_edge = choose_random(rng, fields)
        if len(windows) > 1:
            change_step = choose_random(rng, windows[1:])[0]
            if not self.additive and rng.random() < self.domain.reversal:
                before = Modulation(start=0, stop=change_step, multiplier=0)
                fields.append(
                    varying_edge
                    | {"source": varying_edge["target"], "target": varying_edge["source"], "schedule": (before,)}
                )
                varying_edge["schedule"] = (Modulation(start=change_step, stop=self.steps, multiplier=0),)
            elif rng.random() < 0.25:
                multiplier = choose_random(rng, (0.9, 1.1) if self.additive else (0.6, 0.8, 1.25, 1.5))
                varying_edge["schedule"] = (Modulation(start=change_step, stop=self.steps, multiplier=multiplier),)
        return [Edge(**edge) for edge in fields]

    def _is_in_additive_cycle(self, source: int, target: int) -> bool:
        return self.additive and source in self.reachable[target]

    def sample_peak_times(self) -> dict[int, list[float]]:
        """Draw the peak times of each source. Sources with events in one window are never upstream of one another."""
        rng = self.rng
        peaks: dict[int, list[float]] = {}
        for start, stop in get_event_windows(self.steps):
            active_sources: list[int] = []
            for source in rng.permutation(self.sources).tolist():
                if any(source in self.reachable[other] or other in self.reachable[source] for other in active_sources):
                    continue
                collides = any(self.reachable[source] & self.reachable[other] for other in active_sources)
                if not active_sources or rng.random() < (0.2 if collides else 0.6):
                    active_sources.append(source)
                    peaks.setdefault(source, []).append(start + 4 + rng.uniform(0, max(stop - start - 25, 5)))
        return peaks

    def sample_node(self, node: int, peaks: list[float], sign: int, edges: list[Edge]) -> Node:
        rng, is_source = self.rng, node in self.sources
        response = round(rng.uniform(*self.domain.response), 2)
        level = _round_significant(self.level * (rng.uniform(0.7, 1.3) if self.additive else rng.uniform(0.97, 1.03)))
        # With coupling equal to kappa, an additive node has a gain of 1.
        kappa = response if self.additive else round(rng.uniform(*((0.7, 1.0) if is_source else (0.1, 0.3))), 2)
        common: dict[str, Any] = {"name": str(node), "coupling": response, "diffusion": self._sample_diffusion(level)}
        if not is_source:
            baseline = _round_significant(0.05 * level) if self.additive else level
            return Node(drifts=(Drift(baseline=baseline, kappa=kappa),), **common)
        inflow = sum(edge.weight for edge in edges if edge.target == str(node))
        # An event has to stand out from the inflow as well.
        input_size = level * (kappa * (1 + 0.5 * inflow) if self.additive else kappa + response * inflow)
        events = tuple(self._sample_event(peak, sign * input_size) for peak in peaks)
        drift, initial = self._sample_drift(level, kappa, is_root=not inflow, has_events=bool(events))
        return Node(kind="source", drifts=(drift,), events=events, initial=initial, **common)

    def _sample_event(self, peak: float, input_size: float) -> Event:
        shape, duration = choose_random(self.rng, self.domain.shapes), round(self.rng.uniform(6, 8), 1)
        start = round(peak - duration * (0.5 if shape == "pulse" else 0.25), 1)
        size = _round_significant(input_size * self.rng.uniform(*EVENT_HEIGHT) * (1.15 if shape == "pulse" else 1.4))
        return Event(start=max(start, 0), duration=duration, size=size, shape=shape)

    def _sample_drift(self, level: float, kappa: float, is_root: bool, has_events: bool) -> tuple[Drift, float | None]:
        """Draw a source's drift, and its initial value if that is not the equilibrium."""
        rng, steps = self.rng, self.steps
        height = _round_significant(level * rng.uniform(*TREND_HEIGHT))
        # Slow reversion would never undo an event, and a logistic node cannot recover from a deep drop.
        is_eventless_root = is_root and not has_events
        if rng.random() < 0.12:
            if self.domain.saturating and is_eventless_root:
                return Drift(kind="logistic", baseline=level, rate=kappa), None
            return Drift(baseline=level, kappa=kappa), None
        trend = choose_random(rng, TRENDS)
        if is_eventless_root and trend in ("rise", "fall"):
            direction = 1 if trend == "rise" else -1
            if self.domain.saturating:
                return Drift(kind="logistic", baseline=level, rate=2 / steps), level - 3 * direction * height
            return Drift(kind="constant", baseline=level, rate=_round_significant(direction * 3 * height / steps)), None
        omega, phase, amplitude = {
            "cycle": (2 * math.pi / min(self.period, steps / 2), rng.uniform(0, 2 * math.pi), height),
            "rise": (2 / steps, 2 * math.pi - 1, 1.2 * height),
            "fall": (2 / steps, math.pi - 1, 1.2 * height),
            "swell": (math.pi / steps, 0.0, 2 * height),
        }[trend]
        wave = {
            "amplitude": _round_significant(amplitude),
            "omega": _round_significant(omega),
            "phase": round(phase, 2),
        }
        return Drift.model_validate({"kind": "sinusoidal", "baseline": level, "kappa": kappa} | wave), None

    def _sample_diffusion(self, level: float) -> Diffusion:
        sigma, kind = level * self.rng.uniform(*self.domain.noise), self.domain.diffusion
        if kind == "proportional":
            return Diffusion(kind=kind, sigma=_round_significant(sigma / 2), alpha=_round_significant(1 / level))
        return Diffusion(kind=kind, sigma=_round_significant(sigma / math.sqrt(level) if kind == "sqrt" else sigma))

    def build_hidden_cause(self) -> Node:
        drift = Drift(baseline=_round_significant(self.level), kappa=0.05)
        noise = Diffusion(sigma=_round_significant(0.025 * self.level))
        return Node(name=HIDDEN_CAUSE_NAME, kind="source", drifts=(drift,), diffusion=noise, hidden=True)

    def sample_corruption(self) -> SensorCorruption:
        rng = self.rng
        magnitudes = {
            "gaps": round(rng.uniform(0.02, 0.1), 3),
            "jitter": 0.3,
            "resolution": 10.0 ** math.floor(math.log10(self.level * 0.03)),
            "outliers": round(rng.uniform(0.005, 0.02), 3),
            "heavy_tails": round(rng.uniform(0.005, 0.015), 3),
        }
        required_name = choose_random(rng, list(magnitudes))
        return SensorCorruption(
            **{name: size for name, size in magnitudes.items() if name == required_name or rng.random() < 0.4}
        )


def _round_significant(value: float) -> float:
    return float(f"{value:.3g}")
