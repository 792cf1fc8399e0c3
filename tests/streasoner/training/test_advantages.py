import numpy as np
import pytest
from scipy.stats import zscore

from streasoner.training.advantages import compute_group_advantages, compute_spatial_bonus, requires_no_graph_rollout


def test_the_bonus_follows_the_papers_rule_including_ties():
    rewards, no_graph_rewards = np.array([1, 1, 0.5, 0.5, 0.5, 0, 0.8]), np.array([1, 0.5, 1, 0.5, 0, 0, 1])
    assert compute_spatial_bonus(rewards, no_graph_rewards, 0.1, 0.8).tolist() == [0.1, 0.1, 0, 0.1, 0.1, 0, 0]


@pytest.mark.parametrize("beta", [0.0, 0.8, 1.0, 1.5])
def test_a_no_graph_rollout_is_required_exactly_when_it_can_change_the_bonus(beta):
    grid = np.linspace(0, 1, 21)
    expected = np.ptp(compute_spatial_bonus(grid[:, None], grid[None], 0.1, beta), axis=1) > 0
    assert requires_no_graph_rollout(grid, 0.1, beta).tolist() == expected.tolist()


def test_advantages_are_standardised_rewards():
    rewards = np.array([1.1, 1.1, 0.6, 0.5])  # mean 0.825, sample variance 0.1025
    expected = np.array([0.275, 0.275, -0.225, -0.325]) / (0.1025**0.5 + 1e-4)
    assert compute_group_advantages(rewards) == pytest.approx(expected)
    assert compute_group_advantages(rewards, ddof=0, epsilon=0) == pytest.approx(zscore(rewards))


def test_a_group_that_differs_only_by_rounding_has_zero_advantages():
    assert not compute_group_advantages(np.array([0.1 + 0.2, 0.3, 0.3]), epsilon=0).any()
