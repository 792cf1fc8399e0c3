"""Tasks that are defined outside the package."""

import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import streasoner
from bench.config import DataSettings
from bench.generation.dataset import sample_items
from bench.scoring.baselines import choice_baselines
from bench.tasks import CHOICE_TEMPLATES, QuestionTemplate, register_task
from bench.tasks.registry import set_registered_tasks

ROOT = Path(__file__).parents[2]
EXAMPLE_PATH = Path(__file__).parent / "fixtures/earlier_peak_task.py"


@pytest.fixture(autouse=True)
def clear_registrations():
    yield
    set_registered_tasks(())


def register_example():
    return runpy.run_path(str(EXAMPLE_PATH))["EarlierPeak"]


def get_contents(items):
    return [(item.id, item.question, item.options, item.answer, item.trace, item.twin) for item in items]


def assert_traced_and_solved(items):
    assert {item.answer for item in items} == {"A", "B"}
    for item in items:
        assert item.trace.endswith(f"({item.answer}).")
        assert choice_baselines(item)["rule_based"] == item.answer


def test_registered_task_is_generated_and_leaves_built_in_items_unchanged():
    built_in_items = sample_items("test", 12)
    register_example()
    items = sample_items("test", 12)
    assert_traced_and_solved([item for item in items if item.task == "T7"])
    assert get_contents(item for item in items if item.task != "T7") == get_contents(built_in_items)


def test_train_questions_overrides_the_registered_count():
    register_example()
    settings = DataSettings(suite="basic", train_questions={"earlier_peak": 0})
    assert "T7" in {item.task for item in sample_items("sft", 8)}
    assert "T7" not in {item.task for item in sample_items("sft", 8, settings=settings)}


def test_workers_follow_the_registrations_of_the_parent(tmp_path):
    config = streasoner.load_config("smoke")
    register_example()
    card = streasoner.generate(tmp_path / "parallel", config, workers=2)
    streasoner.generate(tmp_path / "serial", config, workers=1)
    parallel_items, serial_items = (streasoner.load_items(tmp_path / name) for name in ("parallel", "serial"))
    assert card["items"]["test"]["T7"] and get_contents(parallel_items) == get_contents(serial_items)

    set_registered_tasks(())
    with pytest.raises(streasoner.InputError):  # the existing dataset has other questions
        streasoner.generate(tmp_path / "parallel", config)
    card = streasoner.generate(tmp_path / "built_in", config, workers=2)  # joblib reuses the workers
    assert "T7" not in card["items"]["test"] and "registered_tasks" not in card


def test_example_file_generates_trains_and_evaluates(tmp_path):
    script = shutil.copy(EXAMPLE_PATH, tmp_path)
    command = [sys.executable, script, "run", "--config", "smoke", "--out", "run", "--set", "eval.items=200"]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    card = json.loads((tmp_path / "run/data/dataset.json").read_text())
    [entry] = card["registered_tasks"]
    assert (entry["name"], entry["task"], entry["questions_per_scenario"]) == ("earlier_peak", "T7", 2)
    assert entry["source_digest"] and card["items"]["sft"]["T7"]
    metrics = json.loads(next((tmp_path / "run").rglob("metrics.json")).read_text())
    assert "rule_based" in metrics["tasks"]["T7"]["baselines"]


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"name": "lag"}, "already the name"),
        ({"name": "forecast"}, "already the name"),
        ({"name": "earlier_peak"}, "already the name"),
        ({"name": ""}, "non-empty string"),
        ({"name": "other", "task": "T4"}, "reserved"),
        ({"name": "other", "question_templates": "Which?"}, "tuple of strings"),
    ],
)
def test_invalid_template_is_rejected(attributes, message):
    template_class = type("Other", (register_example(),), attributes)
    templates = dict(CHOICE_TEMPLATES)
    with pytest.raises(streasoner.InputError, match=message):
        register_task(template_class)
    assert templates == CHOICE_TEMPLATES


def test_invalid_arguments_are_rejected():
    with pytest.raises(streasoner.InputError, match="subclass of QuestionTemplate"):
        register_task("earlier_peak")
    with pytest.raises(streasoner.InputError, match="does not implement compute_ground_truth"):
        register_task(QuestionTemplate)
    with pytest.raises(streasoner.InputError, match="positive integer"):
        register_task(register_example(), questions_per_scenario=0)
