"""Runs ARTIST episodes, with the current turn of every question in one batch."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from bench.config import Selection
from bench.item import Item
from bench.selection.episode import Episode
from streasoner.inference.backends import LocalBackend, RolloutBackend
from streasoner.inference.engine import Completion
from streasoner.model import Prompt, Reasoner

Turn = tuple[Prompt, Completion]


@dataclass
class Trajectory:
    """An episode, with the prompt and completion of each turn of the controller and the reasoner."""

    episode: Episode
    rng: np.random.Generator  # its own, so that its completions do not depend on the batch
    controller: list[Turn] = field(default_factory=list)
    reasoner: list[Turn] = field(default_factory=list)


def run_episodes(
    model: Reasoner | RolloutBackend,
    items: Sequence[Item],
    selection: Selection,
    seeds: Sequence[int],
    *,
    max_new_tokens: int,
    temperatures: tuple[float, float] = (0.0, 0.0),
    top_p: float = 1.0,
    reasoner_backend: RolloutBackend | None = None,
) -> list[Trajectory]:
    """Alternate controller and reasoner turns until every episode has ended.

    Args:
        model: The controller, and by default also the reasoner.
        items: One question for each episode.
        selection: The overview's size and the round limit.
        seeds: One for each episode.
        max_new_tokens: The token limit of a turn.
        temperatures: Of the controller and of the reasoner.
        top_p: The nucleus size, if `model` is a Reasoner.
        reasoner_backend: A separate model for the reasoner's turns.

    Returns:
        One trajectory for each item.
    """
    backend = LocalBackend(model, top_p=top_p) if isinstance(model, Reasoner) else model
    controller_temperature, reasoner_temperature = temperatures
    trajectories = [
        Trajectory(Episode(item, selection), np.random.default_rng(seed))
        for item, seed in zip(items, seeds, strict=True)
    ]
    while active := [trajectory for trajectory in trajectories if not trajectory.episode.ended]:
        requests = [(trajectory, trajectory.episode.build_controller_turn()) for trajectory in active]
        turns = _sample_turns(backend, requests, controller_temperature, max_new_tokens)
        calls, requests = [], []
        for trajectory, (prompt, completion) in zip(active, turns, strict=True):
            trajectory.controller.append((prompt, completion))
            episode = trajectory.episode
            if call := episode.apply_decision(completion.text):
                calls.append(call)
                requests.append((trajectory, episode.build_reasoner_turn(episode.overview.get_segment(call))))

        turns = _sample_turns(reasoner_backend or backend, requests, reasoner_temperature, max_new_tokens)
        for call, (trajectory, _), (prompt, completion) in zip(calls, requests, turns, strict=True):
            trajectory.reasoner.append((prompt, completion))
            trajectory.episode.record_round(call, completion.text)
    return trajectories


def _sample_turns(
    backend: RolloutBackend, requests: list[tuple[Trajectory, Item]], temperature: float, max_new_tokens: int
) -> list[Turn]:
    if not requests:
        return []
    prompts = backend.reasoner.encode_batch([item for _, item in requests])
    seeds = [int(trajectory.rng.integers(2**62)) for trajectory, _ in requests]
    results = backend.sample(
        prompts, [1] * len(prompts), temperature=temperature, max_new_tokens=max_new_tokens, seeds=seeds
    )
    return [(prompt, completion) for prompt, (completion,) in zip(prompts, results, strict=True)]
