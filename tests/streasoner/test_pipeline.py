"""The whole run, through the command line."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import streasoner
from streasoner.runs.stages import STAGES
from tests.training_cases import get_modification_times, read_rows

EXAMPLE_SCENARIO = Path(__file__).parents[2] / "examples/confluence.yaml"


def run_cli(*arguments, cwd, python_options=()):
    command = [sys.executable, *python_options, "-m", "streasoner", *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory):
    """A run for which only the last stage was requested."""
    working_directory = tmp_path_factory.mktemp("project")
    result = run_cli("train", "--stage", "sgrpo", "--config", "smoke", cwd=working_directory)
    assert result.returncode == 0, result.stderr
    return working_directory / "runs/smoke"


def test_each_step_records_its_parent_and_each_model_loads(run_directory):
    for parent, stage in zip((None, *STAGES), STAGES, strict=False):
        manifest = json.loads((run_directory / stage / "step.json").read_text())
        assert manifest["finished"] and "torch" in manifest["versions"]
        assert manifest["parent"] == (parent and f"runs/smoke/{parent}")
    first, last = (
        streasoner.Reasoner.from_pretrained(run_directory / stage).training_distribution for stage in ("align", "sgrpo")
    )
    assert "source" not in first.forms and {"source", *first.forms} <= {*last.forms} and last.nodes == 6


def test_sgrpo_stage_logs_the_reward_without_the_graph(run_directory):
    assert "reward_without_graph" in read_rows(run_directory / "sgrpo/log.jsonl")[0]


def test_moved_run_continues_without_training_again(run_directory, tmp_path):
    moved_directory = Path(shutil.copytree(run_directory, tmp_path / "moved"))
    modification_times = get_modification_times(moved_directory)
    metrics = streasoner.run("smoke", moved_directory)
    assert modification_times.items() < get_modification_times(moved_directory).items()
    assert metrics["tasks"]["T1"]["baselines"]["chance"] == 0.25 and metrics["tasks"]["T4"]["mae"] > 0
    assert "<svg" in (moved_directory / "report.html").read_text()


def test_changed_settings_are_rejected_and_nothing_is_lost(run_directory):
    modification_times = get_modification_times(run_directory)
    with pytest.raises(streasoner.InputError, match=r"sft\.steps = \d+, not 5"):
        streasoner.run(streasoner.load_config("smoke", ["sft.steps=5"]), run_directory)
    assert get_modification_times(run_directory) == modification_times


def test_input_mode_none_hides_the_series(run_directory, tmp_path):
    overrides = ["model.input_mode=none", "align.steps=0", "sft.steps=2"]
    model = streasoner.train("sft", streasoner.load_config("smoke", overrides), tmp_path, data=run_directory / "data")
    reasoner, ids_by_node_count = streasoner.Reasoner.from_pretrained(model), {}
    for item in streasoner.load_items(run_directory / "data"):
        prefix = reasoner.encode(item).prefix
        assert ids_by_node_count.setdefault(item.observation.nodes, prefix.ids) == prefix.ids
        assert not reasoner.collate([prefix])


@pytest.mark.parametrize("arguments", [["--help"], ["generate", "--out", "data", "--config", "smoke"]])
def test_commands_without_a_model_do_not_import_torch(arguments, tmp_path):
    result = run_cli(*arguments, cwd=tmp_path, python_options=["-X", "importtime"])
    imported_modules = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert result.returncode == 0 and "typer" in imported_modules and "torch" not in imported_modules


def test_simulate_writes_the_series_and_a_plot(tmp_path):
    assert run_cli("simulate", EXAMPLE_SCENARIO, cwd=tmp_path).returncode == 0
    series = pd.read_csv(tmp_path / "confluence/series.csv", index_col="step")
    assert 7 <= series["Town"].idxmax() - series["Highfell"].idxmax() <= 10
    assert (tmp_path / "confluence/plot.png").read_bytes().startswith(b"\x89PNG")


def test_invalid_input_exits_with_status_two_and_one_line(tmp_path):
    (tmp_path / "bad.yaml").write_text(EXAMPLE_SCENARIO.read_text().replace("lag: 4", "lag: -4"))
    result = run_cli("simulate", "bad.yaml", cwd=tmp_path)
    assert result.returncode == 2 and len(result.stderr.splitlines()) == 1
    assert "bad.yaml" in result.stderr and "edges.0.lag" in result.stderr


def test_every_public_name_resolves():
    assert all(callable(getattr(streasoner, name)) for name in streasoner.__all__)
