"""Event detection and lag estimation on series whose answers are known by construction."""

import numpy as np
import pytest

from streasoner.qa.analysis.causes import answer_root_cause
from streasoner.qa.analysis.events import find_event
from streasoner.qa.analysis.lags import estimate_lag
from streasoner.qa.analysis.leads import find_lead
from streasoner.qa.results import UnanswerableQuestionError
from tests.analysis_cases import NULL_SERIES, make_autoregression, make_context
from tests.river_cases import make_pulse


@pytest.mark.parametrize("step_count", [60, 700, 3000])
@pytest.mark.parametrize("rise", [0, 3, -20, 1000])
def test_noisy_line_has_no_event_and_no_cycle(step_count, rise):
    rng = np.random.default_rng(step_count)
    lines = {str(index): np.linspace(0, rise, step_count) + rng.normal(size=step_count) for index in range(20)}
    context = make_context(lines, None)
    signals = [context.get_signal(node) for node in range(20)]
    assert sum(bool(signal.rank_events(context.full_window) or signal.period) for signal in signals) <= 1


def test_exact_line_has_no_event():
    with pytest.raises(UnanswerableQuestionError, match="Up has no surge") as error:
        find_event(make_context({"Up": 0.1 * np.arange(700)}, None), 0, None, 1)
    assert error.value.result.verdict == "contradicted"


@pytest.mark.parametrize("peak", [200, 402])
def test_event_on_line_is_found_also_if_in_progress(peak):
    series = np.linspace(0, 60, 400) + 25 * make_pulse(400, peak, 4) + np.random.default_rng(0).normal(0, 0.3, 400)
    events = make_context({"Up": series}, None).get_signal(0).get_events(1)
    assert [event.peak for event in events] == [pytest.approx(min(peak, 399), abs=1)]


@pytest.mark.parametrize("seed", range(3))
def test_lag_of_wide_clipped_quantized_flood_with_missing_values(seed):
    rng = np.random.default_rng(seed)
    level = 100 + np.minimum(1500 * make_pulse(3040, 1000, 250), 1300) + 0.5 * make_autoregression(rng, 3040, 0.99)
    up, down = (np.round(part + rng.normal(0, 1, 3000), -1) for part in (level[40:], level[:-40]))
    down[rng.random(3000) < 0.05] = np.nan
    context = make_context({"Up": up, "Down": down}, interval="15min")
    assert estimate_lag(context, 0, 1, None).lag == pytest.approx(40, rel=0.15)
    assert answer_root_cause(context, 1, None, 1).answer.startswith("Up.")


def test_shared_daily_cycle_is_no_lead_but_incident_on_it_is():
    rng, hours = np.random.default_rng(0), np.arange(24 * 28)
    up, down = (50 + 30 * np.sin(2 * np.pi * (hours - shift) / 24) + rng.normal(0, 1, len(hours)) for shift in (0, 3))
    regular, day = make_context({"Up": up, "Down": down}), (192, 216)
    assert estimate_lag(regular, 0, 1, None).direction is None
    with pytest.raises(UnanswerableQuestionError, match="regular cycle of 1 day"):
        find_event(regular, 1, day, 1)
    disrupted = {"Up": up - 25 * make_pulse(len(hours), 198, 2), "Down": down - 25 * make_pulse(len(hours), 203, 2)}
    result = answer_root_cause(make_context(disrupted), 1, day, -1)
    assert result.verdict == "supported"
    assert result.answer.startswith("Up.") and "about 5 hours later" in result.answer


def test_lag_of_thinned_counts():
    rng = np.random.default_rng(0)
    up = rng.poisson(0.4, 802)
    context = make_context({"Up": up[2:], "Down": rng.binomial(up[:-2], 0.7) + rng.poisson(0.1, 800)})
    assert estimate_lag(context, 0, 1, None).lag == pytest.approx(2, abs=0.2)


@pytest.mark.parametrize("kind", NULL_SERIES)
def test_false_positive_rate_of_lead(kind):
    rng = np.random.default_rng(0)
    assert sum(find_lead(NULL_SERIES[kind](rng), NULL_SERIES[kind](rng)).is_significant for _ in range(100)) <= 5


@pytest.mark.parametrize("kind", ["white noise", "random walk", "sparse counts", "storms"])
def test_false_positive_rate_on_edge_between_independent_series(kind):
    rng, lag_count, cause_count = np.random.default_rng(1), 0, 0
    for _ in range(40):
        context = make_context({"Up": NULL_SERIES[kind](rng), "Down": NULL_SERIES[kind](rng)}, interval="15min")
        lag_count += estimate_lag(context, 0, 1, None).direction == 1
        if context.get_signal(1).get_events(1):
            cause_count += answer_root_cause(context, 1, None, 1).answer.startswith("Up.")
    assert lag_count <= 2 and cause_count <= 2
