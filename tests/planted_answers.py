"""How often the checks call right and planted wrong answers `supported`.

    python -m tests.planted_answers [--items 500] [--seed 2027] [--suite basic]

Each item's question goes to `streasoner.ask` in words, once with each option as the proposed answer.
"""

import argparse
from collections import Counter, defaultdict

import numpy as np

import streasoner
from bench.config import DataSettings
from bench.generation.dataset import sample_items


def sample_choice_items(count, seed, suite="basic", unseen_wordings=False):
    """Sample items of many simulations. Forecasts are left out, since no check can support one."""
    settings = DataSettings.parse({"suite": {"extends": suite, "unseen_wordings": unseen_wordings}}, "settings")
    items = [item for item in sample_items("test", max(count // 3, 4), seed, settings) if item.options]
    return [items[index] for index in np.random.default_rng(seed).permutation(len(items))[:count]]


def count_verdicts(items):
    """For each template and for all, the count of each ("right" or "wrong", verdict)."""
    counts = defaultdict(Counter)
    for item in items:
        for letter, option in zip(item.letters, item.options, strict=True):
            verdict = streasoner.ask(item.observation, item.question, model=None, proposed=option).proposed.verdict
            for group in (item.form, "all"):
                counts[group]["right" if letter == item.answer else "wrong", verdict] += 1
    return counts


def compute_verdict_fraction(counts, truth, verdict):
    return counts[truth, verdict] / sum(count for (label, _), count in counts.items() if label == truth)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=500)
    parser.add_argument("--seed", type=int, default=2027)
    parser.add_argument("--suite", default="basic")
    arguments = parser.parse_args()
    print(f"{'template':14} items  right: supported contradicted   wrong: supported contradicted")
    for template, counts in sorted(
        count_verdicts(sample_choice_items(arguments.items, arguments.seed, arguments.suite)).items()
    ):
        items = sum(count for (truth, _), count in counts.items() if truth == "right")
        fractions = (
            compute_verdict_fraction(counts, truth, verdict)
            for truth in ("right", "wrong")
            for verdict in ("supported", "contradicted")
        )
        print(f"{template:14} {items:5}", *(f"{fraction:14.1%}" for fraction in fractions))
