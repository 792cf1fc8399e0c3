"""Turns a simulated scenario with sensors into the items that a measured network would give."""

from dataclasses import replace

import numpy as np

from bench.config import DataSettings
from bench.generation.excerpt_questions import ExcerptQuestionGenerator, assign_ids
from bench.generation.excerpts import ExcerptSource, Period, choose_resolution, downsample
from bench.item import SCORED_SPLITS, Item
from synth.scenario import Scenario
from synth.sde.integrator import integrate
from synth.sde.simulation import apply_sensors, build_observation
from synth.sde.system import compile_scenario

QUESTIONS = {"forecast": 8, "direction": 9}  # maximum per scenario; scored splits always use these


def generate_field_items(
    scenario: Scenario, name: str, split: str, settings: DataSettings, rng: np.random.Generator
) -> list[Item]:
    """Simulate `scenario` and return its forecast and direction items, or its lookups in the align split.

    Args:
        scenario: A scenario whose nodes have sensors.
        name: The scenario name, which prefixes the item ids.
        split: The name of the split.
        settings: The dataset's settings, with this scenario's question counts.
        rng: The scenario's random generator.
    """
    system = compile_scenario(scenario)
    path = integrate(system)
    observation = build_observation(scenario, system, path)
    factor = settings.real.resolution or choose_resolution(observation)
    factor = min(factor, observation.steps)
    source, is_scored = ExcerptSource(downsample(observation, factor)), split in SCORED_SPLITS
    # Scores are against the noisy values. Training targets are their medians, because on noisy targets the most
    # likely digits lie far from the median.
    targets = None
    if not is_scored:
        targets = downsample(replace(observation, values=apply_sensors(scenario, path)), factor).values
    period = Period(0, source.observation.steps)
    generator = ExcerptQuestionGenerator(
        source, period, name, settings.real, rng, scenario.domain, targets, settings.trace_style
    )
    if split == "align":
        items = generator.generate_lookups(settings.align_pairs)
    else:
        counts = QUESTIONS if is_scored else QUESTIONS | settings.train_questions
        items = generator.generate_forecasts(counts["forecast"], disjoint=is_scored)
        items += generator.generate_directions(source.sample_edge_pairs(counts["direction"], rng), counts["direction"])
    return assign_ids([replace(item, scenario=name) for item in items], name)
