"""Tests of completion files, comparisons and the report, which need no model."""

import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from html.parser import HTMLParser

import numpy as np
import pytest

from bench.formats.stbench_rows import convert_item_to_row
from bench.generation.dataset import sample_items
from bench.item import Span
from bench.scoring.parsing import format_completion
from streasoner.config.evaluation import EvalSettings
from streasoner.evaluation import baselines, compare
from streasoner.reporting import write_report
from streasoner.reporting.drawing import PlotRange
from streasoner.workflows.evaluation import evaluate
from synth.common.errors import InputError
from synth.common.files import lock_directory
from synth.common.observation import Observation
from tests.plain_items import decompress_file, make_choice_item, make_forecast_item, make_noise, write_json_lines

ITEMS = [*(make_choice_item(number) for number in range(4)), make_forecast_item([1, 2, 3], [5, 7], 4)]


def evaluate_completions(directory, completions, items=ITEMS, **settings):
    """`completions` is a completion for each item, or the rows of the file."""
    rows = [row if isinstance(row, dict) else {"idx": idx, "response": row} for idx, row in enumerate(completions)]
    path = write_json_lines(directory.with_suffix(".jsonl"), rows)
    return evaluate(items, directory, predictions=path, settings=EvalSettings(**settings))


def test_metrics_and_predictions_are_written(tmp_path):
    metrics = evaluate_completions(tmp_path / "eval", ["B", "B", "A", "Based on this, who knows", "[+100, +100]%"])
    assert metrics == json.loads((tmp_path / "eval/metrics.json").read_text())
    chosen, predicted = metrics["tasks"]["T1"], metrics["tasks"]["T4"]
    assert (chosen["n"], chosen["parsed"], chosen["accuracy"], chosen["controls"]) == (4, 0.75, 0.5, {})
    assert chosen["ci95"][0] < 0.5 < chosen["ci95"][1] and chosen["truncated"] is None
    assert chosen["baselines"] == {"chance": 0.25, "longest_option": 0, "majority_letter": 1}
    assert (predicted["mae"], predicted["baselines"]["persistence"]) == (1, 3)
    assert predicted["relative_mae"] == pytest.approx(1 / 3)
    rows = [json.loads(line) for line in (tmp_path / "eval/predictions.jsonl").read_text().splitlines()]
    assert [(row["idx"], row["answer"]) for row in rows] == list(enumerate(["B", "B", "A", None, [5, 5]]))
    again = evaluate(ITEMS, tmp_path / "again", predictions=tmp_path / "eval/predictions.jsonl")
    assert again["tasks"] == metrics["tasks"]


def test_items_without_completion_count_as_unanswered(tmp_path, capsys):
    metrics = evaluate_completions(
        tmp_path / "eval", [{"idx": "3", "response": "B"}] * 2 + [{"idx": 0, "response": None}]
    )
    assert (metrics["missing"], metrics["tasks"]["T1"]["accuracy"], metrics["tasks"]["T4"]["mae"]) == (4, 0.25, 3)
    assert "4 of 5 prompts have no completion" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"idx": 5, "response": "B"}, "outside the data"),
        ({"idx": -1, "response": "B"}, "outside the data"),
        ({"idx": 0, "response": "C"}, "second, different response"),
        ({"idx": 1, "response": "B", "question_text": "What is network 2?"}, "not the question of item 1"),
        ({"response": "B"}, "idx"),
    ],
)
def test_invalid_completion_rows_are_rejected(tmp_path, row, cause):
    with pytest.raises(InputError, match=f"line 2: .*{cause}"):
        evaluate_completions(tmp_path / "eval", ["B", row])
    assert not (tmp_path / "eval").exists()


def test_existing_results_and_user_files_are_not_overwritten(tmp_path):
    first = evaluate_completions(tmp_path / "eval", ["B"])
    assert evaluate_completions(tmp_path / "eval", ["B"]) == first
    for other in (
        {"completions": ["A"]},
        {"completions": ["B"], "items": ITEMS[:2]},
        {"completions": ["B"], "seed": 1},
    ):
        with pytest.raises(InputError, match="holds another evaluation"):
            evaluate_completions(tmp_path / "eval", **other)
    assert json.loads((tmp_path / "eval/metrics.json").read_text()) == first
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/report.html").write_text("mine")
    with pytest.raises(InputError, match=r"report\.html exists"):
        evaluate_completions(tmp_path / "mine", ["B"])
    with pytest.raises(InputError, match=r"report\.html exists"):
        write_report(tmp_path / "eval", tmp_path / "mine/report.html")
    assert [path.read_text() for path in (tmp_path / "mine").iterdir()] == ["mine"]


def test_streasoner_reply_files_are_read_unchanged(tmp_path, shared_data):
    for name, task, output in (("etiological", "T1", "<answer>A</answer>"), ("forecasting", "T4", "[1.0]")):
        path = shared_data / f"stbench/replies_{name}.json"
        prompts = [row["question_text"].partition("\n\nOutput")[0] for row in json.loads(path.read_text())]
        rows = [
            {
                "input": text,
                "timeseries": [[0] * int(n) for n in re.findall(r"length of (\d+)", text)],
                "output": output,
            }
            for text in prompts
        ]
        scores = evaluate(write_json_lines(tmp_path / f"{name}.jsonl", rows), tmp_path / name, predictions=path)[
            "tasks"
        ]
        assert (scores[task]["n"], scores[task]["parsed"]) == (60, 1)


def test_compare_pairs_shared_items(tmp_path):
    items = [make_choice_item(number) for number in range(60)]
    evaluate_completions(tmp_path / "weak", ["B"] * 30 + ["A"] * 30, items)
    evaluate_completions(tmp_path / "strong", ["B"] * 45 + ["A"] * 15, items)
    weak, strong = compare([tmp_path / "weak", tmp_path / "strong"])["tasks"]["T1"]
    assert (weak["accuracy"], strong["accuracy"], strong["change"]) == (0.5, 0.75, 0.25)
    assert strong["change_ci95"][0] > 0

    evaluate(items, tmp_path / "part", predictions=tmp_path / "weak.jsonl", settings=EvalSettings(items=20))
    part = compare([tmp_path / "weak", tmp_path / "part"])["tasks"]["T1"][1]
    assert (part["n"], part["change"]) == (20, 0)

    evaluate_completions(tmp_path / "other", ["B"], items[::-1])
    with pytest.raises(InputError, match="other data"):
        compare([tmp_path / "weak", tmp_path / "other"])
    (tmp_path / "other/metrics.json").write_text('{"format_version": 2}')
    with pytest.raises(InputError, match="format_version is 2"):
        compare([tmp_path / "weak", tmp_path / "other"])


class ParsedPage(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_run_report_is_complete_and_self_contained(tmp_path):
    items = sample_items("test", 3)
    evaluate_completions(tmp_path / "eval", [format_completion(item, relative=True) for item in items], items)
    (tmp_path / "sft").mkdir()
    write_json_lines(tmp_path / "sft/log.jsonl", [{"step": 1, "loss": 2.5}, {"step": 2, "loss": 0.125, "note": "x"}])
    page = ParsedPage(write_report(tmp_path, tmp_path / "report.html"))
    assert all(words in page.text for words in ("100.0%", "SFT", "0.125", "rule based", "VAR", items[0].trace))
    assert any(tag == "rect" for tag, _ in page.tags) and any(a.get("class") == "forecast" for _, a in page.tags)
    assert not any({"src", "href"} & set(attributes) for _, attributes in page.tags)


def test_report_escapes_text_from_the_data(tmp_path):
    text = '"><script>alert(1)</script>'
    observation = Observation(make_noise(0), (text, "b", "c"), None, unit=text)
    item = make_choice_item(
        question=text, options=(text, "b"), form=text, observation=observation, evidence=(Span(0, 1, 4),)
    )
    evaluate_completions(tmp_path / "eval", [f"<think>{text}</think><answer>B</answer>"], [item])
    page = ParsedPage(tmp_path / "eval/report.html")
    assert "script" not in dict(page.tags) and page.text.count(text) == 6


def test_downsampled_path_keeps_spike_and_missing_values():
    values = np.zeros(100_000)
    values[54_321], values[1000:9000] = 1, np.nan
    bounds = PlotRange.from_series(0, len(values) - 1, values)
    path = bounds.build_path(np.arange(len(values)), values)
    assert f"{bounds.scale_x(54_321):g} {bounds.scale_y(1):g}" in path and path.count("M") == 2 and len(path) < 5000


def test_commands_do_not_import_torch(tmp_path):
    write_json_lines(tmp_path / "rows.jsonl", map(convert_item_to_row, ITEMS))
    write_json_lines(tmp_path / "replies.jsonl", [{"idx": 0, "response": "B"}])
    script = """
import sys
from streasoner.cli import app
for line in ("evaluate --data rows.jsonl --predictions replies.jsonl --out e", "compare e e", "audit rows.jsonl"):
    app(line.split(), standalone_mode=False)
assert "torch" not in sys.modules
"""
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert all(words in result.stdout for words in ("25.0%", "persistence", "Paired change", "Best heuristic"))


def test_locked_directory_is_rejected(tmp_path):
    with (
        lock_directory(tmp_path / "eval"),
        ThreadPoolExecutor(1) as executor,
        pytest.raises(InputError, match="in use"),
    ):
        executor.submit(evaluate_completions, tmp_path / "eval", ["B"]).result()


def test_baselines_can_be_skipped_and_chronos_added_later(tmp_path, monkeypatch):
    items = [make_forecast_item([1, 2, 3], [5, 7], 0), make_forecast_item([4, 6], [9], 1)]
    metrics = evaluate_completions(tmp_path / "eval", ["[5]"], items, baselines=False)
    assert list(metrics["tasks"]["T4"]["baselines"]) == ["persistence"]

    def forecast_first_value(histories, horizon, model_name):
        return np.array([[history[0]] * horizon for history in histories])

    monkeypatch.setattr(baselines, "forecast_chronos_batch", forecast_first_value)
    metrics = evaluate_completions(tmp_path / "eval", ["[5]"], items, chronos="a/model")
    assert metrics["tasks"]["T4"]["baselines"]["chronos"] == 5 and "var" in metrics["tasks"]["T4"]["baselines"]


@pytest.mark.parametrize(
    ("category", "task", "count", "expected", "baseline", "expected_baseline"),
    [
        ("etiological", "T1", 207, 95.65, "longest_option", 82.61),
        ("entity", "T2", 1194, 75.71, "majority_letter", 26.3),
        ("correlation", "T3", 1592, 87.12, "longest_option", 48.54),
        ("forecasting", "T4", 280, 65.593, "persistence", 64.65),
    ],
)
def test_authors_completions_reproduce_the_papers_scores(
    tmp_path, shared_data, category, task, count, expected, baseline, expected_baseline
):
    data = decompress_file(shared_data / f"stbench/ST-Test/{category}_test.jsonl.xz", tmp_path / "rows.jsonl")
    completions = decompress_file(shared_data / f"stbench/replies/{category}.json.xz", tmp_path / "completions.json")
    settings = EvalSettings(baselines=False)
    scores = evaluate(data, tmp_path / "eval", predictions=completions, settings=settings)["tasks"][task]
    assert scores["n"] == count
    assert (round(scores["mae"], 3) if task == "T4" else round(100 * scores["accuracy"], 2)) == expected
    assert round(scores["baselines"][baseline] * (1 if task == "T4" else 100), 2) == expected_baseline
