"""The `paper-lora` preset at Qwen3-8B's width and vocabulary, with two random layers."""

import os
from itertools import cycle

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, Qwen3Config

import streasoner
from bench.formats.parquet import write_dataset
from bench.scoring import rewards
from streasoner.runs.stages import STAGES
from tests.training_cases import QWEN3_8B, make_items, make_reasoner, read_rows


@pytest.mark.skipif(not os.environ.get("STREASONER_LARGE_TESTS"), reason="needs 14 GB; set STREASONER_LARGE_TESTS=1")
def test_each_stage_takes_a_lora_step(tmp_path, monkeypatch):
    backbone, data, run_directory = (tmp_path / name for name in ("backbone", "data", "run"))
    config = Qwen3Config(**QWEN3_8B | {"num_hidden_layers": 2})
    AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(backbone)
    make_reasoner(prompt_style="published").tokenizer.save_pretrained(backbone)
    write_dataset(data, dict.fromkeys(("align", "sft", "rl"), make_items(1, 1)), {})
    reward_values = cycle([0.0, 1.0])  # a random model's completions would all get the same reward
    monkeypatch.setattr(rewards, "compute_reward", lambda *_: next(reward_values))

    overrides = [f"{stage}.{override}" for stage in STAGES for override in ("steps=1", "batch_size=1")]
    overrides += [f"model.backbone={backbone}", "sgrpo.group_size=2", "sgrpo.max_new_tokens=3"]
    streasoner.train("sgrpo", streasoner.load_config("paper-lora", overrides), run_directory, data=data)
    (backbone / "model.safetensors").unlink()  # three gigabytes

    previous_weights = {}
    for stage in STAGES:
        weights = load_file(run_directory / stage / "adapter_model.safetensors")
        assert read_rows(run_directory / stage / "log.jsonl")[0]["grad_norm"] > 0
        assert weights["base_model.model.model.ts_encoder.mlp.8.weight"].shape == (4096, 4096)
        assert all(weight.isfinite().all() and weight.any() for weight in weights.values())
        assert not any(torch.equal(weights[name], weight) for name, weight in previous_weights.items())
        previous_weights = weights
