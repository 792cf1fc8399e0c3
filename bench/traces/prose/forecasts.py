"""Sentences that prepare a forecast. They read the history and the question's context, never the target."""

import numpy as np

from bench.traces import steps as st
from bench.traces.compact import format_step_count
from bench.traces.prose.context import ProseContext, format_value


def describe_state(step: st.StateStep, context: ProseContext) -> str:
    """Quote a node's last values, and compare them with its history."""
    series = context.get_series(step.node)
    observed_steps = np.flatnonzero(~np.isnan(series)).tolist()
    sentence = f"{context.format_subject(step.node)} last reads {context.quote(step.node, observed_steps[-1])}"
    if len(observed_steps) > 1:
        course = "has hardly moved, given its range" if step.direction == "steady" else f"is {step.direction}"
        sentence += f", after {context.quote(step.node, observed_steps[-2])}, so it {course}"
    low, median, high = map(format_value, np.nanquantile(series, [0, 0.5, 1]))
    sentences = [f"{sentence}.", f"So far Node {step.node} has ranged from {low} to {high}, with a median of {median}."]
    if observed_steps[-1] < len(series) - 1:
        sentences.append("The newest reading is missing, which makes the starting point less certain.")
    return " ".join(sentences)


def describe_announcement(step: st.AnnouncementStep, context: ProseContext) -> str:
    """Derive the time of the forecast node's extremum from the event that the question announces."""
    extremum, cause = ("peak", "an outside shock") if step.sign > 0 else ("trough", "an outside loss")
    if context.words:
        cause = context.words.rise if step.sign > 0 else context.words.fall
    timing = f"{extremum} in about {format_step_count(step.steps_ahead + step.lag)}"
    if step.source == step.node:
        return f"The context announces {cause} at this very {context.site}, so expect a {timing} and then a recovery."
    return (
        f"The context announces {cause} at Node {step.source} in {format_step_count(step.steps_ahead)}. "
        f"In the history, Node {step.node} trails it by about {format_step_count(step.lag)}, so expect a {timing}."
    )


def describe_outlook(step: st.OutlookStep, context: ProseContext) -> str:
    """State what the baseline should do: repeat the previous period, or revert to the median."""
    series, period = context.get_series(step.node), context.model.profile.period if context.words else 0
    first_step, last_step = len(series) - 1 - period, len(series) - 1 - period + step.horizon
    if 0 <= first_step < last_step < len(series) and not np.isnan(series[[first_step, last_step]]).any():
        return (
            f"One {context.cycle_name} earlier, Node {step.node} went from "
            f"{context.quote(step.node, first_step)} to {context.quote(step.node, last_step)}, which is a guide to the "
            f"background over the next {format_step_count(step.horizon)}."
        )
    lower, upper = np.nanquantile(series, [0.25, 0.75])
    last_value = context.item.observation.last_value(step.node)
    if lower <= last_value <= upper:
        return "It is within its usual range now, so apart from new events it should hold roughly level."
    position, direction = ("above", "ease down") if last_value > upper else ("below", "climb back")
    return f"It is {position} its usual range now, so apart from new events it should {direction} towards the median."
