"""The `hard` suite: its dynamics, its ground truth against independent runs, its balance and its oracle."""

import re
from collections import Counter
from dataclasses import replace
from hashlib import sha256

import networkx as nx
import numpy as np
import pytest
from scipy import stats

import streasoner
from bench.config import DataSettings
from bench.dynamic_simulation import sample_simulation
from bench.generation.batch import ScenarioBatch
from bench.generation.dataset import load_domains, sample_items
from bench.generation.hard_questions import CHOICE_COUNTS
from bench.generation.oracle import Oracle
from synth.generators.domain import DOMAIN_DIRECTORY
from synth.generators.dynamic import COMMON_CAUSE, build_scenario
from synth.sde.integrator import integrate
from synth.sde.system import compile_scenario

SEED = 11


def create_settings(domains=None, **difficulty):
    suite = {"extends": "hard", "difficulty": difficulty} | ({"domains": domains} if domains else {})
    return DataSettings.parse({"suite": suite}, "data")


def generate_cases(settings, scenario_count):
    """Return (simulation, its test items) for each scenario."""
    batch = ScenarioBatch(settings, load_domains(settings), SEED, "test", range(scenario_count))
    suite = settings.suite
    simulations = [
        sample_simulation(suite, suite.difficulty, batch.domains, batch.create_rng(i)) for i in batch.indices
    ]
    return list(zip(simulations, batch.generate_items()[0], strict=True))


@pytest.fixture(scope="module")
def cases():
    return generate_cases(create_settings(), 70)


def select_items(cases, *forms):
    selected = [(simulation, item) for simulation, items in cases for item in items if item.form in forms]
    assert len(selected) > 20
    return selected


def get_answer_value(item):
    return item.query.claims[item.letters.index(item.answer)]


def simulate_response(simulation, **design_changes):
    """Return the response to events of an edited design, from newly built scenarios."""
    design = replace(simulation.design, **design_changes)
    with_events, without_events = (
        integrate(compile_scenario(build_scenario(variant, simulation.domain)).without_noise())
        for variant in (design, replace(design, events=()))
    )
    return with_events - without_events


def test_suite_is_frozen(cases):
    texts = [
        (item.question, item.options, item.answer if item.options else "") for _, items in cases[:15] for item in items
    ]
    assert sha256(repr(texts).encode()).hexdigest()[:12] == "51d7e8fc5eba"


def test_suite_has_every_question_type_and_domain(cases):
    items = [item for _, items in cases for item in items]
    assert {item.form for item in items} == {*CHOICE_COUNTS, "forecast"}
    assert len({item.domain for item in items}) == 12
    for item in items:
        assert len(set(item.options)) == len(item.options) and item.arrivals is None
        assert item.evidence and all(0 <= span.start < span.stop <= item.observation.steps for span in item.evidence)


def test_removing_the_origins_events_removes_the_peak(cases):
    for simulation, item in select_items(cases, "origin"):
        (origin,), node, step = get_answer_value(item), item.query.nodes[0], item.query.window[0]
        other_events = tuple(event for event in simulation.design.events if event.node != origin)
        remaining = simulate_response(simulation, events=other_events) / simulate_response(simulation)[node, step]
        assert remaining[node, step] < 0.3
        assert item.difficulty.hops == nx.shortest_path_length(nx.DiGraph(item.observation.edges), origin, node)


def test_what_if_answers_match_a_scenario_without_the_edge(cases):
    for simulation, item in select_items(cases, "lost_event", "kept_event"):
        edges = tuple(edge for edge in simulation.design.edges if edge[:2] != item.query.nodes)
        before, after = simulate_response(simulation), simulate_response(simulation, edges=edges)
        for value in item.query.claims:
            is_lost = (value == get_answer_value(item)) == (item.form == "lost_event")
            assert after[value] / before[value] == pytest.approx(0 if is_lost else 1, abs=0.3)


def test_carrier_options_are_two_parents_and_two_other_nodes(cases):
    for _, item in select_items(cases, "carrier"):
        parents = item.observation.parents(item.query.nodes[0])
        assert sum(node in parents for (node,) in item.query.claims) == 2 and get_answer_value(item)[0] in parents


def test_delay_is_when_the_response_starts(cases):
    for simulation, item in select_items(cases, "delay")[:25]:
        source, target = item.query.nodes
        event = simulation.design.events[0]._replace(node=source, peak_time=40, width=2)
        edges = tuple(edge for edge in simulation.design.edges if edge[:2] == (source, target))
        has_moved = np.abs(simulate_response(simulation, events=(event,), edges=edges)) > 1e-9
        assert has_moved[target].argmax() - has_moved[source].argmax() == pytest.approx(
            get_answer_value(item)[0], abs=1
        )


def test_scenario_answer_names_the_domain_and_the_only_node_with_an_event(cases):
    for simulation, item in select_items(cases, "scenario"):
        start, stop = item.query.window
        active = {event.node for event in simulation.design.events if start <= event.peak_time < stop}
        assert active & {node for _, node in item.query.claims} == {get_answer_value(item)[1]}
        assert item.options[item.letters.index(item.answer)].lower().startswith(simulation.words.system)


@pytest.mark.parametrize("form", ["role", "delay", "driver"])
def test_answer_classes_are_balanced(cases, form):
    def classify(item):
        value = get_answer_value(item)
        return (value == item.query.nodes, value == ()) if form == "driver" else value

    items = [item for _, item in select_items(cases, form)]
    counts = Counter(map(classify, items))
    assert len(counts) == len(items[0].options) and stats.chisquare(list(counts.values())).pvalue > 0.01


def test_forecast_context_announces_a_change_that_happens():
    errors = []
    for simulation, items in generate_cases(create_settings(snr=200, confounding=0, overlap=0), 12):
        for item in (item for item in items if item.task == "T4"):
            verb, node, percent, steps = re.search(
                r"(raise|lower) Node (\d) by about (\d+)% in (\d+)", item.question
            ).groups()
            change = simulation.contributions[int(node), int(node), item.observation.steps - 1 + int(steps)]
            announced = int(percent) * (1 if verb == "raise" else -1)
            errors.append(abs(100 * np.expm1(simulation.dynamics.contrast * change) - announced))
    assert len(errors) > 15 and np.median(errors) < 3


def test_oracle_answers_most_questions_and_needs_the_series(cases):
    def score(simulation, items):
        oracle = Oracle(simulation)
        return [oracle.answer(item) == item.answer for item in items if item.options]

    assert np.mean([hit for case in cases[:6] for hit in score(*case)]) > 0.8
    hits = []
    for simulation, items in generate_cases(create_settings(), 8):
        values = np.random.default_rng(0).permuted(simulation.observation.values, axis=1)
        simulation.observation = replace(simulation.observation, values=values)
        hits += score(simulation, items)
    assert np.mean(hits) < 0.5


def test_noise_never_drops_a_question_unless_visibility_is_set():
    def list_queries(**difficulty):
        return [item.query for item in sample_items("test", 6, SEED, create_settings(**difficulty)) if item.options]

    assert list_queries(snr=1) == list_queries(snr=100)
    assert len(list_queries(snr=1, visibility=50)) < len(list_queries(snr=1))


def test_difficulty_settings_are_applied_and_stored(tmp_path):
    difficulty = "{snr: 5, overlap: 0.25, width: 4, confounding: 0, hops: 1}"
    overrides = ["data.scenarios=6", f"data.suite={{extends: hard, difficulty: {difficulty}}}"]
    streasoner.generate(tmp_path / "data", streasoner.load_config("hard", overrides))
    stored = {item.difficulty for item in streasoner.load_items(tmp_path / "data")}
    assert stored == {(5, 0.25, 4, 0, 1), (5, 0.25, 4, 0, None)}


def test_snr_is_event_height_over_noise():
    for simulation, _ in generate_cases(create_settings(["rivers"], snr=5, confounding=0), 3):
        roots = [
            n
            for n, node in enumerate(simulation.design.nodes)
            if node.role == "relay" and not simulation.graph.in_degree(n)
        ]
        for node in roots:
            states = np.log(simulation.observation.values[node]) / simulation.dynamics.contrast
            assert np.nanstd(states - simulation.signal[node]) == pytest.approx(1 / 5, rel=0.2)
        assert not simulation.contributions[COMMON_CAUSE].any()


def simulate_log_values(domain):
    """Return the logarithms of one node's values in each of several nearly noise-free scenarios."""
    settings = create_settings([domain], snr=100, confounding=1)
    suite, domains = settings.suite.model_copy(update={"messy": 0}), load_domains(settings)
    rngs = map(np.random.default_rng, range(12))
    return [np.log(sample_simulation(suite, suite.difficulty, domains, rng).observation.values[0]) for rng in rngs]


def test_rivers_rise_faster_than_they_recede():
    river_skew, power_skew = (
        np.median([stats.skew(np.diff(values)) for values in simulate_log_values(name)]) for name in ("rivers", "power")
    )
    assert river_skew > 0.7 and abs(power_skew) < 0.3


@pytest.mark.parametrize(("domain", "period"), [("traffic", 8), ("power", 24), ("epidemics", 52)])
def test_domain_has_its_periodic_profile(domain, period):
    def measure_harmonic(values):
        changes = np.diff(values)
        return abs(changes @ np.exp(2j * np.pi * np.arange(len(changes)) / period)) / np.linalg.norm(changes)

    strength, baseline = (
        np.median(list(map(measure_harmonic, simulate_log_values(name)))) for name in (domain, "rivers")
    )
    assert strength > 1.5 * baseline


def test_only_outbreaks_are_counts(cases):
    for simulation, _ in cases:
        values = simulation.observation.values[simulation.observation.mask]
        assert (values == values.round()).all() == (simulation.dynamics.regime == "outbreak")


def test_domain_without_dynamics_is_rejected(tmp_path):
    path = tmp_path / "canals.yaml"
    path.write_text((DOMAIN_DIRECTORY / "rivers.yaml").read_text().partition("dynamics:")[0])
    with pytest.raises(streasoner.InputError, match="no `dynamics` section"):
        sample_items("test", 1, settings=create_settings([str(path)]))


@pytest.mark.parametrize(("node_count", "step_count"), [(3, 48), (4, 48), (50, 100), (5, 1500)])
def test_sizes_at_the_limits_give_questions(node_count, step_count):
    suite = {"extends": "hard", "nodes": [node_count], "steps": [step_count, step_count], "messy": 1}
    items = sample_items("test", 8 if step_count < 100 else 1, settings=DataSettings.parse({"suite": suite}, "data"))
    assert {item.observation.values.shape for item in items if item.options} == {(node_count, step_count)}
