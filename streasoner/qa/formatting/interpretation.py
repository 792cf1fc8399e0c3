"""Renders a query as English, to show how a question was read."""

import calendar
from collections.abc import Sequence
from itertools import pairwise

from streasoner.qa.analysis.context import AnalysisContext, join_words
from streasoner.qa.execution.selection import RELATION_PHRASES, find_bounds
from streasoner.qa.query import (
    AcrossNodes,
    Baseline,
    Condition,
    Cumulative,
    Difference,
    Disjunction,
    Duration,
    EventPeaks,
    ExtremumFilter,
    Group,
    NodeSelection,
    Query,
    Ranking,
    Rolling,
    Test,
    Threshold,
    TimeFilter,
    flatten_tests,
)
from streasoner.qa.time_index import pluralize

Filter = TimeFilter | Test | ExtremumFilter
Transform = Difference | Rolling | Cumulative | EventPeaks | Group

OPERATOR_PHRASES = {">": "above", ">=": "at least", "<": "below", "<=": "at most", "==": "equal to", "!=": "other than"}
AGGREGATE_NAMES = {
    "sum": "total",
    "max": "maximum",
    "min": "minimum",
    "std": "standard deviation",
    "cv": "coefficient of variation",
    "iqr": "interquartile range",
    "count": "number of values",
    "first": "first value",
    "last": "last value",
    "change": "net change",
    "largest_rise": "largest rise",
    "largest_fall": "largest fall",
    "time_of_max": "time of the maximum",
    "time_of_min": "time of the minimum",
    "time_since_max": "time from the maximum to the last step",
    "time_since_min": "time from the minimum to the last step",
    "missing": "number of missing values",
    "share": "share of the total of all nodes",
    "occurrences": "times",
    "fraction": "percentage of the time",
    "longest_run": "longest run",
    "first_time": "first time",
    "last_time": "last time",
}
CYCLE_NAMES = {"hour": "hour of the day", "day": "day of the week", "month": "month of the year", "season": "season"}
ANALYSIS_TEMPLATES = {
    "plot": "a figure of {nodes}",
    "source": "the origin of the largest {event} at {first}",
    "path": "the path of the largest {event} to {first}",
    "effects": "where the largest {event} at {first} went",
    "lag": "the lag {pair}",
    "drive": "the influence {pair}",
    "drivers": "what drives {first}",
    "forecast": "a forecast of {first}",
    "trend": "the trend at {nodes}",
    "events": "the {event}s at {nodes}",
    "role": "the role of {first}",
    "overview": "an overview of the network",
    "upstream": "the nodes upstream of {first}",
    "downstream": "the nodes downstream of {first}",
    "neighbours": "the neighbours of {first}",
    "connected": "the path {pair}",
    "layout": "the layout of the graph",
}


def describe_query(context: AnalysisContext, query: Query) -> str:
    """Return a noun phrase that states every part of `query`."""
    filters = [_describe_filter(context, step) for step in query.steps if isinstance(step, Filter)]
    if query.analysis != "statistic":
        return ", ".join([_describe_analysis(query), *filters])
    nodes = describe_nodes(query.nodes) + "".join(map(_describe_combination, query.get_steps(AcrossNodes)))
    if query.is_pooled_by_period:
        nodes = f"{describe_nodes(query.nodes)} (each by itself, then pooled)"
    predicate = describe_predicate(context, query.predicate, f"the {describe_series(query) or 'value'}")
    if runs := describe_runs(query):
        predicate += f" ({runs})"
    if query.aggregate == "occurrences" and query.having and query.having.value == 0:
        subject = f"which of {nodes} have {'no' if query.having.operator == '==' else 'a'} time when {predicate}"
        return ", ".join([subject, *filters])
    if query.aggregate == "count" and query.having == Threshold(operator=">", value=0):
        return ", ".join([f"which of {nodes} have a value", *filters])
    subject = f"the {describe_quantity(query)} at {nodes}"
    if any(condition.node for condition in flatten_tests(query.predicate)):
        subject = f"the {get_aggregate_name(query)} when {predicate}"
    elif query.predicate:
        subject = f"the {get_aggregate_name(query)} at {nodes} when {predicate}"
    parts = [subject, *filters]
    if query.having:
        parts.append(f"tested for being {OPERATOR_PHRASES[query.having.operator]} {_describe_threshold(query.having)}")
    if query.ranking:
        parts.append(_describe_ranking(query, query.ranking))
    if query.comparison:
        parts.append(f"compared with that {describe_side(context, query.get_other_side(), query)}")
        if query.comparison.operator and query.comparison.factor != 1:
            phrase = OPERATOR_PHRASES[query.comparison.operator]
            parts.append(f"tested for being {phrase} {query.comparison.factor:g} times as large")
    return ", ".join(parts)


def describe_series(query: Query) -> str:
    """Return what the transforms of `query` make of the values, as in "yearly maximum"; empty if there are none."""
    nouns = [_describe_transform(step) for step in reversed(query.steps) if isinstance(step, Transform)]
    return " of the ".join(nouns)


def describe_quantity(query: Query) -> str:
    """Return what `query` computes, as in "mean of the yearly maximum"."""
    series = describe_series(query)
    if query.aggregate is None:
        return series or "value"
    return f"{get_aggregate_name(query)} of the {series}" if series else get_aggregate_name(query)


def get_aggregate_name(query: Query) -> str:
    """Return the noun for the aggregate of `query`."""
    if query.aggregate == "percentile":
        return f"{format_ordinal(query.percentile or 0)} percentile"
    if query.aggregate == "correlation":
        return f"correlation with {query.reference}"
    return AGGREGATE_NAMES.get(query.aggregate or "", query.aggregate or "values")


def describe_side(context: AnalysisContext, query: Query, other: Query) -> str:
    """Return the nodes and times in which `query` differs from `other`."""
    parts = [f"at {describe_nodes(query.nodes)}"] if query.nodes != other.nodes else []
    parts += [_describe_times(context, step) for step in query.get_steps(TimeFilter) if step not in other.steps]
    return " ".join(parts) or "over all times"


def describe_nodes(selection: NodeSelection) -> str:
    """Return the names or the rule of `selection`."""
    text = join_words(selection.names) if selection.names else "all nodes"
    if selection.relation:
        text += f" {RELATION_PHRASES[selection.relation]} {selection.anchor}"
    return f"{text} except {join_words(selection.exclude)}" if selection.exclude else text


def describe_predicate(context: AnalysisContext, tests: Sequence[Test], subject: str = "the value") -> str:
    """Return a clause such as "Mill is above 5 and S12 is below 2"."""
    return " and ".join(
        " or ".join(_describe_condition(context, condition, subject) for condition in flatten_tests([test]))
        for test in tests
    )


def describe_runs(query: Query) -> str:
    """Return in which runs the predicate of `query` counts; empty if in all."""
    parts = [f"in runs of at least {_describe_duration(query.min_duration)}"] if query.min_duration else []
    return ", ".join(parts + ["after crossing that threshold"] * query.is_crossing)


def format_ordinal(number: float) -> str:
    """Return "2nd" for 2."""
    suffix = "th" if number % 100 in (11, 12, 13) else {1.0: "st", 2.0: "nd", 3.0: "rd"}.get(number % 10, "th")
    return f"{number:g}{suffix}"


def _describe_condition(context: AnalysisContext, condition: Condition, subject: str) -> str:
    match condition.value:
        case Baseline(percentile=None):
            operand = "its mean over the whole record"
        case Baseline(percentile=float(percentile)):
            operand = f"its {format_ordinal(percentile)} percentile over the whole record"
        case str(name):
            operand = f"that at {name}"
        case float(number):
            operand = context.format_value(number)
    subject = f"the value at {condition.node}" if condition.node else subject
    return f"{subject} is {OPERATOR_PHRASES[condition.operator]} {operand}"


def _describe_analysis(query: Query) -> str:
    names, event = query.nodes.names, query.event or "event"
    if query.analysis == "source" and not names:
        return f"the course of the largest {event} in the network"
    if query.analysis == "what_if":
        change = names[0] if names[0] == names[1] else f"the edge from {names[0]} to {names[1]}"
        return f"what would be lost {f'at {join_words(names[2:])} ' if names[2:] else ''}without {change}"
    pair = f"from {' to '.join(names)}" if query.is_directed else f"between {join_words(names)}"
    template = "the delay of the largest {event}'s peak {pair}" if query.analysis == "lag" and query.event else None
    text = (template or ANALYSIS_TEMPLATES[query.analysis]).format(
        nodes=describe_nodes(query.nodes), first=next(iter(names), ""), event=event, pair=pair
    )
    if query.analysis in ("source", "path", "drivers") and names[1:]:
        text += f", considering {join_words(names[1:])}"
    if query.duration:
        text += f" {'for' if query.analysis == 'forecast' else 'against'} {_describe_duration(query.duration)}"
    return text


def _describe_threshold(threshold: Threshold) -> str:
    return f"that at {threshold.value}" if isinstance(threshold.value, str) else f"{threshold.value:.10g}"


def _describe_ranking(query: Query, ranking: Ranking) -> str:
    is_time = query.aggregate in ("time_of_max", "time_of_min", "first_time", "last_time")
    end = ("earliest", "latest")[ranking.descending] if is_time else ("lowest", "highest")[ranking.descending]
    if ranking.skip:
        end = f"{format_ordinal(ranking.skip + 1)} {end}"
    if ranking.count is None:
        return f"sorted with the {end} first"
    return f"keeping the {end}" if ranking.count == 1 else f"keeping the {ranking.count} {end}"


def _describe_duration(duration: Duration) -> str:
    return pluralize(duration.length, duration.unit)


def _describe_filter(context: AnalysisContext, step: Filter) -> str:
    if isinstance(step, TimeFilter):
        return _describe_times(context, step)
    if isinstance(step, Condition | Disjunction):
        return f"only when {describe_predicate(context, [step])}"
    extremum = f"the {AGGREGATE_NAMES[step.extremum]} of {step.node or 'the series'}"
    offset = f"{_describe_duration(step.offset)} " if step.offset else ""
    return f"{'in the ' * step.is_range}{offset}{'at the time of' if step.keep == 'at' else step.keep} {extremum}"


def _describe_transform(step: Transform) -> str:
    match step:
        case Difference():
            noun = {"signed": "change", "absolute": "absolute change"}.get(step.part, step.part)
            return f"{step.duration.length:g}-{step.duration.unit} {noun}"
        case Rolling():
            statistic = AGGREGATE_NAMES.get(step.statistic, step.statistic)
            return f"{step.duration.length:g}-{step.duration.unit} moving {statistic}"
        case Cumulative():
            return "running total"
        case EventPeaks():
            return f"peak of a {step.event}"
        case Group():
            statistic = AGGREGATE_NAMES.get(step.statistic, step.statistic)
            if step.cyclic:
                return f"{statistic} by {CYCLE_NAMES[step.unit]}"
            adjective = {"day": "daily", "decade": "decadal"}.get(step.unit, f"{step.unit}ly")
            return f"{adjective} {statistic}"


def _describe_combination(step: AcrossNodes) -> str:
    return " (their values pooled)" if step.statistic == "pool" else f" (their {step.statistic} at each time)"


def _describe_times(context: AnalysisContext, time_filter: TimeFilter) -> str:
    time_index, parts = context.time_index, []
    start, stop = find_bounds(time_index, time_filter)
    if time_filter.months:
        parts.append(f"in {join_words([calendar.month_name[month] for month in time_filter.months])}")
    if time_filter.weekdays:
        parts.append(f"on {join_words([f'{calendar.day_name[day]}s' for day in time_filter.weekdays])}")
    if hours := time_filter.hours:
        if all((hour + 1) % 24 == following for hour, following in pairwise(hours)):
            parts.append(f"from {hours[0]:02}:00 to {hours[-1]:02}:59")
        else:
            parts.append(f"in the hours {join_words([f'{hour:02}' for hour in hours], max_count=24)}")
    if time_filter.start is not None and time_filter.end is not None:
        parts.append(time_index.format_window((start, stop)))
    elif time_filter.start is not None:
        parts.append(f"from {time_index.format_step(start)} onwards")
    elif time_filter.end is not None:
        parts.append(f"up to and including {time_index.format_step(stop - 1)}")
    return ("except " if time_filter.exclude else "") + (" ".join(parts) or "at all times")
