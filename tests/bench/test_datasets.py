"""Datasets on disk: splits, seeds, workers and formats."""

import json

import datasets
import numpy as np
import pytest

import streasoner
from bench.generation.dataset import sample_items
from bench.item import SPLITS
from synth.common.yaml_io import format_yaml, read_yaml
from synth.generators.domain import DOMAIN_DIRECTORY


def load_smoke_config(*overrides):
    return streasoner.load_config("smoke", overrides)


def get_comparable_fields(item):
    observation = item.observation
    times = None if observation.times is None else observation.times.tolist()
    return vars(item) | {"observation": (observation.values.tobytes(), observation.names, observation.links, times)}


@pytest.fixture(scope="module")
def dataset_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("generated") / "data"
    streasoner.generate(directory, load_smoke_config("data.suite=standard"))
    return directory


@pytest.mark.parametrize("split", SPLITS)
def test_items_round_trip(dataset_directory, split):
    settings = load_smoke_config("data.suite=standard").data
    generated = sample_items(split, settings.split_sizes()[split], settings=settings)
    assert generated and list(map(get_comparable_fields, streasoner.load_items(dataset_directory, split))) == list(
        map(get_comparable_fields, generated)
    )


def test_the_datasets_library_reads_it_and_each_observation_is_there_once(dataset_directory, tmp_path):
    items, observations = (
        datasets.load_dataset(str(dataset_directory), name, split="sft", cache_dir=str(tmp_path))
        for name in ("items", "observations")
    )
    assert len(items) == len(streasoner.load_items(dataset_directory, "sft"))
    assert sorted(observations["id"]) == sorted(set(items["observation"]))
    assert len(observations) == len(set(items["scenario"]))


def test_splits_and_seeds_share_no_scenario():
    prefixes = [
        prefix
        for seed in range(3)
        for split in SPLITS
        for prefix in {item.observation.values[:, :9].tobytes() for item in sample_items(split, 8, seed)}
    ]
    assert len(set(prefixes)) == len(prefixes) > 100


def test_workers_do_not_change_the_rows(dataset_directory, tmp_path):
    streasoner.generate(tmp_path / "two", load_smoke_config("data.suite=standard"), workers=2)
    for split in SPLITS:
        serial, parallel = (
            list(map(get_comparable_fields, streasoner.load_items(data, split)))
            for data in (dataset_directory, tmp_path / "two")
        )
        assert serial == parallel


def test_stbench_format_holds_the_same_questions(tmp_path):
    for name in ("parquet", "stbench"):
        streasoner.generate(tmp_path / name, load_smoke_config(), format=name)
    parquet_items, stbench_items = (streasoner.load_items(tmp_path / name) for name in ("parquet", "stbench"))
    assert (tmp_path / "stbench/ST-Test/etiological_test.jsonl").is_file()
    for task in ("T1", "T2", "T3"):
        assert [(i.options, i.answer) for i in stbench_items if i.task == task] == [
            (i.options, i.answer) for i in parquet_items if i.task == task
        ]


def test_another_dataset_or_a_users_files_are_never_overwritten(dataset_directory, tmp_path):
    with pytest.raises(streasoner.InputError, match="seed = 0, not 5"):
        streasoner.generate(dataset_directory, load_smoke_config("data.suite=standard", "seed=5"))
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(streasoner.InputError, match="not empty"):
        streasoner.generate(tmp_path, load_smoke_config())
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_newer_format_is_rejected(tmp_path):
    (tmp_path / "dataset.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(streasoner.InputError, match="format_version is 99"):
        streasoner.load_items(tmp_path)


@pytest.mark.parametrize(("level", "nodes", "steps"), [(0.001, 3, 48), (1e6, 50, 200), (1, 5, 4096)])
def test_custom_domain_at_the_size_limits(tmp_path, level, nodes, steps):
    domain = read_yaml(DOMAIN_DIRECTORY / "rivers.yaml") | {"name": "canals", "level": [level, level]}
    (tmp_path / "canals.yaml").write_text(format_yaml(domain))
    suite = {"domains": [str(tmp_path / "canals.yaml")], "nodes": [nodes], "steps": [steps, steps], "messy": 1}
    settings = streasoner.load_config(None, [f"data.suite={json.dumps(suite)}"]).data
    items = [item for item in sample_items("sft", 2 if nodes > 3 else 6, settings=settings) if item.options]
    assert {(item.domain, item.observation.values.shape) for item in items} == {("canals", (nodes, steps))}
    assert 0.1 < np.nanmedian(items[0].observation.values) / level < 50
