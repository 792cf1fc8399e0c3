"""The built-in reward of a completion in reinforcement learning."""

from typing import Literal, NamedTuple

import numpy as np

from bench.item import Item
from bench.scoring.aggregation import fit_length
from bench.scoring.parsing import (
    get_forecast_target,
    is_well_formed,
    matches_short_answer,
    parse_choice,
    parse_forecast,
    parse_short_answer,
)

MIN_REWARD, MAX_REWARD = 0.0, 1.0
LENGTH_WEIGHT = 0.1  # the part of a forecast's reward that depends on having the requested length
MIN_ERROR_SCALE = 0.01  # lower bound on persistence's error, in standard deviations of the node's history

ForecastRule = Literal["skill", "paper"]


class RewardRule(NamedTuple):
    """Parameters of `reward`."""

    format_weight: float = 0.5
    forecast_rule: ForecastRule = "skill"


DEFAULT_RULE = RewardRule()


def compute_reward(item: Item, completion: str, rule: RewardRule = DEFAULT_RULE) -> float:
    """Return the weighted mean of the task reward and the format reward of `completion`, in [0, 1]."""
    task_reward = compute_task_reward(item, completion, rule.forecast_rule)
    return (1 - rule.format_weight) * task_reward + rule.format_weight * is_well_formed(completion)


def compute_task_reward(item: Item, completion: str, forecast_rule: ForecastRule = "skill") -> float:
    """Score the answer in a completion.

    Args:
        item: The question, with its answer.
        completion: The model's text.
        forecast_rule: `skill` for `compute_skill_reward`, `paper` for `compute_relative_error_reward`.

    Returns:
        1 or 0 for a choice or a short answer, a value in [0, 1] for a forecast, and 0 if no answer can be parsed.
    """
    if item.kind == "choice":
        return float(parse_choice(item, completion) == item.answer)
    if item.kind == "short":
        return float(matches_short_answer(parse_short_answer(completion) or "", item.answer))
    forecast = parse_forecast(item, completion)
    if not forecast:
        return MIN_REWARD
    if forecast_rule == "paper":
        return compute_relative_error_reward(forecast, get_forecast_target(item))
    return compute_skill_reward(forecast, get_forecast_target(item), item.observation.values[item.query.nodes[0]])


def compute_skill_reward(forecast: list[float], target: list[float], history: np.ndarray) -> float:
    """Score a forecast by its mean absolute error relative to that of persistence.

    The reward falls strictly as the error grows, and does not depend on the unit or the offset of the series.

    Args:
        forecast: The predicted values. A wrong length is padded or cut, and costs `LENGTH_WEIGHT` of the reward.
        target: The true values.
        history: The node's values before the target; NaN where missing.

    Returns:
        1 for an exact forecast, 0.5 for the error of persistence, and towards 0 for larger errors.
    """
    observed = history[np.isfinite(history)]
    if not len(observed):
        observed = np.zeros(1)
    error = np.abs(fit_length(forecast, len(target)) - target).mean()
    persistence_error = np.abs(observed[-1] - np.asarray(target)).mean()
    scale = max(persistence_error, MIN_ERROR_SCALE * observed.std(), np.finfo(float).tiny)
    length_factor = 1 - LENGTH_WEIGHT * (len(forecast) != len(target))
    return float(length_factor * scale / (scale + error))


def compute_relative_error_reward(forecast: list[float], target: list[float]) -> float:
    """Return STReasoner's forecast reward: 1 - mean relative error + 0.1 for the requested length, at most 1.

    Each relative error is capped at 1. Where the target is zero, any other value has an error of 1.
    """
    errors = np.abs(fit_length(forecast, len(target)) - target)
    relative_errors = np.divide(errors, np.abs(target), out=(errors > 0).astype(float), where=errors < np.abs(target))
    return min(MAX_REWARD, 1 - float(relative_errors.mean()) + LENGTH_WEIGHT * (len(forecast) == len(target)))
