"""Applies the rules for a question about the values in order: nodes, filters, transforms, then what is asked."""

from streasoner.qa.parsing.question import Question
from streasoner.qa.parsing.statistics.aggregates import compare_nodes, parse_aggregate
from streasoner.qa.parsing.statistics.conditions import merge_tests, parse_filters, parse_selection
from streasoner.qa.parsing.statistics.draft import Draft
from streasoner.qa.parsing.statistics.operators import (
    EXTREME,
    SUPERLATIVE,
    Operator,
    collect_operators,
    mark_ranking_numbers,
    normalize_operators,
)
from streasoner.qa.parsing.statistics.predicates import parse_predicate, take_conditions, take_min_duration
from streasoner.qa.parsing.statistics.transforms import WHICH_PERIOD, parse_transforms
from streasoner.qa.parsing.times import require_known_unit
from streasoner.qa.parsing.tokens import UnsupportedQuestionError, reject_tokens
from streasoner.qa.query import ExtremumFilter, NodeSelection, Query, Threshold

PEAK = "(peak | reach (it|them)? (statistic=max|statistic=min|peak))"


def parse_statistic(question: Question) -> list[Query]:
    """Return one query, or one for each time if the question lists several.

    Raises:
        UnsupportedQuestionError: If a token is left over, or nothing is asked.
    """
    draft, clause = Draft(question), question.clause
    take_min_duration(draft)
    _take_elapsed_time(draft)
    normalize_operators(question)
    merge_tests(clause, draft.names)
    mark_ranking_numbers(clause)
    if (route := clause.find("from node to node")) and not clause.has("difference|change"):
        raise reject_tokens(route)
    draft.selection = parse_selection(clause, draft.names)
    draft.filters += parse_filters(clause, draft.names, question.step_unit)
    counts_nodes = _take_node_question(draft)
    take_conditions(draft)
    _take_names(draft)
    draft.is_per_value = clause.has("periodic|ever") or "min_duration" in draft.fields
    parse_transforms(draft)
    rules = (_parse_missing, _parse_correlation, parse_predicate, _parse_peak_order, _parse_peak_time)
    try:
        if not any(rule(draft) for rule in rules):
            parse_aggregate(draft)
    except UnsupportedQuestionError:
        clause.require_consumed()  # a word that is left over is the more useful error
        raise
    if counts_nodes and draft.fields.keys().isdisjoint(("having", "comparison")):
        raise UnsupportedQuestionError("cannot tell which nodes are to be counted")
    if draft.asks_node and len(draft.selection.names) == 1 and len(draft.names) > 1:
        raise UnsupportedQuestionError("cannot choose among one node; name several, or none")
    if draft.fields.get("aggregate") in ("max", "min", "largest_rise", "largest_fall") or "ranking" in draft.fields:
        clause.take_all("when|reach|happen|how_large|(which|what) unit=day")  # the answer gives the time and the value
    if draft.selection.exclude or "reference" in draft.fields:
        clause.take_all("other|either")
    clause.take_all("ever|overall|network|all|each node_word|both|any")
    is_test = not draft.fields.keys().isdisjoint(("having", "predicate", "comparison"))
    if is_test and question.times.is_set:
        clause.take("still")
    if not is_test:  # in a test, "only in summer" is a claim about the other times
        clause.take_all("only")
    clause.require_consumed()
    if draft.is_yes_no and not (is_test or "reference" in draft.fields):
        raise UnsupportedQuestionError("cannot answer that with yes or no; ask which, when or how much")
    draft.is_yes_no &= is_test
    return draft.build_queries()


def _take_elapsed_time(draft: Draft) -> None:
    """Consume "how long ago did it peak" or "how many days since its minimum"."""
    clause, amount = draft.clause, "(how_long|how_many unit|time_word|unit)"
    if match := clause.find(
        f"^ what? aux? {amount} (elapsed | _ it? elapsed? since) _ (node|it)? _ ({PEAK}|{EXTREME})"
    ):
        operator = Operator(match[-1])
        draft.fields["aggregate"] = f"time_since_{operator.statistic}"
        if unit := match.get_value("unit"):
            require_known_unit(draft.question.context, unit)
            draft.fields["count_unit"] = unit
        for token in match:
            if token.tag != "node":
                clause.replace([token], "used")


def _take_node_question(draft: Draft) -> bool:
    """Consume the words that ask for nodes, such as "which gauge" and "rank". Return whether they ask for a count."""
    clause = draft.clause
    is_ranking = clause.has(f"({SUPERLATIVE} limit?|what|limit) node_word") or (
        clause.has("rank") and not clause.has(WHICH_PERIOD)
    )
    is_ranking |= draft.selection.relation is not None and clause.has(f"{SUPERLATIVE} used")
    has_pronoun = clause.take_all("which (?! of? limit? (first|last)? (unit|cycle|time_word)) | where")
    count = clause.take("how_many (of all?)? (?=node_word|used|them) | fraction of all? (?=node_word=plural)")
    draft.asks_node = is_ranking or bool(has_pronoun or count)
    return count is not None


def _take_names(draft: Draft) -> None:
    clause = draft.clause
    # At a single time, "the mean per node" is the mean of the nodes.
    is_across = draft.step_count == 1 and clause.has("(statistic=mean|statistic=median) measure? each node_word")
    draft.is_each = clause.has("(each|by) node_word") and not is_across
    names = [draft.names[node] for node in dict.fromkeys(clause.get_values("node"))]
    if draft.asks_node and len(names) > 1:
        clause.take_all("or (?=node)")
    clause.take_all("node")
    if names:
        draft.select_names(*names)
    elif draft.selection != NodeSelection():
        return
    elif draft.question.default_nodes:
        draft.selection = draft.question.default_nodes
    elif not (draft.asks_node or draft.is_each or clause.has("all|network|across|combined|other")):
        subjects = (getattr(step, "node", None) for step in draft.filters)  # "the mean when A was above 5"
        draft.select_names(*list(filter(None, subjects))[:1])


def _parse_missing(draft: Draft) -> bool:
    clause = draft.clause
    if draft.conditions or not clause.take_all("missing"):
        return False
    clause.take_all("how_many|how_much|how_often|fraction|when|time_word|statistic=sum")
    clause.take(f"unit=step|unit={draft.question.step_unit or 'step'}")
    draft.fields["aggregate"] = "missing"
    if operator := draft.take_direction():
        draft.take_ranking(operator.direction)
    elif not draft.selection.names or draft.is_yes_no:
        is_complete = draft.asks_node and clause.take("no|not|without")
        draft.fields["having"] = Threshold(operator="==" if is_complete else ">", value=0)
    return True


def _parse_correlation(draft: Draft) -> bool:
    clause, names = draft.clause, draft.selection.names
    if not clause.take_all("correlate"):
        return False
    clause.take_all("strongly|how|how_much|how_large|high")
    if not names or (len(names) > 2 and not clause.has("(with|to) used stop? $")):
        raise UnsupportedQuestionError("name one node that the others are correlated with")
    draft.select_names(*names[:-1])
    draft.fields |= {"aggregate": "correlation", "reference": names[-1]}
    operator = draft.take_direction()
    if len(draft.conditions) == 1 and not draft.is_never:
        draft.fields["having"] = Threshold(operator=draft.conditions[0].operator, value=draft.conditions[0].value)
    elif draft.conditions:
        raise UnsupportedQuestionError("a correlation can be compared with one number")
    elif operator or len(names) == 1:
        draft.take_ranking(operator.direction if operator else 1)
    return True


def _parse_peak_order(draft: Draft) -> bool:
    """Parse a question about which node peaks first."""
    clause, names = draft.clause, draft.selection.names
    rank = clause.find("rank")
    is_order = rank is not None and rank[0].text.lower() in ("order", "sequence") and not clause.has("by peak")
    is_timing = is_order or clause.has("first|last|earlier|later|before|after|simultaneous|rank ... (when|time_word)")
    if not (is_timing and clause.has(PEAK) and (draft.asks_node or len(names) > 1)):
        return False
    draft.fields["aggregate"] = f"time_of_{clause.take_all(PEAK)[0][-1].value}"
    is_later, is_simultaneous = clause.has("last|later|after"), clause.has("simultaneous")
    has_reference = len(names) == 1 and clause.has("(before|after|than) used") and not clause.has("first|last")
    clause.take_all("first|last|earlier|later|before|after|than|simultaneous|contrast|event=surge|when|time_word")
    if has_reference:  # "which nodes peaked before A"
        draft.fields["having"] = Threshold(operator=">" if is_later else "<", value=names[0])
        draft.select_names()
    elif draft.is_yes_no and len(names) == 2:
        compare_nodes(draft, "==" if is_simultaneous else {True: ">", False: "<"}[is_later])
    elif is_simultaneous and len(names) < 2:
        raise UnsupportedQuestionError("name the nodes whose peaks are to be compared")
    else:
        draft.take_ranking(1 if is_later else -1)
    return True


def _parse_peak_time(draft: Draft) -> bool:
    """Parse "which nodes peaked in 1999": those whose overall peak falls in that time."""
    clause = draft.clause
    match = clause.find(f"({PEAK}) _ used=time")
    is_verb = match and (
        match.has_tag("reach") or match[0].text.lower().endswith("ed") or clause.has("(aux|reach) (it|them) peak")
    )
    if not (match and is_verb and draft.asks_node and len(collect_operators(clause)) == 1):
        return False
    draft.leading_steps.append(ExtremumFilter(extremum=clause.take_all(PEAK)[0][-1].value))
    draft.fields |= {"aggregate": "count", "having": Threshold(operator=">", value=0)}
    return True
