"""Converts local times to UTC, from offsets, zone names or the `timezone` option, across clock changes."""

import re
from dataclasses import dataclass
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from streasoner.readers.options import ReadOptions, format_option
from streasoner.readers.table import Table
from synth.common.errors import InputError

# Standard time, daylight saving time, the standard offset in hours, and a zone that uses them.
_ZONES = (
    ("EST", "EDT", -5, "America/New_York"),
    ("CST", "CDT", -6, "America/Chicago"),
    ("MST", "MDT", -7, "America/Denver"),
    ("PST", "PDT", -8, "America/Los_Angeles"),
    ("AKST", "AKDT", -9, "America/Anchorage"),
    ("HST", "HDT", -10, "America/Adak"),
    ("AST", "ADT", -4, "America/Halifax"),
    ("GMT", "BST", 0, "Europe/London"),
    ("WET", "WEST", 0, "Europe/Lisbon"),
    ("CET", "CEST", 1, "Europe/Brussels"),
    ("MEZ", "MESZ", 1, "Europe/Berlin"),
    ("EET", "EEST", 2, "Europe/Helsinki"),
    ("AEST", "AEDT", 10, "Australia/Sydney"),
    ("NZST", "NZDT", 12, "Pacific/Auckland"),
)
ZONE_ABBREVIATIONS = {  # offsets in hours
    "UTC": 0,
    "JST": 9,
    **{standard: hours for standard, _, hours, _ in _ZONES},
    **{daylight: hours + 1 for _, daylight, hours, _ in _ZONES},
}
ZONES_BY_PAIR = {frozenset((standard, daylight)): zone for standard, daylight, _, zone in _ZONES}
AMBIGUOUS_ABBREVIATIONS = {"CST", "AST", "BST"}  # also China, Arabia and Bangladesh
OFFSET = re.compile(r"(?:UTC|GMT)? ?(?P<sign>[-+]?)(?P<hours>1[0-4]|0?\d)(?::?(?P<minutes>[0-5]\d)|(?P<part>\.\d+))?")


def validate_timezone(zone: str) -> None:
    """Raise InputError unless pandas knows `zone`, the value of the `timezone` option."""
    try:
        pd.Timestamp(0, tz=zone)
    except LookupError, ValueError, OSError:
        raise InputError(
            f"{format_option('timezone')}: '{zone}' is not a zone such as Europe/Berlin, UTC or UTC+01:00"
        ) from None


@dataclass(frozen=True, eq=False)
class TimeZoneResolver:
    """Assigns a time zone to the local times of a table.

    Attributes:
        column: The time column, for messages.
        node_codes: Each row's node. A node's two rows in a repeated hour are told apart by their order.
        is_empty_row: Rows without values. Exports pad the hour that a clock change skips with them.
    """

    table: Table
    column: int
    node_codes: np.ndarray
    is_empty_row: np.ndarray
    options: ReadOptions

    def localize(self, times: pd.Series, labels: pd.Series | None, label_column: int) -> pd.Series:
        """Return `times` with a zone if the table or the options give one. A skipped hour's empty row becomes NaT.

        Args:
            times: A datetime for each row.
            labels: Each row's offset, abbreviation or zone name, with "" for none.
            label_column: The column that `labels` came from.
        """
        if times.dt.tz is None and labels is not None and (labels != "").any():
            if label_column != self.column and self._is_declared_utc():  # the labels give the stations' own zones
                return times.dt.tz_localize("UTC").dt.tz_convert(self.options.timezone or "UTC")
            times = self._apply_labels(times, labels, label_column)
        if times.dt.tz is None and (zone := self._find_declared_zone() or self.options.timezone):
            times = self._apply_zone(times, zone)
        return times.dt.tz_convert(self.options.timezone) if self.options.timezone else times

    def _get_declaration(self) -> str:
        """Return the column's name and its first cell, either of which may name the zone of all times."""
        return f"{self.table.get_name(self.column)} {self.table.get_sample(self.column, 1)[0]}".upper()

    def _is_declared_utc(self) -> bool:
        return bool(re.search(r"(UTC|GMT)(?![A-Z]| ?[-+])", self._get_declaration()))

    def _find_declared_zone(self) -> str | None:
        """Return the zone in a column name such as "Time (CET/CEST)"."""
        words = set(re.findall("[A-Z]+", self._get_declaration()))
        for pair, zone in ZONES_BY_PAIR.items():
            if pair <= words:
                return zone
        # Times in UTC have no clock changes, so they need a zone only to be converted to another.
        return "UTC" if self.options.timezone and self._is_declared_utc() else None

    def _apply_labels(self, times: pd.Series, labels: pd.Series, label_column: int) -> pd.Series:
        """Return `times` unchanged if the labels are incomplete or unknown, and another source gives the zone."""
        codes, distinct_labels = labels.factorize()
        if all(map(_is_zone_name, distinct_labels)):
            parts = [self._apply_zone(times[codes == code], zone) for code, zone in enumerate(distinct_labels)]
            return pd.concat([part.dt.tz_convert(distinct_labels[0]) for part in parts]).sort_index()

        abbreviations = frozenset(label.upper() for label in distinct_labels)
        offsets = np.array([_parse_offset(label.upper()) for label in distinct_labels])[codes]
        is_usgs_column = self.table.get_name(label_column) == "tz_cd"
        if len(abbreviations) == 1 and abbreviations <= AMBIGUOUS_ABBREVIATIONS and not is_usgs_column:
            offsets[:] = np.nan
        if np.isnan(offsets).any():
            if not (self.options.timezone or self._find_declared_zone()):
                advice = f"set {format_option('timezone')} to the zone of the times, such as America/Chicago"
                self.table.reject_cells(label_column, np.isnan(offsets), f"gives no definite UTC offset; {advice}")
            return times

        utc_times = (times - pd.to_timedelta(offsets, unit="s")).dt.tz_localize("UTC")
        zone = ZONES_BY_PAIR.get(abbreviations)
        if zone and (utc_times.dt.tz_convert(zone).dt.tz_localize(None) == times).all():
            return utc_times.dt.tz_convert(zone)
        first_offset = offsets[utc_times.argmin()]
        hours, minutes = divmod(round(abs(first_offset) / 60), 60)
        return utc_times.dt.tz_convert(f"UTC{'-' if first_offset < 0 else '+'}{hours:02}:{minutes:02}")

    def _apply_zone(self, times: pd.Series, zone: str) -> pd.Series:
        # Of a node's two rows in the hour that repeats, the earlier is in daylight saving time.
        is_descending = times.iloc[0] > times.iloc[-1]
        rows = pd.DataFrame({"node": self.node_codes[times.index], "time": times})
        is_repeat = rows.duplicated(keep="last" if is_descending else "first").to_numpy()
        localized = times.dt.tz_localize(zone, ambiguous=~is_repeat, nonexistent="NaT")
        is_skipped = np.zeros(self.table.row_count, dtype=bool)
        is_skipped[times.index] = localized.isna()
        problem = f"does not exist in {zone}; a clock that never changes has a fixed zone such as UTC+01:00"
        self.table.reject_cells(self.column, is_skipped & ~self.is_empty_row, problem)
        return localized


def _is_zone_name(label: str) -> bool:
    try:
        return "/" in label and bool(ZoneInfo(label))
    except LookupError, ValueError, OSError:
        return False


def _parse_offset(label: str) -> float:
    """Return the seconds ahead of UTC that an abbreviation or an offset stands for, or NaN."""
    if label == "Z" or label in ZONE_ABBREVIATIONS:
        return 3600.0 * ZONE_ABBREVIATIONS.get(label, 0)
    match = OFFSET.fullmatch(label)
    if not match:
        return np.nan
    seconds = 3600 * (int(match["hours"]) + float(match["part"] or 0)) + 60 * int(match["minutes"] or 0)
    return -seconds if match["sign"] == "-" else seconds
