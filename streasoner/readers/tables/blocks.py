"""Reads a file as blocks that each have a header, and detects a truncated last line."""

import re
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streasoner.readers.log import log_warning
from streasoner.readers.options import ReadOptions, format_option
from streasoner.readers.patterns import COMMENT_PATTERN, MISSING_TOKENS, MONTH_PATTERN
from streasoner.readers.series import SeriesTable, SourceContext
from streasoner.readers.table import (
    Table,
    UnknownColumnError,
    concatenate_tables,
    format_quoted_list,
    match_cells,
    normalize_node_name,
)
from streasoner.readers.tables.header import apply_header, get_head_rows, infer_cell_types
from streasoner.readers.tables.layouts import read_table
from streasoner.readers.tables.preamble import is_comment
from synth.common.errors import InputError

DATA_CELL_PATTERN = rf"(?i)^(?:[-+.]?\d+(?:$|[^\dsdn]|[sdn].)|{MONTH_PATTERN}\.?[- ]\d)"  # "20d" is a column format
MIN_COMPARED_VALUES = 8


def read_blocks(table: Table, context: SourceContext, options: ReadOptions) -> list[SeriesTable]:
    """Read the series in each block of a table of text cells. Most files have one block.

    Raises:
        InputError: A block is invalid or ambiguous, or the blocks hold different quantities.
    """
    blocks = _split_blocks(table, options)
    if len(blocks) == 1:
        return [read_table(blocks[0], context, options)]

    parts, skipped_errors = [], []
    for block in blocks:
        # A block with a title is one sensor, like a file.
        block_context = context._replace(stem=block.title or context.stem, is_one_of_many=bool(block.title))
        try:
            parts.append(read_table(block, block_context, options))
        except UnknownColumnError as error:
            skipped_errors.append(error)
    if not parts:
        raise skipped_errors[0]
    if skipped_errors:
        log_warning(f"{skipped_errors[0]}; skipped {len(skipped_errors)} of {len(blocks)} blocks for this reason")
    # USGS prefixes each site's column with the number of its time series.
    quantities = [re.sub(r"^\d+_", "", part.quantity) for part in parts if part.quantity]
    if len(set(quantities)) > 1 and not options.column:
        raise InputError(
            f"{table.origin}: its blocks hold {format_quoted_list(quantities)}; "
            f"set {format_option('column')} to the one to read"
        )
    return parts


def _split_blocks(table: Table, options: ReadOptions) -> list[Table]:
    """Return one table with a header for each block of `table`, such as each site of a USGS download.

    Blocks that only repeat the same header, as in concatenated files, are merged.

    Raises:
        InputError: A header is ambiguous, or the file is truncated.
    """
    key_column = _find_key_column(table, options)
    starts = [0] if key_column is None else _find_block_starts(table, key_column)
    if key_column is None or len(starts) == 1:
        blocks = [apply_header(table, options)]
    else:
        sections = [table.select_rows(slice(start, stop)) for start, stop in pairwise([*starts, table.row_count])]
        blocks = []
        for section in sections:
            if match_cells(section.columns[key_column], DATA_CELL_PATTERN).any():
                block = apply_header(section, _move_header_line(sections[0], section, key_column, options))
                blocks.append(replace(block, title=block.title or _find_heading(section)))
    check_last_line(blocks[-1])

    if len({(block.header, block.title, block.column_count) for block in blocks}) == 1 < len(blocks):
        return [concatenate_tables(blocks)]
    return blocks


def _find_key_column(table: Table, options: ReadOptions) -> int | None:
    """Return a column that holds a date or a number in every data row."""
    cell_types = infer_cell_types([row for row in get_head_rows(table, options).values() if not is_comment(row)])
    if "date" in cell_types:
        return cell_types.index("date")
    return 0 if cell_types[:1] == ["number"] else None


def _find_block_starts(table: Table, key_column: int) -> list[int]:
    """Start a block below the last data row before each repeat of a label from the first header."""
    cells = table.columns[key_column]
    is_comment_row = match_cells(table.columns[0], COMMENT_PATTERN)
    data_rows = np.flatnonzero(match_cells(cells, DATA_CELL_PATTERN) & ~is_comment_row)
    if not len(data_rows) or data_rows[0] + len(data_rows) == table.row_count:
        return [0]
    labels = [label for label in cells[: data_rows[0]].to_pylist() if label.lower() not in MISSING_TOKENS]
    is_label = pc.is_in(cells, pa.array(labels, pa.large_string())).to_numpy(zero_copy_only=False) & ~is_comment_row
    repeats = data_rows[0] + np.flatnonzero(is_label[data_rows[0] :])
    return [0, *np.unique(data_rows[np.searchsorted(data_rows, repeats) - 1] + 1).tolist()]


def _move_header_line(first_section: Table, section: Table, key_column: int, options: ReadOptions) -> ReadOptions:
    """Point `header_line`, which refers to the first block, at the same line of `section`."""
    if not options.header_line or options.header_line not in first_section.row_numbers:
        return options
    label = first_section.columns[key_column][first_section.row_numbers.tolist().index(options.header_line)]
    row = pc.index(section.columns[key_column], label).as_py()
    return options.model_copy(update={"header_line": int(section.row_numbers[row]) if row >= 0 else None})


def _find_heading(section: Table) -> str:
    """Return the text of a single cell above a block's header, unless it is a page number."""
    row = section.get_rows(0, 1)[0]
    if any(row[1:]) or is_comment(row) or re.search(r"(?i)\b(page|seite)\b", row[0]):
        return ""
    return normalize_node_name(row[0]) if section.column_count > 1 else ""


def check_last_line(table: Table) -> None:
    """Raise InputError if the last of a text file's data rows was cut off, as by an interrupted download."""
    if table.field_counts is None or table.row_count < 2:
        return
    is_unterminated = table.unterminated_line == table.row_numbers[-1]
    last_count, other_counts = table.field_counts[-1], table.field_counts[:-1]
    expected_count = int(np.median(other_counts)) if is_unterminated else other_counts.min()
    if last_count < expected_count:
        raise InputError(
            f"{table.format_row(-1)}: the last line has {last_count} of {expected_count} fields, so the file appears "
            "to be truncated; complete or delete the line"
        )
    if is_unterminated and _has_lost_decimals(table.columns[-1][-200:].to_pylist()):
        raise InputError(
            f"{table.format_cell(table.row_count - 1, table.column_count - 1)} has fewer decimals than the values "
            "above it, so the file appears to be truncated; delete the line, or end it with a line break"
        )


def _has_lost_decimals(cells: list[str]) -> bool:
    """Return whether only the last cell has no decimals, or fewer than the fixed number that the others have."""
    matches = [re.fullmatch(r"-?\d+(?:[.,](\d*))?", cell) for cell in cells]
    if not matches[-1]:
        return False
    *precisions, last_precision = [len(match[1] or "") for match in matches if match]
    if len(precisions) < MIN_COMPARED_VALUES or last_precision >= min(precisions):
        return False
    return last_precision == 0 or len(set(precisions)) == 1
