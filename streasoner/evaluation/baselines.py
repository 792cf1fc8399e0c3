"""Scores the baselines of an evaluation."""

from collections import Counter
from collections.abc import Mapping

from bench.item import Item
from bench.scoring.metrics import compute_baseline_scores, compute_forecast_error, group_by
from bench.scoring.parsing import get_forecast_target
from bench.timeseries.forecasting import forecast_chronos_batch
from streasoner.config.evaluation import EvalSettings
from streasoner.evaluation.progress import show_progress

type BaselineScores = dict[int, dict[str, float]]  # by item index, then by baseline name


def score_baselines(items: Mapping[int, Item], settings: EvalSettings) -> BaselineScores:
    """Score every baseline on the evaluated items.

    Args:
        items: The evaluated items, by index.
        settings: `baselines` and `chronos` select the methods.

    Returns:
        For each item, the score of each baseline that has a result for it.

    Raises:
        InputError: If `settings.chronos` is set and that model cannot be loaded.
    """
    scores: BaselineScores = {}
    with show_progress("Baselines", len(items)) as advance:
        for index, item in items.items():
            scores[index] = compute_baseline_scores(item, classical=settings.baselines)
            advance(1)

    choice_indices = [index for index, item in items.items() if item.kind == "choice"]
    for indices in group_by(choice_indices, lambda index: items[index].task).values():
        majority_letter = Counter(items[index].answer for index in indices).most_common(1)[0][0]
        for index in indices:
            scores[index]["majority_letter"] = float(items[index].answer == majority_letter)

    forecast_items = {index: item for index, item in items.items() if item.kind == "forecast"}
    if settings.chronos and forecast_items:
        histories = [item.observation.values[item.query.nodes[0]] for item in forecast_items.values()]
        horizon = max(len(get_forecast_target(item)) for item in forecast_items.values())
        forecasts = forecast_chronos_batch(histories, horizon, settings.chronos)
        for (index, item), forecast in zip(forecast_items.items(), forecasts, strict=True):
            scores[index]["chronos"] = compute_forecast_error(item, forecast.tolist())
    return scores
