"""A linear model of how events propagate through a network, fitted to an observation alone."""

from functools import cached_property, lru_cache

import networkx as nx
import numpy as np

from bench.timeseries.peaks import find_local_maxima
from bench.timeseries.preprocessing import compute_row_median, estimate_noise_scale, fill_missing_values
from bench.timeseries.regimes import REGIME_PROFILES, score_regimes
from bench.timeseries.seasonality import compute_common_series, fit_seasonal_profile, remove_seasonal_profile
from bench.timeseries.transfer import (
    FACTOR_SHIFTS,
    LAGS,
    SMOOTHING_SIGMA,
    TransferFit,
    apply_band_pass,
    apply_kernel,
    compute_candidate_responses,
    compute_factor_responses,
    fit_transfer_model,
    shift_series,
)
from synth.common.observation import Observation

NOISE_PER_SECOND_DIFFERENCE = 0.6  # white noise: its standard deviation over the median absolute second difference
MIN_EVENT_SNR = 4
FACTOR_ITERATIONS = 3
PRECISION_POWER = 2
PEAK_DELAYS = (0.8, 2.7)  # the steps by which each of `transfer.RESPONSE_TIMES` delays a typical peak


class NetworkModel:
    """Each node's series as a transfer function of its parents and of a hidden common factor, plus its own events.

    Everything is computed on first use. `get_network_model` shares one instance per observation.

    Attributes:
        is_count_data: Whether every value is an integer.
        log_values: [nodes, steps], with missing values filled. Values that can be negative are not transformed.
        regime_scores: The logit of each regime.
        regime: The regime with the highest score.
        profile: The periodic profile that the nodes share.
        anomalies: [nodes, steps], `log_values` less the profile and each node's median.
    """

    def __init__(self, observation: Observation) -> None:
        self.observation = observation
        observed = observation.values[observation.mask]
        self.is_count_data = bool((observed == observed.round()).all())
        values = fill_missing_values(observation.values) + 0.5 * self.is_count_data
        self.log_values = np.log(values) if values.min() > 0 else values
        centred = self.log_values - compute_row_median(self.log_values)
        self.regime_scores = score_regimes(centred, self.is_count_data)
        self.regime = max(self.regime_scores, key=self.regime_scores.__getitem__)
        self.profile = fit_seasonal_profile(compute_common_series(centred), *REGIME_PROFILES[self.regime])
        anomalies = remove_seasonal_profile(centred, self.profile)
        self.anomalies = anomalies - compute_row_median(anomalies)

    @cached_property
    def noise(self) -> np.ndarray:
        """[nodes], the standard deviation of the noise in `anomalies`."""
        return NOISE_PER_SECOND_DIFFERENCE * estimate_noise_scale(self.anomalies)[:, 0]

    @cached_property
    def filtered_noise(self) -> np.ndarray:
        """[nodes], the standard deviation of the noise in `band_passed`."""
        return self.noise / np.sqrt(2 * np.sqrt(np.pi) * SMOOTHING_SIGMA)

    @cached_property
    def band_passed(self) -> np.ndarray:
        """[nodes, steps], the series that the transfer functions are fitted to."""
        return apply_band_pass(self.anomalies)

    @cached_property
    def candidate_responses(self) -> np.ndarray:
        """The result of `compute_candidate_responses` for `band_passed`."""
        return compute_candidate_responses(self.band_passed)

    @cached_property
    def parents(self) -> list[tuple[int, ...]]:
        """For each node, its parents in ascending order."""
        edges = sorted(self.observation.edges)
        return [tuple(source for source, target in edges if target == node) for node in range(self.observation.nodes)]

    @cached_property
    def graph(self) -> nx.DiGraph:
        return self.observation.build_graph()

    @cached_property
    def fits(self) -> list[TransferFit]:
        """For each node, its model on its parents and then the common factor, by alternating least squares."""
        return self._fit_with_common_factor(self.parents)

    def fit_pair(self, source: int, target: int) -> tuple[TransferFit, float]:
        """Fit `target` to `source` and the common factor, without the graph.

        Returns:
            The fit, and the fraction by which `source` reduces the loss of a fit to the common factor alone.
        """
        others = [node for node in range(self.observation.nodes) if node not in (source, target)]
        factor = compute_factor_responses(self.band_passed[others].sum(0) / max(len(others), 1))
        output = self.band_passed[target]
        fit = fit_transfer_model(output, [self.candidate_responses[source]], factor)
        return fit, 1 - min(fit.losses) / (min(fit_transfer_model(output, [], factor).losses) + 1e-300)

    def _fit_with_common_factor(self, parents: list[tuple[int, ...]]) -> list[TransferFit]:
        outputs = self.band_passed
        inputs = [[self.candidate_responses[parent] for parent in node_parents] for node_parents in parents]
        fits = [fit_transfer_model(output, node_inputs) for output, node_inputs in zip(outputs, inputs, strict=True)]
        loadings, shifts = np.ones(len(outputs)), [0] * len(outputs)
        for _ in range(FACTOR_ITERATIONS):
            inflows = np.array([fit.terms[: len(nodes)].sum(0) for fit, nodes in zip(fits, parents, strict=True)])
            aligned = shift_series(outputs - inflows, [-shift for shift in shifts])
            precisions = 1 / (np.array([min(fit.losses) for fit in fits]) ** PRECISION_POWER + 1e-300)
            numerators, denominators = (precisions * loadings)[:, None] * aligned, precisions * loadings**2
            # A node's factor is estimated from the other nodes, so that it does not absorb the node's own events.
            factors = (numerators.sum(0) - numerators) / (denominators.sum() - denominators + 1e-300)[:, None]
            fits = [
                fit_transfer_model(output, node_inputs, compute_factor_responses(factor))
                for output, node_inputs, factor in zip(outputs, inputs, factors, strict=True)
            ]
            loadings = np.array([fit.weights[-1] for fit in fits])
            loadings /= loadings.mean() + 1e-300
            shifts = [FACTOR_SHIFTS[fit.lag_indices[-1]] + 2 * fit.response_index for fit in fits]
        return fits

    def transmit(self, series: np.ndarray, source: int, target: int) -> np.ndarray:
        """Return the response of `target` to `series` ([steps]) at its parent `source`."""
        fit, index = self.fits[target], self.parents[target].index(source)
        return fit.weights[index] * apply_kernel(series, fit.response_index, fit.lag_indices[index])

    def compute_residual(self, node: int) -> np.ndarray:
        """Return [steps]: the part of `band_passed[node]` that neither its parents nor the common factor explain."""
        return self.band_passed[node] - self.fits[node].terms.sum(0)

    def propagate(self, series: np.ndarray, source: int, target: int) -> np.ndarray:
        """Return the response of `target` to `series` ([steps]) at `source`, summed over all paths."""
        if source == target:
            return series
        total = np.zeros_like(series)
        for path in nx.all_simple_edge_paths(self.graph, source, target):
            response = series
            for edge in path:
                response = self.transmit(response, *edge)
            total += response
        return total

    def estimate_peak_lag(self, source: int, target: int) -> int:
        """Return the usual steps between a peak of `source` and that of `target`. The graph is not used."""
        fit, _ = self.fit_pair(source, target)
        return round(LAGS[fit.lag_indices[0]] + PEAK_DELAYS[fit.response_index])

    def find_largest_event(self, node: int, window: tuple[int, int]) -> tuple[int | None, int]:
        """Return the step and the sign of the largest peak or dip of `node` in `window`. The step is None for none."""
        series = self.band_passed[node]
        sizes = np.abs(series)
        is_event = find_local_maxima(sizes[None])[0] & (
            sizes > max(MIN_EVENT_SNR * self.filtered_noise[node], series.std())
        )
        candidates = np.flatnonzero(is_event[slice(*window)]) + window[0]
        if not len(candidates):
            return None, 1
        step = int(candidates[sizes[candidates].argmax()])
        return step, self.get_sign(node, step)

    def is_ancestor(self, source: int, target: int) -> bool:
        """Return whether a path leads from `source` to `target`."""
        return source != target and nx.has_path(self.graph, source, target)

    def get_sign(self, node: int, step: int) -> int:
        """Return 1 if `node` is above its baseline at `step`, and -1 otherwise."""
        return 1 if self.band_passed[node, step] >= 0 else -1


@lru_cache(maxsize=16)
def get_network_model(observation: Observation) -> NetworkModel:
    """Return the model of `observation`, which the questions about it share."""
    return NetworkModel(observation)
