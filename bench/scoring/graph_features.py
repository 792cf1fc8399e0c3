"""Features of an option that come from the question's graph alone, for the audit's graph-only heuristic."""

import re
from functools import lru_cache

import networkx as nx
import numpy as np

from bench.item import Item
from synth.common.observation import Observation

_NODE = re.compile(r"\bNode (\d+)")
_NO_PATH = -1


def compute_graph_features(item: Item) -> np.ndarray:
    """Return [options, features]: how each option's first and last node lie relative to those of the question.

    A feature is NaN if a node that it needs is not named, or if the prompt has no graph. No series value is read.
    """
    distances = _compute_distances(item.observation) if item.has_graph else np.zeros((0, 0))
    question_nodes = _find_end_nodes(item.question, len(distances))
    rows = []
    for option in item.options:
        option_nodes = _find_end_nodes(option, len(distances))
        nodes = [*option_nodes, *question_nodes]
        row = [feature for node in nodes for feature in _describe_node(distances, node)]
        for first in nodes:
            row += [np.nan if first is None or second is None else distances[first, second] for second in nodes]
        rows.append(row)
    return np.array(rows, float)


@lru_cache(maxsize=8)
def _compute_distances(observation: Observation) -> np.ndarray:
    """Return [nodes, nodes]: the number of edges on each shortest path, or `_NO_PATH`."""
    distances = np.full((observation.nodes, observation.nodes), _NO_PATH)
    np.fill_diagonal(distances, 0)
    for source, lengths in nx.all_pairs_shortest_path_length(nx.DiGraph(observation.edges)):
        distances[source, list(lengths)] = list(lengths.values())
    return distances


def _find_end_nodes(text: str, node_count: int) -> tuple[int | None, int | None]:
    nodes = [node for node in map(int, _NODE.findall(text)) if node < node_count]
    return (nodes[0], nodes[-1]) if nodes else (None, None)


def _describe_node(distances: np.ndarray, node: int | None) -> list[float]:
    """Return the in-degree, the ancestor count and the depth of `node`, and the same for the reversed graph."""
    if node is None:
        return [np.nan] * 6
    lines = distances[:, node], distances[node]
    return [float(feature) for line in lines for feature in ((line == 1).sum(), (line > 0).sum(), line.max())]
