from dataclasses import replace

import numpy as np
import pytest

from bench.scoring.rewards import RewardRule, compute_relative_error_reward, compute_reward, compute_skill_reward
from tests.small_models import make_item

CHOICE = make_item([[1.0, 2.0], [3.0, 4.0]])
FORECAST = replace(CHOICE, task="T4", options=(), answer="[10.0, 20.0]")  # persistence says 4, with an error of 11


@pytest.mark.parametrize(
    ("item", "completion", "expected"),
    [
        (CHOICE, "<think>so</think><answer>B</answer>", 1.0),
        (CHOICE, "<think>so</think><answer>A</answer>", 0.5),
        (CHOICE, "<answer>B</answer>", 0.5),
        (CHOICE, "<think>so</think><answer>B</answer> and more", 0.5),
        (CHOICE, "<think>cut off", 0.0),
        (FORECAST, "<think></think><answer>[8, 26]</answer>", 0.5 + 0.5 * 11 / (11 + 4)),
        (FORECAST, "<think></think><answer>none</answer>", 0.5),
        (replace(CHOICE, options=(), answer="7"), "<think></think><answer>7</answer>", 1.0),
    ],
)
def test_reward_is_half_task_and_half_format(item, completion, expected):
    assert compute_reward(item, completion) == pytest.approx(expected)


def test_the_rule_selects_the_weight_and_the_forecast_reward():
    completion = "<think></think><answer>[8, 26]</answer>"
    assert compute_reward(FORECAST, completion, RewardRule(0.2, "paper")) == pytest.approx(0.2 + 0.8 * (0.75 + 0.1))


@pytest.mark.parametrize(
    ("forecast", "target", "expected"),
    [
        ([10, 20], [10, 20], 1.0),  # capped
        ([10], [10, 20], 0.75),  # padded with its last value, and no reward for the length
        ([10, 15, 99], [10, 20], 0.875),  # cut
        ([500, -20], [10, 20], 0.1),  # each error is capped
        ([-9], [-10], 1.0),
        ([0, 0], [0, 0], 1.0),
        ([0, 0.01], [0, 0], 0.6),
    ],
)
def test_relative_error_reward(forecast, target, expected):
    assert compute_relative_error_reward(forecast, target) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("forecast", "target", "history", "expected"),
    [
        ([6, 8], [6, 8], [0, 4], 1.0),
        ([4, 4], [6, 8], [0, 4, np.nan], 0.5),  # persistence
        ([4], [6, 8], [0, 4], 0.45),  # the same with the wrong length
        ([4.02], [4], [0, 4], 0.5),  # persistence is exact, so the scale is 1% of the standard deviation
        ([4], [4], [4, 4], 1.0),
        ([5], [4], [4, 4], 0.0),
    ],
)
def test_skill_reward(forecast, target, history, expected):
    assert compute_skill_reward(forecast, target, np.array(history, float)) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(5))
def test_skill_reward_orders_forecasts_that_the_papers_reward_ties(seed):
    rng = np.random.default_rng(seed)
    history, target = np.split(100 + rng.normal(size=30), [24])
    forecasts = [target + size * rng.choice([-1, 1], 6) for size in (0, 0.1, 0.5, 2, 8)]
    assert {compute_relative_error_reward(forecast, target) for forecast in forecasts} == {1.0}
    rewards = [compute_skill_reward(forecast, target, history) for forecast in forecasts]
    assert (np.diff(rewards) < -0.01).all()
    rescaled = [compute_skill_reward(3 * forecast - 50, 3 * target - 50, 3 * history - 50) for forecast in forecasts]
    assert rescaled == pytest.approx(rewards)
