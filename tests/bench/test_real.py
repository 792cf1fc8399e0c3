"""Questions about a measured network, checked against its series and graph."""

import json
import subprocess
import sys
from collections import Counter
from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import streasoner
from bench.generation.excerpts import ExcerptSource, Period, choose_resolution, downsample
from bench.item import SPLITS
from bench.scoring.baselines import choice_baselines
from bench.scoring.metrics import score_completion
from bench.scoring.parsing import format_completion
from streasoner import InputError, Link, Observation

HOUR, START = np.timedelta64(1, "h"), np.datetime64("2024-03-01T00:00", "us")
SMALL_COUNTS = ["data.real.forecasts=60", "data.real.readings=30"]


def create_river(nodes=16, steps=400, seed=0, lag=3):
    """A binary tree that drains to node 0. Each node is the sum of its delayed parents and a walk of its own."""
    values = np.random.default_rng(seed).normal(size=(nodes, steps + 10 * lag)).cumsum(1) + 100
    links = tuple(Link(node, (node - 1) // 2) for node in range(1, nodes))
    for source, target, *_ in reversed(links):
        values[target, lag:] += values[source, :-lag]
    names = tuple(f"gauge {node}" for node in range(nodes))
    return Observation(values[:, -steps:].round(3), names, links, START + HOUR * np.arange(steps), "m", "Europe/Berlin")


def generate_and_load(directory, observation, *settings):
    card = streasoner.generate(directory, streasoner.load_config(None, [*SMALL_COUNTS, *settings]), series=observation)
    return card, {split: list(streasoner.load_items(directory, split)) for split in SPLITS}


def locate_excerpt(item, network):
    """Return the network's nodes that an item shows, and its first step, from its names and dates alone."""
    excerpt = item.observation
    return [network.names.index(name) for name in excerpt.names], int((excerpt.times[0] - START) / HOUR)


def select_task(items, task):
    selected = [item for item in items if item.task == task]
    assert selected
    return selected


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    network = create_river()
    network.values[np.random.default_rng(1).random(network.values.shape) < 0.03] = np.nan
    return network, *generate_and_load(tmp_path_factory.mktemp("real") / "data", network)


def test_forecasts_and_lookups_match_the_source_series(dataset):
    network, _, splits = dataset
    for item in select_task(splits["test"] + splits["sft"], "T4"):
        nodes, start = locate_excerpt(item, network)
        cut, answer = start + item.observation.steps, json.loads(item.answer)
        np.testing.assert_array_equal(item.observation.values, network.values[nodes, start:cut])
        assert answer == network.values[nodes[0], cut : cut + len(answer)].tolist()
        assert f" {len(answer)} steps" in item.question
        assert nodes[1:] == network.parents(nodes[0])
        assert (item.observation.unit, item.observation.timezone) == ("m", "Europe/Berlin")
        assert score_completion(item, format_completion(item), {}).score == 0
    for item in select_task(splits["test"] + splits["align"], "align"):
        node, step, _ = item.evidence[0]
        series = item.observation.values[node]
        assert f"Node {node} " in item.question
        if item.form == "peak":
            assert int(item.answer) == np.nanargmax(series)
        else:
            assert f"step {step}" in item.question
            assert float(item.answer) == pytest.approx(series[step], rel=1e-3)


def test_directions_are_true_balanced_and_show_nothing_but_the_series(dataset):
    network, _, splits = dataset
    graph = nx.DiGraph(network.edges)
    for split in ("sft", "validation", "test"):
        items = select_task(splits[split], "T6")
        for item in items:
            (a, b), _ = locate_excerpt(item, network)
            is_unlinked = not nx.has_path(graph, a, b) and not nx.has_path(graph, b, a)
            option = item.options[item.letters.index(item.answer)]
            assert {"Node 0 drives Node 1": graph.has_edge(a, b), "Node 1 drives Node 0": graph.has_edge(b, a)}.get(
                option, is_unlinked
            )
            assert item.observation.links is None
            np.testing.assert_allclose(np.nanmean(item.observation.values, 1), 0, atol=1e-9)
            np.testing.assert_allclose(np.nanstd(item.observation.values, 1), 1)
        counts_by_text = Counter((item.question, item.options, item.answer) for item in items)
        assert all(
            counts_by_text[*words, letter] == count for (*words, _), count in counts_by_text.items() for letter in "ABC"
        )


@pytest.mark.parametrize("steps", [61, 250, 1700])
def test_scored_items_do_not_overlap_earlier_splits(tmp_path, steps):
    network = create_river(steps=steps, seed=steps)
    _, splits = generate_and_load(tmp_path / "data", network, "data.real.resolution=1")
    previous_stop, pairs_seen = 0, set()
    for part in (splits["align"] + splits["sft"] + splits["rl"], splits["validation"], splits["test"]):
        ends, pairs = [], set()
        for item in part:
            nodes, start = locate_excerpt(item, network)
            end = start + item.observation.steps
            assert (end if item.task == "T4" else start) >= previous_stop
            ends.append(end + (len(json.loads(item.answer)) if item.task == "T4" else 0))
            pairs |= {frozenset(nodes)} if item.task == "T6" else set()
        assert not pairs & pairs_seen
        previous_stop, pairs_seen = max(ends), pairs_seen | pairs


def test_items_on_one_pair_or_one_target_time_are_resampled_together(dataset):
    network, _, splits = dataset
    groups = {}
    for item in splits["test"]:
        nodes, start = locate_excerpt(item, network)
        keys = {"T6": [frozenset(nodes)], "T4": [start + step for step in range(*item.query.window or (0,))]}
        for key in keys.get(item.task, ()):
            assert groups.setdefault(key, item.scenario) == item.scenario
    assert len(set(groups.values())) > 10


def test_forecast_excerpt_ignores_later_edges_and_values():
    network = create_river(nodes=8)
    network.values[1:3, :100] = network.values[0, :100] + np.random.default_rng(0).normal(size=(2, 100))
    links = (*(Link(node, 0) for node in (1, 2, 3)), Link(4, 0, 0, 50), Link(5, 0, 100))
    changed = network.values.copy()
    changed[3, 100:] = changed[0, 100:]
    excerpt = [
        ExcerptSource(replace(network, values=values, links=links)).extract_neighbourhood(0, Period(4, 100), 2)
        for values in (network.values, changed)
    ]
    assert excerpt[0].names == excerpt[1].names
    assert set(excerpt[0].names) == {"gauge 0", "gauge 1", "gauge 2"}  # the parents that have moved like it so far
    assert excerpt[0].links == (Link(1, 0), Link(2, 0))


def test_temporary_edge_is_neither_positive_nor_negative(tmp_path):
    network = replace(create_river(nodes=4), links=(Link(1, 0), Link(2, 3, 0, 10)))
    _, splits = generate_and_load(tmp_path / "data", network, "data.real.shares={train: 0, validation: 0}")
    assert {frozenset(locate_excerpt(item, network)[0]) for item in select_task(splits["test"], "T6")} & {
        frozenset((0, 1)),
        frozenset((2, 3)),
    } == {frozenset((0, 1))}


def test_constant_and_empty_series_are_not_asked_about(tmp_path):
    network = create_river()
    network.values[3], network.values[4] = 7.0, np.nan
    _, splits = generate_and_load(tmp_path / "data", network)
    for item in (item for items in splits.values() for item in items):
        assert not {3, 4} & set(locate_excerpt(item, network)[0][: 2 if item.task == "T6" else 1])


@pytest.mark.parametrize(
    ("links", "message"),
    [(None, "no graph"), ((Link(0, 1), Link(1, 0)), "one-way"), ((Link(0, 1), Link(1, 2)), "no path")],
)
def test_the_card_says_why_there_are_no_directions(tmp_path, links, message):
    card, _ = generate_and_load(tmp_path / "data", replace(create_river(nodes=3), links=links))
    assert set(card["items"]["test"]) == {"T4", "align"}
    assert message in card["notes"][0]


def test_only_smooth_long_series_are_downsampled():
    steps = np.arange(6000)
    smooth = Observation(np.sin(steps / 500)[None], ("a",), (), START + np.timedelta64(15, "m") * steps)
    assert choose_resolution(smooth) == 6
    assert choose_resolution(smooth.head(3000)) == 4
    assert choose_resolution(smooth.head(1000)) == 1
    assert choose_resolution(replace(smooth, values=np.random.default_rng(0).normal(size=(1, 6000)))) == 1
    with_missing = Observation(np.array([[1, 3, np.nan, 5, np.nan, np.nan, 9]]), ("a",))
    np.testing.assert_array_equal(downsample(with_missing, 2).values, [[2, 5, np.nan]])


def test_the_baselines_find_a_day_long_lead_and_the_smoother_series_and_can_say_neither(dataset):
    item = select_task(dataset[2]["test"], "T6")[0]
    walk, other = np.random.default_rng(0).normal(size=(2, 900)).cumsum(1)

    def run_baselines(first, second, minutes=60):
        times = START + np.timedelta64(minutes, "m") * np.arange(len(first))
        return choice_baselines(
            replace(item, observation=Observation(np.array([first, second]), ("a", "b"), None, times))
        )

    assert run_baselines(walk[24:], walk[:-24])["lagged_correlation"] == "A"
    assert run_baselines(walk[:-90], walk[90:], minutes=15)["lagged_correlation"] == "B"
    assert run_baselines(walk, other)["lagged_correlation"] == "C"
    smoothed = np.convolve(walk, np.ones(5), "valid")
    assert run_baselines(walk[4:], smoothed)["smoother_downstream"] == "A"
    assert run_baselines(smoothed, walk[4:])["smoother_downstream"] == "B"
    assert run_baselines(walk[4:], -smoothed)["smoother_downstream"] == "C"


def test_existing_dataset_is_reused_only_for_the_same_series(tmp_path):
    network = create_river(nodes=4)
    card, _ = generate_and_load(tmp_path / "data", network)
    assert generate_and_load(tmp_path / "data", network)[0] == card
    with pytest.raises(InputError, match="was made with series"):
        generate_and_load(tmp_path / "data", create_river(nodes=4, seed=1))
    with pytest.raises(InputError, match="was made with series"):
        streasoner.generate(tmp_path / "data", "smoke")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"series": create_river(steps=11)}, "11 steps"),
        ({"series": replace(create_river(), values=np.ones((16, 400)))}, "constant"),
        ({"series": create_river(), "format": "stbench"}, "stbench"),
        ({"graph": "edges.csv"}, "needs `series`"),
    ],
)
def test_invalid_input_raises_and_writes_nothing(tmp_path, arguments, message):
    with pytest.raises(InputError, match=message):
        streasoner.generate(tmp_path / "data", **arguments)
    assert not list(tmp_path.iterdir())


def test_cli_reads_several_paths_without_torch_and_output_can_be_scored(tmp_path):
    network = create_river(nodes=3, steps=120)
    paths = [tmp_path / f"{name}.csv" for name in network.names]
    for path, series in zip(paths, network.values, strict=True):
        pd.DataFrame({"time": network.times, "level": series}).to_csv(path, index=False)
    (tmp_path / "edges.csv").write_text("source,target\ngauge 1,gauge 0\ngauge 2,gauge 0\n")
    script = "import sys; sys.modules['torch'] = None; from streasoner.cli import main; main()"
    flags = [
        "--from",
        *paths,
        "--graph",
        tmp_path / "edges.csv",
        "--out",
        tmp_path / "data",
        "--test-only",
        "--unit",
        "cm",
    ]
    subprocess.run([sys.executable, "-c", script, "generate", *flags], check=True)

    items = list(streasoner.load_items(tmp_path / "data"))
    assert select_task(items, "T4")[0].observation.unit == "cm"
    completions = (json.dumps({"idx": idx, "response": format_completion(item)}) for idx, item in enumerate(items))
    (tmp_path / "replies.jsonl").write_text("\n".join(completions))
    tasks = streasoner.evaluate(tmp_path / "data", tmp_path / "eval", predictions=tmp_path / "replies.jsonl")["tasks"]
    assert (tasks["T6"]["accuracy"], tasks["align"]["accuracy"], tasks["T4"]["mae"]) == (1, 1, 0)
    assert {"lagged_correlation", "smoother_downstream"} <= tasks["T6"]["baselines_ci95"].keys()


def test_the_elbe_is_asked_hourly_about_every_edge(tmp_path, shared_data):
    config = streasoner.load_config(None, [*SMALL_COUNTS, "data.real.shares={train: 0, validation: 0}"])
    directory = shared_data / "elbe_flood"
    card = streasoner.generate(
        tmp_path / "data", config, series=directory / "series.csv", graph=directory / "edges.csv"
    )
    assert card["measured"]["step_seconds"] == 3600
    assert card["items"]["test"]["T6"] == 3 * 42
