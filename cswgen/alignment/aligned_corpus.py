"""The format of an aligned corpus, the directory that `align` writes and the other commands read."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from cswcommon.errors import UserError
from cswcommon.files import check_format, has_complete_output, hash_file, read_json
from cswcommon.ragged import Ragged
from cswcommon.shards import MANIFEST_FILE, SPLITS
from cswgen.corpus.arrow_io import get_text_columns, get_word_columns, read_arrow_file, write_arrow_file
from cswgen.corpus.tokenization import TokenizedSentences
from cswgen.execution.integrity import is_intact

FORMAT = "cswgen-aligned"
FORMAT_VERSION = 1
COMPRESSION = "zstd"
SCORES_SUBDIRECTORY = "pair-scores"


class AlignedPairs(NamedTuple):
    """The sentence pairs of one file. `texts` and `words` have an entry for each side, in `--langs` order."""

    groups: np.ndarray  # (pairs,): the hash of each pair's text.
    texts: list[pa.StringArray]
    words: list[TokenizedSentences]
    links: Ragged  # For each pair, rows of (word index on side 0, word index on side 1).
    units: Ragged  # For each pair, rows of (start 0, end 0, start 1, end 1). Ends are exclusive.

    def write(self, path: Path) -> None:
        columns = {
            "group": self.groups,
            "links": _convert_to_arrow(self.links),
            "units": _convert_to_arrow(self.units),
        }
        for side in (0, 1):
            columns |= {f"text_{side}": self.texts[side], f"words_{side}": self.words[side].to_arrow()}
        write_arrow_file(path, pa.table(columns), COMPRESSION)

    @staticmethod
    def read(path: Path) -> "AlignedPairs":
        table = read_arrow_file(path)
        return AlignedPairs(
            groups=table["group"].to_numpy(),
            texts=get_text_columns(table),
            words=get_word_columns(table),
            links=_convert_from_arrow(table["links"]),
            units=_convert_from_arrow(table["units"]),
        )


class AlignedCorpus:
    """The complete aligned corpus in `directory`, with its `manifest` and its two `langs`."""

    def __init__(self, directory: str | Path) -> None:
        self.directory = Path(directory).absolute()
        if not (self.directory / MANIFEST_FILE).is_file():
            raise UserError(f"{directory} is not an aligned corpus. Make one with `cswgen align`.")
        self.manifest: dict[str, Any] = read_json(self.directory / MANIFEST_FILE)
        check_format(self.manifest, FORMAT, FORMAT_VERSION, Path(directory))
        if not has_complete_output(self.directory, self.manifest):
            raise UserError(f"{directory} is unfinished or lacks a file. Run `cswgen align` again.")
        self.langs: list[str] = self.manifest["settings"]["langs"]
        damaged_path = find_damaged_path(self.directory, self.manifest)
        if damaged_path:
            raise UserError(f"{damaged_path} is damaged. Run the same `cswgen align` command again to repair it.")

    def list_files(self, subdirectory: str) -> list[Path]:
        """Return the files of `subdirectory`: a split, `dropped`, `pair-scores`, or `words`, with one for each side."""
        return [self.directory / name for name in self.manifest["files"] if name.startswith(subdirectory + "/")]

    def read_pairs(self, split: str) -> Iterator[AlignedPairs]:
        """Yield the pairs of `split`, one file at a time."""
        return map(AlignedPairs.read, self.list_files(split))


def find_damaged_path(directory: Path, manifest: Mapping[str, Any]) -> Path | None:
    """Return a file of the corpus in `directory` that differs from its `manifest`, or None.

    Up to 0.2.0, a manifest had only `hash`, the sum over the splits' files. If only that differs, return `directory`.
    """
    if "checksums" in manifest:
        checksums = manifest["checksums"]
        return next((directory / name for name in checksums if not is_intact(directory / name, checksums[name])), None)
    hash_sum = 0
    for name in manifest["files"]:
        if name.partition("/")[0] in SPLITS:
            hash_sum += int(hash_file(directory / name), 16)
        elif not is_intact(directory / name, None):
            return directory / name
    return None if format_corpus_hash(hash_sum) == manifest["hash"] else directory


def format_corpus_hash(hash_sum: int) -> str:
    """Return a manifest's `hash`, given the sum of the hashes of the splits' files."""
    return f"{hash_sum % 2**64:016x}"


def format_file_name(subdirectory: str, index: int) -> str:
    """Return the path of a file relative to the corpus, like `train/part-00000.arrow`."""
    return f"{subdirectory}/part-{index:05d}.arrow"


def _convert_to_arrow(ragged: Ragged) -> pa.ListArray:
    """Return `ragged`, whose values have the shape (n, width), as lists of fixed-size lists."""
    rows = pa.FixedSizeListArray.from_arrays(ragged.values.ravel(), ragged.values.shape[1])
    return pa.ListArray.from_arrays(ragged.offsets.astype(np.int32), rows)


def _convert_from_arrow(column: pa.ChunkedArray) -> Ragged:
    """Invert `_convert_to_arrow`."""
    lists = column.combine_chunks()
    values = np.array(lists.values.values).reshape(-1, lists.type.value_type.list_size)
    return Ragged(values, lists.offsets.to_numpy().astype(np.int64))
