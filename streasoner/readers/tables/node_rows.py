"""Reads tables that have a row for each node and a column for each time."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from streasoner.readers.limits import check_node_count
from streasoner.readers.numbers import is_numeric, parse_values
from streasoner.readers.options import ReadOptions
from streasoner.readers.patterns import DATE, classify_cell, is_period_sequence
from streasoner.readers.series import (
    SeriesTable,
    normalize_unique_names,
)
from streasoner.readers.table import Table
from streasoner.readers.tables.columns import (
    has_coordinate_name,
)
from streasoner.readers.tables.duplicates import index_rows
from streasoner.readers.tables.quantities import reject_mixed_quantities
from streasoner.readers.times.columns import TimeColumns, matches_sample
from streasoner.readers.times.parsing import parse_times


def find_dated_columns(table: Table) -> list[int]:
    """Return the columns that are named by dates or years, if the table has a row for each node."""
    header = table.header or ()
    columns = [column for column, name in enumerate(header) if DATE.fullmatch(name)]
    if not columns:
        columns = [column for column, name in enumerate(header) if name.isdecimal()]
        if not is_period_sequence([header[column] for column in columns]) or columns[0] == 0:
            return []
        if any(
            is_numeric(table, 0, ReadOptions()) or matches_sample(DATE, table, column) for column in range(columns[0])
        ):
            return []  # station ids that happen to look like years
    return columns if len(columns) > 2 or 2 * len(columns) > table.column_count else []


def read_node_rows(table: Table, dated_columns: list[int], options: ReadOptions) -> SeriesTable:
    """Read a table that has a row for each node and a column for each step."""
    check_node_count(table.row_count, table.origin)
    if options.node_column:
        label_columns = [table.find_column(options.node_column, "node_column")]
    elif dated_columns:
        label_columns = [column for column in range(dated_columns[0]) if not has_coordinate_name(table, column)]
    else:
        label_columns = [] if is_numeric(table, 0, options) else [0]
    step_columns = dated_columns or [column for column in range(table.column_count) if column not in label_columns]
    if label_columns:
        reject_mixed_quantities(table, label_columns[0], step_columns)
    values = parse_values(table, step_columns, options).T
    names = _build_row_names(table, label_columns, options)
    series = SeriesTable(
        table.origin, pd.DataFrame(values, columns=names), unit=table.unit, has_names=bool(label_columns)
    )
    if label_columns:
        series = replace(series, aliases=_find_row_aliases(table, label_columns, names))
    if not dated_columns:
        return series

    dates = pa.array(map(table.get_name, dated_columns), pa.large_string())
    date_table = Table(f"{table.origin}, header", [dates], np.array(dated_columns) + 1, ("date",), row_label="position")
    times = parse_times(date_table, TimeColumns(0), options)
    frame = index_rows(date_table, [0], times, None, values, options).set_axis(names, axis=1)
    return replace(series, frame=frame, has_times=True, timezone=times.timezone)


def _is_key_column(table: Table, column: int) -> bool:
    return table.count_distinct(column) == table.row_count and "" not in table.get_sample(column, table.row_count)


def _build_row_names(table: Table, label_columns: list[int], options: ReadOptions) -> list[str]:
    """Name rows by the first label column, or if it is not unique, by as many text columns as it takes."""
    if not label_columns:
        return list(map(str, range(table.row_count)))
    if _is_key_column(table, label_columns[0]) or options.node_column:
        return normalize_unique_names(table.get_text(label_columns[0]).tolist(), table.origin)
    labels = []
    for column in label_columns:
        if not all(classify_cell(cell) in ("number", "missing") for cell in table.get_sample(column, table.row_count)):
            labels.append(table.get_text(column).tolist())
            names = [", ".join(filter(None, row)) for row in zip(*labels, strict=True)]
            if "" not in names and len(set(names)) == len(names):
                return normalize_unique_names(names, table.origin)
    key_columns = [column for column in label_columns if _is_key_column(table, column)]
    return normalize_unique_names(table.get_text((key_columns or label_columns)[0]).tolist(), table.origin)


def _find_row_aliases(table: Table, label_columns: list[int], names: list[str]) -> dict[str, str]:
    key_columns = [column for column in label_columns if _is_key_column(table, column)]
    return {label: name for column in key_columns for label, name in zip(table.get_text(column), names, strict=True)}
