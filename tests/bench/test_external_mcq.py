import json

import numpy as np
import pytest

from bench.config import Columns
from streasoner import InputError, load_items

ROW = {"question": "Which?", "options": ["calm", "storm"], "series": [1, 2, None, 4], "label": "storm"}


def read_single_row(tmp_path, row, columns=None):
    (tmp_path / "set.json").write_text(json.dumps(row) + "\n")
    return load_items(tmp_path / "set.json", columns=columns)[0]


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"label": "B"},
        {"label": "b) Storm."},
        {"options": ["A) calm", "B) storm"]},
        {"options": {"B": "storm", "A": "calm"}},
        {"series": None, "ecg": [[1], [2], [None], [4]], "label": 0, "label_new": "storm"},
    ],
)
def test_equivalent_encodings_give_the_same_item(tmp_path, changes):
    item = read_single_row(tmp_path, ROW | changes)
    assert (item.task, item.question, item.options, item.answer) == ("QA", "Which?", ("calm", "storm"), "B")
    np.testing.assert_array_equal(item.observation.values, [[1, 2, np.nan, 4]])


@pytest.mark.parametrize(
    ("label", "options"), [("F", None), (False, []), ("f", ["True", "False"]), ("False", ["T", "F"])]
)
def test_boolean_answers_get_true_and_false_options(tmp_path, label, options):
    assert read_single_row(tmp_path, ROW | {"label": label, "options": options}).answer == "B"


def test_column_names_are_configurable(tmp_path):
    row = {"q": "Which?", "c": ["B", "A"], "y": "A", "x1": [1, 2, 3], "x2": [4, 5]}
    item = read_single_row(tmp_path, row, Columns(question="q", options="c", answer="y", series=("x1", "x2")))
    assert item.answer == "B" and item.observation.mask.tolist() == [[True] * 3, [True, True, False]]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"label": "rain"}, "neither an option"),
        ({"label": "A) storm"}, "neither an option"),
        ({"series": None}, "data.columns.series"),
        ({"series": ["x"]}, "list of numbers"),
        ({"series": []}, "empty"),
        ({"options": "calm or storm"}, "must be a list"),
    ],
)
def test_invalid_row_error_names_its_cause(tmp_path, changes, cause):
    with pytest.raises(InputError, match=f"line 1: .*{cause}"):
        read_single_row(tmp_path, ROW | changes)


def test_time_series_exam_loads_with_default_columns(shared_data):
    exam = shared_data / "timeseriesexam/qa_dataset.json"
    items, rows = load_items(exam), json.loads(exam.read_text())
    assert [item.options[item.letters.index(item.answer)] for item in items] == [
        str(row["answer"]).strip() for row in rows
    ]
    assert [item.observation.nodes for item in items] == [1 if row.get("ts") else 2 for row in rows]
