"""The shipped weights must go on working as the prompts, the encoder's inputs and the estimators change."""

import streasoner
from bench.generation.dataset import sample_items


def test_evaluate_uses_it_by_default_and_it_needs_the_series(tmp_path):
    settings = streasoner.EvalSettings(items=40, controls=("swapped_series",), max_new_tokens=320)
    metrics = streasoner.evaluate(sample_items("test", 45, seed=77), tmp_path, settings=settings)
    tasks = metrics["tasks"]
    assert metrics["model"] == "small"
    assert tasks.pop("T4")["relative_mae"] < 0.7
    for task, scores in tasks.items():
        assert scores["accuracy"] > 0.75 > scores["controls"]["swapped_series"], task
