"""A random network, written in every supported form, reads back as the same observation."""

import json
import zipfile
from dataclasses import dataclass
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from streasoner.readers import read

NAME_STYLES = ["{}", "0{}", "Gauge {}", "DE|{}", "Mühle; {}", "x{}, north"]
STEPS = ["15min", "1h", "7h", "1D", "7D"]


@dataclass
class Network:
    frame: pd.DataFrame
    edges: list[tuple[str, str]]
    step: str
    directory: Path

    @property
    def long_frame(self):
        return self.frame.melt(ignore_index=False, var_name="station").reset_index()

    @property
    def adjacency(self):
        return nx.to_pandas_adjacency(self.graph, list(self.frame))

    @property
    def graph(self):
        graph = nx.DiGraph()
        graph.add_nodes_from(self.frame)
        graph.add_edges_from(self.edges)
        return graph

    @property
    def time_options(self):
        return {"start": self.frame.index[0], "step": self.step}

    def write(self, name, writer):
        """Write `name` with `writer`, which is its text or a function of its path."""
        path = self.directory / name
        path.parent.mkdir(exist_ok=True)
        if isinstance(writer, str):
            path.write_text(writer)
        else:
            writer(path)
        return path


def generate_network(seed, directory):
    rng = np.random.default_rng(seed)
    node_count, step_count = rng.integers(4, 8), rng.choice([12, 130])
    values = rng.normal(size=(step_count, node_count)) * 10.0 ** rng.integers(-6, 9)
    values[1:-1][rng.random(values[1:-1].shape) < 0.2] = np.nan
    names = sorted(NAME_STYLES[seed % len(NAME_STYLES)].format(n) for n in 100 + rng.permutation(900)[:node_count])
    step = STEPS[seed % len(STEPS)]
    times = pd.date_range("2021-12-30", periods=step_count, freq=step, name="time")
    order = rng.permutation(node_count)
    edges = [(names[order[node]], names[order[rng.integers(node)]]) for node in range(1, node_count)]
    return Network(pd.DataFrame(values, times, names), edges, step, directory)


def write_sensor_files(network, suffix):
    for name in network.frame:
        network.write(f"sensors/{name}{suffix}", network.frame[name].rename("flow").to_csv)
    return network.directory / "sensors"


def write_archive(network, path):
    with zipfile.ZipFile(path, "w") as archive:
        for name in network.frame:
            archive.writestr(f"{name}.csv", network.frame[name].rename("flow").to_csv())


def format_blocks(network):
    blocks = network.long_frame.groupby("station")
    return "".join("# next site\n" + block.to_csv(sep="\t", index=False) for _, block in blocks)


def format_tsf(network):
    frequency = f"{pd.Timedelta(network.step).total_seconds() / 60:.0f}_minutes".replace("10080_minutes", "weekly")
    header = f"@attribute series_name string\n@attribute start_timestamp date\n@frequency {frequency}\n@data\n"
    start = f"{network.frame.index[0]:%Y-%m-%d %H-%M-%S}"
    rows = [f"{name}:{start}:{','.join(map(repr, values))}" for name, values in network.frame.items()]
    return header + "\n".join(rows).replace("nan", "?")


def format_node_link(network):
    nodes = [{"id": name, "y": values.replace(np.nan, None).tolist()} for name, values in network.frame.items()]
    return json.dumps({"nodes": nodes, "times": list(map(str, network.frame.index))})


def format_geometric_temporal(network):
    node_ids = {name: index for index, name in enumerate(network.frame)}
    return json.dumps({"node_ids": node_ids, "FX": network.frame.to_numpy().tolist()})


def stack_quantities(network):
    return pd.concat({"flow": network.frame, "level": network.frame * 2}, axis=1).swaplevel(axis=1)


def stack_parameters(network):
    return pd.concat(
        [network.long_frame.assign(parameter="level", value=1.0), network.long_frame.assign(parameter="flow")]
    )


def convert_to_xarray(network):
    return xr.DataArray(network.frame, dims=("time", "station"), name="flow")


# Each form maps a network to the `series` argument and the options.
SERIES_FORMS = {
    "dataframe": lambda n: (n.frame, {}),
    "long dataframe": lambda n: (n.long_frame, {}),
    "xarray": lambda n: (convert_to_xarray(n), {}),
    "csv": lambda n: (n.write("a.csv", n.frame.to_csv), {}),
    "decimal commas": lambda n: (
        n.write("a.csv", n.frame.to_csv(sep=";", decimal=",", date_format="%d.%m.%Y %H:%M")),
        {},
    ),
    "tabs": lambda n: (n.write("a.tsv", n.frame[::-1].to_csv(sep="\t")), {}),
    "bars": lambda n: (n.write("a.txt", n.long_frame.to_csv(sep="|", index=False)), {}),
    "spaces": lambda n: (n.write("a.txt", n.frame.to_csv(sep=" ", na_rep="NA")), {}),
    "long": lambda n: (n.write("a.csv", n.long_frame.to_csv(index=False)), {}),
    "parameters": lambda n: (n.write("a.csv", stack_parameters(n).to_csv(index=False)), {"column": "flow"}),
    "two header rows": lambda n: (n.write("a.csv", stack_quantities(n).to_csv), {"column": "flow"}),
    "column multiindex": lambda n: (stack_quantities(n), {"column": "flow"}),
    "dates as columns": lambda n: (n.write("a.csv", n.frame.T.rename_axis("area").to_csv), {}),
    "blocks": lambda n: (n.write("a.rdb", format_blocks(n)), {}),
    "undated": lambda n: (n.write("a.csv", n.frame.reset_index(drop=True).to_csv(index_label="step")), n.time_options),
    "directory": lambda n: (write_sensor_files(n, ".txt"), {}),
    "directory of gzip": lambda n: (write_sensor_files(n, ".csv.gz"), {}),
    "zip": lambda n: (n.write("a.zip", lambda path: write_archive(n, path)), {}),
    "bzip2": lambda n: (n.write("a.csv.bz2", n.frame.to_csv), {}),
    "xz": lambda n: (n.write("a.csv.xz", n.frame.to_csv), {}),
    "excel": lambda n: (n.write("a.xlsx", n.frame.to_excel), {}),
    "parquet": lambda n: (n.write("a.parquet", n.frame.to_parquet), {}),
    "netcdf": lambda n: (n.write("a.nc", convert_to_xarray(n).to_netcdf), {}),
    "hdf5": lambda n: (n.write("a.h5", lambda path: convert_to_xarray(n).T.to_netcdf(path, group="data")), {}),
    "tsf": lambda n: (n.write("a.tsf", format_tsf(n)), {}),
    "records": lambda n: (n.write("a.json", json.dumps(n.long_frame.to_dict("records"), default=str)), {}),
    "node-link": lambda n: (n.write("a.json", format_node_link(n)), {}),
    "geometric temporal": lambda n: (n.write("a.json", format_geometric_temporal(n)), n.time_options),
    "npy": lambda n: (
        n.write("a.npy", lambda path: np.save(path, n.frame)),
        {"names": n.frame.columns} | n.time_options,
    ),
    "npz": lambda n: (
        n.write("a.npz", lambda path: np.savez(path, n.frame.T)),
        {"names": n.write("ids.txt", pd.Series(n.frame.columns, name="id").to_csv(index=False))} | n.time_options,
    ),
    "bare text": lambda n: (
        n.write("a.txt", lambda path: np.savetxt(path, n.frame)),
        {"names": n.frame.columns} | n.time_options,
    ),
}


def format_edges(network, columns, **options):
    return pd.DataFrame(network.edges, columns=columns)[sorted(columns)].to_csv(index=False, **options)


GRAPH_FORMS = {
    "pairs": lambda n: n.edges,
    "networkx": lambda n: n.graph,
    "array": lambda n: n.adjacency.to_numpy(),
    "edge list": lambda n: n.write("g.csv", format_edges(n, ["source", "target"])),
    "target first": lambda n: n.write("g.csv", format_edges(n, ["upstream_station", "station"], sep=";")),
    "no header": lambda n: n.write("g.txt", format_edges(n, ["a", "b"], sep="\t", header=False)),
    "matrix": lambda n: n.write("g.csv.gz", n.adjacency[::-1].to_csv),
    "bare matrix": lambda n: n.write("g.txt", lambda path: np.savetxt(path, n.adjacency)),
    "excel": lambda n: n.write("g.xlsx", n.adjacency.to_excel),
    "parquet": lambda n: n.write("g.parquet", nx.to_pandas_edgelist(n.graph).to_parquet),
    "graphml": lambda n: n.write("g.graphml", lambda path: nx.write_graphml(n.graph, path)),
    "node-link": lambda n: n.write("g.json", json.dumps(nx.node_link_data(n.graph))),
}
SEEDS = range(len(NAME_STYLES))


@pytest.mark.parametrize("form", SERIES_FORMS)
def test_series_round_trip(tmp_path_factory, form):
    for seed in SEEDS:
        network = generate_network(seed, tmp_path_factory.mktemp("network"))
        series, options = SERIES_FORMS[form](network)
        observation = read(series, **options)
        assert observation.names == tuple(network.frame), seed
        np.testing.assert_allclose(observation.values, network.frame.T, rtol=1e-15 if form == "excel" else 0)
        np.testing.assert_array_equal(observation.times, network.frame.index)


@pytest.mark.parametrize("form", GRAPH_FORMS)
def test_graph_round_trip(tmp_path_factory, form):
    for seed in SEEDS:
        network = generate_network(seed, tmp_path_factory.mktemp("network"))
        observation = read(network.frame, GRAPH_FORMS[form](network))
        edges = [(observation.names[source], observation.names[target]) for source, target in observation.edges]
        assert sorted(edges) == sorted(network.edges), seed
