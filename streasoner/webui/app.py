"""The layout of the page and its event handlers."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from importlib.resources import files
from pathlib import Path
from typing import Any

import gradio as gr
from markupsafe import Markup

from streasoner.qa.page import render_network_summary, render_node_viewer
from streasoner.reporting.templating import load_templates
from streasoner.webui.datasets import NO_DATA, UPLOADS, DataSelection
from streasoner.webui.examples import EXAMPLES
from streasoner.webui.form import build_option_fields, parse_option_values
from streasoner.webui.session import Exchange, Session
from synth.common.errors import InputError
lazy from streasoner.model import Reasoner

PROGRESS_INTERVAL = 0.2  # seconds
MAX_WARNINGS = 8
BAD_CHOICES = [("not set", ""), ("high values", "high"), ("low values", "low")]

FormValues = dict[gr.components.Component, Any]  # Gradio passes these to a handler whose inputs are a set


def get_theme_options() -> dict[str, Any]:
    """Return the arguments of `Blocks.launch` that style the page. They load no external font."""
    style = "".join(load_templates().get_template(name).render() for name in ("style.css", "answer.css"))
    # Nested under one class, so that the reports' style does not affect Gradio's controls.
    nested_style = style.replace(":root", "&").replace("color-scheme: light dark;", "")
    script = files(__package__).joinpath("hover.js").read_text(encoding="utf-8")
    return {
        "theme": gr.themes.Base(
            primary_hue="blue", font=["system-ui", "sans-serif"], font_mono=["ui-monospace", "monospace"]
        ).set(block_info_text_color="*neutral_600", block_label_text_color="*neutral_700"),
        "head": f"<style>div.streasoner.part {{ color: var(--ink); font: 15px/1.5 system-ui; {nested_style} }}</style>"
        f"<script>{script}</script>",
    }


def build_page(reasoner: Reasoner | None, model_name: str, directory: Path) -> gr.Blocks:
    """Return the page.

    Args:
        reasoner: The model, or None to answer without one.
        model_name: Its name, for the heading.
        directory: Where downloads are written. Gradio must be allowed to serve it.
    """
    with gr.Blocks(title="streasoner", analytics_enabled=False) as blocks:
        _Page(reasoner, model_name, directory)
    return blocks


class _Page:
    def __init__(self, reasoner: Reasoner | None, model_name: str, directory: Path) -> None:
        self.reasoner = reasoner
        self.directory = directory
        self.session = gr.State(Session())
        answerer = "Answers are measured from the data"
        answerer += f", and compared with those of the model {model_name}." if reasoner else ". No model is loaded."
        heading = Markup('<h1>Ask your sensor network</h1><p class="soft">{} Your files stay on this machine.</p>')
        _build_html(_wrap_fragment(heading.format(answerer)))
        with gr.Row():
            with gr.Column(scale=1, min_width=290):
                self.source = gr.Radio([UPLOADS, *EXAMPLES], value=UPLOADS, label="Data", info="Or a simulated example")
                self.series = gr.File(label="Series", file_count="multiple", height=150, elem_id="series")
                self.graph = gr.File(label="Graph (optional)", height=150, elem_id="graph")
                self.bad = gr.Radio(BAD_CHOICES, value="", label="Bad", info="For questions such as “the worst day”")
                self.options = build_option_fields()
            with gr.Column(scale=4):
                with gr.Row(equal_height=True):
                    self.question = gr.Textbox(
                        label="Question", placeholder="In your own words, names and dates", max_lines=1, scale=6
                    )
                    self.ask_button = gr.Button("Ask", variant="primary", scale=0, min_width=110)
                self.suggestions = gr.Radio([], label="Or try one of these", visible=False, elem_id="suggestions")
                self.summary = _build_html(_render_message(NO_DATA, "soft"), "network")
                self.answers = _build_html("", "answer")
                with gr.Column():
                    self.node = gr.Dropdown([], label="Node to view", visible=False)
                    self.viewer = _build_html("", "viewer")
        self._connect_events()

    def _connect_events(self) -> None:
        # Gradio's default trigger mode discards an event while an earlier one is running.
        private: dict[str, Any] = {"api_visibility": "private", "trigger_mode": "multiple", "show_progress": "hidden"}
        # Every handler receives the whole form, so an option applies whether or not its field fired an event.
        form = {self.session, self.source, self.series, self.graph, self.bad, *self.options.values()}
        network = [self.summary, self.suggestions, self.node, self.viewer]
        loading = private | {"concurrency_id": "load", "show_progress": "minimal", "show_progress_on": self.summary}

        gr.on([self.series.upload, self.graph.upload], None, None, self.source, js=f"() => '{UPLOADS}'")
        changes = [self.source.change, self.series.change, self.graph.change]
        for field in self.options.values():
            changes += [field.blur, field.submit] if isinstance(field, gr.Textbox) else [field.change]
        gr.on(changes, self._show_network, form, network, **loading)
        self.node.input(self._show_node, {*form, self.node}, self.viewer, **private)

        for triggers, field in (
            ([self.ask_button.click, self.question.submit], self.question),
            ([self.suggestions.input], self.suggestions),
        ):
            queued = gr.on(
                triggers,
                lambda values, field=field: self._enqueue_question(values, values[field]),
                {*form, field},
                self.answers,
                concurrency_id="enqueue",
                **private,
            )
            queued.then(self._answer_questions, self.session, self.answers, concurrency_id="answer", **private)
            queued.then(self._show_network, form, network, **loading)
        gr.on([self.ask_button.click, self.question.submit], None, None, self.question, js="() => ''")

    def _get_selection(self, values: FormValues) -> DataSelection:
        if values[self.source] in EXAMPLES:
            return DataSelection(values[self.source])
        options = parse_option_values({spec: values[field] for spec, field in self.options.items()})
        return DataSelection(UPLOADS, tuple(values[self.series] or ()), values[self.graph], options)

    def _show_network(self, values: FormValues) -> Any:
        session, selection = values[self.session], self._get_selection(values)
        if selection == session.displayed_selection:
            return gr.skip()
        session.displayed_selection = selection
        try:
            dataset = session.get_dataset(selection)
        except InputError as error:
            message = _render_message(str(error), "bad" if selection.series_paths else "soft")
            return message, gr.Radio(visible=False), gr.Dropdown(visible=False), ""
        context = dataset.context
        node = context.sort_by_range(range(len(context.names)), context.full_window)[0]
        return (
            _wrap_fragment(render_network_summary(context, dataset.warnings[:MAX_WARNINGS])),
            gr.Radio(choices=list(dataset.suggestions), value=None, visible=True),
            gr.Dropdown(choices=list(context.names), value=context.names[node], visible=True),
            _wrap_fragment(render_node_viewer(context, node)),
        )

    def _show_node(self, values: FormValues) -> Any:
        try:
            context = values[self.session].get_dataset(self._get_selection(values)).context
        except InputError:  # `_show_network` reports it
            return gr.skip()
        if values[self.node] not in context.names:
            return gr.skip()
        return _wrap_fragment(render_node_viewer(context, context.names.index(values[self.node])))

    def _enqueue_question(self, values: FormValues, question: str | None) -> str:
        session = values[self.session]
        if question and question.strip():
            session.exchanges.append(Exchange(question.strip(), self._get_selection(values), values[self.bad] or None))
        return _render_exchanges(session)

    def _answer_questions(self, session: Session) -> Iterator[str]:
        """Answer the pending questions in order, and yield the list whenever it changes."""
        displayed = None
        with ThreadPoolExecutor(1) as executor:
            while exchange := session.get_pending():
                future = executor.submit(session.answer_question, exchange, self.reasoner, self.directory)
                while wait([future], PROGRESS_INTERVAL).not_done:
                    if (state := [other.progress for other in session.exchanges]) != displayed:
                        displayed = state
                        yield _render_exchanges(session)
        yield _render_exchanges(session)


def _build_html(value: str, element_id: str | None = None) -> gr.HTML:
    return gr.HTML(value, apply_default_css=False, padding=False, elem_id=element_id)


def _render_exchanges(session: Session) -> str:
    template = load_templates().get_template("answer.list.html.j2")
    return _wrap_fragment(template.render(exchanges=session.exchanges[::-1]))


def _render_message(text: str, css_class: str) -> str:
    return _wrap_fragment(Markup('<p class="{}">{}</p>').format(css_class, text))


def _wrap_fragment(html: str) -> str:
    """Gradio evaluates `${...}` and `{{...}}` as templates, so braces and backticks become character references."""
    return f'<div class="streasoner part">{html}</div>'.replace("{", "&#123;").replace("`", "&#96;")
