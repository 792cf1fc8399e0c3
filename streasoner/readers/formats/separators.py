"""Infers the separator of a text file from a sample of its lines."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from streasoner.readers.patterns import classify_cell

DELIMITERS = ("\t", ";", "|", ",")  # in order of preference: a comma may be a decimal mark
WHITESPACE = " "  # any run of spaces and tabs
MAX_SCORED_CHARACTERS = 2_000
HEAD_LINE_COUNT = 100
TAIL_LINE_COUNT = 20


class _Score(NamedTuple):
    """How well a separator splits the sample.

    Attributes:
        recognized_characters: Letters and digits in cells that are numbers, dates or node names.
        consistent_lines: Lines with the most common number of fields.
        matches_header: Whether the data rows, and a row of names above them, all have that number of fields.
    """

    recognized_characters: int
    consistent_lines: int
    matches_header: bool


def infer_separator(lines: Sequence[str], is_node_name: Callable[[str], bool] | None = None) -> str:
    """Return the separator that splits the most text into numbers, dates and node names.

    Counting occurrences would not do, because names may contain any of the separators.

    Args:
        lines: The non-empty lines at the start of the file.
        is_node_name: For a graph file, tells whether a cell names a series.
    """
    lines = [line for line in lines if not line.startswith("#")] or lines
    scores = {
        separator: score
        for separator in (*DELIMITERS, WHITESPACE)
        if (score := _score_separator(lines, separator, is_node_name)) is not None
    }
    whitespace_score = scores.pop(WHITESPACE, None)
    if not scores:
        return WHITESPACE if whitespace_score else "\t"
    delimiter = max(scores, key=scores.__getitem__)
    score = scores[delimiter]
    if whitespace_score is None or whitespace_score[:2] <= score[:2]:
        return delimiter
    # Whitespace also splits a number out of a name such as "Gauge 12", so a matching header outranks it.
    is_comparable = 2 * score.recognized_characters >= whitespace_score.recognized_characters
    if score.matches_header and (is_comparable or not whitespace_score.matches_header):
        return delimiter
    return WHITESPACE


def count_fields(line: str, separator: str) -> int:
    """Count the fields of a line, ignoring separators inside quotes."""
    unquoted = re.sub(r'"[^"]*"', "x", line)
    return len(unquoted.split()) if separator == WHITESPACE else unquoted.count(separator) + 1


def _score_separator(lines: Sequence[str], separator: str, is_node_name: Callable[[str], bool] | None) -> _Score | None:
    """Return None if `separator` leaves most data rows in one piece."""

    def count_recognized(line: str) -> int:
        line = line[:MAX_SCORED_CHARACTERS].strip(" ")
        if separator == WHITESPACE:
            line = line.replace("\t", " ")
        cells = map(str.strip, next(csv.reader([line], delimiter=separator, skipinitialspace=True), []))
        return sum(
            sum(map(str.isalnum, cell))
            for cell in cells
            if classify_cell(cell) in ("number", "date") or (is_node_name and is_node_name(cell))
        )

    tail = lines[-TAIL_LINE_COUNT:]  # the first lines may be a preamble
    tail_counts = [count_fields(line, separator) for line in tail]
    split_counts = [count for count in tail_counts if count > 1]
    if 3 * len(split_counts) <= len(tail):
        return None
    field_count = Counter(reversed(split_counts)).most_common(1)[0][0]
    consistent_lines = [line for line in lines[:HEAD_LINE_COUNT] if count_fields(line, separator) == field_count]
    matches_header = tail_counts[-2:].count(field_count) > 0 and any(
        not count_recognized(line) for line in consistent_lines[:3]
    )
    split_lines = (line for line, count in zip(tail, tail_counts, strict=True) if count > 1)
    return _Score(sum(map(count_recognized, split_lines)), len(consistent_lines), matches_header)
