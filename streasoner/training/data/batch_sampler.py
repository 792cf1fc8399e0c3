"""Selects the items of each training step, as a pure function of the data, the settings and the seed."""

import math

import numpy as np

from streasoner.config.policy import PolicySettings
from streasoner.config.training import SFTSettings, StageSettings

REPLAY_DECAY_FRACTION = 0.4  # of the steps, after which no Align items are replayed


class GroupedItemStream:
    """An endless sequence of item indices, reshuffled each epoch in groups that share an observation.

    Args:
        observation_codes: For each item, an integer that identifies its observation.
        task_codes: For each item, its task as an integer from 0.
        settings: Gives `questions_per_observation` and `balance_tasks`.
        seed: Seeds the order.
    """

    def __init__(
        self, observation_codes: np.ndarray, task_codes: np.ndarray, settings: StageSettings, seed: int
    ) -> None:
        self.observation_codes, self.task_codes = observation_codes, task_codes
        self.settings, self.seed = settings, seed
        self.item_count = len(task_codes)
        self._epoch, self._order = 0, self._shuffle_epoch(0)  # now, so that forked loader workers share it

    def get_indices(self, start: int, stop: int) -> list[int]:
        """Return the item indices at positions [start, stop), which may span epochs."""
        indices: list[int] = []
        while start + len(indices) < stop:
            epoch, offset = divmod(start + len(indices), self.item_count)
            if epoch != self._epoch:
                self._epoch, self._order = epoch, self._shuffle_epoch(epoch)
            indices += self._order[offset : stop - epoch * self.item_count].tolist()
        return indices

    def _shuffle_epoch(self, epoch: int) -> np.ndarray:
        rng = np.random.default_rng([self.seed, epoch])
        indices = self._sample_balanced_tasks(rng) if self.settings.balance_tasks else np.arange(self.item_count)
        indices = rng.permutation(indices)
        indices = indices[np.argsort(self.observation_codes[indices], kind="stable")]
        _, question_counts = np.unique(self.observation_codes[indices], return_counts=True)
        group_ids = self._assign_groups(question_counts)
        group_ranks = rng.permutation(group_ids[-1] + 1)
        return indices[np.argsort(group_ranks[group_ids], kind="stable")]

    def _sample_balanced_tasks(self, rng: np.random.Generator) -> np.ndarray:
        """Sample one epoch with equally many items of each task. The items of a small task repeat."""
        samples = []
        for task_code, quota in enumerate(np.array_split(self.task_codes, self.task_codes.max() + 1)):
            task_indices = np.flatnonzero(self.task_codes == task_code)
            samples.append(np.resize(rng.permutation(task_indices), len(quota)))
        return np.concatenate(samples)

    def _assign_groups(self, question_counts: np.ndarray) -> np.ndarray:
        """Split each observation's questions into groups of similar size, and return each question's group id."""
        group_counts = -(-question_counts // self.settings.questions_per_observation)
        observations = np.repeat(np.arange(len(question_counts)), question_counts)
        ranks = np.arange(len(observations)) - (np.cumsum(question_counts) - question_counts)[observations]
        first_group_ids = (np.cumsum(group_counts) - group_counts)[observations]
        return first_group_ids + ranks * group_counts[observations] // question_counts[observations]


class BatchSampler:
    """Maps a step to its items, and to the Align items that it replays.

    Args:
        stream: The order of the stage's own items.
        settings: The stage's settings.
        replay_stream: The order of the Align items, if `settings.align_replay` is positive.

    Attributes:
        step_count: The number of optimizer steps in the stage.
        updates_per_batch: The number of consecutive steps that share a batch.
    """

    def __init__(
        self, stream: GroupedItemStream, settings: StageSettings, replay_stream: GroupedItemStream | None = None
    ) -> None:
        self.stream, self.replay_stream, self.batch_size = stream, replay_stream, settings.batch_size
        self.updates_per_batch = settings.updates_per_batch if isinstance(settings, PolicySettings) else 1
        initial_fraction = settings.align_replay if replay_stream and isinstance(settings, SFTSettings) else 0.0

        if settings.steps is None:
            mean_batch_size = self.batch_size * (1 - initial_fraction * REPLAY_DECAY_FRACTION / 2)
            self.step_count = math.ceil(settings.epochs * stream.item_count / mean_batch_size) * self.updates_per_batch
        else:
            self.step_count = settings.steps
        decay_step_count = math.ceil(REPLAY_DECAY_FRACTION * self.step_count) if initial_fraction else 0
        fractions = np.linspace(initial_fraction, 0, decay_step_count, endpoint=False)
        self._replay_offsets = np.round(np.cumsum([0, *fractions]) * self.batch_size).astype(int)

    def get_batch(self, step: int) -> tuple[list[int], list[int]]:
        """Return the indices of the stage's items and of the replayed items for `step`, counted from 0."""
        batch_index = step // self.updates_per_batch
        replay_start, replay_stop = self._replay_offsets.take([batch_index, batch_index + 1], mode="clip").tolist()
        start = batch_index * self.batch_size
        indices = self.stream.get_indices(start - replay_start, start + self.batch_size - replay_stop)
        if self.replay_stream is None:
            return indices, []
        return indices, self.replay_stream.get_indices(replay_start, replay_stop)
