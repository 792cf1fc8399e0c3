"""Selects the renderer of a reference chain of thought."""

from collections.abc import Sequence

from bench.item import Item
from bench.traces.compact import render_compact
from bench.traces.features import ObservationFeatures
from bench.traces.prose import ProseContext, render_prose
from bench.traces.steps import TraceStep, TraceStyle
from synth.generators.domain import DynamicsVocabulary


def render_trace(
    steps: Sequence[TraceStep],
    style: TraceStyle,
    item: Item,
    features: ObservationFeatures,
    words: DynamicsVocabulary | None = None,
) -> str:
    """Render the chain of thought of `item`.

    Args:
        steps: The reasoning. For a multiple-choice item it must lead to `item.answer`.
        style: "compact" or "prose".
        item: The question. The target of a forecast is never read.
        features: The features of `item.observation`.
        words: The vocabulary of the domain that the prompt names, if it names one.
    """
    if style == "prose":
        return render_prose(steps, ProseContext(item, features, words))
    return render_compact(steps, item.answer if item.options else "")
