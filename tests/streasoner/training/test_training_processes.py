import signal

import pytest
import torch

from streasoner.config.policy import RLSettings
from streasoner.config.training import SFTSettings
from streasoner.model import load_reasoner
from tests.training_cases import clone_trainable_weights, make_reasoner, read_rows
from tests.training_workers import load_final_weights, run_workers

COMMON_SETTINGS = {"steps": 6, "batch_size": 5, "learning_rate": 1e-3, "log_every": 1, "save_every": 0}
RL_SETTINGS = COMMON_SETTINGS | {"bonus": "paper", "group_size": 3, "max_new_tokens": 6}
LORA = {"lora": {"rank": 2}}


def read_logged_values(directory, key):
    return [(row["step"], row[key]) for row in read_rows(directory / "log.jsonl") if key in row]


@pytest.mark.parametrize(
    ("stage", "settings", "model", "kill"),
    [
        ("align", SFTSettings(**COMMON_SETTINGS, optimizer="muon"), {}, ("saving", 3)),
        ("sft", SFTSettings(**COMMON_SETTINGS), LORA, ("training", 3)),
        ("sgrpo", RLSettings(**RL_SETTINGS), {}, ("saving", 4)),
        ("sgrpo", RLSettings(**RL_SETTINGS, updates_per_batch=2), LORA, ("training", 3)),
    ],
)
def test_killed_run_ends_with_the_same_weights(tmp_path, stage, settings, model, kill):
    uninterrupted, killed = tmp_path / "uninterrupted", tmp_path / "killed"
    assert run_workers({stage: settings}, uninterrupted, model=model) == [0]
    assert run_workers({stage: settings}, killed, model=model, kill=kill) == [-signal.SIGKILL]
    assert run_workers({stage: settings}, killed, model=model, kill=("training", 0)) == [0]  # a restart would be killed
    torch.testing.assert_close(
        load_final_weights(killed, stage), load_final_weights(uninterrupted, stage), atol=0, rtol=0
    )
    assert read_logged_values(killed / stage, "loss") == read_logged_values(uninterrupted / stage, "loss")
    if stage == "sgrpo":
        assert read_rows(killed / stage / "transcripts.jsonl") == read_rows(uninterrupted / stage / "transcripts.jsonl")
    assert not (killed / stage / "checkpoints").exists()
    assert not (uninterrupted / "stdout-0").read_text()


@pytest.mark.parametrize(
    ("sharded", "model", "optimizer"),
    [(False, {}, "adamw"), (False, LORA, "muon"), (True, {}, "muon"), (True, LORA, "adamw")],
)
def test_two_processes_train_as_one(tmp_path, sharded, model, optimizer):
    """The batch does not divide evenly, and the processes need different numbers of micro-batches."""
    overrides = {"steps": 3, "precision": "fp32", "tokens_per_pass": 100, "optimizer": optimizer}
    overrides["activation_checkpointing"] = bool(model)
    stages = {"sft": SFTSettings(**COMMON_SETTINGS | overrides), "sgrpo": RLSettings(**RL_SETTINGS | overrides)}
    single, parallel = tmp_path / "single", tmp_path / "parallel"
    assert run_workers({"sft": stages["sft"]}, single, model=model) == [0]
    assert run_workers(stages, parallel, processes=2, model=model, sharded=sharded) == [0, 0]

    torch.testing.assert_close(
        load_final_weights(parallel, "sft"), load_final_weights(single, "sft"), atol=2e-5, rtol=0
    )
    for key in ("loss", "grad_norm", "validation_loss"):
        assert dict(read_logged_values(parallel / "sft", key)) == pytest.approx(
            dict(read_logged_values(single / "sft", key)), rel=1e-4
        )
    start = clone_trainable_weights(make_reasoner(**model))
    for stage in stages:
        final = load_final_weights(parallel, stage)
        torch.testing.assert_close(load_final_weights(parallel, stage, rank=1), final, atol=0, rtol=0)
        torch.testing.assert_close(
            dict(load_reasoner(parallel / stage).model.named_parameters()), final, atol=0, rtol=0
        )
        assert not any(torch.equal(final[name], weight) for name, weight in start.items())


def test_fsdp_loads_the_weights_on_rank_zero_only_and_saves_them_once(tmp_path):
    overrides = {"steps": 3, "precision": "fp32"}
    stages = {"sft": SFTSettings(**COMMON_SETTINGS | overrides), "sgrpo": RLSettings(**RL_SETTINGS | overrides)}
    expected, actual, start = tmp_path / "expected", tmp_path / "actual", tmp_path / "start"
    make_reasoner().save_pretrained(start)
    assert run_workers(stages, expected, processes=2, sharded=True) == [0, 0]
    assert 0 not in run_workers(stages, actual, processes=2, sharded=True, starting_model=start, kill=("training", 2))
    (checkpoint,) = actual.glob("sft/checkpoints/step-*")
    assert {path.name for path in checkpoint.glob("*model*")} == {"model.safetensors"}
    assert run_workers(stages, actual, processes=2, sharded=True, starting_model=start) == [0, 0]
    for stage in stages:
        torch.testing.assert_close(
            load_final_weights(actual, stage, rank=1), load_final_weights(expected, stage), atol=0, rtol=0
        )


def test_sharded_run_resumes_in_mixed_precision(tmp_path):
    stages = {"sgrpo": RLSettings(**RL_SETTINGS | {"steps": 3}, precision="bf16")}
    uninterrupted, killed = tmp_path / "uninterrupted", tmp_path / "killed"
    assert run_workers(stages, uninterrupted, processes=2, sharded=True) == [0, 0]
    assert 0 not in run_workers(stages, killed, processes=2, sharded=True, kill=("training", 2))
    assert run_workers(stages, killed, processes=2, sharded=True, kill=("training", 0)) == [0, 0]
    torch.testing.assert_close(
        load_final_weights(killed, "sgrpo"), load_final_weights(uninterrupted, "sgrpo"), atol=0, rtol=0
    )
