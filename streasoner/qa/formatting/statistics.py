"""Renders the result of a statistic query as an answer."""

from itertools import groupby

import pandas as pd

from bench.item import Span
from streasoner.qa.analysis.context import AnalysisContext, join_words
from streasoner.qa.execution.statistics import MAX_EVIDENCE_SPANS, Row, StatisticResult, make_reading_check
from streasoner.qa.execution.steps import COMBINED, OPERATORS
from streasoner.qa.formatting import interpretation
from streasoner.qa.formatting.rows import TIME_AGGREGATES, RowFormatter
from streasoner.qa.query import Group, Ranking
from streasoner.qa.results import AnalysisResult, Facts
from streasoner.qa.time_index import pluralize

MAX_LISTED_ROWS = 60
PREDICATE_PREFIXES = {"first_time": "first ", "last_time": "last ", "longest_run": "for at most ", "fraction": "for "}
RANKED_NOUNS = {
    "occurrences": "count",
    "time_of_max": "peak",
    "time_of_min": "minimum",
    "first_time": "first time",
    "max": "peak",
}


def format_statistic(context: AnalysisContext, result: StatisticResult) -> AnalysisResult:
    """Return the answer that states `result`, with its checks, evidence, facts and table."""
    formatter, query = RowFormatter(context, result), result.query
    if result.other:
        answer = _format_comparison(formatter, result.other)
    elif query.having:
        answer = _format_selection(formatter)
    elif query.ranking and query.aggregate:
        answer = _format_ranked_nodes(formatter, query.ranking)
    elif query.ranking:
        answer = _format_ranked_values(formatter, query.ranking)
    elif query.aggregate:
        answer = _format_aggregates(formatter, result.rows)
    else:
        answer = _format_values(formatter)
    if query.is_yes_no and result.is_true is not None:
        answer = f"{'Yes' if result.is_true else 'No'}. {answer}"
    sides = [result, result.other] if result.other else [result]
    checks = [make_reading_check(context, one.nodes, one.window, one.value_count, one.missing_count) for one in sides]
    evidence = list(dict.fromkeys(span for side in sides for span in _collect_evidence(side)))[:MAX_EVIDENCE_SPANS]
    reasoning = [check.detail for check in checks]
    return AnalysisResult(answer, checks, reasoning, evidence, _collect_facts(result), table=_build_table(formatter))


def _collect_evidence(result: StatisticResult) -> list[Span]:
    query = result.query
    is_listing = query.aggregate is None and query.ranking is None
    marks_rows = not (is_listing or any(group.cyclic for group in query.get_steps(Group)))
    spans = []
    for row in result.rows[:MAX_EVIDENCE_SPANS]:
        window = row.window if marks_rows and row.window else result.window
        if query.aggregate == "occurrences" and row.occurrences and row.occurrences.last:
            window = window[0], row.occurrences.last[1]
        spans += [Span(node, *window) for node in (result.nodes if row.node == COMBINED else [row.node])]
    return spans or [Span(node, *result.window) for node in result.nodes]


def _collect_facts(result: StatisticResult) -> Facts:
    query, rows = result.query, [*result.rows, *(result.other.rows if result.other else ())]
    nodes, duration = None, None
    values = [] if query.aggregate in TIME_AGGREGATES else [row.value for row in rows]
    if result.other and len(values) == 2:
        values.append(values[0] - values[1])
    if query.having:
        nodes = tuple(row.node for row in rows)
        values.append(len(rows))
    elif query.aggregate and query.ranking:
        nodes = tuple(row.node for row in rows if query.ranking.count is not None or row.value == rows[0].value)
    elif query.aggregate in ("occurrences", "longest_run") and len(rows) == 1 and not query.get_steps(Group):
        duration = rows[0].value
    windows = [row.window for row in rows if row.window]
    for row in rows:
        values += row.bounds or ()
        if query.aggregate == "occurrences" and row.occurrences and row.occurrences.last:
            values += [len(row.occurrences.period_starts) or row.value, row.occurrences.run_count]
            windows.append(row.occurrences.last)
    return Facts(nodes, tuple(values), tuple(windows), result.is_true, duration)


def _build_table(formatter: RowFormatter) -> pd.DataFrame | None:
    rows = formatter.result.rows
    if len(rows) < 2:
        return None
    table = pd.DataFrame({"node": [formatter.format_name(row) for row in rows]})
    if any(row.window for row in rows):
        table["time"] = [_format_bare_time(formatter, row) for row in rows]
    if formatter.query.aggregate not in TIME_AGGREGATES:
        table["value"] = [row.value for row in rows]
    return table


def _format_bare_time(formatter: RowFormatter, row: Row) -> str:
    return row.label or (formatter.time_index.format_step(row.window[0]) if row.window else "")


def _format_position(ranking: Ranking, is_time: bool = False) -> str:
    """Return "highest", "2nd lowest" or "earliest"."""
    ends = ("earliest", "latest") if is_time else ("lowest", "highest")
    ordinal = f"{interpretation.format_ordinal(ranking.skip + 1)} " if ranking.skip else ""
    return ordinal + ends[ranking.descending]


def _format_aggregates(formatter: RowFormatter, rows: tuple[Row, ...]) -> str:
    text = join_words([_format_aggregate(formatter, row) for row in rows], "; ", MAX_LISTED_ROWS)
    return f"{text[0].upper()}{text[1:]}.{_format_total(formatter, rows)}"


def _format_total(formatter: RowFormatter, rows: tuple[Row, ...]) -> str:
    """Return a sentence with the sum of `rows`; empty unless they are several totals or shares."""
    if formatter.query.aggregate not in ("sum", "share") or len(rows) < 2:
        return ""
    return f" Together: {formatter.format_number(sum(row.value for row in rows))}."


def _format_aggregate(formatter: RowFormatter, row: Row) -> str:
    query, name, quantity = formatter.query, formatter.format_name(row), formatter.format_quantity(row)
    if not query.predicate:
        return f"the {interpretation.describe_quantity(query)} at {name} is {quantity}"
    subject = f"the {interpretation.describe_series(query) or 'value'} at {name}"
    test = interpretation.describe_predicate(formatter.context, query.predicate, subject)
    if runs := interpretation.describe_runs(query):
        test += f" ({runs})"
    if row.window is None:
        return f"{test} at no time"
    return f"{test} {PREDICATE_PREFIXES.get(query.aggregate or '', '')}{quantity}"


def _format_selection(formatter: RowFormatter) -> str:
    result, query = formatter.result, formatter.query
    rows, node_count = result.rows, len(result.nodes)
    if node_count == 1:
        return _format_aggregates(formatter, rows or result.runners_up)
    count = f"{len(rows):,} of {node_count:,} nodes"
    if node_count > MAX_LISTED_ROWS:
        count += f" ({len(rows) / node_count:.2%})"
    if query.aggregate == "missing" and query.having and query.having.operator == ">":
        count = f"{pluralize(int(sum(row.value for row in rows)), 'value')} missing, at {count}"
    if not rows:
        return f"{count}."
    is_trivial_count = query.aggregate in ("occurrences", "count") and all(row.value == 1 for row in rows)
    format_row = formatter.format_item
    if is_trivial_count or all(row.value == 0 for row in rows):
        format_row = formatter.format_name
    return f"{count}: {join_words([format_row(row) for row in rows], max_count=MAX_LISTED_ROWS)}."


def _format_ranked_nodes(formatter: RowFormatter, ranking: Ranking) -> str:
    query, (best, *others) = formatter.query, formatter.result.rows
    noun = interpretation.describe_quantity(query)
    if not query.has_transforms:
        noun = RANKED_NOUNS.get(query.aggregate or "", noun)
    position = _format_position(ranking, query.aggregate in TIME_AGGREGATES)
    answer = f"{formatter.format_item(best)} has the {position} {noun}."
    if ties := [row for row in (*others, *formatter.result.runners_up) if row.value == best.value]:
        answer += f" It ties with {join_words([formatter.format_name(row) for row in ties])}."
    if following := others or formatter.result.runners_up:
        answer += f" Then: {join_words([formatter.format_item(row) for row in following], max_count=MAX_LISTED_ROWS)}."
    return answer + (_format_total(formatter, formatter.result.rows) if ranking.count else "")


def _format_ranked_values(formatter: RowFormatter, ranking: Ranking) -> str:
    result = formatter.result
    has_one_node = len({row.node for row in result.rows}) == 1

    def format_rows(rows: tuple[Row, ...]) -> str:
        items = []
        for row in rows:
            node = "" if has_one_node else f" at {formatter.format_name(row)}"
            items.append(f"{_format_bare_time(formatter, row)} ({formatter.format_number(row.value)}{node})")
        return join_words(items, max_count=MAX_LISTED_ROWS)

    subject = f"{_format_position(ranking)} {interpretation.describe_quantity(result.query)}"
    if has_one_node:
        subject += f" at {formatter.format_name(result.rows[0])}"
    answer = f"The {subject}: {format_rows(result.rows)}."
    if len(result.rows) == 1 and formatter.groups and result.runners_up:
        answer += f" Then: {format_rows(result.runners_up)}."
    return answer


def _format_values(formatter: RowFormatter) -> str:
    all_rows, noun = formatter.result.rows, interpretation.describe_quantity(formatter.query)

    def format_value(row: Row) -> str:
        return f"{formatter.format_number(row.value)} {formatter.format_time(row)}"

    series = [list(rows) for _, rows in groupby(sorted(all_rows, key=lambda row: row.node), lambda row: row.node)]
    if len(series) == len(all_rows):
        items = [f"at {formatter.format_name(row)} is {format_value(row)}" for row in all_rows]
        return f"The {noun} {join_words(items, '; ', MAX_LISTED_ROWS)}."
    sentences = []
    for rows in series[:MAX_EVIDENCE_SPANS]:
        lowest, highest = (format_value(select(rows, key=lambda row: row.value)) for select in (min, max))
        sentences.append(
            f"At {formatter.format_name(rows[0])}, the highest {noun} is {highest} and the lowest {lowest}."
        )
        if len(all_rows) <= MAX_LISTED_ROWS:
            sentences.append(f"All: {', '.join(map(format_value, rows))}.")
    if len(all_rows) > MAX_LISTED_ROWS or len(series) > MAX_EVIDENCE_SPANS:
        sentences.append(f"The table has all {len(all_rows):,} values.")
    return " ".join(sentences)


def _format_comparison(formatter: RowFormatter, other: StatisticResult) -> str:
    context, query = formatter.context, formatter.query
    first_side = interpretation.describe_side(context, query, other.query)
    second_side = interpretation.describe_side(context, other.query, query)
    symbol, factor = (query.comparison.operator, query.comparison.factor) if query.comparison else (None, 1)
    if symbol and not query.is_yes_no and query.nodes == other.query.nodes and len(formatter.result.pairs) > 1:
        items = [
            f"{formatter.format_name(first)} ({formatter.format_number(first.value)} against "
            f"{formatter.format_number(second.value)})"
            for first, second in formatter.result.pairs
            if OPERATORS[symbol](first.value, factor * second.value)
        ]
        test = f"{interpretation.describe_quantity(query)} {first_side} is {interpretation.OPERATOR_PHRASES[symbol]}"
        test += f" {factor:g} times" if factor != 1 else ""
        count = f"{len(items):,} of {len(formatter.result.pairs):,} nodes"
        return f"The {test} that {second_side} at {count}: {join_words(items, max_count=MAX_LISTED_ROWS)}."
    sentences = []
    for first, second in formatter.result.pairs[:MAX_LISTED_ROWS]:
        subject = interpretation.describe_quantity(query)
        if query.nodes == other.query.nodes:
            subject += f" at {formatter.format_name(first)}"
        sentences += [
            f"The {subject} {first_side} is {formatter.format_quantity(first)};",
            f"{second_side} it is {formatter.format_quantity(second)}.",
            _format_difference(formatter, first.value, second.value),
        ]
    return " ".join(sentences)


def _format_difference(formatter: RowFormatter, first: float, second: float) -> str:
    if first == second:
        return "They are equal."
    if formatter.query.aggregate in TIME_AGGREGATES:
        duration = formatter.time_index.format_duration(abs(first - second))
        return f"The first is {duration} {'later' if first > second else 'earlier'}."
    text = f"The first is {'higher' if first > second else 'lower'} by {formatter.format_number(abs(first - second))}"
    if min(first, second) <= 0:
        return f"{text}."
    ratio = first / second
    return f"{text} ({abs(ratio - 1):.2%}): a ratio of {ratio:.4g}, or {ratio:.2%} of the second."
