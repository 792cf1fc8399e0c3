"""Loads arrays, Parquet files and lists of node names, within the size limits. Nothing is unpickled."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd
lazy import pyarrow.parquet as pq

from streasoner.readers.formats.files import InputFile, choose_sheet, translate_read_errors
from streasoner.readers.limits import MAX_TABLE_BYTES, check_file_size, check_node_count, check_value_count
from streasoner.readers.options import ReadOptions, format_option
from streasoner.readers.patterns import ID_WORDS, NODE_WORDS
from streasoner.readers.series import normalize_unique_names
from streasoner.readers.table import tokenize_column_name
from synth.common.errors import InputError

MAX_NAMES_BYTES = 10_000_000


def load_parquet(file: InputFile, options: ReadOptions) -> pd.DataFrame:
    """Load a Parquet file, after checking its size in its metadata."""
    with translate_read_errors(file.origin, options), file.path.open("rb") as stream:
        metadata = pq.read_metadata(stream)
        check_value_count(metadata.num_rows * metadata.num_columns, file.origin)
        return pd.read_parquet(stream)


def load_array(file: InputFile, options: ReadOptions) -> np.ndarray:
    """Load an .npy file, or the array of an .npz file that `options.sheet` selects."""
    with translate_read_errors(file.origin, options):
        check_file_size(file.path, file.origin, MAX_TABLE_BYTES)
        try:
            loaded = np.load(file.path, mmap_mode="r", allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return loaded
            with loaded:
                return loaded[choose_sheet(file.origin, loaded.files, loaded.files, options)]
        except MemoryError:
            raise InputError(f"{file.origin}: its header declares more values than the file holds") from None
        except ValueError as error:
            if "pickle" not in str(error):
                raise
            raise InputError(f"{file.origin}: not a numeric array; pickled objects are never loaded") from None


def load_names(options: ReadOptions) -> list[str]:
    """Return the node names in `options.names`, or an empty list if it is not set.

    A file has a name on each line, all names on one line with commas, or a column with a header such as `sensor_id`.

    Raises:
        InputError: The file is unreadable, or a name is empty or repeated.
    """
    if not isinstance(options.names, Path):
        return normalize_unique_names(options.names or (), format_option("names"))
    path = options.names.expanduser()
    with translate_read_errors(str(path), options):
        check_file_size(path, str(path), MAX_NAMES_BYTES)
        lines = [line for line in path.read_text(encoding=options.encoding).splitlines() if line.strip()]
        rows = list(csv.reader(lines, skipinitialspace=True))
    if not rows:
        raise InputError(f"{path}: it is empty")

    header_words = [set(tokenize_column_name(cell)) for cell in rows[0]]
    id_columns = [column for column, words in enumerate(header_words) if words and words <= NODE_WORDS | ID_WORDS]
    if len(rows) == 1:
        names = rows[0]
    elif id_columns:
        names = [row[id_columns[0]] if id_columns[0] < len(row) else "" for row in rows[1:]]
    elif any(len(row) == 1 for row in rows):  # some names contain commas
        names = [row[0] if len(row) == 1 else line for row, line in zip(rows, lines, strict=False)]
    else:
        raise InputError(f"{path}: expected a name on each line, or a column with a header such as 'sensor_id'")
    check_node_count(len(names), str(path))
    return normalize_unique_names(names, str(path))
