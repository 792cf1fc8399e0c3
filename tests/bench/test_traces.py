"""Reference chains of thought: every quoted value, node and edge is checked against the observation."""

import re
from collections import Counter
from dataclasses import replace
from functools import cache

import networkx as nx
import numpy as np
import pytest

import streasoner
from bench.config import DataSettings
from bench.generation.dataset import sample_items
from bench.numbering import Numbering
from bench.tasks.forecasting import write_forecast_trace
from bench.traces.compact import render_compact
from bench.traces.steps import TraceStep
from synth.generators.domain import load_domain

VALUE = r"-?\d+(?:\.\d+)?"
PAPER_SCENARIO_COUNT = 500


@cache
def get_link_phrase(domain_name):
    return load_domain(domain_name).get_dynamics().words.link


@cache
def get_paper_items():
    """Return the SFT items of the `paper` preset at `PAPER_SCENARIO_COUNT` scenarios."""
    settings = streasoner.load_config("paper").data
    return sample_items("sft", settings.split_sizes(PAPER_SCENARIO_COUNT)["sft"], settings=settings)


@cache
def get_items(suite, style):
    return sample_items("sft", 2 if suite == "field" else 25, 3, DataSettings(suite=suite, trace_style=style))


def check_values(item, sentence):
    """Check the values in `sentence`, which belong to the first node that it names. Return how many there are."""
    quotes = re.findall(rf"(?<!Node )(?<![\d.])({VALUE}) at step (\d+)", sentence)
    ranges = re.findall(rf"between ({VALUE}) and ({VALUE}) in steps (\d+) to (\d+)", sentence)
    summaries = re.findall(rf"from ({VALUE}) to ({VALUE}), with a median of ({VALUE})", sentence)
    quartiles = re.findall(rf"quartiles are ({VALUE}) and ({VALUE})", sentence)
    if not (quotes or ranges or summaries or quartiles):
        return 0
    series = item.observation.values[int(re.search(r"Node (\d+)", sentence)[1])]
    pairs = [(value, series[int(step)]) for value, step in quotes]
    for low, high, first, last in ranges:
        window = series[int(first) : int(last) + 1]
        pairs += [(low, np.nanmin(window)), (high, np.nanmax(window))]
    for quoted in summaries:
        pairs += zip(quoted, np.nanquantile(series, [0, 1, 0.5]), strict=True)
    for quoted in quartiles:
        pairs += zip(quoted, np.nanquantile(series, [0.25, 0.75]), strict=True)
    for quoted, expected in pairs:
        assert float(quoted) == pytest.approx(expected, rel=1e-3), sentence
    if change := re.search(rf"from ({VALUE}) at step (\d+) to a (peak|trough) of ({VALUE}) at step (\d+)", sentence):
        start, extremum = series[int(change[2])], series[int(change[5])]
        assert int(change[2]) < int(change[5]) and (extremum > start) == (change[3] == "peak"), sentence
    return len(pairs)


def check_edges(item, sentence, link):
    """Check the edges and paths that `sentence` states or denies. Return how many there are."""
    graph = nx.DiGraph(item.observation.edges)
    graph.add_nodes_from(range(item.observation.nodes))
    is_static = all(edge.start == 0 and edge.stop is None for edge in item.observation.links or ())
    results = []
    if match := re.fullmatch(rf"(?:Only )?Node (\d+) {link} Node (\d+)(.*)", sentence):
        parents = {int(match[1]), *map(int, re.findall(r"\d+", match[3]))}
        expected = set(graph.predecessors(int(match[2])))
        results.append(parents == expected if is_static else parents <= expected)
    if match := re.fullmatch(rf"In the graph, no .* {link} Node (\d+)\.", sentence):
        results.append(not is_static or not graph.in_degree(int(match[1])))
    if match := re.match(r"Node (\d+) reacts .*? Node (\d+), so", sentence):
        results.append(graph.has_edge(int(match[2]), int(match[1])))
    if match := re.search(r"no edge from Node (\d+) to Node (\d+)", sentence):
        results.append(not is_static or not graph.has_edge(int(match[1]), int(match[2])))
    if match := re.search(r"no path leads from Node (\d+) to Node (\d+)", sentence):
        results.append(not nx.has_path(graph, int(match[1]), int(match[2])))
    if match := re.search(r"names Node (\d+), which (?:is upstream|only relays)", sentence):
        results.append(nx.has_path(graph, int(match[1]), item.query.nodes[0]))
    assert all(results), sentence
    assert item.has_graph or not results, sentence
    return len(results)


def check_prose(items):
    counts = Counter()
    for item in items:
        link = get_link_phrase(item.domain) if item.difficulty else "feeds"
        assert all(int(node) < item.observation.nodes for node in re.findall(r"Node (\d+)", item.trace))
        assert not re.search(r"\b(nan|None|inf)\b", item.trace), item.trace
        for sentence in re.split(r"(?<=\.) ", item.trace):
            counts["values"] += check_values(item, sentence)
            counts["edges"] += check_edges(item, sentence, link)
        if item.options and item.trace and "best guess" not in item.trace:
            assert item.trace.endswith(f"The answer is {item.answer}: {item.options[item.letters.index(item.answer)]}.")
            assert f"Option {item.answer}" not in item.trace
    return counts


def test_paper_traces_have_a_large_vocabulary_and_enough_length():
    words = [re.findall(r"[a-z]+(?:-[a-z]+)*", item.trace.lower()) for item in get_paper_items()]
    assert len({word for trace_words in words for word in trace_words}) >= 700
    assert np.median([len(trace_words) for trace_words in words]) >= 90


def test_paper_traces_quote_only_observed_values_nodes_and_edges():
    items = get_paper_items()
    counts = check_prose(items)
    assert counts["values"] > 3 * len(items) and counts["edges"] > len(items)


@pytest.mark.parametrize("suite", ["standard", "hard", "field"])
def test_prose_changes_only_the_traces(suite):
    prose_items, compact_items = get_items(suite, "prose"), get_items(suite, "compact")
    assert check_prose(prose_items)["values"] > len(prose_items)
    assert [(item.question, item.options, item.answer) for item in prose_items] == [
        (item.question, item.options, item.answer) for item in compact_items
    ]


def test_checks_detect_a_wrong_value_and_a_wrong_edge():
    item = next(item for item in get_items("standard", "prose") if item.form == "source" and item.has_graph)
    observation = item.observation
    for changes in ({"values": observation.values * 1.01}, {"links": ()}):
        with pytest.raises(AssertionError):
            check_prose([replace(item, observation=replace(observation, **changes))])


def test_compact_hard_traces_quote_real_arrivals_and_parents():
    items = [item for item in get_items("hard", "compact") if item.options]
    assert len({item.form for item in items}) == 8
    is_arrival = []
    for item in items:
        assert item.trace.endswith(f"({item.answer}).") or item.trace == "No graph is given."
        for node, parents in re.findall(r"Node (\d+) fed by ([\d, ]+|none)\.", item.trace):
            assert item.has_graph and list(map(int, re.findall(r"\d+", parents))) == item.observation.parents(int(node))
        for node, verb, step in re.findall(r"Node (\d+) (?:also )?(peaks|dips) at (\d+)\.", item.trace):
            is_arrival.append((int(node), int(step), 1 if verb == "peaks" else -1) in item.arrivals)
    assert np.mean(is_arrival) > 0.85  # `arrivals` omits the peaks that are lower than the noise


@pytest.mark.parametrize("style", ["compact", "prose"])
@pytest.mark.parametrize("suite", ["standard", "field"])
def test_forecast_trace_is_a_function_of_the_history(suite, style):
    forecasts = [item for item in get_items(suite, style) if item.kind == "forecast"]
    assert forecasts
    for item in forecasts:
        assert write_forecast_trace(replace(item, answer="[0.0]"), style) == item.trace


def test_renumbering_reaches_every_node_and_step_of_a_compact_trace():
    numbering = Numbering(tuple(range(1000, 1020)), 5000)
    for item in get_items("standard", "compact") + get_items("hard", "compact"):
        without_durations = re.sub(r"lag (is|of) \d+|\d+ steps?\b|[-+]\d+%", "", numbering.apply(item.trace))
        assert all(int(number) >= 1000 for number in re.findall(r"\d+", without_durations)), item.trace


def test_dense_alignment_answers_use_the_clauses_of_compact_traces():
    settings = DataSettings(suite="basic", align_forms=("window_summary", "series_summary"))
    items = sample_items("align", 3, settings=settings)
    assert {item.form for item in items} == {"window_summary", "series_summary"}
    for item in items:
        peaks = re.findall(r"Node (\d+) (?:first )?(peaks|dips) at (\d+)", item.answer)
        assert all((int(node), int(step), 1 if verb == "peaks" else -1) in item.arrivals for node, verb, step in peaks)
        if item.form == "window_summary":
            assert item.answer.count("fed by") == item.observation.nodes


def test_unknown_step_type_raises():
    with pytest.raises(TypeError, match="TextStep"):
        render_compact([TraceStep()])
