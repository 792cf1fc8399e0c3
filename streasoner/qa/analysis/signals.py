"""One node's series without its seasonal cycle, and the events in it."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import ndimage
lazy from scipy.signal import find_peaks, peak_widths

from bench.item import Span
from bench.timeseries.preprocessing import fill_missing_values
from streasoner.qa.analysis.preprocessing import estimate_cycle, fit_robust_line, smooth_series
from streasoner.qa.time_index import Window

MIN_EVENT_SNR = 6  # prominence, in standard deviations of the noise
LARGE_EVENT_SNR = 30  # an event this prominent is kept however large the node's other events are
MIN_NOTABLE_RATIO = 2.5  # relative to the ordinary deviation from the median
NOISE_MAXIMUM_MARGIN = 1.3  # standard deviations above the expected maximum of Gaussian noise
MAX_PROMINENCE_WINDOW = 40_001  # steps; the search for a peak's bases is quadratic on a trend


class Event(NamedTuple):
    """A surge or a drop at one node, in the steps [start, stop)."""

    node: int
    sign: int  # 1 for a surge, -1 for a drop
    peak: int
    start: int
    stop: int
    width: float  # at half of `height`
    height: float  # the prominence
    is_cycle_relative: bool = False  # `peak` is the extreme after the seasonal cycle is subtracted

    @property
    def label(self) -> str:
        """The word "surge" or "drop"."""
        return "surge" if self.sign > 0 else "drop"

    @property
    def span(self) -> Span:
        """The node and the steps of the event."""
        return Span(self.node, self.start, self.stop)


class Signal:
    """The series of one node, prepared for event detection and lag estimation.

    Args:
        node: The index of the node.
        raw: Its values, with NaN where missing.
        periods: The calendar's periods in steps. If None, a period is estimated from the autocorrelation.

    Attributes:
        filled: `raw` with missing values interpolated.
        period: The period of the seasonal cycle in steps, or None.
        values: `filled` minus the seasonal cycle.
        residuals: `values` minus their linear trend.
    """

    def __init__(self, node: int, raw: np.ndarray, periods: Sequence[int] | None) -> None:
        self.node = node
        self.raw = raw
        self.filled = fill_missing_values(raw[None])[0]
        trend = fit_robust_line(self.filled)(np.arange(len(raw)))
        self._tolerance = max(1e-9 * np.abs(self.filled).max(), 1e-300)
        detrended = self.filled - trend
        # The rounding errors of an exact line can be periodic.
        self.period, self._cycle = estimate_cycle(detrended, periods if np.ptp(detrended) > self._tolerance else ())
        self.values = self.filled - self._cycle
        self.residuals = self.values - trend
        self._events: dict[int, list[Event]] = {}

    @cached_property
    def noise(self) -> float:
        """The standard deviation of the noise, estimated from the first differences."""
        is_observed = ~np.isnan(self.raw)
        if is_observed.sum() < 3:
            return 0.0
        differences = np.diff(self.values[is_observed])
        # The median is degenerate where many values repeat, as small counts do.
        if np.mean(np.diff(self.raw[is_observed]) == 0) > 0.3:
            return float(differences.std()) / 2**0.5
        return float(1.48 * np.median(np.abs(differences))) / 2**0.5

    @cached_property
    def smoothing_width(self) -> int:
        """The odd width of a moving average that makes the noise small relative to the range."""
        required_width = (20 * self.noise / (np.ptp(self.values) or 1)) ** 2
        return int(min(required_width, len(self.values) / 40)) // 2 * 2 + 1

    @property
    def smoothed_noise(self) -> float:
        """The standard deviation of the noise after smoothing."""
        return self.noise / self.smoothing_width**0.5

    def get_events(self, sign: int) -> list[Event]:
        """Return the surges (`sign` 1) or the drops (`sign` -1) in time order."""
        if sign not in self._events:
            self._events[sign] = self._detect_events(sign)
        return self._events[sign]

    def compute_weight(self, event: Event) -> float:
        """Return the height of `event`, reduced for a single sample or a trough between events of the other sign."""
        deviation = event.sign * (self.values[event.peak] - self._median)
        return float(np.clip(deviation, 0.2 * event.height, event.height)) * min(1, event.width / 2)

    def rank_events(self, window: Window, sign: int = 0) -> list[Event]:
        """Return the events that peak in `window`, or overlap a short `window`, the largest first.

        With `sign` 0, the events have the sign of the largest one.
        """
        start, stop = window
        weighted = []
        for event in self.get_events(sign) if sign else (*self.get_events(1), *self.get_events(-1)):
            if start <= event.peak < stop:
                weighted.append((self.compute_weight(event), event))
            elif event.start < stop and start < event.stop and 0 < stop - start < 3 * event.width:
                overlap = event.sign * self.values[max(start, event.start) : min(stop, event.stop)]
                reached_fraction = 1 - (event.sign * self.values[event.peak] - overlap.max()) / event.height
                if reached_fraction > 0.15:
                    weighted.append((0.7 * reached_fraction * self.compute_weight(event), event))
        weighted.sort(key=lambda pair: -pair[0])
        return [event for _, event in weighted if event.sign == weighted[0][1].sign]

    def find_notable_events(self, window: Window, sign: int = 0, min_fraction: float = 0.4) -> list[Event]:
        """Return `rank_events` without ordinary fluctuations and without events under `min_fraction` of the largest."""
        events = self.rank_events(window, sign)
        if not events:
            return []
        # Deviations on the other side of the median are free of these events.
        ordinary_deviation = self._ordinary_deviations[events[0].sign < 0]
        min_weight = max(MIN_NOTABLE_RATIO * ordinary_deviation, min_fraction * self.compute_weight(events[0]))
        return [event for event in events if self.compute_weight(event) >= min_weight]

    def is_quiet(self, window: Window, sign: int) -> bool:
        """Return whether the values in `window` stay within the noise or the ordinary range, on the side `sign`."""
        values = sign * self.values[max(window[0], 0) : window[1]]
        rise = (values - np.minimum.accumulate(values)).max()
        deviation = values.max() - sign * self._median
        is_ordinary = deviation <= MIN_NOTABLE_RATIO * self._ordinary_deviations[sign < 0]
        return bool(is_ordinary or rise < max(MIN_EVENT_SNR * self.noise, self._min_height))

    @cached_property
    def _min_height(self) -> float:
        differences = np.abs(np.diff(self.raw))
        differences = differences[differences > 0]
        quantization = 0.0
        # Where values mostly change by their resolution, as small counts do, a few such changes are no event.
        if len(differences) > 10 and np.median(differences) == differences.min():
            quantization = 3 * float(differences.min()) / self.smoothing_width**0.5
        return max(MIN_EVENT_SNR * self.smoothed_noise, quantization, self._tolerance)

    @cached_property
    def _ordinary_deviations(self) -> list[float]:
        """Below and above the median. The quartile bounds each, because one long outage can fill a decile."""
        deciles, quartiles = np.abs(np.quantile(self.values, [[0.1, 0.9], [0.25, 0.75]]) - self._median)
        return np.minimum(deciles, 2 * quartiles).tolist()

    @cached_property
    def _median(self) -> float:
        return float(np.median(self.values))

    @cached_property
    def _is_linear(self) -> bool:
        """Whether no residual from a straight line is larger than the noise can produce."""
        residuals = ndimage.uniform_filter1d(self.residuals, self.smoothing_width, mode="mirror")
        margin = self.smoothing_width // 2  # the mirrored ends have a higher variance
        max_residual = np.abs(residuals[margin : len(residuals) - margin]).max()
        max_noise = (np.sqrt(2 * np.log(len(residuals))) + NOISE_MAXIMUM_MARGIN) * self.smoothed_noise
        return bool(max_residual <= max(max_noise, self._tolerance))

    def _detect_events(self, sign: int) -> list[Event]:
        if self._is_linear:
            return []
        series = sign * smooth_series(self.values, self.smoothing_width)
        # A final low sample turns an event that is still in progress into a peak.
        tail_length = max(len(series) // 8, 2)
        padded = np.append(series, series[-tail_length:].min())
        peaks, properties = find_peaks(padded, prominence=self._min_height, wlen=MAX_PROMINENCE_WINDOW, plateau_size=1)
        if not len(peaks):
            return []
        heights = properties["prominences"]
        prominence_data = (heights, properties["left_bases"], properties["right_bases"])
        widths = peak_widths(padded, peaks, 0.5, prominence_data)[0]
        _, _, starts, stops = peak_widths(padded, peaks, 0.85, prominence_data)
        is_kept = (heights > 0.1 * heights.max()) | (heights > LARGE_EVENT_SNR * self.smoothed_noise)
        events = []
        for index in np.flatnonzero(is_kept).tolist():
            top, width, height = int(properties["left_edges"][index]), float(widths[index]), float(heights[index])
            is_in_progress = properties["right_bases"][index] == len(series)
            if is_in_progress and self._continues_trend(series, top, tail_length):
                continue
            start = int(max(starts[index], top - 3 * width - 1))
            stop = int(np.ceil(min(stops[index], top + 4 * width + 1))) + 1
            if event := self._locate_peak(Event(self.node, sign, top, start, min(stop, len(series)), width, height)):
                events.append(event)
        return events

    def _continues_trend(self, series: np.ndarray, step: int, tail_length: int) -> bool:
        """Whether `series[step]`, in the tail, is within the noise of the line through the steps before the tail."""
        start = max(len(series) - 4 * tail_length, 0)
        if len(before := series[start:-tail_length]) < 4:
            return False
        return bool(series[step] - fit_robust_line(before)(step - start) < self._min_height)

    def _locate_peak(self, event: Event) -> Event | None:
        """Move the peak of the smoothed series to the nearby extreme observed value, if there is one."""
        is_cycle_relative = bool(np.ptp(self._cycle[event.start : event.stop]) > 0.25 * event.height)
        radius = self.smoothing_width // 2 + 1
        if self.period and not is_cycle_relative:
            radius = max(radius, round(event.width / 2))
        nearby = slice(max(event.peak - radius, 0), event.peak + radius + 1)
        values = self.raw[nearby] - self._cycle[nearby] * is_cycle_relative
        if np.isnan(values).all():
            return None
        peak = nearby.start + int(np.nanargmax(event.sign * values))
        start, stop = min(event.start, peak), max(event.stop, peak + 1)
        return event._replace(peak=peak, start=start, stop=stop, is_cycle_relative=is_cycle_relative)
