"""Summarizes item scores: means, confidence intervals, baselines, breakdowns and paired comparisons.

The models mirror `metrics.json`. A field that does not apply stays unset, so dump them with `exclude_unset=True`.
"""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from bench.scoring.aggregation import estimate_pass_at_k
from bench.scoring.intervals import (
    compute_mean_ci,
    compute_paired_difference_ci,
    compute_proportion_ci,
    compute_ratio_ci,
)
from bench.scoring.metrics import ItemScore, compute_macro_f1, group_by

type Interval = list[float]

MAX_DISTINCT_LEVELS = 6  # a difficulty setting with more distinct values is divided into terciles


class Score(BaseModel):
    """The mean score of a group of items: `accuracy`, or for forecasts `mae` and `relative_mae`."""

    n: int
    parsed: float
    truncated: float | None = None  # None: the source of the completions does not report it
    accuracy: float | None = None
    mae: float | None = None
    ci95: Interval  # of `accuracy` or `mae`
    relative_mae: float | None = None  # None if persistence has no error
    relative_mae_ci95: Interval | None = None

    @property
    def is_forecast(self) -> bool:
        return self.mae is not None


class Difference(BaseModel):
    """A paired difference in accuracy or in relative MAE."""

    change: float | None
    ci95: Interval | None


class Accuracy(BaseModel):
    """An accuracy with its confidence interval."""

    accuracy: float
    ci95: Interval


class PairAccuracy(Accuracy):
    """The fraction of counterfactual pairs in which both items are correct."""

    n: int
    chance: float


class ScoreSummary(Score, extra="allow"):
    """A score beside its baselines. Extra fields are the means of segment selection metrics, such as `gtc`."""

    baselines: dict[str, float] = {}
    baseline_counts: dict[str, int] = {}  # the number of items for which each baseline has a result
    baselines_ci95: dict[str, Interval | None] = {}
    lead_over_baselines: dict[str, Difference] = {}
    relative_baselines: dict[str, float | None] = {}
    pairs: PairAccuracy | None = None
    macro_f1: float | None = None
    pass_at_k: dict[int, Accuracy] = {}
    majority_vote: Accuracy | None = None
    interval_coverage: float | None = None
    forms: dict[str, ScoreSummary] = {}
    breakdowns: dict[str, dict[str, ScoreSummary]] = {}  # by domain, difficulty and node count


class PairedComparison(Score):
    """A score, the reference score on the same items, and their paired difference."""

    reference: Score
    change: float
    change_ci95: Interval
    relative_change: float | None = None
    relative_change_ci95: Interval | None = None
    forms: dict[str, PairedComparison] = {}


def summarize_scores(scores: Sequence[ItemScore], seed: int = 0) -> ScoreSummary:
    """Summarize the scores of one task, overall and by question type, domain, difficulty and node count.

    Args:
        scores: The scores of the task's items; at least one.
        seed: Seed of the bootstrap.

    Returns:
        The summary. A breakdown is omitted if all items have the same value.
    """
    summary = _summarize_group(scores, seed)
    forms = group_by(scores, lambda score: score.form)
    if len(forms) == 1:
        summary.forms = {scores[0].form: summary.model_copy()}
    else:
        summary.forms = {form: _summarize_group(group, seed) for form, group in forms.items()}
    summary.breakdowns = {
        dimension: {label: _summarize_means(group, seed) for label, group in groups.items()}
        for dimension, groups in _group_by_dimension(scores).items()
        if len(groups) > 1
    }
    return summary


def compare_paired_scores(pairs: Sequence[tuple[ItemScore, ItemScore]], seed: int = 0) -> PairedComparison:
    """Compare two sets of scores on the same items, overall and by question type.

    Args:
        pairs: `(reference, candidate)` for each item; at least one.
        seed: Seed of the bootstrap.

    Returns:
        The candidate's score and its difference from the reference.
    """
    comparison = _compare_group(pairs, seed)
    forms = group_by(pairs, lambda pair: pair[0].form)
    if len(forms) == 1:
        comparison.forms = {pairs[0][0].form: comparison.model_copy()}
    else:
        comparison.forms = {form: _compare_group(group, seed) for form, group in forms.items()}
    return comparison


def _group_by_dimension(scores: Sequence[ItemScore]) -> dict[str, dict[str, list[ItemScore]]]:
    """Group the scores by domain, by node count, and by each difficulty setting."""
    node_counts = sorted({score.node_count for score in scores if score.node_count})
    dimensions = {
        "domain": group_by((score for score in scores if score.domain), lambda score: score.domain),
        "node_count": {str(count): [score for score in scores if score.node_count == count] for count in node_counts},
    }
    for setting in dict.fromkeys(setting for score in scores for setting in score.difficulty):
        dimensions[setting] = _group_by_difficulty([score for score in scores if setting in score.difficulty], setting)
    return dimensions


def _group_by_difficulty(scores: Sequence[ItemScore], setting: str) -> dict[str, list[ItemScore]]:
    """Group by the value of a difficulty setting, in ascending order. A tercile is labeled with its range."""
    values = np.array([score.difficulty[setting] for score in scores])
    upper_bounds = np.unique(values)
    if len(upper_bounds) > MAX_DISTINCT_LEVELS:
        upper_bounds = np.quantile(values, [1 / 3, 2 / 3, 1], method="inverted_cdf")
    bins = np.searchsorted(upper_bounds, values)
    groups: dict[str, list[ItemScore]] = {}
    for bin_index in np.unique(bins):
        indices = np.flatnonzero(bins == bin_index).tolist()
        low, high = values[indices].min(), values[indices].max()
        label = f"{low:.3g}" if low == high else f"{low:.3g} to {high:.3g}"
        groups.setdefault(label, []).extend(scores[index] for index in indices)
    return groups


def _compute_score(scores: Sequence[ItemScore], seed: int) -> Score:
    values = [score.score for score in scores]
    truncated = [score.truncated for score in scores if score.truncated is not None]
    is_forecast = scores[0].kind == "forecast"
    compute_ci = compute_mean_ci if is_forecast else compute_proportion_ci
    result = Score(
        n=len(scores),
        parsed=float(np.mean([score.answer is not None for score in scores])),
        truncated=float(np.mean(truncated)) if truncated else None,
        ci95=compute_ci(values, _list_scenarios(scores), seed),
    )
    if is_forecast:
        result.mae = float(np.mean(values))
        result.relative_mae = _compute_relative_mae(values, scores)
        result.relative_mae_ci95 = _compute_relative_mae_ci(values, scores, seed)
    else:
        result.accuracy = float(np.mean(values))
    return result


def _group_by_baseline(scores: Sequence[ItemScore]) -> dict[str, list[ItemScore]]:
    """Return the items for which each baseline has a result. A baseline is scored on those items only."""
    names = dict.fromkeys(name for score in scores for name in score.baselines)
    return {name: [score for score in scores if name in score.baselines] for name in names}


def _summarize_means(scores: Sequence[ItemScore], seed: int) -> ScoreSummary:
    """Return the model's score with its interval, and the mean score of each baseline."""
    summary = ScoreSummary(**_compute_score(scores, seed).model_dump(exclude_unset=True))
    groups = _group_by_baseline(scores)
    values = {name: [score.baselines[name] for score in group] for name, group in groups.items()}
    summary.baselines = {name: float(np.mean(values[name])) for name in groups}
    summary.baseline_counts = {name: len(group) for name, group in groups.items()}
    if summary.is_forecast:
        summary.relative_baselines = {name: _compute_relative_mae(values[name], groups[name]) for name in groups}
    return summary


def _summarize_group(scores: Sequence[ItemScore], seed: int) -> ScoreSummary:
    summary = _summarize_means(scores, seed)
    _add_baseline_intervals(summary, scores, seed)
    _add_sampling_metrics(summary, scores, seed)
    if not summary.is_forecast and (pairs := _compute_pair_accuracy(scores, seed)):
        summary.pairs = pairs
    if scores[0].kind == "choice":
        answers = [score.answer if isinstance(score.answer, str) else None for score in scores]
        summary.macro_f1 = compute_macro_f1([score.truth for score in scores], answers)
    selection_metrics = [score.reading for score in scores if score.reading]
    for name in dict.fromkeys(name for metrics in selection_metrics for name in metrics):
        setattr(summary, name, float(np.mean([metrics[name] for metrics in selection_metrics if name in metrics])))
    return summary


def _add_baseline_intervals(summary: ScoreSummary, scores: Sequence[ItemScore], seed: int) -> None:
    """Add each baseline's interval and the model's paired difference from it, for forecasts in relative MAE."""
    summary.baselines_ci95, summary.lead_over_baselines = {}, {}
    for name, group in _group_by_baseline(scores).items():
        values = [score.baselines[name] for score in group]
        differences = [score.score - score.baselines[name] for score in group]
        if summary.is_forecast:
            summary.baselines_ci95[name] = _compute_relative_mae_ci(values, group, seed)
            change = _compute_relative_mae(differences, group)
            interval = _compute_relative_mae_ci(differences, group, seed)
        else:
            summary.baselines_ci95[name] = compute_proportion_ci(values, _list_scenarios(group), seed)
            change = float(np.mean(differences))
            if name == "chance":  # chance is known exactly, so only the model's score is uncertain
                interval = [bound - summary.baselines[name] for bound in summary.ci95]
            else:
                interval = compute_paired_difference_ci(differences, _list_scenarios(group), seed)
        summary.lead_over_baselines[name] = Difference(change=change, ci95=interval)


def _add_sampling_metrics(summary: ScoreSummary, scores: Sequence[ItemScore], seed: int) -> None:
    """Add the metrics of repeated sampling. An item without samples counts with the score of its one completion."""
    if any(score.interval_coverage is not None for score in scores):
        summary.interval_coverage = float(np.mean([score.interval_coverage or 0.0 for score in scores]))
    sample_counts = [len(score.sample_scores) for score in scores if score.sample_scores]
    if not sample_counts:
        return
    max_k = min(sample_counts)
    samples = [score.sample_scores or [score.score] * max_k for score in scores]
    summary.pass_at_k = {}
    for k in sorted({*(2**power for power in range(max_k.bit_length())), max_k}):
        estimates = [estimate_pass_at_k(len(values), int(sum(values)), k) for values in samples]
        summary.pass_at_k[k] = _compute_accuracy(estimates, scores, seed)
    votes = [score.score if score.majority_score is None else score.majority_score for score in scores]
    summary.majority_vote = _compute_accuracy(votes, scores, seed)


def _compute_pair_accuracy(scores: Sequence[ItemScore], seed: int) -> PairAccuracy | None:
    groups = group_by((score for score in scores if score.twin), lambda score: f"{score.scenario}/{score.twin}")
    pairs = [group for group in groups.values() if len(group) > 1]
    if not pairs:
        return None
    both_correct = [min(score.score for score in pair) for pair in pairs]
    chances = [np.prod([score.baselines.get("chance", 0.0) for score in pair]) for pair in pairs]
    result = _compute_accuracy(both_correct, [pair[0] for pair in pairs], seed)
    return PairAccuracy(n=len(pairs), accuracy=result.accuracy, ci95=result.ci95, chance=float(np.mean(chances)))


def _compare_group(pairs: Sequence[tuple[ItemScore, ItemScore]], seed: int) -> PairedComparison:
    references, candidates = zip(*pairs, strict=True)
    differences = [candidate.score - reference.score for reference, candidate in pairs]
    reference_score = _compute_score(references, seed)
    compute_ci = compute_mean_ci if reference_score.is_forecast else compute_paired_difference_ci
    comparison = PairedComparison(
        **_compute_score(candidates, seed).model_dump(exclude_unset=True),
        reference=reference_score,
        change=float(np.mean(differences)),
        change_ci95=compute_ci(differences, _list_scenarios(references), seed),
    )
    if comparison.is_forecast:
        comparison.relative_change = _compute_relative_mae(differences, references)
        comparison.relative_change_ci95 = _compute_relative_mae_ci(differences, references, seed)
    return comparison


def _compute_accuracy(values: Sequence[float], scores: Sequence[ItemScore], seed: int) -> Accuracy:
    return Accuracy(accuracy=float(np.mean(values)), ci95=compute_proportion_ci(values, _list_scenarios(scores), seed))


def _normalize_errors(errors: Sequence[float], scores: Sequence[ItemScore]) -> tuple[np.ndarray, np.ndarray]:
    """Return `errors` and the errors of persistence, each divided by the spread of its item."""
    spreads = np.array([score.spread for score in scores])
    return np.array(errors) / spreads, np.array([score.baselines["persistence"] for score in scores]) / spreads


def _compute_relative_mae(errors: Sequence[float], scores: Sequence[ItemScore]) -> float | None:
    normalized, persistence = _normalize_errors(errors, scores)
    return float(normalized.sum() / persistence.sum()) if persistence.any() else None


def _compute_relative_mae_ci(errors: Sequence[float], scores: Sequence[ItemScore], seed: int) -> Interval | None:
    return compute_ratio_ci(*_normalize_errors(errors, scores), _list_scenarios(scores), seed)


def _list_scenarios(scores: Sequence[ItemScore]) -> list[str]:
    return [score.scenario for score in scores]
