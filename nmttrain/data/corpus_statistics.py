"""Statistics of a sample of the training data, from which the tokenizer and the automatic settings are chosen."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cswcommon.arithmetic import ceil_divide
from cswcommon.errors import UserError
from cswcommon.sentence_hashes import hash_caseless
from cswcommon.shards import RowKind
from nmttrain.config import DataConfig
from nmttrain.data.examples import NO_USABLE_ROW_MESSAGE, TokenizedExamples, dictionary_encode_texts
from nmttrain.data.row_selection import EpochSelection, read_text_rows
from nmttrain.data.shard_index import RowGroup, Stream, compute_sampling_probabilities, count_groups
from nmttrain.text.language_id import count_words
from nmttrain.tokenization.base import Tokenizer
from nmttrain.tokenization.bpe import count_pretokens

_MAX_SAMPLE_GROUPS = 100_000
_ROW_GROUP_BATCH_SIZE = 10
_LENGTH_SAMPLE_GROUPS = 5000  # For each stream.
_MAX_SOURCE_LENGTH_QUANTILE = 0.999


class LengthStatistics(NamedTuple):
    target_tokens_per_epoch: float
    max_source_length: int  # In tokens, ignoring outliers.


class CorpusStatistics:
    """Counts over a sample of the first epoch, in which each stream is weighted by its sampling probability."""

    def __init__(self, streams: Sequence[Stream], config: DataConfig, seed: int) -> None:
        self.pretoken_counts: Counter[str] = Counter()
        self.word_counts: dict[str, Counter[str]] = {}  # By language, unweighted, over distinct texts.
        self._counted_hashes: dict[str, np.ndarray] = {}  # Of those texts, by language.
        self.target_characters_per_epoch = 0.0
        self._selection = EpochSelection(config, seed, epoch=0)
        self._group_count = sum(stream.group_count for stream in streams)
        self._length_samples: list[tuple[float, pa.Table]] = []  # A probability and some rows, for each stream.
        rng = np.random.default_rng(seed)
        probabilities = compute_sampling_probabilities(streams, config.temperature).tolist()
        for stream, probability in zip(streams, probabilities, strict=True):
            self._add_stream(stream, probability, rng)

    def measure_lengths(self, tokenizer: Tokenizer) -> LengthStatistics:
        """Tokenize a subsample, and estimate the corpus's size. Raise `UserError` if no row has a usable length."""
        tokens_per_group = 0.0
        max_source_length = 0
        for probability, table in self._length_samples:
            groups = table["group"].combine_chunks().dictionary_encode()
            examples = TokenizedExamples.from_table(_replace_groups(table, groups.indices), tokenizer)
            usable_mask = examples.get_usable_mask(self._selection.config)
            if not usable_mask.any():
                continue
            token_count = int(examples.target_token_counts[usable_mask].sum())
            tokens_per_group += probability * token_count / len(groups.dictionary)
            long_source_length = np.quantile(examples.sources.lengths[usable_mask], _MAX_SOURCE_LENGTH_QUANTILE)
            max_source_length = max(max_source_length, int(long_source_length))
        if not tokens_per_group:
            raise UserError(NO_USABLE_ROW_MESSAGE)
        return LengthStatistics(tokens_per_group * self._group_count, max_source_length)

    def _add_stream(self, stream: Stream, probability: float, rng: np.random.Generator) -> None:
        """Read `probability` of the sample from `stream`, and add its counts."""
        sample_size = min(_MAX_SAMPLE_GROUPS, self._group_count)
        row_groups = _sample_row_groups(stream, probability * sample_size, rng)
        group_count = count_groups(row_groups)
        length_sample_stride = ceil_divide(group_count, _LENGTH_SAMPLE_GROUPS)
        pretoken_counts: Counter[str] = Counter()
        length_tables = []
        for start in range(0, len(row_groups), _ROW_GROUP_BATCH_SIZE):
            table = read_text_rows(row_groups[start : start + _ROW_GROUP_BATCH_SIZE], self._selection)
            pretoken_counts.update(count_pretokens(dictionary_encode_texts(table).dictionary))
            self._add_word_counts(table)
            character_count = pc.sum(pc.utf8_length(table["target"])).as_py() or 0
            self.target_characters_per_epoch += character_count * stream.group_count / group_count
            table = table.filter(table["group"].to_numpy() % length_sample_stride == 0)
            # Each table numbers its groups from 0, so an offset keeps them distinct.
            length_tables.append(_replace_groups(table, pc.add(table["group"], start * group_count)))
        for pretoken, count in pretoken_counts.items():
            self.pretoken_counts[pretoken] += max(1, round(count * probability * sample_size / group_count))
        self._length_samples.append((probability, pa.concat_tables(length_tables)))

    def _add_word_counts(self, table: pa.Table) -> None:
        """Count each language's words in the unmixed texts of `table`: all targets, and the parallel rows' sources.

        A text counts once, in however many directions, variants and streams it occurs.
        """
        parallel_rows = table.filter(pc.equal(table["kind"], RowKind.PARALLEL.value))
        for side, rows in (("target", table), ("source", parallel_rows)):
            for language in rows[f"{side}_lang"].unique().to_pylist():
                texts = rows[side].filter(pc.equal(rows[f"{side}_lang"], language)).unique()
                hashes = hash_caseless(texts.to_pylist())
                counted_hashes = self._counted_hashes.get(language, hashes[:0])
                is_new = pc.invert(pc.is_in(hashes, pa.array(counted_hashes)))
                self._counted_hashes[language] = np.concatenate([counted_hashes, hashes[np.asarray(is_new)]])
                self.word_counts.setdefault(language, Counter()).update(count_words(texts.filter(is_new)))


def _sample_row_groups(stream: Stream, min_group_count: float, rng: np.random.Generator) -> list[RowGroup]:
    """Return random row groups that hold `min_group_count` groups, or all of them if the stream has fewer."""
    shuffled = [stream.row_groups[index] for index in rng.permutation(len(stream.row_groups))]
    cumulative_counts = np.cumsum([row_group.group_count for row_group in shuffled])
    return shuffled[: cumulative_counts.searchsorted(min_group_count) + 1]


def _replace_groups(table: pa.Table, groups: pa.Array | pa.ChunkedArray) -> pa.Table:
    return table.set_column(table.column_names.index("group"), "group", groups)
