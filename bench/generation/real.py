"""A dataset of questions about a measured network, split by time."""

from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

from bench.config import RealSettings
from bench.formats.card import DatasetCard, MeasuredSummary
from bench.formats.parquet import read_card, write_dataset
from bench.generation.excerpt_questions import MIN_WINDOW_STEPS, ExcerptQuestionGenerator, assign_ids
from bench.generation.excerpts import (
    EdgeWithNegativePair,
    ExcerptSource,
    Period,
    choose_resolution,
    downsample,
)
from bench.item import SPLITS, Item
from bench.timeseries.preprocessing import get_step_duration
from synth.common.errors import InputError
from synth.common.observation import Observation

MIN_STEPS = 12
PERIOD_OF_SPLIT = {"align": "train", "sft": "train", "rl": "train", "validation": "validation", "test": "test"}


def generate_real_dataset(
    output_directory: Path, observation: Observation, settings: RealSettings, seed: int
) -> dict[str, Any]:
    """Write a dataset of questions about a measured network.

    Args:
        output_directory: A new or empty directory.
        observation: The whole network.
        settings: What to ask, and how to split the time.
        seed: The dataset's seed.

    Returns:
        The dataset's card.

    Raises:
        InputError: If the series allow no question, or `output_directory` is not empty.
    """
    source = resample_network(observation, settings)
    periods = _partition(source.observation.steps, settings)
    edge_pairs = source.sample_edge_pairs(settings.directions, np.random.default_rng(seed))
    # A pair has the same answer at every time, so the pairs are divided as well.
    pairs = {
        period_name: edge_pairs[slice(*share)] for period_name, share in _partition(len(edge_pairs), settings).items()
    }
    splits = {
        split: _generate_split(source, periods[period_name], pairs[period_name], split, settings, seed)
        for split, period_name in PERIOD_OF_SPLIT.items()
        if period_name in periods
    }
    if not any(splits.values()):
        raise InputError("no question can be asked: every series is constant, or more than half missing, or too short")
    interval = get_step_duration(source.observation)
    card = DatasetCard.model_validate(describe_real_inputs(observation, settings, seed))
    card.measured = MeasuredSummary(
        nodes=observation.nodes,
        steps=source.observation.steps,
        readings_a_step=settings.resolution or choose_resolution(observation),
        step_seconds=None if interval is None else float(interval / np.timedelta64(1, "s")),
        periods={name: (period.start, period.stop) for name, period in periods.items()},
    )
    card.notes = _explain_missing_questions(source, bool(edge_pairs), splits)
    write_dataset(output_directory, splits, card)
    return read_card(output_directory)


def resample_network(observation: Observation, settings: RealSettings) -> ExcerptSource:
    """Average a measured network to the resolution that questions use.

    Raises:
        InputError: If the series are too short or hold an infinite value.
    """
    factor = settings.resolution or choose_resolution(observation)
    if observation.steps // factor < MIN_STEPS:
        averaging = f" at data.real.resolution={factor}" * (factor > 1)
        raise InputError(f"the series have {observation.steps // factor} steps{averaging}; questions need {MIN_STEPS}")
    if np.isinf(observation.values).any():
        raise InputError(f"'{observation.names[np.isinf(observation.values).any(1).argmax()]}' has an infinite value")
    return ExcerptSource(downsample(observation, factor))


def describe_real_inputs(observation: Observation, settings: RealSettings, seed: int) -> dict[str, Any]:
    """Return the card fields that identify the dataset of these arguments."""
    digest = sha256(np.ascontiguousarray(observation.values).data)
    digest.update(repr((observation.names, observation.links, observation.unit, observation.timezone)).encode())
    digest.update(b"" if observation.times is None else observation.times.tobytes())
    real = {"real": settings.model_dump(mode="json")}
    return {"format": "parquet", "series": digest.hexdigest()[:16], "seed": seed, "settings": real}


def _partition(count: int, settings: RealSettings) -> dict[str, Period]:
    """Split range(count) into training, validation and test, in this order. Remainders go to the later part."""
    shares = {period_name: share for period_name, share in settings.shares.model_dump().items() if share}
    bounds = [int(count * share / sum(shares.values()) + 1e-9) for share in np.cumsum([0, *shares.values()])]
    return dict(zip(shares, map(Period, bounds[:-1], [*bounds[1:-1], count], strict=True), strict=True))


def _generate_split(
    source: ExcerptSource,
    period: Period,
    pairs: list[EdgeWithNegativePair],
    split: str,
    settings: RealSettings,
    seed: int,
) -> list[Item]:
    rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(SPLITS.index(split),)))
    generator, is_scored = (
        ExcerptQuestionGenerator(source, period, split, settings, rng),
        PERIOD_OF_SPLIT[split] != "train",
    )
    items = generator.generate_lookups(settings.readings) if is_scored or split == "align" else []
    if split != "align":
        items += generator.generate_forecasts(settings.forecasts, disjoint=is_scored)
        items += generator.generate_directions(pairs, settings.directions)
    items = [items[index] for index in rng.permutation(len(items))]  # otherwise a row's index would reveal its answer
    return assign_ids(sorted(items, key=lambda item: item.scenario), split)


def _explain_missing_questions(source: ExcerptSource, has_pairs: bool, splits: dict[str, list[Item]]) -> list[str]:
    """Return a note for each question type that the dataset lacks."""
    test_tasks = {item.task for item in splits.get("test", ())}
    notes = []
    if source.observation.links is None:
        notes.append("No direction questions: there is no graph.")
    elif not has_pairs:
        notes.append("No direction questions: they need a one-way edge, and two nodes with no path either way.")
    elif "test" in splits and "T6" not in test_tasks:
        notes.append(
            f"No direction questions to test: they need {MIN_WINDOW_STEPS} steps in which a pair's series move."
        )
    if "test" in splits and "T4" not in test_tasks:
        notes.append("No forecasts to test: the test period is too short, or its series are constant or missing.")
    return notes
