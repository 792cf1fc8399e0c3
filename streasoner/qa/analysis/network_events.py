"""The explanation of one event over the whole network."""

import networkx as nx

from bench.item import Span
from streasoner.qa.analysis.arrivals import build_arrival_table, format_arrival_order
from streasoner.qa.analysis.context import AnalysisContext, join_words
from streasoner.qa.analysis.events import EVENT_LABELS
from streasoner.qa.analysis.matching import MIN_HEIGHT_RATIO, MatchStatus, format_match
from streasoner.qa.analysis.propagation import MAX_TRACED_NODES, Propagation, trace_network
from streasoner.qa.analysis.routes import NO_GRAPH
from streasoner.qa.analysis.signals import Event
from streasoner.qa.results import AnalysisResult, Facts, UnanswerableQuestionError, make_check
from streasoner.qa.time_index import Window, pluralize

MAX_DESCRIBED_BRANCHES = 4
MAX_REASONING_LINES = 60


def answer_network_event(context: AnalysisContext, window: Window | None, sign: int) -> AnalysisResult:
    """Explain the largest event in `window`: its origins, its routes and its arrival at each node.

    Args:
        context: The data.
        window: The steps in which the event peaks, or None for all.
        sign: 1 for a surge, -1 for a drop, 0 for either.

    Raises:
        UnanswerableQuestionError: If no node has such an event.
    """
    window = context.time_index.clip(window)
    nodes_by_range = context.sort_by_range(range(len(context.names)), window)
    nodes = context.limit_nodes(nodes_by_range, MAX_TRACED_NODES, "that move most")
    seed = _find_largest_event(context, nodes, window, sign)
    propagation = trace_network(context, seed, nodes)
    events = sorted(propagation.events.values(), key=lambda event: event.peak)
    checks = [make_check("event", True, f"{context.format_event(seed)}, the largest {seed.label} of any node.")]
    extent = f"The {seed.label} shows at {len(events):,} of the {pluralize(len(nodes), 'node')}."
    table = build_arrival_table(context, propagation)
    if not context.has_graph:
        answer = f"Cannot tell where it began without a graph. {extent} It {format_arrival_order(context, events)}."
        checks.append(make_check("path", None, NO_GRAPH))
        return AnalysisResult(answer, checks, evidence=[event.span for event in events], table=table)

    branches = _split_into_branches(propagation, seed)
    major_branches = [branch for branch in branches if _is_major(propagation, branch[0], seed)]
    origins = [branch[0] for branch in major_branches if not propagation.get_sources(branch[0])]
    origins = list(dict.fromkeys([*origins, *propagation.rank_origins(seed.node)]))
    certain_origins = [node for node in origins if not propagation.get_unresolved(node)]
    linked_count = sum(degree > 0 for _, degree in propagation.graph.degree)
    major_count = sum(_is_major(propagation, node, seed) for node in propagation.events)
    if 2 * max(linked_count, 1) < major_count:
        checks.append(make_check("order", None, f"At most nodes, the {seed.label} matches no neighbor's."))
        sentences = [f"Cannot tell how the {seed.label} spread: it {format_arrival_order(context, events)}."]
        certain_origins, major_branches = [], []
    else:
        sentences = _format_origins(context, seed.label, origins, certain_origins)
        sentences += _format_branches(context, propagation, major_branches)
    sentences.append(_format_largest(context, propagation, seed))
    sentences.append(extent)
    if propagation.absent:
        sentences.append(f"It was not seen at {context.format_node_list(sorted(propagation.absent))}.")

    matches = [match for branch in branches for match in propagation.get_matches(branch)]
    if matches:
        same_step_count = sum(match.status is MatchStatus.SAME_STEP for match in matches)
        detail = f"On {pluralize(len(matches), 'edge')}, the upstream {seed.label} has the same shape and is not later."
        if same_step_count:
            step = context.time_index.format_duration(1)
            detail += f" On {same_step_count} of them it arrives within {step}, so the graph gives the direction."
        checks.append(make_check("order", True, detail))
    if certain_origins:
        detail = f"No node that feeds {context.format_node_list(certain_origins)} had the {seed.label} earlier."
        checks.append(make_check("origin", True, detail))
    else:
        checks.append(make_check("origin", None, f"The {seed.label} may have begun further upstream."))
    unresolved = [match for match in propagation.unconfirmed if match.is_unresolved]
    reasoning = [format_match(context, match) for match in (*matches, *unresolved)[:MAX_REASONING_LINES]]
    main_route = major_branches[0] if major_branches else []
    by_height = [event.node for event in sorted(events, key=lambda event: -event.height)]
    evidence = [propagation.events[node].span for node in dict.fromkeys([*main_route, seed.node, *by_height])]
    facts = Facts(nodes=tuple(certain_origins) or None)
    return AnalysisResult(" ".join(sentences), checks, reasoning, evidence, facts, table=table)


def _find_largest_event(context: AnalysisContext, nodes: list[int], window: Window, sign: int) -> Event:
    signals = [context.get_signal(node) for node in nodes]
    events = [event for signal in signals for event in signal.find_notable_events(window, sign)[:1]]
    if events:
        return max(events, key=lambda event: context.get_signal(event.node).compute_weight(event))
    when = context.time_index.format_window(window)
    answer = f"Cannot tell: no {EVENT_LABELS[sign]} stands out from the ordinary variation at any node {when}."
    raise UnanswerableQuestionError(answer, "event", None, [Span(node, *window) for node in nodes[:4]])


def _is_major(propagation: Propagation, node: int, seed: Event) -> bool:
    """Whether the event at `node`, or at a node that it passes to, is of a size comparable to `seed`."""
    reached = nx.descendants(propagation.graph, node) | {node}
    return max(propagation.events[other].height for other in reached) >= MIN_HEIGHT_RATIO * seed.height


def _split_into_branches(propagation: Propagation, seed: Event) -> list[list[int]]:
    """Split the confirmed edges into paths, the longest first. A path ends where it joins an earlier one."""
    remaining = nx.DiGraph()
    for source, target in propagation.graph.edges:
        tie_breaker = min(propagation.events[source].height / seed.height, 1) / len(propagation.events)
        remaining.add_edge(source, target, weight=1 + tie_breaker)
    branches = []
    while remaining.number_of_edges():
        branch = nx.dag_longest_path(remaining)
        branches.append(branch)
        remaining.remove_edges_from(nx.utils.pairwise(branch))
    return branches


def _format_origins(context: AnalysisContext, label: str, origins: list[int], certain: list[int]) -> list[str]:
    uncertain = [node for node in origins if node not in certain]
    if not certain:
        return [f"Cannot tell where the {label} began: at {context.format_node_list(uncertain)}, or further upstream."]
    sentence = f"The {label} began at {context.format_node_list(certain)}"
    if uncertain:
        sentence += f", and at or above {context.format_node_list(uncertain)}"
    return [f"{sentence}."]


def _format_branches(context: AnalysisContext, propagation: Propagation, branches: list[list[int]]) -> list[str]:
    if not branches:
        return ["It cannot be followed along any edge."]
    main, *others = branches
    order = format_arrival_order(context, [propagation.events[node] for node in main])
    sentences = [f"Along its {'longest ' if others else ''}route, {context.format_path(main)}, it {order}."]
    if others:
        paths = [context.format_path(branch) for branch in others]
        sentences.append(f"It also runs {join_words(paths, '; ', MAX_DESCRIBED_BRANCHES)}.")
    return sentences


def _format_largest(context: AnalysisContext, propagation: Propagation, seed: Event) -> str:
    sentence = f"It is largest where {context.format_event(seed)}"
    if sources := propagation.get_sources(seed.node):
        sentence += f", fed by {context.format_node_list(match.node for match in sources)}"
    later = [
        match.node for match in propagation.get_unresolved(seed.node) if match.cause and match.cause.peak > seed.peak
    ]
    if later:
        sentence += f", before the {seed.label} from {context.format_node_list(later)} has fully arrived"
    return f"{sentence}."
