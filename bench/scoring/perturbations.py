"""Perturbs one input of an item. A model that uses that input scores lower on the perturbed item."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bench.item import Item
from synth.common.observation import Observation

_MAX_PERMUTATIONS = 64  # at least half of all permutations change a graph that is neither empty nor complete


class Perturber:
    """Applies the perturbations in `PERTURBATIONS` to the items of one dataset.

    The result depends only on the seed and the observation, so all questions on an observation are perturbed alike.

    Args:
        items: The dataset, from which `swapped_series` takes its replacement series.
        seed: Seed of the random perturbations.
    """

    def __init__(self, items: Sequence[Item], seed: int = 0) -> None:
        donors = {item.observation_id: item for item in items}.values()
        self._seed = seed
        self._series = [item.observation.values for item in donors]
        self._shapes = np.array([values.shape for values in self._series])
        self._scenarios = np.array([item.scenario for item in donors])

    def perturb_item(self, name: str, item: Item) -> Item | None:
        """Apply the perturbation `name`. Return None if it cannot change this item."""
        return PERTURBATIONS[name](self, item)

    def hide_graph(self, item: Item) -> Item | None:
        """Omit the graph from the prompt."""
        return replace(item, hide_graph=True) if item.has_graph else None

    def permute_graph(self, item: Item) -> Item | None:
        """Permute the node labels of the graph, and leave the series in their order."""
        if not item.has_graph:
            return None
        observation, rng = item.observation, self._create_rng(item)
        for _ in range(_MAX_PERMUTATIONS):
            labels = rng.permutation(observation.nodes).tolist()
            links = [
                link._replace(source=labels[link.source], target=labels[link.target])
                for link in observation.links or ()
            ]
            if {link[:2] for link in links} != set(observation.edges):
                links.sort(key=lambda link: link[:3])
                return _replace_observation(item, "rewired", replace(observation, links=tuple(links)))
        return None

    def swap_series(self, item: Item) -> Item | None:
        """Use the series of another scenario, cropped or stretched to this item's shape."""
        node_count, step_count = item.observation.values.shape
        candidates = self._scenarios != item.scenario
        if not candidates.any():
            return None
        # A cropped donor stays realistic and a stretched one does not, so large donors are preferred.
        donor_nodes, donor_steps = self._shapes.T
        for preferred in (donor_nodes >= node_count, donor_steps >= step_count, donor_nodes == node_count):
            if (candidates & preferred).any():
                candidates &= preferred
        donor = self._series[self._create_rng(item).choice(np.flatnonzero(candidates))]
        rows = np.arange(node_count) % len(donor)
        columns = np.arange(step_count) * min(donor.shape[1], step_count) // step_count
        return _replace_observation(item, "swapped", replace(item.observation, values=donor[np.ix_(rows, columns)]))

    def replace_values_with_noise(self, item: Item) -> Item | None:
        """Replace the values with Gaussian white noise. The graph, the times and the missing values are kept.

        All nodes share the mean and standard deviation of the whole observation, because statistics per node would
        still reveal which nodes have events.
        """
        observation = item.observation
        observed_values = observation.values[observation.mask]
        if not len(observed_values):
            return None
        scale = observed_values.std() or 1.0
        noise = self._create_rng(item).normal(observed_values.mean(), scale, observation.values.shape)
        values = np.where(observation.mask, noise, np.nan)
        return _replace_observation(item, "noise", replace(observation, values=values))

    def keep_only_text(self, item: Item) -> Item | None:
        """Omit the graph, and set every value to zero."""
        observation = replace(item.observation, values=np.zeros_like(item.observation.values))
        return replace(_replace_observation(item, "blank", observation), hide_graph=True)

    def _create_rng(self, item: Item) -> np.random.Generator:
        return np.random.default_rng([self._seed, *hashlib.sha256(item.observation_id.encode()).digest()[:8]])


PERTURBATIONS = {  # by their names in `eval.controls`
    "no_graph": Perturber.hide_graph,
    "rewired_graph": Perturber.permute_graph,
    "swapped_series": Perturber.swap_series,
    "noise_values": Perturber.replace_values_with_noise,
    "words_only": Perturber.keep_only_text,
}


def _replace_observation(item: Item, suffix: str, observation: Observation) -> Item:
    return replace(item, observation=observation, observation_id=f"{item.observation_id}/{suffix}")
