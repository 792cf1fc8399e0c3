"""Decides whether a table of cells is an edge list or an adjacency matrix, and reads it."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from streasoner.readers.graphs.edge_lists import find_edge_header, get_column_role, read_edge_list
from streasoner.readers.graphs.graph import Graph, NodeIndex, convert_matrix
from streasoner.readers.log import log_warning
from streasoner.readers.numbers import parse_numbers
from streasoner.readers.options import ReadOptions, format_option
from streasoner.readers.patterns import COMMENT_PATTERN, classify_cell
from streasoner.readers.table import Table, match_cells, normalize_name
from synth.common.errors import InputError


def read_graph_table(table: Table, node_index: NodeIndex, options: ReadOptions) -> Graph:
    """Read a table of text cells, with any header among them, as a graph.

    Raises:
        InputError: It is neither an edge list nor a square matrix, or could be either.
    """
    table = table.select_rows(~match_cells(table.columns[0], COMMENT_PATTERN))
    table = table.select_columns([column for column in range(table.column_count) if not table.is_empty(column)])
    if table.column_count < 2:
        raise InputError(f"{table.origin}: an edge needs two columns, its source and its target")
    header_row = None if options.graph_layout == "matrix" else find_edge_header(table, node_index, options)
    if header_row is not None or options.graph_layout == "edges":
        return read_edge_list(table, header_row, node_index, options)
    if matrix := _read_adjacency_matrix(table, node_index, options):
        return matrix

    names = node_index.names
    has_all_names_on_top = node_index.count_matches(table.get_rows(0, 1)[0]) == len(names) > 2
    is_wide_numeric = (
        table.column_count > 10 and classify_cell(table.get_sample(table.column_count - 1)[-1]) == "number"
    )
    is_wide_numeric = is_wide_numeric and abs(table.row_count - table.column_count) < 2
    if options.graph_layout or is_wide_numeric or (has_all_names_on_top and not any(map(str.isdecimal, names))):
        raise InputError(
            f"{table.origin}: not a matrix with one row and one column for each of the {len(names):,} nodes"
        )
    return read_edge_list(table, None, node_index, options)


def _read_adjacency_matrix(table: Table, node_index: NodeIndex, options: ReadOptions) -> Graph | None:
    filled_counts = sum(pc.binary_length(cells[:20]).to_numpy() > 0 for cells in table.columns)
    title_row_count = int(np.argmax(filled_counts >= min(3, table.column_count - 1)))
    table = table.select_rows(slice(title_row_count, None))
    size, node_count = table.column_count, len(node_index.names)
    if table.row_count - size not in (0, 1):
        return None

    top, side = table.get_rows(0, 1)[0], table.columns[0].to_pylist()
    sources: Sequence[str]
    targets: Sequence[str]
    if table.row_count == size > 2 and _are_same_names(top[1:], side[1:]) and node_index.count_matches(top[1:]):
        body, sources, targets = table.select_rows(slice(1, None)).select_columns(range(1, size)), side[1:], top[1:]
    elif table.row_count - 1 == size == node_count == node_index.count_matches(set(top)):
        body, sources, targets = table.select_rows(slice(1, None)), top, top
    elif table.row_count == size == node_count:
        body, sources, targets = table, node_index.names, node_index.names
    else:
        return None
    last_row = body.get_rows(body.row_count - 1, body.row_count)[0]
    if any(classify_cell(cell) in ("text", "date") and "inf" not in cell.lower() for cell in last_row):
        return None

    matrix = parse_numbers(replace(body, header=None), range(body.column_count), ReadOptions(decimal=options.decimal))
    could_be_edges = size <= 4 and node_index.count_matches(side + table.columns[1].to_pylist()) == 2 * table.row_count
    if could_be_edges and not options.graph_layout and len(set(np.nan_to_num(matrix.diagonal()))) > 1:
        raise InputError(
            f"{table.origin}: could be an edge list or an adjacency matrix; "
            f"set {format_option('graph_layout', 'edges')} or {format_option('graph_layout', 'matrix')}"
        )
    if body is table:
        log_warning(f"{table.origin}: the matrix has no names, so it is read in the order of the series")
    if body.column_count < size and get_column_role(re.split(r"[\\/]", top[0])[0]) == "target":  # "to\from"
        matrix, sources, targets = matrix.T, targets, sources
    return convert_matrix(matrix, sources, targets, table.origin, options)


def _are_same_names(names: Sequence[str], other_names: Sequence[str]) -> bool:
    keys = set(map(normalize_name, names))
    return len(keys) == len(names) and keys == set(map(normalize_name, other_names))
