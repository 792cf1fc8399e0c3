"""Decides whether a stored step was made with the requested settings, and may therefore be skipped or resumed."""

import logging
from collections.abc import Collection, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple, NoReturn

from pydantic import JsonValue

from streasoner.config.loading import Config, load_config
from synth.common.errors import InputError
from synth.common.files import read_json
from synth.common.schema import merge_settings

# Stage settings that change the logs, the speed or the memory use, but not the update.
RESUME_IGNORED_KEYS = frozenset(
    {
        "log_every",
        "save_every",
        "report_to",
        "tokens_per_pass",
        "activation_checkpointing",
        "compile",
        "loader_workers",
        "cpu_processes",
        "vllm_url",
    }
)
# Stage settings that may also change once the stage has diverged.
DIVERGENCE_KEYS = frozenset({"learning_rate", "precision", "max_grad_norm"})
LEGACY_PRESETS_PATH = Path(__file__).with_name("presets_0.1.0.json")

_warn_once = cache(logging.getLogger(__name__).warning)


class Difference(NamedTuple):
    """A value that differs between a stored step and a request. `key` is a dotted path."""

    key: str
    stored: JsonValue
    requested: JsonValue

    def __str__(self) -> str:
        return f"{self.key} = {self.stored}, not {self.requested}"


def find_differences(stored: Mapping[str, JsonValue], requested: Mapping[str, JsonValue]) -> list[Difference]:
    """Compare two nested mappings. A missing key counts as None."""
    stored_values, requested_values = dict(_flatten(stored)), dict(_flatten(requested))
    return [
        Difference(key, stored_values.get(key), requested_values.get(key))
        for key in stored_values | requested_values
        if stored_values.get(key) != requested_values.get(key)
    ]


def raise_changed_input(directory: Path, difference: Difference) -> NoReturn:
    """Raise the `InputError` for a step that was made from other inputs."""
    raise InputError(
        f"{directory} was made with {difference}. Use the same inputs to continue, choose another output directory, "
        "or delete this directory and those of the later steps"
    )


def resolve_stored_config(
    directory: Path,
    stored_sections: Mapping[str, JsonValue],
    config: Config,
    is_legacy: bool,
    changeable_keys: Collection[str] = RESUME_IGNORED_KEYS,
) -> Config:
    """Return the config with which a stored step continues.

    The stored sections are parsed by the current schema, so a setting that they lack has its default. A step of
    version 0.1.0 keeps its stored settings where only a preset or a default has changed since.

    Args:
        directory: The step's directory, for messages.
        stored_sections: The config sections that the step recorded.
        config: The requested config.
        is_legacy: Whether version 0.1.0 started the step.
        changeable_keys: Keys of a section that may differ. They keep their requested values.

    Raises:
        InputError: If the user has changed any other setting.
    """
    sections = set(stored_sections)
    stored_config = Config.parse(stored_sections, str(directory))
    differences = find_differences(_dump_sections(stored_config, sections), _dump_sections(config, sections))
    differences = [difference for difference in differences if difference.key.partition(".")[2] not in changeable_keys]
    if not differences:
        return config
    user_differences = _exclude_preset_changes(differences, config, sections) if is_legacy else differences
    if user_differences:
        raise_changed_input(directory, user_differences[0])

    _warn_once(f"{directory} is from streasoner 0.1.0 and keeps its stored settings, such as {differences[0]}")
    updates = {}
    for name in {difference.key.partition(".")[0] for difference in differences}:
        changeable_values = {key: value for key, value in getattr(config, name) if key in changeable_keys}
        updates[name] = getattr(stored_config, name).model_copy(update=changeable_values)
    return config.model_copy(update=updates)


def _exclude_preset_changes(differences: list[Difference], config: Config, sections: set[str]) -> list[Difference]:
    """Return the differences that remain after those between one preset of 0.1.0 and the same preset today."""
    legacy = read_json(LEGACY_PRESETS_PATH)
    explicit_keys = _get_explicit_keys(config)
    if "data.trace_style" not in explicit_keys:  # its default depends on model.backbone
        differences = [entry for entry in differences if entry.key != "data.trace_style"]
    candidates = []
    for name, overrides in [(None, {}), *legacy["presets"].items()]:
        old_preset = Config.parse(merge_settings(legacy["defaults"], overrides), f"preset {name} of 0.1.0")
        new_preset = load_config(name)
        preset_changes = find_differences(_dump_sections(old_preset, sections), _dump_sections(new_preset, sections))
        user_keys = explicit_keys - _get_explicit_keys(new_preset)
        candidates.append([entry for entry in differences if entry not in preset_changes or entry.key in user_keys])
    return min(candidates, key=len)


def _dump_sections(config: Config, sections: set[str]) -> dict[str, JsonValue]:
    return config.model_dump(mode="json", include=sections)


def _get_explicit_keys(config: Config) -> set[str]:
    return {key for key, _ in _flatten(config.model_dump(mode="json", exclude_unset=True))}


def _flatten(values: Mapping[str, JsonValue], prefix: str = "") -> Iterator[tuple[str, JsonValue]]:
    for key, value in values.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
