"""The flags of every command that reads users' files, generated from `ReadOptions`."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from streasoner.readers.options import OptionSpec, format_option, get_option_specs, use_interface

SeriesArgument = Annotated[
    list[Path], typer.Argument(help="Tables, a file per sensor, a directory, an array, JSON or NetCDF.")
]
GraphOption = Annotated[Path | None, typer.Option(help="An edge list, a matrix, GraphML or JSON.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]

_VALUE_TYPES: dict[str, Any] = {
    "text": str,
    "list": list[str],
    "integer": int,
    "number": float,
    "switch": bool,
    "boolean": bool,
    "file": Path,
}


def _build_parameter(spec: OptionSpec) -> inspect.Parameter:
    with use_interface("cli"):
        flag = format_option(spec.name)
        if spec.kind == "boolean":
            flag += "/" + format_option(spec.name, False)
    description = f"{spec.description} Repeatable." if spec.kind == "list" else spec.description
    option = typer.Option(flag, help=description, rich_help_panel=spec.group, show_default=False)
    value_type: Any = Literal[spec.choices] if spec.choices else _VALUE_TYPES[spec.kind]
    annotation = Annotated[value_type | None, option]
    return inspect.Parameter(spec.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def with_reading_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Decorator that replaces a command's `**read_options` with one flag per read option.

    The command receives only the flags that were given. Messages raised inside it name flags, not parameters.
    """
    flag_parameters = {spec.name: _build_parameter(spec) for spec in get_option_specs()}
    signature = inspect.signature(command)
    parameters = [parameter for parameter in signature.parameters.values() if parameter.kind != parameter.VAR_KEYWORD]
    parameters += flag_parameters.values()

    @functools.wraps(command)
    def run_command(**arguments: Any) -> None:
        provided = {
            name: value for name, value in arguments.items() if name not in flag_parameters or value is not None
        }
        with use_interface("cli"):
            command(**provided)

    run_command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_command
