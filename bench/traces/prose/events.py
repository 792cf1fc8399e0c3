"""Sentences about events, their timing and the edges between them."""

import numpy as np

from bench.traces import steps as st
from bench.traces.compact import format_step_count, format_window
from bench.traces.prose.context import ProseContext, format_value, join_nodes

MAX_ONSET_STEPS = 8  # before a peak, in which its starting value is sought
MAX_SHARP_STEPS, MIN_GRADUAL_STEPS = 2, 7
# An event's change in units of the noise scale: below the first it is not quoted, and below the second it is faint.
MIN_QUOTED_SNR, MIN_CLEAR_SNR = 0.7, 1.5
RECOVERY_STEPS = 8  # after a peak, in which its decay is judged


def describe_peak(step: st.PeakStep, context: ProseContext) -> str:
    """Quote an event's extremum and the value that it starts from."""
    node, peak_step, sign = step.node, step.step, step.sign
    if peak_step is None:
        return _describe_absence(step, context)
    is_first_quote = not context.event_signs
    context.event_signs[node] = sign
    series, noun = context.get_series(node), "peak" if sign > 0 else "trough"
    if np.isnan(series[peak_step]):
        return f"Node {node} has no reading at step {peak_step}, but the values around that gap form a {noun}."
    extremum = context.quote(node, peak_step)
    if step.role == "response":
        return f"The closest {noun} of Node {node} is {extremum}."
    first_step = max(peak_step - MAX_ONSET_STEPS, 0)
    changes = np.nan_to_num(sign * (series[peak_step] - series[first_step:peak_step]))
    noise = context.features.noise[node, 0]
    if not (changes > MIN_QUOTED_SNR * noise).any():
        side = "high" if sign > 0 else "low"
        reference = f"that point of the {context.cycle_name}" if context.cycle_name else "its slower background"
        return f"{context.format_subject(node)} is {extremum}, which is {side} for {reference}."
    onset = first_step + int(np.flatnonzero(changes >= 0.85 * changes.max())[-1])
    verb = _choose_verb(series[onset], series[peak_step], peak_step - onset)
    sentence = f"{context.format_subject(node)} {verb} from {context.quote(node, onset)} to a {noun} of {extremum}"
    if step.role == "first":
        sentence += ", its earliest event"
    if changes.max() < MIN_CLEAR_SNR * noise:
        sentence += ", a faint change that barely clears the noise"
    elif is_first_quote:
        sentence += _describe_recovery(series, onset, peak_step)
    return sentence + "."


def _describe_recovery(series: np.ndarray, onset: int, peak_step: int) -> str:
    """Return a clause on how the series leaves its extremum, which is the shape to look for at other nodes."""
    tail = series[peak_step + 1 : peak_step + 1 + RECOVERY_STEPS]
    if len(tail) < RECOVERY_STEPS:
        return ", shortly before the record ends"
    if np.isnan(tail).any():
        return ", and missing readings interrupt its aftermath"
    remaining = (tail - series[onset]) / (series[peak_step] - series[onset])  # 1 at the extremum, 0 at the onset
    if remaining.max() > 1.25:
        return ", before a stronger movement overtakes it"
    if remaining.min() > 0.6:
        return ", and lingers there like a plateau"
    if remaining.min() < -0.5:
        return ", then overshoots past its starting level"
    if remaining[-1] > remaining.min() + 0.5:
        return ", then rebounds into a second hump"
    half_time, rise_time = 1 + int(np.argmax(remaining <= 0.6)), peak_step - onset
    if half_time > rise_time:
        return ", then recedes in a long tail"
    return ", then collapses almost immediately" if half_time == 1 else ", then fades about as quickly as it built"


def _choose_verb(start: float, end: float, duration: int) -> str:
    if start > 0 and end > 0:
        for factor, verb in ((4, "more than quadruples"), (3, "more than triples"), (2, "more than doubles")):
            if end > factor * start:
                return verb
        if end < start / 2:
            return "drops by over half"
    verb = "rises" if end > start else "falls"
    if duration <= MAX_SHARP_STEPS:
        return f"{verb} abruptly"
    return f"{verb} gradually" if duration >= MIN_GRADUAL_STEPS else verb


def _describe_absence(step: st.PeakStep, context: ProseContext) -> str:
    values = context.get_series(step.node)[slice(*step.window)]
    if np.isnan(values).all():
        return f"Node {step.node} has no readings in {format_window(step.window)}."
    bounds = f"between {format_value(np.nanmin(values))} and {format_value(np.nanmax(values))}"
    exception = f" beyond the {context.cycle_name}" if context.cycle_name else ""
    return f"Node {step.node} stays {bounds} in {format_window(step.window)}, with no distinct event{exception}."


def describe_parents(step: st.ParentsStep, context: ProseContext) -> str:
    """State the edges into a node."""
    if not step.parents:
        return f"In the graph, no {context.site} {context.link} Node {step.node}."
    first, *others = step.parents
    if not others:
        return f"Only Node {first} {context.link} Node {step.node}."
    return (
        f"Node {first} {context.link} Node {step.node}, as {'do' if len(others) > 1 else 'does'} {join_nodes(others)}."
    )


def describe_hop(step: st.HopStep, context: ProseContext) -> str:
    """Conclude that an event crossed an edge."""
    lag = step.target_step - step.source_step
    timing = f"{format_step_count(lag)} after" if lag else "in the same step as"
    return (
        f"Node {step.target} reacts {timing} Node {step.source}, so the {context.get_event_name(step.target)} came "
        f"along that {context.edge_name}."
    )


def describe_origin(step: st.OriginStep, context: ProseContext) -> str:
    """Conclude that an event starts at a node."""
    premise = "No input accounts for the change" if step.has_parents else "With nothing upstream"
    connective = ", so" if step.has_parents else ","
    sentence = f"{premise}{connective} the {context.get_event_name(step.node)} starts at Node {step.node}"
    if context.words and step.node in context.event_signs:
        cause = context.words.rise if context.event_signs[step.node] > 0 else context.words.fall
        sentence += f", as {cause} there would"
    return sentence + "."


def describe_mismatch(step: st.MismatchStep) -> str:
    """Explain why a parent's event is not the cause."""
    if step.reason == "sign":
        return f"That is the opposite direction to Node {step.target}, so it cannot be the cause."
    if step.reason == "size":
        return f"That is too small to produce the change at Node {step.target}."
    comparison = "too early" if step.lag > step.usual_lag else "too late"
    timing = f"{format_step_count(step.lag)} before" if step.lag else "simultaneous with"
    return (
        f"That is {timing} Node {step.target}, {comparison} for an edge that events "
        f"usually cross in about {format_step_count(step.usual_lag)}."
    )


def describe_common_cause(step: st.CommonCauseStep, context: ProseContext) -> str:
    """Attribute an event to the hidden common cause."""
    example = f" such as {context.words.common_cause}" if context.words else ""
    verb = "move" if len(step.coincident_nodes) > 1 else "moves"
    return (
        f"But {join_nodes(step.coincident_nodes)}, which Node {step.node} cannot reach, {verb} the same way near "
        f"step {step.step}. That suggests a shared outside cause{example}, not a local one."
    )


def describe_lag(step: st.LagStep) -> str:
    """State the lag between the two events that were just quoted."""
    if step.lag is None:
        return f"So Node {step.target} shows no timely response to this event."
    if not step.lag:
        return "The two coincide."
    return f"That is a lag of {format_step_count(step.lag)}."


def describe_steady_lag(step: st.SteadyLagStep, context: ProseContext) -> str:
    """Conclude whether one node's events recur at another."""
    if step.lag is None:
        return f"Without a repeated lag, there is no evidence that Node {step.source} drives Node {step.target}."
    lag = format_step_count(step.lag)
    sentence = f"So Node {step.target} echoes Node {step.source} with a lag of about {lag}."
    if context.item.form in ("direction", "driver"):
        sentence += " Unconnected nodes would not keep a fixed lag, and an effect cannot precede its cause."
    return sentence


def describe_edge_dependence(step: st.EdgeDependenceStep) -> str:
    """State what cutting an edge does to the event that was just traced."""
    edge = f"the edge from Node {step.source} to Node {step.target}"
    if step.crosses_edge:
        return f"This event crosses {edge}, so it would vanish without it."
    return f"This event never uses {edge}, so it would survive the cut."


def describe_transfer(step: st.TransferStep, context: ProseContext) -> str:
    """State the delay at which one whole series explains another best."""
    shift = format_step_count(step.lag) if step.lag else "less than a step"
    return (
        "Individual peaks are too entangled to pair up reliably, so compare the complete curves. After discounting the "
        f"movement common to the whole network, Node {step.target} is reproduced best by Node {step.source} shifted "
        f"forward by {shift}."
    )


def describe_own_event(step: st.OwnEventStep, context: ProseContext) -> str:
    """State an event that shows only once a node's inputs are subtracted."""
    context.event_signs[step.node] = step.sign
    is_observed = not np.isnan(context.get_series(step.node)[step.step])
    location = f"where it reads {context.quote(step.node, step.step)}" if is_observed else f"near step {step.step}"
    sentence = (
        f"Subtracting its inputs and the network-wide movement leaves Node {step.node} with an unexplained "
        f"{'excess' if step.sign > 0 else 'deficit'} {location}"
    )
    if context.words:
        sentence += f", as {context.words.rise if step.sign > 0 else context.words.fall} there would"
    return sentence + "."
