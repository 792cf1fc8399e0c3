"""Ground truth for scenarios with a domain's own dynamics, from counterfactual runs.

The state is linear, so a noise-free run with the events of one node gives that node's exact contribution to every
series, however much the events overlap.
"""

from functools import cached_property

import networkx as nx
import numpy as np
lazy from scipy.signal import find_peaks

from bench.config import DifficultySettings, Suite
from bench.item import EventPeak
from bench.simulation import NO_ORIGIN, Arrival, SimulationResult
from synth.generators.domain import Domain
from synth.generators.dynamic import (
    EventDesign,
    NetworkDesign,
    ScenarioDifficulty,
    build_event,
    build_scenario,
    sample_design,
)
from synth.generators.procedural import choose_random
from synth.sde.integrator import integrate
from synth.sde.system import SHAPES, System

# In typical event heights, not in units of noise: these define an event, and do not depend on how hard it is to see.
MIN_PEAK_HEIGHT, MIN_PEAK_PROMINENCE = 0.25, 0.2
MIN_DOMINANT_FRACTION = 0.7  # of a peak, for one cause to count as the cause
MAX_RIVAL_FRACTION = 0.4  # of that peak, for any other cause
MIN_LABEL_SNR = 2
FIRST_QUESTION_STEP = 24  # earlier peaks cannot have come far, so their step alone would hint at the answer


class DynamicSimulation(SimulationResult):
    """A simulated `NetworkDesign`. `path`, `signal` and `background` are states, in typical event heights.

    Args:
        design: The network and its events.
        domain: The domain whose dynamics apply.
        settings: The suite's difficulty settings, of which `hops` and `visibility` select the events to ask about.
        distractor: A domain of another regime, for the wrong options of a question about the system.
    """

    def __init__(
        self, design: NetworkDesign, domain: Domain, settings: DifficultySettings, distractor: Domain | None = None
    ) -> None:
        super().__init__(build_scenario(design, domain), domain.words)
        self.design, self.domain, self.settings, self.distractor = design, domain, settings, distractor
        self.dynamics = domain.get_dynamics()
        self._responses_without_edge: dict[tuple[int, int], np.ndarray] = {}

    @cached_property
    def event_system(self) -> System:
        """The system with events as its only input: no noise and no oscillation."""
        drifts = self.system.drifts.copy()
        drifts[:, 6] = 0  # the amplitude
        return self.system.without_noise()._replace(drifts=drifts)

    @cached_property
    def contributions(self) -> np.ndarray:
        """[origins, nodes, steps]: the response to each node's own events. The last origin is the common cause."""
        event_nodes = self.system.events[:, 0]
        runs = [self.event_system.with_events(event_nodes == origin) for origin in range(len(self.scenario.nodes))]
        return np.array([integrate(run)[:-1] for run in runs])

    @cached_property
    def response(self) -> np.ndarray:
        """[nodes, steps]: the response to all events."""
        return self.contributions.sum(0)

    @cached_property
    def distances(self) -> dict[int, dict[int, int]]:
        """`distances[a][b]` is the number of edges on the shortest path from a to b, if there is one."""
        return dict(nx.all_pairs_shortest_path_length(self.graph))

    @cached_property
    def arrivals(self) -> list[list[Arrival]]:
        """For each node, its peaks and dips in order of time. `origin` is set only if one node clearly dominates.

        Peaks are attributed to origins, not to single events, so `event` equals `origin`.
        """
        node_count, step_count = self.response.shape
        # One call finds the peaks of all rows and both signs; the tall separators bound each row's prominences.
        rows = np.full((2 * node_count, step_count + 1), 1e9)
        rows[:node_count, :-1], rows[node_count:, :-1] = self.response, -self.response
        indices, _ = find_peaks(rows.ravel(), height=(MIN_PEAK_HEIGHT, 1e8), prominence=MIN_PEAK_PROMINENCE)
        nodes, steps = np.divmod(indices, step_count + 1)
        nodes %= node_count
        values = self.response[nodes, steps]
        fractions = self.contributions[:, nodes, steps] / values
        ranked, origins = np.sort(fractions, axis=0), fractions.argmax(0)
        is_dominant = (ranked[-1] > MIN_DOMINANT_FRACTION) & (ranked[-2] < MAX_RIVAL_FRACTION)
        origins[~is_dominant | (origins == node_count)] = NO_ORIGIN
        min_height = self.settings.visibility / self.design.difficulty.snr
        arrivals: list[list[Arrival]] = [[] for _ in range(node_count)]
        for step, node, value, origin in sorted(
            zip(*(array.tolist() for array in (steps, nodes, values, origins)), strict=True)
        ):
            sign = 1 if value > 0 else -1
            arrivals[node].append(Arrival(node, step, abs(value), origin, origin, abs(value) >= min_height, sign))
        return arrivals

    def list_event_peaks(self) -> tuple[EventPeak, ...]:
        """Return the arrivals that stand out from the noise once it is averaged over an event's width."""
        difficulty = self.design.difficulty
        min_height = MIN_LABEL_SNR / (difficulty.snr * difficulty.width**0.5)
        arrivals = (arrival for arrivals in self.arrivals for arrival in arrivals if arrival.height >= min_height)
        return tuple(EventPeak(arrival.node, arrival.step, arrival.sign) for arrival in arrivals)

    def list_question_arrivals(self, node: int) -> list[Arrival]:
        """Return the peaks at `node` that a question may name."""
        last_step = self.observation.steps - 3
        return [peak for peak in self.arrivals[node] if peak.visible and FIRST_QUESTION_STEP <= peak.step <= last_step]

    def allows_hops(self, hop_count: int) -> bool:
        """Whether the difficulty settings admit a question that spans `hop_count` edges."""
        return self.settings.hops[0] <= hop_count <= self.settings.hops[1]

    def compute_lost_fraction(self, edge: tuple[int, int], node: int, step: int) -> float:
        """Return the fraction of the response at `node` and `step` that a run without `edge` loses."""
        if edge not in self._responses_without_edge:
            is_cut = (self.system.edges[0] == edge[0]) & (self.system.edges[1] == edge[1])
            weights = np.where(is_cut, 0.0, self.system.weights)
            self._responses_without_edge[edge] = integrate(self.event_system._replace(weights=weights))
        return 1 - self._responses_without_edge[edge][node, step] / (self.response[node, step] or 1e-12)

    def compute_event_response(self, event: EventDesign) -> np.ndarray:
        """Return [nodes, steps], the response to `event` alone. The event need not be in the design."""
        rate = self.scenario.nodes[event.node].drifts[0].kappa
        push = build_event(event, self.dynamics.shape, rate)
        row = (event.node % len(self.scenario.nodes), push.start, push.duration, push.size, SHAPES.index(push.shape))
        return integrate(self.event_system._replace(events=np.array([row], np.float64)))[:-1]

    def measure_event(self, event: EventDesign) -> tuple[float, int]:
        """Return the signed height and the step of the extremum that a local `event` causes at its own node."""
        response = self.compute_event_response(event)[event.node]
        step = int(np.abs(response).argmax())
        return float(response[step]), step

    def get_trend(self, node: int) -> None:
        """These scenarios have no trends to ask about."""


def sample_simulation(
    suite: Suite, settings: DifficultySettings, domains: dict[str, Domain], rng: np.random.Generator
) -> DynamicSimulation:
    """Draw a domain, a size, a difficulty and a design from `suite`, and simulate them.

    Args:
        suite: The suite.
        settings: Its difficulty settings.
        domains: The loaded domains, by the names in `suite.domains`.
        rng: The scenario's random generator.
    """
    candidates = [domains[name] for name in suite.domains]
    domain = choose_random(rng, candidates)
    dynamics = domain.get_dynamics()
    distractors = [other for other in candidates if other.get_dynamics().regime != dynamics.regime]
    difficulty = ScenarioDifficulty(
        snr=settings.snr[0] * (settings.snr[1] / settings.snr[0]) ** rng.random(),
        overlap=rng.uniform(*settings.overlap),
        width=rng.uniform(*settings.width),
        confounding=rng.uniform(*settings.confounding),
    )
    design = sample_design(dynamics, *sample_size(suite, rng), difficulty, rng)
    return DynamicSimulation(design, domain, settings, choose_random(rng, distractors) if distractors else None)


def sample_size(suite: Suite, rng: np.random.Generator) -> tuple[int, int, bool]:
    """Draw a scenario's node count, its step count and whether its sensors are corrupted."""
    node_count = choose_random(rng, suite.nodes)
    step_count = int(rng.integers(suite.steps[0], suite.steps[1] + 1))
    return node_count, step_count, rng.random() < suite.messy
