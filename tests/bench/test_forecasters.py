import numpy as np
import pytest
from scipy.signal import lfilter

from bench.timeseries.forecasting import (
    CHRONOS_MODEL_VARIABLE,
    FORECASTERS,
    forecast_chronos,
    forecast_chronos_batch,
    forecast_seasonal_naive,
    forecast_var,
    get_chronos_model_name,
)
from synth.common.errors import InputError
from synth.common.observation import Link
from tests.plain_items import make_noise, make_observation


def test_seasonal_naive_uses_period_only_if_series_is_seasonal():
    wave = 10 + np.sin(2 * np.pi * np.arange(130) / 17)
    assert forecast_seasonal_naive(make_observation([wave[:100]], ()), 0, 30) == pytest.approx(wave[100:])
    for series in (make_noise(0, 1, 200)[0], np.arange(50.0)):
        assert forecast_seasonal_naive(make_observation([series], ()), 0, 3) == pytest.approx([series[-1]] * 3)


@pytest.mark.parametrize("links", [(Link(7, 0),), None])
def test_var_predicts_lagged_parent(links):
    values = make_noise(1, 50, 203)
    values[0] = np.roll(values[7], 3) * 1000 + make_noise(2, 1, 203)[0]
    if links is None:
        values[7] = lfilter([1], [1, -0.9], values[7] - 50)  # without a graph it is found by correlation
        values[0] = np.roll(values[7], 3) * 1000 + make_noise(2, 1, 203)[0]
    assert forecast_var(make_observation(values[:, :200], links), 0, 3) == pytest.approx(values[0, 200:], abs=100)


def test_univariate_var_reverts_at_autoregressive_rate():
    series = lfilter([1], [1, -0.7], np.random.default_rng(0).normal(size=4000))
    series[-1] = 10
    assert forecast_var(make_observation([series], ()), 0, 4) == pytest.approx(10 * 0.7 ** np.arange(1, 5), abs=0.3)


@pytest.mark.parametrize("name", FORECASTERS)
def test_degenerate_histories_give_bounded_forecasts(name):
    rng = np.random.default_rng(0)
    for steps in (1, 2, 5, 9, 14, 40):
        rows = [
            np.zeros(steps),
            np.full(steps, 0.1),
            np.full(steps, np.nan),
            np.arange(steps),
            make_noise(0, 1, steps)[0],
        ]
        rows += [rows[-1], np.where(rng.random(steps) < 0.5, np.nan, rows[-1]), np.arange(steps) == steps - 1]
        links = tuple(Link(source, target) for source in range(8) for target in range(8) if source != target)
        for node in range(8):
            values = FORECASTERS[name](make_observation(rows, links), node, 6)
            assert values.shape == (6,) and np.abs(values).max() < 200


def test_chronos_continues_cycle_despite_offset_and_missing_values():
    pytest.importorskip("chronos")
    wave = 1e9 + np.sin(2 * np.pi * np.arange(212) / 12)
    history = np.where(np.arange(200) % 31 == 0, np.nan, wave[:200])
    forecasts = forecast_chronos_batch([history, np.full(9, np.nan), np.full(40, 3.0)], 12, "amazon/chronos-bolt-tiny")
    np.testing.assert_allclose(forecasts, [wave[200:], np.zeros(12), np.full(12, 3.0)], rtol=0, atol=0.25)


def test_environment_variable_disables_chronos(monkeypatch):
    monkeypatch.setenv(CHRONOS_MODEL_VARIABLE, "none")
    assert get_chronos_model_name() is None
    with pytest.raises(InputError, match=CHRONOS_MODEL_VARIABLE):
        forecast_chronos(make_observation([np.arange(9.0)], ()), 0, 3)
