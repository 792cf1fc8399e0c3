"""Builds an ablation table from the evaluations of each variant and training seed."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from bench.scoring.intervals import compute_multi_seed_ci
from streasoner.evaluation.directory import CONTROLS_FILENAME, EvaluationDirectory
from streasoner.evaluation.schemas import Document

# Not `no_graph`: a model that was trained on prompts without a graph can recognize them.
RELIANCE_CONTROL = "rewired_graph"

_TASK_METRICS = {"n", "parsed", "truncated", "accuracy", "mae", "relative_mae"}


class SeedDifference(BaseModel):
    """A paired difference: its mean, its interval over seeds and scenarios, and its value for each seed."""

    change: float
    ci95: list[float]
    seeds: list[float]


class VariantResult(BaseModel):
    """One row of the table. All values are means over the training seeds."""

    tasks: dict[str, dict[str, float]]
    accuracy: float  # the mean over the multiple-choice tasks
    reliance: float  # the accuracy lost under `RELIANCE_CONTROL`
    seconds: float  # of the last stage
    steps: float
    against: dict[str, dict[str, SeedDifference]]  # by reference variant, then `accuracy` or `reliance`


class AblationTable(Document):
    """`ablation.json`. `variants` holds the results on the first test set."""

    seeds: int
    test_data: str = ""
    variants: dict[str, VariantResult]
    other_test_sets: dict[str, dict[str, VariantResult]] = Field(default_factory=dict)


class VariantRuns(NamedTuple):
    """The inputs of one row."""

    evaluations: Sequence[EvaluationDirectory]  # one per training seed
    seconds: float
    steps: float
    references: Sequence[str]  # the variants to compare with


class _Measurement(NamedTuple):
    task: str
    scenario: str
    values: np.ndarray  # one per training seed


type _Measurements = dict[int, _Measurement]  # by item index


def compute_variant_results(runs: Mapping[str, VariantRuns]) -> dict[str, VariantResult]:
    """Compute each variant's row on one test set, with paired differences from its references."""
    measurements = {name: _read_measurements(run.evaluations) for name, run in runs.items()}
    results = {}
    for name, run in runs.items():
        measures = measurements[name]
        results[name] = VariantResult(
            tasks=_average_task_metrics(run.evaluations),
            accuracy=_compute_seed_means(list(measures["accuracy"].values())).mean(),
            reliance=_compute_seed_means(list(measures["reliance"].values())).mean(),
            seconds=run.seconds,
            steps=run.steps,
            against={
                reference: {key: _compute_difference(measures[key], measurements[reference][key]) for key in measures}
                for reference in run.references
            },
        )
    return results


def _read_measurements(evaluations: Sequence[EvaluationDirectory]) -> dict[str, _Measurements]:
    """Return the accuracy and the reliance on each multiple-choice item."""
    scores = [{score.idx: score for score in evaluation.read_scores()} for evaluation in evaluations]
    perturbed_scores = [
        {score.idx: score for score in evaluation.read_scores(CONTROLS_FILENAME) if score.control == RELIANCE_CONTROL}
        for evaluation in evaluations
    ]
    accuracy, reliance = {}, {}
    for index, score in scores[0].items():
        if score.kind != "choice":
            continue
        values = np.array([seed_scores[index].score for seed_scores in scores])
        accuracy[index] = _Measurement(score.task, score.scenario, values)
        if index in perturbed_scores[0]:
            losses = values - [seed_scores[index].score for seed_scores in perturbed_scores]
            reliance[index] = _Measurement(score.task, score.scenario, losses)
    return {"accuracy": accuracy, "reliance": reliance}


def _compute_task_weights(measurements: Sequence[_Measurement]) -> np.ndarray:
    """Return item weights that give every task the same total weight."""
    item_counts = Counter(measurement.task for measurement in measurements)
    return np.array([1 / item_counts[measurement.task] for measurement in measurements])


def _compute_seed_means(measurements: Sequence[_Measurement]) -> np.ndarray:
    values = [measurement.values for measurement in measurements]
    return np.average(values, axis=0, weights=_compute_task_weights(measurements))


def _compute_difference(candidate: _Measurements, reference: _Measurements) -> SeedDifference:
    differences = [
        measurement._replace(values=measurement.values - reference[index].values)
        for index, measurement in candidate.items()
        if index in reference
    ]
    seed_means = _compute_seed_means(differences)
    interval = compute_multi_seed_ci(
        np.array([difference.values for difference in differences]).T,
        _compute_task_weights(differences),
        [difference.scenario for difference in differences],
    )
    return SeedDifference(change=seed_means.mean(), ci95=interval, seeds=seed_means.tolist())


def _average_task_metrics(evaluations: Sequence[EvaluationDirectory]) -> dict[str, dict[str, float]]:
    seeds = [evaluation.read_metrics().tasks for evaluation in evaluations]
    averages = {}
    for task in seeds[0]:
        rows = [tasks[task].model_dump(include=_TASK_METRICS, exclude_none=True) for tasks in seeds]
        averages[task] = {key: float(np.mean([row[key] for row in rows if key in row])) for key in rows[0]}
    return averages
