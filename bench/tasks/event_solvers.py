"""Reference reasoning for the `hard` question types.

It quotes the simulator's arrivals, but only those that the observation confirms, and applies fixed rules to them. The
rules never see the answer, so some questions get a wrong solution, and with it no trace.
"""

from collections.abc import Callable
from functools import lru_cache, partial

from bench.dynamic_simulation import DynamicSimulation
from bench.item import Query
from bench.simulation import Arrival
from bench.tasks.correlation import eliminate_lag
from bench.tasks.regression_solvers import score_lost_event, score_scenario
from bench.tasks.structure import NEITHER
from bench.tasks.template import OptionValue, Solution, get_query_window
from bench.timeseries.network_model import NetworkModel, get_network_model
from bench.timeseries.signatures import score_roles
from bench.traces.events import EdgeTiming, Event, EventTable
from bench.traces.steps import (
    CandidateStep,
    CommonCauseStep,
    EdgeDependenceStep,
    EliminationStep,
    NearestLagStep,
    ParentsStep,
    PeakStep,
    Reason,
    RegimeStep,
    RejectionStep,
    RoleStep,
    SlowResponseStep,
    TraceStep,
    WindowStep,
)
from synth.generators.domain import REGIMES, ROLES

MIN_CONFIRMED_SNR = 1.0  # of the band-passed series at a true arrival, for a trace to quote that arrival
# What a node's response adds to an edge's lag between the peaks at its two ends.
FAST_RESPONSE, SLOW_RESPONSE = EdgeTiming(0.8, 3), EdgeTiming(2.7, 3.5)
SLOW_HYDROGRAPH_RESPONSE = EdgeTiming(5, 4)  # a store keeps filling during a long recession
SCENARIO_WINDOW_MARGINS = (3, 1)  # steps at the start and the end of a window


@lru_cache(maxsize=4)
def build_event_table(simulation: DynamicSimulation) -> EventTable:
    """Return the arrivals of `simulation` that its observation confirms, and the timing of each edge."""
    model = get_network_model(simulation.observation)
    events = [
        [
            Event(node, arrival.step, arrival.sign, arrival.height, _is_local(simulation, arrival))
            for arrival in arrivals
            if arrival.sign * model.band_passed[node, arrival.step] > MIN_CONFIRMED_SNR * model.filtered_noise[node]
        ]
        for node, arrivals in enumerate(simulation.arrivals)
    ]
    timings = {}
    for (source, target), lag in simulation.lags.items():
        response = _get_response_timing(simulation, target)
        timings[source, target] = response._replace(peak_lag=lag + response.peak_lag)
    return EventTable(events, model.parents, timings, simulation.observation.steps)


def _is_local(simulation: DynamicSimulation, arrival: Arrival) -> bool:
    return bool(arrival.sign * simulation.contributions[-1, arrival.node, arrival.step] < arrival.height / 2)


def _get_response_timing(simulation: DynamicSimulation, node: int) -> EdgeTiming:
    if simulation.design.nodes[node].role != "storage":
        return FAST_RESPONSE
    return SLOW_HYDROGRAPH_RESPONSE if simulation.dynamics.shape == "hydrograph" else SLOW_RESPONSE


def _solve_scenario(simulation: DynamicSimulation, query: Query) -> Solution:
    table, window = build_event_table(simulation), get_query_window(query)
    regime_scores = get_network_model(simulation.observation).regime_scores
    regime = max((REGIMES[index] for index, _ in query.claims), key=regime_scores.__getitem__)
    steps: list[TraceStep] = [RegimeStep(regime), WindowStep(window)]
    first_step, last_step = window[0] + SCENARIO_WINDOW_MARGINS[0], window[1] - SCENARIO_WINDOW_MARGINS[1]
    nodes = dict.fromkeys(node for _, node in query.claims)
    events = [event for node in nodes for event in table.events[node] if first_step <= event.step <= last_step]
    quiet_nodes = [node for node in nodes if all(event.node != node for event in events)]
    steps += [PeakStep(node, (first_step, last_step + 1), None, 1) for node in quiet_nodes]
    for event in sorted(events, key=lambda event: -event.height):
        cause, hop_steps = table.find_cause(event)
        steps += [table.describe_event(event), *hop_steps]
        if cause is not None:
            continue
        unreachable = (node for node in simulation.graph if node not in simulation.distances[event.node])
        if event.is_local or not (coincident_nodes := table.find_coincident_nodes(event, unreachable)):
            return Solution((REGIMES.index(regime), event.node), steps)
        steps[-1] = CommonCauseStep(event.node, event.step, event.sign, coincident_nodes)  # in place of the OriginStep
    return Solution(None)


def _trace_query_event(
    simulation: DynamicSimulation, node: int, step: int, should_stop: Callable[[list[int]], bool]
) -> tuple[list[int], list[TraceStep]] | None:
    """Follow the event that a question names upstream. None if the observation does not confirm that event."""
    table = build_event_table(simulation)
    if (event := table.get_event(node, step)) is None:
        return None
    route, steps = table.trace_upstream(event, should_stop)
    return route, [CandidateStep(node, (step, step + 1)), *steps]


def _solve_origin(simulation: DynamicSimulation, query: Query) -> Solution:
    if result := _trace_query_event(simulation, query.nodes[0], query.window[0], lambda route: False):
        route, steps = result
        return Solution((route[0],), steps)
    return Solution(None)


def _solve_carrier(simulation: DynamicSimulation, query: Query) -> Solution:
    if result := _trace_query_event(simulation, query.nodes[0], query.window[0], lambda route: len(route) == 2):
        route, steps = result
        return Solution((route[0],), steps)
    return Solution(None)


def _solve_role(simulation: DynamicSimulation, query: Query) -> Solution:
    node, model = query.nodes[0], get_network_model(simulation.observation)
    role_index = int(score_roles(model, node).argmax())
    parents = ParentsStep(node, (0, simulation.observation.steps), model.parents[node])
    return Solution((role_index,), [parents, RoleStep(node, ROLES[role_index])])


def _solve_delay(simulation: DynamicSimulation, query: Query) -> Solution:
    source, target = query.nodes
    table = build_event_table(simulation)
    peak_lag, steps = table.find_steady_lag(source, target, table.timings[source, target].peak_lag)
    if peak_lag is None:
        return Solution(None)
    response = _get_response_timing(simulation, target)
    if response != FAST_RESPONSE:
        if get_network_model(simulation.observation).fits[target].response_index == 0:
            return Solution(None)  # the observation does not confirm the slow response
        steps.append(SlowResponseStep(target))
    (edge_lag,) = min(query.claims, key=lambda value: abs(peak_lag - response.peak_lag - (value[0] or 0.5)))
    return Solution((edge_lag,), [*steps, NearestLagStep(peak_lag, edge_lag)])


def _solve_edge_cut(simulation: DynamicSimulation, query: Query, asks_for_lost: bool) -> Solution:
    edge, downstream = query.nodes, simulation.distances[query.nodes[1]]
    steps: list[TraceStep] = []
    for option_index, (node, step) in enumerate(query.claims):
        if (result := _trace_query_event(simulation, node, step, lambda route: route[0] not in downstream)) is None:
            break
        route, search_steps = result
        is_lost = tuple(route[:2]) == edge
        steps += [*search_steps, EdgeDependenceStep(edge[0], edge[1], is_lost)]
        if is_lost == asks_for_lost:
            return Solution((node, step), steps)
        steps.append(RejectionStep(option_index))
    return Solution(None)


def _solve_driver(simulation: DynamicSimulation, query: Query) -> Solution:
    steps: list[TraceStep] = []
    for source, target in (query.nodes, query.nodes[::-1]):
        lag, pair_steps = build_event_table(simulation).find_steady_lag(source, target)
        steps += pair_steps
        if lag is not None:
            return Solution((source, target), steps)
    return Solution(NEITHER, steps)


_SOLVERS: dict[str, Callable[[DynamicSimulation, Query], Solution]] = {
    "scenario": _solve_scenario,
    "origin": _solve_origin,
    "role": _solve_role,
    "carrier": _solve_carrier,
    "delay": _solve_delay,
    "lost_event": partial(_solve_edge_cut, asks_for_lost=True),
    "kept_event": partial(_solve_edge_cut, asks_for_lost=False),
    "driver": _solve_driver,
}


def solve_from_events(question_type: str, simulation: DynamicSimulation, query: Query) -> Solution:
    """Return the reference solution of `query`, without its `ConclusionStep`."""
    return _SOLVERS[question_type](simulation, query)


def eliminate_option(
    question_type: str, model: NetworkModel, query: Query, answer: OptionValue, option_index: int
) -> EliminationStep | None:
    """Return why the option at `option_index` is wrong, or None if the solution's steps already say so."""
    value = query.claims[option_index]
    match question_type:
        case "scenario" if value[0] != answer[0] and value[1] == answer[1]:
            return EliminationStep(option_index, Reason.WRONG_REGIME, value=value[0])
        case "scenario" if value[0] == answer[0]:
            if score_scenario(model, query, value) < score_scenario(model, query, answer):
                return EliminationStep(option_index, Reason.SMALLER_OWN_EVENT, (value[1], answer[1]))
        case "lost_event" | "kept_event" if option_index > query.claims.index(answer):  # earlier ones were traced
            is_lost = score_lost_event(model, query, value) > 0.5
            if is_lost == (question_type == "kept_event"):
                return EliminationStep(
                    option_index, Reason.EDGE_ACTIVE if is_lost else Reason.EDGE_INACTIVE, query.nodes
                )
        case "origin":
            (node,), target = value, query.nodes[0]
            reason = Reason.OFF_ROUTE if model.is_ancestor(node, target) else Reason.NO_PATH
            return EliminationStep(option_index, reason, (node, target))
        case "carrier" if value[0] not in model.parents[query.nodes[0]]:
            return EliminationStep(option_index, Reason.NO_EDGE, (value[0], query.nodes[0]))
        case "role":
            return EliminationStep(option_index, Reason.WRONG_BEHAVIOUR, query.nodes, value=value[0])
        case "delay":
            return eliminate_lag(option_index, query.nodes, value[0], answer[0])
    return None
