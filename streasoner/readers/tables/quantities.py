"""Selects one quantity from a table that holds several, in its rows or under a two-row header."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streasoner.readers.options import ReadOptions, format_option
from streasoner.readers.patterns import NUMBER, UNIT_WORDS
from streasoner.readers.table import Table, format_quoted_list, normalize_name, tokenize_column_name
from synth.common.errors import InputError

QUANTITY_WORDS = {"parameter", "param", "parm", "quantity", "metric", "measurand", "pollutant", "variable", "element"}
QUANTITY_WORDS |= {"indicator"}
MAX_QUANTITIES = 2_000


def is_quantity_column(table: Table, column: int) -> bool:
    """Return whether a column has a name such as "parameter" or "pollutant_code"."""
    words = set(tokenize_column_name(table.get_name(column)))
    return bool(words & QUANTITY_WORDS) and words <= QUANTITY_WORDS | {"name", "code", "cd", "id", "type"}


def select_quantity(table: Table, options: ReadOptions) -> tuple[Table, ReadOptions]:
    """Apply each entry of `options.column` that names a quantity and not a column.

    Returns:
        The rows or columns of that quantity, and the options without the entries that were applied.

    Raises:
        InputError: A two-row header has several quantities for each node, and none is selected.
    """
    remaining_names = []
    for name in options.column:
        selected = None
        if table.find_named_column(name) is None:
            selected = _select_header_label(table, name) or _select_rows(table, name)
        if selected is None:
            _reject_unknown_quantity(table, name)
            remaining_names.append(name)
        table = selected or table
    if len(remaining_names) < len(options.column):
        options = options.model_copy(update={"column": tuple(remaining_names)})
    if not options.column and options.layout != "wide":
        _reject_crossed_header(table)
    return table, options


def _select_header_label(table: Table, name: str) -> Table | None:
    """Keep the columns labelled `name` in one header row, and name them by the other row."""
    for level, other_level in zip(table.header_levels, reversed(table.header_levels), strict=True):
        matches = {column for column, label in enumerate(level) if normalize_name(label) == normalize_name(name)}
        if matches:
            key_columns = _find_header_key_columns(table)
            header = tuple(
                other_level[column] if column in matches else table.get_name(column)
                for column in range(table.column_count)
            )
            return replace(table, header=header, header_levels=()).select_columns(sorted(matches | key_columns))
    return None


def _find_header_key_columns(table: Table) -> set[int]:
    """Return the columns, such as the time, that have one name in a two-row header."""
    labels = zip(*table.header_levels, strict=True)
    return {column for column, (upper, lower) in enumerate(labels) if upper == lower or not (upper and lower)}


def _reject_crossed_header(table: Table) -> None:
    key_columns = _find_header_key_columns(table)
    levels = [
        [label for column, label in enumerate(level) if column not in key_columns] for level in table.header_levels
    ]
    if levels and all(1 < len(set(level)) < len(level) for level in levels):
        raise InputError(
            f"{table.origin}: the header has {format_quoted_list(levels[0], 4)} above "
            f"{format_quoted_list(levels[1], 4)}; set {format_option('column')} to the quantity to read"
        )


def _select_rows(table: Table, name: str) -> Table | None:
    """Keep the rows that have `name` in a column of labels. A number is sought only in a quantity column."""
    columns = [column for column in range(table.column_count) if is_quantity_column(table, column)]
    if not NUMBER.fullmatch(name):
        columns += [
            column
            for column in range(table.column_count)
            if table.is_text(column) and not any(map(NUMBER.fullmatch, table.get_sample(column, 3)))
        ]
    for column in columns:
        codes, labels = table.get_text(column).factorize()
        if len(labels) > MAX_QUANTITIES:
            continue
        matches = [code for code, label in enumerate(labels) if normalize_name(label) == normalize_name(name)]
        if matches:
            return table.select_rows(np.isin(codes, matches))
    return None


def _reject_unknown_quantity(table: Table, name: str) -> None:
    """Raise InputError, listing the table's quantities if it has any, unless `name` selects a column."""
    try:
        table.find_column(name, "column")
    except InputError as error:
        columns = [column for column in range(table.column_count) if is_quantity_column(table, column)]
        if not columns:
            raise
        raise InputError(f"{error}, or of {format_quoted_list(table.get_text(columns[0]).unique())}") from None


def reject_mixed_quantities(table: Table, node_column: int, value_columns: Sequence[int]) -> None:
    """Raise InputError if one node's rows belong to several quantities, even at different times."""
    for column in range(table.column_count):
        if column == node_column or column in value_columns or not is_quantity_column(table, column):
            continue
        if table.encode_rows([node_column, column]).max() >= table.count_distinct(node_column):
            raise InputError(format_mixed_column(table, column))


def format_mixed_column(table: Table, column: int) -> str:
    """Format the error for a column whose labels separate several series of one node."""
    labels = format_quoted_list(table.get_text(column).unique())
    return (
        f"{table.origin}: column {table.format_columns([column])} mixes {labels}; "
        f"add the one to read to {format_option('column')}"
    )


def find_unit_in_rows(table: Table) -> str:
    """Return the unit in a column named "unit", if all rows that have one agree."""
    for column in range(table.column_count):
        if table.get_name(column).lower() in UNIT_WORDS:
            units = set(table.get_text(column).unique()) - {""}
            return units.pop() if len(units) == 1 else ""
    return ""
