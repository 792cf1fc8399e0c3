from collections import Counter
from itertools import groupby

import numpy as np
import pytest

from streasoner.config.policy import RLSettings
from streasoner.config.training import SFTSettings
from streasoner.training.data.batch_sampler import BatchSampler, GroupedItemStream

OBSERVATIONS = np.repeat(np.arange(100), 12)
TASKS = np.tile([0] * 9 + [1] * 2 + [2], 100)


def make_sampler(settings, seed=0, replay=False):
    replay_stream = GroupedItemStream(OBSERVATIONS, TASKS, settings, seed + 1) if replay else None
    return BatchSampler(GroupedItemStream(OBSERVATIONS, TASKS, settings, seed), settings, replay_stream)


def collect_indices(seed=0, **settings):
    sampler = make_sampler(SFTSettings(**{"batch_size": 50} | settings), seed)
    return [index for step in range(sampler.step_count) for index in sampler.get_batch(step)[0]]


def test_each_epoch_holds_every_item_once_in_a_seeded_order():
    indices = collect_indices(epochs=2)
    assert sorted(indices[:1200]) == sorted(indices[1200:]) == list(range(1200))
    assert indices[:1200] != indices[1200:]
    assert indices == collect_indices(epochs=2) != collect_indices(seed=1, epochs=2)
    assert collect_indices(steps=3) == indices[:150]
    assert collect_indices(steps=3, batch_size=800) == indices  # batches that span epochs


def test_questions_on_one_observation_form_groups_of_similar_size():
    groups = groupby(collect_indices(questions_per_observation=5), OBSERVATIONS.__getitem__)
    sizes = Counter(len(list(group)) for _, group in groups)
    assert sizes[4] > 280 and set(sizes) <= {4, 8, 12}  # two groups of one observation may be adjacent by chance


def test_balanced_tasks_are_sampled_equally_often():
    indices = collect_indices(balance_tasks=True)
    assert np.bincount(TASKS[indices]).tolist() == [400, 400, 400]
    assert max(Counter(indices).values()) == 4


def test_rollouts_serve_several_updates():
    sampler = make_sampler(RLSettings(batch_size=100, updates_per_batch=2))
    assert sampler.step_count == 24
    assert sampler.get_batch(0) == sampler.get_batch(1) != sampler.get_batch(2)


def test_replay_decays_linearly_and_skips_no_item():
    sampler = make_sampler(SFTSettings(batch_size=20, align_replay=0.5), replay=True)
    batches = [sampler.get_batch(step) for step in range(sampler.step_count)]
    assert {len(indices) + len(replay_indices) for indices, replay_indices in batches} == {20}
    expected_counts = np.maximum(0, 10 * (1 - np.arange(len(batches)) / (0.4 * len(batches))))
    assert [len(replay_indices) for _, replay_indices in batches] == pytest.approx(expected_counts, abs=1.1)
    assert sorted([index for indices, _ in batches for index in indices][:1200]) == list(range(1200))
