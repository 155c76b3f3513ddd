"""Generators of the row kinds that need dictionaries: substituted, monolingual and glossed."""

from collections.abc import Iterator

import numpy as np

from cswcommon.shards import RowKind
from cswgen.augmentation.edits import InsertTokens, apply_edits
from cswgen.augmentation.glossing import sample_gloss_edits
from cswgen.augmentation.substitution import sample_substitution_edits
from cswgen.generation.lexicons import GlossLookup
from cswgen.generation.shard_context import GeneratedRows, ShardContext, VariantBatch


def generate_substituted_rows(shard: ShardContext, record_indices: np.ndarray) -> Iterator[GeneratedRows]:
    """Yield a row from each side of each pair, with dictionary substitutions, to the other side."""
    yield _substitute_words(shard, record_indices, RowKind.SUBSTITUTED)


def generate_monolingual_rows(shard: ShardContext, record_indices: np.ndarray) -> Iterator[GeneratedRows]:
    """Yield a row from each monolingual sentence, with dictionary substitutions, to the sentence itself."""
    yield _substitute_words(shard, record_indices, RowKind.MONOLINGUAL)


def generate_glossed_rows(shard: ShardContext, record_indices: np.ndarray) -> Iterator[GeneratedRows]:
    """Yield rows from a gloss of one side of each pair to both sides.

    A pair's variants use the gloss tables in rotation, so that the row count does not grow with the language count.
    """
    lookups = shard.lexicons.gloss_lookups
    for lookup_index, lookup in enumerate(lookups):
        batch = shard.expand_variants(record_indices + lookup.side * shard.record_count, RowKind.GLOSSED)
        groups = shard.records.groups[shard.get_record_indices(batch.sentence_indices)]
        rotation_offsets = groups >> 1  # Halved, so that adding the variant cannot overflow.
        uses_lookup = (rotation_offsets + batch.variants) % len(lookups) == lookup_index
        yield _gloss_sentences(shard, VariantBatch(*(array[uses_lookup] for array in batch)), lookup)


def _substitute_words(shard: ShardContext, record_indices: np.ndarray, kind: RowKind) -> GeneratedRows:
    """Return a row of `kind` for each variant of each sentence of the records in which any word was replaced."""
    lookup = shard.lexicons.substitution_lookup
    matrix_indices, variants, rng_states = shard.expand_variants(shard.get_sentence_indices(record_indices), kind)
    sampled = sample_substitution_edits(
        shard.features, matrix_indices, rng_states, lookup.candidates, lookup.node_languages, shard.config.substitution
    )
    inserts = InsertTokens(lookup.candidates.nodes.values, lookup.node_forms)
    sources = apply_edits(shard.features, matrix_indices, sampled.edits, inserts)
    shard.count_changed_words(kind, matrix_indices, sampled)
    source_indices = np.flatnonzero(sampled.changed_word_counts)
    return GeneratedRows(
        kind=kind,
        mixed_sources=sources,
        source_indices=source_indices,
        source_languages=shard.get_language_indices(matrix_indices[source_indices]),
        target_indices=shard.get_translation_indices(matrix_indices[source_indices]),
        variants=variants[source_indices],
    )


def _gloss_sentences(shard: ShardContext, batch: VariantBatch, lookup: GlossLookup) -> GeneratedRows:
    """Gloss the sentences of `batch` with `lookup`, and return two rows for each one in which any word was replaced."""
    matrix_indices, variants, rng_states = batch
    glosses = lookup.table.glosses
    sampled = sample_gloss_edits(
        shard.features,
        matrix_indices,
        rng_states,
        lookup.entry_indices,
        lookup.table.cumulative_probabilities,
        glosses.flags,
        lookup.language_index,
    )
    inserts = InsertTokens(np.arange(len(glosses.flags), dtype=np.int32), glosses)
    sources = apply_edits(shard.features, matrix_indices, sampled.edits, inserts)
    shard.count_changed_words(RowKind.GLOSSED, matrix_indices, sampled)
    keep_mask = sampled.changed_word_counts > 0
    return shard.build_rows_to_both_sides(RowKind.GLOSSED, sources, keep_mask, matrix_indices, variants)
