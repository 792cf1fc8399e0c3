"""`streasoner serve`: the web page for `ask`."""

from typing import Annotated

import typer

from streasoner.cli.ask import ModelOption, NoModelOption
lazy from streasoner import webui


def serve(
    model: ModelOption = "small",
    no_model: NoModelOption = False,
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="By default, the first free one from 7860.")
    ] = None,
) -> None:
    """Serve a local web page to upload files, view the network and ask questions. Needs the `serve` extra."""
    webui.serve(None if no_model else model, port)
