"""Inducing a bilingual lexicon from the one-to-one alignment units of an aligned corpus."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cswcommon.progress import create_progress_bar
from cswgen.alignment.aligned_corpus import AlignedCorpus, AlignedPairs
from cswgen.corpus.truecasing import match_regex

_ALPHABETIC_WORD_REGEX = r"^\p{L}[\p{L}\p{M}\x{200c}\x{200d}]*(-[\p{L}\p{M}]+)*$"
_MAX_COUNTED_PAIRS = 4_000_000  # Bounds memory. Beyond it, the rarest word pairs are discarded.
_WORD_COLUMNS = ["first", "second"]


def induce_lexicon(corpus: AlignedCorpus, min_count: int, min_share: float) -> list[tuple[str, str]]:
    """Return the pairs of different lowercase words that are aligned one to one, most frequent first.

    A pair must occur `min_count` times in the training split, and be `min_share` of the occurrences of each word.
    """
    table = _count_word_pairs(corpus)
    counts = table["count"].to_numpy()
    keep_mask = (counts >= min_count) & pc.not_equal(table["first"], table["second"]).to_numpy()
    for column in _WORD_COLUMNS:
        word_ids = table[column].combine_chunks().dictionary_encode().indices.to_numpy()
        word_totals = np.bincount(word_ids, counts)
        keep_mask &= counts >= min_share * word_totals[word_ids]
    table = table.filter(keep_mask).sort_by([("count", "descending"), ("first", "ascending"), ("second", "ascending")])
    return list(zip(table["first"].to_pylist(), table["second"].to_pylist(), strict=True))


def _count_word_pairs(corpus: AlignedCorpus) -> pa.Table:
    """Return a table (first, second, count) of the distinct word pairs of the training split."""
    totals = None
    for path in create_progress_bar("Counting", iterable=corpus.list_files("train"), unit="shard"):
        occurrences = _extract_word_pairs(AlignedPairs.read(path))
        totals = _merge_and_prune_counts(occurrences if totals is None else pa.concat_tables([totals, occurrences]))
    return totals


def _extract_word_pairs(pairs: AlignedPairs) -> pa.Table:
    """Return a row (first, second, count=1) for each unit that has one alphabetic word on each side."""
    units = pairs.units.values
    pair_indices = pairs.units.row_indices
    keep_mask = np.ones(len(units), bool)
    word_ids = []
    for side, sentences in enumerate(pairs.words):
        starts = units[:, 2 * side]
        ends = units[:, 2 * side + 1]
        word_ids.append(sentences.ids.values[sentences.ids.offsets[pair_indices] + starts])
        is_alphabetic = match_regex(sentences.stripped_vocabulary, _ALPHABETIC_WORD_REGEX)
        keep_mask &= (ends - starts == 1) & is_alphabetic[word_ids[side]]
    columns = {
        column: pc.utf8_lower(sentences.stripped_vocabulary).take(ids[keep_mask])
        for column, sentences, ids in zip(_WORD_COLUMNS, pairs.words, word_ids, strict=True)
    }
    return pa.table({**columns, "count": np.ones(keep_mask.sum(), np.int64)})


def _merge_and_prune_counts(table: pa.Table) -> pa.Table:
    """Merge the rows of equal word pairs, and keep the `_MAX_COUNTED_PAIRS` most frequent."""
    table = table.group_by(_WORD_COLUMNS, use_threads=False).aggregate([("count", "sum")])
    table = table.rename_columns({"count_sum": "count"})
    if len(table) > _MAX_COUNTED_PAIRS:
        return table.sort_by([("count", "descending")])[:_MAX_COUNTED_PAIRS]
    return table
