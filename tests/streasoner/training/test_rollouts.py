from collections import Counter
from contextlib import nullcontext

import numpy as np
import pytest

from streasoner.config.policy import RLSettings
from streasoner.inference import Completion
from streasoner.training.rollouts import RolloutCollector, summarize_groups
from tests.training_cases import make_items, make_reasoner

ITEMS = make_items(observations=2)  # the fourth question on each observation has no graph


class ScriptedBackend:
    """Writes completions whose rewards are `get_rewards(item, has_graph)`, in that order over all calls."""

    def __init__(self, reasoner, get_rewards, prefers_wide_batches):
        self.reasoner, self.get_rewards, self.prefers_wide_batches = reasoner, get_rewards, prefers_wide_batches
        self.reuse_prefixes, self.row_counts, self.sampled_counts = nullcontext, [], Counter()
        self.sources = {
            (prompt.prefix.key, *prompt.suffix_ids): (item, has_graph)
            for has_graph in (False, True)
            for item, prompt in zip(ITEMS, reasoner.encode_batch(ITEMS, has_graph), strict=True)
        }

    def sample(self, prompts, counts, **_):
        self.row_counts.append(sum(counts))
        groups = []
        for prompt, count in zip(prompts, counts, strict=True):
            item, has_graph = source = self.sources[prompt.prefix.key, *prompt.suffix_ids]
            texts = {
                1: f"<think></think><answer>{item.answer}</answer>",
                0.5: "<think></think><answer></answer>",
                0: "",
            }
            rewards = self.get_rewards(item, has_graph)[self.sampled_counts[source] :][:count]
            self.sampled_counts[source] += count
            groups.append([Completion([1], texts[reward], True) for reward in rewards])
        return groups


class Batch:
    """The groups that a collector makes of scripted rewards, each given as a list or as a function of the item."""

    def __init__(self, reasoner, rewards, no_graph_rewards=None, seed=0, wide=False, **settings):
        def get_rewards(item, has_graph):
            script = rewards if has_graph else no_graph_rewards
            return script(item) if callable(script) else script

        backend = ScriptedBackend(reasoner, get_rewards, wide)
        self.settings = RLSettings(group_size=len(get_rewards(ITEMS[0], True)), **settings)
        self.groups = RolloutCollector(backend, self.settings).collect_groups(ITEMS, np.random.default_rng(seed))
        self.row_counts = backend.row_counts
        self.bonuses = [group.compute_bonus(self.settings).tolist() for group in self.groups]
        self.advantages = [group.compute_advantages(self.settings) for group in self.groups]
        sums = summarize_groups(self.groups, self.settings)
        self.means = {name: total / count for name, (total, count) in sums.items() if count}


@pytest.fixture(scope="module")
def reasoner():
    return make_reasoner()


def test_only_no_graph_rollouts_that_can_change_a_bonus_are_sampled(reasoner):
    batch = Batch(reasoner, [1, 0.5, 0.5, 0], [1, 0.5], probe_share=0)
    assert batch.row_counts == [8 * 4, 6 * 2]
    assert batch.bonuses[0] == [0.1, 0, 0.1, 0]
    assert not any(batch.bonuses[3])  # no graph, no bonus
    assert batch.advantages[0] == pytest.approx(np.array([0.55, -0.05, 0.05, -0.55]) / ((0.61 / 3) ** 0.5 + 1e-4))
    expected = {"bonus_rate": 0.5, "format_rate": 0.75, "reward_with_graph": 0.5, "reward": 0.5 + 0.05 * 6 / 8}
    assert {name: batch.means[name] for name in expected} == pytest.approx(expected)
    assert "reward_without_graph" not in batch.means


def test_a_wide_backend_samples_both_kinds_of_rollout_in_one_call(reasoner):
    batch = Batch(reasoner, [1, 0.5, 0.5, 0], [1, 1, 0.5, 0], wide=True)
    assert batch.row_counts == [8 * 4 + 6 * 4]
    assert batch.bonuses[0] == [0.1, 0, 0.1, 0]
    assert batch.means["reward_without_graph"] == 0.625


def test_plain_grpo_samples_no_rollout_without_the_graph(reasoner):
    batch = Batch(reasoner, [1, 0.5], bonus="none", wide=True)
    assert batch.row_counts == [16]
    assert not np.any(batch.bonuses) and "bonus_rate" not in batch.means


def test_probes_estimate_the_no_graph_reward_and_change_no_bonus(reasoner):
    def get_no_graph_rewards(item):
        return [1 if item.id == "q0-0" else 0] * 8

    rewards = [1] * 7 + [0.5]
    full = Batch(reasoner, rewards, get_no_graph_rewards, probe_share=1)
    probed = [Batch(reasoner, rewards, get_no_graph_rewards, seed, probe_share=0.1) for seed in range(100)]
    assert full.means["reward_without_graph"] == pytest.approx(1 / 6)
    assert np.mean([batch.means["reward_without_graph"] for batch in probed]) == pytest.approx(1 / 6, abs=0.04)
    assert all(batch.row_counts[1] == 6 + 5 and batch.bonuses == full.bonuses for batch in probed)


def test_the_gain_rule_scales_the_questions_on_which_the_graph_helps(reasoner):
    def get_no_graph_rewards(item):
        return {"q0-0": [0.5, 0.5], "q0-1": [1, 1]}.get(item.id, [1, 0.5])

    batch = Batch(reasoner, [1, 0.5], get_no_graph_rewards, bonus="gain", gain_weight=8, probe_share=0)
    plain = Batch(reasoner, [1, 0.5], bonus="none")
    assert batch.row_counts == [8 * 2, 6 * 2]
    assert np.divide(batch.advantages, plain.advantages)[:, 0] == pytest.approx([3, 1, 1, 1, 1, 1, 1, 1])
    assert batch.means["bonus_rate"] == pytest.approx(1 / 6)


def test_the_gain_rule_samples_no_no_graph_rollout_for_a_tied_group(reasoner):
    batch = Batch(reasoner, [1, 1], bonus="gain", probe_share=0)
    assert batch.row_counts == [16]
    assert not np.any(batch.advantages)


@pytest.mark.parametrize(("wide", "expected_row_counts"), [(False, [8 * 2, 4, 5 * 2 + 6]), (True, [14 * 2, 2 * 4])])
def test_dynamic_sampling_fills_only_the_groups_that_are_not_tied(reasoner, wide, expected_row_counts):
    def get_rewards(item):
        return [1, 0.5, 0.5, 0.5, 0.5, 0.5] if item.id == "q0-1" else [1] * 6

    batch = Batch(reasoner, get_rewards, [1, 1, 1, 1, 0, 1], wide=wide, initial_group_size=2, probe_share=1)
    assert batch.row_counts == expected_row_counts
    assert [len(group.completions) for group in batch.groups] == [2, 6, 2, 2, 2, 2, 2, 2]
    assert batch.bonuses[1] == [0.1, 0, 0, 0, 0.1, 0]
    assert batch.means["reward_with_graph"] == pytest.approx(11.5 / 12)  # of the initial rollouts only
    assert batch.means["reward_without_graph"] == 1


def test_a_custom_reward_of_any_range_is_compared_with_every_no_graph_rollout(reasoner):
    batch = Batch(reasoner, [0.5, 0.5], [1, 0], reward=lambda item, completion: 10 * (item.answer in completion) + 2)
    assert batch.groups[0].rewards == [2, 2]
    assert batch.bonuses[0] == [0, 0.1]
