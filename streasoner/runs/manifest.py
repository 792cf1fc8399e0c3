"""`step.json`: what a step of a run was made from, and whether it has finished."""

import platform
from importlib.metadata import version
from pathlib import Path

from pydantic import BaseModel, Field, JsonValue

from streasoner.runs.stages import ARTIST_STAGES, STAGES
from synth.common.files import read_json_model, write_json

MANIFEST_FILENAME = "step.json"
LOG_FILENAME = "log.jsonl"
CHECKPOINTS_DIRECTORY_NAME = "checkpoints"
BUNDLED_MODEL_NAME = "small"
BUNDLED_MODEL_DIRECTORY = Path(__file__).parents[1] / "weights"
RECORDED_LIBRARIES = ("streasoner", "torch", "transformers", "trl", "peft", "accelerate", "datasets", "numba", "numpy")


class CodeReference(BaseModel):
    """A function or class from outside the package. It is recorded, and never imported from the record."""

    name: str
    source_digest: str | None = None  # None if the source code is not available


class Extensions(BaseModel):
    """The user's code that a step used."""

    reward: CodeReference | None = None
    encoder: CodeReference | None = None
    tasks: list[CodeReference] = []


def get_library_versions() -> dict[str, str]:
    """Return the versions of Python and of the libraries that affect a step's result."""
    return {"python": platform.python_version()} | {name: version(name) for name in RECORDED_LIBRARIES}


class StepManifest(BaseModel):
    """The content of `step.json`.

    Attributes:
        finished: Whether the step's output is complete.
        diverged: Whether training stopped at a loss or weights that were not finite.
        seed: The run's seed.
        parent: The path or hub id of the starting model, as it was given.
        inputs: What determines the result: config sections, and fingerprints of the data and the starting model.
        extensions: The user's code. It is None in a manifest of version 0.1.0.
        setting_changes: The settings that were changed after a divergence.
        config: The whole resolved config.
        versions: The library versions.
    """

    finished: bool = False
    diverged: bool = False
    seed: int
    parent: str | None = None
    inputs: dict[str, JsonValue]
    extensions: Extensions | None = None
    setting_changes: list[str] = []
    config: dict[str, JsonValue]
    versions: dict[str, str] = Field(default_factory=get_library_versions)

    @property
    def is_legacy(self) -> bool:
        """Whether version 0.1.0 started the step, with that version's presets and fingerprints."""
        return self.extensions is None


def read_manifest(directory: Path) -> StepManifest | None:
    """Return the manifest of a step's directory, or None if it has none.

    Raises:
        InputError: If the manifest is corrupt or of a newer format.
    """
    path = directory / MANIFEST_FILENAME
    return read_json_model(path, StepManifest) if path.is_file() else None


def write_manifest(directory: Path, manifest: StepManifest) -> None:
    """Atomically write the manifest of a step's directory."""
    write_json(directory / MANIFEST_FILENAME, manifest)


def is_finished_step(directory: Path) -> bool:
    """Return whether `directory` holds a finished step of a run."""
    manifest = read_manifest(directory)
    return manifest is not None and manifest.finished


def resolve_model_path(source: str | Path) -> str | Path:
    """Resolve `small` to the bundled model and a run directory to its last finished stage; keep anything else."""
    if source == BUNDLED_MODEL_NAME:
        return BUNDLED_MODEL_DIRECTORY
    for stage in reversed(STAGES + ARTIST_STAGES):
        if is_finished_step(Path(source, stage)):
            return Path(source, stage)
    return source
