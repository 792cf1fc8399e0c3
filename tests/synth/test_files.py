"""Locks, atomic writes, overwrite protection and versioned JSON."""

import io
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from PIL import Image
from pydantic import BaseModel

from synth.common import files
from synth.common.errors import InputError


def list_names(directory):
    return sorted(path.name for path in directory.iterdir())


def test_lock_rejects_second_process_and_is_released_by_kill(tmp_path):
    script = (
        "import sys; from synth.common.files import create_directory_atomically\n"
        "with create_directory_atomically(sys.argv[1]) as staging:\n"
        "    (staging / 'stale').touch(); print(flush=True); input()"
    )
    command = [sys.executable, "-c", script, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        with pytest.raises(InputError, match="in use"), files.create_directory_atomically(tmp_path):
            pytest.fail("entered a locked directory")
        assert (tmp_path / files.STAGING_DIRECTORY_NAME / "stale").exists()
        holder.kill()
    with files.create_directory_atomically(tmp_path) as staging_directory:
        (staging_directory / "new").touch()
    assert list_names(tmp_path) == ["new"]


def test_lock_is_reentrant_within_one_thread_only(tmp_path):
    def acquire_lock():
        with files.lock_directory(tmp_path / "run/../run"):
            pass

    with files.lock_directory(tmp_path / "run"), ThreadPoolExecutor() as executor:
        acquire_lock()
        with pytest.raises(InputError, match="in use"):
            executor.submit(acquire_lock).result()
    assert list_names(tmp_path) == []


def test_atomic_directory_is_staged_inside_a_mount_point(tmp_path):
    (tmp_path / "lost+found").mkdir()
    with files.create_directory_atomically(tmp_path) as staging_directory:
        assert staging_directory.parent == tmp_path
        with files.create_directory_atomically(staging_directory) as nested_directory:
            (nested_directory / "card.json").touch()
        assert not (tmp_path / "card.json").exists()
    assert list_names(tmp_path) == ["card.json", "lost+found"]


def test_failed_atomic_directory_leaves_nothing(tmp_path):
    with pytest.raises(KeyError), files.create_directory_atomically(tmp_path / "a/b") as staging_directory:
        (staging_directory / "half").touch()
        raise KeyError
    assert list_names(tmp_path) == []


@pytest.mark.parametrize(("name", "message"), [("", "not empty"), ("mine", "it is a file"), ("mine/x", "directory")])
def test_unusable_directory_is_rejected_before_the_work(tmp_path, name, message):
    (tmp_path / "mine").write_text("text")
    with pytest.raises(InputError, match=message), files.create_directory_atomically(tmp_path / name):
        pytest.fail("the work started")
    assert list_names(tmp_path) == ["mine"]


def test_generated_file_replaces_only_its_own_unmodified_output(tmp_path):
    path = tmp_path / "report.html"
    files.write_generated_file(path, "first")
    files.write_generated_file(path, "second")
    generated = path.read_text()
    assert generated.startswith("second")
    for content in ("mine", generated.replace("second", "edited"), generated + "note", f"<div>{generated}</div>"):
        path.write_text(content)
        with pytest.raises(InputError, match="not written by streasoner"):
            files.write_generated_file(path, "third")
        assert path.read_text() == content


def test_generated_png_stays_readable(tmp_path):
    Image.new("L", (3, 2), 7).save(buffer := io.BytesIO(), "png")
    files.write_generated_file(tmp_path / "figure.png", buffer.getvalue())
    with Image.open(tmp_path / "figure.png") as image:
        assert image.tobytes() == bytes([7] * 6)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_full_disk_is_an_input_error_and_keeps_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "metrics.json"
    path.write_text("old")
    monkeypatch.setattr(Path, "write_bytes", lambda _, content: Path("/dev/full").write_text(content.decode()))
    with pytest.raises(InputError, match="disk is full"):
        files.write_json(path, {})
    assert path.read_text() == "old" and list_names(tmp_path) == ["metrics.json"]


def test_full_disk_is_recognised_in_library_errors(tmp_path):
    with pytest.raises(InputError, match="disk is full"), files.lock_directory(tmp_path):
        raise Exception("Error while serializing: I/O error: No space left on device (os error 28)")
    with pytest.raises(RuntimeError, match="unrelated"), files.lock_directory(tmp_path):
        raise RuntimeError("unrelated")


class Counter(BaseModel, extra="forbid"):
    count: int


def test_json_round_trip(tmp_path):
    files.write_json(tmp_path / "a.json", Counter(count=3))
    assert files.read_json(tmp_path / "a.json", format_version=2) == {"format_version": 1, "count": 3}
    assert files.read_json_model(tmp_path / "a.json", Counter) == Counter(count=3)


@pytest.mark.parametrize(
    ("text", "message"),
    [("{", "not JSON"), ("[]", "object"), ('{"format_version": 2}', "upgrade"), ('{"format_version": 1}', "count")],
)
def test_invalid_json_names_the_file_and_cause(tmp_path, text, message):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(InputError, match=rf"a\.json.*{message}"):
        files.read_json_model(tmp_path / "a.json", Counter)
