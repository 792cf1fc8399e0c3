"""Scenarios that follow a domain's own dynamics, at a given difficulty.

A `NetworkDesign` holds every random draw, in units of a typical event's height. `build_scenario` turns it into a
scenario whose state is linear: each node is a store that relaxes towards its own events plus its delayed, weighted
parents. A sensor reports level × exp(contrast × state) × profile, so values are positive and floods are skewed.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from synth.generators.domain import ROLES, Domain, Dynamics, Profile, Role
from synth.generators.graphs import sample_graph
from synth.generators.procedural import choose_random
from synth.scenario import Diffusion, Drift, Edge, Event, Node, Scenario, Sensor, SensorCorruption
from synth.sde.integrator import integrate
from synth.sde.sensors import read_sensor
from synth.sde.system import compile_scenario

COMMON_CAUSE = -1  # the `node` of an event of the hidden common cause
COMMON_CAUSE_NAME = "common cause"
COMMON_CAUSE_INTERVAL = 25  # mean steps between its events
COMMON_CAUSE_DRIFT = 0.04  # standard deviation of its slow random movement
LOCAL_EVENT_INTERVAL = 36  # mean steps between the events that start at one node
MAX_EXPOSURE_LAG = 14  # steps from the common cause to a node
SUBSTEPS = 4
LAG_CLASSES = (0, 2, 4, 6)  # equally likely; class 0 is a lag under one step
STORAGE_RESPONSE_TIME = 3.0
CYCLE_AMPLITUDE = 0.15
BOTTLENECK_QUANTILE, BOTTLENECK_OVERFLOW = 0.75, 0.5
PROCESS_NOISE, SENSOR_NOISE = 0.5, 0.85  # standard deviations at an SNR of 1; the squares sum to about 1
SHAPE_GEOMETRY = {  # the position of the peak and the width at half height, as fractions of the duration
    "pulse": (0.5, 0.5),
    "recession": (0.25, 0.345),
    "hydrograph": (0.04, 0.1),
}


class ScenarioDifficulty(NamedTuple):
    """One draw from the ranges of `bench.config.DifficultySettings`."""

    snr: float
    overlap: float
    width: float
    confounding: float


class NodeDesign(NamedTuple):
    """The random draws of one node."""

    role: Role
    response_time: float  # in steps, unless the role is storage
    level_scale: float
    profile_scale: float
    cycle_period: float  # used if the role is cycler
    cycle_phase: float
    exposure: float  # to the common cause; 0 for none
    exposure_lag: float


class EdgeDesign(NamedTuple):
    """An edge between node indices."""

    source: int
    target: int
    weight: float
    lag: float


class EventDesign(NamedTuple):
    """An external input to one node, or to the common cause."""

    node: int
    peak_time: float
    width: float  # at half height
    height: float  # signed


@dataclass(frozen=True)
class NetworkDesign:
    """Everything random about a scenario. Replace a field to get a counterfactual scenario on the same noise."""

    step_count: int
    difficulty: ScenarioDifficulty
    nodes: tuple[NodeDesign, ...]
    edges: tuple[EdgeDesign, ...]
    events: tuple[EventDesign, ...]
    level_quantile: float  # within the domain's range of levels
    week_fraction: float  # where step 0 lies within seven periods of the profile
    missing_fraction: float
    seed: int


def sample_design(
    dynamics: Dynamics,
    node_count: int,
    step_count: int,
    messy: bool,
    difficulty: ScenarioDifficulty,
    rng: np.random.Generator,
) -> NetworkDesign:
    """Draw a network and its events. Roles, lags and events are independent of a node's position in the graph.

    Args:
        dynamics: The domain's dynamics.
        node_count: The number of observed nodes.
        step_count: The length of the series.
        messy: Whether some values are missing.
        difficulty: The scenario's difficulty.
        rng: The source of randomness.
    """
    graph = sample_graph(choose_random(rng, dynamics.topologies), node_count, rng)
    roles = ROLES + ("relay",) * (node_count - len(ROLES))
    nodes = tuple(_sample_node(roles[index], rng) for index in rng.permutation(len(roles))[:node_count].tolist())
    edges = tuple(EdgeDesign(source, target, rng.uniform(0.65, 1), _sample_lag(rng)) for source, target in graph.edges)
    events = _sample_events(dynamics, node_count, step_count, difficulty, rng)
    return NetworkDesign(
        step_count=step_count,
        difficulty=difficulty,
        nodes=nodes,
        edges=edges,
        events=events,
        level_quantile=rng.random(),
        week_fraction=rng.random(),
        missing_fraction=rng.uniform(0.02, 0.08) * messy,
        seed=int(rng.integers(2**63)),
    )


def classify_lag(lag: float) -> int:
    """Return the member of `LAG_CLASSES` that is nearest to `lag`."""
    return min(LAG_CLASSES, key=lambda lag_class: abs(lag - lag_class))


def compute_contrast(design: NetworkDesign, dynamics: Dynamics) -> float:
    """Return the log change per unit of state. `dynamics.contrast` is that of the larger kind of event."""
    return dynamics.contrast / max(design.difficulty.confounding, 1)


def build_event(event: EventDesign, shape: str, rate: float) -> Event:
    """Return the input that drives a store with relaxation rate `rate` towards the event's height."""
    peak_position, relative_width = SHAPE_GEOMETRY[shape]
    duration = event.width / relative_width
    start = max(event.peak_time - peak_position * duration, 0)
    return Event.model_validate({"start": start, "duration": duration, "size": rate * event.height, "shape": shape})


def build_scenario(design: NetworkDesign, domain: Domain) -> Scenario:
    """Return the scenario of `design` under the dynamics of `domain`. Its last node is the hidden common cause.

    Raises:
        InputError: If `domain` has no dynamics.
    """
    dynamics = domain.get_dynamics()
    # The profile is scaled between the two kinds of event, so that it shows beside a strong common cause.
    profile_contrast = math.sqrt(dynamics.contrast * compute_contrast(design, dynamics))
    log_profile = profile_contrast * _compute_log_profile(dynamics.profile, design)
    nodes = [_build_node(design, index, domain, log_profile) for index in range(len(design.nodes))]
    nodes.append(_build_common_cause(design, dynamics))
    edges = [
        Edge(source=str(edge.source), target=str(edge.target), weight=edge.weight, lag=edge.lag)
        for edge in design.edges
    ]
    for index, node in enumerate(design.nodes):
        if weight := node.exposure * design.difficulty.confounding:
            edges.append(Edge(source=COMMON_CAUSE_NAME, target=str(index), weight=weight, lag=node.exposure_lag))
    scenario = Scenario(
        description=f"{domain.words.system} where {dynamics.words.summary}",
        domain=domain.name,
        unit=dynamics.unit or domain.unit,
        step=dynamics.step,
        steps=design.step_count,
        substeps=SUBSTEPS,
        coupling="additive",
        seed=design.seed,
        nodes=tuple(nodes),
        edges=tuple(edges),
        mess=SensorCorruption(gaps=design.missing_fraction),
    )
    return _add_ceilings(scenario, design)


def _sample_node(role: Role, rng: np.random.Generator) -> NodeDesign:
    exposure = rng.uniform(0.6, 1.2)
    return NodeDesign(
        role=role,
        response_time=rng.uniform(0.5, 1),
        level_scale=rng.lognormal(0, 0.3),
        profile_scale=rng.lognormal(0, 0.2),
        cycle_period=rng.uniform(7, 11),
        cycle_phase=rng.uniform(0, 2 * math.pi),
        exposure=exposure * (rng.random() < 0.8),
        exposure_lag=rng.uniform(0, MAX_EXPOSURE_LAG),
    )


def _sample_events(
    dynamics: Dynamics, node_count: int, step_count: int, difficulty: ScenarioDifficulty, rng: np.random.Generator
) -> tuple[EventDesign, ...]:
    """Draw the events. With probability `overlap`, a local event coincides with an earlier one, with its sign."""
    origins = [COMMON_CAUSE] * round(step_count / COMMON_CAUSE_INTERVAL)
    origins += rng.integers(node_count, size=round(step_count * node_count / LOCAL_EVENT_INTERVAL)).tolist()
    events: list[EventDesign] = []
    for origin in origins:
        peak_time, sign = rng.uniform(6, step_count - 2), 1.0 if rng.random() < dynamics.rise_fraction else -1.0
        others = [event for event in events if event.node not in (origin, COMMON_CAUSE)]
        if others and rng.random() < difficulty.overlap:
            other = choose_random(rng, others)
            peak_time = min(max(other.peak_time + rng.uniform(-1, 1) * difficulty.width / 2, 6), step_count - 2)
            sign = math.copysign(1, other.height)
        width = difficulty.width * rng.lognormal(0, 0.2)
        events.append(EventDesign(origin, peak_time, width, sign * rng.lognormal(0, 0.3)))
    return tuple(events)


def _sample_lag(rng: np.random.Generator) -> float:
    """Draw a lag class, and move the lag off it by up to a sub-step."""
    return (choose_random(rng, LAG_CLASSES) or 0.5) + int(rng.integers(-1, 2)) / SUBSTEPS


def _compute_log_profile(profile: Profile | None, design: NetworkDesign) -> np.ndarray:
    """Return the profile at each step, in event heights; an empty array if there is no profile."""
    if profile is None:
        return np.zeros(0)
    time = np.arange(design.step_count) + int(design.week_fraction * 7 * profile.period)
    total = np.zeros(design.step_count)
    for peak in profile.peaks:
        distance = (time - peak.center + profile.period / 2) % profile.period - profile.period / 2
        total += peak.height * np.exp(-0.5 * (distance / peak.width) ** 2)
    is_weekend = time // profile.period % 7 >= 5
    return total * np.where(is_weekend, profile.weekend_scale, 1)


def _build_node(design: NetworkDesign, index: int, domain: Domain, log_profile: np.ndarray) -> Node:
    node, dynamics = design.nodes[index], domain.get_dynamics()
    rate = 1 / (STORAGE_RESPONSE_TIME if node.role == "storage" else node.response_time)
    drift = Drift(kappa=rate)
    if node.role == "cycler":
        omega = 2 * math.pi / node.cycle_period
        amplitude = CYCLE_AMPLITUDE * math.hypot(1, omega / rate)  # compensates for the store's damping
        drift = Drift(kind="sinusoidal", kappa=rate, amplitude=amplitude, omega=omega, phase=node.cycle_phase)
    low, high = domain.level
    level = low * (high / low) ** design.level_quantile
    contrast = compute_contrast(design, dynamics)
    log_noise = contrast * SENSOR_NOISE / design.difficulty.snr
    if dynamics.counts:  # the level is such that Poisson noise supplies three quarters of the variance
        level, log_noise = 1 / (0.75 * log_noise**2), log_noise / 2
    sensor = Sensor(
        exponential=True,
        power=contrast,
        gain=level * node.level_scale,
        profile=tuple(np.exp(log_profile * node.profile_scale).tolist()),
        noise=log_noise,
        counts=dynamics.counts,
    )
    return Node(
        name=str(index),
        kind="source",
        drifts=(drift,),
        diffusion=Diffusion(sigma=PROCESS_NOISE / design.difficulty.snr * math.sqrt(2 * rate)),
        coupling=rate,
        events=tuple(build_event(event, dynamics.shape, rate) for event in design.events if event.node == index),
        initial=0,
        sensor=sensor,
    )


def _build_common_cause(design: NetworkDesign, dynamics: Dynamics) -> Node:
    rate = 0.5
    return Node(
        name=COMMON_CAUSE_NAME,
        kind="source",
        drifts=(Drift(kappa=rate),),
        diffusion=Diffusion(sigma=COMMON_CAUSE_DRIFT * math.sqrt(2 * rate)),
        events=tuple(build_event(event, dynamics.shape, rate) for event in design.events if event.node == COMMON_CAUSE),
        initial=0,
        hidden=True,
    )


def _add_ceilings(scenario: Scenario, design: NetworkDesign) -> Scenario:
    """Give each bottleneck a ceiling at a quantile of its noise-free values, so that it always saturates."""
    states = integrate(compile_scenario(scenario).without_noise())
    nodes = list(scenario.nodes)
    for index, node in enumerate(design.nodes):
        if node.role == "bottleneck" and (sensor := nodes[index].sensor):
            values = np.sort(read_sensor(sensor, states[index], None))
            ceiling = {
                "ceiling": float(values[int(BOTTLENECK_QUANTILE * len(values))]),
                "overflow": BOTTLENECK_OVERFLOW,
            }
            nodes[index] = nodes[index].model_copy(update={"sensor": sensor.model_copy(update=ceiling)})
    return scenario.model_copy(update={"nodes": tuple(nodes)})
