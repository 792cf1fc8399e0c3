"""Answers about a river whose events are known by construction, and the checks of proposed answers."""

import numpy as np
import pandas as pd
import pytest

from streasoner import InputError, Link, Observation, read
from tests.planted_answers import compute_verdict_fraction, count_verdicts, sample_choice_items
from tests.river_cases import ask_estimators, make_river

FRAME, EDGES = make_river()
RIVER = read(FRAME, EDGES, unit="m³/s")


@pytest.mark.parametrize(
    ("question", "verdict", "expected"),
    [
        ("What caused the surge at Lower Weir on 20 March?", "supported", "Mill. It peaks at"),
        ("By which path did the flood reach Lower Weir?", "supported", "Mill → Bridge → Lower Weir."),
        ("Did S12 cause the surge at Lower Weir?", "supported", "No. The source: Mill"),
        ("What caused the surge at Mill?", "supported", "Mill itself"),
        ("What caused the surge at Lower Weir on 14 March?", "contradicted", "Lower Weir has no surge on"),
        ("What is the lag between Lower Weir and Mill?", "supported", "About 8 hours, from Mill to Lower Weir"),
        ("Is the lag from Mill to Bridge 9 hours?", "supported", "No. About 3 hours"),
        ("Does Bridge drive Mill?", "supported", "No. It is the other way round"),
        ("Does S12 drive Lower Weir?", "cannot_tell", "Cannot tell"),
        ("Does S12 drive Mill?", "supported", "No. Neither"),
        ("What drives Lower Weir?", "supported", "Bridge (about 5 hours ahead)"),
        ("Which gauges does Mill affect?", "supported", "Bridge and Lower Weir."),
        ("What if the link from Bridge to Lower Weir were cut?", "supported", "the surge at Lower Weir on 2024-03-20"),
        ("What if S12 were removed?", "supported", "No recorded event at Lower Weir would be lost"),
        ("What if the edge from Mill to S12 were cut?", "contradicted", "no edge Mill → S12"),
        ("When did Mill peak?", "supported", f"{FRAME.Mill.max():g} m³/s, on 2024-03-20 06:00"),
        ("How long after Mill did Lower Weir peak?", "supported", "8 hours after Mill"),
        ("Which gauge peaked last, Mill or Bridge?", "supported", "Bridge (on 2024-03-20 09:00"),
        ("Does Mill peak after Bridge?", "supported", "No."),
        ("What is upstream of Lower Weir?", "supported", "Bridge and S12. Further upstream (1): Mill"),
        ("Is Lower Weir downstream of Mill?", "supported", "Yes."),
        ("Is Mill downstream of Lower Weir?", "supported", "No."),
        ("Was there a flood at Mill on 13 March?", "supported", "No."),
        ("Where did the flood come from?", "supported", "Mill"),
        ("Did Mill peak on 21 March?", "supported", "No. The maximum at Mill on"),
        ("Did Mill peak on 20 March?", "supported", "Yes. The maximum at Mill on"),
        ("Why did Mill drop at 10:00 on 20 March?", "contradicted", "surge"),
        ("Mill on 1 January 2020", "cannot_tell", "outside the record"),
        ("Forecast Mill for the next 3 hours", "unchecked", "on 2024-03-31 02:00."),
        ("Forecast Mill for the next 3 years", "cannot_tell", "at most"),
        ("Which gauge upstream of Mill is largest?", "contradicted", "no node upstream of Mill"),
        ("What was the second highest peak at Mill?", "cannot_tell", "only 1 value"),
        ("Total volume at S12 on 12 March", "supported", f"{round(FRAME.S12['2024-03-12'].sum() * 3600, -2):,.0f} m³"),
        ("How many gauges exceeded 30?", "supported", "3 of 4 nodes"),
        ("Which day of the week is busiest at Mill?", "supported", "Mill: Wednesday"),
        ("Which of S12 and Bridge drives Lower Weir?", "cannot_tell", "Bridge drives Lower Weir"),
        ("Mean at S12 while Mill was above 500", "cannot_tell", "no values pass"),
        ("Did Mill stay above 30 on 20 March?", "supported", "No."),
        ("Did Mill stay above 3 on 20 March?", "supported", "Yes."),
        ("Write me a poem", "cannot_tell", "You can ask about"),
    ],
)
def test_river_answers(question, verdict, expected):
    answer = ask_estimators(RIVER, question)
    assert (answer.verdict, answer.answered_by) == (verdict, "estimator")
    assert expected in answer.answer


def test_answer_opens_with_the_interpretation():
    lines = str(ask_estimators(RIVER, "Average flow at S12 while Mill was above 30")).splitlines()
    assert lines[0] == "Read as: the mean at S12, only when the value at Mill is above 30 m³/s."


@pytest.mark.parametrize(("bad", "expected"), [("high", FRAME.Mill.max()), ("low", FRAME.Mill.min())])
def test_bad_setting_decides_what_worst_means(bad, expected):
    assert f"is {expected:g} m³/s" in ask_estimators(RIVER, "When was the worst jam at Mill?", bad=bad).answer


def test_invalid_bad_setting_raises():
    with pytest.raises(InputError, match="'high' or 'low'"):
        ask_estimators(RIVER, "Peak at Mill", bad="down")


def test_plot_question_carries_its_nodes_and_window():
    stages = []
    answer = ask_estimators(RIVER, "Plot S12 and Mill on 20 March", on_progress=stages.append)
    assert (answer.kind, answer.nodes, answer.window) == ("plot", (3, 0), (216, 240))
    assert stages == ["Reading the question", "Measuring"]


PEAK = FRAME.Mill.max()


@pytest.mark.parametrize(
    ("question", "correct", "incorrect"),
    [
        ("What caused the surge at Lower Weir?", "It came from Mill.", ["S12", "Node 9", "It began at Atlantis"]),
        ("What is the lag from Mill to Lower Weir?", "about 8 h", ["2 days", "30 minutes"]),
        ("Does Mill drive Bridge?", "Yes", ["No", "Bridge drives Mill", "Neither", "Yes, after 12 hours"]),
        ("When did Mill peak?", f"{PEAK} on 20 March", ["75 on 20 March", "on 12 March"]),
        ("How often was Mill above 30?", f"{(FRAME.Mill > 30).sum()} times", ["40 times", "3 days"]),
        ("Which gauge has the lowest mean?", "S12, with 5.0", ["Mill", "S12, with 9"]),
        ("What is the trend at S12?", "It is flat", []),
        ("Forecast Mill for 2 hours", None, ["10, 10, 10", "5000, 5000"]),
    ],
)
def test_proposed_answer_is_checked(question, correct, incorrect):
    assert correct is None or ask_estimators(RIVER, question, proposed=correct).proposed.verdict == "supported"
    verdicts = [ask_estimators(RIVER, question, proposed=text).proposed.verdict for text in incorrect]
    assert verdicts == ["contradicted"] * len(incorrect)


@pytest.mark.parametrize(
    ("question", "correct"),
    [
        ("What caused the surge at Lower Weir?", "Mill."),
        ("By which path did the flood reach Lower Weir?", "Mill, then Bridge."),
        ("What is the lag from Mill to Bridge?", "3 hours from Mill to Bridge."),
        ("Does Mill drive Bridge?", "Yes."),
        ("What if Mill were removed?", "Bridge would lose its surge."),
        ("What role does Mill play?", "An origin."),
        ("Is Mill upstream of Bridge?", "Yes."),
        ("Was there a flood at Mill?", "Yes."),
        ("Which gauge peaked first, Mill or Bridge?", "Mill."),
    ],
)
def test_quoted_values_are_checked_for_every_question_type(question, correct):
    quotes = [f"Mill peaks at {PEAK}.", "Mill peaks at 450.", f"Mill reaches {PEAK} on 12 March.", "Mill's peak is 30."]
    verdicts = [ask_estimators(RIVER, question, proposed=f"{correct} {quote}").proposed.verdict for quote in quotes]
    assert verdicts == ["supported", "contradicted", "contradicted", "contradicted"]


@pytest.mark.parametrize("graph", [None, [("S12", "Mill")]])
@pytest.mark.parametrize("question", ["Does Mill drive Bridge?", "What is the lag from Mill to Bridge?"])
def test_correlation_without_a_path_cannot_tell(graph, question):
    answer = ask_estimators(FRAME, question, graph)
    assert answer.verdict == "cannot_tell"
    assert "Bridge follows Mill by about 3 hours" in answer.answer


def test_uneven_times_give_a_lag_in_time_and_exact_values():
    is_kept = np.random.default_rng(0).random(480) < 0.8
    frame = FRAME.set_axis(FRAME.index + pd.to_timedelta(np.arange(480) % 7, "min"))[is_kept]
    assert "About 8" in ask_estimators(frame, "lag from Mill to Lower Weir", EDGES).answer
    assert f"{frame.Mill.idxmax():%Y-%m-%d %H:%M}" in ask_estimators(frame, "peak of Mill", EDGES).answer


@pytest.mark.parametrize("values", [[[1.0], [2.0]], [[1, 1, 1] * 20, [np.nan] * 60], [[0, 5, 1], [1, 0, 5]]])
def test_degenerate_series(values):
    observation = Observation(np.array(values, float), ("Up", "Down"), (Link(0, 1),))
    for question in ("What caused the surge at Down?", "Does Up drive Down?", "Forecast Down", "What drives Down?"):
        assert ask_estimators(observation, question).verdict == "cannot_tell"
    for question in ("Trend at Up", "Describe the network", "What if Up were removed?", "Which node is largest?"):
        assert ask_estimators(observation, question).answer


def test_planted_answers_get_the_correct_verdicts():
    counts = count_verdicts(sample_choice_items(60, seed=5))["all"]
    assert compute_verdict_fraction(counts, "wrong", "supported") <= 0.05
    assert compute_verdict_fraction(counts, "right", "supported") >= 0.8
