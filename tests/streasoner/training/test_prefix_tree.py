import numpy as np
import pytest
import torch
import torch.nn.functional as F

from streasoner.training.packing.attention_plan import AttentionPlan
from streasoner.training.packing.prefix_tree import PrefixTree
from streasoner.training.packing.tree_attention import compute_tree_attention


def make_sequences(seed, max_suffix_length):
    """Each sequence extends a prefix of an earlier one, so there are duplicates, prefixes and forks at every depth."""
    rng, sequences = np.random.default_rng(seed), [[1]]
    for _ in range(12):
        parent = sequences[rng.integers(len(sequences))]
        suffix = rng.integers(2, size=rng.integers(max_suffix_length)).tolist()
        sequences.append(parent[: rng.integers(1, len(parent) + 2)] + suffix)
    return sequences, rng.integers(2, size=len(sequences)).tolist()


@pytest.mark.parametrize("seed", range(20))
def test_every_distinct_prefix_is_packed_once(seed):
    sequences, keys = make_sequences(seed, 6)
    tree = PrefixTree.build(sequences, keys)
    previous_tokens, indices_by_prefix = tree.get_previous_tokens(3), {}
    for sequence, key, path in zip(sequences, keys, tree.paths, strict=True):
        assert tree.tokens[path].tolist() == sequence
        assert tree.positions[path].tolist() == list(range(len(sequence)))
        for position, index in enumerate(path):
            assert indices_by_prefix.setdefault((key, *sequence[: position + 1]), index) == index
            assert previous_tokens[index].tolist() == [*reversed(sequence[:position]), -1, -1, -1][:3]
    assert sorted(indices_by_prefix.values()) == list(range(len(tree.tokens)))


@pytest.mark.parametrize(
    ("dtype", "tolerance", "planned_device"),
    [(torch.float32, 1e-5, "cpu"), (torch.float32, 1e-5, "cuda"), (torch.bfloat16, 0.1, "cpu")],
)
@pytest.mark.parametrize(("seed", "max_suffix_length"), [(0, 5), (1, 60), (2, 300)])
def test_tree_attention_is_causal_attention_along_each_path(seed, max_suffix_length, dtype, tolerance, planned_device):
    torch.manual_seed(seed)
    tree = PrefixTree.build(*make_sequences(seed, max_suffix_length))
    padded_length = len(tree.tokens) + 3
    states = [torch.randn(1, head_count, padded_length, 8, requires_grad=True) for head_count in (4, 2, 2)]
    plan = AttentionPlan.build(tree, padded_length, torch.device(planned_device))
    packed_output, _ = compute_tree_attention(
        None, *(state.to(dtype) for state in states), None, plan=plan, scaling=0.3
    )

    actual = torch.cat([packed_output[0, path].float() for path in tree.paths])
    path_outputs = [
        F.scaled_dot_product_attention(
            *(state[:, :, path] for state in states), is_causal=True, scale=0.3, enable_gqa=True
        )
        for path in tree.paths
    ]
    expected = torch.cat(path_outputs, dim=2)[0].transpose(0, 1)
    torch.testing.assert_close(actual, expected, atol=tolerance, rtol=0)
    output_gradient = torch.randn_like(actual)
    gradients = (torch.autograd.grad(output, states, output_gradient) for output in (actual, expected))
    torch.testing.assert_close(*gradients, atol=2 * tolerance, rtol=tolerance)
