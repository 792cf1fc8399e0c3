"""Turns one simulation into items."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from string import ascii_uppercase as LETTERS
from typing import Any

import numpy as np

from bench.config import DataSettings
from bench.generation.counterfactuals import generate_counterfactual_scenarios
from bench.item import SCORED_SPLITS, Item, Query, truncate_arrivals
from bench.simulation import SimulationResult
from bench.tasks import CHOICE_TEMPLATES, forecasting
from bench.tasks.alignment import ALIGN_TEMPLATES, DEFAULT_ALIGN_TEMPLATE_NAMES
from bench.tasks.registry import get_registered_tasks
from bench.tasks.template import GroundTruth, QuestionTemplate, get_domain_words, shuffle_to_list, write_reference_trace
from bench.traces.features import ObservationFeatures
from synth.generators.procedural import choose_random

# The maximum number of questions of each type per scenario. `train_questions` overrides it in training splits.
QUESTIONS = {
    "system": 1,
    "source": 3,
    "entity": 2,
    "influence": 1,
    "path": 1,
    "lag": 1,
    "forecast": 2,
    "cut_edge": 1,
    "remove_source": 1,
    "direction": 3,
    "direction_lag": 1,
}
CANDIDATES_PER_QUESTION = 4

CandidateCounts = Counter[tuple[str, str]]  # by (task, "proposed" or "dropped")


@dataclass
class QuestionGenerator[Simulation: SimulationResult]:
    """Generates the items of one scenario.

    Attributes:
        simulation: The simulated scenario.
        name: The scenario's name, which prefixes the item ids.
        split: The name of the split.
        settings: The dataset's settings, with this scenario's suite and question counts.
        rng: The scenario's random generator. The frozen suites depend on the order of its draws.
        candidate_counts: Updated with the candidates that were proposed, and dropped as not visible.
    """

    simulation: Simulation
    name: str
    split: str
    settings: DataSettings
    rng: np.random.Generator
    candidate_counts: CandidateCounts = field(default_factory=Counter)

    def generate_items(self) -> list[Item]:
        """Return the scenario's items. The SFT split keeps only those that have a reference trace."""
        items = list(self._generate_alignment_items()) if self.split == "align" else self._generate_task_items()
        if self.split == "sft":
            items = [item for item in items if item.trace]
        peaks = None if self._is_scored else self.simulation.list_event_peaks()
        labels = {steps: truncate_arrivals(peaks, steps) for steps in {item.observation.steps for item in items}}
        return [
            replace(item, id=f"{self.name}-{index}", arrivals=labels[item.observation.steps])
            for index, item in enumerate(items)
        ]

    @property
    def _is_scored(self) -> bool:
        return self.split in SCORED_SPLITS

    @cached_property
    def _features(self) -> ObservationFeatures:
        return ObservationFeatures(self.simulation.observation)

    def _get_question_count(self, name: str, default: int) -> int:
        return default if self._is_scored else self.settings.train_questions.get(name, default)

    def _generate_task_items(self) -> list[Item]:
        items = self._generate_choice_items({name: count for name, count in QUESTIONS.items() if name != "forecast"})
        if self._is_scored:
            items = self._add_counterfactual_pairs(items, self.name)
        items += self._generate_forecast_items(self._get_question_count("forecast", QUESTIONS["forecast"]))
        # Registered tasks come last, so that they do not change the built-in questions.
        registered_counts = {task.template.name: task.questions_per_scenario for task in get_registered_tasks()}
        registered_items = self._generate_choice_items(registered_counts)
        if registered_items and self._is_scored:
            registered_items = self._add_counterfactual_pairs(registered_items, f"{self.name}-registered")
        return items + registered_items

    def _create_item(self, **fields: Any) -> Item:
        defaults: dict[str, Any] = {"observation_id": self.name, "observation": self.simulation.observation}
        return Item(id="", scenario=self.name, domain=self.simulation.scenario.domain, **(defaults | fields))

    def _choose_question_template(self, seen: Sequence[str], held_out: Sequence[str]) -> str:
        is_held_out = self.split == "test" and self.settings.suite.unseen_wordings
        return choose_random(self.rng, held_out if is_held_out else seen)

    def _format_preamble(self, question_type: str) -> str:
        """Return the text that precedes a question."""
        return ""

    def _sample_hide_graph(self) -> bool:
        return self.split == "sft" and self.rng.random() < self.settings.no_graph_share

    def _generate_choice_items(self, default_counts: dict[str, int]) -> list[Item]:
        return [
            item
            for name, default_count in default_counts.items()
            for item in self._ask_template(CHOICE_TEMPLATES[name], self._get_question_count(name, default_count))
        ]

    def _ask_template(self, template: QuestionTemplate, requested_count: int) -> Iterator[Item]:
        """Yield items from the first groups of queries in which every answer is visible."""
        asked_queries: set[Query] = set()
        groups = template.propose_queries(self.simulation, self.rng)
        for queries in islice(groups, CANDIDATES_PER_QUESTION * requested_count):
            if len(asked_queries) >= requested_count:
                return
            answered = [
                (query, truth)
                for query in queries
                if (truth := template.compute_ground_truth(self.simulation, query)) and truth.value in query.claims
            ]
            self.candidate_counts[template.task, "proposed"] += len(queries)
            self.candidate_counts[template.task, "dropped"] += len(queries) - len(answered)
            if len(answered) == len(queries) and not asked_queries.issuperset(queries):
                asked_queries.update(queries)
                for query, truth in answered:
                    shuffled_query = query._replace(claims=tuple(shuffle_to_list(query.claims, self.rng)))
                    yield self._create_choice_item(template, shuffled_query, truth)

    def _create_choice_item(self, template: QuestionTemplate, query: Query, truth: GroundTruth) -> Item:
        hide_graph = template.hides_graph or self._sample_hide_graph()
        question = self._choose_question_template(template.question_templates, template.held_out_question_templates)
        fields = template.get_template_fields(self.simulation, query)
        item = self._create_item(
            task=template.task,
            form=template.name,
            question=self._format_preamble(template.name) + question.format(**fields),
            options=tuple(template.format_option(self.simulation, query, value) for value in query.claims),
            answer=LETTERS[query.claims.index(truth.value)],
            query=query,
            evidence=truth.evidence,
            hide_graph=hide_graph,
        )
        trace = write_reference_trace(template, self.simulation, self._features, item, self.settings.trace_style)
        return replace(item, trace=trace)

    def _add_counterfactual_pairs(self, items: list[Item], id_prefix: str) -> list[Item]:
        """Pair each item with the same question about a counterfactual scenario, if that has another answer."""
        counterparts = []
        for kind, counterfactual in generate_counterfactual_scenarios(self.simulation, self.rng):
            features = ObservationFeatures(counterfactual.observation)
            for index, item in enumerate(items):
                template = CHOICE_TEMPLATES[item.form]
                truth = None if item.twin else template.compute_ground_truth(counterfactual, item.query)
                if truth is None or truth.value not in item.query.claims:
                    continue
                answer = LETTERS[item.query.claims.index(truth.value)]
                if answer == item.answer:
                    continue
                items[index] = replace(item, twin=f"{id_prefix}-{kind}-{index}")
                counterpart = replace(
                    items[index],
                    observation=counterfactual.observation,
                    observation_id=f"{id_prefix}-{kind}",
                    answer=answer,
                    evidence=truth.evidence,
                )
                style = self.settings.trace_style
                trace = write_reference_trace(template, counterfactual, features, counterpart, style)
                counterparts.append(replace(counterpart, trace=trace))
        return items + counterparts

    def _generate_forecast_items(self, requested_count: int) -> list[Item]:
        items: dict[tuple[int, int], Item] = {}
        candidates = forecasting.propose_forecasts(self.simulation, self.rng)
        for forecast in islice(candidates, CANDIDATES_PER_QUESTION * requested_count):
            if len(items) == requested_count:
                break
            self.candidate_counts["T4", "proposed"] += 1
            if forecasting.is_foreseeable(self.simulation, forecast):
                context = forecasting.format_context(self.simulation, forecast)
                items[forecast.cut, forecast.node] = self._create_forecast_item(forecast, context, self.simulation.path)
            else:
                self.candidate_counts["T4", "dropped"] += 1
        return [items[key] for key in sorted(items)]

    def _create_forecast_item(
        self,
        forecast: forecasting.Forecast,
        context: str,
        targets: np.ndarray,
        announced: forecasting.AnnouncedEvent | None = None,
    ) -> Item:
        """Return the item whose answer is cut from `targets`, which is [nodes, steps]."""
        node, cut, horizon = forecast
        history, hide_graph = self.simulation.observation.head(cut), self._sample_hide_graph()
        question = self._choose_question_template(
            forecasting.QUESTION_TEMPLATES, forecasting.HELD_OUT_QUESTION_TEMPLATES
        )
        item = self._create_item(
            task="T4",
            form="forecast",
            observation=history,
            observation_id=f"{self.name}-to{cut}",
            question=self._format_preamble("forecast") + question.format(context=context, node=node, horizon=horizon),
            answer=str([float(f"{value:.5g}") for value in targets[node, cut : cut + horizon]]),
            query=Query((node,), (cut, cut + horizon)),
            evidence=forecasting.get_evidence(history, node),
            hide_graph=hide_graph,
        )
        words = get_domain_words(self.simulation)
        return replace(item, trace=forecasting.write_forecast_trace(item, self.settings.trace_style, words, announced))

    def _list_alignment_types(self) -> Sequence[str]:
        return self.settings.align_forms or DEFAULT_ALIGN_TEMPLATE_NAMES

    def _generate_alignment_items(self) -> Iterator[Item]:
        """Take facts from the question types in turn, until there are `align_pairs` or none is left."""
        queues = {
            name: iter(shuffle_to_list(ALIGN_TEMPLATES[name].list_facts(self.simulation), self.rng))
            for name in self._list_alignment_types()
        }
        asked_keys: set[tuple[str, str]] = set()
        while queues and len(asked_keys) < self.settings.align_pairs:
            for name in shuffle_to_list(queues, self.rng)[: self.settings.align_pairs - len(asked_keys)]:
                if (fact := next(queues[name], None)) is None:
                    del queues[name]
                    continue
                question_templates = ALIGN_TEMPLATES[name].question_templates
                key = (name, question_templates[0].format(**fact.fields))
                if key not in asked_keys:
                    asked_keys.add(key)
                    question = choose_random(self.rng, question_templates).format(**fact.fields)
                    yield self._create_item(
                        task="align", form=name, question=question, answer=fact.answer, evidence=fact.evidence
                    )
