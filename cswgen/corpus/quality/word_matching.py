"""Scoring sentence pairs with a dictionary that is induced from their own co-occurrence counts.

The dictionary has one translation for each stem. It is cross-validated: a sentence is scored with the counts of the
other folds, so a wrong pair cannot support itself.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from cswcommon.ragged import Ragged

BAND_RADIUS = 7  # Each sentence is scored against the other side's sentences up to this many rows away.
BAND_WIDTH = 2 * BAND_RADIUS + 1
_RING_SIZE = BAND_WIDTH + 1  # The bits of a uint16, one for each row of the band.
_BITS_BY_BYTE = (np.arange(256)[:, None] >> np.arange(8) & 1).astype(np.float32)

_FOLD_COUNT = 4
_FOLD_BLOCK_ROWS = 32  # Consecutive rows share a fold, so that most of a band is held out together.
_MAX_COUNTED_SENTENCES = 64  # For each stem. Bounds the time spent on frequent stems.
_MAX_MATCH_PROBABILITY = 0.9
_COPY_PROBABILITY = 0.3  # That a stem without counts, like a name or a number, recurs in the translation.


class _Dictionary(NamedTuple):
    """Arrays of the shape (stems, folds). The weights are log-likelihood ratios of parallel to unrelated sentences."""

    translations: np.ndarray
    match_weights: np.ndarray  # If the other sentence has the translation.
    mismatch_weights: np.ndarray  # If it does not.


def score_bands(first: Ragged, second: Ragged, scored_count: int, stem_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the log-likelihood ratios of each side's first `scored_count` sentences against the other side's.

    `first` and `second` hold stem ids below `stem_count`. Their further rows only add to the dictionary's counts.
    Each result has the shape (scored_count, BAND_WIDTH), and its entry (i, k) is for row `i + k - BAND_RADIUS`.
    """
    folds = np.arange(first.row_count, dtype=np.int32) // _FOLD_BLOCK_ROWS % _FOLD_COUNT
    folds[scored_count:] = _FOLD_COUNT
    sides = [_remove_repeated_stems(side, stem_count) for side in (first, second)]
    bands = []
    for source, target in (sides, sides[::-1]):
        dictionary = _induce_dictionary(source, target, folds, stem_count)
        bands.append(_score_band(source, target, folds[:scored_count], dictionary))
    return bands[0], bands[1]


@njit(cache=True, nogil=True)
def _remove_repeated_stems(sentences: Ragged, stem_count: int) -> Ragged:
    """Return `sentences` with only the first occurrence of each stem in each row, as uint32."""
    last_rows = np.full(stem_count, -1, np.int32)
    stems = np.empty(len(sentences.values) + 1, np.uint32)
    offsets = np.zeros(len(sentences.offsets), np.int64)
    length = 0
    for row in range(len(offsets) - 1):
        for stem in sentences.values[sentences.offsets[row] : sentences.offsets[row + 1]]:
            stems[length] = stem
            length += last_rows[stem] != row
            last_rows[stem] = row
        offsets[row + 1] = length
    return Ragged(stems[:length], offsets)


@njit(cache=True, nogil=True)
def sum_stem_weights(sentences: Ragged, weights: np.ndarray) -> np.ndarray:
    """Return, for each of `sentences`, the sum of its stems' `weights`."""
    sums = np.zeros(len(sentences.offsets) - 1, weights.dtype)
    for row in range(len(sums)):
        for stem in _get_row(sentences, row):
            sums[row] += weights[np.uint32(stem)]
    return sums


@njit(inline="always")
def _get_row(ragged: Ragged, row: int) -> np.ndarray:
    return ragged.values[ragged.offsets[row] : ragged.offsets[row + 1]]


@njit(cache=True, nogil=True)
def _index_sentences(sentences: Ragged, stem_count: int) -> Ragged:
    """Return, for each stem, the rows of `sentences` that contain it."""
    offsets = np.zeros(stem_count + 1, np.int64)
    for stem in sentences.values:
        offsets[stem + 1] += 1
    offsets = np.cumsum(offsets)
    next_indices = offsets.copy()
    rows = np.empty(len(sentences.values), np.uint32)
    for row in range(len(sentences.offsets) - 1):
        for stem in _get_row(sentences, row):
            rows[next_indices[stem]] = row
            next_indices[stem] += 1
    return Ragged(rows, offsets)


@njit(cache=True, nogil=True, fastmath=True)
def _induce_dictionary(source: Ragged, target: Ragged, folds: np.ndarray, stem_count: int) -> _Dictionary:
    """Choose for each source stem and fold the target stem whose probability it raises most, by Hellinger distance."""
    rows_by_stem = _index_sentences(source, stem_count)
    priors = np.ones(stem_count)  # The probability that an unrelated target sentence has each stem.
    for stem in target.values:
        priors[stem] += 1
    priors /= len(folds) + 2
    prior_roots = np.sqrt(priors)

    shape = (stem_count, _FOLD_COUNT)
    dictionary = _Dictionary(np.zeros(shape, np.uint32), np.zeros(shape, np.float32), np.zeros(shape, np.float32))
    # One byte of a count holds each fold's part of it, and the next byte the total.
    total_shift = 8 * (_FOLD_COUNT + 1)
    packed_counts = np.zeros(stem_count, np.int64)
    candidates = np.empty(stem_count + 1, np.uint32)
    counted_stems = np.empty(stem_count + 1, np.uint32)
    for stem in range(stem_count):
        rows = _get_row(rows_by_stem, stem)
        if len(rows) == 0:
            continue
        rows = rows[:: 1 + (len(rows) - 1) // _MAX_COUNTED_SENTENCES]
        packed_row_count = candidate_count = counted_stem_count = 0
        for row in rows:
            increment = (1 << total_shift) + (1 << 8 * folds[row])
            packed_row_count += increment
            for other_stem in _get_row(target, row):
                counted_stems[counted_stem_count] = other_stem  # The next line keeps it at its first occurrence.
                counted_stem_count += packed_counts[other_stem] == 0
                packed_counts[other_stem] += increment
                candidates[candidate_count] = other_stem  # The next line keeps it at its second occurrence.
                candidate_count += packed_counts[other_stem] >> total_shift == 2

        for fold in range(_FOLD_COUNT):
            row_count = len(rows) - (packed_row_count >> 8 * fold & 0xFF)
            translation = np.uint32(stem)
            probability = _COPY_PROBABILITY / (1 + row_count)
            best_distance = 0.0
            for candidate in candidates[:candidate_count]:
                count = (packed_counts[candidate] >> total_shift) - (packed_counts[candidate] >> 8 * fold & 0xFF)
                # The best of many candidates is overestimated, so its count is lowered by the expected noise.
                discount = 1 + np.sqrt(row_count) * prior_roots[candidate]
                estimate = (count - discount) / (row_count + 1)
                if estimate > (best_distance + prior_roots[candidate]) ** 2:
                    translation = candidate
                    probability = min(estimate, _MAX_MATCH_PROBABILITY)
                    best_distance = np.sqrt(estimate) - prior_roots[candidate]
            prior = priors[translation]
            if probability > prior:
                dictionary.translations[stem, fold] = translation
                dictionary.match_weights[stem, fold] = np.log(probability / prior)
                dictionary.mismatch_weights[stem, fold] = np.log((1 - probability) / (1 - prior))
        for other_stem in counted_stems[:counted_stem_count]:
            packed_counts[other_stem] = 0
    return dictionary


@njit(cache=True, nogil=True)
def _score_band(source: Ragged, target: Ragged, folds: np.ndarray, dictionary: _Dictionary) -> np.ndarray:
    """Return one result of `score_bands`, for the first `len(folds)` rows."""
    row_count = len(folds)
    band = np.zeros((row_count, BAND_WIDTH), np.float32)
    # Bit `row % _RING_SIZE` of a stem's mask is set if that target row is in the current band and has the stem.
    masks = np.zeros(len(dictionary.translations), np.uint16)
    gains = np.zeros(_RING_SIZE, np.float32)  # For each bit, the sum over the source row's matches.
    for row in range(-BAND_RADIUS, row_count):
        first_row = row - BAND_RADIUS
        for toggled_row in (first_row - 1, row + BAND_RADIUS):
            if 0 <= toggled_row < row_count:
                for stem in _get_row(target, toggled_row):
                    masks[stem] ^= 1 << toggled_row % _RING_SIZE
        if row < 0:
            continue
        mismatch_sum = np.float32(0)
        gains[:] = 0
        for stem in _get_row(source, row):
            mismatch_weight = dictionary.mismatch_weights[stem, folds[row]]
            gain = dictionary.match_weights[stem, folds[row]] - mismatch_weight
            mismatch_sum += mismatch_weight
            mask = masks[dictionary.translations[stem, folds[row]]]
            for start in range(0, _RING_SIZE, 8):
                for bit in range(8):
                    gains[start + bit] += gain * _BITS_BY_BYTE[mask >> start & 0xFF, bit]
        for column in range(BAND_WIDTH):
            band[row, column] = mismatch_sum + gains[(first_row + column) % _RING_SIZE]
    return band
