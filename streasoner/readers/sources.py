"""`read`: dispatches each source to its reader, and combines the series and the graph into an observation."""

import os
import sys
from collections.abc import Iterator
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from streasoner.readers.formats.cells import read_cells
from streasoner.readers.formats.documents import (
    is_network_document,
    load_json,
    read_document_graph,
    read_document_series,
)
from streasoner.readers.formats.files import InputFile, list_paths, unpack_files
from streasoner.readers.formats.loaders import load_array, load_names, load_parquet
from streasoner.readers.graph_sources import count_graph_nodes, is_networkx_graph, read_graph
from streasoner.readers.graphs.graph import Graph, NodeIndex, convert_networkx_graph, resolve_links
from streasoner.readers.limits import check_value_count
from streasoner.readers.log import log_warning
from streasoner.readers.options import ReadOptions, format_option
from streasoner.readers.series import SeriesTable, SourceContext, read_matrix
from streasoner.readers.table import NoDataError, Table, format_quoted_list, normalize_name
from streasoner.readers.tables.blocks import read_blocks
from streasoner.readers.tables.layouts import read_table
from streasoner.readers.timeline import merge_series
from streasoner.readers.times.zones import validate_timezone
from synth.common.errors import InputError
from synth.common.observation import Link, Observation
lazy from streasoner.readers.formats.netcdf import read_dataset, read_netcdf
lazy from streasoner.readers.formats.tsf import read_tsf


def read(series: Any, graph: Any = None, **options: Any) -> Observation:
    """Read the time series and the graph of a sensor network.

    Args:
        series: A file, a directory, a list of paths, a DataFrame, an array, an xarray object, or a networkx graph
            whose nodes hold series.
        graph: A file, a networkx graph, a DataFrame, an adjacency array or a list of (source, target) pairs. It
            replaces any graph inside `series`.
        **options: The fields of `ReadOptions`, such as `day_first=True`. Each is also a flag of `streasoner inspect`.

    Returns:
        The values by node and step, with the node names, times, links and unit.

    Raises:
        InputError: The input is invalid, ambiguous or past a size limit. The message names the cause.
    """
    read_options = ReadOptions.from_arguments(options)
    if read_options.timezone:
        validate_timezone(read_options.timezone)
    names = load_names(read_options)
    reader = _SeriesReader(read_options, len(names) if names else count_graph_nodes(graph))
    try:
        reader.read_source(
            series, excluded_paths=[_to_path(path) for path in (graph, read_options.names) if _is_path(path)]
        )
    except NoDataError as error:
        advice = f"; if it is the graph, provide it as {format_option('graph')}" if graph is None else ""
        raise InputError(f"{error}{advice}") from None
    table = merge_series(reader.parts, read_options)
    if names:
        table = _apply_names(table, names)

    node_index = NodeIndex(tuple(table.frame.columns), table.aliases)
    parsed_graph = reader.graph
    if graph is not None:
        parsed_graph = read_graph(_to_path(graph) if _is_path(graph) else graph, node_index, read_options)
    links = resolve_links(parsed_graph, node_index, read_options) if parsed_graph else None
    return _build_observation(table, links)


def _is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def _to_path(source: Any) -> Path:
    return Path(source).expanduser()


class _SeriesReader:
    """Collects the series of all sources in `parts`, and the first graph inside one in `graph`."""

    def __init__(self, options: ReadOptions, node_count: int | None) -> None:
        self.options = options
        self.node_count = node_count
        self.parts: list[SeriesTable] = []
        self.graph: Graph | None = None
        self._value_count = 0

    def read_source(self, source: Any, excluded_paths: list[Path]) -> None:
        sources = [source] if _is_path(source) else source
        if not (isinstance(sources, list | tuple) and all(map(_is_path, sources))):
            self._add_part(self._read_object(source, SourceContext(node_count=self.node_count)))
            return
        requested_paths = list(map(_to_path, sources))
        paths = list_paths(requested_paths, excluded_paths)
        for path in paths:
            with unpack_files(path, self.options) as files:
                for file in files:
                    context = SourceContext(file.stem, len(paths) > 1 or len(files) > 1, self.node_count)
                    is_incidental = context.is_one_of_many and file.path not in requested_paths
                    self._add_file(file, context, is_incidental)
        if not self.parts:
            raise NoDataError(f"no series in {', '.join(map(str, requested_paths))}")

    def _add_file(self, file: InputFile, context: SourceContext, is_incidental: bool) -> None:
        try:
            for part in self._read_file(file, context):
                self._add_part(part)
        except NoDataError as error:
            # A directory or an archive often has notes beside the data.
            if not (is_incidental and file.name.suffix.lower() == ".txt"):
                raise
            log_warning(f"{error}, so the file was skipped")

    def _add_part(self, part: SeriesTable) -> None:
        self.parts.append(part)
        self._value_count += part.frame.size
        check_value_count(self._value_count, part.origin, "read fewer files")

    def _read_file(self, file: InputFile, context: SourceContext) -> Iterator[SeriesTable]:
        options = self.options
        match file.format:
            case "json":
                yield self._read_document(load_json(file, options), file.origin, context)
            case "array":
                yield read_matrix(load_array(file, options), file.origin, context, options)
            case "parquet":
                yield read_table(Table.from_frame(load_parquet(file, options), file.origin), context, options)
            case "netcdf":
                yield read_netcdf(file, context, options)
            case "tsf":
                yield read_tsf(file, options)
            case "graphml":
                raise NoDataError(f"{file.origin}: GraphML holds no series")
            case _:
                yield from read_blocks(read_cells(file, options), context, options)

    def _read_object(self, source: Any, context: SourceContext) -> SeriesTable:
        if isinstance(source, pd.DataFrame | pd.Series):
            return read_table(Table.from_frame(pd.DataFrame(source), "the DataFrame"), context, self.options)
        if isinstance(source, np.ndarray):
            return read_matrix(source, "the array", context, self.options)
        xarray = sys.modules.get("xarray")
        if xarray and isinstance(source, xarray.DataArray | xarray.Dataset):
            dataset = source if isinstance(source, xarray.Dataset) else source.to_dataset(name=source.name or "value")
            return read_dataset(dataset, "the dataset", context, self.options)
        if not is_networkx_graph(source):
            return self._read_document(source, "the series", context)
        self.graph = convert_networkx_graph(source, "the series")
        nodes = [attributes | {"id": node} for node, attributes in source.nodes(data=True)]
        return read_document_series({"nodes": nodes, "graph": source.graph}, "the series", context, self.options)

    def _read_document(self, document: Any, origin: str, context: SourceContext) -> SeriesTable:
        series = read_document_series(document, origin, context, self.options)
        if self.graph is None and is_network_document(document):
            self.graph = read_document_graph(document, origin)
        return series


def _apply_names(table: SeriesTable, names: list[str]) -> SeriesTable:
    if table.has_names:
        raise InputError(f"{table.origin} names its nodes, so {format_option('names')} does not apply")
    if len(names) != table.frame.shape[1]:
        raise InputError(f"{format_option('names')} has {len(names):,} names for {table.frame.shape[1]:,} series")
    # An edge list may still refer to the columns by number, unless numbers are also the names.
    numbers = list(table.frame.columns)
    aliases = {} if set(numbers) & set(map(normalize_name, names)) else dict(zip(numbers, names, strict=True))
    return replace(table, frame=table.frame.set_axis(names, axis=1), aliases=aliases)


def _build_observation(table: SeriesTable, links: tuple[Link, ...] | None) -> Observation:
    """An empty column becomes a node only if the graph has an edge at it."""
    values, names = table.frame.to_numpy().T, list(table.frame.columns)
    is_dropped = np.array([name in table.empty_columns for name in names])
    if is_dropped.any():
        is_dropped &= np.isnan(values).all(axis=1)
        is_dropped[[node for link in links or () for node in (link.source, link.target)]] = False
    if is_dropped.any():
        log_warning(f"{table.origin}: ignored the empty column {format_quoted_list(compress(names, is_dropped))}")
        new_indices = (np.cumsum(~is_dropped) - 1).tolist()
        links = links and tuple(
            link._replace(source=new_indices[link.source], target=new_indices[link.target]) for link in links
        )
        values, names = values[~is_dropped], list(compress(names, ~is_dropped))

    times = table.frame.index.to_numpy()
    if times.dtype.kind == "M":
        times = times.astype("datetime64[us]")
    else:
        times = None if np.array_equal(times, np.arange(len(times))) else times.astype(np.float64)
    return Observation(np.array(values, order="C"), tuple(names), links, times, table.unit, table.timezone)
