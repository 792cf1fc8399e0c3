"""Gradient parity of the packed trainers with stock TRL, which also checks what `trl_compat` assumes."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from trl import GRPOTrainer, SFTTrainer

from streasoner.config.model import ModelSettings
from streasoner.config.policy import RLSettings
from streasoner.config.training import SFTSettings
from streasoner.inference import engine
from streasoner.model import load_reasoner, use_attention_implementation
from streasoner.training import trl_compat
from streasoner.training.packing import batch
from streasoner.training.packing.batch import Example, PackedBatch
from streasoner.training.packing.tree_attention import TREE_ATTENTION
from streasoner.training.trainers.sft import SupervisedTrainer
from streasoner.training.trainers.sgrpo import SpatialGRPOTrainer
from tests.small_models import make_small_reasoner
from tests.stock_trl import StockSFT, StockSGRPO
from tests.training_cases import make_items

LORA = {"lora": {"rank": 2}}
PUBLISHED = {"prompt_style": "published", "encoder": {"layout": "published", "max_steps": 64}}


def make_model_pair(directory, model):
    reasoner, generator = make_small_reasoner(**model), torch.Generator().manual_seed(0)
    for name, weight in reasoner.model.named_parameters():
        if "self_attn" in name and weight.ndim == 1:
            weight.data.copy_(("norm" in name) + 0.1 * torch.randn(weight.shape, generator=generator))
    reasoner.save_pretrained(directory)
    return [load_reasoner(directory, ModelSettings(**model), trainable=True, dtype=torch.float32) for _ in range(2)]


def run_training_step(trainer, items):
    trainer.current_gradient_accumulation_steps = 1
    if trainer.args.activation_checkpointing:
        trainer.model.activation_checkpointing_enable()
    trainer.output_directory.mkdir(exist_ok=True)
    trainer.model.zero_grad()
    return trainer.training_step(trainer.model, {"prepared": trainer.prepare_batch(items, 0)})


def assert_same_gradients(ours, stock):
    actual, expected = (
        {name: weight.grad for name, weight in side.model.named_parameters() if weight.requires_grad}
        for side in (ours, stock)
    )
    assert all(gradient.any() for gradient in expected.values())
    largest = max(gradient.abs().max().item() for gradient in expected.values())
    torch.testing.assert_close(actual, expected, atol=1e-5 * largest, rtol=0)


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        ({}, {}),
        (PUBLISHED, {"tokens_per_pass": 300}),
        (LORA, {"activation_checkpointing": True}),
        ({"input_mode": "text"}, {"tokens_per_pass": 1}),
    ],
)
def test_sft_has_the_loss_and_gradients_of_stock_trl(tmp_path, monkeypatch, model, settings):
    if settings:
        monkeypatch.setattr(batch, "MAX_LOGIT_ELEMENTS", dict.fromkeys(batch.MAX_LOGIT_ELEMENTS, 1))
    items, (ours, stock) = make_items(), make_model_pair(tmp_path, model)
    loss = run_training_step(
        SupervisedTrainer("sft", ours, items, SFTSettings(precision="fp32", **settings), 0, tmp_path), items
    )

    trainer = StockSFT(stock, items, tmp_path)
    expected = trainer.compute_loss(
        stock.model, trainer._prepare_inputs(trainer.data_collator(list(trainer.train_dataset)))
    )
    expected.backward()
    assert loss.item() == pytest.approx(expected.item(), abs=1e-5)
    assert_same_gradients(ours, stock)


def perturb_weights(reasoner):
    generator = torch.Generator().manual_seed(1)
    for name, weight in reasoner.model.named_parameters():
        if weight.requires_grad and ".ref." not in name:
            weight.data += 0.01 * torch.randn(weight.shape, generator=generator).to(weight.device)


@pytest.mark.parametrize(
    ("model", "changes"),
    [
        ({}, {}),
        ({}, {"kl": 0.0, "temperature": 0.7, "tokens_per_pass": 150}),
        (LORA, {"activation_checkpointing": True, "updates_per_batch": 2, "dual_clip": 1.4}),
    ],
)
def test_sgrpo_has_the_loss_and_gradients_of_stock_trl(tmp_path, monkeypatch, model, changes):
    """Stock TRL is given our rollouts, and computes its own bonuses, advantages and reference."""

    def compute_reward(item, completion):
        return 1.0 if item.id == "q1-0" else len(completion) % 3 / 2  # one tied group

    items, (ours, stock) = make_items(questions=2), make_model_pair(tmp_path, model)
    settings = RLSettings(
        reward=compute_reward, precision="fp32", group_size=4, max_new_tokens=9, **{"kl": 0.1} | changes
    )
    sampled, sample = [], engine.sample

    def sample_uneven_lengths(reasoner, prompts, counts, **options):
        lengths = np.random.default_rng(0).integers(1, 10, size=sum(counts)).tolist()
        groups = sample(reasoner, prompts, counts, **options | {"max_new_tokens": lengths})
        for part in (groups[: len(items)], groups[len(items) :]):  # with the graph, and without
            sampled.append([completion.ids for group in part for completion in group])
        return groups

    monkeypatch.setattr(engine, "sample", sample_uneven_lengths)
    trainer = SpatialGRPOTrainer(ours, items, settings, 0, tmp_path)
    rows, updates = len(items) * settings.group_size, settings.updates_per_batch
    peer = StockSGRPO(
        stock, items, settings, compute_reward, tmp_path, per_device_train_batch_size=rows, num_iterations=updates
    )
    peer.current_gradient_accumulation_steps = 1
    peer._generate_single_turn = lambda *_: (sampled.pop(0), None, None)
    perturb_weights(ours), perturb_weights(stock)  # away from the reference

    loss = run_training_step(trainer, items)
    inputs = peer._generate_and_score_completions([{"prompt": str(row // settings.group_size)} for row in range(rows)])
    if updates == 2:
        perturb_weights(ours), perturb_weights(stock)
        trainer.state.global_step = 1
        loss = run_training_step(trainer, items)
    expected = peer.compute_loss(stock.model, inputs)
    expected.backward()

    assert loss.item() == pytest.approx(expected.item(), abs=1e-5)
    assert_same_gradients(ours, stock)
    for name in ["kl", "clip_ratio/region_mean"][:updates] if settings.kl else ():
        assert trainer._metrics["train"][name][-1] == pytest.approx(peer._metrics["train"][name][-1], rel=1e-3)
        assert peer._metrics["train"][name][-1] > 0.01


@pytest.mark.parametrize("model", [{}, LORA])
def test_the_series_reaches_the_policy_and_the_reference(tmp_path, model):
    first, second = (make_items(questions=1)[index] for index in range(2))
    second = replace(first, observation=replace(first.observation, values=first.observation.values[:, ::-1]))
    trainer = SpatialGRPOTrainer(make_small_reasoner(**model), [first], RLSettings(precision="fp32"), 0, tmp_path)
    for reasoner in (trainer.reasoner, trainer.reference):
        prompts = reasoner.encode_batch([first, second])
        assert prompts[0].ids == prompts[1].ids
        pack = PackedBatch.build(reasoner, [Example(prompt, [5, 6, 7]) for prompt in prompts], trainer.device)
        with use_attention_implementation(reasoner.model, TREE_ATTENTION):
            first_log_probs, second_log_probs = reasoner.model(pack=pack.to(trainer.device)).split(3)
        assert (first_log_probs - second_log_probs).abs().min() > 1e-4


@pytest.mark.parametrize(
    ("ours", "theirs"), [(trl_compat.SilentSFTTrainer, SFTTrainer), (trl_compat.PackedGRPOTrainer, GRPOTrainer)]
)
def test_every_private_override_overrides_something(ours, theirs):
    private = [name for name in vars(ours) if name.startswith("_") and not name.startswith("__")]
    assert private and all(hasattr(theirs, name) for name in private)
