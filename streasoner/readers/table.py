"""A table of uninterpreted cells, and the normalization of node and column names."""

import functools
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from streasoner.readers.limits import check_node_count, check_padding, check_value_count
from streasoner.readers.options import format_option
from synth.common.errors import InputError

TEXT_DTYPE = pd.StringDtype("pyarrow")
SAMPLE_ROW_COUNT = 20


class NoDataError(InputError):
    """The input holds no time series. It may be a graph or a description that was passed by mistake."""


class UnknownColumnError(InputError):
    """A read option names a column that the table does not have."""


@dataclass(frozen=True, eq=False)
class Table:
    """Cells stored by column. A text column holds stripped strings and no nulls.

    Attributes:
        origin: The name of the source in messages.
        row_numbers: Each row's position in the source, from 1.
        header: The column names, or None if there are none or they are still among the cells.
        header_levels: Both rows of a two-row header, such as stations above quantities.
        row_label: What messages call a row: "line" or "row".
        separator: The separator of a text file.
        field_counts: The number of fields in each line of a text file.
        unterminated_line: The number of the last line, if it lacks a line break.
        title: The node name that the lines above the header give.
    """

    origin: str
    columns: Sequence[pa.Array]
    row_numbers: np.ndarray
    header: tuple[str, ...] | None = None
    header_levels: tuple[tuple[str, ...], ...] = ()
    row_label: str = "row"
    separator: str = ""
    field_counts: np.ndarray | None = None
    unterminated_line: int | None = None
    title: str = ""
    unit: str = ""

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, origin: str) -> Self:
        """Convert a DataFrame. Its index becomes the first columns, unless it only counts rows."""
        check_value_count(frame.size, origin)
        check_node_count(frame.shape[1], origin)
        index_names = []
        series = [column for _, column in frame.items()]
        if frame.index.name is not None or not pd.api.types.is_integer_dtype(frame.index):
            index_names = [str(name or "") for name in frame.index.names]
            series = [pd.Series(frame.index.get_level_values(level)) for level in range(len(index_names))] + series

        names = [str(name).strip() for name in frame.columns]
        header_levels: tuple[tuple[str, ...], ...] = ()
        if isinstance(frame.columns, pd.MultiIndex):
            names = [" ".join(map(str, labels)).strip() for labels in frame.columns]
            if frame.columns.nlevels == 2:
                levels = zip(*frame.columns, strict=True)
                header_levels = tuple((*index_names, *map(str, level)) for level in levels)
        columns = [_convert_series(column) for column in series]
        return cls(origin, columns, np.arange(1, len(frame) + 1), (*index_names, *names), header_levels)

    @property
    def column_count(self) -> int:
        return len(self.columns)

    @property
    def row_count(self) -> int:
        return len(self.row_numbers)

    def get_name(self, column: int) -> str:
        return self.header[column] if self.header else ""

    def is_text(self, column: int) -> bool:
        return self.columns[column].type == pa.large_string()

    def get_text(self, column: int) -> pd.Series:
        """Return a column as strings, with "" for an empty cell, indexed by row position."""
        cells = self.columns[column]
        if not self.is_text(column):
            cells = _convert_to_text(cells.to_pandas())
        return pd.Series(TEXT_DTYPE.__from_arrow__(cells))

    def get_sample(self, column: int, row_count: int = SAMPLE_ROW_COUNT) -> list[str]:
        """Return the first cells of a column as strings."""
        return ["" if cell is None else str(cell) for cell in self.columns[column][:row_count].to_pylist()]

    def get_rows(self, start: int, stop: int) -> list[list[str]]:
        """Return a range of rows of a table whose columns are all text."""
        return [list(row) for row in zip(*(cells[start:stop].to_pylist() for cells in self.columns), strict=True)]

    def is_empty(self, column: int) -> bool:
        """Return whether no cell of a text column is filled."""
        cells = self.columns[column]
        return not (len(cells) and cells[0].as_py()) and not pc.max(pc.binary_length(cells)).as_py()

    def count_distinct(self, column: int) -> int:
        return pc.count_distinct(self.columns[column], mode="all").as_py()

    def encode_rows(self, columns: Iterable[int]) -> np.ndarray:
        """Number the rows so that two get the same code exactly when they are equal in `columns`."""
        codes = np.zeros(self.row_count, dtype=np.int64)
        for column in columns:
            encoded = self.columns[column].dictionary_encode(null_encoding="encode")
            codes = pd.factorize(codes * len(encoded.dictionary) + encoded.indices.to_numpy())[0]
        return codes

    def select_rows(self, rows: slice | np.ndarray) -> Self:
        """Return the rows in a slice or a boolean mask."""
        if isinstance(rows, slice):
            columns = [cells[rows] for cells in self.columns]
        elif rows.all():
            return self
        else:
            mask = pa.array(rows)
            columns = [cells.filter(mask) for cells in self.columns]
        field_counts = None if self.field_counts is None else self.field_counts[rows]
        return replace(self, columns=columns, row_numbers=self.row_numbers[rows], field_counts=field_counts)

    def select_columns(self, columns: Sequence[int]) -> Self:
        return replace(
            self,
            columns=[self.columns[column] for column in columns],
            header=self.header and tuple(self.header[column] for column in columns),
            header_levels=tuple(tuple(level[column] for column in columns) for level in self.header_levels),
        )

    def find_named_column(self, name: str) -> int | None:
        """Return the index of the column called `name`, preferring an exact match to a normalized one."""
        header = self.header or ()
        if name in header:
            return header.index(name)
        normalized_header = [normalize_name(column_name) for column_name in header]
        return normalized_header.index(normalize_name(name)) if normalize_name(name) in normalized_header else None

    def find_column(self, name: str, option: str) -> int:
        """Return the index of the column that the read option `option` selects.

        `name` is a column's name, its number from 1, or a distinctive part of its name, such as `rain` for
        `rain (mm)` or `00060` for `7_00060_00003`.

        Raises:
            UnknownColumnError: No column matches, or several do.
        """
        if (column := self.find_named_column(name)) is not None:
            return column
        if re.fullmatch(r"[1-9]\d{0,5}", name) and int(name) <= self.column_count:
            return int(name) - 1
        pattern = re.compile(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", re.IGNORECASE)
        matches = [column for column in range(self.column_count) if pattern.search(self.get_name(column))]
        # A flag column repeats the name of its value column, with a suffix.
        if matches and all(self.get_name(column).startswith(self.get_name(matches[0]) + "_") for column in matches[1:]):
            return matches[0]
        choices = self.format_columns(matches or range(self.column_count))
        raise UnknownColumnError(f"{self.origin}: {format_option(option)} is '{name}', but must be one of {choices}")

    def format_columns(self, columns: Iterable[int]) -> str:
        """List columns for a message, by name or else by number."""
        labels = [f"'{name}'" if (name := self.get_name(column)) else str(column + 1) for column in columns]
        return format_name_list(labels)

    def format_row(self, row: int) -> str:
        """Locate the row at position `row` for a message: "flow.csv, line 7"."""
        return f"{self.origin}, {self.row_label} {self.row_numbers[row]}"

    def format_cell(self, row: int, column: int) -> str:
        """Locate and quote a cell for a message: "flow.csv, line 7, column 'Mill': 'ice'"."""
        cell = self.columns[column][row].as_py()
        text = "" if cell is None else normalize_node_name(str(cell)[:60])
        return f"{self.format_row(row)}, column {self.format_columns([column])}: '{text}'"

    def reject_cells(self, column: int, is_invalid: np.ndarray | pd.Series, problem: str) -> None:
        """Raise InputError about the first cell of `column` where `is_invalid` is true, if there is one."""
        mask = np.asarray(is_invalid, dtype=bool)
        if mask.any():
            raise InputError(f"{self.format_cell(int(mask.argmax()), column)} {problem}")


def concatenate_tables(tables: Sequence[Table]) -> Table:
    """Stack the rows of text tables from one file, padding narrow ones with empty columns."""
    column_count = max(table.column_count for table in tables)
    field_counts = None
    if tables[0].field_counts is not None:
        field_counts = np.concatenate([table.field_counts for table in tables if table.field_counts is not None])
        check_padding(field_counts, column_count, tables[0].origin)
    padded_tables = []
    for table in tables:
        padding = pa.repeat(pa.scalar("", pa.large_string()), table.row_count)
        padded_tables.append([*table.columns, *[padding] * (column_count - table.column_count)])
    return replace(
        tables[0],
        columns=[pa.concat_arrays(list(parts)) for parts in zip(*padded_tables, strict=True)],
        row_numbers=np.concatenate([table.row_numbers for table in tables]),
        field_counts=field_counts,
    )


def _convert_series(series: pd.Series) -> pa.Array:
    if series.dtype.kind not in "iufbM" or isinstance(series.dtype, pd.SparseDtype):
        return _convert_to_text(series)
    return _combine_chunks(pa.array(series))


def _convert_to_text(series: pd.Series) -> pa.Array:
    return _combine_chunks(pa.array(series.astype(TEXT_DTYPE).fillna("").str.strip(), pa.large_string()))


def _combine_chunks(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells


def match_cells(cells: pa.Array | pa.ChunkedArray, pattern: str) -> np.ndarray:
    """Return a mask of the text cells in which the RE2 expression `pattern` is found."""
    return pc.match_substring_regex(cells, pattern).to_numpy(zero_copy_only=False)


def normalize_node_name(text: str) -> str:
    """Apply Unicode NFC and collapse whitespace. Control characters, which a terminal would obey, become spaces."""
    return " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", unicodedata.normalize("NFC", text)).split())


def normalize_name(name: str) -> str:
    """Return a key that ignores case, spacing, underscores, Unicode form and the formatting of an integer."""
    name = " ".join(unicodedata.normalize("NFKC", normalize_node_name(name)).casefold().replace("_", " ").split())
    integer = re.fullmatch(r"0*(\d+)(?:\.0+)?", name)
    return integer[1] if integer else name


@functools.lru_cache(maxsize=32_768)
def tokenize_column_name(name: str) -> tuple[str, ...]:
    """Split a column name into lower-case words and numbers, dropping anything in brackets."""
    name = re.sub(r"[(\[].*", "", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))
    return tuple(re.findall(r"[^\W\d_]+|\d+", name.casefold()))


def format_name_list(names: Sequence[str], max_count: int = 8) -> str:
    """Join the first `max_count` names with commas, and count the rest."""
    text = ", ".join(names[:max_count])
    return f"{text} and {len(names) - max_count} more" if len(names) > max_count else text


def format_quoted_list(names: Iterable[str], max_count: int = 8) -> str:
    """Like `format_name_list`, with each distinct name once and in quotes."""
    return format_name_list([f"'{normalize_node_name(name)}'" for name in dict.fromkeys(names)], max_count)


def suggest_names(name: str, known_names: Sequence[str]) -> str:
    """Return a clause that gives the known name closest to `name`, or lists some if none is close."""
    matches = get_close_matches(name, known_names, n=1)
    return f"the nearest is '{matches[0]}'" if matches else f"the series are {format_name_list(known_names)}"
