"""Safe output: directory locks, atomic writes, overwrite protection and versioned JSON."""

import errno
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from hashlib import sha256
from pathlib import Path
from traceback import format_exception
from typing import Any
from uuid import uuid4

from pydantic import BaseModel, ValidationError
lazy import filelock

from synth.common.errors import InputError
from synth.common.schema import format_validation_error

LOCK_FILENAME = ".streasoner.lock"
STAGING_DIRECTORY_NAME = ".streasoner.partial"
MIN_FREE_BYTES = 2**16  # with less free space, a failed write is attributed to a full disk

# Entries that leave a directory empty. The root of a new ext4 volume has `lost+found`.
_IGNORED_ENTRIES = {LOCK_FILENAME, STAGING_DIRECTORY_NAME, "lost+found"}
_SIGNATURE_PREFIX = b"\n<!-- streasoner sha256:"
# Reports of version 0.1.0 have no signature. They are recognised by their first lines and their stylesheet.
_UNSIGNED_REPORT_PREFIX = b'<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
_UNSIGNED_REPORT_STYLE = b"</title>\n<style>:root {\n  color-scheme: light dark;\n  --page: #f6f6f3; --card: #fff;"

_locked_directories: ContextVar[frozenset[Path]] = ContextVar("locked_directories", default=frozenset())


@contextmanager
def translate_write_errors(path: str | Path) -> Iterator[None]:
    """Report a full disk as an `InputError`, whichever library was writing.

    Args:
        path: The file or directory that the block writes.

    Raises:
        InputError: If the block fails because the disk is full or the quota is exceeded.
    """
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        if not _is_disk_full(error, Path(path)):
            raise
        raise InputError(f"{path}: the disk is full; free some space and run the same command again") from None


def _is_disk_full(error: Exception, path: Path) -> bool:
    # safetensors and tokenizers keep only the text of the OS error, and torch.save loses that too.
    messages = "".join(format_exception(error, limit=0))
    if any(os.strerror(code) in messages for code in (errno.ENOSPC, errno.EDQUOT)):
        return True
    existing_path = next(candidate for candidate in (path, *path.absolute().parents) if candidate.exists())
    return isinstance(error, RuntimeError) and shutil.disk_usage(existing_path).free < MIN_FREE_BYTES


@contextmanager
def _create_directory(directory: Path) -> Iterator[None]:
    """Create `directory` and its parents. On exit, remove those that were created and are still empty."""
    missing_directories = [path for path in (directory, *directory.parents) if not path.exists()]
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        reason = "it is a file" if directory.is_file() else error.strerror
        raise InputError(f"{directory}: cannot use this path as an output directory: {reason}") from None
    try:
        yield
    finally:
        with suppress(OSError):
            for path in missing_directories:
                path.rmdir()


@contextmanager
def lock_directory(directory: str | Path) -> Iterator[Path]:
    """Create an output directory and hold its exclusive lock.

    The lock is reentrant within a thread, and the operating system releases it if the process dies. Under a
    multi-process launch, use `DistributedContext.lock_directory`. A full disk in the block raises `InputError`.

    Args:
        directory: The output directory. If this call creates it and nothing is written, it is removed again.

    Yields:
        The directory.

    Raises:
        InputError: If another command holds the lock, or the directory is not writable.
    """
    directory = Path(directory)
    resolved_directory = directory.resolve()
    if resolved_directory in _locked_directories.get():
        yield directory
        return
    with translate_write_errors(directory), _create_directory(resolved_directory):
        lock = filelock.FileLock(resolved_directory / LOCK_FILENAME, timeout=0)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise InputError(
                f"{directory} is in use by another streasoner command; wait for it or choose another output directory"
            ) from None
        except OSError as error:
            raise InputError(f"{directory}: cannot write to this directory: {error.strerror}") from None
        token = _locked_directories.set(_locked_directories.get() | {resolved_directory})
        try:
            yield directory
        finally:
            _locked_directories.reset(token)
            with suppress(OSError):  # unlinked while still held, so that no other holder's file is removed
                Path(lock.lock_file).unlink()
            lock.release()


def is_empty_directory(directory: Path) -> bool:
    """Return whether `directory` is absent or empty, ignoring lock files, staging files and `lost+found`."""
    if not directory.exists():
        return True
    return directory.is_dir() and all(entry.name in _IGNORED_ENTRIES for entry in directory.iterdir())


@contextmanager
def create_directory_atomically(directory: str | Path) -> Iterator[Path]:
    """Lock `directory` and yield a staging directory, whose entries move into it when the block succeeds.

    The staging directory is inside `directory`, which may therefore be a mount point or the working directory.
    JSON files move last, because readers take a card or a config as the sign of a complete directory.

    Args:
        directory: The output directory, absent or empty.

    Yields:
        The empty staging directory.

    Raises:
        InputError: Before the block runs, if `directory` is not empty, is locked or is not writable.
    """
    with lock_directory(directory) as directory:
        if not is_empty_directory(directory):
            raise InputError(f"{directory} is not empty; choose another output directory, or delete it")
        staging_directory = directory.resolve() / STAGING_DIRECTORY_NAME
        shutil.rmtree(staging_directory, ignore_errors=True)  # left by a killed process
        staging_directory.mkdir()
        try:
            with translate_write_errors(directory):  # before the cleanup frees the space
                yield staging_directory
            for entry in sorted(staging_directory.iterdir(), key=lambda entry: entry.suffix == ".json"):
                entry.rename(staging_directory.parent / entry.name)
        finally:
            shutil.rmtree(staging_directory, ignore_errors=True)


def write_file_atomically(path: str | Path, content: str | bytes) -> None:
    """Write a file so that readers see either the old content or all of the new. Parent directories are created.

    Args:
        path: The file to create or replace.
        content: Bytes, or text to encode as UTF-8.

    Raises:
        InputError: If the disk is full or `path` is not writable.
    """
    target_path = Path(path).resolve()
    temporary_path = target_path.with_name(f".{uuid4().hex}.partial")
    try:
        with translate_write_errors(path), _create_directory(target_path.parent):
            try:
                temporary_path.write_bytes(_encode_content(content))
                temporary_path.replace(target_path)
            finally:
                temporary_path.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot write this file: {error.strerror}") from None


def require_replaceable_file(path: str | Path) -> None:
    """Check that `path` is absent, empty or an unmodified output of `write_generated_file`. Call it before the work.

    Raises:
        InputError: If writing `path` would destroy something that streasoner did not write.
    """
    path = Path(path)
    if path.exists() and not (path.is_file() and _is_generated_content(path.read_bytes())):
        raise InputError(
            f"{path} exists and was not written by streasoner, or was edited since; move it or choose another path"
        )


def write_generated_file(path: str | Path, content: str | bytes) -> None:
    """Atomically write a report or a figure, replacing only an earlier output of this function.

    A trailing comment holds the hash of the content. Viewers of HTML, SVG, Markdown, PNG and PDF ignore it.

    Args:
        path: The file to create or replace.
        content: Bytes, or text to encode as UTF-8.

    Raises:
        InputError: If `path` holds anything else, is not writable, or the disk is full.
    """
    require_replaceable_file(path)
    write_file_atomically(path, _sign_content(_encode_content(content)))


def _encode_content(content: str | bytes) -> bytes:
    return content if isinstance(content, bytes) else content.encode(errors="replace")


def _sign_content(content: bytes) -> bytes:
    return content + _SIGNATURE_PREFIX + sha256(content).hexdigest().encode() + b" -->\n"


def _is_generated_content(content: bytes) -> bool:
    body, separator, _ = content.rpartition(_SIGNATURE_PREFIX)
    if separator:
        return content == _sign_content(body)
    return not content or (content.startswith(_UNSIGNED_REPORT_PREFIX) and _UNSIGNED_REPORT_STYLE in content)


def write_json(path: str | Path, data: Mapping[str, Any] | BaseModel, format_version: int = 1) -> None:
    """Atomically write a JSON object with a `format_version` key.

    Args:
        path: The file to create or replace.
        data: The other keys. NaN and infinity are not valid JSON and raise `ValueError`.
        format_version: The version of the file's schema.

    Raises:
        InputError: If the disk is full or `path` is not writable.
    """
    fields = data.model_dump(mode="json", by_alias=True) if isinstance(data, BaseModel) else data
    text = json.dumps({"format_version": format_version, **fields}, indent=1, allow_nan=False)
    write_file_atomically(path, text + "\n")


def read_json(path: str | Path, format_version: int = 1) -> dict[str, Any]:
    """Read a JSON object that `write_json` wrote.

    Args:
        path: The file.
        format_version: The newest version that the caller reads. Older versions are accepted.

    Returns:
        The object, including its `format_version`.

    Raises:
        InputError: If the file is unreadable, is not a JSON object, or has no known `format_version`.
    """
    try:
        data = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"{path}: not JSON ({error})") from None
    if not isinstance(data, dict) or "format_version" not in data:
        raise InputError(f"{path}: expected a JSON object with a format_version, as streasoner writes it")
    if data["format_version"] not in range(1, format_version + 1):
        raise InputError(
            f"{path}: format_version is {data['format_version']}, and this release reads up to {format_version}; "
            "upgrade streasoner"
        )
    return data


def read_json_model[Model: BaseModel](path: str | Path, model_class: type[Model], format_version: int = 1) -> Model:
    """Read a file as `read_json` does and validate it as `model_class`, which need not declare `format_version`.

    Raises:
        InputError: If `read_json` does, or validation fails.
    """
    data = read_json(path, format_version)
    if "format_version" not in model_class.model_fields:
        del data["format_version"]
    try:
        return model_class.model_validate(data)
    except ValidationError as error:
        raise InputError(f"{path}: {format_validation_error(error)}") from None
