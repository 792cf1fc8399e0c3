"""Generates a dataset, from simulated scenarios or from a measured network."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import JsonValue

from bench.formats.card import CARD_FILENAME
from bench.generation.dataset import Format, compute_fingerprint, generate_dataset
from bench.generation.real import describe_real_inputs, generate_real_dataset
from streasoner.config.loading import DEFAULT_PRESET, Config, resolve_config
from streasoner.runs.manifest import read_manifest
from streasoner.runs.resuming import find_differences, raise_changed_input, resolve_stored_config
from synth.common.errors import InputError
from synth.common.files import read_json
from synth.common.observation import Observation
from synth.scenario import Scenario
lazy from streasoner.readers import read


def generate(
    out: str | Path,
    config: Config | str | Path = DEFAULT_PRESET,
    *,
    format: Format = "parquet",
    workers: int | None = None,
    worlds: str | Path | Sequence[Scenario] = (),
    series: Any = None,
    graph: Any = None,
    **read_options: Any,
) -> dict[str, Any]:
    """Write a dataset. A directory that already holds the same dataset is left unchanged.

    Args:
        out: The output directory.
        config: A `Config`, a preset's name or a YAML file. Its `seed` and `data` are used.
        format: `parquet`, or `stbench` for the layout of ST-Bench.
        workers: The number of processes, which does not affect the result. By default, one per core.
        worlds: Scenarios, or a directory of scenario files, to use in place of sampled ones.
        series: A measured network to ask about instead, as `config.data.real` says: an `Observation`, or what
            `read` takes.
        graph: The graph of `series`, as `read` takes it.
        **read_options: Further arguments of `read`.

    Returns:
        The dataset's card, as `dataset.json` holds it.

    Raises:
        InputError: If the arguments conflict, or `out` holds anything else or is in use.
    """
    output_directory, config = Path(out), resolve_config(config)
    if series is not None:
        if worlds or format != "parquet":
            raise InputError("`series` cannot be combined with `worlds` or format='stbench'")
        return _generate_measured(output_directory, config, _read_observation(series, graph, read_options))
    if graph is not None or read_options:
        raise InputError(f"`{next(iter(read_options), 'graph')}` applies to measured data, and needs `series`")
    scenarios = _load_scenarios(Path(worlds)) if isinstance(worlds, str | Path) else worlds
    if not (output_directory / CARD_FILENAME).is_file():
        return generate_dataset(output_directory, config.data, config.seed, format, workers, scenarios, _read_network)

    card = read_json(output_directory / CARD_FILENAME)
    _require_card_fields(output_directory, card, {"format": format, "series": None, "seed": config.seed})
    manifest = read_manifest(output_directory)
    is_legacy = manifest.is_legacy if manifest else card.get("versions", {}).get("streasoner") == "0.1.0"
    config = resolve_stored_config(output_directory, {"data": card.get("settings")}, config, is_legacy)
    _require_card_fields(output_directory, card, {"worlds": compute_fingerprint(config.data, scenarios, _read_network)})
    return card


def _generate_measured(output_directory: Path, config: Config, observation: Observation) -> dict[str, Any]:
    if not (output_directory / CARD_FILENAME).is_file():
        return generate_real_dataset(output_directory, observation, config.data.real, config.seed)
    card = read_json(output_directory / CARD_FILENAME)
    _require_card_fields(output_directory, card, describe_real_inputs(observation, config.data.real, config.seed))
    return card


def _require_card_fields(directory: Path, card: Mapping[str, JsonValue], expected: Mapping[str, JsonValue]) -> None:
    if differences := find_differences({key: card.get(key) for key in expected}, expected):
        raise_changed_input(directory, differences[0])


def _read_network(series: str, graph: str | None) -> Observation:
    return read(series, graph)


def _read_observation(series: Any, graph: Any, read_options: Mapping[str, Any]) -> Observation:
    if not isinstance(series, Observation):
        return read(series, graph, **read_options)
    if graph is not None or read_options:
        raise InputError("`series` is an Observation, so `graph` and the read options must be omitted")
    return series


def _load_scenarios(directory: Path) -> list[Scenario]:
    paths = sorted(path for path in directory.glob("*") if path.suffix.lower() in (".yaml", ".yml"))
    if not paths:
        raise InputError(f"{directory}: no scenario files (*.yaml) in this directory")
    return [Scenario.load(path) for path in paths]
