"""Extracts the node name and the unit from the lines above a table's header."""

import re
from collections.abc import Iterator

from streasoner.readers.patterns import COMMENT_PATTERN, ID_WORDS, NODE_WORDS, UNIT_WORDS
from streasoner.readers.table import normalize_node_name, tokenize_column_name

Rows = dict[int, list[str]]  # by line number


def is_comment(row: list[str]) -> bool:
    """Return whether a row is a comment line."""
    return bool(re.match(COMMENT_PATTERN, row[0]))


def find_title(rows: Rows) -> str:
    """Return the node name from a line such as "Station: Oberau" or "# Gauge id;4711", or ""."""
    for key, value in _parse_key_values(rows):
        if set(key) & NODE_WORDS and set(key) <= NODE_WORDS | ID_WORDS:
            return normalize_node_name(value)
    return ""


def find_unit(rows: Rows) -> str:
    """Return the unit from a line such as "Unit of measure: m³/s", or ""."""
    return next((value.strip("()[]-") for key, value in _parse_key_values(rows) if set(key[:1]) & UNIT_WORDS), "")


def _parse_key_values(rows: Rows) -> Iterator[tuple[tuple[str, ...], str]]:
    """Yield the tokenized key and the value of each line that is one "key: value" or has two distinct cells."""
    for row in rows.values():
        cells = list(dict.fromkeys(cell for cell in row if cell and cell != "#"))
        if match := re.fullmatch(r"([^:=]{1,40})[:=] *(\S.{0,99})", " ".join(cells)):
            yield tokenize_column_name(match[1]), match[2]
        elif len(cells) == 2:
            yield tokenize_column_name(cells[0]), cells[1]
