"""The `ask` command."""

import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from streasoner import InputError
from streasoner.cli import app
from tests.river_cases import make_river

SCRIPT = "<script>alert(1)</script>"


@pytest.fixture
def files(tmp_path):
    frame, edges = make_river()
    frame.rename(columns={"Mill": SCRIPT}).to_csv(tmp_path / "flow.csv", sep=";", decimal=",")
    (tmp_path / "edges.csv").write_text("".join(f"{a},{b}\n" for a, b in edges).replace("Mill", SCRIPT))
    return [str(tmp_path / "flow.csv"), "--graph", str(tmp_path / "edges.csv")]


def test_json_and_report(files, tmp_path):
    flags = [
        "--question",
        "Why did Bridge surge on 20 March?",
        "--json",
        "--no-model",
        "--report",
        tmp_path / "a.html",
        "--unit",
        "<b>",
    ]
    code = "import atexit, sys; atexit.register(lambda: print('torch' in sys.modules, file=sys.stderr))"
    code += "; from streasoner.cli import main; main()"
    process = subprocess.run(
        [sys.executable, "-c", code, "ask", *files, *flags], capture_output=True, text=True, check=True
    )
    answer, page = json.loads(process.stdout), (tmp_path / "a.html").read_text()
    assert process.stderr.endswith("False\n")
    assert (answer["verdict"], answer["answered_by"]) == ("supported", "estimator")
    assert answer["answer"].startswith(SCRIPT)
    assert [part["node"] for part in answer["evidence"]] == [SCRIPT, "Bridge"]
    assert answer["evidence"][0]["start"] < "2024-03-20T06:00:00" < answer["evidence"][0]["end"]
    assert {check["name"] for check in answer["checks"]} == {"event", "path", "order", "origin"}
    assert "No model was used" in answer["notes"][0]
    assert "&lt;script&gt;alert(1)" in page
    assert "<script>alert" not in page
    assert answer["queries"][0]["analysis"] == "source"


def test_plain_output_and_inspect(files):
    flags = ["-q", "Does Bridge drive lower weir?", "--proposed", "No", "--no-model"]
    output = CliRunner().invoke(app, ["ask", *files, *flags]).stdout
    assert "Verdict: supported. Answered by the estimators." in output
    assert "Your answer (contradicted)" in output
    summary = json.loads(CliRunner().invoke(app, ["inspect", *files, "--json", "--undirected"]).stdout)
    assert (summary["nodes"][0], len(summary["edges"])) == (SCRIPT, 6)


def test_report_requires_an_html_suffix(files):
    result = CliRunner().invoke(app, ["ask", *files, "-q", "Peak at Bridge?", "--report", files[0]])
    assert isinstance(result.exception, InputError)


def test_report_and_figure_replace_only_their_own_files(files, tmp_path):
    for flag, path in (("--report", tmp_path / "a.html"), ("--figure", tmp_path / "a.svg")):
        arguments = ["ask", *files, "-q", "Peak at Bridge?", flag, str(path)]
        assert [CliRunner().invoke(app, arguments).exit_code for _ in range(2)] == [0, 0]
        path.write_text("mine")
        assert isinstance(CliRunner().invoke(app, arguments).exception, InputError)
        assert path.read_text() == "mine"


def test_default_model_is_not_imported_for_a_statistic_or_a_forecast(files):
    code = (
        "import sys, streasoner\n"
        "for question in ('Peak at Bridge?', 'Forecast Bridge for 2 hours'): streasoner.ask(sys.argv[1], question)\n"
        "print('streasoner.model' in sys.modules, 'openai' in sys.modules)"
    )
    process = subprocess.run([sys.executable, "-c", code, files[0]], capture_output=True, text=True, check=True)
    assert process.stdout == "False False\n"
