"""Whether an event at one node is the same event at a node downstream, by shape, timing and size."""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bench.timeseries.peaks import MAX_PEAK_LAG
from streasoner.qa.analysis.context import AnalysisContext
from streasoner.qa.analysis.leads import Lead
from streasoner.qa.analysis.preprocessing import compute_differences, interpolate_peak
from streasoner.qa.analysis.signals import MIN_EVENT_SNR, Event

MIN_SHAPE_CORRELATION = 0.7  # of the differences; from here up, two events have the same shape
DISSIMILAR_CORRELATION = 0.45  # below this they do not
MIN_HEIGHT_RATIO = 0.15  # a smaller upstream event does not account for the downstream one
NOISY_EVENT_SNR = 2 * MIN_EVENT_SNR  # below this, noise distorts the shape
MAX_COINCIDENCE_PROBABILITY = 0.05
MAX_CANDIDATES = 4
LAG_ESTIMATION_RADIUS = 10_000  # steps on each side of an event, at least, that estimate an edge's usual lag


class MatchStatus(Enum):
    """What an upstream node did around the time of an event."""

    PRECEDES = auto()  # it has the same event earlier
    SAME_STEP = auto()  # it has the same event within one step, and only the graph gives the direction
    OVERLAPS = auto()  # it is well into an event of its own, which peaks later or has another shape
    UNCLEAR = auto()
    FOLLOWS = auto()
    TOO_SMALL = auto()
    DISSIMILAR = auto()
    NO_EVENT = auto()


class Match(NamedTuple):
    """The comparison of the event `effect` with the upstream `node`."""

    node: int
    effect: Event
    status: MatchStatus
    cause: Event | None = None  # the event at `node`
    lag: float = 0.0
    correlation: float = 0.0
    height_ratio: float = 0.0  # of `cause` to `effect`

    @property
    def score(self) -> float:
        """How much of `effect` the upstream event explains, from 0 to 1."""
        return max(self.correlation, 0) ** 2 * min(self.height_ratio, 1)

    @property
    def is_confirmed(self) -> bool:
        """Whether the event passed from `node` to the node of `effect`."""
        return self.status in (MatchStatus.PRECEDES, MatchStatus.SAME_STEP)

    @property
    def is_unresolved(self) -> bool:
        """Whether the data neither confirm nor exclude that."""
        return self.status in (MatchStatus.OVERLAPS, MatchStatus.UNCLEAR)

    @property
    def rank(self) -> tuple[bool, bool, float]:
        """A sort key that is highest for the likeliest cause."""
        return self.is_confirmed, self.is_unresolved, self.score


def compute_search_radius(event: Event, distance: int = 1) -> int:
    """Return how many steps from `event` its counterpart can peak, at a node that is `distance` edges away."""
    return max(MAX_PEAK_LAG, round(2 * event.width)) * (distance + 1) // 2


def match_upstream_event(context: AnalysisContext, node: int, effect: Event, distance: int = 1) -> Match:
    """Return the best match of `effect` among the events of `node`, which is `distance` edges upstream."""
    signal, usual = context.get_signal(node), _estimate_usual_lag(context, node, effect)
    radius = compute_search_radius(effect, distance)
    if usual.is_significant:
        radius = max(radius, round(1.5 * usual.high))
    candidates = [
        event
        for event in signal.get_events(effect.sign)
        if effect.peak - radius <= event.peak <= effect.peak + max(effect.width, 4)
    ]
    if not candidates:
        status = MatchStatus.UNCLEAR if can_hide_event(context, node, effect, -radius) else MatchStatus.NO_EVENT
        return Match(node, effect, status)
    largest = sorted(candidates, key=lambda event: -event.height)[:MAX_CANDIDATES]
    return max((match_events(context, event, effect) for event in largest), key=lambda match: match.rank)


def match_downstream_event(context: AnalysisContext, cause: Event, node: int, distance: int = 1) -> Match | None:
    """Return the best match of `cause` among the events of the downstream `node`, or None if it has none then."""
    radius = compute_search_radius(cause, distance)
    window = (cause.peak - round(cause.width / 2), cause.peak + radius + 1)
    matches = []
    for effect in context.get_signal(node).rank_events(window, cause.sign)[:MAX_CANDIDATES]:
        best = match_upstream_event(context, cause.node, effect, distance)
        if best.cause == cause:  # otherwise another event of the same node explains `effect` better
            matches.append(best)
        elif not best.is_confirmed:
            matches.append(Match(cause.node, effect, MatchStatus.DISSIMILAR, cause, effect.peak - cause.peak))
    return max(matches, key=lambda match: match.rank, default=None)


def can_hide_event(context: AnalysisContext, node: int, event: Event, offset: int) -> bool:
    """Return whether missing values or noise at `node` could hide `event`, shifted by up to `offset` steps."""
    signal = context.get_signal(node)
    values = signal.raw[max(event.start + min(offset, 0), 0) : event.peak + max(offset, 0) + 1]
    return bool(np.isnan(values).mean() > 0.4 or MIN_EVENT_SNR * signal.smoothed_noise > event.height)


def match_events(context: AnalysisContext, cause: Event, effect: Event) -> Match:
    """Compare the event `cause` with the event `effect` at a node downstream."""
    lag, correlation, height_ratio = _align_events(context, cause, effect)
    # An event disperses as it travels, so a much wider one upstream is another event.
    if correlation < DISSIMILAR_CORRELATION or cause.width > 2 * effect.width + 2:
        status = MatchStatus.DISSIMILAR
    elif height_ratio < MIN_HEIGHT_RATIO:
        may_have_other_unit = height_ratio < 0.05 and correlation > 0.9 and lag >= 0.5
        status = MatchStatus.UNCLEAR if may_have_other_unit else MatchStatus.TOO_SMALL
    elif lag <= -max(0.5, effect.width / 10):
        status = MatchStatus.FOLLOWS
    elif correlation < MIN_SHAPE_CORRELATION:
        status = MatchStatus.UNCLEAR
    elif lag >= max(0.5, effect.width / 100):
        status = MatchStatus.PRECEDES
    elif lag > -1 and _is_one_way(context, cause.node, effect.node):
        status = MatchStatus.SAME_STEP
    else:
        status = MatchStatus.UNCLEAR
    match = Match(cause.node, effect, status, cause, lag, correlation, height_ratio)

    if match.is_confirmed:
        usual = _estimate_usual_lag(context, cause.node, effect)
        has_usual_lag = usual.is_significant and usual.low - 1 <= lag <= usual.high + 1
        if (not has_usual_lag and _may_be_coincidence(context, cause, match)) or _is_isolated_long_lag(
            context, cause, match
        ):
            return match._replace(status=MatchStatus.UNCLEAR)
    elif status is MatchStatus.DISSIMILAR and _may_be_masked_by_noise(context, cause, match):
        return match._replace(status=MatchStatus.UNCLEAR)
    elif status in (MatchStatus.FOLLOWS, MatchStatus.DISSIMILAR) and _feeds_peak(context, cause, effect):
        return match._replace(status=MatchStatus.OVERLAPS)
    return match


def format_match(context: AnalysisContext, match: Match) -> str:
    """Return a sentence with the evidence of `match`."""
    name, effect_name, label = context.names[match.node], context.names[match.effect.node], match.effect.label
    if match.cause is None:
        if match.status is MatchStatus.NO_EVENT:
            return f"{name} has no {label} before {effect_name}'s."
        return f"{name} has too many missing values or too much noise to tell."
    if abs(match.lag) < 0.5 or match.status is MatchStatus.SAME_STEP:
        timing = f"within {context.time_index.format_duration(max(round(abs(match.lag)), 1))} of {effect_name}"
    else:
        duration = context.time_index.format_duration(max(round(abs(match.lag)), 1))
        timing = f"{duration} {'ahead of' if match.lag > 0 else 'behind'} {effect_name}"
    conclusion = {
        MatchStatus.TOO_SMALL: ", too small to account for it",
        MatchStatus.DISSIMILAR: ", too unlike it",
        MatchStatus.UNCLEAR: ", which is not enough to tell",
        MatchStatus.OVERLAPS: ", and is already under way at the time",
    }.get(match.status, "")
    shape = f"shape r = {match.correlation:.2f}, {match.height_ratio:.0%} of its size"
    return f"{context.format_event(match.cause)}; its {label} runs {timing} ({shape}){conclusion}."


def _estimate_usual_lag(context: AnalysisContext, node: int, effect: Event) -> Lead:
    start = (effect.peak // LAG_ESTIMATION_RADIUS - 1) * LAG_ESTIMATION_RADIUS  # aligned, so that it is cached
    return context.get_lead(node, effect.node, (start, start + 3 * LAG_ESTIMATION_RADIUS))


def _is_one_way(context: AnalysisContext, source: int, target: int) -> bool:
    return context.find_route(source, target) is not None and context.find_route(target, source) is None


def _feeds_peak(context: AnalysisContext, cause: Event, effect: Event) -> bool:
    """Whether `cause` has reached a relevant size by the time that `effect` peaks."""
    if not cause.start < effect.peak < cause.stop:
        return False
    values = context.get_signal(cause.node).values
    rise = cause.sign * (values[effect.peak] - values[max(cause.start, effect.start)])
    return bool(rise >= MIN_HEIGHT_RATIO * effect.height) and _is_one_way(context, cause.node, effect.node)


def _may_be_masked_by_noise(context: AnalysisContext, cause: Event, match: Match) -> bool:
    """Whether `cause` is early and large enough, and noise could be why the shapes do not correlate."""
    effect = match.effect
    return (
        _is_noisy(context, cause, effect)
        and cause.peak <= effect.peak
        and cause.height >= 2 * MIN_HEIGHT_RATIO * effect.height
    )


def _is_isolated_long_lag(context: AnalysisContext, cause: Event, match: Match) -> bool:
    """Whether the lag is far longer than the event, no other event repeats it, and chance could produce it.

    The cross-correlation is no independent evidence here, because this one pair of events dominates it.
    """
    if match.lag <= compute_search_radius(match.effect):
        return False
    arrived, _ = _find_repetitions(context, cause, match)
    chance = (len(arrived) + 1) * match.lag / context.time_index.step_count
    return not arrived.any() and chance > MAX_COINCIDENCE_PROBABILITY


def _may_be_coincidence(context: AnalysisContext, cause: Event, match: Match) -> bool:
    """Whether the events are near the noise, or the upstream node's similar events usually do not arrive."""
    if _is_noisy(context, cause, match.effect) and match.correlation < 0.9:
        return True
    arrived, chance_rate = _find_repetitions(context, cause, match)
    return len(arrived) >= 3 and bool(arrived.mean() < 0.3 + chance_rate / 2)


def _is_noisy(context: AnalysisContext, *events: Event) -> bool:
    return any(event.height < NOISY_EVENT_SNR * context.get_signal(event.node).noise for event in events)


def _find_repetitions(context: AnalysisContext, cause: Event, match: Match) -> tuple[np.ndarray, float]:
    """For each other event like `cause`, whether one follows downstream at the same lag; and that rate by chance."""
    effect = match.effect
    upstream, downstream = (context.get_signal(event.node).get_events(cause.sign) for event in (cause, effect))
    other_peaks = np.array([event.peak for event in upstream if event != cause and event.height > 0.4 * cause.height])
    expected = other_peaks + effect.peak - cause.peak
    arrivals = np.sort([event.peak for event in downstream if event.height > 0.25 * effect.height])
    tolerance = max(2, cause.width / 4, match.lag / 5)
    arrived = np.searchsorted(arrivals, expected + tolerance, "right") > np.searchsorted(arrivals, expected - tolerance)
    return arrived, len(arrivals) * (2 * tolerance + 1) / context.time_index.step_count


def _align_events(context: AnalysisContext, cause: Event, effect: Event) -> tuple[float, float, float]:
    """Slide the differences of `effect` along those of `cause`. Return the best lag, correlation and height ratio."""
    step_count = context.time_index.step_count
    scale = max(round(effect.width / 8), 1)
    stride = max(scale // 4, 1)
    margin, max_shift = max(round(effect.width / 2), 3), max(round(effect.width / 2), 2)
    start, stop = max(effect.start - margin, 0), min(effect.stop + margin, step_count)
    peak_lag = effect.peak - cause.peak

    def get_differences(node: int, first: int, end: int) -> np.ndarray:
        steps = np.clip(np.arange(first - 2 * scale, end + scale), 0, step_count - 1)
        return compute_differences(context.get_signal(node).values[steps], scale)[2 * scale : -scale]

    template = get_differences(effect.node, start, stop)[::stride]
    upstream = get_differences(cause.node, start - peak_lag - max_shift, stop - peak_lag + max_shift)
    shifted = sliding_window_view(upstream, stop - start)[::stride, ::stride]
    norms, template_norm = np.linalg.norm(shifted, axis=1), float(np.linalg.norm(template)) + 1e-300
    correlations = shifted @ template / (norms * template_norm + 1e-300)
    index = int(correlations.argmax())
    lag = peak_lag + max_shift - stride * interpolate_peak(correlations, index)
    return lag, float(correlations[index]), min(cause.height / effect.height, float(norms[index]) / template_norm)
