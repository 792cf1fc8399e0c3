"""Reads an edge list, taking the direction of its edges from the header."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from streasoner.readers.graphs.graph import (
    DOWNSTREAM_WORDS,
    SOURCE_WORDS,
    TARGET_WORDS,
    UPSTREAM_WORDS,
    Graph,
    NodeIndex,
)
from streasoner.readers.graphs.weights import EdgeWeights, has_weight_name
from streasoner.readers.limits import check_edge_count
from streasoner.readers.numbers import parse_numbers
from streasoner.readers.options import ReadOptions, format_option
from streasoner.readers.patterns import ID_WORDS, MISSING_TOKENS, NODE_WORDS, NUMBER
from streasoner.readers.table import Table, normalize_name, tokenize_column_name
from streasoner.readers.tables.blocks import check_last_line
from synth.common.errors import InputError

Role = Literal["source", "target"]

HEAD_ROW_COUNT = 50
MAX_SEARCHED_COLUMNS = 30


class _EdgeColumns(NamedTuple):
    source: int
    target: int


def get_column_role(name: str) -> Role | None:
    """Return which end of an edge a column of that name holds, or None if the name does not say.

    The column "upstream" holds sources. "Upstream of" describes the other column, so it holds targets.
    """
    words = tokenize_column_name(name)
    if "by" in words[1:]:  # "fed by", "caused by"
        return "source"
    is_inverted = len(words) > 1 and words[-1] == "of"
    if words[-1:] in (("from",), ("to",)) and words[0] in ("upstream", "downstream"):
        words, is_inverted = words[:-1], True
    if words[:1] in (("connected",), ("linked",), ("adjacent",), ("next",)) and words[-1] == "to":
        return None
    is_source, is_target = bool(SOURCE_WORDS & set(words)), bool(TARGET_WORDS & set(words))
    if is_source == is_target:
        return None
    return "source" if is_source != is_inverted else "target"


def find_edge_header(table: Table, node_index: NodeIndex, options: ReadOptions) -> int | None:
    """Return the position of a row that names a source or a target column, or None."""
    option_names = {normalize_name(name) for name in (options.source_column, options.target_column) if name}
    header_row = None
    for position, row in enumerate(table.get_rows(0, HEAD_ROW_COUNT)):
        if position == 0 and row[:3] == ["source", "target", "weight"]:  # even if a node is called "source"
            return 0
        names = [cell for cell in row if cell and not node_index.contains(cell) and not NUMBER.fullmatch(cell)]
        roles = set(map(get_column_role, names))
        if roles >= {"source", "target"} or option_names & set(map(normalize_name, names)):
            return position
        if node_index.count_matches(row):
            break
        if len(names) > 1:
            header_row = position if roles - {None} else None
    return header_row


def read_edge_list(table: Table, header_row: int | None, node_index: NodeIndex, options: ReadOptions) -> Graph:
    """Read a table of text cells as a list of edges. A row with one end only lists a node, such as a river's mouth.

    Args:
        table: The cells, with any header among them.
        header_row: The result of `find_edge_header`.
        node_index: The series. The columns that name them are the ends of the edges.
        options: Its `source_column` and `target_column` override the header.

    Raises:
        InputError: The header does not say in which direction the edges go.
    """
    table = _split_header(table, header_row, node_index)
    if not table.row_count:
        return Graph.from_pairs([], table.origin)
    check_edge_count(table.row_count, table.origin)
    if table.unterminated_line is not None:
        check_last_line(table)

    match_counts = [node_index.count_matches(_get_filled_sample(table, column)) for column in range(table.column_count)]
    edge_columns = _find_directed_columns(table, match_counts, options)
    needs_direction = not edge_columns
    edge_columns = edge_columns or [_find_best_pair(match_counts)]
    pairs, rows = _collect_pairs(table, edge_columns, node_index)
    if not pairs:
        raise InputError(f"{table.origin}: no row has a node in both columns {table.format_columns(edge_columns[0])}")
    if needs_direction and max(match_counts) and not options.undirected:
        _require_direction(table, edge_columns[0], pairs)

    graph = Graph.from_pairs(pairs, table.origin)
    weights = _read_weights(table, {column for pair in edge_columns for column in pair}, options)
    if weights is None:
        return graph
    values = weights.values[rows]
    has_distance_filter = options.max_distance is not None or options.nearest is not None
    is_kept = (values != 0) | (weights.name.lower() != "weight") | has_distance_filter
    return replace(graph, endpoints=graph.endpoints[is_kept], weights=weights._replace(values=values[is_kept]))


def _split_header(table: Table, header_row: int | None, node_index: NodeIndex) -> Table:
    """Without a known header, take the row above the first edge as one, unless it holds numbers."""
    if table.header is not None:
        return table
    rows = table.get_rows(0, HEAD_ROW_COUNT)
    if header_row is None:
        first_edge = next((position for position, row in enumerate(rows) if node_index.count_matches(row)), 1)
        header_row = first_edge - 1
        if header_row < 0 or any(map(NUMBER.fullmatch, rows[header_row][:2])):
            return table
        if not all(rows[header_row][:2]) and sum(map(bool, rows[header_row])) < 2:  # a title
            return table.select_rows(slice(first_edge, None))
    return replace(table.select_rows(slice(header_row + 1, None)), header=tuple(rows[header_row]))


def _get_filled_sample(table: Table, column: int) -> list[str]:
    cells = [cell for cell in table.get_sample(column, 10 * HEAD_ROW_COUNT) if cell][:HEAD_ROW_COUNT]
    return cells if column < MAX_SEARCHED_COLUMNS else cells[:1]


def _find_best_pair(match_counts: Sequence[int]) -> _EdgeColumns:
    pairs = combinations(range(min(len(match_counts), MAX_SEARCHED_COLUMNS)), 2)
    return _EdgeColumns(*max(pairs, key=lambda pair: match_counts[pair[0]] + match_counts[pair[1]]))


def _find_directed_columns(table: Table, match_counts: Sequence[int], options: ReadOptions) -> list[_EdgeColumns]:
    """Return the (source, target) columns that the options or the header give, or an empty list."""
    columns = range(table.column_count)
    roles = [get_column_role(table.get_name(column)) for column in columns]
    source = table.find_column(options.source_column, "source_column") if options.source_column else None
    target = table.find_column(options.target_column, "target_column") if options.target_column else None

    def find_other_end(column: int, role: Role) -> int:
        others = [other for other in columns if other != column]
        return max(others, key=lambda other: (roles[other] == role and match_counts[other] > 0, match_counts[other]))

    if source is not None:
        return [_EdgeColumns(source, find_other_end(source, "target") if target is None else target)]
    if target is not None:
        return [_EdgeColumns(find_other_end(target, "source"), target)]

    # "upstream_area" has the name of a source column, but no node names in it.
    has_matches = sorted(match_counts)[-2] > 0
    named_columns = [column for column in columns if roles[column] and (match_counts[column] or not has_matches)]
    sources = [column for column in named_columns if roles[column] == "source"]
    targets = [column for column in named_columns if roles[column] == "target"]
    subjects = [column for column in columns if not roles[column] and match_counts[column]]
    subject = max(subjects, key=lambda column: (_has_node_word(table, column), match_counts[column]), default=None)
    if sources and targets:
        edge = _EdgeColumns(max(sources, key=match_counts.__getitem__), max(targets, key=match_counts.__getitem__))
        if not _lists_neighbours(table, edge, subject):
            return [edge]
    if subject is None:
        return []
    # Each row describes one node, and lists its neighbours in one or more columns.
    upstream_edges = [
        _EdgeColumns(column, subject) for column in _drop_numeric_attributes(table, sources, match_counts)
    ]
    return upstream_edges + [
        _EdgeColumns(subject, column) for column in _drop_numeric_attributes(table, targets, match_counts)
    ]


def _has_node_word(table: Table, column: int) -> bool:
    return bool(NODE_WORDS & set(tokenize_column_name(table.get_name(column))))


def _lists_neighbours(table: Table, edge: _EdgeColumns, subject: int | None) -> bool:
    """Return whether the columns are like `station,upstream,downstream`, where no row is itself an edge."""
    if subject is None or table.count_distinct(subject) < table.row_count:
        return False
    source_words, target_words = (set(tokenize_column_name(table.get_name(column))) for column in edge)
    is_relative = bool(
        source_words & (UPSTREAM_WORDS | {"by"}) and target_words & (DOWNSTREAM_WORDS | {"feeds", "into"})
    )
    return is_relative and (_has_node_word(table, subject) or not NUMBER.fullmatch(table.get_sample(subject, 1)[0]))


def _drop_numeric_attributes(table: Table, columns: Sequence[int], match_counts: Sequence[int]) -> list[int]:
    """Drop a column such as "upstream_km", in which only a few numbers happen to be node ids."""
    return [
        column
        for column in columns
        if 2 * match_counts[column] >= len(_get_filled_sample(table, column)) or len(columns) == 1
    ]


def _require_direction(table: Table, columns: _EdgeColumns, pairs: Sequence[tuple[str, str]]) -> None:
    """Accept left to right under no header or one like `node_1,node_2`. Otherwise the direction must not matter."""
    source_words, target_words = (
        [word for word in tokenize_column_name(table.get_name(column)) if len(word) > 1 and not word.isdecimal()]
        for column in columns
    )
    if source_words == target_words or {(target, source) for source, target in pairs} == set(pairs):
        return
    raise InputError(
        f"{table.origin}: the columns {table.format_columns(columns)} do not say which way an edge goes; set "
        f"{format_option('source_column')} to the one where edges start, or {format_option('undirected', True)}"
    )


def _collect_pairs(
    table: Table, edge_columns: Sequence[_EdgeColumns], node_index: NodeIndex
) -> tuple[list[tuple[str, str]], list[int]]:
    """Return the (source, target) names, and the row that each came from."""
    cells = {column: table.columns[column].to_pylist() for pair in edge_columns for column in pair}
    names = {cell: _split_names(cell, node_index) for cell in set().union(*cells.values())}
    pairs, rows = [], []
    for source_column, target_column in edge_columns:
        for row, (source_cell, target_cell) in enumerate(zip(cells[source_column], cells[target_column], strict=True)):
            for source in names[source_cell]:
                for target in names[target_cell]:
                    pairs.append((source, target))
                    rows.append(row)
            check_edge_count(len(pairs), table.origin)
    return pairs, rows


def _split_names(cell: str, node_index: NodeIndex) -> list[str]:
    """Return no name for a missing value, and several for a list of known names such as "Mill; Weir"."""
    if cell and node_index.contains(cell):
        return [cell]
    if cell.lower() in MISSING_TOKENS:
        return []
    names = list(dict.fromkeys(re.split(r" *[;,|] *", cell)))
    return names if all(map(node_index.contains, names)) else [cell]


def _read_weights(table: Table, edge_columns: set[int], options: ReadOptions) -> EdgeWeights | None:
    """Read the column named as a weight or a distance, or else the first numeric one that is not an id."""
    columns = [
        column
        for column in range(table.column_count)
        if column not in edge_columns
        and any(map(NUMBER.fullmatch, table.get_sample(column)))
        and not ID_WORDS & set(tokenize_column_name(table.get_name(column)))
    ]
    named_columns = [column for column in columns if has_weight_name(table.get_name(column))]
    columns = named_columns or [column for column in columns if column > min(edge_columns)]
    if not columns:
        return None
    needs_exact_values = options.max_distance is not None or options.nearest or options.min_weight is not None
    if not needs_exact_values:  # only zeros and variation matter, so the decimal mark need not be certain
        text = table.get_text(columns[0]).str.replace(",", ".")
        values = pd.to_numeric(text, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    else:
        values = parse_numbers(table, columns[:1], ReadOptions(decimal=options.decimal))[:, 0]
    return EdgeWeights(values, table.get_name(columns[0]))
