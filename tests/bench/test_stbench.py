import json
from dataclasses import replace

import numpy as np
import pytest

from bench.formats import stbench
from bench.formats.stbench import read_stbench, split_stbench_prompt, write_stbench
from bench.formats.stbench_rows import convert_item_to_row, format_stbench_prompt
from bench.generation.dataset import sample_items
from bench.scoring.perturbations import Perturber
from synth.common.errors import InputError
from synth.common.observation import Link
from tests.plain_items import (
    decompress_file,
    make_choice_item,
    make_forecast_item,
    make_noise,
    make_observation,
    write_json_lines,
)

ROW = convert_item_to_row(make_choice_item())
GRAPH = "Graph Structure: Node 0->Node 1; Node 1->Node 2, "


def read_single_row(tmp_path, row):
    return read_stbench(write_json_lines(tmp_path / "rows.jsonl", [row]))[0]


def test_real_rows_round_trip(shared_data):
    path = shared_data / "stbench/rows.jsonl"
    rows, items = [json.loads(line) for line in path.read_text().splitlines()], read_stbench(path)
    assert [item.task for item in items] == [task for task in ("T3", "T2", "T1", "T4") for _ in range(3)]
    assert [item.query.nodes for item in items[9:]] == [(2,), (0,), (2,)]
    assert [len(item.options) for item in items] == [4] * 9 + [0] * 3
    for row, item in zip(rows, items, strict=True):
        assert not item.verbatim and convert_item_to_row(item) == row
        text = row["input"]
        assert (
            format_stbench_prompt(item, graph=False) == text[: text.index("Graph S")] + text[text.index("please ana") :]
        )


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("You are a spatial temporal analysis expert. ", "Look: "),
        (" Options: A. a river B. a road C.", "\nOptions:\nA) a river\nB) a road\nC)"),
        ("Node 1->Node 2,", "Node 1->Node 2; Node 1 -> Node 2,"),
        ("length of 24", "length of 25"),
        ("please analyze the spatial temporal data and answer the following question: ", ""),
        ("a pipe", "a pipe \n"),
    ],
)
def test_nonstandard_rows_keep_their_text_and_can_be_perturbed(tmp_path, old, new):
    text = ROW["input"].replace(old, new)
    item = read_single_row(tmp_path, ROW | {"input": text})
    assert text != ROW["input"] and format_stbench_prompt(item) == text
    assert item.options == make_choice_item().options and item.observation.edges == [(0, 1), (1, 2)]
    text_without_graph = format_stbench_prompt(item, graph=False)
    assert (
        "->" not in text_without_graph
        and "Graph" not in text_without_graph
        and "What is network 0?" in text_without_graph
    )
    rewired = Perturber([item]).permute_graph(item)
    reread = read_single_row(tmp_path, ROW | {"input": format_stbench_prompt(rewired)})
    assert reread.observation.edges == rewired.observation.edges != item.observation.edges
    assert format_stbench_prompt(reread, graph=False) == text_without_graph


def test_optional_row_variants(tmp_path):
    assert read_single_row(tmp_path, ROW | {"input": ROW["input"].replace(GRAPH, "")}).observation.links is None
    assert read_single_row(tmp_path, ROW | {"input": ROW["input"] + " with E. coli"}).options[3:] == (
        "a pipe with E. coli",
    )
    assert read_single_row(tmp_path, ROW | {"category": "causal_river"}).task == "QA"
    assert read_single_row(tmp_path, ROW | {"output": "<think>\nwhy\n</think>\n<answer>C</answer>"}).trace == "why"
    bidirectional = read_single_row(tmp_path, ROW | {"input": "It rains. " + ROW["input"].replace("1->", "1<->")})
    assert (
        bidirectional.observation.links is None
        and "It rains. Graph Structure: Node 0->Node 1; " in bidirectional.question
    )
    ragged = read_single_row(tmp_path, ROW | {"timeseries": [[1, 2], [3], [None, 4]]})
    np.testing.assert_array_equal(ragged.observation.values, [[1, 2], [3, np.nan], [np.nan, 4]])


def test_placeholder_in_a_question_is_plain_text():
    assert len(split_stbench_prompt(make_choice_item(question="Is <ts><ts/> a tag?"))) == 4


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"timeseries": [[1.0]]}, "3 <ts><ts/> placeholders for 1 series"),
        ({"timeseries": [["x"], [1], [1]]}, "timeseries.0.0"),
        ({"timeseries": [[], [], []]}, "not empty"),
        ({"output": "<answer>F</answer>"}, "none of the options"),
        ({"input": ROW["input"].replace("->Node 2", "->Node 7")}, "edge 1->7"),
        (convert_item_to_row(make_forecast_item([1, 2], [3])) | {"output": "soon"}, "no list of numbers"),
        (convert_item_to_row(make_forecast_item([1, 2], [3])) | {"node": 4}, "node 4"),
        (
            convert_item_to_row(make_forecast_item([1, 2], [3])) | {"category": "forecast"},
            "unknown category 'forecast'.*forecasting",
        ),
        ({"output": "<answer>A. a road</answer>"}, "none of the options"),
        ({"output": "<answer>A. or B.</answer>"}, "none of the options"),
    ],
)
def test_invalid_row_error_names_its_line(tmp_path, change, cause):
    with pytest.raises(InputError, match=f"rows.jsonl, line 2: .*{cause}"):
        read_stbench(write_json_lines(tmp_path / "rows.jsonl", [ROW, ROW | change]))


def test_bom_crlf_and_array_files_are_equivalent(tmp_path):
    path, line = tmp_path / "rows.jsonl", json.dumps(ROW)
    for text in (f"\ufeff{line}\r\n\r\n{line}", json.dumps([ROW, ROW], indent=2)):
        path.write_text(text, encoding="utf-8")
        assert [convert_item_to_row(item) for item in read_stbench(path)] == [ROW, ROW]
    path.write_text(line, encoding="utf-16")
    with pytest.raises(InputError, match="not UTF-8"):
        read_stbench(path)


def test_generated_items_round_trip(tmp_path):
    splits = {split: sample_items(split, 3) for split in ("align", "sft", "rl", "validation", "test")}
    counts = write_stbench(splits, tmp_path)
    assert counts["ST-SFT/entity_finetune.jsonl"] == counts["ST-CoT/entity_cot.jsonl"] > 0
    for split, items in splits.items():
        tasks = ("align",) if split == "align" else ("T1", "T2", "T3", "T4")
        written = [item for task in tasks for item in items if item.task == task]
        for before, after in zip(written, read_stbench(tmp_path, split), strict=True):
            assert (after.task, after.question, after.answer) == (before.task, before.question, before.answer)
            assert (after.options, after.has_graph) == (before.options, before.has_graph)
            assert after.trace == (before.trace if split == "sft" else "")
            assert after.kind != "forecast" or after.query.nodes[0] == before.query.nodes[0]
            np.testing.assert_array_equal(after.observation.values, before.observation.values)
    with pytest.raises(InputError, match="exists"):
        write_stbench(splits, tmp_path)


def test_validation_scenarios_are_excluded_from_training(tmp_path):
    pool = [make_choice_item(number, scenario=number // 2) for number in range(40)]
    align = [replace(item, task="align", options=(), answer="yes") for item in pool]
    write_stbench({"align": align, "rl": pool, "test": [make_choice_item(99)]}, tmp_path)
    scenarios = {
        s: [item.scenario for item in read_stbench(tmp_path, s)] for s in ("align", "rl", "validation", "test")
    }
    assert {split: len(names) for split, names in scenarios.items()} == {
        "align": 36,
        "rl": 36,
        "validation": 4,
        "test": 1,
    }
    assert not set(scenarios["validation"]) & {*scenarios["align"], *scenarios["rl"], *scenarios["test"]}
    assert [item.scenario for item in read_stbench(tmp_path / "ST-Test")] == scenarios["test"]
    assert read_stbench(tmp_path / "ST-Test/etiological_test.jsonl", "validation") == []


def test_hub_download_fetches_one_split_and_no_mistyped_path(tmp_path, monkeypatch):
    write_stbench({"test": [make_choice_item()]}, tmp_path / "hub")
    calls = []
    monkeypatch.setattr(stbench, "snapshot_download", lambda *a, **k: calls.append((a, k)) or tmp_path / "hub")
    monkeypatch.chdir(tmp_path)
    for typo in ("hub/tset", "hub/ST-Test/tset", "gone/rows.jsonl", "gone/rows.jsonl.xz", "gone", "./gone/data"):
        with pytest.raises(InputError, match="no such file"):
            read_stbench(typo)
    assert len(read_stbench("owner/ST-Bench")) == 1
    assert calls == [(("owner/ST-Bench",), {"repo_type": "dataset", "allow_patterns": ["ST-Test/*_test.jsonl"]})]


@pytest.mark.parametrize("answer", ["B", "B.", "b", "(B)", "B. a road", "B: a road.", "B. Highway A and its ramps"])
def test_loosely_formatted_choice_is_normalized(tmp_path, answer):
    item = read_single_row(tmp_path, ROW | {"output": f"<think>why</think>\n<answer>{answer}</answer>"})
    assert (item.answer, item.options, item.trace) == ("B", make_choice_item().options, "why")


@pytest.mark.parametrize("answer", ["1.5, 2, 3", "[1.5, 2, 3,]", "1.5 2 3", "```json\n[1.5, 2, 3]\n```"])
def test_loosely_formatted_forecast_is_normalized(tmp_path, answer):
    row = convert_item_to_row(make_forecast_item([1, 2], [0, 0, 0])) | {
        "output": f"<think>why</think><answer>{answer}</answer>"
    }
    assert json.loads(read_single_row(tmp_path, row).answer) == [1.5, 2, 3]


def test_real_categories_are_known_and_a_misspelled_one_is_rejected(shared_data, tmp_path):
    path = decompress_file(shared_data / "stbench/alignment_rows.jsonl.xz", tmp_path / "rows.jsonl")
    assert {item.task for item in read_stbench(path)} == {"align"}
    with pytest.raises(InputError, match="line 1: unknown category 'forecast'"):
        read_stbench(shared_data / "fault_cases/rows_category_forecast.jsonl")


def test_edge_schedules_round_trip(tmp_path):
    def get_active_edges(observation):
        return [
            {link[:2] for link in observation.links if link.start <= step < (link.stop or observation.steps)}
            for step in range(observation.steps)
        ]

    links = (Link(0, 1, 0, 5), Link(1, 2), Link(0, 1, 10, 12), Link(0, 1, 12, 15), Link(2, 0, 20))
    item = make_choice_item(observation=make_observation(make_noise(0), links))
    row = convert_item_to_row(item)
    assert (
        "Node 0->Node 1 (steps 0 to 4 and 10 to 14); Node 1->Node 2; Node 2->Node 0 (steps 20 to 23), " in row["input"]
    )
    restored = read_single_row(tmp_path, row)
    assert get_active_edges(restored.observation) == get_active_edges(item.observation)
    assert not restored.verbatim and restored.question == item.question


def test_balanced_causal_split_has_no_label_or_scale_shortcut(shared_data, tmp_path):
    path = decompress_file(shared_data / "stbench/ST-Causal/causal.jsonl.xz", tmp_path / "causal.jsonl")
    items = read_stbench(path, "causal_balanced")
    assert [item.answer for item in items] == ["A", "B"] * 1183
    for original, swapped in zip(items[::2], items[1::2], strict=True):
        assert format_stbench_prompt(original) == format_stbench_prompt(swapped)
        assert (original.scenario, original.twin) == (swapped.scenario, swapped.twin)
        assert np.array_equal(original.observation.values, swapped.observation.values[::-1], equal_nan=True)
        np.testing.assert_allclose(np.nanmean(original.observation.values, axis=1), 0, atol=1e-9)
        np.testing.assert_allclose(np.nanstd(original.observation.values, axis=1), 1)


def test_balanced_causal_split_rejects_other_questions(tmp_path):
    with pytest.raises(InputError, match="needs two series"):
        read_stbench(write_json_lines(tmp_path / "rows.jsonl", [ROW]), "causal_balanced")
