"""Time series on axes, with their evidence and forecast."""

from collections.abc import Sequence

import numpy as np
lazy from matplotlib import dates, ticker
lazy from matplotlib.axes import Axes

from bench.item import Span
from streasoner.qa.analysis.backtesting import COVERAGE
from streasoner.qa.analysis.context import AnalysisContext
from streasoner.qa.analysis.signals import Event
from streasoner.qa.figures.style import EVIDENCE_COLOR, FORECAST_COLOR, INK, SEGMENT_COLOR, wrap_label
from streasoner.qa.results import Forecast
from streasoner.qa.time_index import TimeIndex, Window

MAX_POINTS = 2000


def select_plotted_steps(values: np.ndarray, window: Window) -> np.ndarray:
    """Return at most `MAX_POINTS` steps of `window`. A longer one keeps the minimum and the maximum of each bin."""
    steps = np.arange(*window)
    if len(steps) <= MAX_POINTS:
        return steps
    selected = set()
    for bin_steps in np.array_split(steps, MAX_POINTS // 2):
        bin_values = values[bin_steps]
        if np.isnan(bin_values).all():
            selected.add(bin_steps[0])
        else:
            selected.update((bin_steps[np.nanargmin(bin_values)], bin_steps[np.nanargmax(bin_values)]))
    return np.array(sorted(selected))


def convert_to_positions(time_index: TimeIndex, steps: Sequence[int] | np.ndarray) -> np.ndarray:
    """Return the x coordinate of each of `steps`, which may lie after the series."""
    steps = np.asarray(steps)
    last = time_index.step_count - 1
    if not time_index.is_dated:
        return time_index.ticks[np.minimum(steps, last)] + np.maximum(steps - last, 0) * time_index.tick
    times = time_index.times.to_numpy()[np.minimum(steps, last)]
    times[steps > last] = [time_index.get_timestamp(step).asm8 for step in steps[steps > last].tolist()]
    return np.asarray(dates.date2num(times))


def draw_series(axes: Axes, context: AnalysisContext, node: int, window: Window, color: str) -> np.ndarray:
    """Draw `node` in `window`, with a gap at each missing value. Return the steps that were drawn."""
    steps = select_plotted_steps(context.observation.values[node], window)
    values = context.observation.values[node, steps]
    is_missing = np.pad(np.isnan(values), 1, constant_values=True)
    is_isolated = is_missing[:-2] & is_missing[2:]
    positions = convert_to_positions(context.time_index, steps)
    line_width = 1.4 if len(steps) < 600 else 0.9
    axes.plot(positions, values, color=color, linewidth=line_width, marker=".", markevery=is_isolated.tolist())
    return steps


def draw_span(axes: Axes, context: AnalysisContext, span: Span) -> None:
    """Shade the evidence `span`."""
    left, right = convert_to_positions(context.time_index, [span.start, span.stop - 1])
    axes.axvspan(left, right, color=EVIDENCE_COLOR, alpha=0.2, linewidth=0, label="Evidence")


def draw_point(axes: Axes, context: AnalysisContext, node: int, step: int, is_labeled: bool) -> None:
    """Mark the value of `node` at `step`. If `is_labeled`, write the value and the time in the right margin."""
    position, value = convert_to_positions(context.time_index, [step])[0], context.observation.values[node, step]
    if np.isnan(value):
        return
    axes.plot(position, value, "o", color=INK, markersize=5.5, markeredgecolor="white", clip_on=False)
    if is_labeled:
        label = f"● {wrap_label(context.format_value(value), 24, 1)}\n{context.time_index.format_step(step)}"
        axes.text(1.012, 0.5, label, transform=axes.transAxes, va="center", fontsize=8)


def draw_segment(axes: Axes, context: AnalysisContext, span: Span, round_number: int) -> None:
    """Outline the segment `span`, which a model read in the round `round_number`."""
    left, right = convert_to_positions(context.time_index, [span.start, span.stop - 1])
    axes.axvspan(left, right, fill=False, edgecolor=SEGMENT_COLOR, label="Read by the model, by round")
    height = 0.97 - 0.2 * ((round_number - 1) % 3)
    axes.text(left, height, f" {round_number}", transform=axes.get_xaxis_transform(), va="top", color=SEGMENT_COLOR)


def draw_forecast(axes: Axes, context: AnalysisContext, forecast: Forecast) -> None:
    """Draw `forecast` and its prediction interval, starting from the last value before it."""
    positions = convert_to_positions(context.time_index, range(forecast.cut - 1, forecast.cut + len(forecast.values)))
    last = context.observation.values[forecast.node, forecast.cut - 1]
    marker = "." if len(forecast.values) <= 24 else ""
    axes.plot(positions, [last, *forecast.values], color=FORECAST_COLOR, marker=marker, label="Forecast")
    if forecast.lower:
        lower, upper = [last, *forecast.lower], [last, *forecast.upper]
        label = f"{COVERAGE:.0%} prediction interval"
        axes.fill_between(positions, lower, upper, color=FORECAST_COLOR, alpha=0.18, linewidth=0, label=label)


def format_time_axis(axes: Axes, time_index: TimeIndex, window: Window) -> None:
    """Set the limits, ticks and label of the x axis."""
    left, right = convert_to_positions(time_index, [window[0], window[1] - 1])
    if left < right:
        axes.set_xlim(left, right)
    if time_index.is_dated:
        locator = dates.AutoDateLocator(minticks=4, maxticks=12)
        locator.intervald[dates.DAILY] = [1, 2, 7, 14]  # other intervals crowd the labels at the end of a month
        axes.xaxis.set_major_locator(locator)
        # The offset that a concise formatter prints names only the last tick's date, so the label gives both ends.
        formats = ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%H:%M:%S"]
        zero_formats = ["", "%Y", "%d %b", "%d %b", "%H:%M", "%H:%M"]
        formatter = dates.ConciseDateFormatter(locator, formats=formats, zero_formats=zero_formats, show_offset=False)
        axes.xaxis.set_major_formatter(formatter)
        timezone = f", {time_index.timezone}" if time_index.timezone else ""
        axes.set_xlabel(
            f"Time ({time_index.format_step(window[0])} to {time_index.format_step(window[1] - 1)}{timezone})"
        )
    else:
        axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=time_index.counts_steps, steps=[1, 2, 5, 10]))
        axes.set_xlabel("Step" if time_index.counts_steps else "Time")


def find_span_event(context: AnalysisContext, span: Span) -> Event | None:
    """Return the event whose extent is `span`, if there is one."""
    if span.stop - span.start in (1, context.time_index.step_count):
        return None
    signal = context.get_signal(span.node)
    return next((event for sign in (1, -1) for event in signal.get_events(sign) if event.span == span), None)
