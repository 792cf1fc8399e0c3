"""T6: with the graph hidden, which of two nodes drives the other, and with what lag."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import networkx as nx
import numpy as np

from bench.item import Query
from bench.simulation import SimulationResult
from bench.tasks.correlation import eliminate_lag, find_nearest_lag, get_lag_options
from bench.tasks.template import GroundTruth, OptionValue, QuestionTemplate, Solution, build_spans, shuffle_to_list
from bench.timeseries.peaks import MAX_PEAK_LAG, estimate_peak_lag
from bench.traces.compact import format_step_count
from bench.traces.features import ObservationFeatures
from bench.traces.steps import (
    ConclusionStep,
    EliminationStep,
    LagStep,
    NearestLagStep,
    PeakStep,
    SteadyLagStep,
    TraceStep,
)
from synth.generators.procedural import choose_random

NEITHER: OptionValue = ()
MAX_TESTED_PEAKS = 3  # a driver's earliest peaks, most of which must recur at the same lag


def _compute_true_peak_lag(simulation: SimulationResult, leader: int, follower: int) -> float | None:
    leaders, followers = ([arrival.step for arrival in simulation.arrivals[node]] for node in (leader, follower))
    return estimate_peak_lag(leaders, followers, simulation.observation.steps)


def _is_visible_edge(simulation: SimulationResult, driver: int, driven: int) -> bool:
    """Return whether the edge is one-way, most of the driver's events visibly cross it, and `driven` never leads."""
    if not simulation.graph.has_edge(driver, driven) or simulation.graph.has_edge(driven, driver):
        return False
    sent = simulation.arrivals[driver]
    received = {arrival.event for arrival in simulation.arrivals[driven] if arrival.visible}
    crossed_count = sum(arrival.visible and arrival.event in received for arrival in sent)
    return crossed_count > 0.7 * len(sent) and _compute_true_peak_lag(simulation, driven, driver) is None


def _find_leader(features: ObservationFeatures, query: Query) -> tuple[OptionValue, int, list[TraceStep]]:
    """Return (driver, driven) or NEITHER, the lag between their peaks, and the trace steps."""
    window, sign = features.full_window, features.sign
    if quiet_nodes := [node for node in query.nodes if not features.peaks[node]]:
        return NEITHER, 0, [PeakStep(quiet_nodes[0], window, None, sign)]
    steps: list[TraceStep] = []
    for leader, follower in (query.nodes, query.nodes[::-1]):
        leader_steps, lags = sorted(features.peaks[leader])[:MAX_TESTED_PEAKS], []
        for peak in leader_steps:
            # The closest candidate is named even if it does not match: a small model learns to compare two stated
            # steps sooner than to detect that there is no response.
            response = min(features.peaks[follower], key=lambda step: abs(step - peak - (1 + MAX_PEAK_LAG) / 2))
            lag = response - peak if 0 < response - peak <= MAX_PEAK_LAG else None
            steps += [
                PeakStep(leader, window, peak, sign),
                PeakStep(follower, window, response, sign, "response"),
                LagStep(leader, follower, lag),
            ]
            if lag is not None:
                lags.append(lag)
        close_lags = max(([other for other in lags if abs(other - lag) <= 1] for lag in lags), key=len, default=[])
        if 2 * len(close_lags) > len(leader_steps):
            return (leader, follower), close_lags[0], [*steps, SteadyLagStep(leader, follower, close_lags[0])]
        steps.append(SteadyLagStep(leader, follower, None))
    return NEITHER, 0, steps


def format_direction(value: OptionValue) -> str:
    """Return the option text for (driver, driven), (driver, driven, lag) or NEITHER."""
    if value == NEITHER:
        return "Neither drives the other"
    return f"Node {value[0]} drives Node {value[1]}" + (f" after {format_step_count(value[2])}" if value[2:] else "")


class Direction(QuestionTemplate):
    """Option value: (driver, driven), or NEITHER."""

    task, name, hides_graph = "T6", "direction", True
    question_templates = (
        "Does {a} drive {b}, or the reverse, or neither?",
        "From the series alone, how are {a} and {b} connected?",
        "Which of {a} and {b} drives the other, if either?",
        "Is there an edge between {a} and {b}, and which way?",
        "The graph is unknown. What links {a} and {b}?",
        "Infer the direction of influence between {a} and {b}.",
    )
    held_out_question_templates = (
        "Take {a} and {b}. Is one upstream of the other?",
        "Who leads whom, {a} or {b}, if anyone?",
    )

    def propose_queries(self, simulation: SimulationResult, rng: np.random.Generator) -> Iterator[Sequence[Query]]:
        descendants = {node: nx.descendants(simulation.graph, node) for node in simulation.graph}
        unconnected_pairs = [
            (a, b)
            for a, b in combinations(sorted(descendants), 2)
            if a not in descendants[b] and b not in descendants[a]
        ]
        edges = list(simulation.graph.edges)
        for pair in shuffle_to_list(unconnected_pairs, rng) if edges else ():
            pairs = (choose_random(rng, edges), choose_random(rng, edges)[::-1], tuple(shuffle_to_list(pair, rng)))
            yield [Query(nodes, claims=(nodes, nodes[::-1], NEITHER)) for nodes in pairs]

    def compute_ground_truth(self, simulation: SimulationResult, query: Query) -> GroundTruth | None:
        a, b = query.nodes
        evidence = build_spans(query.nodes, (0, simulation.observation.steps))
        for pair in ((a, b), (b, a)):
            if _is_visible_edge(simulation, *pair):
                return GroundTruth(pair, evidence)
        # Independence is visible only if one node has an event without a response, and no lead arises by chance.
        has_event = any(arrival.visible for node in (a, b) for arrival in simulation.arrivals[node])
        linked = any(
            nx.has_path(simulation.graph, *pair) or _compute_true_peak_lag(simulation, *pair)
            for pair in ((a, b), (b, a))
        )
        return GroundTruth(NEITHER, evidence) if has_event and not linked else None

    def format_option(self, simulation: SimulationResult, query: Query, value: OptionValue) -> str:
        return format_direction(value)

    def solve_from_observation(self, features: ObservationFeatures, query: Query) -> Solution:
        value, _, steps = _find_leader(features, query)
        return Solution(value, [*steps, ConclusionStep(format_direction(value))])


class DirectionAndLag(QuestionTemplate):
    """Option value: (driver, driven, lag)."""

    task, name, hides_graph = "T6", "direction_lag", True
    question_templates = (
        "Which of {a} and {b} drives the other, and with what lag?",
        "{a} and {b} share an edge. Which way does it point, and how long is its delay?",
        "From the series alone, give the direction and lag between {a} and {b}.",
        "How does an event pass between {a} and {b}, and how fast?",
        "The graph is unknown. What is the edge between {a} and {b}, and its lag?",
        "Infer the direction and the delay of influence between {a} and {b}.",
    )
    held_out_question_templates = (
        "Of {a} and {b}, who is upstream, and by how long?",
        "Who leads whom, {a} or {b}, and how far?",
    )

    def propose_queries(self, simulation: SimulationResult, rng: np.random.Generator) -> Iterator[Sequence[Query]]:
        for edge in shuffle_to_list(simulation.graph.edges, rng):
            if lag_options := get_lag_options(simulation, *edge):
                lag = round(simulation.lags[edge])
                lags = (lag, choose_random(rng, [other for other in lag_options if other != lag]))
                values = tuple((*pair, steps) for pair in (edge, edge[::-1]) for steps in lags)
                yield [Query(tuple(shuffle_to_list(edge, rng)), claims=values)]

    def compute_ground_truth(self, simulation: SimulationResult, query: Query) -> GroundTruth | None:
        a, b = query.nodes
        for pair in ((a, b), (b, a)):
            if _is_visible_edge(simulation, *pair):
                return GroundTruth(
                    (*pair, round(simulation.lags[pair])), build_spans(pair, (0, simulation.observation.steps))
                )
        return None

    def format_option(self, simulation: SimulationResult, query: Query, value: OptionValue) -> str:
        return format_direction(value)

    def solve_from_observation(self, features: ObservationFeatures, query: Query) -> Solution:
        pair, peak_lag, steps = _find_leader(features, query)
        if pair == NEITHER:
            return Solution(None, steps)
        edge_lag = find_nearest_lag(peak_lag, sorted({value[2] for value in query.claims}))
        value = (*pair, edge_lag)
        return Solution(value, [*steps, NearestLagStep(peak_lag, edge_lag), ConclusionStep(format_direction(value))])

    def eliminate_option(
        self, features: ObservationFeatures, query: Query, answer: OptionValue, option_index: int
    ) -> EliminationStep | None:
        value = query.claims[option_index]
        return eliminate_lag(option_index, value[:2], value[2], answer[2]) if value[:2] == answer[:2] else None
