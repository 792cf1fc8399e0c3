"""The grammar of node selections, of tests on values, and of the clauses that filter by them."""

from collections.abc import Sequence

from streasoner.qa.parsing.tokenizer import COUNTING_PATTERN
from streasoner.qa.parsing.tokens import Clause, Match, UnsupportedQuestionError, reject_tokens
from streasoner.qa.query import Baseline, Condition, Disjunction, Duration, ExtremumFilter, NodeSelection, Test

NEGATIONS = {">": "<=", ">=": "<", "<": ">=", "<=": ">", "==": "!=", "!=": "=="}
NODE_LIST = "node ((comma|and|or)+ node)*"
_SUBJECT = "(node|it|them)? _ not? ever? _ (peak=max (?=test))?"
_BASELINE = "(statistic=mean|statistic=median|percentile|usual)"
_EXTREMUM = "(peak|statistic=max|statistic=min|highest|lowest)"


def parse_selection(clause: Clause, names: Sequence[str]) -> NodeSelection:
    """Consume the exclusions and the graph relation of `clause`, and return them without the names."""
    excluded = clause.take_all(f"(except|without) (of|at|in)? {NODE_LIST} | not (at|in) {NODE_LIST}")
    exclude = tuple(names[node] for match in excluded for node in match.get_values("node"))
    relation = None
    if match := clause.find("relation ... contribute (higher|highest|lower|lowest)? measure? to node"):
        anchor = match[-1].value  # "which tributary contributes most to X"
        relation = match[0].value
        for token in (match[0], match[-1], *(token for token in match if token.tag == "contribute")):
            clause.replace([token], "used")
    elif match := clause.take("direct? relation direct? node_word? (of|to|from|with)? node | node direct? relation"):
        anchor, relation = match.get_value("node"), match.get_value("relation")
        if match.has_tag("direct"):
            relation = {"upstream": "parents", "downstream": "children"}.get(relation, relation)
    elif match := clause.take("direct? feed direct? (to|by)? node"):
        anchor, relation = match.get_value("node"), "children" if match.has_tag("by") else "parents"
    return NodeSelection(relation=relation, anchor=names[anchor] if relation else None, exclude=exclude)


def merge_tests(clause: Clause, names: Sequence[str]) -> None:
    """Merge each comparison with a number or a node into a `test` token, whose value is a list of conditions."""

    def merge(pattern: str, operator: str | None = None, value: float | None = None) -> None:
        for match in clause.iterate(pattern):
            operands = [*match.get_values("number"), *(names[node] for node in match.get_values("node")), value]
            symbol = operator or next(token.value for token in match if token.tag in ("compare", "sign", "or_more"))
            clause.replace(match, "test", [Condition(operator=symbol, value=operands[0])])

    for match in clause.iterate("between number measure? and number"):
        low, high = sorted(match.get_values("number"))
        clause.replace(match, "test", [Condition(operator=">=", value=low), Condition(operator="<=", value=high)])
    _merge_baseline_tests(clause)
    merge("(reach|change to)? number measure? or_more")
    merge("(change=rise|change=fall|change=jump|return)? compare of? number (?!fraction)")
    merge("reach measure? of? number (?!fraction) | change=rise to number", ">=")
    merge("change=fall to number (?!fraction)", "<=")
    merge("pass number (?!fraction)", ">")
    for match in clause.iterate("node ever? first? top=max number"):
        clause.replace(match[-2:], "test", [Condition(operator=">", value=match[-1].value)])
    merge("compare _ node")
    for tag, operator in (("higher", ">"), ("lower", "<")):
        merge(f"{tag} measure? than number (?!fraction)", operator)
        if clause.has(COUNTING_PATTERN) and not clause.has("how_many (higher|lower)"):
            merge(f"{tag} measure? than _ node", operator)
    merge("sign", value=0.0)
    merge("(no|without any?) measure", "==", 0.0)
    for token in [token for token in clause.tokens if token.tag == "number" and token.value == 0]:
        clause.replace([token], "test", [Condition(operator="==", value=0.0)])
    if margin := clause.find("test measure? test"):  # "more than 300 above B"
        raise reject_tokens(margin)
    if existence := clause.find(
        "(not|ever|(which|how_many) node_word) _ any? (measure=count|measure=cases) (stop|in? used|periodic|$)"
    ):
        noun = [token for token in existence if token.tag in ("any", "measure")]  # "never had a passenger"
        clause.replace(noun, "test", [Condition(operator=">", value=0.0)])


def _merge_baseline_tests(clause: Clause) -> None:
    """Merge "above its mean" into a `test` token, where it tests single values against their own series."""
    if not clause.has(COUNTING_PATTERN) or clause.has(f"node ... {_BASELINE} measure? (of|at) node"):
        return
    # In "how many nodes are above average", the average is that of the nodes.
    owner = "(it|them)" if clause.has("(which|how_many) node_word") else "(it|them)?"
    for match in clause.iterate(f"(compare|(higher|lower) measure? than) {owner} overall? {_BASELINE}"):
        operator = {"higher": ">", "lower": "<"}.get(match[0].tag, match[0].value)
        percentile = match.get_value("percentile", 50.0 if match[-1].value == "median" else None)
        clause.replace(match, "test", [Condition(operator=operator, value=Baseline(percentile=percentile))])


def parse_filters(clause: Clause, names: Sequence[str], step_unit: str | None) -> list[Test | ExtremumFilter]:
    """Consume "while X was above 5", "when X peaked" and "after its peak".

    Args:
        clause: The question, after `merge_tests`.
        names: The node names.
        step_unit: The unit that equals one step, so that "on days when" is a test of single values.
    """
    noun = f"(in|at|of) (time_word|unit=step|unit={step_unit or 'step'})"
    opening = f"(({noun})? (while|if|where|when) | {noun} (with|in which)?)"
    filters: list[Test | ExtremumFilter] = []
    if excluded := clause.find(
        "except (unit|time_word|measure)? (with|while|where|when)? (?=(node|it)? _ test (?!... test))"
    ):
        index = clause.tokens.index(excluded[0])  # "ignoring weeks with zero" is "while not zero"
        clause.tokens[index : index + len(excluded)] = [excluded[0]._replace(tag="while")]
        test = next(token for token in clause.tokens[index:] if token.tag == "test")
        clause.tokens.insert(clause.tokens.index(test), excluded[0]._replace(tag="not"))
    # In "the longest run of days with A above 5", the only test is what is asked about.
    is_asked = clause.has("(first|last|fraction of) (unit|time_word) | longest | streak")
    if is_asked and len(clause.get_values("test")) == 1:
        if relative := clause.find("(unit|time_word|streak) (where|while|in which) (?=... test)"):
            clause.replace(relative[1:], "used")
    else:
        filters += _parse_value_filters(clause, names, opening)
    for match in clause.take_all(f"{opening} (?!aux) (node|it) _ reach? _ it? {_EXTREMUM} measure?"):
        filters.append(_make_extremum_filter(match, names, "at"))
    extremum = f"((node|it) _ reach? it?)? {_EXTREMUM} ((at|of) node)?"
    adjacent = clause.find(f"(in|aux|measure|node|^) unit={step_unit or 'step'} (?=(before|after) {extremum})")
    if adjacent and not adjacent[-1].text.endswith("s"):  # "on the day before its peak"
        clause.replace(adjacent if adjacent.has_tag("in") else adjacent[-1:], "duration", Duration())
    # The time from the extremum to another event cannot be expressed.
    if span := clause.find(f"(how_many unit | how_long) (before|after) (?={extremum})"):
        raise reject_tokens(span[-2:])
    for match in clause.take_all(f"(in|of) (duration|periodic) (before|after) {extremum}"):
        extremum_filter = _make_extremum_filter(match, names, match[2].tag)
        filters.append(extremum_filter.model_copy(update={"is_range": match[0].text.lower() != "on"}))
    for match in clause.take_all(f"((duration|periodic)? (before|after) | since | until) {extremum}"):
        keep = "before" if match.has_tag("before", "until") else "after"
        filters.append(_make_extremum_filter(match, names, keep))
    return filters


def _parse_value_filters(clause: Clause, names: Sequence[str], opening: str) -> list[Test]:
    """Consume the tests that follow the pattern `opening`."""
    filters: list[Test] = []
    for match in clause.iterate(f"{opening} (?!aux) (both|either)? node ((and|or) node)+ _ test"):
        # "When A or B was above 5" is "when A was above 5 or B was above 5".
        node = next(token for token in reversed(match) if token.tag == "node")
        for subject in (token for token in match if token.tag == "node" and token != node):
            clause.tokens.insert(clause.tokens.index(subject) + 1, match[-1]._replace(start=subject.stop))
    for match in clause.take_all(f"{opening} (?!aux) (both|either)? {_SUBJECT} test ((and|or) {_SUBJECT} test)*"):
        conditions = collect_conditions(match, names)
        filters += [Disjunction(conditions=conditions)] if is_disjunction(match) else conditions
    return filters


def is_disjunction(match: Match) -> bool:
    """Return whether "or" joins the tests of `match`.

    Raises:
        UnsupportedQuestionError: If there is also a conjunction, a range or a negation, whose scope is ambiguous.
    """
    clause = Clause(match)
    if not clause.has("test ... or ... test"):
        return False
    if clause.has("test ... and ... test | not") or any(len(test) > 1 for test in match.get_values("test")):
        raise UnsupportedQuestionError("cannot combine 'or' with 'and', 'not' or a range; ask in two questions")
    return True


def collect_conditions(match: Match, names: Sequence[str]) -> list[Condition]:
    """Return the conditions of `match`, each on the node that was named last before it.

    Raises:
        UnsupportedQuestionError: If a range is negated.
    """
    conditions, subject, negation = [], None, None
    for token in match:
        if token.tag == "node":
            subject = names[token.value]
        elif token.tag == "not":
            negation = token
        elif token.tag == "test":
            if negation and len(token.value) > 1:
                raise reject_tokens([negation])
            for condition in token.value:
                operator = NEGATIONS[condition.operator] if negation else condition.operator
                conditions.append(Condition(node=subject, operator=operator, value=condition.value))
            negation = None
    return conditions


def _make_extremum_filter(match: Match, names: Sequence[str], keep: str) -> ExtremumFilter:
    is_minimum = match.has_tag("lowest") or any(token.value == "min" for token in match)
    node = match.get_value("node")
    unit = match.get_value("periodic")  # "a day after"
    return ExtremumFilter(
        node=None if node is None else names[node],
        extremum="min" if is_minimum else "max",
        keep=keep,
        offset=Duration(unit=unit) if unit else match.get_value("duration"),
    )
