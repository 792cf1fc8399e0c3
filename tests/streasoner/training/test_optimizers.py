import copy

import torch

from streasoner.config.training import SFTSettings
from streasoner.model.number_embeddings import NUMBER_TOKEN_COUNT
from streasoner.training.optimizers import build_optimizer
from streasoner.training.stage import fit
from tests.training_cases import make_items, make_reasoner


def test_muon_matches_torch_on_matrices_and_adamw_elsewhere():
    model = make_reasoner().model
    initial_model, reference_model = copy.deepcopy(model), copy.deepcopy(model)
    optimizer = build_optimizer(model, SFTSettings(optimizer="muon", learning_rate=0.01, weight_decay=0.1), bf16=False)
    hidden_modules = (reference_model.model.layers, reference_model.model.ts_encoder.mlp)
    matrices = {weight for module in hidden_modules for weight in module.parameters() if weight.ndim == 2}
    adamw_groups = [
        {"params": [weight], "weight_decay": 0.1 * (weight.ndim > 1)}
        for weight in set(reference_model.parameters()) - matrices
    ]
    reference_optimizers = [
        torch.optim.Muon(list(matrices), lr=0.01, weight_decay=0.1, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(adamw_groups, lr=0.03, betas=(0.9, 0.98)),
    ]
    torch.manual_seed(0)
    for _ in range(3):
        for actual, expected in zip(model.parameters(), reference_model.parameters(), strict=True):
            actual.grad = torch.randn_like(actual)
            expected.grad = actual.grad.clone()
        for current_optimizer in (optimizer, *reference_optimizers):
            current_optimizer.step()
    for actual, expected, initial in zip(
        model.parameters(), reference_model.parameters(), initial_model.parameters(), strict=True
    ):
        tolerance = 0.05 if expected in matrices else 1e-4  # torch's Muon rounds to bfloat16
        assert (actual - expected).norm() < tolerance * (expected - initial).norm()


def test_training_updates_word_embeddings_and_freezes_number_embeddings(tmp_path):
    reasoner = make_reasoner()
    embeddings = reasoner.model.get_input_embeddings().weight
    before = embeddings.detach().clone()
    fit("sft", reasoner, make_items(), SFTSettings(steps=2, learning_rate=0.01), 0, tmp_path)
    is_updated = (embeddings != before).any(dim=1)
    assert not is_updated[:NUMBER_TOKEN_COUNT].any() and is_updated[NUMBER_TOKEN_COUNT:].float().mean() > 0.9
