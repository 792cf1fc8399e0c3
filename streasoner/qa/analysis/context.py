"""An observation prepared for analysis: its graph, cached signals and lags, and formatters for its values."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
lazy import networkx as nx

from streasoner.qa.time_index import SECONDS, TimeIndex, Window
from synth.common.observation import Observation
lazy from streasoner.qa.analysis.leads import Lead, find_lead
lazy from streasoner.qa.analysis.signals import Event, Signal

MAX_LISTED = 12


class AnalysisContext:
    """The state that the analyses of one question share.

    Attributes:
        full_window: Every step of the series.
        notes: What was assumed or omitted on the way to the answer.
    """

    def __init__(self, observation: Observation) -> None:
        self.observation = observation
        self.names = observation.names
        self.time_index = TimeIndex(observation)
        self.has_graph = observation.links is not None
        self.full_window: Window = (0, observation.steps)
        self.notes: list[str] = []
        self._signals: dict[int, Signal] = {}
        self._leads: dict[tuple[int, int, Window], Lead] = {}

    def get_signal(self, node: int) -> Signal:
        """Return the series of `node` without its seasonal cycle, with its events."""
        if node not in self._signals:
            seconds = self.time_index.step_seconds
            periods = [round(SECONDS[unit] / seconds) for unit in ("day", "week", "year")] if seconds else None
            self._signals[node] = Signal(node, self.observation.values[node], periods)
        return self._signals[node]

    def get_lead(self, first: int, second: int, window: Window | None = None) -> Lead:
        """Return the lag by which `second` follows `first` in `window`, estimated by cross-correlation."""
        start, stop = self.time_index.clip(window)
        key = (first, second, (start, stop))
        if key not in self._leads:
            self._leads[key] = find_lead(*(self.get_signal(node).values[start:stop] for node in (first, second)))
        return self._leads[key]

    def get_graph(self, window: Window | None = None) -> nx.DiGraph:
        """Return the graph of the edges that are present at some step of `window`, without self-loops."""
        if window is None or not self._has_dynamic_edges:
            return self._graph

        def is_present(source: int, target: int) -> bool:
            return any(start < window[1] and stop > window[0] for start, stop in self._edge_windows[source, target])

        return nx.subgraph_view(self._graph, filter_edge=is_present)

    def find_route(self, source: int, target: int, window: Window | None = None) -> list[int] | None:
        """Return a shortest path from `source` to `target`, or None if there is none."""
        try:
            return nx.shortest_path(self.get_graph(window), source, target)
        except nx.NetworkXNoPath:
            return None

    def sort_by_range(self, nodes: Iterable[int], window: Window) -> list[int]:
        """Return `nodes` by the range of their values in `window`, the largest first."""
        nodes = list(nodes)
        values = self.observation.values[nodes, slice(*self.time_index.clip(window))]
        ranges = np.nan_to_num(np.fmax.reduce(values, axis=1) - np.fmin.reduce(values, axis=1))
        return [nodes[index] for index in np.argsort(-ranges, kind="stable")]

    def limit_nodes(self, nodes: Sequence[int], max_count: int, criterion: str) -> list[int]:
        """Return the first `max_count` of `nodes`, and note `criterion` (such as "nearest") if any are dropped."""
        if len(nodes) > max_count:
            self.notes.append(f"Only the {max_count} {criterion} of {len(nodes):,} nodes were examined.")
        return list(nodes[:max_count])

    def format_value(self, value: float, digits: int = 7) -> str:
        """Return `value` with the unit, to `digits` significant digits or to its whole part."""
        precision = max(digits, len(f"{abs(value):.0f}"))
        number = np.format_float_positional(value + 0.0, precision, fractional=False, trim="-")
        return f"{number} {self.observation.unit}".strip()

    def format_estimate(self, value: float) -> str:
        """Return an estimated value, with fewer digits than a measured one."""
        return self.format_value(value, 4)

    def format_node_list(self, nodes: Iterable[int]) -> str:
        """Return the names of `nodes`, as in "A, B and C"."""
        return join_words([self.names[node] for node in nodes])

    def format_path(self, nodes: Iterable[int]) -> str:
        """Return the names of `nodes`, joined by arrows."""
        return " → ".join(self.names[node] for node in nodes)

    def format_event(self, event: Event) -> str:
        """Return a clause that gives the node, the value and the time of the peak of `event`."""
        value = self.format_value(self.observation.values[event.node, event.peak])
        verb = "peaks" if event.sign > 0 else "bottoms out"
        if event.is_cycle_relative:
            verb = f"is furthest {'above' if event.sign > 0 else 'below'} its regular cycle,"
        return f"{self.names[event.node]} {verb} at {value} {self.time_index.format_at(event.peak)}"

    @cached_property
    def _graph(self) -> nx.DiGraph:
        graph = nx.DiGraph()
        graph.add_nodes_from(range(self.observation.nodes))
        graph.add_edges_from(edge for edge in self.observation.edges if edge[0] != edge[1])
        return graph

    @cached_property
    def _has_dynamic_edges(self) -> bool:
        return any(link.start or link.stop is not None for link in self.observation.links or ())

    @cached_property
    def _edge_windows(self) -> dict[tuple[int, int], list[Window]]:
        windows = defaultdict(list)
        for source, target, start, stop in self.observation.links or ():
            windows[source, target].append((start, self.observation.steps if stop is None else stop))
        return windows


def join_words(items: Sequence[str], separator: str = ", ", max_count: int = MAX_LISTED) -> str:
    """Return `items` as an English list. Items past `max_count` are counted, and no items give "none"."""
    if len(items) > max_count:
        items = [*items[:max_count], f"{len(items) - max_count:,} more"]
    if len(items) > 1:
        return f"{separator.join(items[:-1])} and {items[-1]}"
    return items[0] if items else "none"
