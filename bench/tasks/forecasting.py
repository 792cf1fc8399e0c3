"""T4: the next values of a node, given a phrase of context."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bench.item import Item, Span
from bench.simulation import SimulationResult
from bench.tasks.template import shuffle_to_list
from bench.timeseries.network_model import get_network_model
from bench.traces.features import ObservationFeatures, get_active_parents
from bench.traces.rendering import render_trace
from bench.traces.steps import AnnouncementStep, OutlookStep, PeakStep, StateStep, TraceStep, TraceStyle, Window
from synth.common.observation import Observation
from synth.generators.domain import DynamicsVocabulary

MIN_HISTORY_STEPS = 24
RECENT_STEPS = 16  # of history that a trace refers to
MAX_STEADY_PERCENT = 4  # of the range; a smaller last change is neither rising nor falling
HORIZONS = (3, 3, 4, 4, 5, 6, 6, 8, 10, 12, 16, 20)
QUESTION_TEMPLATES = (
    "Given the context {context}, predict the value of Node {node} for the next {horizon} steps.",
    "Context: {context}. Forecast Node {node} for the next {horizon} steps.",
    "Knowing that {context}, what does Node {node} read in the next {horizon} steps?",
    "Continue the series of Node {node} for {horizon} steps. Note that {context}.",
    "Forecast Node {node}, {horizon} steps ahead, given that {context}.",
    "We know that {context}. Give the values of Node {node} over the coming {horizon} steps.",
)
HELD_OUT_QUESTION_TEMPLATES = (
    "Seeing as {context}, where is Node {node} headed over {horizon} more steps?",
    "Extend Node {node} by {horizon} readings, bearing in mind that {context}.",
)


class Forecast(NamedTuple):
    """A forecast of `horizon` values of `node`."""

    node: int
    cut: int  # the first step that is not shown
    horizon: int


class AnnouncedEvent(NamedTuple):
    """An event of `sign` that a question's context announces at `node`, with its extremum in `steps_ahead` steps."""

    node: int
    sign: int
    steps_ahead: int


def propose_forecasts(simulation: SimulationResult, rng: np.random.Generator) -> Iterator[Forecast]:
    """Yield, in random order, a forecast near each peak of each node, and a quarter as many at random steps."""
    nodes, steps = simulation.observation.values.shape
    cut_points = [(peak.node, peak.step + int(rng.integers(-5, 5))) for peaks in simulation.arrivals for peak in peaks]
    cut_points += [(int(rng.integers(nodes)), int(rng.integers(steps))) for _ in range(len(cut_points) // 4 + 1)]
    for node, cut in shuffle_to_list(cut_points, rng):
        horizon = HORIZONS[rng.integers(len(HORIZONS))]
        if MIN_HISTORY_STEPS <= cut <= steps - horizon:
            yield Forecast(node, cut, horizon)


def is_foreseeable(simulation: SimulationResult, forecast: Forecast) -> bool:
    """Return whether the node changes by more than its noise, through events that have started in the history."""
    node, cut, horizon = forecast
    future = slice(cut, cut + horizon)
    movement = np.abs(simulation.signal[node, future] - simulation.signal[node, cut - 1]).mean()
    if movement < 2 * simulation.noise[node] or not simulation.observation.mask[node, cut - 2 : cut].any():
        return False
    events = simulation.system.events
    predictable = simulation.simulate_noise_free(np.flatnonzero(events[:, 1] + events[:, 2] / 2 < cut))
    if np.abs(simulation.signal[node, future] - predictable[node, future]).mean() > 0.1 * movement:
        return False
    # The arrival of an event is predictable only if an earlier event from the same origin has reached this node.
    observed_origins = {
        arrival.origin for arrival in simulation.arrivals[node] if arrival.visible and arrival.step < cut
    }
    return all(
        arrival.origin in observed_origins
        for arrival in simulation.arrivals[node]
        if cut + 1 < arrival.step < cut + horizon + 2
    )


def format_context(simulation: SimulationResult, forecast: Forecast) -> str:
    """Return the context phrase, which describes the whole network and not the forecast node."""
    if not any(abs(a.step - forecast.cut) < 8 and a.visible for arrivals in simulation.arrivals for a in arrivals):
        return "the network is calm"
    causes = {1: simulation.words.surge, -1: simulation.words.drop, 0: "outside events"}
    return f"{causes[simulation.sign]} are being felt"


def get_evidence(observation: Observation, node: int) -> tuple[Span, ...]:
    """Return the recent steps of `node` and of its parents."""
    window = _get_recent_window(observation)
    return tuple(Span(other, *window) for other in [node, *get_active_parents(observation, node, window)])


def write_forecast_trace(
    item: Item, style: TraceStyle, words: DynamicsVocabulary | None = None, announced: AnnouncedEvent | None = None
) -> str:
    """Return the reference chain of thought of the forecast `item`. It does not depend on `item.answer`.

    Args:
        item: A forecast of node `query.nodes[0]` over `query.window`.
        style: "compact" or "prose".
        words: The vocabulary of the domain that the question names, if it names one.
        announced: The coming event that the question's context states, if it states one.
    """
    history, node, (start, stop) = item.observation, item.query.nodes[0], item.query.window
    features, window = ObservationFeatures(history), _get_recent_window(history)
    steps: list[TraceStep] = [_describe_state(history, node)]
    if item.has_graph:
        parents = features.describe_parents(node, window)
        steps.append(parents)
        for parent in parents.parents:
            if words is None:
                steps.append(features.describe_peak(parent, window))
            else:  # these events have either sign, and lie on a periodic profile
                steps.append(PeakStep(parent, window, *get_network_model(history).find_largest_event(parent, window)))
    steps.append(OutlookStep(node, stop - start))
    if announced:
        lag = 0 if announced.node == node else get_network_model(history).estimate_peak_lag(announced.node, node)
        steps.append(AnnouncementStep(node, announced.node, announced.sign, announced.steps_ahead, lag))
    return render_trace(steps, style, replace(item, answer=""), features, words)


def _describe_state(history: Observation, node: int) -> StateStep:
    observed = history.values[node, history.mask[node]]
    percent_per_unit = 100 / (np.ptp(observed) or 1.0)
    last_change = (observed[-1] - observed[-2:][0]) * percent_per_unit
    offset_percent = round((observed[-1] - np.median(observed)) * percent_per_unit)
    if abs(last_change) < MAX_STEADY_PERCENT:
        return StateStep(node, "steady", offset_percent)
    return StateStep(node, "rising" if last_change > 0 else "falling", offset_percent)


def _get_recent_window(observation: Observation) -> Window:
    return max(observation.steps - RECENT_STEPS, 0), observation.steps
