"""Atomic writes, JSON files, format checks, content hashes and directory locks."""

import json
import os
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import xxhash

from cswcommon.errors import UserError

PARTIAL_SUFFIX = ".partial"
_HASH_BLOCK_BYTES = 1 << 20


@contextmanager
def write_atomically(path: Path, overwrite: bool = True) -> Iterator[Path]:
    """Yield a hidden path to write to, and rename it to `path` if the block succeeds.

    Without `overwrite`, raise `UserError` if `path` exists with different content.
    """
    if path.is_dir():
        raise UserError(f"{path} is a directory. Name a file to write.")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial_path = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{PARTIAL_SUFFIX}")
    try:
        yield partial_path
        if not overwrite and path.exists() and hash_file(path) != hash_file(partial_path):
            raise UserError(f"{path} exists, with other content. Use another --out, or pass --overwrite.")
        partial_path.replace(path)
    finally:
        partial_path.unlink(missing_ok=True)


def flush_to_disk(path: Path) -> None:
    """Wait until the content of `path` is on the storage device, so that it survives a power failure."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def write_lines(path: Path, lines: Iterable[str], overwrite: bool = True) -> None:
    """Write `lines` to `path` in UTF-8, each followed by LF, as `write_atomically` does."""
    with (
        write_atomically(path, overwrite) as partial_path,
        partial_path.open("w", encoding="utf-8", newline="\n") as file,
    ):
        file.writelines(line + "\n" for line in lines)


def write_json(path: Path, content: Any) -> None:
    """Atomically write `content` to `path` as indented JSON."""
    write_lines(path, [json.dumps(content, ensure_ascii=False, indent=1)])


def read_json(path: Path) -> Any:
    """Return the content of the JSON file `path`. Raise `UserError` if it is malformed."""
    try:
        return json.loads(path.read_text(encoding="utf-8"))
    except ValueError as error:
        raise UserError(f"{path} is damaged: {error}. Restore it or make it again.") from error


def check_format(metadata: Any, format_name: str, max_version: int, path: Path) -> None:
    """Raise `UserError` unless `metadata`, read from `path`, declares `format_name` at `max_version` or earlier."""
    if not isinstance(metadata, dict) or metadata.get("format") != format_name:
        raise UserError(f"{path} is not in the {format_name} format. Check the path.")
    if metadata["format_version"] > max_version:
        raise UserError(
            f"{path} has format version {metadata['format_version']}, and this release reads up to "
            f"{max_version}. Upgrade cswgen and nmttrain."
        )


def has_complete_output(directory: Path, manifest: Mapping[str, Any]) -> bool:
    """Return whether cswgen's `manifest` is marked complete, and all the files that it lists are in `directory`."""
    return manifest["complete"] and all((directory / name).exists() for name in manifest["files"])


def hash_file(path: Path) -> str:
    """Return the 64-bit XXH3 hash of the content of `path`, in hexadecimal."""
    digest = xxhash.xxh3_64()
    with path.open("rb") as file:
        while block := file.read(_HASH_BLOCK_BYTES):
            digest.update(block)
    return digest.hexdigest()


@contextmanager
def lock_directory(lock_path: Path, directory: Path) -> Iterator[None]:
    """Hold the lock file `lock_path`, or raise `UserError`, naming `directory`, if another process does.

    The operating system releases the lock if the process is killed.
    """
    lock_path.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(lock_path).acquire(blocking=False)
    except filelock.Timeout as error:
        raise UserError(f"Another process is writing to {directory}. Wait, or use another --out.") from error
    with lock:
        yield
