"""T3: which edge carried an event, and how long an edge delays it."""

from collections.abc import Iterator

import numpy as np

from bench.dynamic_simulation import MAX_RIVAL_FRACTION, MIN_DOMINANT_FRACTION, DynamicSimulation
from bench.item import Query
from bench.simulation import Arrival, SimulationResult
from bench.tasks.hard.base import HardTemplate, get_evidence_window
from bench.tasks.template import GroundTruth, OptionValue, build_spans, shuffle_to_list
from synth.generators.dynamic import LAG_CLASSES, classify_lag
from synth.generators.procedural import choose_random

ROUNDS = 3  # over the nodes, for scenarios that are asked many questions
TYPICAL_PEAK_LAG = 4


class Carrier(HardTemplate):
    """Option value: (the parent that passed the event on,). The query's window is the one step of the peak.

    Two options are parents, so the graph alone gives 50%. The other two are not parents but show similar peaks just
    before, so the series alone do not decide either.
    """

    task, name = "T3", "carrier"
    question_templates = (
        "Which node passed the event at {step} directly to {a}?",
        "{a} has an event at {step}. From which node did it arrive directly?",
        "Which node directly drives {a} at {step}?",
        "What is the last node that the event crossed before {a} showed it at {step}?",
        "Whose direct influence explains the change at {a} at {step}?",
        "Follow the event at {a} at {step} one hop back. Where does that lead?",
    )
    held_out_question_templates = (
        "Who handed {a} the disturbance that it shows at {step}?",
        "Name the immediate cause of what {a} went through at {step}.",
    )

    def sample_queries(self, simulation: DynamicSimulation, rng: np.random.Generator) -> Iterator[Query]:
        graph = simulation.graph
        junctions = [node for node in graph if 2 <= graph.in_degree(node) <= len(graph) - 3]
        for node in shuffle_to_list(junctions, rng) * ROUNDS:
            peaks_by_parent = _group_peaks_by_parent(simulation, node)
            if len(peaks_by_parent) < 2:
                continue
            parents = shuffle_to_list(peaks_by_parent, rng)[:2]
            peaks = [choose_random(rng, peaks_by_parent[parent]) for parent in parents]
            others = shuffle_to_list(sorted(set(graph) - {node, *graph.predecessors(node)}), rng)
            options = list(parents)
            for peak in peaks:
                options.append(min(others, key=lambda other: _measure_mismatch(simulation, peak, other)))
                others.remove(options[-1])
            step = choose_random(rng, peaks).step
            yield Query((node,), (step, step + 1), tuple((option,) for option in sorted(options)))

    def score_option(self, simulation: DynamicSimulation, query: Query, value: OptionValue) -> float:
        node = query.nodes[0]
        if not simulation.graph.has_edge(value[0], node):
            return -np.inf
        return simulation.compute_lost_fraction((value[0], node), node, query.window[0])

    def build_ground_truth(self, simulation: DynamicSimulation, query: Query, value: OptionValue) -> GroundTruth:
        window = get_evidence_window(simulation, query.window[0], 1)
        return GroundTruth(value, build_spans((value[0], query.nodes[0]), window))

    def format_option(self, simulation: SimulationResult, query: Query, value: OptionValue) -> str:
        return f"Node {value[0]}"


class Delay(HardTemplate):
    """Option value: (the member of LAG_CLASSES,) of the edge from the query's first node to its second."""

    task, name = "T3", "delay"
    question_templates = (
        "How long after a change at {a} does {b} start to respond?",
        "What is the dead time of the edge from {a} to {b}?",
        "{a} feeds {b}. After what delay does the response begin?",
        "What is the transport delay from {a} to {b}?",
        "How long does a change at {a} take to first reach {b}?",
        "Estimate the delay from {a} to the start of the response at {b}.",
    )
    held_out_question_templates = (
        "When {a} moves, how soon does {b} begin to follow?",
        "Give the time that a signal from {a} needs before {b} first reacts.",
    )

    def sample_queries(self, simulation: DynamicSimulation, rng: np.random.Generator) -> Iterator[Query]:
        for edge in shuffle_to_list(simulation.graph.edges, rng):
            yield Query(edge, claims=tuple((lag,) for lag in LAG_CLASSES))

    def score_option(self, simulation: DynamicSimulation, query: Query, value: OptionValue) -> float:
        return classify_lag(simulation.lags[query.nodes[0], query.nodes[1]]) == value[0]

    def build_ground_truth(self, simulation: DynamicSimulation, query: Query, value: OptionValue) -> GroundTruth:
        return GroundTruth(value, build_spans(query.nodes, (0, simulation.observation.steps)))

    def format_option(self, simulation: SimulationResult, query: Query, value: OptionValue) -> str:
        return f"About {value[0]} steps" if value[0] else "Under 1 step"


def _group_peaks_by_parent(simulation: DynamicSimulation, node: int) -> dict[int, list[Arrival]]:
    """Return the peaks at `node` that clearly came through one parent, by that parent."""
    parents = list(simulation.graph.predecessors(node))
    peaks_by_parent: dict[int, list[Arrival]] = {}
    for peak in simulation.list_question_arrivals(node):
        ranked = sorted(
            (simulation.compute_lost_fraction((parent, node), node, peak.step), parent) for parent in parents
        )
        (rival_fraction, _), (fraction, parent) = ranked[-2:]
        if fraction > MIN_DOMINANT_FRACTION and rival_fraction < MAX_RIVAL_FRACTION:
            peaks_by_parent.setdefault(parent, []).append(peak)
    return peaks_by_parent


def _measure_mismatch(simulation: DynamicSimulation, peak: Arrival, node: int) -> float:
    """Return how many steps the nearest peak of the same sign at `node` is from where a carrier's would be."""
    expected_step = peak.step - TYPICAL_PEAK_LAG
    offsets = (abs(other.step - expected_step) for other in simulation.arrivals[node] if other.sign == peak.sign)
    return min(offsets, default=np.inf)
