"""Per-split settings, blends and arrival labels."""

from collections import Counter

import numpy as np
import pytest

from bench.config import DataSettings
from bench.generation.dataset import compute_fingerprint, sample_items
from synth.common.errors import InputError
from synth.generators.field import sample_field
from synth.sde.simulation import simulate

NETWORK = {"series": "series.csv", "graph": "edges.csv", "fraction": 1}


def parse_settings(**settings):
    return DataSettings.parse({"suite": "basic"} | settings, "data")


def read_network(series, graph):
    return simulate(sample_field("runoff", 12, 200, False, np.random.default_rng(len(series))))


def test_split_overrides_apply_to_that_split_only():
    settings = parse_settings(splits={"rl": {"suite": {"extends": "basic", "nodes": [8]}, "traces": False}})
    rl_items, sft_items = (sample_items(split, 4, settings=settings) for split in ("rl", "sft"))
    assert {(item.observation.nodes, item.trace) for item in rl_items} == {(8, "")}
    assert all(item.observation.nodes <= 6 and item.trace for item in sft_items)


def test_unsolved_only_keeps_forecasts_and_questions_without_a_trace():
    suite = {"extends": "standard", "nodes": [10], "steps": [130, 200], "messy": 1}
    all_items = sample_items("rl", 15, settings=parse_settings(suite=suite))
    kept = sample_items("rl", 15, settings=parse_settings(suite=suite, splits={"rl": {"unsolved_only": True}}))
    assert [item.id for item in kept] == [item.id for item in all_items if item.task == "T4" or not item.trace]
    assert {item.kind for item in kept} == {"choice", "forecast"} and len(kept) < len(all_items)


@pytest.mark.parametrize(("split", "expected"), [("align", (50, 30, 20)), ("rl", (50, 30, 20)), ("test", (100, 0, 0))])
def test_blend_fractions_apply_to_training_splits(split, expected):
    settings = parse_settings(blend=[{"suite": "field", "fraction": 0.3}, NETWORK | {"fraction": 0.2}])
    counts = Counter(type(settings.select_source(split, index)).__name__ for index in range(100))
    assert [counts[name] for name in ("SuiteSource", "BlendedSuite", "BlendedNetwork")] == pytest.approx(
        expected, abs=2
    )


def test_periodic_blend_applies_to_sft_only():
    settings = parse_settings(blend={"suite": "field", "every": 3})
    assert [bool(settings.select_source("sft", index).suite.networks) for index in range(6)] == [False, False, True] * 2
    assert not settings.select_source("rl", 2).suite.networks


def test_measured_network_gives_balanced_standardised_pairs():
    settings = parse_settings(blend=[NETWORK])
    items = [item for item in sample_items("sft", 6, settings=settings, read_network=read_network) if item.options]
    assert Counter(item.answer for item in items) == dict.fromkeys("ABC", 18)
    assert len({item.observation.values.tobytes() for item in items}) == len(items)
    assert all(np.allclose(item.observation.values.std(1), 1) and item.arrivals is None for item in items)
    other_network = compute_fingerprint(settings, read_network=lambda series, graph: read_network("other", graph))
    assert compute_fingerprint(settings, read_network=read_network) != other_network


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"blend": [NETWORK, {"fraction": 0.1}]}, "sum to 1.1"),
        ({"splits": {"test": {"blend": [NETWORK]}}}, "training splits only"),
        ({"splits": {"test": {"unsolved_only": True}}}, "rl split only"),
        ({"splits": {"train": {}}}, "splits.train"),
    ],
)
def test_invalid_settings_raise(settings, message):
    with pytest.raises(InputError, match=message):
        parse_settings(**settings)


def test_arrivals_label_training_splits_only():
    assert all(item.arrivals is None for split in ("validation", "test") for item in sample_items(split, 3))
    items = sample_items("sft", 6)
    assert all(peak.step < item.observation.steps - 1 for item in items for peak in item.arrivals)
    is_extreme = [
        sign * (item.observation.values[node, step] - np.median(item.observation.values[node])) > 0
        for item in items
        for node, step, sign in item.arrivals
    ]
    assert np.mean(is_extreme) > 0.95
