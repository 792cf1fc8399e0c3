import json
import subprocess
import sys
import tarfile

import pytest

from bench.config import Selection
from bench.formats.stbench import read_stbench
from bench.formats.stbench_rows import convert_item_to_row
from bench.scoring.perturbations import PERTURBATIONS, Perturber
from streasoner.config.evaluation import EvalSettings
from streasoner.evaluation import backends, compare
from streasoner.reporting import write_report
from streasoner.workflows.evaluation import evaluate
from synth.common.errors import InputError
from tests.plain_items import make_choice_item, make_forecast_item, make_noise, make_observation, write_json_lines
from tests.small_models import generate_greedy_ids, make_small_reasoner

ITEMS = [make_choice_item(number, scenario=number // 2) for number in range(10)]
SETTINGS = EvalSettings(max_new_tokens=5, temperature=1, control_items=4, save_every=8)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    directory = tmp_path_factory.mktemp("run")
    make_small_reasoner().save_pretrained(directory)
    return directory


def read_rows(path):
    return [json.loads(line) for line in path.read_text().splitlines() if line]


def read_completions(directory, name="predictions.jsonl"):
    return [row["response"] for row in read_rows(directory / name)]


def test_completions_match_generate_with_and_without_controls(model, tmp_path):
    metrics = evaluate(ITEMS, tmp_path, model=model, settings=EvalSettings(max_new_tokens=5))
    reasoner = make_small_reasoner()
    prompts = reasoner.encode_batch(ITEMS)
    assert read_completions(tmp_path) == [
        reasoner.decode(generate_greedy_ids(reasoner, prompt, 5)) for prompt in prompts
    ]
    assert metrics["tokens_per_item"]["prompt"] == sum(map(len, prompts)) / 10
    assert metrics["tasks"]["T1"]["truncated"] == 1
    assert set(metrics["tasks"]["T1"]["controls"]) == set(PERTURBATIONS)
    for control in PERTURBATIONS:
        perturbed = reasoner.encode_batch([Perturber(ITEMS).perturb_item(control, item) for item in ITEMS])
        controlled = [row["response"] for row in read_rows(tmp_path / "controls.jsonl") if row["control"] == control]
        assert controlled == [reasoner.decode(generate_greedy_ids(reasoner, prompt, 5)) for prompt in perturbed]


def test_resumed_evaluation_equals_uninterrupted_one(model, tmp_path, monkeypatch):
    uninterrupted = evaluate(ITEMS, tmp_path / "uninterrupted", model=model, settings=SETTINGS)
    sample, batch_sizes = backends.sample, []

    def sample_with_interruption(reasoner, prompts, *arguments, **options):
        batch_sizes.append(len(prompts))
        if len(batch_sizes) == 2:
            raise KeyboardInterrupt
        return sample(reasoner, prompts, *arguments, **options)

    monkeypatch.setattr(backends, "sample", sample_with_interruption)
    with pytest.raises(KeyboardInterrupt):
        evaluate(ITEMS, tmp_path / "resumed", model=model, settings=SETTINGS)
    assert evaluate(ITEMS, tmp_path / "resumed", model=model, settings=SETTINGS) == uninterrupted
    assert batch_sizes == [8, 8, 8, 8, 6]
    for name in ("predictions.jsonl", "controls.jsonl"):
        assert read_completions(tmp_path / "resumed", name) == read_completions(tmp_path / "uninterrupted", name)


def test_retrained_model_does_not_resume_an_evaluation(tmp_path):
    reasoner = make_small_reasoner()
    reasoner.save_pretrained(tmp_path / "model")
    evaluate(ITEMS[:1], tmp_path / "eval", model=tmp_path / "model", settings=SETTINGS)
    reasoner.head.weight.data += 1
    reasoner.save_pretrained(tmp_path / "model")
    with pytest.raises(InputError, match=r"another evaluation \(model"):
        evaluate(ITEMS[:1], tmp_path / "eval", model=tmp_path / "model", settings=SETTINGS)


def test_two_processes_evaluate_each_item_exactly_once(model, tmp_path):
    data = write_json_lines(tmp_path / "rows.jsonl", map(convert_item_to_row, ITEMS))
    single_process = evaluate(read_stbench(data), tmp_path / "one", model=model, settings=SETTINGS)
    launch = "-m torch.distributed.run --standalone --local-addr 127.0.0.1 --nproc-per-node 2 -m -- streasoner"
    options = f"--data {data} --model {model} --out {tmp_path}/two --temperature 1 --max-new-tokens 5 --json"
    command = [sys.executable, *launch.split(), "evaluate", *options.split(), "--set", "eval.control_items=4"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    first, second = ([(r["control"], r["idx"]) for r in read_rows(tmp_path / f"two/replies-{n}.jsonl")] for n in (0, 1))
    assert first and second and len(first + second) == len(set(first + second)) == 10 + 5 * 4
    assert json.loads(result.stdout)["tasks"] == single_process["tasks"]
    assert read_completions(tmp_path / "two") == read_completions(tmp_path / "one")


def test_streasoner_checkpoint_matches_reference_completions(tmp_path, shared_data):
    directory = shared_data / "stbench"
    settings = EvalSettings(max_new_tokens=6, controls=())
    evaluate(directory / "rows.jsonl", tmp_path, model=directory / "checkpoint/model", settings=settings)
    expected = [(row["greedy_text"], row["positions"]) for row in read_rows(directory / "checkpoint/expected.jsonl")]
    assert [(row["response"], row["prompt_tokens"]) for row in read_rows(tmp_path / "predictions.jsonl")] == expected


def test_loaded_reasoner_equals_its_checkpoint_until_it_is_modified(model, tmp_path):
    reasoner, settings = make_small_reasoner(), EvalSettings(max_new_tokens=5, controls=())
    for name, source in (("loaded", reasoner), ("loaded", reasoner), ("saved", model)):
        evaluate(ITEMS, tmp_path / name, model=source, settings=settings)
    assert read_completions(tmp_path / "loaded") == read_completions(tmp_path / "saved")
    reasoner.head.weight.data += 1
    with pytest.raises(InputError, match=r"another evaluation \(model"):
        evaluate(ITEMS, tmp_path / "loaded", model=reasoner, settings=settings)


def test_only_forecasts_are_sampled_with_forecast_samples(model, tmp_path):
    settings = EvalSettings(max_new_tokens=5, controls=(), forecast_samples=4)
    evaluate([ITEMS[0], make_forecast_item([1, 2, 3], [4], 1)], tmp_path, model=model, settings=settings)
    choice_row, forecast_row = read_rows(tmp_path / "predictions.jsonl")
    reasoner = make_small_reasoner()
    assert choice_row["response"] == reasoner.decode(generate_greedy_ids(reasoner, reasoner.encode(ITEMS[0]), 5))
    assert "samples" not in choice_row and len(set(forecast_row["samples"])) == 4


def test_format_1_evaluation_is_resumed_without_generation(tmp_path, shared_data, monkeypatch):
    with tarfile.open(shared_data / "format_v1/smoke_run.tar.xz") as archive:
        archive.extractall(tmp_path)
    run = tmp_path / "smoke"
    stored = json.loads((run / "eval/metrics.json").read_text())
    assert "T4 Forecast" in write_report(run, tmp_path / "report.html").read_text()
    assert compare([run, run])["shared_items"] == sum(task["n"] for task in stored["tasks"].values())

    monkeypatch.setattr(backends, "load_reasoner", None)
    metrics = evaluate(run / "data", run / "eval", model=run, settings=EvalSettings(**stored["settings"]))
    for task, expected in stored["tasks"].items():
        assert metrics["tasks"][task].keys() >= expected.keys()
        for key in expected.keys() & {"n", "parsed", "accuracy", "mae", "macro_f1", "controls"}:
            assert metrics["tasks"][task][key] == pytest.approx(expected[key])


def test_smallest_top_p_equals_greedy_decoding(model, tmp_path):
    for name, decoding in (("greedy", {}), ("nucleus", {"temperature": 1, "top_p": 1e-9})):
        evaluate(
            ITEMS[:3], tmp_path / name, model=model, settings=EvalSettings(max_new_tokens=5, controls=(), **decoding)
        )
    assert read_completions(tmp_path / "nucleus") == read_completions(tmp_path / "greedy")


def test_series_beyond_the_context_is_excluded_only_from_its_own_baseline_score(tmp_path, monkeypatch):
    reasoner = make_small_reasoner()
    reasoner.selection = Selection()
    monkeypatch.setattr(backends.LocalBackend, "full_input_reasoner", make_small_reasoner(context=400))
    items = [
        make_choice_item(index, observation=make_observation(make_noise(index, 3, steps)))
        for index, steps in enumerate([200, 3000, 200])
    ]
    metrics = evaluate(items, tmp_path, model=reasoner, settings=EvalSettings(max_new_tokens=3, controls=()))
    rows = read_rows(tmp_path / "predictions.jsonl")
    assert ["read_everything" in row["baselines"] for row in rows] == [True, False, True]
    counts = metrics["tasks"]["T1"]["baseline_counts"]
    assert (counts["read_everything"], counts["random_segments"]) == (2, 3)
    assert "read everything (2 of 3 items)" in (tmp_path / "report.html").read_text()
