import base64
import json
import re

import pytest
from typer.testing import CliRunner

from bench.formats.stbench_rows import convert_item_to_row
from streasoner.config.evaluation import EvalSettings
from streasoner.reporting.terminal import print_scores
from streasoner.workflows.evaluation import evaluate
from synth.common.errors import InputError
from synth.llm_client import Endpoint
from tests.plain_items import make_choice_item, make_forecast_item, make_noise, write_json_lines
from tests.scripted_server import RawResponse, make_completion_body, run_scripted_server

ITEMS = [make_choice_item(number) for number in range(12)]
REJECTION = RawResponse(400, {"error": {"message": "too long"}})


def evaluate_server(server, out, items=ITEMS, **settings):
    endpoint = Endpoint(server.url, "m", concurrency=1, retries=0)
    return evaluate(items, out, endpoint=endpoint, settings=EvalSettings(**settings))


def get_prompt(request):
    return request["messages"][-1]["content"]


def get_item_number(request):
    return int(re.search(r"network (\d+)", get_prompt(request))[1])


def test_each_item_is_requested_once_and_cost_is_counted(tmp_path):
    with run_scripted_server(
        lambda request: "<answer>B</answer>" if get_item_number(request) < 9 else "<answer>A</answer>"
    ) as server:
        metrics = evaluate_server(server, tmp_path, max_new_tokens=50)
        priced = evaluate_server(server, tmp_path, max_new_tokens=50, prices={"prompt": 2, "reply": 10})
    assert sorted(map(get_item_number, server.requests)) == list(range(12)) and server.requests[0]["max_tokens"] == 50
    assert metrics["tasks"]["T1"]["accuracy"] == 0.75 and "cost" not in metrics
    assert metrics["tokens_per_item"] == {"prompt": 11, "reply": 7}
    assert priced["cost"] == pytest.approx({"per_item": 92e-6, "total": 12 * 92e-6})


def test_controls_identify_the_input_that_a_model_uses(tmp_path):
    def answer_from_series(request):
        return (
            "B"
            if ", ".join(f"{value:.2f}" for value in make_noise(get_item_number(request))[0, :3]) in get_prompt(request)
            else "I cannot tell"
        )

    def answer_from_graph(request):
        return "B" if "Node 0->Node 1; Node 1->Node 2," in get_prompt(request) else "A"

    names = ("no_graph", "rewired_graph", "swapped_series", "noise_values", "words_only")
    for script, expected in ((answer_from_series, (1, 1, 0, 0, 0)), (answer_from_graph, (0, 0, 1, 1, 0))):
        with run_scripted_server(script) as server:
            scores = evaluate_server(server, tmp_path / script.__name__, controls=names, control_items=5)["tasks"]["T1"]
        assert len(server.requests) == 12 + 5 * 5
        assert scores["accuracy"] == 1 and scores["controls"] == dict(zip(names, expected, strict=True))
        blank = scores["control_details"]["words_only"]
        assert (blank["n"], blank["reference"]["n"], blank["change"], blank["forms"]["kind"]["n"]) == (5, 5, -1, 5)
        assert blank["parsed"] == (script is answer_from_graph)


def test_relative_forecast_under_a_control_uses_the_original_scale(tmp_path):
    items = [make_forecast_item([0, 10], [15], 0), make_forecast_item([1000, 3000], [4000], 1)]
    with run_scripted_server(lambda _: "[+50]%") as server:
        scores = evaluate_server(server, tmp_path, items, controls=("swapped_series", "words_only"))["tasks"]["T4"]
    assert scores["controls"] == {"swapped_series": 0, "words_only": 0}


def test_interrupted_evaluation_requests_only_missing_items(tmp_path):
    with run_scripted_server(["B"] * 5 + [RawResponse(500, "down")]) as server:
        with pytest.raises(InputError, match="HTTP 500"):
            evaluate_server(server, tmp_path)
        assert not (tmp_path / "metrics.json").exists()
        with (tmp_path / "replies-0.jsonl").open("a") as log:
            log.write('\n{"control": "none", "idx": 11, "resp')
        with pytest.raises(InputError, match=r"temperature: 0\.0 there, 1\.0 now"):
            evaluate_server(server, tmp_path, temperature=1)
        server.script, server.requests[:] = lambda _: "A", []
        scores = evaluate_server(server, tmp_path)["tasks"]["T1"]
    assert len(server.requests) == 7 and (scores["accuracy"], scores["parsed"]) == (5 / 12, 1)


def test_rejected_prompt_is_unanswered_and_all_rejected_raises(tmp_path):
    with run_scripted_server(lambda _: REJECTION) as server:
        with pytest.raises(InputError, match=r"every prompt was rejected.*too long"):
            evaluate_server(server, tmp_path)
        server.script = lambda request: "B" if get_item_number(request) else REJECTION
        metrics = evaluate_server(server, tmp_path, temperature=1)
        assert (metrics["missing"], metrics["tasks"]["T1"]["accuracy"]) == (1, 11 / 12)
        server.script = lambda _: "B"
        assert evaluate_server(server, tmp_path, temperature=1)["missing"] == 0


def test_image_mode_from_the_command_line(tmp_path):
    from streasoner.cli import app

    data = write_json_lines(tmp_path / "rows.jsonl", [convert_item_to_row(make_choice_item())])
    with run_scripted_server(lambda _: "B") as server:
        options = f"--data {data} --out {tmp_path}/e --endpoint {server.url} --llm m --mode image --json"
        result = CliRunner().invoke(app, ["evaluate", *options.split(), "--set", "eval.prices.reply=1"])
    assert json.loads(result.stdout)["cost"]["total"] == pytest.approx(7e-6)
    image, text = get_prompt(server.requests[0])
    assert base64.b64decode(image["image_url"]["url"].partition(",")[2]).startswith(b"\x89PNG")
    assert "Node 0->Node 1" in text["text"] and f"{make_noise(0)[0, 0]:.2f}" not in text["text"]


def test_truncation_rate_is_reported(tmp_path, capsys):
    truncated = RawResponse(200, make_completion_body("<think>Let me", "length"))
    with run_scripted_server(lambda request: truncated if get_item_number(request) < 3 else "B") as server:
        metrics = evaluate_server(server, tmp_path)
    assert (metrics["tasks"]["T1"]["truncated"], metrics["tasks"]["T1"]["accuracy"]) == (0.25, 0.75)
    assert "truncated at the token limit" in (tmp_path / "report.html").read_text()
    print_scores(metrics)
    assert re.search(r"T1 Cause +12 +75.0% +25.0% +75.0%", capsys.readouterr().out)


def test_samples_use_distinct_seeds_and_the_decoding_settings(tmp_path):
    items = [make_choice_item(0), make_forecast_item([0, 10], [15], 1)]
    answers = iter(["[11]", "[90]", "[14]", "A", "B", "B", "B"])
    with run_scripted_server(lambda _: next(answers)) as server:
        metrics = evaluate_server(server, tmp_path, items, samples=4, forecast_samples=3, temperature=0.5, top_p=0.95)
    assert [(request["temperature"], request["top_p"]) for request in server.requests] == [(1, 0.95)] * 3 + [
        (0.5, 0.95)
    ] * 4
    assert len({request["seed"] for request in server.requests}) == 7
    choices, forecasts = metrics["tasks"]["T1"], metrics["tasks"]["T4"]
    assert (choices["accuracy"], choices["pass_at_k"]["1"]["accuracy"], choices["majority_vote"]["accuracy"]) == (
        0,
        0.75,
        1,
    )
    assert (forecasts["mae"], forecasts["interval_coverage"]) == (1, 1)
    rescored = evaluate(items, tmp_path / "rescored", predictions=tmp_path / "predictions.jsonl")
    assert rescored["tasks"] == metrics["tasks"]


def test_dropped_temperature_is_recorded(tmp_path):
    rejection = RawResponse(400, {"error": {"message": "temperature is not supported"}})
    with run_scripted_server(lambda request: rejection if "temperature" in request else "B") as server:
        metrics = evaluate_server(server, tmp_path)
    assert (metrics["tasks"]["T1"]["accuracy"], metrics["dropped_parameters"]) == (1, ["temperature"])
