"""Scores one item. An unparsed choice is incorrect, and an unparsed forecast is scored as persistence."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal

import numpy as np
from pydantic import BaseModel
lazy from sklearn.metrics import f1_score

from bench.item import Item
from bench.scoring.aggregation import aggregate_forecast_samples, find_majority_index, fit_length
from bench.scoring.baselines import choice_baselines
from bench.scoring.parsing import (
    get_forecast_target,
    matches_short_answer,
    parse_choice,
    parse_forecast,
    parse_short_answer,
)
from bench.timeseries.forecasting import FORECASTERS, forecast_persistence


class ItemScore(BaseModel):
    """The result for one item, as stored in `predictions.jsonl`. Summaries and comparisons need nothing else."""

    id: str
    task: str
    form: str
    scenario: str
    twin: str
    kind: Literal["choice", "forecast", "short"]
    truth: str
    answer: str | list[float] | None  # as parsed, a forecast in the unit of the series; None if parsing failed
    score: float  # 1 or 0; for a forecast, the mean absolute error
    spread: float | None = None  # standard deviation of the forecast node over history and target
    baselines: dict[str, float]  # the score of each baseline that has a result for this item
    reading: dict[str, float] | None = None  # segment selection metrics, for a model that selects segments
    truncated: float | None = None  # fraction of the item's completions that reached the token limit; None: unknown
    domain: str = ""
    difficulty: dict[str, float] = {}  # the difficulty settings that the item records
    node_count: int | None = None
    sample_scores: list[float] | None = None  # with several samples of a choice or short answer
    majority_score: float | None = None  # the score of their most frequent answer
    prediction_interval: tuple[list[float], list[float]] | None = None  # lower and upper bounds of a sampled forecast
    interval_coverage: float | None = None  # fraction of the target's steps within those bounds


def score_completion(item: Item, completion: str, baselines: Mapping[str, float]) -> ItemScore:
    """Parse and score one completion.

    Args:
        item: The item that the completion answers.
        completion: The generated text.
        baselines: Baseline scores for this item, which are stored in the result.

    Returns:
        The item's score.
    """
    answer: str | list[float] | None
    spread = None
    if item.kind == "forecast":
        answer = parse_forecast(item, completion)
        score = compute_forecast_error(item, answer)
        spread = _compute_spread(item)
    elif item.kind == "choice":
        answer = parse_choice(item, completion)
        score = float(answer == item.answer)
    else:
        answer = parse_short_answer(completion)
        score = float(answer is not None and matches_short_answer(answer, item.answer))
    difficulty = item.difficulty._asdict() if item.difficulty else {}
    return ItemScore(
        id=item.id,
        task=item.task,
        form=item.form,
        scenario=item.scenario,
        twin=item.twin,
        kind=item.kind,
        truth=item.answer,
        answer=answer,
        score=score,
        spread=spread,
        baselines=dict(baselines),
        domain=item.domain,
        difficulty={name: value for name, value in difficulty.items() if value is not None},
        node_count=item.observation.nodes,
    )


def score_samples(item: Item, completions: Sequence[str], baselines: Mapping[str, float]) -> ItemScore:
    """Score one or more sampled completions of an item.

    A forecast is the median of the samples. Any other item is scored on the first sample, and the result also holds
    the score of each sample and of the majority vote. The arguments are those of `score_completion`.
    """
    result = score_completion(item, completions[0], baselines)
    if len(completions) == 1:
        return result
    if item.kind != "forecast":
        samples = [score_completion(item, completion, {}) for completion in completions]
        answers = [None if sample.answer is None else str(sample.answer) for sample in samples]
        result.sample_scores = [sample.score for sample in samples]
        result.majority_score = samples[find_majority_index(answers)].score
        return result

    target = np.array(get_forecast_target(item))
    result.interval_coverage = 0.0
    if forecast := aggregate_forecast_samples(item, completions, len(target)):
        median: list[float] = forecast.median.tolist()
        result.answer, result.score = median, compute_forecast_error(item, median)
        result.prediction_interval = forecast.lower.tolist(), forecast.upper.tolist()
        result.interval_coverage = float(np.mean((forecast.lower <= target) & (target <= forecast.upper)))
    return result


def compute_forecast_error(item: Item, forecast: Sequence[float] | None) -> float:
    """Return the mean absolute error of `forecast` on a forecasting item, or that of persistence for None."""
    target = np.array(get_forecast_target(item), float)
    if forecast is None:
        values = forecast_persistence(item.observation, item.query.nodes[0], len(target))
    else:
        values = fit_length(forecast, len(target))
    return float(np.abs(values - target).mean())


def compute_baseline_scores(item: Item, classical: bool = True) -> dict[str, float]:
    """Score the baselines that need only this item.

    Args:
        item: The item to answer.
        classical: Whether to run the methods that analyze the series. Chance, the longest option and persistence
            are always included.

    Returns:
        The score of each baseline that has a result for the item.
    """
    if item.kind == "short":
        return {}
    if item.kind == "forecast":
        forecasters = FORECASTERS if classical else {"persistence": forecast_persistence}
        arguments = item.observation, item.query.nodes[0], len(get_forecast_target(item))
        return {
            name: compute_forecast_error(item, forecaster(*arguments).tolist())
            for name, forecaster in forecasters.items()
        }
    letters = choice_baselines(item) if classical else {}
    scores = {name: float(letter == item.answer) for name, letter in letters.items()}
    return {"chance": 1 / len(item.options), **scores, "longest_option": _score_longest_option(item)}


def compute_macro_f1(labels: Sequence[str], answers: Sequence[str | None]) -> float:
    """Return the mean F1 over the letters in `labels` or `answers`. An unparsed answer (None) is a false negative."""
    letters = sorted({*labels, *filter(None, answers)})
    return float(f1_score(labels, [answer or "" for answer in answers], labels=letters, average="macro"))


def group_by[T](values: Iterable[T], key: Callable[[T], str]) -> dict[str, list[T]]:
    """Group `values` by `key`, with the groups sorted by key."""
    groups = defaultdict(list)
    for value in values:
        groups[key(value)].append(value)
    return dict(sorted(groups.items()))


def _score_longest_option(item: Item) -> float:
    """Return the expected score of choosing the longest option, with ties broken at random."""
    lengths = [len(option) for option in item.options]
    is_longest = lengths[item.letters.index(item.answer)] == max(lengths)
    return is_longest / lengths.count(max(lengths))


def _compute_spread(item: Item) -> float:
    """Return the standard deviation of the node's history and target, or the level of a constant series."""
    values = np.concatenate([item.observation.values[item.query.nodes[0]], get_forecast_target(item)])
    values = values[~np.isnan(values)]
    if np.ptp(values):
        return float(values.std())
    return float(abs(values[0]) or 1.0)
