"""A user's module that has the name of one of our top-level packages is never executed."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from streasoner.import_guard import PACKAGE_NAMES

WORKER_SCRIPT = """
import multiprocessing
import streasoner
from joblib import Parallel, delayed
from bench.numbering import Numbering

if __name__ == "__main__":
    renumber = Numbering((7,), 0).apply  # unpickling it imports bench, and not streasoner
    assert Parallel(2)([delayed(renumber)("Node 0")]) == ["Node 7"]
    with multiprocessing.get_context("forkserver").Pool(1) as pool:
        assert pool.map(renumber, ["Node 0"]) == ["Node 7"]
"""


@pytest.fixture
def run_python(tmp_path):
    """Run Python in a directory of shadowing modules, each of which leaves a file if it is executed."""
    for name in PACKAGE_NAMES:
        (tmp_path / f"{name}.py").write_text("open('executed', 'w').close()\nOWN_NAME = 1\n")

    def run(*arguments):
        environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
        command = [sys.executable, *arguments]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=120)

    return run


@pytest.mark.parametrize("arguments", [["-m", "streasoner", "run", "--help"], ["script.py"]])
def test_program_and_its_workers_ignore_shadowing_modules(tmp_path, run_python, arguments):
    (tmp_path / "script.py").write_text(WORKER_SCRIPT)
    result = run_python(*arguments)
    assert result.returncode == 0, result.stderr
    assert not (tmp_path / "executed").exists()


def test_script_named_bench_runs_once(tmp_path, run_python):
    (tmp_path / "bench.py").write_text("import streasoner\nprint(streasoner.load_config('smoke').seed)")
    assert run_python("bench.py").stdout == "0\n"


@pytest.mark.parametrize("code", ["import synth, streasoner", "import streasoner; from synth import OWN_NAME"])
def test_importing_the_users_module_too_names_its_file(tmp_path, run_python, code):
    assert f"ImportError: {tmp_path / 'synth.py'} has the same name" in run_python("-c", code).stderr
