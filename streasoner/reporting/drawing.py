"""Computes coordinates for the report's SVG figures. The markup is in the templates, which escape text."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import networkx as nx
import numpy as np
from numpy.typing import ArrayLike

PLOT_WIDTH, PLOT_HEIGHT = 1000, 100  # of a plot's view box, which the page stretches
GRAPH_SIZE = 200  # the side of a graph's view box

_MAX_PATH_POINTS = 400
_GRAPH_MARGIN = 16
_MIN_NODE_RADIUS, _MAX_NODE_RADIUS = 4.0, 13.0
# Offsets of an edge's control point, in node radii, from the straightest. A two-way edge always curves.
_ONE_WAY_OFFSETS = (0, 3, -3, 4.5, -4.5, 7, -7)
_TWO_WAY_OFFSETS = (1.2, 3, 4.5, 6)


class PlotRange(NamedTuple):
    """The data range of a plot, which maps data to view box coordinates."""

    left: float
    right: float
    low: float
    high: float

    @classmethod
    def from_series(cls, left: float, right: float, *series: ArrayLike) -> Self:
        """Return the range from `left` to `right` that contains all finite values of `series`."""
        values = np.concatenate([np.asarray(part, float) for part in series])
        values = values[np.isfinite(values)]
        if not len(values):
            return cls(left, right, 0.0, 0.0)
        return cls(left, right, values.min(), values.max())

    def scale_x(self, position: float) -> float:
        """Return the x coordinate of a step."""
        return round(PLOT_WIDTH * (position - self.left) / (self.right - self.left or 1), 1)

    def scale_y(self, value: float) -> float:
        """Return the y coordinate of a value."""
        fraction = (value - self.low) / (self.high - self.low) if self.high > self.low else 0.5
        return round(PLOT_HEIGHT * (0.94 - 0.88 * fraction), 1)

    def build_path(self, positions: ArrayLike, values: ArrayLike) -> str:
        """Return the SVG path of a series. It is interrupted at missing values."""
        x_values, y_values = np.asarray(positions, float), np.asarray(values, float)
        commands, is_connected = [], False
        for index in _downsample_indices(y_values):
            is_finite = bool(np.isfinite(y_values[index]))
            if is_finite:
                point = f"{self.scale_x(x_values[index]):g} {self.scale_y(y_values[index]):g}"
                commands.append(f"L{point}" if is_connected else f"M{point}h0")  # h0 draws an isolated value as a dot
            is_connected = is_finite
        return "".join(commands)


class GraphLayout(NamedTuple):
    """A drawing of a graph in a square view box."""

    size: int
    radius: float
    nodes: list[tuple[int, float, float]]  # index, x and y
    edges: list[str]  # SVG paths


def layout_graph(node_count: int, edges: Sequence[tuple[int, int]]) -> GraphLayout:
    """Lay out an acyclic graph in topological layers from the top, and any other graph on a circle."""
    graph = nx.empty_graph(node_count, nx.DiGraph)
    graph.add_edges_from((source, target) for source, target in edges if source != target)
    radius = max(_MIN_NODE_RADIUS, min(_MAX_NODE_RADIUS, 0.65 * GRAPH_SIZE / node_count))
    if nx.is_directed_acyclic_graph(graph) and graph.number_of_edges():
        layers = [sorted(layer) for layer in nx.topological_generations(graph)]
        unit_positions = {
            node: np.array([(index + 0.5) / len(layer), depth / (len(layers) - 1)])
            for depth, layer in enumerate(layers)
            for index, node in enumerate(layer)
        }
        radius = min(radius, 0.3 * GRAPH_SIZE / len(layers))
    else:
        unit_positions = {node: (point + 1) / 2 for node, point in nx.circular_layout(graph).items()}
    inner_size = GRAPH_SIZE - 2 * _GRAPH_MARGIN
    positions = {node: _GRAPH_MARGIN + point * inner_size for node, point in unit_positions.items()}
    return GraphLayout(
        size=GRAPH_SIZE,
        radius=round(radius, 1),
        nodes=[(node, round(float(x), 1), round(float(y), 1)) for node, (x, y) in sorted(positions.items())],
        edges=[
            _build_edge_path(positions, source, target, radius, graph.has_edge(target, source))
            for source, target in graph.edges
        ],
    )


def _downsample_indices(values: np.ndarray) -> Sequence[int]:
    """Keep the minimum and the maximum of each bucket of a long series, so that spikes stay visible."""
    if len(values) <= _MAX_PATH_POINTS:
        return range(len(values))
    is_missing = np.isnan(values)
    lows, highs = np.where(is_missing, np.inf, values), np.where(is_missing, -np.inf, values)
    indices = set()
    for bucket in np.array_split(np.arange(len(values)), _MAX_PATH_POINTS // 2):
        indices |= {bucket[lows[bucket].argmin()], bucket[highs[bucket].argmax()]}
    return sorted(indices)


def _build_edge_path(
    positions: dict[int, np.ndarray], source: int, target: int, radius: float, is_two_way: bool
) -> str:
    """Return the straightest quadratic Bézier curve between two node outlines that avoids the other nodes."""
    start, end = positions[source], positions[target]
    normal = (end - start)[::-1] * [-1, 1] * radius / np.linalg.norm(end - start)
    obstacles = np.array([point for node, point in positions.items() if node not in (source, target)]).reshape(-1, 1, 2)
    t = np.linspace(0, 1, 16)[:, None]

    def compute_clearance(control_point: np.ndarray) -> float:
        curve = (1 - t) ** 2 * start + 2 * t * (1 - t) * control_point + t**2 * end
        return np.linalg.norm(obstacles - curve, axis=2).min(initial=1.3 * radius)

    offsets = _TWO_WAY_OFFSETS if is_two_way else _ONE_WAY_OFFSETS
    control = max(((start + end) / 2 + offset * normal for offset in offsets), key=compute_clearance)
    tail, head = (point + (control - point) / np.linalg.norm(control - point) * (radius + 1) for point in (start, end))
    return "M{:.1f} {:.1f}Q{:.1f} {:.1f} {:.1f} {:.1f}".format(*tail, *control, *head)
