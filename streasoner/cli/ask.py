"""`streasoner ask`: a checked answer to a question about the user's files."""

import json
from collections.abc import Sequence
from pathlib import Path
from textwrap import indent
from typing import Annotated, Any, Literal

import typer
lazy from rich.console import Console

from streasoner.cli.reading import GraphOption, JsonOption, SeriesArgument, with_reading_flags
from synth.common.errors import InputError
lazy from streasoner import qa
lazy from streasoner.qa import Answer
lazy from streasoner.qa.results import Check
lazy from synth.common.files import require_replaceable_file

ModelOption = Annotated[str, typer.Option(help="A directory, a hub id, or `small`, which comes with the package.")]
NoModelOption = Annotated[bool, typer.Option("--no-model", help="The estimators answer alone, which is quicker.")]
COLOURS = {"supported": "green", "passed": "green", "contradicted": "red", "failed": "red"}
MAX_PRINTED_ROWS = 60


@with_reading_flags
def ask(
    series: SeriesArgument,
    question: Annotated[str, typer.Option("--question", "-q", help="In your own words, names and dates.")],
    graph: GraphOption = None,
    model: ModelOption = "small",
    no_model: NoModelOption = False,
    as_json: JsonOption = False,
    report: Annotated[
        Path | None, typer.Option(help="Write an HTML page with the graph, the evidence and the checks.")
    ] = None,
    figure: Annotated[Path | None, typer.Option(help="Write the figure, as .png or .svg.")] = None,
    show_prompt: Annotated[bool, typer.Option("--show-prompt", help="Print what the model saw.")] = False,
    proposed: Annotated[str | None, typer.Option(help="An answer of your own, to be checked in the same way.")] = None,
    bad: Annotated[Literal["high", "low"] | None, typer.Option(help="Which values 'worst' and 'jam' refer to.")] = None,
    endpoint: Annotated[
        str | None,
        typer.Option(help="An OpenAI-compatible server whose model reads the question. It is sent no values."),
    ] = None,
    llm: Annotated[str | None, typer.Option(help="The model's name on that server.")] = None,
    max_new_tokens: Annotated[int | None, typer.Option(min=1, help="The limit of the model's completion.")] = None,
    **reading: Any,
) -> None:
    """Ask about your sensor network, and get an answer that has been checked against the data."""
    for flag, path, suffixes in (("--report", report, (".html", ".htm")), ("--figure", figure, (".png", ".svg"))):
        if path is not None:
            if path.suffix.lower() not in suffixes:
                raise InputError(f"{flag}: {path} must end in {' or '.join(suffixes)}")
            require_replaceable_file(path)
    answer = qa.ask(
        series,
        question,
        graph,
        model=None if no_model else model,
        proposed=proposed,
        max_new_tokens=max_new_tokens,
        bad=bad,
        endpoint=endpoint,
        llm=llm,
        **reading,
    )
    if as_json:
        typer.echo(json.dumps(answer.to_json() | ({"prompt": answer.prompt} if show_prompt else {})))
    else:
        _print_answer(answer, show_prompt)
    if report:
        typer.echo(f"Wrote {answer.write_report(report)}", err=True)
    if figure:
        typer.echo(f"Wrote {answer.write_figure(figure)}", err=True)
    if answer.kind == "plot" and not (report or figure):
        typer.echo("To save the figure, add --figure FILE.png or --report FILE.html", err=True)


def _print_answer(answer: Answer, show_prompt: bool) -> None:
    console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)  # names are users' text

    def print_checks(checks: Sequence[Check]) -> None:
        for name, outcome, detail in checks:
            console.print(f"  {outcome:8}", style=COLOURS.get(outcome, "yellow"), end="")
            console.print(f"{name}: {detail}")

    if answer.interpretation:
        console.print(answer.interpretation, style="dim")
    console.print(answer.answer, style="bold")
    console.print(f"Verdict: {answer.verdict.replace('_', ' ')}.", style=COLOURS.get(answer.verdict, "yellow"), end=" ")
    console.print(answer.credit)
    if answer.table is not None:
        console.print("\n" + indent(answer.table.to_string(index=False, max_rows=MAX_PRINTED_ROWS, na_rep=""), "  "))
        if len(answer.table) > MAX_PRINTED_ROWS:
            console.print("  --json has every row.")
    if answer.adds_reasoning:
        console.print("\nReasoning\n" + indent(answer.reasoning, "  "))
    if answer.checks:
        console.print("\nChecks")
        print_checks(answer.checks)
    if answer.spans:
        console.print("\nEvidence")
        for node, start, stop in answer.spans:
            console.print(f"  {answer.context.names[node]} {answer.context.time_index.format_window((start, stop))}")
    uncredited = answer.model if answer.answered_by == "estimator" else None
    for title, verified in (("The model's answer", uncredited), ("Your answer", answer.proposed)):
        if verified and verified.answer:
            console.print(f"\n{title} ({verified.verdict.replace('_', ' ')}): {verified.answer}")
            print_checks(verified.checks)
    for note in answer.notes:
        console.print(f"\n{note}", style="dim")
    if show_prompt:
        console.print(f"\nPrompt\n{answer.prompt}" if answer.prompt else "\nNo prompt: no model was asked.")
