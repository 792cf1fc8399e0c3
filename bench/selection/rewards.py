"""The rewards of ARTIST's hierarchical policy optimisation."""

from collections.abc import Sequence

import numpy as np

from bench.item import Item
from bench.scoring.parsing import extract_answer, is_well_formed, parse_choice
from bench.selection.episode import FORMAT_PENALTY, VIOLATION


def compute_controller_reward(
    format_scores: Sequence[float], reliability: float, reliability_weight: float, format_weight: float
) -> float:
    """Compute the controller's reward for one trajectory.

    Args:
        format_scores: The format score of each controller turn.
        reliability: The fraction of reasoner completions on the selected segments that are correct.
        reliability_weight: Weight of `reliability`.
        format_weight: Weight of the mean format score.

    Returns:
        The weighted sum, or `VIOLATION` if any turn violated the protocol.
    """
    if VIOLATION in format_scores:
        return VIOLATION
    return reliability_weight * reliability + format_weight * float(np.mean(format_scores))


def score_reasoner_format(item: Item, completion: str) -> float:
    """Return 1 for a well-formed completion, `FORMAT_PENALTY` less for a malformed one, `VIOLATION` for no answer."""
    answer = parse_choice(item, completion) if item.options else extract_answer(completion)
    if not answer:
        return VIOLATION
    return 1.0 if is_well_formed(completion) else 1 - FORMAT_PENALTY


def compute_selection_probabilities(correctness: np.ndarray, variance_guided: bool = True) -> np.ndarray:
    """Compute the probability that each trajectory's reasoner completions are the ones trained on.

    Args:
        correctness: Task rewards, of shape [trajectories, samples].
        variance_guided: Whether to weight trajectories by the variance of their correctness.

    Returns:
        One probability per trajectory; uniform if `variance_guided` is false or every variance is zero.
    """
    variances = correctness.var(axis=1)
    if variance_guided and variances.any():
        return variances / variances.sum()
    return np.full(len(variances), 1 / len(variances))
