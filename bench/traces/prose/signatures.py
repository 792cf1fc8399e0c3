"""Sentences about a network's regime, a node's role and a baseline's trend."""

import numpy as np

from bench.timeseries.regimes import REGIME_PROFILES
from bench.timeseries.seasonality import DAY_STEPS, compute_common_series, fit_seasonal_profile
from bench.timeseries.signatures import compute_node_signatures
from bench.traces import steps as st
from bench.traces.prose.context import ProseContext, format_ordinal, format_value, join_phrases

# What each regime, role and trend implies for the series, as a verb phrase after "would".
REGIME_EXPECTATIONS = {
    "runoff": "give continuous readings with no daily rhythm",
    "rush_hour": "show separate morning and evening maxima",
    "outbreak": "report whole counts that follow a slow season",
    "load": "show a single broad maximum each day",
}
ROLE_EXPECTATIONS = {
    "relay": "pass its inputs on almost unchanged",
    "storage": "absorb sudden changes and release them slowly",
    "cycler": "switch up and down on a short schedule of its own",
    "bottleneck": "saturate at its capacity, which flattens the highest values",
}
TREND_EXPECTATIONS = {
    "cycle": "repeat with a regular period",
    "rise": "end higher than it starts",
    "fall": "end lower than it starts",
    "swell": "be highest in the middle",
}


def describe_regime(step: st.RegimeStep, context: ProseContext) -> str:
    """Quote the evidence for a regime."""
    if step.regime == "outbreak":
        evidence = "Every reading is a whole number, so these are counts"
    elif step.regime == "runoff":
        evidence = "The readings are continuous, and the nodes share no clear 24-step cycle"
    else:
        series = compute_common_series(context.model.log_values - context.model.log_values.mean(1, keepdims=True))
        day = fit_seasonal_profile(series, *REGIME_PROFILES[step.regime]).values[:DAY_STEPS]
        maxima = np.flatnonzero((day > np.roll(day, 1)) & (day >= np.roll(day, -1)))
        highest = sorted(maxima[np.argsort(-day[maxima])][: 2 if step.regime == "rush_hour" else 1].tolist())
        shape = "two narrow maxima" if len(highest) > 1 else "one dominant maximum"
        evidence = (
            f"The nodes share a 24-step cycle with {shape}, first near {join_phrases(f'step {s}' for s in highest)}"
        )
    return f"{evidence}. That fits a system where {context.words.summary}." if context.words else f"{evidence}."


def describe_role(step: st.RoleStep, context: ProseContext) -> str:
    """Quote the evidence for a role."""
    if step.role == "relay":
        return f"Node {step.node} adds no marked smoothing, rhythm or ceiling, which suits an ordinary {context.site}."
    evidence, _ = measure_role_evidence(step.node, step.role, context)
    return f"{evidence}. That is how a {context.site} behaves when it has to {ROLE_EXPECTATIONS[step.role]}."


def measure_role_evidence(node: int, role: str, context: ProseContext) -> tuple[str, int]:
    """Return a clause with the statistic that indicates `role` at `node`, and the node's rank by it, from 1."""
    signatures, series = compute_node_signatures(context.model), context.get_series(node)
    strengths = {
        "cycler": signatures.oscillation_fraction,
        "storage": -signatures.roughness,
        "bottleneck": -signatures.headroom,
    }[role]
    rank = 1 + int((strengths > strengths[node]).sum())
    ranking = f"ranks {format_ordinal(rank)} of {len(strengths)}"
    if role == "cycler":
        period, percent = round(signatures.oscillation_period[node]), round(100 * strengths[node])
        clause = (
            f"Node {node} {ranking} for rhythm: a period near {period} steps explains {percent}% of the variation "
            "that its inputs leave unexplained"
        )
    elif role == "storage":
        change = format_value(float(f"{np.nanmedian(np.abs(np.diff(series))):.2g}"))
        clause = f"Node {node} {ranking} for smoothness, and typically changes by about {change} per step"
    else:
        lower, upper = map(format_value, np.nanquantile(series, [0.25, 0.75]))
        clause = (
            f"Node {node} {ranking} for compressed peaks: its quartiles are {lower} and {upper}, and its maximum is "
            f"{context.quote(node, int(np.nanargmax(series)))}"
        )
    return clause, rank


def describe_trend(step: st.TrendStep, context: ProseContext) -> str:
    """Quote a node's baseline at the start, the middle and the end of the series."""
    series = context.get_series(step.node)
    usable = np.flatnonzero(context.features.get_baseline_mask(step.node) & ~np.isnan(series))
    summary = {
        "cycle": "it swings back and forth with a regular period",
        "rise": "it drifts upwards",
        "fall": "it drifts downwards",
        "swell": "it builds up and then subsides",
    }[step.trend]
    if len(usable) < 3:
        return f"Between the events of Node {step.node}, {summary}."
    quoted_steps = [usable[0], usable[np.abs(usable - len(series) / 2).argmin()], usable[-1]]
    if step.trend == "cycle":
        quoted_steps = [usable[series[usable].argmin()], usable[series[usable].argmax()]]
    quotes = join_phrases(context.quote(step.node, int(index)) for index in sorted(set(quoted_steps)))
    return f"Between its events, Node {step.node} reads {quotes}; overall {summary}."
