"""A model's training record: the sorted hashes of the sentences that it and its parents were trained on.

It holds no text. With n sentences, another sentence matches by chance with probability n / 2**48.
"""

import json
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cswcommon.errors import UserError
from cswcommon.files import check_format, flush_to_disk, write_atomically
from cswcommon.sentence_hashes import hash_caseless

FORMAT = "nmttrain-training-record"
FORMAT_VERSION = 1
RECORD_FILE = "trained_on.parquet"  # Inside a model directory or an export.
HASH_BITS = 48
_HEADER_KEY = b"nmttrain"
_SCHEMA = pa.schema([pa.field("hash", pa.int64(), nullable=False)])
# Only the differences between consecutive hashes are stored, which halves the size of a large record.
_WRITER_OPTIONS = {
    "use_dictionary": False,
    "column_encoding": "DELTA_BINARY_PACKED",
    "compression": "none",
    "write_page_checksum": True,
}


def hash_sentences(texts: Iterable[str]) -> np.ndarray:
    """Return the record's int64 hash of each of `texts`. It ignores case, spacing and Unicode composition."""
    unspaced_texts = ("".join(text.split()) for text in texts)  # So that a tokenized copy matches too.
    return (hash_caseless(unspaced_texts) >> np.uint64(64 - HASH_BITS)).astype(np.int64)


def write_record(model_directory: Path, hash_batches: Iterable[np.ndarray], covers_parents: bool) -> None:
    """Write the record of `model_directory`. The concatenation of `hash_batches` must be strictly increasing.

    `covers_parents` is false if the model was fine-tuned from one whose training data is unknown.
    """
    header = {"format": FORMAT, "format_version": FORMAT_VERSION, "covers_parents": covers_parents}
    schema = _SCHEMA.with_metadata({_HEADER_KEY: json.dumps(header)})
    with write_atomically(model_directory / RECORD_FILE) as partial_path:
        with pq.ParquetWriter(partial_path, schema, **_WRITER_OPTIONS) as writer:
            for hashes in filter(len, hash_batches):
                writer.write_table(pa.table([hashes], schema))
        flush_to_disk(partial_path)


class TrainingRecord:
    """The record of a model directory or an export. An absent one, as releases up to 0.2.0 left it, is empty."""

    def __init__(self, model_directory: Path) -> None:
        self.path = model_directory / RECORD_FILE

    def read_header(self) -> dict:
        """Return the format and `covers_parents`. Raise `UserError` if the record is damaged or too new."""
        with self._open() as file:
            header = json.loads(file.metadata.metadata[_HEADER_KEY])
        check_format(header, FORMAT, FORMAT_VERSION, self.path)
        return header

    def is_complete(self) -> bool:
        """Return whether the record exists, and includes the data of all the model's parents."""
        return self.path.exists() and self.read_header()["covers_parents"]

    def read_hash_batches(self) -> Iterator[np.ndarray]:
        """Yield the hashes in increasing order, one row group at a time."""
        if not self.path.exists():
            return
        self.read_header()
        with self._open() as file:
            for index in range(file.num_row_groups):
                yield file.read_row_group(index, use_threads=False)["hash"].to_numpy()

    def find_sentences(self, texts: Sequence[str]) -> np.ndarray:
        """Return a mask of the nonblank `texts` that the model was trained on, as a source or as a target."""
        query_hashes = hash_sentences(texts)
        is_found = np.zeros(len(texts), bool)
        for hashes in self.read_hash_batches():
            is_found |= hashes.take(hashes.searchsorted(query_hashes), mode="clip") == query_hashes
        return is_found & np.array([bool(text.strip()) for text in texts], bool)

    def copy_to(self, directory: Path) -> None:
        """Replace the record of `directory` with this one, or delete it if this one is absent."""
        if not self.path.exists():
            (directory / RECORD_FILE).unlink(missing_ok=True)
            return
        with write_atomically(directory / RECORD_FILE) as partial_path:
            shutil.copyfile(self.path, partial_path)

    @contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        """Open the record. A read error inside the block is raised as `UserError`."""
        try:
            with pq.ParquetFile(self.path, page_checksum_verification=True) as file:
                yield file
        except (pa.ArrowException, OSError, KeyError, TypeError, ValueError) as error:
            raise UserError(
                f"{self.path} is damaged ({error}). Delete it and rerun `nmttrain train`, or copy the model again."
            ) from error
