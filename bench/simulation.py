"""A simulated scenario with its ground truth: which event reached which node when, and whether that is visible.

Visibility is judged from noise-free runs, by an effect's size against the noise. No estimator takes part.
"""

from functools import cached_property
from typing import NamedTuple

import networkx as nx
import numpy as np

from bench.item import EventPeak
from bench.timeseries.peaks import MAX_PEAK_LAG, find_local_maxima
from bench.timeseries.preprocessing import compute_row_median, compute_top_hat, estimate_baseline_drift
from bench.timeseries.trends import find_trend
from bench.traces.features import Window, get_active_parents
from synth.generators.domain import Vocabulary
from synth.generators.procedural import get_event_windows
from synth.scenario import Scenario
from synth.sde.integrator import integrate
from synth.sde.simulation import build_observation
from synth.sde.system import compile_scenario

MIN_VISIBLE_SNR = 10  # an effect this many times the noise floor is visible
MIN_EVENT_SNR = 4  # an effect under this many times the noise floor counts as absent
MIN_DOMINANT_FRACTION = 0.75  # the fraction of a peak that one event must supply to count as its cause
MIN_TREND_FIT = 0.85
NO_ORIGIN = -1
EVENT_DECAY_STEPS = 720  # steps, beyond all the lags, after which an event is taken to have decayed


class Arrival(NamedTuple):
    """An event's peak at a node."""

    node: int
    step: int
    height: float
    event: int  # the index of the event that supplies most of it
    origin: int  # the node of that event, or NO_ORIGIN
    visible: bool
    sign: int  # 1 for a peak, -1 for a dip


class SimulationResult:
    """Simulates a scenario, and computes its ground truth on demand. Nodes are numbered as in the observation.

    Attributes:
        scenario: The scenario.
        words: The domain's vocabulary.
        system: The compiled scenario.
        observed_indices: The index in `scenario.nodes` of each node that is not hidden.
        nodes: Those nodes.
        observation: What the sensors report.
        path: The true states, [nodes, steps].
        windows: The windows [start, stop) that questions ask about.
        sources: The nodes that may have events of their own.
        sign: The sign of all events, or 0.
    """

    def __init__(self, scenario: Scenario, words: Vocabulary) -> None:
        self.scenario, self.words = scenario, words
        self.system = compile_scenario(scenario)
        self.observed_indices = [index for index, node in enumerate(scenario.nodes) if not node.hidden]
        self.nodes = [scenario.nodes[index] for index in self.observed_indices]
        path = integrate(self.system)
        self.observation = build_observation(scenario, self.system, path)
        self.path = path[self.observed_indices]  # the true values, before the sensors
        self.windows = get_event_windows(scenario.steps)
        self.sources = [row for row, node in enumerate(self.nodes) if node.kind == "source"]
        signs = set(np.sign(self.system.events[:, 3]).tolist())
        self.sign = int(signs.pop()) if len(signs) == 1 else 0  # 0: no events, or both surges and drops
        self._trends: dict[int, str | None] = {}

    def simulate_noise_free(self, events: np.ndarray | list[int]) -> np.ndarray:
        """Return the states [nodes, steps] without noise, and with only the events at the indices `events`."""
        return integrate(self.system.without_noise().with_events(events))[self.observed_indices]

    @cached_property
    def background(self) -> np.ndarray:
        """[nodes, steps]: the states without noise or events."""
        return self.simulate_noise_free([])

    @cached_property
    def signal(self) -> np.ndarray:
        """[nodes, steps]: the states without noise."""
        return self.simulate_noise_free(np.arange(len(self.system.events)))

    @cached_property
    def noise(self) -> np.ndarray:
        """[nodes]: a robust standard deviation of the observed values around `signal`."""
        error = np.abs(np.where(self.observation.mask, self.observation.values, self.path) - self.signal)
        return 1.48 * compute_row_median(error)[:, 0]

    @cached_property
    def noise_floor(self) -> np.ndarray:
        """[nodes]: the noise plus a third of the background's change across half an event."""
        return self.noise + estimate_baseline_drift(self.background)[:, 0] / 3 + 1e-9 * np.abs(self.signal).max(1)

    @cached_property
    def graph(self) -> nx.DiGraph:
        """Every edge that is present at some time."""
        return self.observation.build_graph()

    @cached_property
    def lags(self) -> dict[tuple[int, int], float]:
        """The lag of each edge between observed nodes."""
        index = {node.name: row for row, node in enumerate(self.nodes)}
        edges = [edge for edge in self.scenario.edges if edge.source in index and edge.target in index]
        return {(index[edge.source], index[edge.target]): edge.lag for edge in edges}

    @cached_property
    def arrivals(self) -> list[list[Arrival]]:
        """For each node, its peaks above `MIN_EVENT_SNR` in order of time."""
        response = self.signal - self.background
        size = np.abs(response)
        nodes, steps = np.nonzero(find_local_maxima(size) & (size > MIN_EVENT_SNR * self.noise_floor[:, None]))
        arrivals: list[list[Arrival]] = [[] for _ in self.nodes]
        if not len(nodes):
            return arrivals
        groups, starts = self._group_distant_events(), self.system.events[:, 1]
        fractions = np.array([(self.simulate_noise_free(group) - self.background)[nodes, steps] for group in groups])
        fractions /= response[nodes, steps]
        causes = [
            max((event for event in groups[best] if starts[event] <= step), key=starts.item, default=groups[best][0])
            for best, step in zip(fractions.argmax(0), steps, strict=True)
        ]
        prominences = compute_top_hat(size)[nodes, steps] / self.noise_floor[nodes]
        for node, step, event, fraction, prominence in zip(
            nodes.tolist(), steps.tolist(), causes, fractions.max(0), prominences, strict=True
        ):
            origin = int(self.system.events[event, 0])
            is_observed = self.observation.mask[node, step - 1 : step + 2].sum() >= 2
            visible = (
                prominence > MIN_VISIBLE_SNR
                and fraction > MIN_DOMINANT_FRACTION
                and is_observed
                and origin in self.observed_indices
            )
            origin = self.observed_indices.index(origin) if origin in self.observed_indices else NO_ORIGIN
            sign = 1 if response[node, step] > 0 else -1
            arrivals[node].append(Arrival(node, step, size[node, step], event, origin, bool(visible), sign))
        return arrivals

    def list_event_peaks(self) -> tuple[EventPeak, ...]:
        """Return the node, step and sign of every arrival."""
        return tuple(EventPeak(peak.node, peak.step, peak.sign) for peaks in self.arrivals for peak in peaks)

    def _group_distant_events(self) -> list[list[int]]:
        """Return groups of events that can share a run, because each has decayed before the next begins."""
        starts = self.system.events[:, 1]
        min_separation = EVENT_DECAY_STEPS + sum(edge.lag for edge in self.scenario.edges)
        groups: list[list[int]] = []
        for event in np.argsort(starts, kind="stable").tolist():
            open_groups = [group for group in groups if starts[group[-1]] + min_separation < starts[event]]
            if open_groups:
                open_groups[0].append(event)
            else:
                groups.append([event])
        return groups

    def is_quiet(self, node: int, window: Window) -> bool:
        """Whether no event peaks at `node` in or next to `window`."""
        return not self._list_arrivals_near(node, window)

    def arrival(self, node: int, window: Window) -> Arrival | None:
        """Return the one event that clearly peaks at `node` inside `window`, if there is one."""
        nearby = sorted(self._list_arrivals_near(node, window), key=lambda arrival: -arrival.height)
        if not nearby or (len(nearby) > 1 and nearby[1].height > nearby[0].height / 2):
            return None
        return nearby[0] if nearby[0].visible and window[0] < nearby[0].step < window[1] - 1 else None

    def _list_arrivals_near(self, node: int, window: Window) -> list[Arrival]:
        return [arrival for arrival in self.arrivals[node] if window[0] - 1 <= arrival.step <= window[1]]

    def find_event_path(self, node: int, window: Window) -> list[int] | None:
        """Return the path from the event's origin to `node`, if every hop is visible and has one candidate parent."""
        current, path = self.arrival(node, window), [node]
        while current is not None:
            candidates = [
                parent
                for parent in get_active_parents(self.observation, current.node, window)
                if any(
                    0 <= current.step - peak.step <= MAX_PEAK_LAG for peak in self._list_arrivals_near(parent, window)
                )
            ]
            if current.node == current.origin:
                return None if candidates else path
            upstream = self.arrival(candidates[0], window) if len(candidates) == 1 else None
            if upstream is None or upstream.event != current.event or upstream.step >= current.step:
                return None
            path.insert(0, upstream.node)
            current = upstream
        return None

    def reached(self, window: Window) -> list[Arrival]:
        """Return every arrival in `window` of an event that began at another node, visible or not."""
        return [
            arrival
            for arrivals in self.arrivals
            for arrival in arrivals
            if window[0] <= arrival.step < window[1] and arrival.origin not in (arrival.node, NO_ORIGIN)
        ]

    def get_trend(self, node: int) -> str | None:
        """Return the trend of the node's background, if one clearly fits."""
        if node not in self._trends:
            name, fit = find_trend(self.background[node])
            is_clear = fit > MIN_TREND_FIT and np.ptp(self.background[node]) > 6 * self.noise[node] + 1e-12
            self._trends[node] = name if is_clear else None
        return self._trends[node]
