"""Chunks: the consecutive ranges of a corpus's records that tasks work on. A record has a sentence in each language."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from cswcommon.readers.corpora import Corpus
from cswgen.corpus.arrow_io import read_arrow_file
from cswgen.corpus.filters import HOLDOUT_STATUSES, FilterStatus


@dataclass(frozen=True)
class CorpusSource:
    """An input corpus, the split that it belongs to, and optionally the user's word alignments of it."""

    split: str
    corpus: Corpus
    links_path: Path | None = None


@dataclass(frozen=True)
class Chunk:
    """Consecutive records of one source, stored in the scratch `directory`.

    `index` and `first_row` count chunks and records across all the sources of a job.
    """

    source: CorpusSource
    directory: Path
    index: int
    first_row: int
    record_count: int

    def get_path(self, suffix: str) -> Path:
        """Return the path of this chunk's scratch file with `suffix`, like `raw` or `words`."""
        return self.directory / f"{self.index:05d}.{suffix}"

    def read_table(self) -> pa.Table:
        """Return the normalized and tokenized records, dropped ones included."""
        return read_arrow_file(self.get_path("words"))

    def read_statuses(self) -> np.ndarray:
        """Return each record's `FilterStatus`, as uint8."""
        return np.fromfile(get_status_path(self.directory), np.uint8, self.record_count, offset=self.first_row)

    def open_statuses(self) -> np.memmap:
        """Return each record's `FilterStatus` as a writable memory map."""
        return np.memmap(get_status_path(self.directory), np.uint8, "r+", self.first_row, self.record_count)

    def write_statuses(self, statuses: np.ndarray) -> None:
        """Replace each record's `FilterStatus`."""
        stored_statuses = self.open_statuses()
        stored_statuses[:] = statuses
        stored_statuses.flush()

    def read_keep_mask(self) -> np.ndarray:
        """Return whether each record passed the filters. Held-out records did."""
        return np.isin(self.read_statuses(), [FilterStatus.KEPT, *HOLDOUT_STATUSES.values()])


def get_status_path(directory: Path) -> Path:
    """Return the path of the file with one `FilterStatus` byte for each record of all the chunks in `directory`."""
    return directory / "fates"


def select_training_chunks(chunks: Sequence[Chunk]) -> list[Chunk]:
    return [chunk for chunk in chunks if chunk.source.split == "train"]


def count_filter_statuses(chunks: Sequence[Chunk]) -> Counter[FilterStatus]:
    """Return the number of records in `chunks` with each status."""
    status_counts: Counter[FilterStatus] = Counter()
    for chunk in chunks:
        for status, count in enumerate(np.bincount(chunk.read_statuses()).tolist()):
            status_counts[FilterStatus(status)] += count
    return status_counts
