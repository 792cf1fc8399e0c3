"""The rules for questions about the times or the nodes that pass a test."""

from streasoner.qa.parsing.statistics.conditions import collect_conditions, is_disjunction
from streasoner.qa.parsing.statistics.draft import Draft
from streasoner.qa.parsing.statistics.operators import SUPERLATIVE, collect_operators
from streasoner.qa.parsing.times import require_known_unit
from streasoner.qa.parsing.tokens import Match, UnsupportedQuestionError, reject_tokens
from streasoner.qa.query import Baseline, Duration, Threshold


def take_min_duration(draft: Draft) -> None:
    """Consume the "for at least 3 days" or "3 days in a row" of a threshold."""
    clause, context = draft.clause, draft.question.context
    bound = "(compare=>=|compare=>|higher=sum than|longer)"
    pattern = f"(of=for|streak of) ({bound}|in)? duration or_more=>=? streak? | {bound}? duration streak"
    if not (clause.has("compare|than|pass|reach|sign|no|without") and (match := clause.take(pattern))):
        return
    if total := clause.find("statistic=sum|overall|cumulative | used (statistic|rolling) (?=stop|$)"):
        raise reject_tokens(total[-1:])  # "for 5 days in total" is not one run
    duration = match.get_value("duration")
    require_known_unit(context, duration.unit)
    if match.has_tag("higher", "longer", "in") or match.get_value("compare") == ">":
        step_count = round(context.time_index.convert_to_steps(duration.length, duration.unit))
        duration = Duration(length=step_count + 1, unit=draft.question.step_unit or "step")
    draft.fields["min_duration"] = duration
    clause.take_all("verb=stay|streak")


def take_conditions(draft: Draft) -> None:
    """Consume the tests that are not filters. They apply to each selected series, unless they differ by node."""
    clause = draft.clause
    tests = [token for token in clause.tokens if token.tag == "test"]
    if not tests:
        return
    draft.is_never = draft.asks_node and bool(clause.take("not"))
    if (negation := clause.find("not")) and negation[0].text.lower() == "never":
        raise reject_tokens(negation)
    scope = Match(clause.tokens[: clause.tokens.index(tests[-1]) + 1])
    conditions = collect_conditions(scope, draft.names)
    if is_disjunction(scope):
        draft.is_disjunction = True
        clause.take_all("or (?=... test) | either")
    elif len(conditions) == 1 and not draft.asks_node and clause.has("node or node") and not scope.has_tag("not"):
        draft.is_disjunction = True  # "was either A or B above 5"
        clause.take_all("or (?=node) | either")
    names = [draft.names[node] for node in dict.fromkeys(clause.get_values("node"))]
    clause.take_all("not (?=... test)")
    clause.take_all("test")
    # "Did both A and B exceed 5?" does not say that they did so at the same time.
    joint = "simultaneous" if draft.is_yes_no else "both|simultaneous"
    if len({condition.node for condition in conditions} - {None}) > 1:
        draft.conditions = conditions
    elif len(names) > 1 and (draft.is_disjunction or clause.take_all(joint)):
        if draft.is_disjunction and len(conditions) > 1:
            raise UnsupportedQuestionError("name the node of each condition that 'or' joins")
        draft.conditions = [condition.model_copy(update={"node": name}) for name in names for condition in conditions]
    else:
        draft.conditions = [condition.model_copy(update={"node": None}) for condition in conditions]
        return
    draft.select_names(names[0])
    clause.take_all("node|simultaneous")


def parse_predicate(draft: Draft) -> bool:
    """Parse what is asked about `draft.conditions`. Return False if there are none, or if they only filter."""
    clause = draft.clause
    if not draft.conditions:
        return False
    period = clause.take(
        "(how_many|which|what|fraction of) (of|aux)? streak? (first|last)? unit streak? | (first|last) unit"
    )
    counts = period or clause.take("how_many (time_word|event)?|how_often|how_long|often")
    operators = collect_operators(clause)
    quantifier = clause.find("(all|any) node_word")  # "how many days were all nodes above 5" is no count for each node
    if quantifier and draft.has_unnamed_nodes and not draft.asks_node and (counts or clause.has("when|fraction")):
        raise reject_tokens(quantifier)
    stay = clause.find("verb=stay | all (?=(of|in)* used=time)")
    if stay and not counts and (draft.is_yes_no or draft.asks_node) and not clause.has("longest|streak|fraction"):
        clause.replace(stay, "always")
    if not counts and not clause.has("when|fraction|first|streak|longest|always"):
        if operators and not (draft.asks_node or draft.is_yes_no):  # "the mean of the values above 100"
            draft.filters += draft.tests
            return False
        explicit = [operator for operator in operators if operator.is_explicit]
        if explicit or clause.has("now") or _is_about_totals(draft) or clause.has("overall"):
            default = "last" if clause.take("now") else draft.default_statistic
            _test_aggregate(draft, draft.take_statistic(explicit[0]) if explicit else default)
            return True
    unit = period.get_value("unit") if period else None
    if (periodic := clause.take("periodic")) and not draft.is_single_step(periodic[0].value):
        _count_by_period(draft, periodic[0].value, periodic)
        return True
    if period and unit in ("hour", "day", "week", "month", "year") and not draft.is_single_step(unit):
        if not draft.asks_node and clause.has(SUPERLATIVE):
            _count_by_period(draft, unit, period)
            return True
        explicit = [operator for operator in operators if operator.is_explicit]
        has_baseline = any(isinstance(condition.value, Baseline) for condition in draft.conditions)
        if explicit or draft.is_count or (has_baseline and unit != "hour"):  # "how many years had a mean above 100"
            draft.add_group(unit, draft.take_statistic(explicit[0]) if explicit else draft.default_statistic, period)
    _parse_occurrences(draft, period, unit)
    return True


def _is_about_totals(draft: Draft) -> bool:
    """Return whether "which regions had fewer than 500 cases" tests each node's total, and not its single values."""
    if not draft.is_count or draft.is_per_value or draft.is_never or draft.step_count == 1:
        return False
    if not (draft.asks_node or draft.is_yes_no) or collect_operators(draft.clause) or draft.clause.has("unit"):
        return False
    condition = draft.conditions[0]
    if draft.question.times.is_set or condition.operator in ("<", "<=", "=="):
        return True
    # No single value is that large, so only a total can be meant.
    values = draft.question.context.observation.values
    return draft.asks_node and isinstance(condition.value, float) and not (values >= condition.value).any()


def _test_aggregate(draft: Draft, aggregate: str) -> None:
    condition, *others = draft.conditions
    if others or draft.is_never:
        raise UnsupportedQuestionError("an aggregate can be compared with one number or node, without a negation")
    draft.fields |= {"aggregate": aggregate, "having": Threshold(operator=condition.operator, value=condition.value)}


def _count_by_period(draft: Draft, unit: str, tokens: Match) -> None:
    """Parse "which year had the most days above 100" or "how many days above 100 per year"."""
    draft.clause.take_all(f"how_many|time_word|unit={draft.question.step_unit or 'step'}")
    draft.filters += draft.tests
    draft.add_group(unit, "count", tokens)
    if operator := draft.take_direction():
        draft.take_ranking(operator.direction)
    elif draft.clause.take("statistic=mean|usual"):
        draft.fields["aggregate"] = "mean"


def _parse_occurrences(draft: Draft, period: Match | None, unit: str | None) -> None:
    clause = draft.clause
    edge = period if period and period.has_tag("first", "last") else clause.take("first|last|earlier")
    is_always = bool(clause.take("always"))
    aggregate = "occurrences"
    if clause.take("longest") or (clause.has("streak") and clause.take("highest|statistic=max")):
        aggregate = "longest_run"
        clause.take_all("streak|unit")
    elif is_always or clause.take("fraction") or (period and period.has_tag("fraction")):
        aggregate = "fraction"
    elif edge:
        aggregate = "last_time" if edge.has_tag("last") else "first_time"
        clause.take_all("begin|unit")
    elif period and period.has_tag("streak"):
        aggregate = "longest_run"
    is_measured = not (draft.leading_steps or draft.reductions)
    if draft.is_crossing and is_measured and (aggregate == "first_time" or clause.has("when")):
        draft.fields["is_crossing"] = True
    if edge and aggregate not in ("first_time", "last_time"):
        raise reject_tokens(edge)
    clause.take_all(f"when|time_word|how_much|statistic=sum|unit={draft.question.step_unit or 'step'}")
    draft.fields |= {"aggregate": aggregate, "predicate": draft.tests, "count_unit": unit}
    if draft.is_yes_no and clause.has("all|each"):
        draft.is_yes_no = False  # the answer counts the nodes
    if is_always:
        draft.fields["having"] = Threshold(operator="<" if draft.is_never else ">=", value=100)
    elif draft.asks_node and edge:
        draft.take_ranking(1 if edge.has_tag("last") else -1)
    elif draft.asks_node and ((operator := draft.take_direction()) or aggregate == "longest_run"):
        draft.take_ranking(operator.direction if operator else 1)
        clause.take("unit")
    elif aggregate == "occurrences" and (draft.asks_node or draft.has_unnamed_nodes):
        draft.fields["having"] = Threshold(operator="==" if draft.is_never else ">", value=0)
    if draft.is_never and "having" not in draft.fields:
        raise UnsupportedQuestionError("cannot interpret a negation in a ranking")
