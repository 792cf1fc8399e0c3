"""Turns one simulation with a domain's own dynamics into items."""

import math
from collections.abc import Sequence
from dataclasses import replace

from bench.dynamic_simulation import DynamicSimulation
from bench.generation.questions import QuestionGenerator
from bench.item import Difficulty, Item, Query
from bench.tasks.forecasting import MIN_HISTORY_STEPS, AnnouncedEvent, Forecast
from bench.tasks.hard import HardTemplate
from bench.tasks.template import GroundTruth, QuestionTemplate, shuffle_to_list
from synth.generators.dynamic import COMMON_CAUSE, EventDesign, compute_contrast
from synth.generators.procedural import choose_random
from synth.sde.simulation import apply_sensors

# The maximum number of questions of each type per scenario. `train_questions` overrides it in training splits.
CHOICE_COUNTS = {
    "scenario": 1,
    "origin": 2,
    "role": 2,
    "carrier": 2,
    "delay": 1,
    "lost_event": 1,
    "kept_event": 1,
    "driver": 2,
}
FORECAST_COUNT = 2
MAX_HORIZON = 16
# The other alignment questions ask for parameters of the state, which these sensors do not show.
ALIGNMENT_TYPES = (
    "edge",
    "reach",
    "parents",
    "value",
    "peak",
    "onset",
    "window_summary",
    "lag_summary",
    "series_summary",
)


class HardQuestionGenerator(QuestionGenerator[DynamicSimulation]):
    """Generates the items of one `DynamicSimulation`, each with its difficulty."""

    def generate_items(self) -> list[Item]:
        difficulty = Difficulty(*self.simulation.design.difficulty)
        return [item if item.difficulty else replace(item, difficulty=difficulty) for item in super().generate_items()]

    def _generate_task_items(self) -> list[Item]:
        forecast_count = self._get_question_count("forecast", FORECAST_COUNT)
        return self._generate_choice_items(CHOICE_COUNTS) + self._generate_forecast_items(forecast_count)

    def _create_choice_item(self, template: QuestionTemplate, query: Query, truth: GroundTruth) -> Item:
        hops = template.count_hops(self.simulation, query, truth.value) if isinstance(template, HardTemplate) else None
        item = super()._create_choice_item(template, query, truth)
        return replace(item, difficulty=Difficulty(*self.simulation.design.difficulty, hops))

    def _format_preamble(self, question_type: str) -> str:
        """Name the domain, so that a prose trace may use its words, unless the question asks for it."""
        if question_type == "scenario":
            return ""
        return f"{self.simulation.dynamics.words.quantity.capitalize()} in {self.simulation.words.system}. "

    def _list_alignment_types(self) -> Sequence[str]:
        return [name for name in super()._list_alignment_types() if name in ALIGNMENT_TYPES]

    def _generate_forecast_items(self, requested_count: int) -> list[Item]:
        """Forecast the origin of a coming event, or one of its children. The context announces the event."""
        simulation, items = self.simulation, dict[tuple[int, int], Item]()
        # Scores are against the noisy values. Training targets omit sensor noise, which no model can predict.
        targets = apply_sensors(simulation.scenario, simulation.path, noisy=self._is_scored)
        for event in shuffle_to_list(simulation.design.events, self.rng):
            if len(items) == requested_count:
                break
            if event.node == COMMON_CAUSE:
                continue
            node = choose_random(self.rng, [event.node, *simulation.graph.successors(event.node)])
            lead_steps = int(self.rng.integers(2, 6))
            cut = round(event.peak_time) - lead_steps
            horizon = lead_steps + round(simulation.lags.get((event.node, node), 0)) + int(self.rng.integers(2, 6))
            forecast = Forecast(node, cut, min(horizon, MAX_HORIZON))
            fits = MIN_HISTORY_STEPS <= cut <= simulation.observation.steps - forecast.horizon
            if fits and simulation.observation.mask[node, cut - 2 : cut].any():
                context, announced = self._announce_event(event, cut)
                items[cut, node] = self._create_forecast_item(forecast, context, targets, announced)
        return [items[key] for key in sorted(items)]

    def _announce_event(self, event: EventDesign, cut: int) -> tuple[str, AnnouncedEvent]:
        """Describe the cause, the node, the size and the time of the event's own effect."""
        simulation = self.simulation
        words = simulation.dynamics.words
        height, peak_step = simulation.measure_event(event)
        relative_change = math.expm1(compute_contrast(simulation.design, simulation.dynamics) * height)
        percent = max(5 * round(20 * abs(relative_change)), 5)
        cause, verb = (words.rise, "raise") if event.height > 0 else (words.fall, "lower")
        steps_ahead = max(peak_step - cut + 1, 2)
        context = f"{cause} will {verb} Node {event.node} by about {percent}% in {steps_ahead} steps"
        return context, AnnouncedEvent(event.node, 1 if event.height > 0 else -1, steps_ahead)
