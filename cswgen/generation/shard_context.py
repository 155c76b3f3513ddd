"""What a row generator is given, `ShardContext`, and what it yields, `GeneratedRows`.

A shard's sentences are indexed across its sides: sentence `side * record_count + record` is that side of that record.
"""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cswgen.augmentation.edits import MixedTexts, SampledEdits
from cswgen.augmentation.rng import derive_rng_states
from cswgen.augmentation.token_features import SentenceFeatures
from cswgen.generation.config import GenerationConfig
from cswgen.generation.lexicons import ShardLexicons
from cswgen.generation.records import ShardRecords
from cswgen.generation.statistics import SplitStatistics, WordKey

NO_VARIANT = -1  # The variant of rows that are used in every epoch. It is stored as null.
_MAX_SIDES = 2


class GeneratedRows(NamedTuple):
    """Rows of one kind. Every array has shape (rows,)."""

    kind: str
    mixed_sources: MixedTexts | None  # None if the sources are unmodified sentences of the shard.
    source_indices: np.ndarray  # Indices into `mixed_sources` if there are any, and otherwise sentence indices.
    source_languages: np.ndarray  # Language indices. That of a mixed source is its matrix language.
    target_indices: np.ndarray  # Sentence indices.
    variants: np.ndarray


class VariantBatch(NamedTuple):
    """Sentences, repeated once for each variant, with a random number generator each. Every array has shape (n,)."""

    sentence_indices: np.ndarray
    variants: np.ndarray
    rng_states: np.ndarray


class ShardContext:
    """One shard's records, with the job's `languages`, the split's `config`, and the statistics of the rows so far.

    `lexicon_directory` holds the files of `write_lexicons`. Only row kinds that use dictionaries need it.
    """

    def __init__(
        self,
        records: ShardRecords,
        languages: Sequence[str],
        config: GenerationConfig,
        lexicon_directory: Path | None = None,
    ) -> None:
        self.records = records
        self.languages = languages
        self.config = config
        self.record_count = len(records.groups)
        self.texts = pa.concat_arrays(records.texts)  # By sentence index.
        self.statistics = SplitStatistics()
        self._lexicon_directory = lexicon_directory

    @cached_property
    def features(self) -> SentenceFeatures:
        return SentenceFeatures.from_sides(self.records.tokens, self.records.positional_capital_masks)

    @cached_property
    def lexicons(self) -> ShardLexicons:
        assert self._lexicon_directory is not None
        return ShardLexicons(self._lexicon_directory, self.records, len(self.languages), self.config.hops)

    @property
    def side_languages(self) -> list[str]:
        """The language code of each side."""
        return [self.languages[index] for index in self.records.language_indices]

    def get_sentence_indices(self, record_indices: np.ndarray) -> np.ndarray:
        """Return the sentences of all sides of `record_indices`, side 0 first."""
        return np.concatenate([record_indices + side * self.record_count for side in range(len(self.records.texts))])

    def get_record_indices(self, sentence_indices: np.ndarray) -> np.ndarray:
        """Return the record that each sentence belongs to."""
        return sentence_indices % self.record_count

    def get_language_indices(self, sentence_indices: np.ndarray) -> np.ndarray:
        """Return the language of each sentence, as an index into `languages`."""
        return self.records.language_indices[sentence_indices // self.record_count]

    def get_translation_indices(self, sentence_indices: np.ndarray) -> np.ndarray:
        """Return the other side of each sentence's pair. A monolingual sentence is its own translation."""
        return (sentence_indices + self.record_count) % len(self.texts)

    def expand_variants(self, sentence_indices: np.ndarray, kind: str) -> VariantBatch:
        """Repeat each sentence `config.variants` times, seeding each copy by its group, side, variant and `kind`."""
        variant_numbers = np.arange(self.config.variants) if self.config.variants else np.array([NO_VARIANT])
        repeated_indices = np.repeat(sentence_indices, len(variant_numbers))
        variants = np.tile(variant_numbers, len(sentence_indices))
        sides, record_indices = np.divmod(repeated_indices, self.record_count)
        stream_indices = _MAX_SIDES * (variants - NO_VARIANT) + sides
        rng_states = derive_rng_states(self.records.groups[record_indices], stream_indices, self.config.seed, kind)
        return VariantBatch(repeated_indices, variants, rng_states)

    def count_changed_words(
        self, kind: str, matrix_indices: np.ndarray, sampled: SampledEdits, keep_mask: np.ndarray | bool = True
    ) -> None:
        """Add the word counts of `sampled`, the edits of the sentences `matrix_indices`, to `statistics`.

        Only the sentences in `keep_mask` are counted.
        """
        sides = matrix_indices // self.record_count
        for side, language in enumerate(self.side_languages):
            mask = (sides == side) & keep_mask
            key = WordKey(kind, language)
            self.statistics.changed_word_counts[key] += int(sampled.changed_word_counts[mask].sum())
            self.statistics.word_counts[key] += int(sampled.word_counts[mask].sum())

    def build_rows_to_both_sides(
        self, kind: str, sources: MixedTexts, keep_mask: np.ndarray, matrix_indices: np.ndarray, variants: np.ndarray
    ) -> GeneratedRows:
        """Return two adjacent rows for each of `sources` in `keep_mask`, whose targets are the two sides of its pair.

        `keep_mask`, `matrix_indices` and `variants` have one value for each source.
        """
        kept_indices = np.flatnonzero(keep_mask)
        source_indices = np.repeat(kept_indices, 2)
        row_matrix_indices = matrix_indices[source_indices]
        side_offsets = np.tile([0, self.record_count], len(kept_indices))
        return GeneratedRows(
            kind=kind,
            mixed_sources=sources,
            source_indices=source_indices,
            source_languages=self.get_language_indices(row_matrix_indices),
            target_indices=self.get_record_indices(row_matrix_indices) + side_offsets,
            variants=variants[source_indices],
        )
