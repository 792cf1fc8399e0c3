"""A fixed-length overview of an observation, and the mapping from its cells back to steps."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from bench.config import Selection
from bench.item import Span
from synth.common.observation import Link, Observation

MIN_SEGMENT_STEPS = 8  # steps
MIN_OUTLIER_RATIO = 8.0  # times the median distance of a value from its cell's mean


class Call(NamedTuple):
    """The controller's request for a range of cells of one node, with both ends included."""

    node: int
    start: int
    end: int


@dataclass(frozen=True)
class Overview:
    """An observation reduced to cells. A cell contains the mean of its values, or its outlier if it has one."""

    observation: Observation
    cells: Observation
    bounds: np.ndarray  # [cells + 1], in steps
    is_outlier: np.ndarray  # [nodes, cells], true where a cell contains an outlier
    max_segment_steps: int

    def contains(self, call: Call) -> bool:
        """Return whether `call` names an existing node and a valid range of cells."""
        return 0 <= call.node < self.cells.nodes and 0 <= call.start <= call.end < self.cells.steps

    def get_segment(self, call: Call) -> Span:
        """Return the steps of `call`, widened to the minimum length or cropped around their most prominent value."""
        start, stop = self.bounds[[call.start, call.end + 1]].tolist()
        length = min(max(stop - start, MIN_SEGMENT_STEPS), self.max_segment_steps, self.observation.steps)
        middle = (start + stop) // 2
        if length < stop - start:
            middle = start + _find_most_prominent(self.observation.values[call.node, start:stop])
        if length != stop - start:
            start = min(max(middle - length // 2, 0), self.observation.steps - length)
        return Span(call.node, start, start + length)

    def find_call(self, span: Span) -> Call:
        """Return a call for all cells of `span`, or for its most prominent one if that covers as much of it."""
        first, last = (np.searchsorted(self.bounds, (span.start, span.stop - 1), "right") - 1).tolist()
        cell = first + _find_most_prominent(self.cells.values[span.node], slice(first, last + 1))

        def count_covered_steps(call: Call) -> int:
            _, start, stop = self.get_segment(call)
            return min(stop, span.stop) - max(start, span.start)

        return max(Call(span.node, cell, cell), Call(span.node, first, last), key=count_covered_steps)


@lru_cache(maxsize=256)
def build_overview(observation: Observation, selection: Selection) -> Overview:
    """Reduce `observation` to at most `selection.cells` cells per node. Edge intervals are converted to cells too."""
    cell_count = min(selection.cells or observation.steps, observation.steps)
    bounds = np.arange(cell_count + 1) * observation.steps // cell_count
    starts, values, observed = bounds[:-1], observation.values, observation.mask
    with np.errstate(invalid="ignore"):  # a cell without values is NaN
        means = np.add.reduceat(np.where(observed, values, 0), starts, axis=1) / np.add.reduceat(
            observed, starts, 1, int
        )
    distances = np.abs(values - means.repeat(np.diff(bounds), axis=1))
    median_distances = np.array(
        [[np.median(row[row_mask]) if row_mask.any() else 0] for row, row_mask in zip(distances, observed, strict=True)]
    )
    highs, lows = np.fmax.reduceat(values, starts, axis=1), np.fmin.reduceat(values, starts, axis=1)
    extremes = np.where(highs - means >= means - lows, highs, lows)
    is_outlier = np.abs(extremes - means) > MIN_OUTLIER_RATIO * median_distances

    def find_cell(step: int) -> int:
        return int(np.searchsorted(bounds, step, "right")) - 1

    links = observation.links and tuple(
        Link(source, target, find_cell(start), stop and find_cell(stop - 1) + 1)
        for source, target, start, stop in observation.links
    )
    times = None if observation.times is None else observation.times[starts]
    cells = replace(observation, values=np.where(is_outlier, extremes, means), links=links, times=times)
    return Overview(observation, cells, bounds, is_outlier, selection.longest_segment or observation.steps)


def _find_most_prominent(values: np.ndarray, index_range: slice = slice(None)) -> int:
    """Return the index within `values[index_range]` of the value farthest from the median of all `values`."""
    observed = values[~np.isnan(values)]
    return int(np.nan_to_num(np.abs(values[index_range] - (np.median(observed) if len(observed) else 0))).argmax())
