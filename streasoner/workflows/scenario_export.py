"""Simulates one scenario and writes it as CSV files and a plot."""

from pathlib import Path

import pandas as pd
lazy from matplotlib.figure import Figure

from streasoner.config.loading import PRESET_DIRECTORY
from streasoner.readers.formats.cells import escape_formula
from synth.common.files import create_directory_atomically
from synth.common.observation import Observation
from synth.scenario import Scenario
lazy from synth.sde.simulation import simulate

MAX_PLOTTED_NODES = 12
MAX_LISTED_PARENTS = 5
EXAMPLE = PRESET_DIRECTORY.parent / "examples" / "confluence.yaml"


def example() -> Scenario:
    """Load the bundled example scenario, a small river network."""
    return Scenario.load(EXAMPLE)


def write_world(scenario: Scenario, out: str | Path) -> Observation:
    """Simulate a scenario, and write `series.csv`, `edges.csv` and `plot.png`.

    A node name that a spreadsheet would evaluate, such as `=1+1`, is written with a leading apostrophe, which `read`
    removes.

    Args:
        scenario: The scenario to simulate.
        out: The output directory. It must be new or empty.

    Returns:
        The simulated observation.

    Raises:
        InputError: `out` is not empty, is in use by another command, or cannot be written.
    """
    with create_directory_atomically(Path(out)) as directory:
        observation = simulate(scenario)
        names = {name: escape_formula(name) for name in observation.names}
        series = pd.DataFrame(observation.values.T, index=observation.times, columns=list(names.values()))
        series.to_csv(directory / "series.csv", index_label="step", float_format="%.10g")
        edges = [
            (names[edge.source], names[edge.target], edge.weight, edge.lag)
            for edge in scenario.edges
            if edge.source in names and edge.target in names  # a hidden node has no series
        ]
        pd.DataFrame(edges, columns=["source", "target", "weight", "lag"]).to_csv(directory / "edges.csv", index=False)
        _plot_series(scenario, observation).savefig(directory / "plot.png", dpi=120)
    return observation


def _plot_series(scenario: Scenario, observation: Observation) -> Figure:
    node_count = min(observation.nodes, MAX_PLOTTED_NODES)
    figure = Figure(figsize=(10, 1 + 1.1 * node_count), layout="constrained")
    times = range(observation.steps) if observation.times is None else observation.times
    for node, axes in enumerate(figure.subplots(node_count, sharex=True, squeeze=False)[:, 0]):
        axes.plot(times, observation.values[node], linewidth=1)
        title = observation.names[node]
        if parents := observation.parents(node)[:MAX_LISTED_PARENTS]:
            title += "  ←  " + ", ".join(observation.names[parent] for parent in parents)
        axes.set_title(title, loc="left", fontsize=9, parse_math=False)
    figure.supxlabel(f"step ({scenario.step})" if scenario.step else "step", parse_math=False)
    figure.supylabel(observation.unit, parse_math=False)
    if node_count < observation.nodes:
        figure.suptitle(f"The first {node_count} of {observation.nodes:,} nodes")
    return figure
