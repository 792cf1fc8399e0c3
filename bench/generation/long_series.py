"""Questions about long series. An overview shows where the events are; only a segment shows their shapes."""

from collections.abc import Iterator, Sequence
from itertools import product
from string import ascii_uppercase as LETTERS
from typing import NamedTuple

import networkx as nx
import numpy as np

from bench.config import DataSettings
from bench.item import SCORED_SPLITS, Item, Span
from bench.tasks.template import shuffle_to_list
from synth.common.observation import Observation
from synth.generators.long_series import BURSTS, RAMPS, SURGES, PlantedEvent, sample_network, sample_single
from synth.generators.procedural import choose_random
from synth.scenario import Scenario
from synth.sde.simulation import simulate

# The maximum per scenario; scored splits always use these. The last two are about single series of their own.
QUESTIONS = {"rare_event": 1, "distant": 1, "upstream": 1, "freq_shape": 1, "seq_comb": 1}
MAX_PATH_NODES = 4  # nodes
QUESTION_TEMPLATES = {
    "rare_event": (
        "Node {node} surges only once. What shape has that surge?",
        "What does the one surge at Node {node} look like?",
        "Find the rare event at Node {node}. Which shape is it?",
    ),
    "distant": (
        "Compare the first and the last surge at Node {node}. What are their shapes?",
        "How do the earliest and the latest surge at Node {node} look?",
        "Node {node} surges several times. Give the shapes of the first and the last.",
    ),
    "upstream": (
        "Trace the {which} surge at Node {node} upstream. Where did it begin, and in what shape?",
        "What caused the {which} surge at Node {node}?",
        "Follow the {which} surge at Node {node} back to its origin. What happened there?",
    ),
    "freq_shape": ("This series has one burst. What is it made of?", "Which kind of burst does the series hold?"),
    "seq_comb": ("This series has two ramps. Which way does each run?", "Describe the two ramps, in their order."),
}


class Question(NamedTuple):
    """A candidate question: its template fields, options and evidence."""

    fields: dict[str, object]
    options: Sequence[str]  # the correct one first
    evidence: tuple[Span, ...]


class Arrival(NamedTuple):
    """A planted event as it reaches one node."""

    pattern: str
    path: tuple[Span, ...]  # where the event shows, from here back to its origin


def generate_long_items(name: str, split: str, settings: DataSettings, rng: np.random.Generator) -> list[Item]:
    """Sample and simulate one long network and some single series, and return their items.

    Args:
        name: The scenario name, which prefixes the item ids.
        split: The name of the split.
        settings: The dataset's settings, with this scenario's suite and question counts.
        rng: The scenario's random generator.
    """
    suite = settings.suite
    counts = QUESTIONS if split in SCORED_SPLITS else QUESTIONS | settings.train_questions
    nodes, steps = choose_random(rng, suite.nodes), int(rng.integers(suite.steps[0], suite.steps[1] + 1))
    messy = bool(rng.random() < suite.messy)
    items: list[Item] = []

    def add_item(
        task: str, question_type: str, observation_id: str, observation: Observation, question: Question
    ) -> None:
        options = shuffle_to_list(question.options, rng)
        letter = LETTERS[options.index(question.options[0])]
        items.append(
            Item(
                id=f"{name}-{len(items)}",
                task=task,
                form=question_type,
                scenario=name,
                observation_id=observation_id,
                observation=observation,
                question=choose_random(rng, QUESTION_TEMPLATES[question_type]).format(**question.fields),
                answer=letter,
                options=tuple(options),
                trace=f"{question.options[0]} ({letter}).",  # a shape is recognised, not deduced
                evidence=question.evidence,
                hide_graph=task == "salient",
                domain="long",
            )
        )

    scenario, planted_events = sample_network(nodes, steps, messy, rng)
    network, arrivals = simulate(scenario), _trace_arrivals(scenario, planted_events)
    for question_type, propose in (
        ("rare_event", _propose_rare_event),
        ("distant", _propose_distant),
        ("upstream", _propose_upstream),
    ):
        for question in shuffle_to_list(propose(network, arrivals, rng), rng)[: counts[question_type]]:
            add_item("long", question_type, name, network, question)
    for question_type, patterns, count in (("freq_shape", list(BURSTS), 1), ("seq_comb", list(RAMPS), 2)):
        for index in range(counts[question_type]):
            scenario, planted_events = sample_single(
                [choose_random(rng, patterns) for _ in range(count)], steps, messy, rng
            )
            add_item(
                "salient",
                question_type,
                f"{name}-{question_type}-{index}",
                simulate(scenario),
                _build_sequence_question(planted_events, patterns),
            )
    return items


def _trace_arrivals(scenario: Scenario, planted_events: list[PlantedEvent]) -> list[list[Arrival]]:
    """Return each node's arrivals in order of time. A node takes about a step to respond, after the edge's lag."""
    child_of = {int(edge.source): (int(edge.target), round(edge.lag) + 1) for edge in scenario.edges}
    arrivals: list[list[Arrival]] = [[] for _ in scenario.nodes]
    for event in planted_events:
        path: tuple[Span, ...] = (Span(event.node, event.start, event.stop + 1),)
        while path[0].stop <= scenario.steps:
            arrivals[path[0].node].append(Arrival(event.pattern, path))
            if path[0].node not in child_of:
                break
            node, delay = child_of[path[0].node]
            path = (Span(node, path[0].start + delay, path[0].stop + delay), *path)
    return [sorted(node_arrivals, key=lambda arrival: arrival.path[0].start) for node_arrivals in arrivals]


def _add_distractor(pattern: str, rng: np.random.Generator) -> list[str]:
    return [pattern, choose_random(rng, [other for other in SURGES if other != pattern])]


def _propose_rare_event(_: Observation, arrivals: list[list[Arrival]], rng: np.random.Generator) -> Iterator[Question]:
    for node, node_arrivals in enumerate(arrivals):
        if len(node_arrivals) == 1:
            pattern = node_arrivals[0].pattern
            options = [f"One surge, {shape}" for shape in dict.fromkeys([pattern, *SURGES])]
            yield Question({"node": node}, options, node_arrivals[0].path[:1])


def _propose_distant(_: Observation, arrivals: list[list[Arrival]], rng: np.random.Generator) -> Iterator[Question]:
    for node, node_arrivals in enumerate(arrivals):
        if len(node_arrivals) > 1:
            first, last = node_arrivals[0], node_arrivals[-1]
            pairs = product(_add_distractor(first.pattern, rng), _add_distractor(last.pattern, rng))
            yield Question({"node": node}, list(map(_format_sequence, pairs)), (first.path[0], last.path[0]))


def _propose_upstream(
    network: Observation, arrivals: list[list[Arrival]], rng: np.random.Generator
) -> Iterator[Question]:
    graph = nx.DiGraph(network.edges)
    for node, node_arrivals in enumerate(arrivals):
        # Both origins on offer have an event that reaches this node, so only its time tells them apart.
        origins = {arrival.path[-1].node for arrival in node_arrivals}
        origins = {origin for origin in origins if nx.shortest_path_length(graph, origin, node) < MAX_PATH_NODES}
        for which, (pattern, path) in zip(("first", "last"), node_arrivals[:1] + node_arrivals[-1:], strict=False):
            if (origin := path[-1].node) in origins and len(origins) > 1:
                option_nodes = origin, choose_random(rng, sorted(origins - {origin}))
                options = [
                    format_origin(option_node, shape)
                    for shape in _add_distractor(pattern, rng)
                    for option_node in option_nodes
                ]
                yield Question({"node": node, "which": which}, options, path)


def format_origin(node: int, shape: str) -> str:
    """Return the option text for an event of `shape` that began at `node`."""
    return f"At Node {node}, {shape}"


def _build_sequence_question(planted_events: list[PlantedEvent], patterns: list[str]) -> Question:
    correct_option = _format_sequence([event.pattern for event in planted_events])
    options = dict.fromkeys([correct_option, *map(_format_sequence, product(patterns, repeat=len(planted_events)))])
    evidence = tuple(Span(0, event.start, event.stop + 1) for event in planted_events)
    return Question({}, list(options), evidence)


def _format_sequence(patterns: Sequence[str]) -> str:
    return f"In order, {', then '.join(patterns)}" if len(patterns) > 1 else f"One burst, {patterns[0]}"
