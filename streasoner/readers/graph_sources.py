"""Dispatches a graph file or object to its reader."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
lazy import networkx as nx

from streasoner.readers.formats.cells import build_table, read_cells
from streasoner.readers.formats.documents import is_network_document, load_json, read_document_graph
from streasoner.readers.formats.files import InputFile, translate_read_errors, unpack_files
from streasoner.readers.formats.loaders import load_array, load_parquet
from streasoner.readers.graphs.edge_lists import find_edge_header, read_edge_list
from streasoner.readers.graphs.graph import Graph, NodeIndex, convert_matrix, convert_networkx_graph
from streasoner.readers.graphs.tables import read_graph_table
from streasoner.readers.limits import MAX_DOCUMENT_BYTES, check_file_size
from streasoner.readers.options import ReadOptions
from streasoner.readers.table import Table
from synth.common.errors import InputError


def is_networkx_graph(source: object) -> bool:
    """Return whether `source` is a networkx graph, without importing networkx."""
    return hasattr(source, "is_directed")


def count_graph_nodes(source: Any) -> int | None:
    """Return the number of nodes of a graph in memory, where that is known without the names of the series."""
    is_matrix = isinstance(source, np.ndarray) and source.ndim == 2 and source.shape[0] == source.shape[1]
    return len(source) if is_matrix or is_networkx_graph(source) else None


def read_graph(source: Any, node_index: NodeIndex, options: ReadOptions) -> Graph:
    """Read a path, a networkx graph, parsed JSON, a DataFrame, an array or a list of pairs as a graph.

    Raises:
        InputError: `source` is not a graph, or is ambiguous.
    """
    if not isinstance(source, Path):
        return _convert_object(source, "the graph", node_index, options)
    with unpack_files(source, options) as files:
        if len(files) > 1:
            raise InputError(f"{source}: the archive holds {len(files)} files, but a graph is one")
        file = files[0]
        if file.format in ("text", "excel"):
            return read_graph_table(read_cells(file, options, node_index.contains), node_index, options)
        return _convert_object(_load_file(file, options), file.origin, node_index, options)


def _load_file(file: InputFile, options: ReadOptions) -> Any:
    match file.format:
        case "json":
            return load_json(file, options)
        case "array":
            return np.array(load_array(file, options))
        case "parquet":
            return load_parquet(file, options)
        case "graphml":
            with translate_read_errors(file.origin, options):
                check_file_size(file.path, file.origin, MAX_DOCUMENT_BYTES)
                try:
                    return nx.read_graphml(file.path)
                except nx.NetworkXError as error:
                    raise InputError(f"{file.origin}: {error}") from None
    raise InputError(f"{file.origin}: a graph is not read from this format; save it as an edge list or a matrix")


def _convert_object(source: Any, origin: str, node_index: NodeIndex, options: ReadOptions) -> Graph:
    if is_networkx_graph(source):
        return convert_networkx_graph(source, origin)
    if is_network_document(source) and (graph := read_document_graph(source, origin)):
        return graph
    names = node_index.names
    if isinstance(source, np.ndarray) and source.ndim == 2:
        if source.shape == (len(names), len(names)) and source.dtype.kind in "iufb" and options.graph_layout != "edges":
            return convert_matrix(source, names, names, origin, options)
        if source.shape[0] == 2 < source.shape[1]:
            source = source.T  # PyTorch Geometric's edge_index
    if isinstance(source, list | tuple) and not source:
        return Graph.from_pairs([], origin)

    try:
        frame = pd.DataFrame(source)
    except TypeError, ValueError:
        raise InputError(f"{origin}: expected a graph, an edge list or an adjacency matrix") from None
    if frame.shape[1] < 2 and isinstance(frame.index, pd.RangeIndex):
        raise InputError(f"{origin}: an edge needs two columns, its source and its target")
    has_header = not isinstance(frame.columns, pd.RangeIndex)
    is_labelled_matrix = has_header and set(frame.columns) == set(frame.index)
    table = Table.from_frame(frame.rename_axis("") if is_labelled_matrix else frame, origin)
    rows = [list(row) for row in zip(*map(table.get_text, range(table.column_count)), strict=True)]
    if has_header:
        rows.insert(0, list(table.header or ()))
    cells = build_table(enumerate(rows, start=1), origin)

    are_pairs = not has_header and frame.shape[1] == 2 and all(isinstance(edge, tuple) for edge in source)
    if are_pairs and not options.graph_layout and find_edge_header(cells, node_index, options) is None:
        return read_edge_list(replace(cells, header=("", "")), None, node_index, options)
    return read_graph_table(cells, node_index, options)
