"""Parses cells as numbers. Zero is a value, a missing value is NaN, and anything else is an error."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streasoner.readers.fill_values import mask_fill_values
from streasoner.readers.options import ReadOptions, Remedy, format_option
from streasoner.readers.patterns import GROUPING_MARKS, ID_WORDS, MISSING_TOKENS, NUMBER, NUMBER_PATTERNS
from streasoner.readers.table import Table, match_cells, tokenize_column_name
from synth.common.errors import InputError

DECORATED_NUMBER_PATTERN = r"^[^\pL0-9]{0,2}[0-9][0-9.,]*[^0-9]{0,9}[23]?$"  # "5 m³/s", "<0.1", "$3"


def is_numeric(table: Table, column: int, options: ReadOptions) -> bool:
    """Return whether a column is meant to hold numbers. It may be empty, or have cells that do not parse."""
    cells = table.columns[column]
    if not table.is_text(column):
        return not pa.types.is_timestamp(cells.type)
    if any(map(NUMBER.fullmatch, table.get_sample(column, 3))) or match_cells(cells, f"^(?:{NUMBER.pattern})$").any():
        return True
    is_filled = ~_is_missing(cells, options)
    if not is_filled.any():
        return True
    has_id_name = bool(ID_WORDS & set(tokenize_column_name(table.get_name(column))))
    return not has_id_name and bool(match_cells(cells, DECORATED_NUMBER_PATTERN)[is_filled].mean() > 0.5)


def parse_values(table: Table, columns: Sequence[int], options: ReadOptions) -> np.ndarray:
    """Parse columns of a time series with `parse_numbers`, then apply `mask_fill_values`."""
    values = parse_numbers(table, columns, options)
    mask_fill_values(values, options, lambda row, index: table.format_cell(row, columns[index]))
    return values


def parse_numbers(table: Table, columns: Sequence[int], options: ReadOptions) -> np.ndarray:
    """Parse `columns` with one decimal mark.

    Returns:
        A float64 array of shape [rows, columns], with NaN for a missing value.

    Raises:
        InputError: A cell is not a number, or the decimal mark is ambiguous.
    """
    values = np.empty((len(columns), table.row_count))
    text_indices = []
    for index, column in enumerate(columns):
        if table.is_text(column):
            text_indices.append(index)
        elif pa.types.is_timestamp(table.columns[column].type):
            raise InputError(f"{table.format_cell(0, column)} is a time, not a number")
        else:
            values[index] = table.columns[column].cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    if text_indices and table.row_count:
        # One call for all cells: a wide table has thousands of columns.
        parser = _NumberParser(table, [columns[index] for index in text_indices], options)
        values[text_indices] = parser.parse_cells().reshape(-1, table.row_count)
    return values.T


def cast_cells(cells: pa.Array | pa.ChunkedArray, data_type: pa.DataType) -> np.ndarray | None:
    """Convert machine-formatted text in one step, with NaN or NaT for an empty cell. Return None for other text."""
    try:
        return pc.if_else(pc.equal(cells, ""), None, cells).cast(data_type).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def _is_missing(cells: pa.Array | pa.ChunkedArray, options: ReadOptions) -> np.ndarray:
    tokens = pa.array([*MISSING_TOKENS, *(code.lower() for code in options.missing)], pa.large_string())
    return pc.is_in(pc.utf8_lower(cells), tokens).to_numpy(zero_copy_only=False)


class _NumberParser:
    """Parses the concatenated cells of some text columns, and locates errors in their table."""

    def __init__(self, table: Table, columns: Sequence[int], options: ReadOptions) -> None:
        self.table = table
        self.columns = columns
        self.options = options

    def parse_cells(self) -> np.ndarray:
        cells = pa.chunked_array([self.table.columns[column] for column in self.columns])
        # Semicolons suggest a locale in which "1.234" may be a thousand and more.
        expects_point = self.options.decimal == "." or (not self.options.decimal and self.table.separator != ";")
        if expects_point and (values := cast_cells(cells, pa.float64())) is not None:
            return values

        cells = cells.combine_chunks()
        is_missing = _is_missing(cells, self.options)
        is_infinite = match_cells(cells, r"(?i)^[-+]?inf(inity)?$")
        matches = {mark: match_cells(cells, f"^{pattern}$") for mark, pattern in NUMBER_PATTERNS.items()}
        decimal_mark = self.options.decimal or self._infer_decimal_mark(cells, matches, expects_point)
        self._reject_invalid_cells(cells, ~(matches[decimal_mark] | is_missing | is_infinite), decimal_mark)

        cells = pc.if_else(is_missing, None, cells)
        thousands_mark = "," if decimal_mark == "." else "."
        cells = pc.replace_substring_regex(cells, f"[{GROUPING_MARKS}{thousands_mark}]", "")
        cells = pc.replace_substring(pc.replace_substring(cells, ",", "."), "−", "-")
        return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)

    def _infer_decimal_mark(self, cells: pa.Array, matches: dict[str, np.ndarray], expects_point: bool) -> str:
        point_count = (matches["."] & ~matches[","]).sum()
        comma_count = (matches[","] & ~matches["."]).sum()
        if point_count or comma_count:
            return "." if point_count >= comma_count else ","
        is_ambiguous = matches["."] & matches[","] & match_cells(cells, "," if expects_point else "[.,]")
        if is_ambiguous.any():
            raise InputError(
                f"{self._format_first_cell(is_ambiguous)} may have a decimal mark or a thousands separator; "
                f"set {format_option('decimal')} to '.' or ','"
            )
        return "."

    def _reject_invalid_cells(self, cells: pa.Array, is_invalid: np.ndarray, decimal_mark: str) -> None:
        if not is_invalid.any():
            return
        location = self._format_first_cell(is_invalid)
        if NUMBER.fullmatch(cells[int(is_invalid.argmax())].as_py()):
            raise InputError(f"{location} is not a number with the decimal mark '{decimal_mark}'; correct the cell")
        advice = self.options.format_advice(Remedy("column", "to read other columns")) if len(self.columns) > 1 else ""
        raise InputError(
            f"{location} is not a number; add it to {format_option('missing')} if it marks a missing value{advice}"
        )

    def _format_first_cell(self, mask: np.ndarray) -> str:
        index, row = divmod(int(mask.argmax()), self.table.row_count)
        return self.table.format_cell(row, self.columns[index])
