"""The interface of a multiple-choice question type, and helpers for implementing it.

An option's value is a tuple of integers. A template proposes values that are interchangeable without the data (of one
kind, from one pool, often a 2 × 2 product of two facts), so that the text alone does not reveal the answer.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import ClassVar, NamedTuple

import numpy as np

from bench.dynamic_simulation import DynamicSimulation
from bench.item import Item, Query, Span
from bench.simulation import Arrival, SimulationResult
from bench.traces.compact import format_window
from bench.traces.features import ObservationFeatures
from bench.traces.rendering import render_trace
from bench.traces.steps import EliminationStep, HopStep, MissingGraphStep, Reason, TraceStep, TraceStyle, Window
from synth.generators.domain import DynamicsVocabulary

OptionValue = tuple[int, ...]


class GroundTruth(NamedTuple):
    """The value of the correct option, and the spans of the series that show it."""

    value: OptionValue
    evidence: tuple[Span, ...]


class Solution(NamedTuple):
    """The chosen option's value (None if no option is supported), and the reasoning, ending in a `ConclusionStep`."""

    value: OptionValue | None
    steps: Sequence[TraceStep] = ()


class QuestionTemplate(ABC):
    """A multiple-choice question type.

    Attributes:
        task: The task that it is scored under, such as "T3".
        name: Its unique name, stored in `Item.form`.
        question_templates: Format strings, filled from `get_template_fields`.
        held_out_question_templates: Replace them in the test split of a suite with `unseen_wordings`.
        hides_graph: Whether the prompt omits the graph.
    """

    task: ClassVar[str]
    name: ClassVar[str]
    question_templates: ClassVar[tuple[str, ...]]
    held_out_question_templates: ClassVar[tuple[str, ...]]
    hides_graph: ClassVar[bool] = False

    @abstractmethod
    def propose_queries(self, simulation: SimulationResult, rng: np.random.Generator) -> Iterator[Sequence[Query]]:
        """Yield groups of candidate queries in random order. A group is kept or dropped whole, to balance answers."""

    @abstractmethod
    def compute_ground_truth(self, simulation: SimulationResult, query: Query) -> GroundTruth | None:
        """Return the simulator's answer to `query`, or None if the observation does not show it."""

    @abstractmethod
    def format_option(self, simulation: SimulationResult, query: Query, value: OptionValue) -> str:
        """Return the text of the option with `value`."""

    @abstractmethod
    def solve_from_observation(self, features: ObservationFeatures, query: Query) -> Solution:
        """Answer `query` from the observation alone. This is the `rule_based` baseline."""

    def build_reference_solution(
        self, simulation: SimulationResult, features: ObservationFeatures, query: Query
    ) -> Solution:
        """Return the reasoning to train on. An override may quote simulator labels that the observation confirms."""
        return self.solve_from_observation(features, query)

    def eliminate_option(
        self, features: ObservationFeatures, query: Query, answer: OptionValue, option_index: int
    ) -> EliminationStep | None:
        """Return why the option at `option_index` is wrong, for prose traces. None omits the option."""
        return None

    def get_template_fields(self, simulation: SimulationResult, query: Query) -> dict[str, str]:
        """Return the fields of the question templates: by default `a` and `b` (nodes) and `window`."""
        fields = {name: f"Node {node}" for name, node in zip("ab", query.nodes, strict=False)}
        return fields | ({"window": format_window(query.window)} if query.window else {})


def write_reference_trace(
    template: QuestionTemplate,
    simulation: SimulationResult,
    features: ObservationFeatures,
    item: Item,
    style: TraceStyle,
) -> str:
    """Return the reference chain of thought of `item` in `style`, or "" if the reasoning misses `item.answer`."""
    query, answer_index = item.query, item.letters.index(item.answer)
    value, steps = template.build_reference_solution(simulation, features, query)
    if value != query.claims[answer_index] or not steps:
        return ""
    if item.hide_graph and any(step.uses_graph for step in steps):
        steps = [MissingGraphStep()]
    elif style == "prose":
        wrong_indices = (index for index in range(len(query.claims)) if index != answer_index)
        eliminations = (template.eliminate_option(features, query, value, index) for index in wrong_indices)
        steps = [*steps[:-1], *(_mark_relay(step, steps) for step in eliminations if step), steps[-1]]
    return render_trace(steps, style, item, features, get_domain_words(simulation))


def _mark_relay(elimination: EliminationStep, steps: Sequence[TraceStep]) -> EliminationStep:
    """Correct the reason for rejecting a node that the reasoning in `steps` passed through."""
    relays = {step.target for step in steps if isinstance(step, HopStep)}
    if elimination.reason is Reason.OFF_ROUTE and elimination.nodes[0] in relays:
        return replace(elimination, reason=Reason.RELAY)
    return elimination


def get_domain_words(simulation: SimulationResult) -> DynamicsVocabulary | None:
    """Return the vocabulary of the domain that the questions about `simulation` name, or None if they name none."""
    return simulation.dynamics.words if isinstance(simulation, DynamicSimulation) else None


def get_query_window(query: Query) -> Window:
    return query.window[0], query.window[1]


def shuffle_to_list[T](elements: Iterable[T], rng: np.random.Generator) -> list[T]:
    """Return a new list of `elements` in random order."""
    ordered = list(elements)
    return [ordered[index] for index in rng.permutation(len(ordered)).tolist()]


def build_spans(nodes: Iterable[int], window: Sequence[int]) -> tuple[Span, ...]:
    """Return a span over `window` for each of `nodes`."""
    return tuple(Span(node, window[0], window[1]) for node in nodes)


def sample_propagated_arrivals(simulation: SimulationResult, rng: np.random.Generator) -> list[tuple[Arrival, Window]]:
    """Return, in random order, every arrival of an event from another node, with its window."""
    return shuffle_to_list(
        ((arrival, window) for window in simulation.windows for arrival in simulation.reached(window)), rng
    )


def find_carrying_parents(simulation: SimulationResult, arrival: Arrival) -> list[int]:
    """Return the parents of `arrival.node` at which the same event peaks earlier."""
    return [
        parent
        for parent in simulation.graph.predecessors(arrival.node)
        if any(other.event == arrival.event and other.step < arrival.step for other in simulation.arrivals[parent])
    ]
