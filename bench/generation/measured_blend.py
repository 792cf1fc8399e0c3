"""Random training samples from a measured network that is blended into a dataset."""

from dataclasses import replace

import numpy as np

from bench.config import BlendedNetwork, DataSettings
from bench.generation.excerpt_questions import ExcerptQuestionGenerator, assign_ids
from bench.generation.excerpts import ExcerptSource, Period
from bench.generation.field import QUESTIONS
from bench.item import Item


def generate_measured_items(
    network: ExcerptSource,
    source: BlendedNetwork,
    name: str,
    split: str,
    settings: DataSettings,
    rng: np.random.Generator,
) -> list[Item]:
    """Ask about random nodes and pairs in one random period, which is at least half of `real.window` long.

    Every call draws a new period and new unlinked pairs, so one network gives many distinct items.

    Args:
        network: The measured network, already resampled.
        source: The blend entry, with its question counts.
        name: The scenario name, which prefixes the item ids.
        split: A training split.
        settings: The dataset's settings.
        rng: The scenario's random generator.
    """
    total_steps = network.observation.steps
    max_length = min(total_steps, settings.real.window)
    length = int(rng.integers(max_length // 2, max_length + 1))
    start = int(rng.integers(total_steps - length + 1))
    generator = ExcerptQuestionGenerator(
        network, Period(start, start + length), name, settings.real, rng, "measured", trace_style=settings.trace_style
    )
    if split == "align":
        items = generator.generate_lookups(settings.align_pairs)
    else:
        counts = QUESTIONS | source.train_questions
        items = generator.generate_forecasts(counts["forecast"], disjoint=False)
        items += generator.generate_directions(network.sample_edge_pairs(counts["direction"], rng), counts["direction"])
    return assign_ids([replace(item, scenario=name) for item in items], name)
