"""Generated questions: their answers, traces, counterfactual pairs and answer balance."""

import re
from collections import Counter, defaultdict
from functools import cache
from hashlib import sha256

import networkx as nx
import numpy as np
import pytest

from bench.config import DataSettings
from bench.generation.dataset import sample_items
from bench.generation.questions import QUESTIONS
from bench.scoring.baselines import choice_baselines
from bench.scoring.parsing import format_completion
from bench.scoring.rewards import compute_task_reward
from bench.simulation import SimulationResult
from bench.tasks import CHOICE_TEMPLATES, forecasting
from bench.tasks.alignment import DEFAULT_ALIGN_TEMPLATE_NAMES
from synth.generators.domain import Vocabulary, load_domain
from synth.generators.procedural import sample_scenario
from synth.sde.simulation import simulate

SUITES = ("basic", "standard", "shifted")


@cache
def get_suite_items(suite, split="test", scenarios=90):
    return sample_items(split, scenarios, seed=11, settings=DataSettings(suite=suite))


@pytest.mark.parametrize("suite", SUITES)
def test_suite_has_every_question_type_and_domain_and_reference_answers_score_one(suite):
    items = get_suite_items(suite)
    assert {item.form for item in items} == set(QUESTIONS)
    assert len({item.domain for item in items}) == 12
    for item in items:
        assert compute_task_reward(item, format_completion(item)) == pytest.approx(1), item.id
        assert len(set(item.options)) == len(item.options)
        assert item.evidence and all(0 <= span.start < span.stop <= item.observation.steps for span in item.evidence)


def test_alignment_has_every_question_type_and_values_are_those_shown():
    items = get_suite_items("standard", "align", 12)
    assert {item.form for item in items} == set(DEFAULT_ALIGN_TEMPLATE_NAMES)
    for item in (item for item in items if item.form == "value"):
        node, step = map(int, re.search(r"Node (\d+) at step (\d+)", item.question).groups())
        assert float(item.answer) == pytest.approx(item.observation.values[node, step], rel=1e-3)


@pytest.mark.parametrize(
    ("suite", "digest"), [("basic", "1918d17a6cd5"), ("standard", "852014287520"), ("shifted", "482b50a5c2a8")]
)
def test_the_suites_are_frozen(suite, digest):
    texts = [
        (item.question, item.options, item.answer if item.options else "") for item in get_suite_items(suite)[:150]
    ]
    assert sha256(repr(texts).encode()).hexdigest()[:12] == digest


def test_rule_based_baseline_answers_standard():
    hits = defaultdict(list)
    for item in (item for item in get_suite_items("standard") if item.task in ("T1", "T2", "T3")):
        hits[item.task].append(choice_baselines(item)["rule_based"] == item.answer)
    assert min(map(np.mean, hits.values())) > 0.88


def test_no_letter_is_favoured():
    letters = Counter(item.answer for suite in SUITES for item in get_suite_items(suite) if len(item.options) == 4)
    assert all(abs(count / letters.total() - 0.25) < 0.03 for count in letters.values())


def test_counterfactual_pairs_share_text_and_differ_in_data_and_answer():
    pairs = defaultdict(list)
    for item in (item for item in get_suite_items("basic") if item.twin):
        pairs[item.twin].append(item)
    assert {name.split("-")[-2] for name in pairs} == {"series", "graph"}
    for name, (first, second) in pairs.items():
        assert (first.question, first.options, first.scenario) == (second.question, second.options, second.scenario)
        assert first.answer != second.answer
        assert not np.array_equal(first.observation.values, second.observation.values)
        assert "graph" in name or first.observation.links == second.observation.links


def test_a_trace_quotes_the_prompt_and_ends_on_the_answer():
    items = get_suite_items("basic", "sft")
    assert any(item.hide_graph and item.task == "T1" for item in items)
    for item in items:
        values = item.observation.values
        assert not (item.hide_graph and "fed by" in item.trace)
        for node, verb, step in re.findall(r"Node (\d+) (peaks|dips) at (\d+)", item.trace):
            near = values[int(node), max(int(step) - 3, 0) : int(step) + 4] * (1 if verb == "peaks" else -1)
            assert abs(values[int(node), int(step)]) == pytest.approx(abs(near.max()), abs=0.25 * np.ptp(values))
        for node, parents in re.findall(r"Node (\d+) fed by ([\d, ]+)", item.trace):
            assert set(map(int, parents.split(","))) <= set(item.observation.parents(int(node)))
        if item.options and "So" in item.trace:
            assert item.trace.endswith(f"({item.answer}).")


def test_answers_agree_with_the_graph():
    for item in (item for item in get_suite_items("standard") if item.options):
        graph, claim = nx.DiGraph(item.observation.edges), item.query.claims[item.letters.index(item.answer)]
        graph.add_nodes_from(range(item.observation.nodes))
        if item.form == "source":
            assert nx.has_path(graph, claim[0], item.query.nodes[0])
        elif item.form == "path":
            assert nx.is_path(graph, [*claim, item.query.nodes[0]])
        elif item.form == "direction":
            a, b = item.query.nodes
            assert graph.has_edge(*claim) if claim else not (nx.has_path(graph, a, b) or nx.has_path(graph, b, a))


def test_a_what_if_answer_is_what_a_scenario_without_the_edge_shows():
    template, checked = CHOICE_TEMPLATES["cut_edge"], 0
    for seed in range(25):
        rng = np.random.default_rng(seed)
        simulation = SimulationResult(sample_scenario(load_domain("rivers"), 5, 128, False, rng), Vocabulary())
        for [query] in template.propose_queries(simulation, rng):
            if truth := template.compute_ground_truth(simulation, query):
                ends = tuple(map(str, query.nodes))
                edges = [edge for edge in simulation.scenario.edges if (edge.source, edge.target) != ends]
                after = simulate(simulation.scenario.model_copy(update={"edges": edges})).values
                node, start, stop = truth.value
                assert np.ptp(after[node, start:stop]) < np.ptp(simulation.observation.values[node, start:stop])
                checked += 1
    assert checked > 10


def test_a_forecast_does_not_show_its_future():
    forecasts = [item for item in get_suite_items("standard") if item.task == "T4"]
    assert all(item.observation.steps == item.query.window[0] for item in forecasts) and forecasts


def test_a_question_is_dropped_when_noise_hides_its_answer():
    rng, template = np.random.default_rng(3), CHOICE_TEMPLATES["lag"]
    clear = SimulationResult(sample_scenario(load_domain("rivers"), 4, 128, False, rng), Vocabulary())
    queries = [query for [query] in template.propose_queries(clear, rng) if template.compute_ground_truth(clear, query)]
    mess = clear.scenario.mess.model_copy(update={"heavy_tails": 0.5})
    noisy = SimulationResult(clear.scenario.model_copy(update={"mess": mess}), Vocabulary())
    assert queries and not any(template.compute_ground_truth(noisy, query) for query in queries)


def test_shifted_templates_appear_in_no_training_split():
    def get_templates(items):
        return {re.sub(r"\d+", "", item.question) for item in items if item.options}

    assert not get_templates(get_suite_items("shifted")) & get_templates(
        get_suite_items("standard", "sft") + get_suite_items("shifted", "rl", 10)
    )
    assert not set(forecasting.QUESTION_TEMPLATES) & set(forecasting.HELD_OUT_QUESTION_TEMPLATES)
