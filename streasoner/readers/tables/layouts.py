"""Converts a table with a header to series: wide, long, one sensor, or a row for each node."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from streasoner.readers.limits import MIN_CHECKED_VALUES, check_expansion, check_node_count
from streasoner.readers.log import log_warning
from streasoner.readers.numbers import parse_values
from streasoner.readers.options import ReadOptions, Remedy, format_option
from streasoner.readers.patterns import split_unit
from streasoner.readers.series import (
    SensorFile,
    SeriesTable,
    SourceContext,
    name_matrix_columns,
    normalize_unique_names,
    orient_matrix,
)
from streasoner.readers.table import NoDataError, Table, normalize_name, normalize_node_name
from streasoner.readers.tables.columns import (
    Layout,
    find_node_aliases,
    find_node_column,
    find_value_columns,
    has_value_name,
)
from streasoner.readers.tables.duplicates import index_rows
from streasoner.readers.tables.node_rows import find_dated_columns, read_node_rows
from streasoner.readers.tables.quantities import find_unit_in_rows, reject_mixed_quantities, select_quantity
from streasoner.readers.times.columns import TimeColumns, find_time_columns
from streasoner.readers.times.durations import floor_times
from streasoner.readers.times.parsing import RowTimes, parse_times
from synth.common.errors import InputError


def read_table(table: Table, context: SourceContext, options: ReadOptions) -> SeriesTable:
    """Infer the layout of a table of data rows, and read its series.

    Raises:
        InputError: The layout is ambiguous, or a cell is invalid.
    """
    if not table.row_count or not table.column_count:
        raise NoDataError(f"{table.origin}: it has no data rows")
    if tuple(map(str.lower, table.header or ()))[:2] == ("source", "target") and not options.layout:
        raise NoDataError(f"{table.origin}: it has the header of an edge list")
    table, options = select_quantity(table, options)
    dated_columns = find_dated_columns(table)
    if options.nodes_in == "rows" or (dated_columns and not options.nodes_in):
        return read_node_rows(table, dated_columns, options)

    time_columns = find_time_columns(table, options)
    key_columns = time_columns.indices if time_columns else []
    node_column = find_node_column(table, key_columns, options)
    layout: Layout = options.layout or ("sensor" if context.is_one_of_many else "wide")
    if node_column is not None:
        key_columns = [*key_columns, node_column]
        if layout != "sensor" or options.node_column or table.count_distinct(node_column) > 1:
            layout = "long"
    candidate_columns = find_value_columns(table, key_columns, layout, context.stem, options)
    value_columns = candidate_columns if layout == "wide" else candidate_columns[:1]
    if node_column is not None:
        reject_mixed_quantities(table, node_column, value_columns)
    _reject_shifted_cells(table, value_columns)
    values = parse_values(table, value_columns, options)
    table = _extract_unit(table, value_columns)

    if node_column is not None and layout == "long":
        series = _read_long_table(table, time_columns, node_column, values, options)
        return replace(series, quantity=table.get_name(value_columns[0]))
    if time_columns:
        times = parse_times(table, time_columns, options, is_empty_row=np.isnan(values).all(axis=1))
        frame = index_rows(table, time_columns.indices, times, None, values, options)
        series = SeriesTable(table.origin, frame, has_times=True, timezone=times.timezone, unit=table.unit)
    else:
        values = _restore_empty_rows(table, values, options)
        if table.header is None and len(value_columns) > 1:
            values = orient_matrix(values, table.origin, context, options)
            return name_matrix_columns(values, table.origin, context)
        series = SeriesTable(table.origin, pd.DataFrame(values, copy=False), unit=table.unit)

    if layout == "wide":
        return _name_wide_columns(series, table, value_columns, context, options)
    node_id = table.title if node_column is None else normalize_node_name(table.get_sample(node_column, 1)[0])
    name = context.stem or node_id or table.get_name(value_columns[0]) or "0"
    sensor_file = SensorFile(node_id, tuple(map(table.get_name, candidate_columns)))
    return replace(series, frame=series.frame.set_axis([name], axis=1), sensor_file=sensor_file)


def _reject_shifted_cells(table: Table, value_columns: list[int]) -> None:
    """Without a separator to keep its position, an empty cell shifts the cells to its right into other columns."""
    if table.separator == " " and table.field_counts is not None and len(value_columns) > 1:
        is_short = (table.field_counts > min(value_columns)) & (table.field_counts <= max(value_columns))
        if is_short.any():
            raise InputError(
                f"{table.format_row(int(is_short.argmax()))}: a value is absent, and spaces do not show which; "
                "write NA in its place"
            )


def _extract_unit(table: Table, value_columns: list[int]) -> Table:
    """Move a unit that all value columns have in their names, or else a unit column's, to `table.unit`."""
    names, units = zip(*(split_unit(table.get_name(column)) for column in value_columns), strict=True)
    if table.header and len(set(units)) == 1 and units[0]:
        new_names = dict(zip(value_columns, names, strict=True))
        header = tuple(new_names.get(column, name) for column, name in enumerate(table.header))
        return replace(table, header=header, unit=table.unit or units[0])
    return replace(table, unit=table.unit or find_unit_in_rows(table))


def _name_wide_columns(
    series: SeriesTable, table: Table, columns: list[int], context: SourceContext, options: ReadOptions
) -> SeriesTable:
    frame = series.frame
    is_empty = frame.isna().to_numpy().all(axis=0) & (not options.column)
    filled_indices = np.flatnonzero(~is_empty)
    if len(filled_indices) == 1:
        column = columns[filled_indices[0]]
        is_unnamed = not table.get_name(column) or has_value_name(table, column)
        if name := (table.title if len(columns) == 1 or is_unnamed else "") or (context.stem if is_unnamed else ""):
            frame = frame.iloc[:, filled_indices].set_axis([name], axis=1)
            aliases = {table.get_name(column): name, context.stem: name}
            return replace(series, frame=frame, has_names=bool(table.header), aliases=aliases)

    if table.header is None:
        return replace(series, frame=frame.set_axis(list(map(str, range(len(columns)))), axis=1), has_names=False)
    for column in columns:
        if not table.get_name(column):
            problem = "is in a column without a name; if numbers contain commas, they need quotes or another separator"
            table.reject_cells(column, table.get_text(column) != "", problem)
    names = normalize_unique_names([table.get_name(column) for column in columns], table.origin)
    return replace(
        series,
        frame=frame.set_axis(names, axis=1),
        aliases={context.stem: names[0]} if len(names) == 1 else {},
        empty_columns=frozenset(name for name, empty in zip(names, is_empty, strict=True) if empty),
    )


def _restore_empty_rows(table: Table, values: np.ndarray, options: ReadOptions) -> np.ndarray:
    """In a table without times, an empty row may be a step at which every value is missing."""
    steps = table.row_numbers - table.row_numbers[0]
    if steps[-1] == len(steps) - 1 or options.empty_rows == "skip":
        return values
    if options.empty_rows is None:
        line = table.row_numbers[np.argmax(np.diff(steps) > 1)] + 1
        raise InputError(
            f"{table.origin}, {table.row_label} {line}: no values and no time; set "
            f"{format_option('empty_rows', 'gap')} if it is a missing step, or {format_option('empty_rows', 'skip')}"
        )
    check_expansion((steps[-1] + 1) * values.shape[1], values.size, table.origin, "most rows are empty")
    return pd.DataFrame(values, steps).reindex(range(steps[-1] + 1)).to_numpy()


def _read_long_table(
    table: Table, time_columns: TimeColumns | None, node_column: int, values: np.ndarray, options: ReadOptions
) -> SeriesTable:
    node_codes, names = _encode_nodes(table, node_column)
    if time_columns:
        times = parse_times(table, time_columns, options, node_codes, np.isnan(values[:, 0]))
    else:
        times = RowTimes(pd.Series(node_codes).groupby(node_codes).cumcount().to_numpy())
    key_columns = [*(time_columns.indices if time_columns else ()), node_column]
    rows = index_rows(table, key_columns, times, node_codes, values, options)[0]
    return SeriesTable(
        table.origin,
        pivot_rows(rows, names, times.timezone, table.origin, options),
        has_times=time_columns is not None,
        timezone=times.timezone,
        unit=table.unit,
        aliases=find_node_aliases(table, node_column),
    )


def pivot_rows(rows: pd.Series, names: list[str], timezone: str, origin: str, options: ReadOptions) -> pd.DataFrame:
    """Convert values indexed by (time, node code) to a column for each of `names`, within the size limits."""
    times = rows.index.get_level_values(0)
    is_dated = isinstance(times, pd.DatetimeIndex)
    is_sparse = len(names) * times.nunique() > MIN_CHECKED_VALUES
    if is_dated and is_sparse and options.interval:
        times = floor_times(times, options.interval, times.min(), timezone)
        rows = rows.groupby([times, rows.index.get_level_values(1)]).mean()
    advice = options.format_advice(Remedy("interval", "to average them onto one grid")) if is_dated else ""
    check_expansion(len(names) * times.nunique(), len(rows), origin, f"the nodes share too few times{advice}")
    return rows.unstack().reindex(columns=range(len(names))).set_axis(names, axis=1)


def _encode_nodes(table: Table, column: int) -> tuple[np.ndarray, list[str]]:
    """Return each row's node code and the node names. Names that differ only in case or spacing are one node."""
    text = table.get_text(column)
    table.reject_cells(column, text == "", "is empty, where a node name is required")
    codes, labels = text.factorize()
    check_node_count(len(labels), table.origin)
    names_by_key: dict[str, str] = {}
    label_names = pd.Series(
        [names_by_key.setdefault(normalize_name(label), normalize_node_name(label)) for label in labels]
    )
    label_codes, names = label_names.factorize()
    if len(names) < len(labels):
        index = label_names.duplicated().argmax()
        log_warning(f"{table.origin}: '{normalize_node_name(labels[index])}' was read as '{label_names[index]}'")
    return label_codes[codes], list(names)


def attach_times(
    values: np.ndarray, names: Sequence[str], times: pd.Series, origin: str, options: ReadOptions
) -> SeriesTable:
    """Index an array of shape [steps, nodes] by `times`, which are parsed like a table's time column."""
    if len(times) != len(values):
        raise InputError(f"{origin}: {len(times)} times for {len(values)} steps")
    table = Table.from_frame(times.to_frame("time"), origin)
    row_times = parse_times(table, TimeColumns(0), options, is_empty_row=np.isnan(values).all(axis=1))
    frame = index_rows(table, [0], row_times, None, values, options).set_axis(list(names), axis=1)
    return SeriesTable(origin, frame, has_times=True, timezone=row_times.timezone)
