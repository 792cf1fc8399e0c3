"""Reads the .tsf format of the Monash forecasting archive: one series a line, with its name and start time."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from streasoner.readers.formats.files import InputFile, translate_read_errors
from streasoner.readers.limits import MAX_DOCUMENT_BYTES, check_file_size, check_node_count, check_value_count
from streasoner.readers.numbers import parse_values
from streasoner.readers.options import ReadOptions
from streasoner.readers.series import SeriesTable, normalize_unique_names
from streasoner.readers.table import NoDataError, Table
from streasoner.readers.tables.layouts import pivot_rows
from streasoner.readers.times.durations import Duration, build_timestamps, parse_duration
from synth.common.errors import InputError

FREQUENCIES = {
    "yearly": "1year",
    "quarterly": "1quarter",
    "monthly": "1month",
    "weekly": "1week",
    "daily": "1day",
    "hourly": "1hour",
    "half_hourly": "30min",
    "minutely": "1min",
}


@dataclass(frozen=True)
class _Series:
    line_number: int
    name: str
    start: str | None
    values: str


def read_tsf(file: InputFile, options: ReadOptions) -> SeriesTable:
    """Read a .tsf file. Series without a start time must have equal lengths.

    Raises:
        InputError: The file is malformed, or its series cannot be aligned.
    """
    with translate_read_errors(file.origin, options):
        check_file_size(file.path, file.origin, MAX_DOCUMENT_BYTES)
        text = file.path.read_text(encoding=options.encoding)
    check_value_count(text.count(","), file.origin)
    records, metadata = _parse_lines(text.split("\n"), file.origin)
    check_node_count(len(records), file.origin)
    names = normalize_unique_names([record.name for record in records], file.origin)

    cell_lists = pc.split_pattern(pa.array([record.values for record in records], pa.large_string()), ",")
    lengths = pc.list_value_length(cell_lists).to_numpy()
    line_numbers = np.repeat([record.line_number for record in records], lengths)
    table = Table(
        file.origin, [pc.utf8_trim_whitespace(cell_lists.flatten())], line_numbers, ("values",), row_label="line"
    )
    values = parse_values(table, [0], options)[:, 0]

    is_dated = records[0].start is not None and "frequency" in metadata
    if (not is_dated or metadata.get("equallength") == "true") and len(set(lengths)) > 1:
        record = records[int(np.argmax(lengths != lengths[0]))]
        reason = "though @equallength is true" if is_dated else "and the .tsf file has no times to align them by"
        raise InputError(f"{file.origin}, line {record.line_number}: '{record.name}' differs in length, {reason}")
    if not is_dated:
        return SeriesTable(file.origin, pd.DataFrame(values.reshape(len(names), -1).T, columns=names))

    step = _parse_frequency(metadata["frequency"], file.origin)
    times = [
        _build_times(record, length, step, file.origin, options)
        for record, length in zip(records, lengths, strict=True)
    ]
    index = pd.MultiIndex.from_arrays([np.concatenate(times), np.repeat(np.arange(len(names)), lengths)])
    frame = pivot_rows(pd.Series(values, index), names, options.timezone or "", file.origin, options)
    return SeriesTable(file.origin, frame, has_times=True, timezone=options.timezone or "")


def _parse_lines(lines: list[str], origin: str) -> tuple[list[_Series], dict[str, str]]:
    attribute_types, metadata = [], {}
    records: list[_Series] = []
    for line_number, line in enumerate(map(str.strip, lines), start=1):
        if not line or line.startswith("#"):
            continue
        if line.startswith("@") and "data" not in metadata:
            keyword, _, value = line[1:].lower().partition(" ")
            metadata[keyword] = value.strip()
            if keyword == "attribute":
                attribute_types.append(value.rpartition(" ")[2])
            continue
        *attributes, values = line.split(":")
        if len(attributes) != len(attribute_types) or "data" not in metadata:
            raise InputError(
                f"{origin}, line {line_number}: expected the .tsf format: after @data, "
                f"{len(attribute_types)} attributes and the values, separated by colons"
            )
        name = attributes[attribute_types.index("string")] if "string" in attribute_types else str(len(records))
        start = attributes[attribute_types.index("date")] if "date" in attribute_types else None
        records.append(_Series(line_number, name, start, values))
    if not records:
        raise NoDataError(f"{origin}: the .tsf file has no series")
    return records, metadata


def _parse_frequency(frequency: str, origin: str) -> Duration:
    if frequency not in FREQUENCIES and not re.fullmatch(r"[1-9]\d{0,3}_(second|minute|hour|day)s?", frequency):
        raise InputError(f"{origin}: unknown @frequency '{frequency}'")
    return parse_duration(FREQUENCIES.get(frequency, frequency.replace("_", " ")), "step")


def _build_times(record: _Series, length: int, step: Duration, origin: str, options: ReadOptions) -> np.ndarray:
    try:
        start = pd.to_datetime(record.start, format="%Y-%m-%d %H-%M-%S").tz_localize(options.timezone)
    except ValueError:
        start = pd.NaT
    if start is pd.NaT:
        problem = f"'{record.start}' is not a start time such as 2020-05-01 00-00-00"
        raise InputError(f"{origin}, line {record.line_number}: {problem}")
    times = build_timestamps(start, step, np.arange(length), origin)
    return (times.tz_convert(None) if times.tz else times).to_numpy()
