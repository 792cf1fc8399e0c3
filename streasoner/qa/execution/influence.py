"""Whether one node drives another, and with what lag."""

from itertools import pairwise

import numpy as np

from bench.item import Span
from bench.timeseries.peaks import RESPONSE_STEPS
from streasoner.qa.analysis.context import AnalysisContext, join_words
from streasoner.qa.analysis.lags import LagEstimate, estimate_lag, find_peak_delay
from streasoner.qa.analysis.matching import MIN_SHAPE_CORRELATION
from streasoner.qa.analysis.routes import NO_GRAPH, check_route
from streasoner.qa.query import Query
from streasoner.qa.results import AnalysisResult, Check, Facts, make_check, merge_results
from streasoner.qa.time_index import Window

MAX_CANDIDATE_DRIVERS = 40
LAG_TOLERANCE = 0.15  # of the lag, and at least one step


def answer_lag(context: AnalysisContext, query: Query, nodes: list[int], window: Window | None) -> AnalysisResult:
    """Estimate the lag between each two consecutive `nodes` or, if `query.event` is set, the delay of one peak."""
    if query.event is None:
        return merge_results([answer_influence(context, query, list(pair), window) for pair in pairwise(nodes)])
    source, target = nodes[0], nodes[-1]
    if not query.is_directed and not context.find_route(source, target) and context.find_route(target, source):
        source, target = target, source
    cause, effect = find_peak_delay(context, source, target, window, query.sign)
    delay = effect.peak - cause.peak
    detail = f"{context.format_event(cause)}, and {context.format_event(effect)}."
    relation = "after" if delay >= 0 else "before"
    answer = f"{context.time_index.format_duration(abs(delay))} {relation} {context.names[source]}: {detail}"
    checks = [check_route(context, source, target, window), make_check("order", delay >= 0 or None, detail)]
    return AnalysisResult(answer, checks, [detail], [cause.span, effect.span], Facts(duration=delay))


def answer_influence(context: AnalysisContext, query: Query, nodes: list[int], window: Window | None) -> AnalysisResult:
    """Say whether the first of `nodes` drives the last, by the graph and by the estimated lag."""
    source, target = nodes[0], nodes[-1]
    estimate = estimate_lag(context, source, target, window)
    is_path_reversed = not context.find_route(source, target) and context.find_route(target, source)
    if not query.is_directed and (estimate.direction == -1 or (not estimate.direction and is_path_reversed)):
        source, target = target, source
        estimate = estimate_lag(context, source, target, window)
    answer, checks = _judge_influence(context, query, (source, target), window, estimate)
    return AnalysisResult(answer, checks, [check.detail for check in checks], estimate.evidence)


def answer_drivers(context: AnalysisContext, query: Query, nodes: list[int], window: Window | None) -> AnalysisResult:
    """Say which nodes drive `nodes[0]`: of the other `nodes`, or else of its parents."""
    node, name, bounds = nodes[0], context.names[nodes[0]], context.time_index.clip(window)
    if len(nodes) > 1:
        return merge_results([answer_influence(context, query, [other, node], window) for other in nodes[1:]])
    others = (
        context.get_graph(window).predecessors(node) if context.has_graph else set(range(len(context.names))) - {node}
    )
    candidates = context.limit_nodes(
        context.sort_by_range(others, bounds), MAX_CANDIDATE_DRIVERS, "with the largest range"
    )
    if not candidates:
        check = make_check("path", True, f"No edge leads into {name}.")
        return AnalysisResult(f"No measured node: no edge leads into {name}.", [check], facts=Facts(nodes=()))
    estimates = {other: estimate_lag(context, other, node, window) for other in candidates}
    leaders = [other for other in candidates if estimates[other].direction == 1]
    leaders.sort(key=lambda other: -context.get_lead(other, node, window).correlation)
    listed = join_words(
        [f"{context.names[other]} ({format_lag(context, estimates[other])} ahead)" for other in leaders]
    )
    evidence = list(dict.fromkeys(span for other in leaders[:5] for span in estimates[other].evidence))
    reasoning = [estimates[other].detail for other in (leaders or candidates)[:6]]
    checks = [make_check("order", True, estimates[other].detail) for other in leaders[:6]]
    if not context.has_graph:
        answer = f"Cannot tell without a graph. Nodes that lead {name}: {listed}."
        return AnalysisResult(answer, [make_check("path", None, NO_GRAPH), *checks], reasoning, evidence)
    path = make_check("path", True, f"{name} is fed by {context.format_node_list(candidates)}.")
    undecided = [other for other in candidates if other not in leaders]
    if not leaders:
        answer = (
            f"Cannot tell: {name} is fed by {context.format_node_list(undecided)}, but none of them clearly leads it."
        )
        evidence = [Span(other, *bounds) for other in (*undecided[:4], node)]
        return AnalysisResult(answer, [path, make_check("order", None, reasoning[0])], reasoning, evidence)
    answer = f"{listed}."
    if undecided:
        answer += f" For {context.format_node_list(undecided)}, also feeding it, the data do not tell."
    return AnalysisResult(answer, [path, *checks], reasoning, evidence, Facts(nodes=tuple(leaders)))


def format_lag(context: AnalysisContext, estimate: LagEstimate) -> str:
    """Return the size of the lag of `estimate`, as in "about 3 hours"."""
    return f"about {context.time_index.format_duration(max(round(abs(estimate.lag or 0)), 1))}"


def check_lag(context: AnalysisContext, estimate: LagEstimate, claimed_lag: float) -> Check:
    """Check `claimed_lag`, in steps. It may include or omit the time that a node takes to respond."""
    if estimate.lag is None:
        return make_check("lag", None, "No lag can be estimated.")
    lag = abs(estimate.lag)
    tolerance = max(1.0, LAG_TOLERANCE * lag)
    low, high = sorted((abs(estimate.low), abs(estimate.high)))
    holds: bool | None = lag - RESPONSE_STEPS - tolerance <= claimed_lag <= lag + tolerance
    if not holds and low <= claimed_lag <= high:
        holds = None
    claimed = context.time_index.format_duration(claimed_lag)
    return make_check("lag", holds, f"{claimed} is claimed, and {format_lag(context, estimate)} is measured.")


def are_correlated(context: AnalysisContext, first: int, second: int, window: Window | None) -> bool:
    """Return whether two series look related, shared cycles and trends included."""
    if context.get_lead(first, second, window).is_significant:
        return True
    x, y = (context.get_signal(node).filled[slice(*context.time_index.clip(window))] for node in (first, second))
    return bool(np.ptp(x) and np.ptp(y) and np.corrcoef(x, y)[0, 1] > MIN_SHAPE_CORRELATION)


def _judge_influence(
    context: AnalysisContext, query: Query, pair: tuple[int, int], window: Window | None, estimate: LagEstimate
) -> tuple[str, list[Check]]:
    source, target = pair
    first, second, lag = context.names[source], context.names[target], format_lag(context, estimate)
    path, reverse_path = check_route(context, source, target, window), check_route(context, target, source, window)
    confirmed, unclear = make_check("order", True, estimate.detail), make_check("order", None, estimate.detail)
    order = confirmed if estimate.direction else unclear
    yes, no = ("Yes. ", "No. ") if query.is_yes_no else ("", "")
    observed = {
        1: f"{second} follows {first} by {lag}",
        -1: f"{first} follows {second} by {lag}",
        0: f"{first} and {second} move together, so neither can be seen to lead",
        None: f"the series show no clear lead of {first} over {second}",
    }[estimate.direction]
    if not context.has_graph:
        caveat = ", but without a graph that may be a common cause" if estimate.direction else ""
        return f"Cannot tell: {observed}{caveat}.", [path, order]
    if estimate.direction == 1 and path.outcome == "passed":
        if query.duration:
            suggested = context.time_index.convert_to_steps(query.duration.length, query.duration.unit)
            yes = yes if check_lag(context, estimate, suggested).outcome == "passed" else no
        intermediate = (context.find_route(source, target, window) or [])[1:-1]
        via = f" through {context.format_node_list(intermediate)}" if intermediate else ""
        if query.analysis == "lag":
            return f"{yes}{lag.capitalize()}, from {first} to {second}{via}.", [path, order]
        return f"{yes}{first} drives {second}{via}, with a lag of {lag}.", [path, order]
    if estimate.direction == -1 and reverse_path.outcome == "passed":
        return f"{no}It is the other way round: {second} drives {first}, with a lag of {lag}.", [reverse_path, order]
    if path.outcome == "passed":
        return f"Cannot tell: the graph has a path from {first} to {second}, but {observed}.", [path, unclear]
    is_unlinked = reverse_path.outcome == "failed"
    if estimate.direction is not None or (is_unlinked and are_correlated(context, source, target, window)):
        observed = observed if estimate.direction else f"{first} and {second} are correlated"
        answer = f"Cannot tell: {observed}, but the graph has no path from {first} to {second}. They may share a cause."
        return answer, [path._replace(outcome="unclear"), order]
    # A question about the lag takes a path for granted, so its absence contradicts the question.
    checks = [path._replace(outcome="failed" if query.analysis == "lag" else "passed"), confirmed]
    if is_unlinked:
        return f"{no}Neither drives the other: no path joins {first} and {second}, and neither clearly leads.", checks
    return f"{no}The graph has no path from {first} to {second}, only from {second} to {first}, and {observed}.", checks
