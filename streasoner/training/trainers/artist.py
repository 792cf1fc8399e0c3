"""ARTIST's hierarchical policy optimisation. The controller's reward is how reliably its segments give the answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched
from pathlib import Path

import numpy as np

from bench.item import Item
from bench.scoring.rewards import compute_task_reward
from bench.selection import rewards
from bench.selection.episode import VIOLATION
from bench.selection.metrics import compute_selection_metrics
from streasoner.config.policy import ArtistRLSettings
from streasoner.inference import Completion
from streasoner.inference.backends import LocalBackend
from streasoner.inference.episodes import Trajectory, run_episodes
from streasoner.model import Prompt, Reasoner
from streasoner.model.backbone import ENCODER_MODULE_NAME
from streasoner.training.advantages import compute_group_advantages, is_tied
from streasoner.training.rollout_metrics import MetricSums, sum_metrics
from streasoner.training.trainers.policy import PolicySample, PolicyTrainer, Transcript, create_sampling_copy
from synth.common.errors import InputError

STAGE = "artist-rl"
# The population's standard deviation, like the variance by which trajectories are selected.
ADVANTAGE_DDOF, ADVANTAGE_EPSILON = 0, 1e-6


@dataclass
class ReasonerGroup:
    """The reasoner's completions of the last prompt of a trajectory."""

    prompt: Prompt
    completions: list[Completion]
    correctness: np.ndarray
    rewards: np.ndarray


@dataclass
class TrajectoryGroup:
    """The rollouts of one question."""

    item: Item
    trajectories: list[Trajectory]  # empty without a controller
    reasoner_groups: list[ReasonerGroup | None]  # None for a trajectory that selected no segment

    def compute_controller_rewards(self, settings: ArtistRLSettings) -> np.ndarray:
        """Return the controller's reward for each trajectory."""
        controller_rewards = []
        for trajectory, reasoner_group in zip(self.trajectories, self.reasoner_groups, strict=False):
            episode = trajectory.episode
            if not settings.reliability:
                reliability = compute_task_reward(self.item, episode.completion)
            else:
                reliability = reasoner_group.correctness.mean() if reasoner_group else 0.0
            controller_rewards.append(
                rewards.compute_controller_reward(
                    episode.format_scores, reliability, settings.reliability_weight, settings.controller_format_weight
                )
            )
        return np.array(controller_rewards)

    def build_controller_samples(self, settings: ArtistRLSettings) -> list[PolicySample]:
        """Weight the controller's turns as a mean over trajectories, of a mean over rounds, of a mean over tokens."""
        if not self.trajectories:
            return []
        samples = []
        controller_rewards = self.compute_controller_rewards(settings)
        advantages = compute_group_advantages(controller_rewards, ADVANTAGE_DDOF, ADVANTAGE_EPSILON)
        for trajectory, advantage in zip(self.trajectories, advantages, strict=True):
            turns = trajectory.controller
            if settings.credit == "last_call":
                turns = [turns[max(len(trajectory.episode.rounds) - 1, 0)]]
            for prompt, completion in turns:
                weight = 1 / (len(self.trajectories) * len(turns) * len(completion.ids))
                samples.append(PolicySample(prompt, completion, advantage, weight, has_kl_penalty=False))
        return samples

    def build_reasoner_samples(self, settings: ArtistRLSettings, rng: np.random.Generator) -> list[PolicySample]:
        """Select one trajectory, and weight its reasoner completions as a mean over them, of a mean over tokens."""
        candidates = [group for group in self.reasoner_groups if group]
        if not settings.train_reasoner or not candidates:
            return []
        correctness = np.array([group.correctness for group in candidates])
        probabilities = rewards.compute_selection_probabilities(correctness, settings.variance_guided)
        group = candidates[rng.choice(len(candidates), p=probabilities)]
        advantages = compute_group_advantages(group.rewards, ADVANTAGE_DDOF, ADVANTAGE_EPSILON)
        return [
            PolicySample(group.prompt, completion, advantage, 1 / (len(group.completions) * len(completion.ids)))
            for completion, advantage in zip(group.completions, advantages, strict=True)
        ]


class ArtistTrainer(PolicyTrainer):
    """Trains one model as ARTIST's controller and reasoner. See `PolicyTrainer` for the arguments.

    Raises:
        InputError: If `settings` leaves neither role to train.
    """

    settings: ArtistRLSettings

    def __init__(
        self, reasoner: Reasoner, items: Sequence[Item], settings: ArtistRLSettings, seed: int, output_directory: Path
    ) -> None:
        if not settings.controller and not settings.train_reasoner:
            raise InputError("artist_rl: with neither controller nor train_reasoner there is nothing to train")
        if settings.freeze_encoder:
            for name, weight in reasoner.model.named_parameters():
                weight.requires_grad_(weight.requires_grad and ENCODER_MODULE_NAME not in name)
        frozen_reasoner = None if settings.train_reasoner else create_sampling_copy(reasoner, settings, STAGE)
        super().__init__(STAGE, reasoner, items, settings, seed, output_directory)
        self.reasoner_backend = self.backend if frozen_reasoner is None else LocalBackend(frozen_reasoner)

    def collect_policy_samples(self, items: list[Item], rng: np.random.Generator) -> tuple[list[PolicySample], int]:
        """Return the samples of both roles, and the number of questions: the loss is a mean over them."""
        groups, settings = self.collect_groups(items, rng), self.settings
        self.log_rollouts(_summarize_groups(groups, settings), lambda: _build_transcript(groups, settings))
        # Samples on one series stay adjacent, so that packing computes that series once.
        samples = [sample for group in groups for sample in group.build_controller_samples(settings)]
        samples += [sample for group in groups for sample in group.build_reasoner_samples(settings, rng)]
        return samples, len(items)

    def collect_groups(self, items: list[Item], rng: np.random.Generator) -> list[TrajectoryGroup]:
        """Run `group_size` episodes for each item, and resample the reasoner at the end of each."""
        settings, selection = self.settings, self.reasoner.selection
        if selection is None:
            prompts = self.backend.reasoner.encode_batch(items)
            groups = self._sample_reasoner_groups(items, prompts, rng)
            return [TrajectoryGroup(item, [], [group]) for item, group in zip(items, groups, strict=True)]

        trajectories = run_episodes(
            self.backend,
            [item for item in items for _ in range(settings.group_size)],
            selection,
            seeds=rng.integers(2**62, size=len(items) * settings.group_size).tolist(),
            max_new_tokens=settings.max_new_tokens,
            temperatures=(settings.temperature, settings.reasoner_temperature),
            reasoner_backend=self.reasoner_backend,
        )
        answered = [trajectory for trajectory in trajectories if trajectory.reasoner]
        last_prompts = [trajectory.reasoner[-1][0] for trajectory in answered]
        reasoner_groups = iter(
            self._sample_reasoner_groups([trajectory.episode.item for trajectory in answered], last_prompts, rng)
        )
        return [
            TrajectoryGroup(item, list(group), [next(reasoner_groups) if member.reasoner else None for member in group])
            for item, group in zip(items, batched(trajectories, settings.group_size), strict=True)  # noqa: B911
        ]

    def _sample_reasoner_groups(
        self, items: list[Item], prompts: list[Prompt], rng: np.random.Generator
    ) -> list[ReasonerGroup]:
        settings = self.settings
        results = self.reasoner_backend.sample(
            prompts,
            [settings.samples] * len(prompts),
            temperature=settings.reasoner_temperature,
            max_new_tokens=settings.max_new_tokens,
            seeds=rng.integers(2**62, size=len(prompts)).tolist(),
        )
        groups = []
        for item, prompt, completions in zip(items, prompts, results, strict=True):
            correctness = np.array([compute_task_reward(item, completion.text) for completion in completions])
            formats = np.array([rewards.score_reasoner_format(item, completion.text) for completion in completions])
            total_rewards = settings.correctness_weight * correctness + settings.reasoner_format_weight * formats
            groups.append(ReasonerGroup(prompt, completions, correctness, total_rewards))
        return groups


def _summarize_groups(groups: list[TrajectoryGroup], settings: ArtistRLSettings) -> MetricSums:
    episodes = [trajectory.episode for group in groups for trajectory in group.trajectories]
    reasoner_groups = [reasoner_group for group in groups for reasoner_group in group.reasoner_groups]
    controller_rewards = [group.compute_controller_rewards(settings) for group in groups if group.trajectories]
    selection_metrics = [compute_selection_metrics(episode.item, episode.segments) for episode in episodes]
    return sum_metrics(
        reward=controller_rewards,
        reasoner_reward=[group.rewards for group in reasoner_groups if group],
        reliability=[group.correctness.mean() if group else 0 for group in reasoner_groups],
        violation_rate=[VIOLATION in episode.format_scores for episode in episodes],
        tied_groups=[is_tied(group_rewards) for group_rewards in controller_rewards],
        **{
            name: [metrics[name] for metrics in selection_metrics if name in metrics]
            for name in ("rounds", "share_read", "gtc")
        },
    )


def _build_transcript(groups: list[TrajectoryGroup], settings: ArtistRLSettings) -> Transcript:
    """Describe the question whose trajectories differ most in reward."""
    group = max(
        groups, key=lambda group: np.ptp(group.compute_controller_rewards(settings)) if group.trajectories else 0
    )
    item = group.item
    return {
        "id": item.id,
        "question": item.question,
        "options": list(item.options),
        "answer": item.answer,
        "trajectories": [
            {
                "controller": [completion.text for _, completion in trajectory.controller],
                "segments": [list(segment) for segment in trajectory.episode.segments],
                "reasoner": [completion.text for _, completion in trajectory.reasoner],
                "reward": reward,
            }
            for trajectory, reward in zip(group.trajectories, group.compute_controller_rewards(settings), strict=True)
        ],
    }
