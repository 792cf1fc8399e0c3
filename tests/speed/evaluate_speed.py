"""`evaluate`: greedy completions of a generated test split, against batched `generate` sorted by length.

Both sides go from items to text. The weights are random, so each completion is given the length of its reference.
"""

from itertools import batched

import torch
from transformers import StoppingCriteria

from bench.generation.dataset import sample_items
from streasoner.inference import sample
from streasoner.model import build_reasoner
from tests.speed.harness import measure, summarize, time_lap
from tests.speed.workloads import MODELS, USES_GPU

# The peer's batch size: on a CPU the fastest of 8 to 128.
PEER_BATCH_SIZES = {"4x256": 256 if USES_GPU else 32, "smollm": 16}


class ScriptedLengths(StoppingCriteria):
    def __init__(self, total_lengths):
        self.total_lengths = total_lengths

    def __call__(self, input_ids, scores, **_):
        return input_ids.shape[1] >= self.total_lengths


def run_benchmarks(smollm, quick):
    options = {"model": "smollm", "scenario_count": 4} if smollm else {"model": "4x256", "scenario_count": 60}
    lap_count = 1 if smollm or quick else 3
    ours, peer = (
        measure(time_completions, complete=complete, lap_count=lap_count, **options)
        for complete in (complete_with_engine, complete_with_generate)
    )
    yield summarize("evaluate", "batched generate, sorted by length", ours, peer, options)


def complete_with_engine(reasoner, items, lengths, batch_size):
    groups = sample(reasoner, reasoner.encode_batch(items), max_new_tokens=lengths, stop=False)
    return [completion.text for (completion,) in groups]


@torch.inference_mode()
def complete_with_generate(reasoner, items, lengths, batch_size):
    prompts, texts, device = reasoner.encode_batch(items), {}, reasoner.model.device
    order = sorted(range(len(prompts)), key=lambda index: -len(prompts[index]))
    for rows in batched(order, batch_size):  # noqa: B911
        ids = {"input_ids": [prompts[row].ids for row in rows]}
        batch = reasoner.tokenizer.pad(ids, padding_side="left", return_tensors="pt").to(device)
        width = batch["input_ids"].shape[1]
        output = reasoner.model.generate(
            **batch,
            **reasoner.collate([prompts[row].prefix for row in rows]),
            do_sample=False,
            max_new_tokens=max(lengths),
            suppress_tokens=reasoner.banned_ids + reasoner.stop_ids,
            stopping_criteria=[ScriptedLengths(width + torch.tensor([lengths[row] for row in rows], device=device))],
        )
        for row, tokens in zip(rows, output[:, width:].tolist(), strict=True):
            texts[row] = reasoner.decode(tokens[: lengths[row]])
    return [texts[row] for row in range(len(prompts))]


def time_completions(complete, model, scenario_count, lap_count):
    items = sample_items("test", scenario_count)
    reasoner = build_reasoner(MODELS[model], sample_items("sft", 40))
    reasoner.model.eval()
    lengths = [len(ids) for ids in reasoner.encode_targets(items)]
    complete(reasoner, items[:2], [2, 2], PEER_BATCH_SIZES[model])
    for _ in range(lap_count):
        with time_lap():
            complete(reasoner, items, lengths, PEER_BATCH_SIZES[model])
