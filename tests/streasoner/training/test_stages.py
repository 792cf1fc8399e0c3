import json
import logging
import math
import weakref
from dataclasses import replace

import pytest
import torch
from accelerate.commands.config.config_args import load_config_from_file
from transformers import Qwen3Config, TrainerCallback
from transformers.integrations import integration_utils

from bench.formats.parquet import load_items, write_dataset
from bench.scoring import rewards
from streasoner.config.loading import PRESET_DIRECTORY, load_config
from streasoner.config.policy import RLSettings
from streasoner.config.training import SFTSettings
from streasoner.model import load_reasoner
from streasoner.training import stage, train_stage
from streasoner.training.data.dataset_statistics import compute_length_bounds, tabulate_items
from streasoner.training.dry_run import estimate_stages
from streasoner.training.stage import fit
from streasoner.training.trainers import sft
from synth.common.errors import InputError
from tests.small_models import SHAPE
from tests.training_cases import (
    QWEN3_8B,
    clone_trainable_weights,
    compute_length_reward,
    make_items,
    make_reasoner,
    read_rows,
)

ITEMS = make_items()
SHORT_RUN_OVERRIDES = [
    f"{stage}.{override}" for stage in ("align", "sft", "sgrpo") for override in ("steps=2", "batch_size=3", "warmup=0")
]
SHORT_RUN_OVERRIDES += [
    "sgrpo.max_new_tokens=5",
    "sgrpo.group_size=4",
    *(f"model.{name}={size}" for name, size in SHAPE.items()),
]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    directory = tmp_path_factory.mktemp("data")
    write_dataset(directory, dict.fromkeys(("align", "sft", "rl", "validation"), ITEMS), {})
    return directory


def load_encoder_weights(directory):
    weights = load_reasoner(directory).model.named_parameters()
    return {name: weight for name, weight in weights if "ts_encoder" in name and "original_module" not in name}


@pytest.mark.parametrize("overrides", [[], ["model.lora.rank=2"]])
def test_every_stage_updates_the_encoder(tmp_path, monkeypatch, data, overrides):
    monkeypatch.setattr(rewards, "compute_reward", compute_length_reward)
    config, previous = load_config(None, [*SHORT_RUN_OVERRIDES, *overrides, "sgrpo.bonus=paper"]), tmp_path / "start"
    make_reasoner(lora=config.model.lora).save_pretrained(previous)
    for name in ("align", "sft", "sgrpo"):
        train_stage(name, config, data, previous, tmp_path / name)
        before, after = load_encoder_weights(previous), load_encoder_weights(tmp_path / name)
        assert before and not any(torch.equal(after[key], weight) for key, weight in before.items())
        previous = tmp_path / name
    assert read_rows(tmp_path / "sft" / "log.jsonl")[-1]["validation_loss"] > 0
    expected = {"reward", "format_rate", "bonus_rate", "reward_with_graph", "reward_without_graph", "tied_groups", "kl"}
    assert expected <= read_rows(previous / "log.jsonl")[0].keys()
    assert [len(row["replies"]) for row in read_rows(previous / "transcripts.jsonl")] == [4, 4]


@pytest.mark.parametrize("name", ["sft", "sgrpo"])
def test_finished_stage_releases_its_weights(tmp_path, monkeypatch, data, name):
    weight_references = []

    def fit_and_track_weights(name, reasoner, *arguments):
        weight_references.extend(map(weakref.ref, reasoner.model.parameters()))
        fit(name, reasoner, *arguments)

    monkeypatch.setattr(stage, "fit", fit_and_track_weights)
    train_stage(name, load_config(None, SHORT_RUN_OVERRIDES), data, None, tmp_path)
    assert weight_references and all(weight() is None for weight in weight_references)


def test_sft_learns_and_grpo_then_raises_the_reward(tmp_path):
    """Half of the SFT answers are wrong, so only the reward identifies the correct one."""
    rl_items = [replace(item, answer="A", trace="") for item in ITEMS]
    sft_items = rl_items + [replace(item, answer="B") for item in rl_items]
    fit("sft", make_reasoner(), sft_items, SFTSettings(steps=60, batch_size=8, learning_rate=0.01), 0, tmp_path / "sft")
    settings = RLSettings(steps=25, batch_size=6, learning_rate=1e-3, max_new_tokens=16)
    fit("sgrpo", load_reasoner(tmp_path / "sft", trainable=True), rl_items, settings, 0, tmp_path / "rl")
    step_rewards = [row["reward_with_graph"] for row in read_rows(tmp_path / "rl" / "log.jsonl") if "reward" in row]
    assert sum(step_rewards[-5:]) / 5 > sum(step_rewards[:3]) / 3 + 0.1


def test_streasoner_checkpoint_trains_on_stbench_rows(tmp_path, shared_data):
    stbench = shared_data / "stbench"
    rows = sorted((stbench / "rows.jsonl").read_text().splitlines(), key=len)[:3]
    for directory in ("ST-CoT/entity_cot.jsonl", "ST-RL/entity_rl.jsonl"):
        (tmp_path / "data" / directory).parent.mkdir(parents=True)
        (tmp_path / "data" / directory).write_text("\n".join(rows))
    config = load_config(None, [*SHORT_RUN_OVERRIDES, "sft.learning_rate=0.01", "sft.log_every=1"])
    train_stage("sft", config, tmp_path / "data", stbench / "checkpoint" / "model", tmp_path / "sft")
    train_stage("sgrpo", config, tmp_path / "data", tmp_path / "sft", tmp_path / "sgrpo")
    first, second = (row["loss"] for row in read_rows(tmp_path / "sft" / "log.jsonl") if "loss" in row)
    assert second < first
    assert load_reasoner(tmp_path / "sgrpo").prompt_style == "published"


@pytest.mark.parametrize("settings", [SFTSettings(max_tokens=2000), RLSettings(max_tokens=2000)])
def test_over_long_item_is_rejected_before_training(tmp_path, settings):
    long = make_items(observations=1, questions=1, steps=8000)[0]
    with pytest.raises(InputError, match=r"exceed max_tokens of 2,000: q0-0 \(2,\d{3} tokens\)\. Items are never"):
        fit("sft", make_reasoner(), [*ITEMS[1:], long], settings, 0, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("style", ["compact", "published"])
def test_length_bound_holds_with_one_token_per_byte(style):
    reasoner = make_reasoner(prompt_style=style, vocabulary=300, encoder={"patch_size": 1})
    examples = zip(reasoner.encode_batch(ITEMS), reasoner.encode_targets(ITEMS), strict=True)
    lengths = [len(prompt) + len(completion) for prompt, completion in examples]
    assert (lengths < compute_length_bounds(reasoner, tabulate_items(ITEMS))).all()


def test_stored_split_is_tabulated_like_its_items(data):
    stored_split = load_items(data, "sft")
    assert tabulate_items(stored_split).to_pylist() == tabulate_items(list(stored_split)).to_pylist()


@pytest.mark.parametrize(("source", "message"), [("loss", "loss is"), ("gradient", "weights are")])
def test_nan_stops_the_run_and_keeps_the_last_good_checkpoint(tmp_path, monkeypatch, source, message):
    compute_loss = sft.SupervisedTrainer.compute_loss

    def compute_diverging_loss(trainer, *args, **kwargs):
        loss = compute_loss(trainer, *args, **kwargs)
        if trainer.state.global_step == 2:
            loss.register_hook(lambda gradient: gradient * math.nan)
            return loss * math.nan if source == "loss" else loss
        return loss

    monkeypatch.setattr(sft.SupervisedTrainer, "compute_loss", compute_diverging_loss)
    settings = SFTSettings(steps=5, batch_size=2, save_every=0)
    with pytest.raises(InputError, match=f"{message} not finite at step 3.*step-000000002"):
        fit("sft", make_reasoner(), ITEMS, settings, 0, tmp_path)
    checkpoint = tmp_path / "checkpoints" / "step-000000002"
    assert all(
        weight.isfinite().all()
        for weight in clone_trainable_weights(load_reasoner(checkpoint, trainable=True)).values()
    )

    (checkpoint / "format.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(InputError, match="upgrade streasoner"):
        fit("sft", make_reasoner(), ITEMS, settings, 0, tmp_path)


def test_tied_rewards_log_one_warning_and_reach_the_trackers(tmp_path, monkeypatch, caplog):
    tied_fractions = []

    class Tracker(TrainerCallback):
        def on_log(self, args, state, control, logs, **_):
            tied_fractions.append(logs.get("tied_groups"))

    monkeypatch.setitem(integration_utils.INTEGRATION_TO_CALLBACK, "tensorboard", Tracker)
    monkeypatch.setattr(integration_utils, "is_tensorboard_available", lambda: True)
    settings = RLSettings(steps=7, batch_size=2, group_size=2, max_new_tokens=1, kl=0, report_to=["tensorboard"])
    monkeypatch.setattr(rewards, "compute_reward", lambda *_: 0.0)
    with caplog.at_level(logging.WARNING):
        fit("sgrpo", make_reasoner(), ITEMS, settings, 0, tmp_path)
    assert caplog.text.count("Rewards are tied") == 1
    assert "sgrpo.max_new_tokens" in caplog.text
    assert tied_fractions[:7] == [1.0] * 7


@pytest.mark.parametrize("tracker", ["wandbb", "clearml"])
def test_unknown_or_missing_tracker_is_rejected(tmp_path, tracker):
    with pytest.raises(InputError, match=f"report_to.*{tracker}"):
        fit("sft", make_reasoner(), ITEMS, SFTSettings(report_to=[tracker]), 0, tmp_path)


def test_paper_presets_dry_run_without_weights(tmp_path, data):
    make_reasoner().tokenizer.save_pretrained(tmp_path)
    Qwen3Config(**QWEN3_8B).save_pretrained(tmp_path)
    full, lora = (
        estimate_stages(load_config(name, [f"model.backbone={tmp_path}"]), data) for name in ("paper", "paper-lora")
    )
    assert [(row["stage"], row["steps"]) for row in full] == [("align", 1000), ("sft", 400), ("sgrpo", 1)]
    # Qwen3-8B as stbench, then the encoder: a position table and five linear layers.
    encoder = 32769 * 16 + (8 + 8 * 16 + 1) * 4096 + 4 * 4097 * 4096
    assert full[0]["trained_parameters"] == 8_190_735_360 + encoder
    assert lora[0]["trained_parameters"] == 36 * 16 * (2 * 8192 + 2 * 5120 + 3 * 16384) + encoder
    assert full[0]["state_gb"] == pytest.approx(132.1, abs=0.1)
    assert (full[0]["model_gb"], full[0]["checkpoint_gb"]) == pytest.approx((33.0, 99.1), abs=0.1)
    assert (full[0]["disk_gb"], full[0]["host_memory_gb"]) == pytest.approx((198.2, 66.1), abs=0.1)


def test_dry_run_counts_the_steps_and_tokens_of_training(data):
    config = load_config(None, [*SHORT_RUN_OVERRIDES, "align.steps=0", "sft.steps=null", "sft.epochs=2"])
    first, second = estimate_stages(config, data)
    assert (first["stage"], first["steps"], second["stage"]) == ("sft", 8, "sgrpo")
    assert first["total_tokens"] == 24 * (first["prompt_tokens"] + first["reply_tokens"])
    with pytest.raises(InputError, match="exceed max_tokens"):
        estimate_stages(load_config(None, [*SHORT_RUN_OVERRIDES, "sft.max_tokens=20"]), data)


@pytest.mark.parametrize(("name", "distributed_type"), [("ddp", "MULTI_GPU"), ("fsdp2", "FSDP")])
def test_accelerate_reads_its_configs(name, distributed_type):
    assert (
        load_config_from_file(str(PRESET_DIRECTORY / "accelerate" / f"{name}.yaml")).distributed_type
        == distributed_type
    )
