"""A run directory loses no data and never reports stale results."""

import json
import math
import shutil
import tarfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import torch

import streasoner
from bench.formats.parquet import write_dataset
from bench.formats.stbench import write_stbench
from encoders.registry import ENCODERS, register_encoder
from streasoner import InputError
from streasoner.runs.manifest import read_manifest
from streasoner.training.trainers.sft import SupervisedTrainer
from synth.common.files import lock_directory
from tests.small_models import SHAPE
from tests.training_cases import get_modification_times, make_items, make_reasoner, read_rows

ITEMS = make_items()
EDITED_ITEMS = [replace(ITEMS[0], question="Is node 0 early?"), *ITEMS[1:]]


def make_config(*overrides):
    shape = [f"model.{name}={size}" for name, size in SHAPE.items()]
    stages = ["align.steps=0", "sft={steps: 1, batch_size: 2, warmup: 0, schedule: constant, log_every: 1}"]
    return streasoner.load_config(None, [*shape, *stages, *overrides])


def write_parquet_data(items, directory):
    write_dataset(directory, {"sft": items}, {})
    return directory


def write_stbench_directory(items, directory):
    write_stbench({"sft": items, "rl": items}, directory)
    return directory


def write_stbench_file(items, directory):
    return min(
        write_stbench_directory(items, directory).glob("ST-CoT/*.jsonl"), key=lambda path: "etio" not in path.name
    )


@pytest.mark.parametrize(
    "write_data", [write_parquet_data, write_stbench_directory, write_stbench_file, lambda items, _: items]
)
def test_data_is_identified_by_content(tmp_path, capsys, write_data):
    streasoner.train("sft", make_config(), tmp_path / "run", data=write_data(ITEMS, tmp_path / "data"))
    streasoner.train("sft", make_config(), tmp_path / "run", data=write_data(make_items(), tmp_path / "copy"))
    assert "sft: already done" in capsys.readouterr().err
    shutil.rmtree(tmp_path / "data", ignore_errors=True)
    with pytest.raises(InputError, match="was made with data = "):
        streasoner.train("sft", make_config(), tmp_path / "run", data=write_data(EDITED_ITEMS, tmp_path / "data"))


@pytest.mark.parametrize("is_backbone", [False, True])
def test_starting_model_is_identified_by_content(tmp_path, capsys, is_backbone):
    def train_from(model):
        config = make_config(f"model.backbone={model}") if is_backbone else make_config()
        streasoner.train("sft", config, tmp_path / "run", data=ITEMS, model=None if is_backbone else model)

    reasoner = make_reasoner()
    reasoner.save_pretrained(tmp_path / "start")
    train_from(tmp_path / "start")
    train_from(shutil.copytree(tmp_path / "start", tmp_path / "copy"))
    assert "sft: already done" in capsys.readouterr().err
    reasoner.head.weight.data += 1
    reasoner.save_pretrained(tmp_path / "start")
    with pytest.raises(InputError, match="was made with starting model = "):
        train_from(tmp_path / "start")


def test_run_rejects_a_users_report_before_any_work(tmp_path):
    (tmp_path / "report.html").write_text("my notes")
    with pytest.raises(InputError, match="not written by streasoner"):
        streasoner.run("smoke", tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["my notes"]


@pytest.mark.parametrize(
    "command",
    [
        lambda out: streasoner.run("smoke", out),
        lambda out: streasoner.train("sft", "smoke", out),
        lambda out: streasoner.generate(out, "smoke"),
        lambda out: streasoner.ablate("smoke", out, only=["sft"], seeds=1),
        lambda out: streasoner.evaluate(ITEMS, out),
        lambda out: streasoner.export("small", out),
        lambda out: streasoner.write_world(streasoner.Scenario.load("examples/confluence.yaml"), out),
    ],
    ids=["run", "train", "generate", "ablate", "evaluate", "export", "simulate"],
)
def test_second_command_on_a_directory_stops(tmp_path, command):
    with lock_directory(tmp_path), ThreadPoolExecutor() as executor, pytest.raises(InputError, match="in use"):
        executor.submit(command, tmp_path).result()
    assert not any(tmp_path.iterdir())


def diverge_at_third_step(monkeypatch):
    compute_loss = SupervisedTrainer.compute_loss

    def compute_diverging_loss(trainer, *args, **kwargs):
        return compute_loss(trainer, *args, **kwargs) * (math.nan if trainer.state.global_step == 2 else 1)

    monkeypatch.setattr(SupervisedTrainer, "compute_loss", compute_diverging_loss)


@pytest.mark.parametrize("cpu_processes", [1, 2])
def test_diverged_stage_resumes_with_a_lower_learning_rate(tmp_path, monkeypatch, cpu_processes):
    def train_with(*overrides):
        config = make_config(f"sft={{steps: 4, save_every: 0, cpu_processes: {cpu_processes}}}", *overrides)
        streasoner.train("sft", config, tmp_path, data=ITEMS)

    with monkeypatch.context() as patch, pytest.raises(InputError, match=r"at step 3\. .*lower learning_rate"):
        diverge_at_third_step(patch)
        train_with("sft.learning_rate=0.01")
    with pytest.raises(InputError, match=r"sft\.batch_size = 2, not 3"):
        train_with("sft.learning_rate=0.001", "sft.batch_size=3")
    train_with("sft.learning_rate=0.001", "sft.tokens_per_pass=50")
    rates = [row["learning_rate"] for row in read_rows(tmp_path / "sft/log.jsonl") if "learning_rate" in row]
    assert rates == pytest.approx([0.01, 0.01, 0.001, 0.001])
    assert read_manifest(tmp_path / "sft").setting_changes == ["sft.learning_rate: 0.01 -> 0.001"]
    with pytest.raises(InputError, match=r"sft\.learning_rate = 0.001, not 0.01"):
        train_with("sft.learning_rate=0.01")


def test_damaged_checkpoint_is_named(tmp_path, monkeypatch):
    config = make_config("sft={steps: 4, save_every: 0}")
    diverge_at_third_step(monkeypatch)
    with pytest.raises(InputError, match="not finite"):
        streasoner.train("sft", config, tmp_path, data=ITEMS)
    for name in ("model.safetensors", "optimizer.pt", "scheduler.pt", "trainer_state.json"):
        path = tmp_path / "sft/checkpoints/step-000000002" / name
        content = path.read_bytes()
        path.write_bytes(content[: len(content) // 2])
        with pytest.raises(InputError, match=f"{name} is truncated"):
            streasoner.train("sft", config, tmp_path, data=ITEMS)
        path.unlink()
        with pytest.raises(InputError, match="is missing"):
            streasoner.train("sft", config, tmp_path, data=ITEMS)
        path.write_bytes(content)


def test_full_disk_during_a_checkpoint_is_an_input_error(tmp_path, monkeypatch):
    save = torch.save
    with open("/dev/full", "wb", buffering=0) as full_device, pytest.raises(InputError, match="disk is full"):  # noqa: PTH123
        monkeypatch.setattr(torch, "save", lambda value, _: save(value, full_device))
        streasoner.train("sft", make_config("sft={steps: 2, save_every: 0}"), tmp_path, data=ITEMS)


def test_tensorboard_logs_outlive_the_stage(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    model = streasoner.train("sft", make_config("sft.report_to=[tensorboard]"), tmp_path, data=ITEMS)
    (log_directory,) = model.glob("runs/*")
    (event,) = EventAccumulator(str(log_directory)).Reload().Scalars("train/loss")
    assert event.value == pytest.approx(read_rows(model / "log.jsonl")[0]["loss"])


def reward_by_length(item, completion):
    return len(completion) % 2


def test_manifest_records_a_custom_reward_and_encoder(tmp_path, monkeypatch):
    monkeypatch.setitem(ENCODERS, "linear", None)
    register_encoder("linear", torch.nn.Linear)
    config = make_config("model.encoder.layout=linear", "sgrpo={steps: 1, batch_size: 2, max_new_tokens: 3}")
    config = config.model_copy(update={"sgrpo": config.sgrpo.model_copy(update={"reward": reward_by_length})})
    model = streasoner.train("sgrpo", config, tmp_path, data=ITEMS)
    extensions = read_manifest(model).extensions
    assert extensions.reward.name.endswith(":reward_by_length") and extensions.reward.source_digest
    assert extensions.encoder.name == "torch.nn.modules.linear:Linear"

    monkeypatch.setattr(reward_by_length, "__code__", (lambda item, completion: 0).__code__)
    with pytest.raises(InputError, match="reward source"):
        streasoner.train("sgrpo", config, tmp_path, data=ITEMS)


def test_mistyped_reward_is_rejected_before_any_training(tmp_path):
    with pytest.raises(InputError, match="no_such_module"):
        streasoner.train("sgrpo", make_config("sgrpo.reward=no_such_module:reward"), tmp_path, data=ITEMS)
    assert not any(tmp_path.iterdir())


@pytest.fixture
def legacy_run(tmp_path, shared_data):
    """A run of the `smoke` preset that version 0.1.0 wrote."""
    with tarfile.open(shared_data / "format_v1/smoke_run.tar.xz") as archive:
        archive.extractall(tmp_path)
    return tmp_path / "smoke"


def test_legacy_run_counts_as_done(legacy_run, capsys):
    def get_step_times():
        return [get_modification_times(legacy_run / name) for name in ("data", "align", "sft", "sgrpo")]

    step_times, stored_metrics = get_step_times(), json.loads((legacy_run / "eval/metrics.json").read_text())
    metrics = streasoner.run("smoke", legacy_run)
    assert capsys.readouterr().err.count("already done") == 3 and get_step_times() == step_times
    assert metrics["tasks"]["T1"]["accuracy"] == stored_metrics["tasks"]["T1"]["accuracy"]


def test_legacy_run_continues_with_a_missing_stage(legacy_run):
    shutil.rmtree(legacy_run / "sgrpo")
    for _ in range(2):
        streasoner.train("sgrpo", "smoke", legacy_run)
    assert "reward_without_graph" in read_rows(legacy_run / "sgrpo/log.jsonl")[0]


@pytest.mark.parametrize(
    ("preset", "overrides", "key"),
    [("smoke", ["sft.steps=5"], "sft.steps"), ("smoke", ["sgrpo.bonus=paper"], "sgrpo.bonus"), ("tiny", [], "data")],
)
def test_legacy_run_rejects_the_users_changes(legacy_run, preset, overrides, key):
    with pytest.raises(InputError, match=f"was made with {key}"):
        streasoner.train("sgrpo", streasoner.load_config(preset, overrides), legacy_run)
