"""Answers and checks on which recorded events would be lost without an edge or a node."""

from collections.abc import Sequence

import networkx as nx

from streasoner.qa.analysis.causes import may_have_contributed
from streasoner.qa.analysis.context import AnalysisContext, join_words
from streasoner.qa.analysis.events import find_event
from streasoner.qa.analysis.propagation import Propagation, trace_upstream
from streasoner.qa.analysis.routes import NO_GRAPH, check_route
from streasoner.qa.analysis.signals import Event
from streasoner.qa.results import AnalysisResult, Check, UnanswerableQuestionError, make_check
from streasoner.qa.time_index import Window

MAX_TARGETS = 40
MAX_EVENTS_PER_TARGET = 8
MAX_DESCRIBED_EVENTS = 12
MIN_LOST_FRACTION = 0.3  # of an event; a smaller loss does not make it "much smaller"

Edge = tuple[int, int]  # (a, a) stands for the node a


def answer_what_if(
    context: AnalysisContext, edge: Edge, targets: Sequence[int], window: Window | None, sign: int
) -> AnalysisResult:
    """Answer which recorded events came through `edge`. The changed network is not simulated.

    Args:
        context: The data.
        edge: The edge that is removed. If both ends are one node, that node is removed.
        targets: The nodes whose events are traced. If empty, every node downstream.
        window: The steps in which the events peak, or None for all.
        sign: 1 for surges, -1 for drops, 0 for either.

    Raises:
        UnanswerableQuestionError: If there is no graph, or it lacks `edge`.
    """
    if not context.has_graph:
        raise UnanswerableQuestionError(f"Cannot tell. {NO_GRAPH}", "path")
    source, target = edge
    if source != target and not context.get_graph().has_edge(*edge):
        raise UnanswerableQuestionError(f"The graph has no edge {context.format_path(edge)}.", "path", False)
    removed = context.names[source] if source == target else f"the edge {context.format_path(edge)}"
    downstream = nx.single_source_shortest_path_length(context.get_graph(), target)
    nodes = [node for node in downstream if node != source and (node in targets or not targets)]
    if not nodes:
        where = context.format_node_list(targets) if targets else "any other node"
        answer = f"Nothing would change at {where}: no path leads there from {removed}."
        return AnalysisResult(answer, [make_check("path", True, answer)])

    nodes = context.limit_nodes(nodes, MAX_TARGETS, "nearest")
    window, names = context.time_index.clip(window), context.format_node_list(nodes)
    traces = {
        event: trace_upstream(context, event)
        for node in nodes
        for event in context.get_signal(node).find_notable_events(window, sign)[:MAX_EVENTS_PER_TARGET]
    }
    dependence = {event: _depends_on(context, trace, event, edge) for event, trace in traces.items()}
    lost = [event for event in traces if dependence[event]]
    described = (lost or list(traces))[:MAX_DESCRIBED_EVENTS]
    routes = {event: _find_main_route(traces[event], event, source if lost else None) for event in described}
    reasoning = [_format_trace(context, event, route) for event, route in routes.items()]
    evidence = list({traces[event].events[node].span: None for event, route in routes.items() for node in route})

    holds: bool | None = True
    if lost:
        descriptions = [
            f"the {event.label} at {context.names[event.node]} {context.time_index.format_at(event.peak)}"
            for event in lost
        ]
        answer = f"Without {removed}, {join_words(descriptions)} would be lost or much smaller."
        detail = f"Each of these events can be followed back through {removed}."
    elif traces and None not in dependence.values():
        answer = f"No recorded event at {names} would be lost: none came through {removed}."
        answer += " The level there may still change."
        detail = f"Every event there traces back along paths that avoid {removed}."
    else:
        answer = f"Cannot tell: {names} could be affected, but no event there is shown to depend on {removed}."
        holds, detail = None, f"No event there is shown to have come mainly through {removed}."
    checks = [
        make_check("path", True, f"{names} can be reached through {removed}."),
        make_check("order", holds, detail),
    ]
    return AnalysisResult(answer, checks, reasoning, evidence)


def check_what_if(context: AnalysisContext, edge: Edge, claimed_node: int, window: Window | None) -> list[Check]:
    """Check the claim that the largest event at `claimed_node` in `window` would be lost without `edge`."""
    path_check = check_route(context, edge[1], claimed_node, None)
    if path_check.outcome != "passed":
        return [path_check]
    event = find_event(context, claimed_node, window, 0)
    trace = trace_upstream(context, event)
    holds = _depends_on(context, trace, event, edge)
    route = _find_main_route(trace, event, edge[0] if holds else None)
    if holds and event not in context.get_signal(claimed_node).find_notable_events(context.full_window, min_fraction=0):
        holds = None  # ordinary fluctuations propagate too
    return [path_check, make_check("order", holds, _format_trace(context, event, route))]


def _depends_on(context: AnalysisContext, trace: Propagation, event: Event, edge: Edge) -> bool | None:
    """Whether much of `event` came through `edge`; None if a small part did, or the data do not say."""
    source, target = edge
    fractions: dict[int, float] = {}  # of each node's event, that came through `edge`
    for node in nx.topological_sort(trace.graph):
        matches = trace.get_sources(node)
        total_score = sum(match.score for match in matches)
        fractions[node] = 0.0
        for match in matches:
            is_removed = match.node == source and target in (source, node)
            fractions[node] += (1.0 if is_removed else fractions[match.node]) * match.score / total_score
    if fractions[event.node] >= MIN_LOST_FRACTION:
        return True
    return None if fractions[event.node] or may_have_contributed(context, trace, source) else False


def _find_main_route(trace: Propagation, event: Event, via: int | None) -> list[int]:
    """The route of `event` from its largest origin, through the node `via` if one is given."""
    via = event.node if via is None else via
    origin = next(iter(trace.rank_origins(via)))
    return trace.find_route(origin, via) + trace.find_route(via, event.node)[1:]


def _format_trace(context: AnalysisContext, event: Event, route: list[int]) -> str:
    if len(route) == 1:
        return f"{context.format_event(event)}; it matches no event upstream."
    return f"{context.format_event(event)}; it came by {context.format_path(route)}."
