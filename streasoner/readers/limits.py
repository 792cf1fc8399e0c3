"""Size limits, checked before the memory is allocated."""

from pathlib import Path
from zipfile import ZipFile, is_zipfile

import numpy as np

from synth.common.errors import InputError

MAX_VALUES = 50_000_000
MAX_NODES = 20_000
MAX_EDGES = 2_000_000
MAX_TABLE_BYTES = 1_000_000_000
MAX_DOCUMENT_BYTES = 250_000_000  # JSON and XML take several times their size in memory
MAX_UNPACKED_BYTES = 250_000_000
MAX_EXPANSION = 100  # values in memory per value in the input, once missing times are filled in
MAX_PADDING = 20  # cells of a table per field in its file, once short lines are padded
MIN_CHECKED_VALUES = 1_000_000
MAX_MAGNITUDE = 1e30  # squares and sums of larger or smaller series overflow or underflow
MIN_MAGNITUDE = 1e-30


def check_value_count(count: float, origin: str, advice: str = "read a part of it") -> None:
    """Raise InputError, naming `origin` and ending in `advice`, if `count` exceeds `MAX_VALUES`."""
    if count > MAX_VALUES:
        raise InputError(f"{origin}: about {count:,.0f} values, past the limit of {MAX_VALUES:,}; {advice}")


def check_expansion(value_count: float, input_count: int, origin: str, cause: str) -> None:
    """Raise InputError, ending in `cause`, if aligning `input_count` values in time would create far more."""
    check_value_count(value_count, origin, cause)
    if value_count > max(MIN_CHECKED_VALUES, MAX_EXPANSION * input_count):
        raise InputError(
            f"{origin}: its {input_count:,} values would become {value_count:,.0f} on one time grid, past the limit "
            f"of {MAX_EXPANSION} times as many; {cause}"
        )


def check_padding(field_counts: np.ndarray, column_count: int, origin: str) -> None:
    """Raise InputError if padding lines with `field_counts` fields to `column_count` would create far more cells."""
    cell_count = column_count * len(field_counts)
    check_value_count(cell_count, origin)
    if cell_count > max(MIN_CHECKED_VALUES, MAX_PADDING * field_counts.sum()):
        raise InputError(
            f"{origin}: one line has {field_counts.max():,} fields, past the limit of {MAX_PADDING} times as many "
            "as the average line"
        )


def check_node_count(count: int, origin: str) -> None:
    """Raise InputError if `count` exceeds `MAX_NODES`."""
    if count > MAX_NODES:
        raise InputError(f"{origin}: {count:,} nodes or columns, past the limit of {MAX_NODES:,}")


def check_edge_count(count: int, origin: str) -> None:
    """Raise InputError if `count` exceeds `MAX_EDGES`."""
    if count > MAX_EDGES:
        raise InputError(f"{origin}: {count:,} edges, past the limit of {MAX_EDGES:,}")


def check_file_size(path: Path, origin: str, max_bytes: int) -> None:
    """Raise InputError if the file exceeds `max_bytes`. A ZIP container (.xlsx, .npz) counts at its unpacked size."""
    size = path.stat().st_size
    if is_zipfile(path):
        with ZipFile(path) as archive:
            size = sum(entry.file_size for entry in archive.infolist())
    if size > max_bytes:
        raise InputError(f"{origin}: {size / 1e6:,.0f} MB, past the limit of {max_bytes / 1e6:,.0f} MB for this format")
