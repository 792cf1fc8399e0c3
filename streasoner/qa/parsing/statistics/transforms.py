"""The rules for steps that transform the series: changes, moving windows, combined nodes and calendar periods."""

from streasoner.qa.parsing.statistics.draft import Draft
from streasoner.qa.parsing.statistics.operators import collect_operators
from streasoner.qa.parsing.times import require_known_unit
from streasoner.qa.parsing.tokens import Match, Token, UnsupportedQuestionError, reject_tokens
from streasoner.qa.query import AcrossNodes, Condition, Cumulative, Difference, Duration, Rolling, TimeFilter
from streasoner.qa.time_index import SECONDS

SMOOTHING = "(statistic=mean|statistic=median|statistic=sum)"
WHICH_PERIOD = "(which|what|rank) of? limit? (first|last)? unit"
CHANGE_SIGNS = {"rise": 1, "jump": 1, "fall": -1, "any": 0}
LARGEST_CHANGES = {1: "largest_rise", -1: "largest_fall"}


def parse_transforms(draft: Draft) -> None:
    """Consume the transforms of the question."""
    clause = draft.clause
    if change := clause.take("change"):
        _parse_change(draft, change[0])
    _parse_rolling(draft)
    _parse_across_nodes(draft)
    _parse_cumulative(draft)
    # In "how many days above 100 per year", the period groups the count and not the values.
    is_count_per_period = draft.conditions and clause.has("(how_many|how_often) ... periodic")
    if counted := clause.find("how_many unit ... periodic"):  # "how many years had an annual mean above 100"
        is_count_per_period = is_count_per_period and counted[1].value != counted[-1].value
    if not is_count_per_period and (periodic := clause.find("periodic")):
        _parse_periodic(draft, periodic)


def _parse_change(draft: Draft, change: Token) -> None:
    clause, sign = draft.clause, CHANGE_SIGNS[change.value]
    span = clause.take("duration|periodic")
    extreme = clause.find("highest|statistic=max|steepest|top=max|peak=max|higher")
    seconds = draft.question.context.time_index.step_seconds or SECONDS["day"]
    is_noun = clause.has("(highest=max|highest=size|statistic=max|peak|top limit?) used")
    is_between_ends = draft.question.times.ends is not None and (draft.asks_node or not is_noun)
    counted = clause.find("how_often | (how_many|fraction of) streak? (unit|time_word)")
    if counted and sign and not draft.conditions and draft.is_single_step(counted.get_value("unit", "step")):
        draft.conditions = [Condition(operator=">", value=0.0)]  # "on how many days did it rise"
    if span or draft.conditions or (extreme and extreme[0].tag == "steepest"):
        _add_difference(draft, sign, span, extreme)
    elif extreme and is_between_ends:  # "which node rose the most from 2005 to 2014"
        clause.replace(extreme, "lowest" if sign < 0 else "highest", "size")
        _set_net_change(draft)
    elif extreme and (not sign or change.value == "jump" or (is_noun and seconds >= SECONDS["day"])):
        _add_difference(draft, sign, None, extreme)
    elif extreme:
        draft.fields["aggregate"] = LARGEST_CHANGES[sign]
    elif len(draft.sides) == 2 or (
        is_between_ends and (draft.is_count or draft.is_yes_no or clause.has("statistic|peak|ratio"))
    ):
        if ends := draft.question.times.ends:  # "the change in the total from 2005 to 2014"
            draft.sides = ((ends[1],), (ends[0],))
        tag = {1: "higher", -1: "lower"}.get(sign, "difference") if draft.is_yes_no and ends else "difference"
        clause.tokens.append(change._replace(tag=tag, value="size"))
    elif clause.has("statistic") or draft.step_count == 1:  # "the mean change", "the change on 3 May"
        clause.take("how_much")
        _add_difference(draft, 0 if draft.step_count == 1 else sign, None, None)
    else:
        clause.take_all("fraction|how_much")
        if draft.is_count and draft.question.times.is_set and not is_between_ends:
            raise UnsupportedQuestionError("name both times, as in 'the change from 2013 to 2014'")
        if sign and not is_between_ends:
            draft.fields["aggregate"] = LARGEST_CHANGES[sign]
        else:
            _set_net_change(draft)


def _set_net_change(draft: Draft) -> None:
    """Ask for the last value minus the first; between two calendar periods, for that of their means or totals."""
    draft.fields["aggregate"] = "change"
    unit = draft.question.times.end_unit
    if unit and not draft.is_single_step(unit):
        named = draft.clause.take(SMOOTHING)
        draft.add_group(unit, named[0].value if named else draft.default_statistic, [])


def _add_difference(draft: Draft, sign: int, span: Match | None, extreme: Match | None) -> None:
    context, clause = draft.question.context, draft.clause
    seconds = context.time_index.step_seconds or SECONDS["day"]
    # Over minutes, rounding hides how fast a level moves.
    duration = Duration(unit="hour") if extreme and seconds < SECONDS["hour"] else Duration()
    if span:
        duration = span.get_value("duration") or Duration(unit=span[0].value)
        require_known_unit(context, duration.unit)
    part = {1: "rise", -1: "fall", 0: "absolute" if extreme or draft.conditions else "signed"}[sign]
    if not sign and clause.take("absolute"):
        part = "absolute"
    if extreme:
        clause.replace(extreme, "highest", "max")
    is_rate = extreme and extreme.has_tag("steepest") and duration.unit in ("hour", "day") and not draft.is_count
    is_between_periods = span and span.has_tag("periodic") and not span[0].text.lower().startswith(("1", "one", "a"))
    if span and is_between_periods and not is_rate and seconds < 0.9 * SECONDS.get(duration.unit, 0):  # "year on year"
        named = clause.take(SMOOTHING) if extreme else None
        draft.add_group(duration.unit, named[0].value if named else draft.default_statistic, span)
        draft.reductions.append(Difference(part=part))
    else:
        draft.leading_steps.append(Difference(duration=duration, part=part))
    draft.is_count, draft.is_per_value = False, True


def _parse_rolling(draft: Draft) -> None:
    """Consume "7-day average" or "moving average over 7 days". In "7-day minimum", the minimum stays."""
    clause = draft.clause
    match = clause.take(
        f"duration rolling? measure? {SMOOTHING} | rolling duration {SMOOTHING}? | duration rolling"
        f"| rolling {SMOOTHING}? (of|in|with)? duration | {SMOOTHING} (of|in)? any? duration"
    )
    if not match and (extreme := clause.find("duration (statistic=min|statistic=max|low|high|peak)")):
        match = clause.take("duration")
        if extreme.has_tag("low", "high"):
            clause.replace(extreme[1:], "statistic", "min" if extreme.has_tag("low") else "max")
    if match:
        duration = match.get_value("duration")
        require_known_unit(draft.question.context, duration.unit)
        draft.leading_steps.append(Rolling(duration=duration, statistic=match.get_value("statistic", "mean")))
        draft.is_per_value = True


def _parse_across_nodes(draft: Draft) -> None:
    clause, names = draft.clause, draft.selection.names
    operators = collect_operators(clause)
    match = clause.find("difference|ratio")
    if match and len(names) == 2 and operators and operators[0].token.start < match[0].start:
        clause.replace(match, "used")  # "the mean difference", unlike "the difference of the means"
        draft.reductions.append(AcrossNodes(statistic=match[0].tag))
        return
    is_combined = bool(clause.take_all("combined"))
    is_across = bool(clause.take("across (?=all|each|node_word|network|used)"))
    is_across |= not names and (clause.has("all|network") or len(operators) > 1)
    if not (is_combined or is_across) or draft.asks_node or len(names) == 1:
        return
    # In "the highest total across all nodes", the inner statistic combines the nodes, unless a period claims it.
    inner = operators[-1] if len(operators) > 1 or (operators and draft.conditions) else None
    periodic = clause.find("periodic measure? statistic")
    is_claimed = clause.has(f"{WHICH_PERIOD}|cycle") or (periodic and not draft.is_single_step(periodic[0].value))
    if inner and inner.statistic in ("sum", "mean", "median") and not is_claimed:
        clause.replace([inner.token], "used")
        draft.reductions.append(AcrossNodes(statistic=inner.statistic))
    elif is_combined or (draft.is_count and clause.has("peak")):
        draft.reductions.append(AcrossNodes(statistic="sum"))


def _parse_cumulative(draft: Draft) -> None:
    if not (match := draft.clause.find("cumulative")):
        return
    if draft.conditions or draft.clause.has("periodic"):
        draft.clause.replace(match, "used")
        draft.reductions.append(Cumulative())
        return
    draft.clause.replace(match, "statistic", "sum")
    if draft.step_count == 1:  # "the cumulative cases on day 20"
        draft.sides = ((TimeFilter(end=draft.sides[0][0].end),),)


def _parse_periodic(draft: Draft, periodic: Match) -> None:
    """Consume "monthly maximum" or "total per year". A period of one step needs no group."""
    clause, unit = draft.clause, periodic[0].value
    operators = collect_operators(clause)
    preposition = periodic[0].text.lower().split()[0]
    is_universal = draft.conditions and (draft.is_yes_no or draft.asks_node) and preposition in ("each", "every")
    if draft.is_yes_no and preposition == "every" and not draft.conditions:  # "was A higher than B every year"
        raise reject_tokens(periodic)
    if is_universal:  # "did it exceed 100 every year"
        clause.tokens.append(periodic[0]._replace(tag="always"))
    if draft.is_single_step(unit):
        is_redundant = len(operators) > 1 and not draft.asks_node  # "the highest daily mean" of daily values
        clause.take(f"periodic (measure? {SMOOTHING})?" if is_redundant else "periodic")
        return
    if named := clause.take("periodic measure? (statistic|peak)"):
        draft.add_group(unit, named[-1].value, periodic)
        return
    statistic = draft.default_statistic
    if is_universal and not draft.is_count:
        statistic = "max" if ">" in draft.conditions[0].operator else "min"
    if operators and preposition in ("each", "every", "per", "by"):
        inner = operators[-1]
        is_rate = draft.is_count and preposition == "per" and inner.statistic != "sum"  # "mean passengers per day"
        if not is_rate and (inner.is_explicit or not draft.asks_node):
            statistic = inner.statistic
            clause.replace([inner.token], "used")
    clause.take("periodic")
    draft.add_group(unit, statistic, periodic)
