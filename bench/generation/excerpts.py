"""Cuts the excerpts that questions show from the long series of a network of any size."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import networkx as nx
import numpy as np

from bench.timeseries.preprocessing import fill_missing_values, get_step_duration
from synth.common.observation import Link, Observation

MIN_DOWNSAMPLED_STEPS = 720  # automatic downsampling never leaves fewer steps
OVERSAMPLED_AUTOCORRELATION = 0.98  # above this lag-1 autocorrelation, averaging loses little
RESOLUTIONS = (2, 3, 4, 6, 12, 15, 24, 30, 48, 60, 96, 120, 144, 288, 300, 360, 600, 720, 900, 1440, 1800, 3600)
MAX_SAMPLED_NODES = 64
MAX_NEIGHBOUR_CANDIDATES = 256  # of a node's possible drivers, for a hub or a large network without a graph
DRAWS_PER_UNLINKED_PAIR = 200

Pair = tuple[int, int]


class Period(NamedTuple):
    """Steps [start, stop)."""

    start: int
    stop: int


class EdgeWithNegativePair(NamedTuple):
    """A one-way edge, and the unlinked pair that is asked about along with it."""

    edge: Pair
    unlinked: Pair


def choose_resolution(observation: Observation) -> int:
    """Return the largest downsampling factor that leaves the series long and smooth, and divides a day."""
    values = observation.values[:: math.ceil(observation.nodes / MAX_SAMPLED_NODES)]
    sample = Observation(values, ("",) * len(values))
    interval, chosen = get_step_duration(observation), 1
    for factor in RESOLUTIONS:
        if observation.steps // factor < MIN_DOWNSAMPLED_STEPS:
            break
        if interval is None or np.timedelta64(1, "D") % (factor * interval) == np.timedelta64(0, "s"):
            filled = fill_missing_values(downsample(sample, factor).values)
            varying = filled[filled.std(1) > 0]
            if (
                not len(varying)
                or np.median(1 - np.diff(varying).var(1) / (2 * varying.var(1))) < OVERSAMPLED_AUTOCORRELATION
            ):
                break
            chosen = factor
    return chosen


def downsample(observation: Observation, factor: int) -> Observation:
    """Average each `factor` consecutive samples, ignoring missing values. An incomplete last block is dropped."""
    if factor == 1:
        return observation
    steps = observation.steps // factor
    blocks = observation.values[:, : steps * factor].reshape(observation.nodes, steps, factor)
    observed = (~np.isnan(blocks)).sum(2)
    links = observation.links and tuple(
        link._replace(start=link.start // factor, stop=link.stop and math.ceil(link.stop / factor))
        for link in observation.links
    )
    times = None if observation.times is None else observation.times[: steps * factor : factor]
    values = np.nansum(blocks, 2) / np.where(observed, observed, np.nan)
    return replace(observation, values=values, links=links, times=times)


class ExcerptSource:
    """A whole network, indexed for cutting excerpts."""

    def __init__(self, observation: Observation) -> None:
        self.observation = observation
        self._reachable: dict[int, set[int]] = {}
        self._incoming_links: dict[int, list[Link]] = defaultdict(list)
        for link in observation.links or ():
            self._incoming_links[link.target].append(link)

    def get_parents(self, node: int, step: int) -> list[int]:
        """Return the parents of `node` at `step`, in ascending order."""
        return sorted({link.source for link in self._incoming_links[node] if _is_present(link, Period(step, step + 1))})

    def has_edge_throughout(self, edge: Pair, period: Period) -> bool:
        """Whether `edge` is present during all of `period`."""
        return any(link.source == edge[0] and _is_present(link, period) for link in self._incoming_links[edge[1]])

    def is_informative(self, node: int, period: Period) -> bool:
        """Whether `node` has at least half of its values in `period`, and they are not constant."""
        series = self.observation.values[node, slice(*period)]
        observed = series[~np.isnan(series)]
        return 2 * len(observed) >= len(series) and observed.min() < observed.max()

    def extract_neighbourhood(self, node: int, period: Period, neighbours: int) -> Observation:
        """Return `node`, then up to `neighbours` parents whose changes correlate best with its own in `period`.

        Without a graph any node may be a neighbour. The graph is that of the period's last step, so nothing after the
        period affects the result.
        """
        has_graph = self.observation.links is not None
        others = self.get_parents(node, period.stop - 1) if has_graph else range(self.observation.nodes)
        others = [other for other in others[:MAX_NEIGHBOUR_CANDIDATES] if other != node]
        if len(others) > neighbours:
            changes = np.nan_to_num(np.diff(self.observation.values[[node, *others], slice(*period)]))
            similarity = changes[1:] @ changes[0] / (np.linalg.norm(changes[1:], axis=1) + 1e-300)
            others = [others[index] for index in np.argsort(-similarity, kind="stable")[:neighbours]]
        nodes = [node, *others]
        links = tuple(
            Link(nodes.index(parent), target)
            for target, member in enumerate(nodes)
            for parent in self.get_parents(member, period.stop - 1)
            if parent in nodes
        )
        return self._extract(nodes, period, links if has_graph else None)

    def extract_standardised_pair(self, pair: Pair, period: Period) -> Observation:
        """Return the two series with zero mean and unit variance, without unit or graph."""
        excerpt = self._extract(pair, period, None)
        centred = excerpt.values - np.nanmean(excerpt.values, 1, keepdims=True)
        return replace(excerpt, values=centred / np.sqrt(np.nanmean(centred**2, 1, keepdims=True)), unit="")

    def sample_edge_pairs(self, requested_count: int, rng: np.random.Generator) -> list[EdgeWithNegativePair]:
        """Draw distinct one-way edges, each with a distinct pair of nodes that no path ever connects."""
        edges, nodes = self.observation.edges, self.observation.nodes
        present = set(edges)
        one_way = [edge for edge in edges if edge[::-1] not in present]
        one_way = [one_way[index] for index in rng.permutation(len(one_way))[:requested_count]]
        if not one_way:
            return []
        unlinked: dict[frozenset[int], Pair] = {}
        for cell in rng.choice(nodes**2, min(nodes**2, DRAWS_PER_UNLINKED_PAIR * len(one_way)), replace=False).tolist():
            a, b = divmod(cell, nodes)
            if not self._has_path(a, b) and not self._has_path(b, a):
                unlinked.setdefault(frozenset((a, b)), (a, b))
                if len(unlinked) == len(one_way):
                    break
        return list(map(EdgeWithNegativePair, one_way, unlinked.values(), strict=False))

    @cached_property
    def _components(self) -> nx.DiGraph:
        """The graph with each strongly connected component contracted to one node."""
        graph = nx.DiGraph(self.observation.edges)
        graph.add_nodes_from(range(self.observation.nodes))
        return nx.condensation(graph)

    def _has_path(self, source: int, target: int) -> bool:
        component_of = self._components.graph["mapping"]
        start = component_of[source]
        if start not in self._reachable:
            self._reachable[start] = nx.descendants(self._components, start) | {start}
        return component_of[target] in self._reachable[start]

    def _extract(self, nodes: Sequence[int], period: Period, links: tuple[Link, ...] | None) -> Observation:
        observation, steps = self.observation, slice(*period)
        return replace(
            observation,
            values=observation.values[list(nodes), steps],
            names=tuple(observation.names[node] for node in nodes),
            links=links,
            times=None if observation.times is None else observation.times[steps],
        )


def _is_present(link: Link, period: Period) -> bool:
    return link.start <= period.start and (link.stop is None or link.stop >= period.stop)
