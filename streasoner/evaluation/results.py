"""Scores the responses of an evaluation and computes its metrics."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bench.item import Item
from bench.scoring.metrics import ItemScore, group_by, score_completion, score_samples
from bench.scoring.summaries import compare_paired_scores, summarize_scores
from bench.selection.metrics import compute_selection_metrics
from streasoner.config.evaluation import EvalSettings, Prices
from streasoner.evaluation.schemas import NO_PERTURBATION, Cost, Response, TaskMetrics, TokenCounts, Usage


class ScoredResponse(NamedTuple):
    """A response and its score."""

    response: Response
    score: ItemScore

    def convert_item_to_row(self) -> dict[str, object]:
        """Return the line of `predictions.jsonl` or `controls.jsonl`."""
        excluded = {"control"} if self.response.control == NO_PERTURBATION else None
        return self.response.model_dump(exclude=excluded, exclude_none=True) | self.score.model_dump()


def score_response(item: Item, response: Response, baselines: Mapping[str, float]) -> ScoredResponse:
    """Score a response.

    Args:
        item: The unperturbed item, also for a response under a control: it has the target and the scale of a forecast.
        response: The response.
        baselines: The item's baseline scores.
    """
    alternatives = response.alternatives or {}
    selection_baselines = {name: score_completion(item, text, {}).score for name, text in alternatives.items()}
    score = score_samples(item, response.samples or [response.response], {**baselines, **selection_baselines})
    score.truncated = response.truncated
    if response.segments is not None:
        score.reading = compute_selection_metrics(item, response.segments)
    return ScoredResponse(response, score)


def compute_task_metrics(results: Sequence[ScoredResponse], settings: EvalSettings) -> TaskMetrics:
    """Summarize the unperturbed results of one task, and compare each control with them item by item."""
    results_by_control = group_by(results, lambda result: result.response.control)
    unperturbed = results_by_control.pop(NO_PERTURBATION)
    scores = {response.idx: score for response, score in unperturbed}
    comparisons = {
        control: compare_paired_scores([(scores[response.idx], score) for response, score in group], settings.seed)
        for control, group in results_by_control.items()
    }
    summary = summarize_scores(list(scores.values()), settings.seed)
    usage = compute_usage([response for response, _ in unperturbed], settings.prices)
    return TaskMetrics(
        **summary.model_dump(exclude_unset=True),
        **usage.model_dump(exclude_unset=True),
        controls={name: result.mae if result.is_forecast else result.accuracy for name, result in comparisons.items()},
        control_details=comparisons,
    )


def compute_usage(responses: Sequence[Response], prices: Prices | None) -> Usage:
    """Compute the tokens and cost per unperturbed item, and the total cost of `responses`."""
    counted = [response for response in responses if None not in (response.prompt_tokens, response.reply_tokens)]
    is_unperturbed = np.array([response.control == NO_PERTURBATION for response in counted])
    if not is_unperturbed.any():
        return Usage()
    token_counts = np.array([(response.prompt_tokens, response.reply_tokens) for response in counted])
    prompt_mean, completion_mean = token_counts[is_unperturbed].mean(axis=0)
    usage = Usage(tokens_per_item=TokenCounts(prompt=prompt_mean, reply=completion_mean))
    if prices:
        costs = token_counts @ np.array([prices.prompt, prices.reply]) / 1e6
        usage.cost = Cost(per_item=costs[is_unperturbed].mean(), total=costs.sum())
    return usage
