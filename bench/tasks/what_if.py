"""T5: interventions: the event that is lost if an edge is cut or a source removed, with the noise held fixed."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from itertools import pairwise, product

import networkx as nx
import numpy as np

from bench.item import Query
from bench.simulation import MIN_EVENT_SNR, SimulationResult
from bench.tasks.template import (
    GroundTruth,
    OptionValue,
    QuestionTemplate,
    Solution,
    build_spans,
    sample_propagated_arrivals,
    shuffle_to_list,
)
from bench.traces.compact import format_window
from bench.traces.features import ObservationFeatures
from bench.traces.steps import CandidateStep, ConclusionStep, RejectionStep, TraceStep
from synth.generators.procedural import choose_random
from synth.sde.integrator import integrate

# Fractions of an event's height that remain after the intervention. Between the two, the query is dropped.
MIN_KEPT_FRACTION, MAX_LOST_FRACTION = 0.6, 0.2


class _InterventionTemplate(QuestionTemplate):
    """Option value: (node, start, stop), the event that is lost. `query.nodes` is the intervention."""

    task = "T5"

    @abstractmethod
    def list_interventions(self, upstream: list[int]) -> list[tuple[int, ...]]:
        """Return the interventions that stop an event along the nodes `upstream`, which start at its origin."""

    def propose_queries(self, simulation: SimulationResult, rng: np.random.Generator) -> Iterator[Sequence[Query]]:
        for arrival, window in sample_propagated_arrivals(simulation, rng):
            if not nx.has_path(simulation.graph, arrival.origin, arrival.node):
                continue  # the event passed through a hidden node
            route = nx.shortest_path(simulation.graph, arrival.origin, arrival.node)
            interventions = self.list_interventions(route[:-1])
            if not interventions:
                continue
            intervention = choose_random(rng, interventions)
            blocked_origins = nx.ancestors(simulation.graph, intervention[0]) | {intervention[0]}
            downstream = nx.descendants(simulation.graph, intervention[-1]) | {intervention[-1]}
            at_risk = {
                (peak.node, other)
                for other in simulation.windows
                for peak in simulation.reached(other)
                if peak.origin in blocked_origins and peak.node in downstream
            }
            # Nodes that the question names are never options, since the text would then favour them.
            distractors = [
                (node, other_window)
                for node in sorted(set(simulation.graph) - {arrival.node, *intervention})
                for other_window in simulation.windows
                if other_window != window
                and not at_risk & {(arrival.node, other_window), (node, other_window), (node, window)}
            ]
            if distractors:
                node, other_window = max(
                    shuffle_to_list(distractors, rng),
                    key=lambda distractor: not simulation.is_quiet(distractor[0], window),
                )
                events = product((arrival.node, node), (window, other_window))
                yield [Query(intervention, claims=tuple((event_node, *steps) for event_node, steps in events))]

    def compute_ground_truth(self, simulation: SimulationResult, query: Query) -> GroundTruth | None:
        response, lost = self._compute_response_after(simulation, query.nodes), []
        for node, start, stop in query.claims:
            for arrival in simulation.arrivals[node]:
                height = response[node, arrival.step]
                if start - 1 <= arrival.step <= stop and height < MIN_KEPT_FRACTION * arrival.height:
                    route = simulation.find_event_path(node, (start, stop))
                    is_lost = height < max(
                        MAX_LOST_FRACTION * arrival.height, MIN_EVENT_SNR * simulation.noise_floor[node] / 2
                    )
                    if not (is_lost and route and arrival == simulation.arrival(node, (start, stop))):
                        return None
                    lost.append(GroundTruth((node, start, stop), build_spans(route, (start, stop))))
        return lost[0] if len(lost) == 1 else None

    def _compute_response_after(self, simulation: SimulationResult, intervention: tuple[int, ...]) -> np.ndarray:
        """Return the absolute response to all events as [nodes, steps], without the edges in `intervention`."""
        ends = np.array([simulation.observed_indices[node] for node in intervention])
        severed = (ends == simulation.system.edges[: len(ends)].T).all(1)
        system = simulation.system._replace(weights=np.where(severed, 0.0, simulation.system.weights))
        return np.abs(integrate(system) - integrate(system.with_events([])))[simulation.observed_indices]

    def format_option(self, simulation: SimulationResult, query: Query, value: OptionValue) -> str:
        return _format_event(value)

    def solve_from_observation(self, features: ObservationFeatures, query: Query) -> Solution:
        def is_severed(route: list[int]) -> bool:
            return len(route) > 1 and tuple(route[: len(query.nodes)]) == query.nodes

        steps: list[TraceStep] = []
        for option_index, value in enumerate(query.claims):
            node, start, stop = value
            route, search_steps = features.trace_upstream(node, (start, stop), is_severed)
            steps += [CandidateStep(node, (start, stop)), *search_steps]
            if is_severed(route):
                return Solution(value, [*steps, ConclusionStep(_format_event(value))])
            steps.append(RejectionStep(option_index))
        return Solution(None, steps)


def _format_event(value: OptionValue) -> str:
    return f"Node {value[0]} in {format_window(value[1:])}"


class CutEdge(_InterventionTemplate):
    name = "cut_edge"
    question_templates = (
        "If the edge from {a} to {b} were cut, where would an event be lost?",
        "Suppose {a} no longer fed {b}. Which event would not happen?",
        "Cut the link from {a} to {b}. Which place then loses an event?",
        "Without the edge from {a} to {b}, which event vanishes?",
        "Which event depends on the edge from {a} to {b}?",
        "Had the connection from {a} to {b} been closed, which event would be gone?",
    )
    held_out_question_templates = (
        "Imagine nothing could pass from {a} to {b}. What disturbance is then prevented?",
        "Blocking the way from {a} to {b} would spare which of these?",
    )

    def list_interventions(self, upstream: list[int]) -> list[tuple[int, ...]]:
        return list(pairwise(upstream))


class RemoveSource(_InterventionTemplate):
    name = "remove_source"
    question_templates = (
        "If {a} were removed, where would an event be lost?",
        "Suppose the source {a} fed nothing. Which event would not happen?",
        "Take {a} out of the network. Which place then loses an event?",
        "Without {a}, which event vanishes?",
        "Which event depends on {a}?",
        "Had {a} been disconnected, which event would be gone?",
    )
    held_out_question_templates = (
        "Imagine {a} did not exist. What disturbance is then prevented?",
        "Isolating {a} would spare which of these?",
    )

    def list_interventions(self, upstream: list[int]) -> list[tuple[int, ...]]:
        return [(node,) for node in upstream[:1]]
