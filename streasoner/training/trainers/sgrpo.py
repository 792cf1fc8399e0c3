"""S-GRPO: GRPO with a bonus for completions that do better with the graph than without it."""

import logging
from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from bench.item import Item
from bench.scoring.rewards import MAX_REWARD
from streasoner.config.policy import RLSettings
from streasoner.model import Reasoner
from streasoner.training.rollouts import RolloutCollector, RolloutGroup, summarize_groups
from streasoner.training.trainers.policy import PolicySample, PolicyTrainer, Transcript

# A warning is logged once this many consecutive batches have at least this fraction of tied groups.
TIED_BATCH_COUNT, TIED_GROUP_FRACTION = 5, 0.95

logger = logging.getLogger(__name__)


class SpatialGRPOTrainer(PolicyTrainer):
    """Trains with S-GRPO, or with plain GRPO if `settings.bonus` is `none`. See `PolicyTrainer` for the arguments."""

    settings: RLSettings

    def __init__(
        self, reasoner: Reasoner, items: Sequence[Item], settings: RLSettings, seed: int, output_directory: Path
    ) -> None:
        super().__init__("sgrpo", reasoner, items, settings, seed, output_directory, settings.temperature)
        self.collector = RolloutCollector(self.backend, settings)
        self.tied_fractions: deque[float] = deque(maxlen=TIED_BATCH_COUNT)
        self.has_warned_of_ties = False

    def collect_policy_samples(self, items: list[Item], rng: np.random.Generator) -> tuple[list[PolicySample], int]:
        """Return every rollout with the graph, and their token count: the loss is a mean over a step's tokens."""
        groups = self.collector.collect_groups(items, rng)
        means = self.log_rollouts(summarize_groups(groups, self.settings), lambda: self._build_transcript(groups))
        if self.accelerator.is_main_process:
            self._warn_of_ties(means)
        samples = [
            PolicySample(group.prompt, completion, advantage)
            for group in groups
            for completion, advantage in zip(group.completions, group.compute_advantages(self.settings), strict=True)
        ]
        return samples, sum(len(sample.completion.ids) for sample in samples)

    def _warn_of_ties(self, means: Mapping[str, float]) -> None:
        self.tied_fractions.append(means["tied_groups"])
        if self.has_warned_of_ties or len(self.tied_fractions) < TIED_BATCH_COUNT:
            return
        if min(self.tied_fractions) >= TIED_GROUP_FRACTION:
            self.has_warned_of_ties = True
            cause = diagnose_zero_variance(means)
            logger.warning("Rewards are tied in nearly every group, so there is nothing to learn: %s", cause)

    def _build_transcript(self, groups: list[RolloutGroup]) -> Transcript:
        """Describe the group whose rewards differ most."""
        group = max(groups, key=lambda group: np.ptp(group.rewards + group.compute_bonus(self.settings)))
        item, bonuses = group.item, group.compute_bonus(self.settings)
        advantages = group.compute_advantages(self.settings)
        return {
            "id": item.id,
            "task": item.task,
            "question": item.question,
            "options": list(item.options),
            "answer": item.answer,
            "replies": [
                {
                    "text": completion.text,
                    "reward": group.rewards[index],
                    "reward_without_graph": group.no_graph_rewards.get(index),
                    "bonus": bonuses[index],
                    "advantage": advantages[index],
                }
                for index, completion in enumerate(group.completions)
            ],
        }


def diagnose_zero_variance(means: Mapping[str, float]) -> str:
    """Return the likely cause of tied rewards and its remedy, from a batch's logged `means`."""
    if means["cut_off_rate"] > 0.5:
        return "most completions are cut off before they answer. Raise sgrpo.max_new_tokens, or train with SFT first."
    if means["format_rate"] < 0.5:
        return "most completions lack the <think> and <answer> blocks. Train with SFT first."
    if means["reward"] > 0.9 * MAX_REWARD:
        return "nearly every completion is correct. Use harder questions, or stop here."
    return "the completions in a group all give the same answer. Raise sgrpo.temperature or sgrpo.group_size."
