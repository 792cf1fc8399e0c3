"""Selects the prompts of an evaluation and divides them into batches."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import batched, groupby
from pathlib import Path
from typing import NamedTuple

from bench.config import Columns
from bench.formats.parquet import load_items
from bench.item import Item
from bench.scoring.perturbations import Perturber
from streasoner.config.evaluation import EvalSettings
from streasoner.evaluation.schemas import NO_PERTURBATION
from synth.common.errors import InputError

type DataSource = str | Path | Sequence[Item]


class Request(NamedTuple):
    """One prompt, and how its completions are sampled."""

    control: str
    idx: int  # the item's index in its split
    prompt_item: Item  # the item after the control's perturbation
    temperature: float
    seeds: tuple[int, ...]  # one per completion

    @property
    def key(self) -> tuple[str, int]:
        return self.control, self.idx


def load_split_items(data: DataSource, split: str, columns: Columns | None = None) -> list[Item]:
    """Return the items of `split`, or `data` itself if it is a sequence of items.

    Raises:
        InputError: If there are no items.
    """
    items = list(load_items(data, split, columns) if isinstance(data, str | Path) else data)
    if not items:
        raise InputError(f"{get_data_name(data)}: no {split} items")
    return items


def get_data_name(data: DataSource) -> str:
    """Return the name of `data` for messages and reports."""
    return str(data) if isinstance(data, str | Path) else "the items given"


def compute_data_fingerprint(items: Iterable[Item]) -> str:
    """Hash the questions, observations and answers in order, independently of where they are stored."""
    digest, hashed_observations = hashlib.sha256(), set()
    for item in items:
        fields = (item.task, item.question, item.options, item.answer, item.hide_graph, item.verbatim)
        digest.update(repr((*fields, item.observation_id)).encode())
        if item.observation_id not in hashed_observations:
            hashed_observations.add(item.observation_id)
            digest.update(item.observation.values.tobytes() + repr(item.observation.links).encode())
    return digest.hexdigest()[:16]


def plan_requests(items: Sequence[Item], settings: EvalSettings, controls: Iterable[str]) -> list[Request]:
    """Build a request for each selected item, and for a subset of them under each control.

    Args:
        items: The whole split.
        settings: Selects the items and sets the sampling parameters.
        controls: Names of perturbations.

    Returns:
        The unperturbed requests, followed by those of each control.

    Raises:
        InputError: If the data has none of `settings.tasks`.
    """
    indices = _select_item_indices(items, settings)
    requests = [_build_request(NO_PERTURBATION, index, items[index], settings) for index in indices]
    perturber = Perturber(items, settings.seed)
    for control in dict.fromkeys(controls):
        request_counts: Counter[str] = Counter()
        for index in indices:
            item = items[index]
            if request_counts[item.task] >= settings.control_items:
                continue
            if perturbed := perturber.perturb_item(control, item):
                request_counts[item.task] += 1
                requests.append(_build_request(control, index, perturbed, settings))
    return requests


def shard_requests(
    requests: Sequence[Request], items: Sequence[Item], batch_size: int, rank: int, world_size: int
) -> list[tuple[Request, ...]]:
    """Return the batches of process `rank`. Questions on one observation stay together to share its KV cache."""

    def get_observation_id(request: Request) -> str:
        return items[request.idx].observation_id

    groups = [list(group) for _, group in groupby(sorted(requests, key=get_observation_id), get_observation_id)]
    if len(groups) < world_size:
        groups = [[request] for request in requests]
    shard = [request for group in groups[rank::world_size] for request in group]
    return list(batched(shard, batch_size))  # noqa: B911


def _select_item_indices(items: Sequence[Item], settings: EvalSettings) -> list[int]:
    """Sample whole scenarios, which keeps counterfactual pairs together and does not favor a file's first rows."""
    available_tasks = {item.task for item in items}
    tasks = available_tasks if settings.tasks is None else available_tasks & set(settings.tasks)
    if not tasks:
        raise InputError(f"eval.tasks: the data has none of them; its tasks are {', '.join(sorted(available_tasks))}")
    sort_keys = [(hashlib.sha256(f"{settings.seed}/{item.scenario}".encode()).digest(), item.twin) for item in items]
    item_counts: Counter[str] = Counter()
    indices = []
    for index in sorted(range(len(items)), key=sort_keys.__getitem__):
        task = items[index].task
        if task in tasks and (settings.items is None or item_counts[task] < settings.items):
            item_counts[task] += 1
            indices.append(index)
    return indices


def _build_request(control: str, index: int, item: Item, settings: EvalSettings) -> Request:
    temperature, sample_count = settings.temperature, 1
    if item.kind == "forecast" and settings.forecast_samples > 1:
        temperature, sample_count = settings.forecast_temperature, settings.forecast_samples
    elif item.kind != "forecast" and control == NO_PERTURBATION:
        sample_count = settings.samples
    # Seeds depend only on the item, so completions do not depend on batching or interruptions.
    first_seed = int.from_bytes(hashlib.sha256(f"{settings.seed}/{index}".encode()).digest()[:4]) >> 1
    seeds = tuple((first_seed + offset) % 2**31 for offset in range(sample_count))
    return Request(control, index, item, temperature, seeds)
