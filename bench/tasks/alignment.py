"""ST-Align: short-answer questions that align text with the series. A template lists all its facts of a simulation."""

from collections.abc import Callable, Iterator
from itertools import pairwise, permutations
from typing import NamedTuple
from zlib import crc32

import networkx as nx
import numpy as np

from bench.item import Span
from bench.simulation import SimulationResult
from bench.tasks.template import build_spans, shuffle_to_list
from bench.timeseries.peaks import MAX_PEAK_LAG, find_onset
from bench.traces.compact import TREND_VERBS, format_node_list, format_window, render_compact
from bench.traces.features import compare_peaks, get_active_parents
from bench.traces.steps import LagStep, ParentsStep, PeakStep, TraceStep, TrendStep
from synth.scenario import Edge, Node

MAX_VALUES_PER_NODE = 120
MAX_LAGS_PER_SUMMARY = 6


class Fact(NamedTuple):
    """The fields of a question template, with the answer and its evidence."""

    fields: dict[str, str]
    answer: str
    evidence: tuple[Span, ...] = ()


class AlignTemplate(NamedTuple):
    """An ST-Align question type."""

    list_facts: Callable[[SimulationResult], Iterator[Fact]]
    question_templates: tuple[str, ...]


def _format_answer(value: str | float) -> str:
    return value if isinstance(value, str) else np.format_float_positional(value, 4, fractional=False, trim="0")


def _build_node_template(answer: Callable[[Node], str | float | None], subject: str) -> AlignTemplate:
    def list_facts(simulation: SimulationResult) -> Iterator[Fact]:
        for node_index, node in enumerate(simulation.nodes):
            if (value := answer(node)) is not None:
                yield Fact(
                    {"a": f"Node {node_index}"},
                    _format_answer(value),
                    (Span(node_index, 0, simulation.observation.steps),),
                )

    return AlignTemplate(list_facts, _build_questions(subject + " of {a}"))


def _build_sinusoid_template(field: str, subject: str) -> AlignTemplate:
    return _build_node_template(
        lambda node: getattr(node.drifts[0], field) if node.drifts[0].kind == "sinusoidal" else None, subject
    )


def _build_edge_template(answer: Callable[[Edge, Node, int], str | float], subject: str) -> AlignTemplate:
    def list_facts(simulation: SimulationResult) -> Iterator[Fact]:
        index = {node.name: node_index for node_index, node in enumerate(simulation.nodes)}
        for edge in simulation.scenario.edges:
            if edge.source in index and edge.target in index:
                a, b = index[edge.source], index[edge.target]
                for start, stop in simulation.windows:
                    fields = {"a": f"Node {a}", "b": f"Node {b}", "step": str(start)}
                    value = answer(edge, simulation.nodes[b], start)
                    yield Fact(fields, _format_answer(value), (Span(a, start, stop), Span(b, start, stop)))

    return AlignTemplate(list_facts, _build_questions(subject))


def _get_multiplier(edge: Edge, step: int) -> float:
    return next((span.multiplier for span in edge.schedule if span.start <= step < span.stop), 1.0)


def _build_pair_template(predicate: Callable[[nx.DiGraph, int, int], bool], noun: str) -> AlignTemplate:
    def list_facts(simulation: SimulationResult) -> Iterator[Fact]:
        for a, b in permutations(range(simulation.observation.nodes), 2):
            yield Fact({"a": f"Node {a}", "b": f"Node {b}"}, "yes" if predicate(simulation.graph, a, b) else "no")

    link = noun + " from {a} to {b}"
    return AlignTemplate(list_facts, (f"Is there {link}?", f"Does the graph have {link}?", f"Can you find {link}?"))


def _build_questions(subject: str) -> tuple[str, ...]:
    return f"What is the {subject}?", f"Give the {subject}.", f"State the {subject}."


def _list_parents(simulation: SimulationResult) -> Iterator[Fact]:
    for node in range(simulation.observation.nodes):
        yield Fact({"a": f"Node {node}"}, format_node_list(simulation.observation.parents(node)))


def _list_values(simulation: SimulationResult) -> Iterator[Fact]:
    observation = simulation.observation
    for node in range(observation.nodes):
        for step in np.flatnonzero(observation.mask[node])[:: -(-observation.steps // MAX_VALUES_PER_NODE)].tolist():
            fields = {"a": f"Node {node}", "step": str(step)}
            yield Fact(fields, _format_answer(observation.values[node, step]), (Span(node, step, step + 1),))


def _build_event_lister(
    get_step: Callable[[SimulationResult, int, int], int],
) -> Callable[[SimulationResult], Iterator[Fact]]:
    def list_facts(simulation: SimulationResult) -> Iterator[Fact]:
        for node in range(simulation.observation.nodes):
            for window in simulation.windows:
                arrival = simulation.arrival(node, window)
                if arrival or simulation.is_quiet(node, window):
                    answer = str(get_step(simulation, node, arrival.step)) if arrival else "quiet"
                    yield Fact({"a": f"Node {node}", "window": format_window(window)}, answer, (Span(node, *window),))

    return list_facts


def _find_onset(simulation: SimulationResult, node: int, peak: int) -> int:
    return find_onset(np.abs(simulation.signal[node] - simulation.background[node]), peak)


def _list_trends(simulation: SimulationResult) -> Iterator[Fact]:
    for node in range(simulation.observation.nodes):
        if trend := simulation.get_trend(node):
            yield Fact({"a": f"Node {node}"}, TREND_VERBS[trend], (Span(node, 0, simulation.observation.steps),))


def _create_node_order_rng(simulation: SimulationResult) -> np.random.Generator:
    return np.random.default_rng(crc32(simulation.observation.values.tobytes()))


def _list_window_summaries(simulation: SimulationResult) -> Iterator[Fact]:
    """Yield each window's visible peaks and the parents of every node, in random node order."""
    observation, rng = simulation.observation, _create_node_order_rng(simulation)
    for window in simulation.windows:
        steps: list[TraceStep] = []
        for node in shuffle_to_list(range(observation.nodes), rng):
            arrivals = [arrival for arrival in simulation.arrivals[node] if window[0] <= arrival.step < window[1]]
            steps += [PeakStep(node, window, arrival.step, arrival.sign) for arrival in arrivals if arrival.visible]
            if simulation.is_quiet(node, window):
                steps.append(PeakStep(node, window, None, 1))
            steps.append(ParentsStep(node, window, tuple(get_active_parents(observation, node, window))))
        evidence = build_spans(range(observation.nodes), window)
        yield Fact({"window": format_window(window)}, render_compact(steps), evidence)


def _list_series_summaries(simulation: SimulationResult) -> Iterator[Fact]:
    """Yield every node's first peak, compared with that of the preceding node, and then every identifiable trend."""
    observation, rng = simulation.observation, _create_node_order_rng(simulation)
    window, nodes = (0, observation.steps), shuffle_to_list(range(observation.nodes), rng)
    peaks = [
        PeakStep(node, window, arrivals[0].step if arrivals else None, arrivals[0].sign if arrivals else 1, "first")
        for node in nodes
        if not (arrivals := simulation.arrivals[node]) or arrivals[0].visible
    ]
    steps: list[TraceStep] = [*peaks[:1]]
    for previous, peak in pairwise(peaks):
        steps.append(peak)
        if previous.step is not None and peak.step is not None and 0 < peak.step - previous.step <= MAX_PEAK_LAG:
            steps.append(LagStep(previous.node, peak.node, peak.step - previous.step))
        else:
            steps += compare_peaks(previous, peak)
    steps += [TrendStep(node, trend) for node in nodes if (trend := simulation.get_trend(node))]
    if steps:
        yield Fact({}, render_compact(steps), build_spans(nodes, window))


def _list_lag_summaries(simulation: SimulationResult) -> Iterator[Fact]:
    """Yield, for each window, some pairs of visible peaks with the lag between them."""
    rng = _create_node_order_rng(simulation)
    for window in simulation.windows:
        peaks = [
            PeakStep(node, window, arrival.step, arrival.sign)
            for node, arrivals in enumerate(simulation.arrivals)
            for arrival in arrivals
            if arrival.visible and window[0] <= arrival.step < window[1]
        ]
        sentences = [
            (first, second, LagStep(first.node, second.node, lag))
            for first, second in shuffle_to_list(permutations(peaks, 2), rng)
            if first.node != second.node and 0 < (lag := (second.step or 0) - (first.step or 0)) <= MAX_PEAK_LAG
        ]
        if sentences:
            answer = render_compact([step for sentence in sentences[:MAX_LAGS_PER_SUMMARY] for step in sentence])
            evidence = build_spans(range(simulation.observation.nodes), window)
            yield Fact({"window": format_window(window)}, answer, evidence)


ALIGN_TEMPLATES: dict[str, AlignTemplate] = {
    "drift_type": _build_node_template(lambda node: node.drifts[0].kind, "drift type"),
    "baseline": _build_node_template(lambda node: node.drifts[0].baseline, "baseline"),
    "kappa": _build_node_template(lambda node: node.drifts[0].relaxation_rate or None, "reversion speed kappa"),
    "sigma": _build_node_template(lambda node: node.diffusion.sigma, "noise strength sigma"),
    "lambda": _build_node_template(lambda node: node.coupling, "coupling strength lambda"),
    "diffusion_shape": _build_node_template(lambda node: node.diffusion.kind, "diffusion shape"),
    "amplitude": _build_sinusoid_template("amplitude", "sinusoid's amplitude"),
    "omega": _build_sinusoid_template("omega", "angular frequency omega"),
    "phase": _build_sinusoid_template("phase", "phase phi"),
    "node_type": _build_node_template(lambda node: node.kind, "node type"),
    "edge": _build_pair_template(nx.DiGraph.has_edge, "an edge"),
    "reach": _build_pair_template(nx.has_path, "a path"),
    "edge_lag": _build_edge_template(lambda edge, _, __: f"{edge.lag:g}", "lag of the edge from {a} to {b}"),
    "multiplier": _build_edge_template(
        lambda edge, _, step: _get_multiplier(edge, step), "multiplier from {a} to {b} at step {step}"
    ),
    "effective_coupling": _build_edge_template(
        lambda edge, target, step: target.coupling * edge.weight * _get_multiplier(edge, step),
        "effective coupling from {a} to {b} at step {step}",
    ),
    "parents": AlignTemplate(
        _list_parents, ("Which nodes feed {a}?", "What is {a} fed by?", "List the parents of {a}.")
    ),
    "value": AlignTemplate(_list_values, _build_questions("value of {a} at step {step}")),
    "peak": AlignTemplate(
        _build_event_lister(lambda _, __, peak: peak), _build_questions("peak step of {a} in {window}")
    ),
    "onset": AlignTemplate(_build_event_lister(_find_onset), _build_questions("onset step of {a} in {window}")),
    "trend": AlignTemplate(_list_trends, _build_questions("trend of {a}")),
}
DEFAULT_ALIGN_TEMPLATE_NAMES = tuple(ALIGN_TEMPLATES)
# Dense supervision in the clauses of compact traces. For training only: the order of the nodes is random.
ALIGN_TEMPLATES |= {
    "window_summary": AlignTemplate(_list_window_summaries, ("Describe {window}.",)),
    "lag_summary": AlignTemplate(_list_lag_summaries, ("Give lags in {window}.",)),
    "series_summary": AlignTemplate(_list_series_summaries, ("Describe the whole series.",)),
}
