"""Synthetic items and small random models."""

import numpy as np
import torch

from bench.item import Item, Query
from streasoner.config.model import ModelSettings
from streasoner.model import build_reasoner
from synth.common.observation import Link, Observation

LINKS = (Link(0, 1),)
SHAPE = {"layers": 2, "width": 32, "heads": 4, "kv_heads": 2, "mlp_width": 48, "vocabulary": 400}


def make_item(values, question="Where does Node 1 peak?", links=LINKS, name="item", **fields):
    values = np.asarray(values, dtype=np.float64)
    observation = Observation(values, tuple(map(str, range(len(values)))), links)
    fields = {"answer": "B", "options": ("early", "late"), "trace": "Node 1 peaks at 12, fed by 0, 2."} | fields
    return Item(name, "T1", "peak", name, name, observation, question, query=Query((1,)), **fields)


def make_varied_items(observations=4, questions=3, seed=0):
    """Node counts, lengths and the lengths of the questions all differ."""
    rng = np.random.default_rng(seed)
    items = []
    for index in range(observations):
        values = rng.normal(50, 10, size=(rng.integers(2, 5), rng.integers(7, 45)))
        for question in range(questions):
            text = f"{rng.integers(1000)}: " + "Where does Node 1 peak? " * int(rng.integers(1, 4))
            items.append(make_item(values, text, name=f"{index}-{question}"))
    return items


def make_small_reasoner(**settings):
    """Its weights are large, so that every input affects every output."""
    reasoner = build_reasoner(ModelSettings(**SHAPE | settings), make_varied_items())
    generator = torch.Generator().manual_seed(0)
    for weight in reasoner.model.parameters():
        if weight.ndim == 2:
            weight.data.copy_(0.25 * torch.randn(weight.shape, generator=generator))
    reasoner.model.eval()
    return reasoner


def make_input_ids(reasoner, tokens):
    return torch.tensor([tokens], device=reasoner.model.device)


@torch.no_grad()
def compute_logits(reasoner, item):
    prompt = reasoner.encode(item)
    return reasoner.model(make_input_ids(reasoner, prompt.ids), **reasoner.collate([prompt.prefix])).logits[0]


def generate_greedy_ids(reasoner, prompt, tokens):
    """Greedy ids from the stock `generate`."""
    ids = make_input_ids(reasoner, prompt.ids)
    inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids), **reasoner.collate([prompt.prefix])}
    return reasoner.model.generate(**inputs, do_sample=False, max_new_tokens=tokens)[0, len(prompt) :].tolist()
