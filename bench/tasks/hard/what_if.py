"""T5: which events depend on an edge. The answer comes from a second run without the edge."""

from collections.abc import Iterator
from typing import ClassVar

import networkx as nx
import numpy as np

from bench.dynamic_simulation import MIN_DOMINANT_FRACTION, DynamicSimulation
from bench.item import Query
from bench.simulation import SimulationResult
from bench.tasks.hard.base import OPTION_COUNT, HardTemplate, get_evidence_window
from bench.tasks.template import GroundTruth, OptionValue, build_spans, shuffle_to_list
from synth.generators.procedural import choose_random


class _EdgeCut(HardTemplate):
    """Option value: (node, step) of a peak. The query's nodes are the edge.

    All options are at one node downstream of the edge, so the graph alone gives no hint.
    """

    task = "T5"
    asks_for_lost: ClassVar[bool]

    def sample_queries(self, simulation: DynamicSimulation, rng: np.random.Generator) -> Iterator[Query]:
        candidates = [
            ((source, target), node)
            for source, target in simulation.graph.edges
            for node, distance in simulation.distances[target].items()
            if simulation.allows_hops(distance + 1)
        ]
        for edge, node in shuffle_to_list(candidates, rng):
            steps = [peak.step for peak in simulation.list_question_arrivals(node)]
            if len(steps) < OPTION_COUNT:
                continue
            fractions = {step: simulation.compute_lost_fraction(edge, node, step) for step in steps}
            lost = [step for step in steps if abs(1 - fractions[step]) < 1 - MIN_DOMINANT_FRACTION]
            kept = [step for step in steps if abs(fractions[step]) < 1 - MIN_DOMINANT_FRACTION]
            correct, wrong = (lost, kept) if self.asks_for_lost else (kept, lost)
            if correct and len(wrong) >= OPTION_COUNT - 1:
                options = [choose_random(rng, correct), *shuffle_to_list(wrong, rng)[: OPTION_COUNT - 1]]
                yield Query(edge, claims=tuple((node, step) for step in sorted(options)))

    def score_option(self, simulation: DynamicSimulation, query: Query, value: OptionValue) -> float:
        fraction = simulation.compute_lost_fraction((query.nodes[0], query.nodes[1]), *value)
        return fraction if self.asks_for_lost else -fraction

    def build_ground_truth(self, simulation: DynamicSimulation, query: Query, value: OptionValue) -> GroundTruth:
        node, step = value
        path = [query.nodes[0], *nx.shortest_path(simulation.graph, query.nodes[1], node)]
        return GroundTruth(value, build_spans(path, get_evidence_window(simulation, step, len(path) - 1)))

    def count_hops(self, simulation: DynamicSimulation, query: Query, value: OptionValue) -> int:
        return 1 + simulation.distances[query.nodes[1]][value[0]]

    def format_option(self, simulation: SimulationResult, query: Query, value: OptionValue) -> str:
        return f"Node {value[0]} at step {value[1]}"


class LostEvent(_EdgeCut):
    """One of four events depends on the edge."""

    name, asks_for_lost = "lost_event", True
    question_templates = (
        "If the edge from {a} to {b} were cut, which event would be lost?",
        "Suppose {a} no longer fed {b}. Which event would vanish?",
        "Which event depends on the edge from {a} to {b}?",
        "Cut the link from {a} to {b}. Which event disappears?",
        "Which event needed the connection from {a} to {b}?",
        "Had the connection from {a} to {b} been closed, which event would be gone?",
    )
    held_out_question_templates = (
        "Imagine nothing could pass from {a} to {b}. What disturbance is then prevented?",
        "Blocking the way from {a} to {b} would remove which of these?",
    )


class KeptEvent(_EdgeCut):
    """The negated question: three of four events depend on the edge."""

    name, asks_for_lost = "kept_event", False
    question_templates = (
        "If the edge from {a} to {b} were cut, which event would not be lost?",
        "Suppose {a} no longer fed {b}. Which event would not vanish?",
        "Which event does not depend on the edge from {a} to {b}?",
        "Cut the link from {a} to {b}. Which event does not disappear?",
        "Which event did not need the connection from {a} to {b}?",
        "Had the connection from {a} to {b} been closed, which event would not be gone?",
    )
    held_out_question_templates = (
        "Imagine nothing could pass from {a} to {b}. What disturbance is then not prevented?",
        "Blocking the way from {a} to {b} would fail to remove which of these?",
    )
