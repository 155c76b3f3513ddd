"""The shard format: the only interface between cswgen and nmttrain."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from cswcommon.errors import UserError
from cswcommon.files import check_format, has_complete_output, read_json

FORMAT = "cswgen-shards"
FORMAT_VERSION = 1
MANIFEST_FILE = "manifest.json"
SPLITS = ("train", "valid", "test")
# The words of a file name that give its split, as in Hugging Face's `validation-00000-of-00001.parquet`.
_SPLITS_BY_WORD = {"train": "train", "test": "test"} | dict.fromkeys(["valid", "validation", "val", "dev"], "valid")
SWEEP_KIND_PREFIX = "switched-"  # Before a rate in percent: the kind of the test rows of `generate --sweep`.
STREAM_KEY = b"stream"  # In a file's metadata: its language pair, or its one language.

SPAN_TYPE = pa.struct([("start", pa.int32()), ("end", pa.int32()), ("lang", pa.string())])
SCHEMA = pa.schema(
    [
        ("source", pa.string()),
        ("target", pa.string()),
        ("source_lang", pa.string()),
        ("target_lang", pa.string()),
        ("group", pa.int64()),
        ("variant", pa.int16()),
        ("kind", pa.string()),
        ("spans", pa.list_(SPAN_TYPE)),
    ]
)
REQUIRED_COLUMNS = SCHEMA.names[:4]


class RowKind(StrEnum):
    """Values of the `kind` column that cswgen writes. Users' own shards may have others.

    The values are stored in shards and salt the random number generator, so they must not change.
    """

    PARALLEL = "parallel"
    SWITCHED = "switched"
    SUBSTITUTED = "substituted"
    MONOLINGUAL = "monolingual"
    GLOSSED = "glossed"
    NOISY = "noisy"
    HUMAN = "human"
    STRIPPED = "stripped"


@contextmanager
def open_shard(path: Path, **options: Any) -> Iterator[pq.ParquetFile]:
    """Open a shard with `pq.ParquetFile` options. A read error inside the block is raised as `UserError`."""
    try:
        with pq.ParquetFile(path, **options) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"{path} is not a readable Parquet shard: {error}") from error


def list_shard_files(directory: Path, split: str) -> list[Path]:
    """Return the Parquet files of `split`. A single file is training data.

    In a directory without a subdirectory for any split, each file's name gives its split.
    """
    if not directory.exists():
        raise UserError(f"{directory} does not exist. Make shards with `cswgen generate`.")
    _check_manifest(directory)
    if any((directory / name).is_dir() for name in SPLITS):
        return sorted((directory / split).glob("*.parquet"))
    if directory.is_file():
        return [directory] if split == "train" else []
    return sorted(path for path in directory.glob("*.parquet") if _get_split_from_name(path) == split)


def _get_split_from_name(path: Path) -> str:
    """Return the first split that a word in the name of `path` denotes, or else `train`."""
    words = re.findall(r"[^\W\d_]+", path.stem.lower())
    return next((_SPLITS_BY_WORD[word] for word in words if word in _SPLITS_BY_WORD), "train")


def _check_manifest(directory: Path) -> None:
    """Raise `UserError` if `directory` has a cswgen manifest, but not one of complete shards in a readable version."""
    if not (directory / MANIFEST_FILE).is_file():
        return
    manifest = read_json(directory / MANIFEST_FILE)
    if not isinstance(manifest, dict) or not str(manifest.get("format")).startswith("cswgen"):
        return
    if manifest["format"] != FORMAT:
        raise UserError(f"{directory} is an aligned corpus. Make shards from it with `cswgen generate`.")
    check_format(manifest, FORMAT, FORMAT_VERSION, directory)
    if not has_complete_output(directory, manifest):
        raise UserError(f"{directory} is unfinished or lacks a shard. Run `cswgen generate` again.")
