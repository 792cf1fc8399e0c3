"""The check that the graph has a path between two nodes."""

from streasoner.qa.analysis.context import AnalysisContext
from streasoner.qa.results import Check, make_check
from streasoner.qa.time_index import Window

NO_GRAPH = "No graph was given, and without one a lead in time does not show a cause."


def check_route(context: AnalysisContext, source: int, target: int, window: Window | None) -> Check:
    """Check that the edges present in `window` form a path from `source` to `target`."""
    if not context.has_graph:
        return make_check("path", None, NO_GRAPH)
    if route := context.find_route(source, target, window):
        return make_check("path", True, f"The graph has the path {context.format_path(route)}.")
    when = " at that time" if context.find_route(source, target) else ""
    return make_check(
        "path", False, f"The graph has no path from {context.names[source]} to {context.names[target]}{when}."
    )
