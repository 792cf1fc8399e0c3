"""Sentences that say why an option is wrong."""

from bench.traces.compact import format_step_count, format_window
from bench.traces.prose.context import ProseContext, join_phrases
from bench.traces.prose.signatures import (
    REGIME_EXPECTATIONS,
    ROLE_EXPECTATIONS,
    TREND_EXPECTATIONS,
    measure_role_evidence,
)
from bench.traces.steps import EliminationStep, Reason
from synth.generators.domain import REGIMES, ROLES, TRENDS


def describe_elimination(step: EliminationStep, context: ProseContext) -> str:
    """Return the sentence that rejects the option of `step`."""
    label, text = context.format_option_label(step.option_index), context.item.options[step.option_index]
    first, last = (f"Node {step.nodes[index]}" if step.nodes else "" for index in (0, -1))
    period = f" in {format_window(step.window)}" if step.window else ""
    match step.reason:
        case Reason.NO_EVENT:
            return f"{label} fails because {first} has no event{period}."
        case Reason.NO_EDGE:
            return f"{label} fails because there is no edge from {first} to {last}{period}."
        case Reason.NO_PATH:
            return f"{label} is impossible, since no path leads from {first} to {last}."
        case Reason.WRONG_ORDER:
            return f"{label} has the order wrong: {first} does not move before {last}{period}."
        case Reason.RELAY:
            return f"{label} names {first}, which only relays an event that had begun further up."
        case Reason.OFF_ROUTE:
            return f"{label} names {first}, which is upstream but not on the route that this event took."
        case Reason.SMALLER_OWN_EVENT:
            return f"{label} fits less well: once their inputs are subtracted, {first} changes less than {last}."
        case Reason.EDGE_INACTIVE:
            return f"{label}, {text}, has no matching change at {first} beforehand, so it does not need the edge."
        case Reason.EDGE_ACTIVE:
            return f"{label}, {text}, repeats an earlier change at {first}, so it depends on the edge."
        case Reason.WRONG_SIGN:
            needed, observed = ("drops", "upwards") if context.features.sign > 0 else ("surges", "downwards")
            return f"{label} needs {needed}, but the events point {observed}."
        case Reason.WRONG_ROLE:
            has_parents = bool(context.item.observation.parents(step.nodes[0]))
            return f"{label} ({text}) needs {'no' if has_parents else 'an'} incoming edge, unlike {first}."
        case Reason.WRONG_TREND:
            return f"For {label} ({text}) the baseline would have to {TREND_EXPECTATIONS[TRENDS[step.value]]}."
        case Reason.WRONG_REGIME:
            claims = zip(context.item.letters, context.item.query.claims, strict=True)
            letters = join_phrases(letter for letter, value in claims if value[0] == step.value)
            expectation = REGIME_EXPECTATIONS[REGIMES[step.value]]
            return f"The system of options {letters} would {expectation}, which these series do not."
        case Reason.WRONG_BEHAVIOUR:
            return _describe_wrong_behaviour(f"{label} ({text})", step.nodes[0], ROLES[step.value], context)
        case Reason.LAG_TOO_SHORT | Reason.LAG_TOO_LONG:
            delay = format_step_count(step.value) if step.value else "less than a step"
            timing = "sooner" if step.reason is Reason.LAG_TOO_SHORT else "later"
            return f"With a delay of {delay} ({label}), {last} would respond {timing} than it does."


def _describe_wrong_behaviour(option: str, node: int, role: str, context: ProseContext) -> str:
    sentence = f"{option} would {ROLE_EXPECTATIONS[role]}"
    if role == "relay":
        return f"{sentence}, which leaves this behaviour unexplained."
    evidence, rank = measure_role_evidence(node, role, context)
    if rank <= 2:
        return f"{sentence}. {evidence}, which is suggestive, but weaker than the other evidence."
    return f"{sentence}, yet {evidence}."
