"""The page's state and examples, without a browser."""

import io

import pandas as pd
import pytest

from streasoner.webui.datasets import DataSelection, load_dataset
from streasoner.webui.examples import EXAMPLES
from streasoner.webui.session import format_csv
from synth.common.errors import InputError
from tests.river_cases import ask_estimators


@pytest.mark.parametrize("title", EXAMPLES)
def test_example_answers_its_suggested_questions(title):
    dataset = load_dataset(DataSelection(title))
    assert dataset.suggestions[0].startswith("What caused")
    for question in dataset.suggestions:
        answer = ask_estimators(dataset.context.observation, question)
        assert answer.verdict == "supported" or answer.forecast or answer.kind == "plot", (question, answer.answer)


@pytest.mark.parametrize("header", ["Upstream,Downstream", "Mill,Bridge"])
def test_two_gauges_are_not_taken_for_edge_list(tmp_path, header):
    (tmp_path / "flow.csv").write_text(f"{header}\n1.5,2.5\n1.7,2.1\n1.1,2.9\n")
    assert load_dataset(DataSelection(series_paths=(str(tmp_path / "flow.csv"),))).context.names == (
        *header.split(","),
    )


def test_read_error_names_form_label_and_not_directory(tmp_path):
    (tmp_path / "flow.csv").write_text("date,Mill\n01/02/2024,1\n03/04/2024,2\n")
    with pytest.raises(InputError, match="“Day first”") as error:
        load_dataset(DataSelection(series_paths=(str(tmp_path / "flow.csv"),)))
    assert str(tmp_path) not in str(error.value)


def test_csv_has_no_formulas_and_keeps_negative_numbers():
    table = pd.read_csv(io.BytesIO(format_csv(pd.DataFrame({"node": ["=1+1"], "value": [-2.5]}))))
    assert table.to_numpy().tolist() == [["'=1+1", -2.5]]
