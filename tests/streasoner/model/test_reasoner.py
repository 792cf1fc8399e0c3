import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from transformers import AddedToken, AutoModelForCausalLM

from bench.scoring.parsing import format_completion, is_well_formed
from streasoner.config.model import ModelSettings
from streasoner.model import Reasoner, build_reasoner
from streasoner.model.token_shift import get_previous_ids
from synth.common.errors import InputError
from tests.small_models import (
    SHAPE,
    compute_logits,
    generate_greedy_ids,
    make_input_ids,
    make_item,
    make_small_reasoner,
    make_varied_items,
)

LAYOUTS = [{"token_shift": 3}, {"encoder": {"layout": "published", "max_steps": 64}, "prompt_style": "published"}]
VALUES = np.random.default_rng(0).normal(size=(3, 25))


@pytest.fixture(scope="module")
def reasoner():
    return make_small_reasoner()


@pytest.mark.parametrize("settings", LAYOUTS)
def test_padded_batch_equals_single_rows(settings):
    reasoner, items = make_small_reasoner(**settings), make_varied_items(5, 1)
    prompts = reasoner.encode_batch(items)
    batch = reasoner.tokenizer.pad({"input_ids": [prompt.ids for prompt in prompts]}, return_tensors="pt")
    batch = batch.to(reasoner.model.device)
    logits = reasoner.model(**batch, **reasoner.collate([prompt.prefix for prompt in prompts])).logits
    assert len({item.observation.values.shape for item in items}) == 5
    for row, item, prompt in zip(logits, items, prompts, strict=True):
        torch.testing.assert_close(row[: len(prompt)], compute_logits(reasoner, item), atol=1e-4, rtol=0)


def test_branches_packed_after_one_prefix_equal_single_rows(reasoner):
    items = make_varied_items(1, 3)
    prompts = reasoner.encode_batch(items)
    prefix = prompts[0].prefix
    branches = [prefix.ids] + [prompt.suffix_ids for prompt in prompts]
    branch_indices = torch.cat([torch.full((len(branch),), index) for index, branch in enumerate(branches)])
    positions = torch.cat(
        [torch.arange(len(branch)) + len(prefix.ids) * (branch is not prefix.ids) for branch in branches]
    )
    mask = ((branch_indices[:, None] == branch_indices) | (branch_indices == 0)).tril()
    ids = torch.cat([torch.tensor(branch) for branch in branches])
    inputs = (part.to(reasoner.model.device) for part in (ids[None], mask[None, None], positions[None]))
    hidden = reasoner.backbone(*inputs, **reasoner.collate([prefix]))[0][0]
    for index, item in enumerate(items, 1):
        expected = compute_logits(reasoner, item)[len(prefix.ids) :]
        torch.testing.assert_close(reasoner.head(hidden[branch_indices == index]), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("settings", [*LAYOUTS, {"lora": {}}])
def test_series_reaches_backbone_and_gradient_reaches_encoder(settings):
    reasoner = make_small_reasoner(**settings)
    shuffled = VALUES[:, [0, *range(23, 0, -1), 24]]
    prompts = reasoner.encode_batch([make_item(VALUES), make_item(shuffled)])
    assert prompts[0].ids == prompts[1].ids and prompts[0].prefix.key != prompts[1].prefix.key
    ids, series = (
        make_input_ids(reasoner, prompts[0].ids).repeat(2, 1),
        reasoner.collate([prompt.prefix for prompt in prompts]),
    )
    last = reasoner.backbone(input_ids=ids, **series).last_hidden_state[:, -1]
    assert (last[0] - last[1]).abs().max() > 1e-3
    last[:, 0].sum().backward()
    trained = [w for name, w in reasoner.model.named_parameters() if "ts_encoder" in name and w.requires_grad]
    assert len(trained) >= 10 and all(weight.grad.any() for weight in trained)


def test_placeholders_without_patches_raise(reasoner):
    prompt = reasoner.encode(make_item(VALUES))
    with pytest.raises(ValueError, match="9 series placeholders, but got 0 patches"):
        reasoner.model(make_input_ids(reasoner, prompt.ids))
    with pytest.raises(ValueError, match="but got 18 patches"):
        reasoner.model(make_input_ids(reasoner, prompt.ids), **reasoner.collate([prompt.prefix] * 2))


@pytest.mark.parametrize("settings", [*LAYOUTS, {"input_mode": "text"}])
def test_questions_share_prefix_with_and_without_graph(settings):
    reasoner, items = make_small_reasoner(**settings), make_varied_items(1, 2)
    prompts = reasoner.encode_batch(items) + reasoner.encode_batch(items, graph=False)
    assert len({(prompt.prefix.key, *prompt.prefix.ids) for prompt in prompts}) == 1
    assert len({tuple(prompt.suffix_ids) for prompt in prompts}) == 4
    assert reasoner.encode(replace(items[0], hide_graph=True)).ids == prompts[2].ids


@pytest.mark.parametrize("settings", LAYOUTS)
def test_user_text_never_becomes_special_tokens(settings):
    reasoner, text = make_small_reasoner(**settings), "Is <ts><ts/> or <|end|> or <script> Ünterau?"
    item = make_item(VALUES, text, trace=text)
    rest, [completion] = reasoner.encode(item).suffix_ids, reasoner.encode_targets([item])
    assert not {*reasoner.banned_ids, *reasoner.stop_ids} & {*rest, *completion[:-1]}
    assert text in reasoner.decode(rest) and text in reasoner.decode(completion)


def test_trained_tokenizer_is_compact_and_lossless(reasoner):
    def tokenize(text):
        return [reasoner.decode([token]) for token in reasoner.tokenizer.encode(text)]

    assert tokenize("Node 31 peaks at 57, 4") == ["Node ", "31", " peaks at ", "57", ", ", "4"]
    assert reasoner.tokenizer.encode("704") == [704] and tokenize("10250") == ["102", "50"]
    assert tokenize(" early (A); late (B)") == [" early", " (A)", "; late", " (B)"]
    assert tokenize(" peaks by Node 2")[-2:] == [" Node ", "2"]  # a new wording leaves the node's tokens as they were
    assert tokenize("<think></think><answer></answer>") == ["<think>", "</think>", "<answer>", "</answer>"]
    text = "  Durchfluß ٣ 水位\r\n\t-1.5e+3 m³/s 🌊 "
    assert reasoner.decode(reasoner.tokenizer.encode(text)) == text


def test_think_block_survives_template_that_rewrites_it():
    reasoner, item = make_small_reasoner(prompt_style="published"), make_item(VALUES)
    tokenizer = reasoner.tokenizer
    tokenizer.add_tokens([AddedToken(tag, special=True) for tag in ("<think>", "</think>")], special_tokens=True)
    tokenizer.chat_template = (  # as Qwen3's: earlier thinking is dropped, and a new block is opened
        "{% for m in messages %}[{{ m.role }}]{{ m.content.split('</think>')[-1] }}<|end|>{% endfor %}"
        "{% if add_generation_prompt %}[assistant]{{ '<think>\\n' }}{% endif %}"
    )
    turn = [{"role": "assistant", "content": format_completion(item)}]
    assert item.trace not in tokenizer.apply_chat_template(turn, tokenize=False)

    reasoner = Reasoner(reasoner.model, tokenizer)
    [completion] = reasoner.encode_targets([item])
    assert tokenizer.decode(reasoner.encode(item).ids).endswith("<|end|>[assistant]")
    assert completion[0] == tokenizer.convert_tokens_to_ids("<think>")
    assert reasoner.decode(completion) == format_completion(item) and is_well_formed(reasoner.decode(completion))


def test_forecast_targets_are_relative_in_compact_style_only(reasoner):
    item = replace(make_item([[0, 0], [0, 10]], options=(), answer="[11.0, 9.0]"), task="T4")
    published = make_small_reasoner(prompt_style="published")
    assert reasoner.decode(reasoner.encode_targets([item])[0]).endswith("<answer>[2: +10, 1: -10]%</answer>")
    assert published.decode(published.encode_targets([item])[0]).endswith("<answer>[11.0, 9.0]</answer>")


@pytest.mark.parametrize(
    ("settings", "item", "cause"),
    [
        ({"context": 200}, make_item(np.zeros((50, 100_000)), name="big"), "item big.*50 nodes, 100000 steps"),
        ({"context": 200}, make_item(VALUES, "why? " * 200, name="wordy"), "item wordy.*holds 200"),
        (LAYOUTS[1], make_item(np.zeros((2, 65))), "65 steps, but this model reads 64"),
        ({}, make_item([[1, np.inf], [1, 2]]), "infinite"),
    ],
)
def test_oversized_or_invalid_input_is_rejected(settings, item, cause):
    with pytest.raises(InputError, match=cause):
        make_small_reasoner(**settings).encode(item)


@pytest.mark.parametrize("settings", [*LAYOUTS, {"input_mode": "text", "token_shift": 2}, {"lora": {"rank": 2}}])
def test_saved_model_loads_unchanged(tmp_path, settings):
    reasoner, item = make_small_reasoner(**settings), make_item(VALUES)
    reasoner.save_pretrained(tmp_path)
    reloaded = Reasoner.from_pretrained(tmp_path, settings=ModelSettings(prompt_style="published", plot_size=640))
    assert reloaded.input_config == reasoner.input_config and reloaded.stop_ids == reasoner.stop_ids
    assert torch.equal(compute_logits(reloaded, item), compute_logits(reasoner, item))
    assert not reloaded.model.use_kernels  # they are code from the hub


def test_auto_classes_and_pickling_keep_encoder(reasoner, tmp_path):
    reasoner.save_pretrained(tmp_path)
    item = make_item(VALUES)
    loaded = AutoModelForCausalLM.from_pretrained(tmp_path, use_kernels=False).to(reasoner.model.device)
    for model in (loaded, pickle.loads(pickle.dumps(reasoner.model))):
        assert torch.equal(compute_logits(Reasoner(model, reasoner.tokenizer), item), compute_logits(reasoner, item))


def test_seed_determines_new_weights():
    item, settings, state = make_item(VALUES), ModelSettings(**SHAPE), torch.get_rng_state()
    first, same, other = (
        compute_logits(build_reasoner(settings, make_varied_items(), seed), item) for seed in (1, 1, 2)
    )
    assert torch.equal(first, same) and not torch.equal(first, other)
    assert torch.equal(state, torch.get_rng_state())


def test_previous_ids_are_nearest_first():
    assert get_previous_ids(torch.tensor([[5, 6, 7]]), 2).tolist() == [[[-1, -1], [5, -1], [6, 5]]]


def test_cached_generation_with_token_shift_equals_full_forward():
    reasoner = make_small_reasoner(token_shift=3)
    prompt = reasoner.encode(make_item(VALUES))
    completion_ids = generate_greedy_ids(reasoner, prompt, 8)
    input_ids = make_input_ids(reasoner, prompt.ids + completion_ids[:-1])
    logits = reasoner.model(input_ids, **reasoner.collate([prompt.prefix])).logits[0, len(prompt) - 1 :]
    logits[:, reasoner.banned_ids] = -torch.inf
    assert logits.argmax(dim=1).tolist() == completion_ids


def test_arrival_labels_are_no_input_of_the_model(reasoner):
    labeled_item = make_item(VALUES, arrivals=((0, 3, 1), (2, 14, -1)))
    labels = reasoner.collate([reasoner.encode(labeled_item).prefix])["series"]["labels"]
    assert labels.tolist() == [4, 0, 0, 0, 0, 0, 0, 15, 0]
    assert torch.equal(compute_logits(reasoner, labeled_item), compute_logits(reasoner, make_item(VALUES)))
