import json

import pytest
from typer.testing import CliRunner

import streasoner
from streasoner.cli import app
from streasoner.config.evaluation import EvalSettings
from streasoner.evaluation.ablation_table import VariantRuns, compute_variant_results
from streasoner.evaluation.directory import EvaluationDirectory
from streasoner.workflows.ablation import runner
from streasoner.workflows.ablation.variants import VARIANTS, resolve_dependencies, select_variants
from tests.plain_items import make_choice_item
from tests.scripted_server import run_scripted_server

OVERRIDES = [
    *("align.steps=2", "sft.steps=4", "sgrpo.steps=1", "sgrpo.max_new_tokens=8", "sft.validation_items=0"),
    *("align.validation_items=0", "eval.max_new_tokens=4", "eval.items=2", "eval.tasks=[T1, T3]"),
    "data.splits.rl.traces=false",
]


def test_selection_includes_start_and_reference_rows():
    assert resolve_dependencies(["align+sft+gain"]) == ["align", "align+sft", "align+sft+grpo", "align+sft+gain"]
    for index, (name, variant) in enumerate(VARIANTS.items()):
        assert {variant.start, variant.equal_time_to, *variant.references} <= {None, *list(VARIANTS)[:index]}, name
    with pytest.raises(streasoner.InputError, match="unknown variant 'rl'"):
        resolve_dependencies(["rl"])


def test_sweep_shares_the_stages_before_the_swept_setting():
    def get_chains(key, values):
        variants = select_variants(streasoner.load_config("smoke"), (), {key: values})
        return {name: (variant.stage, variant.start) for name, variant in variants.items()}

    assert get_chains("sft.steps", [5, 0]) == {
        "align": ("align", None),
        "sft.steps=5+sft": ("sft", "align"),
        "sft.steps=5": ("sgrpo", "sft.steps=5+sft"),
        "sft.steps=0": ("sgrpo", "align"),
    }
    assert get_chains("model.layers", [1, 2])["model.layers=2+align"] == ("align", None)
    stage, start = get_chains("eval.temperature", [0, 1])["eval.temperature=1"]
    assert stage is None and start.startswith("align+sft+")


@pytest.mark.parametrize(
    ("sweep", "cause"),
    [
        ({"sgrpo.alfa": [0, 1]}, "nearest valid one is 'alpha'"),
        ({"sgrpo.alpha": [0.1, 0.1]}, "two or more"),
        ({"sft.steps": [1, -1]}, "sft.steps=-1"),
        ({"artist_rl.kl": [0, 1]}, "no effect"),
        ({"eval.split": ["test", "validation"]}, "could not be paired"),
    ],
)
def test_invalid_sweep_is_rejected_before_any_work(tmp_path, sweep, cause):
    with pytest.raises(streasoner.InputError, match=cause):
        streasoner.ablate("smoke", tmp_path, sweep=sweep)
    assert not any(tmp_path.iterdir())


def test_stage_without_steps_is_rejected_before_any_work(tmp_path):
    with pytest.raises(streasoner.InputError, match=r"sgrpo\.steps is 0"):
        streasoner.ablate(streasoner.load_config("smoke", ["sgrpo.steps=0"]), tmp_path)
    assert not any(tmp_path.iterdir())


def test_users_file_is_not_replaced(tmp_path):
    (tmp_path / "ablation.json").write_text('{"mine": 1}')
    with pytest.raises(streasoner.InputError, match=r"ablation\.json"):
        streasoner.ablate("smoke", tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ['{"mine": 1}']


def run_jobs_in_this_process(study, graph, process_count):
    for job in graph.static_order():
        runner._run_job(study, job)


def test_command_trains_each_row_from_its_start_and_resumes(tmp_path, monkeypatch):
    rows = ["align+sft+answers", "align+sft+traces"]
    test_sets = [str(tmp_path / "data"), str(tmp_path / "other")]
    streasoner.generate(test_sets[1], streasoner.load_config("smoke", ["seed=1"]))
    arguments = [
        "ablate",
        "--config",
        "smoke",
        "--out",
        str(tmp_path),
        "--seeds",
        "1",
        "--sweep",
        "eval.max_new_tokens=4,1",
    ]
    for flag, values in (("--only", rows), ("--test-data", test_sets), ("--set", OVERRIDES)):
        arguments += [argument for value in values for argument in (flag, value)]
    assert "align+sft+sgrpo" in CliRunner().invoke(app, arguments, catch_exceptions=False).stdout

    for name, stage, bonus in (("traces", "sft", None), ("grpo", "sgrpo", "none"), ("sgrpo", "sgrpo", "paper")):
        manifest = json.loads((tmp_path / f"seed-0/align+sft+{name}" / stage / "step.json").read_text())
        assert manifest["parent"] == str(tmp_path / "seed-0/align+sft/sft")
        assert manifest["config"][stage].get("bonus") == bonus
    rl_ids = {item.id for item in streasoner.load_items(tmp_path / "data", "rl")}
    answers, traces = (streasoner.load_items(tmp_path / f"data-rl-{name}", "sft") for name in ("answers", "traces"))
    assert {item.id for item in answers} == rl_ids and not any(item.trace for item in answers)
    assert {item.id for item in traces} <= rl_ids and all(item.trace for item in traces if item.options)
    table = json.loads((tmp_path / "ablation.json").read_text())
    assert table["other_test_sets"][test_sets[1]].keys() == table["variants"].keys()
    assert json.loads((tmp_path / "seed-0/align+sft/eval-2/metrics.json").read_text())["data"] == test_sets[1]
    assert list(table["variants"]["eval.max_new_tokens=1"]["against"]) == ["eval.max_new_tokens=4"]

    def get_modification_times():
        return {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.safetensors")}

    modification_times = get_modification_times()
    monkeypatch.setattr(runner, "_run_job_graph", run_jobs_in_this_process)
    resumed = streasoner.ablate(streasoner.load_config("smoke", OVERRIDES), tmp_path, only=rows[:1], seeds=1)
    assert resumed["variants"][rows[0]] == table["variants"][rows[0]]
    assert get_modification_times() == modification_times


def evaluate_scripted_model(directory, scores, perturbed_scores):
    """Evaluate three T1 items and one T2 item. Only the first two have a graph, so only they are perturbed."""
    items = [make_choice_item(index, task=f"T{1 + index // 3}", hide_graph=index > 1) for index in range(4)]

    def respond(request):
        prompt = request["messages"][-1]["content"]
        index = int(prompt.partition("What is network ")[2][0])
        is_perturbed = index < 2 and "Node 0->Node 1; Node 1->Node 2," not in prompt
        return "B" if (perturbed_scores if is_perturbed else scores)[index] else "A"

    with run_scripted_server(respond) as server:
        settings = EvalSettings(controls=("rewired_graph",))
        streasoner.evaluate(items, directory, endpoint=streasoner.Endpoint(server.url, "m"), settings=settings)
    return EvaluationDirectory(directory)


def test_tasks_have_equal_weight_and_reliance_is_paired(tmp_path):
    before = [evaluate_scripted_model(tmp_path / "a", [1, 0, 0, 0], [1, 0])] * 2
    after = [
        evaluate_scripted_model(tmp_path / "b0", [1, 1, 1, 0], [0, 1]),
        evaluate_scripted_model(tmp_path / "b1", [1, 1, 1, 1], [0, 0]),
    ]
    runs = {"before": VariantRuns(before, 1, 1, ()), "after": VariantRuns(after, 1, 1, ("before",))}
    result = compute_variant_results(runs)["after"]
    assert (result.accuracy, result.reliance) == pytest.approx((0.75, 0.75))
    assert result.against["before"]["accuracy"].seeds == pytest.approx([1 / 3, 5 / 6])
