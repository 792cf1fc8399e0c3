"""The times at which an event reaches its nodes, as a table and as text."""

from collections.abc import Sequence
from itertools import groupby

import networkx as nx
import pandas as pd

from streasoner.qa.analysis.context import AnalysisContext, join_words
from streasoner.qa.analysis.propagation import Propagation
from streasoner.qa.analysis.signals import Event


def build_arrival_table(context: AnalysisContext, propagation: Propagation) -> pd.DataFrame:
    """Return a row for each node of `propagation`, in the order of the peaks, and upstream first within one step.

    The columns are `node`, `peak_time`, `peak_value`, `delay` (after the first peak), `from` (the nodes that it is
    confirmed to have come from) and `possibly_from`.
    """
    order = {node: index for index, node in enumerate(nx.topological_sort(propagation.graph))}
    events = sorted(propagation.events.values(), key=lambda event: (event.peak, order[event.node]))
    rows = [
        {
            "node": context.names[event.node],
            "peak_time": context.time_index.format_step(event.peak),
            "peak_value": float(context.observation.values[event.node, event.peak]),
            "delay": context.time_index.format_duration(event.peak - events[0].peak),
            "from": ", ".join(context.names[match.node] for match in propagation.get_sources(event.node)),
            "possibly_from": ", ".join(context.names[match.node] for match in propagation.get_unresolved(event.node)),
        }
        for event in events
    ]
    return pd.DataFrame(rows)


def format_arrival_order(context: AnalysisContext, events: Sequence[Event]) -> str:
    """Return a clause such as "peaks at A and B on 2005-08-23, then at C on 2005-08-24", in time order."""
    groups = [
        f"at {context.format_node_list(event.node for event in group)} {context.time_index.format_at(step)}"
        for step, group in groupby(sorted(events, key=lambda event: event.peak), key=lambda event: event.peak)
    ]
    verb = "peaks" if events[0].sign > 0 else "bottoms out"
    if len(groups) > 8:
        return f"{verb} first {groups[0]} and last {groups[-1]}"
    return f"{verb} {'; '.join(groups) if len(groups) > 2 else join_words(groups)}"
