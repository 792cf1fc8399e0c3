"""Conversion between step indices and the user's own times."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from streasoner.readers.limits import check_value_count
from streasoner.readers.options import format_option
from synth.common.errors import InputError
from synth.common.observation import Observation

Window = tuple[int, int]  # steps [start, stop), which may extend past the series
SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 604800, "month": 2629746, "year": 31556952}


def pluralize(count: float, noun: str) -> str:
    """Return `count` and `noun`, as in "1 edge" and "2 edges"."""
    number = f"{count:,}" if isinstance(count, int) else f"{count:,g}"
    return f"{number} {noun}{'' if count == 1 else 's'}"


def reject_undated(subject: str) -> InputError:
    """Return the error for `subject`, which needs dates that the series lack."""
    options = f"{format_option('start')} and {format_option('step')}"
    return InputError(f"the series have no dates, so {subject} cannot be placed; set {options}, or ask about steps")


class TimeIndex:
    """The time axis of an observation.

    Attributes:
        step_count: The number of steps.
        is_dated: Whether the times are timestamps.
        ticks: The times as increasing numbers; microseconds since the epoch if `is_dated`.
        tick: The mean interval between two ticks.
        step_seconds: That interval in seconds, or None without dates.
    """

    def __init__(self, observation: Observation) -> None:
        self.step_count = observation.steps
        self.timezone = observation.timezone
        self.counts_steps = observation.times is None
        times = np.arange(self.step_count) if observation.times is None else observation.times
        self.is_dated = times.dtype.kind == "M"
        self.ticks = times.astype("datetime64[us]").astype(np.int64) if self.is_dated else times
        self.tick = 1.0
        if self.step_count > 1:
            self.tick = float(self.ticks[-1] - self.ticks[0]) / (self.step_count - 1)
        self.step_seconds = self.tick / 1e6 if self.is_dated else None

    @cached_property
    def times(self) -> pd.Index:
        """The time of each step: naive timestamps on the user's wall clock, or numbers without dates."""
        if not self.is_dated:
            return pd.Index(self.ticks)
        times = pd.DatetimeIndex(self.ticks.astype("datetime64[us]"))
        return times.tz_localize("UTC").tz_convert(self.timezone).tz_localize(None) if self.timezone else times

    @property
    def step_unit(self) -> str | None:
        """The calendar unit that equals one step, if any."""
        seconds = self.step_seconds or 0
        return next((unit for unit, length in SECONDS.items() if abs(seconds / length - 1) < 0.05), None)

    def get_timestamp(self, step: int) -> pd.Timestamp:
        """Return the wall-clock time of `step`. A step outside the series is extrapolated at the mean interval."""
        nearest = min(max(step, 0), self.step_count - 1)
        month_count = self.tick / 1e6 / SECONDS["month"]
        if step != nearest and abs(month_count - round(month_count)) < 0.05 * round(month_count):
            anchor = self.get_timestamp(nearest)
            shifted = anchor + pd.DateOffset(months=round(month_count) * (step - nearest))
            return shifted + pd.offsets.MonthEnd(0) if anchor.is_month_end else shifted
        timestamp = pd.Timestamp(int(self.ticks[nearest]) + round((step - nearest) * self.tick), unit="us")
        return timestamp.tz_localize("UTC").tz_convert(self.timezone).tz_localize(None) if self.timezone else timestamp

    def get_label(self, step: int) -> str | float:
        """Return the time of `step` for JSON: an ISO 8601 string, or a number without dates."""
        if not self.is_dated:
            number = float(f"{self._extrapolate_tick(step):.10g}")
            return int(number) if number.is_integer() else number
        timestamp = pd.Timestamp(self.convert_to_tick(self.get_timestamp(step)), unit="us")
        return (timestamp.tz_localize("UTC").tz_convert(self.timezone) if self.timezone else timestamp).isoformat()

    def format_step(self, step: int) -> str:
        """Return the time of `step`, as in "2024-03-20 06:00" or "step 12"."""
        if self.is_dated:
            return self.get_timestamp(step).strftime(self._timestamp_format)
        return f"{'step' if self.counts_steps else 'time'} {self._extrapolate_tick(step):.10g}"

    def format_at(self, step: int) -> str:
        """Return the time of `step` with its preposition."""
        return f"{'on' if self.is_dated else 'at'} {self.format_step(step)}"

    def format_window(self, window: Window) -> str:
        """Return `window` with its prepositions, as in "from step 3 to step 9"."""
        start, last = window[0], window[1] - 1
        if last <= start:
            return self.format_at(start)
        if self.step_seconds and self.step_seconds <= SECONDS["hour"]:
            first = self.get_timestamp(start)
            if first == first.normalize() and self.get_timestamp(last + 1) == first + pd.Timedelta(days=1):
                return f"on {first:%Y-%m-%d}"
        return f"from {self.format_step(start)} to {self.format_step(last)}"

    def format_duration(self, step_count: float) -> str:
        """Return the length of `step_count` steps in a suitable unit."""
        if self.step_seconds is None:
            text = pluralize(round(step_count, 1), "step")
            return text if abs(self.tick - 1) < 0.02 else f"{text} ({step_count * self.tick:.3g} in the file's time)"
        seconds = step_count * self.step_seconds
        # No unit is finer than the sampling interval, and a coarser one is used only for a count of 1, or 2 and more.
        unit = "second"
        for name, length in SECONDS.items():
            fills_unit = (length == seconds or 2 * length <= seconds) and name not in ("week", "month")
            if length <= 1.02 * self.step_seconds or fills_unit:
                unit = name
        count = seconds / SECONDS[unit]
        return pluralize(float(f"{count:.2g}") if count < 10 else round(count), unit)

    def convert_to_steps(self, count: float, unit: str) -> float:
        """Return `count` of `unit` in steps. Without dates, any unit is one step."""
        if self.step_seconds and unit in SECONDS:
            return count * SECONDS[unit] / self.step_seconds
        return count

    def convert_to_tick(self, timestamp: pd.Timestamp) -> int:
        """Return the tick of `timestamp`, which is on the user's wall clock unless it has a time zone."""
        if self.timezone and timestamp.tz is None:
            timestamp = timestamp.tz_localize(self.timezone, ambiguous=True, nonexistent="shift_forward")
        timestamp = timestamp.tz_convert(None) if self.timezone else timestamp.tz_localize(None)
        return int(timestamp.as_unit("us").asm8.astype(np.int64))

    def find_window(self, first_tick: float, end_tick: float) -> Window:
        """Return the steps with ticks in [first_tick, end_tick), or the nearest step if there is none."""
        start, stop = self.find_step(first_tick), self.find_step(end_tick)
        if stop > start:
            return start, stop
        if 0 < start < self.step_count:
            start -= bool(first_tick - self.ticks[start - 1] <= self.ticks[start] - first_tick)
        elif start <= 0 and self.ticks[0] - first_tick > self.tick / 2:
            start -= 1
        return start, start + 1

    def find_step(self, tick: float) -> int:
        """Return the first step at or after `tick`, extrapolating outside the series."""
        if tick > self.ticks[-1]:
            return self.step_count - 1 + int(np.ceil((tick - self.ticks[-1]) / self.tick))
        if tick < self.ticks[0]:
            return int(np.ceil((tick - self.ticks[0]) / self.tick))
        return int(np.searchsorted(self.ticks, tick))

    def clip(self, window: Window | None) -> Window:
        """Return the part of `window` inside the series; for None, every step."""
        if window is None:
            return 0, self.step_count
        return max(window[0], 0), min(window[1], self.step_count)

    def _extrapolate_tick(self, step: int) -> float:
        nearest = min(max(step, 0), self.step_count - 1)
        return float(self.ticks[nearest] + (step - nearest) * self.tick)

    @cached_property
    def _timestamp_format(self) -> str:
        steps = (0, min(1, self.step_count - 1), self.step_count // 2, self.step_count - 1)
        timestamps = [self.get_timestamp(step) for step in steps]
        if all(timestamp == timestamp.normalize() for timestamp in timestamps):
            return "%Y-%m-%d"
        if any(timestamp.microsecond for timestamp in timestamps):
            return "%Y-%m-%d %H:%M:%S.%f"
        return "%Y-%m-%d %H:%M:%S" if any(timestamp.second for timestamp in timestamps) else "%Y-%m-%d %H:%M"


def resample_evenly(observation: Observation) -> Observation:
    """Average unevenly spaced values into bins of their median interval, since lags are counted in steps.

    Returns:
        `observation` itself if its times are evenly spaced.
    """
    offsets, times = observation.offsets, observation.times
    spacings = np.diff(offsets)
    if times is None or not len(spacings) or (spacings.min() > 0.3 and spacings.max() < 1.9):
        return observation
    bins = np.round(offsets).astype(np.int64)
    check_value_count((bins[-1] + 1) * observation.nodes, "the uneven times", "resample them with `interval`")
    steps = np.arange(bins[-1] + 1)
    values = pd.DataFrame(observation.values.T).groupby(bins).mean().reindex(steps).to_numpy().T
    bounds = [*bins.tolist(), len(steps)]
    links = observation.links and tuple(
        link._replace(start=bounds[min(link.start, len(bins))], stop=link.stop and bounds[min(link.stop, len(bins))])
        for link in observation.links
    )
    return replace(observation, values=values, links=links, times=times[0] + steps * np.median(np.diff(times)))
