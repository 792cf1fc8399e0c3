"""Reads and writes the ST-Bench layout: a file, a directory or a hub dataset."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TextIO

import numpy as np
lazy from huggingface_hub import snapshot_download

from bench.formats.json_rows import read_rows
from bench.formats.stbench_rows import (
    ALIGNMENT_CATEGORY,
    CATEGORIES,
    PLACEHOLDER,
    convert_item_to_row,
    convert_row_to_item,
    hash_observation,
    split_stbench_prompt,
)
from bench.item import Item
from synth.common.errors import InputError
from synth.common.observation import Observation

__all__ = ["CATEGORIES", "PLACEHOLDER", "read_stbench", "split_stbench_prompt", "write_stbench"]

_SPLIT_PATTERNS = {
    "align": "ST-Align/alignment_train.jsonl",
    "align_test": "ST-Align/alignment_test.jsonl",
    "sft": "ST-CoT/{}_cot.jsonl",
    "rl": "ST-RL/{}_rl.jsonl",
    "validation": "ST-Validation/{}_validation.jsonl",  # an extension; ST-Bench has no validation split
    "test": "ST-Test/{}_test.jsonl",
    "causal": "ST-Causal/causal.jsonl",
    "causal_balanced": "ST-Causal/causal.jsonl",
}
_ANSWER_ONLY_SFT_PATTERN = "ST-SFT/{}_finetune.jsonl"
_SPLITS_WITH_HOLDOUT = ("align", "sft", "rl", "validation")
_HOLDOUT_INTERVAL = 10


def read_stbench(source: str | Path, split: str = "test") -> list[Item]:
    """Read one split of ST-Bench data, in the order T1, T2, T3, T4.

    If a directory has no validation files, every tenth scenario of its RL files forms the validation split, and is
    excluded from the training splits.

    Args:
        source: A directory, a hub dataset id, or a single file, which serves as any split but `validation`.
        split: The split. `causal_balanced` is `causal`, standardized, with a swapped copy of each pair.

    Raises:
        InputError: If the split is unknown or absent, or a row is invalid.
    """
    if split not in _SPLIT_PATTERNS:
        raise InputError(f"unknown split '{split}'; ST-Bench data has {', '.join(_SPLIT_PATTERNS)}")
    if Path(source).is_file():
        items = [] if split == "validation" else _read_files([Path(source)])
    else:
        directory = Path(source) if Path(source).is_dir() else _download_split(str(source), split)
        items = _read_directory(directory, split, str(source))
    return _balance_causal_items(items) if split == "causal_balanced" else items


def write_stbench(splits: Mapping[str, Iterable[Item]], out: str | Path) -> dict[str, int]:
    """Write the T1 to T4 and alignment items in the ST-Bench layout, which has no files for other tasks.

    Returns:
        The row count of each file, by its path relative to `out`.

    Raises:
        InputError: If one of the files exists.
    """
    files: dict[str, TextIO] = {}
    row_counts: Counter[str] = Counter()
    with ExitStack() as stack:
        for split, items in splits.items():
            for item in items:
                for name, with_reasoning in _list_destinations(split, item):
                    if name not in files:
                        files[name] = stack.enter_context(_create_file(Path(out, name)))
                    files[name].write(json.dumps(convert_item_to_row(item, with_reasoning), ensure_ascii=False) + "\n")
                    row_counts[name] += 1
    return dict(row_counts)


def _create_file(path: Path) -> TextIO:
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        return path.open("x", encoding="utf-8")
    except FileExistsError:
        raise InputError(f"{path} exists; choose another output directory") from None


def _list_destinations(split: str, item: Item) -> Iterator[tuple[str, bool]]:
    """Yield each file that receives the item, and whether the row includes the reasoning."""
    if item.task == "align" and split in ("align", "test"):
        yield _SPLIT_PATTERNS["align_test" if split == "test" else "align"], False
    elif item.task in CATEGORIES and split != "align":
        yield _SPLIT_PATTERNS[split].format(CATEGORIES[item.task]), split == "sft"
        if split == "sft":
            yield _ANSWER_ONLY_SFT_PATTERN.format(CATEGORIES[item.task]), False


def _read_directory(directory: Path, split: str, source_name: str) -> list[Item]:
    paths = _find_files(directory, _SPLIT_PATTERNS[split])
    if not paths and split == "sft":
        paths = _find_files(directory, _ANSWER_ONLY_SFT_PATTERN)
    if not paths and split != "validation":
        expected = _SPLIT_PATTERNS[split].format("<category>")
        raise InputError(f"{source_name}: not a generated dataset, and it has no {expected}")
    if split not in _SPLITS_WITH_HOLDOUT or _find_files(directory, _SPLIT_PATTERNS["validation"]):
        return _read_files(paths)

    rl_items = _read_files(_find_files(directory, _SPLIT_PATTERNS["rl"]))
    held_out = set(sorted({item.scenario for item in rl_items})[_HOLDOUT_INTERVAL - 1 :: _HOLDOUT_INTERVAL])
    if split == "validation":
        return [item for item in rl_items if item.scenario in held_out]
    items = rl_items if split == "rl" else _read_files(paths)
    return [item for item in items if item.scenario not in held_out]


def _find_files(directory: Path, pattern: str) -> list[Path]:
    """Find the files in their subdirectory, or else in `directory`, which may be that subdirectory."""
    names = dict.fromkeys(pattern.format(category) for category in CATEGORIES.values())
    nested_paths = [directory / name for name in names if (directory / name).is_file()]
    return nested_paths or [path for name in names if (path := directory / Path(name).name).is_file()]


def _read_files(paths: Sequence[Path]) -> list[Item]:
    items: list[Item] = []
    observations: dict[str, Observation] = {}
    for path in paths:
        category = next((name for name in [*CATEGORIES.values(), ALIGNMENT_CATEGORY] if name in path.stem.lower()), "")
        previous_count = len(items)
        for index, (location, row) in enumerate(read_rows(path)):
            try:
                items.append(convert_row_to_item(row, f"{path.stem}-{index}", observations, category))
            except InputError as error:
                raise InputError(f"{location}: {error}") from None
        if len(items) == previous_count:
            raise InputError(f"{path}: no rows")
    return items


def _balance_causal_items(items: Sequence[Item]) -> list[Item]:
    """Standardize each pair, and add a copy with the two series swapped, whose answer is "No".

    Every ST-Causal answer is "Yes", and the downstream series is usually the larger. This removes both shortcuts.
    """
    balanced = []
    for item in items:
        observation = item.observation
        is_symmetric = set(observation.edges) in (set(), {(0, 1), (1, 0)})
        if observation.nodes != 2 or not is_symmetric or (item.options, item.answer) != (("Yes", "No"), "A"):
            raise InputError(
                f"item {item.id}: causal_balanced needs two series, a symmetric graph, and the answer A of Yes and No"
            )
        centered = observation.values - np.nanmean(observation.values, axis=1, keepdims=True)
        deviations = np.nanstd(centered, axis=1, keepdims=True)
        standardized = centered / np.where(deviations > 0, deviations, 1)
        for suffix, values, answer in (("", standardized, "A"), ("-swapped", standardized[::-1].copy(), "B")):
            balanced.append(
                replace(
                    item,
                    id=item.id + suffix,
                    twin=item.id,
                    observation=replace(observation, values=values),
                    observation_id=hash_observation(values, observation.links),
                    answer=answer,
                )
            )
    return balanced


def _download_split(source: str, split: str) -> Path:
    """Download only the files of `split`. A source that looks like a mistyped local path is never sent to the hub."""
    path = Path(source)
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source) or path.parent.exists() or ".json" in path.name.lower():
        raise InputError(f"{source}: no such file or directory")
    patterns = [_SPLIT_PATTERNS[split]]
    if split in _SPLITS_WITH_HOLDOUT:
        patterns += [_SPLIT_PATTERNS["rl"], _SPLIT_PATTERNS["validation"]]
    if split == "sft":
        patterns.append(_ANSWER_ONLY_SFT_PATTERN)
    try:
        globs = [pattern.format("*") for pattern in patterns]
        return Path(snapshot_download(source, repo_type="dataset", allow_patterns=globs))
    except (OSError, ValueError) as error:
        cause = str(error).strip().splitlines()[0]
        raise InputError(f"{source}: no such file or directory, and no such hub dataset ({cause})") from None
