"""Finding duplicate records by their hashes, in bounded memory. The first occurrence is kept."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cswcommon.arithmetic import ceil_divide
from cswcommon.files import write_atomically
from cswgen.corpus.filters import FilterStatus

_HASH_BATCH_SIZE = 2_000_000
_HASH_ENTRY_TYPE = np.dtype([("hash", np.uint64), ("row", np.int64)])


def write_hash_index(path: Path, hashes: np.ndarray, statuses: np.ndarray, first_row: int) -> None:
    """Write one chunk's (hash, row) entries, sorted by hash, for `mark_duplicates`. Rows count from `first_row`.

    Records whose `statuses` take precedence over `DUPLICATE` are left out.
    """
    rows = np.flatnonzero((statuses == FilterStatus.KEPT) | (statuses == FilterStatus.LENGTH_RATIO))
    rows = rows[np.argsort(hashes[rows], kind="stable")]
    entries = np.empty(len(rows), _HASH_ENTRY_TYPE)
    entries["hash"] = hashes[rows]
    entries["row"] = rows + first_row
    with write_atomically(path) as partial_path, partial_path.open("wb") as file:
        np.save(file, entries)


def mark_duplicates(index_paths: Sequence[Path], status_path: Path, record_count: int) -> None:
    """Set the status of every repeated record in the file `status_path` to `DUPLICATE`.

    `index_paths` are the chunks' hash indexes, in corpus order. They are merged for one range of hash values at a time,
    so that about `_HASH_BATCH_SIZE` of the `record_count` entries are in memory.
    """
    range_count = ceil_divide(record_count, _HASH_BATCH_SIZE)
    for range_index in range(range_count):
        min_hash = np.uint64(2**64 * range_index // range_count)
        max_hash = np.uint64(2**64 * (range_index + 1) // range_count - 1)
        chunk_entries = [
            _deduplicate_entries(_read_hash_range(path, min_hash, max_hash), status_path) for path in index_paths
        ]
        merged = np.concatenate(chunk_entries)
        _deduplicate_entries(merged[np.argsort(merged["hash"], kind="stable")], status_path)


def _read_hash_range(index_path: Path, min_hash: np.uint64, max_hash: np.uint64) -> np.ndarray:
    """Return the entries of a hash index with `min_hash <= hash <= max_hash`."""
    entries = np.load(index_path, mmap_mode="r")
    hashes = np.ascontiguousarray(entries["hash"])
    return np.array(entries[hashes.searchsorted(min_hash) : hashes.searchsorted(max_hash, "right")])


def _deduplicate_entries(sorted_entries: np.ndarray, status_path: Path) -> np.ndarray:
    """Mark the entries that repeat the preceding hash in `status_path`, and return the others."""
    duplicate_indices = np.flatnonzero(sorted_entries["hash"][1:] == sorted_entries["hash"][:-1]) + 1
    if len(duplicate_indices):
        statuses = np.memmap(status_path, np.uint8, "r+")
        statuses[sorted_entries["row"][duplicate_indices]] = FilterStatus.DUPLICATE
        statuses.flush()
    return np.delete(sorted_entries, duplicate_indices)
