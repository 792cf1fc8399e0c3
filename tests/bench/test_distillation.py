from dataclasses import replace

import numpy as np
import pytest

from bench.formats.parquet import load_items, read_card, write_dataset
from bench.generation.distillation import sample_teacher_trace
from bench.item import Item, Query
from bench.scoring.parsing import format_completion
from streasoner.workflows.distillation import teach
from synth.common.errors import InputError
from synth.common.observation import Link, Observation
from synth.llm_client import Endpoint
from tests.scripted_server import RawResponse, make_completion_body, run_scripted_server

RISING = Observation(np.array([[1.0, 2, 3], [2, 4, 6]]), ("a", "b"), (Link(0, 1),))
CHOICE = Item("c", "T1", "source", "s", "o", RISING, "Which?", "B", ("one", "two"), trace="worked by rule")
FORECAST = Item("f", "T4", "forecast", "s", "o", RISING, "Next two?", "[8.0, 10.0]", query=Query(nodes=(1,)))


def make_solution(answer, reasoning="it comes later"):
    return {"reasoning": reasoning, "answer": answer}


def sample_trace(item, completions):
    with run_scripted_server(completions) as server:
        return sample_teacher_trace(
            Endpoint(server.url, "m"), item, "prompt", max_samples=len(completions), max_tokens=99
        )


def write_test_dataset(directory, item=CHOICE):
    sft = [replace(item, id=str(number), question=f"Question {number}?") for number in range(4)]
    write_dataset(
        directory, {"sft": sft, "test": [replace(item, scenario="held out", question="Secret?")]}, {"seed": 3}
    )
    return directory


def test_samples_are_rejected_until_one_is_correct():
    completions = [
        make_solution("A"),
        make_solution("B", "B"),
        make_solution("B", "</think>"),
        make_solution("B", "b lags a"),
        make_solution("B", "unused"),
    ]
    assert sample_trace(CHOICE, completions) == (
        "b lags a",
        ["wrong answer", "no usable reasoning", "no usable reasoning"],
    )


def test_schema_lists_the_option_letters():
    with run_scripted_server(
        ["Based on the data", RawResponse(200, make_completion_body('{"reasoning": "b', "length")), make_solution("B")]
    ) as server:
        assert (
            sample_teacher_trace(Endpoint(server.url, "m"), CHOICE, "prompt", max_samples=1, max_tokens=99).trace
            == "it comes later"
        )
    fields = server.requests[0]["response_format"]["json_schema"]["schema"]["properties"]
    assert list(fields) == ["reasoning", "answer"] and fields["answer"]["enum"] == ["A", "B"]


def test_forecast_must_have_full_length_and_beat_persistence():
    completions = [make_solution([8], "short"), make_solution([6, 6], "flat"), make_solution([7.5, 9])]
    assert sample_trace(FORECAST, completions) == ("it comes later", ["forecast no better than the last value"])


def test_rejected_prompt_is_not_sent_again():
    (reason,) = sample_trace(
        CHOICE, [RawResponse(400, {"error": {"message": "too long"}}), make_solution("B")]
    ).rejections
    assert "too long" in reason


def test_distilled_dataset_has_accepted_traces_and_other_splits(tmp_path):
    def teacher(request):
        prompt = request["messages"][-1]["content"]
        is_correct = "Question 0" in prompt or ("Question 2" in prompt and request["seed"] > 0)
        return make_solution("B" if is_correct else "A", "b lags a")

    with run_scripted_server(teacher) as server:
        summary = teach(
            Endpoint(server.url, "m"), write_test_dataset(tmp_path / "data"), tmp_path / "taught", samples=2
        )
    taught, expected_completion = load_items(tmp_path / "taught", "sft"), "<think>b lags a</think><answer>B</answer>"
    assert [(item.id, format_completion(item)) for item in taught] == [(id, expected_completion) for id in "02"]
    assert summary["tasks"] == {"T1": {"asked": 4, "kept": 2, "first_try": 1}}
    assert summary["usage"]["requests"] == 7
    card = read_card(tmp_path / "taught")
    assert (card["seed"], card["teacher"], card["items"]["sft"]) == (3, summary, {"T1": 2})
    assert load_items(tmp_path / "taught", "test")[0].trace == "worked by rule"
    assert "Secret" not in str(server.requests)


def test_teacher_prompt_is_independent_of_the_answer(tmp_path):
    sent = []
    for name, item in {"b": CHOICE, "a": replace(CHOICE, answer="A", trace="another")}.items():
        with run_scripted_server([make_solution(item.answer)]) as server:
            teach(Endpoint(server.url, "m"), write_test_dataset(tmp_path / name, item), tmp_path / f"{name}2", limit=1)
        sent.append(server.requests)
    assert sent[0] == sent[1]
    assert "2.00, 4.00, 6.00" in sent[0][0]["messages"][-1]["content"]


def test_nothing_is_written_without_accepted_traces_or_to_a_nonempty_directory(tmp_path):
    data = write_test_dataset(tmp_path / "data")
    with run_scripted_server([make_solution("A")]) as server:
        with pytest.raises(InputError, match="not empty"):
            teach(Endpoint(server.url, "m"), data, data)
        assert server.requests == []
        with pytest.raises(InputError, match=r"wrong answer \(16\)"):
            teach(Endpoint(server.url, "m"), data, tmp_path / "taught")
    assert not (tmp_path / "taught").exists()
