"""The part of a network that a model is shown: a few nodes, numbered from 0, over a window of averaged steps."""

import warnings
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import networkx as nx
import numpy as np

from bench.numbering import NumberFormatter, rewrite_numbers
from streasoner.qa.analysis.context import AnalysisContext
from streasoner.qa.analysis.events import find_event
from streasoner.qa.analysis.forecasts import ForecastTask, select_input_nodes
from streasoner.qa.executor import Target
from streasoner.qa.query import Query
from streasoner.qa.results import UnanswerableQuestionError
from streasoner.qa.time_index import Window, pluralize
from synth.common.observation import Link, Observation

# Of the training data, in steps: an event's width at half height, the longest lag, and the length of a window.
EVENT_WIDTH = 4.5
MAX_LAG = 16
WINDOW_LENGTH = 32
WINDOW_ALIGNMENT = 10


@dataclass(frozen=True)
class View:
    """`step_count` steps of `nodes` from the step `start`, each the mean of `stride` values."""

    context: AnalysisContext
    nodes: tuple[int, ...]
    start: int
    step_count: int
    stride: int
    is_standardized: bool = False

    @cached_property
    def observation(self) -> Observation:
        """What the model is shown."""
        source_observation = self.context.observation
        values = source_observation.values[list(self.nodes), slice(*self.convert_to_source((0, self.step_count)))]
        with warnings.catch_warnings(action="ignore"):  # a step may have no values
            values = np.nanmean(values.reshape(len(self.nodes), self.step_count, self.stride), axis=2)
            if self.is_standardized:
                values = (values - np.nanmean(values, 1, keepdims=True)) / (
                    np.nanstd(values, 1, keepdims=True) + 1e-300
                )
        indices = {node: index for index, node in enumerate(self.nodes)}
        links = []
        for source, target, start, stop in source_observation.links or ():
            first, end = self.convert_to_view((start, source_observation.steps if stop is None else stop))
            if source in indices and target in indices and first < end:
                links.append(Link(indices[source], indices[target], first, end if end < self.step_count else None))
        names = tuple(map(str, range(len(self.nodes))))
        return Observation(values, names, tuple(links) if self.context.has_graph else None)

    def convert_to_view(self, window: Window) -> Window:
        """Return the view's steps that cover the user's steps `window`."""
        start, stop = (window[0] - self.start) // self.stride, -((self.start - window[1]) // self.stride)
        return max(start, 0), min(stop, self.step_count)

    def convert_to_source(self, window: Window) -> Window:
        """Return the user's steps that the view's steps `window` cover."""
        return self.start + window[0] * self.stride, self.start + window[1] * self.stride

    def describe_omissions(self) -> list[str]:
        """Return a note on what the model saw, unless it saw everything."""
        context, window = self.context, self.convert_to_source((0, self.step_count))
        omitted = []
        if len(context.names) > len(self.nodes):
            omitted.append(pluralize(len(context.names) - len(self.nodes), "other node"))
        if window != context.full_window:
            omitted.append("the rest of the record")
        if not omitted and self.stride == 1:
            return []
        note = f"The model saw {context.format_node_list(self.nodes)} {context.time_index.format_window(window)}"
        note += f", averaged over {context.time_index.format_duration(self.stride)}." if self.stride > 1 else "."
        return [f"{note} Left out: {' and '.join(omitted)}." if omitted else note]

    def translate_text(self, text: str) -> str:
        """Return a model's `text` with the user's names and times."""
        time_index = self.context.time_index

        def format_window(first: int, last: int) -> str:
            start, stop = self.convert_to_source((first, last + 1))
            return f"{time_index.format_step(start)} to {time_index.format_step(stop - 1)}"

        formatter = NumberFormatter(
            node=lambda node: self.context.names[self.nodes[node]] if node < len(self.nodes) else f"Node {node}",
            step=lambda step: time_index.format_step(self.start + step * self.stride + self.stride // 2),
            window=format_window,
            duration=lambda step_count: time_index.format_duration(step_count * self.stride),
        )
        return rewrite_numbers(text, formatter)


def build_view(
    context: AnalysisContext, query: Query | None, target: Target, max_nodes: int, max_steps: int, window_length: int
) -> tuple[View, Window]:
    """Return the view for a question, and in its steps the window to ask about.

    That is the question's own window. Only a question without one is asked about `window_length` steps around its
    event.
    """
    total = context.observation.steps
    focus, stride = context.time_index.clip(target.window), 1
    if query and target.nodes and query.analysis in ("source", "path", "lag", "drive", "what_if"):
        with suppress(UnanswerableQuestionError):
            effect_node = target.nodes[0 if query.analysis in ("source", "path") else -1]
            event = find_event(context, effect_node, target.window, query.sign)
            stride = _choose_stride(context, target, effect_node, event.width)
            if target.window is None and total / stride > max(window_length, 2 * WINDOW_LENGTH):
                peak = event.peak
                focus = context.time_index.clip(
                    (peak - window_length * 2 // 3 * stride, peak + window_length // 3 * stride)
                )
    stride = min(max(stride, -((focus[0] - focus[1]) // max_steps)), total)
    # The window starts on a step of the view, and on a round one if the series allow it, as in the training data.
    focus_length = -((focus[0] - focus[1]) // stride)
    lead_count = min(focus[0] // stride, max(max_steps - focus_length - 8, 0))
    if lead_count >= WINDOW_ALIGNMENT and total > max_steps:
        lead_count -= lead_count % WINDOW_ALIGNMENT
    start = min(0 if total <= max_steps and stride == 1 else focus[0] - lead_count * stride, total - stride)
    nodes = _select_neighbourhood(context, query, target, focus, max_nodes)
    view = View(context, nodes, start, min(max_steps, (total - start) // stride), stride)
    return view, view.convert_to_view(focus)


def build_pair_view(context: AnalysisContext, target: Target, max_steps: int) -> View:
    """Return two standardized series over the whole window of `target`, as `generate --from` shows them."""
    start, stop = context.time_index.clip(target.window)
    stride = -((start - stop) // max_steps)
    return View(
        context, (target.nodes[0], target.nodes[-1]), start, (stop - start) // stride, stride, is_standardized=True
    )


def build_forecast_view(context: AnalysisContext, task: ForecastTask, max_steps: int, max_horizon: int) -> View:
    """Return the history of `task`, averaged so that its horizon is at most `max_horizon` steps."""
    stride = -(-task.horizon // max_horizon)
    step_count = min(max_steps, task.cut // stride)
    return View(context, tuple(select_input_nodes(context, task)), task.cut - step_count * stride, step_count, stride)


def _choose_stride(context: AnalysisContext, target: Target, effect_node: int, event_width: float) -> int:
    """Return the stride that makes the event as wide as in training, and keeps a lag visible and within MAX_LAG."""
    stride = round(event_width / EVENT_WIDTH) if event_width > 2.5 * EVENT_WIDTH else 1
    causes = target.nodes[:1]
    if len(target.nodes) == 1:
        parents = context.get_graph().predecessors(effect_node)
        causes = context.sort_by_range(parents, context.time_index.clip(target.window))[:1]
    for lead in (context.get_lead(cause, effect_node) for cause in causes if cause != effect_node):
        if lead.is_significant and abs(lead.lag) >= 1:
            stride = max(min(stride, int(abs(lead.lag) / 2)), int(abs(lead.lag) / MAX_LAG) + 1)
    return stride


def _select_neighbourhood(
    context: AnalysisContext, query: Query | None, target: Target, window: Window, max_nodes: int
) -> tuple[int, ...]:
    """Return the named nodes and those between them, then one by one the neighbour with the largest range."""
    all_nodes = range(len(context.names))
    if len(all_nodes) <= max_nodes:
        return tuple(all_nodes)
    graph, chosen = context.get_graph(window), list(target.nodes)
    if chosen:
        chosen += (
            context.find_route(chosen[0], chosen[-1], window) or context.find_route(chosen[-1], chosen[0], window) or []
        )
    chosen = list(dict.fromkeys(chosen))[:max_nodes]
    is_downstream = query is not None and query.analysis in ("what_if", "effects", "downstream")
    get_preferred = graph.successors if is_downstream else graph.predecessors
    while len(chosen) < max_nodes:
        pools = (
            {other for node in chosen for other in get_preferred(node)},
            {other for node in chosen for other in nx.all_neighbors(graph, node)},
            set(all_nodes),
        )
        candidates = next(pool - set(chosen) for pool in pools if pool - set(chosen))
        chosen.append(context.sort_by_range(sorted(candidates), window)[0])
    return tuple(sorted(chosen))
