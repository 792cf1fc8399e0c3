"""Samples and scores the rollouts of an S-GRPO step."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from bench.item import Item
from bench.scoring.parsing import is_well_formed
from streasoner.config.policy import RLSettings
from streasoner.inference import Completion
from streasoner.inference.backends import RolloutBackend
from streasoner.model import Prompt
from streasoner.training import advantages
from streasoner.training.reward_functions import RewardFunction, load_reward_function
from streasoner.training.rollout_metrics import MetricSums, sum_metrics


@dataclass
class RolloutGroup:
    """The rollouts of one question. Rollout i with the graph is paired with rollout i without it."""

    item: Item
    prompt: Prompt
    no_graph_prompt: Prompt | None  # None if the item has no graph, or in plain GRPO
    completions: list[Completion] = field(default_factory=list)
    rewards: list[float] = field(default_factory=list)  # before the bonus
    no_graph_rewards: dict[int, float] = field(default_factory=dict)  # by rollout index, where one was sampled
    # For each sampled no-graph rollout, how many pairs it represents in the logs: 1 / its sampling probability.
    no_graph_weights: dict[int, float] = field(default_factory=dict)

    def compute_bonus(self, settings: RLSettings) -> np.ndarray:
        """Return the spatial bonus of each rollout."""
        if self.no_graph_prompt is None or settings.bonus != "paper":
            return np.zeros(len(self.rewards))
        # Where no rollout without the graph was sampled, every possible reward gives the same bonus.
        no_graph_rewards = np.array([self.no_graph_rewards.get(index, 0.0) for index in range(len(self.rewards))])
        return advantages.compute_spatial_bonus(np.array(self.rewards), no_graph_rewards, settings.alpha, settings.beta)

    def compute_advantage_scale(self, settings: RLSettings) -> float:
        """Return the factor of the `gain` rule on the group's advantages; 1 under the other rules."""
        rewards = np.array(self.rewards)
        if self.no_graph_prompt is None or settings.bonus != "gain" or advantages.is_tied(rewards):
            return 1.0
        no_graph_rewards = np.array(list(self.no_graph_rewards.values()))
        return advantages.compute_gain_scale(rewards, no_graph_rewards, settings.gain_weight)

    def compute_advantages(self, settings: RLSettings) -> np.ndarray:
        """Return the advantage of each rollout."""
        total_rewards = self.rewards + self.compute_bonus(settings)
        return advantages.compute_group_advantages(total_rewards) * self.compute_advantage_scale(settings)


class RolloutCollector:
    """Samples the groups of a batch of questions, with as few rollouts as the settings and the backend allow.

    Args:
        backend: Samples the completions.
        settings: The stage's settings.
    """

    def __init__(self, backend: RolloutBackend, settings: RLSettings) -> None:
        self.backend, self.settings = backend, settings
        self.compute_reward: RewardFunction = load_reward_function(settings)

    def collect_groups(self, items: Sequence[Item], rng: np.random.Generator) -> list[RolloutGroup]:
        """Return one scored group for each of `items`. The sampling seeds are drawn from `rng`."""
        settings, groups = self.settings, self._create_groups(items)
        initial_size = settings.initial_group_size or settings.group_size
        with self.backend.reuse_prefixes():
            self._extend_groups(groups, initial_size, rng)
            if initial_size < settings.group_size:
                untied_groups = [group for group in groups if not advantages.is_tied(np.array(group.rewards))]
                self._extend_groups(untied_groups, settings.group_size - initial_size, rng)
            if not self._samples_pairs_together():
                self._sample_required_no_graph_rollouts(groups, rng)
        return groups

    def _create_groups(self, items: Sequence[Item]) -> list[RolloutGroup]:
        encode = self.backend.reasoner.encode_batch
        groups = [RolloutGroup(item, prompt, None) for item, prompt in zip(items, encode(items), strict=True)]
        if self.settings.bonus != "none":
            paired_groups = [group for group in groups if group.item.has_graph]
            prompts = encode([group.item for group in paired_groups], graph=False)
            for group, prompt in zip(paired_groups, prompts, strict=True):
                group.no_graph_prompt = prompt
        return groups

    def _samples_pairs_together(self) -> bool:
        """Whether to sample every no-graph rollout with its pair, or later only those that are required."""
        # A custom reward has no known range, so the paper's rule can skip none of them.
        requires_all = self.settings.reward is not None and self.settings.bonus == "paper"
        return self.backend.prefers_wide_batches or requires_all

    def _extend_groups(self, groups: list[RolloutGroup], count: int, rng: np.random.Generator) -> None:
        """Add `count` rollouts to each of `groups`."""
        requests = [(group, group.prompt) for group in groups]
        if self._samples_pairs_together():
            requests += [(group, group.no_graph_prompt) for group in groups if group.no_graph_prompt is not None]
        results = self._sample([prompt for _, prompt in requests], [count] * len(requests), rng)
        for (group, prompt), completions in zip(requests, results, strict=True):
            rewards = [self.compute_reward(group.item, completion.text) for completion in completions]
            if prompt is group.prompt:
                group.completions += completions
                group.rewards += rewards
            else:
                group.no_graph_rewards.update(enumerate(rewards, start=len(group.no_graph_rewards)))
                group.no_graph_weights = dict.fromkeys(group.no_graph_rewards, 1.0)

    def _sample_required_no_graph_rollouts(self, groups: list[RolloutGroup], rng: np.random.Generator) -> None:
        """Sample the no-graph rollouts that can change an advantage, and a random few of the others for the logs."""
        paired_groups = [group for group in groups if group.no_graph_prompt is not None]
        optional_pairs = []
        for group in paired_groups:
            is_required = self._find_required_pairs(np.array(group.rewards))
            group.no_graph_weights = dict.fromkeys(np.flatnonzero(is_required).tolist(), 1.0)
            optional_pairs += [(group, index) for index in np.flatnonzero(~is_required).tolist()]
        probe_count = int(np.ceil(self.settings.probe_share * len(optional_pairs)))
        for choice in rng.choice(len(optional_pairs), probe_count, replace=False):
            group, index = optional_pairs[choice]
            group.no_graph_weights[index] = len(optional_pairs) / probe_count

        sampled_groups = [group for group in paired_groups if group.no_graph_weights]
        prompts = [group.no_graph_prompt for group in sampled_groups if group.no_graph_prompt is not None]
        results = self._sample(prompts, [len(group.no_graph_weights) for group in sampled_groups], rng)
        for group, completions in zip(sampled_groups, results, strict=True):
            for index, completion in zip(sorted(group.no_graph_weights), completions, strict=True):
                group.no_graph_rewards[index] = self.compute_reward(group.item, completion.text)

    def _find_required_pairs(self, rewards: np.ndarray) -> np.ndarray:
        if self.settings.bonus == "gain":
            return np.full(len(rewards), not advantages.is_tied(rewards))
        return advantages.requires_no_graph_rollout(rewards, self.settings.alpha, self.settings.beta)

    def _sample(self, prompts: list[Prompt], counts: list[int], rng: np.random.Generator) -> list[list[Completion]]:
        if not prompts:
            return []
        return self.backend.sample(
            prompts,
            counts,
            temperature=self.settings.temperature,
            max_new_tokens=self.settings.max_new_tokens,
            seeds=rng.integers(2**62, size=len(prompts)).tolist(),
        )


def summarize_groups(groups: Sequence[RolloutGroup], settings: RLSettings) -> MetricSums:
    """Return the logged metrics of a batch, each as a sum and a count so that processes can add theirs.

    With dynamic sampling, the rewards and the bonus rate cover only each group's initial rollouts. The later ones go
    to questions of middling difficulty, and would bias the means.
    """
    size = settings.initial_group_size or settings.group_size
    completions = [completion for group in groups for completion in group.completions]
    paired_groups = [group for group in groups if group.no_graph_prompt is not None]
    total_rewards = [group.rewards + group.compute_bonus(settings) for group in groups]
    metrics = sum_metrics(
        reward=[rewards[:size] for rewards in total_rewards],
        format_rate=[is_well_formed(completion.text) for completion in completions],
        cut_off_rate=[not completion.finished for completion in completions],
        reply_tokens=[len(completion.ids) for completion in completions],
        tied_groups=[advantages.is_tied(rewards) for rewards in total_rewards],
        rollouts_per_question=[len(group.rewards) for group in groups],
        reward_with_graph=[group.rewards[:size] for group in groups if group.item.has_graph],
        bonus_rate=[
            (group.compute_bonus(settings)[:size] > 0) | (group.compute_advantage_scale(settings) > 1)
            for group in paired_groups
        ],
        no_graph_rollouts=[
            index in group.no_graph_rewards for group in paired_groups for index in range(len(group.rewards))
        ],
    )
    return metrics | {"reward_without_graph": _estimate_no_graph_reward(paired_groups, size)}


def _estimate_no_graph_reward(groups: list[RolloutGroup], size: int) -> tuple[float, float]:
    """Return the weighted sum of the no-graph rewards among each group's first `size` rollouts, and its weight."""
    total_weight = sum(sum(group.no_graph_weights.values()) for group in groups)
    if not np.isclose(total_weight, sum(len(group.rewards) for group in groups)):
        return 0.0, 0.0  # without probes, the sampled pairs are those with a low reward, and not representative
    reward_sum = weight_sum = 0.0
    for group in groups:
        for index, weight in group.no_graph_weights.items():
            if index < size:
                reward_sum += weight * group.no_graph_rewards[index]
                weight_sum += weight
    return reward_sum, weight_sum
