import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from streasoner.readers import read, summarise
from synth.common.errors import InputError
from synth.common.observation import Link

SERIES = pd.DataFrame(np.arange(20.0).reshape(5, 4) ** 2, columns=["Mill", "7", "Weir", "Lake"])
EDGES = [("Weir", "Mill"), ("Mill", "7")]
MATRIX = pd.DataFrame(0, SERIES.columns, SERIES.columns)
MATRIX.loc["Weir", "Mill"] = MATRIX.loc["Mill", "7"] = 1
SHUFFLED = MATRIX.iloc[[3, 1, 0, 2], [2, 0, 3, 1]]


def get_edges(observation):
    return {tuple(edge) for edge in summarise(observation)["edges"]}


@pytest.mark.parametrize(
    "text",
    [
        "source,target,weight\nWeir,Mill,1\nMill,7,0.5\nLake,Mill,0\n",
        "Edges of the river\n\nTo;From\nMill;Weir\n7;Mill\n",
        "Weir Mill\nMill 7\n",
        "a,b\n weir ,MILL\nMill,7.0\nMill,Mill\nWeir,Mill\nLake,\n",
        "id_1,id_2,name_1,name_2\n0,1,Weir,Mill\n1,2,Mill,7\n",
        "from_id,from_name,to_id,to_name\n0,Weir,1,Mill\n1,Mill,2,7\n",
        "station,upstream_station\nMill,Weir\n7,Mill\nWeir,\n",
        "Gauge,Fed by\nMill,Weir\n7,Mill\nWeir,-\n",
        "gauge,receives from\nMill,Weir\n7,Mill\n",
        "gauge,is downstream of\nMill,Weir\n7,Mill\n",
        "gauge,Downstream from\nMill,Weir\n7,Mill\n",
        "gauge,upstream_of\nWeir,Mill\nMill,7\n",
        "gauge,tributary of\nWeir,Mill\nMill,7\n",
        "NextDownID,gauge,upstream_area\nMill,Weir,30.5\n7,Mill,80\nNA,7,91\n",
        "flows into,gauge\nMill,Weir\n7,Mill\n",
        "gauge,upstream,downstream\nWeir,,Mill\nMill,Weir,7\n7,Mill,\n",
        "from,to,distance\nWeir,Mill,0\nMill,7,2.5\n",
        MATRIX.T.rename_axis("to/from").to_csv(),
        SHUFFLED.to_csv(),
        MATRIX.to_csv(index=False),
        (MATRIX / 2).to_csv(index=False, header=False, sep=";", decimal=","),
    ],
)
def test_graph_formats_are_matched_by_name(write_file, text):
    observation = read(SERIES, write_file(text))
    assert get_edges(observation) == set(EDGES)
    assert len(observation.links) == 2
    assert summarise(observation)["isolated"] == ["Lake"]


def test_reads_graph_objects_graphml_and_node_link_json(tmp_path, write_file):
    graph = nx.DiGraph(EDGES)
    numbered = nx.convert_node_labels_to_integers(graph, label_attribute="name")
    nx.write_graphml(numbered, tmp_path / "g.graphml")
    document = write_file(json.dumps(nx.node_link_data(numbered, edges="links")), "g.json")
    listed = nx.to_pandas_edgelist(graph)
    listed.to_parquet(tmp_path / "g.parquet")
    for source in (graph, EDGES, listed, SHUFFLED, MATRIX.to_numpy(), document, *tmp_path.glob("g.*")):
        assert get_edges(read(SERIES, source)) == set(EDGES)


def test_undirected_edge_gives_two_links():
    both = {*EDGES, *(edge[::-1] for edge in EDGES)}
    assert get_edges(read(SERIES, nx.Graph(EDGES))) == get_edges(read(SERIES, EDGES, undirected=True)) == both


def test_absent_graph_differs_from_empty_graph(write_file):
    assert read(SERIES).links is None
    for empty in ([], nx.DiGraph(), write_file("source,target\n")):
        assert read(SERIES, empty).links == ()


def test_unknown_node_raises_unless_dropped(caplog):
    typo = [*EDGES, ("Lakke", "Mill")]
    with pytest.raises(InputError, match=r"'Lakke' \(the nearest is 'Lake'\).*--drop-unknown"):
        read(SERIES, typo)
    assert get_edges(read(SERIES, typo, drop_unknown=True)) == set(EDGES)
    assert "Lakke" in caplog.text


def test_ids_are_not_column_indices():
    with pytest.raises(InputError, match="no series is named '2', '0', '1'"):
        read(SERIES, [(2, 0), (0, 1)])


def test_ambiguous_graph_layout_raises(write_file):
    series, square = SERIES.to_numpy()[:, :3], write_file("0,1,5\n1,2,3\n0,2,1\n")
    with pytest.raises(InputError, match="--graph-layout"):
        read(series, square)
    assert read(series, square, graph_layout="edges").edges == [(0, 1), (1, 2), (0, 2)]


def test_reads_series_from_networkx_nodes():
    graph = nx.DiGraph([("a", "b")], times=["2024-01-01", "2024-01-02"], unit="mm")
    nx.set_node_attributes(graph, {"a": np.array([0, 2]), "b": [None, 4]}, "rain")
    summary = summarise(read(graph))
    assert (summary["edges"], summary["missing"], summary["unit"]) == ([["a", "b"]], 1, "mm")
    assert summary["peaks"]["b"] == {"value": 4, "time": "2024-01-02T00:00:00"}


def test_pytorch_geometric_temporal_names_follow_their_ids(write_file):
    document = {"node_ids": {"b": 1, "a": 0}, "edges": [[1, 0], [0, 0]], "FX": [[1, 2], [3, 4], [5, 6]]}
    observation = read(write_file(json.dumps(document), "a.json"))
    assert (observation.names, observation.values[0].tolist()) == (("a", "b"), [1, 3, 5])
    assert get_edges(observation) == {("b", "a")}


def test_graph_snapshots_are_sorted_numerically(write_file):
    days = {str(day): [[0, 1]] if day in (1, 2, 10) else [] for day in sorted(range(11), key=str)}
    document = {"edge_mapping": {"edge_index": days}, "y": [[1, 2]] * 11}
    assert read(write_file(json.dumps(document), "a.json")).links == (Link(0, 1, 1, 3), Link(0, 1, 10, None))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"nodes": [', "line 1"),
        ('{"nodes": [{"id": "a", "y": [1]}], "links": [{"source": "a"}]}', "'target' is missing"),
        ('{"nodes": [{"id": "a", "y": [1]}, {"id": "b", "y": [1, 2]}]}', "'b' has 2 values"),
        ('{"nodes": [{"id": "a", "q": [1], "h": [1]}]}', "--column"),
        ("3", "not node-link"),
    ],
)
def test_invalid_json_raises_with_cause(write_file, text, message):
    with pytest.raises(InputError, match=rf"a\.json.*{message}"):
        read(write_file(text, "a.json"))


@pytest.mark.parametrize(
    "text", ["node,input 1,input 2\nMill,Weir,Lake\n7,,\n", "node,fed by\nMill,Weir; Lake\n7,Mill\n"]
)
def test_row_may_list_several_neighbours(write_file, text):
    assert get_edges(read(SERIES, write_file(text))) >= {("Weir", "Mill"), ("Lake", "Mill")}


@pytest.mark.parametrize("header", ["station,neighbour", "head,tail", "station,connected to"])
def test_header_without_direction_raises(write_file, header):
    path = write_file(f"{header}\nMill,Weir\n7,Mill\n")
    with pytest.raises(InputError, match=r"which way.*--source-column"):
        read(SERIES, path)
    assert get_edges(read(SERIES, path, source_column=header.split(",")[1])) == set(EDGES)
    assert get_edges(read(SERIES, path, target_column=1)) == set(EDGES)
    assert len(get_edges(read(SERIES, path, undirected=True))) == 4


def test_unknown_first_pair_is_not_a_header():
    with pytest.raises(InputError, match="no series is named 'Pond', 'Ford'"):
        read(SERIES, [("Pond", "Ford"), *EDGES])


POSITIONS = np.array([0, 0, 3, 10])  # Mill and 7 are at one location
DISTANCES = pd.DataFrame(np.abs(POSITIONS[:, None] - POSITIONS), SERIES.columns, SERIES.columns)
DISTANCE_LIST = DISTANCES.stack().rename_axis(["from", "to"]).rename("km")


@pytest.mark.parametrize(
    "text",
    [
        DISTANCES.to_csv(),
        DISTANCES.to_csv(header=False, index=False),
        DISTANCE_LIST.to_csv(),
        DISTANCE_LIST[np.triu(np.ones((4, 4), dtype=bool), 1).reshape(-1)].to_csv(),
    ],
)
def test_distances_raise_unless_filtered(write_file, text):
    path = write_file(text)
    with pytest.raises(InputError, match=r"distances.*--max-distance.*--nearest"):
        read(SERIES, path)
    assert set(read(SERIES, path, max_distance=3).edges) == {(0, 1), (1, 0), (0, 2), (2, 0), (1, 2), (2, 1)}
    assert set(read(SERIES, path, nearest=1).edges) == {(0, 1), (1, 0), (2, 0), (3, 2)}
    assert len(read(SERIES, path, all_edges=True).edges) >= 6


def test_similarities_raise_unless_filtered():
    similarities = np.exp(-DISTANCES.to_numpy())
    with pytest.raises(InputError, match=r"similarities.*--min-weight"):
        read(SERIES, similarities)
    assert read(SERIES, similarities, min_weight=0.5).edges == [(0, 1), (1, 0)]


def test_complete_unweighted_matrix_is_adjacency():
    assert len(read(SERIES, 1 - np.eye(4)).edges) == 12


def test_filter_requires_weights():
    with pytest.raises(InputError, match="--nearest requires a number on each edge"):
        read(SERIES, EDGES, nearest=2)
