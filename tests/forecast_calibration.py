"""The interval coverage and the error of `ask`'s forecasts on real networks, at origins after all of their backtests.

    python -m tests.forecast_calibration ../shared/data [--forecasts 200] [--seed 0] [--chronos]

Each forecast has a random node, origin (in the second half of the series) and horizon. `ratio` is the total absolute
error over that of the best naive method for the whole network: persistence, or seasonal naive with a calendar period
or an estimated one. `scaled` is the same after dividing each node's errors by its mean absolute difference.
"""

import argparse
import os
from collections import Counter
from pathlib import Path

import numpy as np

from bench.timeseries.forecasting import CHRONOS_MODEL_VARIABLE, forecast_seasonal_naive
from bench.timeseries.preprocessing import fill_missing_values
from streasoner import Observation, read
from streasoner.qa.analysis.context import AnalysisContext
from streasoner.qa.analysis.forecasts import answer_forecast

NETWORKS = {  # the files, the calendar periods and the horizons
    "danube": (("danube/series.csv", "danube/edges.csv"), (7, 365), (3, 7, 14)),
    "elbe_flood": (("elbe_flood/series.csv", "elbe_flood/edges.csv"), (96, 672), (6, 24, 96)),
    "hungary_chickenpox": (
        ("hungary_chickenpox/hungary_chickenpox.csv", "hungary_chickenpox/hungary_county_edges.csv"),
        (52,),
        (4, 8, 12),
    ),
    "england_covid": (("england_covid/england_covid.json",), (7,), (3, 7)),
    "montevideo_bus": (("montevideo_bus/montevideo_bus.json",), (24, 168), (6, 12, 24)),
    "basin_b": (("causalrivers_daily/basin_b/series.csv", "causalrivers_daily/basin_b/edges.csv"), (7,), (3, 7, 14)),
    "basin_c": (("causalrivers_daily/basin_c/series.csv", "causalrivers_daily/basin_c/edges.csv"), (7,), (3, 7, 14)),
}


def measure_network(observation, periods, horizons, forecast_count, seed):
    """Return the coverage, the two error ratios, and how often each method was selected."""
    rng, context = np.random.default_rng(seed), AnalysisContext(observation)
    node_count, step_count = observation.values.shape
    coverages, errors, scales, methods = [], [], [], Counter()
    while len(errors) < forecast_count:
        node, horizon = int(rng.integers(node_count)), int(rng.choice(horizons))
        cut = int(rng.integers(step_count // 2, step_count - horizon + 1))
        outcome, history = observation.values[node, cut : cut + horizon], observation.values[[node], :cut]
        if np.isnan(outcome).any() or np.isnan(history).mean() > 0.5:
            continue
        forecast = answer_forecast(context, node, cut, horizon).forecast
        series = fill_missing_values(history)[0]
        predictions = [forecast.values, *(np.resize(series[-period:], horizon) for period in (1, *periods))]
        predictions.append(forecast_seasonal_naive(Observation(history[:, -1500:], ("",)), 0, horizon))
        errors.append(np.abs(outcome - np.array(predictions)).mean(1))
        scales.append(np.nanmean(np.abs(np.diff(observation.values[node]))))
        coverages.append(np.mean((forecast.lower <= outcome) & (outcome <= forecast.upper)))
        methods[forecast.method] += 1
    totals, scaled_totals = np.sum(errors, axis=0), np.sum(errors / np.array(scales)[:, None], axis=0)
    return np.mean(coverages), totals[0] / totals[1:].min(), scaled_totals[0] / scaled_totals[1:].min(), methods


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--forecasts", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--chronos", action="store_true")
    arguments = parser.parse_args()
    if not arguments.chronos:
        os.environ[CHRONOS_MODEL_VARIABLE] = "none"
    print(f"{'network':20} coverage  ratio scaled  methods")
    for name, (files, periods, horizons) in NETWORKS.items():
        observation = read(*(arguments.directory / file for file in files))
        coverage, ratio, scaled, methods = measure_network(
            observation, periods, horizons, arguments.forecasts, arguments.seed
        )
        print(f"{name:20} {coverage:8.1%} {ratio:6.2f} {scaled:6.2f}  {dict(methods.most_common())}", flush=True)
