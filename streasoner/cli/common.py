"""Options that several commands share."""

from typing import Annotated

import typer

ConfigOption = Annotated[str, typer.Option(help="A preset's name or a YAML file.")]
SetOption = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override one setting, such as sft.steps=100.")
]
