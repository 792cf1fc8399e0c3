"""Renders single rows of a statistic's result: their node, their number and their time."""

import numpy as np

from streasoner.qa.analysis.context import AnalysisContext, join_words
from streasoner.qa.execution.statistics import Occurrences, Row, StatisticResult
from streasoner.qa.execution.steps import COMBINED, PERIOD_FORMATS
from streasoner.qa.query import AcrossNodes, Group
from streasoner.qa.time_index import SECONDS, Window, pluralize

COMPUTED_DIGITS, MEASURED_DIGITS = 6, 7
MAX_LISTED_PERIODS = 24
TIME_AGGREGATES = ("time_of_max", "time_of_min", "first_time", "last_time")
ELAPSED_AGGREGATES = ("time_since_max", "time_since_min")
UNITLESS = ("count", "missing", "occurrences", "longest_run", "ratio", "variance", "cv")
RATE_UNITS = {"s": "second", "min": "minute", "h": "hour", "d": "day"}


class RowFormatter:
    """Formats the rows of `result`."""

    def __init__(self, context: AnalysisContext, result: StatisticResult) -> None:
        self.context = context
        self.time_index = context.time_index
        self.result = result
        self.query = result.query
        self.groups = result.query.get_steps(Group)

    def format_name(self, row: Row) -> str:
        """Return the node of `row`, or the nodes that it combines."""
        if row.node != COMBINED:
            return self.context.names[row.node]
        names = [self.context.names[node] for node in self.result.nodes]
        connective = {"difference": " minus ", "ratio": " over "}.get(self.query.get_steps(AcrossNodes)[0].statistic)
        if connective:
            return connective.join(names)
        if self.query.is_pooled_by_period:
            return f"a single node ({len(names):,} pooled)"
        return f"{join_words(names)} together" if self.query.nodes.names else f"the {len(names):,} nodes together"

    def format_number(self, value: float) -> str:
        """Return `value` with the unit that the query gives it."""
        aggregate = self.query.aggregate
        if aggregate in ("share", "fraction"):
            return f"{value:.4g}%"
        if aggregate in ELAPSED_AGGREGATES:
            unit, seconds = self.query.count_unit, self.time_index.step_seconds
            if unit and unit in SECONDS and seconds:
                return pluralize(round(value * seconds / SECONDS[unit], 2), unit)
            return self.time_index.format_duration(value)
        if aggregate == "correlation":
            return f"r = {value:.3f}"
        statistics = [step.statistic for step in self.query.steps if isinstance(step, Group | AcrossNodes)]
        if any(name in UNITLESS for name in (aggregate, *statistics)):
            digits = max(COMPUTED_DIGITS, len(f"{value:.0f}"))
            return np.format_float_positional(value, digits, fractional=False, trim="-")
        is_measured = aggregate in (None, "max", "min", "first", "last") and not self.query.has_transforms
        return self.context.format_value(value, MEASURED_DIGITS if is_measured else COMPUTED_DIGITS)

    def format_time(self, row: Row) -> str:
        """Return the time of `row` with its preposition; empty if it has none."""
        if row.label and self.groups:
            preposition = {"hour": "at", "day": "on"}.get(self.groups[-1].unit, "in")
            return f"{preposition} {row.label}"
        return self.time_index.format_window(row.window) if row.window else ""

    def format_item(self, row: Row) -> str:
        """Return the node of `row` with its number in brackets, for a list."""
        aggregate = self.query.aggregate
        if aggregate in TIME_AGGREGATES:
            detail = self.format_quantity(row)
        elif aggregate in ("occurrences", "longest_run"):
            detail = self._format_count(int(row.value))
        elif row.window and aggregate != "missing":
            detail = f"{self.format_number(row.value)}, {self.format_time(row)}"
        else:
            detail = self.format_number(row.value)
        return f"{self.format_name(row)} ({detail})"

    def format_quantity(self, row: Row) -> str:
        """Return the number of `row` with its time and details, as in "7 m³/s, on 2024-03-20"."""
        number, time = self.format_number(row.value), self.format_time(row)
        if self.query.aggregate in TIME_AGGREGATES:
            return f"{time}, at {self.context.format_value(row.bounds[0])}" if row.bounds else time or "never"
        if self.query.aggregate in ELAPSED_AGGREGATES and row.bounds:
            return f"{number} (it was {self.context.format_value(row.bounds[0])} {time})"
        if row.occurrences:
            return self._format_occurrences(row, row.occurrences)
        if row.bounds:
            return self._format_bounds(number, row.bounds, row.window)
        if row.tie_count:
            return f"{number}, first {time} (and {pluralize(row.tie_count, 'more time')})"
        return f"{number}, {time}" if time else number + self._format_integral(row)

    def _format_bounds(self, number: str, bounds: tuple[float, float], window: Window | None) -> str:
        first, last = (self.context.format_value(bound, COMPUTED_DIGITS) for bound in bounds)
        if window is None:
            return f"{number}, from {first} to {last}"
        if bounds[0] > 0:
            number += f" ({bounds[1] / bounds[0] - 1:+.1%})"
        if self.groups:
            return f"{number}, from {first} to {last}"
        start, end = self.time_index.format_at(window[0]), self.time_index.format_at(window[1] - 1)
        return f"{number}, from {first} {start} to {last} {end}"

    def _format_integral(self, row: Row) -> str:
        """Return the integral of a rate such as m³/s, if `row` is the total of its values."""
        amount_unit, _, rate_unit = self.context.observation.unit.rpartition("/")
        seconds = self.time_index.step_seconds
        is_rate = bool(amount_unit) and rate_unit in RATE_UNITS
        if not (is_rate and seconds and self.query.aggregate == "sum") or self.query.has_transforms:
            return ""
        integral = float(f"{row.value * seconds / SECONDS[RATE_UNITS[rate_unit]]:.4g}")
        return f" (the sum of the values; over their time that is {integral:,.12g} {amount_unit})"

    def _format_count(self, count: int) -> str:
        """Return a number of periods or values, with the time that they take up."""
        seconds = self.time_index.step_seconds
        if self.groups or seconds is None or self.time_index.step_unit:
            return pluralize(count, self.groups[-1].unit if self.groups else self.time_index.step_unit or "step")
        unit = "hour" if seconds < SECONDS["day"] else "day"
        if self.query.count_unit in ("minute", "hour", "day"):
            unit = self.query.count_unit
        return f"{pluralize(count, 'value')}, or {pluralize(round(count * seconds / SECONDS[unit], 2), unit)}"

    def _format_occurrences(self, row: Row, occurrences: Occurrences) -> str:
        count, aggregate = occurrences.count, self.query.aggregate
        if aggregate == "fraction":
            return f"{self.format_number(row.value)} of the time ({count:,} of {occurrences.tested_count:,} values)"
        if row.window is None:
            return "0"
        if aggregate == "missing":
            return f"{count:,} ({count / occurrences.tested_count:.2%}), first {self.format_time(row)}"
        if aggregate == "longest_run":
            return f"{self._format_count(int(row.value))}, {self.time_index.format_window(row.window)}"
        text = f"for {self._format_count(count)}, in {pluralize(occurrences.run_count, 'run')}"
        unit, starts = self.query.count_unit, occurrences.period_starts
        if starts and unit in ("day", "week", "month", "year"):
            periods = ""
            if len(starts) <= MAX_LISTED_PERIODS:
                labels = [self.time_index.get_timestamp(step).strftime(PERIOD_FORMATS[unit]) for step in starts]
                periods = f" ({join_words(labels, max_count=MAX_LISTED_PERIODS)})"
            if len(starts) == count:
                text += periods
            else:
                text = f"in {pluralize(len(starts), f'calendar {unit}')}{periods}, {text}"
        last = (occurrences.last or row.window)[1] - 1
        return f"{text}, first {self.time_index.format_at(row.window[0])} and last {self.time_index.format_at(last)}"
