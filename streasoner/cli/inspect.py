"""`streasoner inspect`: shows how files were read."""

import json
from datetime import timedelta
from typing import Any

import typer
lazy import numpy as np
lazy from rich.console import Console
lazy from rich.table import Table

from streasoner.cli.reading import GraphOption, JsonOption, SeriesArgument, with_reading_flags
lazy from streasoner.readers import read, summarise
lazy from streasoner.readers.summary import Summary
lazy from streasoner.readers.table import format_name_list
lazy from synth.common.observation import Observation

MAX_LISTED_NODES = 50


@with_reading_flags
def inspect(
    series: SeriesArgument, graph: GraphOption = None, as_json: JsonOption = False, **read_options: Any
) -> None:
    """Show how your files are read: nodes, times, missing values, edges and peaks. Most files need no flags."""
    observation = read(series, graph, **read_options)
    summary = summarise(observation)
    if as_json:
        typer.echo(json.dumps(summary))
        return
    console = Console(markup=False, emoji=False, highlight=False)  # node names are users' text
    console.print(_format_overview(summary))
    console.print(_build_node_table(observation, summary))
    if observation.nodes > MAX_LISTED_NODES:
        console.print(f"and {observation.nodes - MAX_LISTED_NODES:,} more nodes; --json lists all")


def _format_overview(summary: Summary) -> str:
    size = f"{len(summary['nodes']):,} nodes, {summary['steps']:,} steps"
    size += f" from {summary['start']} to {summary['end']}" if summary["start"] else ", without dates"
    if seconds := summary["interval_seconds"]:
        size += f", every {str(timedelta(seconds=seconds)).removesuffix(', 0:00:00')}"
    missing = f"{summary['missing']:,} missing"
    if summary["unit"]:
        missing += f"; unit {summary['unit']}"
    graph = "No graph"
    if summary["graph"]:
        graph = f"{len(summary['edges']):,} directed edges ({summary['graph']})"
        graph += f", {len(summary['isolated'])} nodes with none"
    return "\n".join([size, missing, graph])


def _build_node_table(observation: Observation, summary: Summary) -> Table:
    table = Table("Node", "Missing", "Lowest", "Peak", "First at", "Fed by", box=None)
    for name, values in zip(observation.names[:MAX_LISTED_NODES], observation.values, strict=False):
        peak = summary["peaks"][name]
        extremes = ["", "", ""]
        if peak["value"] is not None:
            extremes = [f"{np.nanmin(values):g}", f"{peak['value']:g}", str(peak["time"])]
        parents = [source for source, target in summary["edges"] if target == name]
        table.add_row(name, str(np.isnan(values).sum()), *extremes, format_name_list(parents, 4))
    return table
