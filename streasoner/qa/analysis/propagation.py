"""Tracing of an event through the graph: upstream to its origins, downstream, or over the whole network."""

from collections import defaultdict, deque
from dataclasses import dataclass, field

import networkx as nx

from streasoner.qa.analysis.context import AnalysisContext
from streasoner.qa.analysis.matching import (
    Match,
    MatchStatus,
    can_hide_event,
    compute_search_radius,
    match_downstream_event,
    match_upstream_event,
)
from streasoner.qa.analysis.signals import Event

MAX_TRACED_NODES = 1000
MAX_TOTAL_HEIGHT_RATIO = 1.6  # of the events at a node's tributaries to its own
AMBIGUITY_SCORE_RATIO = 0.8


@dataclass
class Propagation:
    """One event at several nodes.

    Attributes:
        events: The event at each node that has it.
        graph: The edges along which it is confirmed to have passed, each with its `match`. It has no cycle.
        unconfirmed: The other comparisons that were made.
        absent: The nodes that were examined and have no such event.
        indistinct: The nodes that were examined, at which it can be neither confirmed nor excluded.
    """

    events: dict[int, Event] = field(default_factory=dict)
    graph: nx.DiGraph = field(default_factory=nx.DiGraph)
    unconfirmed: list[Match] = field(default_factory=list)
    absent: set[int] = field(default_factory=set)
    indistinct: set[int] = field(default_factory=set)

    def add_event(self, event: Event) -> None:
        """Record that the node of `event` has it."""
        self.events[event.node] = event
        self.graph.add_node(event.node)
        self.absent.discard(event.node)
        self.indistinct.discard(event.node)

    def add_match(self, match: Match) -> None:
        """Record `match`, as an edge if it is confirmed between recorded events and closes no cycle."""
        source, target = match.node, match.effect.node
        joins_events = self.events.get(source) == match.cause and self.events.get(target) == match.effect
        if match.is_confirmed and joins_events and not nx.has_path(self.graph, target, source):
            self.graph.add_edge(source, target, match=match)
        else:
            self.unconfirmed.append(match)

    def get_sources(self, node: int) -> list[Match]:
        """Return the confirmed matches into `node`, the highest score first."""
        matches = [match for _, _, match in self.graph.in_edges(node, data="match")]
        return sorted(matches, key=lambda match: -match.score)

    def get_unresolved(self, node: int) -> list[Match]:
        """Return the parents that may or may not have passed the event to `node`."""
        descendants = nx.descendants(self.graph, node)
        return [
            match
            for match in self.unconfirmed
            if match.effect.node == node
            and (match.is_unresolved or match.is_confirmed)
            and match.node not in descendants
        ]

    def get_matches(self, route: list[int]) -> list[Match]:
        """Return the match of each edge of `route`."""
        return [self.graph.edges[edge]["match"] for edge in nx.utils.pairwise(route)]

    def rank_origins(self, node: int) -> dict[int, float]:
        """Return each origin upstream of `node` with its fraction of the event there, the largest first.

        Each node's fraction is divided among its sources in proportion to their scores.
        """
        fractions: defaultdict[int, float] = defaultdict(float, {node: 1.0})
        origins = {}
        for current in reversed(list(nx.topological_sort(self.graph))):
            if current not in fractions:
                continue
            sources = self.get_sources(current)
            if not sources:
                origins[current] = fractions[current]
            for match in sources:
                fractions[match.node] += fractions[current] * match.score / sum(other.score for other in sources)
        return dict(sorted(origins.items(), key=lambda item: -item[1]))

    def find_route(self, origin: int, node: int) -> list[int]:
        """Return the route of the event from `origin` to `node`.

        Where a node has it from two parents of similar score, the route takes the later one, since the earlier one
        also matches whenever it passed the event to the later.
        """
        reached = nx.descendants(self.graph, origin) | {origin}
        route = [node]
        while route[0] != origin:
            sources = [match for match in self.get_sources(route[0]) if match.node in reached]
            similar = [match for match in sources if match.score >= 0.5 * sources[0].score]
            route.insert(0, min(similar, key=lambda match: match.lag).node)
        return route


def trace_upstream(context: AnalysisContext, effect: Event) -> Propagation:
    """Follow `effect` upstream along every tributary that carries it."""
    propagation = Propagation()
    propagation.add_event(effect)
    queue = deque([effect])
    while queue:
        event = queue.popleft()
        for match in _match_parents(context, event):
            is_new = match.node not in propagation.events and len(propagation.events) < MAX_TRACED_NODES
            if match.cause and match.is_confirmed and is_new:
                propagation.add_event(match.cause)
                queue.append(match.cause)
            propagation.add_match(match)
    return propagation


def trace_downstream(context: AnalysisContext, cause: Event) -> Propagation:
    """Follow `cause` downstream. A node whose missing values or noise could hide it is bypassed."""
    propagation = Propagation()
    propagation.add_event(cause)
    queue = deque([(cause, cause.node, 1)])  # an event, the node whose children are next, and their distance from it
    while queue and len(propagation.events) < MAX_TRACED_NODES:
        event, parent, distance = queue.popleft()
        radius = compute_search_radius(event, distance)
        for child in context.get_graph((event.start, event.stop + radius)).successors(parent):
            if child in propagation.events:
                continue
            match = match_downstream_event(context, event, child, distance)
            if match and match.is_confirmed:
                propagation.add_event(match.effect)
                queue.append((match.effect, child, 1))
            elif match or not context.get_signal(child).is_quiet((event.start, event.stop), event.sign):
                propagation.indistinct.add(child)
            elif can_hide_event(context, child, event, radius):
                if child not in propagation.indistinct:
                    queue.append((event, child, distance + 1))
                propagation.indistinct.add(child)
            else:
                propagation.absent.add(child)
            if match:
                propagation.add_match(match)
    propagation.absent -= propagation.indistinct
    return propagation


def trace_network(context: AnalysisContext, seed: Event, nodes: list[int]) -> Propagation:
    """Find the event at each of `nodes` that belongs with `seed`, and the edges along which it passed.

    The search follows confirmed matches in both directions. When none is left, it continues from the largest notable
    event that is concurrent with the event at a neighbor or with `seed`, such as a flood on another tributary.
    """
    propagation, remaining = Propagation(), set(nodes) - {seed.node}
    concurrent = {event.node: event for node in remaining if (event := _find_concurrent_event(context, node, seed))}
    propagation.add_event(seed)
    queue = deque([seed])
    while queue:
        event = queue.popleft()
        graph = context.get_graph(compute_search_window(event))
        for neighbor in sorted(remaining & set(nx.all_neighbors(graph, event.node))):
            if matched := _match_neighbor(context, graph, event, neighbor):
                remaining.remove(neighbor)
                propagation.add_event(matched)
                queue.append(matched)
            elif candidate := _find_concurrent_event(context, neighbor, event):
                concurrent.setdefault(neighbor, candidate)
        if not queue and (candidates := [concurrent[node] for node in sorted(remaining & concurrent.keys())]):
            largest = max(candidates, key=lambda candidate: candidate.height)
            remaining.remove(largest.node)
            propagation.add_event(largest)
            queue.append(largest)

    for event in propagation.events.values():
        for match in _match_parents(context, event):
            propagation.add_match(match)
    propagation.indistinct = {node for node in remaining if _has_other_evidence(context, node, seed)}
    propagation.absent = remaining - propagation.indistinct
    return propagation


def compute_search_window(event: Event) -> tuple[int, int]:
    """Return the steps in which an edge must be present to have carried `event`."""
    return event.start - compute_search_radius(event), event.stop


def _match_parents(context: AnalysisContext, effect: Event) -> list[Match]:
    parents = context.get_graph(compute_search_window(effect)).predecessors(effect.node)
    matches = [match_upstream_event(context, parent, effect) for parent in parents]
    matches.sort(key=lambda match: match.rank, reverse=True)
    # Independent tributaries add up. If their sum far exceeds the effect, not all of them can be its causes.
    confirmed = [match for match in matches if match.is_confirmed]
    rivals = [match for match in confirmed[1:] if _are_independent(context, match.node, confirmed[0].node)]
    if rivals and sum(match.height_ratio for match in (confirmed[0], *rivals)) > MAX_TOTAL_HEIGHT_RATIO:
        if rivals[0].score >= AMBIGUITY_SCORE_RATIO * confirmed[0].score:
            rivals.append(confirmed[0])
        return [match._replace(status=MatchStatus.UNCLEAR) if match in rivals else match for match in matches]
    return matches


def _are_independent(context: AnalysisContext, first: int, second: int) -> bool:
    return context.find_route(first, second) is None and context.find_route(second, first) is None


def _match_neighbor(context: AnalysisContext, graph: nx.DiGraph, event: Event, neighbor: int) -> Event | None:
    if graph.has_edge(neighbor, event.node):
        upstream = match_upstream_event(context, neighbor, event)
        if upstream.is_confirmed:
            return upstream.cause
    if graph.has_edge(event.node, neighbor):
        downstream = match_downstream_event(context, event, neighbor)
        if downstream and downstream.is_confirmed:
            return downstream.effect
    return None


def _find_concurrent_event(context: AnalysisContext, node: int, reference: Event) -> Event | None:
    """The largest notable event at `node` whose peak is within one width of the peak of `reference`."""
    radius = round(reference.width)
    window = (max(reference.peak - radius, reference.start), min(reference.peak + radius + 1, reference.stop))
    events = context.get_signal(node).find_notable_events(window, reference.sign, min_fraction=0)
    return next((event for event in events if window[0] <= event.peak < window[1]), None)


def _has_other_evidence(context: AnalysisContext, node: int, seed: Event) -> bool:
    """Whether `node` has a minor event during `seed`, or missing values or noise that could hide one."""
    signal, window = context.get_signal(node), (seed.start, seed.stop)
    if signal.rank_events(window, seed.sign) or not signal.is_quiet(window, seed.sign):
        return True
    return can_hide_event(context, node, seed, 0)
