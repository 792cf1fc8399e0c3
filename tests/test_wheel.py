"""What a user gets from `pip install`, away from the checkout."""

import json
import os
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import pytest
from hatchling.builders.wheel import WheelBuilder

OFFLINE_CLI_SCRIPT = """
import atexit, socket, sys
def reject_connection(*_): raise SystemExit("the network was used")
socket.socket.connect = socket.getaddrinfo = reject_connection
import streasoner
atexit.register(lambda: print(streasoner.__file__, "torch" in sys.modules, file=sys.stderr))
from streasoner.cli import main
main()
"""
INPUT_ARGUMENTS = ("river/series.csv", "--graph", "river/edges.csv")


@pytest.fixture(scope="module")
def working_directory(tmp_path_factory):
    working_directory = tmp_path_factory.mktemp("wheel")
    (wheel,) = WheelBuilder(str(Path(__file__).parents[1])).build(
        directory=str(working_directory), versions=["standard"]
    )
    with ZipFile(wheel) as archive:
        archive.extractall(working_directory / "site")
    run_installed_cli(working_directory, "simulate", "--out", "river")
    return working_directory


def run_installed_cli(working_directory, *arguments):
    """Return the command's output, and whether it imported torch."""
    environment = os.environ | {"PYTHONPATH": str(working_directory / "site")}
    result = subprocess.run(
        [sys.executable, "-c", OFFLINE_CLI_SCRIPT, *arguments],
        cwd=working_directory,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    package_file, imported_torch = result.stderr.splitlines()[-1].rsplit(maxsplit=1)
    assert Path(package_file).is_relative_to(working_directory / "site")
    return result.stdout, imported_torch == "True"


def test_bundled_model_answers_on_the_example(working_directory):
    answer = json.loads(
        run_installed_cli(working_directory, "ask", *INPUT_ARGUMENTS, "-q", "What caused the surge at Town?", "--json")[
            0
        ]
    )
    assert (answer["answered_by"], answer["verdict"]) == ("model", "supported")
    assert answer["answer"].startswith("Highfell")
    assert sum(path.stat().st_size for path in (working_directory / "site/streasoner/weights").iterdir()) <= 15 * 10**6


def test_lookup_question_does_not_import_torch(working_directory):
    output, imported_torch = run_installed_cli(working_directory, "ask", *INPUT_ARGUMENTS, "-q", "When does Town peak?")
    assert "Answered by the estimators" in output and not imported_torch
