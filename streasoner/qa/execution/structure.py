"""Answers that the graph gives by itself."""

import networkx as nx

from bench.item import Span
from streasoner.qa.analysis.context import AnalysisContext, join_words
from streasoner.qa.execution.influence import answer_influence
from streasoner.qa.query import Query
from streasoner.qa.results import AnalysisResult, Facts, UnanswerableQuestionError, make_check
from streasoner.qa.time_index import Window, pluralize

MAX_LISTED_NODES = 100
MAX_EVIDENCE_NODES = 8


def answer_neighbours(
    context: AnalysisContext, query: Query, nodes: list[int], window: Window | None
) -> AnalysisResult:
    """List the nodes that share an edge with `nodes[0]`."""
    graph, node = _require_graph(context, window), nodes[0]
    neighbours = sorted(set(nx.all_neighbors(graph, node)))
    parents, children = sorted(graph.predecessors(node)), sorted(graph.successors(node))
    answer = f"{context.names[node]} has {pluralize(len(neighbours), 'neighbour')}: {_format_all(context, neighbours)}."
    if parents != children:
        answer += f" It is fed by {context.format_node_list(parents)} and feeds {context.format_node_list(children)}."
    return _make_result(context, window, answer, [node, *neighbours], Facts(tuple(neighbours), (len(neighbours),)))


def answer_relatives(context: AnalysisContext, query: Query, nodes: list[int], window: Window | None) -> AnalysisResult:
    """List the nodes upstream or downstream of `nodes[0]`, as `query.analysis` says."""
    graph, node, side = _require_graph(context, window), nodes[0], query.analysis
    distances = nx.single_source_shortest_path_length(graph.reverse(copy=False) if side == "upstream" else graph, node)
    direct = sorted(other for other, distance in distances.items() if distance == 1)
    further = [other for other, distance in distances.items() if distance > 1 and not query.is_direct]
    answer = f"Directly {side} of {context.names[node]}: {_format_all(context, direct)}."
    if further:
        answer += f" Further {side} ({len(further):,}): {_format_all(context, further)}."
    if len(direct) + len(further) > 1:
        answer += f" That is {len(direct) + len(further):,} nodes in all."
    return _make_result(context, window, answer, [node, *direct], Facts(tuple(direct), (len(direct) + len(further),)))


def answer_layout(context: AnalysisContext, query: Query, nodes: list[int], window: Window | None) -> AnalysisResult:
    """Describe the graph: its hubs, sources, sinks and isolated nodes."""
    graph = _require_graph(context, window)
    degrees = {node: len(set(nx.all_neighbors(graph, node))) for node in graph}
    max_degree = max(degrees.values())
    hubs = [node for node in graph if degrees[node] == max_degree]
    groups = {
        "With nothing upstream": [node for node in graph if degrees[node] and not graph.in_degree(node)],
        "With nothing downstream": [node for node in graph if degrees[node] and not graph.out_degree(node)],
        "Without edges": [node for node in graph if not degrees[node]],
    }
    sentences = [
        f"{pluralize(graph.number_of_edges(), 'directed edge')}.",
        f"Most neighbours ({max_degree}): {context.format_node_list(hubs)}.",
        *(f"{title} ({len(group):,}): {context.format_node_list(group)}." for title, group in groups.items()),
    ]
    return _make_result(context, window, " ".join(sentences), hubs, Facts())


def answer_connection(
    context: AnalysisContext, query: Query, nodes: list[int], window: Window | None
) -> AnalysisResult:
    """Say whether a path leads from the first of `nodes` to the second. Without a graph, test for an influence."""
    if not context.has_graph:
        return answer_influence(context, query, nodes, window)
    source, target = nodes
    forward, backward = context.find_route(source, target, window), context.find_route(target, source, window)
    route = forward if forward or query.is_directed else backward
    holds = route is not None and not (query.is_direct and len(route) > 2)
    if route:
        answer = f"The shortest path is {context.format_path(route)}, of {pluralize(len(route) - 1, 'edge')}."
    else:
        ending = f"; the graph goes the other way, {context.format_path(backward)}." if backward else ", or back."
        answer = f"No path leads from {context.names[source]} to {context.names[target]}{ending}"
    if query.is_yes_no:
        answer = f"{'Yes' if holds else 'No'}. {answer}"
    return _make_result(context, window, answer, route or backward or nodes, Facts(is_true=holds))


def _require_graph(context: AnalysisContext, window: Window | None) -> nx.DiGraph:
    if not context.has_graph:
        raise UnanswerableQuestionError("Cannot tell: no graph was given.", "path")
    return context.get_graph(window)


def _format_all(context: AnalysisContext, nodes: list[int]) -> str:
    return join_words([context.names[node] for node in nodes], max_count=MAX_LISTED_NODES)


def _make_result(
    context: AnalysisContext, window: Window | None, answer: str, nodes: list[int], facts: Facts
) -> AnalysisResult:
    window = context.time_index.clip(window)
    detail = f"Read from the graph, with the edges that are present {context.time_index.format_window(window)}."
    evidence = [Span(node, *window) for node in nodes[:MAX_EVIDENCE_NODES]]
    return AnalysisResult(answer, [make_check("path", True, detail)], [detail], evidence, facts)
