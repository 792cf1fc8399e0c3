"""The base class of validated scenarios, domains and configs, and preset inheritance."""

from difflib import get_close_matches
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from synth.common.errors import InputError
lazy from synth.common.yaml_io import read_yaml

MAX_REPORTED_ERRORS = 3


class Schema(BaseModel):
    """An immutable pydantic model that rejects non-finite numbers and unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, data: Any) -> Any:
        if isinstance(data, dict):
            for key in data.keys() - cls.__pydantic_fields__.keys():
                nearest = get_close_matches(str(key), cls.__pydantic_fields__, n=1, cutoff=0)[0]
                raise ValueError(f"unknown key '{key}'; the nearest valid one is '{nearest}'")
        return data

    @classmethod
    def parse(cls, data: Any, origin: str) -> Self:
        """Validate plain data.

        Args:
            data: A mapping from field names to values.
            origin: The name of the source in error messages.

        Raises:
            InputError: A key is unknown or a value is invalid.
        """
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            raise InputError(f"{origin}: {format_validation_error(error)}") from None

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read and validate the YAML file at `path`.

        Raises:
            InputError: The file is unreadable or invalid.
        """
        return cls.parse(read_yaml(path), str(path))


def format_validation_error(error: ValidationError) -> str:
    """Format the first few errors on one line, each prefixed with the dotted path of its field."""
    messages = []
    for detail in error.errors()[:MAX_REPORTED_ERRORS]:
        field_path = ".".join(map(str, detail["loc"]))
        message = detail["msg"].removeprefix("Value error, ")
        messages.append(f"{field_path}: {message}" if field_path else message)
    return "; ".join(messages)


def read_preset(name_or_path: str, directory: Path, visited_paths: tuple[Path, ...] = ()) -> dict[str, Any]:
    """Read a preset or a YAML file, merged over the one that its `extends` key names.

    Args:
        name_or_path: The stem of a file in `directory`, or a path. A path in `extends` is relative to its file.
        directory: The directory of the presets.
        visited_paths: The files that extend this one, for cycle detection.

    Raises:
        InputError: The file does not exist or is invalid, or `extends` forms a cycle.
    """
    preset_names = sorted(path.stem for path in directory.glob("*.yaml"))
    if name_or_path in preset_names:
        path = directory / f"{name_or_path}.yaml"
    elif visited_paths:
        path = visited_paths[-1].parent / name_or_path
    else:
        path = Path(name_or_path)
    if not path.is_file():
        raise InputError(f"'{name_or_path}' is neither a file nor one of {', '.join(preset_names)}")
    if path.resolve() in visited_paths:
        raise InputError(f"{path}: extends itself")

    data = read_yaml(path)
    if "extends" not in data:
        return data
    parent = data.pop("extends")
    if isinstance(parent, list | dict):
        raise InputError(f"{path}: extends: expected the name of one preset or file")
    return merge_settings(read_preset(str(parent), directory, (*visited_paths, path.resolve())), data)


def merge_settings(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Return `base` recursively updated with `changes`. A mapping merged over a preset's name extends that preset."""
    merged = dict(base)
    for key, value in changes.items():
        base_value = base.get(key)
        if isinstance(value, dict) and isinstance(base_value, str):
            value = merge_settings({"extends": base_value}, value)
        elif isinstance(value, dict) and isinstance(base_value, dict):
            value = merge_settings(base_value, value)
        merged[key] = value
    return merged
