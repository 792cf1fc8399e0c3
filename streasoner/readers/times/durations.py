"""Durations as users type them, and timestamps from a start time and a step."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from streasoner.readers.options import format_option
from synth.common.errors import InputError

MONTHS_PER_UNIT = {"mo": 1, "month": 1, "quarter": 3, "y": 12, "year": 12}
PANDAS_MONTH_ALIASES = {"MS": "month", "M": "month", "QS": "quarter", "YS": "year"}
SECONDS_PER_UNIT = {
    **dict.fromkeys(("ms", "millisecond"), 0.001),
    **dict.fromkeys(("s", "sec", "second"), 1),
    **dict.fromkeys(("m", "min", "minute"), 60),
    **dict.fromkeys(("h", "hr", "hour"), 3600),
    **dict.fromkeys(("d", "day"), 86_400),
    **dict.fromkeys(("w", "week"), 604_800),
}
MAX_YEARS = 9999


class Duration(NamedTuple):
    """A number of calendar months, or else a number of seconds."""

    months: int = 0
    seconds: float = 0.0


def parse_duration(text: str, option: str) -> Duration:
    """Parse a duration such as `15min`, `1h30min`, `2 days` or `1month`.

    Raises:
        InputError: `text`, the value of the read option `option`, is not a duration of 1 ms or more.
    """
    if match := re.fullmatch(r"(\d+(?:\.\d+)?)? ?([A-Za-z]+)", text.strip()):
        count = float(match[1] or 1)
        unit = PANDAS_MONTH_ALIASES.get(match[2], match[2].lower())
        unit = unit if unit in SECONDS_PER_UNIT else unit.removesuffix("s")
        if unit in MONTHS_PER_UNIT and count.is_integer() and 0 < count <= MAX_YEARS:
            return Duration(months=int(count) * MONTHS_PER_UNIT[unit])
        seconds = count * SECONDS_PER_UNIT.get(unit, 0)
    else:
        seconds = pd.to_timedelta(pd.Series([text]), errors="coerce").dt.total_seconds()[0]
    if text.isdecimal() or not 0.001 <= seconds <= 1e9:
        raise InputError(f"{format_option(option)}: '{text}' is not a duration such as 15min, 1h, 1d or 1month")
    return Duration(seconds=seconds)


def parse_start_time(text: str, timezone: str | None) -> pd.Timestamp:
    """Parse the `start` option, in `timezone` unless it has its own offset.

    Raises:
        InputError: `text` is not an ISO 8601 date or time, or is ambiguous in `timezone`.
    """
    try:
        start = pd.to_datetime(text, format="ISO8601")
        if timezone:
            start = start.tz_convert(timezone) if start.tz else start.tz_localize(timezone)
    except ValueError:
        start = pd.NaT
    if start is pd.NaT:
        raise InputError(f"{format_option('start')}: '{text}' is not a definite time such as 2024-03-01 06:00")
    return start


def build_timestamps(start: pd.Timestamp, step: Duration, offsets: np.ndarray, origin: str) -> pd.DatetimeIndex:
    """Return `start + offsets * step`. Steps of whole days keep the local time of day across clock changes.

    Raises:
        InputError: A timestamp would be past the year 9999, or a month would be split.
    """
    years_per_step = step.months / 12 + step.seconds / 31_557_600
    if start.year + offsets.max() * years_per_step >= MAX_YEARS:
        raise InputError(f"{origin}: {offsets.max():,.0f} steps from {start} end past the year {MAX_YEARS}")
    start = start.as_unit("us")
    if step.months:
        if (offsets % 1 != 0).any():
            raise InputError(f"{origin}: the times are not whole numbers, so a step cannot be in months")
        return pd.DatetimeIndex([start + pd.DateOffset(months=int(offset) * step.months) for offset in offsets])
    elapsed = np.round(offsets * step.seconds * 1e6).astype("timedelta64[us]")
    if step.seconds % 86_400:
        return start + pd.TimedeltaIndex(elapsed)
    local_times = start.tz_localize(None) + pd.TimedeltaIndex(elapsed)
    return local_times.tz_localize(start.tz, ambiguous=np.ones(len(offsets), dtype=bool), nonexistent="shift_forward")


def floor_times(times: pd.DatetimeIndex, interval: str, start: pd.Timestamp, timezone: str) -> pd.DatetimeIndex:
    """Round `times` down to multiples of `interval`. Days begin at midnight in the UTC offset in force at `start`."""
    duration = parse_duration(interval, "interval")
    offset = start.tz_localize("UTC").tz_convert(timezone or "UTC").utcoffset()
    if not duration.months:
        return (times + offset).floor(pd.Timedelta(seconds=duration.seconds)) - offset
    months = (times + offset).to_numpy().astype("datetime64[M]").astype(np.int64)
    first_months = (months - months % duration.months).astype("datetime64[M]")
    return pd.DatetimeIndex(first_months.astype("datetime64[us]")) - offset
