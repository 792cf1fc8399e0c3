"""A graph on axes, flowing from left to right, optionally colored by the arrival of an event."""

from collections.abc import Mapping, Sequence
from itertools import chain, islice
from typing import NamedTuple

import networkx as nx
import numpy as np
lazy from matplotlib import colormaps, colors, ticker
lazy from matplotlib.axes import Axes
lazy from matplotlib.cm import ScalarMappable

from streasoner.qa.analysis.context import AnalysisContext
from streasoner.qa.figures.style import EVIDENCE_COLOR, INK, MUTED, wrap_label
from streasoner.qa.time_index import Window, pluralize

MAX_NODES = 48
MAX_CYCLIC_NODES = 24
MAX_COLUMNS = 14
ROW_HEIGHT = 0.36  # inches


class GraphLayout(NamedTuple):
    """The nodes that are drawn, and their positions."""

    graph: nx.DiGraph
    positions: dict[int, tuple[float, float]]
    height: float  # inches
    label_width: int  # characters
    is_layered: bool


def compute_graph_layout(context: AnalysisContext, nodes: Sequence[int], window: Window, max_rows: int) -> GraphLayout:
    """Lay out `nodes` and as many of their nearest neighbors as fit in `max_rows`, with the edges of `window`."""
    graph = context.get_graph(window)
    nearest = chain.from_iterable(nx.bfs_layers(graph.to_undirected(as_view=True), list(nodes)))
    selected = list(dict.fromkeys(chain(islice(nearest, MAX_NODES), graph if len(graph) <= MAX_NODES else ())))
    while True:
        subgraph = nx.DiGraph(graph.subgraph(selected))
        is_minimal = len(selected) <= len(nodes)
        if nx.is_directed_acyclic_graph(subgraph):
            positions = _compute_layered_positions(subgraph)
            column_count, row_count = (len(set(axis)) for axis in zip(*positions.values(), strict=True))
            if is_minimal or (column_count <= MAX_COLUMNS and row_count <= max_rows):
                label_width = max(100 // column_count, 8)
                return GraphLayout(subgraph, positions, 0.5 + ROW_HEIGHT * row_count, label_width, is_layered=True)
        elif is_minimal or (len(subgraph) <= MAX_CYCLIC_NODES and subgraph.number_of_edges() <= 5 * MAX_CYCLIC_NODES):
            coordinates = nx.kamada_kawai_layout(subgraph.to_undirected())
            if not nx.is_weakly_connected(subgraph):
                coordinates = nx.circular_layout(subgraph)
            positions = {node: (x, y) for node, (x, y) in coordinates.items()}
            return GraphLayout(subgraph, positions, 1.3 + 0.11 * len(subgraph), 16, is_layered=False)
        selected.pop()


def draw_graph(
    axes: Axes, context: AnalysisContext, layout: GraphLayout, marked: Sequence[int], peaks: Mapping[int, int]
) -> None:
    """Draw `layout`. Nodes are colored by their step in `peaks` if those differ; otherwise `marked` are highlighted."""
    graph, positions = layout.graph, layout.positions
    _draw_edges(axes, layout)
    face_colors = {node: colors.to_hex(EVIDENCE_COLOR) for node in marked}
    if len(set(peaks.values())) > 1:
        face_colors = _draw_arrival_scale(axes, context, peaks)
    x, y = np.array([positions[node] for node in graph]).T
    axes.scatter(x, y, 85, [face_colors.get(node, "white") for node in graph], edgecolors=INK, linewidths=0.7, zorder=3)
    for node in graph:
        axes.annotate(
            wrap_label(context.names[node], min(layout.label_width, 30)),
            positions[node],
            xytext=(0, 6),
            textcoords="offset points",
            ha="center",
            va="bottom",
            fontsize=8,
            fontweight="bold" if node in marked else "normal",
            bbox={"facecolor": "white", "edgecolor": "none", "alpha": 0.7, "pad": 0.3},
            annotation_clip=False,
        )
    x_margin, y_margin = max(0.05 * np.ptp(x), 0.3), 0.5 if layout.is_layered else 0.15
    axes.set(xlim=(x.min() - x_margin, x.max() + x_margin), ylim=(y.min() - y_margin, y.max() + 1.6 * y_margin))
    axes.set_axis_off()
    if omitted_count := len(context.names) - len(graph):
        note = f"Not drawn: {pluralize(omitted_count, 'more node')}"
        axes.text(1, 0, note, transform=axes.transAxes, ha="right", va="top", fontsize=8, color=MUTED)


def _compute_layered_positions(graph: nx.DiGraph) -> dict[int, tuple[float, float]]:
    """Columns by the distance from an outlet. The longest tributary of a node continues its row."""
    upstream = graph.reverse(copy=False)
    columns = {node: -index for index, layer in enumerate(nx.topological_generations(upstream)) for node in layer}
    lengths = {node: index for index, layer in enumerate(nx.topological_generations(graph)) for node in layer}
    positions: dict[int, tuple[float, float]] = {}
    occupied_columns: list[set[int]] = []  # of each row

    def place_branch(node: int, end_column: int, min_row: int) -> None:
        branch = [node]
        while parents := [parent for parent in graph.predecessors(branch[-1]) if parent not in positions]:
            branch.append(max(parents, key=lengths.__getitem__))
        required = set(range(columns[branch[-1]], end_column + 1))
        # Below every branch that it overlaps, so that the edges of a tree cross as little as possible.
        row = max([min_row, *(index + 1 for index, used in enumerate(occupied_columns) if used & required)])
        occupied_columns.extend(set() for _ in range(row + 1 - len(occupied_columns)))
        occupied_columns[row] |= required
        positions.update({member: (columns[member], -row) for member in branch})
        for member in reversed(branch):
            for parent in sorted(graph.predecessors(member), key=lengths.__getitem__):
                if parent not in positions:
                    place_branch(parent, columns[parent], row + 1)

    for outlet in sorted((node for node in graph if not graph.out_degree(node)), key=lambda node: -lengths[node]):
        place_branch(outlet, columns[outlet], 0)
    return positions


def _draw_edges(axes: Axes, layout: GraphLayout) -> None:
    for source, target in layout.graph.edges:
        is_mutual = layout.graph.has_edge(target, source)
        if is_mutual and source > target:
            continue
        start, end = layout.positions[source], layout.positions[target]
        skips_column = end[0] - start[0] > 1 and layout.is_layered
        arrow = {
            "arrowstyle": "<|-|>" if is_mutual else "-|>",
            "connectionstyle": f"arc3,rad={0.07 if skips_column else 0}",
            "color": MUTED,
            "linewidth": 0.7,
            "mutation_scale": 8,
            "shrinkA": 5,
            "shrinkB": 5,
        }
        if not (is_mutual or skips_column):  # the head goes near the middle, where no label covers it
            axes.annotate("", end, start, arrowprops=arrow | {"arrowstyle": "-"}, zorder=1).set_in_layout(False)
            end = (0.4 * start[0] + 0.6 * end[0], 0.4 * start[1] + 0.6 * end[1])
            arrow["shrinkB"] = 0
        axes.annotate("", end, start, arrowprops=arrow, zorder=1).set_in_layout(False)


def _draw_arrival_scale(axes: Axes, context: AnalysisContext, peaks: Mapping[int, int]) -> dict[int, str]:
    """Draw the color bar of `peaks`, and return the color of each node."""
    first, last = min(peaks.values()), max(peaks.values())
    palette = colormaps["YlOrRd"](np.linspace(0.2, 1, min(last - first + 1, 64)))
    scale = ScalarMappable(colors.Normalize(first - 0.5, last + 0.5), colors.ListedColormap(palette))
    ticks = np.unique(np.linspace(first, last, 4).round().astype(int))
    bar = axes.figure.colorbar(scale, ax=axes, ticks=ticks, fraction=0.02, pad=0.01, aspect=14, shrink=0.8)
    bar.formatter = ticker.FuncFormatter(lambda step, _: context.time_index.format_step(round(step)))
    bar.ax.set_title("Time of peak", fontsize=8, loc="left")
    bar.ax.tick_params(labelsize=8)
    bar.ax.invert_yaxis()
    return {node: colors.to_hex(scale.to_rgba(np.array([step]))[0]) for node, step in peaks.items()}
