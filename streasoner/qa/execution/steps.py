"""Applies the steps of a query to a frame of values."""

import operator
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from streasoner.qa.analysis.context import AnalysisContext, join_words
from streasoner.qa.execution.selection import compute_time_mask, count_steps, find_node
from streasoner.qa.query import (
    AcrossNodes,
    Baseline,
    Condition,
    Cumulative,
    Difference,
    Disjunction,
    EventPeaks,
    ExtremumFilter,
    Group,
    Rolling,
    Step,
    Test,
    TimeFilter,
)
from streasoner.qa.results import UnanswerableQuestionError
from streasoner.qa.time_index import SECONDS, Window, reject_undated
from synth.common.errors import InputError

COMBINED = -1  # the column of a series that combines several nodes
OPERATORS = {
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
}
PERIOD_CODES = {"hour": "h", "day": "D", "week": "W", "month": "M", "year": "Y"}
PERIOD_FORMATS = {
    "hour": "%Y-%m-%d %H:00",
    "day": "%Y-%m-%d",
    "week": "the week of %Y-%m-%d",
    "month": "%B %Y",
    "year": "%Y",
}
CYCLES = {"hour": ("hour", "%H:00"), "day": ("day_of_week", "%A"), "month": ("month", "%B")}
SEASONS = ("winter", "spring", "summer", "autumn")  # from December, three months each
MIN_PERIOD_COVERAGE = 0.7  # of the median number of values in a period; February has 0.9


@dataclass(frozen=True)
class SeriesFrame:
    """The series after some steps.

    Attributes:
        values: A column for each node, or the column COMBINED. The index holds steps or, after a group, period numbers.
        periods: After a group, the `start` and `stop` step and the `label` of each period.
        pooled_nodes: After pooling, the node of each row.
        operands: The series of other nodes after the same steps, by name, for conditions to compare with.
    """

    values: pd.DataFrame
    periods: pd.DataFrame | None = None
    pooled_nodes: np.ndarray | None = None
    operands: dict[str, np.ndarray] = field(default_factory=dict)

    def get_window(self, index: int) -> Window:
        """Return the steps of the row with `index`."""
        if self.periods is None:
            return int(index), int(index) + 1
        return int(self.periods.at[index, "start"]), int(self.periods.at[index, "stop"])

    def get_label(self, index: int) -> str | None:
        """Return the name of the period with `index`, or None if the rows are steps."""
        return None if self.periods is None else str(self.periods.at[index, "label"])

    def get_steps(self) -> np.ndarray:
        """Return the first step of each row."""
        index = self.values.index
        return index.to_numpy() if self.periods is None else self.periods.loc[index, "start"].to_numpy()


def apply_step(context: AnalysisContext, frame: SeriesFrame, step: Step) -> SeriesFrame:
    """Return `frame` after `step`. A time filter drops rows, and a value filter sets values to NaN.

    Raises:
        InputError: If `step` cannot follow the steps before it.
    """
    values = frame.values
    if frame.pooled_nodes is not None and not isinstance(step, Group):
        raise InputError(f"the step '{step.op}' cannot follow `pool`; put it before")
    match step:
        case TimeFilter():
            values = values[compute_time_mask(context.time_index, [step])[frame.get_steps()]]
        case Condition() | Disjunction():
            values = values.where(evaluate_condition(context, frame, step))
        case ExtremumFilter():
            values = _filter_by_extremum(context, frame, step)
        case Difference():
            step_count = count_steps(context.time_index, step.duration) if frame.periods is None else 1
            changes = values - values.reindex(values.index - step_count).to_numpy()
            values = {"fall": -changes, "absolute": changes.abs()}.get(step.part, changes)
        case Rolling():
            if frame.periods is not None:
                raise InputError("the step 'rolling' cannot follow 'group'")
            rolling = values.reindex(range(context.time_index.step_count)).rolling(
                count_steps(context.time_index, step.duration)
            )
            values = rolling.agg(step.statistic).loc[values.index]
        case Cumulative():
            values = values.cumsum()
        case EventPeaks():
            if frame.periods is not None or COMBINED in values:
                raise InputError("the step 'peaks' must precede 'group' and 'across_nodes'")
            sign = 1 if step.event == "surge" else -1
            peaks = {node: [event.peak for event in context.get_signal(node).get_events(sign)] for node in values}
            values = values.apply(lambda series: series.where(series.index.isin(peaks[series.name])))
        case Group():
            return _group_by_period(context, frame, step)
        case AcrossNodes():
            return _combine_nodes(frame, step)
    return replace(frame, values=values)


def evaluate_condition(context: AnalysisContext, frame: SeriesFrame, condition: Test) -> np.ndarray:
    """Return for each value of `frame` whether `condition` holds. It does not hold where an operand is missing."""
    if isinstance(condition, Disjunction):
        return np.logical_or.reduce([evaluate_condition(context, frame, one) for one in condition.conditions])
    left = _get_operand(context, frame, condition.node)
    right: np.ndarray | float
    if isinstance(condition.value, Baseline):
        nodes = list(frame.values) if condition.node is None else [find_node(context, condition.node)]
        record, percentile = pd.DataFrame(context.observation.values[nodes].T), condition.value.percentile
        right = (record.mean() if percentile is None else record.quantile(percentile / 100)).to_numpy()
    else:
        right = _get_operand(context, frame, condition.value) if isinstance(condition.value, str) else condition.value
    holds = OPERATORS[condition.operator](left, right) & ~np.isnan(left) & ~np.isnan(right)
    return np.broadcast_to(holds, frame.values.shape)


def reduce_values(values: pd.Series | pd.api.typing.DataFrameGroupBy, statistic: str) -> float | pd.DataFrame:
    """Return `statistic` of a series or of each group. With no values, it is NaN except for a count."""
    if statistic == "range":
        return values.max() - values.min()
    if statistic == "iqr":
        return values.quantile(0.75) - values.quantile(0.25)
    if statistic == "cv":
        mean = values.mean()
        return values.std() / (mean * np.where(mean == 0, np.nan, 1))
    if statistic == "sum":
        return values.sum(min_count=1)
    return values.agg("var" if statistic == "variance" else statistic)


def _get_operand(context: AnalysisContext, frame: SeriesFrame, name: str | None) -> np.ndarray:
    if name is None:
        return frame.values.to_numpy()
    if name in frame.operands:
        return frame.operands[name]
    if frame.periods is not None:
        raise InputError(f"a condition on the node '{name}' cannot be applied to periods; ask about single values")
    return context.observation.values[find_node(context, name), frame.values.index, None]


def _filter_by_extremum(context: AnalysisContext, frame: SeriesFrame, step: ExtremumFilter) -> pd.DataFrame:
    signed = _get_operand(context, frame, step.node) * (1 if step.extremum == "max" else -1)
    if not signed.size:
        return frame.values
    steps = frame.get_steps()
    distances = steps[:, None] - steps[np.nan_to_num(signed, nan=-np.inf).argmax(axis=0)]
    sign = {"at": 0, "before": -1, "after": 1}[step.keep]
    keep = np.sign(distances) == sign
    if step.offset:
        offset = count_steps(context.time_index, step.offset)
        keep &= np.abs(distances) <= offset if step.is_range else np.abs(distances) == offset
    keep &= ~np.isnan(signed).all(axis=0)
    return frame.values.where(np.broadcast_to(keep, frame.values.shape))


def _combine_nodes(frame: SeriesFrame, step: AcrossNodes) -> SeriesFrame:
    values = frame.values
    if step.statistic == "pool":
        pooled = pd.DataFrame({COMBINED: values.to_numpy().ravel()}, values.index.repeat(values.shape[1]))
        return replace(frame, values=pooled, pooled_nodes=np.tile(values.columns, len(values)))
    if step.statistic in ("difference", "ratio"):
        if values.shape[1] != 2:
            raise InputError(f"a {step.statistic} across nodes needs two nodes; got {values.shape[1]}")
        first, second = values.iloc[:, 0], values.iloc[:, 1]
        combined = first - second if step.statistic == "difference" else first / second.where(second != 0)
    else:
        combined = values.sum(axis=1, min_count=1) if step.statistic == "sum" else values.agg(step.statistic, axis=1)
    return replace(frame, values=combined.to_frame(COMBINED))


def _group_by_period(context: AnalysisContext, frame: SeriesFrame, group: Group) -> SeriesFrame:
    time_index = context.time_index
    if time_index.step_seconds is None:
        raise reject_undated(f"a {group.unit}")
    unit = {"season": "month", "decade": "year"}.get(group.unit, group.unit)
    if time_index.step_seconds > 1.1 * SECONDS[unit]:
        spacing = time_index.format_duration(1)
        raise UnanswerableQuestionError(f"Cannot tell by the {group.unit}: the values are {spacing} apart.", "time")
    steps = frame.get_steps()
    times = time_index.times[steps]
    if group.cyclic:
        attribute, label_format = CYCLES[unit]
        keys = np.asarray(getattr(times, attribute))
    else:
        label_format = PERIOD_FORMATS[unit]
        keys = times.to_period(PERIOD_CODES[unit]).asi8
    if group.unit == "season":
        keys = keys % 12 // 3
    elif group.unit == "decade":
        keys = np.asarray(times.year) // 10
    periods = pd.Series(steps).groupby(keys).agg(start="min", stop="max")
    periods["stop"] += 1
    starts = time_index.times[periods["start"]].to_period(PERIOD_CODES[unit]).start_time
    periods["label"] = np.take(SEASONS, periods.index) if group.unit == "season" else starts.strftime(label_format)
    if group.unit == "decade":
        periods["label"] = [f"the {key}0s" for key in periods.index]
    row_counts = pd.Series(keys).value_counts().sort_index()
    is_partial = row_counts < MIN_PERIOD_COVERAGE * row_counts.median()
    if is_partial.any() and not group.cyclic:
        context.notes.append(f"The series cover only a part of {join_words(list(periods['label'][is_partial]))}.")
    return SeriesFrame(pd.DataFrame(reduce_values(frame.values.groupby(keys), group.statistic), dtype=float), periods)
