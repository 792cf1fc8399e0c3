"""`ask` with a small model whose completions are scripted."""

import re

import numpy as np
import pandas as pd
import pytest

from bench.config import DataSettings
from bench.generation.dataset import sample_items
from bench.tasks import CHOICE_TEMPLATES
from streasoner import ask, read
from streasoner.config.model import TrainingDistribution
from streasoner.qa.analysis.context import AnalysisContext
from streasoner.qa.llm.inference import ModelRunner, check_model_quotes
from streasoner.qa.llm.view import View
from tests.river_cases import make_pulse, make_river
from tests.small_models import make_small_reasoner

FRAME, EDGES = make_river()
RIVER = read(FRAME, EDGES)
SOURCE_QUESTION = "Which node caused the surge at Lower Weir on 20 March?"


@pytest.fixture(scope="module")
def reasoner():
    return make_small_reasoner()


@pytest.fixture
def make_model(reasoner, monkeypatch):
    def make_model(answer=None, reasoning="", templates=("source", "lag", "forecast")):
        """The model picks the option with the text `answer`, or else writes it. If that is None, it really runs."""
        distribution = templates and TrainingDistribution(forms=templates, nodes=6, steps=128)
        monkeypatch.setattr(type(reasoner), "training_distribution", distribution)

        def complete(runner, items):
            choices = [dict(zip(item.options, item.letters, strict=True)).get(answer, answer) for item in items]
            return [f"<think>{reasoning}</think><answer>{choice}</answer>" for choice in choices]

        if answer is not None:
            monkeypatch.setattr(ModelRunner, "complete", complete)
        return reasoner

    return make_model


def get_view_start(answer):
    return FRAME.index.get_loc(re.search(r"from (.+?) to", answer.notes[0])[1])


def test_correct_answer_is_credited_in_the_users_names_and_times(make_model):
    peak = 222 - get_view_start(ask(RIVER, SOURCE_QUESTION, model=make_model("Node 0")))
    reasoning = f"Node 2 fed by 1, 3. Node 0 peaks at {peak}. So Node 0 (A)."
    answer = ask(RIVER, SOURCE_QUESTION, model=make_model("Node 0", reasoning))
    assert (answer.answered_by, answer.verdict, answer.model.answer) == ("model", "supported", "Mill")
    assert answer.reasoning == "Lower Weir fed by Bridge, S12. Mill peaks at 2024-03-20 06:00. So Mill."


def test_headline_is_the_measurement(make_model):
    question = "What is the lag from Mill to Bridge?"
    answer = ask(RIVER, question, model=make_model("2 steps"))
    assert (answer.answered_by, answer.model.answer) == ("model", "2 hours")
    assert answer.answer == "About 3 hours, from Mill to Bridge."


@pytest.mark.parametrize(("time", "start", "stop"), [("on 20 March", 216, 240), ("from 19 to 21 March", 192, 264)])
def test_model_is_asked_about_the_users_window(make_model, time, start, stop):
    answer = ask(RIVER, f"What caused the surge at Lower Weir {time}?", model=make_model("Node 0"))
    offset = get_view_start(answer)
    assert f"steps {start - offset} to {stop - offset - 1}" in answer.prompt


def test_reference_traces_quote_nothing_false():
    outcomes = []
    for item in sample_items("sft", 12, 1, DataSettings.parse({"suite": "basic", "no_graph_share": 0}, "settings")):
        node_count, step_count = item.observation.values.shape
        view = View(AnalysisContext(item.observation), tuple(range(node_count)), 0, step_count, 1)
        outcomes += [(check.outcome, item.trace) for check in check_model_quotes(view, item.trace)]
    assert outcomes
    assert [trace for outcome, trace in outcomes if outcome != "passed"] == []


@pytest.mark.parametrize(
    ("answer", "reasoning", "failed_check"),
    [
        ("Node 3", "", "order"),
        ("Node 0", "Node 9 peaks at 3.", "quotes"),
        ("Node 0", "Node 0 fed by 3.", "quotes"),
        ("Node 0", "Node 0 has a peak of 412.5.", "quotes"),
        ("Node 0", "Node 0 peaks at 9000.", "quotes"),
        ("Node 0", "Node 0 peaks at 20.", "quotes"),
    ],
)
def test_contradicted_answer_is_not_credited(make_model, answer, reasoning, failed_check):
    result = ask(RIVER, SOURCE_QUESTION, model=make_model(answer, reasoning))
    assert (result.answered_by, result.model.verdict) == ("estimator", "contradicted")
    assert result.answer.startswith("Mill. It peaks")
    assert failed_check in [check.name for check in result.model.checks if check.outcome == "failed"]


def test_unknown_template_skips_the_model_without_a_note(make_model):
    answer = ask(RIVER, "What if Mill were removed?", model=make_model("A"))
    assert (answer.answered_by, answer.model, answer.prompt, answer.notes) == ("estimator", None, None, ())


def test_model_forecast_is_reported_beside_the_calibrated_one(make_model):
    answer = ask(RIVER, "Forecast Mill for 2 hours", model=make_model("[+90000, +90000]%"))
    assert (answer.answered_by, answer.model.verdict) == ("estimator", "contradicted")
    assert answer.forecast == ask(RIVER, "Forecast Mill for 2 hours", model=None).forecast


def test_model_is_asked_for_a_horizon_that_it_knows(make_model):
    answer = ask(pd.DataFrame({"Up": [5.0] * 99}), "Forecast Up for 7 steps", model=make_model(f"[{'+00, ' * 7}+00]%"))
    assert "next 8 steps" in answer.prompt
    assert answer.model.answer.startswith("Up: 5 at step 99")


def test_pretrained_model_gets_the_question_with_numbers_for_names(make_model):
    observation = read(FRAME.rename(columns={"Mill": "<ts><ts/>"}))
    answer = ask(
        observation, "When was <ts><ts/> highest on 20 March?", model=make_model("At step 9999", templates=None)
    )
    assert re.search(r"When was Node 0 highest on steps \d+ to \d+\?", answer.prompt)
    assert len(re.findall(r"\[\d+ patches\]", answer.prompt)) == 4
    assert (answer.answered_by, answer.model.verdict) == ("estimator", "contradicted")
    answer = ask(RIVER, "Write me a poem about Mill", model=make_model("Roses grow at Node 0", templates=None))
    assert (answer.answer, answer.answered_by, answer.verdict) == ("Roses grow at Mill", "model", "unchecked")


def test_large_network_is_reduced_to_the_training_distribution(make_model):
    step_count, rng = 20_000, np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(10, 0.1, (step_count, 40)), columns=[f"G{index}" for index in range(40)])
    frame["G7"] += 50 * make_pulse(step_count, 9000, 80)
    frame["G0"] += 50 * make_pulse(step_count, 9200, 80)
    edges = [(f"G{index}", "G0") for index in range(1, 40)]
    answer = ask(frame, "What caused the surge at G0?", edges, model=make_model("A"))
    assert answer.prompt.count("patches]") == 6
    assert re.search(r"saw G0, .*G7.* averaged over 4\d steps. Left out: 34 other nodes and the rest", answer.notes[0])


@pytest.mark.parametrize(
    "question",
    [
        SOURCE_QUESTION,
        "By which path did the flood reach Lower Weir?",
        "What is the lag from Mill to Bridge?",
        "What is the lag between Mill and Bridge?",
        "Does Mill drive Bridge on 20 March?",
        "Does Mill drive S12?",
        "What if Mill were removed?",
        "What if the edge from Mill to Bridge were cut?",
        "What role does Bridge play?",
        "What is going on in this network?",
        "Forecast Mill for 2 days",
    ],
)
def test_ask_falls_back_to_estimator_on_unparsable_completion(make_model, question):
    answer = ask(RIVER, question, model=make_model(templates=(*CHOICE_TEMPLATES, "forecast")), max_new_tokens=3)
    assert (answer.answered_by, answer.answer) == ("estimator", ask(RIVER, question, model=None).answer)
    assert "could not be read" in answer.credit
    assert answer.prompt.count("patches]") >= 1
