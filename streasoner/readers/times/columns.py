"""Finds the columns of a table that hold its times."""

import re
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from streasoner.readers.numbers import cast_cells, is_numeric
from streasoner.readers.options import ReadOptions, Remedy, format_option
from streasoner.readers.patterns import CLOCK, COUNTER_NAMES, DATE, TIME_WORDS
from streasoner.readers.table import Table, tokenize_column_name
from streasoner.readers.times.zones import ZONE_ABBREVIATIONS
from synth.common.errors import InputError

PART_NAMES = {
    "year": ("year", "yr", "yy", "yyyy", "jahr"),
    "month": ("month", "mnth", "mon", "mo", "mm", "monat"),
    "day": ("day", "dy", "dd", "tag"),
    "week": ("week",),
    "day_of_year": ("doy", "yday", "day of year"),
    "hour": ("hour", "hr", "hh", "hour of day", "stunde"),
    "minute": ("minute", "mn"),
    "second": ("second",),
}
CLOCK_PARTS = ("hour", "minute", "second")
TIME_QUALIFIERS = {"unix", "utc", "local", "s", "ms", "sec", "h", "min", "stamp", "index", "mess", "no", "number"}
COMPACT_DATE = re.compile(r"(18|19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\d\d){0,3}")
ZONE_COLUMN_NAME = re.compile(r"tz( \w+)?|time ?zone( \w+)?|zeitzone|(utc|gmt) offset|offset (from )?(utc|gmt)")


@dataclass(frozen=True)
class TimeColumns:
    """The indices of the columns that together give each row's time.

    Attributes:
        main: Timestamps, dates or step numbers; the year if the date is given in parts.
        clock: Times of day that complete the dates in `main`.
        parts: Numeric columns, by their key in `PART_NAMES`.
        zone: Time zone names or UTC offsets.
    """

    main: int
    clock: int | None = None
    parts: dict[str, int] = field(default_factory=dict)
    zone: int | None = None

    @property
    def indices(self) -> list[int]:
        columns = (self.main, self.clock, *self.parts.values(), self.zone)
        return list(dict.fromkeys(column for column in columns if column is not None))


def find_time_columns(table: Table, options: ReadOptions) -> TimeColumns | None:
    """Return the time columns of `table`, or None if it has none.

    Raises:
        InputError: The first column may or may not be the time.
    """
    if options.time_column == "none":
        return None
    time_columns = _find_main_columns(table, options)
    if time_columns is None:
        return None
    zone_columns = (column for column in range(table.column_count) if _is_zone_column(table, column))
    return replace(time_columns, zone=next(zone_columns, None))


def _find_main_columns(table: Table, options: ReadOptions) -> TimeColumns | None:
    parts = _find_named_parts(table, options)
    if options.time_column:
        column = table.find_column(options.time_column, "time_column")
        if column != parts.get("year"):
            return _add_time_of_day(table, column, parts)
    elif (date_column := _find_date_column(table)) is not None:
        return _add_time_of_day(table, date_column, parts)

    if table.header is None:
        parts = _find_unnamed_parts(table)
    if "year" in parts and parts.keys() & {"month", "week", "day_of_year"}:
        return TimeColumns(parts["year"], parts=parts)
    if options.time_column:
        return TimeColumns(parts["year"])
    named_columns = [column for column in range(table.column_count) if has_time_name(table, column)]
    if not named_columns:
        for column in range(min(4, table.column_count - 1)):
            if all(map(COMPACT_DATE.fullmatch, table.get_sample(column))) and table.count_distinct(column) > 1:
                return _add_time_of_day(table, column, parts)
        return _find_unnamed_time(table, options)
    # An index that was saved beside the time column has no real name.
    column = min(named_columns, key=lambda column: _get_key(table, column) in ("", "unnamed 0", "index"))
    return _add_time_of_day(table, column, parts) if _get_key(table, column) == "date" else TimeColumns(column)


def _get_key(table: Table, column: int) -> str:
    return " ".join(tokenize_column_name(table.get_name(column)))


def matches_sample(pattern: re.Pattern[str], table: Table, column: int) -> bool:
    """Return whether most of the first cells of a column match `pattern`."""
    if not table.is_text(column):
        return pattern is DATE and pa.types.is_timestamp(table.columns[column].type)
    if not any(map(pattern.fullmatch, table.get_sample(column, 3))):
        return False
    sample = table.get_sample(column)
    return 2 * sum(map(bool, map(pattern.fullmatch, sample))) > len(sample)


def _has_time_of_day(table: Table, column: int) -> bool:
    return any(re.search(r"[1-9]\d?:|:\d?[1-9]", cell) for cell in table.get_sample(column))


def _find_date_column(table: Table) -> int | None:
    """Return the first column of dates, or a later one that adds the time of day to the same dates."""
    columns = (column for column in range(table.column_count) if matches_sample(DATE, table, column))
    first_column = next(columns, None)
    if first_column is None or _has_time_of_day(table, first_column):
        return first_column
    dates = [cell.removesuffix(" 00:00:00") for cell in table.get_sample(first_column)]
    for column in columns:
        if _has_time_of_day(table, column) and all(map(str.startswith, table.get_sample(column), dates, strict=True)):
            return column
    return first_column


def _add_time_of_day(table: Table, date_column: int, parts: dict[str, int]) -> TimeColumns:
    if _has_time_of_day(table, date_column):
        return TimeColumns(date_column)
    for column in range(date_column + 1, min(date_column + 4, table.column_count)):
        is_candidate = column == date_column + 1 or has_time_name(table, column)
        if is_candidate and matches_sample(CLOCK, table, column):
            return TimeColumns(date_column, clock=column)
    if parts.get("hour", date_column) == date_column:
        return TimeColumns(date_column)
    return TimeColumns(date_column, parts={part: parts[part] for part in CLOCK_PARTS if part in parts})


def _find_named_parts(table: Table, options: ReadOptions) -> dict[str, int]:
    parts_by_name = {name: part for part, names in PART_NAMES.items() for name in names}
    parts: dict[str, int] = {}
    for column in range(table.column_count):
        key = _get_key(table, column)
        follows_hour = parts.get("hour") == column - 1
        part = "minute" if follows_hour and key in ("mm", "min") else parts_by_name.get(key)
        if part and (part not in CLOCK_PARTS or is_numeric(table, column, options)):
            parts.setdefault(part, column)
    return parts


def _find_unnamed_parts(table: Table) -> dict[str, int]:
    """Recognize year, month, day, hour and minute by their values, in a table without a header."""

    def parse_integers(column: int, low: int, high: int) -> np.ndarray | None:
        if column >= table.column_count - 1:  # a value column must remain
            return None
        integers = cast_cells(table.columns[column], pa.int64())
        return integers if integers is not None and low <= integers.min() and integers.max() <= high else None

    for start in range(min(4, table.column_count)):
        keys = parse_integers(start, 1700, 2200)
        parts = {"year": start}
        for part, low, high in (("month", 1, 12), ("day", 1, 31), ("hour", 0, 24), ("minute", 0, 59)):
            if keys is None or len(np.unique(keys)) == len(keys):
                break
            integers = parse_integers(start + len(parts), low, high)
            if integers is None:
                break
            parts[part] = start + len(parts)
            keys = keys * 100 + integers
        if (
            keys is not None
            and len(parts) > 1
            and abs(np.sign(np.diff(keys)).sum()) > 0.8 * np.count_nonzero(np.diff(keys))
        ):
            return parts
    return {}


def has_time_name(table: Table, column: int) -> bool:
    """Return whether a column's name says that it holds times."""
    if not table.header:
        return False
    if _get_key(table, column) in COUNTER_NAMES:
        if column:
            return False
        steps = _coerce_numbers(table, column)
        return bool(steps.notna().all() and (steps.is_monotonic_increasing or (steps % 1 == 0).all()))
    words = set(tokenize_column_name(table.get_name(column)))
    return bool(words & TIME_WORDS) and words <= TIME_WORDS | TIME_QUALIFIERS


def _is_zone_column(table: Table, column: int) -> bool:
    if ZONE_COLUMN_NAME.fullmatch(_get_key(table, column)):
        return any(table.get_sample(column))
    # Under another name, only an abbreviation right after a time counts: "EST" may be a flag for "estimated".
    if column == 0 or not table.is_text(column) or table.get_sample(column, 1)[0] not in ZONE_ABBREVIATIONS:
        return False
    follows_time = matches_sample(DATE, table, column - 1) or matches_sample(CLOCK, table, column - 1)
    return follows_time and set(table.columns[column].unique().to_pylist()) <= ZONE_ABBREVIATIONS.keys()


def _find_unnamed_time(table: Table, options: ReadOptions) -> TimeColumns | None:
    if matches_sample(CLOCK, table, 0) or options.time_format:
        return TimeColumns(0)
    if options.node_column and table.find_column(options.node_column, "node_column") == 0:
        return None
    if not is_numeric(table, 0, options):
        advice = options.format_advice(
            Remedy("time_format", "if it holds times"),
            Remedy("nodes_in", "if each row is a node", "rows"),
            Remedy("time_column", "to the column of times or to none"),
        )
        raise InputError(f"{table.format_cell(0, 0)} is neither a number nor a time in a known format{advice}")
    has_only_one_counter = table.column_count > 1 and _is_counter(table, 0) and not _is_counter(table, 1)
    if table.header is None and has_only_one_counter:
        raise InputError(
            f"{table.origin}: column 1 increases evenly; set {format_option('time_column', '1')} if it is the time, "
            f"or {format_option('time_column', 'none')} if not"
        )
    return None


def _coerce_numbers(table: Table, column: int) -> pd.Series:
    return pd.to_numeric(table.get_text(column).str.replace(",", "."), errors="coerce").astype(float)


def _is_counter(table: Table, column: int) -> bool:
    increments = _coerce_numbers(table, column).diff().iloc[1:]
    return len(increments) > 5 and increments.iloc[0] > 0 and bool(np.allclose(increments, increments.iloc[0]))
