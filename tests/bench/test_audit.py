"""Heuristics that never see the series."""

from dataclasses import replace

import numpy as np
import pytest

from bench.formats.stbench import read_stbench
from bench.scoring.audit import audit_items
from synth.common.observation import Link, Observation
from tests.plain_items import make_choice_item

WORDS = ["dam", "weir", "lake", "spring", "marsh", "delta", "canal", "ford"]


def run_audit(plant, copies=1, count=160):
    """`plant` may change four options drawn alike, or which of them is correct."""
    rng, items = np.random.default_rng(0), []
    for scenario in range(count):
        options = [f"{word} {rng.integers(10, 99)}" for word in rng.choice(WORDS, 4, replace=False)]
        answer_index, question = plant(options, int(rng.integers(4)), rng)
        fields = {"options": tuple(options), "question": question, "answer": "ABCD"[answer_index]}
        items += [make_choice_item(len(items) + copy, scenario=scenario, **fields) for copy in range(copies)]
    return audit_items(items)["T1"]


def plant_longest(options, answer_index, _):
    options[answer_index] += " upstream"
    return answer_index, "Which?"


def plant_position(*_):
    return 2, "Which?"


def plant_likeness(options, answer_index, _):
    options[:] = [
        f"{options[answer_index]} " * 2 if n == answer_index else f"{options[answer_index]} {o}"
        for n, o in enumerate(options)
    ]
    return answer_index, "Which?"


def plant_association(options, answer_index, rng):
    """No word is correct more often than another; only the question tells."""
    options[:] = rng.permutation(["cold", "warm", "damp", "calm"]).tolist()
    return answer_index, {"cold": "Winter?", "warm": "Summer?", "damp": "Autumn?", "calm": "Spring?"}[
        options[answer_index]
    ]


def plant_second_smallest(options, *_):
    return int(np.argsort([option[-2:] for option in options])[1]), "Which?"


@pytest.mark.parametrize(
    ("plant", "heuristic"),
    [
        (plant_longest, "longest"),
        (plant_position, "position"),
        (plant_likeness, "most_like_others"),
        (plant_association, "tfidf"),
        (plant_second_smallest, "combined"),
    ],
)
def test_a_planted_shortcut_is_found(plant, heuristic):
    summary = run_audit(plant)
    assert summary["guessers"][heuristic]["accuracy"] > 0.9 and heuristic in summary["shortcuts"]


def test_fair_questions_have_no_shortcut_when_repeated_within_scenario():
    summary = run_audit(lambda _, answer_index, __: (answer_index, "Which?"), copies=3)
    assert summary["chance"] == 0.25 and summary["shortcuts"] == []
    assert all(0.14 < heuristic["accuracy"] < 0.36 for heuristic in summary["guessers"].values())


def test_few_items_and_uneven_options():
    summary = audit_items(
        [make_choice_item(0, options=("yes", "no")), make_choice_item(1), make_choice_item(2, form="other")]
    )["T1"]
    assert summary["n"] == 3 and summary["chance"] == pytest.approx(1 / 3) and summary["shortcuts"] == []


def test_the_longest_option_on_real_rows(shared_data):
    items = [item for item in read_stbench(shared_data / "stbench/rows.jsonl") if item.task == "T3"]
    assert audit_items(items)["T3"]["guessers"]["longest"]["accuracy"] == 1


def test_graph_only_heuristic_finds_the_parent_unless_the_graph_is_hidden():
    rng, items = np.random.default_rng(0), []
    for scenario in range(80):
        parent = int(rng.integers(4))
        observation = Observation(np.zeros((5, 8)), tuple("abcde"), (Link(parent, 4),))
        fields = {"question": "What feeds Node 4?", "options": tuple(f"Node {node}" for node in range(4))}
        items.append(
            replace(
                make_choice_item(scenario, scenario=scenario, answer="ABCD"[parent], **fields), observation=observation
            )
        )
    summary = audit_items(items)["T1"]
    assert summary["graph_only"]["accuracy"] == 1 and summary["shortcuts"] == []
    assert audit_items([replace(item, hide_graph=True) for item in items])["T1"]["graph_only"]["accuracy"] < 0.45
