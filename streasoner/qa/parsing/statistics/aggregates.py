"""The rules for what is computed from the values: one aggregate, a ranking of nodes or periods, or a comparison."""

from streasoner.qa.parsing.statistics.draft import Draft
from streasoner.qa.parsing.statistics.operators import SUPERLATIVE, Operator, collect_operators
from streasoner.qa.parsing.statistics.transforms import WHICH_PERIOD
from streasoner.qa.parsing.tokens import Match, UnsupportedQuestionError, reject_tokens
from streasoner.qa.query import (
    AcrossNodes,
    Comparison,
    EventPeaks,
    ExtremumFilter,
    Group,
    NodeSelection,
    Ranking,
    Threshold,
)
from streasoner.qa.time_index import SECONDS

MAX_LISTED_STEPS = 8
POOLED_AGGREGATES = ("mean", "median", "sum", "std", "variance", "cv", "iqr", "range", "count", "percentile")
OPERATOR_SYMBOLS = {1: ">", -1: "<"}


def parse_aggregate(draft: Draft) -> None:
    """Parse what the question asks of the values that its steps leave."""
    clause = draft.clause
    _take_event(draft)
    if clause.has("fraction|contribute") and _parse_share(draft):
        return
    if clause.has(f"{WHICH_PERIOD}|cycle|{SUPERLATIVE} limit? measure? unit|when ... usual|unit with"):
        _parse_period_ranking(draft)
    elif draft.asks_node:
        _parse_node_ranking(draft)
    elif clause.has("higher|lower|than|contrast|difference|ratio|factor") or len(draft.sides) == 2:
        multiple = clause.take("factor")
        _parse_comparison(draft)
        if multiple:  # "twice as many"
            if "comparison" not in draft.fields or not draft.is_yes_no:
                raise reject_tokens(multiple)
            draft.fields["comparison"] = draft.fields["comparison"].model_copy(update=multiple[0].value)
    else:
        _parse_single_aggregate(draft)


def compare_nodes(draft: Draft, operator: str | None) -> None:
    """Turn a selection of two nodes into a comparison of the first with the second."""
    first, second = draft.selection.names
    draft.selection = NodeSelection(names=(first,))
    times = draft.fields["comparison"].times if "comparison" in draft.fields else None
    draft.fields["comparison"] = Comparison(nodes=NodeSelection(names=(second,)), times=times, operator=operator)


def _take_event(draft: Draft) -> None:
    """Consume "flood" where it names the time or stands for the extreme value."""
    clause, pattern = draft.clause, "event=surge|event=drop|event=bad"
    if not (match := clause.find(pattern)) or clause.has("(highest=sum|lowest=sum|higher=sum) event"):
        return
    sized = clause.find("(highest|higher|top limit?) (used|node_word)? event | event ... (higher|highest)")
    if not (sized or clause.has("used=time event|event (of|in) used=time|how_large|peak=max|lowest event=bad")):
        return
    sign = {"surge": 1, "drop": -1}.get(match[0].value) or draft.question.get_bad_sign(match[0].text)
    draft.extremum = "max" if sign > 0 else "min"
    clause.take_all(pattern)
    for token in sized or ():  # "the biggest drought" is the lowest value
        if sign < 0 and token.tag in ("highest", "higher"):
            clause.replace([token], "lowest" if token.tag == "highest" else "lower", token.value)


def _parse_share(draft: Draft) -> bool:
    """Parse a share of the total or of another node. Return whether the query is complete."""
    clause, names = draft.clause, draft.selection.names
    if clause.has("higher|lower|than|difference") and not draft.asks_node:
        return False  # a comparison reports the percentage
    is_contribution = clause.has("contribute to")
    is_origin = clause.has("used ... (cause=passive|from) _ used") and not clause.has("used and used")
    is_of_time = clause.has("fraction ... (aux|verb|move|cause) in? used=time stop? $")
    is_of_time |= draft.question.times.is_set and draft.has_unnamed_nodes
    is_explicit = bool(clause.take_all("fraction"))
    clause.take_all("contribute|how_much|statistic=sum|move|cause=passive")
    if len(names) == 2 and (is_contribution or is_origin):  # "what share of A's flow comes from B"
        draft.select_names(*(names if is_contribution else names[::-1]))
        draft.fields["aggregate"] = "sum" if draft.is_count else "mean"
        compare_nodes(draft, None)
        return True
    if is_of_time and len(draft.sides) == 1 and not draft.asks_node:  # "what share of the cases were in 2008"
        draft.fields |= {"aggregate": "sum", "comparison": Comparison(times=())}
        draft.pool_unnamed_nodes()
        return True
    if len(names) > 1 and not clause.has("used and used") and not draft.asks_node:
        raise UnsupportedQuestionError("cannot tell of what the share is; ask for the ratio of two nodes")
    if is_explicit or not draft.asks_node:
        draft.fields["aggregate"] = "share"
    return False


def _parse_period_ranking(draft: Draft) -> None:
    """Parse "which year had the lowest mean" or "the busiest hour of the day"."""
    clause = draft.clause
    if draft.asks_node:
        raise UnsupportedQuestionError("ask for the node and for the period in two questions")
    if named_season := clause.find("(in|used=time) cycle=season"):  # "in the 2010 season"
        raise reject_tokens(named_season[1:])
    clause.take("(which|what) of? (?=limit? (unit|cycle)) | when (?=... usual)")
    is_listing = bool(clause.take("(each|by) (?=cycle)")) and len(collect_operators(clause)) == 1  # "max by season"
    noun = clause.take("cycle") or clause.take("unit") or Match()
    is_subdaily = (draft.question.context.time_index.step_seconds or 0) < SECONDS["day"]
    unit = noun[0].value if noun else {True: "hour", False: "month"}[is_subdaily]
    is_usual = bool(clause.take_all("usual"))
    is_present = clause.has("aux") and not draft.is_past
    is_general = unit in ("hour", "month") and is_present and draft.step_count is None
    cyclic = noun.has_tag("cycle") or (unit in ("hour", "day", "month") and (is_usual or is_general))
    operator = None if is_listing else draft.take_direction()
    inner = next(iter(collect_operators(clause)), None)
    if operator and not (inner or is_usual or clause.has("limit|position|rank")):
        is_peak = operator.token.tag == "peak" and (draft.is_past or not cyclic)
        is_extreme_date = unit == "day" and operator.token.value not in ("sum", "mean")
        if is_peak or (is_extreme_date and not (cyclic or draft.is_count)):  # "on which day did it peak"
            _set_extreme(draft, operator.statistic)
            return
    if cyclic or not draft.is_single_step(unit):
        statistic = draft.take_statistic(inner) if inner else _imply_period_statistic(draft, operator, cyclic)
        draft.pool_unnamed_nodes()
        draft.add_group(unit, statistic, noun, cyclic)
    elif not draft.selection.names and (inner or (operator and operator.token.value == "sum")):
        statistic = draft.take_statistic(inner) if inner else "sum"
        combination = AcrossNodes(statistic=statistic if statistic in ("sum", "mean", "median") else "pool")
        draft.reductions = [combination, *(step for step in draft.reductions if not isinstance(step, AcrossNodes))]
    elif inner and inner.statistic in ("mean", "sum", operator and operator.statistic):
        draft.take_statistic(inner)  # of a single value
    clause.take("how_many")
    if operator or clause.has("rank"):
        draft.take_ranking(operator.direction if operator else 1)
        draft.pool_unnamed_nodes()
    elif not (cyclic and noun):
        raise UnsupportedQuestionError("cannot tell which period is asked for; ask for the highest or the lowest")


def _imply_period_statistic(draft: Draft, operator: Operator | None, cyclic: bool) -> str:
    if cyclic or operator is None:
        return "mean"
    if draft.extremum:
        return draft.extremum
    if operator.is_explicit or draft.is_per_value:
        return operator.statistic
    if draft.is_count or (operator.token.value == "sum" and not draft.has_measure):
        return "sum"
    return operator.statistic if operator.token.value in ("max", "min") else "mean"


def _parse_node_ranking(draft: Draft) -> None:
    clause = draft.clause
    is_number_of = bool(clause.take("how_many"))  # "the highest number of cases"
    clause.take_all("contrast|how_much")
    operator = draft.take_direction()
    if operator is None and not clause.has("rank") and len(draft.selection.names) < 2:
        raise UnsupportedQuestionError("cannot tell what the nodes are to be ranked by")
    if inner := collect_operators(clause):
        draft.fields["aggregate"] = draft.take_statistic(inner[0])
    elif "aggregate" not in draft.fields:
        is_total = is_number_of and not draft.is_per_value
        draft.fields["aggregate"] = "sum" if is_total else draft.imply_statistic(operator)
    if operator and operator.token.tag in ("higher", "lower") and clause.take("than"):
        symbol = OPERATOR_SYMBOLS[operator.direction]
        if len(draft.sides) == 2 and not draft.selection.names:  # "which nodes had fewer cases in 2014 than in 2005"
            draft.fields["comparison"] = Comparison(times=draft.sides[1], operator=symbol)
            draft.sides = draft.sides[:1]
            return
        if len(draft.selection.names) != 1:
            raise UnsupportedQuestionError("the nodes can be compared with one named node")
        reference = draft.selection.names[0]  # "which nodes have more cases than A"
        draft.fields["having"] = Threshold(operator=symbol, value=reference)
        draft.select_names()
    else:
        draft.take_ranking(operator.direction if operator else 1)


def _parse_comparison(draft: Draft) -> None:
    clause, names = draft.clause, draft.selection.names
    comparative = next((operator for operator in collect_operators(clause) if not operator.is_explicit), None)
    is_superlative = comparative is not None and comparative.token.tag in ("highest", "lowest")
    if comparative and not (is_superlative and clause.has("higher|lower|than|difference|ratio|contrast")):
        clause.replace([comparative.token], "used")
    elif match := clause.take("higher|lower"):  # "was the highest value at A higher than at B"
        comparative = Operator(match[0])
    is_pairwise = clause.has("than|difference|ratio")
    clause.take_all("than|contrast|difference|ratio|or|how_much|how_many|how|fraction")
    if inner := collect_operators(clause):
        draft.fields["aggregate"] = draft.take_statistic(inner[0])
    elif "aggregate" not in draft.fields:
        draft.fields["aggregate"] = draft.imply_statistic(comparative)
    symbol = OPERATOR_SYMBOLS[comparative.direction] if comparative and draft.is_yes_no else None
    if len(draft.sides) == 2:
        draft.fields["comparison"] = Comparison(times=draft.sides[1], operator=symbol)
        draft.sides = draft.sides[:1]
        if len(names) == 2 and is_pairwise and not draft.reductions:
            compare_nodes(draft, symbol)
        draft.pool_unnamed_nodes()
    elif len(names) == 2 and len(draft.sides) == 1:
        compare_nodes(draft, symbol)
    elif len(names) > 2 and not is_pairwise:
        draft.take_ranking(comparative.direction if comparative else 1)
    elif len(draft.sides) < 3 or is_pairwise:
        raise UnsupportedQuestionError("a comparison needs two nodes or two times")


def _parse_single_aggregate(draft: Draft) -> None:
    clause = draft.clause
    operator = next(iter(collect_operators(clause)), None)
    amount = clause.take("how_many|how_much|how_large") or Match()
    if "aggregate" in draft.fields:
        aggregate = draft.fields["aggregate"]
        draft.take_direction()
    elif operator and operator.direction and clause.has("position|limit|top"):  # "the second highest value"
        draft.take_direction()
        if clause.take("peak") or draft.extremum:
            draft.filters.append(EventPeaks(event="surge" if operator.direction > 0 else "drop"))
        draft.take_ranking(operator.direction)
        draft.pool_unnamed_nodes()
        return
    else:
        aggregate = draft.take_statistic(operator) if operator else _imply_aggregate(draft, amount)
    if aggregate in ("max", "min", "largest_rise", "largest_fall"):
        _set_extreme(draft, aggregate)
        is_peak = operator is not None and operator.token.tag == "peak"
        if is_peak and draft.is_yes_no and draft.question.times.is_set and len(draft.selection.names) == 1:
            # "Did it peak on 20 March?" compares the extreme of that day with the overall one.
            draft.fields["comparison"] = Comparison(times=(), operator="<=" if aggregate == "min" else ">=")
        return
    draft.fields["aggregate"] = aggregate
    if aggregate in POOLED_AGGREGATES or (aggregate is None and draft.reductions):
        draft.pool_unnamed_nodes()
    clause.take({"mean": "usual", "std": "how"}.get(aggregate, "overall"))


def _set_extreme(draft: Draft, aggregate: str) -> None:
    """Ask for the extreme value and, if no node is named, for the node that has it."""
    draft.fields["aggregate"] = aggregate
    if draft.has_unnamed_nodes:
        draft.fields["ranking"] = Ranking(descending=aggregate != "min")


def _imply_aggregate(draft: Draft, amount: Match) -> str | None:
    """Return the aggregate of a question that names none; None lists the values."""
    clause = draft.clause
    if clause.take("usual"):
        is_per_day = draft.is_count and any(one.weekdays and not one.hours for one in draft.sides[0])
        if is_per_day and not draft.is_single_step("day"):  # "passengers on a typical Sunday"
            draft.add_group("day", "sum", [])
        return "mean"
    if edge := clause.take("last|now|first"):
        return "first" if edge.has_tag("first") else "last"
    if draft.extremum:
        return draft.extremum
    is_single = draft.step_count == 1 or any(
        isinstance(step, ExtremumFilter) and (step.keep == "at" or step.offset) for step in draft.filters
    )
    if amount.has_tag("how_large") and not is_single:
        return "min" if "low" in amount[0].text.lower() else "max"
    if amount.has_tag("how_many") and not draft.is_count:
        if not (clause.take("unit=step") or draft.has_value_noun):
            raise reject_tokens(amount)
        return "count"
    if any(isinstance(step, Group) for step in draft.reductions):
        return None
    if clause.has("verb=show") and draft.selection.names and not amount:
        return None
    if draft.is_count and not draft.is_per_value and (not is_single or draft.has_unnamed_nodes):
        return "sum"
    if is_single or draft.leading_steps or (draft.step_count or MAX_LISTED_STEPS + 1) <= MAX_LISTED_STEPS:
        return None
    if amount.has_tag("how_much") and clause.has("measure=flow|measure=power|measure=precipitation"):
        return "sum"
    if not (draft.has_measure or draft.question.times.is_set or draft.filters):
        raise UnsupportedQuestionError("the question names no statistic or analysis")
    return "mean"
