"""Questions that series and a graph answer without a simulator, for measured networks and field scenarios."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from string import ascii_uppercase as LETTERS
from typing import Any

import numpy as np

from bench.config import RealSettings
from bench.generation.excerpts import EdgeWithNegativePair, ExcerptSource, Pair, Period
from bench.item import Item, Query, Span
from bench.tasks.alignment import ALIGN_TEMPLATES
from bench.tasks.forecasting import write_forecast_trace
from bench.tasks.structure import NEITHER, Direction
from bench.tasks.template import build_spans
from bench.traces.compact import format_window
from bench.traces.steps import TraceStyle
from synth.generators.procedural import choose_random

MIN_HISTORY_STEPS = 24  # or a third of a shorter series
MIN_WINDOW_STEPS = 24
MAX_TIME_BLOCKS = 20  # per split; confidence intervals resample these
CANDIDATES_PER_QUESTION = 20
FORECAST_TEMPLATES = (
    "Forecast Node 0 for the next {horizon} steps.",
    "Continue the series of Node 0 for {horizon} steps.",
    "Predict the value of Node 0 for the next {horizon} steps.",
)
# The pair's order is what varies, so each letter is right equally often.
DIRECTION_OPTIONS = {
    (0, 1): "Node 0 drives Node 1",
    (1, 0): "Node 1 drives Node 0",
    NEITHER: "Neither drives the other",
}


@dataclass
class ExcerptQuestionGenerator:
    """Generates the items of one period. Answers come from inside it; only a forecast's history may precede it."""

    source: ExcerptSource
    period: Period
    name: str
    settings: RealSettings
    rng: np.random.Generator
    domain: str = ""
    targets: np.ndarray | None = None  # [nodes, steps]: forecast targets, if they differ from the observed values
    trace_style: TraceStyle = "compact"

    def generate_forecasts(self, requested_count: int, disjoint: bool) -> list[Item]:
        """Return up to `requested_count` forecasts. With `disjoint`, no two targets overlap or span two blocks."""
        observation = self.source.observation
        horizons = self.settings.select_horizons(observation.steps)
        min_history = min(MIN_HISTORY_STEPS, self.settings.history, max(observation.steps // 3, 2))
        max_steps = max(horizons)
        cut_steps = range(
            max(self.period.start, min_history), self.period.stop - max_steps + 1, max_steps if disjoint else 1
        )
        targets = observation.values if self.targets is None else self.targets

        def create_forecast(node: int, slot: int) -> Item | None:
            horizon = choose_random(self.rng, horizons)
            cut = cut_steps[slot] + int(self.rng.integers(max_steps - horizon + 1))
            history, target = Period(max(cut - self.settings.history, 0), cut), targets[node, cut : cut + horizon]
            is_stale = np.isnan(observation.values[node, cut - 2 : cut]).all()
            if is_stale or np.isnan(target).any() or not self.source.is_informative(node, history):
                return None
            excerpt = self.source.extract_neighbourhood(node, history, self.settings.neighbours)
            item = self._create_item(
                task="T4",
                form="forecast",
                scenario=self._get_block_name(slot, len(cut_steps)),
                observation_id=f"{self.name}-node{node}-to{cut}",
                observation=excerpt,
                question=choose_random(self.rng, FORECAST_TEMPLATES).format(horizon=horizon),
                answer=str([float(f"{value:.10g}") for value in target.tolist()]),
                query=Query((0,), (excerpt.steps, excerpt.steps + horizon)),
                evidence=build_spans(range(excerpt.nodes), (0, excerpt.steps)),
            )
            return replace(item, trace=write_forecast_trace(item, self.trace_style))

        candidates = (
            create_forecast(node, slot)
            for node, slot in self._sample_cells(observation.nodes, len(cut_steps), requested_count)
        )
        return list(islice(filter(None, candidates), requested_count))

    def generate_lookups(self, requested_count: int) -> list[Item]:
        """Return up to `requested_count` questions on the value at a step or the step of the maximum."""
        windows = self._split_period(self.settings.history)
        cells = self._sample_cells(self.source.observation.nodes, len(windows), requested_count)
        candidates = (
            item
            for node, index in cells
            if self.source.is_informative(node, windows[index])
            for item in self._generate_window_lookups(node, windows[index], self._get_block_name(index, len(windows)))
        )
        return list(islice(candidates, requested_count))

    def generate_directions(self, edge_pairs: Sequence[EdgeWithNegativePair], requested_count: int) -> list[Item]:
        """Return up to `requested_count` questions in triples: an edge, that edge reversed, and an unlinked pair."""
        windows = self._split_period(self.settings.window)
        items: list[Item] = []
        for pair_index, index in self._sample_cells(len(edge_pairs), len(windows), requested_count):
            if len(items) + 3 > requested_count:
                break
            (edge, unlinked), window = edge_pairs[pair_index], windows[index]
            if self.source.has_edge_throughout(edge, window) and all(
                self.source.is_informative(n, window) for n in (*edge, *unlinked)
            ):
                question = choose_random(self.rng, Direction.question_templates).format(a="Node 0", b="Node 1")
                pairs = (edge, edge[::-1], unlinked)
                candidates = [
                    self._create_direction_item(pair, window, question, LETTERS[answer_index])
                    for answer_index, pair in enumerate(pairs)
                ]
                twin = candidates[0].observation_id
                items += [replace(candidates[0], twin=twin), replace(candidates[1], twin=twin), candidates[2]]
        return items

    def _create_direction_item(self, pair: Pair, window: Period, question: str, answer: str) -> Item:
        excerpt = self.source.extract_standardised_pair(pair, window)
        return self._create_item(
            task="T6",
            form="direction",
            scenario=f"{self.name}-pair{min(pair)}-{max(pair)}",
            observation_id=f"{self.name}-pair{pair[0]}-{pair[1]}-from{window.start}",
            observation=excerpt,
            question=question,
            options=tuple(DIRECTION_OPTIONS.values()),
            answer=answer,
            query=Query((0, 1), claims=tuple(DIRECTION_OPTIONS)),
            evidence=build_spans((0, 1), (0, excerpt.steps)),
            hide_graph=True,
        )

    def _generate_window_lookups(self, node: int, window: Period, block: str) -> Iterator[Item]:
        """Yield one value of each series of an excerpt, and the step of its maximum if that is unique."""
        excerpt = self.source.extract_neighbourhood(node, window, self.settings.neighbours)
        for row, series in enumerate(excerpt.values):
            if not len(observed_steps := np.flatnonzero(~np.isnan(series))):
                continue
            step, peak_step = int(self.rng.choice(observed_steps)), int(np.nanargmax(series))
            value = np.format_float_positional(series[step], 4, fractional=False, trim="0")
            facts = [("value", value, step)]
            if (series == series[peak_step]).sum() == 1:
                facts.append(("peak", str(peak_step), peak_step))
            fields = {"a": f"Node {row}", "step": step, "window": format_window((0, excerpt.steps))}
            for question_type, answer, evidence_step in facts:
                yield self._create_item(
                    task="align",
                    form=question_type,
                    scenario=block,
                    observation_id=f"{self.name}-node{node}-from{window.start}",
                    observation=excerpt,
                    question=choose_random(self.rng, ALIGN_TEMPLATES[question_type].question_templates).format(
                        **fields
                    ),
                    answer=answer,
                    evidence=(Span(row, evidence_step, evidence_step + 1),),
                )

    def _create_item(self, **fields: Any) -> Item:
        return Item(id="", domain=self.domain, **fields)

    def _sample_cells(self, rows: int, columns: int, requested_count: int) -> Iterator[tuple[int, int]]:
        """Draw distinct cells of a grid in random order."""
        cells = self.rng.choice(
            rows * columns, min(rows * columns, CANDIDATES_PER_QUESTION * requested_count), replace=False
        )
        return (divmod(cell, columns) for cell in cells.tolist())

    def _split_period(self, max_steps: int) -> list[Period]:
        """Split the period into the fewest equal windows of at most `max_steps`."""
        steps = self.period.stop - self.period.start
        if steps < min(MIN_WINDOW_STEPS, max_steps):
            return []
        bounds = np.linspace(*self.period, math.ceil(steps / max_steps) + 1).round().astype(int).tolist()
        return [Period(*ends) for ends in pairwise(bounds)]

    def _get_block_name(self, index: int, count: int) -> str:
        """Name the resampling block. All nodes share it, since one storm or holiday affects them all."""
        return f"{self.name}-block{index * min(MAX_TIME_BLOCKS, count) // count:02}"


def is_excerpt_item(item: Item) -> bool:
    """Whether `item` is a forecast or a direction question as this module writes them."""
    if item.kind == "forecast" and item.query.window:
        horizon = item.query.window[1] - item.query.window[0]
        return item.question in [template.format(horizon=horizon) for template in FORECAST_TEMPLATES]
    return item.form == "direction" and item.observation.nodes == 2


def assign_ids(items: Sequence[Item], name: str) -> list[Item]:
    """Return `items` with the ids `name`-0, `name`-1 and so on."""
    return [replace(item, id=f"{name}-{index}") for index, item in enumerate(items)]
