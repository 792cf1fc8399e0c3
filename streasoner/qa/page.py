"""An answer or a network as HTML."""

from collections.abc import Sequence

import numpy as np
from markupsafe import Markup

from streasoner.qa.analysis.context import AnalysisContext
from streasoner.qa.figures.answer import PlottableAnswer, get_answer_nodes, render_figure
from streasoner.qa.figures.network import render_graph_figure, render_series_figure
from streasoner.qa.time_index import pluralize
from streasoner.reporting.templating import load_templates

MAX_TABLE_ROWS = 1000


def render_answer_page(answer: PlottableAnswer, whole: bool = True) -> str:
    """Return the text, figure, table and checks of an `Answer` as HTML.

    Args:
        answer: The answer.
        whole: Whether to return a self-contained document. Otherwise the result is a fragment for another page.
    """
    return render_answer_html(answer, render_inline_figure(answer), whole)


def render_inline_figure(answer: PlottableAnswer) -> Markup | None:
    """Return the figure of `answer` as an SVG element, or None if the answer is about no node."""
    if not get_answer_nodes(answer):
        return None
    return _convert_to_element(render_figure(answer, "svg", has_title=False))


def render_answer_html(answer: PlottableAnswer, figure: Markup | None, whole: bool) -> str:
    """Return `render_answer_page` for a `figure` from `render_inline_figure`, which is the slow part."""
    template = load_templates().get_template("answer.html.j2")
    return template.render(answer=answer, figure=figure, whole=whole, max_table_rows=MAX_TABLE_ROWS)


def render_network_summary(context: AnalysisContext, warnings: Sequence[str] = ()) -> str:
    """Return an HTML fragment with the size and time range of the data, and the reader's `warnings`."""
    time_index = context.time_index
    facts = [
        pluralize(len(context.names), "node"),
        pluralize(context.get_graph().number_of_edges(), "edge") if context.has_graph else "no graph",
        f"{pluralize(time_index.step_count, 'step')} {time_index.format_window(context.full_window)}",
        f"{int(np.isnan(context.observation.values).sum()):,} missing",
    ]
    return load_templates().get_template("network.html.j2").module.summary(facts, warnings)  # type: ignore[attr-defined]


def render_node_viewer(context: AnalysisContext, node: int) -> str:
    """Return an HTML fragment with the series of `node`, its hover values, and the graph around it."""
    series, points = render_series_figure(context, node)
    graph = _convert_to_element(render_graph_figure(context, node)) if context.has_graph else None
    macros = load_templates().get_template("network.html.j2").module
    return macros.viewer(_convert_to_element(series), points, graph)  # type: ignore[attr-defined]


def _convert_to_element(svg_file: bytes) -> Markup:
    """Drop the XML prolog. Matplotlib has escaped every text."""
    svg = svg_file.decode()
    return Markup(svg[svg.index("<svg") :])
