"""Training examples as token ids."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cswcommon.ragged import Ragged
from nmttrain.config import DataConfig
from nmttrain.data.shard_index import TEXT_COLUMNS
from nmttrain.tokenization.base import Tokenizer

NO_USABLE_ROW_MESSAGE = "No row is within data.min_length and data.max_length subwords. Change those settings."
# The multipliers of the SplitMix64 generator.
_HASH_MULTIPLIERS = (np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBF58476D1CE4E5B9))


def dictionary_encode_texts(table: pa.Table) -> pa.DictionaryArray:
    """Return the sources followed by the targets, as indices into the distinct texts."""
    return pa.concat_arrays([table[name].combine_chunks() for name in TEXT_COLUMNS]).dictionary_encode()


class TokenizedExamples(NamedTuple):
    """Rows without special tokens. Each field has one entry a row, and languages index `Tokenizer.languages`."""

    sources: Ragged
    targets: Ragged
    source_hashes: np.ndarray
    target_hashes: np.ndarray
    source_languages: np.ndarray
    target_languages: np.ndarray
    reverse_languages: np.ndarray  # The language that the reverse row translates this row's target into.
    groups: np.ndarray  # A group's rows are adjacent.

    @classmethod
    def from_table(cls, table: pa.Table, tokenizer: Tokenizer) -> Self:
        """Tokenize a table from `read_text_rows`, encoding each distinct text once."""
        texts = dictionary_encode_texts(table)
        sentences = tokenizer.encode_batch(texts.dictionary)
        hashes = _hash_sentences(sentences)
        source_indices, target_indices = np.split(texts.indices.to_numpy(), 2)
        languages = pa.array(tokenizer.languages)
        source_languages = pc.index_in(table["source_lang"], languages).to_numpy()
        target_languages = pc.index_in(table["target_lang"], languages).to_numpy()
        groups = table["group"].to_numpy()
        return cls(
            sources=sentences.take(source_indices),
            targets=sentences.take(target_indices),
            source_hashes=hashes[source_indices],
            target_hashes=hashes[target_indices],
            source_languages=source_languages,
            target_languages=target_languages,
            reverse_languages=_find_reverse_languages(source_languages, target_languages, groups),
            groups=groups,
        )

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        sources, targets, *arrays = zip(*parts, strict=True)
        return cls(Ragged.concat(sources), Ragged.concat(targets), *map(np.concatenate, arrays))

    @property
    def row_count(self) -> int:
        return len(self.groups)

    @property
    def target_token_counts(self) -> np.ndarray:
        """The number of tokens that the decoder predicts for each row, including EOS."""
        return self.targets.lengths + 1

    @property
    def alignable_mask(self) -> np.ndarray:
        """The rows that the alignment loss uses: those whose source differs from their target."""
        return self.source_hashes != self.target_hashes

    def take_rows(self, row_indices: np.ndarray) -> "TokenizedExamples":
        sources, targets, *arrays = self
        return TokenizedExamples(
            sources.take(row_indices), targets.take(row_indices), *(array[row_indices] for array in arrays)
        )

    def slice_rows(self, start: int, stop: int) -> "TokenizedExamples":
        sources, targets, *arrays = self
        return TokenizedExamples(
            sources.slice(start, stop), targets.slice(start, stop), *(array[start:stop] for array in arrays)
        )

    def get_too_long_mask(self, config: DataConfig) -> np.ndarray:
        """Return the rows with a side over `config.max_length` tokens."""
        return np.maximum(self.sources.lengths, self.targets.lengths) > config.max_length

    def get_usable_mask(self, config: DataConfig) -> np.ndarray:
        """Return the rows whose sides both have `config.min_length` to `config.max_length` tokens."""
        is_long_enough = np.minimum(self.sources.lengths, self.targets.lengths) >= config.min_length
        return is_long_enough & ~self.get_too_long_mask(config)


def _find_reverse_languages(
    source_languages: np.ndarray, target_languages: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    """Return each row's source language or, where that is also its target language, the other language of its group."""
    group_count = groups.max(initial=0) + 1
    highest_languages = np.zeros(group_count, int)
    lowest_languages = np.full(group_count, np.iinfo(int).max)
    np.maximum.at(highest_languages, groups, np.maximum(source_languages, target_languages))
    np.minimum.at(lowest_languages, groups, np.minimum(source_languages, target_languages))
    is_highest = target_languages == highest_languages[groups]
    other_languages = np.where(is_highest, lowest_languages[groups], highest_languages[groups])
    return np.where(source_languages == target_languages, other_languages, source_languages)


def _hash_sentences(sentences: Ragged) -> np.ndarray:
    """Return an int64 hash of each sentence: the sum of a hash of each (position, token id)."""
    token_hashes = ((sentences.positions << 32) | (sentences.values + 1)).view(np.uint64)
    for multiplier, shift in zip(_HASH_MULTIPLIERS, (29, 32), strict=True):
        token_hashes *= multiplier
        token_hashes ^= token_hashes >> np.uint64(shift)
    prefix_sums = np.concatenate([np.zeros(1, np.uint64), np.cumsum(token_hashes)])
    return np.diff(prefix_sums[sentences.offsets]).view(np.int64)
