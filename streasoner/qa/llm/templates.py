"""Which of its question templates a model trained from scratch can be asked in place of a query."""

from collections.abc import Collection

from streasoner.qa.query import Query, TimeFilter

TEMPLATES_BY_ANALYSIS = {
    "source": ("source", "upstream"),
    "path": ("path",),
    "lag": ("lag", "direction_lag"),
    "drive": ("influence", "direction"),
    "what_if": ("cut_edge", "remove_source"),
    "role": ("entity",),
    "overview": ("system",),
    "forecast": ("forecast",),
}
TEMPLATES_WITHOUT_GRAPH = ("lag", "direction_lag", "influence", "direction", "system", "forecast")


def select_template(query: Query, known: Collection[str], has_graph: bool) -> str | None:
    """Return the name of the template among `known` that stands for `query`, or None if there is none."""
    names, has_window = query.nodes.names, bool(query.get_steps(TimeFilter))
    templates = TEMPLATES_BY_ANALYSIS.get(query.analysis, ())
    if (query.analysis == "source" and not names) or (query.analysis == "lag" and len(names) > 2):
        return None
    if query.analysis == "what_if":
        templates = (templates[names[0] == names[1]],)
    elif (query.analysis == "lag" and not (query.is_directed or has_window)) or (
        query.analysis == "drive" and not (has_graph and has_window)
    ):
        templates = templates[::-1]
    usable = (name for name in templates if name in known and (has_graph or name in TEMPLATES_WITHOUT_GRAPH))
    return next(usable, None)
