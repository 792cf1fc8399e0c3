"""A small random Qwen3-VL, against the stock model with its own processor and positions."""

import json

import pytest
import torch
from transformers import AutoModelForImageTextToText, Qwen2VLImageProcessorPil, Qwen3VLConfig

from bench.scoring import rewards
from encoders.plot import render_plot
from streasoner.config.model import ModelSettings
from streasoner.config.policy import RLSettings
from streasoner.config.training import SFTSettings
from streasoner.inference import sample
from streasoner.model import build_reasoner, build_skeleton, load_reasoner, use_attention_implementation
from streasoner.training.packing.batch import Example, PackedBatch, patch_forward_for_packing
from streasoner.training.packing.tree_attention import TREE_ATTENTION
from streasoner.training.stage import fit
from tests.training_cases import clone_trainable_weights, compute_length_reward, make_items, make_reasoner, read_rows

ITEMS = make_items(observations=2, questions=2)
SPECIAL_TOKENS = {name: f"<|{name}|>" for name in ("image_pad", "video_pad", "vision_start", "vision_end")}
TEMPLATE = (
    "{% for message in messages %}{{ message.role }}:{% for part in message.content %}"
    "{{ '<|vision_start|><|image_pad|><|vision_end|>' if part.type == 'image' else part.text }}"
    "{% endfor %};{% endfor %}assistant:"
)


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    directory, tokenizer = tmp_path_factory.mktemp("qwen3_vl"), make_reasoner().tokenizer
    tokenizer.add_tokens(list(SPECIAL_TOKENS.values()), special_tokens=True)
    ids = {
        f"{name.removesuffix('_pad')}_token_id": tokenizer.convert_tokens_to_ids(t)
        for name, t in SPECIAL_TOKENS.items()
    }
    shape = {"hidden_size": 32, "intermediate_size": 32, "initializer_range": 0.25}
    text = {"vocab_size": len(tokenizer), "num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2}
    text |= {"head_dim": 16, "rope_parameters": {"rope_type": "default", "rope_theta": 100, "mrope_section": [4, 2, 2]}}
    vision = {"depth": 2, "num_heads": 2, "out_hidden_size": 32, "deepstack_visual_indexes": [0]}
    torch.manual_seed(0)
    config = Qwen3VLConfig(text_config=shape | text, vision_config=shape | vision, **ids)
    AutoModelForImageTextToText.from_config(config).save_pretrained(directory)
    tokenizer.chat_template = TEMPLATE
    tokenizer.save_pretrained(directory)
    Qwen2VLImageProcessorPil(patch_size=16).save_pretrained(directory)
    return ModelSettings(backbone=str(directory), input_mode="image", plot_size=128)


def build_stock_inputs(reasoner, item, ids):
    tokens, image = torch.tensor([ids]), render_plot(item.observation.values, 128)
    token_types = (tokens == reasoner.model.config.image_token_id).int()
    return {
        "input_ids": tokens,
        "mm_token_type_ids": token_types,
        **reasoner.processor.image_processor(image, return_tensors="pt"),
    }


@torch.no_grad()
def test_sampling_and_packed_passes_equal_the_stock_model(settings):
    reasoner, stock = build_reasoner(settings), AutoModelForImageTextToText.from_pretrained(settings.backbone)
    prompts = reasoner.encode_batch(ITEMS)
    completions = [completion.ids for [completion] in sample(reasoner, prompts, max_new_tokens=5, stop=False)]
    expected = []
    for item, prompt, completion in zip(ITEMS, prompts, completions, strict=True):
        logits = stock(**build_stock_inputs(reasoner, item, prompt.ids + completion[:-1])).logits[0, -5:]
        expected.append(logits.log_softmax(-1)[range(5), completion])
        logits[:, reasoner.banned_ids + reasoner.stop_ids] = -torch.inf
        assert logits.argmax(-1).tolist() == completion

    patch_forward_for_packing(reasoner)
    with use_attention_implementation(reasoner.model, TREE_ATTENTION):
        packed = reasoner.model(
            pack=PackedBatch.build(reasoner, list(map(Example, prompts, completions, strict=True)), torch.device("cpu"))
        )
    torch.testing.assert_close(packed, torch.cat(expected), atol=1e-4, rtol=0)
    assert build_skeleton(settings).encode(ITEMS[0]).ids == prompts[0].ids


@pytest.mark.parametrize("lora", [None, {"rank": 2}])
def test_it_trains_with_the_no_graph_contrast_and_reloads(settings, tmp_path, monkeypatch, lora):
    monkeypatch.setattr(rewards, "compute_reward", compute_length_reward)
    settings = ModelSettings(**dict(settings) | {"lora": lora})
    reasoner, common = build_reasoner(settings), {"steps": 1, "batch_size": 2, "learning_rate": 0.01}
    fit("sft", reasoner, ITEMS, SFTSettings(**common), 0, tmp_path / "sft")
    reloaded = load_reasoner(tmp_path / "sft", settings, trainable=True)
    before = clone_trainable_weights(reloaded)
    torch.testing.assert_close(before, clone_trainable_weights(reasoner), atol=0, rtol=0)
    assert json.loads((tmp_path / "sft/processor_config.json").read_text())["processor_class"] == "Qwen3VLProcessor"

    fit(
        "sgrpo",
        reloaded,
        ITEMS,
        RLSettings(**common, bonus="paper", group_size=4, max_new_tokens=4),
        0,
        tmp_path / "rl",
    )
    assert not any(torch.equal(weight, before[name]) for name, weight in clone_trainable_weights(reloaded).items())
    assert read_rows(tmp_path / "rl/log.jsonl")[0]["no_graph_rollouts"] > 0
