"""Maps each trace step to its sentences."""

from collections.abc import Iterable

from bench.traces import steps as st
from bench.traces.compact import format_step_count, format_window
from bench.traces.prose import events, forecasts, signatures
from bench.traces.prose.context import ProseContext, join_nodes
from bench.traces.prose.options import describe_elimination


def render_prose(steps: Iterable[st.TraceStep], context: ProseContext) -> str:
    """Render `steps` as one paragraph about `context.item`."""
    return " ".join(filter(None, (_render_step(step, context) for step in steps)))


def _render_step(step: st.TraceStep, context: ProseContext) -> str:
    item = context.item
    match step:
        case st.TextStep(text):
            return text
        case st.WindowStep(window):
            return f"Consider {format_window(window)}."
        case st.CandidateStep(node, (start, stop)):
            if item.task != "T5":
                return ""  # the next step quotes this event
            period = f"at step {start}" if stop == start + 1 else f"in {format_window((start, stop))}"
            return f"Take Node {node} {period}."
        case st.PeakStep():
            return events.describe_peak(step, context)
        case st.ParentsStep():
            return events.describe_parents(step, context)
        case st.OrderStep(leader, follower, lag):
            return f"Node {leader} moves first, {format_step_count(lag)} ahead of Node {follower}."
        case st.LagStep():
            return events.describe_lag(step)
        case st.SteadyLagStep():
            return events.describe_steady_lag(step, context)
        case st.NearestLagStep(peak_lag, edge_lag):
            delay = format_step_count(edge_lag) if edge_lag else "under one step"
            return (
                f"A lag of {format_step_count(peak_lag)} between peaks is {context.delay_name} plus the reaction "
                f"of the receiving {context.site}, so the closest delay on offer is {delay}."
            )
        case st.HopStep():
            return events.describe_hop(step, context)
        case st.MismatchStep():
            return events.describe_mismatch(step)
        case st.DominanceStep(node, rivals):
            return f"The timing also suits {join_nodes(rivals)}, but Node {node} departs further from its own baseline."
        case st.CommonCauseStep():
            return events.describe_common_cause(step, context)
        case st.OriginStep():
            return events.describe_origin(step, context)
        case st.EdgeDependenceStep():
            return events.describe_edge_dependence(step)
        case st.TransferStep():
            return events.describe_transfer(step, context)
        case st.OwnEventStep():
            return events.describe_own_event(step, context)
        case st.SlowResponseStep(node):
            return f"Node {node} smears each input over several steps, which pushes its peaks later."
        case st.RegimeStep():
            return signatures.describe_regime(step, context)
        case st.RoleStep():
            return signatures.describe_role(step, context)
        case st.TrendStep():
            return signatures.describe_trend(step, context)
        case st.RejectionStep(option_index):
            return f"That rules out {context.format_option_label(option_index)}."
        case st.EliminationStep():
            return describe_elimination(step, context)
        case st.StateStep():
            return forecasts.describe_state(step, context)
        case st.AnnouncementStep():
            return forecasts.describe_announcement(step, context)
        case st.OutlookStep():
            return forecasts.describe_outlook(step, context)
        case st.MissingGraphStep():
            return "This depends on which nodes are connected, and no graph is given, so the answer is a best guess."
        case st.ConclusionStep():
            return f"The answer is {item.answer}: {item.options[item.letters.index(item.answer)]}."
    raise TypeError(f"no prose rendering for step type {type(step).__name__}; use TextStep for free text")
