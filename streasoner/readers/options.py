"""The read options. The Python parameters, the CLI flags and the web form are all derived from `ReadOptions`.

This module does not import pandas, because `--help` imports it.
"""

import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from types import NoneType
from typing import Any, Literal, NamedTuple, Self, get_args, get_origin

from pydantic import ConfigDict, Field, ValidationError, field_validator, model_validator

from synth.common.errors import InputError
from synth.common.schema import Schema

Interface = Literal["python", "cli", "web"]
OptionKind = Literal["text", "list", "choice", "integer", "number", "switch", "boolean", "file"]

_interface: ContextVar[Interface] = ContextVar("interface", default="python")


def _define_option(group: str, label: str, description: str, default: object = None, **constraints: Any) -> Any:
    return Field(default, title=label, description=description, json_schema_extra={"group": group}, **constraints)


class Remedy(NamedTuple):
    """An option that may resolve an error: its name, when it applies, and the value to set, if only one fits."""

    option: str
    condition: str = ""
    value: object = None


class ReadOptions(Schema):
    """Options that resolve an ambiguous input. Most files need none."""

    model_config = ConfigDict(defer_build=True)  # `--help` needs the fields, but not the validator

    layout: Literal["wide", "long", "sensor"] | None = _define_option(
        "Tables", "Layout", "A column per node (wide), a row per value (long) or a file per node (sensor)."
    )
    nodes_in: Literal["rows", "columns"] | None = _define_option(
        "Tables", "Nodes in", "The axis of a matrix that holds the nodes."
    )
    column: tuple[str, ...] = _define_option(
        "Tables", "Column", "The column, parameter or variable to read, by name or number.", ()
    )
    node_column: str | None = _define_option("Tables", "Node column", "The column that names the nodes.")
    names: tuple[str, ...] | Path | None = _define_option(
        "Tables", "Node names", "A text file with the node names of an array or a table without a header, in order."
    )
    header_line: int | None = _define_option(
        "Tables", "Header line", "The line that names the columns; 0 for none.", ge=0
    )
    sheet: str | None = _define_option(
        "Tables", "Sheet", "The sheet of a workbook, the array in an .npz file or the group in an HDF5 file."
    )
    separator: str | None = _define_option("Tables", "Separator", "One character, 'tab' or 'space'.")
    encoding: str = _define_option("Tables", "Encoding", "The text encoding if not UTF-8, such as cp1252.", "utf-8-sig")
    decimal: Literal[".", ","] | None = _define_option("Tables", "Decimal mark", "The decimal mark.")
    missing: tuple[str, ...] = _define_option(
        "Tables", "Missing values", "A code for a missing value, such as -999; 'none' keeps such codes as data.", ()
    )
    empty_rows: Literal["gap", "skip"] | None = _define_option(
        "Tables", "Empty rows", "Whether an empty row of a table without times is a missing step (gap) or is skipped."
    )
    unit: str | None = _define_option("Tables", "Unit", "The unit of the values.")

    time_column: str | None = _define_option("Times", "Time column", "The time column's name or number, or 'none'.")
    day_first: bool | None = _define_option("Times", "Day first", "Whether 01/02/2024 is 1 February or January 2.")
    time_format: str | None = _define_option(
        "Times", "Time format", "A strptime format such as '%Y %j', 'serial' for spreadsheet dates, or 'number'."
    )
    timezone: str | None = _define_option("Times", "Time zone", "The zone of local times, such as Europe/Berlin.")
    start: str | None = _define_option(
        "Times", "Start time", "The time of the first row of a file without dates, such as 2024-03-01 06:00."
    )
    step: str | None = _define_option(
        "Times", "Time step", "The time between the rows of a file without dates, such as 5min, 1h, 1d or 1month."
    )
    duplicates: Literal["first", "last", "mean"] | None = _define_option(
        "Times", "Duplicates", "How to combine different values with the same time."
    )
    interval: str | None = _define_option("Times", "Interval", "Average the values over intervals such as 1h.")

    graph_layout: Literal["edges", "matrix"] | None = _define_option(
        "Graphs", "Graph layout", "Whether the graph is an edge list or a matrix."
    )
    source_column: str | None = _define_option("Graphs", "Source column", "The column where edges start.")
    target_column: str | None = _define_option("Graphs", "Target column", "The column where edges end.")
    max_distance: float | None = _define_option(
        "Graphs", "Maximum distance", "The graph holds distances: link the nodes at most this far apart.", ge=0
    )
    nearest: int | None = _define_option(
        "Graphs", "Nearest neighbours", "The graph holds distances: link each node with this many nearest ones.", ge=1
    )
    min_weight: float | None = _define_option(
        "Graphs", "Minimum weight", "Keep the edges with at least this absolute weight.", ge=0
    )
    all_edges: bool = _define_option(
        "Graphs", "All edges", "Keep every edge, even if the weights look like distances.", False
    )
    undirected: bool = _define_option("Graphs", "Undirected", "Each edge goes both ways.", False)
    drop_unknown: bool = _define_option(
        "Graphs", "Drop unknown nodes", "Drop the edges of nodes that have no series.", False
    )

    @field_validator("column", "missing", "names", mode="before")
    @classmethod
    def _convert_to_strings(cls, value: Any, info: Any) -> Any:
        if info.field_name == "names" and (value is None or isinstance(value, str | Path)):
            return value and Path(value)
        if value is None:
            return ()
        if isinstance(value, str) or not hasattr(value, "__iter__"):
            return (str(value),)
        return tuple(map(str, value))

    @field_validator("start", mode="before")
    @classmethod
    def _format_date(cls, value: Any) -> Any:
        return value.isoformat() if isinstance(value, date) else value

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        if (self.start is None) != (self.step is None):
            raise ValueError(f"{format_option('start')} and {format_option('step')} must be set together")
        edge_filters = [name for name in ("max_distance", "nearest", "min_weight", "all_edges") if self.is_set(name)]
        if len(edge_filters) > 1 and edge_filters != ["max_distance", "nearest"]:
            raise ValueError(f"{' and '.join(map(format_option, edge_filters))} cannot be combined")
        return self

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, object]) -> Self:
        """Validate keyword arguments or form values. None and the empty string leave an option unset.

        Raises:
            InputError: An option is unknown or invalid. The message names it as the current interface does.
        """
        provided = {
            name: value
            for name, value in arguments.items()
            if name not in cls.model_fields or not (value is None or (isinstance(value, str) and not value))
        }
        try:
            return cls.model_validate(provided)
        except ValidationError as error:
            detail = error.errors()[0]
            message = detail["msg"].removeprefix("Value error, ")
            if detail["loc"]:
                message = f"{format_option(str(detail['loc'][0]))}: {message}; got {detail['input']!r}"
            raise InputError(message) from None

    def is_set(self, name: str) -> bool:
        """Return whether the option `name` differs from its default."""
        return getattr(self, name) != type(self).model_fields[name].default

    def format_advice(self, *remedies: Remedy) -> str:
        """Format the end of an error message, such as "; set --timezone if ...", without the options already set."""
        clauses = [
            f"{format_option(remedy.option, remedy.value)} {remedy.condition}".rstrip()
            for remedy in remedies
            if not self.is_set(remedy.option)
        ]
        return "; set " + ", or ".join(clauses) if clauses else ""


@dataclass(frozen=True)
class OptionSpec:
    """What an interface needs to offer one field of `ReadOptions`.

    Attributes:
        kind: `list` takes several strings, `switch` is off by default, and `boolean` is true, false or unset.
        choices: The valid values if `kind` is `choice`.
    """

    name: str
    label: str
    description: str
    group: str
    kind: OptionKind
    choices: tuple[str, ...] = ()


def get_option_specs() -> list[OptionSpec]:
    """Describe each field of `ReadOptions`, in the order of declaration."""
    kinds: dict[object, OptionKind] = {
        str: "text",
        str | None: "text",
        tuple[str, ...]: "list",
        int | None: "integer",
        float | None: "number",
        bool: "switch",
        bool | None: "boolean",
        tuple[str, ...] | Path | None: "file",
    }
    specs = []
    for name, field in ReadOptions.model_fields.items():
        literals = [member for member in get_args(field.annotation) if get_origin(member) is Literal]
        choices = get_args(literals[0]) if literals else ()
        kind = "choice" if choices else kinds[field.annotation]
        group = field.json_schema_extra["group"]  # type: ignore[index]
        specs.append(OptionSpec(name, str(field.title), str(field.description), str(group), kind, choices))
    return specs


@contextmanager
def use_interface(interface: Interface) -> Iterator[None]:
    """Make `format_option`, and so every message inside the block, name options as `interface` does."""
    token = _interface.set(interface)
    try:
        yield
    finally:
        _interface.reset(token)


def format_option(name: str, value: object = None) -> str:
    """Name a parameter for a message, so that it can follow the verb "set".

    Args:
        name: A field of `ReadOptions`, or any other parameter whose flag and form label follow from its name.
        value: The value to set, if any.

    Returns:
        `` `nodes_in='rows'` `` in Python, `--nodes-in rows` in the CLI, and `“Nodes in” to rows` on the web page.
    """
    interface = _interface.get()
    if interface == "python":
        return f"`{name}`" if value is None else f"`{name}={value!r}`"
    if interface == "cli":
        if (name, value) == ("day_first", False):
            return "--month-first"
        flag = "--" + name.replace("_", "-")
        return flag if isinstance(value, NoneType | bool) else f"{flag} {shlex.quote(str(value))}"
    field = ReadOptions.model_fields.get(name)
    label = field.title if field else name.replace("_", " ").capitalize()
    if isinstance(value, bool):
        value = "yes" if value else "no"
    return f"“{label}”" if value is None else f"“{label}” to {value}"
