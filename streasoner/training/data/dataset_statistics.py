"""Statistics of a stage's items, computed from Arrow columns so that a million items take seconds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bench.formats.parquet import StoredSplit
from bench.generation.excerpt_questions import is_excerpt_item
from bench.item import Item
from bench.selection.episode import build_first_turn
from streasoner.config.model import TrainingDistribution
from streasoner.config.policy import PolicySettings
from streasoner.config.training import StageSettings
from streasoner.model import Reasoner
from synth.common.errors import InputError

MAX_REPORTED_ITEMS = 5  # over-long items that the error names
LENGTH_SAMPLE_SIZE = 32  # items with the largest bounds, which are tokenized to estimate the maximum length
# Upper bounds in bytes, and so in tokens, on the text that a prompt adds to an item's own.
MAX_INSTRUCTION_BYTES = 800
MAX_LINK_BYTES = 30
MAX_HEADER_BYTES = {"compact": 100, "published": 200}  # for each node


@dataclass(frozen=True)
class DatasetStatistics:
    """What training needs to know about all items before it starts.

    Attributes:
        observation_codes: For each item, the rank of its `observation_id`.
        task_codes: For each item, the rank of its task.
        max_length: The token count of the longest item that was tokenized, with its completion.
        distribution: The question types and sizes, which a model trained from scratch records.
    """

    observation_codes: np.ndarray
    task_codes: np.ndarray
    max_length: int
    distribution: TrainingDistribution


def compute_dataset_statistics(reasoner: Reasoner, items: Sequence[Item], settings: StageSettings) -> DatasetStatistics:
    """Check the length of every item, and collect the statistics. Items that certainly fit are not tokenized.

    Args:
        reasoner: The model whose prompts are measured.
        items: The stage's items.
        settings: The stage's settings.

    Raises:
        InputError: If an item exceeds `settings.max_tokens` or the model's context.
    """
    table = tabulate_items(items)
    sample = sample_items(items, 1000)
    distribution = TrainingDistribution(
        forms=tuple(sorted(pc.unique(table["form"]).to_pylist())),
        nodes=pc.max(table["node_count"]).as_py(),
        steps=pc.max(table["step_count"]).as_py(),
        records=2 * sum(map(is_excerpt_item, sample)) > len(sample),
    )
    return DatasetStatistics(
        observation_codes=_rank_strings(table["observation_id"]),
        task_codes=_rank_strings(table["task"]),
        max_length=_check_lengths(reasoner, items, compute_length_bounds(reasoner, table), settings),
        distribution=distribution,
    )


def sample_items(items: Sequence[Item], count: int) -> list[Item]:
    """Return a fixed random sample of at most `count` items, in their order. A stride could alias with the tasks."""
    indices = np.random.default_rng(0).choice(len(items), min(count, len(items)), replace=False)
    return [items[index] for index in sorted(indices.tolist())]


def tabulate_items(items: Sequence[Item]) -> pa.Table:
    """Return a row for each item: its observation id, task and form, and the sizes that bound its length."""
    if isinstance(items, StoredSplit):
        return _tabulate_stored_split(items)
    rows = []
    for item in items:
        node_count, step_count = item.observation.values.shape
        texts = (item.question, item.trace, item.answer, item.verbatim, *item.options, *item.observation.names)
        rows.append(
            {
                "observation_id": item.observation_id,
                "task": item.task,
                "form": item.form,
                "node_count": node_count,
                "step_count": step_count,
                "link_count": len(item.observation.links or ()),
                "text_bytes": len("".join(texts).encode()),
            }
        )
    return pa.Table.from_pylist(rows)


def _tabulate_stored_split(split: StoredSplit) -> pa.Table:
    items, observations = split.tables.items, split.tables.observations
    observation_rows = pc.index_in(items["observation"], observations["id"])
    text_bytes = sum(pc.binary_length(items[name]).to_numpy() for name in ("question", "trace", "answer"))
    text_bytes += _count_joined_bytes(items["options"])
    text_bytes += _count_joined_bytes(observations["names"])[observation_rows.to_numpy()]
    return pa.table(
        {
            **{name: items[name] for name in ("observation_id", "task", "form")},
            "node_count": pc.list_value_length(observations["names"]).take(observation_rows),
            "step_count": items["steps"],
            "link_count": pc.list_value_length(observations["links"]).fill_null(0).take(observation_rows),
            "text_bytes": text_bytes,
        }
    )


def _count_joined_bytes(string_lists: pa.ChunkedArray) -> np.ndarray:
    return pc.binary_length(pc.binary_join(string_lists, "")).to_numpy()


def _rank_strings(strings: pa.ChunkedArray) -> np.ndarray:
    distinct_strings = pc.unique(strings).sort()
    return pc.index_in(strings, distinct_strings).to_numpy()


def compute_length_bounds(reasoner: Reasoner, table: pa.Table) -> np.ndarray:
    """Return an upper bound on the tokens of each row of `tabulate_items`, or infinity where none is known."""
    if reasoner.input_mode not in ("encoder", "none"):
        return np.full(len(table), np.inf)
    node_counts, step_counts, link_counts, text_bytes = (
        table[name].to_numpy().astype(np.float64) for name in ("node_count", "step_count", "link_count", "text_bytes")
    )
    encoder = reasoner.input_config.encoder
    is_published = "published" in (reasoner.prompt_style, encoder.layout)
    header_bytes = MAX_HEADER_BYTES["published" if is_published else "compact"]
    series_tokens = node_counts * (np.ceil(step_counts / encoder.patch_steps) + header_bytes)
    return text_bytes + series_tokens + MAX_LINK_BYTES * link_counts + MAX_INSTRUCTION_BYTES


def _check_lengths(reasoner: Reasoner, items: Sequence[Item], bounds: np.ndarray, settings: StageSettings) -> int:
    """Tokenize the items that may be too long, and those with the largest bounds. Return the largest length."""
    limit = min(settings.max_tokens, reasoner.context_length)
    new_token_count = settings.max_new_tokens if isinstance(settings, PolicySettings) else 0
    needs_tokenizing = bounds + new_token_count > limit
    needs_tokenizing[np.argsort(bounds)[-LENGTH_SAMPLE_SIZE:]] = True

    max_length, too_long = 0, []
    for index in np.flatnonzero(needs_tokenizing).tolist():
        item = items[index]
        if new_token_count:
            length = len(reasoner.encode(build_first_turn(item, reasoner.selection))) + new_token_count
        else:
            length = len(reasoner.encode(item)) + len(reasoner.encode_targets([item])[0])
        max_length = max(max_length, length)
        if length > limit:
            too_long.append(f"{item.id} ({length:,} tokens)")
        if len(too_long) == MAX_REPORTED_ITEMS:
            too_long.append("and possibly more")
            break
    if too_long:
        completion_name = "max_new_tokens" if new_token_count else "their completions"
        limit_name = "max_tokens" if limit == settings.max_tokens else "the model's context"
        raise InputError(
            f"with {completion_name}, these items exceed {limit_name} of {limit:,}: {', '.join(too_long)}. "
            "Items are never truncated."
        )
    return max_length
