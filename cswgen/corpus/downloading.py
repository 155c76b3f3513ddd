"""Getting a published data file: downloading it, or finding the user's copy."""

__lazy_modules__ = ["pooch"]

import hashlib
import shutil
from collections.abc import Sequence
from itertools import product
from pathlib import Path

import pooch

from cswcommon.errors import UserError
from cswcommon.readers.lines import COMPRESSION_SUFFIXES, open_bytes


def download_file(base_url: str, name: str, sha256: str, directory: Path) -> Path:
    """Download `base_url + name` into `directory` unless it is there, and return its path.

    The content is verified against `sha256`, unless that is empty.
    """
    try:
        return Path(pooch.retrieve(base_url + name, sha256 or None, name, directory))
    except OSError as error:
        raise UserError(
            f"Cannot download {base_url}{name} ({type(error).__name__}). Check the network, or name a directory "
            "that holds the files with --data (DATA=... for make)."
        ) from error
    except ValueError as error:
        raise UserError(f"{base_url}{name} was refused: {error}") from error


def find_local_file(directory: Path, names: Sequence[str], sha256: str) -> Path:
    """Return the file called by the first of `names` that exists, compressed or not, in `directory` or one level below.

    Among several candidates, the one with the checksum `sha256` is chosen.
    """
    if not directory.is_dir():
        raise UserError(f"{directory} is not a directory. Check --data (DATA for make).")
    for name, prefix in product(names, ("", "*/")):
        candidates = [
            path for suffix in ("", *COMPRESSION_SUFFIXES) for path in sorted(directory.glob(f"{prefix}{name}{suffix}"))
        ]
        if len(candidates) == 1:
            return candidates[0]
        for path in candidates:
            if _compute_sha256(path) == sha256:
                return path
        if candidates:
            raise UserError(
                f"{candidates[0]} and {candidates[1]} could both be {name}. Name a directory that has only one."
            )
    raise UserError(f"{directory} has no {names[0]}, compressed or not. Add it, or leave out --data to download.")


def decompress_file(source_path: Path, destination_path: Path) -> None:
    """Copy `source_path` to `destination_path`, decompressing it if it is compressed."""
    with open_bytes(source_path) as source, destination_path.open("wb") as destination:
        shutil.copyfileobj(source, destination)


def _compute_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
