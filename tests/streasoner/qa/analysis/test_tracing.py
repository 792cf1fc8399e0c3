"""Event tracing on simulated networks with known routes, and on real rivers."""

import numpy as np
import pandas as pd
import pytest

from streasoner import Link, Observation, read
from streasoner.qa.analysis.causes import (
    answer_downstream_effects,
    answer_network_event,
    answer_root_cause,
    check_path,
    check_root_cause,
)
from streasoner.qa.analysis.context import AnalysisContext
from streasoner.qa.analysis.counterfactuals import answer_what_if
from streasoner.qa.analysis.lags import estimate_lag, find_peak_delay
from streasoner.qa.results import compute_verdict
from tests.analysis_cases import make_context
from tests.river_cases import make_pulse

STEP_COUNT = 300


def make_network(pulses, edges):
    """Each node has noise and its list of (height, peak) pulses."""
    rng = np.random.default_rng(0)
    series = {
        name: rng.normal(5, 0.1, STEP_COUNT) + sum(height * make_pulse(STEP_COUNT, peak, 4) for height, peak in parts)
        for name, parts in pulses.items()
    }
    return make_context(series, [tuple(edge) for edge in edges.split()])


def test_two_tributaries_are_both_origins_and_quiet_one_is_not():
    pulses = {"A": [(30, 100)], "B": [(20, 101)], "C": [], "D": [(30, 104), (20, 105)], "E": [(50, 109)]}
    context = make_network(pulses, "AD BD CD DE")
    result = answer_root_cause(context, 4, None, 1)
    assert result.verdict == "supported" and result.answer.startswith("A and B. ")
    assert list(result.table["from"]) == ["", "", "A, B", "D"]
    verdicts = [compute_verdict(check_root_cause(context, 4, None, 1, node)) for node in range(4)]
    assert verdicts == ["supported", "cannot_tell", "contradicted", "cannot_tell"]
    assert compute_verdict(check_path(context, 4, None, 1, [1, 3])) == "supported"
    assert compute_verdict(check_path(context, 4, None, 1, [2, 3])) == "contradicted"
    assert answer_root_cause(context, 4, None, 1, candidates=[1]).answer.startswith("Yes. B peaks")
    assert answer_root_cause(context, 4, None, 1, candidates=[2]).answer.startswith("No. ")
    assert "would be lost or much smaller" in answer_what_if(context, (0, 3), [4], None, 0).answer
    assert answer_what_if(context, (2, 2), [], None, 0).answer.startswith("No recorded event")


def test_two_parents_that_each_explain_whole_event_are_ambiguous():
    context = make_network({"A": [(30, 100)], "B": [(30, 97)], "C": [(30, 105)]}, "AC BC")
    assert answer_root_cause(context, 2, None, 1).verdict == "cannot_tell"


@pytest.mark.parametrize(("edges", "expected"), [("AB", "supported"), ("AB BA", "cannot_tell")])
def test_same_step_arrival_needs_one_way_edge(edges, expected):
    result = answer_root_cause(make_network({"A": [(30, 100)], "B": [(30, 100.1)]}, edges), 1, None, 1)
    assert result.verdict == expected
    assert ("reaches B within 1 hour" in result.answer) == (expected == "supported")


def test_not_seen_is_said_only_of_examined_quiet_nodes():
    pulses = {"A": [(30, 100)], "B": [(30, 104)], "C": [], "D": [(30, 112)], "E": [], "F": [(30, 112)]}
    context = make_network(pulses, "AB BC CD BE EF")
    context.observation.values[4, 80:140] = np.nan
    answer = answer_downstream_effects(context, 0, None, 1).answer
    assert answer.startswith("B and F. ")
    assert answer.endswith(
        "It was not seen at C. At E it cannot be told apart from other changes. "
        "It was not followed to 1 node further downstream."
    )


def test_edge_that_was_absent_at_the_time_carries_nothing():
    values = make_network({"A": [(30, 100)], "B": [(30, 104)]}, "AB").observation.values
    context = AnalysisContext(Observation(values, ("A", "B"), (Link(0, 1, 250),)))
    assert compute_verdict(check_root_cause(context, 1, None, 1, 0)) == "contradicted"


@pytest.mark.parametrize("seed", range(12))
def test_origins_and_routes_of_random_tree(seed):
    """Two headwaters flood. Each edge delays its inflow by up to 3 steps, often by less than one."""
    rng, node_count = np.random.default_rng(seed), 14
    children = {node: int(rng.integers(max(node - 4, 0), node)) for node in range(1, node_count)}
    origins = rng.choice(sorted(children.keys() - children.values()), 2, replace=False).tolist()
    lags = rng.uniform(0, 3, node_count)
    values, true_edges = rng.normal(5, 0.1, (node_count, STEP_COUNT)), set()
    for node in origins:
        peak, height = rng.uniform(100, 103), rng.uniform(25, 40)
        values[node] += height * make_pulse(STEP_COUNT, peak, 5)
        while node:
            true_edges.add((str(node), str(children[node])))
            peak, node = peak + lags[node], children[node]
            values[node] += height * make_pulse(STEP_COUNT, peak, 5)
    edges = [(str(node), str(child)) for node, child in children.items()]
    result = answer_network_event(make_context({str(n): row for n, row in enumerate(values)}, edges), None, 0)
    assert result.verdict == "supported"
    assert sorted(result.facts.nodes) == sorted(origins)
    # A tributary that peaks after the confluence is reported as possible, not as confirmed.
    confirmed, possible = (get_table_edges(result.table, column) for column in ("from", "possibly_from"))
    assert confirmed | possible == true_edges and len(possible) <= 1


def get_table_edges(table, column):
    return {(source, row["node"]) for _, row in table.iterrows() for source in row[column].split(", ") if source}


def load_river(directory):
    return AnalysisContext(read(directory / "series.csv", directory / "edges.csv"))


@pytest.fixture(scope="module")
def danube(shared_data):
    return load_river(shared_data / "danube")


@pytest.fixture(scope="module")
def elbe(shared_data):
    return load_river(shared_data / "elbe_flood")


def get_month_window(context, month):
    steps = np.flatnonzero(context.time_index.times.to_period("M") == pd.Period(month))
    return int(steps[0]), int(steps[-1]) + 1


def test_danube_flood_of_august_2005(danube):
    window = get_month_window(danube, "2005-08")
    result = answer_network_event(danube, window, 1)
    assert result.verdict == "supported" and result.answer.startswith("The surge began at 12, ")
    assert (
        "at 12 and 11 on 2005-08-23; at 10, 9 and 8 on 2005-08-24; at 7, 6 and 5 on 2005-08-25; "
        "at 4, 3 and 2 on 2005-08-26"
    ) in result.answer
    first, second = find_peak_delay(danube, danube.names.index("11"), danube.names.index("4"), window, 1)
    assert second.peak - first.peak == 3


@pytest.mark.parametrize("month", ["1999-05", "2002-08", "2005-08"])
def test_danube_arrivals_on_main_stem_are_monthly_maxima(danube, month):
    window = get_month_window(danube, month)
    table = answer_network_event(danube, window, 1).table.set_index("node")
    for name in map(str, range(1, 13)):
        assert table.peak_value[name] == danube.observation.values[danube.names.index(name), slice(*window)].max()


def test_elbe_flood_comes_down_main_stem(elbe):
    result = answer_root_cause(elbe, elbe.names.index("174"), None, 1)
    assert result.verdict == "supported" and list(result.table.node) == ["177", "176", "175", "174"]
    assert answer_network_event(elbe, None, 1).answer.startswith("The surge began at 177. ")


@pytest.mark.parametrize(("source", "target", "hours"), [("177", "176", 8), ("176", "175", 8), ("175", "174", 9)])
def test_elbe_travel_times(elbe, source, target, hours):
    estimate = estimate_lag(elbe, elbe.names.index(source), elbe.names.index(target), None)
    assert estimate.lag / 4 == pytest.approx(hours, abs=2)
