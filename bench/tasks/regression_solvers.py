"""Classical solvers for the `hard` question types, from a `NetworkModel` of the observation alone.

Each function scores one option, and the highest score wins. The constants were tuned on validation scenarios.
"""

from collections.abc import Callable, Sequence

import numpy as np

from bench.item import Query
from bench.tasks.template import OptionValue, Solution, get_query_window
from bench.timeseries.network_model import NetworkModel
from bench.timeseries.signatures import score_roles
from bench.timeseries.transfer import LAGS
from bench.traces.steps import OwnEventStep, ParentsStep, RegimeStep, TransferStep, WindowStep
from synth.generators.domain import REGIMES

MIN_EDGE_GAIN = 0.02  # the reduction of the absolute residual from which two nodes count as linked
WINDOW_MARGINS = (4, 2)  # steps at the start and the end of a window in which its event does not peak


def score_origin(model: NetworkModel, query: Query, value: OptionValue) -> float:
    """Return how much the option's own events contribute to the peak."""
    node, step, origin = query.nodes[0], query.window[0], value[0]
    if not model.is_ancestor(origin, node):
        return -np.inf
    return model.get_sign(node, step) * model.propagate(model.compute_residual(origin), origin, node)[step]


def find_own_event(model: NetworkModel, node: int, window: Sequence[int]) -> tuple[int, float]:
    """Return the step and the signed height of the largest residual of `node` near the middle of `window`."""
    residual, first_step = model.compute_residual(node), window[0] + WINDOW_MARGINS[0]
    step = first_step + int(np.abs(residual[first_step : window[1] - WINDOW_MARGINS[1]]).argmax())
    return step, float(residual[step])


def score_scenario(model: NetworkModel, query: Query, value: OptionValue) -> float:
    """Return the size of the option's largest own event in the window, plus the logit of its regime."""
    regime_index, node = value
    _, height = find_own_event(model, node, query.window)
    return abs(height) + model.regime_scores[REGIMES[regime_index]]


def score_role(model: NetworkModel, query: Query, value: OptionValue) -> float:
    """Return the logit of the option's role."""
    return score_roles(model, query.nodes[0])[value[0]]


def score_carrier(model: NetworkModel, query: Query, value: OptionValue) -> float:
    """Return how much of the peak arrives over the edge from the option."""
    node, step, parent = query.nodes[0], query.window[0], value[0]
    if parent not in model.parents[node]:
        return -np.inf
    return model.get_sign(node, step) * model.transmit(model.band_passed[parent], parent, node)[step]


def score_delay(model: NetworkModel, query: Query, value: OptionValue) -> float:
    """Return minus the distance between the option and the fitted lag of the edge."""
    source, target = query.nodes
    return -abs(value[0] - LAGS[model.fits[target].lag_indices[model.parents[target].index(source)]])


def score_lost_event(model: NetworkModel, query: Query, value: OptionValue) -> float:
    """Return the fraction of the option's peak that arrives over the edge."""
    (source, target), (node, step) = query.nodes, value
    inflow = model.transmit(model.band_passed[source], source, target)
    total = model.band_passed[node, step]
    return model.propagate(inflow, target, node)[step] * total / (total**2 + model.noise[node] ** 2 + 1e-300)


def score_kept_event(model: NetworkModel, query: Query, value: OptionValue) -> float:
    """Return the negated result of `score_lost_event`."""
    return -score_lost_event(model, query, value)


def score_driver(model: NetworkModel, query: Query, value: OptionValue) -> float:
    """Return the fraction of the driven node's variation that the driver explains. The graph is not used."""
    if not value:
        return MIN_EDGE_GAIN
    driver, driven = value
    return model.fit_pair(driver, driven)[1]


OPTION_SCORERS: dict[str, Callable[[NetworkModel, Query, OptionValue], float]] = {
    "scenario": score_scenario,
    "origin": score_origin,
    "role": score_role,
    "carrier": score_carrier,
    "delay": score_delay,
    "lost_event": score_lost_event,
    "kept_event": score_kept_event,
    "driver": score_driver,
}


def solve_by_regression(question_type: str, model: NetworkModel, query: Query) -> Solution:
    """Choose the best-scoring option of `query`.

    Args:
        question_type: A key of `OPTION_SCORERS`.
        model: The model of the question's observation.
        query: The question.

    Returns:
        The solution, without a `ConclusionStep`. It has steps only where the fit gives a fact that a trace can quote.
    """
    value = max(query.claims, key=lambda value: OPTION_SCORERS[question_type](model, query, value))
    match question_type:
        case "scenario":
            node, window = value[1], get_query_window(query)
            step, height = find_own_event(model, node, window)
            parents = ParentsStep(node, window, model.parents[node])
            own_event = OwnEventStep(node, step, 1 if height > 0 else -1)
            return Solution(value, [RegimeStep(REGIMES[value[0]]), WindowStep(window), parents, own_event])
        case "delay":
            return Solution(value, [TransferStep(query.nodes[0], query.nodes[1], value[0])])
        case "driver" if value:
            fit, _ = model.fit_pair(*value)
            return Solution(value, [TransferStep(value[0], value[1], int(LAGS[fit.lag_indices[0]]))])
    return Solution(value)
