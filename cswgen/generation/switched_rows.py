"""Generators of the row kinds that need only an aligned corpus: parallel, switched and noisy."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from cswcommon.ragged import Ragged, compute_offsets
from cswcommon.shards import SWEEP_KIND_PREFIX, RowKind
from cswgen.augmentation.code_switching import SwitchingParameters, sample_switch_edits
from cswgen.augmentation.edits import INSERT_LANGUAGE, InsertTokens, MixedTexts, SampledEdits, apply_edits
from cswgen.augmentation.noise import NOISE_PROBABILITIES, STRIPPED_NOISE, NoiseConfig, add_noise
from cswgen.generation.config import GenerationConfig
from cswgen.generation.shard_context import NO_VARIANT, GeneratedRows, ShardContext, VariantBatch

# A noisy source is unswitched if its RNG state is below this, which has probability 1/4.
_UNSWITCHED_STATE_LIMIT = np.uint64(2**64 // 4)


def generate_parallel_rows(shard: ShardContext, record_indices: np.ndarray) -> Iterator[GeneratedRows]:
    """Yield a row from each side of each pair to the other side."""
    source_indices = shard.get_sentence_indices(record_indices)
    yield GeneratedRows(
        kind=RowKind.PARALLEL,
        mixed_sources=None,
        source_indices=source_indices,
        source_languages=shard.get_language_indices(source_indices),
        target_indices=shard.get_translation_indices(source_indices),
        variants=np.full(len(source_indices), NO_VARIANT),
    )


def generate_switched_rows(shard: ShardContext, record_indices: np.ndarray) -> Iterator[GeneratedRows]:
    """Yield the switched rows of the pairs, and the stripped and sweep rows that `shard.config` adds to a test set."""
    config = shard.config
    rows = switch_pairs(shard, record_indices, config)
    yield rows
    if config.stripped:
        assert rows.mixed_sources is not None
        rng_states = np.zeros(len(rows.mixed_sources.texts), np.uint64)  # STRIPPED_NOISE is deterministic.
        stripped_sources = add_noise(rows.mixed_sources, rng_states, STRIPPED_NOISE)
        yield rows._replace(kind=RowKind.STRIPPED, mixed_sources=stripped_sources)
    for rate in config.sweep or ():
        kind = f"{SWEEP_KIND_PREFIX}{round(100 * rate):02d}"
        yield switch_pairs(shard, record_indices, replace(config, rate=(rate, rate)), kind)


def generate_noisy_rows(shard: ShardContext, record_indices: np.ndarray) -> Iterator[GeneratedRows]:
    """Yield rows whose source has typing noise, to both sides of each pair.

    Three in four sources are code-switched first, independently of the switched rows, if that kind is enabled.
    """
    config = shard.config
    batch = shard.expand_variants(record_indices, RowKind.NOISY)
    matrix_indices, sampled = _sample_edits(shard, batch, config)
    is_switched = (batch.rng_states >= _UNSWITCHED_STATE_LIMIT) & (RowKind.SWITCHED in config.kinds)
    edits = sampled.edits
    kept_edits = Ragged(edits.values[is_switched[edits.row_indices]], compute_offsets(edits.lengths * is_switched))
    clean = _apply_switch_edits(shard, matrix_indices, kept_edits)
    noisy = add_noise(clean, batch.rng_states, NoiseConfig.from_types(config.noise or NOISE_PROBABILITIES))
    is_usable = pc.and_(pc.not_equal(noisy.texts, clean.texts), pc.not_equal(noisy.texts, ""))
    keep_mask = is_usable.to_numpy(zero_copy_only=False)
    yield shard.build_rows_to_both_sides(RowKind.NOISY, noisy, keep_mask, matrix_indices, batch.variants)


def switch_pairs(
    shard: ShardContext, record_indices: np.ndarray, config: GenerationConfig, kind: str = RowKind.SWITCHED
) -> GeneratedRows:
    """Code-switch each variant of each pair, with the `rate`, `matrix` and `cohesion` of `config`.

    Returns two adjacent rows of `kind` for each mixed sentence that differs from both sides of its pair.
    """
    batch = shard.expand_variants(record_indices, kind)
    matrix_indices, sampled = _sample_edits(shard, batch, config)
    sources = _apply_switch_edits(shard, matrix_indices, sampled.edits)
    keep_mask = sampled.edits.lengths > 0
    for original_indices in (matrix_indices, shard.get_translation_indices(matrix_indices)):
        keep_mask &= pc.not_equal(sources.texts, shard.texts.take(original_indices)).to_numpy(zero_copy_only=False)
    shard.count_changed_words(kind, matrix_indices, sampled, keep_mask)
    return shard.build_rows_to_both_sides(kind, sources, keep_mask, matrix_indices, batch.variants)


def _sample_edits(
    shard: ShardContext, batch: VariantBatch, config: GenerationConfig
) -> tuple[np.ndarray, SampledEdits]:
    """Sample the matrix sentence and the switch edits of each pair in `batch`. Edit languages are the job's indices."""
    min_rate, max_rate = config.rate
    second_side_probability = _get_second_side_probability(config.matrix, shard.side_languages)
    parameters = SwitchingParameters(min_rate, max_rate, second_side_probability, float(config.cohesion or 0))
    matrix_indices, sampled = sample_switch_edits(
        shard.features, shard.records.units, batch.sentence_indices, batch.rng_states, parameters
    )
    edit_fields = sampled.edits.values
    edit_fields[:, INSERT_LANGUAGE] = shard.records.language_indices[edit_fields[:, INSERT_LANGUAGE]]
    return matrix_indices, sampled


def _get_second_side_probability(matrix: tuple[str, float] | None, side_languages: list[str]) -> float:
    """Return the probability that side 1 is the matrix sentence, given the (language, probability) of `--matrix`."""
    if matrix is None or matrix[0] not in side_languages:
        return 0.5
    language, probability = matrix
    return probability if language == side_languages[1] else 1 - probability


def _apply_switch_edits(shard: ShardContext, matrix_indices: np.ndarray, edits: Ragged) -> MixedTexts:
    """Apply `edits`, which insert tokens of the shard's own sentences, to the sentences `matrix_indices`."""
    inserts = InsertTokens(shard.features.token_ids.values, shard.features.surface_forms)
    return apply_edits(shard.features, matrix_indices, edits, inserts)
