"""Figures of an answer or a network. Matplotlib is imported when the first one is drawn."""

from streasoner.qa.figures.answer import PlottableAnswer, render_figure, save_figure

__all__ = ["PlottableAnswer", "render_figure", "save_figure"]
