"""T6: with the graph hidden, which of two nodes drives the other."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from bench.dynamic_simulation import DynamicSimulation
from bench.item import Query
from bench.simulation import SimulationResult
from bench.tasks.hard.base import HardTemplate
from bench.tasks.structure import NEITHER, Direction
from bench.tasks.template import GroundTruth, OptionValue, build_spans, shuffle_to_list
from synth.generators.procedural import choose_random


class Driver(HardTemplate):
    """Option value: (driver, driven), or NEITHER for two nodes with no path either way. Every edge may be asked."""

    task, name, hides_graph = "T6", "driver", True
    question_templates = Direction.question_templates
    held_out_question_templates = Direction.held_out_question_templates

    def sample_queries(self, simulation: DynamicSimulation, rng: np.random.Generator) -> Iterator[Query]:
        distances = simulation.distances
        edges = shuffle_to_list(simulation.graph.edges, rng)
        unconnected = [(a, b) for a, b in combinations(distances, 2) if b not in distances[a] and a not in distances[b]]
        for edge, pair in zip(edges, shuffle_to_list(unconnected, rng), strict=False):
            nodes = tuple(shuffle_to_list(choose_random(rng, (edge, edge, pair)), rng))
            yield Query(nodes, claims=(nodes, nodes[::-1], NEITHER))

    def score_option(self, simulation: DynamicSimulation, query: Query, value: OptionValue) -> float:
        return 0.5 if value == NEITHER else simulation.graph.has_edge(*value)

    def build_ground_truth(self, simulation: DynamicSimulation, query: Query, value: OptionValue) -> GroundTruth:
        return GroundTruth(value, build_spans(query.nodes, (0, simulation.observation.steps)))

    def format_option(self, simulation: SimulationResult, query: Query, value: OptionValue) -> str:
        return Direction().format_option(simulation, query, value)
