"""Resolves the names and the times of a query to node indices and steps."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
lazy import networkx as nx

from streasoner.qa.analysis.context import AnalysisContext
from streasoner.qa.query import Duration, NodeSelection, TimeFilter
from streasoner.qa.results import UnanswerableQuestionError
from streasoner.qa.time_index import TimeIndex, Window, reject_undated
from streasoner.readers.table import suggest_names
from synth.common.errors import InputError

RELATION_PHRASES = {
    "upstream": "upstream of",
    "downstream": "downstream of",
    "parents": "directly upstream of",
    "children": "directly downstream of",
    "neighbours": "next to",
}


def find_node(context: AnalysisContext, name: str) -> int:
    """Return the index of the node `name`, or raise `InputError` with the nearest names."""
    if name not in context.names:
        raise InputError(f"no node is named '{name}' ({suggest_names(name, context.names)})")
    return context.names.index(name)


def select_nodes(context: AnalysisContext, selection: NodeSelection, window: Window | None) -> list[int]:
    """Return the nodes of `selection`, using the edges that are present in `window`.

    Raises:
        UnanswerableQuestionError: If there is no such node, or no graph for a relation.
    """
    nodes = [find_node(context, name) for name in dict.fromkeys(selection.names)] or range(len(context.names))
    excluded = {find_node(context, name) for name in selection.exclude}
    nodes = [node for node in nodes if node not in excluded]
    if selection.relation is None or selection.anchor is None:
        if not nodes:
            raise UnanswerableQuestionError("Every node is excluded.", "nodes", False)
        return nodes
    phrase = f"{RELATION_PHRASES[selection.relation]} {selection.anchor}"
    if not context.has_graph:
        raise UnanswerableQuestionError(f"Cannot tell which nodes are {phrase}: no graph was given.", "path")
    find_related = {
        "upstream": nx.ancestors,
        "downstream": nx.descendants,
        "parents": nx.DiGraph.predecessors,
        "children": nx.DiGraph.successors,
        "neighbours": nx.all_neighbors,
    }[selection.relation]
    related = set(find_related(context.get_graph(window), find_node(context, selection.anchor)))
    if selection.names and (unrelated := [node for node in nodes if node not in related]):
        raise UnanswerableQuestionError(f"{context.format_node_list(unrelated)} is not {phrase}.", "path", False)
    if not related.intersection(nodes):
        raise UnanswerableQuestionError(f"There is no node {phrase}.", "path", False)
    return [node for node in nodes if node in related]


def find_bounds(time_index: TimeIndex, time_filter: TimeFilter) -> Window:
    """Return the steps from the `start` to the `end` of `time_filter`, which may lie outside the series."""
    start = 0 if time_filter.start is None else _find_bound(time_index, time_filter.start, is_end=False)
    if time_filter.end is None:
        return start, max(time_index.step_count, start)
    return start, _find_bound(time_index, time_filter.end, is_end=True)


def compute_time_mask(time_index: TimeIndex, time_filters: Sequence[TimeFilter]) -> np.ndarray:
    """Return for each step whether it passes all of `time_filters`.

    Raises:
        InputError: If a filter needs dates that the series lack.
    """
    mask = np.ones(time_index.step_count, bool)
    steps = np.arange(time_index.step_count)
    for time_filter in time_filters:
        start, stop = find_bounds(time_index, time_filter)
        selected = (start <= steps) & (steps < stop)
        if time_filter.is_calendar and not time_index.is_dated:
            raise reject_undated("a month, a weekday or an hour")
        if time_filter.hours and (time_index.step_seconds or 0) >= 86000:
            raise InputError(f"the series have no time of day: they are {time_index.format_duration(1)} apart")
        if time_filter.weekdays and (time_index.step_seconds or 0) >= 6 * 86400:
            raise InputError(f"the series have no day of the week: they are {time_index.format_duration(1)} apart")
        for attribute, values in (
            ("month", time_filter.months),
            ("day_of_week", time_filter.weekdays),
            ("hour", time_filter.hours),
        ):
            if values:
                selected &= np.isin(getattr(time_index.times, attribute), values)
        mask &= selected != time_filter.exclude
    return mask


def find_window(time_index: TimeIndex, time_filters: Sequence[TimeFilter], contiguous: bool = False) -> Window | None:
    """Return the window from the first to the last step that passes `time_filters`; None if there are no filters.

    Raises:
        UnanswerableQuestionError: If no step passes.
        InputError: If `contiguous` is set and the window has steps that do not pass.
    """
    if not time_filters:
        return None
    steps = np.flatnonzero(compute_time_mask(time_index, time_filters))
    if not len(steps):
        extent = time_index.format_window(time_index.clip(None))
        raise UnanswerableQuestionError(f"Cannot tell: that time is outside the record, which runs {extent}.", "time")
    window = int(steps[0]), int(steps[-1]) + 1
    if contiguous and len(steps) < window[1] - window[0]:
        raise InputError("this analysis needs one continuous time range; give its dates with the year")
    return window


def count_steps(time_index: TimeIndex, duration: Duration) -> int:
    """Return `duration` in whole steps, or raise `InputError` if it is shorter than one."""
    step_count = time_index.convert_to_steps(duration.length, duration.unit)
    if step_count < 0.9:
        raise InputError(
            f"{duration.length:g} {duration.unit} is less than one step of {time_index.format_duration(1)}"
        )
    return round(step_count)


def _find_bound(time_index: TimeIndex, bound: float | str, is_end: bool) -> int:
    """Return the first step at or after `bound` or, if `is_end`, the first step after it."""
    tolerance = 1e-6 * time_index.tick
    try:
        if not time_index.is_dated:
            tick = float(bound)
        elif isinstance(bound, float) and not (bound.is_integer() and 1000 <= bound <= 3000):
            raise ValueError(bound)
        else:
            text = bound if isinstance(bound, str) else f"{bound:.0f}"
            timestamp = pd.Timestamp(text)
            if is_end and timestamp.tz is None and ":" not in text:  # "2005-08" ends with the month
                return time_index.find_step(time_index.convert_to_tick((pd.Period(text) + 1).start_time))
            tick = time_index.convert_to_tick(timestamp)
    except ValueError:
        expected = "an ISO 8601 time" if time_index.is_dated else "a number, since the series have no dates"
        raise InputError(f"a time filter's `start` or `end` must be {expected}; got {bound!r}") from None
    if tick > time_index.ticks[-1] + time_index.tick / 2:  # months differ in length, so take the nearest future step
        return time_index.step_count - 1 + round((tick - time_index.ticks[-1]) / time_index.tick) + is_end
    return time_index.find_step(tick + tolerance if is_end else tick - tolerance)
