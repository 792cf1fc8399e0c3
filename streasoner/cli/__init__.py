"""The command line. The commands import their dependencies lazily, so `--help` is fast."""

import sys

import typer

from streasoner.cli import ask, data, evaluation, export, inspect, llm, pipeline, serve
from synth.common.errors import InputError

app = typer.Typer(
    help="Language models that reason about time series on the nodes of a graph.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    pipeline.run,
    data.generate,
    pipeline.train,
    evaluation.ablate,
    evaluation.evaluate,
    evaluation.compare,
    evaluation.audit,
    inspect.inspect,
    ask.ask,
    serve.serve,
    export.export,
    data.simulate,
    llm.scenarios,
    llm.teach,
):
    app.command()(command)


def main() -> None:
    """Run the command in `sys.argv`. Invalid input prints one message and exits with status 2."""
    try:
        app(prog_name="streasoner")
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
