"""Summarises an observation as JSON-compatible data."""

from typing import Literal, TypedDict

import numpy as np
import pandas as pd

from synth.common.observation import Observation


class Peak(TypedDict):
    """A series' largest value and the first time that it occurs. Both are None if every value is missing."""

    value: float | None
    time: str | float | None


class Summary(TypedDict):
    """What `streasoner inspect --json` prints."""

    nodes: list[str]
    steps: int
    start: str | None
    end: str | None
    interval_seconds: float | None
    unit: str
    missing: int
    graph: Literal["fixed", "changing"] | None
    edges: list[list[str]]
    isolated: list[str]
    peaks: dict[str, Peak]


def summarise(observation: Observation) -> Summary:
    """Return the size, time range, edges and peaks of `observation`, as `streasoner inspect --json` prints them."""
    names, edges = observation.names, observation.edges
    summary = Summary(
        nodes=list(names),
        steps=observation.steps,
        start=None,
        end=None,
        interval_seconds=None,
        unit=observation.unit,
        missing=int(np.isnan(observation.values).sum()),
        graph=None,
        edges=[[names[source], names[target]] for source, target in edges],
        isolated=[],
        peaks={name: _find_peak(observation, node) for node, name in enumerate(names)},
    )
    if observation.times is not None and observation.times.dtype.kind == "M":
        summary["start"] = str(format_time_at(observation, 0))
        summary["end"] = str(format_time_at(observation, observation.steps - 1))
        summary["interval_seconds"] = _compute_interval_seconds(observation.times)
    if observation.links is not None:
        summary["graph"] = "changing" if any(link.start or link.stop for link in observation.links) else "fixed"
        linked_nodes = {node for edge in edges for node in edge}
        summary["isolated"] = [name for node, name in enumerate(names) if node not in linked_nodes]
    return summary


def format_time_at(observation: Observation, step: int) -> str | float:
    """Return the time of `step` as an ISO 8601 string, with its offset if it has one, or as a number."""
    if observation.times is None:
        return step
    time = observation.times[step]
    if observation.times.dtype.kind != "M":
        return _convert_to_builtin(time)
    timestamp = pd.Timestamp(time)
    if observation.timezone:
        timestamp = timestamp.tz_localize("UTC").tz_convert(observation.timezone)
    return timestamp.isoformat()


def _compute_interval_seconds(times: np.ndarray) -> float | None:
    seconds = np.diff(times) / np.timedelta64(1, "s")
    return _convert_to_builtin(seconds[0]) if len(seconds) and np.ptp(seconds) == 0 else None


def _find_peak(observation: Observation, node: int) -> Peak:
    values = observation.values[node]
    if np.isnan(values).all():
        return Peak(value=None, time=None)
    step = int(np.nanargmax(values))
    return Peak(value=float(values[step]), time=format_time_at(observation, step))


def _convert_to_builtin(number: float) -> float:
    return int(number) if number % 1 == 0 else float(number)
