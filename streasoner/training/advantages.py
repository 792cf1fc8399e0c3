"""Group-relative advantages, and the S-GRPO rules that compare rollouts with and without the graph."""

import numpy as np

from bench.scoring.rewards import MAX_REWARD, MIN_REWARD

TIE_TOLERANCE = 1e-9  # rewards closer than this differ by rounding only


def is_tied(rewards: np.ndarray) -> bool:
    """Return whether all `rewards` of a group are equal."""
    return bool(np.ptp(rewards) < TIE_TOLERANCE)


def compute_group_advantages(rewards: np.ndarray, ddof: int = 1, epsilon: float = 1e-4) -> np.ndarray:
    """Standardise the rewards of one group. The defaults are those of TRL's GRPO.

    Args:
        rewards: One reward per rollout.
        ddof: 1 for the sample standard deviation, 0 for that of the population.
        epsilon: Added to the standard deviation.

    Returns:
        One advantage per rollout; exactly zero in a tied group.
    """
    if is_tied(rewards):
        return np.zeros(len(rewards))
    return (rewards - rewards.mean()) / (rewards.std(ddof=ddof) + epsilon)


def compute_spatial_bonus(
    rewards: np.ndarray, no_graph_rewards: np.ndarray | float, alpha: float, beta: float
) -> np.ndarray:
    """Return the paper's bonus for each pair of rollouts: `alpha` where reward > `beta` * no-graph reward."""
    return alpha * (rewards > beta * no_graph_rewards)


def requires_no_graph_rollout(rewards: np.ndarray, alpha: float, beta: float) -> np.ndarray:
    """Return a mask of the rollouts whose bonus depends on the no-graph reward, given the built-in reward's range."""
    lowest_bonus = compute_spatial_bonus(rewards, MAX_REWARD, alpha, beta)
    highest_bonus = compute_spatial_bonus(rewards, MIN_REWARD, alpha, beta)
    return lowest_bonus != highest_bonus


def compute_gain_scale(rewards: np.ndarray, no_graph_rewards: np.ndarray, gain_weight: float) -> float:
    """Return the factor on a group's advantages: 1, plus `gain_weight` times the mean reward that the graph adds."""
    return 1 + gain_weight * max(float(rewards.mean() - no_graph_rewards.mean()), 0.0)
