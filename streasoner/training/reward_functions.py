"""Resolves the `sgrpo.reward` setting to a function."""

import math
import pkgutil
import sys
from collections.abc import Callable
from numbers import Real
from pathlib import Path

import numpy as np

from bench.item import Item
from bench.scoring import rewards
from streasoner.config.policy import RLSettings
from synth.common.errors import InputError

RewardFunction = Callable[[Item, str], float]


def load_reward_function(settings: RLSettings) -> RewardFunction:
    """Return the reward function of a stage. This is the only place where a reward's module is imported.

    Args:
        settings: The stage's settings. Without `settings.reward`, the built-in reward is returned.

    Returns:
        A function of an item and a completion's text. It raises InputError if a custom reward is not a finite number.

    Raises:
        InputError: If `settings.reward` cannot be imported or is not callable.
    """
    if settings.reward is None:
        rule = rewards.RewardRule(settings.format_weight, settings.forecast_reward)
        return lambda item, completion: rewards.compute_reward(item, completion, rule)
    function = _import_function(settings.reward) if isinstance(settings.reward, str) else settings.reward

    def compute_checked_reward(item: Item, completion: str) -> float:
        value = function(item, completion)
        if not isinstance(value, Real | np.bool_) or not math.isfinite(value):
            raise InputError(f"sgrpo.reward must return a finite number; got {value!r} for item {item.id}")
        return float(value)

    return compute_checked_reward


def _import_function(name: str) -> RewardFunction:
    # A console script has no working directory on its path. It goes last, so that it shadows no installed package.
    working_directory = str(Path.cwd())
    if working_directory not in sys.path:
        sys.path.append(working_directory)
    try:
        function = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"sgrpo.reward: cannot import '{name}': {error}") from None
    if not callable(function):
        raise InputError(f"sgrpo.reward: '{name}' is a {type(function).__name__}, not a function")
    return function
