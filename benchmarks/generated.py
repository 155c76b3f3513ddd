"""Synthetic parallel text, for timing and testing without real data: Zipfian nonsense, translated word for word."""

import string

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from cswcommon.shards import REQUIRED_COLUMNS, RowKind

_SWITCH_INTERVAL_WORDS = 5
_ROW_GROUP_SIZE = 4000


def generate_pairs(pair_count, mean_word_count, vocabulary_size=30_000):
    """Yield (English, French) pairs. Frequent words are shorter, as in real text."""
    rng = np.random.default_rng(0)
    letters = np.array(list(string.ascii_lowercase))
    word_lengths = [3 + int(np.log(rank + 1) * 0.6) for rank in range(vocabulary_size)]
    vocabularies = [["".join(rng.choice(letters, length)) for length in word_lengths] for _ in range(2)]
    for word_count in rng.poisson(mean_word_count, pair_count) + 1:
        ranks = (vocabulary_size ** rng.random(word_count)).astype(int)
        yield tuple(" ".join([vocabulary[rank] for rank in ranks]) + "." for vocabulary in vocabularies)


def write_shard(pairs, path):
    """Write two parallel and two switched rows for each of `pairs`, without running the aligner."""
    rows = []
    for group, (english, french) in enumerate(pairs):
        words = english.split()
        switched_words = slice(-group % _SWITCH_INTERVAL_WORDS, None, _SWITCH_INTERVAL_WORDS)
        words[switched_words] = french.split()[switched_words]
        mixed = " ".join(words)
        rows.append((english, french, "en", "fr", RowKind.PARALLEL.value, group))
        rows.append((french, english, "fr", "en", RowKind.PARALLEL.value, group))
        rows.append((mixed, english, "en", "en", RowKind.SWITCHED.value, group))
        rows.append((mixed, french, "en", "fr", RowKind.SWITCHED.value, group))
    path.parent.mkdir(parents=True, exist_ok=True)
    columns = list(map(list, zip(*rows, strict=True)))
    pq.write_table(pa.table(columns, [*REQUIRED_COLUMNS, "kind", "group"]), path, _ROW_GROUP_SIZE)
    return path
