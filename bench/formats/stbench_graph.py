"""The `Graph Structure:` clause of an ST-Bench prompt: formatting and parsing."""

import re
from collections.abc import Iterable

from synth.common.observation import Link, Observation

_NO_EDGES = "no edges"
_SPAN = r"(\d{1,9}) to (\d{1,9})"
_EDGE = rf"Node\s*(\d+)\s*->\s*Node\s*(\d+)(?: \(steps ({_SPAN}(?: and {_SPAN})*)\))?"
# An edge list that ends before the request is not the whole graph, so it is left in the question's text.
GRAPH_CLAUSE = re.compile(
    rf"Graph Structure:\s*((?:{_EDGE}[;,.\s]*)++|{_NO_EDGES}[;,.\s]*+)(?:(?=please analyze)|(?!.*please analyze))",
    re.IGNORECASE | re.DOTALL,
)


def format_graph_clause(observation: Observation) -> str:
    """Format the graph as ST-Bench does. An edge that is not always present is followed by its schedule."""
    links_by_edge: dict[tuple[int, int], list[Link]] = {}
    for link in observation.links or ():
        links_by_edge.setdefault((link.source, link.target), []).append(link)
    edges = [
        f"Node {source}->Node {target}{format_edge_schedule(links, observation.steps)}"
        for (source, target), links in links_by_edge.items()
    ]
    return f"Graph Structure: {'; '.join(edges) or _NO_EDGES}, "


def format_edge_schedule(links: Iterable[Link], step_count: int) -> str:
    """Format the inclusive step ranges of one edge, such as ` (steps 10 to 19)`; empty if it is always present."""
    spans: list[list[int]] = []
    for link in sorted(links, key=lambda link: link.start):
        stop = step_count if link.stop is None else min(link.stop, step_count)
        if spans and link.start <= spans[-1][1]:
            spans[-1][1] = max(spans[-1][1], stop)
        else:
            spans.append([link.start, stop])
    if spans == [[0, step_count]]:
        return ""
    return " (steps " + " and ".join(f"{start} to {stop - 1}" for start, stop in spans) + ")"


def parse_graph_clause(prompt: str) -> tuple[Link, ...] | None:
    """Return the links in the prompt's graph clause, or None if it has no such clause."""
    if not (clause := GRAPH_CLAUSE.search(prompt)):
        return None
    links = []
    for edge in re.finditer(_EDGE, clause[1], re.IGNORECASE):
        source, target = int(edge[1]), int(edge[2])
        spans = re.findall(_SPAN, edge[3] or "")
        links += [Link(source, target, int(first), int(last) + 1) for first, last in spans] or [Link(source, target)]
    return tuple(links)
