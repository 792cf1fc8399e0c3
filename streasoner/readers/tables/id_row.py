"""Tells a header of numeric node ids from a first row of values."""

import numpy as np
import pandas as pd

from streasoner.readers.options import format_option
from streasoner.readers.patterns import CellType
from streasoner.readers.table import Table
from synth.common.errors import InputError


def is_id_row(table: Table, line: int, data_rows: list[list[str]], cell_types: list[CellType]) -> bool:
    """Return whether a first row of integers names the columns, or raise InputError if that is unclear."""
    first_row, *other_rows = data_rows
    columns = [
        column for column, cell_type in enumerate(cell_types) if cell_type == "number" and (column or first_row[0])
    ]
    ids = [first_row[column] for column in columns]
    if "date" in cell_types or len(other_rows) < 2 or not ids:
        return False
    if not all(map(str.isdecimal, ids)) or len(set(ids)) < len(ids):
        return False
    if not first_row[0] and [row[0] for row in other_rows] == list(map(str, range(len(other_rows)))):
        return True  # as pandas saves a matrix

    cells = [row[column] for row in other_rows for column in columns]
    values = pd.to_numeric(pd.Series(cells).str.replace(",", "."), errors="coerce").to_numpy(float)
    frame = pd.DataFrame(values.reshape(len(other_rows), -1))
    numbers = np.array(ids, dtype=float)
    if (frame[0] == numbers[0] + 1 + frame.index).all():
        return False  # the first column counts on from this row
    only_decimals_below = not any(map(str.isdecimal, cells))
    low, high = frame.min(), frame.max()
    is_out_of_range = ((numbers < 2 * low - high) | (numbers > 2 * high - low)).all()
    is_counting = len(ids) > 2 and (np.diff(numbers) == 1).all() and numbers[0] <= 1
    if len(ids) > 1 and (only_decimals_below or (is_out_of_range and (is_counting or numbers.min() > 1000))):
        return True
    if only_decimals_below or is_out_of_range or is_counting:
        raise InputError(
            f"{table.origin}: {table.row_label} {line} could be node ids or values; set "
            f"{format_option('header_line', line)} if it names the columns, or {format_option('header_line', 0)} if not"
        )
    return False
