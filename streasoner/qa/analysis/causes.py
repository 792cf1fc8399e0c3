"""Answers and checks on where an event came from and where it went."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import networkx as nx

from streasoner.qa.analysis.arrivals import build_arrival_table, format_arrival_order
from streasoner.qa.analysis.context import AnalysisContext
from streasoner.qa.analysis.events import find_event
from streasoner.qa.analysis.matching import MatchStatus, format_match, match_upstream_event
from streasoner.qa.analysis.network_events import answer_network_event
from streasoner.qa.analysis.propagation import Propagation, compute_search_window, trace_downstream, trace_upstream
from streasoner.qa.analysis.routes import NO_GRAPH, check_route
from streasoner.qa.analysis.signals import Event
from streasoner.qa.results import AnalysisResult, Check, Facts, UnanswerableQuestionError, make_check
from streasoner.qa.time_index import Window, pluralize

__all__ = [
    "NO_GRAPH",
    "answer_downstream_effects",
    "answer_network_event",
    "answer_root_cause",
    "check_path",
    "check_root_cause",
    "check_route",
]

MAX_UNLINKED_NODES = 40  # that are compared with an event when there is no graph
MAX_DESCRIBED_ROUTES = 3
MAJOR_ORIGIN_RATIO = 0.25  # of the largest origin's fraction of the event


def answer_root_cause(
    context: AnalysisContext,
    node: int,
    window: Window | None,
    sign: int,
    *,
    as_path: bool = False,
    candidates: Sequence[int] = (),
) -> AnalysisResult:
    """Answer where the largest event at `node` came from.

    Args:
        context: The data.
        node: The node with the event.
        window: The steps in which the event peaks, or None for all.
        sign: 1 for a surge, -1 for a drop, 0 for either.
        as_path: Whether the answer starts with the route instead of the origin.
        candidates: If given, the answer is whether the event came from all of these nodes.

    Raises:
        UnanswerableQuestionError: If `node` has no such event.
    """
    effect = find_event(context, node, window, sign)
    if not context.has_graph:
        return _answer_without_graph(context, effect)
    propagation = trace_upstream(context, effect)
    routes = [propagation.find_route(origin, node) for origin in _select_major_origins(propagation, node)]
    confirmed = dict.fromkeys(match for route in routes for match in reversed(propagation.get_matches(route)))
    others = sorted(propagation.unconfirmed, key=lambda match: match.rank, reverse=True)

    size = f"a {effect.label} of {context.format_estimate(effect.height)}"
    checks = [make_check("event", True, f"{context.format_event(effect)}, {size}.")]
    for route in routes if confirmed else ():
        checks.append(make_check("path", True, f"The graph has the path {context.format_path(route)}."))
    checks += [make_check("order", True, format_match(context, match)) for match in confirmed]
    reasoning = [f"{context.format_event(effect)}."]
    reasoning += [format_match(context, match) for match in (*confirmed, *others[:3])]
    if len(others) > 3:
        reasoning.append(f"Less still is explained by {context.format_node_list({m.node: 0 for m in others[3:]})}.")
    route_nodes = dict.fromkeys(member for route in reversed(routes) for member in reversed(route))
    evidence = [propagation.events[member].span for member in reversed(route_nodes)]
    evidence += [match.cause.span for match in propagation.get_unresolved(routes[0][0])[:3] if match.cause]
    result = AnalysisResult(
        _format_origins(context, propagation, routes, as_path),
        [*checks, _check_origin(context, propagation, node, routes[0][0])],
        reasoning,
        evidence,
        table=build_arrival_table(context, propagation) if confirmed else None,
    )
    return _answer_candidates(context, propagation, node, candidates, result) if candidates else result


def answer_downstream_effects(context: AnalysisContext, node: int, window: Window | None, sign: int) -> AnalysisResult:
    """Answer which nodes the largest event at `node` reached. The arguments are those of `answer_root_cause`.

    Raises:
        UnanswerableQuestionError: If there is no graph, or `node` has no such event.
    """
    if not context.has_graph:
        raise UnanswerableQuestionError(f"Cannot tell. {NO_GRAPH}", "path")
    name, descendants = context.names[node], nx.descendants(context.get_graph(), node)
    if not descendants:
        check = make_check("path", True, f"No edge leaves {name}.")
        return AnalysisResult(f"No other node: no edge leaves {name}.", [check], facts=Facts(nodes=()))
    cause = find_event(context, node, window, sign)
    propagation = trace_downstream(context, cause)
    reached = sorted(propagation.events.keys() - {node}, key=list(propagation.events).index)
    reached.sort(key=lambda member: propagation.events[member].peak)
    details = [format_match(context, match) for member in reached for match in propagation.get_sources(member)]

    limits = []
    if propagation.absent:
        limits.append(f"It was not seen at {context.format_node_list(sorted(propagation.absent))}.")
    if propagation.indistinct:
        nodes = context.format_node_list(sorted(propagation.indistinct))
        limits.append(f"At {nodes} it cannot be told apart from other changes.")
    if unexamined := descendants - {*reached, *propagation.absent, *propagation.indistinct}:
        limits.append(f"It was not followed to {pluralize(len(unexamined), 'node')} further downstream.")
    reasoning = [*details, *(format_match(context, match) for match in propagation.unconfirmed[:6])]
    evidence = [propagation.events[member].span for member in (node, *reached)]
    event = f"{cause.label} that {name} has {context.time_index.format_at(cause.peak)}"
    if not reached:
        answer = " ".join([f"Cannot tell: the {event} matches no event downstream.", *limits])
        return AnalysisResult(answer, [make_check("order", None, answer)], reasoning, evidence)
    order = format_arrival_order(context, [propagation.events[member] for member in reached])
    answer = " ".join([f"{context.format_node_list(reached)}. The {event} {order}.", *limits])
    checks = [make_check("path", True, f"Each lies downstream of {name}.")]
    checks += [make_check("order", True, detail) for detail in details]
    table = build_arrival_table(context, propagation)
    return AnalysisResult(answer, checks, reasoning, evidence, Facts(nodes=tuple(reached)), table=table)


def check_root_cause(
    context: AnalysisContext, node: int, window: Window | None, sign: int, claimed_node: int
) -> list[Check]:
    """Check the claim that the largest event at `node` began at `claimed_node`."""
    effect = find_event(context, node, window, sign)
    checks = [check_route(context, claimed_node, node, _extend_search_window(effect))]
    if not context.has_graph:
        return checks
    propagation = trace_upstream(context, effect)
    if claimed_node != node and claimed_node in propagation.events:
        match = propagation.get_matches(propagation.find_route(claimed_node, node))[0]
        checks.append(make_check("order", True, format_match(context, match)))
    elif claimed_node != node:
        route = context.find_route(claimed_node, node)
        match = match_upstream_event(context, claimed_node, effect, len(route) - 1 if route else 1)
        is_excluded = match.status in (MatchStatus.NO_EVENT, MatchStatus.FOLLOWS)
        checks.append(make_check("order", False if is_excluded else None, format_match(context, match)))
    return [*checks, _check_origin(context, propagation, node, claimed_node)]


def check_path(
    context: AnalysisContext, node: int, window: Window | None, sign: int, claimed_nodes: Sequence[int]
) -> list[Check]:
    """Check the claim that the largest event at `node` came by way of `claimed_nodes`, in that order."""
    effect = find_event(context, node, window, sign)
    claimed = [*(member for member in claimed_nodes if member != node), node]
    if len(claimed) < 2:
        return []
    if not context.has_graph:
        return [make_check("path", None, NO_GRAPH)]
    graph = context.get_graph(_extend_search_window(effect))
    if absent_edges := [edge for edge in pairwise(claimed) if not graph.has_edge(*edge)]:
        return [make_check("path", False, f"The graph has no edge {context.format_path(absent_edges[0])} then.")]
    propagation = trace_upstream(context, effect)
    routes = [propagation.find_route(origin, node) for origin in _select_major_origins(propagation, node)]
    holds: bool | None = True
    if not any(route[-len(claimed) :] == claimed for route in routes):
        # The claim is open if it is confirmed back to an edge that is unresolved, or is a minor route.
        unconfirmed = [edge for edge in pairwise(claimed) if not propagation.graph.has_edge(*edge)]
        holds = None
        if unconfirmed:
            source, target = unconfirmed[-1]
            holds = None if any(match.node == source for match in propagation.get_unresolved(target)) else False
    paths = "; ".join(map(context.format_path, routes))
    return [
        make_check("path", True, f"The graph has the path {context.format_path(claimed)}."),
        make_check("order", holds, f"The {effect.label} can be followed along {paths}."),
    ]


def may_have_contributed(context: AnalysisContext, propagation: Propagation, node: int) -> bool:
    """Return whether a path leads from `node` to an unresolved parent that could explain part of the event."""
    for member in propagation.events:
        is_explained = sum(match.height_ratio for match in propagation.get_sources(member)) >= 0.5
        for match in propagation.get_unresolved(member):
            if (match.cause or not is_explained) and context.find_route(node, match.node):
                return True
    return False


def _extend_search_window(effect: Event) -> Window:
    start, stop = compute_search_window(effect)
    return 2 * start - effect.start, stop


def _select_major_origins(propagation: Propagation, node: int) -> list[int]:
    fractions = propagation.rank_origins(node)
    min_fraction = MAJOR_ORIGIN_RATIO * max(fractions.values())
    return [origin for origin, fraction in fractions.items() if fraction >= min_fraction]


def _format_route(context: AnalysisContext, propagation: Propagation, route: list[int]) -> str:
    first, last = propagation.events[route[0]], propagation.events[route[-1]]
    lag = round(sum(match.lag for match in propagation.get_matches(route)))
    via = f" by way of {context.format_node_list(route[1:-1])}" if len(route) > 2 else ""
    if lag >= 1:
        delay = f"about {context.time_index.format_duration(lag)} later"
    else:
        delay = f"within {context.time_index.format_duration(1)}"
    return f"{context.format_event(first)}, and the {last.label} reaches {context.names[last.node]}{via} {delay}."


def _format_origins(context: AnalysisContext, propagation: Propagation, routes: list[list[int]], as_path: bool) -> str:
    origin, node = routes[0][0], routes[0][-1]
    name, label = context.names[origin], propagation.events[node].label
    sentences = [_format_route(context, propagation, route) for route in routes[:MAX_DESCRIBED_ROUTES] if route[1:]]
    origins = [route[0] for route in routes]
    if minor_origins := [other for other in propagation.rank_origins(node) if other not in origins]:
        sentences.append(f"Smaller parts of it came from {context.format_node_list(minor_origins)}.")
    if unresolved := propagation.get_unresolved(origin):
        parents = context.format_node_list(match.node for match in unresolved)
        doubt = f"The data neither show nor rule out that {name} had it from {parents}."
        return " ".join([f"Cannot tell where the {label} began.", *sentences, doubt])
    if origin == node:
        reason = "No node in the graph feeds it"
        if propagation.unconfirmed:
            reason = f"No node that feeds it has a {label} to match"
        return f"{name} itself, or something unmeasured. {reason}."

    unresolved = [match for member in propagation.events for match in propagation.get_unresolved(member)]
    if possible := {match.node: None for match in unresolved if match.cause and match.node not in propagation.events}:
        sentences.append(f"{context.format_node_list(possible)} may have added to it.")
    for member in routes[0][1:]:
        measured_ratio = sum(match.height_ratio for match in propagation.get_sources(member))
        if measured_ratio < 0.35 and not propagation.get_unresolved(member):
            growth = f"The {label} upstream of {context.names[member]} has only {measured_ratio:.0%} of its size there"
            sentences.append(f"{growth}, so much of it may have an unmeasured source.")
    if as_path:
        return " ".join(["; ".join(map(context.format_path, routes)) + ".", *sentences])
    if len(routes) == 1:
        sentences[0] = f"It{sentences[0].removeprefix(name)}"
    return " ".join([f"{context.format_node_list(origins)}.", *sentences])


def _check_origin(context: AnalysisContext, propagation: Propagation, node: int, claimed_node: int) -> Check:
    origins = _select_major_origins(propagation, node)
    name, label = context.names[claimed_node], propagation.events[node].label
    origin_names = context.format_node_list(origins)
    if claimed_node not in propagation.events:
        if may_have_contributed(context, propagation, claimed_node):
            return make_check("origin", None, f"The {label} traces back to {origin_names}; {name} is not ruled out.")
        return make_check("origin", False, f"The {label} traces back to {origin_names}, not to {name}.")
    if propagation.get_sources(claimed_node):
        if claimed_node == node:
            return make_check("origin", False, f"The {label} traces back to {origin_names}, not to {name}.")
        return make_check("origin", None, f"{name} only passes the {label} on; it began at {origin_names}.")
    if unresolved := propagation.get_unresolved(claimed_node):
        parents = context.format_node_list(match.node for match in unresolved)
        return make_check("origin", None, f"{parents} may have passed the {label} to {name}.")
    if claimed_node != origins[0]:
        return make_check("origin", None, f"Part of the {label} began at {name}, more at {context.names[origins[0]]}.")
    if context.get_graph().in_degree(claimed_node):
        return make_check("origin", True, f"No node that feeds {name} had the {label} before it.")
    return make_check("origin", True, f"No node feeds {name}.")


def _answer_candidates(
    context: AnalysisContext, propagation: Propagation, node: int, candidates: Sequence[int], result: AnalysisResult
) -> AnalysisResult:
    others = [candidate for candidate in candidates if candidate not in propagation.events]
    if not others:
        routes = [propagation.find_route(candidate, node) for candidate in candidates if candidate != node]
        if routes:
            answer = " ".join(["Yes.", *(_format_route(context, propagation, route) for route in routes)])
            return replace(result, answer=answer, checks=result.checks[:-1], facts=Facts(is_true=True))
        return result
    if all(may_have_contributed(context, propagation, candidate) for candidate in others):
        doubt = f"The data neither show nor rule out that it came from {context.format_node_list(others)}."
        checks = [*result.checks[:-1], make_check("origin", None, doubt)]
        answer = (
            result.answer if result.verdict == "cannot_tell" else f"Cannot tell. {doubt} It came from {result.answer}"
        )
        return replace(result, answer=answer, checks=checks)
    if result.verdict == "supported":
        return replace(result, answer=f"No. The source: {result.answer}", facts=Facts(is_true=False))
    return result


def _answer_without_graph(context: AnalysisContext, effect: Event) -> AnalysisResult:
    others = (node for node in range(len(context.names)) if node != effect.node)
    others_by_range = context.sort_by_range(others, compute_search_window(effect))
    nodes = context.limit_nodes(others_by_range, MAX_UNLINKED_NODES, "that move most")
    matches = [match_upstream_event(context, node, effect) for node in nodes]
    earlier = sorted((match for match in matches if match.is_confirmed), key=lambda match: -match.score)[:5]
    observed = f"No node that was examined has a like {effect.label} earlier"
    if earlier:
        observed = f"A like {effect.label} comes earlier at {context.format_node_list(m.node for m in earlier)}"
    return AnalysisResult(
        f"Cannot tell without a graph. {observed}.",
        [make_check("event", True, f"{context.format_event(effect)}."), make_check("path", None, NO_GRAPH)],
        [format_match(context, match) for match in earlier],
        [*(match.cause.span for match in earlier if match.cause), effect.span],
    )
