"""Compares evaluations of the same items."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bench.scoring.metrics import group_by
from bench.scoring.summaries import PairedComparison, compare_paired_scores
from streasoner.evaluation.directory import find_evaluation_directory
from streasoner.evaluation.schemas import Document, Usage
from synth.common.errors import InputError


class ComparedRun(Usage):
    """One evaluation in a comparison."""

    run: str
    items: int
    model: str


class Comparison(Document):
    """The result of `compare`. Each task has one entry per run."""

    runs: list[ComparedRun]
    shared_items: int
    tasks: dict[str, list[PairedComparison]]


def compare(runs: Sequence[str | Path], seed: int = 0) -> dict[str, Any]:
    """Score each evaluation on the items that all of them share, with its paired difference from the first.

    Args:
        runs: Two or more evaluation directories, or run directories that hold one.
        seed: Seed of the bootstrap.

    Returns:
        A `Comparison` as plain data.

    Raises:
        InputError: If there are fewer than two runs, or they used different data or share no item.
    """
    if isinstance(runs, str | Path) or len(runs) < 2:
        raise InputError(f"`runs` must list two or more directories; got {runs!r}")
    directories = [find_evaluation_directory(run) for run in runs]
    all_metrics = [directory.read_metrics() for directory in directories]
    for run, metrics in zip(runs, all_metrics, strict=True):
        if metrics.data_fingerprint != all_metrics[0].data_fingerprint:
            raise InputError(f"{run} was evaluated on other data than {runs[0]}, so their items cannot be paired")
    all_scores = [{score.idx: score for score in directory.read_scores()} for directory in directories]
    shared_indices = sorted(set.intersection(*map(set, all_scores)))
    if not shared_indices:
        raise InputError("the runs have no item in common; evaluate them with the same eval.items and eval.seed")

    reference = all_scores[0]
    tasks = {}
    for task, indices in group_by(shared_indices, lambda index: reference[index].task).items():
        tasks[task] = [
            compare_paired_scores([(reference[index], scores[index]) for index in indices], seed)
            for scores in all_scores
        ]
    compared_runs = [
        ComparedRun(
            run=str(run),
            items=len(scores),
            model=metrics.model,
            tokens_per_item=metrics.tokens_per_item,
            cost=metrics.cost,
        )
        for run, scores, metrics in zip(runs, all_scores, all_metrics, strict=True)
    ]
    return Comparison(runs=compared_runs, shared_items=len(shared_indices), tasks=tasks).to_dict()
