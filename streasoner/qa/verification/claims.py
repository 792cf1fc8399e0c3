"""What an answer claims, and the checks of those claims for each type of question."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from streasoner.qa.analysis import causes, counterfactuals, forecasts
from streasoner.qa.analysis.context import AnalysisContext
from streasoner.qa.analysis.lags import estimate_lag
from streasoner.qa.analysis.routes import check_route
from streasoner.qa.execution import influence, shapes
from streasoner.qa.executor import get_forecast_task, resolve_target
from streasoner.qa.parsing.analyses import order_cause_first
from streasoner.qa.parsing.tokenizer import Tokenizer
from streasoner.qa.parsing.tokens import Clause, Token
from streasoner.qa.query import Query, flatten_tests
from streasoner.qa.results import AnalysisResult, Check, UnanswerableQuestionError, make_check
from streasoner.qa.time_index import Window

VALUE_TOLERANCE = 0.01
TREND_PATTERNS = {
    "": r"\b(flat|stable|steady|constant|no (\w+ )?trend)\b",
    "swell": r"\bswells?\b|rises? and then falls?",
    "cycle": r"\b(cycl|periodic|oscillat|season)",
    "rise": r"\b(rises?|rising|increas|upward|grow)",
    "fall": r"\b(falls?|falling|decreas|downward|declin)",
}


@dataclass(frozen=True)
class Claim:
    """The content of an answer, in the nodes and steps of the user's network.

    Attributes:
        text: The answer in lower case.
        clause: Its tokens.
        duration: The first length of time in it, in steps.
    """

    text: str
    clause: Clause
    window: Window | None
    duration: float | None

    @property
    def nodes(self) -> list[int]:
        """The nodes that are named, in order."""
        return list(dict.fromkeys(self.clause.get_values("node")))

    @property
    def numbers(self) -> list[Token]:
        """The numbers, including those that may be node names."""
        return [
            token
            for token in self.clause.tokens
            if token.tag == "number" or (token.tag == "node" and token.text.isdecimal())
        ]

    @property
    def is_affirmative(self) -> bool | None:
        """True if the answer opens with "yes", False if with "no", and otherwise None."""
        match = re.match(r"\W*(yes|no)\b", self.text)
        return match[1] == "yes" if match else None


def read_claim(context: AnalysisContext, text: str, day_first: bool | None = None) -> Claim:
    """Return the claim of the answer `text` about the network of `context`."""
    tokens = Tokenizer(context.observation, day_first).tokenize(text, correct_typos=False)
    durations = [
        context.time_index.convert_to_steps(one.length, one.unit) for one in Clause(tokens).get_values("duration")
    ]
    periods = Clause(tokens).get_values("period")
    window = (min(one.window[0] for one in periods), max(one.window[1] for one in periods)) if periods else None
    return Claim(text.lower(), Clause(tokens), window, next(iter(durations), None))


def check_claim(
    context: AnalysisContext, query: Query, result: AnalysisResult, claim: Claim, other_values: Sequence[float] = ()
) -> list[Check]:
    """Check `claim` as an answer to `query`, whose measured answer is `result`.

    The claim may also state `other_values`, which answer the other parts of the question.

    Returns:
        The checks; none if the claim holds nothing that can be tested.
    """
    if result.facts.values:
        result = replace(result, facts=result.facts._replace(values=(*result.facts.values, *other_values)))
    try:
        checks = _check_by_analysis(context, query, result, claim)
    except UnanswerableQuestionError as error:
        checks = list(error.result.checks)
    unknown = [token for token in claim.clause.tokens if token.value == "name"]
    if query.analysis not in ("role", "overview", "trend"):  # in a description, a capital letter marks no name
        matches = Clause(claim.clause.tokens).take_all("(at|from|by|to) unknown | ^ unknown stop? $")
        unknown += [token for match in matches for token in match if token.tag == "unknown" and token.text[0].isupper()]
    unknown = [token for token in unknown if token.text.lower() != "yes"]
    return [make_check("nodes", False, f"No node is named '{unknown[0].text}'."), *checks] if unknown else checks


def _check_by_analysis(context: AnalysisContext, query: Query, result: AnalysisResult, claim: Claim) -> list[Check]:
    if query.analysis == "forecast":
        node, cut, horizon = get_forecast_task(context, query)
        return forecasts.check_forecast(context, node, cut, [read_number(token) for token in claim.numbers], horizon)
    if claim.window and (claim.window[1] <= 0 or claim.window[0] >= context.time_index.step_count):
        extent = context.time_index.format_window(context.full_window)
        return [make_check("time", False, f"The answer's time is not in the record, which runs {extent}.")]
    nodes, window = resolve_target(context, query)
    others = [node for node in claim.nodes if node not in nodes[:2]]
    match query.analysis:
        case "source" if query.is_yes_no and claim.is_affirmative is not None and result.facts.is_true is not None:
            return [make_check("answer", claim.is_affirmative == result.facts.is_true, result.answer)]
        case "source" if nodes and claim.nodes:
            origin = next((node for node in order_cause_first(claim.clause) if node != nodes[0]), nodes[0])
            return causes.check_root_cause(context, nodes[0], window, query.sign, origin)
        case "path" if set(claim.nodes) - {nodes[0]}:
            return causes.check_path(context, nodes[0], window, query.sign, claim.nodes)
        case "what_if" if claim.nodes:
            claimed = others[0] if others else claim.nodes[-1]
            return counterfactuals.check_what_if(context, (nodes[0], nodes[1]), claimed, claim.window or window)
        case "lag" | "drive" if query.event is None:
            return _check_influence(context, query, (nodes[0], nodes[-1]), claim.window or window, claim)
        case "trend" | "role" if len(nodes) == 1:
            return _check_description(context, nodes[0], context.time_index.clip(window), claim)
        case "overview":
            return _check_overview(context, context.time_index.clip(window), claim)
    return _check_facts(query, result, claim, {context.names.index(name) for name in _get_given_names(query)})


def read_number(token: Token) -> float:
    """Return the number that a `number` token, or a numeric node name, spells."""
    return token.value if token.tag == "number" else float(token.text)


def matches_value(token: Token, value: float) -> bool:
    """Return whether the number `token` is `value`, within VALUE_TOLERANCE or the rounding of its last digit."""
    decimals = len(token.text.partition(".")[2])
    rounding = 0.5 * 10.0**-decimals if decimals or abs(value) >= 10 else 0
    is_count = float(value).is_integer() and read_number(token) % 10 != 0
    return abs(abs(read_number(token)) - abs(value)) <= max(0 if is_count else VALUE_TOLERANCE * abs(value), rounding)


def _get_given_names(query: Query) -> list[str]:
    """Return the names that an answer may repeat from the question without claiming them."""
    names = [query.nodes.anchor, query.reference, *query.nodes.exclude]
    names += [] if query.ranking or query.having else query.nodes.names
    return [name for name in names if name is not None]


def _check_facts(query: Query, result: AnalysisResult, claim: Claim, given_nodes: set[int]) -> list[Check]:
    facts, outcomes = result.facts, {}
    if facts.is_true is not None and claim.is_affirmative is not None:
        outcomes["answer"] = claim.is_affirmative == facts.is_true
    thresholds = [condition.value for condition in flatten_tests(query.predicate)] + [
        query.percentile,
        query.having and query.having.value,
    ]
    values = [token for token in claim.numbers if read_number(token) not in thresholds]
    values = [token for token in values if token.tag == "number" or token.value not in given_nodes]
    if facts.nodes is not None:
        is_value = {
            token.value
            for token in values
            if token.tag == "node" and any(matches_value(token, value) for value in facts.values)
        }
        named = [
            node for node in claim.nodes if node not in given_nodes and (node in facts.nodes or node not in is_value)
        ]
        if named:
            is_single = query.ranking is not None and query.ranking.count in (1, None)
            outcomes["nodes"] = named[0] in facts.nodes if is_single else set(named) == set(facts.nodes)
        values = [token for token in values if token.tag == "number" or token.value not in named]
    if facts.values and values:
        outcomes["value"] = all(any(matches_value(token, value) for value in facts.values) for token in values)
    if facts.duration is not None and claim.duration is not None:
        tolerance = max(0.5, VALUE_TOLERANCE * abs(facts.duration))
        is_period_count = any(duration.length in facts.values for duration in claim.clause.get_values("duration"))
        outcomes["duration"] = is_period_count or abs(claim.duration - abs(facts.duration)) <= tolerance
    if facts.windows and claim.window:
        outcomes["time"] = any(claim.window[0] < stop and start < claim.window[1] for start, stop in facts.windows)
    return [make_check(name, bool(holds), result.answer) for name, holds in outcomes.items()]


def _check_influence(
    context: AnalysisContext, query: Query, pair: tuple[int, int], window: Window | None, claim: Claim
) -> list[Check]:
    chain = order_cause_first(claim.clause) if len(claim.nodes) > 1 else list(pair)
    is_reversed = bool(re.search("other way|reverse", claim.text))
    if re.search(r"\b(neither|unrelated|independent)\b", claim.text):
        return [_check_denial(context, *ends, window) for ends in (pair, pair[::-1])]
    if (claim.is_affirmative is False or claim.clause.has("not|no (edge|influence)")) and not is_reversed:
        return [_check_denial(context, chain[0], chain[1], window)]
    lag = claim.duration
    if lag is None and query.analysis == "lag":
        lag = next((token.value for token in claim.numbers if token.tag == "number"), None)
    if len(claim.nodes) < 2 and (is_reversed or (query.analysis == "drive" and claim.nodes == [pair[1]])):
        chain.reverse()
    elif not claim.nodes and lag is None and claim.is_affirmative is None:
        return []
    if {chain[0], chain[-1]} != set(pair):
        claimed, asked = context.format_node_list(chain), context.format_node_list(pair)
        return [make_check("nodes", False, f"The answer is about {claimed}, and the question about {asked}.")]
    estimate = estimate_lag(context, chain[0], chain[-1], window)
    path = check_route(context, chain[0], chain[-1], window)
    if path.outcome == "passed" and (len(chain) > 2 or claim.clause.has("direct")):
        absent = [edge for edge in pairwise(chain) if not context.get_graph(window).has_edge(*edge)]
        detail = f"no edge {context.format_path(absent[0])}" if absent else f"the path {context.format_path(chain)}"
        path = make_check("path", not absent, f"The graph has {detail}.")
    checks = [path, make_check("order", estimate.direction > 0 if estimate.direction else None, estimate.detail)]
    if claim.window and not context.get_signal(chain[0]).find_notable_events(context.time_index.clip(window)):
        time = context.time_index.format_window(claim.window)
        checks.append(make_check("event", None, f"{context.names[chain[0]]} has no marked event {time}."))
    return checks if lag is None else [*checks, influence.check_lag(context, estimate, lag)]


def _check_denial(context: AnalysisContext, source: int, target: int, window: Window | None) -> Check:
    """Check the claim that `source` does not drive `target`."""
    path, estimate = check_route(context, source, target, window), estimate_lag(context, source, target, window)
    is_unrelated = not (estimate.direction or influence.are_correlated(context, source, target, window))
    if path.outcome == "failed" and (estimate.direction == -1 or is_unrelated):
        return make_check("path", True, f"{path.detail} Nor does {context.names[source]} lead.")
    is_refuted = path.outcome == "passed" and estimate.direction == 1
    return make_check("order", False if is_refuted else None, f"{path.detail} {estimate.detail}")


def _check_description(context: AnalysisContext, node: int, window: Window, claim: Claim) -> list[Check]:
    checks = []
    if role := re.search(r"\b(an origin|a source|a receiver)\b", claim.text):
        if context.has_graph:
            holds = (role[0] == "a receiver") == bool(context.get_graph().in_degree(node))
            checks.append(make_check("path", holds, f"{context.names[node]} {shapes.format_position(context, node)}."))
        else:
            checks.append(make_check("path", None, "No graph was given."))
    text = claim.text.rpartition("whose level")[2]  # a name such as "Rising tide" is no claim
    claimed = next((trend for trend, pattern in TREND_PATTERNS.items() if re.search(pattern, text)), None)
    if claimed is not None:
        trend = shapes.classify_trend(context, node, window)
        holds = claimed == trend or (claimed == "cycle" and context.get_signal(node).period is not None)
        checks.append(
            make_check("trend", holds if holds or trend else None, f"{shapes.format_trend(context, node, window)}.")
        )
    return checks


def _check_overview(context: AnalysisContext, window: Window, claim: Claim) -> list[Check]:
    events = shapes.find_notable_events(context, list(range(len(context.names))), window, 0)
    if not events:
        return [make_check("event", None, "No event stands out.")]
    first, checks = min(events, key=lambda event: event.peak), []
    if words := Clause(claim.clause.tokens).take_all("event=surge|event=drop|change=rise|change=fall|change=jump"):
        is_surge = words[-1][0].value in ("surge", "rise", "jump")
        checks.append(make_check("event", is_surge == (first.sign > 0), f"The network's events are {first.label}s."))
    if match := claim.clause.find("(first|begin|from) (at|in) node"):
        peaks = [event.peak for event in events if event.node == match[-1].value]
        holds = bool(peaks) and min(peaks) <= first.peak + 1
        checks.append(make_check("order", holds, f"The first event: {context.format_event(first)}."))
    return checks
