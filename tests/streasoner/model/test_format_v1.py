"""Datasets and models stored in format version 1 open and give the recorded completions."""

import json
import subprocess
import tarfile
from io import BytesIO
from pathlib import Path

import pytest

from streasoner import Reasoner, load_items
from streasoner.config.model import EncoderSettings
from streasoner.inference import sample

FORMAT_V1_COMMIT = "6606382"


@pytest.fixture(scope="module")
def run_directory(shared_data, tmp_path_factory):
    directory = tmp_path_factory.mktemp("format_v1")
    with tarfile.open(shared_data / "format_v1" / "smoke_run.tar.xz") as archive:
        archive.extractall(directory, filter="data")
    return directory / "smoke"


def complete_test_split(model_directory, run_directory):
    reasoner = Reasoner.from_pretrained(model_directory, device="cpu")
    prompts = reasoner.encode_batch(load_items(run_directory / "data", "test"))
    return [completion.text for [completion] in sample(reasoner, prompts, max_new_tokens=48)]


def test_run_model_gives_recorded_completions_also_after_saving(shared_data, run_directory, tmp_path):
    expected = json.loads((shared_data / "format_v1" / "smoke_responses.json").read_text())
    assert complete_test_split(run_directory, run_directory) == expected
    Reasoner.from_pretrained(run_directory).save_pretrained(tmp_path)
    assert complete_test_split(tmp_path, run_directory) == expected


def test_bundled_model_of_format_v1_gives_recorded_completions(shared_data, run_directory, tmp_path):
    command = ["git", "archive", f"{FORMAT_V1_COMMIT}:streasoner/weights"]
    result = subprocess.run(command, cwd=Path(__file__).parents[3], capture_output=True)
    if result.returncode:
        pytest.skip(f"the git history has no commit {FORMAT_V1_COMMIT}")
    with tarfile.open(fileobj=BytesIO(result.stdout)) as archive:
        archive.extractall(tmp_path, filter="data")
    expected = json.loads((shared_data / "format_v1" / "small_responses.json").read_text())
    assert complete_test_split(tmp_path, run_directory) == expected


@pytest.mark.parametrize(
    ("fields", "expected"), [({}, "default"), ({"summaries": True}, "format_v1"), ({"crests": "turns"}, "format_v1")]
)
def test_config_with_format_v1_inputs_selects_that_encoder(fields, expected):
    assert EncoderSettings(**fields).layout == expected
