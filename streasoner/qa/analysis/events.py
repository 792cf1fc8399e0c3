"""The event that a question refers to."""

import numpy as np

from bench.item import Span
from streasoner.qa.analysis.context import AnalysisContext
from streasoner.qa.analysis.signals import LARGE_EVENT_SNR, Event
from streasoner.qa.results import UnanswerableQuestionError
from streasoner.qa.time_index import Window

EVENT_LABELS = {1: "surge", -1: "drop", 0: "event"}
MIN_STEPS = 12  # a shorter series cannot show that an event is absent


def find_event(context: AnalysisContext, node: int, window: Window | None, sign: int) -> Event:
    """Return the largest event at `node` in `window`.

    Args:
        context: The data.
        node: The index of the node.
        window: The steps to search, or None for all.
        sign: 1 for a surge, -1 for a drop, 0 for either.

    Raises:
        UnanswerableQuestionError: If there is no such event. Its result says what the data show instead.
    """
    window = context.time_index.clip(window)
    if events := context.get_signal(node).rank_events(window, sign):
        return events[0]
    raise _explain_absence(context, node, window, sign)


def _explain_absence(context: AnalysisContext, node: int, window: Window, sign: int) -> UnanswerableQuestionError:
    signal, name, label = context.get_signal(node), context.names[node], EVENT_LABELS[sign]
    when = context.time_index.format_window(window)
    values, evidence = signal.raw[slice(*window)], [Span(node, *window)]
    if np.isnan(values).all():
        return UnanswerableQuestionError(f"Cannot tell: {name} has no values {when}.", "event")
    low, high = context.format_value(np.nanmin(values)), context.format_value(np.nanmax(values))
    value_range = f"It reads {high}." if low == high else f"It reads {low} to {high}."

    opposite_events = signal.find_notable_events(context.full_window, -sign, min_fraction=0) if sign else []
    for event in opposite_events:
        if event.peak < window[0] < event.stop:
            answer = f"{name} has no {label} of its own {when}: it is coming back from a {event.label}."
            return UnanswerableQuestionError(f"{answer} {context.format_event(event)}.", "event", False, [event.span])
    if signal.period:
        cycle = f"its regular cycle of {context.time_index.format_duration(signal.period)}"
        answer = f"Cannot tell: {name} has no {label} {when} beyond {cycle}, whose cause the data do not show."
        return UnanswerableQuestionError(f"{answer} {value_range}", "event", None, evidence)

    others = signal.rank_events(context.full_window, sign) or signal.rank_events(context.full_window)
    nearest = min(others[:5], key=lambda event: abs(event.peak - sum(window) / 2), default=None)
    residuals = signal.residuals[slice(*window)]
    max_residual = (sign * residuals if sign else np.abs(residuals)).max()
    may_be_weak_event = max_residual > max(2.5, np.sqrt(2 * np.log(len(values))) + 1) * signal.noise
    has_large_events = nearest is not None and signal.compute_weight(nearest) > LARGE_EVENT_SNR * signal.noise
    if (may_be_weak_event and not has_large_events) or len(signal.raw) < MIN_STEPS:
        answer = f"Cannot tell: no {label} at {name} {when} stands clear of its noise. {value_range}"
        return UnanswerableQuestionError(answer, "event", None, evidence)
    answer = f"{name} has no {label} {when}. {value_range}"
    if nearest:
        answer += f" The nearest {nearest.label}: {context.format_event(nearest)}."
    return UnanswerableQuestionError(answer, "event", False, evidence)
