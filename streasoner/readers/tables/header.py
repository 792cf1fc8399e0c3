"""Separates the preamble, the header, the data rows and the footer of a table of text cells."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np

from streasoner.readers.log import log_warning
from streasoner.readers.options import ReadOptions, Remedy, format_option
from streasoner.readers.patterns import (
    CLOCK,
    COMMENT_PATTERN,
    COUNTER_NAMES,
    MISSING_TOKENS,
    NUMBER,
    TIME_WORDS,
    UNIT,
    UNIT_WORDS,
    CellType,
    classify_cell,
    is_period_sequence,
)
from streasoner.readers.table import NoDataError, Table, match_cells, tokenize_column_name
from streasoner.readers.tables.id_row import is_id_row
from streasoner.readers.tables.preamble import Rows, find_title, find_unit, is_comment
from synth.common.errors import InputError

HEAD_ROW_COUNT = 500
HEAD_CELL_COUNT = 20_000
CLASSIFIED_COLUMN_COUNT = 40
MAX_FOOTER_ROWS = 10
FOOTER_LABEL = re.compile(r"(grand )?(totals?|sum|summe|gesamt|mean|average|min|max|minimum|maximum):?", re.IGNORECASE)


def apply_header(table: Table, options: ReadOptions) -> Table:
    """Return the data rows of `table`, with the header, the unit and the title that stand above them.

    Raises:
        NoDataError: No row holds numbers.
        InputError: The header is ambiguous.
    """
    table = _drop_footer(table)
    rows = get_head_rows(table, options)
    header_line = options.header_line
    if header_line and header_line not in rows:
        raise InputError(f"{table.origin}: {format_option('header_line')} is {header_line}, but that line is empty")
    candidate_rows = {line: row for line, row in rows.items() if line > (header_line or 0) and not is_comment(row)}
    cell_types = infer_cell_types(list(candidate_rows.values()))
    first_data_line = _find_first_data_line(candidate_rows, cell_types)
    if first_data_line is None:
        raise NoDataError(f"{table.origin}: no rows of numbers were found")
    preamble = {line: _uncomment(row, table) for line, row in rows.items() if line < first_data_line}
    data_rows = [row for line, row in candidate_rows.items() if line >= first_data_line]

    if header_line is not None:
        header_lines = [header_line] if header_line else []
    else:
        header_lines = _find_header_lines(table, rows, preamble, data_rows, cell_types)
        if not header_lines and not options.names and is_id_row(table, first_data_line, data_rows, cell_types):
            header_lines = [first_data_line]
            preamble[first_data_line] = data_rows[0]
            first_data_line += 1
    _check_skipped_rows(table, rows, header_lines, first_data_line, options)

    if table.separator == " " and len(header_lines) == 1:
        preamble[header_lines[0]] = _align_short_header(preamble[header_lines[0]], data_rows[-1])

    table = table.select_rows(slice(int(np.searchsorted(table.row_numbers, first_data_line)), None))
    table = table.select_rows(~match_cells(table.columns[0], COMMENT_PATTERN))
    table = _set_header(table, [preamble[line] for line in header_lines], _get_index_names(preamble, header_lines))
    first_header_line = min(header_lines, default=first_data_line)
    title = find_title({line: row for line, row in rows.items() if line < first_header_line})
    kept_columns = [
        column for column in range(table.column_count) if table.get_name(column) or not table.is_empty(column)
    ]
    return replace(table.select_columns(kept_columns), title=title, unit=_find_header_unit(preamble, header_lines))


def get_head_rows(table: Table, options: ReadOptions) -> Rows:
    """Return enough rows, by line number, to reach well below any preamble."""
    comment_count = int(match_cells(table.columns[0][:5000], COMMENT_PATTERN).sum())
    row_count = min(HEAD_ROW_COUNT, max(40, HEAD_CELL_COUNT // table.column_count))
    row_count += comment_count + min(options.header_line or 0, table.row_count)
    return dict(zip(table.row_numbers[:row_count].tolist(), table.get_rows(0, row_count), strict=True))


def infer_cell_types(rows: list[list[str]]) -> list[CellType]:
    """Return the most common type in each of the first columns, from the last of `rows`."""
    last_rows = rows[::-1][: min(9, len(rows) // 2)] or rows
    cell_types = []
    for cells in zip(*(row[:CLASSIFIED_COLUMN_COUNT] for row in last_rows), strict=True):
        counts = Counter(map(classify_cell, cells))
        del counts["missing"]
        cell_types.append(counts.most_common(1)[0][0] if counts else "missing")
    return cell_types


def _drop_footer(table: Table) -> Table:
    start = max(1, table.row_count - MAX_FOOTER_ROWS)
    stop = table.row_count
    for row in reversed(table.get_rows(start, stop)):
        label, *rest = row
        is_remark = bool(rest) and not any(rest) and label.lower() not in MISSING_TOKENS
        is_remark = is_remark and not re.match(r"[-+.]?\d", label)
        if not (is_remark or FOOTER_LABEL.fullmatch(label) or is_comment(row)):
            break
        stop -= 1
        if not is_comment(row):
            log_warning(f"{table.format_cell(stop, 0)} is a footer and was ignored")
    return table if stop == table.row_count else table.select_rows(slice(stop))


def _uncomment(row: list[str], table: Table) -> list[str]:
    """Remove a leading "#", which some formats put before the header."""
    if row[0] == "#" and table.separator == " ":
        return [*row[1:], ""]
    return [row[0].removeprefix("#").strip(), *row[1:]]


def _align_short_header(header: list[str], data_row: list[str]) -> list[str]:
    """Insert the name that a whitespace-separated header lacks: that of the time of day, or of the dates."""
    if sum(map(bool, header)) != sum(map(bool, data_row)) - 1 or classify_cell(data_row[0]) != "date":
        return header
    if CLOCK.fullmatch(data_row[1]):
        return [header[0], "", *header[1:-1]]
    return header if set(tokenize_column_name(header[0])) & TIME_WORDS else ["", *header[:-1]]


def _is_data_row(row: list[str], cell_types: list[CellType]) -> bool:
    if row[0].endswith(":"):
        return False
    if "date" in cell_types:
        return classify_cell(row[cell_types.index("date")]) == "date"
    numeric_cells = [cell for cell, cell_type in zip(row, cell_types, strict=False) if cell_type == "number"]
    found_types = list(map(classify_cell, numeric_cells))
    if cell_types[0] == "number" and found_types[0] == "text":
        return False
    if "date" in found_types or (cell_types[0] == "text" and is_period_sequence(numeric_cells)):
        return False
    return found_types.count("number") > found_types.count("text") or set(map(classify_cell, row)) == {"missing"}


def _find_first_data_line(rows: Rows, cell_types: list[CellType]) -> int | None:
    """Return the first line of the first run of data rows. A lone number or date above the header starts no run."""
    min_filled_count = min(2, sum(cell_type != "missing" for cell_type in cell_types))
    run_start = None
    for line, row in rows.items():
        if not _is_data_row(row, cell_types):
            run_start = None
            continue
        run_start = run_start or line
        if sum(map(bool, row)) >= min_filled_count:
            break
    return run_start


def _is_unit_row(row: list[str]) -> bool:
    cells = [cell for cell in row[1:] if cell]
    return bool(cells) and (
        row[0].lower() in UNIT_WORDS or 2 * sum(map(bool, map(UNIT.fullmatch, cells))) >= len(cells)
    )


def _find_header_unit(preamble: Rows, header_lines: list[int]) -> str:
    """Return the unit from a labelled line, or from a row below the header in which all columns have the same."""
    unit = find_unit({line: row for line, row in preamble.items() if line not in header_lines})
    if unit or not header_lines:
        return unit
    unit_rows = [row for line, row in preamble.items() if line > header_lines[-1] and _is_unit_row(row)]
    units = {cell for row in unit_rows for cell in row[1:] if cell}
    return units.pop().strip("()[]-") if len(units) == 1 else ""


def _fill_merged_cells(row: list[str]) -> list[str]:
    """Repeat each label over the empty cells to its right, which is how a spreadsheet saves merged cells."""
    labels = row[:2]
    for cell in row[2:]:
        labels.append(cell or labels[-1])
    return labels


def _find_header_lines(
    table: Table, rows: Rows, preamble: Rows, data_rows: list[list[str]], cell_types: list[CellType]
) -> list[int]:
    """Return no line, the line that names the columns, or the two lines of a two-row header."""
    used_columns = [column for column in range(table.column_count) if any(row[column] for row in data_rows)]
    named_columns = used_columns[1:] or used_columns
    lines = [line for line, row in preamble.items() if all(row[column] for column in named_columns)]
    # A comment is a header only if it has exactly one name for each column.
    lines = [line for line in lines if not is_comment(rows[line]) or not any(preamble[line][used_columns[-1] + 1 :])]
    lines = lines[:1] + [line for line in lines[1:] if not (_is_unit_row(preamble[line]) and line - 1 in lines)]
    if not lines:  # a header that lacks a name is reported later, with the column
        uncommented_lines = [line for line in preamble if not is_comment(rows[line]) and any(preamble[line][1:])]
        return [line for line in uncommented_lines if line == max(preamble)]

    line = lines[-1]
    names = [preamble[line][column] for column in named_columns]
    upper_line = lines[-2] if len(lines) > 1 and lines[-2] >= line - 2 and line - 1 in preamble else line - 1
    upper_row = preamble.get(upper_line, [""])
    is_upper_comment = upper_line in rows and rows[upper_line][0].startswith("#") and not rows[line][0].startswith("#")
    has_upper_row = any(upper_row[1:]) and not is_upper_comment and not upper_row[0].endswith(":")
    if has_upper_row and len(set(names)) < len(names):
        upper_labels = _fill_merged_cells(upper_row)
        if len({(upper_labels[column], preamble[line][column]) for column in named_columns}) == len(names):
            return [upper_line, line]
    if has_upper_row and upper_line == line - 1 and upper_line in lines:
        upper_names = [cell for cell in upper_row if cell]
        # Above two columns, a line such as "Station;Oberau" is as wide as a header.
        has_time_name = upper_row[0].lower() in TIME_WORDS and classify_cell(upper_row[1]) == "text"
        is_metadata = len(used_columns) < 3 and not has_time_name and not any(map(NUMBER.fullmatch, preamble[line]))
        if not is_metadata and len(set(upper_names)) == len(upper_names):
            raise InputError(
                f"{table.origin}: {table.row_label}s {upper_line} and {line} could each be the header; "
                f"set {format_option('header_line')} to the one that names the columns"
            )
    if "date" not in cell_types and _is_corrupt_data_row(preamble[line]):
        raise InputError(
            f"{table.origin}, {table.row_label} {line}: a data row that starts with '{rows[line][0][:40]}', or a "
            f"header? Correct the cell, or set {format_option('header_line', line)}"
        )
    return [line]


def _is_corrupt_data_row(row: list[str]) -> bool:
    """Return whether a supposed header is more likely a row of decimals with one invalid cell."""
    decimal_count = sum(bool(NUMBER.fullmatch(cell)) and not cell.isdecimal() for cell in row)
    has_time_name = bool(set(tokenize_column_name(row[0])) & (TIME_WORDS | COUNTER_NAMES))
    return bool(row[0]) and 2 * decimal_count >= len(row) and not has_time_name


def _check_skipped_rows(
    table: Table, rows: Rows, header_lines: list[int], first_data_line: int, options: ReadOptions
) -> None:
    """Report numbers between the header and the data, which may be a data row with an invalid time."""
    for line, row in rows.items():
        is_skipped = header_lines and header_lines[-1] < line < first_data_line and not is_comment(row)
        if is_skipped and any(map(NUMBER.fullmatch, row)):
            message = f"{table.origin}, {table.row_label} {line}: '{row[0][:40]}' does not start a data row"
            if options.header_line is None:
                remedy = Remedy("header_line", "to skip it", header_lines[-1])
                raise InputError(message + options.format_advice(remedy))
            log_warning(f"{message}, so the {table.row_label} was ignored")


def _get_index_names(preamble: Rows, header_lines: list[int]) -> list[str]:
    """Return the row in which pandas names the index, below a two-row header."""
    row = preamble.get(header_lines[-1] + 1, []) if len(header_lines) == 2 else []
    return row if not any(row[1:]) else []


def _set_header(table: Table, header_rows: list[list[str]], index_names: list[str]) -> Table:
    if len(header_rows) < 2:
        return replace(table, header=tuple(header_rows[0]) if header_rows else None)
    lower = header_rows[1]
    upper = [
        label if lower_cell else cell
        for label, cell, lower_cell in zip(_fill_merged_cells(header_rows[0]), *header_rows, strict=True)
    ]
    upper[0] = lower[0] = index_names[0] if index_names else upper[0] or lower[0]
    upper_names = [name for name in upper if name]
    if len(set(upper_names)) == len(upper_names):
        header = upper
    else:
        header = [" ".join(dict.fromkeys(filter(None, labels))) for labels in zip(upper, lower, strict=True)]
    return replace(table, header=tuple(header), header_levels=(tuple(upper), tuple(lower)))
