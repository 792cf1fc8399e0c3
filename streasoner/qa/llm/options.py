"""Builds the multiple-choice item that a model trained from scratch is asked.

The options come from the graph and from the question, never from the estimators' answer.
"""

from collections.abc import Sequence
from itertools import pairwise, product
from types import SimpleNamespace
from typing import Any

import networkx as nx

from bench.generation import long_series
from bench.item import Item
from bench.item import Query as ItemQuery
from bench.tasks import CHOICE_TEMPLATES
from bench.tasks.structure import NEITHER
from bench.tasks.template import OptionValue
from streasoner.qa.llm.view import View
from streasoner.qa.time_index import Window
from synth.generators.domain import TRENDS, load_domain
from synth.generators.long_series import SURGES
from synth.generators.procedural import get_event_windows

LAGS = (2, 5, 8, 11)
OPTION_COUNT = 4


def list_options(
    template: str, view: View, nodes: Sequence[int], window: Window, *, is_window_asked: bool, is_directed: bool
) -> ItemQuery:
    """Return every option worth offering, which may be more than fit one item, or too few to choose from.

    Args:
        template: The name of the question template.
        view: What the model is shown.
        nodes: The nodes of the question, as indices of the user's network.
        window: The window to ask about, in the steps of `view`.
        is_window_asked: Whether the user named that window. If so, no option is about another.
        is_directed: Whether the user gave the direction between two nodes.
    """
    all_nodes = range(view.observation.nodes)
    graph = nx.DiGraph(view.observation.edges)
    graph.add_nodes_from(all_nodes)
    named = [view.nodes.index(node) for node in nodes if node in view.nodes]
    first, last = (named[0], named[-1]) if named else (0, 0)
    windows = [window] if is_window_asked else get_event_windows(view.step_count)
    match template:
        case "source":
            upstream = nx.ancestors(graph, first)
            ranked = sorted((node for node in all_nodes if node != first), key=lambda node: node not in upstream)
            candidates = [*ranked, first][: max(OPTION_COUNT, len(upstream))]
            return ItemQuery((first,), window, tuple((node,) for node in candidates))
        case "upstream":
            roots = [node for node in sorted(nx.ancestors(graph, first)) if not graph.in_degree(node)]
            return ItemQuery((first,), (), tuple((root, shape) for shape in range(len(SURGES)) for root in roots))
        case "path":
            return ItemQuery((first,), window, _list_paths(graph, first))
        case "lag":
            if not is_directed and not nx.has_path(graph, first, last) and nx.has_path(graph, last, first):
                first, last = last, first
            return ItemQuery((first, last), window, tuple((lag,) for lag in LAGS))
        case "direction":
            return ItemQuery((first, last), (), ((first, last), (last, first), NEITHER))
        case "direction_lag":
            options = tuple((*pair, lag) for lag in LAGS for pair in ((first, last), (last, first)))
            return ItemQuery((first, last), (), options)
        case "influence":
            pairs = [pair for pair in ((first, last), (last, first)) if nx.has_path(graph, *pair)]
            route = min((nx.shortest_path(graph, *pair) for pair in pairs), key=len, default=[first, last])
            routes = (route, route[::-1]) if len(route) < 4 else ()
            return ItemQuery((first, last), (), tuple((*time, *path) for time in windows for path in routes))
        case "entity":
            return ItemQuery((first,), (), tuple((role, trend) for trend in range(len(TRENDS)) for role in (0, 1)))
        case "system":
            return ItemQuery(claims=tuple((sign, node) for node in all_nodes for sign in (1, -1)))
    removed = tuple(dict.fromkeys(named[:2]))
    targets = named[2:] or [node for node in all_nodes if node not in removed]
    return ItemQuery(removed, (), tuple((node, *time) for node in targets for time in windows))


def split_into_option_groups(options: Sequence[OptionValue]) -> list[Sequence[OptionValue]]:
    """Split `options` into groups of OPTION_COUNT. The last group overlaps the one before if it would be short."""
    bounds = [*range(0, len(options), OPTION_COUNT), len(options)]
    return [options[max(stop - OPTION_COUNT, 0) : stop] for _, stop in pairwise(bounds)]


def select_next_round(
    template: str, winners: Sequence[OptionValue], options: Sequence[OptionValue]
) -> list[OptionValue]:
    """Return the groups' `winners`, padded with other `options` to the set of options that the model knows."""
    ranked = list(dict.fromkeys([*winners, *options]))
    if template != "system":
        return ranked[: max(OPTION_COUNT, len(winners))]
    nodes = list(dict.fromkeys(node for _, node in ranked))[: max(2, len({node for _, node in winners}))]
    return [(sign, node) for node in nodes for sign in (1, -1)]


def build_choice_item(template_name: str, view: View, query: ItemQuery) -> Item:
    """Return the item that asks `query` in the words of the template `template_name`."""
    if template_name == "upstream":  # its view ends with the event that was asked about
        origins = tuple(long_series.format_origin(root, list(SURGES)[shape]) for root, shape in query.claims)
        question = long_series.QUESTION_TEMPLATES[template_name][0].format(node=query.nodes[0], which="last")
        return build_item(view, question, "long", template_name, options=origins, query=query)
    template = CHOICE_TEMPLATES[template_name]
    simulation: Any = SimpleNamespace(words=load_domain("rivers").words)  # an option needs only the domain's words
    return build_item(
        view,
        template.question_templates[0].format(**template.get_template_fields(simulation, query)),
        template.task,
        template.name,
        options=tuple(template.format_option(simulation, query, option) for option in query.claims),
        query=query,
        hide_graph=template.hides_graph,
    )


def build_item(view: View, question: str, task: str = "T3", template: str = "free", **fields: Any) -> Item:
    """Return an item without an answer that asks `question` about `view`."""
    return Item("asked", task, template, "asked", "asked", view.observation, question, "", **fields)


def _list_paths(graph: nx.DiGraph, node: int) -> tuple[OptionValue, ...]:
    """Return the two-edge paths into `node`, padded with the pairs that are nearest to being such a path."""
    paths = [(far, near) for near in graph.predecessors(node) for far in graph.predecessors(near) if far != node]
    if not paths:
        return ()
    distractors = [pair for pair in product(sorted(graph), repeat=2) if len({*pair, node}) == 3 and pair not in paths]
    distractors.sort(key=lambda pair: -graph.has_edge(pair[1], node) - graph.has_edge(*pair))
    return tuple([*paths, *distractors][: max(OPTION_COUNT, len(paths))])
