"""The series that one source yields, and the conversion of bare arrays to them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from streasoner.readers.fill_values import mask_fill_values
from streasoner.readers.limits import check_node_count, check_value_count
from streasoner.readers.options import ReadOptions, format_option
from streasoner.readers.table import normalize_node_name
from synth.common.errors import InputError


class SensorFile(NamedTuple):
    """Details of a file that was read as one sensor and named by its stem.

    Attributes:
        node_id: The id that the file itself gives, or "".
        value_names: The names of its numeric columns, of which the first was read.
    """

    node_id: str
    value_names: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class SeriesTable:
    """Values by time and node.

    Attributes:
        origin: The name of the source in messages.
        frame: A column for each node and a row for each distinct time or step.
        has_times: Whether the source gives the index. If not, it counts the rows.
        timezone: If set, the index is in UTC and is displayed in this zone.
        has_names: Whether the source names the nodes. If not, they are numbered from 0.
        aliases: Node names, by other names that a graph may use for them.
        quantity: The name of a long table's value column.
        empty_columns: The names of table columns without any value.
    """

    origin: str
    frame: pd.DataFrame
    has_times: bool = False
    timezone: str = ""
    unit: str = ""
    has_names: bool = True
    aliases: dict[str, str] = field(default_factory=dict)
    quantity: str = ""
    empty_columns: frozenset[str] = frozenset()
    sensor_file: SensorFile | None = None


class SourceContext(NamedTuple):
    """What is known about a source from outside it.

    Attributes:
        stem: The stem of its file name.
        is_one_of_many: Whether other sources are read with it, which makes it one sensor by default.
        node_count: The number of nodes, if the graph or the `names` option gives it.
    """

    stem: str = ""
    is_one_of_many: bool = False
    node_count: int | None = None


def read_matrix(matrix: np.ndarray, origin: str, context: SourceContext, options: ReadOptions) -> SeriesTable:
    """Read an array of shape [steps], [steps, nodes] or [steps, nodes, features].

    Raises:
        InputError: The array is not numeric, or the feature or the node axis is ambiguous.
    """
    if matrix.dtype.kind not in "iufb" or not 1 <= matrix.ndim <= 3 or not matrix.size:
        raise InputError(f"{origin}: expected numbers by step and node, got {matrix.dtype} of shape {matrix.shape}")
    if matrix.ndim == 3:
        features = [str(number + 1) for number in range(matrix.shape[2])]
        selected = options.column or features
        if len(selected) > 1 or selected[0] not in features:
            raise InputError(
                f"{origin}: each node has {len(features)} features; "
                f"{format_option('column')} must be one number from 1 to {len(features)}"
            )
        matrix = matrix[:, :, int(selected[0]) - 1]
    check_value_count(matrix.size, origin)
    values = np.array(np.ma.filled(matrix.astype(np.float64, copy=False), np.nan)).reshape(len(matrix), -1)
    values = orient_matrix(values, origin, context, options)
    mask_array_fill_values(values, range(values.shape[1]), origin, options)
    return name_matrix_columns(values, origin, context)


def orient_matrix(values: np.ndarray, origin: str, context: SourceContext, options: ReadOptions) -> np.ndarray:
    """Return a matrix without labels as [steps, nodes], or raise InputError if its node axis is ambiguous."""
    row_count, column_count = values.shape
    if options.nodes_in:
        has_nodes_in_rows = options.nodes_in == "rows"
    elif row_count != column_count and context.node_count in values.shape:
        has_nodes_in_rows = context.node_count == row_count
    elif row_count > column_count:
        has_nodes_in_rows = False
    else:
        raise InputError(
            f"{origin}: {row_count} rows and {column_count} columns without names; "
            f"set {format_option('nodes_in', 'rows')} or {format_option('nodes_in', 'columns')}"
        )
    values = values.T if has_nodes_in_rows else values
    check_node_count(values.shape[1], origin)
    return values


def name_matrix_columns(values: np.ndarray, origin: str, context: SourceContext) -> SeriesTable:
    """Number the columns of `values` from 0. The only column of one file among many is named by the file."""
    if context.is_one_of_many and values.shape[1] == 1:
        return SeriesTable(origin, pd.DataFrame(values, columns=[context.stem], copy=False))
    names = list(map(str, range(values.shape[1])))
    return SeriesTable(origin, pd.DataFrame(values, columns=names, copy=False), has_names=False)


def mask_array_fill_values(values: np.ndarray, names: Sequence[object], origin: str, options: ReadOptions) -> None:
    """Apply `mask_fill_values` to an array of shape [steps, nodes] that did not come from a table."""
    mask_fill_values(
        values, options, lambda row, node: f"{origin}, step {row}, node {names[node]}: {values[row, node]:g}"
    )


def normalize_unique_names(names: Sequence[object], origin: str) -> list[str]:
    """Normalize node names, or raise InputError if one is empty or repeated."""
    normalized_names = [normalize_node_name(str(name)) for name in names]
    if "" in normalized_names:
        raise InputError(f"{origin}: node {normalized_names.index('') + 1} has no name")
    for name, count in Counter(normalized_names).most_common(1):
        if count > 1:
            raise InputError(f"{origin}: {count} nodes are named '{name}'; rename them")
    return normalized_names
