import json

import numpy as np
import pytest

from bench.generation.dataset import sample_items
from bench.scoring import parsing
from bench.scoring.metrics import score_completion
from tests.plain_items import make_choice_item, make_forecast_item

FORECAST = make_forecast_item([10, 30, 20], [21, 25])


@pytest.mark.parametrize(
    "completion",
    [
        "<think>A? No.</think>\n\n<answer>B</answer>",
        "<think>I will write <answer>A</answer></think><answer> b </answer>",
        "thinking that the template opened</think><answer>(B)</answer>",
        "<ANSWER>**B**</ANSWER>",
        "<answer>B. a road</answer>",
        "<answer>B. A highway, that is</answer>",
        "<answer>A road.</answer>",
        "<answer>Option B</answer>",
        "<answer>B</answer> so: <answer>B</answer>",
        r"$\boxed{B}$",
        "B",
        "Based on the peaks it carries cars. The answer is B.",
        "A rush hour shows.\n\n**Final answer:** B",
    ],
)
def test_unambiguous_choice_is_parsed(completion):
    assert parsing.parse_choice(make_choice_item(), completion) == "B"


@pytest.mark.parametrize(
    "completion",
    [
        "",
        "Based on the data, it is hard to say.",
        "<answer>Based on the data</answer>",
        "<answer>A network of some kind</answer>",
        "<answer>A or B</answer>",
        "<answer>A, B</answer>",
        "<answer>AB</answer>",
        "<answer>A. or B.</answer>",
        "<answer>B. Possibly C</answer>",
        "<answer>A. a river B. a road</answer>",
        "<answer>A. a road</answer>",
        "<answer>A</answer><answer>B</answer>",
        "<answer>E</answer>",
        "The answer is not B.",
        "The answer is A or B.",
        "<think>It is B",
        "<think><answer>B</answer> would be hasty, since",
        "<think><answer>B</answer></think>",
        "<think>so</think><answer>B",
    ],
)
def test_ambiguous_or_unterminated_choice_is_none(completion):
    assert parsing.parse_choice(make_choice_item(), completion) is None


@pytest.mark.parametrize(
    ("answer", "values"),
    [
        ("[1, -2.5, 3e2]", [1, -2.5, 300]),
        ("```json\n[1,\n2,]\n```", [1, 2]),
        ("1.5, \N{MINUS SIGN}2", [1.5, -2]),
        ("[+0, -50, +10]%", [20, 10, 22]),
        ("[1, 2] or [3, 4]", None),
        ("[1, ..., 9]", None),
        ("[1, nan]", None),
        ("[1e999]", None),
        ("[10-12, 14]", None),
        ("[]", None),
        ("Node 2 will rise for 3 steps", None),
    ],
)
def test_parse_forecast(answer, values):
    assert parsing.parse_forecast(FORECAST, f"<think>[7, 8]</think><answer>{answer}</answer>") == values


@pytest.mark.parametrize(
    ("answer", "expected", "matches"),
    [
        ("Mean-reverting.", "mean_reverting", True),
        ("no", "yes", False),
        ("yes or no", "yes", False),
        ("0.104", "0.1", True),
        ("0.106", "0.1", False),
        ("kappa = 0.1", "0.1", True),
        ("-0.1", "0.1", False),
        ("0.1 or 0.2", "0.1", False),
        ("0", "0.0", True),
        ("100", "101", False),
        ("3.0 steps", "3", True),
        ("1, 2", "1, 2", True),
        ("1", "1, 2", False),
    ],
)
def test_matches_short_answer(answer, expected, matches):
    assert parsing.matches_short_answer(answer, expected) is matches


def test_well_formed_requires_one_think_and_one_answer_block():
    assert parsing.is_well_formed("<think>\nso\n</think>\n\n<answer>B</answer>\n")
    for completion in (
        "<answer>B</answer>",
        "<think></think><answer>B</answer>.",
        "<think></think>" + "<answer></answer>" * 2,
    ):
        assert not parsing.is_well_formed(completion)


def test_training_targets_get_full_scores():
    items = sample_items("test", 6) + sample_items("align", 6)
    assert {item.kind for item in items} == {"choice", "forecast", "short"}
    for item in items:
        assert score_completion(item, parsing.format_completion(item), {}).score == (
            0 if item.kind == "forecast" else 1
        )
        if item.kind == "forecast":
            series = item.observation.values[item.query.nodes[0]]
            half_a_percent = (np.nanmax(series) - np.nanmin(series)) / 200
            assert score_completion(item, parsing.format_completion(item, relative=True), {}).score <= half_a_percent


def test_streasoner_completions_all_parse(shared_data):
    choices, forecasts = (
        [row["response"] for row in json.loads((shared_data / f"stbench/replies_{name}.json").read_text())]
        for name in ("etiological", "forecasting")
    )
    assert len(choices) + len(forecasts) == 120
    blocks = [completion.rpartition("<answer>")[2].removesuffix("</answer>") for completion in choices + forecasts]
    assert [parsing.parse_choice(make_choice_item(), completion) for completion in choices] == blocks[:60]
    assert [parsing.parse_forecast(FORECAST, completion) for completion in forecasts] == [
        json.loads(b) for b in blocks[60:]
    ]
