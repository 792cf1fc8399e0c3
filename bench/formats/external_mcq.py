"""Reads external multiple-choice datasets about time series, such as ARTIST's benchmarks and TimeSeriesExam."""

import hashlib
import re
from pathlib import Path
from string import ascii_uppercase as LETTERS
from typing import Any

import numpy as np

from bench.config import Columns
from bench.formats.json_rows import read_rows
from bench.item import Item
from synth.common.errors import InputError
from synth.common.observation import Observation

SERIES_KEYS = (("series",), ("ecg",), ("ts",), ("ts1", "ts2"), ("timeseries",))
ANSWER_KEYS = ("label_new", "label", "answer")
BOOLEAN_ABBREVIATIONS = {"t": "true", "f": "false"}


def is_external_mcq(path: Path) -> bool:
    """Return whether the first row of a file lacks the `input` and `output` keys of ST-Bench."""
    _, first = next(read_rows(path), ("", {"input": ""}))
    return not {"input", "output"} & first.keys()


def read_external_mcq(path: Path, columns: Columns) -> list[Item]:
    """Read one item per row.

    Args:
        path: A JSON array or a JSON Lines file.
        columns: The keys of the question, options, answer and series. Unset ones are detected.

    Raises:
        InputError: If a row is invalid. The message names its line.
    """
    items = []
    for index, (location, row) in enumerate(read_rows(path)):
        fields = {key: value for key, value in row.items() if value is not None}
        try:
            items.append(_parse_row(f"{path.stem}-{index}", fields, columns))
        except InputError as error:
            raise InputError(f"{location}: {error}") from None
    return items


def _parse_row(item_id: str, row: dict[str, Any], columns: Columns) -> Item:
    def get_field(setting: str, key: str) -> Any:
        if key not in row:
            raise InputError(f"no '{key}' among {', '.join(row)}; set data.columns.{setting} to the key")
        return row[key]

    question = str(get_field("question", columns.question))
    keys = columns.series or next((keys for keys in SERIES_KEYS if keys[0] in row), SERIES_KEYS[0])
    values = _parse_series([get_field("series", key) for key in keys])
    answer_key = columns.answer or next((key for key in ANSWER_KEYS if key in row), "answer")
    answer = str(get_field("answer", answer_key)).strip()
    is_boolean = _normalize_text(answer) in BOOLEAN_ABBREVIATIONS.values() and not row.get(columns.options)
    options = ("True", "False") if is_boolean else _parse_options(get_field("options", columns.options))
    digest = hashlib.blake2b(values.tobytes() + repr(values.shape).encode(), digest_size=8).hexdigest()
    observation = Observation(values, tuple(map(str, range(len(values)))))
    form = str(row.get("category", "QA")).lower()
    return Item(item_id, "QA", form, digest, digest, observation, question, _parse_answer(answer, options), options)


def _parse_series(columns: list[Any]) -> np.ndarray:
    """Return [nodes, steps]. The longer axis of a table is time, and shorter series are padded with NaN."""
    try:
        tables = [np.array(column, float, ndmin=2) for column in columns]
    except TypeError, ValueError:
        raise InputError("a series must be a list of numbers, or a table of them with rows of equal length") from None
    if any(table.ndim > 2 or not table.size or np.isinf(table).any() for table in tables):
        raise InputError("a series is empty, holds an infinite value, or has more than two dimensions")
    rows = [row for table in tables for row in (table.T if table.shape[0] > table.shape[1] else table)]
    step_count = max(map(len, rows))
    return np.array([np.pad(row, (0, step_count - len(row)), constant_values=np.nan) for row in rows])


def _parse_options(options: Any) -> tuple[str, ...]:
    """Parse a list, or a mapping from letters. Labels such as `A)` are removed, since the prompt adds its own."""
    if isinstance(options, dict) and "".join(sorted(options)).upper() == LETTERS[: len(options)]:
        options = [options[letter] for letter in sorted(options)]
    if not isinstance(options, list) or not 2 <= len(options) <= len(LETTERS):
        raise InputError(f"the options must be a list of 2 to {len(LETTERS)} texts")
    texts = [str(option).strip() for option in options]
    labeled = [
        re.fullmatch(rf"(?is)\(?{letter}[.):]\s*(.+)", text) for letter, text in zip(LETTERS, texts, strict=False)
    ]
    return tuple(match[1] for match in labeled if match) if all(labeled) else tuple(texts)


def _parse_answer(answer: str, options: tuple[str, ...]) -> str:
    """Return the answer's letter. An option's text takes precedence over a letter, since a class may be `A`."""
    letters = LETTERS[: len(options)]
    matching_letters = [
        letter
        for letter, option in zip(letters, options, strict=True)
        if _normalize_text(option) == _normalize_text(answer)
    ]
    if matching_letters:
        return matching_letters[0]
    labeled = re.fullmatch(r"(?is)\(?([A-Z])(?:[.):]\s*(.*))?", answer)
    if (
        labeled
        and (index := letters.find(labeled[1].upper())) >= 0
        and _normalize_text(labeled[2] or options[index]) == _normalize_text(options[index])
    ):
        return letters[index]
    raise InputError(f"the answer '{answer[:40]}' is neither an option nor the letter of one")


def _normalize_text(text: str) -> str:
    normalized = text.casefold().strip().removesuffix(".")
    return BOOLEAN_ABBREVIATIONS.get(normalized, normalized)
