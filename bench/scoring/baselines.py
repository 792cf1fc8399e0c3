"""Classical baselines for multiple-choice items. They see the observation and the query, never the answer."""

from functools import lru_cache

import numpy as np

from bench.item import Item, Query
from bench.tasks import CHOICE_TEMPLATES
from bench.tasks.correlation import find_nearest_lag
from bench.tasks.structure import NEITHER
from bench.tasks.template import OptionValue, get_query_window
from bench.timeseries.correlation import compute_lagged_correlation, estimate_lead_direction
from bench.timeseries.preprocessing import fill_missing_values, get_step_duration
from bench.traces.features import ObservationFeatures, get_active_parents
from synth.common.observation import Observation

MIN_LINK_CORRELATION = 0.5  # of first differences, for two simulated nodes to count as linked
# For pairs from a measured network. Each threshold did best on validation scenarios of the `field` suite.
MIN_EXCERPT_LINK_CORRELATION = 0.2
MAX_EXCERPT_LAG = 24  # steps, or one day if that is longer
MIN_LEVEL_CORRELATION = 0.5  # below it, neither series is downstream of the other
MIN_ROUGHNESS_RATIO = 1.05  # below it, neither series is the smoother
# The lead-lag rule. Measured rivers correlate more than simulated ones, so its threshold is the higher.
LEAD_LAG_MAX_LAG, LEAD_LAG_THRESHOLD = 12, 0.5

_CORRELATION_QUESTION_TYPES = ("influence", "path", "lag", "direction", "direction_lag")


def choice_baselines(item: Item) -> dict[str, str]:
    """Answer `item` with every classical method that applies to its question type.

    Returns:
        The chosen letter by method name. It is "", which is scored as wrong, if the method supports no option. A method
        that does not apply is absent.
    """
    if item.form not in CHOICE_TEMPLATES or not item.query.claims:
        return {}
    observation, query, features = item.observation, item.query, _get_features(item.observation)
    values = {"rule_based": CHOICE_TEMPLATES[item.form].solve_from_observation(features, query).value}
    if item.form == "direction" and observation.links is None:
        values["lagged_correlation"] = _solve_excerpt_by_correlation(observation, query.nodes)
        values["lead_lag"] = _solve_by_lead_lag(observation, query.nodes)
    elif item.form in _CORRELATION_QUESTION_TYPES:
        values["lagged_correlation"] = _solve_by_correlation(features, item.form, query)
    if item.form == "direction":
        values["smoother_downstream"] = _solve_by_smoothness(observation, query.nodes)
    letters: dict[OptionValue | None, str] = dict(zip(query.claims, item.letters, strict=True))
    return {name: letters.get(value, "") for name, value in values.items()}


@lru_cache(maxsize=8)
def _get_features(observation: Observation) -> ObservationFeatures:
    return ObservationFeatures(observation)


def _orient_pair(pair: OptionValue, direction: float) -> OptionValue:
    """Return `pair` if `direction` is positive, its reverse if it is negative, and NEITHER if it is zero."""
    if not direction:
        return NEITHER
    return pair if direction > 0 else pair[::-1]


def _solve_excerpt_by_correlation(observation: Observation, pair: OptionValue) -> OptionValue:
    """Orient the pair by the sign of the lag with the highest cross-correlation."""
    step_duration = get_step_duration(observation)
    steps_per_day = 0 if step_duration is None else int(np.timedelta64(1, "D") / step_duration)
    max_lag = min(max(MAX_EXCERPT_LAG, steps_per_day), observation.steps // 3)
    first, second = fill_missing_values(observation.values[list(pair)])
    lag, correlation = compute_lagged_correlation(first, second, max_lag)
    return _orient_pair(pair, lag) if correlation > MIN_EXCERPT_LINK_CORRELATION else NEITHER


def _solve_by_lead_lag(observation: Observation, pair: OptionValue) -> OptionValue:
    first, second = fill_missing_values(observation.values[list(pair)])
    return _orient_pair(pair, estimate_lead_direction(first, second, LEAD_LAG_MAX_LAG, LEAD_LAG_THRESHOLD))


def _solve_by_smoothness(observation: Observation, pair: OptionValue) -> OptionValue:
    """Take the smoother series as downstream. Roughness is the standard deviation of changes over that of values."""
    series = fill_missing_values(observation.values[list(pair)])
    if not series.std(1).all() or np.corrcoef(series)[0, 1] <= MIN_LEVEL_CORRELATION:
        return NEITHER
    roughness = np.diff(series).std(1) / series.std(1)
    if roughness.max() <= MIN_ROUGHNESS_RATIO * roughness.min():
        return NEITHER
    return _orient_pair(pair, roughness[0] - roughness[1])


def _solve_by_correlation(features: ObservationFeatures, question_type: str, query: Query) -> OptionValue:
    def correlate(cause: int, effect: int, window: tuple[int, ...] = query.window) -> tuple[int, float]:
        steps = slice(*window) if window else slice(None)
        return compute_lagged_correlation(features.values[cause, steps], features.values[effect, steps])

    def score_influence(cause: int, effect: int, window: tuple[int, ...] = query.window) -> float:
        lag, correlation = correlate(cause, effect, window)
        return correlation if lag > 0 else -correlation

    def score_hop(cause: int, effect: int) -> float:
        has_edge = cause in get_active_parents(features.observation, effect, get_query_window(query))
        return score_influence(cause, effect) if has_edge else -2

    if question_type == "influence":
        return max(query.claims, key=lambda value: score_influence(value[2], value[-1], value[:2]))
    if question_type == "path":
        return max(query.claims, key=lambda value: score_hop(value[0], value[1]) + score_hop(value[1], query.nodes[0]))
    lag, correlation = correlate(query.nodes[0], query.nodes[1])
    if question_type == "lag":
        return (find_nearest_lag(lag, [value[0] for value in query.claims]),)
    if question_type == "direction":
        return _orient_pair(query.nodes, lag) if correlation > MIN_LINK_CORRELATION else NEITHER
    pair = query.nodes if lag > 0 else query.nodes[::-1]
    return (*pair, find_nearest_lag(abs(lag), [value[2] for value in query.claims]))
