"""T2: which name and description fit a node."""

from collections.abc import Iterator, Sequence

import numpy as np

from bench.item import Query
from bench.simulation import SimulationResult
from bench.tasks.template import GroundTruth, OptionValue, QuestionTemplate, Solution, build_spans, shuffle_to_list
from bench.traces.compact import TREND_VERBS
from bench.traces.features import ObservationFeatures
from bench.traces.steps import ConclusionStep, EliminationStep, Reason, TrendStep
from synth.generators.domain import TRENDS

ROLES = ("an origin", "a receiver")
# Some trends are identifiable more often than others. For each role, w(1 - w) is proportional to a trend's fraction
# of the correct answers in training scenarios, so either of a question's two trends is equally likely to be correct.
DISTRACTOR_WEIGHTS = ((0.245, 0.28, 0.28, 0.195), (0.225, 0.435, 0.238, 0.102))


class Entity(QuestionTemplate):
    """Option value: (1 if an edge leads into the node, the index of its trend in TRENDS)."""

    task, name = "T2", "entity"
    question_templates = (
        "Which (name, description) pair should {a} correspond to?",
        "Which name and description fit {a}?",
        "What is {a}?",
        "What role does {a} play?",
        "Identify {a} from its place and its level between events.",
        "Which entity is measured at {a}?",
    )
    held_out_question_templates = ("Choose the label that suits {a}.", "{a} stands for which of these?")

    def propose_queries(self, simulation: SimulationResult, rng: np.random.Generator) -> Iterator[Sequence[Query]]:
        roots = shuffle_to_list((node for node in simulation.graph if not simulation.graph.in_degree(node)), rng)
        receivers = shuffle_to_list((node for node in simulation.graph if simulation.graph.in_degree(node)), rng)
        for index, receiver in enumerate(receivers if roots else ()):
            yield [self._build_query(simulation, node, rng) for node in (roots[index % len(roots)], receiver)]

    def _build_query(self, simulation: SimulationResult, node: int, rng: np.random.Generator) -> Query:
        # Without a clear trend, the query is dropped later.
        trend = TRENDS.index(simulation.get_trend(node) or TRENDS[0])
        weights = np.array(DISTRACTOR_WEIGHTS[simulation.graph.in_degree(node) > 0]) * (np.arange(len(TRENDS)) != trend)
        distractor = int(rng.choice(len(TRENDS), p=weights / weights.sum()))
        return Query((node,), claims=tuple((role, index) for role in (0, 1) for index in (trend, distractor)))

    def compute_ground_truth(self, simulation: SimulationResult, query: Query) -> GroundTruth | None:
        node = query.nodes[0]
        if (trend := simulation.get_trend(node)) is None:
            return None
        value = (int(simulation.graph.in_degree(node) > 0), TRENDS.index(trend))
        return GroundTruth(value, build_spans([node], (0, simulation.observation.steps)))

    def format_option(self, simulation: SimulationResult, query: Query, value: OptionValue) -> str:
        name = getattr(simulation.words.fed if value[0] else simulation.words.roots, TRENDS[value[1]])
        return f"{name}, {_format_description(value)}"

    def solve_from_observation(self, features: ObservationFeatures, query: Query) -> Solution:
        node = query.nodes[0]
        parents, trend = features.describe_parents(node, features.full_window), features.estimate_trend(node)
        value = (int(bool(parents.parents)), TRENDS.index(trend))
        return Solution(value, [parents, TrendStep(node, trend), ConclusionStep(_format_description(value))])

    def eliminate_option(
        self, features: ObservationFeatures, query: Query, answer: OptionValue, option_index: int
    ) -> EliminationStep | None:
        role_index, trend_index = query.claims[option_index]
        reason = Reason.WRONG_ROLE if role_index != answer[0] else Reason.WRONG_TREND
        return EliminationStep(option_index, reason, query.nodes, value=trend_index)


def _format_description(value: OptionValue) -> str:
    return f"{ROLES[value[0]]} whose level {TREND_VERBS[TRENDS[value[1]]]}"
