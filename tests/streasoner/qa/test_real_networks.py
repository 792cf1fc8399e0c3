"""Known answers on networks that other people saved."""

import json

from tests.river_cases import ask_estimators
from tests.score_questions import score_question


def test_shared_questions(shared_data):
    lines = (shared_data / "questions.jsonl").read_text(encoding="utf-8").splitlines()
    outcomes = [score_question(json.loads(line), shared_data)[0] for line in lines]
    assert "wrong and supported" not in outcomes
    assert outcomes.count("correct") >= 35  # three are in German, and one needs the step of an undated file


def test_edge_without_a_signal_cannot_tell(shared_data):
    directory = shared_data / "elbe_flood"
    for question in ("Does 393 drive 175?", "What is the lag from 393 to 175?"):
        assert ask_estimators(directory / "series.csv", question, directory / "edges.csv").verdict == "cannot_tell"


def test_agency_export(shared_data):
    directory = shared_data / "agency_export"
    answer = ask_estimators(directory, "Which node caused the surge at Unterau on 2023-04-22?", directory / "edges.csv")
    expected = "Oberau. It peaks at 67.91 m³/s on 2023-04-20, and the surge reaches Unterau about 2 days later."
    assert (answer.answer, answer.verdict) == (expected, "supported")


def test_chickenpox_largest_count(shared_data):
    for question in ("Which county had the largest count?", "What was the largest count and where?"):
        answer = ask_estimators(shared_data / "hungary_chickenpox/hungary_chickenpox.csv", question)
        assert answer.answer.startswith("BUDAPEST (479, on 2008-01-14)")
