"""Finds the node column and the value columns of a table."""

import re
from collections.abc import Container, Sequence
from typing import Literal, NamedTuple

import numpy as np

from streasoner.readers.log import log_warning
from streasoner.readers.numbers import is_numeric
from streasoner.readers.options import ReadOptions, Remedy, format_option
from streasoner.readers.patterns import COORDINATE_NAMES, ID_WORDS, NODE_WORDS, VALUE_NAMES
from streasoner.readers.table import NoDataError, Table, normalize_name, normalize_node_name, tokenize_column_name
from streasoner.readers.tables.quantities import is_quantity_column
from streasoner.readers.times.columns import has_time_name
from synth.common.errors import InputError

Layout = Literal["wide", "long", "sensor"]

FLAG_WORDS = {"status", "flag", "flags", "quality", "qc", "qcode", "qualifier", "cd", "completeness"}
FLAG_WORDS |= {"comment", "comments", "remark", "remarks", "attributes", "record"}
ID_NUMBER = re.compile(r"(?!9+$)\d{3,}")  # all nines is a code for a missing value
MIN_REPEATED_TIME_FRACTION = 0.3
MAX_DUPLICATE_ROW_FRACTION = 0.15


def has_node_name(table: Table, column: int) -> bool:
    """Return whether a column has a name such as "station" or "site_no"."""
    words = tokenize_column_name(table.get_name(column))
    if len(words) > 2 and words[-2] in NODE_WORDS - {"series"} and words[-1] in ID_WORDS:  # "monitoring_site_id"
        return True
    return bool(words) and set(words) <= NODE_WORDS | ID_WORDS


def has_value_name(table: Table, column: int) -> bool:
    """Return whether a column's name, such as "value", says nothing about what was measured or where."""
    return " ".join(tokenize_column_name(table.get_name(column))) in VALUE_NAMES


def has_coordinate_name(table: Table, column: int) -> bool:
    """Return whether a column has a name such as "lat" or "longitude"."""
    return " ".join(tokenize_column_name(table.get_name(column))) in COORDINATE_NAMES


def find_node_column(table: Table, time_columns: Sequence[int], options: ReadOptions) -> int | None:
    """Return the column that names each row's node, or None if the table is not long.

    Raises:
        InputError: Several columns could name the nodes, and they group the rows differently.
    """
    if options.node_column:
        return table.find_column(options.node_column, "node_column")
    if options.layout == "long" and not time_columns:
        raise InputError(f"{table.origin}: a long table without times requires {format_option('node_column')}")
    if options.layout == "wide" or not time_columns:
        return None
    ranks = _rank_node_candidates(table, time_columns, options)
    best_columns = [column for column, rank in ranks.items() if rank == min(ranks.values())]
    if not best_columns and options.layout != "long":
        return None
    if best_columns and all(_groups_rows_alike(table, best_columns[0], column) for column in best_columns[1:]):
        return best_columns[0]
    choices = table.format_columns(best_columns or range(table.column_count))
    raise InputError(f"{table.origin}: set {format_option('node_column')} to the one of {choices} that names the nodes")


class _CandidateRank(NamedTuple):
    """The drawbacks of a column as the node column, the most serious first. Lower ranks are better."""

    holds_quantities: bool
    leaves_times_repeated: bool
    lacks_node_name: bool
    is_numeric: bool


def _rank_node_candidates(table: Table, time_columns: Sequence[int], options: ReadOptions) -> dict[int, _CandidateRank]:
    """Rank the columns that have the name of a node column, or that tell apart the rows with the same time."""
    rows_per_time = np.bincount(table.encode_rows(time_columns))
    has_repeated_times = 1 - len(rows_per_time) / table.row_count > MIN_REPEATED_TIME_FRACTION
    columns = [column for column in range(table.column_count) if column not in time_columns]
    quantity_columns = [column for column in columns if has_repeated_times and is_quantity_column(table, column)]
    has_several_quantities = any(table.count_distinct(column) > 1 for column in quantity_columns)

    ranks = {}
    for column in columns:
        is_named = has_node_name(table, column) or column in quantity_columns
        if len(columns) == 1 or not (is_named or has_repeated_times):
            continue
        if table.is_text(column) and table.is_empty(column):
            continue
        if not has_repeated_times:
            is_candidate = _holds_few_ids(table, column, options)
        else:
            is_candidate = is_named or _separates_rows(table, column, time_columns, int(rows_per_time.max()), options)
        if is_candidate:
            is_constant = table.count_distinct(column) == 1
            ranks[column] = _CandidateRank(
                holds_quantities=column in quantity_columns,
                leaves_times_repeated=has_repeated_times and is_constant and not has_several_quantities,
                lacks_node_name=not is_named,
                is_numeric=is_numeric(table, column, options),
            )
    return ranks


def _holds_few_ids(table: Table, column: int, options: ReadOptions) -> bool:
    """Return whether a column such as "gauge" holds ids, as opposed to the values of a node with that name."""
    label_count = table.count_distinct(column)
    if label_count > max(1, table.row_count / 2):
        return False
    has_id_word = bool(set(tokenize_column_name(table.get_name(column))) & ID_WORDS)
    is_constant_id = label_count == 1 and bool(ID_NUMBER.fullmatch(table.get_sample(column, 1)[0]))
    return has_id_word or is_constant_id or not is_numeric(table, column, options)


def _separates_rows(
    table: Table, column: int, time_columns: Sequence[int], max_rows_per_time: int, options: ReadOptions
) -> bool:
    """Return whether a column has few labels, and rows with the same time almost always differ in it."""
    label_count = table.count_distinct(column)
    if label_count > table.row_count / 2:
        return False
    if label_count > 2 * max_rows_per_time and is_numeric(table, column, options):
        return False
    distinct_row_count = int(table.encode_rows([*time_columns, column]).max()) + 1
    return 1 - distinct_row_count / table.row_count < MAX_DUPLICATE_ROW_FRACTION


def _groups_rows_alike(table: Table, first_column: int, second_column: int) -> bool:
    return np.array_equal(table.encode_rows([first_column]), table.encode_rows([second_column]))


def find_node_aliases(table: Table, node_column: int) -> dict[str, str]:
    """Map the values of other id or name columns to the node names, so that a graph may use either."""
    aliases: dict[str, str] = {}
    for column in range(table.column_count):
        if column != node_column and has_node_name(table, column) and _groups_rows_alike(table, node_column, column):
            names = map(normalize_node_name, table.get_text(node_column).unique())
            aliases.update(zip(table.get_text(column).unique(), names, strict=False))
    return aliases


def find_value_columns(
    table: Table, key_columns: Sequence[int], layout: Layout, file_stem: str, options: ReadOptions
) -> list[int]:
    """Return the columns that may hold values: one in a long table, and all candidates in any other.

    Args:
        table: The data rows.
        key_columns: The time columns and the node column.
        layout: The table's layout.
        file_stem: The stem of the file's name, which often contains the sensor's id.
        options: Its `column` overrides the search.

    Raises:
        NoDataError: No column holds numbers.
        InputError: A long table has several value columns.
    """
    if options.column:
        if layout != "wide" and len(options.column) > 1:
            advice = options.format_advice(Remedy("layout", "if each column is a node", "wide"))
            raise InputError(f"{table.origin}: only a wide table takes several {format_option('column')}{advice}")
        return [table.find_column(name, "column") for name in options.column]

    other_columns = [column for column in range(table.column_count) if column not in key_columns]
    names = {normalize_name(table.get_name(column)) for column in other_columns}
    flag_columns = {column for column in other_columns if _is_flag_name(normalize_name(table.get_name(column)), names)}
    numeric_columns = [
        column
        for column in other_columns
        if is_numeric(table, column, options) and not (key_columns and has_time_name(table, column))
    ]
    if not numeric_columns:
        raise NoDataError(f"{table.origin}: no column of values was found")

    def exclude(excluded_columns: Container[int]) -> list[int]:
        return [column for column in columns if column not in excluded_columns] or columns

    columns = numeric_columns
    columns = exclude(flag_columns)
    columns = exclude({column for column in columns if _is_constant_id(table, column, key_columns, layout, file_stem)})
    if layout != "wide":
        columns = exclude({column for column in columns if _has_id_name(table, column)})
        columns = exclude({column for column in columns if has_coordinate_name(table, column)})
        columns = exclude({column for column in columns if not has_value_name(table, column)})
        columns = exclude(
            {column for column in columns if table.get_name(column) == "y"}
        )  # a coordinate beside "value"
        columns = exclude({column for column in columns if table.is_text(column) and table.is_empty(column)})
    if layout == "long" and len(columns) > 1:
        has_one_node = table.count_distinct(key_columns[-1]) == 1
        advice = f", or set {format_option('layout', 'wide')} for all" if has_one_node and not options.layout else ""
        choices = table.format_columns(columns)
        raise InputError(
            f"{table.origin}: columns {choices} all hold values; "
            f"add the one to read to {format_option('column')}{advice}"
        )

    used_columns = columns if layout == "wide" else columns[:1]
    if ignored_columns := sorted(set(other_columns) - set(used_columns) - (flag_columns - set(numeric_columns))):
        log_warning(f"{table.origin}: ignored column {table.format_columns(ignored_columns)}")
    return columns


def _is_flag_name(name: str, other_names: Container[str]) -> bool:
    """Return whether `name` is that of a quality flag. "Mill flag" is one only beside "Mill"."""
    stem, _, last_word = name.removesuffix(" code").rpartition(" ")
    return (last_word in FLAG_WORDS and (not stem or stem in other_names)) or stem == "qn"


def _has_id_name(table: Table, column: int) -> bool:
    return bool(set(tokenize_column_name(table.get_name(column))[-1:]) & ID_WORDS)


def _is_constant_id(table: Table, column: int, key_columns: Sequence[int], layout: Layout, file_stem: str) -> bool:
    """Return whether a column repeats one id or coordinate, as opposed to a sensor whose value never changes."""
    first_cell, *other_cells = table.get_sample(column, 2)
    if other_cells != [first_cell] or not first_cell or table.count_distinct(column) > 1:
        return False
    name = table.get_name(column)
    if _has_id_name(table, column) or has_coordinate_name(table, column):
        return True
    if not first_cell.isdecimal():
        return False
    if key_columns and column < key_columns[0]:
        return True
    if not ID_NUMBER.fullmatch(first_cell):
        return False
    # In a wide table a sensor may well be stuck at a short or round number.
    is_arbitrary = first_cell[0] == "0" or (len(first_cell) > 4 and not first_cell.endswith("00"))
    return (
        layout != "wide" or is_arbitrary or name.lower().endswith("id") or first_cell in re.findall(r"\d+", file_stem)
    )
