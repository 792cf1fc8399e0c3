"""Scores `oracle` and the classical baseline on the `hard` suite, in percent.

python examples/score_hard.py           # by task, question type and hop count, on the items of the `hard` preset
python examples/score_hard.py --sweep --scenarios 300    # the baseline, with one difficulty setting fixed at a time
"""

import argparse

import pandas as pd

from bench.config import DataSettings
from bench.dynamic_simulation import sample_simulation
from bench.generation.batch import ScenarioBatch
from bench.generation.dataset import load_domains
from bench.generation.oracle import Oracle
from bench.scoring.baselines import choice_baselines

SEED = 1000
SWEEP = {"snr": (9, 3, 1), "overlap": (0, 0.5, 0.9), "width": (4, 8, 16), "confounding": (0, 2, 4)}


def score_items(split: str, scenario_count: int, difficulty: dict[str, float], with_oracle: bool) -> pd.DataFrame:
    """Return one row per choice item, with its task, question type, hop count and each method's score."""
    settings = DataSettings.parse({"suite": {"extends": "hard", "difficulty": difficulty}}, "settings")
    assert settings.suite.difficulty
    batch = ScenarioBatch(settings, load_domains(settings), SEED, split, range(scenario_count))
    rows = []
    for index, items in enumerate(batch.generate_items()[0]):
        rng = batch.create_rng(index)
        oracle = Oracle(sample_simulation(settings.suite, settings.suite.difficulty, batch.domains, rng))
        for item in items:
            if item.options and item.difficulty:
                answers = choice_baselines(item)
                if with_oracle:
                    answers["oracle"] = oracle.answer(item)
                scores = {method: 100 * (letter == item.answer) for method, letter in answers.items()}
                rows.append({"task": item.task, "type": item.form, "hops": item.difficulty.hops, **scores})
    return pd.DataFrame(rows)


def print_mean(label: str, scores: pd.DataFrame) -> None:
    """Print each method's unweighted mean over the tasks."""
    means = scores.drop(columns=["type", "hops"]).groupby("task").mean().mean()
    print(label, means.round(1).to_dict(), f"({len(scores):,} items)", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--split", choices=("validation", "test"), default="test")
    parser.add_argument("--scenarios", type=int, default=1200)
    parser.add_argument("--sweep", action="store_true")
    arguments = parser.parse_args()
    if arguments.sweep:
        for setting, values in SWEEP.items():
            for value in values:
                scores = score_items(arguments.split, arguments.scenarios, {setting: value}, with_oracle=False)
                print_mean(f"{setting} = {value}:", scores)
        return
    scores = score_items(arguments.split, arguments.scenarios, {}, with_oracle=True)
    print_mean("Mean over tasks:", scores)
    methods = list(scores.columns[3:])
    for key in ("task", "type", "hops"):
        groups = scores.groupby(key)
        print(groups[methods].mean().round(1).assign(items=groups.size()).to_string(), end="\n\n")


if __name__ == "__main__":
    main()
