"""The classical estimators, on series whose structure is known."""

from hashlib import sha256

import numpy as np
import pytest

from bench.config import DataSettings
from bench.generation.dataset import sample_items
from bench.scoring.baselines import choice_baselines
from bench.timeseries.correlation import estimate_lead_direction
from bench.timeseries.network_model import NetworkModel
from bench.timeseries.transfer import LAGS, apply_kernel, compute_candidate_responses, fit_transfer_model
from bench.traces.features import ObservationFeatures
from synth.common.observation import Link, Observation


def make_bumps(rng, count, step_count=400):
    offsets = np.arange(step_count) - rng.uniform(0, step_count, (count, 1))
    return rng.choice([-1, 1], count) @ np.exp(-0.5 * (offsets / 2) ** 2)


def test_peak_detector_output_is_frozen():
    """Format-1 checkpoints take these peaks as input. The digest is that of the release that trained them."""
    rng = np.random.default_rng(0)
    values = np.array([np.abs(make_bumps(rng, 8)) for _ in range(4)]) + rng.normal(0, 0.05, (4, 400))
    values[rng.random(values.shape) < 0.03] = np.nan
    features = ObservationFeatures(Observation(values, tuple("abcd")))
    peaks = [[(step, round(float(height), 9)) for step, height in heights.items()] for heights in features.peaks]
    assert sha256(repr((features.sign, peaks)).encode()).hexdigest()[:12] == "6a7666eead2e"


@pytest.mark.parametrize("response_index", [0, 1])
@pytest.mark.parametrize("lag_indices", [(0, 3), (2, 1)])
def test_transfer_fit_recovers_lags_and_response_time(response_index, lag_indices):
    rng = np.random.default_rng(1)
    inputs = np.array([make_bumps(rng, 12) for _ in lag_indices])
    output = sum(
        0.8 * apply_kernel(series, response_index, lag) for series, lag in zip(inputs, lag_indices, strict=True)
    )
    fit = fit_transfer_model(output + rng.normal(0, 0.02, 400), list(compute_candidate_responses(inputs)))
    assert (fit.response_index, fit.lag_indices) == (response_index, lag_indices)
    assert fit.weights == pytest.approx([0.8, 0.8], abs=0.05)


def test_kernel_has_unit_gain_and_the_stated_mean_delay():
    response = apply_kernel(np.eye(60)[10], 0, 2)
    assert response.sum() == pytest.approx(1)
    assert response @ np.arange(60) == pytest.approx(10 + LAGS[2] + 0.75, abs=0.01)


def test_residual_excludes_inflow_and_common_cause():
    rng = np.random.default_rng(2)
    own_events, common_cause = np.array([make_bumps(rng, 5) for _ in range(8)]), 2 * make_bumps(rng, 12)
    states = own_events + common_cause
    states[1] += 0.8 * apply_kernel(states[0], 0, 2)
    model = NetworkModel(Observation(np.exp(0.2 * states), tuple("abcdefgh"), (Link(0, 1),)))
    assert model.fits[1].lag_indices[0] == 2
    assert (
        np.corrcoef(model.compute_residual(1), own_events[1])[0, 1] > 0.7 > np.corrcoef(states[1], own_events[1])[0, 1]
    )


def test_lead_lag_rule_orders_a_delay_under_one_step():
    rng = np.random.default_rng(3)
    leader, unrelated = rng.normal(size=(2, 500)).cumsum(1)
    follower = 0.7 * leader + 0.3 * np.append(leader[0], leader[:-1])
    pairs = (leader, follower), (follower, leader), (leader, unrelated)
    assert [estimate_lead_direction(*pair, max_lag=12, threshold=0.5) for pair in pairs] == [1, -1, 0]


def test_regression_baseline_solves_easy_scenarios_of_the_hard_suite():
    suite = {"extends": "hard", "difficulty": {"snr": 30, "confounding": 0, "overlap": 0, "width": 4}}
    items = [item for item in sample_items("rl", 12, settings=DataSettings(suite=suite)) if item.options]
    assert np.mean([choice_baselines(item)["rule_based"] == item.answer for item in items]) > 0.75
