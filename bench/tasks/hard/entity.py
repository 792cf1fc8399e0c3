"""T2: what kind of site a node is."""

from collections.abc import Iterator

import numpy as np

from bench.dynamic_simulation import DynamicSimulation
from bench.item import Query
from bench.simulation import SimulationResult
from bench.tasks.hard.base import HardTemplate, require_dynamic
from bench.tasks.template import GroundTruth, OptionValue, build_spans, shuffle_to_list
from synth.generators.domain import ROLES
from synth.generators.procedural import choose_random


class NodeRole(HardTemplate):
    """Option value: (index in ROLES,). The options name sites in the domain's words, and do not describe series."""

    task, name = "T2", "role"
    question_templates = (
        "Which (name, description) pair should {a} correspond to?",
        "What kind of site is {a}?",
        "Which site behaves like {a}?",
        "Identify {a} from how it responds to its inputs.",
        "What is installed at {a}?",
        "Which entity does the series of {a} come from?",
    )
    held_out_question_templates = ("Choose the label that suits {a}.", "{a} stands for which of these?")

    def sample_queries(self, simulation: DynamicSimulation, rng: np.random.Generator) -> Iterator[Query]:
        claims = tuple((index,) for index in range(len(ROLES)))
        for role in shuffle_to_list(ROLES, rng):  # most nodes are relays, so the role is drawn first
            if nodes := [index for index, node in enumerate(simulation.design.nodes) if node.role == role]:
                yield Query((choose_random(rng, nodes),), claims=claims)

    def score_option(self, simulation: DynamicSimulation, query: Query, value: OptionValue) -> float:
        return simulation.design.nodes[query.nodes[0]].role == ROLES[value[0]]

    def build_ground_truth(self, simulation: DynamicSimulation, query: Query, value: OptionValue) -> GroundTruth:
        nodes = [query.nodes[0], *simulation.graph.predecessors(query.nodes[0])]
        return GroundTruth(value, build_spans(nodes, (0, simulation.observation.steps)))

    def format_option(self, simulation: SimulationResult, query: Query, value: OptionValue) -> str:
        words = require_dynamic(simulation).dynamics.words.roles[ROLES[value[0]]]
        return f"{words.name}, {words.description}"
