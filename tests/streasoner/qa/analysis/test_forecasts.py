"""Forecasts and their intervals, against processes whose optimal forecasts are known."""

import numpy as np
import pytest

from streasoner.qa.analysis import backtesting, forecasts
from streasoner.qa.analysis.backtesting import forecast_with_interval
from streasoner.qa.analysis.forecasts import answer_forecast
from streasoner.qa.analysis.rolling_forecasts import forecast_regression, forecast_seasonal_median
from synth.common.errors import InputError
from tests.analysis_cases import make_autoregression, make_context


@pytest.mark.parametrize("coefficient", [0, 0.8, 1])
def test_interval_coverage_and_error_on_autoregression(coefficient):
    rng, coverages, errors, optimal_errors = np.random.default_rng(0), [], [], []
    for _ in range(50):
        series = make_autoregression(rng, 206, coefficient)
        result, outcome = forecast_with_interval(series[None, :200], 6), series[200:]
        coverages.append((result.lower <= outcome) & (outcome <= result.upper))
        errors.append(np.abs(outcome - result.values))
        optimal_errors.append(np.abs(outcome - series[199] * coefficient ** np.arange(1, 7)))
    assert np.mean(coverages) == pytest.approx(0.8, abs=0.08)
    assert np.mean(errors) < 1.2 * np.mean(optimal_errors)


def test_interval_of_random_walk_widens_with_square_root_of_horizon():
    result = forecast_with_interval(make_autoregression(np.random.default_rng(1), 2000, 1)[None], 16)
    widths = result.upper - result.lower
    assert widths[15] / widths[3] == pytest.approx(2, rel=0.3)


def test_forecast_continues_cycle_and_ignores_steps_after_cut():
    cycle = 10 + 5 * np.sin(2 * np.pi * np.arange(492) / 24)
    changed = np.where(np.arange(492) < 480, cycle, 99)
    first, second = (answer_forecast(make_context({"Up": s, "Down": s}), 1, 480, 12) for s in (cycle, changed))
    np.testing.assert_allclose(first.forecast.values, cycle[480:], atol=0.01)
    assert first.forecast == second.forecast


def test_forecast_uses_lagged_parent():
    walk = 100 + make_autoregression(np.random.default_rng(0), 607, 1)
    forecast = answer_forecast(make_context({"Up": walk[4:], "Down": walk[:-4]}), 1, 600, 3).forecast
    assert forecast.method == "regression"
    np.testing.assert_allclose(forecast.values, walk[600:603], atol=0.4)


@pytest.mark.parametrize(
    "method",
    [
        lambda columns, origins: forecast_regression(columns, origins, 9),
        lambda columns, origins: forecast_seasonal_median(columns[0], origins, 9, 7, 20),
    ],
)
def test_backtests_do_not_see_their_outcomes(method):
    columns, origins = np.random.default_rng(0).normal(size=(2, 150)).cumsum(1), np.array([60, 80, 150])
    changed = np.where(np.arange(150) < 80, columns, 1e3)
    np.testing.assert_array_equal(method(columns, origins)[:2], method(changed, origins)[:2])


def test_missing_values_at_end_widen_interval():
    walk = 100 + make_autoregression(np.random.default_rng(0), 600, 1)
    complete, stale = (
        answer_forecast(make_context({"Up": series}, None), 0, len(series), 1).forecast
        for series in (walk, np.append(walk, np.full(15, np.nan)))
    )
    assert stale.upper[0] - stale.lower[0] > 2 * (complete.upper[0] - complete.lower[0])


@pytest.mark.parametrize("seed", range(30))
def test_degenerate_histories_give_finite_ordered_intervals(seed):
    rng = np.random.default_rng(seed)
    step_count = int(rng.integers(16, 60))
    series = [np.zeros(step_count), np.arange(step_count), rng.poisson(0.1, step_count), rng.normal(size=step_count)]
    values = np.where(rng.permutation(step_count) < 8 + seed, series[seed % 4], np.nan)
    context = make_context({"Up": np.full(step_count, np.nan), "Down": values})
    forecast = answer_forecast(context, 1, step_count, int(rng.integers(1, 9))).forecast
    bands = np.array([forecast.lower, forecast.values, forecast.upper])
    assert np.isfinite(bands).all() and (np.diff(bands, axis=0) >= 0).all()


@pytest.mark.parametrize(("bias", "expected"), [(0, True), (5, False)])
def test_chronos_is_selected_only_if_it_backtests_best(monkeypatch, bias, expected):
    walk = 100 + make_autoregression(np.random.default_rng(0), 306, 1)

    def forecast_by_oracle(histories, horizon, model_name):
        return np.array([walk[len(history) : len(history) + horizon] + bias for history in histories])

    monkeypatch.setattr(backtesting, "forecast_chronos_batch", forecast_by_oracle)
    assert (forecast_with_interval(walk[None, :300], 6, chronos_model="oracle").method.name == "chronos") == expected


def test_unloadable_chronos_is_noted_and_skipped(monkeypatch):
    def fail(*arguments):
        raise InputError("no connection")

    monkeypatch.setattr(backtesting, "forecast_chronos_batch", fail)
    monkeypatch.setattr(forecasts, "get_chronos_model_name", lambda: "model")
    context = make_context({"Up": np.full(50, 3.0)}, None)
    assert answer_forecast(context, 0, 50, 2).forecast.values == (3, 3)
    assert context.notes == ["Chronos was left out: no connection"]
