"""Graphs as they were read, and their conversion to links between series."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from streasoner.readers.graphs.weights import EdgeWeights, has_weight_name, is_dense, select_edges
from streasoner.readers.limits import check_edge_count, check_value_count
from streasoner.readers.log import log_warning
from streasoner.readers.options import ReadOptions, Remedy
from streasoner.readers.patterns import split_unit
from streasoner.readers.table import format_quoted_list, normalize_name, suggest_names
from synth.common.errors import InputError
from synth.common.observation import Link

# Words in a column name that say which end of an edge the column holds.
UPSTREAM_WORDS = {"upstream", "up", "above", "oberlieger", "predecessor", "previous", "prev", "tributary", "inflow"}
DOWNSTREAM_WORDS = {"downstream", "down", "below", "unterlieger", "successor", "next", "outflow", "receiver"}
SOURCE_WORDS = UPSTREAM_WORDS | {"source", "sources", "src", "from", "fromnode", "origin", "start", "sender", "input"}
SOURCE_WORDS |= {"parent", "parents", "cause", "von", "quelle", "receives", "follows", "depends"}
TARGET_WORDS = DOWNSTREAM_WORDS | {"target", "targets", "tgt", "dst", "dest", "destination", "to", "tonode", "into"}
TARGET_WORDS |= {"end", "sink", "child", "children", "effect", "nach", "ziel", "feeds", "supplies", "drives", "causes"}


class NodeIndex:
    """Finds a series by its exact name, or else by a normalized name or an alias that fits only that series."""

    def __init__(self, names: Sequence[str], aliases: Mapping[str, str] | None = None) -> None:
        self.names = names
        self._indices = {name: index for index, name in enumerate(names)}
        keys = list(map(normalize_name, names))
        key_counts = Counter(keys)
        self._indices_by_key = {key: index for index, key in enumerate(keys) if key_counts[key] == 1}
        self._indices_by_alias = {
            normalize_name(alias): self._indices[name]
            for alias, name in (aliases or {}).items()
            if alias and name in self._indices
        }

    def find(self, name: str) -> int | None:
        """Return the index of the series called `name`, or None."""
        if name in self._indices:
            return self._indices[name]
        key = normalize_name(name)
        if key in self._indices_by_key:
            return self._indices_by_key[key]
        return self._indices_by_key.get(normalize_name(split_unit(name)[0]), self._indices_by_alias.get(key))

    def contains(self, name: str) -> bool:
        return self.find(name) is not None

    def count_matches(self, names: Iterable[str]) -> int:
        return sum(map(self.contains, names))


@dataclass(frozen=True, eq=False)
class Graph:
    """A graph whose nodes are not yet matched to series.

    Attributes:
        origin: The name of the source in messages.
        node_ids: The nodes, as the source names them.
        endpoints: Shape [edges, 2]: the source and the target of each edge, as indices into `node_ids`.
        periods: Each edge's (start, stop) steps, if the graph changes over time.
        labels: Node names by id, where the source has both.
    """

    origin: str
    node_ids: Sequence[str]
    endpoints: np.ndarray
    weights: EdgeWeights | None = None
    periods: Sequence[tuple[int, int | None]] | None = None
    is_directed: bool = True
    labels: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def from_pairs(cls, pairs: Sequence[tuple[str, str]], origin: str) -> Self:
        """Build a graph from (source, target) names."""
        check_edge_count(len(pairs), origin)
        codes, node_ids = pd.factorize(np.array(pairs, dtype=object).reshape(-1))
        return cls(origin, list(node_ids), codes.reshape(-1, 2))


def convert_networkx_graph(graph: Any, origin: str) -> Graph:
    """Convert a networkx graph, keeping its node labels and any weight or distance attribute."""
    edges = list(graph.edges(data=True))
    return replace(
        Graph.from_pairs([(str(source), str(target)) for source, target, _ in edges], origin),
        weights=find_attribute_weights([attributes for _, _, attributes in edges]),
        is_directed=graph.is_directed(),
        labels={str(node): get_node_label(attributes, node) for node, attributes in graph.nodes(data=True)},
    )


def get_node_label(attributes: Mapping[str, Any], node_id: object) -> str:
    """Return a node's `name` or `label` attribute, or else its id."""
    return str(attributes.get("name", attributes.get("label", node_id)))


def find_attribute_weights(edge_attributes: Sequence[Mapping[str, Any]]) -> EdgeWeights | None:
    """Return the first numeric weight or distance attribute that every edge has."""
    for name in edge_attributes[0] if edge_attributes else ():
        if has_weight_name(str(name)) and all(isinstance(edge.get(name), int | float) for edge in edge_attributes):
            return EdgeWeights(np.array([edge[name] for edge in edge_attributes], dtype=np.float64), str(name))
    return None


def convert_matrix(
    matrix: np.ndarray, sources: Sequence[str], targets: Sequence[str], origin: str, options: ReadOptions
) -> Graph:
    """Convert a square matrix whose rows are sources. Zero, NaN and infinity are no edge.

    Raises:
        InputError: The matrix is not numeric, or does not match `sources` and `targets`.
    """
    if matrix.shape != (len(sources), len(targets)) or matrix.dtype.kind not in "iufb":
        raise InputError(f"{origin}: expected {len(sources)} × {len(targets)} numbers, got shape {matrix.shape}")
    check_value_count(matrix.size, origin)
    column_by_key = {normalize_name(name): column for column, name in enumerate(targets)}
    if sources != targets:
        matrix = matrix[:, [column_by_key[normalize_name(name)] for name in sources]]
    is_edge = np.isfinite(matrix) & (matrix != 0)
    is_linked = is_edge | is_edge.T
    pair_count = (is_linked.sum() - is_linked.trace()) // 2
    if (options.max_distance is not None or options.nearest) and is_dense(pair_count, len(sources)):
        is_edge |= (matrix == 0) & (matrix.T == 0)  # two sensors at one location
    weights = EdgeWeights(matrix[is_edge].astype(np.float64), is_matrix=True)
    return Graph(origin, sources, np.argwhere(is_edge), weights)


def resolve_links(graph: Graph, node_index: NodeIndex, options: ReadOptions) -> tuple[Link, ...]:
    """Match the edges of `graph` to series by name.

    Returns:
        The links without self-loops and repeats. An undirected edge goes both ways.

    Raises:
        InputError: An edge has a node without a series, or the weights are distances that need a threshold.
    """
    endpoints = _match_nodes(graph, node_index, options)[graph.endpoints]
    is_known = (endpoints >= 0).all(axis=1)
    rows, endpoints = np.flatnonzero(is_known), endpoints[is_known]
    weights = graph.weights and graph.weights._replace(values=graph.weights.values[rows])
    selection = select_edges(endpoints, weights, graph.origin, options)
    check_edge_count(len(selection.endpoints), graph.origin)

    links = []
    for (source, target), row in zip(selection.endpoints.tolist(), rows[selection.rows].tolist(), strict=True):
        period = graph.periods[row] if graph.periods else (0, None)
        links.append(Link(source, target, *period))
        if options.undirected or not graph.is_directed:
            links.append(Link(target, source, *period))
    return tuple(dict.fromkeys(links))


def _match_nodes(graph: Graph, node_index: NodeIndex, options: ReadOptions) -> np.ndarray:
    """Return the series index of each graph node, or -1 if it has none."""
    labels = [graph.labels.get(node_id, node_id) for node_id in graph.node_ids]
    has_better_labels = graph.labels and node_index.count_matches(labels) > node_index.count_matches(graph.node_ids)
    names = labels if has_better_labels else graph.node_ids
    indices = np.array([-1 if (index := node_index.find(name)) is None else index for name in names], dtype=np.int64)

    has_edge = np.bincount(graph.endpoints.reshape(-1), minlength=len(names)) > 0
    unknown_names = [names[node] for node in np.flatnonzero(has_edge & (indices < 0)).tolist()]
    if not unknown_names:
        return indices
    if options.drop_unknown and (indices >= 0).any():
        log_warning(f"{graph.origin}: dropped the edges of {format_quoted_list(unknown_names)}")
        return indices
    if (indices >= 0).any():
        advice = options.format_advice(Remedy("drop_unknown", "to drop their edges", True))
    elif list(node_index.names) == list(map(str, range(len(node_index.names)))):
        advice = options.format_advice(Remedy("names", "to a file with the name of each series"))
    else:
        advice = ""
    raise InputError(
        f"{graph.origin}: no series is named {format_quoted_list(unknown_names, 3)} "
        f"({suggest_names(unknown_names[0], node_index.names)}){advice}"
    )
