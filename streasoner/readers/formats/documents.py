"""Reads JSON: node-link graphs, the datasets of PyTorch Geometric Temporal, lists of records and nested lists."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from streasoner.readers.formats.files import InputFile, translate_read_errors
from streasoner.readers.graphs.graph import Graph, find_attribute_weights, get_node_label
from streasoner.readers.limits import MAX_DOCUMENT_BYTES, check_file_size, check_node_count, check_value_count
from streasoner.readers.numbers import parse_values
from streasoner.readers.options import ReadOptions, format_option
from streasoner.readers.series import (
    SeriesTable,
    SourceContext,
    mask_array_fill_values,
    normalize_unique_names,
    read_matrix,
)
from streasoner.readers.table import NoDataError, Table, format_name_list, format_quoted_list
from streasoner.readers.tables.layouts import attach_times, read_table
from synth.common.errors import InputError

Document = dict[str, Any]  # parsed JSON in one of several schemas

NETWORK_KEYS = {"nodes", "links", "edges", "edge_mapping", "node_ids"}
NODE_SERIES_KEYS = ("y", "values", "series")
TIME_KEYS = ("times", "timestamps", "time", "dates")
MATRIX_KEYS = ("FX", "y", "X", "block")  # [steps][nodes], in the datasets of PyTorch Geometric Temporal


def load_json(file: InputFile, options: ReadOptions) -> Any:
    """Parse a JSON or JSON Lines file."""
    with translate_read_errors(file.origin, options):
        check_file_size(file.path, file.origin, MAX_DOCUMENT_BYTES)
        text = file.path.read_text(encoding=options.encoding)
        if file.name.suffix.lower() == ".jsonl":
            text = "[" + ",\n".join(line for line in text.split("\n") if line.strip()) + "]"
        return json.loads(text, object_pairs_hook=_build_object)


def _build_object(pairs: list[tuple[str, Any]]) -> Document:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        raise ValueError(f"duplicate key '{Counter(key for key, _ in pairs).most_common(1)[0][0]}'")
    return mapping


def is_network_document(document: object) -> bool:
    """Return whether parsed JSON describes nodes and edges."""
    return isinstance(document, dict) and bool(document.keys() & NETWORK_KEYS)


@contextmanager
def _translate_schema_errors(origin: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (TypeError, ValueError, LookupError, AttributeError, OverflowError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise InputError(f"{origin}: not node-link, PyTorch Geometric Temporal or record-style JSON: {cause}") from None


def read_document_series(document: Any, origin: str, context: SourceContext, options: ReadOptions) -> SeriesTable:
    """Read the series in parsed JSON.

    Raises:
        InputError: The schema is unknown, or the series differ in length.
    """
    with _translate_schema_errors(origin):
        if isinstance(document, list) and not any(isinstance(row, dict) for row in document):
            return read_matrix(np.array(document, dtype=float), origin, context, options)
        if not is_network_document(document):
            return read_table(Table.from_frame(_convert_records(document, origin), origin), context, options)
        if "nodes" in document:
            names, series = _get_node_series(document["nodes"], origin, options)
        else:
            names, series = _get_step_series(document, origin)
        check_node_count(len(names), origin)
        usual_length = Counter(map(len, series)).most_common(1)[0][0]
        for name, values in zip(names, series, strict=True):
            if len(values) != usual_length:
                raise InputError(f"{origin}: node '{name}' has {len(values)} values, unlike the others")
        result = _build_series(names, series, document | document.get("graph", {}), origin, options)
        return replace(result, has_names="nodes" in document or "node_ids" in document)


def _convert_records(document: Any, origin: str) -> pd.DataFrame:
    if isinstance(document, dict) and document.keys() == {"columns", "index", "data"}:  # pandas' orient="split"
        return pd.DataFrame(**document)
    records = document.values() if isinstance(document, dict) else document
    keys = {key for record in records if isinstance(record, dict) for key in record}
    check_value_count(len(keys) * len(records), origin)
    return pd.DataFrame(document)


def _get_node_series(nodes: list[Document], origin: str, options: ReadOptions) -> tuple[list[str], list[Any]]:
    list_keys = [key for node in nodes for key, value in node.items() if isinstance(value, list | tuple | np.ndarray)]
    list_keys = list(dict.fromkeys(list_keys))
    if not list_keys:
        raise NoDataError(f"{origin}: its nodes hold no series")
    keys = options.column or [key for key in NODE_SERIES_KEYS if key in list_keys][:1] or list_keys
    if len(keys) != 1 or keys[0] not in list_keys:
        raise InputError(f"{origin}: {format_option('column')} must be one of {format_quoted_list(list_keys)}")

    if any("id" in node for node in nodes):
        labels = ["" if node.get("id") is None else node["id"] for node in nodes]
    else:
        labels = [get_node_label(node, position) for position, node in enumerate(nodes)]
    names = normalize_unique_names(labels, origin)
    for name, node in zip(names, nodes, strict=True):
        if keys[0] not in node:
            raise InputError(f"{origin}: node '{name}' has no '{keys[0]}'")
    return names, [node[keys[0]] for node in nodes]


def _get_step_series(document: Document, origin: str) -> tuple[list[str], list[Any]]:
    matrix_keys = [key for key in MATRIX_KEYS if key in document]
    if matrix_keys:
        rows = document[matrix_keys[0]]
    else:
        rows = [document[step]["y"] for step in sorted(filter(str.isdecimal, document), key=int)]
    if not rows:
        raise NoDataError(f"{origin}: holds no series under {format_name_list(MATRIX_KEYS)}")
    if len(set(map(len, rows))) > 1:
        raise InputError(f"{origin}: its steps have different numbers of nodes")
    names_by_id = _get_names_by_id(document)
    names = [names_by_id.get(str(index), str(index)) for index in range(len(rows[0]))]
    return normalize_unique_names(names, origin), list(zip(*rows, strict=True))


def _get_names_by_id(document: Document) -> dict[str, str]:
    node_ids = document.get("node_ids", {})
    if isinstance(node_ids, dict):
        return {str(index): str(name) for name, index in node_ids.items()}
    return {str(index): str(name) for index, name in enumerate(node_ids)}


def _build_series(
    names: list[str], series: list[Any], metadata: Document, origin: str, options: ReadOptions
) -> SeriesTable:
    """Convert one list of values for each node. `metadata` may hold the times and the unit."""
    check_value_count(len(series) * len(series[0]), origin)
    values = np.array(series)
    if values.dtype.kind in "iufb" and values.ndim == 2:
        values = values.T.astype(np.float64)
        mask_array_fill_values(values, names, origin, options)
    else:  # nulls, or numbers written as text
        table = Table.from_frame(pd.DataFrame(dict(zip(names, map(list, series), strict=True))), origin)
        values = parse_values(table, range(table.column_count), options)
    unit = str(metadata.get("unit", ""))
    times = next((metadata[key] for key in TIME_KEYS if np.iterable(metadata.get(key))), None)
    if times is None:
        return SeriesTable(origin, pd.DataFrame(values, columns=names, copy=False), unit=unit)
    return replace(attach_times(values, names, pd.Series(list(times)), origin, options), unit=unit)


def read_document_graph(document: Document, origin: str) -> Graph | None:
    """Read the edges in parsed JSON, or return None if it lists none."""
    with _translate_schema_errors(origin):
        snapshots = document.get("edge_mapping", {}).get("edge_index") or {
            step: part["edges"] for step, part in document.items() if step.isdecimal() and "edges" in part
        }
        edges = document.get("links", document.get("edges"))
        if snapshots:
            graph = _merge_snapshots(snapshots, origin)
        elif edges is None:
            return None
        else:
            pairs = [(edge["source"], edge["target"]) if isinstance(edge, dict) else edge for edge in edges]
            graph = Graph.from_pairs([(str(pair[0]), str(pair[1])) for pair in pairs], origin)
            if all(isinstance(edge, dict) for edge in edges):
                graph = replace(graph, weights=find_attribute_weights(edges))

        names_by_id = _get_names_by_id(document)
        nodes = [node for node in document.get("nodes", ()) if isinstance(node, dict)]
        node_ids = [node.get("id", position) for position, node in enumerate(nodes)]
        return replace(
            graph,
            node_ids=[names_by_id.get(node_id, node_id) for node_id in graph.node_ids],
            is_directed=document.get("directed", True),
            labels={str(node_id): get_node_label(node, node_id) for node_id, node in zip(node_ids, nodes, strict=True)},
        )


def _merge_snapshots(snapshots: Mapping[str, list[list[Any]]], origin: str) -> Graph:
    """Merge an edge's consecutive steps into one period. A snapshot lasts until the next."""
    edges: list[tuple[tuple[str, str], int, int | None]] = []
    start_steps: dict[tuple[str, str], int] = {}
    for key in sorted(snapshots, key=int):
        step = int(key)
        current_pairs = dict.fromkeys((str(edge[0]), str(edge[1])) for edge in snapshots[key])
        edges += [(pair, start, step) for pair, start in start_steps.items() if pair not in current_pairs]
        start_steps = {pair: start_steps.get(pair, step) for pair in current_pairs}
    edges += [(pair, start, None) for pair, start in start_steps.items()]
    edges.sort(key=lambda edge: edge[1])
    graph = Graph.from_pairs([pair for pair, _, _ in edges], origin)
    return replace(graph, periods=[(start, stop) for _, start, stop in edges])
