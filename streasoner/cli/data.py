"""Commands that generate data."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import streasoner
from streasoner.cli.common import ConfigOption, SetOption
from streasoner.cli.reading import GraphOption, with_reading_flags
from synth.common.errors import InputError
lazy from streasoner.workflows.scenario_export import EXAMPLE

TEST_ONLY_OVERRIDE = "data.real.shares={train: 0, validation: 0, test: 1}"


@with_reading_flags
def generate(
    out: Annotated[Path, typer.Option(help="A new or empty directory.")],
    more_series: Annotated[list[Path] | None, typer.Argument(metavar="[--from SERIES...]", hidden=True)] = None,
    series: Annotated[
        list[Path] | None, typer.Option("--from", help="Ask about real data: one path or several.")
    ] = None,
    graph: GraphOption = None,
    test_only: Annotated[bool, typer.Option("--test-only", help="With --from: test on the whole series.")] = False,
    config: ConfigOption = "tiny",
    scenarios: Annotated[int | None, typer.Option(help="In all splits together.", show_default="the config's")] = None,
    seed: Annotated[int | None, typer.Option(show_default="the config's")] = None,
    format: Annotated[Literal["parquet", "stbench"], typer.Option(help="stbench: the layout of ST-Bench.")] = "parquet",
    worlds: Annotated[Path | None, typer.Option(help="Ask about the scenario files in this directory.")] = None,
    workers: Annotated[int | None, typer.Option(min=1, help="Processes.", show_default="one per core")] = None,
    overrides: SetOption = None,
    **read_options: Any,
) -> None:
    """Write questions with known answers, about simulated scenarios or about your own network."""
    if not series and (more_series or test_only):
        raise InputError(f"{more_series[0] if more_series else '--test-only'}: name the series with --from")
    if series and scenarios is not None:
        raise InputError("--from simulates no scenarios; limit the questions with --set data.real.forecasts=N")
    overrides = list(overrides or ())
    if scenarios is not None:
        overrides.append(f"data.scenarios={scenarios}")
    if seed is not None:
        overrides.append(f"seed={seed}")
    if test_only:
        overrides.append(TEST_ONLY_OVERRIDE)
    settings = streasoner.load_config(config, overrides)
    paths = [*series, *(more_series or ())] if series else None
    card = streasoner.generate(
        out, settings, format=format, workers=workers, worlds=worlds or (), series=paths, graph=graph, **read_options
    )
    _print_card(card)


def simulate(
    scenario: Annotated[Path | None, typer.Argument(help="A scenario's YAML file.", show_default="the example")] = None,
    out: Annotated[Path | None, typer.Option(help="A new or empty directory.", show_default="the file's stem")] = None,
    seed: Annotated[int | None, typer.Option(show_default="the scenario's")] = None,
) -> None:
    """Simulate one scenario, and write it as CSV with a plot."""
    path = scenario or EXAMPLE
    loaded_scenario = streasoner.Scenario.load(path)
    if seed is not None:
        loaded_scenario = streasoner.Scenario.parse(dict(loaded_scenario) | {"seed": seed}, "--seed")
    out = out or Path(path.stem)
    streasoner.write_world(loaded_scenario, out)
    typer.echo(f"Wrote series.csv, edges.csv and plot.png to {out}")


def _print_card(card: Mapping[str, Any]) -> None:
    if measured := card.get("measured"):
        shape = f"{measured['nodes']:,} nodes, {measured['steps']:,} steps"
        if measured["readings_a_step"] > 1:
            shape += f", each the mean of {measured['readings_a_step']} values"
        periods = ", ".join(f"{name} {start} to {stop - 1}" for name, (start, stop) in measured["periods"].items())
        typer.echo(f"{shape}: {periods}")
    for split, task_counts in card["items"].items():
        typer.echo(f"{split:<10} " + ", ".join(f"{count:,} {task}" for task, count in task_counts.items()))
    for note in card.get("notes", ()):
        typer.echo(note)
    if dropped_fractions := card.get("dropped_as_not_visible"):
        summary = ", ".join(f"{fraction:.0%} of {task}" for task, fraction in dropped_fractions.items())
        typer.echo(f"Dropped as not visible: {summary}")
