"""Reasoning over a table of overlapping events of either sign, as in the `hard` suite.

The functions apply fixed rules to the table, so each conclusion follows from the steps that they return.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import mean
from typing import NamedTuple

from bench.traces.steps import (
    DominanceStep,
    HopStep,
    LagStep,
    MismatchStep,
    OriginStep,
    ParentsStep,
    PeakStep,
    SteadyLagStep,
    TraceStep,
    Window,
)

MAX_HOP_STEPS = 12  # between the peaks at the two ends of an edge
TYPICAL_PEAK_LAG = 4
MAX_TESTED_PEAKS = 3
MAX_LAG_SPREAD = 2  # steps
MAX_COMMON_CAUSE_OFFSET = 7  # steps between the peaks that one event of the common cause produces
MIN_CAUSE_HEIGHT_RATIO = 0.45  # a parent's peak that is smaller, relative to the child's, does not explain it


class Event(NamedTuple):
    """A peak (`sign` 1) or a dip (`sign` -1) of one node. `height` is positive.

    `is_local` is False if the hidden common cause supplies most of its height.
    """

    node: int
    step: int
    sign: int
    height: float
    is_local: bool


class EdgeTiming(NamedTuple):
    """The usual number of steps between the peaks at the two ends of an edge, and its maximum deviation."""

    peak_lag: float
    tolerance: float


@dataclass(frozen=True)
class EventTable:
    """The events of a network.

    Attributes:
        events: For each node, its events in order of time.
        parents: For each node, its parents in ascending order.
        timings: By (source, target).
        step_count: The length of the series.
    """

    events: Sequence[Sequence[Event]]
    parents: Sequence[tuple[int, ...]]
    timings: Mapping[tuple[int, int], EdgeTiming]
    step_count: int

    def get_event(self, node: int, step: int) -> Event | None:
        """Return the event of `node` at exactly `step`, if there is one."""
        return next((event for event in self.events[node] if event.step == step), None)

    def describe_event(self, event: Event) -> PeakStep:
        """Return the trace step that states `event`."""
        return PeakStep(event.node, (0, self.step_count), event.step, event.sign)

    def find_cause(self, event: Event) -> tuple[Event | None, list[TraceStep]]:
        """Return the largest event of a parent that matches `event` in sign, timing and size, and the trace steps."""
        window = (max(event.step - MAX_HOP_STEPS, 0), event.step + 1)
        steps: list[TraceStep] = [ParentsStep(event.node, window, self.parents[event.node])]
        causes = []
        for parent in self.parents[event.node]:
            if (candidate := self._find_candidate(parent, event, window)) is None:
                steps.append(PeakStep(parent, window, None, event.sign))
                continue
            steps.append(PeakStep(parent, window, candidate.step, candidate.sign))
            if mismatch := self._find_mismatch(candidate, event):
                steps.append(mismatch)
            else:
                causes.append(candidate)
        if not causes:
            return None, [*steps, OriginStep(event.node, bool(self.parents[event.node]))]
        cause = max(causes, key=lambda candidate: candidate.height)
        if len(causes) > 1:
            steps.append(DominanceStep(cause.node, tuple(other.node for other in causes if other != cause)))
        return cause, [*steps, HopStep(cause.node, event.node, cause.step, event.step)]

    def trace_upstream(
        self, event: Event, should_stop: Callable[[list[int]], bool] = lambda route: False
    ) -> tuple[list[int], list[TraceStep]]:
        """Follow `event` upstream with `find_cause` until its origin, or until `should_stop` accepts the route.

        Returns:
            The route, from the most upstream node to `event.node`, and the trace steps.
        """
        route = [event.node]
        steps: list[TraceStep] = [self.describe_event(event)]
        while not should_stop(route):
            cause, hop_steps = self.find_cause(event)
            steps += hop_steps
            if cause is None or cause.node in route:
                break
            route.insert(0, cause.node)
            event = cause
        return route, steps

    def find_steady_lag(
        self, source: int, target: int, expected_lag: float = TYPICAL_PEAK_LAG
    ) -> tuple[int | None, list[TraceStep]]:
        """Return the lag at which the largest local events of `source` recur at `target`, and the trace steps.

        Each event is paired with the event of `target` that is closest to `expected_lag` steps later. The lag is None
        unless most pairs agree to within `MAX_LAG_SPREAD`.
        """
        full_window = (0, self.step_count)
        complete = [event for event in self.events[source] if event.step + MAX_HOP_STEPS - 2 < self.step_count]
        largest = sorted(sorted(complete, key=lambda event: (not event.is_local, -event.height))[:MAX_TESTED_PEAKS])
        steps: list[TraceStep] = []
        if not largest:
            steps.append(PeakStep(source, (0, self.step_count - MAX_HOP_STEPS + 2), None, 1))
        lags = []
        for event in largest:
            steps.append(self.describe_event(event))
            responses = (other.step for other in self.events[target] if other.sign == event.sign)
            response = min(responses, key=lambda step: abs(step - event.step - expected_lag), default=None)
            if response is not None:
                steps.append(PeakStep(target, full_window, response, event.sign, "response"))
            if response is not None and 0 <= response - event.step <= MAX_HOP_STEPS:
                lags.append(response - event.step)
                steps.append(LagStep(source, target, lags[-1]))
            else:
                steps.append(LagStep(source, target, None))
        close_lags = max(
            ([other for other in lags if 0 <= other - lag <= MAX_LAG_SPREAD] for lag in lags), key=len, default=[]
        )
        lag = round(mean(close_lags)) if 2 * len(close_lags) > len(largest) else None
        return lag, [*steps, SteadyLagStep(source, target, lag)]

    def find_coincident_nodes(self, event: Event, candidates: Iterable[int]) -> tuple[int, ...]:
        """Return those of `candidates` that have an event of the same sign as `event` at about the same time."""
        return tuple(
            node
            for node in candidates
            if any(
                other.sign == event.sign and abs(other.step - event.step) <= MAX_COMMON_CAUSE_OFFSET
                for other in self.events[node]
            )
        )

    def _find_candidate(self, parent: int, event: Event, window: Window) -> Event | None:
        """Return the event of `parent` in `window` that fits `event` best, by sign and then by timing."""
        expected_step = event.step - self.timings[parent, event.node].peak_lag
        candidates = (other for other in self.events[parent] if window[0] <= other.step < window[1])
        return min(
            candidates, key=lambda other: (other.sign != event.sign, abs(other.step - expected_step)), default=None
        )

    def _find_mismatch(self, candidate: Event, event: Event) -> MismatchStep | None:
        lag, (usual_lag, tolerance) = event.step - candidate.step, self.timings[candidate.node, event.node]
        if candidate.sign != event.sign:
            return MismatchStep(candidate.node, event.node, "sign", lag, round(usual_lag))
        if abs(lag - usual_lag) > tolerance:
            return MismatchStep(candidate.node, event.node, "lag", lag, round(usual_lag))
        if candidate.height < MIN_CAUSE_HEIGHT_RATIO * event.height:
            return MismatchStep(candidate.node, event.node, "size", lag, round(usual_lag))
        return None
