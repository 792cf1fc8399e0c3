"""Commands that evaluate models and datasets."""

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated

import typer

import streasoner
from streasoner.cli.common import ConfigOption, SetOption
from streasoner.cli.llm import ConcurrencyOption, RetriesOption, TimeoutOption
from synth.common.errors import InputError
lazy from streasoner.reporting.terminal import print_ablation, print_audit, print_comparison, print_scores
lazy from streasoner.runs.distributed import is_main_process
lazy from synth.common.yaml_io import parse_yaml

_DATA_HELP = "A generated dataset, ST-Bench data (a file, a directory or a hub id), or a multiple-choice file."
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")]


def evaluate(
    data: Annotated[str, typer.Option(help=_DATA_HELP)],
    out: Annotated[Path, typer.Option(help="The output directory. Give the same one again to resume.")],
    model: Annotated[
        str | None,
        typer.Option(help="A model directory, a run directory or a hub id.", show_default="small, the bundled model"),
    ] = None,
    predictions: Annotated[Path | None, typer.Option(help="Score this file of {idx, response} instead.")] = None,
    endpoint: Annotated[
        str | None, typer.Option(help="An OpenAI-compatible server. With --model: vLLM, serving that plain export.")
    ] = None,
    llm: Annotated[str | None, typer.Option(help="The model's name on that server.")] = None,
    mode: Annotated[
        str | None, typer.Option(help="The endpoint's input mode: text or image.", show_default="text")
    ] = None,
    split: Annotated[str | None, typer.Option(show_default="test")] = None,
    temperature: Annotated[float | None, typer.Option(show_default="0")] = None,
    max_new_tokens: Annotated[int | None, typer.Option(show_default="2048")] = None,
    config: Annotated[str | None, typer.Option(help="Use the `eval` settings of this preset or YAML file.")] = None,
    overrides: SetOption = None,
    concurrency: ConcurrencyOption = 4,
    retries: RetriesOption = 4,
    timeout: TimeoutOption = 300.0,
    as_json: JsonOption = False,
) -> None:
    """Score a model, an endpoint or a file of completions, beside baselines and controls."""
    if (endpoint is None) != (llm is None):
        raise InputError("--endpoint and --llm must be given together")
    if mode and (model or not endpoint):
        raise InputError("--mode applies to an endpoint; a local model uses the input mode that it was trained with")
    flags = {"mode": mode, "split": split, "temperature": temperature, "max_new_tokens": max_new_tokens}
    flag_overrides = [f"eval.{key}={json.dumps(value)}" for key, value in flags.items() if value is not None]
    loaded_config = streasoner.load_config(config, [*(overrides or ()), *flag_overrides])
    client = None
    if endpoint and llm:
        client = streasoner.Endpoint(
            endpoint, llm, cache=out / "cache", concurrency=concurrency, retries=retries, timeout=timeout
        )

    metrics = streasoner.evaluate(
        data,
        out,
        model=model,
        predictions=predictions,
        endpoint=client,
        settings=loaded_config.eval,
        columns=loaded_config.data.columns,
    )
    if is_main_process():
        _print_result(metrics, as_json, print_scores)
        typer.echo(f"Report: {out / 'report.html'}", err=True)


def compare(
    runs: Annotated[list[Path], typer.Argument(help="Evaluation or run directories; the first is the reference.")],
    as_json: JsonOption = False,
) -> None:
    """Compare evaluations of the same data, with paired confidence intervals."""
    _print_result(streasoner.compare(runs), as_json, print_comparison)


def audit(
    data: Annotated[str, typer.Argument(help=_DATA_HELP)],
    split: str = "test",
    as_json: JsonOption = False,
) -> None:
    """Test whether a dataset's questions can be answered from their text and options alone."""
    _print_result(streasoner.audit(data, split), as_json, print_audit)


def ablate(
    config: ConfigOption = "tiny",
    out: Annotated[Path, typer.Option(help="Give the same directory again to resume.")] = Path("runs/ablation"),
    test_data: Annotated[
        list[str] | None, typer.Option(help="Evaluate on this dataset. Repeatable.", show_default="the generated one")
    ] = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="VARIANT", help="Run this row and its dependencies. Repeatable.")
    ] = None,
    sweep: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUES", help="Compare values of a setting: sgrpo.alpha=0,0.1,0.5. Repeatable."),
    ] = None,
    seeds: Annotated[int, typer.Option(min=1, help="Training seeds per row.")] = 3,
    jobs: Annotated[int, typer.Option(min=1, help="Processes that train or evaluate at the same time.")] = 1,
    overrides: SetOption = None,
) -> None:
    """Train and compare subsets of the stages, reward rules and equal-time controls, or the values of a setting."""
    table = streasoner.ablate(
        streasoner.load_config(config, overrides or ()),
        out,
        test_data=test_data,
        only=only or (),
        sweep=_parse_sweeps(sweep or ()),
        seeds=seeds,
        jobs=jobs,
    )
    print_ablation(table)
    typer.echo(f"Table: {out / 'ablation.json'}", err=True)


def _parse_sweeps(arguments: Sequence[str]) -> dict[str, list[object]]:
    sweeps: dict[str, list[object]] = {}
    for argument in arguments:
        key, separator, values = argument.partition("=")
        if not separator:
            raise InputError(f"--sweep {argument}: expected KEY=VALUE,VALUE, such as sgrpo.alpha=0,0.1")
        sweeps.setdefault(key.strip(), []).extend(parse_yaml(f"[{values}]", f"--sweep {argument}"))
    return sweeps


def _print_result(
    result: Mapping[str, object], as_json: bool, print_table: Callable[[Mapping[str, object]], None]
) -> None:
    if as_json:
        typer.echo(json.dumps(result, indent=1))
    else:
        print_table(result)
