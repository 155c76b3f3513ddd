"""Ragged arrays: rows of different lengths in two flat arrays, a layout that both Arrow and numba support."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def compute_offsets(lengths: np.ndarray) -> np.ndarray:
    """Return the start of each row with the given `lengths`, followed by the total length."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


class Ragged(NamedTuple):
    """Row k is `values[offsets[k]:offsets[k + 1]]`."""

    values: np.ndarray
    offsets: np.ndarray

    @staticmethod
    def from_lists(lists: Sequence[Sequence[int]]) -> "Ragged":
        """Return `lists` as rows of int32."""
        offsets = compute_offsets(np.fromiter(map(len, lists), np.int64, len(lists)))
        return Ragged(np.fromiter(chain.from_iterable(lists), np.int32, offsets[-1]), offsets)

    @staticmethod
    def concat(parts: Sequence["Ragged"]) -> "Ragged":
        """Return the rows of all `parts`, in order."""
        lengths = np.concatenate([part.lengths for part in parts])
        return Ragged(np.concatenate([part.values for part in parts]), compute_offsets(lengths))

    @property
    def row_count(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    @property
    def row_indices(self) -> np.ndarray:
        """For each value, the index of its row."""
        return np.repeat(np.arange(self.row_count), self.lengths)

    @property
    def positions(self) -> np.ndarray:
        """For each value, its index within its row."""
        return np.arange(len(self.values)) - np.repeat(self.offsets[:-1], self.lengths)

    def take(self, row_indices: np.ndarray) -> "Ragged":
        """Return a copy of the rows at `row_indices`, which may repeat."""
        starts = self.offsets[row_indices]
        lengths = self.offsets[row_indices + 1] - starts
        offsets = compute_offsets(lengths)
        value_indices = np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])
        return Ragged(self.values[value_indices], offsets)

    def slice(self, start: int, stop: int) -> "Ragged":
        """Return the rows from `start` up to `stop`, without copying their values."""
        offsets = self.offsets[start : stop + 1]
        return Ragged(self.values[offsets[0] : offsets[-1]], offsets - offsets[0])

    def expand(self, table: "Ragged") -> "Ragged":
        """Return these rows with each value v replaced by all the values of row v of `table`."""
        expanded = table.take(self.values)
        return Ragged(expanded.values, expanded.offsets[self.offsets])

    def tolist(self) -> list[list]:
        values = self.values.tolist()
        return [values[start:end] for start, end in pairwise(self.offsets.tolist())]


def split_chunks(texts: pa.Array) -> tuple[Ragged, list[str]]:
    """Split `texts` at spaces. Return a row of chunk ids for each text, and the distinct chunks that the ids index.

    Chunks repeat often, so slow processing can be done once for each distinct one, and applied with `Ragged.expand`.
    """
    chunk_lists = pc.split_pattern(texts, " ")
    encoded = chunk_lists.values.dictionary_encode()
    chunk_ids = Ragged(encoded.indices.to_numpy(), chunk_lists.offsets.to_numpy().astype(np.int64))
    return chunk_ids, encoded.dictionary.to_pylist()


def count_parts(texts: pa.Array, split_chunk: Callable[[str], list[str]]) -> Counter[str]:
    """Count the parts that `split_chunk` makes of the space-separated chunks of `texts`, calling it once for each."""
    chunk_ids, distinct_chunks = split_chunks(texts)
    part_counts: Counter[str] = Counter()
    for chunk, chunk_count in zip(distinct_chunks, np.bincount(chunk_ids.values).tolist(), strict=True):
        for part in split_chunk(chunk):
            part_counts[part] += chunk_count
    return part_counts
