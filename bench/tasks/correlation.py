"""T3: influence between nodes in a window, with its direction, path and lag."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from bench.item import Query
from bench.simulation import SimulationResult
from bench.tasks.template import (
    GroundTruth,
    OptionValue,
    QuestionTemplate,
    Solution,
    build_spans,
    find_carrying_parents,
    get_query_window,
    sample_propagated_arrivals,
    shuffle_to_list,
)
from bench.timeseries.peaks import MAX_PEAK_LAG, RESPONSE_STEPS
from bench.traces.compact import format_step_count, format_window
from bench.traces.features import ObservationFeatures, compare_peaks, get_active_parents
from bench.traces.steps import (
    ConclusionStep,
    EliminationStep,
    LagStep,
    NearestLagStep,
    Reason,
    TraceStep,
    Window,
    WindowStep,
)
from synth.generators.procedural import SOURCE_LAGS, choose_random

LAG_SPACING = 3  # steps between lag options; more than a node's response time, which adds to the observed lag


def get_lag_options(simulation: SimulationResult, source: int, target: int) -> list[int]:
    """Return four lags that include the edge's. Empty unless `source` is a source node, whose lags are uniform."""
    lag = round(simulation.lags[source, target])
    if source not in simulation.sources or not 1 <= lag <= SOURCE_LAGS:
        return []
    return list(range((lag - 1) % LAG_SPACING + 1, SOURCE_LAGS + 1, LAG_SPACING))


def find_nearest_lag(peak_lag: float, edge_lags: Sequence[int]) -> int:
    """Return the element of `edge_lags` that is closest to `peak_lag` less the response time."""
    return min(edge_lags, key=lambda lag: abs(peak_lag - RESPONSE_STEPS - lag))


def eliminate_lag(option_index: int, edge: tuple[int, ...], lag: int, correct_lag: int) -> EliminationStep:
    """Return the step that rejects the option with `lag` as too short or too long."""
    reason = Reason.LAG_TOO_SHORT if lag < correct_lag else Reason.LAG_TOO_LONG
    return EliminationStep(option_index, reason, edge, value=lag)


def is_path_taken(simulation: SimulationResult, path: Sequence[int], window: Window) -> bool:
    """Return whether an event visibly propagates along `path` in `window`."""
    route = simulation.find_event_path(path[-1], window)
    return route is not None and route[-len(path) :] == list(path)


class Influence(QuestionTemplate):
    """Option value: (start, stop, the nodes of a path in order...)."""

    task, name = "T3", "influence"
    question_templates = (
        "Which statement best describes the relationship between {a} and {b}?",
        "How are {a} and {b} related?",
        "Which influence between {a} and {b} shows in the data?",
        "When, and which way, does an event pass between {a} and {b}?",
        "What holds for {a} and {b}?",
        "Which effect links {a} and {b}?",
    )
    held_out_question_templates = (
        "Describe the link that joins {a} with {b}.",
        "Between {a} and {b}, who acts on whom, and when?",
    )

    def propose_queries(self, simulation: SimulationResult, rng: np.random.Generator) -> Iterator[Sequence[Query]]:
        for arrival, window in sample_propagated_arrivals(simulation, rng):
            if not (parents := find_carrying_parents(simulation, arrival)):
                continue
            path = [choose_random(rng, parents), arrival.node]
            if arrival.origin not in path and simulation.graph.has_edge(arrival.origin, path[0]) and rng.random() < 0.6:
                path.insert(0, arrival.origin)
            quiet_windows = [
                other for other in simulation.windows if other != window and simulation.is_quiet(path[0], other)
            ]
            if quiet_windows:
                values = tuple(
                    (*option_window, *option_path)
                    for option_window in (window, choose_random(rng, quiet_windows))
                    for option_path in (path, path[::-1])
                )
                yield [Query(tuple(shuffle_to_list((path[0], path[-1]), rng)), claims=values)]

    def compute_ground_truth(self, simulation: SimulationResult, query: Query) -> GroundTruth | None:
        true_values = [value for value in query.claims if is_path_taken(simulation, value[2:], (value[0], value[1]))]
        if len(true_values) != 1:
            return None
        other = next((value[0], value[1]) for value in query.claims if value[:2] != true_values[0][:2])
        if not any(simulation.is_quiet(node, other) for node in query.nodes):
            return None
        return GroundTruth(true_values[0], build_spans(true_values[0][2:], true_values[0]))

    def format_option(self, simulation: SimulationResult, query: Query, value: OptionValue) -> str:
        return self._format_value(value)

    def solve_from_observation(self, features: ObservationFeatures, query: Query) -> Solution:
        steps: list[TraceStep] = []
        for window in sorted({(value[0], value[1]) for value in query.claims}):
            first, second = (features.describe_peak(node, window) for node in query.nodes)
            steps += [WindowStep(window), first, second, *compare_peaks(first, second)]
        for value in query.claims:
            cause, effect = (features.find_peak(node, (value[0], value[1])) for node in (value[2], value[-1]))
            if cause is not None and effect is not None and cause < effect:
                return Solution(value, [*steps, ConclusionStep(self._format_value(value))])
        return Solution(None, steps)

    def eliminate_option(
        self, features: ObservationFeatures, query: Query, answer: OptionValue, option_index: int
    ) -> EliminationStep | None:
        start, stop, cause, *_, effect = query.claims[option_index]
        cause_step, effect_step = (features.find_peak(node, (start, stop)) for node in (cause, effect))
        if cause_step is None or effect_step is None:
            return EliminationStep(
                option_index, Reason.NO_EVENT, (cause if cause_step is None else effect,), (start, stop)
            )
        if effect_step <= cause_step:
            return EliminationStep(option_index, Reason.WRONG_ORDER, (cause, effect), (start, stop))
        return None

    def _format_value(self, value: OptionValue) -> str:
        via = "directly" if len(value) == 4 else f"through Node {value[3]}"
        return f"Node {value[2]} drives Node {value[-1]} {via} in {format_window(value)}"


class Path(QuestionTemplate):
    """Option value: (two hops upstream, one hop upstream)."""

    task, name = "T3", "path"
    question_templates = (
        "By which path does the event reach {a} in {window}?",
        "Which route carries the event to {a} in {window}?",
        "Through which nodes is {a} influenced in {window}?",
        "In {window}, how does the disturbance get to {a}?",
        "Which multi-hop influence acts on {a} in {window}?",
        "Follow the event at {a} in {window} two hops back. Which way did it come?",
    )
    held_out_question_templates = (
        "What course did the wave take to {a} in {window}?",
        "Give the chain that hit {a} in {window}.",
    )

    def propose_queries(self, simulation: SimulationResult, rng: np.random.Generator) -> Iterator[Sequence[Query]]:
        graph = simulation.graph
        for arrival, window in sample_propagated_arrivals(simulation, rng) if len(graph) >= 5 else ():
            end = arrival.node
            hops = [
                (far, near)
                for near in find_carrying_parents(simulation, arrival)
                for parent_arrival in simulation.arrivals[near]
                if parent_arrival.event == arrival.event
                for far in find_carrying_parents(simulation, parent_arrival)
                if far != end
            ]
            if not hops:
                continue
            far, near = choose_random(rng, hops)
            candidates = shuffle_to_list(set(graph) - {far, near, end}, rng)
            near_distractor = max(candidates, key=lambda node: graph.has_edge(node, end))
            candidates.remove(near_distractor)
            far_distractor = max(
                candidates, key=lambda node: graph.has_edge(node, near) + graph.has_edge(node, near_distractor)
            )
            values = tuple((first, second) for first in (far, far_distractor) for second in (near, near_distractor))
            # With a single such path in the graph, the series would not be needed.
            if sum(graph.has_edge(*value) and graph.has_edge(value[1], end) for value in values) > 1:
                yield [Query((end,), window, values)]

    def compute_ground_truth(self, simulation: SimulationResult, query: Query) -> GroundTruth | None:
        route = simulation.find_event_path(query.nodes[0], get_query_window(query))
        return GroundTruth(tuple(route[-3:-1]), build_spans(route[-3:], query.window)) if route else None

    def format_option(self, simulation: SimulationResult, query: Query, value: OptionValue) -> str:
        return f"From Node {value[0]} through Node {value[1]}"

    def solve_from_observation(self, features: ObservationFeatures, query: Query) -> Solution:
        route, steps = features.trace_upstream(query.nodes[0], get_query_window(query), lambda route: len(route) == 3)
        if len(route) < 3:
            return Solution(None, steps)
        return Solution(tuple(route[:2]), [*steps, ConclusionStep(f"from Node {route[0]} through Node {route[1]}")])

    def eliminate_option(
        self, features: ObservationFeatures, query: Query, answer: OptionValue, option_index: int
    ) -> EliminationStep | None:
        path, window = (*query.claims[option_index], query.nodes[0]), get_query_window(query)
        for source, target in pairwise(path):
            if source not in get_active_parents(features.observation, target, window):
                return EliminationStep(option_index, Reason.NO_EDGE, (source, target), window)
        for node in path:
            if features.find_peak(node, window) is None:
                return EliminationStep(option_index, Reason.NO_EVENT, (node,), window)
        for source, target in pairwise(path):
            if (features.find_peak(target, window) or 0) <= (features.find_peak(source, window) or 0):
                return EliminationStep(option_index, Reason.WRONG_ORDER, (source, target), window)
        return None


class Lag(QuestionTemplate):
    """Option value: (the edge's lag,)."""

    task, name = "T3", "lag"
    question_templates = (
        "How long does the event take from {a} to {b} in {window}?",
        "What is the lag from {a} to {b} in {window}?",
        "In {window}, {a} drives {b}. With what delay?",
        "What is the travel time from {a} to {b} in {window}?",
        "{a} influences {b} in {window}. After how many steps?",
        "Estimate the propagation delay from {a} to {b} in {window}.",
    )
    held_out_question_templates = (
        "How much later than at {a} does the wave show at {b} in {window}?",
        "Give the time a signal needs between {a} and {b} in {window}.",
    )

    def propose_queries(self, simulation: SimulationResult, rng: np.random.Generator) -> Iterator[Sequence[Query]]:
        for arrival, window in sample_propagated_arrivals(simulation, rng):
            # Only on an event's first hop does every lag fit in the window, which keeps the answers balanced.
            if simulation.graph.has_edge(arrival.origin, arrival.node) and (
                lags := get_lag_options(simulation, arrival.origin, arrival.node)
            ):
                yield [Query((arrival.origin, arrival.node), window, tuple((lag,) for lag in lags))]

    def compute_ground_truth(self, simulation: SimulationResult, query: Query) -> GroundTruth | None:
        if not is_path_taken(simulation, query.nodes, get_query_window(query)):
            return None
        return GroundTruth(
            (round(simulation.lags[query.nodes[0], query.nodes[1]]),), build_spans(query.nodes, query.window)
        )

    def format_option(self, simulation: SimulationResult, query: Query, value: OptionValue) -> str:
        return format_step_count(value[0])

    def solve_from_observation(self, features: ObservationFeatures, query: Query) -> Solution:
        cause, effect = (features.describe_peak(node, get_query_window(query)) for node in query.nodes)
        if cause.step is None or effect.step is None or not 0 < effect.step - cause.step <= MAX_PEAK_LAG:
            return Solution(None, [cause, effect])
        peak_lag = effect.step - cause.step
        edge_lag = find_nearest_lag(peak_lag, [value[0] for value in query.claims])
        lag_steps = [LagStep(cause.node, effect.node, peak_lag), NearestLagStep(peak_lag, edge_lag)]
        return Solution((edge_lag,), [cause, effect, *lag_steps, ConclusionStep(format_step_count(edge_lag))])

    def eliminate_option(
        self, features: ObservationFeatures, query: Query, answer: OptionValue, option_index: int
    ) -> EliminationStep | None:
        return eliminate_lag(option_index, query.nodes, query.claims[option_index][0], answer[0])
