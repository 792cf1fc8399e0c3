"""The Parquet layout, which the `datasets` library reads: per split, a table of items and a table of observations.

Each observation is stored once. An item that shows only its first `steps`, such as a forecast, refers to the same row.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import groupby, islice
from pathlib import Path
from typing import Any, NamedTuple, overload

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bench.config import Columns
from bench.formats.card import CARD_FILENAME, DatasetCard, ItemCounts, load_card, write_card
from bench.formats.external_mcq import is_external_mcq, read_external_mcq
from bench.item import SPLITS, Difficulty, EventPeak, Item, Query, Span, truncate_arrivals
from synth.common.errors import InputError
from synth.common.files import create_directory_atomically
from synth.common.observation import Link, Observation
lazy from bench.formats.stbench import read_stbench

TEXT_FIELDS = ("id", "task", "form", "scenario", "observation_id", "question", "answer", "trace", "twin", "domain")
INTEGER_LIST = pa.list_(pa.int32())
DIFFICULTY_TYPE = pa.struct([(name, pa.int32() if name == "hops" else pa.float64()) for name in Difficulty._fields])
ITEM_SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in TEXT_FIELDS),
        ("options", pa.list_(pa.string())),
        ("hide_graph", pa.bool_()),
        ("observation", pa.string()),  # the `id` of a row of the observations table
        ("steps", pa.int32()),
        ("query_nodes", INTEGER_LIST),
        ("query_window", INTEGER_LIST),
        ("query_claims", pa.list_(INTEGER_LIST)),
        ("evidence", pa.list_(INTEGER_LIST)),  # (node, start, stop)
        ("difficulty", DIFFICULTY_TYPE),
    ]
)
OBSERVATION_SCHEMA = pa.schema(
    [
        ("id", pa.string()),
        ("values", pa.list_(pa.list_(pa.float64()))),
        ("names", pa.list_(pa.string())),
        ("links", pa.list_(INTEGER_LIST)),  # (source, target, start, stop or null)
        ("times", pa.list_(pa.float64())),
        ("dates", pa.list_(pa.timestamp("us"))),  # in place of `times`
        ("timezone", pa.string()),
        ("unit", pa.string()),
        ("arrivals", pa.list_(INTEGER_LIST)),  # (node, step, sign); null if unlabelled
    ]
)
SCENARIOS_PER_ROW_GROUP = 64
ROWS_PER_BLOCK = 8


class Tables(NamedTuple):
    """The two tables of a split, or of a part of one."""

    items: pa.Table
    observations: pa.Table


def to_tables(scenarios: Iterable[Sequence[Item]]) -> Tables:
    """Convert the items of each scenario to tables. An observation that is a prefix of another is not stored."""
    items, observations = [], []
    for scenario in scenarios:
        longest_items: dict[str, Item] = {}
        keys_by_prefix: dict[tuple[Any, ...], list[str]] = {}
        stored_key_of: dict[str, str] = {}
        for item in sorted(scenario, key=lambda item: -item.observation.steps):
            if item.observation_id not in stored_key_of:
                keys = keys_by_prefix.setdefault(_get_prefix_key(item.observation), [])
                longer = (key for key in keys if _starts_with(longest_items[key].observation, item.observation))
                stored_key_of[item.observation_id] = key = next(longer, item.observation_id)
                if key not in longest_items:
                    longest_items[key] = item
                    keys.append(key)
        items += [_build_item_row(item, stored_key_of[item.observation_id]) for item in scenario]
        observations += [
            _build_observation_row(key, item.observation) | {"arrivals": item.arrivals}
            for key, item in longest_items.items()
        ]
    return Tables(pa.Table.from_pylist(items, ITEM_SCHEMA), pa.Table.from_pylist(observations, OBSERVATION_SCHEMA))


def _get_prefix_key(observation: Observation) -> tuple[Any, ...]:
    start = None if observation.times is None else observation.times[0]
    return observation.names, start, observation.values[:, 0].tobytes()


def _starts_with(full_observation: Observation, part: Observation) -> bool:
    head = full_observation.head(part.steps)
    return head.links == part.links and np.array_equal(head.values, part.values, equal_nan=True)


def _build_item_row(item: Item, observation: str) -> dict[str, Any]:
    return {name: getattr(item, name) for name in (*TEXT_FIELDS, "options", "hide_graph", "evidence")} | {
        "observation": observation,
        "steps": item.observation.steps,
        "difficulty": item.difficulty and item.difficulty._asdict(),
        **{f"query_{name}": value for name, value in item.query._asdict().items()},
    }


def _build_observation_row(key: str, observation: Observation) -> dict[str, Any]:
    row = vars(observation) | {"id": key, "values": list(observation.values)}
    if observation.times is not None and observation.times.dtype.kind == "M":
        row |= {"times": None, "dates": observation.times.astype("datetime64[us]")}
    return row


def write_tables(directory: Path, parts: Iterable[tuple[str, Tables]]) -> ItemCounts:
    """Write a stream of (split, tables), ordered by split, and return the number of items."""
    counts: dict[str, Counter[str]] = {}
    for name in Tables._fields:
        (directory / name).mkdir()
    for split, group in groupby((part for part in parts if len(part[1].items)), lambda part: part[0]):
        with (
            pq.ParquetWriter(directory / "items" / f"{split}.parquet", ITEM_SCHEMA, compression="zstd") as items,
            pq.ParquetWriter(
                directory / "observations" / f"{split}.parquet", OBSERVATION_SCHEMA, use_dictionary=False
            ) as observations,
        ):
            for _, tables in group:
                items.write_table(tables.items)
                observations.write_table(tables.observations)
                counts.setdefault(split, Counter()).update(tables.items["task"].to_pylist())
    return {split: dict(sorted(tasks.items())) for split, tasks in counts.items()}


def write_dataset(
    output_directory: str | Path, splits: Mapping[str, Iterable[Item]], card: DatasetCard | Mapping[str, Any]
) -> None:
    """Write a dataset atomically.

    Args:
        output_directory: A new or empty directory.
        splits: The items of each split, with those of one scenario adjacent.
        card: The card, whose item counts are replaced.

    Raises:
        InputError: If `output_directory` is not empty or not writable.
    """

    def iterate_tables() -> Iterator[tuple[str, Tables]]:
        for split, items in splits.items():
            scenarios = (list(group) for _, group in groupby(items, lambda item: item.scenario))
            while batch := list(islice(scenarios, SCENARIOS_PER_ROW_GROUP)):
                yield split, to_tables(batch)

    with create_directory_atomically(Path(output_directory)) as directory:
        counts = write_tables(directory, iterate_tables())
        write_card(directory, DatasetCard.model_validate(card).model_copy(update={"items": counts}))


def read_card(directory: str | Path) -> dict[str, Any]:
    """Return `load_card(directory)` as the dictionary that is stored."""
    return load_card(directory).to_dict()


def load_items(source: str | Path, split: str = "test", columns: Columns | None = None) -> Sequence[Item]:
    """Load one split of a dataset.

    Args:
        source: A generated dataset's directory; a directory, file or hub dataset in the ST-Bench format; or a file of
            external multiple-choice questions, which serves as any split but validation.
        split: The name of the split.
        columns: The keys of an external multiple-choice file.

    Returns:
        The items, which is empty if the dataset lacks the split.

    Raises:
        InputError: If `split` is unknown or the dataset is damaged.
    """
    if Path(source).is_file() and is_external_mcq(Path(source)):
        return [] if split == "validation" else read_external_mcq(Path(source), columns or Columns())
    if not (Path(source) / CARD_FILENAME).is_file() or load_card(source).format == "stbench":
        return read_stbench(source, split)
    if split not in SPLITS:
        raise InputError(f"unknown split '{split}'; the splits are {', '.join(SPLITS)}")
    if split not in load_card(source).items:
        return []
    return StoredSplit(Path(source), split)


class StoredSplit(Sequence[Item]):
    """The items of a stored split. Each is built from `tables` on access."""

    def __init__(self, directory: Path, split: str) -> None:
        try:
            self.tables = Tables(*(pq.read_table(directory / name / f"{split}.parquet") for name in Tables._fields))
        except (OSError, pa.ArrowException) as error:
            raise InputError(f"{directory}: the {split} split is damaged: {error}") from None
        self.tables = Tables(*(table.combine_chunks() for table in self.tables))
        self._row_index_of = {key: row for row, key in enumerate(self.tables.observations["id"].to_pylist())}
        self._get_block = lru_cache(256)(self._read_block)
        self._get_full_observation = lru_cache(64)(self._read_observation)
        self._get_observation = lru_cache(256)(lambda key, steps: self._get_full_observation(key).head(steps))
        self._get_arrivals = lru_cache(256)(self._read_arrivals)

    def __len__(self) -> int:
        return len(self.tables.items)

    @overload
    def __getitem__(self, index: int) -> Item: ...
    @overload
    def __getitem__(self, index: slice) -> list[Item]: ...
    def __getitem__(self, index: int | slice) -> Item | list[Item]:
        if isinstance(index, slice):
            return [self[row_index] for row_index in range(len(self))[index]]
        block, offset = divmod(range(len(self))[index], ROWS_PER_BLOCK)
        return self._build_item(self._get_block(block)[offset])

    def __iter__(self) -> Iterator[Item]:
        for batch in self.tables.items.to_batches(1024):
            yield from map(self._build_item, batch.to_pylist())

    def _build_item(self, row: dict[str, Any]) -> Item:
        return Item(
            **{name: row[name] for name in (*TEXT_FIELDS, "hide_graph")},
            observation=self._get_observation(row["observation"], row["steps"]),
            options=tuple(row["options"]),
            query=Query(tuple(row["query_nodes"]), tuple(row["query_window"]), tuple(map(tuple, row["query_claims"]))),
            evidence=tuple(Span(*span) for span in row["evidence"]),
            difficulty=Difficulty(**row["difficulty"]) if row.get("difficulty") else None,
            arrivals=self._get_arrivals(row["observation"], row["steps"]),
        )

    def _read_arrivals(self, key: str, step_count: int) -> tuple[EventPeak, ...] | None:
        if "arrivals" not in self.tables.observations.column_names:
            return None
        peaks = self.tables.observations["arrivals"][self._row_index_of[key]].as_py()
        if peaks is None:
            return None
        return truncate_arrivals(tuple(map(EventPeak._make, peaks)), step_count)

    def _read_block(self, block: int) -> list[dict[str, Any]]:
        return self.tables.items.slice(block * ROWS_PER_BLOCK, ROWS_PER_BLOCK).to_pylist()

    def _read_observation(self, key: str) -> Observation:
        table = self.tables.observations.slice(self._row_index_of[key], 1)
        row = table.select(["names", "links", "unit", *{"timezone"} & {*table.column_names}]).to_pylist()[0]
        time_columns = (table[name][0] for name in ("times", "dates") if name in table.column_names)
        values = table["values"][0].values.flatten().to_numpy().reshape(len(row["names"]), -1)
        return Observation(
            values=values.copy(),
            names=tuple(row["names"]),
            links=None if row["links"] is None else tuple(Link(*link) for link in row["links"]),
            times=next((column.values.to_numpy() for column in time_columns if column.is_valid), None),
            timezone=row.get("timezone", ""),
            unit=row["unit"],
        )
