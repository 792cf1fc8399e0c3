"""Runs a query on an observation."""

from typing import NamedTuple

from bench.item import Span
from streasoner.qa.analysis.context import AnalysisContext
from streasoner.qa.execution.selection import find_bounds, find_node, find_window, select_nodes
from streasoner.qa.execution.statistics import compute_statistic
from streasoner.qa.formatting.statistics import format_statistic
from streasoner.qa.query import NODE_COUNTS, Difference, ExtremumFilter, Query, Rolling, TimeFilter
from streasoner.qa.results import AnalysisResult, UnanswerableQuestionError, make_check
from streasoner.qa.time_index import Window
from synth.common.errors import InputError
lazy from streasoner.qa.analysis import causes, counterfactuals, forecasts
lazy from streasoner.qa.analysis.network_events import answer_network_event
lazy from streasoner.qa.execution import influence, shapes, structure

MAX_PLOTTED_NODES = 12
# These count in steps, so unevenly spaced series are resampled for them.
STEP_COUNTING_ANALYSES = ("source", "path", "effects", "what_if", "lag", "drive", "drivers", "forecast")


class Target(NamedTuple):
    """The nodes and the window of a query that is not a statistic."""

    nodes: list[int]
    window: Window | None


def needs_even_steps(query: Query) -> bool:
    """Return whether `query` measures time by counting steps."""
    has_window = query.get_steps(Rolling) or any(step.duration.unit != "step" for step in query.get_steps(Difference))
    has_offset = any(step.offset for step in query.get_steps(ExtremumFilter))
    has_duration = query.min_duration or query.aggregate in ("time_since_max", "time_since_min")
    return query.analysis in STEP_COUNTING_ANALYSES or bool(has_window or has_offset or has_duration)


def execute_query(context: AnalysisContext, query: Query) -> AnalysisResult:
    """Return the estimators' answer to `query`. If the data cannot answer it, the result says why.

    Raises:
        InputError: If `query` names an unknown node, or needs dates that the series lack.
    """
    try:
        if query.analysis == "statistic":
            return format_statistic(context, compute_statistic(context, query))
        if query.analysis == "forecast":
            return forecasts.answer_forecast(context, *get_forecast_task(context, query))
        return _run_analysis(context, query, *resolve_target(context, query))
    except UnanswerableQuestionError as error:
        return error.result


def resolve_target(context: AnalysisContext, query: Query) -> Target:
    """Return the nodes of `query` in its order, and its window.

    Raises:
        UnanswerableQuestionError: If the window or the selection is empty.
    """
    window = find_window(context.time_index, query.get_steps(TimeFilter), contiguous=query.analysis != "statistic")
    if query.analysis not in NODE_COUNTS:
        return Target(select_nodes(context, query.nodes, window), window)
    nodes = [find_node(context, name) for name in query.nodes.names]
    if query.analysis == "what_if" and not query.is_directed and not context.get_graph().has_edge(*nodes[:2]):
        nodes[:2] = nodes[1::-1]
    return Target(nodes, window)


def get_forecast_task(context: AnalysisContext, query: Query) -> forecasts.ForecastTask:
    """Return the node, the first step and the horizon that the forecast `query` asks for."""
    time_index, filters = context.time_index, query.get_steps(TimeFilter)
    if len(filters) > 1 or any(time_filter.is_calendar or time_filter.exclude for time_filter in filters):
        raise InputError("a forecast takes one continuous time range; give its dates with the year")
    cut, horizon = time_index.step_count, 0.0
    if query.duration:
        horizon = time_index.convert_to_steps(query.duration.length, query.duration.unit)
    for time_filter in filters:
        start, stop = find_bounds(time_index, time_filter)
        if time_filter.start is not None:
            cut = min(start, cut)
        if horizon:
            horizon += max(start - cut, 0)
        elif time_filter.end is not None or start > cut:
            horizon = max(stop, start + 1) - cut
    if not horizon:
        horizon = forecasts.DEFAULT_HORIZON
        context.notes.append(f"No horizon was given, so it is {time_index.format_duration(horizon)}.")
    return forecasts.ForecastTask(find_node(context, query.nodes.names[0]), cut, max(round(horizon), 1))


def _run_analysis(context: AnalysisContext, query: Query, nodes: list[int], window: Window | None) -> AnalysisResult:
    match query.analysis:
        case "source" if not nodes:
            return answer_network_event(context, window, query.sign)
        case "source" | "path":
            candidates = tuple(nodes[1:]) if query.is_yes_no else ()
            as_path = query.analysis == "path"
            return causes.answer_root_cause(
                context, nodes[0], window, query.sign, as_path=as_path, candidates=candidates
            )
        case "effects":
            return causes.answer_downstream_effects(context, nodes[0], window, query.sign)
        case "what_if":
            return counterfactuals.answer_what_if(context, (nodes[0], nodes[1]), tuple(nodes[2:]), window, query.sign)
        case "plot":
            return _answer_plot(context, nodes, window)
    answer = {
        "lag": influence.answer_lag,
        "drive": influence.answer_influence,
        "drivers": influence.answer_drivers,
        "trend": shapes.answer_trend,
        "events": shapes.answer_events,
        "role": shapes.answer_node_role,
        "overview": shapes.answer_overview,
        "upstream": structure.answer_relatives,
        "downstream": structure.answer_relatives,
        "neighbours": structure.answer_neighbours,
        "connected": structure.answer_connection,
        "layout": structure.answer_layout,
    }[query.analysis]
    return answer(context, query, nodes, window)


def _answer_plot(context: AnalysisContext, nodes: list[int], window: Window | None) -> AnalysisResult:
    window = context.time_index.clip(window)
    if len(nodes) > MAX_PLOTTED_NODES:
        nodes = context.limit_nodes(context.sort_by_range(nodes, window), MAX_PLOTTED_NODES, "with the largest range")
    answer = f"The figure shows {context.format_node_list(nodes)} {context.time_index.format_window(window)}."
    return AnalysisResult(
        answer, [make_check("reading", True, answer)], evidence=[Span(node, *window) for node in nodes]
    )
