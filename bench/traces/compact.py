"""The compact renderer: short fixed clauses, for a small model that is trained from scratch.

A node's number stays within three tokens of the value that is looked up for it. Node numbers and steps appear only in
the phrases that `bench.numbering` recognizes.
"""

from collections.abc import Iterable, Sequence
from string import ascii_uppercase as LETTERS

from bench.traces import steps as st

TREND_VERBS = {"cycle": "cycles", "rise": "rises", "fall": "falls", "swell": "swells midway"}
_ROLE_CLAUSES = {
    "relay": "follows its inputs",
    "storage": "responds slowly",
    "cycler": "oscillates by itself",
    "bottleneck": "has flat tops",
}
_REGIME_CLAUSES = {
    "runoff": "No daily cycle.",
    "rush_hour": "Two peaks a day.",
    "outbreak": "Whole counts.",
    "load": "One peak a day.",
}
_PROSE_ONLY_STEPS = (
    st.NearestLagStep,
    st.HopStep,
    st.OriginStep,
    st.EdgeDependenceStep,
    st.EliminationStep,
    st.OutlookStep,
)
_PEAK_PREFIXES = {"event": "", "first": "first ", "response": "also "}


def format_window(window: Sequence[int]) -> str:
    """Format the half-open `window` with both ends included: (30, 60) is "steps 30 to 59"."""
    return f"steps {window[0]} to {window[1] - 1}"


def format_node_list(nodes: Iterable[int]) -> str:
    return ", ".join(map(str, nodes)) or "none"


def format_step_count(count: int) -> str:
    return "1 step" if count == 1 else f"{count} steps"


def render_compact(steps: Iterable[st.TraceStep], answer_letter: str = "") -> str:
    """Render `steps` as one line. `answer_letter` follows the conclusion, as it follows an option in the prompt."""
    return " ".join(filter(None, (render_compact_step(step, answer_letter) for step in steps)))


def render_compact_step(step: st.TraceStep, answer_letter: str = "") -> str:
    """Return the clause for `step`, or "" for a step that only the prose renderer uses."""
    match step:
        case st.TextStep(text):
            return text
        case st.WindowStep(window):
            return f"In {format_window(window)}:"
        case st.PeakStep(node, step=None):
            return f"Node {node} is quiet."
        case st.PeakStep(node, _, peak_step, sign, role):
            return f"Node {node} {_PEAK_PREFIXES[role]}{'peaks' if sign > 0 else 'dips'} at {peak_step}."
        case st.ParentsStep(node, _, parents):
            return f"Node {node} fed by {format_node_list(parents)}."
        case st.OrderStep(leader):
            return f"Node {leader} leads."
        case st.LagStep(lag=lag):
            return "No match." if lag is None else f"The lag is {lag}."
        case st.SteadyLagStep(lag=lag):
            return "No steady lag." if lag is None else f"A steady lag of {lag}."
        case st.TrendStep(node, trend):
            return f"Node {node}, between events, {TREND_VERBS[trend]}."
        case st.MismatchStep():
            return "No match."
        case st.CommonCauseStep():
            return "A common cause."
        case st.DominanceStep(node):
            return f"Node {node} is larger."
        case st.TransferStep(source, target, lag):
            return f"Node {target} tracks Node {source} with a lag of {lag}."
        case st.OwnEventStep(node, event_step, sign):
            return f"Node {node} {'peaks' if sign > 0 else 'dips'} at {event_step} by itself."
        case st.SlowResponseStep(node):
            return f"Node {node} {_ROLE_CLAUSES['storage']}."
        case st.RoleStep(node, node_role):
            return f"Node {node} {_ROLE_CLAUSES[node_role]}."
        case st.RegimeStep(regime):
            return _REGIME_CLAUSES[regime]
        case st.CandidateStep(node, (start, stop)) if stop == start + 1:
            return f"Node {node} at step {start}:"
        case st.CandidateStep(node, window):
            return f"Node {node} in {format_window(window)}:"
        case st.RejectionStep(option_index):
            return f"Not that one ({LETTERS[option_index]});"  # as in the prompt, so the next option can be copied
        case st.StateStep(node, direction, offset_percent):
            return f"Node {node} is {direction} and {offset_percent:+d}% off its level."
        case st.AnnouncementStep(node, _, sign, steps_ahead, lag):
            return f"Node {node} will {'peak' if sign > 0 else 'dip'} in {format_step_count(steps_ahead + lag)}."
        case st.MissingGraphStep():
            return "No graph is given."
        case st.ConclusionStep(summary):
            return f"So {summary} ({answer_letter})." if answer_letter else f"So {summary}."
    if isinstance(step, _PROSE_ONLY_STEPS):
        return ""
    raise TypeError(f"no compact rendering for step type {type(step).__name__}; use TextStep for free text")
