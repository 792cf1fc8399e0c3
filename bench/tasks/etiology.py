"""T1: etiology: the kind of the events, and the node at which they originate."""

from collections.abc import Iterator, Sequence

import networkx as nx
import numpy as np

from bench.item import Query, Span
from bench.simulation import SimulationResult
from bench.tasks.template import (
    GroundTruth,
    OptionValue,
    QuestionTemplate,
    Solution,
    build_spans,
    get_query_window,
    sample_propagated_arrivals,
    shuffle_to_list,
)
from bench.traces.features import ObservationFeatures, compare_peaks
from bench.traces.steps import ConclusionStep, EliminationStep, Reason

MIN_LEAD_STEPS = 3  # steps by which the first event must precede that of the other option
EVENT_KINDS = {1: "surges", -1: "drops"}


class System(QuestionTemplate):
    """Option value: (the sign of the events, the node where they begin)."""

    task, name = "T1", "system"
    question_templates = (
        "Which etiological scenario can be inferred from the data?",
        "Which description fits the whole system?",
        "What is going on in this network?",
        "Which account of the record is right?",
        "Which scenario explains these series?",
        "Pick the story that matches the data.",
    )
    held_out_question_templates = (
        "Of these summaries, which one describes the network?",
        "What best explains all that was seen?",
    )

    def propose_queries(self, simulation: SimulationResult, rng: np.random.Generator) -> Iterator[Sequence[Query]]:
        first_arrivals = [arrivals[0] for arrivals in simulation.arrivals if arrivals]
        if simulation.sign and first_arrivals:
            first = min(first_arrivals, key=lambda arrival: arrival.step).node
            for other in shuffle_to_list(set(simulation.sources) - {first}, rng):
                yield [Query(claims=tuple((sign, node) for sign in EVENT_KINDS for node in (first, other)))]

    def compute_ground_truth(self, simulation: SimulationResult, query: Query) -> GroundTruth | None:
        first_arrivals = sorted(
            (arrivals[0] for arrivals in simulation.arrivals if arrivals), key=lambda arrival: arrival.step
        )
        if not first_arrivals or not first_arrivals[0].visible:
            return None
        first, option_nodes = first_arrivals[0], {node for _, node in query.claims}
        if any(other.node in option_nodes and other.step < first.step + MIN_LEAD_STEPS for other in first_arrivals[1:]):
            return None
        stop = min(first.step + 6, simulation.observation.steps)
        return GroundTruth((simulation.sign, first.node), tuple(Span(node, 0, stop) for node in sorted(option_nodes)))

    def format_option(self, simulation: SimulationResult, query: Query, value: OptionValue) -> str:
        words = simulation.words
        cause = words.surge if value[0] > 0 else words.drop
        return f"{words.system.capitalize()} where {cause} cause {EVENT_KINDS[value[0]]}, first at Node {value[1]}"

    def solve_from_observation(self, features: ObservationFeatures, query: Query) -> Solution:
        nodes = dict.fromkeys(node for _, node in query.claims)
        peaks = [features.describe_first_peak(node) for node in nodes]
        first = min(peaks, key=lambda peak: peak.step or np.inf).node
        conclusion = ConclusionStep(f"{EVENT_KINDS[features.sign]}, first at Node {first}")
        return Solution((features.sign, first), [*peaks, *compare_peaks(*peaks[:2]), conclusion])

    def eliminate_option(
        self, features: ObservationFeatures, query: Query, answer: OptionValue, option_index: int
    ) -> EliminationStep | None:
        sign, node = query.claims[option_index]
        if sign != answer[0]:
            return EliminationStep(option_index, Reason.WRONG_SIGN)
        if not features.peaks[node]:
            return EliminationStep(option_index, Reason.NO_EVENT, (node,), features.full_window)
        return EliminationStep(option_index, Reason.WRONG_ORDER, (node, answer[1]), features.full_window)


class Source(QuestionTemplate):
    """Option value: (the node where the event began,)."""

    task, name = "T1", "source"
    question_templates = (
        "Which source caused the event at {a} in {window}?",
        "Where did the event at {a} in {window} begin?",
        "{a} has an event in {window}. Which node started it?",
        "Trace the disturbance at {a} in {window} to its origin.",
        "Which node is the root cause of the change at {a} in {window}?",
        "In {window}, where did the event at {a} come from originally?",
    )
    held_out_question_templates = (
        "Something hit {a} in {window}. At which node did it start?",
        "Name the origin of what {a} went through in {window}.",
    )

    def propose_queries(self, simulation: SimulationResult, rng: np.random.Generator) -> Iterator[Sequence[Query]]:
        if simulation.observation.nodes < 5:
            return
        for arrival, window in sample_propagated_arrivals(simulation, rng):
            upstream = nx.ancestors(simulation.graph, arrival.node)
            if len(upstream) < 2:  # the graph alone would answer
                continue
            distractors = shuffle_to_list(set(simulation.graph) - {arrival.node, arrival.origin}, rng)
            # The best distractors are upstream sources, which the graph cannot rule out, and nodes with an event in
            # the window, which the series cannot rule out.
            distractors.sort(
                key=lambda node: (
                    -sum((node in upstream, node in simulation.sources, not simulation.is_quiet(node, window)))
                )
            )
            yield [Query((arrival.node,), window, tuple((node,) for node in [arrival.origin, *distractors[:3]]))]

    def compute_ground_truth(self, simulation: SimulationResult, query: Query) -> GroundTruth | None:
        route = simulation.find_event_path(query.nodes[0], get_query_window(query))
        return GroundTruth((route[0],), build_spans(route, query.window)) if route else None

    def format_option(self, simulation: SimulationResult, query: Query, value: OptionValue) -> str:
        return f"Node {value[0]}"

    def solve_from_observation(self, features: ObservationFeatures, query: Query) -> Solution:
        route, steps = features.trace_upstream(query.nodes[0], get_query_window(query))
        return Solution((route[0],), [*steps, ConclusionStep(f"Node {route[0]}")])

    def eliminate_option(
        self, features: ObservationFeatures, query: Query, answer: OptionValue, option_index: int
    ) -> EliminationStep | None:
        (node,), target, window = query.claims[option_index], query.nodes[0], get_query_window(query)
        if features.find_peak(node, window) is None:
            return EliminationStep(option_index, Reason.NO_EVENT, (node,), window)
        if node not in nx.ancestors(nx.DiGraph(features.observation.edges), target):
            return EliminationStep(option_index, Reason.NO_PATH, (node, target), window)
        return EliminationStep(option_index, Reason.OFF_ROUTE, (node,), window)
