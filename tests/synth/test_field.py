"""Sensors against theory, and the variety of field scenarios."""

import numpy as np
import pytest
from scipy import stats

from bench.config import DataSettings
from bench.generation.dataset import sample_items
from bench.generation.field import generate_field_items
from bench.scoring.parsing import get_forecast_target
from synth.generators.field import sample_field
from synth.scenario import Scenario, Sensor
from synth.sde.sensors import read_sensor
from synth.sde.simulation import simulate

FIELD = DataSettings.parse({"suite": {"extends": "field", "steps": [60, 300], "nodes": [8]}, "align_pairs": 4}, "test")


def simulate_networks(network, count=12):
    return [simulate(sample_field(network, 10, 500, False, np.random.default_rng(seed))) for seed in range(count)]


def test_a_sensor_applies_its_settings_in_order():
    sensor = Sensor(power=2, gain=10, profile=(1, 0.5), ceiling=50, overflow=0.1, floor=7, resolution=2)
    # 10 x² × profile is 0, 5, 40, 45, 160, 125
    assert read_sensor(sensor, np.arange(6.0) - [1, 0, 0, 0, 0, 0], None).tolist() == [8, 8, 40, 44, 60, 58]


@pytest.mark.parametrize("rate", [0.3, 0.9, 4.5, 60])
def test_counts_are_poisson_and_noise_overdisperses_them(rate):
    state, rng = np.full(40_000, np.log(rate)), np.random.default_rng(0)
    poisson_sensor = Sensor(exponential=True, counts=True)
    counts = read_sensor(poisson_sensor, state, rng)
    assert (counts.mean(), counts.var()) == pytest.approx((rate, rate), rel=0.05)
    assert read_sensor(poisson_sensor, state, None)[0] == stats.poisson(rate).median()
    mixed = stats.lognorm(0.5, scale=rate)
    overdispersed = read_sensor(Sensor(exponential=True, counts=True, noise=0.5), state, rng)
    assert overdispersed.var() == pytest.approx(mixed.mean() + mixed.var(), rel=0.08)


def test_a_sensor_changes_neither_the_dynamics_nor_other_nodes():
    node = {"drifts": [{"baseline": 5}], "diffusion": {"sigma": 1}}
    fields = {"steps": 50, "edges": [{"source": "a", "target": "b"}]}
    direct, scaled = (
        simulate(Scenario.parse(fields | {"nodes": [node | {"name": "a", "sensor": sensor}, node | {"name": "b"}]}, ""))
        for sensor in (None, {"gain": 3})
    )
    np.testing.assert_array_equal(scaled.values, direct.values * [[3], [1]])


def test_rivers_rise_fast_recede_slowly_and_flood_together():
    rivers = simulate_networks("runoff")
    assert np.median([stats.skew(np.diff(observation.values), axis=1) for observation in rivers]) > 1
    headwaters = [
        observation.values[[node for node in range(10) if not observation.parents(node)]] for observation in rivers
    ]
    assert np.median([np.corrcoef(series)[0, 1] for series in headwaters]) > 0.5
    assert all(np.isfinite(observation.values).all() and observation.nodes == 10 for observation in rivers)


def test_demand_has_daily_cycles_and_sparse_counts():
    networks = simulate_networks("demand", 20)
    zeros = [(observation.values == 0).mean() for observation in networks]
    assert min(zeros) == 0 and max(zeros) > 0.6
    totals = [observation.values.sum(0) for observation in networks]
    assert sum(np.corrcoef(total[24:], total[:-24])[0, 1] > 0.7 for total in totals) >= 5


@pytest.mark.parametrize(("split", "tasks"), [("align", {"align"}), ("sft", {"T4", "T6"}), ("test", {"T4", "T6"})])
def test_field_suite_is_reproducible_and_grouped_by_scenario(split, tasks):
    items, repeated = (sample_items(split, 12, 3, FIELD) for _ in range(2))
    assert [(i.question, i.answer, i.observation.values.tobytes()) for i in items] == [
        (i.question, i.answer, i.observation.values.tobytes()) for i in repeated
    ]
    assert {item.task for item in items} == tasks
    assert len({item.scenario for item in items}) == 12
    assert len({item.id for item in items}) == len(items)


@pytest.mark.parametrize(("split", "is_noisy"), [("test", True), ("sft", False)])
def test_forecast_targets_are_noisy_only_in_scored_splits(split, is_noisy):
    scenario = sample_field("contagion", 8, 200, False, np.random.default_rng(0))
    observation = simulate(scenario)
    matches = []
    for item in generate_field_items(scenario, "scenario", split, FIELD, np.random.default_rng(0)):
        if item.task == "T4":
            target, cut = get_forecast_target(item), int(item.observation_id.rpartition("to")[2])
            series = observation.values[observation.names.index(item.observation.names[0])]
            matches.append(series[cut : cut + len(target)].tolist() == target)
    assert set(matches) == {is_noisy}
