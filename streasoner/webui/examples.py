"""Simulated networks with names and dates, and suggested questions for any network."""

from dataclasses import replace
from functools import cache

import numpy as np

from bench.config import DataSettings
from bench.generation.dataset import sample_items
from streasoner.qa.analysis.causes import answer_root_cause
from streasoner.qa.analysis.context import AnalysisContext
from streasoner.qa.analysis.counterfactuals import answer_what_if
from streasoner.qa.analysis.forecasts import DEFAULT_HORIZON, MIN_HISTORY
from streasoner.qa.analysis.lags import estimate_lag
from streasoner.qa.analysis.propagation import trace_upstream
from synth.common.observation import Observation

EXAMPLES = {  # the simulator's domain, and six node names
    "A river network": ("rivers", "Ashford, Brook Mill, Castle Weir, Deepdale, Eel Bridge, Fenton"),
    "Road traffic": ("traffic", "Airport, Bypass, Centre, Docks, East Gate, Ring Road"),
    "A power grid": ("power", "Alder, Birch, Cedar, Elm, Hazel, Larch"),
    "An epidemic": ("epidemics", "Northside, Harbour, Old Town, Campus, Hillcrest, Southfield"),
}
MAX_SUGGESTION_CANDIDATES = 6


@cache
def build_example(title: str) -> Observation:
    """Return the example `title`: among a few simulations, the one in which an event travels furthest."""
    domain, names = EXAMPLES[title]
    suite = {"extends": "basic", "domains": [domain], "nodes": [6], "steps": [96, 128]}
    items = sample_items("test", 10, settings=DataSettings.parse({"suite": suite}, title))
    item = max((item for item in items if item.form == "source"), key=lambda item: len(item.evidence))
    values = item.observation.values.round(2)
    times = np.datetime64("2025-03-03T00", "us") + np.arange(values.shape[1]) * np.timedelta64(1, "h")
    return replace(item.observation, values=values, names=tuple(names.split(", ")), times=times)


def suggest_questions(context: AnalysisContext) -> tuple[str, ...]:
    """Return questions about `context`. One about causes is included only if the estimators can answer it."""
    nodes = context.sort_by_range(range(len(context.names)), context.full_window)
    questions = _suggest_causal_questions(context, [node for node in nodes if context.get_graph().in_degree(node)])
    name = _format_node(context, nodes[0])
    questions += [f"When does {name} peak?", f"Plot {name}."]
    observed_count = np.count_nonzero(~np.isnan(context.observation.values[nodes[0]]))
    if observed_count >= max(MIN_HISTORY, 2 * DEFAULT_HORIZON):
        questions.append(f"Forecast {name} for the next {DEFAULT_HORIZON} steps.")
    return tuple(questions)


def _format_node(context: AnalysisContext, node: int) -> str:
    name = context.names[node]
    return f"node {name}" if name.isdecimal() else name


def _suggest_causal_questions(context: AnalysisContext, nodes: list[int]) -> list[str]:
    """Questions on the event that can be traced over the most nodes."""
    signals = [context.get_signal(node) for node in nodes[:MAX_SUGGESTION_CANDIDATES]]
    events = [event for signal in signals for event in signal.find_notable_events(context.full_window)[:1]]
    traces = {event: trace_upstream(context, event) for event in events}
    for event in sorted(traces, key=lambda event: -len(traces[event].events)):
        sources = traces[event].get_sources(event.node)
        if not sources or answer_root_cause(context, event.node, None, event.sign).verdict != "supported":
            continue
        edge = (sources[0].node, event.node)
        parent, name = (_format_node(context, node) for node in edge)
        questions = [f"What caused the {event.label} at {name}?"]
        if estimate_lag(context, *edge, None).direction == 1:
            questions.append(f"What is the lag from {parent} to {name}?")
        if answer_what_if(context, edge, (), None, 0).verdict == "supported":
            questions.append(f"What if the edge from {parent} to {name} were cut?")
        return questions
    return []
