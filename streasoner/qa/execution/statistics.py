"""Computes the result of a query whose analysis is `statistic`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import product

import numpy as np
import pandas as pd

from streasoner.qa.analysis.context import AnalysisContext
from streasoner.qa.execution.selection import count_steps, find_node, find_window, select_nodes
from streasoner.qa.execution.steps import (
    COMBINED,
    OPERATORS,
    PERIOD_CODES,
    SeriesFrame,
    apply_step,
    evaluate_condition,
    reduce_values,
)
from streasoner.qa.query import AcrossNodes, NodeSelection, Query, Ranking, TimeFilter, flatten_tests
from streasoner.qa.results import Check, UnanswerableQuestionError, make_check
from streasoner.qa.time_index import SECONDS, Window, pluralize
from synth.common.errors import InputError

RUNNER_UP_COUNT = 3
MAX_EVIDENCE_SPANS = 8
MAX_LISTED_ROWS = 100_000


@dataclass(frozen=True)
class Occurrences:
    """The times at which a series satisfies a predicate.

    Attributes:
        count: The number of such values or periods.
        tested_count: The number that were tested.
        run_count: The number of runs of consecutive ones.
        last: The last of them.
        period_starts: The first such step in each calendar period of the query's `count_unit`, if that is coarser.
    """

    count: int
    tested_count: int
    run_count: int
    last: Window | None = None
    period_starts: tuple[int, ...] = ()


@dataclass(frozen=True)
class Row:
    """One number of a result.

    Attributes:
        node: The node, or COMBINED.
        window: The steps that the number comes from, if it is not an aggregate of all.
        label: The name of the period, if `window` is one.
        tie_count: How many later times have the same extreme value.
        bounds: The values that a range or a change lies between.
    """

    node: int
    value: float
    window: Window | None = None
    label: str | None = None
    tie_count: int = 0
    bounds: tuple[float, float] | None = None
    occurrences: Occurrences | None = None


@dataclass(frozen=True)
class StatisticResult:
    """The result of a statistic query.

    Attributes:
        rows: The numbers that were asked for.
        runners_up: The rows that follow them in a ranking, or some that fail `having`.
        nodes: The nodes that were examined.
        window: The steps from the first to the last that the time filters select.
        value_count: The number of values of those nodes at the selected times.
        missing_count: The number of missing values among them.
        other: The other side of a comparison.
    """

    query: Query
    rows: tuple[Row, ...]
    nodes: tuple[int, ...]
    window: Window
    value_count: int
    missing_count: int
    runners_up: tuple[Row, ...] = ()
    other: StatisticResult | None = None

    @property
    def pairs(self) -> list[tuple[Row, Row]]:
        """The rows that a comparison sets side by side: by node if both sides have the same, and otherwise all."""
        if self.other is None:
            return []
        has_same_nodes = self.query.nodes == self.other.query.nodes
        pairs = product(self.rows, self.other.rows)
        return [(first, second) for first, second in pairs if first.node == second.node or not has_same_nodes]

    @property
    def is_true(self) -> bool | None:
        """The answer to the query as a yes/no question, or None if it is not one."""
        query = self.query
        if query.comparison:
            symbol, factor = query.comparison.operator, query.comparison.factor
            outcomes = {OPERATORS[symbol](first.value, factor * second.value) for first, second in self.pairs if symbol}
        elif query.having and not query.nodes.names:
            outcomes = {bool(self.rows)}
        elif query.having:
            outcomes = {any(row.node in (node, COMBINED) for row in self.rows) for node in self.nodes}
        else:
            outcomes = {bool(row.occurrences and row.occurrences.count) for row in self.rows if query.predicate}
        return bool(outcomes.pop()) if len(outcomes) == 1 else None


def compute_statistic(context: AnalysisContext, query: Query) -> StatisticResult:
    """Run `query` on the observation of `context`.

    Raises:
        UnanswerableQuestionError: If the filters leave no values.
        InputError: If the query names an unknown node or has steps that do not fit the series.
    """
    window = find_window(context.time_index, query.get_steps(TimeFilter))
    nodes = select_nodes(context, query.nodes, window)
    if query.reference is not None and not query.nodes.names:
        nodes = [node for node in nodes if node != find_node(context, query.reference)]
    frame = _run_steps(context, query, nodes)
    if query.aggregate is None:
        rows, runners_up = _list_values(frame, query.ranking)
    else:
        rows, runners_up = _aggregate_nodes(context, query, frame), []
    if not rows:
        problem = "no values pass the filters" if query.steps else "the values are missing or too few"
        raise UnanswerableQuestionError(f"Cannot tell: {problem} at {context.format_node_list(nodes)}.", "reading")
    omitted = sorted(set(nodes) - {row.node for row in rows})
    if omitted and query.aggregate and not query.predicate and COMBINED not in frame.values:
        context.notes.append(f"Too few values pass the filters at {context.format_node_list(omitted)}.")
    if query.having:
        threshold = query.having.value
        if isinstance(threshold, str):
            update = {"nodes": NodeSelection(names=(threshold,)), "having": None, "ranking": None}
            threshold = compute_statistic(context, query.model_copy(update=update)).rows[0].value
        passes = OPERATORS[query.having.operator]
        runners_up = [row for row in rows if not passes(row.value, threshold)][:RUNNER_UP_COUNT]
        rows = [row for row in rows if passes(row.value, threshold)]
    if query.aggregate and query.ranking and rows:
        rows, runners_up = _rank_rows(rows, query.ranking)
    other = compute_statistic(context, query.get_other_side()) if query.comparison else None
    selected = _run_steps(context, Query(steps=query.get_steps(TimeFilter)), nodes).values
    missing_count = int(np.isnan(selected.to_numpy()).sum())
    return StatisticResult(
        query,
        tuple(rows),
        tuple(nodes),
        context.time_index.clip(window),
        selected.size - missing_count,
        missing_count,
        tuple(runners_up),
        other,
    )


def make_reading_check(
    context: AnalysisContext, nodes: Sequence[int], window: Window, value_count: int, missing_count: int
) -> Check:
    """Return the passed check that says which values an answer was computed from."""
    subject = context.format_node_list(nodes) if len(nodes) < 5 else f"{len(nodes):,} nodes"
    detail = f"Computed from {pluralize(value_count, 'value')} of {subject} {context.time_index.format_window(window)}"
    return make_check("reading", True, detail + (f"; {missing_count:,} missing." if missing_count else "."))


def _run_steps(context: AnalysisContext, query: Query, nodes: list[int]) -> SeriesFrame:
    values = pd.DataFrame(context.observation.values[nodes].T, columns=nodes, copy=False)
    return reduce(lambda frame, step: apply_step(context, frame, step), query.steps, SeriesFrame(values))


def _make_row(frame: SeriesFrame, node: int, index: int, value: float) -> Row:
    return Row(node, float(value), frame.get_window(index), frame.get_label(index))


def _list_values(frame: SeriesFrame, ranking: Ranking | None) -> tuple[list[Row], list[Row]]:
    """Return the values of each series in time order, or the ones that `ranking` asks for and their runners-up."""
    rows, runners_up = [], []
    if (ranking is None or ranking.count is None) and frame.values.count().sum() > MAX_LISTED_ROWS:
        raise InputError(f"the answer would list more than {MAX_LISTED_ROWS:,} values; ask for a statistic of them")
    for column, series in frame.values.items():
        series = series.reset_index(drop=True).dropna()
        if ranking:
            series = series.sort_values(ascending=not ranking.descending, kind="stable")
            series = series.iloc[: ranking.count and ranking.skip + ranking.count + RUNNER_UP_COUNT]
        nodes = np.full(len(frame.values), column) if frame.pooled_nodes is None else frame.pooled_nodes
        listed = [_make_row(frame, int(nodes[row]), frame.values.index[row], value) for row, value in series.items()]
        if ranking and listed:
            listed, following = _rank_rows(listed, ranking)
            runners_up += following if frame.values.shape[1] == 1 else []
        rows += listed
    return rows, runners_up


def _rank_rows(rows: list[Row], ranking: Ranking) -> tuple[list[Row], list[Row]]:
    if ranking.skip >= len(rows):
        raise UnanswerableQuestionError(
            f"Cannot tell: there is only {pluralize(len(rows), 'value')} to rank.", "reading"
        )
    ranked = sorted(rows, key=lambda row: -row.value if ranking.descending else row.value)[ranking.skip :]
    count = ranking.count or len(ranked)
    return ranked[:count], ranked[count : count + RUNNER_UP_COUNT]


def _aggregate_nodes(context: AnalysisContext, query: Query, frame: SeriesFrame) -> list[Row]:
    if query.predicate:
        return _aggregate_predicate(context, query, frame)
    values = frame.values
    if query.aggregate == "missing":
        return [_count_missing(frame, node, series) for node, series in values.items()]
    if query.aggregate == "count":
        return [Row(node, count) for node, count in values.count().items()]
    if query.aggregate in ("share", "correlation"):
        if query.get_steps(AcrossNodes) and query.aggregate == "correlation":
            raise InputError("`correlation` cannot be combined with the step 'across_nodes'")
        if query.reference is not None:
            reference = _run_steps(context, query, [find_node(context, query.reference)]).values.iloc[:, 0]
            with np.errstate(all="ignore"):  # a constant series has no correlation
                results = values.corrwith(reference) if len(values) > 2 else pd.Series()
        else:
            scope = NodeSelection(exclude=query.nodes.exclude)
            total = _run_steps(context, query, select_nodes(context, scope, None)).values.sum().sum()
            results = 100 * values.sum(min_count=1) / (total or np.nan)
        return [Row(node, float(value)) for node, value in results.dropna().items()]
    rows = (_aggregate_series(query, frame, node, series.dropna()) for node, series in values.items() if series.count())
    return [row for row in rows if not np.isnan(row.value)]


def _count_missing(frame: SeriesFrame, node: int, series: pd.Series) -> Row:
    missing = series.index[series.isna()]
    window = frame.get_window(missing[0]) if len(missing) else None
    return Row(node, len(missing), window, occurrences=Occurrences(len(missing), len(series), _count_runs(missing)))


def _aggregate_series(query: Query, frame: SeriesFrame, node: int, series: pd.Series) -> Row:
    aggregate = str(query.aggregate)
    match aggregate:
        case "max" | "min" | "time_of_max" | "time_of_min" | "time_since_max" | "time_since_min":
            extreme = series.agg(aggregate[-3:])
            indices = series.index[series == extreme]
            row = replace(_make_row(frame, node, indices[0], extreme), tie_count=len(indices) - 1)
            if aggregate.startswith("time_of"):
                return replace(row, value=frame.get_window(indices[0])[0], bounds=(extreme, extreme))
            if aggregate.startswith("time_since"):
                return replace(row, value=float(frame.values.index[-1] - indices[0]), bounds=(extreme, extreme))
            return row
        case "first" | "last":
            position = 0 if aggregate == "first" else -1
            return _make_row(frame, node, series.index[position], series.iloc[position])
        case "change" | "largest_rise" | "largest_fall":
            return _compute_change(aggregate, frame, node, series)
        case "percentile":
            return Row(node, float(series.quantile((query.percentile or 0) / 100)))
        case "range":
            return Row(node, float(series.max() - series.min()), bounds=(series.min(), series.max()))
    return Row(node, float(reduce_values(series, aggregate)))


def _compute_change(aggregate: str, frame: SeriesFrame, node: int, series: pd.Series) -> Row:
    """Return the net change, or the size of the largest rise or fall from any value to a later one."""
    if len(series) < 2:
        return Row(node, np.nan)
    signed = series.to_numpy() * (-1 if aggregate == "largest_fall" else 1)
    start, end = 0, len(signed) - 1
    if aggregate != "change":
        end = int(np.argmax(signed - np.minimum.accumulate(signed)))
        start = end - int(np.argmin(signed[end::-1]))
    window = frame.get_window(series.index[start])[0], frame.get_window(series.index[end])[1]
    return Row(node, float(signed[end] - signed[start]), window, bounds=(series.iloc[start], series.iloc[end]))


def _aggregate_predicate(context: AnalysisContext, query: Query, frame: SeriesFrame) -> list[Row]:
    if query.has_transforms:  # a yearly total is compared with the other node's yearly total
        names = [one.value for one in flatten_tests(query.predicate) if isinstance(one.value, str)]
        operands = {name: _run_steps(context, query, [find_node(context, name)]).values for name in names}
        frame = replace(
            frame, operands={name: one.loc[frame.values.index].to_numpy() for name, one in operands.items()}
        )
    holds = np.logical_and.reduce([evaluate_condition(context, frame, condition) for condition in query.predicate])
    rows = []
    for column, (node, tested_count) in enumerate(frame.values.count().items()):
        if not tested_count:
            continue
        indices = frame.values.index[holds[:, column] & frame.values[node].notna()]
        if query.min_duration or query.is_crossing:
            indices = _filter_runs(context, query, node, indices)
        occurrences = Occurrences(len(indices), int(tested_count), _count_runs(indices))
        if not len(indices):
            if not (query.ranking and query.aggregate in ("first_time", "last_time")):
                rows.append(Row(node, 0.0, occurrences=occurrences))
            continue
        first, last = frame.get_window(indices[0]), frame.get_window(indices[-1])
        occurrences = replace(occurrences, last=last, period_starts=_find_period_starts(context, query, frame, indices))
        row = Row(node, len(indices), first, frame.get_label(indices[0]), occurrences=occurrences)
        match query.aggregate:
            case "fraction":
                row = replace(row, value=100 * len(indices) / tested_count)
            case "first_time":
                row = replace(row, value=first[0])
            case "last_time":
                row = replace(row, value=last[0], window=last, label=frame.get_label(indices[-1]))
            case "longest_run":
                run = max(_split_runs(indices), key=len)
                row = replace(row, value=len(run), window=(frame.get_window(run[0])[0], frame.get_window(run[-1])[1]))
        rows.append(row)
    return rows


def _split_runs(indices: pd.Index) -> list[np.ndarray]:
    return np.split(indices.to_numpy(), np.flatnonzero(np.diff(indices) > 1) + 1)


def _filter_runs(context: AnalysisContext, query: Query, node: int, indices: pd.Index) -> pd.Index:
    """Return the `indices` in the runs that pass `min_duration` and `is_crossing`."""
    min_length = count_steps(context.time_index, query.min_duration) if query.min_duration else 1
    runs = [run for run in _split_runs(indices) if len(run) >= min_length]
    if query.is_crossing:
        measured = SeriesFrame(pd.DataFrame({node: context.observation.values[node]}).dropna())
        holds = np.all([evaluate_condition(context, measured, test)[:, 0] for test in query.predicate], axis=0)
        crossings = set(measured.values.index[1:][holds[1:] & ~holds[:-1]])
        runs = [run for run in runs if run[0] in crossings]
    return pd.Index(np.concatenate(runs)) if runs else indices[:0]


def _count_runs(indices: pd.Index) -> int:
    return int((np.diff(indices) > 1).sum()) + 1 if len(indices) else 0


def _find_period_starts(
    context: AnalysisContext, query: Query, frame: SeriesFrame, indices: pd.Index
) -> tuple[int, ...]:
    seconds, unit = context.time_index.step_seconds, query.count_unit
    if seconds is None or unit is None or unit not in PERIOD_CODES or seconds > 1.05 * SECONDS[unit]:
        return ()
    steps = indices.to_numpy() if frame.periods is None else frame.periods.loc[indices, "start"].to_numpy()
    return tuple(steps[~context.time_index.times[steps].to_period(PERIOD_CODES[unit]).duplicated()].tolist())
