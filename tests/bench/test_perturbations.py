from itertools import permutations

import networkx as nx
import numpy as np
import pytest

from bench.generation.dataset import sample_items
from bench.scoring.perturbations import PERTURBATIONS, Perturber
from synth.common.observation import Link
from tests.plain_items import make_choice_item, make_noise, make_observation


def test_each_perturbation_changes_only_its_input():
    items = sample_items("test", 6)
    perturber = Perturber(items)
    for item in (item for item in items if item.has_graph):
        original = item.observation
        perturbed = {name: perturber.perturb_item(name, item) for name in PERTURBATIONS}
        assert {(other.question, other.options, other.answer) for other in perturbed.values()} == {
            (item.question, item.options, item.answer)
        }
        assert not perturbed["no_graph"].has_graph and perturbed["no_graph"].observation is original

        rewired = perturbed["rewired_graph"].observation
        assert rewired.values is original.values and set(rewired.edges) != set(original.edges)
        assert nx.is_isomorphic(nx.DiGraph(rewired.edges), nx.DiGraph(original.edges))

        swapped = perturbed["swapped_series"].observation
        assert swapped.values.shape == original.values.shape and swapped.links == original.links
        same_scenario_prefixes = [other.observation.values[0, :9] for other in items if other.scenario == item.scenario]
        assert not any(np.array_equal(swapped.values[0, :9], start, equal_nan=True) for start in same_scenario_prefixes)

        assert not perturbed["words_only"].has_graph and not perturbed["words_only"].observation.values.any()


def test_perturbations_depend_only_on_seed_and_observation():
    items = [make_choice_item(number, scenario=number // 2) for number in range(40)]

    def get_donor_values(seed, order):
        perturber = Perturber(items, seed)
        return {n: perturber.swap_series(items[n]).observation.values[0, 0] for n in order}

    assert get_donor_values(0, range(40)) == get_donor_values(0, reversed(range(40))) != get_donor_values(1, range(40))
    assert get_donor_values(0, [0])[0] == get_donor_values(0, [1])[1]


def test_small_donor_is_stretched():
    large = make_choice_item(0, observation=make_observation(make_noise(0, 7, 60)))
    swapped = Perturber([large, make_choice_item(1)]).swap_series(large).observation.values
    assert swapped.shape == (7, 60) and set(swapped.flat) == set(make_noise(1).flat)


def test_perturbation_without_effect_returns_none():
    complete = make_choice_item(
        observation=make_observation(make_noise(0), tuple(Link(*pair) for pair in permutations(range(3), 2)))
    )
    perturber = Perturber([complete])
    assert perturber.permute_graph(complete) is None and perturber.swap_series(complete) is None
    assert (
        perturber.hide_graph(make_choice_item(hide_graph=True)) is None
        and perturber.permute_graph(make_choice_item(hide_graph=True)) is None
    )


def test_noise_keeps_the_graph_and_the_mask_and_no_information_about_any_node():
    values = np.tile(np.sin(np.arange(2000) / 20), (3, 1)) * [[1], [10], [100]] + [[0], [50], [500]]
    values[1, 5:9] = np.nan
    item = make_choice_item(observation=make_observation(values))
    perturbed = Perturber([item]).perturb_item("noise_values", item)
    assert perturbed.has_graph and perturbed.observation.links == item.observation.links
    np.testing.assert_array_equal(perturbed.observation.mask, item.observation.mask)
    standardized = (perturbed.observation.values[:, 9:] - np.nanmean(values)) / np.nanstd(values)
    assert standardized.mean(axis=1) == pytest.approx([0] * 3, abs=0.1)
    assert standardized.std(axis=1) == pytest.approx([1] * 3, abs=0.1)
    correlations = np.corrcoef([*standardized[:, 1:], standardized[0, :-1], values[0, 10:]])
    np.testing.assert_allclose(correlations, np.eye(5), atol=0.1)
