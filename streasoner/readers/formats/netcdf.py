"""Reads NetCDF and HDF5 files and xarray objects. Files need the `netcdf` extra."""

import re
from collections.abc import Hashable
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pandas as pd
lazy import xarray as xr

from streasoner.readers.formats.files import InputFile, choose_sheet, translate_read_errors
from streasoner.readers.limits import check_node_count, check_value_count
from streasoner.readers.options import ReadOptions, format_option
from streasoner.readers.patterns import COORDINATE_NAMES, TIME_WORDS
from streasoner.readers.series import (
    SeriesTable,
    SourceContext,
    mask_array_fill_values,
    normalize_unique_names,
    read_matrix,
)
from streasoner.readers.table import NoDataError, Table, format_quoted_list, tokenize_column_name
from streasoner.readers.tables.layouts import attach_times, read_table
from synth.common.errors import InputError

GRID_DIMENSIONS = COORDINATE_NAMES | {"x", "y", "rlat", "rlon"}
PANDAS_ADVICE = "save the DataFrame as Parquet or CSV"
NODE_NAME_PATTERN = re.compile(r"(?i)(.*[_ ])?(id|name|names|code)")


def read_netcdf(file: InputFile, context: SourceContext, options: ReadOptions) -> SeriesTable:
    """Read the series in a NetCDF or HDF5 file, including a DataFrame that pandas saved in its fixed format.

    Raises:
        InputError: The extra is not installed, the file is unreadable, or the group or variable is ambiguous.
    """
    if not (find_spec("xarray") and find_spec("netCDF4")):
        raise InputError(f"{file.origin}: NetCDF and HDF5 need an extra: pip install 'streasoner[netcdf]'")
    with translate_read_errors(file.origin, options):
        # An absolute path, because the netCDF library would fetch one that looks like a URL.
        groups = xr.open_groups(file.path.resolve(), engine="netcdf4", decode_cf=False, create_default_indexes=False)
        try:
            if any(group.attrs.get("pandas_type") == "frame_table" for group in groups.values()):
                raise InputError(f"{file.origin}: pandas' 'table' format pickles its column names; {PANDAS_ADVICE}")
            datasets = {name.strip("/") or "/": dataset for name, dataset in groups.items() if dataset.data_vars}
            if not datasets:
                raise NoDataError(f"{file.origin}: holds no numeric variables")
            dataset = datasets[choose_sheet(file.origin, list(datasets), list(datasets), options)]
            for variable in dataset.variables.values():
                if variable.ndim == 1:  # decoding loads these
                    check_value_count(variable.size, file.origin)
            if "block0_values" in dataset:
                return read_table(_convert_pandas_store(dataset, file.origin), context, options)
            return read_dataset(xr.decode_cf(dataset, decode_timedelta=False), file.origin, context, options)
        finally:
            for group in groups.values():
                group.close()


def read_dataset(dataset: xr.Dataset, origin: str, context: SourceContext, options: ReadOptions) -> SeriesTable:
    """Read one variable of a decoded dataset by time and node. A grid has a node for each cell.

    Raises:
        InputError: The variable is ambiguous, or has a further dimension that `options.column` does not select from.
    """
    time_name = _find_time_variable(dataset)
    if time_name is not None and dataset[time_name].ndim == 0:
        dataset = dataset.set_coords(time_name).expand_dims(time_name)
    variable_names = _list_value_variables(dataset, time_name)
    if time_name is not None and all(dataset[name].ndim == 1 for name in variable_names):
        table = _convert_rows(dataset, time_name, variable_names, origin)
        return read_table(table, context, options)

    shapes = {dataset[name].shape for name in variable_names}
    if len(variable_names) > 1 and len(shapes) == 1 == len(min(shapes)):  # an array for each node, without times
        check_value_count(sum(dataset[name].size for name in variable_names), origin)
        frame = pd.DataFrame({name: dataset[name].to_numpy() for name in variable_names})
        return read_table(Table.from_frame(frame, origin), context, options)

    variable_names = [name for name in variable_names if dataset[name].ndim > 1] or variable_names
    selected_names = [name for name in options.column if name in dataset.data_vars] or variable_names
    if not selected_names:
        raise NoDataError(f"{origin}: holds no numeric variables")
    if len(selected_names) > 1:
        choices = format_quoted_list(variable_names)
        raise InputError(f"{origin}: {format_option('column')} must be one of the variables {choices}")
    variable = dataset[selected_names[0]]
    labels = tuple(label for label in options.column if label != selected_names[0])
    if time_name is None:
        check_value_count(variable.size, origin)
        return read_matrix(variable.to_numpy(), origin, context, options.model_copy(update={"column": labels}))

    time_dimension = dataset[time_name].dims[0]
    variable = _select_labels(variable, time_dimension, labels, origin).transpose(time_dimension, ...)
    check_value_count(variable.size, origin)
    check_node_count(variable.size // max(1, variable.shape[0]), origin)
    values = variable.to_numpy().astype(np.float64).reshape(variable.shape[0], -1)
    names, *other_names = _list_node_names(dataset, variable.dims[1:], origin) or [[]]
    has_names = bool(names)
    names = names or list(map(str, range(values.shape[1])))
    mask_array_fill_values(values, names, origin, options)
    return replace(
        attach_times(values, names, _get_times(dataset[time_name]), origin, options),
        unit=str(variable.attrs.get("units", "")),
        has_names=has_names,
        aliases={alias: name for aliases in other_names for alias, name in zip(aliases, names, strict=True)},
    )


def _find_time_variable(dataset: xr.Dataset) -> str | None:
    """Prefer a variable of dates to one that is only named like a time, and a longer one to a shorter."""
    ranks = {}
    for name, variable in dataset.variables.items():
        is_dates = variable.dtype.kind == "M" or "since" in str(variable.encoding.get("units", ""))
        words = set(tokenize_column_name(str(name)))
        has_time_name = bool(words) and words <= TIME_WORDS | {"timestamps", "times", "dates"}
        if variable.ndim <= 1 and (is_dates or has_time_name):
            ranks[str(name)] = (is_dates, has_time_name, name in dataset.dims, variable.size)
    return max(ranks, key=ranks.__getitem__, default=None)


def _list_value_variables(dataset: xr.Dataset, time_name: str | None) -> list[str]:
    """Return the numeric variables along the time dimension, without flags, bounds and indices."""
    auxiliary_names = {
        name
        for variable in dataset.variables.values()
        for attribute in ("bounds", "ancillary_variables")
        for name in str(variable.attrs.get(attribute, "")).split()
    }
    return [
        str(name)
        for name, variable in dataset.data_vars.items()
        if variable.dtype.kind in "iufb"
        and variable.ndim > 0
        and name not in auxiliary_names | {time_name}
        and not variable.attrs.keys() & {"flag_values", "flag_masks", "instance_dimension"}
        and (time_name is None or dataset[time_name].dims[0] in variable.dims)
    ]


def _select_labels(
    variable: xr.DataArray, time_dimension: Hashable, labels: tuple[str, ...], origin: str
) -> xr.DataArray:
    """Select each of `labels` along its dimension, so that one node dimension or a grid remains."""
    for label in labels:
        for dimension in variable.dims:
            if dimension != time_dimension and label in (known_labels := _decode_labels(variable[dimension])):
                variable = variable.isel({dimension: known_labels.index(label)})
                break
        else:
            raise InputError(
                f"{origin}: {format_option('column')} is '{label}', but there is no such variable or label"
            )

    node_dimensions = [dimension for dimension in variable.dims if dimension != time_dimension]
    is_grid = len(node_dimensions) == 2 and {str(name).lower() for name in node_dimensions} <= GRID_DIMENSIONS
    if len(node_dimensions) < 2 or is_grid:
        return variable
    shortest = min(reversed(node_dimensions), key=variable.sizes.__getitem__)
    if variable.sizes[shortest] == 1:
        return _select_labels(variable.isel({shortest: 0}), time_dimension, (), origin)
    raise InputError(
        f"{origin}: '{variable.name}' has the dimensions {format_quoted_list(map(str, variable.dims))}; add one label, "
        f"such as {format_quoted_list(_decode_labels(variable[shortest]), 4)}, to {format_option('column')}"
    )


def _decode_labels(variable: xr.DataArray) -> list[str]:
    return [label.decode() if isinstance(label, bytes) else str(label) for label in variable.to_numpy().reshape(-1)]


def _list_node_names(dataset: xr.Dataset, dimensions: tuple[Hashable, ...], origin: str) -> list[list[str]]:
    """Return each set of unique names for the nodes along `dimensions`, the preferred one first."""
    if len(dimensions) == 2:
        rows, columns = (_decode_labels(dataset[dimension]) for dimension in dimensions)
        return [normalize_unique_names([f"{row}, {column}" for row in rows for column in columns], origin)]
    ranks = {}
    for name, variable in dataset.variables.items():
        is_id = variable.attrs.get("cf_role") == "timeseries_id"
        is_label = variable.dtype.kind in "OSUT" or NODE_NAME_PATTERN.fullmatch(str(name))
        if variable.dims == dimensions and variable.ndim == 1 and (is_id or is_label or name in dimensions):
            ranks[name] = (not is_id, name not in dimensions)
    label_sets = [_decode_labels(dataset[name]) for name in sorted(ranks, key=ranks.__getitem__)]
    unique_sets = [labels for labels in label_sets if len(set(labels)) == len(labels)] or label_sets[:1]
    return [normalize_unique_names(labels, origin) for labels in unique_sets]


def _get_times(variable: xr.DataArray) -> pd.Series:
    """Return datetimes or numbers as they are, and any other times, such as cftime's, as text."""
    return pd.Series(variable.to_numpy() if variable.dtype.kind in "iufM" else _decode_labels(variable))


def _convert_rows(dataset: xr.Dataset, time_name: str, variable_names: list[str], origin: str) -> Table:
    """Convert variables that have only the time dimension. A CF ragged array becomes a long table."""
    check_value_count(dataset[time_name].size * len(variable_names), origin)
    frame = pd.DataFrame({"time": _get_times(dataset[time_name])})
    for variable in dataset.variables.values():
        if "instance_dimension" in variable.attrs:
            node_dimension, node_codes = variable.attrs["instance_dimension"], variable.to_numpy().astype(np.int64)
        elif "sample_dimension" in variable.attrs:
            node_dimension = variable.dims[0]
            node_codes = np.searchsorted(variable.to_numpy().cumsum(), np.arange(len(frame)), side="right")
        else:
            continue
        name_sets = _list_node_names(dataset, (node_dimension,), origin)
        frame["station"] = np.array(name_sets[0])[node_codes] if name_sets else node_codes.astype(str)
    frame = frame.assign(**{name: dataset[name].to_numpy() for name in variable_names})
    units = {str(dataset[name].attrs.get("units", "")) for name in variable_names}
    return replace(Table.from_frame(frame, origin), unit=units.pop() if len(units) == 1 else "")


def _convert_pandas_store(dataset: xr.Dataset, origin: str) -> Table:
    """Rebuild a DataFrame from the arrays that `DataFrame.to_hdf` writes. Its pickled attributes are not read."""
    if not {"axis0", "axis1"} <= dataset.variables.keys():
        raise InputError(f"{origin}: a pandas table with a MultiIndex is not supported; {PANDAS_ADVICE}")
    columns: dict[str, np.ndarray] = {}
    for name in filter(re.compile(r"block\d+_values").fullmatch, map(str, dataset.variables)):
        check_value_count(dataset[name].size + len(columns) * dataset["axis1"].size, origin)
        if dataset[name].ndim != 2:
            raise InputError(f"{origin}: pandas pickled its text columns, which are never loaded; {PANDAS_ADVICE}")
        labels = _decode_labels(dataset[name.replace("values", "items")])
        columns.update(zip(labels, _restore_datetimes(dataset[name], "value_type").T, strict=True))
    index = pd.Index(_restore_datetimes(dataset["axis1"], "kind"))
    if isinstance(index, pd.DatetimeIndex) and "tz" in dataset["axis1"].attrs:
        index = index.tz_localize("UTC")
    names = [name for name in _decode_labels(dataset["axis0"]) if name in columns]
    return Table.from_frame(pd.DataFrame(columns, index)[names], origin)


def _restore_datetimes(variable: xr.DataArray, type_attribute: str) -> np.ndarray:
    """Return the values of an array in a pandas store, which saves datetimes as integers."""
    data_type = str(variable.attrs.get(type_attribute, ""))
    if not data_type.startswith("datetime64"):
        return variable.to_numpy()
    return variable.to_numpy().astype(data_type if "[" in data_type else "datetime64[ns]")
