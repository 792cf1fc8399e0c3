"""Commands that train."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

import typer

import streasoner
from streasoner.cli.common import ConfigOption, SetOption
from streasoner.runs.stages import ARTIST_STAGES, STAGES
lazy from streasoner.reporting.terminal import print_scores
lazy from streasoner.runs.distributed import is_main_process
lazy from streasoner.workflows.pipeline import REPORT_FILENAME, resolve_run_directory

OutOption = Annotated[
    Path | None, typer.Option(help="The run directory. An existing run is continued.", show_default="runs/CONFIG")
]
DataOption = Annotated[
    str | None,
    typer.Option(help="A directory that `generate` wrote, or ST-Bench data.", show_default="generated"),
]
ModelOption = Annotated[str | None, typer.Option(help="Start from this model directory, run directory or hub id.")]
DryRunOption = Annotated[
    bool, typer.Option("--dry-run", help="Only check the config and data, and estimate tokens, memory and disk.")
]


def run(
    config: ConfigOption = "tiny",
    out: OutOption = None,
    data: DataOption = None,
    model: ModelOption = None,
    overrides: SetOption = None,
    dry_run: DryRunOption = False,
) -> None:
    """Generate data, train the config's stages, evaluate, and write a report."""
    settings, directory = streasoner.load_config(config, overrides or ()), resolve_run_directory(config, out)
    if dry_run:
        return _print_plan(streasoner.plan(settings, directory, data=data, model=model))
    metrics = streasoner.run(settings, directory, data=data, model=model)
    if is_main_process():
        print_scores(metrics)
        typer.echo(f"Report: {directory / REPORT_FILENAME}")


def train(
    stage: Annotated[str, typer.Option(help=f"One of {', '.join(STAGES + ARTIST_STAGES)}.")],
    config: Annotated[
        str | None, typer.Option(help="A preset's name or a YAML file.", show_default="tiny, or artist-tiny")
    ] = None,
    out: OutOption = None,
    data: DataOption = None,
    model: ModelOption = None,
    overrides: SetOption = None,
    dry_run: DryRunOption = False,
) -> None:
    """Train one stage, after the earlier steps that are missing."""
    config = config or ("artist-tiny" if stage in ARTIST_STAGES else "tiny")
    settings, directory = streasoner.load_config(config, overrides or ()), resolve_run_directory(config, out)
    if dry_run:
        return _print_plan(streasoner.plan(settings, directory, data=data, model=model, stage=stage))
    model_directory = streasoner.train(stage, settings, directory, data=data, model=model)
    if is_main_process():
        typer.echo(f"Model: {model_directory}")


def _print_plan(estimates: Sequence[Mapping[str, object]]) -> None:
    for estimate in estimates:
        for key, value in estimate.items():
            text = f"{value:,}" if type(value) is int else value
            typer.echo(f"{key.replace('_', ' '):<28}{text}")
        typer.echo()
