"""Initial counts for pairs of stems, from co-occurrence near the diagonal and from similar spelling."""

import numpy as np
from anyascii import anyascii
from numba import njit

from cswcommon.ragged import Ragged, compute_offsets
from cswgen.alignment.hmm.pair_table import KEY_MASK, KEY_SHIFT
from cswgen.alignment.hmm.posteriors import DIAGONAL_TENSION

_POSITION_STEPS = 256  # Relative positions are quantized, so that the diagonal prior is a table lookup.
_PRIOR_NORMALIZER = 2.5  # About the reciprocal of the prior's mean, so that each occurrence counts about 1 in total.
_MAX_COMPARED_LETTERS = 32
_MIN_COMMON_LETTERS = 3


def build_inverted_index(sentences: Ragged, stem_count: int) -> Ragged:
    """Return the occurrences (sentence index, position) of each of the `stem_count` stem ids in `sentences`."""
    offsets = compute_offsets(np.bincount(sentences.values, minlength=stem_count))
    return Ragged(_sort_occurrences(sentences, offsets), offsets)


@njit(cache=True, nogil=True)
def _sort_occurrences(sentences: Ragged, offsets: np.ndarray) -> np.ndarray:
    """Return the values of `build_inverted_index`, by a counting sort. Each stem's rows start at `offsets[stem]`."""
    occurrences = np.empty((len(sentences.values), 2), np.int32)
    next_rows = offsets.copy()
    for sentence in range(len(sentences.offsets) - 1):
        for token in range(sentences.offsets[sentence], sentences.offsets[sentence + 1]):
            stem = sentences.values[token]
            occurrences[next_rows[stem], 0] = sentence
            occurrences[next_rows[stem], 1] = token - sentences.offsets[sentence]
            next_rows[stem] += 1
    return occurrences


@njit(cache=True, nogil=True, fastmath=True)
def count_cooccurrences(
    occurrences: Ragged,
    first: Ragged,
    second: Ragged,
    second_stem_counts: np.ndarray,
    first_stems: np.ndarray,
    min_share: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the keys of the pairs that co-occur for each of `first_stems`, and counts weighted by the diagonal prior.

    `occurrences` is the inverted index of `first`. A pair is omitted if its count is below `min_share` of the counts of
    both its stems. Most pairs are, and they take no memory, because only one dense row of counts exists at a time.
    """
    row_counts = np.zeros(len(second_stem_counts), np.float32)
    nonzero_stems = np.empty(len(second_stem_counts), np.int32)
    prior_by_distance = np.exp(-DIAGONAL_TENSION * np.arange(_POSITION_STEPS + 1) / _POSITION_STEPS).astype(np.float32)
    keys = [np.int64(0)][:0]  # Empty lists whose types numba can infer.
    counts = [np.float32(0)][:0]
    for first_stem in first_stems:
        nonzero_count = 0
        for occurrence in range(occurrences.offsets[first_stem], occurrences.offsets[first_stem + 1]):
            pair, i = occurrences.values[occurrence, 0], occurrences.values[occurrence, 1]
            translation = second.values[second.offsets[pair] : second.offsets[pair + 1]]
            first_position = np.float32(_POSITION_STEPS * (i + 0.5) / (first.offsets[pair + 1] - first.offsets[pair]))
            position_step = np.float32(_POSITION_STEPS / max(1, len(translation)))
            weight = np.float32(_PRIOR_NORMALIZER / max(1, len(translation)))
            for j in range(len(translation)):
                second_stem = np.uint32(translation[j])
                nonzero_stems[nonzero_count] = (
                    second_stem  # Without a branch: the next line keeps it only if it is new.
                )
                nonzero_count += row_counts[second_stem] == 0
                distance = abs(first_position - (np.float32(j) + np.float32(0.5)) * position_step)
                row_counts[second_stem] += weight * prior_by_distance[np.uint32(distance)]
        first_stem_count = occurrences.offsets[first_stem + 1] - occurrences.offsets[first_stem]
        for second_stem in nonzero_stems[:nonzero_count]:
            if row_counts[second_stem] >= min_share * min(first_stem_count, second_stem_counts[second_stem]):
                keys.append(np.int64(first_stem) << KEY_SHIFT | second_stem)
                counts.append(row_counts[second_stem])
            row_counts[second_stem] = 0
    return np.array(keys), np.array(counts)


def transliterate_stems(stems: list[str]) -> Ragged:
    """Return each of `stems` as lowercase ASCII bytes, so that names and loanwords are similar across scripts."""
    spellings = [anyascii(stem).lower().encode() for stem in stems]
    letters = np.frombuffer(b"".join(spellings), np.uint8).copy()
    return Ragged(letters, compute_offsets(np.array(list(map(len, spellings)))))


@njit(cache=True, nogil=True)
def compute_spelling_similarities(keys: np.ndarray, spellings: Ragged) -> np.ndarray:
    """Return the longest-common-subsequence ratio of the `spellings` of each pair of stems in `keys`.

    It is 0 for different stems whose beginnings differ, or that have fewer than `_MIN_COMMON_LETTERS` in common.
    """
    similarities = np.zeros(len(keys), np.float32)
    lcs_lengths = np.zeros(_MAX_COMPARED_LETTERS + 1, np.int32)  # One row of the dynamic program.
    for index in range(len(keys)):
        first_stem = keys[index] >> KEY_SHIFT
        second_stem = keys[index] & KEY_MASK
        first_start = spellings.offsets[first_stem]
        second_start = spellings.offsets[second_stem]
        first_length = min(_MAX_COMPARED_LETTERS, spellings.offsets[first_stem + 1] - first_start)
        second_length = min(_MAX_COMPARED_LETTERS, spellings.offsets[second_stem + 1] - second_start)
        if first_stem == second_stem:
            similarities[index] = 1
        elif min(first_length, second_length) >= _MIN_COMMON_LETTERS and _have_similar_start(
            spellings.values, first_start, second_start
        ):
            lcs_lengths[: second_length + 1] = 0
            for i in range(first_length):
                upper_left = 0
                for j in range(second_length):
                    upper = lcs_lengths[j + 1]
                    is_match = spellings.values[first_start + i] == spellings.values[second_start + j]
                    lcs_lengths[j + 1] = upper_left + 1 if is_match else max(lcs_lengths[j], upper)
                    upper_left = upper
            if lcs_lengths[second_length] >= _MIN_COMMON_LETTERS:
                similarities[index] = lcs_lengths[second_length] / max(first_length, second_length)
    return similarities


@njit(cache=True, nogil=True, inline="always")
def _have_similar_start(letters: np.ndarray, first_start: int, second_start: int) -> bool:
    """Return whether the two `letters` at `first_start` and the two at `second_start` have a letter in common."""
    return (
        letters[first_start] == letters[second_start]
        or letters[first_start + 1] == letters[second_start + 1]
        or letters[first_start] == letters[second_start + 1]
        or letters[first_start + 1] == letters[second_start]
    )
