"""Reads text files and spreadsheets as tables of text cells, with any header still among the rows."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
lazy import openpyxl
lazy from openpyxl.cell.cell import ERROR_CODES

from streasoner.readers.formats.files import InputFile, choose_sheet, translate_read_errors
from streasoner.readers.formats.separators import WHITESPACE, count_fields, infer_separator
from streasoner.readers.limits import (
    MAX_DOCUMENT_BYTES,
    MAX_TABLE_BYTES,
    check_file_size,
    check_node_count,
    check_padding,
    check_value_count,
)
from streasoner.readers.options import ReadOptions, Remedy, format_option
from streasoner.readers.table import NoDataError, Table, concatenate_tables
from synth.common.errors import InputError

SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": WHITESPACE}
SAMPLE_CHARACTERS = 500_000
MAX_LINE_CHARACTERS = 5_000_000
MAX_LINES_PER_ROW = 10
MAX_COMMENT_FIELDS = 8
HEAD_ROW_COUNT = 100
BATCH_CELL_COUNT = 500_000
FORMULA_PATTERN = r"'*[-+=@\t\r]"  # a spreadsheet evaluates a cell that starts with one of these characters

NumberedRow = tuple[int, Sequence[str]]


def escape_formula(text: str) -> str:
    """Prefix an apostrophe if a spreadsheet would evaluate `text`. Reading the CSV file removes it again."""
    return "'" + text if re.match(FORMULA_PATTERN, text) else text


def read_cells(file: InputFile, options: ReadOptions, is_node_name: Callable[[str], bool] | None = None) -> Table:
    """Read a text file or a spreadsheet, without its empty rows.

    Args:
        file: A file in the `text` or `excel` format.
        options: Its `separator`, `encoding` and `sheet` apply.
        is_node_name: For a graph file, tells whether a cell names a series. The separator is then always inferred.

    Raises:
        InputError: The file is empty, unreadable or past a size limit.
    """
    with translate_read_errors(file.origin, options):
        table = _read_sheet(file, options) if file.format == "excel" else _read_text(file, options, is_node_name)
    is_filled = np.zeros(table.row_count, dtype=bool)
    for cells in table.columns:
        is_filled |= pc.binary_length(cells).to_numpy() > 0
        if is_filled.all():
            break
    if not is_filled.any():
        raise NoDataError(f"{file.origin}: it is empty")
    return table.select_rows(is_filled)


def build_table(rows: Iterable[NumberedRow], origin: str) -> Table:
    """Build a table from numbered rows of strings, padding short rows with empty cells."""
    row_numbers, field_counts, chunks = [], [], []
    batch: list[str] = []
    column_count = 0
    for row_number, row in rows:
        if not row:
            continue
        row_numbers.append(row_number)
        field_counts.append(len(row))
        if not row[0].startswith("#"):
            column_count = max(column_count, len(row))
        batch += row
        if len(batch) > BATCH_CELL_COUNT:
            check_value_count(column_count * len(row_numbers), origin)
            chunks.append(pa.array(batch, pa.large_string()))
            batch = []
    check_node_count(column_count - 1, origin)
    counts = np.array(field_counts, dtype=np.int64)
    # A long comment is cut short, but a header after "#" must fit.
    column_count = min(max(field_counts, default=0), max(column_count + 2, MAX_COMMENT_FIELDS))
    check_padding(counts, column_count, origin)

    cells = pc.utf8_trim_whitespace(pa.concat_arrays([*chunks, pa.array([*batch, ""], pa.large_string())]))
    starts, empty_cell = counts.cumsum() - counts, len(cells) - 1
    columns = [cells.take(np.where(column < counts, starts + column, empty_cell)) for column in range(column_count)]
    return Table(origin, columns, np.array(row_numbers, dtype=np.int64), field_counts=counts)


def _read_text(file: InputFile, options: ReadOptions, is_node_name: Callable[[str], bool] | None) -> Table:
    check_file_size(file.path, file.origin, MAX_TABLE_BYTES)
    sample = _read_sample(file, options)
    lines = [line for line in sample.split("\n") if line.strip()]
    if not lines:
        raise NoDataError(f"{file.origin}: it is empty")
    if "@data" in map(str.lower, lines):
        raise InputError(f"{file.origin}: its @data line suggests .tsf or ARFF; only a file named *.tsf is read so")
    separator = infer_separator(lines, is_node_name) if is_node_name else _get_series_separator(file, lines, options)
    field_count = count_fields(lines[-1], separator)
    check_node_count(field_count - 1, file.origin)
    sampled_fraction = len(sample.encode(options.encoding)) / file.path.stat().st_size
    check_value_count(field_count * sample.count("\n") / sampled_fraction, file.origin)

    with file.path.open(encoding=options.encoding) as stream:
        rows = _split_lines(stream, separator, file.origin)
        head = list(islice(rows, HEAD_ROW_COUNT + sum(line.startswith("#") for line in lines)))
        body = None
        if len(head) >= HEAD_ROW_COUNT and separator != WHITESPACE and f'{separator} "' not in sample:
            body = _read_uniform_rows(file, separator, field_count, head[-1][0], options.encoding)
        if body is None:
            table = build_table(chain(head, rows), file.origin)
        else:
            table = concatenate_tables([build_table(head, file.origin), body])

    if "'" in sample or sampled_fraction < 0.9:
        table = replace(table, columns=[_unescape_formulas(cells) for cells in table.columns])
    with file.path.open("rb") as binary_stream:
        binary_stream.seek(max(0, file.path.stat().st_size - 4))
        is_terminated = binary_stream.read().rstrip(b"\0").endswith((b"\n", b"\r"))
    unterminated_line = None if is_terminated else int(table.row_numbers[-1])
    return replace(table, row_label="line", separator=separator, unterminated_line=unterminated_line)


def _read_sample(file: InputFile, options: ReadOptions) -> str:
    with file.path.open(encoding=options.encoding) as stream:
        sample = stream.read(SAMPLE_CHARACTERS)
        rest_of_line = stream.readline(MAX_LINE_CHARACTERS)
        sample += rest_of_line + stream.readline(MAX_LINE_CHARACTERS)  # a data row, even below a very long header
    if "\0" in sample:
        advice = options.format_advice(Remedy("encoding", "if it is UTF-16", "utf-16-le"))
        raise InputError(f"{file.origin}: contains NUL characters, so it is damaged or not text{advice}")
    if len(rest_of_line) == MAX_LINE_CHARACTERS:
        raise InputError(f"{file.origin}: a line is past the limit of {MAX_LINE_CHARACTERS:,} characters")
    return sample


def _get_series_separator(file: InputFile, lines: Sequence[str], options: ReadOptions) -> str:
    if options.separator:
        separator = SEPARATOR_NAMES.get(options.separator, options.separator)
        if len(separator) != 1 or separator in '"\r\n':
            raise InputError(f"{format_option('separator')}: expected one character, 'tab' or 'space'")
        return separator
    separator = infer_separator(lines)
    may_be_decimal_commas = all(re.fullmatch(r"-?\d+(,\d+)?", line.strip()) for line in lines[1:])
    if separator != "," or "," in lines[0] or not may_be_decimal_commas:
        return separator
    if options.decimal:
        return ";" if options.decimal == "," else ","
    advice = options.format_advice(Remedy("decimal", "for one", ","), Remedy("separator", "for two", ","))
    raise InputError(f"{file.origin}: one column with decimal commas, or two columns{advice}")


def _split_lines(lines: Iterable[str], separator: str, origin: str) -> Iterator[NumberedRow]:
    """Yield each row with the number of its last line."""
    if separator == WHITESPACE:
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    # The sentinel ends up inside a cell if a quotation mark is never closed.
    reader = csv.reader(chain(lines, ["\0"]), delimiter=separator, skipinitialspace=True)
    previous_line = 0
    for row in reader:
        if row == ["\0"]:
            return
        line_count = reader.line_num - previous_line
        if line_count > MAX_LINES_PER_ROW or (line_count > 1 and row[-1].endswith("\0")):
            raise InputError(f"{origin}, line {previous_line + 1}: a quotation mark is not closed")
        previous_line = reader.line_num
        yield previous_line, row


def _read_uniform_rows(
    file: InputFile, separator: str, field_count: int, skipped_line_count: int, encoding: str
) -> Table | None:
    """Read the lines below the head with Arrow's faster parser. Return None unless all have `field_count` fields."""
    names = list(map(str, range(field_count)))
    try:
        rows = pyarrow.csv.read_csv(
            pa.OSFile(str(file.path)),
            pyarrow.csv.ReadOptions(
                skip_rows=skipped_line_count,
                column_names=names,
                encoding=encoding.removesuffix("-sig"),
                block_size=1 << 24,
            ),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid:
        return None
    if pc.any(pc.match_substring(rows.columns[-1], "\n")).as_py():  # perhaps an unclosed quotation mark
        return None
    columns = [pc.utf8_trim_whitespace(cells.combine_chunks()) for cells in rows.columns]
    row_numbers = skipped_line_count + 1 + np.arange(rows.num_rows)
    return Table(file.origin, columns, row_numbers, field_counts=np.full(rows.num_rows, field_count))


def _unescape_formulas(cells: pa.Array) -> pa.Array:
    if ord("'") not in np.frombuffer(cells.buffers()[2] or b"", dtype=np.uint8):
        return cells
    return pc.replace_substring_regex(cells, f"^'({FORMULA_PATTERN})", r"\1", max_replacements=1)


def _read_sheet(file: InputFile, options: ReadOptions) -> Table:
    check_file_size(file.path, file.origin, MAX_DOCUMENT_BYTES)
    with file.path.open("rb") as stream:
        workbook = openpyxl.load_workbook(stream, read_only=True, data_only=True)
        sheets = {sheet.title: sheet for sheet in workbook.worksheets}
        # A sheet of notes has one column or few cells.
        cell_counts, widths = {}, {}
        for name, sheet in sheets.items():
            sheet.reset_dimensions()
            filled_counts = [sum(cell is not None for cell in row) for row in islice(sheet.values, 200)]
            cell_counts[name], widths[name] = sum(filled_counts), max(filled_counts, default=0)
        candidates = [
            name for name in sheets if widths[name] > 1 and 5 * cell_counts[name] >= max(cell_counts.values())
        ]
        name = choose_sheet(file.origin, list(sheets), candidates, options)
        rows = ([_format_sheet_cell(cell) for cell in row] for row in sheets[name].values)
        table = build_table(enumerate(rows, start=1), f"{file.origin} [{name}]" if len(sheets) > 1 else file.origin)
    return replace(table, field_counts=None)


def _format_sheet_cell(cell: object) -> str:
    if cell is None or cell in ERROR_CODES:
        return ""
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15 else str(cell)
