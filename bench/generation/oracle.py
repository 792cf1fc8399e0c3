"""`oracle`: a reference that shows that the `hard` questions can be answered from the series.

It is given the scenario except for the parameters that decide the answer, and estimates those by maximum likelihood
(least squares on the logarithms of the observed values). It is an upper reference, not a baseline: a model has to
estimate the other parameters too.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import ValidationError

from bench.dynamic_simulation import DynamicSimulation
from bench.item import Item, Query
from bench.tasks.hard import HARD_TEMPLATE_CLASSES
from bench.tasks.template import OptionValue
from synth.generators.domain import ROLES, Domain
from synth.generators.dynamic import COMMON_CAUSE, LAG_CLASSES, EdgeDesign, EventDesign, NetworkDesign, build_scenario
from synth.sde.integrator import integrate
from synth.sde.simulation import apply_sensors
from synth.sde.system import compile_scenario

MEAN_EDGE_WEIGHT = 0.825
MAX_TIME_SHIFT = 20  # steps by which an event's estimated time may differ from the true one
TEMPLATE_PEAK_TIME, TEMPLATE_STEPS = 16, 72
_TEMPLATES = {template_class.name: template_class() for template_class in HARD_TEMPLATE_CLASSES}


class Oracle:
    """Answers the choice items of one simulation. It reads an item's `form` and `query`, never its answer."""

    def __init__(self, simulation: DynamicSimulation) -> None:
        self.simulation = simulation

    def answer(self, item: Item) -> str:
        """Return the letter of the most likely option of `item`."""
        query = item.query
        if item.form in ("role", "delay", "driver"):
            value = min(query.claims, key=lambda value: self._compute_option_loss(item.form, query, value))
        else:
            template = _TEMPLATES[item.form]
            value = max(query.claims, key=lambda value: template.score_option(self._estimated_simulation, query, value))
            if item.form == "scenario" and not self._is_true_domain_likelier():
                value = next(other for other in query.claims if other[1] == value[1] and other != value)
        return item.letters[query.claims.index(value)]

    @cached_property
    def _log_values(self) -> np.ndarray:
        return self._take_logarithm(self.simulation.observation.values)

    def _take_logarithm(self, values: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(values, 0.5 if self.simulation.dynamics.counts else 1e-300))

    def _predict_log_values(self, design: NetworkDesign, domain: Domain) -> np.ndarray:
        scenario = build_scenario(design, domain)
        return self._take_logarithm(apply_sensors(scenario, integrate(compile_scenario(scenario).without_noise())))

    def _compute_option_loss(self, question_type: str, query: Query, value: OptionValue) -> float:
        losses = [np.inf]
        for design in _list_hypotheses(self.simulation.design, question_type, query, value):
            with suppress(ValidationError):  # a reversed edge can close an unstable cycle
                residuals = self._log_values - self._predict_log_values(design, self.simulation.domain)
                losses.append(np.nansum(residuals**2))
        return min(losses)

    def _is_true_domain_likelier(self) -> bool:
        """Compare the two domains on offer by correlation, so that neither is recognised by its level."""
        simulation, mask = self.simulation, self.simulation.observation.mask

        def compute_fit(domain: Domain) -> float:
            rows = zip(self._log_values, self._predict_log_values(simulation.design, domain), mask, strict=True)
            with np.errstate(invalid="ignore"):  # a prediction may be constant
                return np.nansum([np.corrcoef(actual[seen], predicted[seen])[0, 1] for actual, predicted, seen in rows])

        return simulation.distractor is None or compute_fit(simulation.domain) > compute_fit(simulation.distractor)

    @cached_property
    def _estimated_simulation(self) -> DynamicSimulation:
        """The simulation with each event's origin, time and height estimated, given the other events."""
        simulation = self.simulation
        states, weights = self._estimate_states()
        residuals = states - simulation.signal
        events = tuple(
            self._estimate_event(event, residuals + simulation.compute_event_response(event), weights)
            for event in simulation.design.events
        )
        return DynamicSimulation(replace(simulation.design, events=events), simulation.domain, simulation.settings)

    def _estimate_states(self) -> tuple[np.ndarray, np.ndarray]:
        """Invert the sensors. Returns the states and their weights, which are low where a sensor saturates."""
        observation = self.simulation.observation
        values, weights = observation.values.copy(), observation.mask.astype(float)
        states = np.zeros_like(values)
        for index, sensor in enumerate(node.sensor for node in self.simulation.nodes if node.sensor):
            if sensor.ceiling is not None:
                excess = np.maximum(values[index] - sensor.ceiling, 0)
                weights[index, excess > 0] = sensor.overflow**2
                values[index] += excess * (1 / sensor.overflow - 1)
            baseline = sensor.gain * np.array(sensor.profile or 1.0)
            states[index] = (self._take_logarithm(values[index]) - np.log(baseline)) / sensor.power
        return np.nan_to_num(states), weights

    def _estimate_event(self, event: EventDesign, target: np.ndarray, weights: np.ndarray) -> EventDesign:
        """Match `target` with the response to an event of this width and sign at every origin and nearby time."""
        origins = [*range(len(target)), COMMON_CAUSE]
        step, fraction = int(event.peak_time), event.peak_time % 1
        probe = event._replace(peak_time=TEMPLATE_PEAK_TIME + fraction, height=float(np.sign(event.height)))
        responses = [self.simulation.compute_event_response(probe._replace(node=origin)) for origin in origins]
        templates = np.array(responses)[:, :, :TEMPLATE_STEPS]
        times = np.arange(max(step - MAX_TIME_SHIFT, 0), min(step + MAX_TIME_SHIFT, target.shape[1]))

        def correlate(series: np.ndarray, kernels: np.ndarray) -> np.ndarray:
            padded = np.pad(series, ((0, 0), (TEMPLATE_PEAK_TIME, TEMPLATE_STEPS)))
            windows = sliding_window_view(padded, kernels.shape[2], axis=1)[:, times]
            return np.tensordot(kernels, windows, axes=((1, 2), (0, 2)))

        projections = np.maximum(correlate(weights * target, templates), 0)
        heights = projections / (correlate(weights, templates**2) + 1e-9)
        origin_index, time_index = np.unravel_index((heights * projections).argmax(), heights.shape)
        height = probe.height * heights[origin_index, time_index]
        return event._replace(node=origins[origin_index], peak_time=float(times[time_index] + fraction), height=height)


def _list_hypotheses(
    design: NetworkDesign, question_type: str, query: Query, value: OptionValue
) -> Iterator[NetworkDesign]:
    """Yield the designs in which the option `value` holds. They do not depend on which option is true."""
    if question_type == "role":
        nodes = list(design.nodes)
        nodes[query.nodes[0]] = nodes[query.nodes[0]]._replace(role=ROLES[value[0]])
        yield replace(design, nodes=tuple(nodes))
        return
    other_edges = [edge for edge in design.edges if {edge.source, edge.target} != set(query.nodes)]
    if not value:
        yield replace(design, edges=tuple(other_edges))
        return
    (source, target), lags = (query.nodes, value) if question_type == "delay" else (value, LAG_CLASSES)
    for lag in lags:
        yield replace(design, edges=(*other_edges, EdgeDesign(source, target, MEAN_EDGE_WEIGHT, lag or 0.5)))
