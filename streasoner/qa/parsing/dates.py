"""Finds dates, clock times and step numbers in a text."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

import pandas as pd

from streasoner.qa.parsing.tokens import Token
from streasoner.qa.time_index import TimeIndex, Window, reject_undated
from synth.common.errors import InputError

MASK = "\0"  # overwrites the characters of a token that was found, so that the text keeps its length
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
MONTH_PATTERN = (
    r"(?P<name>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b(?:\.(?= ?\d))?"
)
DECADES = ("twenties", "thirties", "forties", "fifties", "sixties", "seventies", "eighties", "nineties")
_SUFFIX = r"(?:st|nd|rd|th|\.)?"
_YEAR = r"(?P<year>(?:1[89]|2[01])\d\d)"
_TO = r"(?: ?[-–] ?| (?:to|and|until|till|through) (?:the )?)"
_PART = r"(?:(?P<part>early|mid|late)[- ])?"
_FIRST_DAY = rf"(?:(?P<first>\d\d?){_SUFFIX}{_TO})?"
_CLOCK = (
    r"(?<![\w.:])(?:(?P<hour>\d\d?)(?=:\d\d|(?:\.\d\d)? ?[ap]\.?m\b| o'clock)"
    r"(?:[:.](?P<minute>\d\d)(?::(?P<second>\d\d))?)?(?: ?(?P<half>[ap])\.?m\b(?:(?<=\.m)\.)?| o'clock)?"
    r"|(?P<word>noon|midday|midnight))(?P<zone>z\b| ?utc\b|\+\d\d:\d\d)?"
)
_FULL_DATES = (
    rf"{_YEAR}(?P<mark>[-/.]?)(?P<month>\d\d|(?<=\D)\d)(?P=mark)(?P<day>\d\d|(?<=\D)\d)(?:t(?=\d\d:)|(?!\d))",
    r"(?P<either>\d\d?)(?P<mark>[-/.]) ?(?P<other>\d\d?)(?P=mark) ?(?P<year>\d{4}|\d\d)(?![\d:])",
    rf"{_FIRST_DAY}(?P<day>\d\d?){_SUFFIX}[- ]?(?:of )?{MONTH_PATTERN}(?:,?[- ]?{_YEAR}|-(?P<short>\d\d))?(?!\d)",
    rf"{MONTH_PATTERN} (?:the )?{_FIRST_DAY}(?P<day>\d\d?)(?:st|nd|rd|th)?(?:,? {_YEAR})?(?![\d:]| ?[ap]m\b)",
    rf"{_PART}{MONTH_PATTERN},? (?:of )?{_YEAR}(?!\d)",
)
_PARTIAL_DATES = (
    rf"{_YEAR}[-/](?P<month>0\d|1[0-2])(?!\d)",
    rf"(?P<month>[01]?\d)/{_YEAR}(?!\d)",
    r"(?P<either>\d\d?)(?P<mark>/|\.(?=\d\d?\.\D|\d\d?\.$))(?P<other>\d\d?)(?![\d/])",
    rf"{_PART}(?!may (?:\0|be|have|it|the|i)\b){MONTH_PATTERN}",
    rf"{_YEAR}(?P<decade>(?<=0)'?s)\b",
    rf"(?P<decade>{'|'.join(DECADES)}|(?<=the )\d0'?s)\b",
    rf"{_YEAR}(?!\w|\.\d| ?m[3³])",
)
_STEP_WORD = r"(?:(?:time ?)?step|time|index|tick|row|sample|t|day|hour|week|minute|month|year)s? ?[=#]? ?"
_NUMBER = r"\d+(?:\.\d+)?"
_STEP_RANGE = rf"\b(?P<word>{_STEP_WORD})(?P<first>{_NUMBER})(?:(?P<to>{_TO})(?P<last>{_NUMBER}))?(?![\w:/]|[-.]\d)"
_BEFORE_VALUE = r"\b(above|over|below|under|exceed\w*|than|reach\w*|hit|topp?\w*|pass\w*|cross\w*|least|most) $"


class Period(NamedTuple):
    """A window of steps. If it was written as a range, `ends` holds its first and last part."""

    window: Window
    ends: tuple[Window, Window] | None = None


class Calendar(NamedTuple):
    """Recurring times: `field` is "months", "weekdays" or "hours"."""

    field: str
    values: tuple[int, ...]


class _Date(NamedTuple):
    span: tuple[int, int]
    first: pd.Timestamp
    end: pd.Timestamp  # exclusive
    is_range: bool


def mask_span(text: str, start: int, stop: int) -> str:
    """Return `text` with the characters in [start, stop) overwritten."""
    return text[:start] + MASK * (stop - start) + text[stop:]


class DateScanner:
    """Converts the times in a text to `period` and `calendar` tokens.

    Args:
        time_index: The time axis of the series.
        is_name: Whether a string of digits is a node name.
        day_first: How to read 01/02/2024. If None, the reading that lies within the series is taken.
    """

    def __init__(self, time_index: TimeIndex, is_name: Callable[[str], bool], day_first: bool | None) -> None:
        self.time_index = time_index
        self.is_name = is_name
        self.day_first = day_first

    def scan(self, text: str) -> Iterator[Token]:
        """Yield the times in `text`, which is in lower case.

        Raises:
            InputError: If a date is invalid or ambiguous, or if the series have no dates.
        """
        for token in list(self._scan_steps(text)):
            text = mask_span(text, token.start, token.stop)
            yield token
        if self.time_index.is_dated:
            yield from self._scan_calendar(text)
            return
        for pattern in (*_FULL_DATES, rf"(?!may\b){MONTH_PATTERN}", _CLOCK):
            for match in re.finditer(rf"\b(?:{pattern})", text):
                if not self.is_name(match[0]):
                    raise reject_undated(f"'{match[0]}'")

    def _scan_steps(self, text: str) -> Iterator[Token]:
        index = self.time_index
        for match in re.finditer(_STEP_RANGE, text):
            is_positional = bool(re.search("step|index|row|sample", match["word"]))
            is_noun = re.search(r"\b(which|what|many|first|last|per|each) $", text[: match.start()])
            if is_noun or (index.is_dated and not is_positional):
                continue
            is_range = match["last"] and ("and" not in match["to"] or text[: match.start()].endswith("between "))
            numbers = sorted(float(match[group]) for group in ("first", "last" if is_range else "first"))
            if index.is_dated or (is_positional and (index.ticks % 1 != 0).any()):
                first, last = ((int(number), int(number) + 1) for number in numbers)
            else:
                first, last = (index.find_window(number, number + 1e-6 * index.tick) for number in numbers)
            stop = match.end() if is_range else match.end("first")
            period = Period((first[0], last[1]), (first, last) if is_range else None)
            yield Token("period", period, text[match.start() : stop], match.start(), stop)
        if not index.is_dated and not index.counts_steps:  # a column of years, for example
            for match in re.finditer(r"\b(?:in|since|before|after|until|during) (\d{4})\b", text):
                window = index.find_window(float(match[1]), float(match[1]) + 1)
                yield Token("period", Period(window), match[1], *match.span(1))

    def _scan_calendar(self, text: str) -> Iterator[Token]:
        dates, masked = [], text
        for pattern in (*_FULL_DATES, *_PARTIAL_DATES):
            for match in re.finditer(rf"(?<![\w.:/])(?:{pattern})", masked):
                if match[0].isdecimal() and not self._is_date(match, text):
                    continue
                is_short = match.groupdict().get("mark") == "." and "year" not in match.groupdict()
                if is_short and not re.search(r"\b(on|since|until|before|after) (the )?$", text[: match.start()]):
                    continue  # "12.5." at the end of a sentence is a number
                masked = mask_span(masked, *match.span())
                bounds = self._resolve_date(match, text)
                if isinstance(bounds, Calendar):
                    yield Token("calendar", bounds, match[0], *match.span())
                elif " and " in match[0] and not re.search(r"\bbetween (the )?$", text[: match.start()]):
                    split, one_day = match.start() + match[0].index(" and "), pd.Timedelta(days=1)  # "18 and 25 May"
                    dates.append(_Date((match.start(), split), bounds[0], bounds[0] + one_day, False))
                    dates.append(_Date((split + len(" and "), match.end()), bounds[1] - one_day, bounds[1], False))
                else:
                    dates.append(_Date(match.span(), bounds[0], bounds[1], bool(match.groupdict().get("first"))))
        days = [date for date in dates if date.end - date.first == pd.Timedelta(days=1)]
        for match in re.finditer(_CLOCK, masked):
            distances = [min(abs(match.start() - day.span[1]), abs(day.span[0] - match.end()) + 1) for day in days]
            day = days[distances.index(min(distances))] if days else None
            yield self._resolve_clock_time(match, day)
            if day in dates:
                dates.remove(day)
                connector = re.search(r"\b(on|of) (the )?$", text[: day.span[0]])
                yield Token("filler", None, "", connector.start() if connector else day.span[0], day.span[1])
        for date in dates:
            one_day = pd.Timedelta(days=1)
            ends = (
                self._find_window(date.first, date.first + one_day),
                self._find_window(date.end - one_day, date.end),
            )
            period = Period(self._find_window(date.first, date.end), ends if date.is_range else None)
            yield Token("period", period, text[slice(*date.span)], *date.span)

    def _find_window(self, first: pd.Timestamp, end: pd.Timestamp) -> Window:
        index = self.time_index
        return index.find_window(index.convert_to_tick(first), index.convert_to_tick(end))

    def _get_bounds(self) -> tuple[pd.Timestamp, pd.Timestamp]:
        return self.time_index.get_timestamp(0), self.time_index.get_timestamp(self.time_index.step_count - 1)

    def _is_date(self, match: re.Match[str], text: str) -> bool:
        """Return whether digits such as 2008 or 20080114 are a date, and not a node or a value."""
        before = text[: match.start()]
        if re.search(r"\b(in|during|since|until|before|after|year|on) $", before):
            return True
        if self.is_name(match[0]) or (re.search(_BEFORE_VALUE, before) and not self._compares_years(before)):
            return False
        first, last = self._get_bounds()
        # In "between 1000 and 2000", both numbers are years or neither is.
        other = re.search(r"\bbetween ([\d,.]+) and $", before) or re.match(r" and (\d+)", text[match.end() :])
        numbers = [match[0][:4], *([other[1]] if other and "between" in before else [])]
        return all(number.isdecimal() and first.year - 1 <= int(number) <= last.year + 1 for number in numbers)

    @staticmethod
    def _compares_years(before: str) -> bool:
        """Return whether the number after `before` is the second year in "was 2003 drier than 1976"."""
        return bool(re.search(rf"\b{_YEAR}\b.* than $", before)) and not re.search(r"\b(many|often|which)\b", before)

    def _resolve_clock_time(self, match: re.Match[str], day: _Date | None) -> Token:
        hour = int(match["hour"] or (0 if match["word"] == "midnight" else 12))
        if match["half"]:
            hour = hour % 12 + 12 * (match["half"] == "p")
        minute, second = int(match["minute"] or 0), int(match["second"] or 0)
        if hour > 24 or minute > 59:
            raise InputError(f"'{match[0]}' is not a time of day")
        first, last = self._get_bounds()
        if day is None and first.date() != last.date():
            if minute or second or match["zone"]:
                raise InputError(f"'{match[0]}' on which day? Without a date, only whole hours are supported")
            return Token("calendar", Calendar("hours", (hour % 24,)), match[0], *match.span())
        timestamp = (day.first if day else first.normalize()) + pd.Timedelta(hours=hour, minutes=minute, seconds=second)
        if match["zone"] and self.time_index.timezone:
            timestamp = timestamp.tz_localize("UTC" + (match["zone"] if match["zone"].startswith("+") else ""))
        window = self._find_window(timestamp, timestamp + pd.Timedelta(microseconds=1))
        return Token("period", Period(window), match[0], *match.span())

    def _resolve_date(self, match: re.Match[str], text: str) -> tuple[pd.Timestamp, pd.Timestamp] | Calendar:
        """Return the reading of a date that lies within the series. A month of several years is a `Calendar`."""
        parts = {name: value for name, value in match.groupdict().items() if value}
        first, last = self._get_bounds()
        years = list(range(first.year, last.year + 1))
        later = re.match(rf"{_TO}[\w .]{{0,20}}?{_YEAR}", text[match.end() :])  # as in "3 May to 4 June 2023"
        if written := parts.get("year") or parts.get("short") or (later and later["year"]):
            years = [int(written)] if int(written) > 99 else [2000 + int(written), 1900 + int(written)]
        if (decade := parts.get("decade")) and "year" not in parts:  # "the seventies", "the 70s"
            digit = DECADES.index(decade) + 2 if decade in DECADES else int(decade[0])
            years = [century + 10 * digit for century in (1800, 1900, 2000)]
        month = MONTHS.index(parts["name"][:3]) + 1 if "name" in parts else int(parts.get("month", 0))
        orders = [(month, int(parts["day"]) if "day" in parts else None)]
        if "either" in parts:
            orders = [(int(parts["other"]), int(parts["either"])), (int(parts["either"]), int(parts["other"]))]
            if self.day_first is not None or parts["mark"] == ".":
                orders = [orders[self.day_first is False]]
        candidates = []
        for year in years:
            for order in orders:
                with suppress(ValueError):
                    candidates.append(_compute_bounds(year, *order, parts))
        if not candidates:
            raise InputError(f"'{match[0]}' is not a date")
        inside = sorted({bounds for bounds in candidates if bounds[0] <= last and bounds[1] > first})
        if len(inside) > 1 and parts.keys() == {"name"}:
            return Calendar("months", (month,))
        if len(inside) > 1:
            starts = [f"{start:%Y-%m-%d}" for start, _ in inside[:2]]
            raise InputError(f"'{match[0]}' could start on {' or '.join(starts)}; write it as in {starts[0]}")
        return inside[0] if inside else min(candidates, key=lambda bounds: abs(bounds[0] - last))


def _compute_bounds(year: int, month: int, day: int | None, parts: dict[str, str]) -> tuple[pd.Timestamp, pd.Timestamp]:
    if day is not None:
        first_day = int(parts.get("first", day))
        return pd.Timestamp(year, month, first_day), pd.Timestamp(year, month, day) + pd.Timedelta(days=1)
    if "month" not in parts and "name" not in parts:
        return pd.Timestamp(year, 1, 1), pd.Timestamp(year + (10 if "decade" in parts else 1), 1, 1)
    start = pd.Timestamp(year, month, 1)
    thirds = [start, start.replace(day=11), start.replace(day=21), start + pd.DateOffset(months=1)]
    if "part" not in parts:
        return thirds[0], thirds[3]
    index = ("early", "mid", "late").index(parts["part"])
    return thirds[index], thirds[index + 1]
