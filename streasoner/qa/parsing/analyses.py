"""The grammar of questions about events, causes, lags, forecasts and the graph.

A frame applies if its patterns match and it accounts for every token, so a qualifier that an analysis would ignore
prevents it from being chosen.
"""

from typing import Any, NamedTuple

from streasoner.qa.parsing.question import Question
from streasoner.qa.parsing.times import make_time_filter
from streasoner.qa.parsing.tokens import OPTIONAL_TAGS, Clause, Token, UnsupportedQuestionError
from streasoner.qa.query import Duration, NodeSelection, Query
from synth.common.errors import InputError

MANY = 1000
EVENT = "(event|peak|change|high|low|highest=max|highest=size|lowest=min|worst=highest|statistic=max|statistic=min)"
CAUSAL = "(cause|influence|influenced|effect)"
_COMMON = (
    "(from|using|by) _ only (?!node)"  # "from the series alone"
    "|node|which|where|when|how|any|all|other|either|narrative|network|direct|ever|overall|both|happen|move"
)
_TRAVEL = f"{EVENT}|begin|reach|pass|spread|path|relation=upstream|relation=downstream"
_PAIR = "or|if|not|direction|edge|related|describe|feed|best|first|next|forecast|fraction (?=edge)"


class Frame(NamedTuple):
    """An analysis, the numbers of nodes that it takes, patterns that must all match, and the tags that it allows."""

    analysis: str
    node_counts: range
    patterns: tuple[str, ...]
    allowed: str


ONE, TWO, NONE = range(1, 2), range(2, 3), range(1)
_SOURCE = f"{_TRAVEL}|{CAUSAL}|explain|behind|main|or|relation=parents|contribute|happen (_ relation)? before"
_STRUCTURE = "relation|feed|edge|how_many|path"
_WITHOUT = "^ (?!... ({}))".format  # a pattern that matches if the clause lacks its argument
_VALUES = "what aux measure | ^ measure | measure=count | measure=cases"  # the graph cannot answer these
_COMMON_RELATIVE = "relation (of|from) both? node and"  # "downstream of A and B" is no question about that pair
FRAMES = (
    # Plot A and B in May.
    Frame("plot", range(MANY), ("plot",), "plot|than|contrast|combined|trend|event"),
    # What if A were removed? Which event depends on A?
    Frame(
        "what_if",
        range(1, 4),
        (
            "remove | if ... (not|no|change=fall) | without ... node | which event influenced",
            "if|lose|effect|influenced|happen|change|aux=present",
        ),
        f"if|remove|not|no|without|lose|edge|feed|path|pass|then|still|forecast|event|peak|change|{CAUSAL}",
    ),
    # How long does the wave take from A to B?
    Frame(
        "lag",
        range(2, MANY),
        (
            "lag | how_long | how_many unit | how_much | when ... (move|reach) | time_word | behind | and how_far",
            f"lag|move|reach|pass|behind|later|earlier|after|before|between|from|how_far|{CAUSAL}|relation",
            "lag|how_long|unit|when|time_word|behind|how_far|later|earlier|influence|influenced",
        ),
        f"{_TRAVEL}|{CAUSAL}|{_PAIR}|lag|how_long|how_many|how_much|how_far|unit|time_word|behind|later|earlier|after"
        "|before|than|until|duration|now|usual|statistic=mean",
    ),
    # What will A be in 6 hours?
    Frame(
        "forecast",
        ONE,
        ("forecast | tomorrow | next (duration|unit|of node) | duration next",),
        "forecast|tomorrow|next|duration|unit|using|change|trend|how_much|how_many|how_large",
    ),
    # What role does A play?
    Frame("role", ONE, ("role",), "role|describe|event|cause|relation|or"),
    # Which node has the most connections?
    Frame(
        "layout",
        NONE,
        ("layout|edge|relation|cause", _WITHOUT(_VALUES)),
        f"layout|{_STRUCTURE}|no|without|highest=sum|describe",
    ),
    # Which of A and B drives C?
    Frame("drivers", range(3, MANY), ("node (and|or) node ... influence ... node",), "influence|or"),
    # Does A drive B, or the reverse? Do changes at A show up at B?
    Frame(
        "drive",
        TWO,
        ("direction | ^ aux=present ... change=any | relation _ (other|either)",),
        f"{_TRAVEL}|{CAUSAL}|{_PAIR}",
    ),
    # Which comes first, A or B? Can A predict B? A -> B?
    Frame("drive", TWO, ("which ... move first | node ... forecast node | ^ node to node stop? $",), _PAIR),
    # By which route did the flood reach A?
    Frame(
        "path",
        range(1, MANY),
        ("path | direction | how ... (reach|move)", f"{EVENT}|{CAUSAL}|used=time"),
        f"{_TRAVEL}|{CAUSAL}|direction|before|number",
    ),
    # What did the surge at A cause? Where did the surge at A go?
    Frame(
        "effects",
        ONE,
        (f"what aux ... {EVENT} ... node cause | (where|how_far) ... {EVENT} _ from? node (verb|move|spread)",),
        f"{_TRAVEL}|how_far|cause",
    ),
    # What caused the surge at A?
    Frame(
        "source",
        range(1, MANY),
        ("cause | explain | behind | happen relation? before", f"{EVENT}|happen|used=time"),
        _SOURCE,
    ),
    # Where did the surge at A start? What drove the rise at A?
    Frame("source", ONE, (f"(where|which) ... begin | influence ... (used=time|{EVENT})",), _SOURCE),
    # Did the flood at A reach B?
    Frame("source", TWO, (f"^ aux ... {EVENT} ... (reach|move|begin|spread)",), _SOURCE),
    # Is there a path from A to B?
    Frame(
        "connected",
        TWO,
        (
            "edge|path|how_far|relation|feed|reach | how ... from node to node",
            _WITHOUT(f"cause | how aux node | narrative | other | either | {_COMMON_RELATIVE}"),
        ),
        f"{_STRUCTURE}|how_far|reach",
    ),
    # Is B influenced by A?
    Frame(
        "drive",
        range(2, 4),
        (f"{CAUSAL}|related|edge|relation|spread", _WITHOUT(_COMMON_RELATIVE)),
        f"{CAUSAL}|{_PAIR}|{_TRAVEL}|duration",
    ),
    # Which nodes does A affect?
    Frame(
        "effects",
        ONE,
        (
            "(influenced|reach|cause=passive) ... node | effect _ node | node _ (influence|reach|spread)",
            "which|what|where|effect",
            _WITHOUT("node _ influenced | reach _ it"),
        ),
        f"{_TRAVEL}|{CAUSAL}",
    ),
    # What drives A?
    Frame("drivers", ONE, ("influence|influenced|explain",), f"{CAUSAL}|explain|main|highest=sum|relation=upstream"),
    # What lies downstream of A? Where does A flow?
    Frame(
        "downstream",
        ONE,
        (
            "relation=downstream | relation=children | node _ direct? feed | feed by node | (after|compare=<) node"
            "| where aux node measure stop? $",
            _WITHOUT(f"node _ feed by | {_VALUES}"),
        ),
        f"{_STRUCTURE}|next|after|compare=<",
    ),
    # What feeds A?
    Frame(
        "upstream",
        ONE,
        (
            "relation=upstream | relation=parents | feed | (before|compare=>) node | where ... (from|cause)",
            _WITHOUT(_VALUES),
        ),
        f"{_STRUCTURE}|before|compare=>|cause",
    ),
    # What is A connected to?
    Frame("neighbours", ONE, ("relation=neighbours|edge", _WITHOUT("measure")), _STRUCTURE),
    # Is A rising?
    Frame(
        "trend",
        range(MANY),
        ("trend | ^ aux ... (change|worst=higher|best=higher) | how aux ... change", "^ (?!which|where)"),
        "trend|change|or|describe|periodic trend|worst=higher|best=higher|each",
    ),
    # Explain the flood of August 2005.
    Frame("source", NONE, ("cause|explain|describe|happen | where ... begin", "event"), f"{_SOURCE}|describe"),
    # Any anomalies at A? When did the flood at A start?
    Frame(
        "events",
        range(MANY),
        ("event | begin to change=rise | happen ... node", _WITHOUT("which | where | begin to change=fall")),
        "how_long (_ (event|node))* _ last | event|change|begin|end|reach|spread|how_many|how_often|how_long"
        "|describe|or",
    ),
    # Describe the network. How many nodes are there?
    Frame(
        "overview",
        NONE,
        (
            "describe|happen|explain|extent|how_long | (what|which) time_word"
            "| ^ how_many node_word aux? in? network? stop? $",
        ),
        "describe|explain|extent|time_word|how_long|how_many|best|statistic=range",
    ),
    # Tell me about A.
    Frame("role", ONE, ("describe | ^ what aux node stop? $",), "describe"),
)


def parse_analysis(question: Question) -> Query | list[Token]:
    """Return the query of the first frame that accounts for every token.

    If there is none, return the tokens that the best-fitting frame leaves over; an empty list if no frame applies.
    """
    clause = question.clause
    nodes = list(dict.fromkeys(clause.get_values("node")))
    if not nodes and question.default_nodes:
        nodes = [question.context.names.index(name) for name in question.default_nodes.names]
    if (
        question.times.ends
        and clause.has("^ aux=past ... (change=rise|change=fall)")
        and not clause.has("trend|node ... node")
    ):
        return []  # "did it fall from 2006 to 2007" compares the two ends
    leftovers = []
    for frame in FRAMES:
        if len(nodes) not in frame.node_counts or not all(map(clause.has, frame.patterns)):
            continue
        remainder = Clause(clause.tokens)
        remainder.take_all(frame.allowed)
        remainder.take_all(_COMMON)
        leftovers.append([token for token in remainder.tokens if token.tag not in OPTIONAL_TAGS])
        if not leftovers[-1]:
            return _build_query(frame.analysis, question, nodes)
    return min(leftovers, key=len, default=[])


def order_cause_first(clause: Clause) -> list[int]:
    """Return the nodes of `clause` in the direction of the influence that it speaks of."""
    nodes = list(dict.fromkeys(clause.get_values("node")))
    via = clause.find("(path|to) node") if len(nodes) > 2 else None
    intermediate = [via[1].value] if via and via[0].text.lower() in ("via", "through", "by way of") else []
    ends = [node for node in nodes if node not in intermediate]
    origin = clause.find("(from|behind|after|cause=passive|relation=downstream of|later ... than|lag=behind) _ node")
    if origin and origin[-1].value in ends:
        ends.sort(key=lambda node: node != origin[-1].value)
    elif clause.has(
        "node ... (influenced|feed by|begin (at|in)) ... node | node lag=verb node | lag=verb _ node than node"
    ):
        ends.reverse()
    return [*ends[:-1], *intermediate, *ends[-1:]]


def _build_query(analysis: str, question: Question, nodes: list[int]) -> Query:
    clause, times = question.clause, question.times
    if len(times.sides) > 1:
        raise UnsupportedQuestionError(f"a question of the type '{analysis}' takes one time; ask about each by itself")
    fields: dict[str, Any] = {"steps": times.sides[0], "is_yes_no": question.is_yes_no}
    if analysis in ("source", "path", "effects", "what_if", "events"):
        fields["event"] = _get_event(question)
    if analysis in ("lag", "drive", "connected"):
        nodes = order_cause_first(clause) or nodes
        is_symmetric = clause.has("or|between|direction|related|other|either|node (and|with) node|relation=neighbours")
        is_open_lag = analysis == "lag" and not question.is_yes_no and not clause.has("from node")
        fields["is_directed"] = not (is_symmetric or is_open_lag or clause.has("node _ edge to node"))
        fields["duration"] = next(iter(clause.get_values("duration")), None)
    if analysis == "drive":
        nodes = [nodes[0], nodes[-1]]
    elif analysis in ("source", "path") and len(nodes) > 1:
        nodes = _order_effect_first(clause)
    elif analysis == "drivers":
        nodes = [nodes[-1], *nodes[:-1]]
    elif analysis == "what_if":
        nodes = _order_change_first(clause, nodes)
        fields["is_directed"] = not clause.has("between")
    elif analysis == "forecast":
        fields |= _get_forecast_fields(question)
    elif analysis in ("connected", "upstream", "downstream"):
        is_edge = any(token.text.lower() in ("edge", "adjacent") for token in clause.tokens)
        fields["is_direct"] = is_edge or clause.has("direct|next|relation=neighbours")
    names = [question.context.names[node] for node in nodes]
    is_particular = times.is_set or clause.has("aux=past|peak ... peak")
    if analysis == "lag" and len(nodes) == 2 and clause.has("peak") and is_particular and not fields["duration"]:
        fields["event"] = "surge" if clause.has("peak=max") else "drop"
    return Query(analysis=analysis, nodes=NodeSelection(names=names), **fields)


def _get_event(question: Question) -> str | None:
    clause, signs = question.clause, set()
    if clause.has("event=surge|peak=max|change=rise|change=jump|high|highest=max|statistic=max"):
        signs.add(1)
    if clause.has("event=drop|peak=min|change=fall|low|lowest|statistic=min") and not clause.has("if"):
        signs.add(-1)
    if match := clause.find("event=bad|worst"):
        signs.add(question.get_bad_sign(match[0].text))
    if len(signs) > 1 and clause.has("lowest|highest"):
        raise UnsupportedQuestionError("only the largest event in a time range is traced; give the time of this one")
    return {1: "surge", -1: "drop"}.get(sum(signs))


def _order_effect_first(clause: Clause) -> list[int]:
    nodes = order_cause_first(clause)
    struck = {
        match.get_value("node")
        for match in Clause(clause.tokens).take_all(f"{EVENT} used? (at|in|of) node | node {EVENT}")
    }
    if len(struck) == 1 and not clause.has(
        f"reach|move|spread|^ aux {EVENT} _ node (cause|influence)|node {EVENT} cause"
    ):
        return sorted(dict.fromkeys(clause.get_values("node")), key=lambda node: node not in struck)
    return nodes[::-1]


def _order_change_first(clause: Clause, nodes: list[int]) -> list[int]:
    """Return the ends of the edge, or the removed node twice, and then the nodes whose outcome is asked about."""
    if edge := clause.find("node to node | between node and node | node (remove|not) feed to? node"):
        change = edge.get_values("node")
    elif removed := clause.find("(if|remove|without) ... node"):
        change = [removed[-1].value] * 2
    else:
        change = [nodes[0]] * 2
    return [*change, *(node for node in nodes if node not in change)]


def _get_forecast_fields(question: Question) -> dict[str, Any]:
    clause, time_index, window = question.clause, question.context.time_index, question.times.window
    durations = clause.get_values("duration") + [Duration(unit=unit) for unit in clause.get_values("unit")]
    durations += [Duration(unit="day")] * clause.has("tomorrow")
    if len(durations) > 1:
        raise InputError("a forecast takes one horizon")
    fields: dict[str, Any] = {"duration": durations[0] if durations else None}
    is_history = window and (window[0] <= 0 or clause.has("(using|by|from) _ used=time"))
    if window and is_history and window[1] <= time_index.step_count:
        fields["steps"] = (make_time_filter(time_index, window[1], None),)
    return fields
