"""Builds a small ST-Bench dataset from ST-Test, with the authors' correct completions as SFT traces.

    python -m tests.split_stbench STBENCH_DIRECTORY OUTPUT_DIRECTORY

STBENCH_DIRECTORY holds `ST-Test/<category>_test.jsonl.xz` and `replies/<category>.json.xz`. The splits share no
series. The result checks that training runs on real rows; a model trained on it must not be scored on ST-Test.
"""

import json
import lzma
import sys
from dataclasses import replace
from pathlib import Path

from bench.formats.stbench import CATEGORIES, write_stbench
from bench.formats.stbench_rows import convert_row_to_item
from bench.scoring.parsing import extract_reasoning, parse_choice

SPLITS = ("sft", "rl", "test")
ROWS_PER_TASK = 2


def load_items_with_traces(directory, category):
    rows = lzma.decompress((directory / f"ST-Test/{category}_test.jsonl.xz").read_bytes()).splitlines()
    completions = json.loads(lzma.decompress((directory / f"replies/{category}.json.xz").read_bytes()))
    for completion in completions:
        item = convert_row_to_item(json.loads(rows[completion["idx"]]), f"{category}-{completion['idx']}", {})
        is_correct = parse_choice(item, completion["response"]) == item.answer
        yield replace(item, trace=extract_reasoning(completion["response"]) if is_correct else "")


def select_shortest_items(items, split):
    in_split = [item for item in items if SPLITS[int(item.scenario, 16) % len(SPLITS)] == split]
    if split == "sft":
        with_traces = [item for item in in_split if item.trace]
        return sorted(with_traces, key=lambda item: len(item.trace) + item.observation.values.size)[:ROWS_PER_TASK]
    return sorted(in_split, key=lambda item: item.observation.values.size)[:ROWS_PER_TASK]


def write_subset(source_directory, output_directory):
    splits = {split: [] for split in SPLITS}
    for category in CATEGORIES.values():
        items = list(load_items_with_traces(source_directory, category))
        for split in SPLITS:
            splits[split] += select_shortest_items(items, split)
    return write_stbench(splits, output_directory)


if __name__ == "__main__":
    print(write_subset(Path(sys.argv[1]), Path(sys.argv[2])))
