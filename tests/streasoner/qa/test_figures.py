"""The figure and the HTML report of an answer."""

from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib import dates
from PIL import Image

from streasoner import read
from streasoner.qa.figures import save_figure
from streasoner.qa.figures.answer import build_figure
from streasoner.qa.figures.series import MAX_POINTS, select_plotted_steps
from streasoner.qa.page import render_answer_page
from synth.common.errors import InputError
from tests.river_cases import ask_estimators, make_river

FRAME, EDGES = make_river()
RIVER = read(FRAME, EDGES, unit="m³/s")


def test_figure_shows_nodes_and_window_of_question():
    figure = build_figure(ask_estimators(RIVER, "Plot Bridge and S12 on 12 March"))
    assert [axes.get_ylabel() for axes in figure.axes] == ["Bridge", "S12"]
    assert figure.get_supylabel() == "Value (m³/s)"
    day = FRAME.loc["2024-03-12"]
    for axes in figure.axes:
        np.testing.assert_array_equal(axes.lines[0].get_ydata(), day[axes.get_ylabel()])
        np.testing.assert_allclose(axes.get_xlim(), dates.date2num(day.index[[0, -1]]), rtol=0, atol=1e-6)


def test_names_stay_text_in_figure_and_report(tmp_path):
    name = r"$\nosuch$ <b>&"
    answer = ask_estimators(read(FRAME.rename(columns={"Mill": name}), [(name, "Bridge")]), "Why did Bridge surge?")
    texts = list(ElementTree.parse(save_figure(answer, tmp_path / "figure.svg")).getroot().itertext())
    assert texts.count(name) == 2  # in the graph, and beside its series
    assert "<b>&" not in render_answer_page(answer)


def test_format_follows_suffix_and_other_files_are_kept(tmp_path):
    answer = ask_estimators(RIVER, "Forecast Mill for 3 hours")
    assert Image.open(save_figure(answer, tmp_path / "figure.PNG")).format == "PNG"
    with pytest.raises(InputError, match=r"must end in \.png or \.svg"):
        save_figure(answer, tmp_path / "figure.csv")
    (tmp_path / "logo.svg").write_text("<svg/>")
    with pytest.raises(InputError):
        save_figure(answer, tmp_path / "logo.svg")
    assert (tmp_path / "logo.svg").read_text() == "<svg/>"


def test_downsampling_keeps_spikes_and_gaps():
    values = np.zeros(100_000)
    values[[123, 77_777]], values[50_000:51_000] = (9, -9), np.nan
    steps = select_plotted_steps(values, (0, len(values)))
    assert len(steps) <= MAX_POINTS and {123, 77_777} <= set(steps) and np.isnan(values[steps]).any()
