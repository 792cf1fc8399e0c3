"""Indexes rows by time and node, and resolves or explains rows with the same index."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from streasoner.readers.numbers import is_numeric
from streasoner.readers.options import ReadOptions, Remedy
from streasoner.readers.patterns import UNIT_WORDS
from streasoner.readers.table import Table
from streasoner.readers.tables.quantities import format_mixed_column
from streasoner.readers.times.parsing import RowTimes
from synth.common.errors import InputError

MIN_SYSTEMATIC_FRACTION = 0.2
CLOCK_CHANGE_HOURS = (23, 0, 1, 2, 3)


def index_rows(
    table: Table,
    key_columns: Sequence[int],
    times: RowTimes,
    node_codes: np.ndarray | None,
    values: np.ndarray,
    options: ReadOptions,
) -> pd.DataFrame:
    """Return `values` with a unique index: the time, or (time, node code) in a long table.

    A row that repeats another is dropped, and so is a row whose time is NaT.

    Args:
        table: The rows that `values` came from.
        key_columns: Its time columns, then its node column.
        times: The time of each row.
        node_codes: The node of each row, or None in a wide table.
        values: An array of shape [rows, series].
        options: Its `duplicates` combines different values with the same index.

    Raises:
        InputError: Rows with the same index differ, and `options.duplicates` is not set.
    """
    index = pd.Index(times.values) if node_codes is None else pd.MultiIndex.from_arrays([times.values, node_codes])
    frame = pd.DataFrame(values, index, copy=False)
    has_time = ~pd.isna(times.values)
    is_repeat = index.duplicated() & has_time
    if not is_repeat.any():
        return frame if has_time.all() else frame[has_time]
    groups = frame.groupby(level=list(range(index.nlevels)))
    if options.duplicates is None:
        is_conflict = is_repeat & (groups.transform("max") > groups.transform("min")).any(axis=1).to_numpy()
        if is_conflict.any():
            raise InputError(_explain_conflict(table, key_columns, times, is_conflict, node_codes is not None, options))
    return groups.agg(options.duplicates or "first")


def _explain_conflict(
    table: Table,
    key_columns: Sequence[int],
    times: RowTimes,
    is_conflict: np.ndarray,
    has_node_column: bool,
    options: ReadOptions,
) -> str:
    """Format an error that offers only the options that can resolve the conflicting rows."""
    remedies = []
    if is_conflict.mean() > MIN_SYSTEMATIC_FRACTION:
        time_columns = key_columns[:-1] if has_node_column else key_columns
        label_column = _find_separating_column(table, key_columns, options)
        node_column = _find_separating_column(table, time_columns, options)
        if node_column is not None:
            node_label = table.get_name(node_column) or node_column + 1
            remedies.append(Remedy("node_column", "if that names the nodes", node_label))
        elif label_column is None and not has_node_column and table.column_count > len(key_columns) + 1:
            remedies.append(Remedy("node_column", "if a column names the nodes"))
        if label_column is not None and not is_numeric(table, label_column, options):
            advice = options.format_advice(*remedies, Remedy("duplicates", "to average them", "mean"))
            return format_mixed_column(table, label_column) + advice.replace("; ", ", or ", 1)
    if times.values.dtype.kind == "M" and not times.timezone:
        conflict_times = pd.DatetimeIndex(times.values[is_conflict])
        is_subdaily = (times.values != times.values.astype("datetime64[D]")).any()
        if is_subdaily and conflict_times.hour.isin(CLOCK_CHANGE_HOURS).all():
            remedies.append(Remedy("timezone", "to a zone such as Europe/Berlin if the clocks went back"))
    remedies.append(Remedy("duplicates", "to first, last or mean"))
    cell = table.format_cell(int(is_conflict.argmax()), key_columns[0])
    return f"{cell} is repeated with other values{options.format_advice(*remedies)}"


def _find_separating_column(table: Table, key_columns: Sequence[int], options: ReadOptions) -> int | None:
    """Return a column of few labels that tells apart the rows with the same key, preferring text to numbers."""
    max_label_count = min(table.row_count / 2, 2 * int(np.bincount(table.encode_rows(key_columns)).max()))
    columns = [
        column
        for column in range(table.column_count)
        if column not in key_columns
        and table.get_name(column).lower() not in UNIT_WORDS
        and table.count_distinct(column) <= max_label_count
        and table.encode_rows([*key_columns, column]).max() + 1 > 0.95 * table.row_count
    ]
    return min(columns, key=lambda column: is_numeric(table, column, options), default=None)
