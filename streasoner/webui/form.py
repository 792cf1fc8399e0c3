"""A form field for each read option, generated from the readers' declaration."""

from collections.abc import Mapping
from itertools import groupby
from typing import Any

import gradio as gr

from streasoner.readers.options import OptionSpec, get_option_specs

AUTOMATIC = "automatic"
BOOLEAN_CHOICES = {"yes": True, "no": False}

OptionField = gr.Radio | gr.Checkbox | gr.File | gr.Textbox


def build_option_fields() -> dict[OptionSpec, OptionField]:
    """Add the fields to the current Gradio layout, with a collapsed section for each group of options."""
    fields = {}
    for group, specs in groupby(get_option_specs(), key=lambda spec: spec.group):
        with gr.Accordion(f"Read options: {group.lower()}", open=False):
            fields.update({spec: _build_field(spec) for spec in specs})
    return fields


def parse_option_values(values: Mapping[OptionSpec, Any]) -> dict[str, object]:
    """Return the keyword arguments of `read` for the fields' `values`. Empty fields are omitted."""
    options: dict[str, object] = {}
    for spec, value in values.items():
        if isinstance(value, str) and spec.kind != "file":
            value = value.strip()
        if not value or (value == AUTOMATIC and spec.kind in ("choice", "boolean")):
            continue
        if spec.kind == "list":
            value = [line.strip() for line in value.splitlines() if line.strip()]
        elif spec.kind == "boolean":
            value = BOOLEAN_CHOICES[value]
        options[spec.name] = value
    return options


def _build_field(spec: OptionSpec) -> OptionField:
    match spec.kind:
        case "choice" | "boolean":
            choices = [AUTOMATIC, *(spec.choices or BOOLEAN_CHOICES)]
            return gr.Radio(choices, value=AUTOMATIC, label=spec.label, info=spec.description)
        case "switch":
            return gr.Checkbox(label=spec.label, info=spec.description)
        case "file":
            return gr.File(label=spec.label, height=120)
        case "list":
            return gr.Textbox(label=spec.label, info=f"{spec.description} One on each line.", lines=2)
        case _:  # numbers too, which `read` parses and validates
            return gr.Textbox(label=spec.label, info=spec.description, max_lines=1)
