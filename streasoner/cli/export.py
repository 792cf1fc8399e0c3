"""The command that writes a model for use elsewhere."""

from pathlib import Path
from typing import Annotated

import typer

lazy from streasoner.model.export import export as export_model


def export(
    model: Annotated[str, typer.Option(help="A model directory, a run directory or a hub id.")],
    out: Annotated[Path, typer.Option(help="A new or empty directory.")],
    plain: Annotated[bool, typer.Option("--plain", help="A stock backbone for vLLM, and a separate encoder.")] = False,
) -> None:
    """Write a model as one set of weights, with its LoRA adapter merged."""
    typer.echo(f"Model: {export_model(model, out, plain=plain)}", err=True)
