"""The layout of the authors' released checkpoint."""

import json
import lzma
import re
import shutil

import pytest
import torch
from safetensors.torch import save_file

from bench.formats.stbench import read_stbench
from streasoner.config.model import ModelSettings
from streasoner.inference import sample
from streasoner.model import build_skeleton, load_reasoner
from tests.small_models import compute_logits


@pytest.fixture(scope="module")
def directory(shared_data):
    return shared_data / "stbench" / "checkpoint" / "model"


@pytest.fixture(scope="module")
def items(shared_data):
    return read_stbench(shared_data / "stbench" / "rows.jsonl")


def test_prompts_probabilities_and_text_match_authors_code(directory, items):
    reasoner = load_reasoner(directory)
    rows = [json.loads(line) for line in (directory.parent / "expected.jsonl").read_text().splitlines()]
    prompts = reasoner.encode_batch(items)
    completions = sample(reasoner, prompts, max_new_tokens=6)
    assert len(rows) == 12
    for row, item, prompt, [completion] in zip(rows, items, prompts, completions, strict=True):
        assert re.sub("(<ts>)+", "<ts><ts/>", reasoner.tokenizer.decode(prompt.ids)) == row["prompt"]
        assert len(prompt) == row["positions"]
        top = compute_logits(reasoner, item)[-1].log_softmax(-1).topk(5)
        assert top.indices.tolist() == row["top5_ids"]
        assert top.values.tolist() == pytest.approx(row["top5_logprobs"], abs=1e-3)
        assert (completion.ids, completion.text) == (row["greedy_ids"], row["greedy_text"])


@pytest.mark.parametrize("lora", [None, {}])
def test_further_training_keeps_prompt_style(directory, items, tmp_path, lora):
    reasoner = load_reasoner(directory, ModelSettings(lora=lora), trainable=True)
    before, prompt = compute_logits(reasoner, items[0]), reasoner.encode(items[0])
    reasoner.model(torch.tensor([prompt.ids]), **reasoner.collate([prompt.prefix])).logits.square().mean().backward()
    torch.optim.SGD(reasoner.model.parameters(), lr=0.1).step()
    reasoner.save_pretrained(tmp_path)

    reloaded = load_reasoner(tmp_path)
    assert reloaded.prompt_style == "published"
    assert not torch.allclose(compute_logits(reloaded, items[0]), before, atol=1e-3)
    torch.testing.assert_close(compute_logits(reloaded, items[0]), compute_logits(reasoner, items[0]))


@pytest.fixture
def released_directory(shared_data, tmp_path):
    """The released model's config, tensor index and tokenizer, without its weights."""
    directory = shutil.copytree(
        shared_data / "stbench" / "STReasoner-8B", tmp_path / "model", copy_function=shutil.copyfile
    )
    directory.chmod(0o755)
    (directory / "tokenizer.json").write_bytes(lzma.decompress((directory / "tokenizer.json.xz").read_bytes()))
    return directory


def test_released_checkpoint_loads_with_its_config_tensor_names_and_tokenizer(released_directory, items):
    index = json.loads((released_directory / "model.safetensors.index.json").read_text())
    settings = ModelSettings(backbone=str(released_directory))
    assert build_skeleton(settings).model.num_parameters() == 8_258_946_064

    # The same 36 layers, tensor names and shards, at a width that fits a test.
    config = json.loads((released_directory / "config.json").read_text())
    assert config["model_type"] == "qwen3ts"
    config |= {"hidden_size": 8, "intermediate_size": 8, "head_dim": 2, "ts": config["ts"] | {"hidden_size": 8}}
    (released_directory / "config.json").write_text(json.dumps(config))
    shapes = {
        name.replace("model.ts_encoder", "ts_encoder"): weight.shape
        for name, weight in build_skeleton(settings).model.state_dict().items()
    }
    assert shapes.keys() == index["weight_map"].keys()
    weights = {name: torch.randn(shape) for name, shape in shapes.items()}
    for shard in set(index["weight_map"].values()):
        tensors = {name: weight for name, weight in weights.items() if index["weight_map"][name] == shard}
        save_file(tensors, released_directory / shard)

    reasoner = load_reasoner(released_directory, device="cpu")
    assert torch.equal(reasoner.backbone.ts_encoder.mlp[0].weight, weights["ts_encoder.mlp.0.weight"])
    prompt = reasoner.encode(items[0])
    assert 151669 in prompt.prefix.ids and 151645 in reasoner.stop_ids
    assert reasoner.decode(prompt.ids).startswith("<|im_start|>system\nYou are a helpful assistant.<|im_end|>\n")
    assert len(sample(reasoner, [prompt], max_new_tokens=2)[0][0].ids) == 2
