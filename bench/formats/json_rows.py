"""Reads files of JSON objects: JSON Lines, or one array."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

from pydantic import BaseModel, ValidationError
from pydantic_core import from_json

from synth.common.errors import InputError
from synth.common.schema import format_validation_error


def read_rows(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Read the objects of a JSON Lines file or a JSON array. Blank lines are skipped.

    Yields:
        The location of each object for error messages, such as `rows.jsonl, line 3`, and the object.

    Raises:
        InputError: If the file is unreadable, is not UTF-8, or holds anything but JSON objects.
    """
    try:
        with path.open(encoding="utf-8-sig") as file:
            for location, row in _decode_rows(file, path):
                if not isinstance(row, dict):
                    raise InputError(f"{location}: expected a JSON object, got {type(row).__name__}")
                yield location, row
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def read_models[Model: BaseModel](path: Path, model_class: type[Model]) -> Iterator[tuple[str, Model]]:
    """Read a file as `read_rows` does, and validate each object as `model_class`."""
    for location, row in read_rows(path):
        try:
            model = model_class.model_validate(row)
        except ValidationError as error:
            raise InputError(f"{location}: {format_validation_error(error)}") from None
        yield location, model


def _decode_rows(file: TextIO, path: Path) -> Iterator[tuple[str, object]]:
    lines = ((number, line) for number, line in enumerate(file, 1) if line.strip())
    first_number, first_line = next(lines, (0, ""))
    if first_line.lstrip().startswith("["):
        text = "\n" * (first_number - 1) + first_line + file.read()  # keeps the line numbers in errors correct
        for number, entry in enumerate(_decode_json(text, str(path)), 1):
            yield f"{path}, entry {number}", entry
    elif first_line:
        for number, line in chain([(first_number, first_line)], lines):
            location = f"{path}, line {number}"
            yield location, _decode_json(line.rstrip(), location)


def _decode_json(text: str, location: str) -> Any:
    try:
        return from_json(text)
    except ValueError as error:
        raise InputError(f"{location}: expected a JSON object on each line, or one array of them ({error})") from None
