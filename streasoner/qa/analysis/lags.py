"""The lag between two nodes, from the correlation of their differences or else from their matching events."""

from statistics import median
from typing import NamedTuple

from bench.item import Span
from streasoner.qa.analysis.context import AnalysisContext
from streasoner.qa.analysis.events import find_event
from streasoner.qa.analysis.leads import MIN_CORRELATION, NO_LEAD
from streasoner.qa.analysis.matching import (
    MIN_HEIGHT_RATIO,
    MIN_SHAPE_CORRELATION,
    Match,
    MatchStatus,
    format_match,
    match_downstream_event,
    match_upstream_event,
)
from streasoner.qa.analysis.propagation import trace_downstream
from streasoner.qa.analysis.signals import Event
from streasoner.qa.results import UnanswerableQuestionError
from streasoner.qa.time_index import Window

MIN_CORRELATION_WINDOW = 150  # steps; in a shorter window, its events are better evidence than a correlation
MAX_EVENTS = 8  # of one node, that are matched


class LagEstimate(NamedTuple):
    """How the second of two nodes follows the first."""

    lag: float | None  # in steps; negative if the second leads; None without clear evidence
    low: float  # the range of lags that fit about as well
    high: float
    detail: str  # the evidence, as sentences
    evidence: tuple[Span, ...]

    @property
    def direction(self) -> int | None:
        """1 if the first node leads, -1 if the second does, 0 if they are simultaneous, None if unknown."""
        if self.lag is None:
            return None
        if self.low <= 0 <= self.high or abs(self.lag) < 0.5:
            return 0
        return 1 if self.lag > 0 else -1


def estimate_lag(context: AnalysisContext, first: int, second: int, window: Window | None) -> LagEstimate:
    """Estimate the lag by which the node `second` follows the node `first` in `window`, or in all steps if None."""
    by_correlation = _estimate_lag_by_correlation(context, first, second, window)
    start, stop = context.time_index.clip(window)
    if by_correlation.direction and (window is None or stop - start >= MIN_CORRELATION_WINDOW):
        return by_correlation
    if by_correlation.direction == 0 and window is None:
        return by_correlation
    forward = _match_notable_events(context, first, second, window)
    backward = _match_notable_events(context, second, first, window)
    if bool(forward) == bool(backward):
        return by_correlation
    matches = forward or backward
    lag = median(match.lag for match in matches) * (1 if forward else -1)
    tolerance = min(matches[0].effect.width / 8, abs(lag) / 2)
    evidence = tuple(event.span for match in matches[:4] for event in (match.cause, match.effect) if event)
    detail = format_match(context, matches[0])
    if len(matches) > 1:
        detail += f" {len(matches) - 1} more of its events follow the same way."
    return LagEstimate(lag, lag - tolerance, lag + tolerance, detail, evidence)


def find_peak_delay(
    context: AnalysisContext, first: int, second: int, window: Window | None, sign: int
) -> tuple[Event, Event]:
    """Return the largest event at the node `first` in `window`, and the same event at the node `second`.

    The event is followed edge by edge, and compared directly if that does not reach `second`.

    Raises:
        UnanswerableQuestionError: If `first` has no such event, or it matches no event at `second`.
    """
    cause = find_event(context, first, window, sign)
    if effect := trace_downstream(context, cause).events.get(second):
        return cause, effect
    match = match_downstream_event(context, cause, second, _count_edges(context, first, second))
    if match and match.is_confirmed:
        return cause, match.effect
    answer = f"Cannot tell: {context.format_event(cause)}, and no {cause.label} at {context.names[second]} matches it."
    raise UnanswerableQuestionError(answer, "order", None, [cause.span, Span(second, cause.start, cause.stop)])


def _count_edges(context: AnalysisContext, first: int, second: int) -> int:
    route = context.find_route(first, second)
    return len(route) - 1 if route else 1


def _estimate_lag_by_correlation(
    context: AnalysisContext, first: int, second: int, window: Window | None
) -> LagEstimate:
    lead, time_index = context.get_lead(first, second, window), context.time_index
    names = context.format_node_list((first, second))
    evidence = tuple(Span(node, *time_index.clip(window)) for node in (first, second))
    if lead == NO_LEAD:
        return LagEstimate(None, 0, 0, f"{names} have too few values that change.", evidence)
    leader, follower = (first, second) if lead.lag >= 0 else (second, first)
    timing = "with no lag"
    if abs(lead.lag) >= 0.5:
        timing = f"with {context.names[follower]} behind by {time_index.format_duration(round(abs(lead.lag)))}"
    p_value = "p < 0.001" if lead.p_value < 0.001 else f"p = {lead.p_value:.2g}"
    detail = (
        f"The changes of {names} over {time_index.format_duration(lead.scale)} match best {timing}: "
        f"r = {lead.correlation:.2f}, {p_value} allowing for autocorrelation and for all the lags tried."
    )
    if any(context.get_signal(node).period for node in (first, second)):
        detail += " Regular cycles were taken out first."
    if lead.correlation < MIN_CORRELATION:
        return LagEstimate(None, 0, 0, f"{detail} Below r = {MIN_CORRELATION} that is weak evidence.", evidence)
    if not lead.is_significant:
        return LagEstimate(None, 0, 0, f"{detail} That could be chance.", evidence)
    amplitude_ratio = lead.amplitude_ratio if lead.lag >= 0 else 1 / lead.amplitude_ratio
    if amplitude_ratio < MIN_HEIGHT_RATIO * lead.correlation and lead.correlation < MIN_SHAPE_CORRELATION:
        doubt = f"But {context.names[leader]} moves {amplitude_ratio:.1%} as much, so a common cause is as likely."
        return LagEstimate(None, 0, 0, f"{detail} {doubt}", evidence)
    return LagEstimate(lead.lag, lead.low, lead.high, detail, evidence)


def _match_notable_events(context: AnalysisContext, first: int, second: int, window: Window | None) -> list[Match]:
    """The notable events of `first` that reach `second`, if most of them do so with one lag."""
    steps, distance = context.time_index.clip(window), _count_edges(context, first, second)
    causes = context.get_signal(first).find_notable_events(steps)[:MAX_EVENTS]
    matches: list[Match | None]
    if window and not causes:  # `window` may be the time of the effect
        effects = context.get_signal(second).find_notable_events(steps)[:1]
        matches = [match_upstream_event(context, first, effect, distance) for effect in effects]
    else:
        matches = [match_downstream_event(context, cause, second, distance) for cause in causes]
    preceding = [match for match in matches if match and match.status is MatchStatus.PRECEDES]
    if not preceding:
        return []
    median_lag = median(match.lag for match in preceding)
    consistent = [match for match in preceding if abs(match.lag - median_lag) <= max(1.5, 0.25 * median_lag)]
    return consistent if 2 * len(consistent) > len(causes) else []
