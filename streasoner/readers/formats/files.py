"""Expands paths into input files, unpacks compressed ones, and translates the errors of reading them."""

import bz2
import csv
import gzip
import lzma
import re
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from typing import IO, Any, Literal
from zipfile import BadZipFile, ZipFile

from streasoner.readers.limits import MAX_UNPACKED_BYTES, check_node_count
from streasoner.readers.options import ReadOptions, format_option
from streasoner.readers.table import format_quoted_list, normalize_node_name
from synth.common.errors import InputError

FileFormat = Literal["text", "excel", "parquet", "array", "json", "graphml", "netcdf", "tsf"]

FORMATS_BY_SUFFIX: dict[str, FileFormat] = {
    **dict.fromkeys((".csv", ".tsv", ".txt", ".dat", ".rdb"), "text"),
    **dict.fromkeys((".xlsx", ".xlsm"), "excel"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".npy", ".npz"), "array"),
    **dict.fromkeys((".json", ".jsonl"), "json"),
    **dict.fromkeys((".graphml", ".xml"), "graphml"),
    **dict.fromkeys((".nc", ".nc4", ".cdf", ".h5", ".hdf5", ".hdf"), "netcdf"),
    ".tsf": "tsf",
}
PICKLE_SUFFIXES = (".pkl", ".pickle", ".pt", ".pth", ".joblib")
UNSUPPORTED_SUFFIXES = (".xls", ".ods", ".mat", ".rds", ".rdata", ".arff", ".ts", ".tar", ".tgz", ".7z", ".rar")
MEDIA_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".tif", ".tiff", ".svg", ".pdf", ".docx")
DECOMPRESSORS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
DOCUMENTATION_STEM = re.compile(r"(read_?me|licen[cs]e|copying|citation|terms)(?![a-z]).*", re.IGNORECASE)
LIBRARY_ERRORS = (OSError, ValueError, LookupError, EOFError, SyntaxError, RuntimeError, OverflowError)
DECODER_ERRORS = (BadZipFile, csv.Error, lzma.LZMAError, zlib.error)


@dataclass(frozen=True)
class InputFile:
    """An uncompressed file on disk.

    Attributes:
        path: Where its bytes are, which for compressed input is a temporary file.
        origin: Its name in messages.
        name: Its file name, without any compression suffix.
    """

    path: Path
    origin: str
    name: PurePath

    @property
    def stem(self) -> str:
        return normalize_node_name(self.name.stem)

    @property
    def format(self) -> FileFormat:
        """The format that the suffix implies. An unknown suffix is text."""
        suffix = self.name.suffix.lower()
        if suffix in PICKLE_SUFFIXES:
            raise InputError(f"{self.origin}: loading a pickle can run code; save the data as CSV, Parquet or .npy")
        if suffix in MEDIA_SUFFIXES:
            raise InputError(f"{self.origin}: an image or a document cannot be read; provide the data, such as a CSV")
        if suffix in UNSUPPORTED_SUFFIXES:
            raise InputError(f"{self.origin}: {suffix} files are not supported; save it as CSV, .xlsx or Parquet")
        return FORMATS_BY_SUFFIX.get(suffix, "text")


def list_paths(paths: Sequence[Path], excluded_paths: Collection[Path]) -> list[Path]:
    """Replace each directory with the data files in it, and drop repeats.

    Args:
        paths: Files and directories.
        excluded_paths: The graph and names files, which a directory or a shell pattern often includes.

    Raises:
        InputError: A path does not exist, or no file is left.
    """
    files = []
    for path in paths:
        if not path.exists():
            raise InputError(f"{path}: no such file or directory")
        if path.is_dir():
            files += [child for child in sorted(path.iterdir()) if child.is_file() and _is_data_file(child)]
        else:
            files.append(path)
    distinct_files = {file.resolve(): file for file in files}
    for path in excluded_paths:
        if len(distinct_files) > 1:
            distinct_files.pop(path.resolve(), None)
    if not distinct_files:
        raise InputError(f"no series files in {', '.join(map(str, paths)) or 'an empty list'}")
    return list(distinct_files.values())


def _is_data_file(path: PurePath) -> bool:
    if path.suffix.lower() in DECOMPRESSORS:
        path = path.with_suffix("")
    if path.name.startswith((".", "~")) or DOCUMENTATION_STEM.fullmatch(path.stem):
        return False
    return FORMATS_BY_SUFFIX.get(path.suffix.lower(), "graphml") != "graphml"


@contextmanager
def unpack_files(path: Path, options: ReadOptions) -> Iterator[list[InputFile]]:
    """Yield `path` itself, its decompressed content, or the data files in a ZIP archive.

    Raises:
        InputError: The file is damaged, or unpacks to more than `MAX_UNPACKED_BYTES`.
    """
    suffix = path.suffix.lower()
    if suffix != ".zip" and suffix not in DECOMPRESSORS:
        yield [InputFile(path, str(path), path)]
        return
    with TemporaryDirectory() as directory:
        with translate_read_errors(str(path), options):
            if suffix == ".zip":
                files = _unpack_archive(path, Path(directory))
            else:
                files = [InputFile(Path(directory) / "0", str(path), path.with_suffix(""))]
                with DECOMPRESSORS[suffix](path) as stream:
                    _copy_stream(stream, files[0].path, path)
        yield files


def _unpack_archive(path: Path, directory: Path) -> list[InputFile]:
    with ZipFile(path) as archive:
        members = [member for member in archive.infolist() if not member.is_dir()]
        if len(members) > 1:
            members = [member for member in members if _is_data_file(PurePath(member.filename))]
        if not members:
            raise InputError(f"{path}: the archive holds no data files")
        check_node_count(len(members), str(path))
        _check_unpacked_size(sum(member.file_size for member in members), path)
        files = []
        for index, member in enumerate(sorted(members, key=lambda member: member.filename)):
            # A member's own name never becomes a path on disk.
            origin = f"{path}/{normalize_node_name(member.filename)}"
            files.append(InputFile(directory / str(index), origin, PurePath(member.filename)))
            with archive.open(member) as stream:
                _copy_stream(stream, files[-1].path, path)
        return files


def _copy_stream(stream: IO[bytes], destination: Path, source: Path) -> None:
    with destination.open("wb") as output:
        while chunk := stream.read(1 << 20):
            _check_unpacked_size(output.tell() + len(chunk), source)
            output.write(chunk)


def _check_unpacked_size(byte_count: int, path: Path) -> None:
    if byte_count > MAX_UNPACKED_BYTES:
        raise InputError(f"{path}: unpacks past the limit of {MAX_UNPACKED_BYTES / 1e6:,.0f} MB for compressed input")


@contextmanager
def translate_read_errors(origin: str, options: ReadOptions) -> Iterator[None]:
    """Convert what a library raises about a file into an InputError that names `origin`."""
    try:
        yield
    except InputError:
        raise
    except UnicodeError:
        if options.is_set("encoding"):
            raise InputError(f"{origin}: not valid {options.encoding} text") from None
        advice = f"set {format_option('encoding')} to its encoding, such as cp1252 or utf-16"
        raise InputError(f"{origin}: not UTF-8 text; {advice}") from None
    except (*LIBRARY_ERRORS, *DECODER_ERRORS) as error:
        cause = getattr(error, "strerror", None) or str(error)
        raise InputError(f"{origin}: cannot be read: {cause}") from None


def choose_sheet(origin: str, names: Sequence[str], candidates: Sequence[str], options: ReadOptions) -> str:
    """Return the sheet, array or group that `options.sheet` names, or else the only one of `candidates`.

    Raises:
        InputError: There are several to choose from, and `options.sheet` names none of them.
    """
    if options.sheet in names:
        return str(options.sheet)
    if len(names) == 1 or (len(candidates) == 1 and not options.sheet):
        return (candidates or names)[0]
    if options.sheet:
        raise InputError(f"{origin}: has no '{options.sheet}', only {format_quoted_list(names)}")
    raise InputError(f"{origin}: holds {format_quoted_list(names)}; set {format_option('sheet')} to one of them")
