"""Descriptions of series: their trends and events, the role of a node, and an overview of the network."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bench.item import Span
from bench.timeseries.trends import find_trend
from streasoner.qa.analysis.context import AnalysisContext, join_words
from streasoner.qa.analysis.events import find_event
from streasoner.qa.analysis.signals import Event
from streasoner.qa.execution.statistics import MAX_EVIDENCE_SPANS, make_reading_check
from streasoner.qa.query import Query
from streasoner.qa.results import NO_FACTS, AnalysisResult, Facts, UnanswerableQuestionError, make_check
from streasoner.qa.time_index import Window, pluralize

BLOCK_COUNT = 128  # a longer series is reduced to this many medians
MIN_EXPLAINED_VARIANCE = 0.5
MAX_EXAMINED_NODES = 1000
TREND_PHRASES = {
    "rise": "rises",
    "fall": "falls",
    "swell": "rises and then falls",
    "cycle": "cycles",
    "": "has no steady trend",
}


def classify_trend(context: AnalysisContext, node: int, window: Window) -> str:
    """Return the key of TREND_PHRASES that describes the level of `node`, without its cycle and its brief events."""
    signal, length = context.get_signal(node), window[1] - window[0]
    observed = np.where(np.isnan(signal.raw), np.nan, signal.values)
    level = observed.copy()
    for event in signal.find_notable_events(context.full_window, min_fraction=0) if length >= 24 else ():
        if event.width < length / 8:
            level[max(event.start - 1, 0) : event.stop + round(event.width / 2) + 1] = np.nan
    level = level[slice(*window)]
    if np.isnan(level).mean() > 0.8:
        level = observed[slice(*window)]
    block_size = max(length // BLOCK_COUNT, 1)
    with warnings.catch_warnings(action="ignore"):  # a block may have no values
        level = np.nanmedian(level[: length // block_size * block_size].reshape(-1, block_size), axis=1)
    mask = ~np.isnan(level)
    if mask.sum() < 2 or np.ptp(level[mask]) <= 1e-9 * np.abs(signal.filled).max():
        return ""
    if mask.sum() < 12:  # a sinusoid would fit anything
        correlation = float(np.corrcoef(np.flatnonzero(mask), level[mask])[0, 1])
        trend, explained = "rise" if correlation > 0 else "fall", correlation**2
    else:
        trend, explained = find_trend(level, mask)
    return trend if explained > MIN_EXPLAINED_VARIANCE else ""


def format_trend(context: AnalysisContext, node: int, window: Window) -> str:
    """Return a clause that gives the cycle, the trend, and the level at both ends of `window`."""
    signal = context.get_signal(node)
    values = signal.raw[slice(*window)]
    values = values[~np.isnan(values)]
    cycle, end_length = "", max(len(values) // 10, 1)
    if signal.period and len(values) >= 2 * signal.period:
        cycle, end_length = (
            f"repeats every {context.time_index.format_duration(signal.period)} and otherwise ",
            signal.period,
        )
    first, last = (context.format_estimate(np.median(part)) for part in (values[:end_length], values[-end_length:]))
    trend = TREND_PHRASES[classify_trend(context, node, window)]
    return f"{context.names[node]} {cycle}{trend} (about {first} at the start and {last} at the end)"


def format_position(context: AnalysisContext, node: int) -> str:
    """Return a clause that gives the parents and the children of `node`."""
    graph = context.get_graph()
    parents, children = map(context.format_node_list, (graph.predecessors(node), graph.successors(node)))
    return f"is fed by {parents} and feeds {children}"


def find_notable_events(context: AnalysisContext, nodes: list[int], window: Window, sign: int) -> list[Event]:
    """Return the notable events at `nodes` with `sign` or, if that is 0, with the sign that most of them have."""
    nodes = context.limit_nodes(context.sort_by_range(nodes, window), MAX_EXAMINED_NODES, "with the largest range")
    events = [event for node in nodes for event in context.get_signal(node).find_notable_events(window, sign, 0.25)]
    majority_sign = 1 if sum(event.sign for event in events) >= 0 else -1
    return [event for event in events if event.sign == majority_sign]


def answer_trend(context: AnalysisContext, query: Query, nodes: list[int], window: Window | None) -> AnalysisResult:
    """Describe the trend of each named node, or group all nodes by their trend."""
    nodes, window = _require_values(context, nodes, window)
    if window[1] - window[0] < 2:
        raise UnanswerableQuestionError("Cannot tell a trend from one value; ask about a longer time.", "reading")
    if not query.nodes.names:
        nodes = context.limit_nodes(context.sort_by_range(nodes, window), MAX_EXAMINED_NODES, "with the largest range")
        groups = defaultdict(list)
        for node in nodes:
            groups[TREND_PHRASES[classify_trend(context, node, window)]].append(node)
        answer = " ".join(
            f"The level {phrase} at {context.format_node_list(group)}." for phrase, group in groups.items()
        )
        return _make_result(context, answer, nodes, window)
    trends = join_words([format_trend(context, node, window) for node in nodes], "; ")
    answer = f"{trends} {context.time_index.format_window(window)}."
    if len(nodes) == 1 and (events := context.get_signal(nodes[0]).find_notable_events(window)):
        answer += f" Its largest event: {context.format_event(events[0])}."
    return _make_result(context, answer, nodes, window)


def answer_node_role(context: AnalysisContext, query: Query, nodes: list[int], window: Window | None) -> AnalysisResult:
    """Describe the position of `nodes[0]` in the graph, and its trend."""
    node, result = nodes[0], answer_trend(context, query, nodes, window)
    if not context.has_graph:
        return result
    role = "a receiver" if context.get_graph().in_degree(node) else "an origin"
    position = f"{context.names[node]} is {role}: it {format_position(context, node)}."
    checks = [make_check("path", True, position), *result.checks]
    return replace(result, answer=f"{position} {result.answer}", checks=checks)


def answer_events(context: AnalysisContext, query: Query, nodes: list[int], window: Window | None) -> AnalysisResult:
    """Describe the largest event at `nodes`, and list the others."""
    nodes, bounds = _require_values(context, nodes, window)
    time_index = context.time_index
    yes, no = ("Yes. ", "No. ") if query.is_yes_no else ("", "")
    events = sorted(find_notable_events(context, nodes, bounds, query.sign), key=lambda event: -event.height)
    absence = f"No event stands out {time_index.format_window(bounds)}."
    if not events and len(nodes) == 1:
        try:
            events = [find_event(context, nodes[0], window, query.sign)]
        except UnanswerableQuestionError as error:
            if error.result.verdict != "contradicted":
                raise
            absence = error.result.answer
    if not events:
        return _make_result(context, no + absence, nodes, bounds, Facts(is_true=False))
    largest = events[0]
    onset = min(largest.start + 1, largest.peak)
    duration = time_index.format_duration(max(largest.stop - onset - 1, 1))
    answer = (
        f"{yes}{context.format_event(largest)}, in a {largest.label} of {context.format_estimate(largest.height)} "
        f"that starts {time_index.format_at(onset)} and lasts about {duration}, until "
        f"{time_index.format_step(largest.stop - 1)}."
    )
    if len(events) > 1:
        others = join_words([f"{context.names[event.node]} {time_index.format_at(event.peak)}" for event in events[1:]])
        answer += f" It is the largest of {len(events):,}; the others are at {others}."
    facts = Facts(windows=((onset, onset + 1), (largest.peak, largest.peak + 1)), is_true=True)
    return _make_result(context, answer, nodes, bounds, facts, [event.span for event in events])


def answer_overview(context: AnalysisContext, query: Query, nodes: list[int], window: Window | None) -> AnalysisResult:
    """Give the size and the extent of the network, and its first and largest event."""
    nodes, window = _require_values(context, list(range(len(context.names))), window)
    time_index = context.time_index
    edges = pluralize(context.get_graph().number_of_edges(), "edge") if context.has_graph else "no graph"
    answer = (
        f"{pluralize(len(context.names), 'node')} and {edges}, with {pluralize(time_index.step_count, 'value')} each"
    )
    answer += f" in {context.observation.unit}" if context.observation.unit else ""
    answer += f" {time_index.format_window(context.full_window)}"
    answer += f", one every {time_index.format_duration(1)}." if time_index.is_dated else "."
    if not (events := find_notable_events(context, nodes, window, 0)):
        return _make_result(context, f"{answer} No event stands out.", nodes, window)
    first, largest = min(events, key=lambda event: event.peak), max(events, key=lambda event: event.height)
    answer += (
        f" {first.label.capitalize()}s show at {pluralize(len({event.node for event in events}), 'node')}, first at "
        f"{context.names[first.node]} {time_index.format_at(first.peak)}. The largest: {context.format_event(largest)}."
    )
    return _make_result(context, answer, nodes, window, evidence=list(dict.fromkeys((first.span, largest.span))))


def _require_values(context: AnalysisContext, nodes: list[int], window: Window | None) -> tuple[list[int], Window]:
    """Return the nodes that have values in `window`, and the window within the series."""
    window = context.time_index.clip(window)
    is_empty = np.isnan(context.observation.values[nodes, slice(*window)]).all(axis=1)
    empty = f"{context.format_node_list(np.compress(is_empty, nodes))} {context.time_index.format_window(window)}"
    if is_empty.all():
        raise UnanswerableQuestionError(f"Cannot tell: there are no values of {empty}.", "reading")
    if is_empty.any():
        context.notes.append(f"There are no values of {empty}.")
    return np.compress(~is_empty, nodes).tolist(), window


def _make_result(
    context: AnalysisContext,
    answer: str,
    nodes: list[int],
    window: Window,
    facts: Facts = NO_FACTS,
    evidence: Sequence[Span] = (),
) -> AnalysisResult:
    is_missing = np.isnan(context.observation.values[nodes, slice(*window)])
    check = make_reading_check(context, nodes, window, int((~is_missing).sum()), int(is_missing.sum()))
    evidence = evidence or [Span(node, *window) for node in nodes]
    return AnalysisResult(answer, [check], [check.detail], evidence[:MAX_EVIDENCE_SPANS], facts)
