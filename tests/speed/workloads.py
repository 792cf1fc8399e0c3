"""The models, items and rewards that the benchmarks share."""

from dataclasses import replace
from functools import partial

import numpy as np

from bench.scoring import rewards
from streasoner.config.model import ModelSettings
from streasoner.config.training import SFTSettings
from streasoner.inference import engine
from streasoner.model.loading import get_default_device
from streasoner.training import auto_config

MODELS = {
    "4x256": ModelSettings(layers=4, width=256, heads=4, kv_heads=2, mlp_width=768),
    "smollm": ModelSettings(backbone="HuggingFaceTB/SmolLM2-135M-Instruct"),
}
USES_GPU = get_default_device().type == "cuda"
USES_BF16 = auto_config.should_use_bf16(SFTSettings(), get_default_device())
PRECISION = "bf16" if USES_BF16 else "fp32"
CORRECT_FRACTION = 0.7


def lengthen_items(reasoner, items, token_count):
    """Repeat each observation's series until the prompt of its first item has about `token_count` tokens."""
    observations = {}
    for item in items:
        if item.observation_id not in observations:
            values = item.observation.values
            patch_count = max(0, token_count - len(reasoner.encode(item))) // len(values)
            step_count = patch_count * reasoner.input_config.encoder.patch_steps
            longer_values = np.pad(values, ((0, 0), (0, step_count)), "wrap")
            observations[item.observation_id] = replace(item.observation, values=longer_values)
    return [replace(item, observation=observations[item.observation_id]) for item in items]


def select_one_question_per_scenario(items):
    return list({item.scenario: item for item in items if item.options and item.has_graph}.values())


def create_scripted_reward():
    """Return a reward function that treats a random `CORRECT_FRACTION` of the completions as correct."""
    rng = np.random.default_rng(0)
    return lambda *_: 1.0 if rng.random() < CORRECT_FRACTION else 0.5


def script_rollouts():
    """Make every rollout of this process reach its token limit, and replace the built-in reward by a scripted one."""
    engine.sample = partial(engine.sample, stop=False)
    rewards.compute_reward = create_scripted_reward()
