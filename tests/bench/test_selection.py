"""Overviews, calls, demonstration episodes and selection metrics."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from sklearn.metrics import f1_score

from bench.config import DataSettings, Selection
from bench.generation.dataset import sample_items
from bench.item import Span
from bench.scoring.metrics import compute_macro_f1
from bench.scoring.parsing import format_completion
from bench.selection.demonstrations import build_demonstration_turns
from bench.selection.episode import Episode, format_call
from bench.selection.metrics import compute_selection_metrics
from bench.selection.overview import Call, build_overview
from synth.common.observation import Link, Observation
from tests.small_models import make_item

SELECTION = Selection(longest_segment=30)
ITEM = make_item(np.random.default_rng(0).normal(size=(3, 1000)))
CALL = '{"node": 1, "start": 20, "end": 21}'


@cache
def get_long_items():
    return sample_items("test", 30, 5, DataSettings(suite="long"))


def make_completion(answer):
    return f"<think>So.</think><answer>{answer}</answer>"


@pytest.mark.parametrize("steps", [700, 4096, 50_000])
@pytest.mark.parametrize("sign", [1, -1])
def test_one_step_spike_is_kept_in_overview_and_selected_by_its_cell(steps, sign):
    rng = np.random.default_rng(steps)
    values, spike_step = rng.normal(size=(2, steps)), int(rng.integers(steps))
    values[rng.random(values.shape) < 0.1] = np.nan
    values[1, spike_step] = 25 * sign
    overview = build_overview(Observation(values, ("a", "b"), times=rng.uniform(0.5, 2, steps).cumsum()), SELECTION)
    cell = int(np.nanargmax(sign * overview.cells.values[1]))
    assert overview.cells.values.shape == (2, 100) and overview.cells.values[1, cell] == 25 * sign
    node, start, stop = overview.get_segment(Call(1, cell, cell))
    assert node == 1 and 0 <= start <= spike_step < stop <= steps and 8 <= stop - start <= 30


def test_unreduced_overview_equals_observation_and_calls_include_both_ends():
    observation = Observation(np.arange(80.0).reshape(2, 40), ("a", "b"), (Link(0, 1, 5, 9),))
    overview = build_overview(observation, Selection(cells=None, longest_segment=None))
    assert np.array_equal(overview.cells.values, observation.values) and overview.cells.links == observation.links
    assert overview.get_segment(Call(1, 3, 39)) == (1, 3, 40)
    assert overview.get_segment(Call(0, 39, 39)) == (0, 32, 40)


def test_cell_without_values_is_missing():
    values = np.r_[np.full(500, np.nan), np.ones(500)][None].repeat(2, 0)
    values[1] = np.nan
    overview = build_overview(Observation(values, ("a", "b")), Selection(cells=10, longest_segment=20))
    assert overview.cells.mask.tolist() == [[False] * 5 + [True] * 5, [False] * 10]
    assert overview.get_segment(Call(1, 0, 0)) == (1, 0, 20)


@pytest.mark.parametrize(
    ("completion", "score", "call"),
    [
        (make_completion(CALL), 1, (1, 20, 21)),
        (CALL, 0.5, (1, 20, 21)),
        (make_completion(CALL.replace("}", ', "why": "it peaks"}')), 0.5, (1, 20, 21)),
        (make_completion("ACCEPT"), -1, None),
        (make_completion(CALL[:-1]), -1, None),
        (make_completion(CALL.replace("21", "100")), -1, None),
        (make_completion(CALL.replace("21", "19")), -1, None),
        (make_completion(CALL.replace("20", "-1")), -1, None),
        (make_completion(CALL.replace("20", "20.5")), -1, None),
        (make_completion(CALL.replace("1,", "3,")), -1, None),
        (make_completion('{"start": 1, "end": 2}'), -1, None),
        (make_completion("[1, 20, 21]"), -1, None),
        ("<think>Node 1 peaks", -1, None),
    ],
)
def test_first_controller_turn_gets_format_score(completion, score, call):
    episode = Episode(ITEM, SELECTION)
    assert (episode.apply_decision(completion), episode.format_scores, episode.ended) == (call, [score], call is None)


def test_a_single_series_need_not_be_named():
    episode = Episode(make_item(np.ones((1, 200)), links=None), SELECTION)
    assert episode.apply_decision(make_completion('{"start": 1, "end": 2}')) == (0, 1, 2)


def test_an_episode_ends_at_the_round_limit_with_the_latest_answer():
    episode = Episode(ITEM, Selection(rounds=2))
    for answer in "AB":
        assert not episode.ended
        episode.record_round(episode.apply_decision(make_completion(CALL)), make_completion(answer))
    assert episode.ended and episode.completion == make_completion("B") and episode.segments == ((1, 200, 220),) * 2


def test_demonstrations_replay_as_same_prompts_and_cover_evidence():
    assert {item.form for item in get_long_items()} == {"rare_event", "distant", "upstream", "freq_shape", "seq_comb"}
    for item in get_long_items():
        episode, turns = Episode(item, SELECTION), iter(build_demonstration_turns([item], SELECTION, 0, 0))
        for turn in turns:
            assert turn.question == episode.build_controller_turn().question
            if call := episode.apply_decision(format_completion(turn)):
                episode.record_round(call, format_completion(reasoning := next(turns)))
                assert reasoning.segments == episode.segments
        assert episode.ended and set(episode.format_scores) == {1}
        assert episode.completion.endswith(f"<answer>{item.answer}</answer>")
        assert compute_selection_metrics(item, episode.segments)["gtc"] > 0.9


def test_the_evidence_of_a_long_item_holds_its_event_and_its_shape():
    for item in (item for item in get_long_items() if item.observation.mask.all()):
        for node, start, stop in item.evidence:
            row = np.abs(item.observation.values[node] - np.median(item.observation.values[node]))
            assert row[start:stop].max() > 4 * np.quantile(row, 0.9)
        high = row[start:stop] > 0.6 * row[start:stop].max()
        humps, answer_text = (np.diff(np.r_[0, high]) == 1).sum(), item.options[item.letters.index(item.answer)]
        if item.task == "long" and not answer_text.endswith("decay"):
            assert (humps, high.sum() > 8) == (
                1 + answer_text.endswith("double spike"),
                answer_text.endswith("plateau"),
            )


def test_demonstrations_use_evidence_of_basic_items():
    items = [item for item in sample_items("sft", 6) if 0 < len(item.evidence) <= 5]
    calls = [
        turn.answer
        for turn in build_demonstration_turns(items[:1], Selection(cells=None), 0, 0)
        if turn.task == "controller"
    ]
    assert calls == [*(format_call(Call(node, start, stop - 1)) for node, start, stop in items[0].evidence), "ACCEPT"]
    assert len(build_demonstration_turns(items, Selection(), 0, 0)) >= 2 * sum(len(item.evidence) for item in items)


def test_overview_turns_have_no_arrival_labels():
    item = sample_items("sft", 1)[0]
    episode = Episode(item, Selection(cells=10))
    assert item.arrivals and episode.build_controller_turn().arrivals is None
    assert episode.build_overview_turn().arrivals is None


def test_selection_metrics_match_expected_values():
    item = replace(ITEM, evidence=(Span(0, 100, 120), Span(1, 0, 20)))
    scores = compute_selection_metrics(item, [Span(0, 90, 110), Span(0, 95, 105), Span(2, 0, 30), Span(0, 105, 125)])
    expected = {"rounds": 4, "share_of_record": 65 / 3000, "share_read": 65 / 2000, "redundancy": 0.25}
    assert scores == pytest.approx(expected | {"gtc": 0.5, "ser": 1, "shr": 0.75})
    assert compute_selection_metrics(item, []) == {"rounds": 0, "share_of_record": 0, "gtc": 0, "ser": 0}


def test_macro_f1_matches_scikit_learn():
    rng = np.random.default_rng(0)
    truths, answers = rng.choice(list("AABC"), 60).tolist(), rng.choice(list("ABCD-"), 60).tolist()
    expected = f1_score(truths, answers, labels=list("ABCD"), average="macro")
    assert compute_macro_f1(truths, [None if answer == "-" else answer for answer in answers]) == pytest.approx(
        expected
    )
