"""Selects edges by their weights, and rejects a table of distances that would link almost every pair of nodes."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from streasoner.readers.options import ReadOptions, format_option
from streasoner.readers.table import tokenize_column_name
from synth.common.errors import InputError

DISTANCE_WORDS = {"distance", "distances", "dist", "cost", "length", "km", "miles", "metres", "meters", "entfernung"}
MIN_DENSE_FRACTION = 0.8  # of all pairs of nodes
MAX_PAIRS_PER_NODE = 5  # a planar network, such as roads or rivers, has fewer than 3
FILTER_OPTIONS = ("max_distance", "nearest", "min_weight")


class EdgeWeights(NamedTuple):
    """The number on each edge, and the name of the column or attribute that held it."""

    values: np.ndarray
    name: str = ""
    is_matrix: bool = False


class EdgeSelection(NamedTuple):
    """The selected edges, of shape [edges, 2], and the input row that each came from."""

    endpoints: np.ndarray
    rows: np.ndarray


def has_weight_name(name: str) -> bool:
    """Return whether a column or attribute name says that it holds weights or distances."""
    return bool(set(tokenize_column_name(name)) & (DISTANCE_WORDS | {"weight"}))


def is_dense(pair_count: int, node_count: int) -> bool:
    """Return whether `pair_count` unordered pairs are nearly all pairs of three or more nodes."""
    return node_count > 2 and pair_count >= MIN_DENSE_FRACTION * node_count * (node_count - 1) / 2


def select_edges(
    endpoints: np.ndarray, weights: EdgeWeights | None, origin: str, options: ReadOptions
) -> EdgeSelection:
    """Drop self-loops, and apply `max_distance`, `nearest` and `min_weight` from `options`.

    Raises:
        InputError: A filter is set but there are no weights, or the weights need a filter and none is set.
    """
    rows = np.flatnonzero(endpoints[:, 0] != endpoints[:, 1])
    filters = [name for name in FILTER_OPTIONS if options.is_set(name)]
    if weights is None:
        if filters:
            raise InputError(f"{origin}: {format_option(filters[0])} requires a number on each edge, and it has none")
        return EdgeSelection(endpoints[rows], rows)
    if not filters:
        if not options.all_edges:
            _reject_pairwise_table(endpoints, rows, weights, origin)
        return EdgeSelection(endpoints[rows], rows)
    if options.min_weight is not None:
        rows = rows[np.abs(weights.values[rows]) >= options.min_weight]
        return EdgeSelection(endpoints[rows], rows)

    rows = rows[np.isfinite(weights.values[rows])]
    edges = endpoints[rows]
    pair_count, node_count = _count_pairs(edges)
    if pair_count == len(edges) and is_dense(pair_count, node_count):  # each pair is listed in one direction only
        edges, rows = np.concatenate([edges, edges[:, ::-1]]), np.concatenate([rows, rows])
    distances = pd.Series(weights.values[rows])
    is_kept = np.ones(len(rows), dtype=bool)
    if options.max_distance is not None:
        is_kept &= (distances <= options.max_distance).to_numpy()
    if options.nearest:
        is_kept &= (distances.groupby(edges[:, 0]).rank(method="first") <= options.nearest).to_numpy()
    return EdgeSelection(edges[is_kept], rows[is_kept])


def _count_pairs(edges: np.ndarray) -> tuple[int, int]:
    """Return the number of distinct unordered pairs and of distinct nodes."""
    pair_keys = (edges.min(axis=1) << 32) | edges.max(axis=1)
    return len(pd.unique(pair_keys)), len(pd.unique(edges.reshape(-1)))


def _reject_pairwise_table(endpoints: np.ndarray, rows: np.ndarray, weights: EdgeWeights, origin: str) -> None:
    values = weights.values[rows]
    values = values[np.isfinite(values)]
    if not len(values) or values.min() == values.max():
        return
    pair_count, node_count = _count_pairs(endpoints[rows])
    has_distance_name = bool(set(tokenize_column_name(weights.name)) & DISTANCE_WORDS)
    has_self_loops = len(rows) < len(endpoints)
    if has_distance_name:
        is_pairwise = is_dense(pair_count, node_count) or pair_count > MAX_PAIRS_PER_NODE * node_count
    elif weights.name.lower() == "weight":
        is_pairwise = is_dense(pair_count, node_count) and node_count >= 8
    else:
        # A few nodes may well all be linked, but then rarely in both directions.
        min_node_count = 4 if weights.is_matrix else 5
        is_pairwise = is_dense(pair_count, node_count) and (node_count >= min_node_count or len(rows) == 2 * pair_count)
    if not is_pairwise:
        return

    distance_advice = f"{format_option('max_distance')} to a threshold or {format_option('nearest')} to a count"
    advice = f"set {distance_advice}"
    if not has_distance_name:
        advice = f"if they are distances, {advice}; if they are similarities, set {format_option('min_weight')}"
    kind = "similarities" if weights.is_matrix and has_self_loops else "distances"
    raise InputError(
        f"{origin}: it links {pair_count:,} pairs of {node_count:,} nodes with values from {values.min():g} to "
        f"{values.max():g}, which look like {kind} and not like edges; {advice}; "
        f"to keep every pair, set {format_option('all_edges', True)}"
    )
