"""Identifies a step's inputs by their content, so that moving them changes nothing and editing them is detected."""

import inspect
import json
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from hashlib import file_digest, sha256
from pathlib import Path

from bench.config import Columns
from bench.formats.card import CARD_FILENAME
from bench.item import Item
from streasoner.runs.manifest import CodeReference, read_manifest
from streasoner.runs.stages import DataSource
from synth.common.files import read_json

DIGEST_LENGTH = 16  # hexadecimal digits
DATASET_FILE_PATTERNS = ("items/*.parquet", "observations/*.parquet", "ST-*/*.jsonl")
MODEL_FILE_PATTERNS = ("*.safetensors", "base/*.safetensors", "config.json", "tokenizer.json")


def compute_digest(data: object) -> str:
    """Return a short hash of JSON-serializable `data`."""
    return sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:DIGEST_LENGTH]


def compute_data_fingerprint(data: DataSource, columns: Columns) -> str:
    """Return the hash of a dataset's content, or the name of a hub dataset.

    Args:
        data: A dataset's path or hub id, or the items.
        columns: The keys by which a single file is read.
    """
    if not isinstance(data, str | Path):
        return _hash_items(data)
    path = Path(data)
    if path.is_file():
        return compute_digest([_hash_file(path), columns.model_dump(mode="json")])
    return _hash_directory(path, DATASET_FILE_PATTERNS) if path.is_dir() else str(data)


def compute_model_fingerprint(model: str | Path) -> str:
    """Return the hash of a model directory's weights, config and tokenizer, or the name of a hub model."""
    return _hash_directory(Path(model), MODEL_FILE_PATTERNS) if Path(model).is_dir() else str(model)


def compute_legacy_fingerprint(source: DataSource) -> str | None:
    """Return the identity that version 0.1.0 recorded for a dataset or a model; None for items."""
    if not isinstance(source, str | Path):
        return None
    path = Path(source)
    if (path / CARD_FILENAME).is_file():
        card = read_json(path / CARD_FILENAME)
        return compute_digest({key: value for key, value in card.items() if key != "versions"})
    if path.is_dir() and (manifest := read_manifest(path)):
        return compute_digest(manifest.inputs)
    return str(path.resolve()) if path.exists() else str(source)


def describe_code(code: Callable[..., object]) -> CodeReference:
    """Return the name and the source hash of a function, a class, or a callable object's class."""
    definition = code if hasattr(code, "__qualname__") else type(code)
    try:
        source_digest = compute_digest(inspect.getsource(definition))
    except OSError, TypeError:
        source_digest = None
    return CodeReference(name=f"{definition.__module__}:{definition.__qualname__}", source_digest=source_digest)


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()


def _hash_directory(directory: Path, patterns: Iterable[str]) -> str:
    paths = [path for pattern in patterns for path in directory.glob(pattern)]
    names = [path.relative_to(directory).as_posix() for path in paths]
    with ThreadPoolExecutor() as executor:
        return compute_digest(dict(zip(names, executor.map(_hash_file, paths), strict=True)))


def _hash_items(items: Sequence[Item]) -> str:
    digest, previous_observation = sha256(), None
    for item in items:
        observation = item.observation
        if observation is not previous_observation:
            previous_observation, observation_digest = observation, sha256(observation.values.tobytes())
            observation_digest.update(repr((observation.names, observation.links, observation.unit)).encode())
            if observation.times is not None:
                observation_digest.update(observation.times.tobytes())
        digest.update(repr(vars(item) | {"observation": observation_digest.hexdigest()}).encode())
    return digest.hexdigest()[:DIGEST_LENGTH]
