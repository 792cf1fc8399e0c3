"""Features that are estimated from an observation alone, for reference chains of thought and classical baselines."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from bench.timeseries.peaks import MAX_PEAK_LAG, estimate_event_sign, find_peaks
from bench.timeseries.preprocessing import estimate_noise_scale, fill_missing_values, remove_spikes
from bench.timeseries.trends import find_trend
from bench.traces.steps import HopStep, OrderStep, OriginStep, ParentsStep, PeakStep, TraceStep, Window
from synth.common.observation import Observation


def get_active_parents(observation: Observation, node: int, window: Window) -> list[int]:
    """Return, in ascending order, the nodes with an edge into `node` at some step of `window`."""
    return sorted(
        {
            link.source
            for link in observation.links or ()
            if link.target == node and link.start < window[1] and (link.stop is None or link.stop > window[0])
        }
    )


def compare_peaks(first: PeakStep, second: PeakStep) -> list[TraceStep]:
    """Return the step that orders two peaks, or no step if one is absent or they are simultaneous."""
    if first.step is None or second.step is None or first.step == second.step:
        return []
    leader, follower = (first, second) if first.step < second.step else (second, first)
    return [OrderStep(leader.node, follower.node, abs(second.step - first.step))]


class ObservationFeatures:
    """The cleaned series of an observation, with their peaks and trends.

    A drop is treated as a surge of the negated series, so its minimum is a "peak" here.

    Attributes:
        values: [nodes, steps], with missing values filled and spikes removed.
        noise: [nodes, 1], the noise scale.
        sign: 1 if the events are surges, -1 if they are drops.
    """

    def __init__(self, observation: Observation) -> None:
        self.observation = observation
        filled = fill_missing_values(observation.values)
        self.values, self.noise = remove_spikes(filled), estimate_noise_scale(filled)
        self.sign = estimate_event_sign(self.values)

    @property
    def full_window(self) -> Window:
        return 0, self.observation.steps

    @cached_property
    def peaks(self) -> list[dict[int, float]]:
        """For each node, a mapping from a peak's step to its height above the baseline."""
        return find_peaks(self.sign * self.values, self.noise)

    def find_peak(self, node: int, window: Window) -> int | None:
        """Return the step of the largest peak of `node` in `window`, or None if there is none."""
        heights = self.peaks[node]
        return max((step for step in heights if window[0] <= step < window[1]), key=heights.__getitem__, default=None)

    def get_baseline_mask(self, node: int) -> np.ndarray:
        """Return a [steps] mask of the steps between the events of `node`, or of all steps if too few remain."""
        mask = np.ones(self.observation.steps, bool)
        for step in self.peaks[node]:
            mask[max(step - 4, 0) : step + 8] = False
        return mask if mask.sum() > 8 else np.ones_like(mask)

    def estimate_trend(self, node: int) -> str:
        """Return the trend of the baseline of `node`, one of `synth.generators.domain.TRENDS`."""
        return find_trend(self.values[node], self.get_baseline_mask(node))[0]

    def describe_peak(self, node: int, window: Window) -> PeakStep:
        """Return the trace step that states the largest peak of `node` in `window`."""
        return PeakStep(node, window, self.find_peak(node, window), self.sign)

    def describe_first_peak(self, node: int) -> PeakStep:
        """Return the trace step that states the earliest peak of `node`."""
        return PeakStep(node, self.full_window, min(self.peaks[node], default=None), self.sign, "first")

    def describe_parents(self, node: int, window: Window) -> ParentsStep:
        """Return the trace step that lists the parents of `node` during `window`."""
        return ParentsStep(node, window, tuple(get_active_parents(self.observation, node, window)))

    def trace_upstream(
        self, node: int, window: Window, should_stop: Callable[[list[int]], bool] = lambda route: False
    ) -> tuple[list[int], list[TraceStep]]:
        """Follow the event of `node` in `window` upstream, always to the parent that peaks last before it.

        Args:
            node: The node at which the search starts.
            window: The steps to search.
            should_stop: Called with the route so far. The search ends when it returns True.

        Returns:
            The route, from the most upstream node to `node`, and the trace steps of the search.
        """
        route = [node]
        steps: list[TraceStep] = [self.describe_peak(node, window)]
        while not should_stop(route) and (peak_step := self.find_peak(route[0], window)) is not None:
            parents = self.describe_parents(route[0], window)
            parent_peaks = [self.describe_peak(parent, window) for parent in parents.parents]
            steps += [parents, *parent_peaks]
            causes = [
                (peak.step, peak.node)
                for peak in parent_peaks
                if peak.step is not None and 0 < peak_step - peak.step <= MAX_PEAK_LAG
            ]
            if not causes:
                steps.append(OriginStep(route[0], bool(parent_peaks)))
                break
            cause_step, cause = max(causes)
            steps.append(HopStep(cause, route[0], cause_step, peak_step))
            route.insert(0, cause)
        return route, steps
