"""Small items and models for the tests of training."""

import json

import numpy as np

from bench.item import Item, Query
from streasoner.config.model import ModelSettings
from streasoner.model import build_reasoner
from synth.common.observation import Link, Observation
from tests.small_models import SHAPE

QWEN3_8B = {
    "hidden_size": 4096,
    "intermediate_size": 12288,
    "num_hidden_layers": 36,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "vocab_size": 151936,
    "max_position_embeddings": 40960,
}


def make_items(observations=3, questions=4, steps=24, seed=0):
    """Node counts and lengths vary, but the first two observations differ only in their values."""
    rng, items = np.random.default_rng(seed), []
    for index in range(observations):
        node_count = 3 + index // 2 % 2
        values = rng.normal(size=(node_count, steps + 9 * (index // 2 % 2))).cumsum(axis=1)
        links = tuple(Link(node, node + 1) for node in range(node_count - 1))
        observation = Observation(values, tuple(map(str, range(node_count))), links)
        for number in range(questions):
            node = number % node_count
            peak = int(values[node].argmax())
            items.append(
                Item(
                    id=f"q{index}-{number}",
                    task=f"T{1 + number % 3}",
                    form="peak",
                    scenario=f"s{index}",
                    observation_id=f"o{index}",
                    observation=observation,
                    question=f"Does node {node} peak before step 12?" + " Think it over." * number,
                    answer="AB"[peak >= 12],
                    options=("yes", "no"),
                    query=Query((node,)),
                    trace=f"Node {node} peaks at step {peak}." + " So it does." * (number % 2),
                    hide_graph=number == 3,
                )
            )
    return items


def make_reasoner(**settings):
    return build_reasoner(ModelSettings(**SHAPE | settings), make_items())


def compute_length_reward(item, completion, format_weight):
    """Differs within a group even for an untrained model."""
    return (0.0, 0.5, 1.0)[len(completion) % 3]


def clone_trainable_weights(reasoner):
    return {name: weight.detach().clone() for name, weight in reasoner.model.named_parameters() if weight.requires_grad}


def read_rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def get_modification_times(directory):
    return {path: path.stat().st_mtime_ns for path in directory.rglob("*") if path.is_file()}
