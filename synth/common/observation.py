"""The time series and the graph of a sensor network. Simulated and real data share this type."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
lazy import networkx as nx

from synth.common.errors import InputError


class Link(NamedTuple):
    """A directed edge between node indices, present in steps [start, stop); no `stop` means to the end."""

    source: int
    target: int
    start: int = 0
    stop: int | None = None


@dataclass(frozen=True, eq=False)
class Observation:
    """One time series for each node, with the directed graph between the nodes.

    Raises:
        InputError: If the shapes disagree, or a link names a node that does not exist.
    """

    values: np.ndarray  # [nodes, steps], float64, NaN for a missing value
    names: tuple[str, ...]
    links: tuple[Link, ...] | None = None  # None: the graph is unknown; (): it has no edges
    times: np.ndarray | None = None  # [steps], increasing: datetime64, or floats in any unit; None: evenly spaced
    unit: str = ""
    timezone: str = ""  # if set, `times` are in UTC and are shown in this zone

    def __post_init__(self) -> None:
        if self.values.ndim != 2 or 0 in self.values.shape:
            raise InputError(f"values must be [nodes, steps] and not empty, got shape {self.values.shape}")
        if len(self.names) != self.nodes:
            raise InputError(f"{len(self.names)} names for {self.nodes} series")
        if self.times is not None and len(self.times) != self.steps:
            raise InputError(f"{len(self.times)} times for {self.steps} steps")
        for link in self.links or ():
            if not (0 <= link.source < self.nodes and 0 <= link.target < self.nodes):
                raise InputError(f"edge {link.source}->{link.target} has an index outside the {self.nodes} nodes")

    @property
    def nodes(self) -> int:
        """The number of nodes."""
        return self.values.shape[0]

    @property
    def steps(self) -> int:
        """The number of time steps."""
        return self.values.shape[1]

    @property
    def mask(self) -> np.ndarray:
        """[nodes, steps], true where a value was observed."""
        return ~np.isnan(self.values)

    @property
    def edges(self) -> list[tuple[int, int]]:
        """Every (source, target) that is present at some time, once, in the order given."""
        return list(dict.fromkeys((link.source, link.target) for link in self.links or ()))

    @property
    def offsets(self) -> np.ndarray:
        """[steps], time since the first step in units of the median interval."""
        if self.times is None or self.steps < 2:
            return np.arange(self.steps, dtype=np.float64)
        elapsed = (self.times - self.times[0]).astype(np.float64)
        return elapsed / np.median(np.diff(elapsed))

    def build_graph(self) -> nx.DiGraph:
        """Return the graph of all nodes, with every edge that is present at some time."""
        graph = nx.DiGraph(self.edges)
        graph.add_nodes_from(range(self.nodes))
        return graph

    def parents(self, node: int) -> list[int]:
        """Return the sorted indices of the nodes that have an edge into `node`."""
        return sorted(source for source, target in self.edges if target == node)

    def last_value(self, node: int) -> float:
        """Return the latest observed value of `node`, or 0 if it has none."""
        observed_values = self.values[node][~np.isnan(self.values[node])]
        return float(observed_values[-1]) if len(observed_values) else 0.0

    def head(self, steps: int) -> Self:
        """Return the first `steps` steps, without any later value or link change."""
        links = self.links and tuple(
            link._replace(stop=link.stop if link.stop is not None and link.stop < steps else None)
            for link in self.links
            if link.start < steps
        )
        times = None if self.times is None else self.times[:steps]
        return replace(self, values=self.values[:, :steps], links=links, times=times)
