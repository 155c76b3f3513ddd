"""Sampling records from a whole corpus. Records are selected by their hashes, so the input order does not matter."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from cswcommon.errors import UserError
from cswgen.corpus.arrow_io import get_record_hashes, get_word_columns
from cswgen.corpus.chunks import Chunk
from cswgen.corpus.filters import HOLDOUT_STATUSES, FilterStatus
from cswgen.corpus.tokenization import TokenizedSentences


def hold_out_records(training_chunks: Sequence[Chunk], splits: Sequence[str], holdout_size: int) -> None:
    """Move `holdout_size` distinct records from `training_chunks` to each of `splits`, by changing their statuses.

    The records with the lowest hashes are assigned to the splits in turn.
    """
    total_size = holdout_size * len(splits)
    if not total_size:
        return
    lowest_hashes = _find_lowest_hashes(training_chunks, total_size + 1)
    if len(lowest_hashes) <= total_size:
        raise UserError(
            f"--holdout {holdout_size} leaves nothing of {len(lowest_hashes):,} distinct pairs to train on. Lower it."
        )
    for chunk in training_chunks:
        hashes = get_record_hashes(chunk.read_table())
        statuses = chunk.open_statuses()
        for split_index, split in enumerate(splits):
            is_selected = np.isin(hashes, lowest_hashes[split_index : total_size : len(splits)])
            statuses[is_selected & (statuses == FilterStatus.KEPT)] = HOLDOUT_STATUSES[split]
        statuses.flush()


def sample_words(chunks: Sequence[Chunk], fraction: float = 1.0) -> list[TokenizedSentences]:
    """Return each language's sentences for `fraction` of the kept training records, and for all valid and test records.

    A training record is selected if `hash <= fraction * 2**64`.
    """
    chunk_samples = []
    for chunk in chunks:
        table = chunk.read_table()
        is_selected = chunk.read_keep_mask()
        if chunk.source.split == "train":
            is_held_out = chunk.read_statuses() != FilterStatus.KEPT
            is_selected &= (get_record_hashes(table) <= fraction * 2.0**64) | is_held_out
        word_table = table.select([name for name in table.column_names if name.startswith("words_")])
        chunk_samples.append([side.compact() for side in get_word_columns(word_table.filter(pa.array(is_selected)))])
    return [TokenizedSentences.concat(side_samples) for side_samples in zip(*chunk_samples, strict=True)]


def _find_lowest_hashes(chunks: Sequence[Chunk], count: int) -> np.ndarray:
    """Return up to `count` of the lowest distinct hashes of the kept records, in ascending order."""
    lowest_hashes = np.empty(0, np.uint64)
    for chunk in chunks:
        hashes = get_record_hashes(chunk.read_table())[chunk.read_statuses() == FilterStatus.KEPT]
        lowest_hashes = np.union1d(lowest_hashes, hashes)[:count]
    return lowest_hashes
