"""Draws one `hard` scenario per domain beside two measured networks.

    python examples/plot_domains.py DATA_DIRECTORY docs/domains.png

DATA_DIRECTORY holds elbe_flood/{series,edges}.csv and hungary_chickenpox/hungary_chickenpox.csv.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
from matplotlib.axes import Axes

import streasoner
from bench.config import DataSettings
from bench.dynamic_simulation import sample_simulation
from bench.generation.dataset import load_domains
from bench.generation.excerpts import downsample
from synth.common.observation import Observation
from synth.generators.domain import REGIMES

CREDIT = (
    "Measured series: CausalRivers (Stein et al.; German water agencies, dl-de/by-2-0) "
    "and Chickenpox Cases in Hungary (Rozemberczki et al., CC BY 4.0)."
)


def plot_path(axes: Axes, observation: Observation, nodes: list[int], title: str) -> None:
    """Plot the series of `nodes` from top to bottom, each scaled to its own range."""
    for row, node in enumerate(nodes):
        values = observation.values[node]
        scaled = (values - np.nanmin(values)) / (np.nanmax(values) - np.nanmin(values))
        axes.plot(scaled - 1.05 * row, linewidth=0.9)
    axes.set_title(title, fontsize=9, loc="left")
    axes.set_yticks([])
    axes.tick_params(labelsize=7)
    axes.spines[["top", "right", "left"]].set_visible(False)


def main(data_directory: Path, output_path: Path) -> None:
    """Write the figure. Each row of simulated domains has one regime."""
    figure, grid = plt.subplots(len(REGIMES), 4, figsize=(14, 9.5), layout="constrained")
    settings = DataSettings.parse({"suite": "hard"}, "settings")
    assert settings.suite.difficulty
    domains = load_domains(settings)
    names = sorted(domains, key=lambda name: REGIMES.index(domains[name].get_dynamics().regime))
    for seed, (name, axes) in enumerate(zip(names, grid[:, :3].flat, strict=True)):
        suite = settings.suite.model_copy(update={"domains": (name,)})
        simulation = sample_simulation(suite, settings.suite.difficulty, domains, np.random.default_rng(seed))
        title = f"{name}: {simulation.dynamics.words.quantity} (SNR {simulation.design.difficulty.snr:.0f})"
        plot_path(axes, simulation.observation, nx.dag_longest_path(simulation.graph)[:3], title)

    elbe = streasoner.read(data_directory / "elbe_flood/series.csv", data_directory / "elbe_flood/edges.csv")
    chickenpox = streasoner.read(data_directory / "hungary_chickenpox/hungary_chickenpox.csv")
    elbe = downsample(elbe, 12)
    longest_path = nx.dag_longest_path(nx.DiGraph(elbe.edges))
    plot_path(grid[0, 3], elbe, longest_path[:3], "MEASURED Elbe basin, upper gauges (3-hour steps)")
    plot_path(grid[1, 3], elbe, longest_path[-3:], "MEASURED Elbe basin, lower gauges (3-hour steps)")
    plot_path(grid[2, 3], chickenpox.head(208), [0, 1, 2], "MEASURED chickenpox cases in Hungary (weeks)")
    grid[3, 3].axis("off")
    caption = "Each simulated panel shows three consecutive\nnodes of a path, upstream on top, against steps."
    grid[3, 3].text(0, 0.5, caption, fontsize=9)
    figure.supxlabel(CREDIT, fontsize=8)
    figure.savefig(output_path, dpi=90)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
