"""Parses time columns: dates in the usual formats, intervals, date parts, epochs and step numbers."""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from streasoner.readers.numbers import cast_cells, parse_numbers
from streasoner.readers.options import ReadOptions, Remedy, format_option
from streasoner.readers.patterns import CLOCK, DATE
from streasoner.readers.table import TEXT_DTYPE, Table, tokenize_column_name
from streasoner.readers.times.columns import TimeColumns
from streasoner.readers.times.zones import TimeZoneResolver
from synth.common.errors import InputError

UNAMBIGUOUS_FORMATS = ("%Y %m %d", "%Y %m", "%m %Y", "%d %b %Y", "%d %b %y", "%b %d %Y", "%b %Y", "%Y%m%d")
DAY_FIRST_FORMATS = ("%d %m %Y", "%d %m %y")
MONTH_FIRST_FORMATS = ("%m %d %Y", "%m %d %y")
COMPACT_FORMATS = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}  # by digit count
EPOCH_UNITS = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
EPOCH_SECONDS_RANGE = (3e8, 4e9)  # 1979 to 2096
SERIAL_DAYS_RANGE = (20_000, 70_000)  # a spreadsheet's day numbers for 1954 to 2091
SECONDS_PER_PART = {"hour": 3600, "minute": 60, "second": 1}
TIME_DTYPE = "datetime64[us]"


class RowTimes(NamedTuple):
    """The time of each row.

    Attributes:
        values: datetime64, or floats for step numbers. NaT marks an empty row in an hour that the clock skipped.
        timezone: If set, `values` are in UTC and are displayed in this zone.
    """

    values: np.ndarray
    timezone: str = ""


class _ParsedTimes(NamedTuple):
    times: pd.Series
    zone_labels: pd.Series | None = None


def parse_times(
    table: Table,
    columns: TimeColumns,
    options: ReadOptions,
    node_codes: np.ndarray | None = None,
    is_empty_row: np.ndarray | None = None,
) -> RowTimes:
    """Parse the time of each row. An interval stands for its start.

    Args:
        table: The data rows.
        columns: Its time columns.
        options: Its `day_first`, `time_format` and `timezone` apply.
        node_codes: Each row's node, in a long table.
        is_empty_row: The rows that hold no values.

    Raises:
        InputError: A time is empty, invalid or ambiguous.
    """
    times, zone_labels = _parse_local_times(table, columns, options)
    is_invalid = times.isna()
    if is_invalid.mean() > 0.5:
        advice = options.format_advice(Remedy("time_format", "to the format of the column"))
        table.reject_cells(columns.main, is_invalid, f"is not a time in the expected format{advice}")
    table.reject_cells(columns.main, is_invalid, "is not a time in the format of the others; correct the cell")
    if times.dtype.kind != "M":
        return RowTimes(times.to_numpy(np.float64))

    label_column = columns.main if columns.clock is None else columns.clock
    if columns.zone is not None and (zone_labels is None or (zone_labels == "").all()):
        zone_labels, label_column = table.get_text(columns.zone), columns.zone
    no_rows = np.zeros(table.row_count, dtype=bool)
    node_codes = no_rows if node_codes is None else node_codes
    is_empty_row = no_rows if is_empty_row is None else is_empty_row
    resolver = TimeZoneResolver(table, columns.main, node_codes, is_empty_row, options)
    times = resolver.localize(times, zone_labels, label_column)
    if times.dt.tz is None:
        return RowTimes(times.to_numpy(TIME_DTYPE))
    return RowTimes(times.dt.tz_convert(None).to_numpy(TIME_DTYPE), str(times.dt.tz))


def _parse_local_times(table: Table, columns: TimeColumns, options: ReadOptions) -> _ParsedTimes:
    cells = table.columns[columns.main]
    if pa.types.is_timestamp(cells.type) and columns.clock is None:
        parsed = _ParsedTimes(cells.to_pandas())
    elif "year" in columns.parts:
        parsed = _ParsedTimes(_combine_date_parts(table, columns.parts, options))
    else:
        text = table.get_text(columns.main)
        table.reject_cells(columns.main, text == "", "is empty, where a time is required")
        if columns.clock is not None:  # a spreadsheet gives a date the time 00:00:00
            text = text.str.removesuffix(" 00:00:00") + " " + table.get_text(columns.clock)
        parsed = _parse_text(table, columns.main, text, options)
    if "hour" not in columns.parts:
        return parsed

    table.reject_cells(columns.main, np.array([parsed.times.dtype.kind != "M"]), "is not a date, though hours follow")
    parts = [part for part in SECONDS_PER_PART if part in columns.parts]
    numbers = parse_numbers(table, [columns.parts[part] for part in parts], options)
    is_valid_hour = (numbers[:, 0] >= 0) & (numbers[:, 0] <= 24)  # hour 24 is the next midnight
    table.reject_cells(columns.parts["hour"], ~is_valid_hour, "is not an hour from 0 to 24; write it as 13:00")
    seconds = numbers @ [SECONDS_PER_PART[part] for part in parts]
    return parsed._replace(times=parsed.times + _convert_seconds(seconds))


def _combine_date_parts(table: Table, parts: dict[str, int], options: ReadOptions) -> pd.Series:
    year = table.get_text(parts["year"])
    if "month" not in parts and "week" in parts:
        return _parse_iso_weeks(year + "-W" + table.get_text(parts["week"]))
    if "month" not in parts:
        return pd.to_datetime(year + " " + table.get_text(parts["day_of_year"]), format="%Y %j", errors="coerce")
    names = [part for part in ("year", "month", "day") if part in parts]
    frame = pd.DataFrame(parse_numbers(table, [parts[name] for name in names], options), columns=names)
    return pd.to_datetime(frame if "day" in frame else frame.assign(day=1), errors="coerce")


def _parse_text(table: Table, column: int, text: pd.Series, options: ReadOptions) -> _ParsedTimes:
    first_cell = text.iloc[0]
    if options.time_format in ("serial", "number"):
        return _ParsedTimes(_parse_numeric_times(table, column, options))
    if options.time_format:
        try:
            is_utc = "%z" in options.time_format
            return _ParsedTimes(pd.to_datetime(text, format=options.time_format, errors="coerce", utc=is_utc))
        except (ValueError, re.error) as error:
            raise InputError(f"{format_option('time_format')}: {error}") from None
    if re.fullmatch(r"\d{4}-?W\d\d?", first_cell):
        return _ParsedTimes(_parse_iso_weeks(text))
    if CLOCK.fullmatch(first_cell):
        return _ParsedTimes(_parse_clocks(text).times)
    if re.fullmatch(r"[-+\d.,eE]+", first_cell) and not DATE.fullmatch(first_cell):
        return _ParsedTimes(_parse_numeric_times(table, column, options))
    if (iso_times := cast_cells(pa.array(text), pa.timestamp("us"))) is not None:
        return _ParsedTimes(pd.Series(iso_times))
    return _parse_timestamps(text, f"{table.origin}, column {table.format_columns([column])}", options)


def _parse_iso_weeks(text: pd.Series) -> pd.Series:
    """Return the Monday of each ISO week."""
    return pd.to_datetime(text.str.replace("-", "") + "-1", format="%GW%V-%u", errors="coerce")


def _parse_numeric_times(table: Table, column: int, options: ReadOptions) -> pd.Series:
    """Read numbers as dates without separators, Unix times, a spreadsheet's day numbers, or else step numbers."""
    numbers = pd.Series(parse_numbers(table, [column], options)[:, 0])
    numbers = numbers.where(numbers.abs() < 1e19)
    if options.time_format:
        return _convert_serial_days(numbers) if options.time_format == "serial" else numbers
    low, high = numbers.min(), numbers.max()
    digits = f"{low:.0f}"
    if len(digits) in COMPACT_FORMATS and digits.startswith(("18", "19", "20")) and (numbers % 1 == 0).all():
        text = numbers.astype("int64").astype(TEXT_DTYPE)
        dates = pd.to_datetime(text, format=COMPACT_FORMATS[len(digits)], errors="coerce")
        if dates.notna().mean() > 0.9:
            return dates
    for unit, scale in EPOCH_UNITS.items():
        if EPOCH_SECONDS_RANGE[0] * scale < low and high < EPOCH_SECONDS_RANGE[1] * scale:
            return pd.to_datetime(numbers, unit=unit, utc=True)
    words = set(tokenize_column_name(table.get_name(column)))
    if SERIAL_DAYS_RANGE[0] < low and high < SERIAL_DAYS_RANGE[1] and not words & {"step", "timestep", "index", "tick"}:
        if words & {"date", "datetime", "datum"}:
            return _convert_serial_days(numbers)
        raise InputError(
            f"{table.format_cell(0, column)} may be a spreadsheet's date; set {format_option('time_format', 'serial')} "
            f"if so, or {format_option('time_format', 'number')} if not"
        )
    return numbers


def _convert_serial_days(days: pd.Series) -> pd.Series:
    return pd.to_datetime(days.where(days.abs() < 1e5), unit="D", origin="1899-12-30").dt.round("s")


def _convert_seconds(seconds: np.ndarray) -> pd.TimedeltaIndex:
    return pd.to_timedelta(np.round(seconds * 1e6), unit="us")


def _parse_timestamps(text: pd.Series, location: str, options: ReadOptions) -> _ParsedTimes:
    """Parse a date and an optional time of day. Both repeat, so each distinct one is parsed once."""
    first_match = DATE.fullmatch(text.iloc[0])
    if first_match and first_match.end("start") < first_match.end():
        codes, intervals = text.factorize()
        starts = [match["start"] if (match := DATE.fullmatch(interval)) else interval for interval in intervals]
        text = pd.Series(pd.array(starts, dtype=TEXT_DTYPE).take(codes))
    day_codes, days = text.str.replace(r"[T ,]+\d\d?:.*", "", regex=True).factorize()
    dates = _parse_dates(pd.Series(days), location, options).to_numpy(TIME_DTYPE)[day_codes]
    clocks = text.str.replace(r"^.*?(?:[T ,]+(\d\d?:.*))?$", r"\1", regex=True)
    seconds, zone_labels = _parse_clocks(clocks.where(clocks != "", "0:00"))
    return _ParsedTimes(pd.Series(dates) + _convert_seconds(seconds.to_numpy()), zone_labels)


def _parse_dates(days: pd.Series, location: str, options: ReadOptions) -> pd.Series:
    normalized = days.str.replace(r"([A-Za-z]{3})[A-Za-z]*", r" \1 ", regex=True)
    normalized = normalized.str.replace(r"[-/., ]+", " ", regex=True).str.strip()

    def parse_with_best_format(formats: tuple[str, ...]) -> pd.Series:
        best_dates = None
        for date_format in formats:
            dates = pd.to_datetime(normalized, format=date_format, errors="coerce")
            if best_dates is None or dates.count() > best_dates.count():
                best_dates = dates
            if dates.notna().all():
                break
        return best_dates

    if not re.fullmatch(r"\d\d? \d\d? \d+", normalized.iloc[0]):
        return parse_with_best_format(UNAMBIGUOUS_FORMATS)
    if options.day_first is False:
        return parse_with_best_format(MONTH_FIRST_FORMATS)
    day_first_dates = parse_with_best_format(DAY_FIRST_FORMATS)
    if options.day_first or "." in days.iloc[0]:
        return day_first_dates
    month_first_dates = parse_with_best_format(MONTH_FIRST_FORMATS)
    differs = (day_first_dates != month_first_dates) & day_first_dates.notna()
    if day_first_dates.count() == month_first_dates.count() and differs.any():
        raise InputError(
            f"{location}: '{days[differs].iloc[0]}' can be read in two ways; "
            f"set {format_option('day_first', True)} or {format_option('day_first', False)}"
        )
    return max(day_first_dates, month_first_dates, key=pd.Series.count)


def _parse_clocks(text: pd.Series) -> _ParsedTimes:
    """Return the seconds since midnight, with NaN for an invalid time, and each time's zone label."""
    codes, clocks = text.factorize()
    seconds, zone_labels = zip(*map(_parse_clock, clocks), strict=True)
    if _are_interval_ends(seconds, zone_labels):
        zone_labels = ("",) * len(seconds)
    return _ParsedTimes(pd.Series(np.array(seconds)[codes]), pd.Series(pd.array(zone_labels, TEXT_DTYPE).take(codes)))


def _are_interval_ends(seconds: tuple[float, ...], labels: tuple[str, ...]) -> bool:
    """Return whether times such as "09:00-09:15" are intervals of one length, and not times with a UTC offset."""
    if len(set(labels)) < 2 or not all(re.fullmatch(r"-\d\d?:\d\d", label) for label in labels):
        return False
    lengths = [(_parse_clock(label[1:])[0] - start) % 86_400 for start, label in zip(seconds, labels, strict=True)]
    return 2 * max(Counter(lengths).values()) > len(lengths)


def _parse_clock(cell: str) -> tuple[float, str]:
    match = CLOCK.fullmatch(cell)
    if not match or int(match["hour"]) > (12 if match["meridiem"] else 24):
        return np.nan, ""
    hour = int(match["hour"])
    if match["meridiem"]:
        hour = hour % 12 + 12 * (match["meridiem"].lower() == "pm")
    zone_label = "" if match["zone"].lower() in ("h", "uhr") else match["zone"]
    return 3600 * hour + 60 * int(match["minute"]) + float(match["second"] or 0), zone_label
