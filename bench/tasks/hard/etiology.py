"""T1: which system produced the series, and where an event began."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations

import networkx as nx
import numpy as np

from bench.dynamic_simulation import DynamicSimulation
from bench.item import Query
from bench.simulation import NO_ORIGIN, SimulationResult
from bench.tasks.hard.base import OPTION_COUNT, HardTemplate, get_evidence_window, require_dynamic
from bench.tasks.template import GroundTruth, OptionValue, build_spans, get_query_window, shuffle_to_list
from bench.traces.steps import Window
from synth.generators.domain import REGIMES
from synth.generators.dynamic import COMMON_CAUSE, EventDesign
from synth.generators.procedural import choose_random

WINDOW_STEPS = 20
ROUNDS = 3  # over the nodes, for scenarios that are asked many questions


class SystemScenario(HardTemplate):
    """Option value: (index in REGIMES, the node at which a local event starts in the window)."""

    task, name = "T1", "scenario"
    question_templates = (
        "Which scenario explains {window}?",
        "Which etiological scenario can be inferred from {window}?",
        "What is this system, and what happens in {window}?",
        "Which account of {window} is right?",
        "Pick the story that matches {window}.",
        "Which description fits the network in {window}?",
    )
    held_out_question_templates = ("Of these summaries, which covers {window}?", "What lies behind {window}?")

    def sample_queries(self, simulation: DynamicSimulation, rng: np.random.Generator) -> Iterator[Query]:
        if simulation.distractor is None:
            return
        regimes = sorted(REGIMES.index(d.get_dynamics().regime) for d in (simulation.domain, simulation.distractor))
        events = defaultdict(list)
        for event in simulation.design.events:
            if event.node != COMMON_CAUSE:
                events[event.node].append(event)
        # One node is downstream of the other, so it also shows events that did not start there.
        for a, b in shuffle_to_list(combinations(sorted(events), 2), rng):
            if b in simulation.distances[a] or a in simulation.distances[b]:
                windows = [_list_windows(simulation, events[x], events[y]) for x, y in ((a, b), (b, a))]
                if all(windows):
                    claims = tuple((regime, node) for regime in regimes for node in (a, b))
                    yield Query(window=choose_random(rng, choose_random(rng, windows)), claims=claims)

    def score_option(self, simulation: DynamicSimulation, query: Query, value: OptionValue) -> float:
        regime, node = value
        middle = sum(query.window) / 2
        offsets = [abs(event.peak_time - middle) for event in simulation.design.events if event.node == node]
        nearness = 1 / (1 + min(offsets, default=np.inf))
        return (REGIMES[regime] == simulation.dynamics.regime) + nearness

    def build_ground_truth(self, simulation: DynamicSimulation, query: Query, value: OptionValue) -> GroundTruth:
        nodes = [value[1], *simulation.graph.predecessors(value[1])]
        return GroundTruth(value, build_spans(nodes, get_query_window(query)))

    def format_option(self, simulation: SimulationResult, query: Query, value: OptionValue) -> str:
        dynamic = require_dynamic(simulation)
        domain = dynamic.domain
        if dynamic.distractor and REGIMES[value[0]] != dynamic.dynamics.regime:
            domain = dynamic.distractor
        summary = domain.get_dynamics().words.summary
        return f"{domain.words.system.capitalize()} where {summary}, with an event that starts at Node {value[1]}"


class Origin(HardTemplate):
    """Option value: (the node at which the event began,). The query's window is the one step of the peak."""

    task, name = "T1", "origin"
    question_templates = (
        "Where did the event at {a} at {step} begin?",
        "Which node is the root cause of the change at {a} at {step}?",
        "{a} has an event at {step}. Which node started it?",
        "Trace the disturbance at {a} at {step} to its origin.",
        "Which source caused the event at {a} at {step}?",
        "Where did the event that {a} shows at {step} come from originally?",
    )
    held_out_question_templates = (
        "Something hit {a} at {step}. At which node did it start?",
        "Name the origin of what {a} went through at {step}.",
    )

    def sample_queries(self, simulation: DynamicSimulation, rng: np.random.Generator) -> Iterator[Query]:
        if simulation.observation.nodes <= OPTION_COUNT:
            return
        for node in shuffle_to_list(simulation.graph, rng) * ROUNDS:
            steps_by_origin = defaultdict(list)
            for peak in simulation.list_question_arrivals(node):
                if peak.origin != NO_ORIGIN and simulation.allows_hops(simulation.distances[peak.origin][node]):
                    steps_by_origin[peak.origin].append(peak.step)
            if len(steps_by_origin) < 2:  # the graph alone could answer
                continue
            others = shuffle_to_list(sorted(set(simulation.graph) - {node}), rng)
            others.sort(key=lambda other: (other not in steps_by_origin, node not in simulation.distances[other]))
            options = sorted(others[:OPTION_COUNT])
            origin = choose_random(rng, [option for option in options if option in steps_by_origin])
            step = choose_random(rng, steps_by_origin[origin])
            yield Query((node,), (step, step + 1), tuple((option,) for option in options))

    def score_option(self, simulation: DynamicSimulation, query: Query, value: OptionValue) -> float:
        node, step = query.nodes[0], query.window[0]
        return simulation.contributions[value[0], node, step] * np.sign(simulation.response[node, step])

    def build_ground_truth(self, simulation: DynamicSimulation, query: Query, value: OptionValue) -> GroundTruth:
        path = nx.shortest_path(simulation.graph, value[0], query.nodes[0])
        return GroundTruth(value, build_spans(path, get_evidence_window(simulation, query.window[0], len(path) - 1)))

    def count_hops(self, simulation: DynamicSimulation, query: Query, value: OptionValue) -> int:
        return simulation.distances[value[0]][query.nodes[0]]

    def format_option(self, simulation: SimulationResult, query: Query, value: OptionValue) -> str:
        return f"Node {value[0]}"


def _list_windows(simulation: DynamicSimulation, events: list[EventDesign], rivals: list[EventDesign]) -> list[Window]:
    """Return the windows that have the peak of one of `events` in their middle half, and none of `rivals` nearby."""
    min_height = simulation.settings.visibility / simulation.design.difficulty.snr
    windows = []
    for event in events:
        middle = round(event.peak_time / 10) * 10
        start, stop = middle - WINDOW_STEPS // 2, middle + WINDOW_STEPS // 2
        is_clear = all(abs(rival.peak_time - middle) > WINDOW_STEPS / 2 + rival.width for rival in rivals)
        if is_clear and start >= 0 and stop <= simulation.observation.steps and abs(event.height) >= min_height:
            windows.append((start, stop))
    return windows
