"""The examples of docs/extending.md, as files of a user beside an unpacked wheel."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import pytest
from hatchling.builders.wheel import WheelBuilder

import streasoner

ROOT = Path(__file__).parents[1]
RUN_SCRIPT = """
import earlier_peak_task, my_encoder, streasoner
assert "site" in streasoner.__file__
overrides = ["model.encoder.layout=convolutional", "sgrpo.reward=my_reward:reward_brevity", "eval.controls=[]"]
streasoner.run(streasoner.load_config("smoke", overrides), "runs/brief")
"""


def test_custom_reward_encoder_and_task_train_and_evaluate(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    script = RUN_SCRIPT
    for block in re.findall(r"```python\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.DOTALL):
        if filename := re.match(r"# (\w+\.py)\n", block):
            (tmp_path / filename[1]).write_text(block)
        else:
            script += block
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)

    run_directory = tmp_path / "runs/brief"
    extensions = json.dumps(json.loads((run_directory / "sgrpo/step.json").read_text())["extensions"])
    assert all(name in extensions for name in ("reward_brevity", "ConvolutionalEncoder", "earlier_peak"))
    assert "null" not in extensions  # each has a digest of its source
    for directory in (run_directory, tmp_path / "runs/items"):
        assert "T7" in json.loads((directory / "eval/metrics.json").read_text())["tasks"]
    with pytest.raises(streasoner.InputError, match="register_encoder"):  # a checkpoint imports nothing
        streasoner.Reasoner.from_pretrained(run_directory)
